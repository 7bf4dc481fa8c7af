//! The logarithm and the inverse hyperbolic functions.
//!
//! With x = (1 + f) 2^k and s = f / (2 + f), log x = k ln 2 + 2 atanh s = k ln 2 + 2 (s + s³/3 + s⁵/5 + ...).

use std::f64::consts::SQRT_2;

use sylvite_ir::Expr;

use super::double::{Double, high_word_of, inverse_odd};
use super::pair::{Constant, LN_2, Pair};
use super::sqrt::sqrt_of_positive;

const TWO_THIRDS: Constant = Constant { head: 2.0 / 3.0, tail: f64::EPSILON / 6.0 };

/// From here up, x² + 1 and x² - 1 round to x².
const LARGE: f64 = (1 << 28) as f64;

/// A finite magnitude, not zero, as `(1 + f) * 2^k` with 1 + f within a factor of √2 of 1. Then |s| is below 0.172.
struct Reduced<'b> {
    f: Double<'b>,
    k: Expr<'b>,
}

impl<'b> Reduced<'b> {
    fn of(x: Double<'b>) -> Reduced<'b> {
        let (significand, exponent) = x.decompose();
        let needs_halving = significand.high_word().gt(high_word_of(SQRT_2));
        let near_one = significand.except(needs_halving, significand * 0.5);
        Reduced { f: near_one - 1.0, k: needs_halving.select(exponent + 1, exponent) }
    }

    /// The logarithm, plus any tiny `correction`.
    fn log(self, correction: Option<Double<'b>>) -> Double<'b> {
        let f = self.f;
        let k = Double::from_integer(self.k);
        let s = f / (2.0 + f);
        let square = s * s;
        let higher_terms = square * square.series(1..=10, |n| 2.0 * inverse_odd(n));
        let mut small_terms = k * LN_2.tail;
        if let Some(correction) = correction {
            small_terms = small_terms + correction;
        }
        // 2s = f - sf. In that form the leading term is exact, and only a small one has the rounding of s in it.
        k * LN_2.head + (f - (s * (f - higher_terms) - small_terms))
    }
}

pub fn log(x: Double) -> Double {
    let ordinary = Reduced::of(x).log(None);
    let result = ordinary.except(!x.is_finite(), x).nan_if(x.is_negative());
    result.except(x.is_zero(), x.like(f64::NEG_INFINITY))
}

/// The logarithm of a finite magnitude that is not zero, to about 64 bits.
pub fn extended_log(x: Double) -> Pair {
    let Reduced { f, k } = Reduced::of(x);
    let k = Double::from_integer(k);

    // The tail of s is the remainder of the division, divided in turn.
    let divisor = Pair::ordered_sum(f.like(2.0), f);
    let quotient = f / divisor.head;
    let multiple = Pair::product(quotient, divisor.head);
    let remainder = (f - multiple.head) - multiple.tail - quotient * divisor.tail;
    let s = Pair { head: quotient, tail: remainder / divisor.head };

    // The cubic term is up to 1% of the sum, so it needs a tail too. The others are below 0.02%, and do not.
    let square = s.times(s);
    let cube = square.times(s).normalised();
    let cubic_term = cube.times(Pair::constant(TWO_THIRDS, f));
    let square = square.head + square.tail;
    let higher_terms = cube.head * square * square.series(2..=12, |n| 2.0 * inverse_odd(n));

    // The heads are in order of size, so each sum is exact.
    let first = Pair::ordered_sum(k * LN_2.head, s.head * 2.0);
    let second = Pair::ordered_sum(first.head, cubic_term.head);
    let tails = first.tail + second.tail + s.tail * 2.0 + cubic_term.tail + k * LN_2.tail;
    Pair::ordered_sum(second.head, tails + higher_terms)
}

pub fn asinh(x: Double) -> Double {
    // log(x + √(x² + 1)), with the 1 taken out of the root so that a small x keeps its digits.
    let size = x.abs();
    let square = size * size;
    let excess = size + square / (1.0 + sqrt_of_positive(square + 1.0));
    log_of_root_sum(size, excess).times_sign(x.sign())
}

pub fn acosh(x: Double) -> Double {
    // log(x + √(x² - 1)), in terms of t = x - 1, which is exact near 1.
    let t = x - 1.0;
    let excess = t + sqrt_of_positive(t * 2.0 + t * t);
    let result = log_of_root_sum(x, excess).except(t.is_zero(), x.like(0.0));
    result.nan_if(x.is_negative() | x.is_smaller_than(1.0))
}

pub fn atanh(x: Double) -> Double {
    // Half of log((1 + x) / (1 - x)), and that quotient is 1 + 2x + 2x² / (1 - x).
    let size = x.abs();
    let twice = size * 2.0;
    let excess = twice + twice * size / (1.0 - size);
    let ordinary = log_of_sum(Pair::sum(x.like(1.0), excess), None) * 0.5;
    let result = ordinary.except(!x.is_smaller_than(1.0), x.like(f64::INFINITY));
    result.times_sign(x.sign()).nan_if(x.is_larger_than(1.0))
}

/// log(x + √(x² ± 1)) for an x that is not negative, given by how much that sum exceeds 1.
fn log_of_root_sum<'b>(x: Double<'b>, excess: Double<'b>) -> Double<'b> {
    // The square in `excess` may have overflowed, but by then the sum is just 2x.
    let is_large = !x.is_smaller_than(LARGE);
    let sum = Pair::sum(x.like(1.0), excess);
    let argument = Pair { head: sum.head.except(is_large, x), tail: sum.tail.except(is_large, x.like(0.0)) };
    log_of_sum(argument, Some(is_large)).except(!x.is_finite(), x)
}

/// The logarithm of a pair, or of twice that where `is_doubled`.
fn log_of_sum<'b>(sum: Pair<'b>, is_doubled: Option<Expr<'b>>) -> Double<'b> {
    let mut reduced = Reduced::of(sum.head);
    if let Some(is_doubled) = is_doubled {
        reduced.k = is_doubled.select(reduced.k + 1, reduced.k);
    }
    // log(head + tail) = log(head) + log(1 + tail / head), and the second is its argument's excess over 1.
    reduced.log(Some(sum.tail / sum.head))
}
