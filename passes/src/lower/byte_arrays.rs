use sylvite_ir::{Error, Expr, Kernel, MemoryId, Result, Rewrite, Rewriter, Scalar, Space, Stmt, StmtId};

use super::bits;
use crate::{Context, pass};

pass! {
    /// Splits the accesses to a buffer or private array of mixed types into bytes.
    ///
    /// Halide's heap allocations for CUDA, OpenCL and Metal are such buffers. Shared memory has a faster way, in
    /// `shared-words`.
    ///
    /// ```text
    /// let v = heap[i as u16]
    /// ```
    /// becomes
    /// ```text
    /// let v = u16(heap[i * 2]) | (u16(heap[i * 2 + 1]) << 8)
    /// ```
    pub struct ByteArrays = "byte-arrays", run,
    after: [Vectors, WideAtomics, NarrowAtomics], removes: [MixedArrays], only_for: [MixedArrays], introduces: [Int8, Int16, Int64, BoolArithmetic]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite(&ByteArrays)
}

fn is_split(kernel: &Kernel, id: MemoryId) -> bool {
    kernel[id].mixed && kernel[id].space != Space::Shared
}

impl Rewrite for ByteArrays {
    fn begin(&self, rewriter: &Rewriter) {
        for (id, _) in rewriter.old.memories().filter(|&(id, _)| is_split(rewriter.old, id)) {
            rewriter.new.edit_memory(id, |memory| memory.retype(Scalar::U8));
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        match old[id] {
            Stmt::Load { result, ref place, .. } if is_split(old, place.memory) => {
                let (place, ty) = (rewriter.place(place), old.ty(result).scalar);
                let bytes: Vec<Expr> =
                    bits::subdivide(b, &place, ty.bytes()).map(|byte| b.load(byte, Scalar::U8)).collect();
                rewriter.bind(result, bits::join(&bytes, ty));
            }
            Stmt::Store { ref place, value } if is_split(old, place.memory) => {
                let (place, value) = (rewriter.place(place), rewriter.value(value));
                let places = bits::subdivide(b, &place, value.scalar().bytes());
                for (place, byte) in places.zip(bits::split(value, Scalar::U8)) {
                    b.store(place, byte);
                }
            }
            _ if old[id].updates().is_some_and(|memory| is_split(old, memory)) => {
                let error = Error::new("an atomic on a private array of mixed types cannot be split into bytes");
                b.fail(error.with_help("run `atomics` first"));
            }
            _ => rewriter.copy(id),
        }
    }
}
