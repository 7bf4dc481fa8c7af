"""`enable`, and the back end that it gives Halide."""

import atexit
import importlib
import os
import sys
import tempfile
import traceback
import uuid
from pathlib import Path
from types import ModuleType

from . import _calls, _layout, _probe
from ._program import Argument, Error, Value, command_line, relay, run, warn
from ._writer import KernelWriter

# Halide 21 has no target feature that would change the HLSL.
TARGET = "x86-64-windows-d3d12compute"
# Halide passes its user context to any function whose name starts with `halide_error_`, as the launcher needs.
LAUNCHER = b"error_sylvite"
# Starts the last line of an answer, which holds the launcher's bitcode for object files and for the JIT.
LINK_LINE = b"// link "
NO_KERNELS = "no D3D12 kernel was compiled with Sylvite; give Halide a GPU schedule, and a target with `d3d12compute`"


class _Session:
    """What `enable` has set up in this process."""

    def __init__(self) -> None:
        self.options: list[str] = []
        self.requires_kernels = False
        self.uses_launcher = False
        self.has_launcher = False
        self.process = os.getpid()
        # The program notes each compilation in this file, whichever process of the user's has asked for it.
        self.receipts = Path(tempfile.gettempdir()) / f"sylvite-{uuid.uuid4().hex}"

    def expect_kernels(self) -> None:
        os.environ["SYLVITE_RECEIPTS"] = f"{os.environ.get('SYLVITE_RECEIPTS', '')}\n{self.receipts}"
        atexit.register(self.give_verdict)

    def give_verdict(self) -> None:
        if os.getpid() != self.process:
            return
        if self.receipts.exists():
            self.receipts.unlink()
            return
        multiprocessing = sys.modules.get("multiprocessing")
        is_a_worker = multiprocessing is not None and multiprocessing.parent_process() is not None
        has_failed = hasattr(sys, "last_value")
        if is_a_worker or has_failed:
            return
        print(f"{'error' if self.requires_kernels else 'warning'}: {NO_KERNELS}", file=sys.stderr, flush=True)
        if self.requires_kernels:
            # Nothing else can change the exit status by now.
            sys.stdout.flush()
            os._exit(1)


_session: _Session | None = None


def enable(*arguments: Argument, **options: Value) -> None:
    """Makes Sylvite the D3D12 back end of every pipeline that Halide compiles in this process from now on.

    The options are those of `sylvite halide`, as words or by keyword. A later call replaces them.

        sylvite.enable("-O1", "--save-ir", "kernels")
        sylvite.enable(O=1, save_ir="kernels", require=True)

    Raises `sylvite.Error` for a mistake in the options, or a Halide other than the wheel of 21.0.0. A kernel that
    cannot be compiled raises `halide.HalideError` from the call that compiles it.
    """
    global _session
    given = command_line(arguments, options)
    inherited = _options_of_enclosing_command()
    words = ["--relative-to", os.getcwd(), *given] if given or not inherited else inherited
    if inherited and sys.platform == "win32" and __package__ != "_sylvite":
        # `sylvite halide` enables its own copy of this package when Halide is imported, and one copy is enough.
        _import_halide()
        if "_sylvite" in sys.modules:
            sys.modules["_sylvite"].enable(given)
            return
    launch_path, _ = run(["halide-module", "-", TARGET, "--check-options", *words])

    if _session is None:
        if not _layout.is_preloaded():
            _install()
        _session = _Session()
        # An enclosing `sylvite halide` gives the verdict on the whole of its command.
        if not inherited or "--require" in given:
            _session.expect_kernels()
    _session.options = words
    _session.uses_launcher = launch_path.strip() == "launcher"
    _session.requires_kernels = "--require" in given
    if _layout.is_preloaded():
        _replace_options_of_enclosing_command(words)


def _options_of_enclosing_command() -> list[str]:
    words: list[str] = []
    while (word := os.environ.get(f"SYLVITE_ARGUMENT_{len(words)}")) is not None:
        words.append(word)
    return words


def _replace_options_of_enclosing_command(words: list[str]) -> None:
    for position, word in enumerate(words):
        os.environ[f"SYLVITE_ARGUMENT_{position}"] = word
    os.environ.pop(f"SYLVITE_ARGUMENT_{len(words)}", None)


def _import_halide() -> ModuleType:
    try:
        return importlib.import_module("halide")
    except ImportError as error:
        raise Error(f"cannot import Halide ({error}); run `pip install halide=={_layout.HALIDE_VERSION}`") from error


def _install() -> None:
    halide = _import_halide()
    _probe.check(halide)
    _layout.install(halide, _BackEnd, _explain)
    _calls.follow(halide)


class _BackEnd(KernelWriter):
    """Hands one pipeline's kernels to the program, through files as the C++ header does."""

    def __init__(self) -> None:
        super().__init__()
        assert _session is not None
        self.session = _session
        self.uses_launcher = _session.uses_launcher
        self.runtime_name = LAUNCHER if self.uses_launcher else b"d3d12compute"
        self.options = ["--links-launcher", *_session.options] if self.uses_launcher else _session.options

    def compile(self) -> bytes:
        naming = [] if _calls.current.name is None else [f"--pipeline={_calls.current.name()}"]
        with tempfile.TemporaryDirectory(prefix="sylvite-") as name:
            folder = Path(name)
            (folder / "kernels").write_bytes(self.text().encode())
            _, printed = run(["halide-module", name, TARGET, *naming, *self.options])
            hlsl = (folder / "hlsl").read_bytes()
            messages = (folder / "messages").read_bytes().decode().strip().replace("MemoryType::", "MemoryType.")
        relay(printed)
        if not hlsl:
            raise Error(messages)
        if messages:
            warn(messages)
        if self.uses_launcher:
            hlsl, _, digits = hlsl.rpartition(LINK_LINE)
            self.link_launcher(digits.decode())
        # Halide's runtime takes the source for a C string.
        return hlsl + b"\0"

    def link_launcher(self, digits: str) -> None:
        if not self.session.has_launcher:
            for_objects, for_jit = map(bytes.fromhex, digits.split())
            _layout.link(_import_halide(), LAUNCHER + b"_gpu_source_kernels", for_objects, for_jit)
            self.session.has_launcher = True


def _explain(failure: BaseException) -> str:
    if isinstance(failure, Error):
        return str(failure)
    _calls.current.interruption = failure
    return "Sylvite stopped: " + "".join(traceback.format_exception(failure))
