"""Checks that the user's Halide is laid out as `_layout` expects, by reading back a known pipeline.

That happens in another process. A mismatch may be a crash, and lowering a pipeline here would advance the counters from
which Halide names its temporaries, and so change the user's HLSL.
"""

import json
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

from . import _layout
from ._program import Error
from ._writer import KernelWriter

PLATFORMS = ("win-amd64", "linux-x86_64")
OTHER_WAYS = "`sylvite halide -- COMMAND` on Linux, and the header that `sylvite header` prints, work with other builds"

# What the pipeline of `read_back` must contain. Between them, these use most kinds of node and each kind of field.
EXPECTED = [
    "kernel _kernel_probe_s0_x_x_x_block_id_x (\n buffer float32 probe,\n buffer uint8 `an input with a long name`,\n",
    " scalar int16 bias,\n",
    "gpu_block (probe.s0.x.x.x.block_id_x, 0, 2) {\n",
    "allocate staged.0[float32 * 33] in GPUShared\n",
    "gpu_thread (.thread_id_x, 0, 33) {\n",
    "produce staged {\n",
    "reinterpret<float32>((uint32)998277249)",
    "float32(((uint8)`an input with a long name`[",
    "gpu_thread_barrier(2)\n",
    "if ((`.thread_id_x` < 8)) {\n",
    "probe[ramp(",
    "(float32x4)sqrt_f32(",
    "x4(float32((int16)bias))",
    "atomic (probe) {\n",
    "for (probe.s1.r$x, 0, 3) {\n",
]


def installed_version(halide: ModuleType) -> str:
    """The version of the Halide that has been imported, which need not be the one that pip knows of."""
    header = Path(halide.__file__ or "").parent / "include/HalideRuntime.h"
    text = header.read_text(encoding="utf-8") if header.is_file() else ""
    return ".".join(re.findall(r"#define HALIDE_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text))


def check(halide: ModuleType) -> None:
    """Raises an Error that names what is in the way, unless `_layout` can be used in this process."""
    version = installed_version(halide)
    if version != _layout.HALIDE_VERSION:
        found = f"Halide {version}" if version else "not a wheel of Halide's"
        raise Error(
            f"Sylvite needs the wheel of Halide {_layout.HALIDE_VERSION}, and {halide.__file__} is {found}; "
            f"run `pip install halide=={_layout.HALIDE_VERSION}`. {OTHER_WAYS}"
        )
    platform = sysconfig.get_platform()
    if platform not in PLATFORMS or sys.maxsize < 2**32:
        raise Error(f"Sylvite needs a 64-bit Python for {' or '.join(PLATFORMS)}, not {platform}. {OTHER_WAYS}")
    if not sys.executable or getattr(sys, "frozen", False):
        raise Error(f"Sylvite checks Halide in a second Python, which a frozen program cannot start. {OTHER_WAYS}")

    folders = [Path(__file__).parent.parent, Path(halide.__file__ or "").parent.parent, *sys.path]
    script = f"import json, sys; sys.path = json.load(sys.stdin); from {__name__} import read_back; read_back()"
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW
    # The standard library must come first, as it does here.
    search_path = json.dumps([sysconfig.get_path("stdlib"), *map(str, folders)])
    command = [sys.executable, "-I", "-S", "-B", "-c", script]
    done = subprocess.run(command, input=search_path.encode(), capture_output=True, creationflags=flags)
    if done.returncode != 0:
        last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        cause = last_words[0] if last_words else f"the check crashed with status {done.returncode}"
        raise Error(
            f"Sylvite cannot read back a known pipeline from the Halide {version} in {halide.__file__} ({cause}); "
            f"run `pip install --force-reinstall halide=={version}` for Halide's own wheel. {OTHER_WAYS}"
        )


class _Echo(KernelWriter):
    """A back end whose output is its input, made long enough to need a large allocation."""

    runtime_name = b"d3d12compute"
    refuses = False

    def compile(self) -> bytes:
        if self.refuses:
            raise Error("refused")
        return self.text().encode() + b" " * 4096 + b"\0"


def read_back() -> None:
    """Exits with a message unless kernels come in, and source and errors go out, as they should."""
    import halide as hl

    _layout.install(hl, _Echo, str)
    x, xi, xv, r = hl.Var("x"), hl.Var("xi"), hl.Var("xv"), hl.RDom([(0, 3)], "r")
    source = hl.ImageParam(hl.UInt(8), 1, "an input with a long name")
    bias = hl.Param(hl.Int(16), "bias")
    staged, probe = hl.Func("staged"), hl.Func("probe")
    staged[x] = source[x] / hl.f32(255)
    probe[x] = hl.sqrt(staged[x] + staged[x + 1]) + bias
    probe[x] += r.x
    probe.bound(x, 0, 64).split(x, x, xv, 4).vectorize(xv).gpu_tile(x, xi, 8)
    probe.update().atomic().gpu_tile(x, xi, 8)
    staged.compute_at(probe, x).gpu_threads(x)

    target = hl.Target("x86-64-windows-d3d12compute-no_runtime-no_asserts-no_bounds_query")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "probe.txt"
        probe.compile_to({hl.OutputFileType.device_code: str(output)}, [source, bias], "probe", target)
        text = output.read_text()
    for expected in EXPECTED:
        if expected not in text:
            sys.exit(f"it lacks {expected!r}")

    _Echo.refuses = True
    try:
        probe.compile_to_module([source, bias], "refused", target)
    except hl.HalideError as error:
        if "refused" in str(error):
            return
    sys.exit("an error did not arrive as an exception")
