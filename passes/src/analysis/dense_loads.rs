//! The loads that could be one wide load.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sylvite_ir::{Kernel, MemoryId, Space, Stmt, StmtId};

use super::sums::Sums;

/// The widest load that HLSL has.
const MAX_BYTES: u32 = 16;

/// Two or more loads, all in one region, of consecutive elements of a buffer that the kernel never writes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DenseLoads {
    /// The buffer.
    pub memory: MemoryId,
    /// The loads, lowest element first. They cover 16 bytes at most.
    pub loads: Vec<StmtId>,
}

/// The groups of adjacent loads in a kernel without vectors or predicates. No load is in two.
pub fn dense_loads(kernel: &Kernel) -> Vec<DenseLoads> {
    let written = kernel.written_memories();
    let (sums, mut groups) = (Sums::of(kernel), Vec::new());
    for region in kernel.regions() {
        let mut by_base: IndexMap<_, Vec<(i64, StmtId)>, FxBuildHasher> = IndexMap::default();
        for &id in &region.stmts {
            if let Stmt::Load { place, .. } = &kernel[id]
                && kernel[place.memory].space == Space::Buffer
                && !written.contains(&place.memory)
            {
                let index = sums.get(place.index());
                by_base.entry((place.memory, &index.terms)).or_default().push((index.offset.into(), id));
            }
        }
        for ((memory, _), mut loads) in by_base {
            loads.sort_by_key(|&(offset, _)| offset);
            let most = MAX_BYTES / kernel[memory].host.bytes().min(4);
            let runs = loads.chunk_by(|a, b| a.0 + 1 == b.0).flat_map(|run| run.chunks(most as usize));
            let runs = runs.filter(|run| run.len() > 1);
            groups.extend(runs.map(|run| DenseLoads { memory, loads: run.iter().map(|&(_, id)| id).collect() }));
        }
    }
    groups
}
