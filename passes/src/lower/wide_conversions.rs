use sylvite_ir::Scalar::{F32, F64, I32, I64, U32, U64};
use sylvite_ir::{Expr, Kernel, Op, Result, Scalar};

use super::bits::{from_bits, leading_zeros, negate_if, sign_mask, to_bits};
use crate::{Context, pass};

pass! {
    /// Builds the conversions between floats and 64-bit integers from 32-bit ones, rounding once.
    ///
    /// ```text
    /// out[0] = f64(n)    // n is u64
    /// ```
    /// becomes
    /// ```text
    /// out[0] = strict_add(f64(u32(n >> 32)) * 4294967296.0, f64(u32(n)))
    /// ```
    pub struct WideConversions = "wide-conversions", run,
    after: [Vectors, Float16Ops, BFloat16], removes: [WideConversions], only_for: [WideConversions]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| {
        let (Op::Cast, &[value]) = (site.op, site.operands) else { return None };
        match (value.scalar(), site.ty.scalar) {
            (I64 | U64, F32) => Some(to_single(value)),
            (from @ (I64 | U64), F64) => {
                let high = (value >> 32).cast(if from == I64 { I32 } else { U32 });
                Some((high.cast(F64) * (1u64 << 32)).binary(Op::StrictAdd, value.cast(U32).cast(F64)))
            }
            (F32 | F64, to @ (I64 | U64)) => Some(to_integer(value, to)),
            _ => None,
        }
    })
}

/// Keeps the leading word, with its last bit set if any dropped bit was, and scales that back up.
fn to_single(value: Expr) -> Expr {
    let size = to_bits(negate_if(value, sign_mask(value)));
    let zeros = leading_zeros((size >> 32).cast(U32));
    let aligned = size << zeros.cast(U64);
    let leading = (aligned >> 32).cast(U32) | aligned.cast(U32).min(1);
    let scale = ((zeros.like(127 + 32) - zeros) << 23) | (sign_mask(value).cast(U32) << 31);
    leading.cast(F32) * from_bits(scale, F32)
}

/// Shifts the significand into place.
fn to_integer(value: Expr, to: Scalar) -> Expr {
    let (fraction_bits, bias) = if value.scalar() == F32 { (23, 127) } else { (52, 1023) };
    let aligned = (to_bits(value).cast(U64) << (63 - fraction_bits)) | (1u64 << 63);
    let exponent = ((to_bits(value) >> fraction_bits).cast(I32) & (2 * bias + 1)) - bias;
    let size = (aligned >> (exponent ^ 63).cast(U64)).cast(to);
    let fits = exponent.lt(if to == I64 { 63 } else { 64 });
    let positive = value.ge(1).select(fits.select(size, to.highest()), 0);
    if to == I64 { value.le(-1).select(fits.select(-size, to.lowest()), positive) } else { positive }
}
