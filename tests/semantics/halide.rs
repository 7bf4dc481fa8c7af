//! Which operations Halide has, where it defines them, and how exactly.

use sylvite::ir::Op::*;
use sylvite::ir::{Const, Op, Scalar};

/// The hardware's operations, which only lowering makes, and `strict_fma`, which came after Halide 21.
pub const NOT_HALIDES: &[Op] = &[
    Quot,
    Rem,
    FirstBitHigh,
    FirstBitLow,
    UnpackHalf,
    PackHalf,
    DoubleFromWords,
    LowWord,
    HighWord,
    Exp2,
    Log2,
    NativeDiv,
    Fma,
];

/// Whether Halide has a signature of the IR's. Its front end converts the operands of the others.
pub fn has(op: Op, result: Scalar, operands: &[Scalar]) -> bool {
    let first = operands[0];
    let last = operands[operands.len() - 1];
    let has_bool = result == Scalar::Bool || operands.contains(&Scalar::Bool);
    match op {
        ShiftLeft | ShiftRight | RoundingShiftLeft | RoundingShiftRight => first.bits() == last.bits(),
        WideningShiftLeft | WideningShiftRight => first.bits() == last.bits() && !has_bool,
        // Halide has no 128-bit product, and no wider kind of bfloat.
        MulShiftRight | RoundingMulShiftRight => last == first.unsigned() && first.bits() < 64,
        WideningAdd | WideningSub | WideningMul => !has_bool && first != Scalar::BF16,
        WidenRightAdd | WidenRightSub | WidenRightMul => {
            !has_bool && last != Scalar::BF16 && last.widened() == Some(first)
        }
        // Halide 21 crashes on a sum or a product of bfloat16 lanes, and refuses a blend of bools by a bool.
        ReduceAdd | ReduceMul => !has_bool && first != Scalar::BF16,
        Lerp => operands != [Scalar::Bool; 3],
        ReduceMin | ReduceMax => !has_bool,
        ReduceAnd | ReduceOr => has_bool,
        // The choices do not depend on the index's type, nor the result's type on the position's.
        Mux => operands.len() == 4 && (first == Scalar::I32 || last == Scalar::I32),
        ExtractBits => last == Scalar::U32 || (first == result && first == last),
        FastInverse | FastInverseSqrt => first == Scalar::F32,
        Floor | Ceil | Trunc | IsNan | IsInf | IsFinite => first != Scalar::BF16,
        _ if op.is_approximate() => first != Scalar::BF16,
        _ => true,
    }
}

/// Whether Halide defines the result for these lanes of the operands.
pub fn defines(op: Op, result: Scalar, operands: &[Const]) -> bool {
    if operands.iter().any(|operand| operand.ty().is_float()) {
        defines_on_floats(op, result, operands)
    } else {
        defines_on_integers(op, result, operands)
    }
}

fn defines_on_integers(op: Op, result: Scalar, operands: &[Const]) -> bool {
    let numbers: Vec<i128> = operands.iter().map(|operand| operand.as_int()).collect();
    let (a, b) = (numbers[0], numbers[1.min(numbers.len() - 1)]);
    let width = i128::from(result.bits());
    // Only signed types of 32 and 64 bits may be assumed not to overflow.
    let may_overflow = matches!(result, Scalar::I32 | Scalar::I64);
    let fits = |exact: i128| !may_overflow || (result.lowest()..=result.highest()).contains(&exact);
    let shifts_left_by = |places: i128| places.abs() < width && fits(a.saturating_mul(1 << places.max(0)));
    // In whatever order a reduction goes, no step exceeds what it makes of the magnitudes.
    let sizes = || numbers.iter().map(|number| number.abs().max(1));
    match op {
        Add | WidenRightAdd => fits(a + b),
        Sub | WidenRightSub => fits(a - b),
        Mul | WidenRightMul => fits(a.saturating_mul(b)),
        Div => b != -1 || fits(-a),
        DivRoundToZero | ModRoundToZero => b != 0 && (a, b) != (result.lowest(), -1),
        Shl => b >= 0 && shifts_left_by(b),
        Shr => (0..width).contains(&b),
        ShiftLeft | WideningShiftLeft | RoundingShiftLeft => shifts_left_by(b),
        ShiftRight | WideningShiftRight | RoundingShiftRight => shifts_left_by(-b),
        MulShiftRight | RoundingMulShiftRight => numbers[2] < 2 * width,
        ExtractBits => (0..operands[0].ty().bits().into()).contains(&b),
        Ramp => fits(2 * b) && fits(a + 2 * b),
        ReduceAdd => fits(sizes().sum()),
        ReduceMul => fits(sizes().fold(1, i128::saturating_mul)),
        _ => true,
    }
}

