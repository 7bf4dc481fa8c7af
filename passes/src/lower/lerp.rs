//! Halide's `lerp`, with its rules for rescaling weights.

use sylvite_ir::Scalar::{Bool, F32, F64, U32, U64};
use sylvite_ir::{Expr, Op, Scalar};

use super::float_ops::at_least_single;

pub fn lerp<'b>(zero: Expr<'b>, one: Expr<'b>, weight: Expr<'b>) -> Expr<'b> {
    // A 16-bit float cannot even hold the greatest weight.
    blend(at_least_single(zero), at_least_single(one), at_least_single(weight)).cast(zero.scalar())
}

fn blend<'b>(zero: Expr<'b>, one: Expr<'b>, weight: Expr<'b>) -> Expr<'b> {
    let (ty, weight_type) = (zero.scalar(), weight.scalar());
    if ty == Bool {
        let half = if weight_type.is_float() { weight.like(0.5) } else { weight.like(weight_type.highest() / 2) };
        return weight.gt(half).select(one, zero);
    }
    if ty.is_float() {
        let weight = as_fraction(weight, ty);
        return zero * (weight.like(1) - weight) + one * weight;
    }
    let wide = if ty.bits() == 32 { U64 } else { U32 };
    let weight = as_integer(weight, ty).cast(wide);
    // Biased to unsigned, the sum is never negative, and two shifts divide it by the greatest weight, to nearest.
    let biased = |value: Expr<'b>| value.cast(wide) - ty.lowest();
    let sum = biased(zero) * (weight ^ ty.mask()) + biased(one) * weight + (ty.mask() / 2 + 1);
    let quotient = (sum + (sum >> ty.bits())) >> ty.bits();
    (quotient + ty.lowest()).cast(ty)
}

/// The weight as a float of type `ty` from 0 to 1.
fn as_fraction(weight: Expr, ty: Scalar) -> Expr {
    match (weight.scalar(), ty) {
        (from, _) if from.is_float() => weight.cast(ty),
        (U32, F32) => word_as_fraction(weight),
        (U32, _) => (weight.cast(F64) / U32.mask()).cast(ty),
        (from, _) => weight.cast(ty) / from.mask(),
    }
}

/// `f32(f64(weight) / 4294967295.0)`, which is how Halide scales a `u32`, with no doubles.
///
/// The quotient times 2^32 is the weight plus a fraction. That fraction matters only in that it breaks a tie upwards,
/// so an integer that rounds the same way can stand for the sum.
fn word_as_fraction(weight: Expr) -> Expr {
    /// Below this a float32 holds the weight exactly.
    const EXACT: u32 = 1 << 24;
    /// From here up the fraction is so near to 1 that a double rounds it to 1.
    const NEARLY_FULL: u32 = u32::MAX - 1023;
    let next = weight.min(u32::MAX - 1) + 1;
    // Where rounding drops one bit, an odd weight is a tie. Where it drops more, setting the lowest breaks any tie.
    let inexact = weight.lt(2 * EXACT).select(next & !1u32, weight.lt(NEARLY_FULL).select(weight | 1, next));
    weight.lt(EXACT).select(weight, inexact).cast(F32) * 0.5f64.powi(32)
}

/// The weight as an unsigned integer as wide as `ty`.
fn as_integer(weight: Expr, ty: Scalar) -> Expr {
    let (from, to) = (weight.scalar(), ty.unsigned());
    if from.is_float() {
        let weight = if ty.bits() == 32 { weight.cast(F64) } else { weight };
        weight.like(ty.mask()).binary(Op::Mul, weight).cast(to)
    } else if from.bits() > ty.bits() {
        (weight / (from.mask() / ty.mask())).cast(to)
    } else {
        weight.cast(to) * (ty.mask() / from.mask())
    }
}
