//! Choosing the buffers that get a word view.

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Memory, MemoryId, Space, WordView};

use crate::analysis::{DenseLoads, varying_memories};

/// What a kernel's constant buffers may hold together.
const CONSTANT_BYTES: u64 = 64 << 10;
/// How many constant buffers there are, besides the one for scalars.
const CONSTANT_REGISTERS: usize = 13;
/// A constant buffer is made of rows of this size.
const ROW_BYTES: u64 = 16;
/// A typed view unpacks narrow elements for nothing. A raw one is better only if one load in this many is in a run,
/// and only runs of that length count.
const NARROW_RUN: usize = 3;

/// The view for each buffer that should have one and has none yet.
pub fn word_views(kernel: &Kernel, runs: &[DenseLoads]) -> FxHashMap<MemoryId, WordView> {
    let mut views = FxHashMap::default();
    for memory in read_densely(kernel, runs) {
        views.insert(memory, WordView::Raw);
    }
    for memory in constant_buffers(kernel) {
        views.insert(memory, WordView::Constant);
    }
    views.retain(|&memory, _| kernel[memory].words.is_none() && !kernel[memory].needs_typed_view());
    views
}

/// The buffers that have no view yet. Atomics and 64-bit elements have been lowered for the views that they have.
pub fn buffers_that_can_be_typed(kernel: &Kernel) -> Vec<MemoryId> {
    let updated = kernel.updated_memories();
    let has_no_view = |memory: &Memory| memory.words.is_none() && !memory.needs_typed_view();
    let buffers = kernel.memories().filter(|(id, memory)| {
        memory.space == Space::Buffer && has_no_view(memory) && memory.host.bits() <= 32 && !updated.contains(id)
    });
    buffers.map(|(id, _)| id).collect()
}

/// The buffers for which wide loads pay.
fn read_densely(kernel: &Kernel, runs: &[DenseLoads]) -> Vec<MemoryId> {
    let is_narrow = |memory: MemoryId| kernel[memory].host.bits() < 32;
    let mut loads_in_runs: FxHashMap<MemoryId, usize> = FxHashMap::default();
    for run in runs {
        if !is_narrow(run.memory) || run.loads.len() >= NARROW_RUN {
            *loads_in_runs.entry(run.memory).or_default() += run.loads.len();
        }
    }
    let mut all_loads: FxHashMap<MemoryId, usize> = FxHashMap::default();
    for memory in kernel.stmts().filter_map(|(_, stmt)| stmt.reads()) {
        *all_loads.entry(memory).or_default() += 1;
    }
    loads_in_runs.retain(|&memory, in_runs| !is_narrow(memory) || *in_runs * NARROW_RUN >= all_loads[&memory]);
    loads_in_runs.into_keys().collect()
}

/// The buffers of known size that a whole block reads in step, smallest first, as many as fit.
fn constant_buffers(kernel: &Kernel) -> Vec<MemoryId> {
    let varying = varying_memories(kernel);
    let mut candidates = Vec::new();
    for (id, memory) in kernel.memories() {
        let is_constant = memory.words == Some(WordView::Constant);
        if let Some(bytes) = memory.fixed_bytes()
            && memory.space == Space::Buffer
            && (is_constant || !varying.contains(&id))
        {
            // Those that are constant buffers already take their room first.
            candidates.push((!is_constant, bytes.next_multiple_of(ROW_BYTES), id));
        }
    }
    candidates.sort();

    let (mut chosen, mut total_bytes) = (Vec::new(), 0);
    for (_, bytes, id) in candidates.into_iter().take(CONSTANT_REGISTERS) {
        total_bytes += bytes;
        if total_bytes > CONSTANT_BYTES {
            break;
        }
        chosen.push(id);
    }
    chosen
}
