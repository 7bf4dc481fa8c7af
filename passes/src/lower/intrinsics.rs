use sylvite_ir::{Expr, Kernel, Op, Result, Scalar};

use super::bits::{self, from_bits, negate_if, sign_mask, to_bits};
use super::lerp::lerp;
use crate::feature::is_expanded;
use crate::{Context, pass};

pass! {
    /// Expands Halide's intrinsics into plain arithmetic.
    ///
    /// Types below 32 bits work in a 32-bit register, where nothing overflows. Wider ones use formulas that need no
    /// extra bits, so only the multiplications call for 64-bit integers.
    ///
    /// ```text
    /// out[0] = saturating_add(a, b)
    /// ```
    /// becomes, for `u32`,
    /// ```text
    /// out[0] = a + min(b, !a)
    /// ```
    pub struct Intrinsics = "intrinsics", run,
    after: [Vectors], removes: [Intrinsics], only_for: [Intrinsics],
    introduces: [FloatOps, Float16Ops, BoolArithmetic, Int8, Int16, Division, WideConversions, Int64]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| {
        is_expanded(site.op, site.operands[0].scalar()).then(|| expand(site.op, site.ty.scalar, site.operands))
    })
}

fn expand<'b>(op: Op, ty: Scalar, operands: &[Expr<'b>]) -> Expr<'b> {
    use Op::*;
    let at = |position: usize| operands[position.min(operands.len() - 1)];
    let (a, b, c) = (at(0), at(1), at(2));
    let narrow = ty.bits() < 32;
    let roomy = |value: Expr<'b>| value.cast(Scalar::I32);
    let (lowest, highest) = (|| a.like(ty.lowest()), || a.like(ty.highest()));
    match op {
        DivRoundToZero => negate_if((magnitude(a) / magnitude(b)).cast(ty), sign_mask(a ^ b)),
        ModRoundToZero => negate_if((magnitude(a) % magnitude(b)).cast(ty), sign_mask(a)),
        ShiftLeft | WideningShiftLeft => shift(Shl, a.cast(ty), b),
        ShiftRight | WideningShiftRight => shift(Shr, a.cast(ty), b),
        RoundingShiftLeft if b.scalar().is_signed() => shift(Shl, a, b) + dropped_bit(a, b.lt(0), -b.cast(ty)),
        RoundingShiftLeft => shift(Shl, a, b),
        RoundingShiftRight => rounding_shift_right(a, b),
        Abs => magnitude(a),
        Absd if ty.is_float() => (a - b).unary(Abs),
        Absd if ty == Scalar::Bool => a ^ b,
        Absd if narrow => magnitude(roomy(a) - roomy(b)).cast(ty),
        Absd => (a.max(b) - a.min(b)).cast(ty),
        Lerp => lerp(a, b, c),
        Mux => {
            let reachable = operands[1..operands.len() - 1].iter().zip(0..=a.scalar().highest()).collect::<Vec<_>>();
            reachable.into_iter().rfold(at(usize::MAX), |rest, (&choice, index)| a.eq(index).select(choice, rest))
        }
        WideningAdd | WidenRightAdd => a.cast(ty) + b.cast(ty),
        WideningSub | WidenRightSub => a.cast(ty) - b.cast(ty),
        WideningMul | WidenRightMul => a.cast(ty) * b.cast(ty),
        SaturatingAdd if narrow => saturate(roomy(a) + roomy(b), ty),
        SaturatingAdd if ty.is_signed() => a.max(lowest() - b.min(0)).min(highest() - b.max(0)) + b,
        SaturatingAdd => a + b.min(!a),
        SaturatingSub if ty.is_unsigned() => a.max(b) - b,
        SaturatingSub if narrow => saturate(roomy(a) - roomy(b), ty),
        SaturatingSub => a.max(lowest() + b.max(0)).min(highest() + b.min(0)) - b,
        SaturatingCast => saturating_cast(a, ty),
        HalvingAdd if narrow => ((roomy(a) + roomy(b)) >> 1).cast(ty),
        HalvingAdd => (a & b) + ((a ^ b) >> 1),
        HalvingSub if narrow => ((roomy(a) - roomy(b)) >> 1).cast(ty),
        HalvingSub => (a >> 1) - (b >> 1) - (!a & b & 1),
        RoundingHalvingAdd if narrow => ((roomy(a) + roomy(b) + 1) >> 1).cast(ty),
        RoundingHalvingAdd => (a | b) - ((a ^ b) >> 1),
        MulShiftRight | RoundingMulShiftRight => multiply_and_shift(a, b, c, op == RoundingMulShiftRight),
        Popcount => words(a).iter().map(|word| word.unary(Popcount)).fold(a.like(0), |sum, count| sum + count.cast(ty)),
        CountLeadingZeros => bits::leading_zeros(a).cast(ty),
        CountTrailingZeros => match words(a)[..] {
            [low, high] => low.unary(FirstBitLow).min(high.unary(FirstBitLow).min(32) + 32).cast(ty),
            _ => words(a)[0].unary(FirstBitLow).min(ty.bits()).cast(ty),
        },
        ExtractBits => {
            let wider = if a.scalar().bits() > b.scalar().bits() { a } else { b };
            from_bits(shift(Shr, to_bits(a).cast(wider.scalar().unsigned()), b), ty)
        }
        ConcatBits => bits::join(operands, ty),
        _ => a.builder().typed_op(op, ty, operands),
    }
}

