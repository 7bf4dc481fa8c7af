//! Halide's `lerp`, with its rules for rescaling weights.

use sylvite_ir::{Expr, Op, Scalar};

pub fn lerp<'b>(zero: Expr<'b>, one: Expr<'b>, weight: Expr<'b>) -> Expr<'b> {
    let (ty, weight_ty) = (zero.scalar(), weight.scalar());
    if ty == Scalar::Bool {
        let half = if weight_ty.is_float() { weight.like(0.5) } else { weight.like(weight_ty.highest() / 2) };
        return weight.gt(half).select(one, zero);
    }
    if ty.is_float() {
        let exact = if weight_ty == Scalar::U32 { Scalar::F64 } else { ty };
        let weight = if weight_ty.is_float() { weight } else { weight.cast(exact) / weight_ty.mask() }.cast(ty);
        return zero * (weight.like(1) - weight) + one * weight;
    }
    let wide = if ty.bits() == 32 { Scalar::U64 } else { Scalar::U32 };
    let weight = rescale(weight, ty).cast(wide);
    // Biased to unsigned, the sum is never negative, and two shifts divide it by the greatest weight, to nearest.
    let biased = |value: Expr<'b>| value.cast(wide) - ty.lowest();
    let sum = biased(zero) * (weight ^ ty.mask()) + biased(one) * weight + (ty.mask() / 2 + 1);
    (((sum + (sum >> ty.bits())) >> ty.bits()) + ty.lowest()).cast(ty)
}

/// The weight as an unsigned integer as wide as `ty`.
fn rescale(weight: Expr, ty: Scalar) -> Expr {
    let (from, to) = (weight.scalar(), ty.unsigned());
    if from.is_float() {
        let weight = if ty.bits() == 32 { weight.cast(Scalar::F64) } else { weight };
        weight.like(ty.mask()).binary(Op::Mul, weight).cast(to)
    } else if from.bits() > ty.bits() {
        (weight / (from.mask() / ty.mask())).cast(to)
    } else {
        weight.cast(to) * (ty.mask() / from.mask())
    }
}
