"""Times each app's first call under Wine, with Halide's own back end and with Sylvite's precompiled kernels."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import halide as hl

HERE = Path(__file__).resolve().parent
YARDSTICK = HERE.parent / "tests/yardstick"
HOME = Path(os.environ.get("YARDSTICK_HOME", Path.home() / ".cache/yardstick"))
MINGW = "x86_64-w64-mingw32-g++-posix"
WRAPPED = ["initialize_kernels", "run", "acquire_context", "release_context"]


@dataclass
class Times:
    """Seconds."""

    launch_path: float
    first_result: float


def build_and_check(folder: Path, under: str, globs: list[str]) -> set[str]:
    """Has the yardstick compile the apps into `folder`, and returns those whose results are right."""
    verdicts = folder.with_suffix(".json")
    command = [str(YARDSTICK / "yardstick"), "--under", under, "--keep", str(folder), "--json", str(verdicts), *globs]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    return {app for app, result in json.loads(verdicts.read_text()).items() if result["verdict"] == "ok"}


def link(folder: Path, host: Path) -> None:
    flags = ["-static", "-s", "-Wl,--defsym,__chkstk=___chkstk_ms"]
    flags += [f"-Wl,--wrap=halide_d3d12compute_{name}" for name in WRAPPED]
    objects = [host, folder / "pipeline.obj", HOME / "runtime.obj"]
    subprocess.run([MINGW, *flags, *map(str, objects), "-o", str(folder / "first.exe")], check=True)
    os.link(HOME / "d3dcompiler_47.dll", folder / "d3dcompiler_47.dll")


def run_in_turns(work: Path, folders: list[Path], repeats: int) -> None:
    """Each run is a new process, and adds a line to its folder's `times`. The driver may not reuse its own code."""
    runs = [f"(cd {folder.relative_to(work)} && wine first.exe >>times 2>log)" for folder in folders]
    (work / "runs").write_text("\n".join(runs * repeats))
    command = f"cd {shlex.quote(work.name)} && MESA_SHADER_CACHE_DISABLE=true xvfb-run -a sh -e runs"
    subprocess.run([str(YARDSTICK / "in-wine"), command], check=True)


def best_times(folder: Path) -> Times:
    runs = [Times(*map(float, line.split())) for line in (folder / "times").read_text().splitlines()]
    return Times(min(run.launch_path for run in runs), min(run.first_result for run in runs))


def print_row(name: str, halide: Times, sylvite: Times) -> None:
    cells = [name]
    for theirs, ours in [(halide.launch_path, sylvite.launch_path), (halide.first_result, sylvite.first_result)]:
        cells += [f"{1000 * theirs:.1f}", f"{1000 * ours:.1f}", f"{ours / theirs:.2f}"]
    print("| " + " | ".join(cells) + " |")


def total(times: list[Times]) -> Times:
    return Times(sum(app.launch_path for app in times), sum(app.first_result for app in times))


def main() -> int:
    parser = argparse.ArgumentParser(prog="first-result", description=__doc__)
    parser.add_argument("only", nargs="*", default=["apps.*"], help="app names or globs")
    default_under = f"{HERE.parent}/target/release/sylvite halide --precompile --"
    parser.add_argument("--under", default=default_under, help="the Sylvite to measure, with its options")
    parser.add_argument("--repeats", type=int, default=3, help="each time is the best of this many processes")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=HOME / "root/jobs") as scratch:
        work = Path(scratch)
        apps = sorted(build_and_check(work / "halide", "", options.only))
        if not apps:
            parser.error("Halide's own back end gets none of these apps right")
        if wrong := set(apps) - build_and_check(work / "sylvite", options.under, apps):
            sys.exit(f"the yardstick fails with Sylvite on {', '.join(sorted(wrong))}")

        host = work / "host.obj"
        flags = ["-O1", "-std=c++17", f"-I{hl.install_dir()}/include"]
        subprocess.run([MINGW, *flags, "-c", str(HERE / "native/first_result.cpp"), "-o", str(host)], check=True)
        folders = [work / back_end / app for app in apps for back_end in ("halide", "sylvite")]
        for folder in folders:
            link(folder, host)
        run_in_turns(work, folders, options.repeats)
        halide = [best_times(work / "halide" / app) for app in apps]
        sylvite = [best_times(work / "sylvite" / app) for app in apps]

    print("| App | Launch path, ms: Halide | Sylvite | Ratio | First result, ms: Halide | Sylvite | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for row in zip(apps, halide, sylvite, strict=True):
        print_row(*row)
    print_row("Sum", total(halide), total(sylvite))
    return 0


if __name__ == "__main__":
    sys.exit(main())
