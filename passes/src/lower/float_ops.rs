use sylvite_ir::{Const, Expr, Kernel, Op, Result, Scalar};

use super::bits::{from_bits, to_bits};
use crate::feature::lacks_float_instruction;
use crate::{Context, pass};

pass! {
    /// Expands the float operations that HLSL lacks, or that its fast maths would change.
    ///
    /// `%` is floored. Tests for NaN and infinity look at the bits, and strict comparisons include them. `strict_fma`
    /// rounds once, by way of doubles. Rounding a double to a whole number is done on its bits.
    ///
    /// ```text
    /// out[0] = is_nan(x)
    /// ```
    /// becomes
    /// ```text
    /// out[0] = 2139095040 < (reinterpret<u32>(x) & 2147483647)
    /// ```
    pub struct FloatOps = "float-ops", run,
    after: [Vectors], removes: [FloatOps], only_for: [FloatOps], introduces: [Float16Ops, Int16, Int64]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| {
        let is_lacking = lacks_float_instruction(site.op, site.operands[0].scalar());
        if is_lacking { expand(site.op, site.operands) } else { None }
    })
}

/// `None` for an operation that has no expansion. If the target lacks that one, the pass's contract reports it.
fn expand<'b>(op: Op, operands: &[Expr<'b>]) -> Option<Expr<'b>> {
    Some(match (op, operands) {
        (Op::IsNan, &[value]) => is_nan(value),
        (Op::IsInf, &[value]) => magnitude_bits(value).eq(infinity_bits(value)),
        (Op::IsFinite, &[value]) => is_finite(value),
        (Op::StrictLt, &[a, b]) => strictly_less(a, b),
        (Op::StrictLe, &[a, b]) => a.le(b) & are_ordered(a, b),
        (Op::StrictEq, &[a, b]) => a.eq(b) & are_ordered(a, b),
        (Op::StrictMin, &[a, b]) => strictly_less(a, b).select(a, b),
        (Op::StrictMax, &[a, b]) => strictly_less(b, a).select(a, b),
        (Op::Mod, &[a, b]) => modulo(at_least_single(a), at_least_single(b)).cast(a.scalar()),
        (Op::Fma, &[a, b, c]) => fused_multiply_add(a, b, c),
        // Here and below, subtracting zero makes a NaN quiet.
        (Op::Trunc, &[value]) => truncate(value) - 0,
        (Op::Floor, &[value]) => floor_of_double(value),
        (Op::Ceil, &[value]) => truncate(value) - value.gt(truncate(value)).select(value.like(-1), 0),
        (Op::Round, &[value]) => round_double(value),
        (Op::FastInverse, &[value]) => value.like(1) / value,
        _ => return None,
    })
}

fn infinity_bits(value: Expr) -> u64 {
    Const::float(value.scalar(), f64::INFINITY).bits()
}

fn is_nan(value: Expr) -> Expr {
    magnitude_bits(value).gt(infinity_bits(value))
}

fn is_finite(value: Expr) -> Expr {
    magnitude_bits(value).lt(infinity_bits(value))
}

fn are_ordered<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    !(is_nan(a) | is_nan(b))
}

fn strictly_less<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    a.lt(b) & are_ordered(a, b)
}

fn modulo<'b>(dividend: Expr<'b>, divisor: Expr<'b>) -> Expr<'b> {
    // A quotient that is one unit low would floor to the wrong multiple, so it must be the exact one.
    let division = if has_exact_inverse(divisor) { Op::Div } else { Op::StrictDiv };
    let quotient = dividend.binary(division, divisor);
    let whole = if quotient.scalar() == Scalar::F64 { floor_of_double(quotient) } else { quotient.unary(Op::Floor) };
    dividend - divisor * whole
}

fn floor_of_double(value: Expr) -> Expr {
    let truncated = truncate(value);
    truncated - value.lt(truncated).select(value.like(1), 0)
}

/// From 2^52 up every double is whole, so adding that much rounds off the fraction.
fn round_double(value: Expr) -> Expr {
    const FIRST_WHOLE: u64 = 1 << 52;
    let magnitude = value.unary(Op::Abs);
    let rounded = magnitude.binary(Op::StrictAdd, FIRST_WHOLE).binary(Op::StrictSub, FIRST_WHOLE);
    let sign_bit = to_bits(value) & (1u64 << 63);
    let with_sign = from_bits(to_bits(rounded) | sign_bit, value.scalar());
    magnitude.lt(FIRST_WHOLE).select(with_sign, value - 0)
}

/// A 16-bit float as the float32 in which Halide takes the several steps of a `%` or a `lerp`. Anything else as it is.
pub fn at_least_single(value: Expr) -> Expr {
    if matches!(value.scalar(), Scalar::F16 | Scalar::BF16) { value.cast(Scalar::F32) } else { value }
}

fn magnitude_bits(value: Expr) -> Expr {
    to_bits(value) & (value.scalar().mask() >> 1)
}

fn has_exact_inverse(divisor: Expr) -> bool {
    divisor
        .constant()
        .map(Const::as_float)
        .is_some_and(|number| number.to_bits() << 12 == 0 && (1e-30..1e30).contains(&number.abs()))
}

/// Clears the fraction of a double.
fn truncate(value: Expr) -> Expr {
    let exponent = ((to_bits(value) >> 52).cast(Scalar::I32) & 0x7ff) - 1023;
    let places = exponent.min(52).cast(Scalar::U64);
    let fraction = exponent.lt(0).select(places.like(u64::MAX >> 1), places.like(u64::MAX >> 12) >> places);
    from_bits(to_bits(value) & !fraction, Scalar::F64)
}

/// The product is exact in double. The sum is rounded to odd there, which makes the final rounding the only one.
fn fused_multiply_add<'b>(a: Expr<'b>, b: Expr<'b>, c: Expr<'b>) -> Expr<'b> {
    let add = |x: Expr<'b>, y| x.binary(Op::StrictAdd, y);
    let sub = |x: Expr<'b>, y: Expr<'b>| x.binary(Op::StrictSub, y);
    let (product, addend) = (a.cast(Scalar::F64).binary(Op::StrictMul, b.cast(Scalar::F64)), c.cast(Scalar::F64));
    let sum = add(product, addend);
    let absorbed = sub(sum, product);
    let error = add(sub(product, sub(sum, absorbed)), sub(addend, absorbed));
    let inexact = is_finite(sum) & magnitude_bits(error).ne(0);
    let toward_zero = to_bits(sum) - ((to_bits(sum) ^ to_bits(error)) >> 63);
    inexact.select(from_bits(toward_zero | 1, Scalar::F64), sum).cast(a.scalar())
}
