"""Registers YARDSTICK_COUNT random pipelines, from YARDSTICK_SEED on, each as `FAMILY.SEED`.

A seed alone decides its pipeline. Each family draws its algorithm before its schedule, so that the CPU's build, which
has no schedule to draw, gets the same algorithm.
"""

import os
from functools import partial
from random import Random

import halide as hl

from case import CASES, Case, table, x, y
from expressions import FLOATS, INTEGERS, Expressions, as_words
from reductions import atomic, factored, scan, windowed
from stencils import autoscheduled, stencil

WIDTH, HEIGHT = 64, 24


def over_boundary_values(c: Case, rng: Random) -> Expressions:
    """Leaves that pair up each type's boundary values across x and y, with a few scalar arguments among them."""
    buffers, scalars = {}, {}

    def leaf(t: hl.Type) -> hl.Expr:
        dtype = f"{'int' if t.is_int() else 'uint'}{t.bits()}"
        if rng.random() < 0.08:
            if dtype not in scalars:
                scalars[dtype] = c.scalar(f"one_{dtype}", dtype, rng.randint(-100 if t.is_int() else 0, 100))
            # Halide computes uniform expressions on the host, and might pass one in a type that its runtime lacks.
            return scalars[dtype] ^ hl.cast(t, x)
        if dtype not in buffers:
            buffers[dtype] = c.edges(f"edges_{dtype}", dtype, 2 * WIDTH)
        index = rng.choice([x, x, y, y, x + y, 2 * x + 1, WIDTH - 1 - x, (x * 7 + y * 13) % WIDTH, x / 2])
        return buffers[dtype][index]

    return Expressions(rng, leaf)


def expression(c: Case, rng: Random) -> hl.Func:
    lanes = rng.choice([1, 1, 1, 1, 2, 3, 4, 4, 5, 8, 16])
    # Wide vectors get less to do, which keeps FXC's time level.
    count, depth = (4, 3) if lanes == 1 else (3, 2) if lanes <= 4 else (1, 2)
    expressions = over_boundary_values(c, rng)
    types = rng.choices([*INTEGERS, *INTEGERS, *FLOATS, hl.Bool()], k=count)
    rows = [word for t in types for word in as_words(expressions.any(t, rng.randint(1, depth)))]
    return table(c, rows, WIDTH, HEIGHT, lanes)


def math(c: Case, rng: Random) -> hl.Func:
    expressions = over_boundary_values(c, rng)
    c.tolerance = 2e-3
    return table(
        c, [expressions.approximate(rng.randint(0, 1)) for _ in range(4)], WIDTH, HEIGHT, rng.choice([1, 2, 4])
    )


# Seeds take these in turn, so any twenty in a row reach every family.
FAMILIES = [expression, stencil, atomic, expression, windowed, stencil, expression, autoscheduled, math, expression]
FAMILIES += [stencil, factored, expression, atomic, stencil, expression, scan, autoscheduled, expression, stencil]


def build(seed: int, c: Case) -> hl.Func:
    return FAMILIES[seed % len(FAMILIES)](c, Random(seed))


first = int(os.environ.get("YARDSTICK_SEED", 0))
for seed in range(first, first + int(os.environ.get("YARDSTICK_COUNT", 20))):
    CASES[f"{FAMILIES[seed % len(FAMILIES)].__name__}.{seed}"] = partial(build, seed)

# The yardstick forks for each case. Compiling Halide's JIT runtime now saves every child from doing it.
hl.evaluate(hl.i32(0))
