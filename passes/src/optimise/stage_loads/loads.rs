//! Step 1: the loads that a tile might serve, and the counters that their indices vary with.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Axis, Kernel, Loop, MemoryId, Node, Op, Region, Scalar, Space, Stmt, StmtId, Value, ValueMap};

use crate::analysis::{Aliasing, Facts, FactsInScope, UniformityInfo, integer_range, threads_in_block};
use crate::transform::trip_count;
use crate::{Options, Tuning};

/// Thread ids, loop indices and bounded values.
pub type Counters = SmallVec<[Value; 4]>;

/// The values that a counter takes: `count` of them, from `start`.
#[derive(Clone, Copy)]
pub struct CounterRange {
    pub counter: Value,
    pub start: i32,
    pub count: u32,
}

/// A load whose index a fill can compute.
#[derive(Clone)]
pub struct Candidate {
    pub stmt: StmtId,
    /// The statement of the searched region that is the load or holds it.
    pub outermost_stmt: StmtId,
    pub buffer: MemoryId,
    pub index: Value,
    /// The counters that the index varies with.
    pub ranges: SmallVec<[CounterRange; 4]>,
    /// How many times the block runs it.
    pub executions: u64,
    /// Whether it is sure to run for every combination of its counters' values.
    pub is_certain: bool,
}

/// The counters' ranges at some place, and how many times the block gets there.
#[derive(Clone)]
struct IterationDomain {
    ranges: Vec<CounterRange>,
    executions: u64,
    is_certain: bool,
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
    /// Whether every buffer is bound as a typed view, which is slower than the others.
    pub has_typed_views: bool,
    thread_ranges: Vec<CounterRange>,
    bounded_values: FxHashMap<Value, CounterRange>,
    formulas: ValueMap<Option<Formula>>,
    facts: FactsInScope<'k>,
}

