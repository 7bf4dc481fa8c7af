//! Which values all threads agree on, and which statements they all reach.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;
use sylvite_ir::{Axis, Kernel, MemoryId, Span, StmtId, Value, ValueMap};

use super::accesses;
use super::dependence_graph::{ANY_THREAD_ID, ATOMIC_LOAD, BLOCK_ID, Graph, LOAD, MUTABLE_LOAD, Sources, THREAD_ID};
use super::effects::is_collective;

/// The widest group of threads that agree on something. The later the variant, the less uniform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Uniformity {
    /// All threads of the launch agree.
    Launch,
    /// The threads of each block agree.
    Block,
    /// Threads of one block may differ.
    Thread,
}

fn uniformity_of(sources: Sources) -> Uniformity {
    if sources & (ANY_THREAD_ID | ATOMIC_LOAD) != 0 {
        Uniformity::Thread
    } else if sources & (BLOCK_ID | MUTABLE_LOAD) != 0 {
        Uniformity::Block
    } else {
        Uniformity::Launch
    }
}

/// The [`Uniformity`] of a kernel's values and of its control flow.
///
/// ```
/// use sylvite_passes::analysis::{Uniformity, UniformityInfo};
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(out: buffer<i32>, n: i32) {
///     for b in blocks.x(?)
///     for x in threads.x(8)
///     let base = b * n
///     let chosen = if x < 4 { yield n } else { yield 0 }
///     if base < 100 { barrier(device) }
///     out[base + x] = chosen
/// }")?[0];
/// let named = |name| kernel.values().find(|&value| kernel.name_of(value) == Some(name)).unwrap();
///
/// let uniformity = UniformityInfo::of(kernel);
/// assert_eq!(uniformity.of_value(named("n")), Uniformity::Launch);
/// assert_eq!(uniformity.of_value(named("base")), Uniformity::Block);
/// // Both arms yield uniform values, but threads take different arms.
/// assert_eq!(uniformity.of_value(named("chosen")), Uniformity::Thread);
/// assert!(uniformity.steers_barrier(named("base")) && !uniformity.steers_barrier(named("chosen")));
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub struct UniformityInfo {
    graph: Graph,
    steers_barrier: OnceCell<Vec<bool>>,
}

impl UniformityInfo {
    /// Analyses a kernel.
    pub fn of(kernel: &Kernel) -> UniformityInfo {
        UniformityInfo { graph: Graph::of(kernel), steers_barrier: OnceCell::new() }
    }

    /// Which of the threads that compute a value, in the same iteration of each loop around it, get the same.
    pub fn of_value(&self, value: Value) -> Uniformity {
        uniformity_of(self.graph.sources[value.index()])
    }

    /// Which threads agree on whether, and how often, they run a statement.
    pub fn of_control(&self, stmt: StmtId) -> Uniformity {
        uniformity_of(self.control_sources(stmt))
    }

    /// Whether all the threads of a block agree on a value.
    pub fn is_block_uniform(&self, value: Value) -> bool {
        self.of_value(value) <= Uniformity::Block
    }

    /// Whether two threads whose ids differ only on this axis may disagree on a value.
    pub fn varies_along(&self, value: Value, axis: Axis) -> bool {
        self.graph.sources[value.index()] & (THREAD_ID[axis as usize] | ATOMIC_LOAD) != 0
    }

    /// Whether a value depends on what was loaded from any memory.
    pub fn depends_on_memory(&self, value: Value) -> bool {
        self.graph.sources[value.index()] & (LOAD | MUTABLE_LOAD | ATOMIC_LOAD) != 0
    }

    /// Whether a barrier may be put under this condition or bound at no further cost. Under a loaded one, some compilers
    /// want more barriers.
    pub fn can_steer_barrier(&self, value: Value) -> bool {
        self.is_block_uniform(value) && !self.depends_on_memory(value)
    }

    /// Whether a value helps to decide which threads reach some barrier. A pass must not replace such a value by one
    /// that is less uniform, even if the two are equal.
    pub fn steers_barrier(&self, value: Value) -> bool {
        self.steering_nodes()[value.index()]
    }

    /// The same for a statement: a load whose result steers a barrier, a store to a private array that does, or a
    /// branch or a loop that has a barrier inside it or whose results steer one.
    pub fn stmt_steers_barrier(&self, stmt: StmtId) -> bool {
        self.graph.stmt_nodes.get(&stmt).is_some_and(|&node| self.steering_nodes()[node])
    }

    fn steering_nodes(&self) -> &[bool] {
        self.steers_barrier.get_or_init(|| self.graph.nodes_that_reach_barriers())
    }

    fn control_sources(&self, stmt: StmtId) -> Sources {
        self.graph.controls.get(&stmt).map_or(0, |&control| self.graph.sources[control])
    }

    /// The barriers whose control depends on a thread id.
    fn divergent_barriers(&self) -> impl Iterator<Item = StmtId> + '_ {
        self.graph.nested_barriers.iter().copied().filter(|&id| self.control_sources(id) & ANY_THREAD_ID != 0)
    }
}

/// The place of a barrier whose control depends on a thread id in `after`, and did not in `before`.
///
/// No pass may make one. Even where all threads do reach it, a shader compiler cannot see that they do.
pub fn newly_divergent_barrier(before: &Kernel, after: &Kernel) -> Option<Span> {
    let nested_regions = after.body().stmts.iter().flat_map(|&id| after[id].regions());
    let mut nested = nested_regions.flat_map(|region| after.walk(region));
    if !nested.any(|(_, stmt)| is_collective(stmt)) {
        return None;
    }
    let divergent_spans = |kernel: &Kernel| -> Vec<Span> {
        UniformityInfo::of(kernel).divergent_barriers().map(|id| kernel.stmt_span(id)).collect()
    };
    let divergent_after = divergent_spans(after);
    if divergent_after.is_empty() {
        return None;
    }
    let divergent_before: FxHashSet<_> = divergent_spans(before).iter().map(|span| span.range()).collect();
    divergent_after.into_iter().find(|span| !divergent_before.contains(&span.range()))
}

/// For each value, whether all the threads of a block that compute it get the same, without relying on any memory that
/// the kernel writes.
pub fn block_uniform(kernel: &Kernel) -> ValueMap<bool> {
    let sources = UniformityInfo::of(kernel).graph.sources;
    kernel.derive(|value, _| sources[value.index()] & (ANY_THREAD_ID | MUTABLE_LOAD | ATOMIC_LOAD) == 0)
}

/// The memories that the kernel writes, or that the threads of a block may read at different places.
pub fn varying_memories(kernel: &Kernel) -> FxHashSet<MemoryId> {
    let uniform = block_uniform(kernel);
    let mut varying = FxHashSet::default();
    for access in accesses(kernel, &kernel.body().stmts) {
        let has_uniform_place = kernel[access.stmt].operands().iter().all(|&operand| uniform[operand]);
        if access.writes || !has_uniform_place {
            varying.insert(access.place.memory);
        }
    }
    varying
}
