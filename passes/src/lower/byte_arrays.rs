use sylvite_ir::{Error, Kernel, MemoryId, Result, Rewrite, Rewriter, Scalar, Space, Stmt, StmtId};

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
    after: [Vectors], removes: [MixedArrays], only_for: [MixedArrays], introduces: [Int8, Int16, Int64, BoolArithmetic]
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
        let split = old[id].place().filter(|place| is_split(old, place.memory));
        let (Some(place), Some(value)) = (split, old[id].accessed()) else { return rewriter.copy(id) };
        let (place, ty) = (rewriter.place(place), old.ty(value).scalar);
        let places = bits::subdivide(b, &place, ty.bytes());
        match old[id] {
            Stmt::Load { .. } => {
                let bytes: Vec<_> = places.map(|place| b.load(place, Scalar::U8)).collect();
                rewriter.bind(value, bits::join(&bytes, ty));
            }
            Stmt::Store { .. } => {
                places
                    .zip(bits::split(rewriter.value(value), Scalar::U8))
                    .for_each(|(place, byte)| b.store(place, byte));
            }
            _ => b.fail(
                Error::new(format!(
                    "`{}` holds mixed types, so it cannot be updated atomically",
                    old[place.memory].name
                ))
                .with_help("give the Func its own buffer with compute_root"),
            ),
        }
    }
}