impl<'k> LoadFinder<'k> {
    /// `None` if the host chooses the number of threads, or Direct3D cannot launch that many.
    pub fn of(kernel: &'k Kernel, options: &'k Options) -> Option<LoadFinder<'k>> {
        let thread_count = threads_in_block(kernel).filter(|&count| count > 0 && !kernel.grid.never_fits())?;
        let mut thread_ranges = Vec::new();
        for axis in Axis::ALL {
            if let Some(counter) = kernel.values().find(|&value| kernel[value] == Node::ThreadId(axis)) {
                thread_ranges.push(CounterRange { counter, start: 0, count: kernel.grid.group_extent(axis)? });
            }
        }
        let mut finder = LoadFinder {
            kernel,
            tuning: &options.tuning,
            aliasing: Aliasing::of(kernel, options),
            uniformity: UniformityInfo::of(kernel),
            thread_count,
            has_typed_views: options.has_typed_views(),
            thread_ranges,
            bounded_values: FxHashMap::default(),
            formulas: kernel.derive(|_, _| None),
            facts: FactsInScope::of(kernel),
        };
        finder.find_formulas();
        Some(finder)
    }

    /// Whether a fill may load elements that the kernel itself would not.
    pub fn may_speculate(&self) -> bool {
        self.tuning.stage_speculate() != 0
    }

    /// The thread ids, loop indices and bounded values that a value is computed from, whether or not they are counters of
    /// some tile. `None` if a fill could not compute the value.
    pub fn possible_counters(&self, value: Value) -> Option<&[Value]> {
        self.formulas[value].as_ref().map(|formula| &formula.counters[..])
    }

    /// The range of a loop with constant bounds that runs at all.
    pub fn range_of(&self, for_loop: &Loop) -> Option<CounterRange> {
        let count = trip_count(self.kernel, for_loop).filter(|&count| count > 0)?;
        Some(CounterRange { counter: for_loop.index, start: self.kernel.as_int(for_loop.start)? as i32, count })
    }

    /// The candidates in statements that all threads run. If those are the body of a loop, `chunk` may give a range
    /// of its index, which then is a counter too.
    pub fn candidates(&self, stmts: &[StmtId], chunk: Option<CounterRange>) -> Vec<Candidate> {
        let ranges = self.thread_ranges.clone();
        let mut domain = IterationDomain { ranges, executions: self.thread_count.into(), is_certain: true };
        if let Some(range) = chunk {
            domain.add_loop(range);
        }
        let mut loads = Vec::new();
        for &id in stmts {
            self.collect(id, id, &domain, &mut loads);
        }
        loads
    }

    fn collect(&self, id: StmtId, outermost_stmt: StmtId, domain: &IterationDomain, loads: &mut Vec<Candidate>) {
        let (region, inner_domain) = match &self.kernel[id] {
            Stmt::Load { place, atomic: false, .. } if self.can_stage(place.memory) => {
                let (buffer, index) = (place.memory, place.index());
                let Some(counters) = self.possible_counters(index) else { return };
                let mut ranges = SmallVec::from_slice(&domain.ranges);
                ranges.retain(|range: &mut CounterRange| counters.contains(&range.counter));
                let run_through = ranges.len();
                ranges.extend(counters.iter().filter_map(|counter| self.bounded_values.get(counter).copied()));
                let is_certain = domain.is_certain && ranges.len() == run_through;
                let executions = domain.executions;
                return loads.push(Candidate {
                    stmt: id,
                    outermost_stmt,
                    buffer,
                    index,
                    ranges,
                    executions,
                    is_certain,
                });
            }
            Stmt::For(for_loop) => {
                let Some(range) = self.range_of(for_loop) else { return };
                let mut inner_domain = domain.clone();
                inner_domain.add_loop(range);
                (&for_loop.body, inner_domain)
            }
            Stmt::If { condition, then, otherwise, .. } => {
                // Most threads pass a test that has no second arm, such as the one for the end of an image.
                let is_guard = otherwise.stmts.is_empty() && !self.uniformity.is_block_uniform(*condition);
                match self.threads_that_pass(id, *condition, then, domain) {
                    Some(inner_domain) => (then, inner_domain),
                    None if is_guard && self.may_speculate() && !self.uniformity.depends_on_memory(*condition) => {
                        (then, IterationDomain { is_certain: false, ..domain.clone() })
                    }
                    None => return,
                }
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
        let has_plain_words = memory.counts_elements() && memory.element.bits() <= 32 && memory.element != Scalar::Bool;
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
        if !self.possible_counters(condition)?.iter().any(|&counter| is_thread_id(counter)) {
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

/// Finding the formulas.
impl LoadFinder<'_> {
    fn find_formulas(&mut self) {
        let kernel = self.kernel;
        let mut loop_indices = FxHashSet::default();
        for (_, stmt) in kernel.stmts() {
            if let Stmt::For(for_loop) = stmt {
                loop_indices.insert(for_loop.index);
            }
        }
        for value in kernel.values() {
            let as_counter = || Some(Formula { counters: smallvec![value], depth: 0 });
            if matches!(kernel[value], Node::ThreadId(_)) || loop_indices.contains(&value) {
                self.formulas[value] = as_counter();
                continue;
            }
            self.formulas[value] = self.formula_from_operands(value);
            if let Some(range) = self.as_bounded_value(value) {
                self.bounded_values.insert(value, range);
                self.formulas[value] = as_counter();
            }
        }
    }

    /// Leaves out the values that have too many counters or are too deep, which keeps the later steps linear and shallow.
    fn formula_from_operands(&self, value: Value) -> Option<Formula> {
        if self.kernel[value] == Node::Var {
            return None;
        }
        let mut formula = Formula { counters: Counters::new(), depth: 0 };
        for &operand in self.kernel[value].operands() {
            let operand = self.formulas[operand].as_ref()?;
            formula.depth = formula.depth.max(operand.depth + 1);
            for counter in &operand.counters {
                if !formula.counters.contains(counter) {
                    formula.counters.push(*counter);
                }
            }
        }
        let has_few_counters = formula.counters.len() <= self.tuning.stage_max_counters() as usize;
        (has_few_counters && formula.depth <= self.tuning.stage_max_depth()).then_some(formula)
    }

    /// The range of a value that is better taken as a counter of its own than as a formula: it depends on data, or it
    /// takes fewer values than what it is computed from.
    fn as_bounded_value(&self, value: Value) -> Option<CounterRange> {
        // An affine form looks through these, so they would hide their operands from it.
        let is_ring_operation = self.aliasing.forms().looks_through(value);
        let is_word = [Scalar::I32.into(), Scalar::U32.into()].contains(&self.kernel.ty(value));
        let counters = self.possible_counters(value);
        if !self.may_speculate() || !is_word || is_ring_operation || counters.is_some_and(<[Value]>::is_empty) {
            return None;
        }
        let range_of = |value: Value| integer_range(self.kernel, &self.facts, value);
        let count_of = |value: Value| range_of(value).end() - range_of(value).start() + 1;
        let mut most_values = i128::from(self.tuning.stage_max_words());
        if let Some(counters) = counters {
            let combinations = counters.iter().map(|&counter| count_of(counter)).fold(1, i128::saturating_mul);
            let is_thread_id_alone = matches!(counters, &[only] if matches!(self.kernel[only], Node::ThreadId(_)));
            most_values = most_values.min(match self.kernel.op(value) {
                // The start of a thread's last, shifted tile is a little sparse, as in `min(y * 3, 17)`.
                Some((Op::Min, _)) if is_thread_id_alone => combinations.saturating_mul(4),
                // Quotients of different dividends can then share a tile.
                Some((Op::Shr | Op::Div, _)) => combinations,
                _ => combinations - 1,
            });
        }
        let start = i32::try_from(*range_of(value).start()).ok()?;
        (count_of(value) <= most_values).then(|| CounterRange { counter: value, start, count: count_of(value) as u32 })
    }
}
