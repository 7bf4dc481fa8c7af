use sylvite_ir::{Kernel, Op, Result, Scalar};

use crate::{Context, pass};

pass! {
    /// Turns arithmetic and casts on `bool` into logic.
    ///
    /// To Halide a `bool` is a one-bit unsigned integer, so a cast keeps the low bit. HLSL would test for nonzero.
    ///
    /// ```text
    /// out[0] = max(bool(n), p)
    /// ```
    /// becomes
    /// ```text
    /// out[0] = ((n & 1) != 0) | p
    /// ```
    pub struct Bools = "bools", run, after: [Vectors], removes: [BoolArithmetic], only_for: [BoolArithmetic],
    introduces: [Float16Ops]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| {
        let (builder, to) = (site.rewriter.new, site.ty.scalar);
        Some(match (site.op, site.operands) {
            (Op::Cast, &[a]) if a.scalar() == to => a,
            (Op::Cast, &[a]) if a.scalar() == Scalar::Bool => a.select(builder.int(to, 1), 0),
            (Op::Cast, &[a]) if to == Scalar::Bool => (a.cast(Scalar::I32) & 1).ne(0),
            (op, &[a, b]) if a.scalar() == Scalar::Bool => match op {
                Op::Add | Op::Sub => a ^ b,
                Op::Mul | Op::Div | Op::Min => a & b,
                Op::Mod => builder.constant(false),
                Op::Max => a | b,
                Op::Lt => !a & b,
                Op::Le => !a | b,
                _ => return None,
            },
            _ => return None,
        })
    })
}
