use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Memory, MemoryId, Place, Region, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId, Value};

use crate::analysis::{
    Access, Address, Aliasing, Effects, FactsInScope, IndexRange, UniformityInfo, accesses, index_ranges,
};
use crate::transform::StmtRewrite;
use crate::{Context, pass};

/// A load is compared with this many of the stores before it, so that the search stays linear.
const MAX_STORES_BETWEEN: usize = 512;

pass! {
    /// Keeps in a register what a thread passes to itself through shared memory.
    ///
    /// Halide gives every stage of a block a shared array, even where each thread reads back only what it wrote. Such a
    /// load gets its value from a private array, for `promote-arrays` to turn into a value. A store that no load
    /// reads any more is removed. Later, `barriers` removes its barrier and `shrink-shared` its memory.
    ///
    /// ```text
    /// if x < 14 { gray[x] = a + b }
    /// barrier(shared)
    /// if x < 14 { out[x] = gray[x] * 2 }
    /// ```
    /// becomes
    /// ```text
    /// if x < 14 { own[0] = a + b }
    /// barrier(shared)
    /// if x < 14 { out[x] = own[0] * 2 }
    /// ```
    pub struct PromoteShared = "promote-shared", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let arrays = plain_shared_arrays(kernel);
    if arrays.is_empty() {
        context.remarks().idle("the kernel has no shared array with only plain loads and stores");
        return Ok(None);
    }
    let ranges = index_ranges(kernel, |memory| arrays.contains(&memory));
    let analyses = Analyses {
        kernel,
        aliasing: Aliasing::of(kernel, context.options()),
        facts: FactsInScope::of(kernel),
        uniformity: UniformityInfo::of(kernel),
        ranges: &ranges,
    };
    let mut promotion = Promotion::default();
    for region in kernel.regions() {
        if region.stmts.iter().any(|&id| matches!(kernel[id], Stmt::Barrier(_))) {
            let mut search = Search { analyses: &analyses, phase: 0, stores: Vec::new(), guards: Vec::new() };
            search.visit(region, &mut promotion.sources);
        }
    }
    let mut liveness = Liveness { kernel, ranges: &ranges, sources: &promotion.sources, dead: FxHashSet::default() };
    liveness.visit(kernel.body(), &mut LiveRanges::default());
    promotion.dead_stores = liveness.dead;
    if promotion.sources.is_empty() && promotion.dead_stores.is_empty() {
        context.remarks().missed(kernel.span, "not promoted: no thread is sure to read back only what it wrote");
        return Ok(None);
    }
    for (load, _) in kernel.stmts().filter(|(id, _)| promotion.sources.contains_key(id)) {
        context.remarks().applied(kernel.stmt_span(load), "the thread reads its own store from a register");
    }
    for (store, _) in kernel.stmts().filter(|(id, _)| promotion.dead_stores.contains(id)) {
        context.remarks().applied(kernel.stmt_span(store), "store removed: nothing reads it from shared memory");
    }
    context.count("loads from registers", promotion.sources.len() as u64);
    context.count("stores removed", promotion.dead_stores.len() as u64);
    promotion.kept_stores = promotion.sources.values().copied().collect();
    promotion.apply(kernel).map(Some)
}

/// The shared arrays of one type that have only plain loads and stores.
pub(super) fn plain_shared_arrays(kernel: &Kernel) -> FxHashSet<MemoryId> {
    let shared = kernel.memories().filter(|(_, memory)| memory.space == Space::Shared && memory.counts_elements());
    let mut arrays: FxHashSet<MemoryId> = shared.map(|(id, _)| id).collect();
    if !arrays.is_empty() {
        for access in accesses(kernel, &kernel.body().stmts).filter(|access| access.is_atomic) {
            arrays.remove(&access.place.memory);
        }
    }
    arrays
}

struct Analyses<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    facts: FactsInScope<'k>,
    uniformity: UniformityInfo,
    /// Of the accesses to plain shared arrays.
    ranges: &'k FxHashMap<StmtId, IndexRange>,
}

/// A condition, and which way it went.
type Guard = (Value, bool);

struct Store {
    stmt: StmtId,
    address: Address,
    /// How many barriers came before it. `None` inside a statement that has barriers of its own.
    phase: Option<u32>,
    /// The conditions under which it ran. `None` in a loop, where it may run at many addresses.
    guards: Option<Vec<Guard>>,
}

/// A walk through one region that has barriers, and the branches in it.
struct Search<'s, 'k> {
    analyses: &'s Analyses<'k>,
    phase: u32,
    stores: Vec<Store>,
    guards: Vec<Guard>,
}

impl Search<'_, '_> {
    /// Notes in `sources`, for each load that reads back its thread's own store, which store that is.
    fn visit(&mut self, region: &Region, sources: &mut FxHashMap<StmtId, StmtId>) {
        let kernel = self.analyses.kernel;
        for &id in &region.stmts {
            let synchronises = Effects::of_stmt(kernel, id).synchronises();
            match &kernel[id] {
                _ if synchronises => {
                    self.note_stores(id, None, None);
                    self.phase += 1;
                }
                Stmt::If { condition, then, otherwise, .. } => {
                    for (arm, holds) in [(then, true), (otherwise, false)] {
                        self.guards.push((*condition, holds));
                        self.visit(arm, sources);
                        self.guards.pop();
                    }
                }
                Stmt::Load { .. } => sources.extend(self.source_of(id).map(|store| (id, store))),
                Stmt::Store { .. } => self.note_stores(id, Some(self.phase), Some(self.guards.clone())),
                _ => self.note_stores(id, Some(self.phase), None),
            }
        }
    }