fn words(value: Expr) -> Vec<Expr> {
    if value.scalar().bits() < 32 {
        vec![to_bits(value).cast(Scalar::U32)]
    } else {
        bits::split(value, Scalar::U32).collect()
    }
}

/// The absolute value of an integer, unsigned.
fn magnitude(value: Expr) -> Expr {
    let ty = value.scalar();
    match ty {
        _ if !ty.is_signed() => value,
        Scalar::I64 => value.max(-value).cast(Scalar::U64),
        _ => value.cast(Scalar::I32).unary(Op::Abs).cast(ty.unsigned()),
    }
}

/// A shift by an amount of any type, the other way if that is negative.
fn shift<'b>(direction: Op, value: Expr<'b>, amount: Expr<'b>) -> Expr<'b> {
    let by = amount.cast(value.scalar());
    if !amount.scalar().is_signed() {
        return value.binary(direction, by);
    }
    let reverse = if direction == Op::Shl { Op::Shr } else { Op::Shl };
    amount.lt(0).select(value.binary(reverse, -by), value.binary(direction, by))
}

/// The last bit to fall off when `value` shifts right `by` places, if `shifts`.
fn dropped_bit<'b>(value: Expr<'b>, shifts: Expr<'b>, by: Expr<'b>) -> Expr<'b> {
    shifts.select((value >> (by - 1)) & 1, 0)
}

fn rounding_shift_right<'b>(value: Expr<'b>, amount: Expr<'b>) -> Expr<'b> {
    let ty = value.scalar();
    match amount.as_int() {
        Some(by @ 1..) if ty.bits() < 32 && by < ty.bits().into() => {
            ((value.cast(Scalar::I32) + (1 << (by - 1))) >> by).cast(ty)
        }
        _ => shift(Op::Shr, value, amount) + dropped_bit(value, amount.gt(0), amount.cast(ty)),
    }
}

/// An integer clamped and converted to another integer type.
fn saturate(mut value: Expr, to: Scalar) -> Expr {
    let from = value.scalar();
    if to.highest() < from.highest() {
        value = value.min(to.highest());
    }
    if to.lowest() > from.lowest() {
        value = value.max(to.lowest());
    }
    value.cast(to)
}

fn saturating_cast(value: Expr, to: Scalar) -> Expr {
    if to.is_float() {
        // A float type's range holds its infinities, so nothing is outside it.
        return value.cast(to);
    }
    if !value.scalar().is_float() {
        return saturate(value, to);
    }
    let value = if value.scalar().bits() < 32 { value.cast(Scalar::F32) } else { value }.max(to.lowest());
    if to.bits() < 32 {
        return value.min(to.highest()).cast(to);
    }
    // The greatest integer may not be a float, but the next one is.
    value.lt(to.highest() + 1).select(value.cast(to), to.highest())
}

fn multiply_and_shift<'b>(a: Expr<'b>, b: Expr<'b>, amount: Expr<'b>, rounds: bool) -> Expr<'b> {
    let ty = a.scalar();
    let Some(wide) = ty.widened() else { return multiply_and_shift_128(a, b, amount, rounds) };
    let (product, by) = (a.cast(wide) * b.cast(wide), amount.cast(wide) & (wide.bits() - 1));
    let rounding = if rounds { dropped_bit(product, by.gt(0), by) } else { product.like(0) };
    saturate((product >> by) + rounding, ty)
}

/// The same for 64-bit operands, whose product is a pair of them.
fn multiply_and_shift_128<'b>(a: Expr<'b>, b: Expr<'b>, amount: Expr<'b>, rounds: bool) -> Expr<'b> {
    let ty = a.scalar();
    let low = to_bits(a * b);
    let high = bits::multiply_high(to_bits(a), to_bits(b)).cast(ty) - (a & sign_mask(b)) - (b & sign_mask(a));
    let shifted = |by: Expr<'b>| {
        let (far, upper) = ((by & 64).ne(0), high >> by.cast(ty));
        let lower = (low >> by) | ((to_bits(high) << 1) << !by);
        (far.select(to_bits(upper), lower), far.select(sign_mask(high), upper))
    };
    let by = amount.cast(Scalar::U64) & 127;
    let (mut low, mut high) = shifted(by);
    if rounds {
        let rounded = low + by.gt(0).select(shifted(by - 1).0 & 1, 0);
        (low, high) = (rounded, high + rounded.lt(low).cast(ty));
    }
    high.eq(sign_mask(low.cast(ty))).select(low.cast(ty), sign_mask(high) ^ ty.highest())
}
