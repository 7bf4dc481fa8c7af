//! The range of an integer that is converted from a float.
//!
//! Halide drops the clamp from `clamp(i32(clamp(f, 0, 1) * 10), 0, 10)`, because it can see that it does nothing. The
//! index is bounded all the same, and this finds that out again.

use std::ops::RangeInclusive;

use sylvite_ir::{Kernel, Op, Scalar, Value};

use super::FactsInScope;

/// How far below the conversion the analysis looks.
const MAX_DEPTH: u32 = 8;
/// A device may round otherwise than the interpreter does, or fuse two operations, by less than this share of a value.
const ROUNDING: f64 = 1e-6;

/// The least and the greatest that an integer can be, by its [`Facts`](super::Facts) or by the floats that it comes from.
///
/// ```
/// use sylvite_passes::analysis::{FactsInScope, integer_range};
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(out: buffer<i32>, f: f32) {
///     let level = i32(max(min(f, 1.0), 0.0) * 10.0 + 0.5)
///     out[level] = 1
/// }")?[0];
/// let level = kernel.values().find(|&value| kernel.name_of(value) == Some("level")).unwrap();
/// assert_eq!(integer_range(kernel, &FactsInScope::of(kernel), level), 0..=10);
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub fn integer_range(kernel: &Kernel, facts: &FactsInScope, value: Value) -> RangeInclusive<i128> {
    if let Some((Op::Cast, &[float])) = kernel.op(value)
        && kernel.ty(float) == Scalar::F32.into()
        && kernel.ty(value) == Scalar::I32.into()
    {
        let interval = Search { kernel, facts }.interval(float, MAX_DEPTH);
        // These conversions truncate and saturate, as the IR's does. NaN gives zero.
        let (lowest, highest) = (i128::from(interval.lowest as i32), i128::from(interval.highest as i32));
        return if interval.may_be_nan { lowest.min(0)..=highest.max(0) } else { lowest..=highest };
    }
    facts.everywhere(value).lowest()..=facts.everywhere(value).highest()
}

#[derive(Clone, Copy)]
struct Interval {
    lowest: f64,
    highest: f64,
    may_be_nan: bool,
}

impl Interval {
    const ANY: Interval = Interval { lowest: f64::NEG_INFINITY, highest: f64::INFINITY, may_be_nan: true };

    fn between(lowest: f64, highest: f64) -> Interval {
        Interval { lowest, highest, may_be_nan: false }
    }

    fn hull(self, other: Interval) -> Interval {
        let may_be_nan = self.may_be_nan || other.may_be_nan;
        Interval { lowest: self.lowest.min(other.lowest), highest: self.highest.max(other.highest), may_be_nan }
    }

    /// Sums and products of numbers below this cannot overflow.
    fn is_moderate(self) -> bool {
        self.lowest > -1e18 && self.highest < 1e18
    }

    /// The results of an operation that is monotone in each operand, and so has its extremes at the corners.
    fn combine(self, other: Interval, operation: fn(f64, f64) -> f64) -> Interval {
        let mut result = Interval::between(f64::INFINITY, f64::NEG_INFINITY);
        for left in [self.lowest, self.highest] {
            for right in [other.lowest, other.highest] {
                result = result.hull(Interval::between(operation(left, right), operation(left, right)));
            }
        }
        Interval { may_be_nan: self.may_be_nan || other.may_be_nan, ..result }
    }

    fn rounded(self) -> Interval {
        let error = |bound: f64| bound.abs() * ROUNDING + f64::from(f32::MIN_POSITIVE);
        Interval { lowest: self.lowest - error(self.lowest), highest: self.highest + error(self.highest), ..self }
    }
}

struct Search<'s> {
    kernel: &'s Kernel,
    facts: &'s FactsInScope<'s>,
}

impl Search<'_> {
    fn interval(&self, value: Value, depth: u32) -> Interval {
        if let Some(number) = self.kernel.constant(value).map(|constant| constant.as_float()) {
            return if number.is_finite() { Interval::between(number, number).rounded() } else { Interval::ANY };
        }
        let Some((op, operands)) = self.kernel.op(value).filter(|_| depth > 0) else { return Interval::ANY };
        let operand = |position: usize| self.interval(operands[position], depth - 1);
        match op {
            Op::Cast if self.kernel.ty(operands[0]).scalar.is_int() => {
                let facts = self.facts.everywhere(operands[0]);
                Interval::between(facts.lowest() as f64, facts.highest() as f64).rounded()
            }
            Op::Min => extremum(operand(0), operand(1), f64::min),
            Op::Max => extremum(operand(0), operand(1), f64::max),
            Op::Add => arithmetic(operand(0), operand(1), |a, b| a + b),
            Op::Sub => arithmetic(operand(0), operand(1), |a, b| a - b),
            Op::Mul => arithmetic(operand(0), operand(1), |a, b| a * b),
            Op::Floor | Op::Ceil | Op::Round | Op::Trunc => {
                let interval = operand(0);
                let highest = if op == Op::Floor { interval.highest } else { interval.highest.ceil() };
                Interval { lowest: interval.lowest.floor(), highest, ..interval }
            }
            _ => Interval::ANY,
        }
    }
}

/// Beside a NaN, a device may give the other operand.
fn extremum(a: Interval, b: Interval, choose: fn(f64, f64) -> f64) -> Interval {
    let mut result = a.combine(b, choose);
    for (one, other) in [(a, b), (b, a)] {
        if one.may_be_nan {
            result = result.hull(other);
        }
    }
    result
}

fn arithmetic(a: Interval, b: Interval, operation: fn(f64, f64) -> f64) -> Interval {
    if a.is_moderate() && b.is_moderate() { a.combine(b, operation).rounded() } else { Interval::ANY }
}
