"""Schedules with `gpu_lanes` in many shapes: what the lanes hold, who reads it, and under what control."""

import halide as hl

from case import TYPES, case, func, x, xi, xv, y, yi, yv

lane, xo = hl.Var("lane"), hl.Var("xo")
REGISTER = hl.MemoryType.Register


def rows_of_lanes(c, out, lanes, rows, tail=hl.TailStrategy.Auto):
    """Gives each block `rows` rows of threads, and each row `lanes` lanes."""
    if c.gpu:
        out.tile(x, y, xi, yi, lanes, rows, tail).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi)


def in_lanes(c, f, consumer, lanes):
    """Deals a row's share of `f` out to its lanes, one element each in turn."""
    if c.gpu:
        f.compute_at(consumer, yi).split(x, xo, lane, lanes, hl.TailStrategy.GuardWithIf).unroll(xo).gpu_lanes(lane)
    else:
        f.compute_root()


@case("uint8", "int64")
def neighbours(c, dtype):
    """Each lane reads to its left and right, which at the ends is another lane's second element."""
    src = c.random("src", "uint16", 70, 6)
    wide = hl.i64(src[x, y]) * hl.i64(1 << 30) * 517 if dtype == "int64" else src[x, y] % 200
    held = func("held", (x, y), hl.cast(TYPES[dtype], wide))
    total = held[x, y] + held[x + 2, y]
    out = func("out", (x, y), hl.i32(total / 1000003) if dtype == "int64" else hl.i32(total))
    rows_of_lanes(c, out, 8, 2)
    in_lanes(c, held, out, 8)
    return c.output(out, 64, 6)


@case(10)
def stencil_chain(c, lanes):
    """Three stages of different widths, so that the last lanes idle in the later ones."""
    src = c.random("src", "int16", 60, 6)
    stages = [func("stage0", (x, y), hl.i32(src[x, y]))]
    for name in ("stage1", "stage2", "out"):
        last = stages[-1]
        stages.append(func(name, (x, y), last[x, y] - 2 * last[x + 1, y] + 3 * last[x + 2, y]))
    out = stages.pop()
    rows_of_lanes(c, out, lanes, 3)
    for stage in stages:
        stage.compute_at(out, yi).gpu_lanes(x) if c.gpu else stage.compute_root()
    return c.output(out, 50, 6)


@case()
def guarded_tiles(c):
    """The image ends inside a tile both ways, so that some rows and some lanes of a block have nothing to do."""
    src = c.random("src", "int32", 64, 16)
    held = func("held", (x, y), src[x, y] >> 3)
    out = func("out", (x, y), held[x, y] ^ held[x + 3, y])
    rows_of_lanes(c, out, 8, 4, hl.TailStrategy.GuardWithIf)
    if c.gpu:
        held.compute_at(out, yi).bound_extent(x, 11).gpu_lanes(x)
    return c.output(out, 29, 7)


@case()
def outer_product(c):
    """Each lane holds a vector of two from each factor, and reads all of the second in a loop."""
    across, down = c.random("across", "float32", 64), c.random("down", "float32", 64)
    left, right = func("left", (x,), across[x] * 2), func("right", (y,), down[y] + 1)
    out = func("out", (x, y), left[x] * right[y])
    if c.gpu:
        out.tile(x, y, xi, yi, 32, 32, hl.TailStrategy.RoundUp).split(yi, yi, yv, 16).unroll(yv, 2)
        out.gpu_blocks(x, y).gpu_threads(yi).vectorize(xi, 2).gpu_lanes(xi)
        left.compute_at(out, yi).vectorize(x, 2).gpu_lanes(x)
        right.compute_at(out, yi).vectorize(y, 2).gpu_lanes(y)
    return c.output(out, 64, 64)


