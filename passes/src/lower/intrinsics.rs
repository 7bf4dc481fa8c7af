use sylvite_ir::op::{Family, IntrinsicOp};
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
    kernel.rewrite_ops(|site| match site.op.family() {
        Family::Intrinsic(op) if is_expanded(site.op, site.operands[0].scalar()) => {
            Some(expand(op, site.ty.scalar, site.operands))
        }
        _ => None,
    })
}

fn expand<'b>(op: IntrinsicOp, ty: Scalar, operands: &[Expr<'b>]) -> Expr<'b> {
    use IntrinsicOp::*;
    // An operation of one operand never looks at `b`.
    let (a, b) = (operands[0], operands[1.min(operands.len() - 1)]);
    let is_narrow = ty.bits() < 32;
    match op {
        DivRoundToZero => negate_if((magnitude(a) / magnitude(b)).cast(ty), sign_mask(a ^ b)),
        ModRoundToZero => negate_if((magnitude(a) % magnitude(b)).cast(ty), sign_mask(a)),
        ShiftLeft | WideningShiftLeft => shift(Op::Shl, a.cast(ty), b),
        ShiftRight | WideningShiftRight => shift(Op::Shr, a.cast(ty), b),
        RoundingShiftLeft if b.scalar().is_signed() => shift(Op::Shl, a, b) + dropped_bit(a, b.lt(0), -b.cast(ty)),
        RoundingShiftLeft => shift(Op::Shl, a, b),
        RoundingShiftRight => rounding_shift_right(a, b),
        Abs => magnitude(a),
        Absd if ty.is_float() => (a - b).unary(Op::Abs),
        Absd if ty == Scalar::Bool => a ^ b,
        Absd if is_narrow => magnitude(as_i32(a) - as_i32(b)).cast(ty),
        Absd => (a.max(b) - a.min(b)).cast(ty),
        Lerp => lerp(a, b, operands[2]),
        Mux => mux(a, &operands[1..]),
        WideningAdd | WidenRightAdd => a.cast(ty) + b.cast(ty),
        WideningSub | WidenRightSub => a.cast(ty) - b.cast(ty),
        WideningMul | WidenRightMul => a.cast(ty) * b.cast(ty),
        SaturatingAdd if is_narrow => saturate(as_i32(a) + as_i32(b), ty),
        // Clamping `a` to the range in which the sum fits needs no wider type.
        SaturatingAdd if ty.is_signed() => {
            a.max(a.like(ty.lowest()) - b.min(0)).min(a.like(ty.highest()) - b.max(0)) + b
        }
        SaturatingAdd => a + b.min(!a),
        SaturatingSub if ty.is_unsigned() => a.max(b) - b,
        SaturatingSub if is_narrow => saturate(as_i32(a) - as_i32(b), ty),
        SaturatingSub => a.max(a.like(ty.lowest()) + b.max(0)).min(a.like(ty.highest()) + b.min(0)) - b,
        SaturatingCast => saturating_cast(a, ty),
        HalvingAdd if is_narrow => ((as_i32(a) + as_i32(b)) >> 1).cast(ty),
        HalvingAdd => (a & b) + ((a ^ b) >> 1),
        HalvingSub if is_narrow => ((as_i32(a) - as_i32(b)) >> 1).cast(ty),
        HalvingSub => (a >> 1) - (b >> 1) - (!a & b & 1),
        RoundingHalvingAdd if is_narrow => ((as_i32(a) + as_i32(b) + 1) >> 1).cast(ty),
        RoundingHalvingAdd => (a | b) - ((a ^ b) >> 1),
        MulShiftRight | RoundingMulShiftRight => multiply_and_shift(a, b, operands[2], op == RoundingMulShiftRight),
        Popcount => popcount(a),
        CountLeadingZeros => bits::leading_zeros(a).cast(ty),
        CountTrailingZeros => trailing_zeros(a).cast(ty),
        ExtractBits => {
            let wider = if a.scalar().bits() > b.scalar().bits() { a.scalar() } else { b.scalar() };
            from_bits(shift(Op::Shr, to_bits(a).cast(wider.unsigned()), b), ty)
        }
        ConcatBits => bits::join(operands, ty),
    }
}

/// A narrow integer in a register where no sum or difference of two overflows.
fn as_i32(narrow: Expr) -> Expr {
    narrow.cast(Scalar::I32)
}

fn mux<'b>(index: Expr<'b>, choices: &[Expr<'b>]) -> Expr<'b> {
    let mut result = choices[choices.len() - 1];
    for (position, &choice) in choices[..choices.len() - 1].iter().enumerate().rev() {
        let position = position as i128;
        // A narrow index cannot count to every choice.
        if position <= index.scalar().highest() {
            result = index.eq(position).select(choice, result);
        }
    }
    result
}

fn popcount(value: Expr) -> Expr {
    let ty = value.scalar();
    if ty.bits() < 64 {
        return to_bits(value).cast(Scalar::U32).unary(Op::Popcount).cast(ty);
    }
    let [low, high] = bits::words(value).map(|word| word.unary(Op::Popcount).cast(ty));
    low + high
}

/// For a zero word the hardware gives all ones, which each `min` brings down to the width.
fn trailing_zeros(value: Expr) -> Expr {
    let width = value.scalar().bits();
    if width < 64 {
        return to_bits(value).cast(Scalar::U32).unary(Op::FirstBitLow).min(width);
    }
    let [low, high] = bits::words(value).map(|word| word.unary(Op::FirstBitLow));
    low.min(high.min(32) + 32)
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
    let value = if value.scalar().bits() < 32 { value.cast(Scalar::F32) } else { value };
    // This also turns NaN into the least integer.
    let value = value.max(to.lowest());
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
    // The high half of a signed product is that of the unsigned one, less each operand if the other is negative.
    let high = bits::multiply_high(to_bits(a), to_bits(b)).cast(ty) - (a & sign_mask(b)) - (b & sign_mask(a));

    let amount = amount.cast(Scalar::U64) & 127;
    let (mut result_low, mut result_high) = shift_pair_right(low, high, amount);
    if rounds {
        let (before_last_shift, _) = shift_pair_right(low, high, amount - 1);
        let rounded = result_low + amount.gt(0).select(before_last_shift & 1, 0);
        result_high = result_high + rounded.lt(result_low).cast(ty);
        result_low = rounded;
    }
    let fits = result_high.eq(sign_mask(result_low.cast(ty)));
    let nearest_end = sign_mask(result_high) ^ ty.highest();
    fits.select(result_low.cast(ty), nearest_end)
}

/// Shifts a 128-bit number, given as its unsigned low half and its high half, right by 0 to 127 places.
fn shift_pair_right<'b>(low: Expr<'b>, high: Expr<'b>, amount: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    // Shifts take the amount modulo 64. Shifting by 1 and then by 63 - n is a shift by 64 - n, even for n = 0.
    let shifted_high = high >> amount.cast(high.scalar());
    let shifted_low = (low >> amount) | ((to_bits(high) << 1) << !amount);
    let crosses_halves = (amount & 64).ne(0);
    (crosses_halves.select(to_bits(shifted_high), shifted_low), crosses_halves.select(sign_mask(high), shifted_high))
}
