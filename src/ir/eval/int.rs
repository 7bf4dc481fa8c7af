//! Operations on integers and `bool`.

use crate::{Const, Op, Scalar};

/// A number whose low bits are the result.
pub fn apply(op: Op, ty: Scalar, first: Const, second: Const, third: Const) -> i128 {
    use Op::*;
    let (a, b, bits) = (first.as_int(), second.as_int(), first.bits());
    let width = ty.bits();
    let clamped = |number: i128| number.clamp(ty.lowest(), ty.highest());
    let amount = |number: i128| number as u32 % width;
    let left = |by: i128| if by < 0 { a >> amount(-by) } else { a << amount(by) };
    let right = |by: i128| if by < 0 { a << amount(-by) } else { a >> amount(by) };
    let dropped_bit = |by: i128| if by > 0 { right(by - 1) & 1 } else { 0 };
    match op {
        Add | WideningAdd | WidenRightAdd => a + b,
        Sub | WideningSub | WidenRightSub => a - b,
        Mul | WideningMul | WidenRightMul => a.wrapping_mul(b),
        Div => a.checked_div_euclid(b).unwrap_or(0),
        Mod => a.checked_rem_euclid(b).unwrap_or(0),
        DivRoundToZero => a.checked_div(b).unwrap_or(0),
        ModRoundToZero => a.checked_rem(b).unwrap_or(0),
        Quot => a.checked_div(b).unwrap_or(-1),
        Rem => a.checked_rem(b).unwrap_or(-1),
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
        Shl => a << amount(b),
        Shr => a >> amount(b),
        ShiftLeft | WideningShiftLeft => left(b),
        ShiftRight | WideningShiftRight => right(b),
        RoundingShiftLeft => left(b).wrapping_add(dropped_bit(-b)),
        RoundingShiftRight => right(b).wrapping_add(dropped_bit(b)),
        Abs => a.abs(),
        Absd => (a - b).abs(),
        SaturatingAdd => clamped(a + b),
        SaturatingSub => clamped(a - b),
        HalvingAdd => (a + b) >> 1,
        HalvingSub => (a - b) >> 1,
        RoundingHalvingAdd => (a + b + 1) >> 1,
        MulShiftRight | RoundingMulShiftRight => {
            let by = third.bits() as u32 % (2 * width);
            let product = a.wrapping_mul(b);
            let rounding = if op == RoundingMulShiftRight && by > 0 { (product >> (by - 1)) & 1 } else { 0 };
            // The product of two `u64`s needs the sign bit too.
            let shifted = if ty.is_signed() { product >> by } else { (product as u128 >> by).min(1 << 64) as i128 };
            clamped(shifted + rounding)
        }
        Popcount => bits.count_ones().into(),
        CountLeadingZeros => (bits.leading_zeros() + width - 64).into(),
        CountTrailingZeros => bits.trailing_zeros().min(width).into(),
        FirstBitHigh => bits.checked_ilog2().map_or(-1, i128::from),
        FirstBitLow if bits == 0 => -1,
        FirstBitLow => bits.trailing_zeros().into(),
        _ => unreachable!("`{op}` is not a lanewise operation on integers"),
    }
}
