"""Halide's operators on boundary values, and the memory shapes that a kernel can take."""

import halide as hl
import numpy as np

from case import TYPES, case, func, table, x, xi, xv, y, yi, z

INTS = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
NARROW = INTS[:4]
WIDE = ("int64", "uint64")


def pair(c, dtype):
    """Every pair of boundary values. Signed overflow is undefined from 32 bits up, so those avoid the minimum."""
    a, b = c.edges("a", dtype)[x], c.edges("b", dtype)[y]
    return (hl.max(a, TYPES[dtype].min() + 1), b) if dtype in ("int32", "int64") else (a, b)


def floats(c, *extra):
    values = [0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 0.25, 7.25, -7.25, *extra]
    data = np.concatenate([values, np.round(c.rng.uniform(-8, 8, 64 - len(values)) * 16) / 16]).astype("float32")
    return c.buffer("a", data)[x], c.buffer("b", data)[y]


@case(*INTS)
def divide(c, dtype):
    a, b = pair(c, dtype)
    return table(c, [a / b, a % b])


@case(*INTS)
def divide_by_constant(c, dtype):
    a, _ = pair(c, dtype)
    divisors = [2, 3, 7, 64, 100] + ([-2, -7] if dtype[0] == "i" else [])
    return table(c, [a / d for d in divisors] + [a % d for d in divisors])


@case(*INTS)
def divide_toward_zero(c, dtype):
    a, b = pair(c, dtype)
    b = hl.select(b == 0, hl.cast(b.type(), 5), b)
    b = hl.select(b == -1, hl.cast(b.type(), 5), b) if dtype[0] == "i" else b
    return table(c, [hl.div_round_to_zero(a, b), hl.mod_round_to_zero(a, b)])


@case(*NARROW, "uint32")
def wrap_around(c, dtype):
    a, b = pair(c, dtype)
    return table(c, [(a + b) / 2, (a - b) >> 1, hl.max(a * b, a), ~a >> 2, hl.select(a + b < a, a, b), -a / 3])


@case(*INTS)
def shift(c, dtype):
    a, b = pair(c, dtype)
    bits = TYPES[dtype].bits()
    amount = hl.cast(hl.UInt(bits), b) % bits
    signed = hl.cast(hl.Int(bits), amount) - bits // 2
    small = a >> bits // 2 if dtype == "int32" else a
    return table(c, [a >> amount, small << signed, small >> signed])


@case(*INTS)
def cast(c, dtype):
    a, _ = pair(c, dtype)
    plain = [hl.cast(TYPES[t], a) for t in INTS] + [hl.saturating_cast(TYPES[t], a) for t in INTS]
    return table(c, [hl.u32(value) for value in plain + [a != 0]])


@case(*NARROW)
def cast_from_float(c, dtype):
    a, b = floats(c)
    return table(c, [hl.cast(TYPES[dtype], hl.abs(a * b)), hl.saturating_cast(TYPES[dtype], a * b * 5000)])


@case(*INTS)
def count_bits(c, dtype):
    a, _ = pair(c, dtype)
    return table(c, [hl.popcount(a), hl.count_leading_zeros(a), hl.count_trailing_zeros(a)])


@case(*INTS)
def absolute(c, dtype):
    a, b = c.edges("a", dtype)[x], c.edges("b", dtype)[y]
    return table(c, [hl.absd(a, b)] + ([hl.abs(a)] if dtype[0] == "i" else []))


@case(*INTS)
def fixed_point(c, dtype):
    a, b = pair(c, dtype)
    rows = [f(a, b) for f in (hl.saturating_add, hl.saturating_sub, hl.halving_add, hl.rounding_halving_add)]
    half = TYPES[dtype].bits() - 1
    return table(
        c,
        rows
        + [hl.rounding_shift_right(a, 3), hl.mul_shift_right(a, b, half + 1), hl.rounding_mul_shift_right(a, b, half)],
    )


@case("uint8", "int16", "uint16")
def lerp(c, dtype):
    a, b = pair(c, dtype)
    return table(c, [hl.lerp(a, b, hl.u8(x * 37 + y))])


@case()
def float_rounding(c):
    a, _ = floats(c)
    return table(c, [hl.round(a), hl.floor(a), hl.ceil(a), hl.trunc(a), hl.fract(a), hl.abs(a)])


@case()
def float_mod(c):
    a, b = floats(c)
    return table(c, [a % hl.select(b < 0, hl.f32(-4), hl.f32(2)), a % 0.5])


@case()
def float_constants(c):
    """Constants that six decimal places cannot hold."""
    a, b = floats(c)
    c.tolerance = 1e-6
    return table(
        c, [a * hl.f32(1 / 255) * (b * b * 4096), hl.floor(a * a * 8) * hl.f32(0.0000152590219) * (b * b * 65535)]
    )


@case()
def pow_any_base(c):
    a, b = floats(c)
    c.tolerance = 1e-3
    return table(c, [hl.pow(hl.select(a == 0, hl.f32(1), a), hl.round(b))])


