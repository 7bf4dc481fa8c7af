"""Pipelines whose host code does more than launch one kernel after another."""

import halide as hl
import numpy as np

from case import case, func, x, xi, y, yi

W, H = 40, 37
yo = hl.Var("yo")


@case(0, 1, 2)
def specialized(c, mode):
    src, choice = c.random("src", "int16", W, H), c.scalar("mode", "int32", mode)
    out = c.kernel(func("out", (x, y), hl.select(choice == 0, src[x, y], choice == 1, -src[x, y], src[x, y] / 3)), 8, 8)
    if c.gpu:
        out.specialize(choice == 0)
        out.specialize(choice == 1)
    return c.output(out, W, H)


@case(0, 3)
def repeated(c, rounds):
    src, count = c.random("src", "uint32", W, H), c.scalar("rounds", "int32", rounds)
    r = hl.RDom([(2, count)], "r")
    out = c.kernel(func("out", (x, y), src[x, y]), 8, 8)
    out[x, y] = out[x, y] * 3 + hl.u32(r.x)
    if c.gpu:
        out.update().reorder(x, y, r.x).gpu_tile(x, y, xi, yi, 8, 8, hl.TailStrategy.GuardWithIf)
    return c.output(out, W, H)


@case("at_strip", "sliding")
def strips(c, storage):
    src = c.random("src", "uint8", W, 2 * H)
    pair = func("pair", (x, y), (hl.u16(src[x, y]) * 3, hl.f32(src[x, y]) / 4))
    out = func("out", (x, y), hl.f32(pair[x, y][0]) + pair[x, y + 2][1])
    if c.gpu:
        out.split(y, yo, y, 16).gpu_tile(x, y, xi, yi, 8, 8)
        pair.compute_at(out, yo).gpu_tile(x, y, xi, yi, 8, 1)
        if storage == "sliding":
            pair.store_root()
    return c.output(out, W, H)


@case("serial", "parallel", "unrolled")
def table_on_the_cpu(c, schedule):
    src, gain = c.random("src", "uint8", W, H), c.scalar("gain", "int8", -3)
    steps = func("steps", (x,), x * x * gain).compute_root()
    curve = func("curve", (x,), steps[x] + steps[15 - x]).compute_root()
    if schedule == "parallel":
        curve.vectorize(x, 4).parallel(x)
    if schedule == "unrolled":
        steps.unroll(x, 16)
    return c.output(c.kernel(func("out", (x, y), curve[src[x, y] % 16]), 8, 8), W, H)


@case()
def finished_on_the_cpu(c):
    src = c.random("src", "int32", W, H)
    halves = c.kernel(func("halves", (x, y), src[x, y] / 64), 8, 8)
    r = hl.RDom([(0, H)], "r")
    return c.output(func("out", (x,), hl.sum(halves[x, r.x])), W)


@case()
def constants_from_floats(c):
    src, zoom = c.buffer("src", np.arange(W * H, dtype="float32").reshape(H, W)), c.scalar("zoom", "float32", 2.25)
    out = func("out", (x, y), src[x, y] * hl.sqrt(zoom) + hl.select(zoom > 2, hl.floor(zoom * 3), 0))
    return c.output(c.kernel(out, 8, 8), W, H)


@case()
def region_from_a_buffer(c):
    """The host reads `shifts` to know which part of `halves` to compute."""
    src, shifts = c.random("src", "int32", 2 * W, H), c.buffer("shifts", np.array([9, 2, 7], "uint8"))
    halves = c.kernel(func("halves", (x, y), src[x, y] / 2), 8, 8)
    return c.output(c.kernel(func("out", (x, y), halves[x + hl.i32(shifts[1]), y]), 8, 8), W, H)


@case()
def shared_size_from_a_loop(c):
    """Each block needs another stretch of `staged`, so the host looks for the longest."""
    src = hl.BoundaryConditions.repeat_edge(c.random("src", "int32", W, H))
    staged = func("staged", (x, y), src[x, y] / 4)
    out = c.kernel(func("out", (x, y), staged[x * x / 16, y] + staged[x, y]), 8, 8)
    if c.gpu:
        staged.compute_at(out, x).gpu_threads(y)
    return c.output(out, W, H)
