#!/usr/bin/env python3
"""Runs cases with `sylvite run`, from their conceptual statements alone, against Halide's CPU results."""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import halide as hl
import numpy as np

from case import CASES, Case
from measure import HERE, TARGET, difference, gist, isolated, reference

# Halide prints floats to six decimals, so 1/255 is off by one part in 10,000.
ROUNDED_CONSTANTS = 2e-4


def statement(name: str, folder: Path) -> None:
    c = Case(name, gpu=True)
    output = CASES[name](c)
    files = {hl.OutputFileType.conceptual_stmt: str(folder / "pipeline.stmt")}
    output.compile_to(files, [param for param, _ in c.arguments], "pipeline", hl.Target(TARGET))


def arguments(sylvite: str, folder: Path, shape: tuple[int, ...], stmt: Path) -> list[str]:
    """The flags that give the pipeline its inputs, and that save its output as `got.npy`."""
    described = [sylvite, "compile", stmt, "-O0", "-o", folder / "unused.hlsl", "--reflect=-", "--reflect-version=2"]
    pipeline = json.loads(subprocess.run(described, check=True, capture_output=True, text=True).stdout)["pipeline"]
    (output,) = [name for name, buffer in pipeline["buffers"].items() if buffer["output"]]
    flags = [f"--arg={output}=zeros:{'x'.join(map(str, shape))}", f"--out={output}={folder}/got.npy"]
    for index, (name, data) in enumerate(np.load(folder / "inputs.npz").items()):
        if name in pipeline["scalars"]:
            flags.append(f"--arg={name}={str(data.item()).lower()}")
        elif name in pipeline["buffers"]:
            np.save(folder / f"input{index}.npy", data)
            flags.append(f"--arg={name}={folder}/input{index}.npy")
    return flags


def judge(sylvite: str, name: str, folder: Path, flags: list[str]) -> str:
    """What is wrong, if anything."""
    folder.mkdir()
    isolated(reference, name, folder)
    stmt = HERE.parent / "corpus" / f"{name}.stmt"
    if not stmt.exists():
        isolated(statement, name, folder)
        stmt = folder / "pipeline.stmt"
    if not stmt.exists():
        return f"Halide wrote no statement; run this under `sylvite halide --`: {gist(folder / 'statement.log')}"
    expected = np.load(folder / "expected.npz")
    want, tolerance = expected["values"], float(expected["tolerance"])
    try:
        command = [sylvite, "run", stmt, *flags, *arguments(sylvite, folder, want.shape, stmt)]
        warnings = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    except subprocess.CalledProcessError as failure:
        return failure.stderr
    if "six decimals" in warnings:
        tolerance = max(tolerance, ROUNDED_CONSTANTS)
    return difference(np.load(folder / "got.npy"), want, tolerance)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["apps.*", "hosts.*"], help="case names or globs")
    parser.add_argument("--cases", type=Path, action="append", help="folders of case files")
    parser.add_argument("--sylvite", default="sylvite", help="the program")
    parser.add_argument("--flags", default="", help="for `sylvite run`, such as '--on vulkan'")
    options = parser.parse_args()

    for cases in options.cases or [HERE / "cases", HERE / "hosts"]:
        sys.path.insert(0, str(cases))
        for file in sorted(cases.glob("*.py")):
            importlib.import_module(file.stem)
    names = [name for name in CASES if any(fnmatch.fnmatch(name, glob) for glob in options.only)]
    if not names:
        parser.error("no case matches")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        jobs = [pool.submit(judge, options.sylvite, name, Path(scratch, name), options.flags.split()) for name in names]
        for name, job in zip(names, jobs, strict=True):
            print(f"{name:42} {job.result() or 'ok'}", flush=True)
            failures += bool(job.result())
    print(f"{len(names) - failures} passed, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
