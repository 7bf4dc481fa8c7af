"""Pipelines of the kind people ship, with ordinary GPU schedules."""

import os

import halide as hl
import numpy as np

from case import case, func, x, xi, xv, y, yi, yv, z

SCALE = int(os.environ.get("YARDSTICK_SCALE", 1))
W, H = 136 * SCALE, 88 * SCALE


def padded(image):
    return hl.BoundaryConditions.repeat_edge(image)


@case()
def box_blur(c):
    src = padded(c.random("src", "uint16", W, H))
    rows = func("rows", (x, y), (src[x - 1, y] + src[x, y] + src[x + 1, y]) / 3)
    out = c.kernel(func("out", (x, y), (rows[x, y - 1] + rows[x, y] + rows[x, y + 1]) / 3), 16, 8)
    c.shared(rows, out)
    return c.output(out, W, H)


@case()
def sobel(c):
    src = hl.BoundaryConditions.mirror_interior(c.random("src", "uint8", W, H))
    p = func("p", (x, y), hl.i16(src[x, y]))
    across = p[x + 1, y - 1] + 2 * p[x + 1, y] + p[x + 1, y + 1] - p[x - 1, y - 1] - 2 * p[x - 1, y] - p[x - 1, y + 1]
    down = p[x - 1, y + 1] + 2 * p[x, y + 1] + p[x + 1, y + 1] - p[x - 1, y - 1] - 2 * p[x, y - 1] - p[x + 1, y - 1]
    return c.output(c.kernel(func("out", (x, y), hl.u8_sat(hl.abs(across) + hl.abs(down))), 16, 8), W, H)


@case()
def median(c):
    src = padded(c.random("src", "uint8", W, H))

    def middle(a, b, d):
        return hl.max(hl.min(a, b), hl.min(hl.max(a, b), d))

    def column(pick):
        return [pick(src[x + i, y - 1], src[x + i, y], src[x + i, y + 1]) for i in (-1, 0, 1)]

    value = middle(hl.max(*column(hl.min)), middle(*column(middle)), hl.min(*column(hl.max)))
    return c.output(c.kernel(func("out", (x, y), value), 8, 8, lanes=2), W, H)


