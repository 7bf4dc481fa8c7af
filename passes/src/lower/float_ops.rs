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
        lacks_float_instruction(site.op, site.operands[0].scalar()).then(|| expand(site.op, site.operands))
    })
}

fn expand<'b>(op: Op, operands: &[Expr<'b>]) -> Expr<'b> {
    use Op::*;
    let (a, b) = (operands[0], operands[1.min(operands.len() - 1)]);
    let ty = a.scalar();
    let infinity = Const::float(ty, f64::INFINITY).bits();
    let unordered = || expand(IsNan, &[a]) | expand(IsNan, &[b]);
    let whole = |op: Op, value: Expr<'b>| if ty == Scalar::F64 { expand(op, &[value]) } else { value.unary(op) };
    match op {
        IsNan => magnitude_bits(a).gt(infinity),
        IsInf => magnitude_bits(a).eq(infinity),
        IsFinite => magnitude_bits(a).lt(infinity),
        StrictLt => a.lt(b) & !unordered(),
        StrictLe => a.le(b) & !unordered(),
        StrictEq => a.eq(b) & !unordered(),
        StrictMin => expand(StrictLt, &[a, b]).select(a, b),
        StrictMax => expand(StrictLt, &[b, a]).select(a, b),
        Mod if ty.bits() == 16 => expand(Mod, &[at_least_single(a), at_least_single(b)]).cast(ty),
        // A quotient that is one unit low would floor to the wrong multiple, so it must be the exact one.
        Mod => a - b * whole(Floor, a.binary(if has_exact_inverse(b) { Div } else { StrictDiv }, b)),
        Fma => fused_multiply_add(a, b, operands[2]),
        Trunc => truncate(a) - 0,
        Floor => truncate(a) - a.lt(truncate(a)).select(a.like(1), 0),
        Ceil => truncate(a) - a.gt(truncate(a)).select(a.like(-1), 0),
        Round => {
            // From 2^52 up every double is whole, so adding that much rounds off the fraction.
            let (size, large) = (a.unary(Abs), 1u64 << 52);
            let rounded = size.binary(StrictAdd, large).binary(StrictSub, large);
            size.lt(large).select(from_bits(to_bits(rounded) | (to_bits(a) & (1u64 << 63)), ty), a - 0)
        }
        FastInverse => a.like(1) / a,
        _ => unreachable!("HLSL has `{op}`"),
    }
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
    let inexact = expand(Op::IsFinite, &[sum]) & magnitude_bits(error).ne(0);
    let toward_zero = to_bits(sum) - ((to_bits(sum) ^ to_bits(error)) >> 63);
    inexact.select(from_bits(toward_zero | 1, Scalar::F64), sum).cast(a.scalar())
}
