use sylvite_ir::Scalar::{F64, I64, U32, U64};
use sylvite_ir::{Kernel, Op, Result};

use crate::{Context, pass};

pass! {
    /// Reinterprets between doubles and 64-bit integers by way of their words, which is the only way that HLSL has.
    ///
    /// ```text
    /// out[0] = reinterpret<f64>(n)
    /// ```
    /// becomes
    /// ```text
    /// out[0] = double_from_words(u32(n), u32(n >> 32))
    /// ```
    pub struct DoubleWords = "double-words", run, after: [Vectors], removes: [DoubleBits], only_for: [DoubleBits]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| {
        let (Op::Reinterpret, &[value]) = (site.op, site.operands) else { return None };
        match (value.scalar(), site.ty.scalar) {
            (I64 | U64, F64) => Some(value.cast(U32).binary(Op::DoubleFromWords, (value >> 32).cast(U32))),
            (F64, integer @ (I64 | U64)) => {
                let [low, high] = [Op::LowWord, Op::HighWord].map(|word| value.unary(word).cast(U64));
                Some(((high << 32) | low).cast(integer))
            }
            _ => None,
        }
    })
}
