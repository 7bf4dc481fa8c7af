//! Double-double arithmetic: a number as the sum of two doubles, the second holding what the first rounded off.
//!
//! The sums are Knuth's and Dekker's error-free transformations, and the product is Dekker's.

use super::double::Double;

/// `head + tail`, to about 75 bits here. The tail is far smaller than the head, unless a function says otherwise.
#[derive(Clone, Copy)]
pub struct Pair<'b> {
    pub head: Double<'b>,
    pub tail: Double<'b>,
}

/// A real number as the nearest double, and the nearest double to what is left.
#[derive(Clone, Copy)]
pub struct Constant {
    pub head: f64,
    pub tail: f64,
}

pub const HALF_PI: Constant = Constant { head: std::f64::consts::FRAC_PI_2, tail: 6.123233995736766e-17 };

/// ln 2, with a head of only 32 bits, so that its product with any exponent is exact.
pub const LN_2: Constant = {
    let nearest = Constant { head: std::f64::consts::LN_2, tail: 2.3190468138462996e-17 };
    let head = f64::from_bits(nearest.head.to_bits() >> 21 << 21);
    Constant { head, tail: (nearest.head - head) + nearest.tail }
};

impl<'b> Pair<'b> {
    /// A constant in the same kernel as `peer`.
    pub fn constant(constant: Constant, peer: Double<'b>) -> Pair<'b> {
        Pair { head: peer.like(constant.head), tail: peer.like(constant.tail) }
    }

    /// The exact sum of any two doubles.
    pub fn sum(a: Double<'b>, b: Double<'b>) -> Pair<'b> {
        let head = a + b;
        let share_of_b = head - a;
        let share_of_a = head - share_of_b;
        Pair { head, tail: (a - share_of_a) + (b - share_of_b) }
    }

    /// The exact sum, in half the steps, where `larger` is zero or the larger in magnitude.
    pub fn ordered_sum(larger: Double<'b>, smaller: Double<'b>) -> Pair<'b> {
        let head = larger + smaller;
        Pair { head, tail: smaller - (head - larger) }
    }

    /// The product of two doubles, with its rounding error.
    pub fn product(a: Double<'b>, b: Double<'b>) -> Pair<'b> {
        let head = a * b;
        let (a_upper, a_lower) = split(a);
        let (b_upper, b_lower) = split(b);
        let tail = (a_upper * b_upper - head) + a_upper * b_lower + a_lower * b_upper + a_lower * b_lower;
        Pair { head, tail }
    }

    /// The product of two pairs. That of their tails is too small to count.
    pub fn times(self, other: Pair<'b>) -> Pair<'b> {
        let heads = Pair::product(self.head, other.head);
        Pair { head: heads.head, tail: heads.tail + (self.head * other.tail + self.tail * other.head) }
    }

    /// The same number, with as much of it in the head as fits.
    pub fn normalised(self) -> Pair<'b> {
        Pair::ordered_sum(self.head, self.tail)
    }
}

/// The top 26 bits of a significand, and the rest. Such halves multiply without rounding.
fn split(number: Double) -> (Double, Double) {
    let upper = Double::from_words(number.low_word() & (u32::MAX << 27), number.high_word());
    (upper, number - upper)
}
