use rustc_hash::FxHashSet;
use sylvite_ir::{Error, Kernel, MemoryId, Place, Result, Rewrite, Rewriter, Scalar, Space, Stmt, StmtId, WordView};

use super::atomics::only_overwritten_with;
use super::fields::Field;
use crate::feature::has_narrow_elements;
use crate::{Bindings, Context, pass};

pass! {
    /// Makes a buffer of narrow or mixed elements a raw one, if it is changed atomically.
    ///
    /// Direct3D has atomics on whole words alone, so an update changes its element's bits within a word. Plain stores
    /// to the buffer become atomic too. Only native bindings can do this: Halide's runtime binds a view of the narrow
    /// format, which takes no atomics. There, atomics that only store become plain stores, which are indivisible too.
    ///
    /// ```text
    /// kernel k(data: buffer<u8>) { atomic data[1] with old { yield old + 1 } }
    /// ```
    /// becomes
    /// ```text
    /// kernel k(data: buffer<u8 as raw>) {
    ///   atomic data[0] with word { yield (word & 0xffff00ff) | (u32(u8(word >> 8) + 1) << 8) }
    /// }
    /// ```
    pub struct NarrowAtomics = "narrow-atomics", run,
    after: [Vectors, Predicates, IrregularAtomics, WideAtomics], removes: [NarrowAtomics], only_for: [NarrowAtomics],
    introduces: [Int8, Int16, Int64, BoolArithmetic]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    let mut lowering = Lowering::default();
    for (id, stmt) in kernel.stmts() {
        let Some(memory_id) = stmt.updates() else { continue };
        let memory = &kernel[memory_id];
        let is_settled = lowering.raw.contains(&memory_id) || lowering.overwritten.contains(&memory_id);
        if is_settled || !memory.space.is_argument() || !has_narrow_elements(memory) {
            continue;
        }
        let is_native = context.options().bindings == Bindings::Native;
        if is_native && memory.space == Space::Buffer && memory.element == memory.host {
            lowering.raw.insert(memory_id);
        } else if !memory.mixed && only_overwritten_with(kernel, memory_id).is_some() {
            lowering.overwritten.insert(memory_id);
        } else {
            let message = format!("Direct3D has no atomics on `{}`, which is a view of {}", memory.name, memory.host);
            let help = "accumulate in shared memory or in a Func of 32-bit elements, use rfactor instead of atomic, \
                        or bind a buffer with native bindings";
            return Err(Error::new(message).with_help(help).at(kernel.stmt_span(id)));
        }
    }
    kernel.rewrite(&lowering)
}

#[derive(Default)]
struct Lowering {
    raw: FxHashSet<MemoryId>,
    /// The typed views whose atomics only store.
    overwritten: FxHashSet<MemoryId>,
}

impl Rewrite for Lowering {
    fn begin(&self, rewriter: &Rewriter) {
        for &id in &self.raw {
            rewriter.new.edit_memory(id, |memory| {
                memory.retype(Scalar::U32);
                memory.words = Some(WordView::Raw);
            });
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let stmt = &rewriter.old[id];
        if let Stmt::Exchange { place, value, .. } = stmt
            && self.overwritten.contains(&place.memory)
        {
            return rewriter.new.store(rewriter.place(place), rewriter.value(*value));
        }
        let place = stmt.place().filter(|place| self.raw.contains(&place.memory));
        let (Some(place), Some(accessed)) = (place, stmt.accessed()) else { return rewriter.copy(id) };
        let ty = rewriter.old.ty(accessed).scalar;
        let byte_offset = rewriter.value(place.index()) * ty.bytes();
        let field = if ty.bytes() < 4 {
            let shift = ((byte_offset & 3) << 3).cast(Scalar::U32);
            Field::packed(Place::new(place.memory, byte_offset & !3), shift, ty)
        } else {
            Field::whole(rewriter, Place::new(place.memory, byte_offset), 4, ty)
        };
        field.access(rewriter, stmt);
    }
}
