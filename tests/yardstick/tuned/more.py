"""Further apps that the passes are tuned on, beside `apps.*`."""

import os

import halide as hl

from case import case, func, x, xi, y, yi, yv, z

SCALE = int(os.environ.get("YARDSTICK_SCALE", 1))
W, H = 136 * SCALE, 88 * SCALE


@case()
def opening(c):
    """Morphological opening with a 7x7 square, as four separable passes in two kernels."""
    stage = hl.BoundaryConditions.repeat_edge(c.random("src", "uint8", W, H))
    for name, pick in (("eroded", hl.min), ("opened", hl.max)):
        tall = func(f"{name}_tall", (x, y), pick(*(stage[x, y + i] for i in range(-3, 4))))
        stage = c.kernel(func(name, (x, y), pick(*(tall[x + i, y] for i in range(-3, 4)))), 32, 4)
        c.shared(tall, stage)
    return c.output(stage, W, H)


@case()
def rotate(c):
    """An affine warp in 24.8 fixed point, with bilinear sampling."""
    src = hl.BoundaryConditions.repeat_edge(c.random("src", "uint8", W, H, 3))
    cos, sin = c.scalar("cos", "int32", 251), c.scalar("sin", "int32", 50)
    u, v = x * cos - y * sin + H * 25, x * sin + y * cos - W * 25

    def across(row):
        return hl.i32(src[u / 256, row, z]) * (256 - u % 256) + hl.i32(src[u / 256 + 1, row, z]) * (u % 256)

    blended = across(v / 256) * (256 - v % 256) + across(v / 256 + 1) * (v % 256)
    out = func("out", (x, y, z), hl.u8((blended + 32768) / 65536))
    out.bound(z, 0, 3).reorder(z, x, y).unroll(z)
    return c.output(c.kernel(out, 16, 8), W, H, 3)


@case()
def separable_conv(c):
    """A MobileNet block: a 3x3 filter on each channel, ReLU6, then a 1x1 filter across the channels."""
    side, channels = 32 * SCALE, 8
    src = c.random("src", "float32", side + 2, side + 2, channels)
    depthwise = c.random("depthwise", "float32", 3, 3, channels)
    pointwise, bias = c.random("pointwise", "float32", channels, channels), c.random("bias", "float32", channels)
    taps = sum(src[x + i, y + j, z] * depthwise[i, j, z] for j in range(3) for i in range(3))
    filtered = func("filtered", (x, y, z), hl.clamp(taps * 2 - 1, 0, 6))
    r = hl.RDom([(0, channels)], "r")
    mixed = func("mixed", (x, y, z), bias[z])
    mixed[x, y, z] += filtered[x, y, r.x] * pointwise[r.x, z]
    out = func("out", (x, y, z), mixed[x, y, z])
    out.bound(z, 0, channels).reorder(z, x, y).unroll(z)
    c.kernel(out, 16, 8)
    if c.gpu:
        mixed.compute_at(out, xi).unroll(z).update().reorder(z, r.x).unroll(z)
        filtered.compute_at(mixed, r.x)
    return c.output(out, side, side, channels)


@case()
def block_transform(c):
    """A codec's forward transform: 8x8 blocks times a matrix on both sides, then quantisation by a table."""
    src, basis = c.random("src", "uint8", W, H), c.random("basis", "int8", 8, 8)
    steps = c.random("steps", "uint8", 8, 8)
    r = hl.RDom([(0, 8)], "r")
    across = hl.sum((hl.i32(src[x / 8 * 8 + r.x, y]) - 128) * basis[r.x, x % 8])
    rows = c.kernel(func("rows", (x, y), hl.i16((across + 64) >> 7)), 16, 8)
    down = hl.sum(hl.i32(rows[x, y / 8 * 8 + r.x]) * basis[r.x, y % 8])
    out = func("out", (x, y), hl.i16(down / ((hl.i32(steps[x % 8, y % 8]) + 1) * 128)))
    return c.output(c.kernel(out, 16, 8), W, H)


@case()
def gravity(c):
    """The acceleration of every body by every other."""
    count = 256 * SCALE
    bodies = c.random("bodies", "float32", count, 4)
    r = hl.RDom([(0, count)], "r")
    gap = [bodies[r.x, axis] - bodies[x, axis] for axis in range(3)]
    squared = sum(along * along for along in gap) + 0.0625
    pull = bodies[r.x, 3] / (squared * hl.sqrt(squared))
    total = hl.Func("total")
    total[x] = (hl.f32(0),) * 3
    total[x] = tuple(total[x][axis] + gap[axis] * pull for axis in range(3))
    out = func("out", (x, y), hl.mux(y, [total[x][axis] for axis in range(3)]) / count)
    out.bound(y, 0, 3).reorder(y, x).unroll(y)
    c.kernel(out, 64)
    total.compute_at(out, xi if c.gpu else x)
    c.tolerance = 1e-4
    return c.output(out, count, 3)


@case()
def diffuse(c):
    """Four steps of edge-preserving diffusion, a kernel each, with two pixels to a thread."""
    stage = hl.BoundaryConditions.repeat_edge(c.random("src", "float32", W, H))
    rate = c.scalar("rate", "float32", 0.125)
    for step in range(4):
        gaps = [stage[x + i, y + j] - stage[x, y] for i, j in ((-1, 0), (1, 0), (0, -1), (0, 1))]
        stage = func(f"step{step}", (x, y), stage[x, y] + rate * sum(gap / (1 + 4 * gap * gap) for gap in gaps))
        stage.compute_root()
        if c.gpu:
            stage.split(y, y, yv, 2).reorder(yv, x, y).unroll(yv).gpu_tile(x, y, xi, yi, 32, 4)
    return c.output(stage, W, H)


@case()
def tone_map(c):
    """Linear sensor colour to display colour: vignette correction, a colour matrix, a filmic curve and gamma."""
    src, matrix = c.random("src", "uint16", W, H, 3), c.random("matrix", "float32", 3, 3)
    exposure, falloff = c.scalar("exposure", "float32", 0.75), c.scalar("falloff", "float32", 0.5)
    dx, dy = (hl.f32(v - size / 2) / src.width() for v, size in ((x, src.width()), (y, src.height())))
    gain = exposure * (1 + falloff * (dx * dx + dy * dy)) / 65535
    light = sum(hl.f32(src[x, y, k]) * matrix[k, z] for k in range(3)) * gain
    a, b, d, e, f = (hl.f32(k) for k in (2.51, 0.03, 2.43, 0.59, 0.14))
    filmic = light * (a * light + b) / (light * (d * light + e) + f)
    out = func("out", (x, y, z), hl.pow(hl.clamp(filmic, 0, 1), hl.f32(1 / 2.2)))
    out.bound(z, 0, 3).reorder(z, x, y).unroll(z)
    c.tolerance = 1e-4
    return c.output(c.kernel(out, 16, 8, lanes=4), W, H, 3)
