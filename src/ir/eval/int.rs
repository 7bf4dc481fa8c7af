//! Operations on integers and `bool`. Each gives a number whose low bits are the result.

use crate::op::{CoreOp, IntrinsicOp};
use crate::{Const, Scalar};

#[inline(always)]
pub fn core(op: CoreOp, ty: Scalar, first: Const, second: Const) -> i128 {
    use CoreOp::*;
    let (a, b) = (first.as_int(), second.as_int());
    match op {
        Add => a + b,
        Sub => a - b,
        Mul => a.wrapping_mul(b),
        Div => a.checked_div_euclid(b).unwrap_or(0),
        Mod => a.checked_rem_euclid(b).unwrap_or(0),
        Min => a.min(b),
        Max => a.max(b),
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Shl => a << shift_amount(b, ty),
        Shr => a >> shift_amount(b, ty),
        Select | Cast | Reinterpret => unreachable!("{op:?} is no integer arithmetic"),
    }
}

pub fn intrinsic(op: IntrinsicOp, ty: Scalar, first: Const, second: Const, third: Const) -> i128 {
    use IntrinsicOp::*;
    let (a, b, bits) = (first.as_int(), second.as_int(), first.bits());
    match op {
        WideningAdd | WidenRightAdd => a + b,
        WideningSub | WidenRightSub => a - b,
        WideningMul | WidenRightMul => a.wrapping_mul(b),
        DivRoundToZero => a.checked_div(b).unwrap_or(0),
        ModRoundToZero => a.checked_rem(b).unwrap_or(0),
        ShiftLeft | WideningShiftLeft => shift_right(a, -b, ty),
        ShiftRight | WideningShiftRight => shift_right(a, b, ty),
        RoundingShiftLeft => rounding_shift_right(a, -b, ty),
        RoundingShiftRight => rounding_shift_right(a, b, ty),
        Abs => a.abs(),
        Absd => (a - b).abs(),
        SaturatingAdd => clamp(a + b, ty),
        SaturatingSub => clamp(a - b, ty),
        HalvingAdd => (a + b) >> 1,
        HalvingSub => (a - b) >> 1,
        RoundingHalvingAdd => (a + b + 1) >> 1,
        MulShiftRight | RoundingMulShiftRight => {
            let amount = third.bits() as u32 % (2 * ty.bits());
            let product = a.wrapping_mul(b);
            let rounds = op == RoundingMulShiftRight && amount > 0;
            let dropped_bit = if rounds { (product >> (amount - 1)) & 1 } else { 0 };
            // The product of two `u64`s needs the sign bit too.
            let shifted =
                if ty.is_signed() { product >> amount } else { (product as u128 >> amount).min(1 << 64) as i128 };
            clamp(shifted + dropped_bit, ty)
        }
        Popcount => bits.count_ones().into(),
        CountLeadingZeros => (bits.leading_zeros() + ty.bits() - 64).into(),
        CountTrailingZeros => bits.trailing_zeros().min(ty.bits()).into(),
        Lerp | Mux | SaturatingCast | ExtractBits | ConcatBits => unreachable!("{op:?} is no integer arithmetic"),
    }
}

fn clamp(number: i128, ty: Scalar) -> i128 {
    number.clamp(ty.lowest(), ty.highest())
}

fn shift_amount(amount: i128, ty: Scalar) -> u32 {
    amount as u32 % ty.bits()
}

/// A negative amount shifts left.
fn shift_right(number: i128, amount: i128, ty: Scalar) -> i128 {
    if amount < 0 { number << shift_amount(-amount, ty) } else { number >> shift_amount(amount, ty) }
}

fn rounding_shift_right(number: i128, amount: i128, ty: Scalar) -> i128 {
    let dropped_bit = if amount > 0 { shift_right(number, amount - 1, ty) & 1 } else { 0 };
    shift_right(number, amount, ty).wrapping_add(dropped_bit)
}
