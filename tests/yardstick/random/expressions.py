"""Random expressions that have exactly one right answer, so that any difference from the CPU is a bug.

Integers take any value, but nothing overflows int32 or int64, shifts by the width or more, or converts a float that
does not fit. A *small* float is a multiple of 1/8 within ±16. Every float type holds those exactly, bfloat16 included,
and one float32 operation on them is exact however the compiler fuses or reorders it.
"""

from collections.abc import Callable
from random import Random

import halide as hl

NARROW = [kind(bits) for bits in (8, 16) for kind in (hl.Int, hl.UInt)]
WORDS = [hl.Int(32), hl.UInt(32)]
WIDE = [hl.Int(64), hl.UInt(64)]
INTEGERS = NARROW + WORDS + WIDE
HALVES = [hl.Float(16), hl.BFloat(16)]
FLOATS = [hl.Float(32), hl.Float(32), hl.Float(64), *HALVES]


def unsigned(t: hl.Type) -> hl.Type:
    return hl.UInt(t.bits())


def resized(t: hl.Type, bits: int) -> hl.Type:
    return (hl.Int if t.is_int() else hl.UInt)(bits)


def with_headroom(value: hl.Expr, spare_bits: int = 4) -> hl.Expr:
    """Shrinks an int32 or int64, so that arithmetic on it cannot overflow even once Halide has rearranged it."""
    t = value.type()
    return value >> spare_bits if t.is_int() and t.bits() >= 32 else value


def settled(value: hl.Expr) -> hl.Expr:
    """Brings an exact float back to a small one."""
    t = value.type()
    eighths = hl.cast(t, hl.floor(value * hl.cast(t, 8)))
    return hl.clamp(eighths, hl.cast(t, -128), hl.cast(t, 128)) * hl.cast(t, hl.f32(0.125))


