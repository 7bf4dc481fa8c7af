use std::cell::RefCell;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Memory, MemoryId, Place, Result, Rewrite, Rewriter, Scalar, Size, Space, StmtId, Value};

use super::fields::Field;
use crate::feature::{has_dynamic_size, has_shared_atomics};
use crate::{Capability, Context, MAX_SHARED_BYTES, pass};

/// A longer array is too large in any case, and its size in bytes must not wrap round to a small one.
const LONGEST: u32 = 1 << 24;

pass! {
    /// Lays shared arrays out in 32-bit words, where their own type will not do.
    ///
    /// An element normally has a word to itself. Narrow elements are packed when the block would otherwise pass 32 KiB,
    /// largest array first, and in an array of mixed types. If any size is dynamic, all arrays are packed into one pool,
    /// because the runtime tells a shader only their total. A packed store is two atomics, one to clear its bits and
    /// one to set them, so it cannot disturb its neighbours, or a thread that stored the same value.
    ///
    /// ```text
    /// shared s: u16[n]
    /// let v = s[i]
    /// ```
    /// becomes
    /// ```text
    /// shared pool: u32[(n * 2 + 3) >> 2]
    /// let v = u16(atomic pool[i >> 1] >> u32((i & 1) * 16))
    /// ```
    pub struct SharedWords = "shared-words", run,
    after: [Vectors, Predicates, IrregularAtomics, WideAtomics, Int64Atomics], removes: [SharedLayout, SharedHalves],
    introduces: [Int8, Int16, Int64, BoolArithmetic]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let is_pooled = has_dynamic_size(kernel);
    let mut changes = pack_what_must_be(kernel, context.options().target().has(Capability::SixteenBitTypes));
    if is_pooled {
        changes.retain(|&(id, _)| kernel[id].extra);
        changes.extend(pool_everything(kernel));
    }
    if changes.is_empty() {
        return Ok(None);
    }
    // Widest first, each array in a pool is aligned without padding, which the runtime's total has no room for.
    let alignment = |memory: &Memory| if memory.mixed { 8 } else { memory.element.bytes() };
    changes.sort_by_key(|&(id, _)| (kernel[id].extra, Reverse(alignment(&kernel[id]))));
    kernel.rewrite(&Relayout { changes, is_pooled, homes: RefCell::default() }).map(Some)
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// The elements lie end to end.
    Packed,
    /// Each element starts a word.
    Loose,
}

/// The shared arrays, each with the bytes that it takes if it is left as it is, largest first.
fn arrays_by_size(kernel: &Kernel, has_halves: bool) -> Vec<(MemoryId, &Memory, u64)> {
    let updated = kernel.updated_memories();
    let mut arrays = Vec::new();
    for (id, memory) in kernel.memories().filter(|(_, memory)| memory.space == Space::Shared) {
        let stays_narrow = memory.mixed || (memory.element.bits() == 16 && has_halves && !updated.contains(&id));
        let growth = if stays_narrow { 1 } else { 4u32.div_ceil(memory.element.bytes()) };
        arrays.push((id, memory, memory.fixed_bytes().unwrap_or(0) * u64::from(growth)));
    }
    arrays.sort_by_key(|&(_, _, bytes)| Reverse(bytes));
    arrays
}

fn pool_everything(kernel: &Kernel) -> Vec<(MemoryId, Layout)> {
    // The runtime's total has no room for what passes have added, so that stays outside.
    let mut arrays = arrays_by_size(kernel, false);
    arrays.retain(|(_, memory, _)| !memory.extra);
    match arrays[..] {
        [(_, only, _)] if only.element == Scalar::U32 => Vec::new(),
        _ => arrays.into_iter().map(|(id, ..)| (id, Layout::Packed)).collect(),
    }
}

fn pack_what_must_be(kernel: &Kernel, has_halves: bool) -> Vec<(MemoryId, Layout)> {
    let (arrays, updated) = (arrays_by_size(kernel, has_halves), kernel.updated_memories());
    let mut total_bytes: u64 = arrays.iter().map(|&(_, _, bytes)| bytes).sum();
    let mut changes = Vec::new();
    for (id, memory, loose_bytes) in arrays {
        let packed_bytes = memory.fixed_bytes().unwrap_or(0).next_multiple_of(4);
        let saving = loose_bytes.saturating_sub(packed_bytes);
        if memory.mixed || (total_bytes > MAX_SHARED_BYTES && saving > 0) {
            total_bytes -= saving;
            changes.push((id, Layout::Packed));
        } else if updated.contains(&id) && !has_shared_atomics(memory.element) {
            changes.push((id, Layout::Loose));
        }
    }
    changes
}

struct Relayout {
    changes: Vec<(MemoryId, Layout)>,
    /// Whether all of them but the extra ones, which come last, go into the first.
    is_pooled: bool,
    homes: RefCell<FxHashMap<MemoryId, Home>>,
}

/// Where an array has gone.
#[derive(Clone, Copy)]
struct Home {
    words: MemoryId,
    byte_offset: Value,
    layout: Layout,
}

impl Rewrite for Relayout {
    fn begin(&self, rewriter: &Rewriter) {
        let b = rewriter.new;
        let (pool, zero) = (self.changes[0].0, b.int(Scalar::I32, 0));
        let mut end = zero;
        for &(id, layout) in &self.changes {
            let memory = &rewriter.old[id];
            let length = match memory.size {
                Size::Dynamic(length) => rewriter.value(length),
                Size::Fixed(length) => zero.like(length.min(LONGEST)),
                _ => zero,
            };
            let element_bytes = if layout == Layout::Packed { memory.element.bytes() } else { 4 };
            let bytes = length * element_bytes;
            let is_pooled = self.is_pooled && !memory.extra;
            let (words, start) = if is_pooled { (pool, end) } else { (id, zero) };
            end = start + if memory.mixed { (bytes + 3) & -4 } else { bytes };

            let word_count = (end + 3) >> 2;
            let size = match word_count.as_int() {
                Some(count) if !is_pooled => Size::Fixed(count as u32),
                _ => Size::Dynamic(word_count.value()),
            };
            b.edit_memory(words, |memory| {
                memory.retype(Scalar::U32);
                memory.size = size;
            });
            self.homes.borrow_mut().insert(id, Home { words, byte_offset: start.value(), layout });
        }
        let pooled_count = self.changes.iter().filter(|&&(id, _)| !rewriter.old[id].extra).count();
        if self.is_pooled && pooled_count > 1 {
            b.edit_memory(pool, |memory| memory.name = "pool".into());
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let stmt = &rewriter.old[id];
        let (Some(place), Some(accessed)) = (stmt.place(), stmt.accessed()) else { return rewriter.copy(id) };
        let Some(home) = self.homes.borrow().get(&place.memory).copied() else { return rewriter.copy(id) };
        let ty = rewriter.old.ty(accessed).scalar;
        let (index, byte_offset) = (rewriter.value(place.index()), rewriter.new.expr(home.byte_offset));
        let field = if home.layout == Layout::Packed && ty.bytes() < 4 {
            let elements_per_word = 4 / ty.bytes();
            let element = index + (byte_offset >> ty.bytes().ilog2());
            let shift = (element & (elements_per_word - 1)) * (8 * ty.bytes());
            Field::packed(Place::new(home.words, element >> elements_per_word.ilog2()), shift.cast(Scalar::U32), ty)
        } else {
            let word = index * ty.bytes().div_ceil(4) + (byte_offset >> 2);
            Field::whole(rewriter, Place::new(home.words, word), 1, ty)
        };
        field.access(rewriter, stmt);
    }
}