@case()
def pow_positive_base(c):
    a, b = floats(c)
    c.tolerance = 1e-3
    return table(c, [hl.pow(hl.max(a, 0.5) + hl.f32(1), b * 0.5), hl.pow(hl.f32(2), b)])


@case("trig", "inverse", "hyperbolic")
def math(c, family):
    a, b = floats(c)
    c.tolerance = 2e-3
    rows = {
        "trig": [hl.sin(a), hl.cos(a), hl.tan(a / 8), hl.exp(a), hl.log(hl.abs(a) + 1), hl.sqrt(hl.abs(a))],
        "inverse": [hl.asin(a / 8), hl.acos(a / 8), hl.atan(a), hl.atan2(a + 0.03125, b)],
        "hyperbolic": [
            hl.sinh(a),
            hl.cosh(a),
            hl.tanh(a * 20),
            hl.asinh(a * 1000),
            hl.acosh(hl.abs(a) + 1),
            hl.atanh(a / 9),
        ],
    }
    return table(c, rows[family])


@case()
def not_a_number(c):
    a, _ = floats(c, np.nan, np.inf, -np.inf)
    return table(c, [hl.i32(test(hl.strict_float(a))) for test in (hl.is_nan, hl.is_inf, hl.is_finite)])


@case()
def reinterpret(c):
    a, _ = floats(c)
    narrow = c.edges("narrow", "uint8")[y]
    return table(c, [hl.reinterpret(hl.Int(32), a), hl.i32(hl.reinterpret(hl.Int(8), narrow))])


@case()
def bool_buffer(c):
    mask = c.buffer("mask", c.rng.random(64) < 0.5)
    flag = c.scalar("flag", "bool", True)
    return table(c, [mask[x] & ~mask[y], (mask[x] | flag) ^ mask[y]])


@case()
def scalar_arguments(c):
    """More than sixteen, of mixed widths, so that their order matters."""
    kinds = [*INTS, "float32"] * 3
    values = [c.scalar(f"s{n}", t, n + 1 if t[0] == "u" else -n - 1) for n, t in enumerate(kinds)]
    return table(c, [hl.i32(hl.min(v, hl.cast(v.type(), x + y))) for v in values])


@case()
def unused_buffer(c):
    """The first buffer's only use folds away in FXC; later ones must keep their registers."""
    a, b = c.edges("a", "uint32"), c.edges("b", "uint32")
    return table(c, [(a[x] ^ a[x]) + b[y]])


@case(2, 3, 4, 8, 16)
def vector(c, lanes):
    a, lut = c.random("a", "int16", 400, 64), c.random("lut", "int16", 256)
    rows = [hl.select(a[x, y] > 0, a[2 * x, y] / 3, a[2 * x + 1, y]), lut[hl.i32(hl.u8(a[x, y]))], a[191 - x, y]]
    return table(c, rows, width=192, lanes=lanes)


@case()
def predicated_tail(c):
    a = c.random("a", "float32", 61, 16)
    out = func("out", (x, y), a[x, y] * 2)
    if c.gpu:
        out.split(x, x, xv, 4, hl.TailStrategy.GuardWithIf).vectorize(xv)
        out.gpu_tile(x, y, xi, yi, 4, 4, hl.TailStrategy.GuardWithIf)
    return c.output(out, 61, 16)


@case()
def vector_reduce(c):
    a = c.random("a", "uint8", 256, 64)
    r = hl.RDom([(0, 4)], "r")
    total = func("total", (x, y), hl.i32(0))
    total[x, y] += hl.i32(a[4 * x + r.x, y])
    out = c.kernel(func("out", (x, y), total[x, y]), 8, 8)
    if c.gpu:
        total.compute_at(out, xi).update().atomic().vectorize(r.x)
    return c.output(out, 64, 64)


@case(*WIDE)
def wide_arithmetic(c, dtype):
    """64-bit values inside a kernel whose arguments are all 32-bit."""
    wide = TYPES[dtype]
    a, b = (hl.cast(wide, v) for v in pair(c, dtype.replace("64", "32")))
    p = a * b
    rows = [p, p >> hl.cast(hl.UInt(64), x), p / (b + 3), p % (a + 11), hl.min(p, a * 77)]
    return table(c, [hl.u32(row >> high) for row in rows for high in (0, 32)])


@case()
def half_arithmetic(c):
    a, b = (hl.cast(hl.Float(16), v * 1.1) for v in floats(c))
    return table(c, [hl.f32(hl.strict_float(a)), hl.f32(hl.strict_float(a * b))])


@case()
def double_arithmetic(c):
    a, b = (hl.f64(v) for v in floats(c))
    return table(c, [hl.f32(hl.strict_float((a + hl.f64(2.0**30)) - (b + hl.f64(2.0**30))))])


@case()
def shared_mixed_types(c):
    """Stages with disjoint lifetimes, which Halide lays over one another in one allocation."""
    stage, stages = c.random("a", "uint8", 80, 80), []
    for n, dtype in enumerate(("int8", "float32", "uint16", "int32", "uint8", "int16")):
        total = hl.i32(stage[x, y]) % 50 + hl.i32(stage[x + 1, y + 1]) % 70
        stage = func(f"stage{n}", (x, y), hl.cast(TYPES[dtype], total if dtype[0] == "u" else total - 60))
        stages.append(stage)
    out = c.kernel(func("out", (x, y), stage[x, y] + stage[x + 1, y]), 8, 8)
    for stage in stages:
        c.shared(stage, out)
    return c.output(out, 64, 64)


