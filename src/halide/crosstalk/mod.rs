//! Refuses a schedule in which a thread reads what only another thread's registers hold.
//!
//! A Func in `Register` or `Stack` storage may be stored outside the thread loops, as the sums of a matrix product often
//! are. Each thread still gets a copy of its own (or each row, with `gpu_lanes`), so it must read only what it wrote:
//!
//! ```text
//! allocate f[int32 * 9] in Register
//! gpu_thread (x, 0, 9) {
//!   f[x] = src[x]
//!   if (x < 8) { out[x] = f[x] + f[x + 1] }
//! }
//! ```
//!
//! The check looks for a witness, by listing the elements that each thread accesses: here thread 0 reads element 1,
//! which thread 1 writes and thread 0 does not. Only a witness refuses a kernel, so the check gives up on whatever it
//! cannot list: indices that come from data, or that differ by what only the launch knows, or too many of them.

mod listing;
mod sources;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::limits::MAX_THREADS;
use sylvite_ir::{Axis, Error, Kernel, Result, Span, StmtId};

use self::listing::{Access, Lister, Thread, accesses_by_memory};
use super::scalar_form::scalarized;

/// An allocation that Halide declares once for several threads, though each has a copy.
pub(super) struct CopiedAllocation {
    pub name: String,
    /// The span of its memory, which unlike the name is unique.
    pub span: Span,
    /// The axes along which the copies lie.
    pub outer_axes: Vec<Axis>,
}

pub(super) fn check(kernel: &Kernel, allocations: &[CopiedAllocation]) -> Result<()> {
    if allocations.is_empty() {
        return Ok(());
    }
    let kernel = &scalarized(kernel)?;
    let accesses = accesses_by_memory(kernel);
    let mut lister = Lister::new(kernel);
    for allocation in allocations {
        let Some((memory, _)) = kernel.memories().find(|(_, memory)| memory.span == allocation.span) else { continue };
        if let Some(witness) = find_witness(kernel, &mut lister, &accesses[&memory], &allocation.outer_axes) {
            return Err(refusal(&allocation.name, &witness).at(kernel.stmt_span(witness.load)));
        }
    }
    Ok(())
}

struct Witness {
    load: StmtId,
    reader: Thread,
    writer: Thread,
}

fn find_witness(kernel: &Kernel, lister: &mut Lister, accesses: &[Access], outer_axes: &[Axis]) -> Option<Witness> {
    let (stores, mut loads): (Vec<&Access>, Vec<&Access>) = accesses.iter().partition(|access| access.is_store);
    // Terms that only the launch knows do no harm where every index has the same.
    let launch_part = lister.launch_part(stores.first()?);
    if stores.iter().any(|store| lister.launch_part(store) != launch_part) {
        return None;
    }
    loads.retain(|load| lister.launch_part(load) == launch_part);
    let threads = threads_of_a_block(kernel)?;
    let copy_of = |thread: Thread| -> Vec<u32> { outer_axes.iter().map(|&axis| thread[axis as usize]).collect() };

    let mut first_writers: FxHashMap<i32, Thread> = FxHashMap::default();
    let mut written_in_copy: BTreeMap<Vec<u32>, FxHashSet<i32>> = BTreeMap::new();
    for &thread in &threads {
        let written = written_in_copy.entry(copy_of(thread)).or_default();
        for store in &stores {
            for element in lister.may_write(store, thread)? {
                first_writers.entry(element).or_insert(thread);
                written.insert(element);
            }
        }
    }

    for &reader in &threads {
        let written = &written_in_copy[&copy_of(reader)];
        let is_foreign = |element: i32| first_writers.contains_key(&element) && !written.contains(&element);
        for load in &loads {
            if let Some(element) = lister.find_use(load, reader, &is_foreign) {
                return Some(Witness { load: load.stmt, reader, writer: first_writers[&element] });
            }
        }
    }
    None
}

/// `None` unless their number is a constant within Direct3D's limit.
fn threads_of_a_block(kernel: &Kernel) -> Option<Vec<Thread>> {
    let [width, height, depth] = &kernel.grid.threads;
    let (width, height, depth) = (width.fixed()?, height.fixed()?, depth.fixed()?);
    let count = width.saturating_mul(height).saturating_mul(depth);
    let thread_at = |rank: u32| [rank % width, rank / width % height, rank / width / height];
    (count <= MAX_THREADS).then(|| (0..count).map(thread_at).collect())
}

fn refusal(allocation: &str, witness: &Witness) -> Error {
    // Halide numbers the allocations that it moves, as in `blur.0`.
    let func = match allocation.rsplit_once('.') {
        Some((func, number)) if number.parse::<u32>().is_ok() => func,
        _ => allocation,
    };
    let describe = |[x, y, z]: Thread| format!("thread ({x}, {y}, {z})");
    let (reader, writer) = (describe(witness.reader), describe(witness.writer));
    Error::new(format!("`{func}` is in each thread's own registers, but {reader} reads an element that {writer} wrote"))
        .with_help(format!("store `{func}` in MemoryType::GPUShared, or compute it inside the thread loops"))
}
