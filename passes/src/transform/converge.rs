//! Copies a kernel so that all the threads of a block reach each barrier and each wave operation together.
//!
//! This is predication. A branch or a loop that holds such a *collective* statement, and that threads may disagree on,
//! is entered by all of them. A *guard* says which threads are really meant to be there, and the runs of ordinary
//! statements between the collective ones go under that guard. A loop runs for as long as any thread needs it to.
//!
//! ```text
//! for i in range(0, y) { A; barrier(shared); B }
//! ```
//! becomes
//! ```text
//! for step in range(0, the block's greatest y) {
//!   if step < y { A }
//!   barrier(shared)
//!   if step < y { B }
//! }
//! ```

use rustc_hash::FxHashSet;
use sylvite_ir::{
    Builder, Expr, Fence, Kernel, Loop, Memory, MemoryId, Node, Op, Place, Region, Result, Rewriter, Scalar, Size,
    Space, Stmt, StmtId, Value, ValueMap,
};

use super::thread_rank;
use crate::analysis::{AffineForms, Effects, Uniformity, UniformityInfo};

/// The fence of a barrier that protects shared memory alone.
pub const SHARED_FENCE: Fence = Fence { shared: true, device: false };

/// The kernel with no barrier or wave operation under a condition or a loop bound for which `is_divergent` holds.
///
/// ```
/// use sylvite_passes::analysis::UniformityInfo;
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(out: buffer<i32>) {
///     for x in threads.x(8)
///     if x < 4 { out[x] = 1  barrier(device)  out[x + 4] = out[3 - x] }
/// }")?[0];
/// let uniformity = UniformityInfo::of(kernel);
/// let converged = sylvite_passes::transform::converge(kernel, |value| !uniformity.is_block_uniform(value))?;
/// // A branch, the barrier, and another branch.
/// assert_eq!(converged.body().stmts.len(), 3);
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub fn converge(kernel: &Kernel, is_divergent: impl Fn(Value) -> bool) -> Result<Kernel> {
    struct Unchanged;
    impl Lowering<'_> for Unchanged {
        type Cache = ();
    }
    kernel.rewrite_body(|rewriter| emit_converged(rewriter, &is_divergent, &Unchanged))
}

/// The kernel with every barrier under control that is uniform in a block. `None` if it is so already.
pub fn converge_barriers(kernel: &Kernel) -> Result<Option<Kernel>> {
    let uniformity = UniformityInfo::of(kernel);
    let mut barriers = kernel.stmts().filter(|(_, stmt)| matches!(stmt, Stmt::Barrier(_)));
    if barriers.all(|(id, _)| uniformity.of_control(id) <= Uniformity::Block) {
        return Ok(None);
    }
    converge(kernel, |value| !uniformity.is_block_uniform(value)).map(Some)
}

/// The greatest of an `i32` over the threads of the block, or zero if that is greater. All of them must get here.
pub fn block_maximum<'b>(value: Expr<'b>, name: &str) -> Expr<'b> {
    let builder = value.builder();
    let zero = value.like(0);
    let mut cell = Memory::new(name, Space::Shared, Scalar::I32, Size::Fixed(1));
    cell.extra = true;
    let place = Place::new(builder.add_memory(cell), zero);
    // Inside a loop, other threads may still be reading the last result.
    builder.barrier(SHARED_FENCE);
    builder.when(thread_rank(builder).eq(0), || builder.store(place.clone(), zero));
    builder.barrier(SHARED_FENCE);
    builder.when(value.gt(0), || builder.atomic(Op::Max, place.clone(), value));
    builder.barrier(SHARED_FENCE);
    builder.load(place, Scalar::I32)
}

/// For each value, whether it comes from what some load, branch or loop gives. A thread that a guard has left out has
/// not run those statements, so it has the wrong value even if the others agree.
pub(crate) fn needs_results(kernel: &Kernel) -> ValueMap<bool> {
    let mut loop_bounds = kernel.value_map(None);
    for (_, stmt) in kernel.stmts() {
        if let Stmt::For(for_loop) = stmt {
            loop_bounds[for_loop.index] = Some((for_loop.start, for_loop.end));
        }
    }
    kernel.derive(|value, known: &ValueMap<bool>| match (&kernel[value], loop_bounds[value]) {
        (_, Some((start, end))) => known[start] || known[end],
        (Node::Var, None) => true,
        (node, None) => node.operands().iter().any(|&operand| known[operand]),
    })
}

/// A pass that adds collective statements as the kernel is copied. Each default adds nothing.
#[expect(unused_variables, reason = "the defaults name their parameters for the documentation")]
pub(crate) trait Lowering<'b> {
    /// What the collective loads of one region have fetched so far.
    type Cache: Default;

    fn has_barrier_before(&self, stmt: StmtId) -> bool {
        false
    }

    fn has_barrier_at_end(&self, loop_stmt: StmtId) -> bool {
        false
    }

    /// Whether a statement is a load that all threads must help with.
    fn is_collective_load(&self, stmt: StmtId) -> bool {
        false
    }

    /// Makes such a load in all threads, and binds its result.
    fn collective_load(&self, load: StmtId, cache: &mut Self::Cache) {}

    /// Drops from the cache whatever these effects may change.
    fn invalidate(&self, cache: &mut Self::Cache, effects: &Effects) {}

    /// Copies a statement that has nothing collective in it.
    fn copy(&self, rewriter: &Rewriter<'b>, stmt: StmtId) {
        rewriter.copy(stmt);
    }
}

