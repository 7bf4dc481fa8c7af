use sylvite_ir::Scalar::{F32, U32};
use sylvite_ir::{Expr, Kernel, Op, Result};

use super::bits::{from_bits, to_bits};
use crate::{Context, pass};

const FRACTION_BITS: u32 = 23;
const HIDDEN_BIT: u32 = 1 << FRACTION_BITS;
const EXPONENT_BIAS: u32 = 127;
/// How many exponents the normal numbers have.
const NORMAL_EXPONENTS: u32 = 254;
/// More units in the last place than any GPU's division is off by.
const MARGIN: u32 = 8;

pass! {
    /// Rounds strict float32 division correctly, which the hardware's does not.
    ///
    /// The hardware divides the significands, and the exact remainder of that guess mends it. Where an operand or the
    /// result is not a normal number, the hardware's quotient stands.
    ///
    /// ```text
    /// out[0] = strict_div(a, b)
    /// ```
    /// becomes, in outline,
    /// ```text
    /// let guess = u32(f32(a_digits) / f32(b_digits) * 8388608.0) - 8
    /// let digits = guess + quot((a_digits << 23) - guess * b_digits + (b_digits >> 1), b_digits)
    /// out[0] = select(all_normal, reinterpret<f32>(((exponent << 23) + digits) | sign), native_div(a, b))
    /// ```
    pub struct StrictDivision = "strict-division", run,
    after: [Vectors], removes: [StrictDivision], only_for: [StrictDivision]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| match (site.op, site.ty.scalar, site.operands) {
        (Op::StrictDiv, F32, &[dividend, divisor]) => Some(divide(dividend, divisor)),
        _ => None,
    })
}

fn biased_exponent(float: Expr) -> Expr {
    (to_bits(float) >> FRACTION_BITS) & 0xff
}

fn significand(float: Expr) -> Expr {
    (to_bits(float) & (HIDDEN_BIT - 1)) | HIDDEN_BIT
}

fn divide<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    // Doubling a dividend that is the smaller puts the quotient between 1 and 2.
    let divisor = significand(b);
    let borrow = (significand(a) - divisor) >> 31;
    let dividend = significand(a) << borrow;

    // The guess is a little low, so its remainder is small and positive, and right although its terms wrap.
    let guess = (dividend.cast(F32) / divisor.cast(F32) * HIDDEN_BIT).cast(U32) - MARGIN;
    let remainder = (dividend << FRACTION_BITS) - guess * divisor;
    let digits = guess + (remainder + (divisor >> 1)).binary(Op::Quot, divisor);

    // This is one less than the result's, since adding the digits' leading bit raises it.
    let exponent = biased_exponent(a) - biased_exponent(b) + (EXPONENT_BIAS - 1) - borrow;
    let sign = (to_bits(a) ^ to_bits(b)) & 0x8000_0000u32;
    let exact = from_bits(((exponent << FRACTION_BITS) + digits) | sign, F32);

    let all_normal = (biased_exponent(a) - 1).max(biased_exponent(b) - 1).max(exponent).lt(NORMAL_EXPONENTS);
    all_normal.select(exact, a.binary(Op::NativeDiv, b))
}
