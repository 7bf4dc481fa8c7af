//! The exponential and the hyperbolic functions.

use std::f64::consts::LOG2_E;

use sylvite_ir::Expr;

use super::double::{Double, inverse_factorial};
use super::pair::{LN_2, Pair};

/// Past this, e^x overflows or underflows in any case, and up to it the exponent fits in two factors.
const MAX_ARGUMENT: f64 = 1024.0;

/// `significand * 2^exponent`, which may be out of a double's range.
pub struct Scaled<'b> {
    significand: Double<'b>,
    exponent: Expr<'b>,
}

impl<'b> Scaled<'b> {
    /// Only the second multiplication can round, overflow or underflow.
    pub fn value(self) -> Double<'b> {
        let half = self.exponent >> 1;
        self.significand * Double::power_of_two(half) * Double::power_of_two(self.exponent - half)
    }

    fn halved(self) -> Scaled<'b> {
        Scaled { exponent: self.exponent - 1, ..self }
    }
}

/// e^(x + tail), where x is not NaN and any tail is tiny beside it.
pub fn scaled_exp<'b>(x: Double<'b>, tail: Option<Double<'b>>) -> Scaled<'b> {
    let is_huge = !x.is_smaller_than(MAX_ARGUMENT);
    let x = x.except(is_huge, x.like(MAX_ARGUMENT).times_sign(x.sign()));

    // x = k ln 2 + r, with |r| at most 0.35. The first subtraction is exact.
    let (k, exponent) = (x * LOG2_E).nearest_integer();
    let mut correction = k * -LN_2.tail;
    if let Some(tail) = tail {
        correction = correction + tail.except(is_huge, x.like(0.0));
    }
    let r = Pair::ordered_sum(x - k * LN_2.head, correction);

    // Adding the small terms up first keeps a result exact where it can be, as pow(3, 2) should be.
    let leading = Pair::ordered_sum(x.like(1.0), r.head);
    let higher_terms = r.head * r.head * r.head.series(2..=13, inverse_factorial);
    let significand = leading.head + (higher_terms + (leading.tail + r.tail * leading.head));
    Scaled { significand, exponent }
}

pub fn exp(x: Double) -> Double {
    scaled_exp(x, None).value().nan_if(x.is_nan())
}

/// e^|x| / 2, which is finite for a little longer than e^|x| is.
fn half_exp(x: Double) -> Double {
    scaled_exp(x.abs(), None).halved().value()
}

pub fn cosh(x: Double) -> Double {
    let half = half_exp(x);
    (half + 0.25 / half).nan_if(x.is_nan())
}

pub fn sinh(x: Double) -> Double {
    let size = x.abs();
    let half = half_exp(x);
    let by_exponential = half - 0.25 / half;
    // Near zero those two terms cancel.
    let square = size * size;
    let by_series = size + size * square * square.series(1..=9, |n| inverse_factorial(2 * n + 1));
    by_exponential.except(x.is_smaller_than(1.0), by_series).times_sign(x.sign()).nan_if(x.is_nan())
}

pub fn tanh(x: Double) -> Double {
    let size = x.abs();
    let by_exponential = 1.0 - 2.0 / (scaled_exp(size * 2.0, None).value() + 1.0);
    // Near zero that cancels. There tanh x = x - (x cosh x - sinh x) / cosh x, whose series have no negative terms.
    let square = size * size;
    let numerator = size * square * square.series(1..=8, |n| f64::from(2 * n) * inverse_factorial(2 * n + 1));
    let cosh = square.series(0..=8, |n| inverse_factorial(2 * n));
    let by_series = size - numerator / cosh;
    by_exponential.except(x.is_smaller_than(0.75), by_series).times_sign(x.sign()).nan_if(x.is_nan())
}
