"""Further apps, on which nothing is tuned: they show whether the speed ratios of `apps.*` carry over."""

import os

import halide as hl
import numpy as np

from case import case, func, x, xi, y, yi, z

SCALE = int(os.environ.get("YARDSTICK_SCALE", 1))
W, H = 136 * SCALE, 88 * SCALE


@case()
def color_grade(c):
    """A 17x17x17 colour table applied to interleaved RGB, with trilinear interpolation in fixed point."""
    src, cube = c.random("src", "uint8", 3, W, H), c.random("cube", "uint8", 3, 17, 17, 17)
    cell, part = ([hl.i32(split(src[k, x, y])) for k in range(3)] for split in (lambda v: v >> 4, lambda v: v & 15))

    def sample(*at):
        if len(at) == 3:
            return hl.i32(cube[(z, *at)])
        k = len(at)
        return sample(*at, cell[k]) * (16 - part[k]) + sample(*at, cell[k] + 1) * part[k]

    out = func("out", (z, x, y), hl.u8((sample() + 2048) >> 12))
    out.bound(z, 0, 3).unroll(z)
    return c.output(c.kernel(out, 32, 8), 3, W, H)


@case()
def deinterlace(c):
    """Fills a field's missing lines along the best of three directions, limited by the motion between two others."""
    field, before, after = (
        hl.BoundaryConditions.repeat_edge(c.random(name, "uint8", W, H // 2)) for name in ("field", "before", "after")
    )
    line = y / 2

    def along(slope):
        pairs = [(field[x + i + slope, line], field[x + i - slope, line + 1]) for i in (-1, 0, 1)]
        return sum(hl.u16(hl.absd(*pair)) for pair in pairs), (hl.i16(pairs[1][0]) + hl.i16(pairs[1][1]) + 1) >> 1

    best, spatial = along(0)
    for slope in (-1, 1):
        score, guess = along(slope)
        best, spatial = hl.min(score, best), hl.select(score < best, guess, spatial)
    temporal = (hl.i16(before[x, line]) + hl.i16(after[x, line]) + 1) >> 1
    motion = hl.i16(hl.absd(before[x, line], after[x, line]) >> 1)
    filled = hl.u8_sat(hl.clamp(spatial, temporal - motion, temporal + motion))
    out = func("out", (x, y), hl.select(y % 2 == 0, field[x, line], filled))
    return c.output(c.kernel(out, 32, 4, lanes=2), W, H)


@case()
def fast_keypoints(c):
    """The FAST-9 segment test on a ring of 16 pixels, then non-maximum suppression of its scores."""
    src = hl.BoundaryConditions.repeat_edge(c.random("src", "uint8", W, H))
    threshold = c.scalar("threshold", "int16", 20)
    ring = [(0, -3), (1, -3), (2, -2), (3, -1)]
    for _ in range(12):
        ring.append((-ring[-4][1], ring[-4][0]))
    gaps = [hl.i16(src[x + i, y + j]) - hl.i16(src[x, y]) for i, j in ring]

    def has_arc(tests):
        bits = sum(hl.select(test, hl.u32(1 << n), hl.u32(0)) for n, test in enumerate(tests))
        bits = bits | (bits << 16)
        for shift in (1, 2, 4, 1):
            bits = bits & (bits >> shift)
        return bits != 0

    corner = has_arc(gap > threshold for gap in gaps) | has_arc(gap < -threshold for gap in gaps)
    score = func("score", (x, y), hl.select(corner, sum(hl.abs(gap) for gap in gaps), 0))
    rival = hl.max(*(score[x + i, y + j] for j in (-1, 0, 1) for i in (-1, 0, 1) if i or j))
    out = c.kernel(func("out", (x, y), hl.select(score[x, y] > rival, score[x, y], 0)), 30, 14)
    c.shared(score, out)
    return c.output(out, W, H)


@case()
def guided_filter(c):
    """Refines a matte by a local linear fit to a guide image over 9x9 windows, in two kernels."""
    guide, matte = (hl.BoundaryConditions.repeat_edge(c.random(name, "float32", W, H)) for name in ("guide", "matte"))
    epsilon = c.scalar("epsilon", "float32", 0.03125)
    taps = range(-4, 5)

    def means(name, terms):
        columns = hl.Func(name)
        columns[x, y] = tuple(sum(column) for column in zip(*(terms(y + j) for j in taps), strict=True))
        return columns, [sum(columns[x + i, y][k] for i in taps) / 81 for k in range(columns.outputs())]

    def products(row):
        return guide[x, row], matte[x, row], guide[x, row] * guide[x, row], guide[x, row] * matte[x, row]

    moments, (g, m, gg, gm) = means("moments", products)
    slope = (gm - g * m) / (gg - g * g + epsilon)
    fit = hl.Func("fit")
    fit[x, y] = (slope, m - slope * g)
    c.shared(moments, c.kernel(fit, 24, 8))
    fits, (a, b) = means("fits", lambda row: (fit[x, row][0], fit[x, row][1]))
    out = c.kernel(func("out", (x, y), a * guide[x, y] + b), 24, 8)
    c.shared(fits, out)
    c.tolerance = 1e-4
    return c.output(out, W, H)


@case()
def motion_compensate(c):
    """A video decoder's prediction: a quarter-pixel vector for each 8x8 block, 4-tap filters, then the residual."""
    frame = hl.BoundaryConditions.repeat_edge(c.random("frame", "uint8", W, H))
    vectors, residual = c.random("vectors", "int8", 2, W // 8, H // 8), c.random("residual", "int8", W, H)
    phases = [[0, 64, 0, 0], [-4, 54, 16, -2], [-4, 36, 36, -4], [-2, 16, 54, -4]]
    filters = c.buffer("filters", np.array(phases, np.int8))
    u, v = (hl.i32(vectors[k, x / 8, y / 8]) for k in (0, 1))

    def across(row):
        return sum(hl.i16(frame[x + (u >> 2) + i - 1, row]) * hl.i16(filters[i, u & 3]) for i in range(4))

    predicted = sum(hl.i32(across(y + (v >> 2) + j - 1)) * hl.i32(filters[j, v & 3]) for j in range(4))
    out = func("out", (x, y), hl.u8_sat(((predicted + 2048) >> 12) + residual[x, y]))
    return c.output(c.kernel(out, 16, 16), W, H)


@case()
def softmax(c):
    """Softmax over 1,000 classes: a kernel each for the rows' maxima, their sums and the quotients."""
    classes, rows, lanes = 1000, 12 * SCALE**2, 40
    logits, sharpness = c.random("logits", "float32", classes, rows), c.scalar("sharpness", "float32", 8)
    step, lane = hl.RDom([(0, classes // lanes)], "step"), hl.RDom([(0, lanes)], "lane")

    def by_row(name, reduce, term):
        part = func(f"{name}_part", (x, y), reduce(term(logits[step.x * lanes + x, y])))
        whole = func(name, (y,), reduce(part[lane.x, y])).compute_root()
        if c.gpu:
            whole.gpu_tile(y, yi, 4)
            part.compute_at(whole, y).gpu_threads(x, y)
        return whole

    def weight(logit):
        return hl.exp((logit - peak[y]) * sharpness)

    peak = by_row("peak", hl.maximum, lambda logit: logit)
    total = by_row("total", hl.sum, weight)
    return c.output(c.kernel(func("out", (x, y), weight(logits[x, y]) / total[y]), 64, 4), classes, rows)


@case()
def max_pool(c):
    """A quantised 3x3 max-pooling layer with stride 2 and a fused activation, channels innermost."""
    channels, side = 64, 14 * SCALE
    src = c.random("src", "uint8", channels, 2 * side, 2 * side)
    low, high = c.scalar("low", "uint8", 16), c.scalar("high", "uint8", 250)
    padded = hl.BoundaryConditions.constant_exterior(src, 0, [(0, channels), (0, 2 * side), (0, 2 * side)])
    r = hl.RDom([(-1, 3), (-1, 3)], "r")
    peak = func("peak", (x, y, z), low)
    peak[x, y, z] = hl.max(peak[x, y, z], padded[x, 2 * y + r.x, 2 * z + r.y])
    out = func("out", (x, y, z), hl.min(peak[x, y, z], high))
    c.kernel(out.bound(x, 0, channels), 16, 8, lanes=4)
    if c.gpu:
        out.gpu_blocks(z)
        peak.compute_at(out, xi).vectorize(x).update().vectorize(x).unroll(r.x).unroll(r.y)
    return c.output(out, channels, side, side)


@case()
def int4_matvec(c):
    """A language model's matrix times a vector, with two weights to a byte and an integer scale for each 32."""
    depth, rows = 4096, 24 * SCALE**2
    packed, scales = c.random("packed", "uint8", depth // 2, rows), c.random("scales", "uint8", depth // 32, rows)
    vector, bias = c.random("vector", "int8", depth), c.random("bias", "int16", rows)
    step, lane = hl.RDom([(0, depth // 64)], "step"), hl.RDom([(0, 32)], "lane")
    at = step.x * 32 + x
    nibbles = packed[at, y] & 15, packed[at, y] >> 4
    pair = sum((hl.i32(nibble) - 8) * vector[2 * at + k] for k, nibble in enumerate(nibbles))
    part = func("part", (x, y), hl.i32(0))
    part[x, y] += pair * hl.i32(scales[at / 16, y])
    out = func("out", (y,), hl.i16_sat(((hl.sum(part[lane.x, y]) + 512) >> 10) + bias[y]))
    if c.gpu:
        staged = part.in_()
        out.gpu_tile(y, yi, 4)
        staged.compute_at(out, y).gpu_threads(x, y)
        part.compute_at(staged, x).update().unroll(step.x, 4)
    return c.output(out, rows)


@case()
def resample_audio(c):
    """Stereo from 44.1 to 48 kHz by a polyphase filter with 24 taps in fixed point."""
    up, down, taps, count = 160, 147, 24, 4800 * SCALE**2
    src = hl.BoundaryConditions.constant_exterior(c.random("src", "int16", 2, count // up * down), 0)
    bank = c.buffer("bank", c.rng.integers(-2048, 2048, (taps, up), np.int16))
    r = hl.RDom([(0, taps)], "r")
    total = func("total", (z, x), hl.i32(1 << 14))
    total[z, x] += hl.i32(src[z, x * down / up + r.x - taps // 2]) * bank[x * down % up, r.x]
    out = func("out", (z, x), hl.i16_sat(total[z, x] >> 15))
    c.kernel(out.bound(z, 0, 2).unroll(z), 256)
    if c.gpu:
        total.compute_at(out, xi).unroll(z).update().reorder(z, r.x).unroll(z)
    return c.output(out, 2, count)


@case()
def spectrogram(c):
    """Power spectra of windowed, half-overlapping frames, by a 256-point Stockham FFT with a kernel for each pass."""
    size, frames = 256, 16 * SCALE**2
    signal = c.random("signal", "float32", (frames + 1) * size // 2)
    angles = 2 * np.pi * np.arange(size) / size
    window = c.buffer("window", ((1 - np.cos(angles)) / 16).astype(np.float32))
    turns = c.buffer("turns", np.array([np.cos(angles), -np.sin(angles)], np.float32))
    stage = hl.Func("framed")
    stage[x, y] = ((signal[y * (size // 2) + x] - 0.5) * window[x], hl.f32(0))

    def butterfly(source, span):
        terms = []
        for k in range(4):
            re, im = (source(x + k * (size // 4))[part] for part in (0, 1))
            if k and span > 1:
                cos, sin = (turns[x % span * (k * size // (4 * span)), part] for part in (0, 1))
                re, im = re * cos - im * sin, re * sin + im * cos
            terms.append((re, im))
        (ar, ai), (br, bi), (cr, ci), (dr, di) = terms
        re = [(ar + cr) + (br + dr), (ar - cr) + (bi - di), (ar + cr) - (br + dr), (ar - cr) - (bi - di)]
        im = [(ai + ci) + (bi + di), (ai - ci) - (br - dr), (ai + ci) - (bi + di), (ai - ci) + (br - dr)]
        f = hl.Func(f"pass{span}")
        f[x, y, z] = (hl.mux(z, re), hl.mux(z, im))
        c.kernel(f.bound(z, 0, 4).reorder(z, x, y).unroll(z), 64, 2)
        return lambda at: f[at / (4 * span) * span + at % span, y, at / span % 4]

    def spectrum(at):
        return stage[at, y]

    for span in (1, 4, 16, 64):
        spectrum = butterfly(spectrum, span)
    out = func("out", (x, y), spectrum(x)[0] * spectrum(x)[0] + spectrum(x)[1] * spectrum(x)[1])
    return c.output(c.kernel(out, 64, 2), size // 2, frames)


@case()
def lattice_boltzmann(c):
    """One step of a D2Q9 fluid on a periodic grid: streaming, then collision, or bounce-back at obstacles."""
    width, height = W // 2, H // 2
    state = c.random("state", "float32", width, height, 9)
    cells = hl.BoundaryConditions.repeat_image(state, [(0, width), (0, height)])
    solid, omega = c.random("solid", "uint8", width, height), c.scalar("omega", "float32", 1.25)
    moves = [(i, j) for j in (-1, 0, 1) for i in (-1, 0, 1)]
    arrived = [cells[x - i, y - j, k] for k, (i, j) in enumerate(moves)]
    density = sum(arrived)
    u, v = (sum(f * move[k] for f, move in zip(arrived, moves, strict=True) if move[k]) / density for k in (0, 1))
    rest = 1 - 1.5 * (u * u + v * v)
    leaving = []
    for k, (i, j) in enumerate(moves):
        along = 3 * (u * i + v * j)
        balance = density * hl.f32(4 / 9 / 4 ** (i * i + j * j)) * (rest + along + 0.5 * along * along)
        leaving.append(hl.select(solid[x, y] < 16, arrived[8 - k], arrived[k] + omega * (balance - arrived[k])))
    out = func("out", (x, y, z), hl.mux(z, leaving))
    out.bound(z, 0, 9).reorder(z, x, y).unroll(z)
    return c.output(c.kernel(out, 32, 4), width, height, 9)
