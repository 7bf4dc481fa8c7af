"""Other pipelines in the shapes of `expert.*`, to show whether a gain there is general."""

import os

import halide as hl

from case import case, func, x, xi, xv, y, yi, yv, z

SCALE = int(os.environ.get("YARDSTICK_SCALE", 1))
W, H = 136 * SCALE, 88 * SCALE

k, dx, dy = (hl.Var(name) for name in ("k", "dx", "dy"))


def padded(image):
    return hl.BoundaryConditions.repeat_edge(image)


def planes(f, count):
    *rest, last = f.args()
    return f.bound(last, 0, count).reorder(last, *rest).unroll(last)


@case()
def develop_raw(c):
    """A mosaic becomes colour through six shared stages of three types, a small matrix and a curve."""
    raw, mixer = padded(c.random("raw", "uint16", W, H)), c.random("mixer", "uint8", 4, 3)
    matrix = func("matrix", (x, y), hl.i16(mixer[x, y]) - 64).compute_root()
    curve = c.kernel(func("curve", (x,), hl.u8(hl.sqrt(hl.f32(x)) * 7.9)), 32)
    around = [raw[x + i, y + j] for i, j in ((-2, 0), (2, 0), (0, -2), (0, 2))]
    calm = func("calm", (x, y), hl.min(raw[x, y], hl.max(*around)) >> 6)
    sites = func("sites", (x, y, z), hl.i16(hl.mux(z, [calm[2 * x + i, 2 * y + j] for j in (0, 1) for i in (0, 1)])))
    green = func("green", (x, y), (sites[x, y, 0] + sites[x + 1, y, 0] + sites[x, y, 3] + sites[x, y - 1, 3]) >> 2)
    red = sites[x / 2, y / 2, 1] + sites[x / 2 - 1 + x % 2, y / 2, 1] + green[x / 2, y / 2] - green[x / 2 - 1, y / 2]
    blue = sites[x / 2, y / 2, 2] + sites[x / 2, y / 2 + y % 2, 2]
    colour = func("colour", (x, y, z), hl.mux(z, [red >> 1, green[x / 2, y / 2], blue >> 1]))
    products = sum(hl.i32(matrix[i, z]) * colour[x, y, i] for i in range(3))
    mixed = func("mixed", (x, y, z), hl.i16((products + matrix[3, z]) >> 8))
    toned = func("toned", (x, y, z), curve[hl.clamp(mixed[x, y, z], 0, 1023)])
    soft = sum(hl.i16(toned[x + i, y + j, z]) for i, j in ((-1, 0), (1, 0), (0, -1), (0, 1))) >> 2
    out = planes(func("out", (x, y, z), hl.u8_sat(2 * hl.i16(toned[x, y, z]) - soft)), 3)
    out.align_bounds(x, 2).align_bounds(y, 2)
    if c.gpu:
        matrix.gpu_single_thread()
        out.tile(x, y, xi, yi, 28, 12).tile(xi, yi, xv, yv, 2, 2).unroll(xv).unroll(yv).gpu(x, y, xi, yi)
        for f in (sites, colour, mixed, toned):
            f.reorder(z, x, y).unroll(z)
        for f in (calm, colour, mixed, toned):
            f.tile(x, y, xv, yv, 2, 2, hl.TailStrategy.RoundUp).unroll(xv).unroll(yv)
    for f in (calm, sites, green, colour, mixed, toned):
        c.shared(f, out)
    return c.output(out, W, H, 3)


