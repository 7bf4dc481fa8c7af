use sylvite_ir::{Expr, Kernel, Op, Result};

use super::bits::{negate_if, sign_mask};
use crate::analysis::Facts;
use crate::{Context, pass};

pass! {
    /// Builds Halide's Euclidean division and modulo from the hardware's unsigned ones.
    ///
    /// Flipping the bits of a negative dividend, and of the quotient afterwards, rounds down. The hardware never sees a
    /// zero divisor, which FXC refuses even behind a branch. Each correction is left out where the operands' ranges make it
    /// needless.
    ///
    /// ```text
    /// out[0] = a / 3
    /// ```
    /// becomes
    /// ```text
    /// let sign = a >> 31
    /// out[0] = i32(quot(u32(a ^ sign), 3)) ^ sign
    /// ```
    pub struct Euclid = "euclid", run,
    after: [Vectors], removes: [Division], only_for: [Division], introduces: [WideDivision]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    let facts = Facts::of(kernel);
    kernel.rewrite_ops(|site| {
        let (ty, &[a, b]) = (site.ty.scalar, site.operands) else { return None };
        if !matches!(site.op, Op::Div | Op::Mod) || !ty.is_int() {
            return None;
        }
        let old_operands = kernel[site.old].operands();
        let (dividend, divisor) = (facts[old_operands[0]], facts[old_operands[1]]);
        let (a_sign, b_sign) = (sign(a, dividend), sign(b, divisor));
        let may_be_zero = divisor.allows(0);
        let mut size = negate_if(b, b_sign).cast(ty.unsigned());
        if may_be_zero {
            size = size.max(1);
        }
        let flipped = (a ^ a_sign).cast(ty.unsigned());
        let divide = |op| flipped.binary(op, size).cast(ty) ^ a_sign;
        if site.op == Op::Mod {
            return Some(divide(Op::Rem) + (size.cast(ty) & a_sign));
        }
        let quotient = negate_if(divide(Op::Quot), b_sign);
        Some(if may_be_zero { b.ne(0).select(quotient, 0) } else { quotient })
    })
}

/// All ones for a negative value, otherwise zero. It is a constant where the facts allow.
fn sign(value: Expr, facts: Facts) -> Expr {
    if facts.lowest() >= 0 { value.like(0) } else { sign_mask(value) }
}