@case("uint8", "float32")
def shared_dynamic_size(c, dtype):
    a = c.random("a", dtype, 96, 64)
    reach = c.scalar("reach", "int32", 5)
    staged = func("staged", (x, y), a[x, y] + a[x + 1, y])
    out = c.kernel(func("out", (x, y), staged[x, y] + staged[x + hl.clamp(reach, 0, 16), y]), 8, 8)
    c.shared(staged, out)
    return c.output(out, 64, 64)


@case()
def shared_packed(c):
    """24 KiB as bytes, over the 32 KiB limit as words."""
    a = c.random("a", "uint8", 256, 128)
    staged = func("staged", (x, y), a[x, y] ^ 0x55)
    out = c.kernel(func("out", (x, y), staged[x, y] + staged[x + 176, y + 112]), 16, 16)
    staged.compute_root()
    if c.gpu:
        staged.compute_at(out, x).tile(x, y, xi, yi, 16, 16).gpu_threads(xi, yi)
    return c.output(out, 64, 16)


@case()
def shared_read_before_write(c):
    """The first read's value is masked away, so the result is defined whatever the memory held."""
    a, zero = c.random("a", "int32", 72, 64), c.scalar("zero", "int32", 0)
    staged = func("staged", (x, y), hl.undef(hl.Int(32)))
    staged[x, y] = (staged[x, y] & zero) | (a[x, y] >> 2)
    out = c.kernel(func("out", (x, y), staged[x, y] + staged[x + 1, y]), 8, 8)
    c.shared(staged, out)
    if c.gpu:
        staged.update().gpu_threads(x, y)
    return c.output(out, 64, 64)


@case()
def nested_select(c):
    """A shape that FXC's optimiser has been reported to miscompile."""
    src = c.random("src", "uint8", 64, 64)
    a, b, low, high = src[x, y], src[y, x], hl.u8(0), hl.u8(255)
    first = hl.select(a < b, high, hl.select(b < a, low, high))
    second = hl.select(a < b, low, hl.select(b < a, high, low))
    out = func("out", (x, y, z), hl.select(z == 0, first, second))
    return c.output(c.kernel(out, 8, 8), 64, 64, 3)


@case()
def barrier_in_loop(c):
    a = c.random("a", "int16", 72, 64, 5)
    r = hl.RDom([(0, a.dim(2).extent())], "r")
    staged = func("staged", (x, y, z), hl.i32(a[x, y, z]))
    out = c.kernel(func("out", (x, y), hl.i32(0)), 8, 8)
    out[x, y] += staged[x, y, r.x] - staged[x + 3, y, r.x] / 2
    if c.gpu:
        bx, by = hl.Var("bx"), hl.Var("by")
        out.update().tile(x, y, bx, by, xi, yi, 8, 8).reorder(xi, yi, r.x, bx, by).gpu_blocks(bx, by)
        out.update().gpu_threads(xi, yi)
        staged.compute_at(out, r.x).gpu_threads(x, y)
    return c.output(out, 64, 64)


@case()
def local_array(c):
    a = c.random("a", "uint8", 80, 64)
    r = hl.RDom([(0, 9)], "r")
    counts = func("counts", (z, x, y), hl.u8(0))
    counts[hl.i32(a[x + r.x, y] % 8), x, y] += a[x + r.x, y]
    out = c.kernel(func("out", (x, y), counts[(x + y) % 8, x, y]), 8, 8)
    if c.gpu:
        counts.compute_at(out, xi)
    return c.output(out, 64, 64)


@case()
def heap_in_kernel(c):
    a = c.random("a", "float32", 96, 64)
    reach = c.scalar("reach", "int32", 6)
    r = hl.RDom([(0, reach)], "r")
    squares = func("squares", (x, y), a[x, y] * a[x, y])
    out = c.kernel(func("out", (x, y), hl.sum(squares[x + r.x, y])), 8, 8)
    if c.gpu:
        squares.compute_at(out, xi).store_in(hl.MemoryType.Heap)
    return c.output(out, 64, 64)


@case("add", "max", "float_add")
def atomic(c, operation):
    keys = c.random("keys", "uint8", 64, 64)
    r = hl.RDom([(0, 64), (0, 64)], "r")
    out = c.kernel(func("out", (x,), hl.f32(0) if operation == "float_add" else hl.i32(0)), 16)
    at, amount = hl.i32(keys[r.x, r.y] % 16), r.x * 3 - r.y
    out[at] = hl.max(out[at], amount) if operation == "max" else out[at] + amount
    if c.gpu:
        out.update().atomic().gpu_blocks(r.y).gpu_threads(r.x)
    return c.output(out, 16)


@case()
def awkward_names(c):
    a, b = c.edges("float", "int16"), c.edges("_float", "int16")
    line = c.scalar("groupshared", "int16", 3)
    return table(c, [a[x] - b[y] * line])
