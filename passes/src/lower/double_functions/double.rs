//! A float64 value whose arithmetic is strict, and whose tests read its words.
//!
//! The high word holds the sign, the 11 bits of the biased exponent, and the top 20 bits of the fraction.

use std::ops::{Add, Div, Mul, RangeInclusive, Sub};

use sylvite_ir::{Expr, Op, Scalar};

pub const BIAS: u32 = 1023;
pub const EXPONENT_SHIFT: u32 = 20;
pub const FRACTION_MASK: u32 = (1 << EXPONENT_SHIFT) - 1;
const SIGN_BIT: u32 = 1 << 31;

/// From here up, every double is a whole number.
pub const TWO_TO_THE_52: f64 = (1u64 << 52) as f64;

pub const fn high_word_of(number: f64) -> u32 {
    (number.to_bits() >> 32) as u32
}

#[derive(Clone, Copy)]
pub struct Double<'b>(pub Expr<'b>);

macro_rules! strict_operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'b> $name for Double<'b> {
            type Output = Double<'b>;

            fn $method(self, right: Double<'b>) -> Double<'b> {
                Double(self.0.binary(Op::$op, right.0))
            }
        }

        impl<'b> $name<f64> for Double<'b> {
            type Output = Double<'b>;

            fn $method(self, right: f64) -> Double<'b> {
                self.$method(self.like(right))
            }
        }

        impl<'b> $name<Double<'b>> for f64 {
            type Output = Double<'b>;

            fn $method(self, right: Double<'b>) -> Double<'b> {
                right.like(self).$method(right)
            }
        }
    )*};
}
strict_operators!(Add add StrictAdd, Sub sub StrictSub, Mul mul StrictMul, Div div StrictDiv);

/// Making one.
impl<'b> Double<'b> {
    pub fn from_words(low: Expr<'b>, high: Expr<'b>) -> Double<'b> {
        Double(low.binary(Op::DoubleFromWords, high))
    }

    /// An `i32` or a `u32`, exactly.
    pub fn from_integer(integer: Expr<'b>) -> Double<'b> {
        Double(integer.cast(Scalar::F64))
    }

    /// Two to the power of an `i32` from -1022 to 1023.
    pub fn power_of_two(exponent: Expr<'b>) -> Double<'b> {
        let high = (exponent + BIAS).cast(Scalar::U32) << EXPONENT_SHIFT;
        Double::from_words(high.like(0), high)
    }

    /// A constant in the same kernel.
    pub fn like(self, number: f64) -> Double<'b> {
        Double(self.0.like(number))
    }

    /// This, or `special` where the condition holds.
    pub fn except(self, condition: Expr<'b>, special: Double<'b>) -> Double<'b> {
        Double(condition.select(special.0, self.0))
    }

    /// This, or NaN where the condition holds.
    pub fn nan_if(self, condition: Expr<'b>) -> Double<'b> {
        self.except(condition, self.like(f64::NAN))
    }
}

/// Words and signs.
impl<'b> Double<'b> {
    pub fn low_word(self) -> Expr<'b> {
        self.0.unary(Op::LowWord)
    }

    pub fn high_word(self) -> Expr<'b> {
        self.0.unary(Op::HighWord)
    }

    /// The high word without the sign. As integers, these are in the order of the magnitudes.
    pub fn magnitude_word(self) -> Expr<'b> {
        self.high_word() & !SIGN_BIT
    }

    /// The sign bit, in place.
    pub fn sign(self) -> Expr<'b> {
        self.high_word() & SIGN_BIT
    }

    pub fn abs(self) -> Double<'b> {
        Double::from_words(self.low_word(), self.magnitude_word())
    }

    /// Negated if `sign`, a word with no other bit, has its top bit set.
    pub fn times_sign(self, sign: Expr<'b>) -> Double<'b> {
        Double::from_words(self.low_word(), self.high_word() ^ sign)
    }

    pub fn negated_if(self, condition: Expr<'b>) -> Double<'b> {
        self.times_sign(condition.select(self.sign().like(SIGN_BIT), 0))
    }
}

/// Tests, each of which gives a `bool`.
impl<'b> Double<'b> {
    /// True of -0 too.
    pub fn is_negative(self) -> Expr<'b> {
        self.sign().ne(0)
    }

    pub fn has_same_bits(self, other: Double<'b>) -> Expr<'b> {
        self.high_word().eq(other.high_word()) & self.low_word().eq(other.low_word())
    }

    pub fn is_zero(self) -> Expr<'b> {
        (self.magnitude_word() | self.low_word()).eq(0)
    }

    pub fn is_finite(self) -> Expr<'b> {
        self.is_smaller_than(f64::INFINITY)
    }

    pub fn is_nan(self) -> Expr<'b> {
        self.is_larger_than(f64::INFINITY)
    }

    /// Whether the magnitude is below a bound whose low word is zero. False of NaN.
    pub fn is_smaller_than(self, bound: f64) -> Expr<'b> {
        assert_eq!(bound.to_bits() as u32, 0);
        self.magnitude_word().lt(high_word_of(bound))
    }

    /// Whether the magnitude is above a bound whose low word is zero. True of NaN.
    pub fn is_larger_than(self, bound: f64) -> Expr<'b> {
        assert_eq!(bound.to_bits() as u32, 0);
        (self.magnitude_word() + self.low_word().min(1)).gt(high_word_of(bound))
    }
}

/// Steps that several functions take.
impl<'b> Double<'b> {
    /// The significand, from 1 up to 2, and the `i32` exponent of a finite magnitude that is not zero.
    pub fn decompose(self) -> (Double<'b>, Expr<'b>) {
        // A denormal lacks the implicit 1. Taking that off again leaves a normal number, 2^1022 times as large.
        let is_denormal = self.is_smaller_than(f64::MIN_POSITIVE);
        let normal = self.except(is_denormal, self.with_exponent_zero() - 1.0);
        let biased_exponent = (normal.magnitude_word() >> EXPONENT_SHIFT).cast(Scalar::I32);
        let bias = is_denormal.select(biased_exponent.like(BIAS + 1022), BIAS);
        (normal.with_exponent_zero(), biased_exponent - bias)
    }

    fn with_exponent_zero(self) -> Double<'b> {
        Double::from_words(self.low_word(), (self.high_word() & FRACTION_MASK) | high_word_of(1.0))
    }

    /// The nearest whole number to one below 2^31 in magnitude, as a double and as an `i32`.
    pub fn nearest_integer(self) -> (Double<'b>, Expr<'b>) {
        // The sum has no room for a fraction, and its low word is the number in two's complement.
        let shifted = self + 1.5 * TWO_TO_THE_52;
        (shifted - 1.5 * TWO_TO_THE_52, shifted.low_word().cast(Scalar::I32))
    }

    /// The polynomial in this value whose coefficients, from the constant up, are those of `terms`. By Horner's rule.
    pub fn series(self, terms: RangeInclusive<i32>, coefficient: impl Fn(i32) -> f64) -> Double<'b> {
        let (first, last) = terms.into_inner();
        let mut sum = self.like(coefficient(last));
        for term in (first..last).rev() {
            sum = sum * self + coefficient(term);
        }
        sum
    }
}

/// 1/n!
pub fn inverse_factorial(n: i32) -> f64 {
    1.0 / (1..=n).map(f64::from).product::<f64>()
}

/// 1/(2n + 1)
pub fn inverse_odd(n: i32) -> f64 {
    1.0 / f64::from(2 * n + 1)
}

/// (-1)^n
pub fn alternating(n: i32) -> f64 {
    if n % 2 == 0 { 1.0 } else { -1.0 }
}