/// Copies the old kernel's body into the open region.
pub(crate) fn emit_converged<'b>(
    rewriter: &Rewriter<'b>,
    is_divergent: &dyn Fn(Value) -> bool,
    lowering: &impl Lowering<'b>,
) {
    let kernel = rewriter.old;
    let mut converger = Converger {
        kernel,
        builder: rewriter.new,
        rewriter,
        lowering,
        is_divergent,
        needs_results: needs_results(kernel),
        forms: AffineForms::of(kernel),
        collective: FxHashSet::default(),
    };
    converger.find_collective(kernel.body());
    converger.region(kernel.body(), None);
}

/// The threads that are meant to run some code. `None` is all of them.
type Guard<'b> = Option<Expr<'b>>;

fn narrowed<'b>(guard: Guard<'b>, condition: Expr<'b>) -> Expr<'b> {
    guard.map_or(condition, |outer| outer & condition)
}

/// Ordinary statements that have not been copied yet, and that will share one branch on the guard.
#[derive(Default)]
struct GuardedRun {
    stmts: Vec<StmtId>,
    written: FxHashSet<MemoryId>,
}

struct Converger<'a, 'b, L> {
    kernel: &'b Kernel,
    builder: &'b Builder,
    rewriter: &'a Rewriter<'b>,
    lowering: &'a L,
    is_divergent: &'a dyn Fn(Value) -> bool,
    needs_results: ValueMap<bool>,
    forms: AffineForms<'b>,
    /// The statements that are collective, or will have a collective one inside.
    collective: FxHashSet<StmtId>,
}

impl<'b, L: Lowering<'b>> Converger<'_, 'b, L> {
    /// Whether all the threads of the block have one value, also those that the guard leaves out.
    fn is_agreed(&self, value: Value, guard: Guard) -> bool {
        let is_missing_in_some = guard.is_some() && self.needs_results[value];
        !is_missing_in_some && !(self.is_divergent)(value)
    }

    /// Returns whether the region has any.
    fn find_collective(&mut self, region: &Region) -> bool {
        let kernel = self.kernel;
        let mut region_has_any = false;
        for &id in &region.stmts {
            let regions = kernel[id].regions();
            let mut is_collective = self.lowering.is_collective_load(id) || self.lowering.has_barrier_at_end(id);
            is_collective |= regions.is_empty() && Effects::of_stmt(kernel, id).synchronises();
            for inner in regions {
                is_collective |= self.find_collective(inner);
            }
            if is_collective {
                self.collective.insert(id);
            }
            region_has_any |= is_collective || self.lowering.has_barrier_before(id);
        }
        region_has_any
    }