@case()
def moments_by_level(c):
    """Twenty moments of each cell, binned by brightness. The number of bins is an argument."""
    src, levels = padded(c.random("src", "float32", W // 2 + 64, H // 2 + 64, 4)), c.scalar("levels", "int32", 6)
    r = hl.RDom([(0, 8), (0, 8)], "r")
    pixel = [src[x * 8 + r.x, y * 8 + r.y, n] for n in range(4)]
    level = hl.clamp(hl.i32((pixel[0] + pixel[1]) * 0.5 * levels), 0, levels - 1)
    terms = [a * b for a in pixel for b in pixel] + pixel
    sums = func("sums", (x, y, z, k), hl.f32(0))
    sums[x, y, level, k] += hl.mux(k, terms)
    out = c.kernel(func("out", (x, y, z), sum(sums[x, y, z, n] * (n + 1) for n in range(20))), 16, 8)
    c.kernel(planes(sums, 20), 16, 8)
    sums.update().reorder(k, r.x, r.y, x, y).unroll(k)
    if c.gpu:
        out.gpu_blocks(z), sums.gpu_blocks(z), sums.update().gpu_tile(x, y, xi, yi, 16, 8)
    c.tolerance = 1e-3
    return c.output(out, W // 16 + 8, H // 16 + 8, 6)


@case()
def leaky_columns(c):
    """A first-order filter down and up the columns, whose height is known only at launch."""
    width, height = 64 * SCALE, 64 * SCALE
    src, leak = c.random("src", "float32", width, height, 3), c.scalar("leak", "float32", 0.25)
    r = hl.RDom([(1, src.dim(1).extent() - 1)], "r")
    up = src.dim(1).extent() - 1 - r.x
    f = func("f", (x, y, z), hl.undef(hl.Float(32)))
    f[x, 0, z] = src[x, 0, z]
    f[x, r.x, z] = hl.lerp(f[x, r.x - 1, z], src[x, r.x, z], leak)
    f[x, up, z] = hl.lerp(f[x, up + 1, z], f[x, up, z], leak)
    out = c.kernel(func("out", (x, y, z), src[x, y, z] - f[x, y, z]), 32, 8)
    f.compute_root()
    if c.gpu:
        out.gpu_blocks(z)
        for update in range(3):
            f.update(update).gpu_tile(x, xi, 32).gpu_blocks(z)
    c.tolerance = 1e-4
    return c.output(out, width, height, 3)


@case()
def erode_by_doubling(c):
    """A tall minimum filter, from minima over runs whose length doubles. Their number is an argument."""
    width, height = 64 * SCALE, 48 * SCALE
    src, steps = padded(c.random("src", "float32", width, height, 3)), c.scalar("steps", "int32", 4)
    r = hl.RDom([(0, height), (1, steps)], "r")
    runs = func("runs", (x, y, z, k), src[x, y, z])
    runs[x, r.x, z, r.y] = hl.min(runs[x, r.x, z, r.y - 1], runs[x, r.x + hl.clamp(1 << (r.y - 1), 0, 32), z, r.y - 1])
    out = c.kernel(func("out", (x, y, z), runs[x, y, z, steps] - runs[x, y, z, 0]), 32, 8)
    runs.compute_root()
    if c.gpu:
        out.gpu_blocks(z)
        runs.reorder(k, x, y).gpu_tile(x, y, xi, yi, 32, 8).gpu_blocks(z)
        runs.update().reorder(r.x, r.y, x, z).gpu_tile(x, xi, 32).gpu_blocks(z)
    else:
        runs.update().reorder(x, r.x, r.y)
    return c.output(out, width, height, 3)


@case()
def patch_means(c):
    """Averages a 7x7 neighbourhood, weighted by the likeness of 5x5 patches."""
    width, height = 48 * SCALE, 40 * SCALE
    src = padded(c.random("src", "float32", width, height, 3))
    gap = func("gap", (x, y, dx, dy), sum((src[x, y, i] - src[x + dx, y + dy, i]) ** 2 for i in range(3)))
    p, r = hl.RDom([(-2, 5)], "p"), hl.RDom([(-3, 7), (-3, 7)], "r")
    tall = func("tall", (x, y, dx, dy), hl.sum(gap[x, y + p.x, dx, dy]))
    patch = func("patch", (x, y, dx, dy), hl.sum(tall[x + p.x, y, dx, dy]))
    weight = hl.fast_exp(-0.25 * patch[x, y, r.x, r.y])
    total = func("total", (x, y, z), hl.f32(0))
    total[x, y, z] += weight * hl.select(z == 3, 1.0, src[x + r.x, y + r.y, hl.min(z, 2)])
    out = c.kernel(planes(func("out", (x, y, z), total[x, y, z] / total[x, y, 3]), 3), 32, 8)
    c.kernel(planes(total, 4), 32, 8)
    step = total.update().tile(x, y, xi, yi, 32, 16).reorder(z, xi, yi, r.x, r.y, x, y).unroll(z)
    gap.compute_at(total, r.x), tall.compute_at(total, r.x)
    if c.gpu:
        step.split(yi, yi, yv, 2).reorder(z, yv, xi, yi).gpu_blocks(x, y).gpu_threads(xi, yi)
        for f in (gap, tall):
            f.tile(x, y, xv, yv, 2, 2).gpu_threads(x, y)
    c.tolerance = 1e-3
    return c.output(out, width, height, 3)


@case()
def slice_grid(c):
    """Reads two channels of a coarse grid at each pixel's brightness, and divides them."""
    src = c.random("src", "float32", W, H)
    cells = padded(c.random("cells", "float32", W // 8 + 2, H // 8 + 2, 12, 2))
    grid = c.kernel(func("grid", (x, y, z, k), cells[x, y, z, k] + 0.5), 8, 8)
    depth = hl.clamp(src[x, y], 0.0, 1.0) * 10
    layer = hl.clamp(hl.i32(depth), 0, 10)

    def sample(plane):
        def row(j, n):
            return hl.lerp(*(grid[x / 8 + i, y / 8 + j, layer + n, plane] for i in (0, 1)), hl.f32(x % 8) / 8)

        return hl.lerp(*(hl.lerp(row(0, n), row(1, n), hl.f32(y % 8) / 8) for n in (0, 1)), depth - layer)

    out = c.kernel(func("out", (x, y), sample(0) / sample(1)), 32, 8)
    if c.gpu:
        grid.reorder(k, z, x, y).gpu_blocks(z)
    return c.output(out, W, H)


@case()
def local_contrast(c):
    """Scales colours by the ratio of a gray image to its 7x7 blur. Only the gray stage needs the whole launch."""
    width, height = 80 * SCALE, 48 * SCALE
    src = padded(c.random("src", "float32", width, height, 3))
    gray = func("gray", (x, y), 0.3 * src[x, y, 0] + 0.6 * src[x, y, 1] + 0.1 * src[x, y, 2] + 0.1)
    taps = list(zip(range(-3, 4), (1, 6, 15, 20, 15, 6, 1), strict=True))
    tall = func("tall", (x, y), sum(gray[x, y + i] * (w / 64) for i, w in taps))
    blurred = sum(tall[x + i, y] * (w / 64) for i, w in taps)
    out = planes(func("out", (x, y, z), src[x, y, z] * gray[x, y] / blurred), 3)
    if c.gpu:
        out.tile(x, y, xi, yi, 32, 12).split(yi, yi, yv, 2).reorder(z, yv, xi, yi).unroll(yv).gpu(x, y, xi, yi)
        tall.split(y, y, yv, 2).reorder(yv, x, y).unroll(yv)
    c.shared(gray, out), c.shared(tall, out)
    c.tolerance = 1e-4
    return c.output(out, width, height, 3)


@case()
def sweep_shifts(c):
    """Finds the best of 32 shifts. For each, the block fills shared memory with costs and blurs them."""
    width, height = 64 * SCALE, 32 * SCALE
    left, right = c.random("left", "uint8", width + 64, height + 8), c.random("right", "uint8", width + 64, height + 8)
    cost = func("cost", (x, y, z), hl.f32(hl.absd(left[x + 4, y + 4], right[x + 4 + z, y + 4])))
    wide = func("wide", (x, y, z), sum(cost[x + i, y, z] for i in range(-4, 5)))
    r = hl.RDom([(0, 32)], "r")
    best = func("best", (x, y), hl.f32(1e9))
    best[x, y] = hl.min(best[x, y], sum(wide[x, y + j, r.x] for j in range(-4, 5)) * 32 + r.x)
    c.kernel(best, 32, 8)
    step = best.update().tile(x, y, xi, yi, 32, 8).reorder(xi, yi, r.x, x, y)
    for f in (cost, wide):
        f.compute_at(best, r.x)
        if c.gpu:
            f.gpu_threads(x, y)
    if c.gpu:
        step.gpu_blocks(x, y).gpu_threads(xi, yi)
    return c.output(best, width, height)


@case()
def atomic_counts(c):
    """A histogram by atomic additions straight to device memory, with sixteen pixels to a thread."""
    width, height = 128 * SCALE, 64 * SCALE
    src = c.random("src", "uint8", width, height)
    r = hl.RDom([(0, width), (0, height)], "r")
    counts = func("counts", (x,), hl.i32(0))
    counts[hl.i32(src[r.x, r.y])] += 1
    c.kernel(counts, 32)
    if c.gpu:
        xo, yo, rxi, ryi = (hl.RVar(name) for name in ("xo", "yo", "rxi", "ryi"))
        step = counts.update().atomic().tile(r.x, r.y, xo, yo, rxi, ryi, 128, 16)
        step.reorder(ryi, rxi, xo, yo).gpu_blocks(xo, yo).gpu_threads(rxi)
    return c.output(counts, 256)


@case()
def atomic_total(c):
    """The sum of absolute differences of two images, with an atomic addition for each pixel."""
    width, height = 64 * SCALE, 32 * SCALE
    a, b = c.random("a", "uint8", width, height), c.random("b", "uint8", width, height)
    r = hl.RDom([(0, width), (0, height)], "r")
    total = func("total", (x,), hl.u32(0))
    total[0] += hl.u32(hl.absd(a[r.x, r.y], b[r.x, r.y]))
    c.kernel(total, 1)
    if c.gpu:
        xo, yo, rxi, ryi = (hl.RVar(name) for name in ("xo", "yo", "rxi", "ryi"))
        step = total.update().atomic().tile(r.x, r.y, xo, yo, rxi, ryi, 64, 8)
        step.reorder(ryi, rxi, xo, yo).gpu_blocks(xo, yo).gpu_threads(rxi)
    return c.output(total, 1)
