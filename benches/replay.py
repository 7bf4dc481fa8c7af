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
from model import CUDA, Results, StepFailed, Variant, ask_replayer
from report import report

ROUNDS = 21
SAMPLE_SECONDS = 0.004


def replay(bundle: Path, only: list[str], rounds: int) -> Results:
    results: Results = json.loads((bundle / "prepared.json").read_text())
    results["apps"] = {app: v for app, v in results["apps"].items() if any(fnmatch.fnmatch(app, glob) for glob in only)}
    try:
        cuda = Cuda()
    except (OSError, StepFailed) as error:
        print(f"leaving CUDA out: {error}", file=sys.stderr)
        cuda = None
    for app, variants in results["apps"].items():
        print(f"replaying {app}", file=sys.stderr)
        data = Data(bundle / app / "data.npz")
        if on_vulkan := {name: variant for name, variant in variants.items() if "dispatches" in variant}:
            try:
                results["device"] = time_on_vulkan(bundle, data, on_vulkan, rounds)
            except StepFailed as error:
                for variant in on_vulkan.values():
                    variant["failure"] = str(error)
        if cuda and "ptx" in (variant := variants[CUDA]):
            try:
                ptx = (bundle / variant["ptx"]).read_bytes()
                judge(variant, data, *cuda.replay(ptx, variant["launches"], data.inputs, rounds, SAMPLE_SECONDS))
            except StepFailed as error:
                variant["failure"] = str(error)
    return results


def time_on_vulkan(bundle: Path, data: Data, variants: dict[str, Variant], rounds: int) -> str:
    """Judges each variant, and returns the device's name."""
    sizes, *others = (variant["buffer_bytes"] for variant in variants.values())
    if any(other != sizes for other in others):
        raise StepFailed("the variants use different buffers")
    with tempfile.TemporaryDirectory() as scratch:
        buffers: list[dict[str, object]] = [{"bytes": size} for size in sizes]
        for number, values in enumerate(data.inputs):
            values.tofile(file := f"{scratch}/{number}.in")
            buffers[number] = {"bytes": values.nbytes, "contents": file}
        plan = {
            "buffers": buffers,
            "output": len(data.inputs),
            "variants": {
                name: {"launches": variant["dispatches"], "save_output_to": f"{scratch}/{name}.out"}
                for name, variant in variants.items()
            },
            "rounds": rounds,
            "sample_seconds": SAMPLE_SECONDS,
        }
        answer = ask_replayer(bundle, {"time": plan})
        for name, variant in variants.items():
            judge(variant, data, Path(scratch, f"{name}.out").read_bytes(), answer["seconds"][name])
    return str(answer["device"])


def judge(variant: Variant, data: Data, output: bytes, samples: list[float]) -> None:
    variant["measures"]["gpu_seconds"] = statistics.median(samples)
    if mistake := data.mistake(output):
        variant["failure"] = mistake


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["*"], help="app names or globs")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="samples of each variant")
    parser.add_argument("--json", type=Path, help="also write the measurements here")
    options = parser.parse_args()
    return report(replay(Path(__file__).resolve().parent, options.only, options.rounds), options.json)


if __name__ == "__main__":
    sys.exit(main())
