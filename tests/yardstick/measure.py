"""Runs Halide pipelines on Halide's D3D12 runtime with Microsoft's FXC, against Halide's CPU results."""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import halide as hl
import numpy as np

import waves
from case import CASES, Case

HERE = Path(__file__).resolve().parent
HOME = Path(os.environ.get("YARDSTICK_HOME", Path.home() / ".cache/yardstick"))
TARGET = "x86-64-windows-d3d12compute-no_runtime"
LINK = ["x86_64-w64-mingw32-g++-posix", "-static", "-s", "-Wl,--defsym,__chkstk=___chkstk_ms"]
LINK += [f"-Wl,--wrap=halide_d3d12compute_{name}" for name in ("initialize_kernels", "run")]


def isolated(step: Callable[[str, Path], None], name: str, folder: Path) -> None:
    """Runs a step in a child process, since Halide may abort, and keeps what it says in STEP.log."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    log = os.open(folder / f"{step.__name__}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    try:
        step(name, folder)
    except Exception as error:
        print(error, flush=True)
    os._exit(0)


def reference(name: str, folder: Path) -> None:
    c = Case(name, gpu=False)
    result = CASES[name](c).realize(list(c.shape), hl.get_host_target())
    expected = np.array(result, copy=True)
    for index, data in enumerate([data for _, data in c.arguments] + [np.zeros_like(expected)]):
        data.tofile(folder / f"{index}.bin")
        (folder / f"{index}.shape").write_text(" ".join(map(str, data.shape[::-1])))
    np.savez(folder / "inputs.npz", **{param.name(): data for param, data in c.arguments})
    np.savez(folder / "expected.npz", values=expected, tolerance=c.tolerance, index=len(c.arguments))


def generate(name: str, folder: Path) -> None:
    c = Case(name, gpu=True)
    kind = hl.OutputFileType
    files = {kind.object: "pipeline.obj", kind.conceptual_stmt: "pipeline.stmt", kind.device_code: "pipeline.hlsl"}
    outputs = {kind: str(folder / file) for kind, file in files.items()}
    CASES[name](c).compile_to(outputs, [param for param, _ in c.arguments], "pipeline", hl.Target(TARGET))


def link(folder: Path, with_fxc: bool) -> None:
    if not (folder / "pipeline.obj").exists():
        return
    objects = [HOME / "host.obj", folder / "pipeline.obj", HOME / "runtime.obj"]
    subprocess.run([*LINK, *objects, "-o", folder / "host.exe"], check=True, capture_output=True)
    if with_fxc:
        os.link(HOME / "d3dcompiler_47.dll", folder / "d3dcompiler_47.dll")


def launches_of(folder: Path) -> dict[str, dict]:
    lines = (folder / "launches.jsonl").read_text().splitlines()
    return {launch["entry"]: launch for launch in map(json.loads, lines)}


def gist(log: Path, pattern: str = r"\w") -> str:
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    found = [re.sub(r"^Z:\S*\\", "", line.strip()) for line in lines if re.search(pattern, line)]
    return " ".join(found[:2])[:160]


def difference(got: np.ndarray, want: np.ndarray, tolerance: float) -> str:
    """Empty if there is none."""
    same = np.isclose(got, want, tolerance, tolerance, equal_nan=True) if want.dtype.kind == "f" else got == want
    if same.all():
        return ""
    at = tuple(np.argwhere(~same)[0].tolist())
    return f"{(~same).sum()} of {same.size} differ; at {at[::-1]} got {got[at]!s}, want {want[at]!s}"


def judge_with_waves(name: str, folder: Path, sylvite: str, cases: Path) -> dict:
    """For a case that has passed and has `gpu_lanes`, what is wrong with it on Shader Model 6.0, if anything."""
    (folder / "again" / name).mkdir(parents=True)
    again = [sys.executable, __file__, name, "--cases", cases, "--generate-into", folder / "again"]
    expected, inputs = np.load(folder / "expected.npz"), dict(np.load(folder / "inputs.npz"))
    want = expected["values"]
    try:
        waves.call([sylvite, "halide", "--halide-root", hl.install_dir(), "--save-ir", folder / "ir", "--", *again])
        for machine, got in waves.outputs(sylvite, folder, inputs, want.size):
            if detail := difference(got.reshape(want.shape), want, float(expected["tolerance"])):
                return {"verdict": "wrong", "detail": f"{machine}: {detail}"}
    except waves.Failed as failure:
        return {"verdict": "crashed", "detail": f"with waves: {failure}"}
    return {}


def judge(folder: Path, with_dxc: bool) -> dict:
    if not (folder / "expected.npz").exists():
        return {"verdict": "broken-case", "detail": gist(folder / "reference.log")}
    if not (folder / "host.exe").exists():
        return {"verdict": "refused", "detail": gist(folder / "generate.log")}
    if errors := gist(folder / "fxc.log", "error"):
        return {"verdict": "bad-hlsl", "detail": errors}
    expected = np.load(folder / "expected.npz")
    want, output = expected["values"], folder / f"{expected['index']}.out"
    if not output.exists():
        return {"verdict": "crashed", "detail": gist(folder / "run.log", "(?i)err|fail|abort")}
    got = np.fromfile(output, want.dtype).reshape(want.shape)
    if detail := difference(got, want, float(expected["tolerance"])):
        return {"verdict": "wrong", "detail": detail}
    if "/* launch table" in (folder / "pipeline.hlsl").read_text():
        # The host sees only the launches that go through Halide's runtime, and so has no sizes to compile with.
        caveat = ", so DXC was not asked" if with_dxc else ""
        return {"verdict": "ok", "detail": f"through Sylvite's launcher{caveat}"}
    if with_dxc:
        # Its own process: DXC and Halide each carry a copy of LLVM.
        command = [sys.executable, HERE / "dxc.py", HOME / "libdxcompiler.so", folder]
        with open(folder / "dxc.log", "w") as log:
            if subprocess.run(command, stderr=log).returncode:
                return {"verdict": "bad-hlsl", "detail": "DXC: " + gist(folder / "dxc.log", "error")}
    slots = [re.search(r"Approximately (\d+) instruction", asm.read_text()) for asm in folder.glob("*.asm")]
    return {
        "verdict": "ok",
        "slots": sum(int(found[1]) for found in slots),
        "fxc_seconds": round(sum(launch["fxc_seconds"] for launch in launches_of(folder).values()), 3),
        "hlsl_bytes": (folder / "pipeline.hlsl").stat().st_size,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="yardstick", description=__doc__)
    parser.add_argument("only", nargs="*", default=["*"], help="case names or globs")
    parser.add_argument("--cases", type=Path, default=HERE / "cases", help="folder of case files")
    parser.add_argument("--under", default="", help="prefix for the command that runs Halide's compiler")
    parser.add_argument("--dxc", action="store_true", help="DXC must also accept the HLSL, as 2018 and as 2021")
    parser.add_argument("--waves", metavar="SYLVITE", help="cases with gpu_lanes must also pass with wave intrinsics")
    parser.add_argument("--without-fxc", action="store_true", help="leave d3dcompiler_47.dll out when running")
    parser.add_argument("--keep", type=Path, help="copy each case's files here")
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument("--generate-into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()

    sys.path.insert(0, str(options.cases))
    for file in sorted(options.cases.glob("*.py")):
        importlib.import_module(file.stem)
    names = [name for name in CASES if any(fnmatch.fnmatch(name, glob) for glob in options.only)]
    if not names:
        parser.error("no case matches")
    if options.generate_into:
        for name in names:
            isolated(generate, name, options.generate_into / name)
        return 0

    with tempfile.TemporaryDirectory(dir=HOME / "root/jobs") as scratch:
        work = Path(scratch)
        if options.waves:
            waves.check_device(options.waves, work)
        for name in names:
            (work / name).mkdir()
        again = [sys.executable, __file__, *names, "--cases", options.cases, "--generate-into", work]
        environment = os.environ | {"HALIDE_ROOT": hl.install_dir()}
        with subprocess.Popen([*shlex.split(options.under), *again], env=environment):
            for name in names:
                isolated(reference, name, work / name)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda name: link(work / name, not options.without_fxc), names))
        each = "cd $0 && timeout 120 wine host.exe >run.log 2>&1 </dev/null; true"
        loop = f"find . -name host.exe -printf '%h\\n' | xargs -r -n1 -P{os.cpu_count()} sh -c {shlex.quote(each)}"
        subprocess.run(
            [HERE / "in-wine", f"cd {work.name} && xvfb-run -a sh -c {shlex.quote(loop)}"], capture_output=True
        )
        results = {name: judge(work / name, options.dxc) for name in names}
        if options.waves:
            for name, result in results.items():
                if result["verdict"] == "ok" and "gpu_lane" in (work / name / "pipeline.stmt").read_text():
                    result |= judge_with_waves(name, work / name, options.waves, options.cases)
        if options.keep:
            shutil.copytree(work, options.keep, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.dll", "*.exe"))

    for name, result in results.items():
        note = result.get("detail", "") or f"{result.get('slots')} slots, FXC {result.get('fxc_seconds')} s"
        print(f"{name:42} {result['verdict']:9} {note}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    passed = sum(result["verdict"] == "ok" for result in results.values())
    print(f"{passed} passed, {len(names) - passed} failed")
    return int(passed < len(names))


if __name__ == "__main__":
    sys.exit(main())
