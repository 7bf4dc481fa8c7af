"""Reductions with random GPU schedules. Every operator commutes and is exact, so the order cannot matter."""

from collections.abc import Callable
from random import Random

import halide as hl

from case import Case, func, x, xi, xv, y, z
from expressions import NARROW, WIDE, WORDS, as_words

Operator = Callable[[hl.Expr, hl.Expr], hl.Expr]
GUARD = hl.TailStrategy.GuardWithIf


def term(t: hl.Type, value: hl.Expr) -> hl.Expr:
    """An int16 as a `t`. A few hundred of them add up without overflow in int32, and without rounding in float32."""
    return hl.cast(t, value >> 6) * 0.25 if t.is_float() else hl.cast(t, value)


def operator(rng: Random, t: hl.Type) -> Operator:
    choices: list[Operator] = [lambda a, b: a + b, lambda a, b: a + b, hl.min, hl.max]
    if t.is_uint():
        choices.append(lambda a, b: a * (b | 1))
    return rng.choice(choices)


def show(c: Case, value: hl.Expr, *shape: int) -> hl.Func:
    words = [value] if value.type().is_float() else as_words(value)
    return c.output(c.kernel(func("out", (x, y), sum(words[1:], words[0])), 8, 4), *shape)


def windowed(c: Case, rng: Random) -> hl.Func:
    """Each thread reduces a window: serially, unrolled, across vector lanes, or as a tuple."""
    src, t = c.random("src", "int16", 140, 12), rng.choice([*NARROW, *WORDS, *WIDE, hl.Float(32)])
    width = rng.choice([2, 3, 4, 6, 8, 16])
    r = hl.RDom([(0, width), (0, c.scalar("rows", "int32", 3) if rng.random() < 0.5 else 2)], "r")
    value, total = term(t, src[rng.choice([1, 2, 4]) * x + r.x, y + r.y]), hl.Func("total")
    style = rng.choice(["serial", "unrolled", "lanes", "lanes", "lanes", "all", "argmax"])
    if style in ("serial", "unrolled") and rng.random() < 0.5:
        r.where((r.x + r.y + x) % 3 != 0)
    if style == "argmax":
        total[x, y] = (hl.cast(t, 0), hl.u8(99))
        best, where = total[x, y][0], total[x, y][1]
        total[x, y] = (hl.max(best, value), hl.select(best < value, hl.u8(r.x), where))
        result = hl.u32(hl.i32(total[x, y][0] % 1000)) * 128 + total[x, y][1]
    elif style == "all":
        every, test = rng.random() < 0.5, src[x + r.x, y + r.y] % (2 * width) != 0
        total[x, y] = hl.cast(hl.Bool(), int(every))
        total[x, y] = total[x, y] & test if every else total[x, y] | ~test
        result = hl.u8(total[x, y])
    else:
        total[x, y] = hl.cast(t, 1)
        combine = hl.saturating_add if t.is_uint() and rng.random() < 0.2 else operator(rng, t)
        total[x, y] = combine(total[x, y], value)
        result = hl.Expr(total[x, y])
    out = show(c, result, 30, 9)
    if c.gpu:
        total.compute_at(out, xi).store_in(rng.choice([hl.MemoryType.Stack, hl.MemoryType.Register]))
        if style in ("lanes", "all"):
            total.update().atomic(True).vectorize(r.x)
        elif style == "unrolled":
            total.update().unroll(r.x)
    return out


