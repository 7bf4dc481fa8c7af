//! Operations on floats.
//!
//! Each is done in double and rounded to the result type. For the basic operations on narrower types that is the same
//! as rounding once, because a double has more than twice their digits.

use half::f16;

use crate::op::{CoreOp, IntrinsicOp, LibraryOp, RoundingOp, StrictOp};
use crate::{Const, Scalar};

#[inline(always)]
pub fn core(op: CoreOp, first: Const, second: Const) -> Const {
    use CoreOp::*;
    let (ty, a, b) = (first.ty(), first.as_float(), second.as_float());
    let rounded = |number: f64| Const::float(super::at_least_single(ty), number).as_float();
    let number = match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Mod => rounded(a - rounded(b * rounded(a / b).floor())),
        Min => return if a < b { first } else { second },
        Max => return if a > b { first } else { second },
        Eq => return (a == b).into(),
        Ne => return (a != b).into(),
        Lt => return (a < b).into(),
        Le => return (a <= b).into(),
        And | Or | Xor | Not | Shl | Shr | Select | Cast | Reinterpret => unreachable!("{op:?} is no float arithmetic"),
    };
    Const::float(ty, number)
}

pub fn intrinsic(op: IntrinsicOp, ty: Scalar, first: Const, second: Const) -> Const {
    use IntrinsicOp::*;
    let (a, b) = (first.as_float(), second.as_float());
    let number = match op {
        Abs => return Const::from_bits(ty, first.bits() & (ty.mask() >> 1)),
        Absd => (a - b).abs(),
        WideningAdd | WidenRightAdd => a + b,
        WideningSub | WidenRightSub => a - b,
        WideningMul | WidenRightMul => a * b,
        DivRoundToZero
        | ModRoundToZero
        | ShiftLeft
        | ShiftRight
        | Lerp
        | Mux
        | WideningShiftLeft
        | WideningShiftRight
        | SaturatingAdd
        | SaturatingSub
        | SaturatingCast
        | HalvingAdd
        | HalvingSub
        | RoundingHalvingAdd
        | RoundingShiftLeft
        | RoundingShiftRight
        | MulShiftRight
        | RoundingMulShiftRight
        | Popcount
        | CountLeadingZeros
        | CountTrailingZeros
        | ExtractBits
        | ConcatBits => {
            unreachable!("{op:?} is no float arithmetic")
        }
    };
    Const::float(ty, number)
}

pub fn rounding(op: RoundingOp, operand: Const) -> Const {
    let number = operand.as_float();
    let whole = match op {
        RoundingOp::Floor => number.floor(),
        RoundingOp::Ceil => number.ceil(),
        RoundingOp::Round => number.round_ties_even(),
        RoundingOp::Trunc => number.trunc(),
    };
    Const::float(operand.ty(), whole)
}

/// The IR's ordinary arithmetic is already IEEE's. Strictness only binds the shader compiler.
pub fn strict(op: StrictOp, first: Const, second: Const, third: Const) -> Const {
    use StrictOp::*;
    let (ty, a, b) = (first.ty(), first.as_float(), second.as_float());
    let ordinary = match op {
        IsNan => return a.is_nan().into(),
        IsInf => return a.is_infinite().into(),
        IsFinite => return a.is_finite().into(),
        Fma if ty == Scalar::F64 => return Const::float(ty, a.mul_add(b, third.as_float())),
        Fma => return Const::float(ty, sum_rounded_to_odd(a * b, third.as_float())),
        StrictAdd => CoreOp::Add,
        StrictSub => CoreOp::Sub,
        StrictMul => CoreOp::Mul,
        StrictDiv => CoreOp::Div,
        StrictMin => CoreOp::Min,
        StrictMax => CoreOp::Max,
        StrictLt => CoreOp::Lt,
        StrictLe => CoreOp::Le,
        StrictEq => CoreOp::Eq,
    };
    core(ordinary, first, second)
}

pub fn library(op: LibraryOp, first: Const, second: Const) -> Const {
    use LibraryOp::*;
    let (ty, a, b) = (first.ty(), first.as_float(), second.as_float());
    let number = match op {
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
        // The standard library's formulas for these three lose digits near 1, or overflow.
        Asinh => libm::asinh(a),
        Acosh if a < 1.0 => f64::NAN,
        Acosh => libm::acosh(a),
        Atanh => libm::atanh(a),
        Exp => a.exp(),
        Log => a.ln(),
        // The C library tells signalling NaNs from quiet ones here, and the IR does not.
        Pow if a == 1.0 || b == 0.0 => 1.0,
        Pow => a.powf(b),
        FastInverse => 1.0 / a,
        FastInverseSqrt => 1.0 / a.sqrt(),
    };
    // Library functions on 16-bit floats are float32's, rounded again.
    Const::float(ty, if ty.bits() == 16 { f64::from(number as f32) } else { number })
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