fn defines_on_floats(op: Op, result: Scalar, operands: &[Const]) -> bool {
    let numbers: Vec<f64> = operands.iter().map(|operand| operand.as_float()).collect();
    let (a, last) = (numbers[0], numbers[numbers.len() - 1]);
    let has_nan = numbers.iter().any(|number| number.is_nan());
    // No sum or product of a few of these overflows or underflows, even in float32.
    let are_modest = numbers.iter().all(|number| *number == 0.0 || (1e-6..1e10).contains(&number.abs()));
    match op {
        ExtractBits => (0..operands[0].ty().bits().into()).contains(&operands[1].as_int()),
        Cast if !result.is_float() => {
            // A float gets to `bool` by way of `u8`.
            let to = if result == Scalar::Bool { Scalar::U8 } else { result };
            a.is_finite() && (to.lowest()..=to.highest()).contains(&(a as i128))
        }
        SaturatingCast if has_nan => false,
        // Halide's constants are rounded once, as here, but on x86 a value goes by way of float32.
        Cast | SaturatingCast if result.bits() == 16 && result.is_float() => {
            has_nan || Const::float(result, a) == Const::float(result, f64::from(a as f32))
        }
        // Halide 21 rounds a 16-bit float by way of a 16-bit integer.
        Round if result.bits() == 16 => a.abs() < 32768.0,
        // On x86, Halide 21 computes `a <= b` as `!(a > b)`, even where it is strict.
        Le | StrictLe => !has_nan,
        Lerp if !result.is_float() => (0.0..=1.0).contains(&last),
        // The steps of these are not strict, and their order is open.
        Lerp | Ramp => are_modest,
        ReduceAdd | ReduceMul => numbers.iter().all(|number| number.abs() <= 3.0 && (number * 2.0).fract() == 0.0),
        ReduceMin | ReduceMax => !has_nan,
        // Below float64, Halide has polynomials of its own, which are meant for ordinary numbers.
        Exp if result != Scalar::F64 => a.abs() < 80.0,
        Log if result != Scalar::F64 => are_modest,
        Pow if result != Scalar::F64 => are_modest && (a == 0.0 || (a.abs().ln() * last).abs() < 80.0),
        FastInverse | FastInverseSqrt => are_modest && a != 0.0,
        _ => true,
    }
}

/// Whether the interpreter's result is Halide's, or as near to it as Halide promises.
pub fn agrees(op: Op, operands: &[Const], found: Const, expected: Const) -> bool {
    let ty = found.ty();
    if found == expected || !ty.is_float() {
        return found == expected;
    }
    // Halide 21 emulates some conversions to float16 even where the processor has them, and turns NaN into infinity.
    let is_emulated = op.is_approximate() || matches!(op, Floor | Ceil | Trunc) || operands[0].ty() == Scalar::BF16;
    if ty == Scalar::F16 && is_emulated && found.as_float().is_nan() {
        return !expected.as_float().is_finite();
    }
    // Arithmetic may make any NaN.
    if found.as_float().is_nan() || expected.as_float().is_nan() {
        return found.as_float().is_nan() && expected.as_float().is_nan();
    }
    let units_apart = found.bits().abs_diff(expected.bits());
    let error = (found.as_float() - expected.as_float()).abs();
    let size = found.as_float().abs();
    match op {
        // Halide may lose the sign of a zero in these.
        Abs | Absd | Ramp | ReduceAdd | ReduceMin | ReduceMax => error == 0.0,
        Round if ty.bits() == 16 => error == 0.0,
        // Halide simplifies the formula, and scales an integer weight of up to 16 bits in float32.
        Lerp => {
            let [zero, one, weight] = [0, 1, 2].map(|position| operands[position].as_float().abs());
            let has_float_weight = operands[2].ty().is_float();
            let largest_term = (zero + one) * if has_float_weight { 1.0 + weight } else { 1.0 };
            let epsilon = if ty == Scalar::F64 && has_float_weight { f64::EPSILON } else { f32::EPSILON.into() };
            units_apart <= 1 || error <= 2.0 * epsilon * largest_term
        }
        FastInverse | FastInverseSqrt => error <= 1e-3 * size,
        Exp | Log | Pow if ty != Scalar::F64 => units_apart <= 1 || error <= 1e-5 * size,
        Sqrt => false,
        _ => op.is_approximate() && units_apart <= 2,
    }
}
