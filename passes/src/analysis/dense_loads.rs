//! The loads that could be one wide load.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sylvite_ir::{Kernel, MemoryId, Space, StmtId};

use super::{Access, AffineForms, Effects, Term};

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

/// The loads whose indices differ only by constants, each with its constant.
type Neighbours<'f> = IndexMap<(MemoryId, &'f [Term]), Vec<(i64, StmtId)>, FxBuildHasher>;

/// The groups of adjacent loads in a kernel without vectors or predicates. No load is in two.
pub fn dense_loads(kernel: &Kernel) -> Vec<DenseLoads> {
    let effects = Effects::of_region(kernel, kernel.body());
    let forms = AffineForms::of(kernel);
    let mut groups = Vec::new();
    for region in kernel.regions() {
        let mut neighbours = Neighbours::default();
        for access in region.stmts.iter().filter_map(|&id| Access::of(kernel, id)) {
            let memory = access.place.memory;
            if kernel[memory].space == Space::Buffer && !effects.writes(memory) {
                let index = forms.get(access.place.index());
                neighbours.entry((memory, index.terms())).or_default().push((index.offset().into(), access.stmt));
            }
        }
        for ((memory, _), mut loads) in neighbours {
            loads.sort_by_key(|&(offset, _)| offset);
            let max_length = MAX_BYTES / kernel[memory].host.bytes().min(4);
            for consecutive in loads.chunk_by(|(offset, _), (next_offset, _)| offset + 1 == *next_offset) {
                for group in consecutive.chunks(max_length as usize).filter(|group| group.len() > 1) {
                    groups.push(DenseLoads { memory, loads: group.iter().map(|&(_, id)| id).collect() });
                }
            }
        }
    }
    groups
}
