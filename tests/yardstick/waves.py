"""Runs a case's kernel again for Shader Model 6.0, where `gpu_lanes` uses wave intrinsics.

Halide 21's runtime has only FXC, so this repeats the launch that it made through `sylvite run`. Mesa's software Vulkan
device has waves of 4, 8 or 16 lanes. Longer rows take the shared-memory version there, so the interpreter also runs the
lowered kernel, in waves of 32.
"""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TARGET = ["--target", "hlsl_sm60"]
VULKAN_WAVE_SIZES = (4, 8, 16)
PROBE = "syl 1 kernel probe(out: buffer<i32>) { for x in threads.x(32) out[x] = wave.lane() }"


class Failed(Exception):
    """Says what went wrong."""


def call(command: list[str | Path], wave_size: int | None = None) -> str:
    """`wave_size` is for Mesa's software device, whose waves are as wide as its vectors of 32-bit words."""
    variables = {}
    if wave_size:
        # Its cache would give back a shader that was compiled for another width.
        variables = {"LP_NATIVE_VECTOR_WIDTH": str(32 * wave_size), "MESA_SHADER_CACHE_DISABLE": "true"}
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise Failed(" ".join(done.stderr.split())[:160])
    return done.stdout


def check_device(sylvite: str, folder: Path) -> None:
    """Makes sure that Vulkan really has each size of wave, with threads in order, as the wave version needs."""
    probe, result = folder / "probe.syl", folder / "probe.npy"
    probe.write_text(PROBE)
    for size in VULKAN_WAVE_SIZES:
        call(
            [sylvite, "run", probe, "--on", "vulkan", *TARGET, "--arg", "out=zeros:32", "--out", f"out={result}"], size
        )
        if np.load(result).tolist() != [thread % size for thread in range(32)]:
            raise Failed(f"the Vulkan device does not have waves of {size} lanes")


def outputs(sylvite: str, folder: Path, inputs: dict[str, np.ndarray], size: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each way of running the kernel saved in `folder`, with the `size` elements that it wrote."""
    kernels, launches = list(folder.glob("ir/*.syl")), (folder / "launches.jsonl").read_text().splitlines()
    if len(kernels) != 1 or len(launches) != 1:
        raise Failed("only a case of one launch can be run again")
    [kernel], launch = kernels, json.loads(launches[0])
    reflection, result = folder / "reflection.json", folder / "result.npy"
    call([sylvite, "compile", kernel, *TARGET, "--reflect", reflection])
    [interface] = json.loads(reflection.read_text())["kernels"]

    options = [f"--{axis}={','.join(map(str, launch[axis]))}" for axis in ("blocks", "threads")]
    for buffer in interface["buffers"]:
        name = buffer["name"]
        if name in inputs:
            np.save(folder / f"{name}.npy", inputs[name])
            options.append(f"--arg={name}={folder / name}.npy")
        else:
            options += [f"--arg={name}=zeros:{size}", f"--out={name}={result}"]
    scalars = [argument for argument in launch["args"] if "bits" in argument]
    for constant, scalar in zip(interface["constants"], scalars, strict=True):
        value = np.array([scalar["bits"]], np.uint64).view(scalar["type"])[0]
        options.append(f"--arg={constant['name']}={value}")

    for wave_size in VULKAN_WAVE_SIZES:
        call([sylvite, "run", kernel, "--on", "vulkan", *TARGET, *options], wave_size)
        yield f"Vulkan, waves of {wave_size}", np.load(result)
    lowered = folder / "lowered.syl"
    call([sylvite, "opt", kernel, *TARGET, "-o", lowered])
    call([sylvite, "run", lowered, "--wave-size", "32", *options])
    yield "the interpreter, waves of 32", np.load(result)