    /// Copies a region into the open one, and returns what it yields.
    fn region(&self, region: &Region, guard: Guard<'b>) -> Vec<Expr<'b>> {
        let mut run = GuardedRun::default();
        let mut cache = L::Cache::default();
        for &id in &region.stmts {
            let outer_span = self.builder.set_span(self.kernel.stmt_span(id));
            let effects = Effects::of_stmt(self.kernel, id);
            if self.lowering.has_barrier_before(id) {
                self.finish_run(&mut run, guard);
                self.builder.barrier(SHARED_FENCE);
            }
            if self.lowering.is_collective_load(id) {
                if !self.can_overtake(id, &run) {
                    self.finish_run(&mut run, guard);
                }
                self.lowering.collective_load(id, &mut cache);
            } else if self.collective.contains(&id) {
                self.finish_run(&mut run, guard);
                self.collective_stmt(id, guard);
            } else if guard.is_some() {
                run.stmts.push(id);
                run.written.extend(effects.written());
            } else {
                self.lowering.copy(self.rewriter, id);
            }
            self.lowering.invalidate(&mut cache, &effects);
            self.builder.set_span(outer_span);
        }
        self.finish_run(&mut run, guard);
        self.rewriter.values(&region.yields)
    }

    /// Whether a collective load can go ahead of a run, which then need not be cut in two.
    fn can_overtake(&self, load: StmtId, run: &GuardedRun) -> bool {
        let Some(place) = self.kernel[load].place() else { return false };
        !run.written.contains(&place.memory) && !self.needs_results[place.index()]
    }

    /// Copies a run under its guard. Its results are zero in the threads that skip it.
    fn finish_run(&self, run: &mut GuardedRun, guard: Guard<'b>) {
        let stmts = std::mem::take(run).stmts;
        let Some(guard) = guard else { return };
        if stmts.is_empty() {
            return;
        }
        let old_results: Vec<Value> = stmts.iter().flat_map(|&id| self.kernel[id].results()).copied().collect();
        self.builder.begin_region();
        let results = self.rewriter.scoped(|| {
            for &id in &stmts {
                let outer_span = self.builder.set_span(self.kernel.stmt_span(id));
                self.lowering.copy(self.rewriter, id);
                self.builder.set_span(outer_span);
            }
            self.rewriter.values(&old_results)
        });
        let then = self.builder.end_region(&results);
        let zeros: Vec<Expr> = results.iter().map(|result| result.like(0)).collect();
        let otherwise = self.builder.region(|| zeros);
        self.rewriter.bind_all(&old_results, &self.builder.branch(guard, then, otherwise));
    }

    fn collective_stmt(&self, id: StmtId, guard: Guard<'b>) {
        let stmt = &self.kernel[id];
        let is_agreed = |value: Value| self.is_agreed(value, guard);
        let results = match stmt {
            Stmt::If { condition, then, otherwise, .. } if !is_agreed(*condition) => {
                self.predicated_branch(*condition, then, otherwise, guard)
            }
            Stmt::For(for_loop) if !is_agreed(for_loop.start) || !is_agreed(for_loop.end) => {
                self.predicated_loop(id, for_loop, guard)
            }
            Stmt::DoWhile { carried, initial, body, .. } => self.predicated_do_while(id, carried, initial, body, guard),
            _ => return self.rewriter.copy_with(id, |region| self.inner_region(id, region, guard)),
        };
        self.rewriter.bind_all(stmt.results(), &results);
    }

    /// A region of the statement `owner`, and the barrier that ends it, if any.
    fn inner_region(&self, owner: StmtId, region: &Region, guard: Guard<'b>) -> Vec<Expr<'b>> {
        let yields = self.region(region, guard);
        if self.lowering.has_barrier_at_end(owner) {
            self.builder.barrier(SHARED_FENCE);
        }
        yields
    }

    fn predicated_branch(
        &self,
        condition: Value,
        then: &Region,
        otherwise: &Region,
        guard: Guard<'b>,
    ) -> Vec<Expr<'b>> {
        let condition = self.rewriter.value(condition);
        let then_yields = self.region(then, Some(narrowed(guard, condition)));
        let else_yields = self.region(otherwise, Some(narrowed(guard, !condition)));
        select_all(condition, &then_yields, &else_yields)
    }

    fn predicated_loop(&self, id: StmtId, for_loop: &Loop, guard: Guard<'b>) -> Vec<Expr<'b>> {
        let start = self.rewriter.value(for_loop.start);
        let end = self.rewriter.value(for_loop.end);
        let zero = start.like(0);
        let own_trips = narrowed(guard, start.lt(end)).select(end - start, zero).named("trips");
        let distance = self.forms.get(for_loop.end) - self.forms.get(for_loop.start);
        let most_trips = if distance.factors().all(|factor| self.is_agreed(factor, guard)) {
            distance.build_onto(zero, |factor| self.rewriter.value(factor))
        } else {
            block_maximum(own_trips, "most_trips")
        };

        let step = self.builder.var(zero.ty()).named("step");
        let is_running = step.lt(own_trips);
        self.rewriter.bind(for_loop.index, start + step);
        let (variables, carried) = self.carry(&for_loop.carried, &for_loop.initial);
        self.builder.begin_region();
        let yields = self.inner_region(id, &for_loop.body, Some(is_running));
        let body = self.builder.end_region(&select_all(is_running, &yields, &variables));
        self.builder.repeat(step, zero, most_trips, &carried, body)
    }

    fn predicated_do_while(
        &self,
        id: StmtId,
        old_variables: &[Value],
        initial: &[Value],
        body: &Region,
        guard: Guard<'b>,
    ) -> Vec<Expr<'b>> {
        let (variables, mut carried) = self.carry(old_variables, initial);
        let runs_at_first = guard.unwrap_or(self.builder.constant(true));
        let is_running = self.builder.var(runs_at_first.ty()).named("running");
        carried.push((is_running, runs_at_first));

        self.builder.begin_region();
        let yields = self.inner_region(id, body, Some(is_running));
        let runs_again = is_running & yields[variables.len()];
        let one = self.builder.int(Scalar::I32, 1);
        let any_runs_again = block_maximum(runs_again.select(one, 0), "any_running").ne(0);
        let mut next = select_all(is_running, &yields, &variables);
        next.extend([runs_again, any_runs_again]);
        let body = self.builder.end_region(&next);
        self.builder.do_while(&carried, body)
    }

    /// New variables for those that a loop carries, alone and paired with their first values.
    fn carry(&self, old_variables: &[Value], initial: &[Value]) -> (Vec<Expr<'b>>, Vec<(Expr<'b>, Expr<'b>)>) {
        let initial = self.rewriter.values(initial);
        let variables: Vec<Expr> = old_variables.iter().map(|&variable| self.rewriter.fresh(variable)).collect();
        let pairs = variables.iter().copied().zip(initial).collect();
        (variables, pairs)
    }
}

fn select_all<'b>(condition: Expr<'b>, when_true: &[Expr<'b>], when_false: &[Expr<'b>]) -> Vec<Expr<'b>> {
    when_true.iter().zip(when_false).map(|(&chosen, &other)| condition.select(chosen, other)).collect()
}
