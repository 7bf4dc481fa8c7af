"""The records that pass between the benchmark's steps, as they appear in its JSON files."""

import json
import subprocess
from pathlib import Path
from typing import Any, NotRequired, TypedDict

HALIDE = "halide"
CUDA = "cuda"
COPY_SPIRV = "copy.spv"


class Argument(TypedDict):
    """A buffer, with `buffer` and `bytes`, or a scalar, with `bits`."""

    kind: str
    size: int
    buffer: NotRequired[int]
    bytes: NotRequired[int]
    bits: NotRequired[int]


class Launch(TypedDict):
    """A launch as Halide's host code asks for it. A pipeline's inputs are its first buffers; its output is next."""

    entry: str
    groups: list[int]
    threads: list[int]
    shared_bytes: int
    arguments: list[Argument]


class Dispatch(TypedDict):
    """A launch as Vulkan runs it: `PlannedLaunch` in src/tools/device/replay.rs."""

    spirv: str
    entry: str
    groups: list[int]
    constants: list[int]
    bindings: list[tuple[dict[str, int], object, int]]


class Variant(TypedDict):
    """One way of compiling one app."""

    measures: dict[str, float]
    failure: NotRequired[str]
    dispatches: NotRequired[list[Dispatch]]
    launch_seconds: NotRequired[list[float]]
    buffer_bytes: NotRequired[list[int]]
    ptx: NotRequired[str]
    launches: NotRequired[list[Launch]]


class Results(TypedDict):
    scale: int
    images: str
    device: NotRequired[str]
    bytes_per_second: NotRequired[float]
    apps: dict[str, dict[str, Variant]]


class StepFailed(Exception):
    """One variant of one app went wrong. The others carry on."""


def run(command: list[str | Path], **options: Any) -> str:
    """Runs a program and returns what it prints."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise StepFailed(f"{Path(command[0]).name} ended with status {done.returncode}: {done.stderr.strip()[-600:]}")
    return str(done.stdout)


def ask_replayer(bundle: Path, request: object) -> Any:
    """Sends a request to the bundle's copy of native/replay.rs."""
    return json.loads(run([bundle / "replayer"], input=json.dumps(request), cwd=bundle))


def buffer_sizes(launches: list[Launch]) -> list[int]:
    """The bytes of each buffer, by number."""
    sizes = {a["buffer"]: a["bytes"] for launch in launches for a in launch["arguments"] if "buffer" in a}
    return [sizes.get(number, 0) for number in range(max(sizes) + 1)]
