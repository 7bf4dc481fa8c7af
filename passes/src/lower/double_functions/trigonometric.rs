//! The sine, the cosine and the tangent.
//!
//! The reduction is Payne and Hanek's. A double is a whole number m times 2^e, and in quarter turns it is m 2^e (2/π).
//! The bits of 2/π that are worth 4 or more after scaling by 2^e add only whole turns, and those far below change
//! nothing. So a window of 192 bits, chosen by e, is multiplied by m in fixed point. The top two bits of the product are
//! the quadrant, and the rest is the angle within it. No double is nearer than 2⁻⁶² to a whole number of quarter turns,
//! so the angle always has enough bits left.

use sylvite_ir::Expr;
use sylvite_ir::Scalar::{I32, U32, U64};

use super::double::{BIAS, Double, EXPONENT_SHIFT, FRACTION_MASK, alternating, inverse_factorial};
use super::pair::{HALF_PI, Pair};

/// 2/π in base 2^32, most significant word first. The point is after the two words of zeros.
#[rustfmt::skip]
const TWO_OVER_PI: [u32; 39] = [
    0, 0,
    0xa2f9_836e, 0x4e44_1529, 0xfc27_57d1, 0xf534_ddc0, 0xdb62_9599, 0x3c43_9041, 0xfe51_63ab, 0xdebb_c561,
    0xb724_6e3a, 0x424d_d2e0, 0x0649_2eea, 0x09d1_921c, 0xfe1d_eb1c, 0xb129_a73e, 0xe882_35f5, 0x2ebb_4484,
    0xe99c_7026, 0xb45f_7e41, 0x3991_d639, 0x8353_39f4, 0x9c84_5f8b, 0xbdf9_283b, 0x1ff8_97ff, 0xde05_980f,
    0xef2f_118b, 0x5a0a_6d1f, 0x6d36_7ecf, 0x27cb_09b7, 0x4f46_3f66, 0x9e5f_ea2d, 0x7527_bac7, 0xebe5_f17b,
    0x3d07_39f7, 0x8a52_92ea, 0x6bfb_5fb1, 0x1f8d_5d08, 0x5603_3046,
];
const BITS_BEFORE_THE_POINT: u32 = 64;

const WINDOW_WORDS: usize = 6;

/// A little under π/4. Smaller angles need no reduction.
const SMALL_ANGLE: f64 = 0.78125;

pub fn sin(x: Double) -> Double {
    let angle = Angle::of_magnitude(x);
    angle.sine_after(0).times_sign(x.sign()).nan_if(!x.is_finite())
}

pub fn cos(x: Double) -> Double {
    Angle::of_magnitude(x).sine_after(1).nan_if(!x.is_finite())
}

pub fn tan(x: Double) -> Double {
    let angle = Angle::of_magnitude(x);
    (angle.sine_after(0) / angle.sine_after(1)).times_sign(x.sign()).nan_if(!x.is_finite())
}

/// `quadrant * π/2 + rest`, give or take whole turns, with |rest| at most π/4.
struct Angle<'b> {
    quadrant: Expr<'b>,
    rest: Pair<'b>,
}

impl<'b> Angle<'b> {
    fn of_magnitude(x: Double<'b>) -> Angle<'b> {
        let biased_exponent = x.magnitude_word() >> EXPONENT_SHIFT;
        let significand = [x.low_word(), (x.high_word() & FRACTION_MASK) | (1 << EXPONENT_SHIFT)];
        // The significand's last bit is worth 2^e, with e = exponent - 52. The window starts at the bit of 2/π that
        // 2^e scales to 2, which has e - 2 bits between it and the point.
        let first_bit = biased_exponent - (BIAS + 52 + 2 - BITS_BEFORE_THE_POINT);
        let [.., word_2, word_3, word_4, top_word] = wrapping_product(window(first_bit), significand);

        // Round to the nearest quadrant. The 30 bits below it, taken as signed, are then the way from there.
        let quadrant = (top_word + (1 << 29)) >> 30;
        let mut weight = 0.5f64.powi(30);
        let mut head = Double::from_integer((top_word << 2).cast(I32) >> 2) * weight;
        let mut tail = x.like(0.0);
        for word in [word_4, word_3, word_2] {
            weight *= 0.5f64.powi(32);
            let sum = Pair::ordered_sum(head, Double::from_integer(word) * weight);
            head = sum.head;
            tail = tail + sum.tail;
        }
        let rest = Pair { head, tail }.times(Pair::constant(HALF_PI, x)).normalised();

        let is_small = x.is_smaller_than(SMALL_ANGLE);
        Angle {
            quadrant: is_small.select(quadrant.like(0), quadrant),
            rest: Pair { head: rest.head.except(is_small, x.abs()), tail: rest.tail.except(is_small, x.like(0.0)) },
        }
    }

    /// The sine, after some more quarter turns. One more gives the cosine.
    fn sine_after(&self, quarter_turns: u32) -> Double<'b> {
        let Pair { head: r, tail } = self.rest;
        let square = r * r;
        let half_square = square * 0.5;

        // The tail adds its product with the derivative, for which the leading terms will do.
        let sine_terms = square.series(1..=8, |n| alternating(n) * inverse_factorial(2 * n + 1));
        let sine = r + (r * square * sine_terms + (tail - tail * half_square));
        let cosine_terms = square.series(2..=8, |n| alternating(n) * inverse_factorial(2 * n));
        let cosine = 1.0 - (half_square - (square * square * cosine_terms - tail * r));

        let quadrant = self.quadrant + quarter_turns;
        sine.except((quadrant & 1).ne(0), cosine).negated_if((quadrant & 2).ne(0))
    }
}

/// The 192 bits of the table from a position on, least significant word first.
fn window(first_bit: Expr) -> [Expr; WINDOW_WORDS] {
    // A barrel shifter, since a formula has no memory to index: each bit of the word's number moves the table or not.
    let mut words: Vec<Expr> = TWO_OVER_PI.iter().map(|&word| first_bit.like(word)).collect();
    for step in [32, 16, 8, 4, 2, 1] {
        let moves = (first_bit & (32 * step as u32)).ne(0);
        // The later steps move by less than this one, and the window may straddle one more word.
        let still_needed = step + WINDOW_WORDS;
        for position in 0..still_needed.min(words.len() - step) {
            words[position] = moves.select(words[position + step], words[position]);
        }
        words.truncate(still_needed);
    }
    // A shift by 1 and then by 31 - n is one by 32 - n, even for n = 0.
    let shift = first_bit & 31;
    let complement = shift ^ 31;
    std::array::from_fn(|significance| {
        let position = WINDOW_WORDS - 1 - significance;
        (words[position] << shift) | ((words[position + 1] >> 1) >> complement)
    })
}

/// Long multiplication, which drops what overflows the window. Words go from the least significant up.
fn wrapping_product<'b>(window: [Expr<'b>; WINDOW_WORDS], factor: [Expr<'b>; 2]) -> [Expr<'b>; WINDOW_WORDS] {
    let zero = window[0].like(0);
    let mut product = [zero; WINDOW_WORDS];
    for (row, digit) in factor.into_iter().enumerate() {
        let mut carry = zero.cast(U64);
        for column in row..WINDOW_WORDS {
            let sum = window[column - row].cast(U64) * digit.cast(U64) + product[column].cast(U64) + carry;
            product[column] = sum.cast(U32);
            carry = sum >> 32;
        }
    }
    product
}
