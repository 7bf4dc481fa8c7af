"""An app's inputs and its expected output, in a form small enough to carry to another machine."""

import hashlib
from pathlib import Path

import numpy as np

# An input repeats with this period, so one period describes it. Being prime, it never lines up with a row.
PERIOD = 16381
SAMPLES = 16384


def expand(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.resize(values.ravel()[:PERIOD], shape)


def digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()


def save(file: Path, inputs: list[np.ndarray], output: np.ndarray, tolerance: float) -> None:
    positions = np.append(np.random.default_rng(0).integers(output.size, size=SAMPLES), [0, output.size - 1])
    np.savez(
        file,
        *(values.ravel()[:PERIOD] for values in inputs),
        lengths=[values.size for values in inputs],
        digest=digest(output),
        positions=positions.astype(np.uint32),
        samples=output.ravel()[positions],
        tolerance=tolerance,
    )


class Data:
    def __init__(self, file: Path) -> None:
        self.saved = np.load(file)
        lengths = enumerate(self.saved["lengths"])
        self.inputs = [expand(self.saved[f"arr_{number}"], (length,)) for number, length in lengths]

    def mistake(self, output: bytes) -> str | None:
        """Compares with Halide's CPU back end: integers in full, by digest, and floats at the samples."""
        want, tolerance = self.saved["samples"], float(self.saved["tolerance"])
        values = np.frombuffer(output, want.dtype)
        got = values[self.saved["positions"]]
        is_float = want.dtype.kind == "f"
        same = np.isclose(got, want, tolerance, tolerance, equal_nan=True) if is_float else got == want
        if not same.all():
            first = np.argmin(same)
            return f"wrong at {(~same).sum()} of {same.size} samples; got {got[first]}, want {want[first]}"
        if not is_float and digest(values) != str(self.saved["digest"]):
            return "wrong outside the samples"
        return None
