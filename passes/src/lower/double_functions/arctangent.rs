//! The inverse trigonometric functions, all as the angle of a point.

use std::f64::consts::FRAC_PI_4;

use super::double::{Double, alternating, inverse_odd};
use super::pair::{Constant, HALF_PI, Pair};
use super::sqrt::sqrt_of_positive;

const ATAN_OF_ONE_HALF: Constant = Constant { head: 0.4636476090008061, tail: 2.2698777452961687e-17 };
const ATAN_OF_ONE: Constant = Constant { head: FRAC_PI_4, tail: HALF_PI.tail / 2.0 };

/// From which tangent on each known angle is used, with its own tangent. Below the first, the known angle is zero.
const KNOWN_ANGLES: [(f64, f64, Constant); 2] = [(0.3125, 0.5, ATAN_OF_ONE_HALF), (0.75, 1.0, ATAN_OF_ONE)];

/// The angle of the point (x, y), from -π to π.
pub fn atan2<'b>(y: Double<'b>, x: Double<'b>) -> Double<'b> {
    // Reflect the point into the first octant. On the diagonal it does not matter which way the test goes.
    let is_steep = y.magnitude_word().gt(x.magnitude_word())
        | (y.magnitude_word().eq(x.magnitude_word()) & y.low_word().gt(x.low_word()));
    let opposite = y.except(is_steep, x).abs();
    let adjacent = x.except(is_steep, y).abs();
    // C puts two infinities on the diagonal, and two zeros on the axis.
    let tangent = (opposite / adjacent).except(!opposite.is_finite(), x.like(1.0)).except(opposite.is_zero(), opposite);
    let in_octant = atan_up_to_one(tangent);

    // Reflect it back. That gives a, π/2 - a, π/2 + a or π - a.
    let quarter_turns = x.like(0.0).except(x.is_negative(), x.like(2.0)).except(is_steep, x.like(1.0));
    let reflected = in_octant.negated_if(is_steep ^ x.is_negative());
    let angle = quarter_turns * HALF_PI.head + (reflected + quarter_turns * HALF_PI.tail);
    angle.times_sign(y.sign()).nan_if(x.is_nan() | y.is_nan())
}

pub fn asin(x: Double) -> Double {
    atan2(x, other_leg(x))
}

pub fn acos(x: Double) -> Double {
    atan2(other_leg(x), x)
}

/// √(1 - x²), or NaN where |x| is more than 1.
fn other_leg(x: Double) -> Double {
    // Near 1 the subtraction cancels, and the square's rounding error would be most of what is left.
    let square = Pair::product(x, x);
    let root = sqrt_of_positive((1.0 - square.head) - square.tail);
    root.except(!x.is_smaller_than(1.0), x.like(0.0)).nan_if(x.is_larger_than(1.0))
}

/// The inverse tangent of a number from 0 to 1.
fn atan_up_to_one(tangent: Double) -> Double {
    let mut known_tangent = tangent.like(0.0);
    let mut known_angle = Pair { head: known_tangent, tail: known_tangent };
    for (from, its_tangent, angle) in KNOWN_ANGLES {
        let applies = !tangent.is_smaller_than(from);
        known_tangent = known_tangent.except(applies, tangent.like(its_tangent));
        known_angle.head = known_angle.head.except(applies, tangent.like(angle.head));
        known_angle.tail = known_angle.tail.except(applies, tangent.like(angle.tail));
    }
    // The tangent of the difference of the two angles. The subtraction and the product are exact.
    let u = (tangent - known_tangent) / (1.0 + tangent * known_tangent);
    let square = u * u;
    let higher_terms = u * square * square.series(1..=15, |n| alternating(n) * inverse_odd(n));
    known_angle.head + (u + (higher_terms + known_angle.tail))
}