@case()
def lookup_table(c):
    """A table goes to shared memory and from there to each row's lanes, which read it where the pixels say."""
    src, curve = c.random("src", "uint8", 32, 8), c.random("curve", "uint16", 256)
    staged = func("staged", (x,), curve[x])
    table = func("table", (x,), staged[x] + 1)
    out = func("out", (x, y), table[src[x, y]])
    rows_of_lanes(c, out, 32, 4)
    if c.gpu:
        for f, level in ((staged, x), (table, yi)):
            f.compute_at(out, level).split(x, xo, lane, 128).vectorize(lane, 4).gpu_lanes(lane).unroll(xo)
    return c.output(out, 32, 8)


@case()
def halving_tree(c):
    """Sums runs of eight by three halvings, with only four lanes to a row."""
    src = c.random("src", "uint8", 128, 16)
    levels = [func("level0", (x, y), hl.u16(src[x, y]))]
    for name in ("level1", "level2", "out"):
        levels.append(func(name, (x, y), levels[-1][2 * x, y] + levels[-1][2 * x + 1, y]))
    out = levels.pop()
    rows_of_lanes(c, out, 4, 8)
    for level in levels:
        in_lanes(c, level, out, 4)
    return c.output(out, 16, 16)


@case()
def upsample(c):
    """Doubles an image both ways, with more in the lanes than a block's shared memory could hold."""
    src = hl.BoundaryConditions.repeat_edge(c.random("src", "float32", 64, 32))
    held = func("held", (x, y), src[x, y])
    wide = func("wide", (x, y), 0.25 * held[x / 2 - 1 + 2 * (x % 2), y] + 0.75 * held[x / 2, y])
    out = func("out", (x, y), 0.25 * wide[x, y / 2 - 1 + 2 * (y % 2)] + 0.75 * wide[x, y / 2])
    out.bound(x, 0, 128).bound(y, 0, 64)
    if c.gpu:
        out.tile(x, y, xi, yi, 128, 64).tile(xi, yi, xv, yv, 4, 4).vectorize(xv)
        out.gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi)
        wide.compute_at(out, yi).unroll(x, 4).gpu_lanes(x).unroll(y)
        held.compute_at(out, yi).align_storage(x, 64).vectorize(x, 2, hl.TailStrategy.RoundUp)
        held.split(x, x, lane, 32, hl.TailStrategy.GuardWithIf).reorder(lane, y, x).gpu_lanes(lane).unroll(x).unroll(y)
    return c.output(out, 128, 64)


@case()
def sliding_window(c):
    """A row of lanes walks down the image, and keeps its last three lines."""
    src = c.random("src", "uint8", 32, 40)
    held = func("held", (x, y), hl.i32(src[x, y]) * 7)
    out = func("out", (x, y), held[x, y] + held[x + 1, y + 1] - held[x + 2, y + 2])
    if c.gpu:
        out.tile(x, y, xi, yi, 14, 16).split(yi, yi, yv, 8).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi)
        held.store_at(out, yi).compute_at(out, yv).gpu_lanes(x)
    return c.output(out, 28, 32)


@case()
def ragged_sums(c):
    """Rows loop for different lengths, and the lanes exchange values in every iteration."""
    src = c.random("src", "int16", 40, 12)
    r = hl.RDom([(0, 12)], "r")
    r.where(r.x <= y)
    held = func("held", (x, y), hl.i32(src[x, y]))
    total = func("total", (x, y), hl.i32(0))
    total[x, y] += held[x, r.x] * held[x + 1, r.x] >> 4
    out = func("out", (x, y), total[x, y])
    rows_of_lanes(c, out, 15, 4)
    if c.gpu:
        total.compute_at(out, yi).gpu_lanes(x).update().reorder(x, r.x).gpu_lanes(x)
        held.compute_at(total, r.x).gpu_lanes(x)
    return c.output(out, 30, 12)


@case()
def row_histogram(c):
    """The lanes count a row's pixels atomically."""
    src = c.random("src", "uint8", 32, 6)
    r, ro, ri = hl.RDom([(0, 32)], "r"), hl.RVar("ro"), hl.RVar("ri")
    counts = func("counts", (x, y), hl.i32(0))
    counts[hl.i32(src[r.x, y] % 8), y] += 1
    out = func("out", (x, y), counts[7 - x, y])
    out.bound(x, 0, 8)
    rows_of_lanes(c, out, 8, 3)
    if c.gpu:
        counts.compute_at(out, yi).gpu_lanes(x)
        counts.update().atomic().split(r.x, ro, ri, 8).gpu_lanes(ri)
    return c.output(out, 8, 6)


