//! One number to the power of another.

use sylvite_ir::Expr;

use super::double::{Double, TWO_TO_THE_52};
use super::exponential::scaled_exp;
use super::logarithm::extended_log;
use super::pair::Pair;

/// To this power, every base but 1 overflows or underflows. It stands in for larger ones, infinity among them.
const MAX_EXPONENT: f64 = (1u128 << 64) as f64;

pub fn pow<'b>(base: Double<'b>, exponent: Double<'b>) -> Double<'b> {
    let is_huge = !exponent.is_smaller_than(MAX_EXPONENT);
    let y = exponent.except(is_huge, base.like(MAX_EXPONENT).times_sign(exponent.sign()));

    // The product may be 700, and any error in it becomes the result's relative error. Hence the extra bits.
    let log = extended_log(base);
    let product = Pair::product(y, log.head);
    let ordinary = scaled_exp(product.head, Some(product.tail + y * log.tail)).value();

    let is_extreme_base = base.is_zero() | !base.is_finite();
    let extreme = base.like(0.0).except(base.is_zero().eq(y.is_negative()), base.like(f64::INFINITY));
    let magnitude = ordinary.except(is_extreme_base, extreme);

    let Parity { is_whole, is_odd } = Parity::of(y);
    let is_complex = base.is_negative() & !is_extreme_base & !is_whole;
    let result =
        magnitude.negated_if(base.is_negative() & is_odd).nan_if(is_complex | base.is_nan() | exponent.is_nan());
    // In C these hold even if the other operand is NaN.
    let one = base.like(1.0);
    result.except(exponent.is_zero() | base.has_same_bits(one), one)
}

struct Parity<'b> {
    is_whole: Expr<'b>,
    is_odd: Expr<'b>,
}

impl<'b> Parity<'b> {
    fn of(number: Double<'b>) -> Parity<'b> {
        // From 2^52 up to 2^53 a double's last bit is its units. Moving a smaller one there rounds off its fraction.
        let size = number.abs();
        let offset = size.like(0.0).except(number.is_smaller_than(TWO_TO_THE_52), size.like(TWO_TO_THE_52));
        let shifted = size + offset;
        let is_whole = (shifted - offset).has_same_bits(size);
        let has_units_bit = number.is_smaller_than(2.0 * TWO_TO_THE_52) & (shifted.low_word() & 1).ne(0);
        Parity { is_whole, is_odd: is_whole & has_units_bit }
    }
}
