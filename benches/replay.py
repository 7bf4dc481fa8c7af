"""Times a bundle's launches on this machine's GPU and checks their outputs. It needs only numpy and the drivers."""

import argparse
import fnmatch
import json
import statistics
import sys
import tempfile
from pathlib import Path

from cuda_driver import Cuda
from data import Data
from model import COPY_SPIRV, CUDA, Dispatch, Results, StepFailed, Variant, ask_replayer
from report import report

ROUNDS = 21
SAMPLE_SECONDS = 0.004
# Several times the largest cache of any GPU, and within the limit of 65,535 blocks.
COPY_BYTES = 240 << 20
COPY_BYTES_PER_BLOCK = 256 * 16


def replay(bundle: Path, only: list[str], rounds: int, each_launch: bool) -> Results:
    results: Results = json.loads((bundle / "prepared.json").read_text())
    results["apps"] = {app: v for app, v in results["apps"].items() if any(fnmatch.fnmatch(app, glob) for glob in only)}
    results["device"], results["bytes_per_second"] = copy_bandwidth(bundle, rounds)
    try:
        cuda = Cuda()
    except (OSError, StepFailed) as error:
        print(f"leaving CUDA out: {error}", file=sys.stderr)
        cuda = None
    for app, variants in results["apps"].items():
        print(f"replaying {app}", file=sys.stderr)
        data = Data(bundle / app / "data.npz", results["images"])
        if on_vulkan := {name: variant for name, variant in variants.items() if "dispatches" in variant}:
            try:
                time_on_vulkan(bundle, data, on_vulkan, rounds, each_launch)
            except StepFailed as error:
                for variant in on_vulkan.values():
                    variant["failure"] = str(error)
        if cuda and "ptx" in (variant := variants[CUDA]):
            try:
                ptx = (bundle / variant["ptx"]).read_bytes()
                output, samples = cuda.replay(ptx, variant["launches"], data.inputs, rounds, SAMPLE_SECONDS)
                record(variant, samples, data.mistake(output))
            except StepFailed as error:
                variant["failure"] = str(error)
        add_distance_from_limit(variants, len(data.inputs), results["bytes_per_second"])
    return results


def copy_bandwidth(bundle: Path, rounds: int) -> tuple[str, float]:
    """The device's name, and the bytes that it reads and writes in a second when it does nothing else."""
    copy = Dispatch(
        spirv=COPY_SPIRV,
        entry="copy",
        groups=[COPY_BYTES // COPY_BYTES_PER_BLOCK, 1, 1],
        constants=[0] * 16,
        bindings=[({"t": 0}, "raw", 0), ({"u": 0}, "raw", 1)],
    )
    plan = {
        "buffers": [{"bytes": COPY_BYTES}] * 2,
        "output": 1,
        "variants": [{"launches": [copy]}],
        "rounds": rounds,
        "sample_seconds": SAMPLE_SECONDS,
    }
    answer = ask_replayer(bundle, {"time": plan})
    return answer["device"], 2 * COPY_BYTES / statistics.median(answer["seconds"][0])


def time_on_vulkan(bundle: Path, data: Data, variants: dict[str, Variant], rounds: int, each_launch: bool) -> None:
    sizes, *others = (variant["buffer_bytes"] for variant in variants.values())
    if any(other != sizes for other in others):
        raise StepFailed("the variants use different buffers")
    with tempfile.TemporaryDirectory() as scratch:
        buffers: list[dict[str, object]] = [{"bytes": size} for size in sizes]
        for number, values in enumerate(data.inputs):
            values.tofile(file := f"{scratch}/{number}.in")
            buffers[number] = {"bytes": values.nbytes, "contents": file}
        # In an ablation most variants are the same code, which is timed once.
        by_code = {json.dumps(variant["dispatches"]): variant["dispatches"] for variant in variants.values()}
        outputs = {code: Path(scratch, f"{number}.out") for number, code in enumerate(by_code)}
        wholes = [{"launches": launches, "save_output_to": str(outputs[code])} for code, launches in by_code.items()]
        alone = [(variant, launch) for variant in variants.values() for launch in variant["dispatches"] if each_launch]
        plan = {
            "buffers": buffers,
            "output": len(data.inputs),
            "variants": [*wholes, *({"launches": [launch]} for _, launch in alone)],
            "rounds": rounds,
            "sample_seconds": SAMPLE_SECONDS,
        }
        samples = iter(ask_replayer(bundle, {"time": plan})["seconds"])
        for code, output in outputs.items():
            times, mistake = next(samples), data.mistake(output.read_bytes())
            for variant in variants.values():
                if json.dumps(variant["dispatches"]) == code:
                    record(variant, times, mistake)
        for variant, _ in alone:
            variant.setdefault("launch_seconds", []).append(statistics.median(next(samples)))


def record(variant: Variant, samples: list[float], mistake: str | None) -> None:
    variant["measures"]["gpu_seconds"] = statistics.median(samples)
    if mistake:
        variant["failure"] = mistake


def add_distance_from_limit(variants: dict[str, Variant], input_count: int, bytes_per_second: float) -> None:
    """No schedule can avoid reading each input and writing the output once."""
    sizes = next((variant["buffer_bytes"] for variant in variants.values() if "buffer_bytes" in variant), [])
    for variant in variants.values():
        if sizes and "gpu_seconds" in variant["measures"]:
            variant["measures"]["traffic_seconds"] = sum(sizes[: input_count + 1]) / bytes_per_second


def add_replay_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="a GPU time is the median of this many")
    parser.add_argument("--launches", action="store_true", help="also time each launch alone")
    parser.add_argument("--json", type=Path, help="also write the measurements here")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["*"], help="app names or globs")
    add_replay_options(parser)
    options = parser.parse_args()
    results = replay(Path(__file__).resolve().parent, options.only, options.rounds, options.launches)
    return report(results, options.json)


if __name__ == "__main__":
    sys.exit(main())