def factored(c: Case, rng: Random) -> hl.Func:
    """Long rows, reduced in parallel by rfactor, with the partial results in a buffer or in shared memory."""
    length, t = rng.randint(40, 200), rng.choice([*NARROW, *WORDS, hl.Float(32)])
    src, r = c.random("src", "int16", length, 10), hl.RDom([(0, length)], "r")
    out = func("out", (x,), hl.cast(t, 100 + x))
    out[x] = rng.choice([lambda a, b: a + b, hl.min, hl.max])(out[x], term(t, src[r.x, x]))
    if c.gpu:
        outer, inner = hl.RVar("outer"), hl.RVar("inner")
        update = out.gpu_tile(x, xi, 4, GUARD).update().split(r.x, outer, inner, rng.choice([4, 7, 16, 32]), GUARD)
        partial = update.rfactor(inner, z)
        if rng.random() < 0.5:
            out.update().gpu_blocks(x)
            partial.compute_at(out, x).gpu_threads(z).update().reorder(outer, z).gpu_threads(z)
        else:
            out.update().gpu_tile(x, xi, 4, GUARD)
            partial.compute_root().reorder(z, x).gpu_blocks(x).gpu_threads(z)
            partial.update().reorder(outer, z, x).gpu_blocks(x).gpu_threads(z)
    return c.output(out, 10)


def scan(c: Case, rng: Random) -> hl.Func:
    """Running totals down each column, where every step reads the store before it."""
    src, t = c.random("src", "int16", 40, 24), rng.choice([*NARROW, *WORDS, hl.Float(32)])
    r, back = hl.RDom([(2, 22)], "r"), rng.choice([1, 2])
    running = c.kernel(func("running", (x, y), term(t, src[x, y])), 8, 4)
    running[x, r.x] = operator(rng, t)(running[x, r.x - back], running[x, r.x])
    out = show(c, hl.Expr(running[x, y]), 40, 24)
    if c.gpu:
        update = running.update()
        if (lanes := rng.choice([1, 2, 4, 5])) > 1:
            update.split(x, x, xv, lanes, GUARD).vectorize(xv)
        update.gpu_tile(x, xi, 4, GUARD)
        if rng.random() < 0.5:
            update.unroll(r.x, rng.choice([2, 4]), GUARD)
    return out


def atomic(c: Case, rng: Random) -> hl.Func:
    """Histograms, in a buffer or in each block's shared memory."""
    t, bins = rng.choice([*WORDS, *WORDS, hl.Float(32)]), rng.choice([3, 16, 61])
    keys, values = c.random("keys", "uint8", 32, 6, 3), c.random("values", "int16", 32, 6)
    r = hl.RDom([(0, 32), (0, 6)], "r")
    lanes = rng.choice([1, 1, 2, 4])
    if lanes == 1 and rng.random() < 0.3:
        r.where(values[r.x, r.y] % 4 != 0)
    updates: list[Operator] = [operator(rng, t), operator(rng, t), lambda a, b: a - b]
    if not t.is_float():
        updates += [lambda a, b: a & (b | b >> 3 | b >> 7), lambda a, b: a | (b & b >> 3 & b >> 7), lambda a, b: a ^ b]
    if t.is_uint():
        updates += [lambda a, b: hl.saturating_add(a, b >> 4), lambda a, b: (a + b % 100) % 251]
    counts, at = func("counts", (x, y), hl.cast(t, 100 + x + y)), hl.i32(keys[r.x, r.y, y] % bins)
    counts[at, y] = rng.choice(updates)(counts[at, y], term(t, values[r.x, r.y]))
    out = c.output(func("out", (x, y), counts[x, y]), bins, 3)
    out.bound(x, 0, bins)
    counts.compute_root()
    if c.gpu:
        out.gpu_blocks(y).gpu_threads(x)
        # Halide cannot prove all of these associative, but they do commute.
        update, lane = counts.gpu_threads(x).update().atomic(True), hl.RVar("lane")
        if lanes > 1:
            update.split(r.x, r.x, lane, lanes).vectorize(lane)
        if rng.random() < 0.5:
            counts.compute_at(out, y).store_in(hl.MemoryType.GPUShared)
            update.gpu_threads(r.x, r.y)
        else:
            counts.gpu_blocks(y)
            update.gpu_blocks(r.y, y).gpu_threads(r.x)
    return out
