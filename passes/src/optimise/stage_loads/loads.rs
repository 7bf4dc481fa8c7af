//! Step 1: the loads that a block is certain to make, and the counters that their indices vary with.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Axis, Kernel, Loop, MemoryId, Node, Region, Scalar, Space, Stmt, StmtId, Value, ValueMap};

use crate::analysis::{Aliasing, Facts, FactsInScope, UniformityInfo};
use crate::transform::trip_count;
use crate::{Options, Tuning};

/// Thread ids and loop indices.
pub type Counters = SmallVec<[Value; 4]>;

/// The values that a counter takes: `count` of them, from `start`.
#[derive(Clone, Copy)]
pub struct CounterRange {
    pub counter: Value,
    pub start: i32,
    pub count: u32,
}

/// A load that runs for every combination of its counters' values.
#[derive(Clone)]
pub struct CertainLoad {
    pub stmt: StmtId,
    /// The statement of the searched region that is the load or holds it.
    pub outermost_stmt: StmtId,
    pub buffer: MemoryId,
    pub index: Value,
    /// The counters that the index varies with.
    pub ranges: SmallVec<[CounterRange; 4]>,
    /// How many times the block runs it.
    pub executions: u64,
}

/// The counters' ranges at some place, and how many times the block gets there.
#[derive(Clone)]
struct IterationDomain {
    ranges: Vec<CounterRange>,
    executions: u64,
}

impl IterationDomain {
    fn add_loop(&mut self, range: CounterRange) {
        self.ranges.push(range);
        self.executions = self.executions.saturating_mul(range.count.into());
    }
}

/// A value that a fill can compute: one that needs nothing but counters, block ids and scalar arguments.
struct Formula {
    counters: Counters,
    depth: u32,
}

/// The analyses of the kernel that all steps share, and the search for loads.
pub struct LoadFinder<'k> {
    pub kernel: &'k Kernel,
    pub tuning: &'k Tuning,
    pub aliasing: Aliasing<'k>,
    pub uniformity: UniformityInfo,
    /// How many threads a block has.
    pub thread_count: u32,
    thread_ranges: Vec<CounterRange>,
    formulas: ValueMap<Option<Formula>>,
    facts: FactsInScope<'k>,
}

