"""Gets each app's expected output, device code and launches out of Halide, with no GPU."""

import importlib
import json
import os
import shutil
import sys
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import halide as hl

from model import CUDA, Launch, run

HERE = Path(__file__).resolve().parent
HALIDE_ROOT = Path(hl.install_dir())
COMPILE: list[str | Path] = ["g++", "-O1", "-std=c++17", "-I", HALIDE_ROOT / "include"]
# Only the host code is for Linux: the kernels are the ones that Windows would get.
D3D12_TARGET = "x86-64-linux-d3d12compute-no_runtime"
CUDA_TARGET = "x86-64-linux-cuda-cuda_capability_86-no_runtime"
SECONDS = "back_end_seconds"


def is_stale(product: Path, *sources: Path) -> bool:
    return not product.exists() or any(product.stat().st_mtime < source.stat().st_mtime for source in sources)


@dataclass
class Capture:
    """One app through one back end."""

    source: Path
    launches: list[Launch]
    saved_ir: list[Path]
    # Empty if the capture is from an earlier run, since times compare only within one.
    measures: dict[str, float]


@dataclass
class Capturer:
    work: Path
    scale: int
    images: str
    reuse: bool
    repeats: int

    def build_tools(self) -> None:
        if is_stale(self.work / "record.o", HERE / "native/record.cpp"):
            runtime = {hl.OutputFileType.object: str(self.work / "runtime.o")}
            hl.compile_standalone_runtime(runtime, hl.Target("x86-64-linux"))
            run([*COMPILE, "-c", HERE / "native/record.cpp", "-o", self.work / "record.o"])
        if is_stale(self.work / "stopwatch.so", HERE / "native/stopwatch.cpp"):
            libraries = next(HALIDE_ROOT.glob("lib*/libHalide.so")).parent
            link = [f"-L{libraries}", "-lHalide", f"-Wl,-rpath,{libraries}"]
            run([*COMPILE, "-shared", "-fPIC", HERE / "native/stopwatch.cpp", *link, "-o", self.work / "stopwatch.so"])

    def reference(self, app: str) -> Path:
        """The slowest step, and one that no back end affects, so it is redone only when its sources change."""
        folder = self.folder(app, f"reference-{self.images}")
        modules = [app.split(".")[0], "case", "data"]
        if is_stale(folder / "data.npz", *(Path(str(importlib.import_module(name).__file__)) for name in modules)):
            self.generate(app, "reference", folder, [], {"BENCH_IMAGES": self.images})
        return folder / "data.npz"

    def capture(self, app: str, back_end: str, under: list[str]) -> Capture:
        """`under` is empty for one of Halide's own back ends, and otherwise `sylvite halide ... --`."""
        folder = self.folder(app, back_end)
        source, recording = folder / "device-code", folder / "launches.jsonl"
        measures = {}
        if not (self.reuse and recording.exists()):
            if back_end != CUDA:
                measures = min((self.time(app, folder, under) for _ in range(self.repeats)), key=itemgetter(SECONDS))
            prefix = [*under[:-1], "--save-ir", str(folder / "ir"), "--"] if under else []
            self.generate(app, CUDA_TARGET if back_end == CUDA else D3D12_TARGET, folder, prefix, {})
            objects = [self.work / "record.o", folder / "pipeline.o", self.work / "runtime.o"]
            run(["g++", *objects, "-o", folder / "record"])
            arguments = json.loads((folder / "arguments.json").read_text())
            recording.write_text(run([folder / "record", source, *arguments]))
        launches = [json.loads(line) for line in recording.read_text().splitlines()]
        return Capture(source, launches, sorted(folder.glob("ir/**/*.syl")), measures)

    def time(self, app: str, folder: Path, under: list[str]) -> dict[str, float]:
        """What the back end costs a new Halide process."""
        times = folder / "stopwatch.json"
        stopwatch = {"STOPWATCH_LIBRARY": str(self.work / "stopwatch.so"), "STOPWATCH_FILE": str(times)}
        self.generate(app, D3D12_TARGET, folder, under, stopwatch)
        spent = json.loads(times.read_text())
        return {SECONDS: spent["seconds"], "grown_kib": spent["grown_kib"]}

    def folder(self, app: str, back_end: str) -> Path:
        return self.work / f"scale-{self.scale}" / app / back_end

    def generate(self, app: str, target: str, folder: Path, prefix: list[str], variables: dict[str, str]) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "ir").mkdir(parents=True)
        environment = os.environ | variables | {"HALIDE_ROOT": str(HALIDE_ROOT), "YARDSTICK_SCALE": str(self.scale)}
        run([*prefix, sys.executable, HERE / "generate.py", app, target, folder], env=environment)
