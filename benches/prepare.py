"""Measures all that needs no GPU, and packs a self-contained bundle for replay.py."""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from capture import Capture, Capturer
from fxc import Host
from kernels import Kernel, halide_kernels, sylvite_kernels
from model import COPY_SPIRV, CUDA, HALIDE, Launch, Results, StepFailed, Variant, ask_replayer, buffer_sizes, run

HERE = Path(__file__).resolve().parent


@dataclass
class Preparer:
    capturer: Capturer
    bundle: Path
    # `sylvite halide ... --`, and the options of `sylvite compile` for each named variant.
    under: list[str]
    variants: dict[str, list[str]]
    repeats: int
    fxc: Host | None

    def prepare(self, apps: dict[str, bool]) -> Results:
        """`apps` says of each whether Halide's own D3D12 back end runs it."""
        self.start_bundle()
        self.capturer.build_tools()
        results = Results(scale=self.capturer.scale, images=self.capturer.images, apps={})
        for app, halide_runs_it in apps.items():
            print(f"preparing {app}", file=sys.stderr)
            (self.bundle / app).mkdir()
            shutil.copy(self.capturer.reference(app), self.bundle / app)
            results["apps"][app] = {
                HALIDE: attempt(partial(self.halide, app)) if halide_runs_it else Variant(measures={}),
                **self.sylvite(app),
                CUDA: attempt(partial(self.cuda, app)),
            }
        (self.bundle / "prepared.json").write_text(json.dumps(results))
        return results

    def start_bundle(self) -> None:
        shutil.rmtree(self.bundle, ignore_errors=True)
        self.bundle.mkdir(parents=True)
        for script in ("replay.py", "cuda_driver.py", "data.py", "model.py", "report.py"):
            shutil.copy(HERE / script, self.bundle)
        # The GPU keeps the time, so an unoptimised build does as well as any.
        messages = run(["cargo", "build", "--example", "replay", "--message-format=json"], cwd=HERE.parent)
        programs = [json.loads(line).get("executable") for line in messages.splitlines()]
        run(["strip", "-o", self.bundle / "replayer", next(filter(None, programs))])
        copy = Launch(entry="copy", groups=[], threads=[256, 1, 1], shared_bytes=0, arguments=[])
        shutil.move(self.bundle / self.spirv(HERE / "native/copy.hlsl", copy), self.bundle / COPY_SPIRV)

    def spirv(self, hlsl: Path, launch: Launch) -> str:
        """Adds a shader to the bundle. Most are the same in several variants and runs, so they are kept by content."""
        code = [line for line in hlsl.read_text().splitlines() if not line.startswith("//")]
        name = hashlib.sha256(repr((code, specialisation(launch), os.environ["SYLVITE_DXC"])).encode()).hexdigest()
        kept = self.capturer.work / "spirv" / f"{name}.spv"
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            (failure,) = ask_replayer(self.bundle, {"compile": [dxc_job(hlsl, launch, str(kept))]})["failures"]
            if failure:
                raise StepFailed(failure)
        shutil.copy(kept, self.bundle)
        return kept.name

    def halide(self, app: str) -> Variant:
        capture = self.capturer.capture(app, HALIDE, [])
        return self.finish(capture, halide_kernels(capture, self.scratch(app, HALIDE)), capture.measures)

    def sylvite(self, app: str) -> dict[str, Variant]:
        """Halide lowers the app once. Every variant is then compiled from the IR that was saved."""
        if not self.variants:
            return {}
        try:
            capture = self.capturer.capture(app, "sylvite", self.under)
        except StepFailed as error:
            return {name: Variant(measures={}, failure=str(error)) for name in self.variants}

        def variant(name: str, options: list[str]) -> Variant:
            compiler = [self.under[0], "compile", *options]
            kernels, measures = sylvite_kernels(capture, self.scratch(app, name), compiler, self.repeats)
            is_what_halide_ran = options == self.under[2:-1]
            return self.finish(capture, kernels, measures | (capture.measures if is_what_halide_ran else {}))

        return {name: attempt(partial(variant, name, options)) for name, options in self.variants.items()}

    def cuda(self, app: str) -> Variant:
        capture = self.capturer.capture(app, CUDA, [])
        shutil.copy(capture.source, self.bundle / app / "cuda.ptx")
        return Variant(measures={}, ptx=f"{app}/cuda.ptx", launches=capture.launches)

    def scratch(self, app: str, name: str) -> Path:
        folder = self.capturer.folder(app, "variants") / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def finish(self, capture: Capture, kernels: dict[str, Kernel], measures: dict[str, float]) -> Variant:
        """Puts a variant's kernels through both shader compilers."""
        distinct = {specialisation(launch): launch for launch in capture.launches}
        files = {key: self.spirv(kernels[launch["entry"]].for_dxc, launch) for key, launch in distinct.items()}
        if self.fxc and not any(shader_model(kernel.for_dxc) for kernel in kernels.values()):
            costs = [self.fxc_cost(self.fxc, kernels[launch["entry"]], launch) for launch in distinct.values()]
            measures = measures | {"slots": sum(c[0] for c in costs), "fxc_seconds": sum(c[1] for c in costs)}
        dispatches = [kernels[each["entry"]].dispatch(each, files[specialisation(each)]) for each in capture.launches]
        return Variant(measures=measures, dispatches=dispatches, buffer_bytes=buffer_sizes(capture.launches))

    def fxc_cost(self, fxc: Host, kernel: Kernel, launch: Launch) -> tuple[int, float]:
        """Instruction slots, and the best time."""
        macros = {f"__NUM_TREADS_{axis}": str(count) for axis, count in zip("XYZ", launch["threads"], strict=True)}
        macros["__GROUPSHARED_SIZE_IN_BYTES"] = str((max(launch["shared_bytes"], 1) + 15) & ~15)
        tries = [fxc.compile(kernel.for_fxc.read_text(), launch["entry"], macros) for _ in range(self.repeats)]
        if not (slots := re.search(r"Approximately (\d+) instruction", tries[0].listing)):
            raise StepFailed(f"FXC refused the shader: {tries[0].messages}")
        return int(slots[1]), min(compiled.seconds for compiled in tries)


def attempt(step: Callable[[], Variant]) -> Variant:
    try:
        return step()
    except StepFailed as error:
        return Variant(measures={}, failure=str(error))


def specialisation(launch: Launch) -> tuple[object, ...]:
    """Halide's runtime compiles a kernel once for each of these."""
    return launch["entry"], *launch["threads"], launch["shared_bytes"]


def shader_model(hlsl: Path) -> int | None:
    """The model that the HLSL asks Halide's runtime for, if it is not FXC's."""
    marker = re.search(r"^#define HALIDE_D3D12_SM (6\d)", hlsl.read_text(), re.MULTILINE)
    return int(marker[1]) if marker else None


def dxc_job(hlsl: Path, launch: Launch, spirv: str) -> dict[str, object]:
    model = shader_model(hlsl) or 60
    return {
        "hlsl": str(hlsl),
        "entry": launch["entry"],
        "threads": launch["threads"],
        "shared_bytes": launch["shared_bytes"],
        "profile": f"cs_6_{model % 10}",
        "flags": ["-HV", "2018", *(["-enable-16bit-types"] if model >= 62 else [])],
        "spirv": spirv,
    }
