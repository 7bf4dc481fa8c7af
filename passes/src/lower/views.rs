use sylvite_ir::{
    Error, Expr, Kernel, Memory, Node, Op, Param, Result, Rewrite, Rewriter, Scalar, Stmt, StmtId, Value,
};

use super::bits;
use crate::{Context, pass};

pass! {
    /// Makes every argument 32 bits wide, as the shader sees it.
    ///
    /// A typed view widens 8- and 16-bit elements as it loads them and clamps them as it stores. A 64-bit element is two
    /// words, low one first. Narrow scalars arrive extended.
    ///
    /// ```text
    /// kernel k(data: buffer<u8>) { data[0] = data[1] + 1 }
    /// ```
    /// becomes
    /// ```text
    /// kernel k(data: buffer<u8 as u32>) { data[0] = u32(u8(data[1]) + 1) }
    /// ```
    pub struct Views = "views", run,
    after: [Vectors, MixedArrays], removes: [HostTypes], only_for: [HostTypes], introduces: [Int16, BoolArithmetic]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite(&Views)
}

fn register_type(ty: Scalar) -> Scalar {
    match ty {
        Scalar::I8 | Scalar::I16 | Scalar::I32 => Scalar::I32,
        Scalar::F16 | Scalar::F32 => Scalar::F32,
        _ => Scalar::U32,
    }
}

fn needs_view(memory: &Memory) -> bool {
    memory.space.is_argument() && memory.element.bits() != 32
}

impl Rewrite for Views {
    fn begin(&self, rewriter: &Rewriter) {
        let (old, b) = (rewriter.old, rewriter.new);
        let refuse = |name: &str, what: String, span| {
            let error = Error::new(format!("`{name}` is {what}, which Halide's Direct3D runtime cannot pass"));
            b.fail(error.with_help("pass its bits as uint16 and reinterpret them, or pass float32").at(span));
        };
        for &param in &old.params {
            match param {
                Param::Memory(id) if old[id].element == Scalar::BF16 => {
                    refuse(&old[id].name, "a buffer of bfloat16".into(), old[id].span);
                }
                Param::Memory(id) if needs_view(&old[id]) => {
                    b.edit_memory(id, |memory| memory.retype(register_type(memory.element)));
                }
                Param::Uniform(id) if matches!(old[id].ty, Scalar::F16 | Scalar::BF16) => {
                    refuse(&old[id].name, format!("an {} scalar", old[id].ty), old[id].span);
                }
                Param::Uniform(id) if old[id].ty.is_int() && old[id].ty.bits() < 32 => {
                    b.edit_uniform(id, |uniform| uniform.ty = register_type(uniform.ty));
                }
                _ => {}
            }
        }
    }

    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        let Node::Uniform(id) = rewriter.old[old] else { return None };
        Some(rewriter.new.uniform(id).cast(rewriter.old[id].ty))
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let viewed = old[id].place().filter(|place| needs_view(&old[place.memory]));
        let (Some(place), Some(value)) = (viewed, old[id].accessed()) else { return rewriter.copy(id) };
        let (place, ty) = (rewriter.place(place), old.ty(value).scalar);
        let register = register_type(ty);
        match old[id] {
            Stmt::Load { .. } if ty.bits() == 64 => {
                let words: Vec<_> = bits::subdivide(b, &place, 2).map(|word| b.load(word, register)).collect();
                rewriter.bind(value, bits::join(&words, ty));
            }
            Stmt::Load { .. } => {
                let loaded = b.load(place, register).named(old.name_of(value).unwrap_or_default());
                let loaded = if ty == Scalar::F16 { loaded.unary(Op::PackHalf) } else { loaded };
                rewriter.bind(value, if ty == Scalar::Bool { loaded.ne(0) } else { bits::from_bits(loaded, ty) });
            }
            Stmt::Store { .. } if ty.bits() == 64 => {
                let words = bits::split(rewriter.value(value), register);
                bits::subdivide(b, &place, 2).zip(words).for_each(|(place, word)| b.store(place, word));
            }
            Stmt::Store { .. } => b.store(place, rewriter.value(value).cast(register)),
            _ => b.fail(super::atomics::unsupported(&old[place.memory])),
        }
    }
}
