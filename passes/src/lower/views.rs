use sylvite_ir::{
    Builder, Error, Expr, Kernel, Memory, Node, Op, Param, Place, Result, Rewrite, Rewriter, Scalar, Stmt, StmtId,
    Value,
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
    after: [Vectors, MixedArrays, WideAtomics, NarrowAtomics], removes: [HostTypes], only_for: [HostTypes], introduces: [Int16, Int64, BoolArithmetic]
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
        match old[id] {
            Stmt::Load { result, ref place, .. } if needs_view(&old[place.memory]) => {
                let name = old.name_of(result).unwrap_or_default();
                rewriter.bind(result, load(b, rewriter.place(place), old.ty(result).scalar, name));
            }
            Stmt::Store { ref place, value } if needs_view(&old[place.memory]) => {
                store(rewriter.place(place), rewriter.value(value));
            }
            _ => rewriter.copy(id),
        }
    }
}

fn load<'b>(b: &'b Builder, place: Place, ty: Scalar, name: &str) -> Expr<'b> {
    if ty.bits() == 64 {
        let words: Vec<Expr> = bits::subdivide(b, &place, 2).map(|word| b.load(word, Scalar::U32)).collect();
        return bits::join(&words, ty);
    }
    let widened = b.load(place, register_type(ty)).named(name);
    match ty {
        Scalar::Bool => widened.ne(0),
        Scalar::F16 => bits::from_bits(widened.unary(Op::PackHalf), ty),
        _ => bits::from_bits(widened, ty),
    }
}

fn store(place: Place, value: Expr) {
    let (b, ty) = (value.builder(), value.scalar());
    if ty.bits() < 64 {
        return b.store(place, value.cast(register_type(ty)));
    }
    for (word, bits) in bits::subdivide(b, &place, 2).zip(bits::words(value)) {
        b.store(word, bits);
    }
}
