"""Compiles inputs of several shapes at one size and at ten times that, and prints how time and memory grow."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

ROOT = Path(__file__).resolve().parents[1]
MOST_GROWTH = 13
MOST_MIB = 200


def kernel(lines: list[str], name: str = "k") -> str:
    head = f"kernel {name}(src: buffer<u8>, out: buffer<u8>, n: i32, stride: i32) {{ for x in threads.x(64)"
    return "\n".join([head, "shared tile: u8[64] let sum = src[x]", *lines, "out[x] = sum }\n"])


def repeated(line: str) -> Callable[[int], str]:
    """One kernel that has this line many times, with its number for each `#`."""
    return lambda count: kernel([line.replace("#", str(number)) for number in range(count)])


STENCIL = "let sum = sum * 3 + src[max(min(x + #, n), 0) + (n + #) * stride] / 7"
SHAPES: dict[str, Callable[[int], str]] = {
    "One long expression": repeated(STENCIL),
    "Loads and stores": repeated("out[x * n + #] = out[x * n + # - 1] + src[x + # / 2]"),
    "Branches": repeated("if x + # < n { out[x + #] = src[x] * 3 } else { out[x + #] = src[min(x, #)] * 3 }"),
    "Loops": repeated("for i in range(0, n) { out[i + # * stride] = src[i + #] + src[i + # + 1] }"),
    "Private arrays": repeated(
        "private p: u8[2] for i in range(0, 2) { p[i] = src[i + #] } let sum = sum + p[0] * p[1]"
    ),
    "Windows": repeated("for i in range(0, n) { out[x + # * stride] = src[x + i + #] + src[i * stride + #] }"),
    "Barriers": repeated("tile[x] = sum barrier(shared) let sum = tile[(x + #) % 64] barrier(shared)"),
    "64-bit vectors": repeated("let sum = sum + u8(reduce_add<i64>(i64x2(src[ramp<i32x2>(x + #, 1)])) * i64(n) >> 9)"),
    "Kernels": lambda count: "".join(kernel([STENCIL.replace("#", "1")] * 4, f"k{number}") for number in range(count)),
}


def measure(command: list[str | Path], repeats: int) -> tuple[float, float]:
    """The least processor time in seconds, and the peak memory in MiB."""
    times = []
    for _ in range(repeats):
        before = sum(getrusage(RUSAGE_CHILDREN)[:2])
        # A child of this process would inherit its peak, so a small parent does the measuring.
        done = subprocess.run(["time", "--format=%M", *command], check=True, capture_output=True, text=True)
        times.append(sum(getrusage(RUSAGE_CHILDREN)[:2]) - before)
    return min(times), int(done.stderr.split()[-1]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sylvite", type=Path, default=ROOT / "target/release/sylvite")
    parser.add_argument("--size", type=int, default=200, help="lines, or kernels, in the smaller input")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    print("| Shape | Time, ms | Ten times as much | Memory, MiB | Ten times as much |\n|---|--:|--:|--:|--:|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        compiler = [options.sylvite, "compile", "-o", Path(scratch, "out.hlsl")]
        for name, shape in SHAPES.items():
            figures = []
            for size in (options.size, 10 * options.size):
                (file := Path(scratch, "in.syl")).write_text("syl 1\n" + shape(size))
                figures.append(measure([*compiler, file], options.repeats))
            (time, memory), (more_time, more_memory) = figures
            slower, larger = more_time / time, more_memory / memory
            print(f"| {name} | {1e3 * time:.0f} | {slower:.1f}× | {memory:.0f} | {larger:.1f}× |")
            worst = max(worst, slower, larger)
        peak = max(measure([*compiler, file], 1)[1] for file in (ROOT / "tests/corpus").glob("*.stmt"))
    print(f"\nThe most memory for any file of the corpus: {peak:.0f} MiB.")
    return int(worst > MOST_GROWTH or peak > MOST_MIB)


if __name__ == "__main__":
    sys.exit(main())