    fn note_stores(&mut self, id: StmtId, phase: Option<u32>, guards: Option<Vec<Guard>>) {
        let Analyses { kernel, aliasing, ranges, .. } = self.analyses;
        for store in accesses(kernel, &[id]).filter(|access| access.writes && ranges.contains_key(&access.stmt)) {
            let address = aliasing.address(store.place).expect("a plain array has whole elements");
            self.stores.push(Store { stmt: store.stmt, address, phase, guards: guards.clone() });
        }
    }

    fn source_of(&self, load: StmtId) -> Option<StmtId> {
        let Analyses { kernel, aliasing, facts, uniformity, ranges } = self.analyses;
        let range = *ranges.get(&load)?;
        let address = aliasing.address(kernel[load].place()?)?;
        let recent = &self.stores[self.stores.len().saturating_sub(MAX_STORES_BETWEEN)..];
        let position = recent.iter().rposition(|store| store.address == address)?;
        let (source, later_stores) = (&recent[position], &recent[position + 1..]);

        let mut facts_here = facts.at(load);
        let mut holds_here = |guard: &Guard| self.guards.contains(guard) || facts_here.decide(guard.0) == Some(guard.1);
        let has_run = source.guards.as_ref()?.iter().all(&mut holds_here);

        let leaves_element_alone = |other: &Store| {
            let is_elsewhere = other.address.memory != address.memory || !ranges[&other.stmt].overlaps(range);
            // In the phase of the store or of the load, another thread that changed the element would race with this.
            let is_up_to_this_thread = other.phase == source.phase || other.phase == Some(self.phase);
            is_elsewhere || (is_up_to_this_thread && other.address.index.never_equals(&address.index))
        };
        // A thread's own copy of the element may look less uniform than the element does.
        let steers_barrier = uniformity.stmt_steers_barrier(load);
        (has_run && !steers_barrier && later_stores.iter().all(leaves_element_alone)).then_some(source.stmt)
    }
}

/// For each array, the ranges that later loads may read. They are in order and do not overlap.
#[derive(Clone, Default)]
struct LiveRanges(FxHashMap<MemoryId, Vec<IndexRange>>);

impl LiveRanges {
    fn add(&mut self, memory: MemoryId, range: IndexRange) {
        let ranges = self.0.entry(memory).or_default();
        let first = ranges.partition_point(|other| other.highest < range.lowest);
        let end = ranges.partition_point(|other| other.lowest <= range.highest);
        let merged = ranges.drain(first..end).fold(range, IndexRange::hull);
        ranges.insert(first, merged);
    }

    fn overlaps(&self, memory: MemoryId, range: IndexRange) -> bool {
        let Some(ranges) = self.0.get(&memory) else { return false };
        let first = ranges.partition_point(|other| other.highest < range.lowest);
        ranges.get(first).is_some_and(|other| other.overlaps(range))
    }
}

/// A walk backwards that finds the stores which no remaining load comes after.
struct Liveness<'l> {
    kernel: &'l Kernel,
    ranges: &'l FxHashMap<StmtId, IndexRange>,
    sources: &'l FxHashMap<StmtId, StmtId>,
    dead: FxHashSet<StmtId>,
}

impl Liveness<'_> {
    fn visit(&mut self, region: &Region, live: &mut LiveRanges) {
        for &id in region.stmts.iter().rev() {
            let stmt = &self.kernel[id];
            if let Stmt::If { then, otherwise, .. } = stmt {
                // A load in one arm cannot see a store in the other: no barrier can come between them.
                self.visit(otherwise, &mut live.clone());
                self.visit(then, live);
                self.add_loads(&otherwise.stmts, live);
            } else if let Some(access) = Access::of(self.kernel, id).filter(|access| access.writes) {
                if self.ranges.get(&id).is_some_and(|&range| !live.overlaps(access.place.memory, range)) {
                    self.dead.insert(id);
                }
            } else {
                // In a loop, every load may come after every store.
                self.add_loads(&[id], live);
                for inner in stmt.regions() {
                    self.visit(inner, live);
                }
            }
        }
    }

    fn add_loads(&self, stmts: &[StmtId], live: &mut LiveRanges) {
        for load in accesses(self.kernel, stmts).filter(|access| access.reads) {
            if let Some(&range) = self.ranges.get(&load.stmt)
                && !self.sources.contains_key(&load.stmt)
            {
                live.add(load.place.memory, range);
            }
        }
    }
}

#[derive(Default)]
struct Promotion {
    /// The store that each promoted load reads.
    sources: FxHashMap<StmtId, StmtId>,
    /// The stores among those, whose values are kept.
    kept_stores: FxHashSet<StmtId>,
    dead_stores: FxHashSet<StmtId>,
    /// The private element of each kept store that has been rewritten.
    registers: FxHashMap<StmtId, Place>,
}

impl StmtRewrite for Promotion {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (old, builder) = (rewriter.old, rewriter.new);
        match (&old[id], self.sources.get(&id)) {
            (&Stmt::Load { result, .. }, Some(store)) => {
                return rewriter.bind(result, builder.load(self.registers[store].clone(), old.ty(result).scalar));
            }
            (Stmt::Store { place, value }, _) if self.kept_stores.contains(&id) => {
                let array = Memory::new("own", Space::Private, old[place.memory].element, Size::Fixed(1));
                let register = Place::new(builder.add_memory(array), builder.int(Scalar::I32, 0));
                builder.store(register.clone(), rewriter.value(*value));
                self.registers.insert(id, register);
            }
            _ => {}
        }
        if !self.dead_stores.contains(&id) {
            self.copy(rewriter, id);
        }
    }
}
