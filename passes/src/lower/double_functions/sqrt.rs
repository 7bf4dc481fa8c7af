//! The square root.

use super::double::Double;
use super::pair::Pair;

/// Each step takes the relative error e to 1.5 e², so from 9% these reach 10⁻¹⁴.
const NEWTON_STEPS: usize = 4;

pub fn sqrt(x: Double) -> Double {
    let is_own_root = x.is_zero() | !x.is_finite();
    sqrt_of_positive(x).except(is_own_root, x).nan_if(x.is_negative() & !x.is_zero())
}

/// The root of a finite number that is not zero.
pub fn sqrt_of_positive(x: Double) -> Double {
    // x = m * 4^k, with m from 1 up to 4.
    let (significand, exponent) = x.decompose();
    let m = significand * Double::power_of_two(exponent & 1);
    let k = exponent >> 1;

    // The chord of 1/√m from 1 to 4 is (7 - m)/6, which is up to 18.8% too high. Scaling it shares that error out.
    let mut inverse_root = (7.0 - m) * (1.0 / (6.0 * 1.094));
    let half_m = m * 0.5;
    for _ in 0..NEWTON_STEPS {
        inverse_root = inverse_root * (1.5 - half_m * inverse_root * inverse_root);
    }

    // One more step, on the root itself and with its square's rounding error, leaves only the last rounding.
    let root = m * inverse_root;
    let square = Pair::product(root, root);
    let residual = (m - square.head) - square.tail;
    (root + residual * (inverse_root * 0.5)) * Double::power_of_two(k)
}