impl<'k> LoadFinder<'k> {
    /// `None` if the host chooses the number of threads, or Direct3D cannot launch that many.
    pub fn of(kernel: &'k Kernel, options: &'k Options) -> Option<LoadFinder<'k>> {
        let mut thread_count = 1u32;
        for thread_loop in &kernel.grid.threads {
            thread_count = thread_count.checked_mul(thread_loop.fixed()?)?;
        }
        if thread_count == 0 || kernel.grid.never_fits() {
            return None;
        }
        let mut thread_ranges = Vec::new();
        for (axis, thread_loop) in Axis::ALL.into_iter().zip(&kernel.grid.threads) {
            if let Some(counter) = kernel.values().find(|&value| kernel[value] == Node::ThreadId(axis)) {
                thread_ranges.push(CounterRange { counter, start: 0, count: thread_loop.fixed()? });
            }
        }
        Some(LoadFinder {
            kernel,
            tuning: &options.tuning,
            aliasing: Aliasing::of(kernel, options),
            uniformity: UniformityInfo::of(kernel),
            thread_count,
            thread_ranges,
            formulas: formulas(kernel, &options.tuning),
            facts: FactsInScope::of(kernel),
        })
    }

    /// The thread ids and loop indices that a value is computed from, whether or not they are counters of some tile.
    /// `None` if a fill could not compute the value.
    pub fn ids_and_indices(&self, value: Value) -> Option<&[Value]> {
        self.formulas[value].as_ref().map(|formula| &formula.counters[..])
    }

    /// The range of a loop with constant bounds that runs at all.
    pub fn range_of(&self, for_loop: &Loop) -> Option<CounterRange> {
        let count = trip_count(self.kernel, for_loop).filter(|&count| count > 0)?;
        Some(CounterRange { counter: for_loop.index, start: self.kernel.as_int(for_loop.start)? as i32, count })
    }

    /// The certain loads of a region that all threads run. If the region is the body of a loop, `chunk` may give a range
    /// of its index, which then is a counter too.
    pub fn certain_loads(&self, region: &Region, chunk: Option<CounterRange>) -> Vec<CertainLoad> {
        let mut domain = IterationDomain { ranges: self.thread_ranges.clone(), executions: self.thread_count.into() };
        if let Some(range) = chunk {
            domain.add_loop(range);
        }
        let mut loads = Vec::new();
        for &id in &region.stmts {
            self.collect(id, id, &domain, &mut loads);
        }
        loads
    }

    fn collect(&self, id: StmtId, outermost_stmt: StmtId, domain: &IterationDomain, loads: &mut Vec<CertainLoad>) {
        let (region, inner_domain) = match &self.kernel[id] {
            Stmt::Load { place, atomic: false, .. } if self.can_stage(place.memory) => {
                let (buffer, index) = (place.memory, place.index());
                let Some(counters) = self.ids_and_indices(index) else { return };
                let ranges = domain.ranges.iter().copied().filter(|range| counters.contains(&range.counter)).collect();
                let executions = domain.executions;
                return loads.push(CertainLoad { stmt: id, outermost_stmt, buffer, index, ranges, executions });
            }
            Stmt::For(for_loop) => {
                let Some(range) = self.range_of(for_loop) else { return };
                let mut inner_domain = domain.clone();
                inner_domain.add_loop(range);
                (&for_loop.body, inner_domain)
            }
            Stmt::If { condition, then, .. } => {
                let Some(inner_domain) = self.threads_that_pass(id, *condition, then, domain) else { return };
                (then, inner_domain)
            }
            _ => return,
        };
        for &inner in &region.stmts {
            self.collect(inner, outermost_stmt, &inner_domain, loads);
        }
    }

    /// Whether a memory is a buffer that stays as it is, and whose elements fit a word.
    fn can_stage(&self, id: MemoryId) -> bool {
        let memory = &self.kernel[id];
        let has_plain_words = !memory.mixed && memory.element.bits() <= 32 && memory.element != Scalar::Bool;
        memory.space == Space::Buffer && has_plain_words && self.aliasing.is_read_only(id)
    }

    /// The domain in the first arm of a branch, if its condition holds for exactly a box of thread ids. Halide leaves out
    /// the threads that a small Func does not need with tests such as `x < 12 && y < 3`.
    fn threads_that_pass(
        &self,
        branch: StmtId,
        condition: Value,
        then: &Region,
        domain: &IterationDomain,
    ) -> Option<IterationDomain> {
        let is_thread_id = |counter: Value| matches!(self.kernel[counter], Node::ThreadId(_));
        if !self.ids_and_indices(condition)?.iter().any(|&counter| is_thread_id(counter)) {
            return None;
        }
        let mut in_arm = self.facts.at(*then.stmts.first()?);
        let mut in_box = self.facts.at(branch);
        let mut narrowed = domain.clone();
        for range in narrowed.ranges.iter_mut().filter(|range| is_thread_id(range.counter)) {
            let passing = in_arm.facts(range.counter);
            let first = passing.lowest().max(range.start.into());
            let last = passing.highest().min(i128::from(range.start) + i128::from(range.count) - 1);
            let count = u32::try_from(last + 1 - first).ok().filter(|&count| count > 0)?;
            narrowed.executions = narrowed.executions / u64::from(range.count) * u64::from(count);
            *range = CounterRange { counter: range.counter, start: first as i32, count };
            in_box.assume(range.counter, Facts::unknown(Scalar::I32).between(first, last));
        }
        // No thread outside the box passes the test. It remains to show that every thread inside does.
        (in_box.decide(condition) == Some(true)).then_some(narrowed)
    }
}

/// Leaves out the values that have too many counters or are too deep, which keeps the later steps linear and shallow.
fn formulas(kernel: &Kernel, tuning: &Tuning) -> ValueMap<Option<Formula>> {
    let mut loop_indices = FxHashSet::default();
    for (_, stmt) in kernel.stmts() {
        if let Stmt::For(for_loop) = stmt {
            loop_indices.insert(for_loop.index);
        }
    }
    kernel.derive(|value, known: &ValueMap<Option<Formula>>| {
        let node = &kernel[value];
        if matches!(node, Node::ThreadId(_)) || loop_indices.contains(&value) {
            return Some(Formula { counters: smallvec![value], depth: 0 });
        }
        if *node == Node::Var {
            return None;
        }
        let mut formula = Formula { counters: Counters::new(), depth: 0 };
        for &operand in node.operands() {
            let operand = known[operand].as_ref()?;
            formula.depth = formula.depth.max(operand.depth + 1);
            for counter in &operand.counters {
                if !formula.counters.contains(counter) {
                    formula.counters.push(*counter);
                }
            }
        }
        let has_few_counters = formula.counters.len() <= tuning.stage_max_counters() as usize;
        (has_few_counters && formula.depth <= tuning.stage_max_depth()).then_some(formula)
    })
}
