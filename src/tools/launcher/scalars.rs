//! Passing every scalar argument as words, so that no shader model need know its type.
//!
//! ```text
//! kernel k(out: buffer<u32>, seed: u64) { out[0] = u32(seed >> 40) }
//! ```
//! becomes
//! ```text
//! kernel k(out: buffer<u32>, seed: u32, seed_high: u32) { out[0] = u32((u64(seed) | u64(seed_high) << 32) >> 40) }
//! ```

use sylvite_ir::{Alignment, Expr, Kernel, Node, Param, Result, Rewrite, Rewriter, Scalar, Uniform, UniformId, Value};
use sylvite_passes::bits;

/// The part of one of Halide's arguments that a word of the constant buffer is made from.
#[derive(Clone, Copy)]
pub struct ScalarSource {
    pub argument: usize,
    pub first_byte: u32,
    pub bytes: u32,
    pub is_signed: bool,
}

/// The source of each scalar argument of a kernel, in order.
pub type ScalarSources = Vec<ScalarSource>;

/// Halide's arguments keep their positions. The high words of 64-bit scalars follow them.
pub fn pass_as_words(kernel: &Kernel) -> Result<(Kernel, ScalarSources)> {
    let mut sources = Vec::new();
    let mut high_word_sources = Vec::new();
    let mut rewrite = AsWords { argument_count: kernel.params.len(), wide_scalars: Vec::new() };
    for (argument, &param) in kernel.params.iter().enumerate() {
        let Param::Uniform(id) = param else { continue };
        let ty = kernel[id].host;
        let source = ScalarSource { argument, first_byte: 0, bytes: ty.bytes().min(4), is_signed: ty.is_signed() };
        sources.push(source);
        if ty.bits() == 64 {
            high_word_sources.push(ScalarSource { first_byte: 4, ..source });
            rewrite.wide_scalars.push(id);
        }
    }
    sources.extend(high_word_sources);
    Ok((kernel.rewrite(&rewrite)?, sources))
}

fn is_passed_as_bits(ty: Scalar) -> bool {
    ty.bits() == 64 || matches!(ty, Scalar::F16 | Scalar::BF16)
}

struct AsWords {
    argument_count: usize,
    wide_scalars: Vec<UniformId>,
}

impl Rewrite for AsWords {
    fn begin(&self, rewriter: &Rewriter) {
        let (old, builder) = (rewriter.old, rewriter.new);
        for &param in &old.params {
            if let Param::Uniform(id) = param
                && is_passed_as_bits(old[id].host)
            {
                let bits_type = if old[id].host.bits() == 64 { Scalar::U32 } else { Scalar::U16 };
                builder.edit_uniform(id, |uniform| {
                    uniform.ty = bits_type;
                    uniform.host = bits_type;
                    uniform.alignment = Alignment::default();
                });
            }
        }
        for &id in &self.wide_scalars {
            builder.add_uniform(Uniform::new(format!("{}_high", old[id].name), Scalar::U32));
        }
    }

    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        let Node::Uniform(id) = rewriter.old[old] else { return None };
        let ty = rewriter.old[id].host;
        if !is_passed_as_bits(ty) {
            return None;
        }
        let builder = rewriter.new;
        let mut parts = vec![builder.uniform(id)];
        if let Some(position) = self.wide_scalars.iter().position(|&wide| wide == id) {
            let Param::Uniform(high_word) = builder.kernel().params[self.argument_count + position] else {
                return None;
            };
            parts.push(builder.uniform(high_word));
        }
        Some(bits::join(&parts, ty))
    }
}