@case()
def nv12_to_rgb(c):
    luma, chroma = c.random("luma", "uint8", W, H), c.random("chroma", "uint8", W, H // 2)
    level = (hl.i32(luma[x, y]) - 16) * 298
    u, v = (hl.i32(chroma[x / 2 * 2 + i, y / 2]) - 128 for i in (0, 1))
    channels = [level + 409 * v, level - 100 * u - 208 * v, level + 516 * u]
    out = func("out", (x, y, z), hl.mux(z, [hl.u8_sat((value + 128) / 256) for value in channels]))
    out.bound(z, 0, 3).reorder(z, x, y).unroll(z)
    return c.output(c.kernel(out, 8, 8, lanes=4), W, H, 3)


@case()
def demosaic(c):
    raw = hl.BoundaryConditions.mirror_interior(c.random("raw", "uint16", W, H))
    black, gain = c.scalar("black", "int16", 25), c.scalar("gain", "int16", 300)
    curve = c.random("curve", "uint8", 1024)
    p = func("p", (x, y), hl.i16(raw[x, y] >> 6) - black)

    def mean(a, b):
        return hl.i16((hl.i32(a) + b + 1) / 2)

    across, down = mean(p[x - 1, y], p[x + 1, y]), mean(p[x, y - 1], p[x, y + 1])
    corners = mean(mean(p[x - 1, y - 1], p[x + 1, y + 1]), mean(p[x + 1, y - 1], p[x - 1, y + 1]))
    steep = hl.absd(p[x - 1, y], p[x + 1, y]) > hl.absd(p[x, y - 1], p[x, y + 1])
    green = hl.select((x + y) % 2 == 1, p[x, y], hl.select(steep, down, across))
    site = x % 2 + 2 * (y % 2)
    rgb = [hl.mux(site, [p[x, y], across, down, corners]), green, hl.mux(site, [corners, down, across, p[x, y]])]
    toned = [curve[hl.clamp(hl.i16(hl.i32(value) * gain / 256), 0, 1023)] for value in rgb]
    out = func("out", (x, y, z), hl.mux(z, toned))
    out.bound(z, 0, 3).reorder(z, x, y).unroll(z)
    c.shared(p, c.kernel(out, 16, 8))
    return c.output(out, W, H, 3)


@case()
def alpha_blend(c):
    top, base = c.random("top", "uint8", W, H, 4), c.random("base", "uint8", W, H, 3)
    opacity = c.scalar("opacity", "uint8", 200)
    alpha = hl.u8((hl.u16(top[x, y, 3]) * opacity + 127) / 255)
    out = func("out", (x, y, z), hl.lerp(base[x, y, z], top[x, y, z], alpha))
    out.bound(z, 0, 3).reorder(z, x, y).unroll(z)
    return c.output(c.kernel(out, 8, 8, lanes=4), W, H, 3)


@case()
def tile_wrap(c):
    src = hl.BoundaryConditions.repeat_image(c.random("src", "uint8", 37, 23))
    dx, dy = c.scalar("dx", "int32", -51), c.scalar("dy", "int32", 9)
    taps = sum(hl.u16(src[x + dx + i, y + dy + j]) for i in (-1, 0, 1) for j in (-1, 0, 1))
    return c.output(c.kernel(func("out", (x, y), hl.u8(taps / 9)), 16, 8), W, H)


@case()
def sharpen(c):
    src = padded(c.random("src", "float32", W, H, 3))
    weights = [0.0044, 0.054, 0.242, 0.3992, 0.242, 0.054, 0.0044]
    gray = func("gray", (x, y), sum(src[x, y, i] * hl.f32(w) for i, w in enumerate((0.299, 0.587, 0.114))) + 0.0625)
    tall = func("tall", (x, y), sum(gray[x, y + i - 3] * hl.f32(w) for i, w in enumerate(weights)))
    soft = sum(tall[x + i - 3, y] * hl.f32(w) for i, w in enumerate(weights))
    out = func("out", (x, y, z), src[x, y, z] * (2 * gray[x, y] - soft) / gray[x, y])
    out.bound(z, 0, 3).reorder(z, x, y).unroll(z)
    c.kernel(out, 16, 16)
    c.shared(gray, out), c.shared(tall, out)
    return c.output(out, W, H, 3)


@case()
def corners(c):
    src = padded(c.random("src", "float32", W, H))
    gx = func("gx", (x, y), (src[x + 1, y] - src[x - 1, y]) * 0.5)
    gy = func("gy", (x, y), (src[x, y + 1] - src[x, y - 1]) * 0.5)
    a, b, d = (
        sum(f[x + i, y + j] * g[x + i, y + j] for i in (-1, 0, 1) for j in (-1, 0, 1))
        for f, g in ((gx, gx), (gx, gy), (gy, gy))
    )
    out = c.kernel(func("out", (x, y), a * d - b * b - (a + d) * (a + d) * 0.0625), 16, 8)
    c.shared(gx, out), c.shared(gy, out)
    return c.output(out, W, H)


@case()
def bilateral(c):
    src = padded(c.random("src", "float32", W, H))
    sigma = c.scalar("sigma", "float32", 0.25)
    r = hl.RDom([(-2, 5), (-2, 5)], "r")
    other = src[x + r.x, y + r.y]
    gap = (other - src[x, y]) / sigma
    weight = hl.exp(-gap * gap - hl.f32(r.x * r.x + r.y * r.y) / 8)
    return c.output(c.kernel(func("out", (x, y), hl.sum(weight * other) / hl.sum(weight)), 16, 8), W, H)


@case()
def pyramid_blend(c):
    sides = [padded(c.random(name, "uint16", W, H)) for name in ("left", "right", "mask")]
    levels = [func("level0", (x, y, z), hl.mux(z, [hl.i32(side[x, y] >> 4) for side in sides]))]
    for n in range(1, 4):
        fine = levels[-1]
        taps = [(i, j, a * b) for i, a in enumerate((1, 3, 3, 1), -1) for j, b in enumerate((1, 3, 3, 1), -1)]
        total = sum(fine[2 * x + i, 2 * y + j, z] * w for i, j, w in taps)
        levels.append(c.kernel(func(f"level{n}", (x, y, z), total / 64), 8, 8))

    def grown(f, *rest):
        near = [(v / 2, v / 2 - 1 + 2 * (v % 2)) for v in (x, y)]
        return sum(f[(near[0][i], near[1][j], *rest)] * ((3, 1)[i] * (3, 1)[j]) for i in (0, 1) for j in (0, 1)) / 16

    def mixed(a, b, weight):
        return (a * weight + b * (4095 - weight)) / 4095

    out = c.kernel(func("blend3", (x, y), mixed(*(levels[3][x, y, k] for k in range(3)))), 8, 8)
    for n in (2, 1, 0):
        detail = [levels[n][x, y, k] - grown(levels[n + 1], k) for k in (0, 1)]
        out = c.kernel(func(f"blend{n}", (x, y), grown(out) + mixed(*detail, levels[n][x, y, 2])), 8, 8)
    return c.output(out, W, H)


@case()
def resize_cubic(c):
    src = padded(c.random("src", "float32", W, H))
    step = c.scalar("step", "float32", 0.625)

    def resample(v, fetch):
        at = (hl.f32(v) + 0.5) * step - 0.5
        base, t = hl.i32(hl.floor(at)), at - hl.floor(at)
        weights = [((2 - t) * t - 1) * t, (3 * t - 5) * t * t + 2, ((4 - 3 * t) * t + 1) * t, (t - 1) * t * t]
        return sum(fetch(hl.clamp(base + i - 1, -2, W + 1)) * w for i, w in enumerate(weights)) * 0.5

    wide = c.kernel(func("wide", (x, y), resample(x, lambda at: src[at, y])), 16, 8)
    return c.output(c.kernel(func("out", (x, y), resample(y, lambda at: wide[x, at])), 16, 8), 200 * SCALE, 128 * SCALE)


@case()
def matmul(c):
    n = 32 + 32 * SCALE
    a, b = c.random("a", "float32", n, n), c.random("b", "float32", n, n)
    r = hl.RDom([(0, n)], "r")
    dot = func("dot", (x, y), hl.f32(0))
    dot[x, y] += a[r.x, y] * b[x, r.x]
    out = func("out", (x, y), dot[x, y])
    if c.gpu:
        out.tile(x, y, xv, yv, 4, 4).vectorize(xv).unroll(yv).gpu_tile(x, y, xi, yi, 8, 8)
        dot.compute_at(out, xi).vectorize(x).unroll(y).update().reorder(x, y, r.x).vectorize(x).unroll(y)
    return c.output(out, n, n)


@case()
def quantized_conv(c):
    src, weights = c.random("src", "uint8", 32 * SCALE + 2, 32 * SCALE + 2, 8), c.random("weights", "int8", 3, 3, 8, 4)
    zero, scale = c.scalar("zero", "uint8", 121), c.scalar("scale", "int16", 77)
    r = hl.RDom([(0, 3), (0, 3), (0, 8)], "r")
    total = func("total", (x, y, z), hl.i32(0))
    total[x, y, z] += hl.i32((hl.i16(src[x + r.x, y + r.y, r.z]) - zero) * hl.i16(weights[r.x, r.y, r.z, z] / 2))
    scaled = hl.rounding_mul_shift_right(hl.i16_sat(hl.rounding_shift_right(total[x, y, z], 3)), scale, 11)
    out = func("out", (x, y, z), hl.u8_sat(hl.saturating_add(scaled, hl.i16(zero))))
    out.bound(z, 0, 4).reorder(z, x, y).unroll(z)
    c.kernel(out, 8, 8)
    if c.gpu:
        total.compute_at(out, xi).unroll(z).update().reorder(z, r.x, r.y, r.z).unroll(z).unroll(r.x)
    return c.output(out, 32 * SCALE, 32 * SCALE, 4)


@case()
def stencil_stack(c):
    stage = padded(c.random("src", "uint16", W, H))
    for n in range(6):
        taps = sum(stage[x + i, y + j] * ((i + 3) * (j + 4) + n) for i in range(-2, 3) for j in range(-2, 3))
        previous, stage = stage, func(f"stage{n}", (x, y), taps)
        if n % 2:
            c.shared(previous, c.kernel(stage, 12, 12))
    return c.output(stage, W, H)


@case()
def summed_area(c):
    src = c.random("src", "uint8", W, H)
    rx, ry = hl.RDom([(1, W - 1)], "rx"), hl.RDom([(1, H - 1)], "ry")
    out = c.kernel(func("out", (x, y), hl.u32(src[x, y])), 8, 8)
    out[rx.x, y] += out[rx.x - 1, y]
    out[x, ry.x] += out[x, ry.x - 1]
    if c.gpu:
        out.update(0).gpu_tile(y, yi, 8), out.update(1).gpu_tile(x, xi, 8)
    return c.output(out, W, H)


@case()
def stereo_match(c):
    left, right = (padded(c.random(name, "uint8", W, H)) for name in ("left", "right"))
    d = hl.RDom([(0, 16)], "d")
    cost = sum(hl.u16(hl.absd(left[x + i, y + j], right[x + i - d.x, y + j])) for i in (-1, 0, 1) for j in (-1, 0, 1))
    return c.output(c.kernel(func("out", (x, y), hl.u8(hl.argmin(cost)[0])), 16, 8), W, H)


@case()
def unflatten(c):
    src = c.random("src", "float32", 12, 10, 32 * SCALE**2)
    width, height = c.scalar("width", "int32", 12), c.scalar("height", "int32", 10)
    at = x % width, x / width % height, x / (width * height)
    value = src[tuple(hl.clamp(v, 0, src.dim(n).max()) for n, v in enumerate(at))]
    return c.output(c.kernel(func("out", (x,), hl.max(value - 0.5, 0)), 64), 12 * 10 * 32 * SCALE**2)


@case()
def equalize(c):
    W, H = 136, 88 * SCALE**2 // 2 + 44
    src = c.random("src", "uint8", W, H)
    r, bins = hl.RDom([(0, W), (0, H)], "r"), hl.RDom([(0, 256)], "bins")
    counts = c.kernel(func("counts", (x,), hl.i32(0)), 32)
    counts[hl.i32(src[r.x, r.y])] += 1
    below = c.kernel(func("below", (x,), hl.sum(hl.select(bins.x <= x, counts[bins.x], 0))), 32)
    if c.gpu:
        counts.update().atomic().gpu_blocks(r.y).gpu_threads(r.x)
    return c.output(c.kernel(func("out", (x, y), hl.u8(below[hl.i32(src[x, y])] * 255 / (W * H))), 16, 8), W, H)


@case()
def requantize(c):
    src = c.buffer("src", c.rng.integers(-(10**6), 10**6, (H, W), np.int32))
    multiplier = c.scalar("multiplier", "int32", 1518500250)
    value = hl.i8_sat(hl.rounding_shift_right(hl.rounding_mul_shift_right(src[x, y], multiplier, 31), 12))
    return c.output(c.kernel(func("out", (x, y), value), 16, 8), W, H)
