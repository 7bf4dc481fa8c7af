//! Operations on floats.
//!
//! Each is done in double and rounded to the result type. For the basic operations on narrower types that is the same
//! as rounding once, because a double has more than twice their digits.

use half::f16;

use crate::{Const, Op, Scalar};

pub fn apply(op: Op, ty: Scalar, first: Const, second: Const, third: Const) -> Const {
    use Op::*;
    let (a, b) = (first.as_float(), second.as_float());
    let rounded = |number: f64| Const::float(ty, number).as_float();
    let number = match op {
        Eq | StrictEq => return (a == b).into(),
        Ne => return (a != b).into(),
        Lt | StrictLt => return (a < b).into(),
        Le | StrictLe => return (a <= b).into(),
        IsNan => return a.is_nan().into(),
        IsInf => return a.is_infinite().into(),
        IsFinite => return a.is_finite().into(),
        Min | StrictMin => return if a < b { first } else { second },
        Max | StrictMax => return if a > b { first } else { second },
        Abs => return Const::from_bits(ty, first.bits() & ty.mask() >> 1),
        Add | StrictAdd | WideningAdd | WidenRightAdd => a + b,
        Sub | StrictSub | WideningSub | WidenRightSub => a - b,
        Mul | StrictMul | WideningMul | WidenRightMul => a * b,
        Div | StrictDiv => a / b,
        Mod => a - rounded(b * rounded(a / b).floor()),
        Absd => (a - b).abs(),
        Fma if ty == Scalar::F64 => a.mul_add(b, third.as_float()),
        Fma => sum_rounded_to_odd(a * b, third.as_float()),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Round => a.round_ties_even(),
        Trunc => a.trunc(),
        // Library functions on 16-bit floats are float32's, rounded again.
        _ if ty.bits() == 16 => f64::from(library(op, a, b) as f32),
        _ => library(op, a, b),
    };
    Const::float(ty, number)
}

fn library(op: Op, a: f64, b: f64) -> f64 {
    use Op::*;
    match op {
        Sqrt => a.sqrt(),
        Sin => a.sin(),
        Cos => a.cos(),
        Tan => a.tan(),
        Asin => a.asin(),
        Acos => a.acos(),
        Atan => a.atan(),
        Atan2 => a.atan2(b),
        Sinh => a.sinh(),
        Cosh => a.cosh(),
        Tanh => a.tanh(),
        Asinh => a.asinh(),
        Acosh => a.acosh(),
        Atanh => a.atanh(),
        Exp => a.exp(),
        Log => a.ln(),
        // The C library tells signalling NaNs from quiet ones here, and the IR does not.
        Pow if a == 1.0 || b == 0.0 => 1.0,
        Pow => a.powf(b),
        FastInverse => 1.0 / a,
        FastInverseSqrt => 1.0 / a.sqrt(),
        _ => unreachable!("`{op}` is not a lanewise operation on floats"),
    }
}

/// `a + b`, with the last bit set if it is inexact, so that rounding it again to fewer digits is as good as once.
fn sum_rounded_to_odd(a: f64, b: f64) -> f64 {
    let (large, small) = if a.abs() < b.abs() { (b, a) } else { (a, b) };
    let sum = a + b;
    let error = small - (sum - large);
    match error {
        _ if !sum.is_finite() || error == 0.0 || sum.to_bits() & 1 == 1 => sum,
        0.0.. => sum.next_up(),
        _ => sum.next_down(),
    }
}

/// The float32 bits of a float16, keeping a NaN's payload.
pub fn unpack_half(half: u16) -> u32 {
    match f16::from_bits(half) {
        nan if nan.is_nan() => u32::from(half & 0x8000) << 16 | 0x7f80_0000 | u32::from(half & 0x3ff) << 13,
        number => number.to_f32().to_bits(),
    }
}

/// The float16 bits of a float32 rounded toward zero, keeping the top of a NaN's payload.
pub fn pack_half(single: u32) -> u16 {
    let number = f32::from_bits(single);
    if number.is_nan() {
        return (single >> 16 & 0x8000 | 0x7c00 | (single >> 13 & 0x3ff).max(1)) as u16;
    }
    let nearest = f16::from_f32(number);
    nearest.to_bits() - u16::from(nearest.to_f32().abs() > number.abs())
}