@case()
def tiles_in_rows(c):
    """A product whose sums belong to the block, though each row of lanes touches only its own."""
    a, b = c.random("a", "int8", 32, 16), c.random("b", "int8", 32, 32)
    r, ro, ri = hl.RDom([(0, 32)], "r"), hl.RVar("ro"), hl.RVar("ri")
    left = func("left", (x, y), hl.i32(a[x, y]))
    dot = func("dot", (x, y), hl.i32(0))
    dot[x, y] += left[r.x, y] * b[x, r.x]
    out = func("out", (x, y), dot[x, y])
    out.bound(x, 0, 32).bound(y, 0, 16)
    if c.gpu:
        out.tile(x, y, xi, yi, 32, 8).tile(xi, yi, xv, yv, 2, 2).vectorize(xv).unroll(yv)
        out.gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi)
        dot.compute_at(out, x).store_in(REGISTER)
        dot.tile(x, y, xv, yv, 2, 2).vectorize(xv).unroll(yv).gpu_threads(y).gpu_lanes(x)
        step = dot.update().tile(x, y, xv, yv, 2, 2).split(r.x, ro, ri, 16).reorder(xv, yv, ri, x, ro, y)
        step.vectorize(xv).unroll(yv).gpu_threads(y).gpu_lanes(x)
        left.compute_at(dot, ro).reorder(y, x).unroll(y).gpu_lanes(x)
    return c.output(out, 32, 16)


@case()
def beside_dynamic_shared(c):
    """The launch sizes shared memory for Halide's own arrays, and knows nothing of the one that the lanes need."""
    src, reach = c.random("src", "uint8", 60, 20), c.scalar("reach", "int32", 3)
    staged = func("staged", (x, y), src[x, y] ^ 0x55)
    held = func("held", (x, y), hl.u16(staged[x, y]) + staged[x, y + hl.clamp(reach, 0, 8)])
    out = func("out", (x, y), held[x, y] * 3 + held[x + 1, y])
    if c.gpu:
        out.tile(x, y, xi, yi, 7, 4).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi)
        held.compute_at(out, yi).gpu_lanes(x)
        staged.compute_at(out, x).gpu_threads(x)
    return c.output(out, 28, 8)


@case()
def rows_at_launch(c):
    """The launch chooses the number of rows."""
    src, rows = c.random("src", "int32", 60, 20), c.scalar("rows", "int32", 5)
    held = func("held", (x, y), src[x, y] / 5)
    out = func("out", (x, y), held[x, y] + held[x + 1, y])
    if c.gpu:
        out.tile(x, y, xi, yi, 15, rows).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi)
        held.compute_at(out, yi).split(x, xo, lane, 8).unroll(xo).gpu_lanes(lane)
    return c.output(out, 30, 10)


@case()
def square_tiles(c):
    """The lanes are fused from two loops, and each keeps a square of sums to itself."""
    src = c.random("src", "uint8", 24, 8)
    r = hl.RDom([(0, 8)], "r")
    sums = func("sums", (x, y), hl.i32(0))
    sums[x, y] += src[x + r.x, y] * r.x
    out = func("out", (x, y), sums[x, y]).bound(x, 0, 16).bound(y, 0, 8)
    if c.gpu:
        out.tile(x, y, xi, yi, 8, 4).tile(xi, yi, xv, yv, 2, 2).unroll(xv).unroll(yv).fuse(xi, yi, lane)
        out.gpu_blocks(x, y).gpu_lanes(lane)
        sums.compute_at(out, x).store_in(REGISTER)
        for stage in (sums, sums.update()):
            stage.tile(x, y, xv, yv, 2, 2).unroll(xv).unroll(yv).fuse(x, y, lane).gpu_lanes(lane)
    return c.output(out, 16, 8)
