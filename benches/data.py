"""An app's inputs and its expected output, in a form small enough to carry to another machine."""

import hashlib
from pathlib import Path

import numpy as np

NOISE = "noise"
SMOOTH = "smooth"

# Noise repeats with this period, so one period describes it. Being prime, it never lines up with a row.
PERIOD = 16381
SAMPLES = 16384
# A smooth image rises from its least value to its greatest over this many pixels, and then falls again.
RAMP = 509
# A smaller input is a table or a filter, and stays as the case made it.
MIN_IMAGE_SIZE = 1 << 18


def expand(values: np.ndarray, shape: tuple[int, ...], images: str) -> np.ndarray:
    """An input of this shape, from the first values that the case gave it."""
    period = values.ravel()[:PERIOD]
    if images == SMOOTH and len(shape) >= 2 and np.prod(shape) >= MIN_IMAGE_SIZE:
        return diagonal_ramps(shape, float(period.min()), float(period.max())).astype(values.dtype)
    return np.resize(period, shape)


def diagonal_ramps(shape: tuple[int, ...], least: float, greatest: float) -> np.ndarray:
    """Every step here is exact or correctly rounded, so each machine makes the same image."""
    distance = np.zeros(shape, np.int32)
    for coordinates in np.ogrid[tuple(slice(extent) for extent in shape)]:
        distance += coordinates
    levels = least + (greatest - least) * (np.abs(np.arange(2 * RAMP) - RAMP) / RAMP)
    return np.asarray(levels[distance % (2 * RAMP)])


def digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()


def save(
    file: Path, periods: list[np.ndarray], shapes: list[tuple[int, ...]], output: np.ndarray, tolerance: float
) -> None:
    positions = np.append(np.random.default_rng(0).integers(output.size, size=SAMPLES), [0, output.size - 1])
    arrays = {
        "input_count": np.array(len(periods)),
        "digest": np.array(digest(output)),
        "positions": positions.astype(np.uint32),
        "samples": output.ravel()[positions],
        "tolerance": np.array(tolerance),
    }
    for number, (period, shape) in enumerate(zip(periods, shapes, strict=True)):
        arrays[f"period_{number}"] = period
        arrays[f"shape_{number}"] = np.array(shape)
    np.savez(file, allow_pickle=False, **arrays)


class Data:
    def __init__(self, file: Path, images: str) -> None:
        self.saved = np.load(file)
        self.inputs = [
            expand(self.saved[f"period_{number}"], tuple(self.saved[f"shape_{number}"]), images).ravel()
            for number in range(self.saved["input_count"])
        ]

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
