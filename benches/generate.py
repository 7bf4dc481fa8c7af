"""Runs Halide's compiler on one app, in a process of its own: generate.py APP TARGET FOLDER.

The target `reference` computes the expected output on the CPU. Any other gives an object file for native/record.cpp.
"""

import importlib
import json
import os
import sys
from pathlib import Path


def preload_stopwatch() -> None:
    """Restarts with the stopwatch ahead of whatever back end the command's prefix has preloaded."""
    if library := os.environ.pop("STOPWATCH_LIBRARY", None):
        os.environ["LD_PRELOAD"] = f"{library} {os.environ.get('LD_PRELOAD', '')}"
        os.execv(sys.executable, [sys.executable, *sys.argv])


def generate(app: str, target: str, folder: Path) -> None:
    import halide as hl
    import numpy as np

    import data
    from case import CASES, Case

    periods: list[np.ndarray] = []

    class RepeatingCase(Case):
        def buffer(self, name: str, values: np.ndarray) -> hl.ImageParam:
            periods.append(values.ravel()[: data.PERIOD].copy())
            if target == "reference":
                values = data.expand(values, values.shape, os.environ["BENCH_IMAGES"])
            return super().buffer(name, values)

    importlib.import_module(app.split(".")[0])
    case = RepeatingCase(app, gpu=target != "reference")
    output = CASES[app](case)
    if target == "reference":
        expected = output.realize(list(case.shape), hl.get_host_target())
        shapes = [values.shape for _, values in case.arguments if values.ndim]
        data.save(folder / "data.npz", periods, shapes, np.asarray(expected), case.tolerance)
        return

    parameters = [parameter for parameter, _ in case.arguments]
    output.compile_to({hl.OutputFileType.object: str(folder / "pipeline.o")}, parameters, "pipeline", hl.Target(target))
    words = [
        ",".join(map(str, values.shape[::-1])) if values.ndim else str(int.from_bytes(values.tobytes(), "little"))
        for _, values in case.arguments
    ]
    (folder / "arguments.json").write_text(json.dumps([*words, ",".join(map(str, case.shape))]))


if __name__ == "__main__":
    preload_stopwatch()
    generate(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