class Expressions:
    """Makes expressions over the leaves that `leaf(type)` gives, for the integer types of up to 32 bits."""

    def __init__(self, rng: Random, leaf: Callable[[hl.Type], hl.Expr]) -> None:
        self.rng, self.leaf = rng, leaf

    def pick(self, *makers: Callable[[], hl.Expr]) -> hl.Expr:
        return self.rng.choice(makers)()

    def any(self, t: hl.Type, depth: int) -> hl.Expr:
        if t.is_bool():
            return self.condition(depth)
        return self.integer(t, depth) if t in INTEGERS else self.small_float(t, depth)

    def integer(self, t: hl.Type, depth: int) -> hl.Expr:
        if depth <= 0:
            if t.bits() < 64:
                return self.leaf(t)
            return hl.cast(t, hl.u64(self.leaf(hl.Int(32))) << 32 | hl.u64(self.leaf(hl.UInt(32))))
        families = [self.arithmetic, self.arithmetic, self.division, self.bitwise, self.shift, self.choice]
        families += [self.conversion, self.conversion, self.fixed_point, self.fixed_point, self.from_float]
        families += [self.widening] * (t.bits() > 8) + [self.lerp] * (t.bits() < 64)
        value = self.rng.choice(families)(t, depth - 1)
        assert value.type() == t, value
        return value

    def operand(self, t: hl.Type, depth: int) -> hl.Expr:
        """A second operand, which is often a constant, since those are compiled differently."""
        if self.rng.random() < 0.7:
            return self.integer(t, self.rng.randint(0, depth))
        magnitude = self.rng.choice([1, 2, 3, 4, 7, 8, 10, 64, 100, 127] + [255, 256, 1000, 32767] * (t.bits() > 8))
        return hl.cast(t, -magnitude if t.is_int() and self.rng.random() < 0.3 else magnitude)

    def arithmetic(self, t: hl.Type, depth: int) -> hl.Expr:
        a, b = self.integer(t, depth), self.operand(t, depth)
        half = t.bits() // 2 + 2
        return self.pick(
            lambda: with_headroom(a) + with_headroom(b),
            lambda: with_headroom(a) - with_headroom(b),
            lambda: with_headroom(a, half) * with_headroom(b, half),
            lambda: -with_headroom(a),
            lambda: hl.min(a, b),
            lambda: hl.max(a, b),
            lambda: hl.cast(t, hl.absd(a, b)),
            lambda: hl.cast(t, hl.abs(self.integer(hl.Int(t.bits()), depth))),
        )

    def division(self, t: hl.Type, depth: int) -> hl.Expr:
        a, b = with_headroom(self.integer(t, depth), 1), self.operand(t, depth)
        # Truncating division may fault on zero, and on the minimum over -1.
        safe = hl.select((b == 0) | (~b == 0), hl.cast(t, 5), b)
        return self.pick(
            lambda: a / b,
            lambda: a % b,
            lambda: self.rng.choice([hl.div_round_to_zero, hl.mod_round_to_zero])(a, safe),
        )

    def bitwise(self, t: hl.Type, depth: int) -> hl.Expr:
        a, b = self.integer(t, depth), self.operand(t, depth)
        count = self.rng.choice([hl.popcount, hl.count_leading_zeros, hl.count_trailing_zeros])
        return self.pick(lambda: a & b, lambda: a | b, lambda: a ^ b, lambda: ~a, lambda: count(a), lambda: count(a))

    def amount(self, t: hl.Type, limit: int) -> hl.Expr:
        """An unsigned shift amount below `limit`."""
        if self.rng.random() < 0.5:
            return hl.cast(unsigned(t), self.rng.randrange(limit))
        return hl.cast(unsigned(t), self.leaf(hl.UInt(8)) % limit)

    def shift(self, t: hl.Type, depth: int) -> hl.Expr:
        a, bits = self.integer(t, depth), t.bits()
        half = bits // 2
        either_way = hl.cast(hl.Int(bits), self.amount(t, bits - 1)) - (half - 1)
        small = with_headroom(a, half + 2)
        return self.pick(
            lambda: a >> self.amount(t, bits),
            lambda: hl.cast(t, hl.cast(unsigned(t), a) << self.amount(t, bits)),
            lambda: small << either_way,
            lambda: small >> either_way,
            lambda: hl.rounding_shift_right(a, self.amount(t, bits)),
            lambda: self.rng.choice([hl.rounding_shift_left, hl.rounding_shift_right])(small, either_way),
        )

    def choice(self, t: hl.Type, depth: int) -> hl.Expr:
        a, b = self.any(t, depth), self.any(t, self.rng.randint(0, depth))
        index = hl.i32(self.leaf(hl.Int(8))) % 5 - 1
        return self.pick(lambda: hl.select(self.condition(depth), a, b), lambda: hl.mux(index, [a, b, self.any(t, 0)]))

    def conversion(self, t: hl.Type, depth: int) -> hl.Expr:
        source, bits = self.rng.choice(INTEGERS), t.bits()
        # Halide assumes that narrowing to int32 loses nothing, so the value wraps as unsigned first.
        makers = [
            lambda: hl.reinterpret(t, hl.cast(unsigned(t), self.integer(source, depth))),
            lambda: hl.cast(t, self.integer(self.rng.choice(NARROW) if t in WORDS + WIDE else source, depth)),
            lambda: hl.saturating_cast(t, self.integer(source, depth)),
            lambda: hl.cast(t, self.condition(depth)),
        ]
        if bits > 8:
            makers.append(
                lambda: hl.reinterpret(t, hl.concat_bits([self.integer(hl.UInt(bits // 2), depth) for _ in "lh"]))
            )
        if bits < 64:
            wider = hl.UInt(2 * bits)
            makers.append(lambda: hl.extract_bits(t, self.integer(wider, depth), self.amount(wider, bits + 1)))
        return self.pick(*makers)

    def fixed_point(self, t: hl.Type, depth: int) -> hl.Expr:
        a, b = self.integer(t, depth), self.operand(t, depth)
        exact = [hl.saturating_add, hl.saturating_sub, hl.halving_add, hl.halving_sub, hl.rounding_halving_add]
        if t.bits() == 64 or self.rng.random() < 0.7:
            return self.rng.choice(exact)(a, b)
        multiply = self.rng.choice([hl.mul_shift_right, hl.rounding_mul_shift_right])
        return multiply(a, b, self.rng.choice([3, t.bits() // 2, t.bits() - 1, t.bits()]))

    def widening(self, t: hl.Type, depth: int) -> hl.Expr:
        half = resized(t, t.bits() // 2)
        a, b = self.integer(half, depth), self.operand(half, depth)
        return self.pick(
            lambda: hl.widening_add(a, b),
            lambda: hl.widening_mul(a, b),
            lambda: hl.cast(t, hl.widening_sub(a, b)),
            lambda: hl.widening_shift_left(a, self.amount(half, half.bits())),
            lambda: hl.widening_shift_right(a, self.amount(half, half.bits())),
            lambda: self.rng.choice([hl.widen_right_add, hl.widen_right_sub])(with_headroom(self.integer(t, 0)), a),
            lambda: hl.widen_right_mul(with_headroom(self.integer(t, 0), half.bits() + 2), a),
        )

    def lerp(self, t: hl.Type, depth: int) -> hl.Expr:
        a, b = self.integer(t, depth), self.integer(t, 0)
        if t in NARROW and self.rng.random() < 0.3:
            return hl.lerp(a, b, self.weight(hl.Float(32)))
        return hl.lerp(a, b, self.leaf(hl.UInt(self.rng.choice([8, 16, 32]))))

    def from_float(self, t: hl.Type, depth: int) -> hl.Expr:
        source = self.rng.choice(FLOATS)
        small = self.small_float(source, depth)
        single = hl.f32(small)
        makers = [
            lambda: hl.cast(t, (small if t.is_int() else hl.abs(small)) * hl.cast(source, 4)),
            lambda: hl.saturating_cast(t, single * hl.f32(2.0 ** self.rng.choice([4, 12, t.bits() - 3]))),
        ]
        if t.bits() == 16:
            # The bits show how a value that does not fit was rounded.
            exact = hl.f32(self.integer(hl.Int(16), depth)) * 0.125
            makers.append(lambda: hl.reinterpret(t, hl.cast(self.rng.choice(HALVES), exact)))
        if t.bits() >= 32:
            whole = self.integer(self.rng.choice(WORDS + WIDE * (t.bits() == 32)), depth)
            makers.append(lambda: hl.reinterpret(t, hl.cast(hl.Float(t.bits()), whole)))
        return self.pick(*makers)

    def condition(self, depth: int) -> hl.Expr:
        below = max(depth - 1, 0)
        if depth > 0 and self.rng.random() < 0.35:
            p, q = self.condition(below), self.condition(0)
            return self.pick(
                lambda: p & q, lambda: p | q, lambda: p ^ q, lambda: ~p, lambda: hl.select(self.condition(0), p, q)
            )
        if self.rng.random() < 0.1:
            return self.pick(lambda: hl.cast(hl.Bool(), self.leaf(self.rng.choice(NARROW))), self.classification)
        t = self.rng.choice(INTEGERS + FLOATS[1:])
        a, b = self.any(t, below), self.any(t, 0)
        if t in INTEGERS:
            a, b = with_headroom(a, 2), with_headroom(b, 2)
        return self.pick(lambda: a < b, lambda: a <= b, lambda: a > b, lambda: a >= b, lambda: a == b, lambda: a != b)

    def classification(self) -> hl.Expr:
        """Whether arbitrary bits, half of them with the largest exponent, are a NaN, infinite or finite."""
        bits = self.leaf(hl.UInt(32)) | hl.u32(self.leaf(hl.UInt(8)) & 1) * 0x7F800000
        test = self.rng.choice([hl.is_nan, hl.is_inf, hl.is_finite])
        return test(hl.strict_float(hl.reinterpret(hl.Float(32), bits)))

    def weight(self, t: hl.Type) -> hl.Expr:
        return hl.cast(t, hl.f32(self.leaf(hl.UInt(8)) % 9) * 0.125)

    def small_float(self, t: hl.Type, depth: int) -> hl.Expr:
        if depth <= 0:
            return hl.cast(t, hl.f32(self.leaf(hl.Int(8))) * 0.125)
        a, b = self.small_float(t, depth - 1), self.small_float(t, self.rng.randrange(depth))
        # A half's arithmetic does round, so it has to stay as written.
        keep = hl.strict_float if t in HALVES or self.rng.random() < 0.3 else lambda value: value
        makers = [
            lambda: settled(keep(a + b)),
            lambda: settled(keep(a - b * hl.cast(t, 2))),
            lambda: settled(keep(a * b) * hl.cast(t, hl.f32(0.125))),
            lambda: keep(self.rng.choice([hl.min, hl.max])(a, b)),
            lambda: self.pick(lambda: -a, lambda: hl.abs(a)),
            lambda: hl.cast(t, self.rng.choice([hl.floor, hl.ceil, hl.round, hl.trunc])(a)),
            lambda: hl.select(keep(a < b), b, self.small_float(t, 0)),
            lambda: self.choice(t, depth - 1),
            lambda: hl.cast(t, self.small_float(self.rng.choice(FLOATS), depth - 1)),
            lambda: hl.cast(t, self.integer(self.rng.choice(INTEGERS), depth - 1) % 17),
        ]
        if t not in HALVES:
            makers += [
                lambda: a % hl.cast(t, hl.f32(self.rng.choice([-4, -0.5, 0.25, 2, 8]))),
                lambda: hl.fract(a),
                lambda: settled(hl.lerp(a, b, self.weight(t))),
            ]
        if t.bits() == 64:
            # Exact in a double, and lost in a float.
            large = hl.f64(2.0**40)
            makers.append(lambda: settled(hl.strict_float((a + large) - (b + large))))
        return self.pick(*makers)

    def approximate(self, depth: int) -> hl.Expr:
        """A float32 function, at arguments where it is well conditioned. Only this needs a tolerance."""
        a, b = self.small_float(hl.Float(32), depth), self.small_float(hl.Float(32), 0)
        positive, nonzero = hl.abs(a) + 0.125, b + 0.0625
        return self.pick(
            *(lambda f=f: f(a) for f in (hl.sin, hl.cos, hl.atan, hl.exp, hl.sinh, hl.cosh, hl.erf)),
            *(lambda f=f: f(a / 17) for f in (hl.tan, hl.asin, hl.acos, hl.atanh)),
            *(lambda f=f: f(positive) for f in (hl.log, hl.sqrt, hl.fast_inverse, hl.fast_inverse_sqrt)),
            *(lambda f=f: f(a * b) for f in (hl.tanh, hl.asinh)),
            lambda: hl.acosh(positive + 1),
            lambda: hl.atan2(nonzero, a),
            lambda: hl.hypot(a, b),
            lambda: a / nonzero,
            lambda: hl.strict_float(a / nonzero),
            lambda: hl.pow(positive, b / 4),
            lambda: hl.pow(nonzero, hl.round(a / 4)),
            lambda: hl.lerp(a, b, self.leaf(hl.UInt(8))),
        )


def as_words(value: hl.Expr) -> list[hl.Expr]:
    """All of an integer, a bool or a small float, as one uint32 or two."""
    t = value.type()
    if t in FLOATS:
        # Kept positive, because Halide 21 loses the sign when it simplifies this chain of casts on vectors.
        return [hl.u32(hl.f32(value) * 8 + 1024)]
    return [hl.u32(value), hl.u32(value >> 32)] if t.bits() == 64 else [hl.u32(value)]
