"""Each back end's kernels in one form: HLSL for FXC, HLSL for DXC, and where every argument goes."""

import json
import re
import time
from dataclasses import dataclass
from pathlib import Path

from capture import Capture
from model import Argument, Dispatch, Launch, StepFailed, run


@dataclass
class Kernel:
    for_fxc: Path
    for_dxc: Path
    # By position in the launch's arguments: a buffer's register and view, or a scalar's offset in b0.
    buffers: dict[int, tuple[str, object]]
    offsets: dict[int, int]

    def dispatch(self, launch: Launch, spirv: str) -> Dispatch:
        arguments = launch["arguments"]
        constants = bytearray(max(self.offsets.values(), default=0) + 8)
        for position, offset in self.offsets.items():
            value = widened(arguments[position])
            constants[offset : offset + len(value)] = value
        bindings = [
            ({register[0]: int(register[1:])}, view, arguments[position]["buffer"])
            for position, (register, view) in self.buffers.items()
        ]
        return Dispatch(
            spirv=spirv, entry=launch["entry"], groups=launch["groups"], constants=list(constants), bindings=bindings
        )


def widened(scalar: Argument) -> bytes:
    """A scalar as Halide's runtime stores it: extended to at least four bytes."""
    signed = scalar["kind"] == "int"
    value = int.from_bytes(scalar["bits"].to_bytes(scalar["size"], "little"), "little", signed=signed)
    return value.to_bytes(max(scalar["size"], 4), "little", signed=signed)


def typed_view(buffer: Argument) -> object:
    suffix = {"int": "SINT", "uint": "UINT", "float": "FLOAT"}[buffer["kind"]]
    return {"typed": f"R{8 * buffer['size']}_{suffix}"}


def halide_kernels(capture: Capture, folder: Path) -> dict[str, Kernel]:
    kernels: dict[str, Kernel] = {}
    for entry, launch in {launch["entry"]: launch for launch in capture.launches}.items():
        for_dxc = folder / f"{len(kernels)}.hlsl"
        for_dxc.write_text(acceptable_to_dxc(capture.source.read_text(), entry))
        arguments = list(enumerate(launch["arguments"]))
        buffers = [(position, argument) for position, argument in arguments if "buffer" in argument]
        scalars = [position for position, argument in arguments if "bits" in argument]
        kernels[entry] = Kernel(
            capture.source,
            for_dxc,
            {position: (f"u{n}", typed_view(buffer)) for n, (position, buffer) in enumerate(buffers)},
            {position: 4 * n for n, position in enumerate(scalars)},
        )
    return kernels


def acceptable_to_dxc(hlsl: str, entry: str) -> str:
    """Halide 21's HLSL with one kernel's parameters moved to globals and a NaN that DXC can read. No code changes."""
    signature = re.search(rf"(\[ *numthreads[^\]]*\]\s*void {re.escape(entry)}\()([^)]*)\)", hlsl)
    if not signature:
        raise StepFailed(f"Halide's HLSL has no kernel called {entry}")
    parameters = [parameter.strip() for parameter in signature[2].split(",")]
    buffers = [parameter for parameter in parameters if parameter.startswith("RWBuffer")]
    scalars = [parameter.removeprefix("uniform ") for parameter in parameters if parameter.startswith("uniform ")]
    declarations = "".join(f"{buffer} : register(u{n});\n" for n, buffer in enumerate(buffers))
    declarations += "cbuffer scalars : register(b0) {" + "".join(f" {scalar};" for scalar in scalars) + " };\n"
    thread_ids = ", ".join(parameter for parameter in parameters if ": SV_" in parameter)
    moved = f"{hlsl[: signature.start()]}{declarations}{signature[1]}{thread_ids}){hlsl[signature.end() :]}"
    return moved.replace("1.#IND", "asfloat(0x7fc00000)")


def sylvite_kernels(
    capture: Capture, folder: Path, compiler: list[str], repeats: int
) -> tuple[dict[str, Kernel], dict[str, float]]:
    """Runs `compiler`, which is `sylvite compile` with a variant's options, on the saved IR, and measures it."""
    kernels = {}
    measures = {"compile_seconds": 0.0, "compile_peak_kib": 0.0}
    for number, ir in enumerate(capture.saved_ir):
        hlsl, reflection, peak = (folder / f"{number}.{suffix}" for suffix in ("hlsl", "json", "peak"))
        command: list[str | Path] = [*compiler, ir, "-o", hlsl, "--reflect", reflection]
        # A child of this process would inherit its peak, so a small parent does the measuring.
        measured: list[str | Path] = ["time", "--format=%M", "--output", peak, *command]
        measures["compile_seconds"] += min(seconds_to_run(measured) for _ in range(repeats))
        measures["compile_peak_kib"] = max(measures["compile_peak_kib"], float(peak.read_text()))
        for kernel in json.loads(reflection.read_text())["kernels"]:
            buffers = {b["argument"]: (b["register"], reflected_view(b)) for b in kernel["buffers"]}
            offsets = {constant["argument"]: constant["offset"] for constant in kernel["constants"]}
            kernels[kernel["entry"]] = Kernel(hlsl, hlsl, buffers, offsets)
    if missing := {launch["entry"] for launch in capture.launches} - kernels.keys():
        raise StepFailed(f"the saved IR lacks {', '.join(sorted(missing))}")
    return kernels, measures


def reflected_view(buffer: dict[str, object]) -> object:
    match buffer["view"]:
        case "typed":
            return {"typed": buffer["format"]}
        case "structured":
            return {"structured": {"stride": buffer.get("stride") or 4}}
        case "raw" | "constant":
            return buffer["view"]
        case view:
            raise StepFailed(f"the benchmark cannot bind a {view} view")


def seconds_to_run(command: list[str | Path]) -> float:
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start
