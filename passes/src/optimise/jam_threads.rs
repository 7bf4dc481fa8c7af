use sylvite_ir::{Axis, Expr, Kernel, Node, Region, Result, Rewriter, Scalar, Space, Stmt, StmtId, Value};

use crate::analysis::{BlockResources, CodeSize, Effects, FactsInScope, UniformityInfo, executions, threads_in_block};
use crate::transform::{build_loop, counted_loops, has_room_to_nest};
use crate::{Context, Tuning, pass};

/// What a thread is taken to need for addresses and temporaries.
const OTHER_REGISTERS: u64 = 24;

pass! {
    /// Runs a block on fewer threads, each of which does the work of several.
    ///
    /// Halide sizes a block for its widest stage, so in the others most threads may idle. Idle threads still count
    /// against the number that a core can hold. This pass unrolls the loop over the threads and jams the copies together:
    /// every stretch of code is repeated for each *round*, and barriers, uniform branches and uniform loops are shared
    /// by all rounds.
    ///
    /// A small kernel gets the same treatment even if no thread idles. Each thread then has more loads in flight, and
    /// neighbouring rows share theirs.
    ///
    /// ```text
    /// for y in threads.y(16)
    /// tile[y] = src[y]
    /// barrier(shared)
    /// if y < 8 { out[y] = tile[2 * y] + tile[2 * y + 1] }
    /// ```
    /// becomes, once `simplify` has decided the second round's test,
    /// ```text
    /// fallback_group(1, 8, 1)
    /// tile[y] = src[y]
    /// tile[y + 8] = src[y + 8]
    /// barrier(shared)
    /// out[y] = tile[2 * y] + tile[2 * y + 1]
    /// ```
    pub struct JamThreads = "jam-threads", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let tuning = &context.options().tuning;
    if !can_jam(kernel, tuning) {
        context.remarks().idle("not jammed: that needs a large block of fixed size, a small kernel, and no private array or wave operation");
        return Ok(None);
    }
    let uniformity = UniformityInfo::of(kernel);
    let has_typed_views = context.options().has_typed_views();
    let planner = Planner {
        kernel,
        uniformity: &uniformity,
        sizes: CodeSize::on_target(kernel, context.options()),
        tuning,
        has_typed_views,
    };
    let Some(plan) = planner.plan() else {
        let why = "no threads idle, and the kernel is large or updates a buffer in place";
        context.remarks().missed(kernel.span, format_args!("not jammed: {why}"));
        return Ok(None);
    };
    let what = format_args!("each thread does the work of {} along {}", plan.rounds, plan.axis.letter());
    context.remarks().applied(kernel.span, what);
    context.count("rounds", plan.rounds.into());

    let rewritten = kernel.rewrite_body(|rewriter| {
        let mut group = kernel.grid.threads.each_ref().map(|thread_loop| thread_loop.fixed().unwrap_or(1));
        group[plan.axis as usize] = plan.new_extent();
        rewriter.new.edit_grid(|grid| grid.fallback_group = Some(group));
        let rounds = (0..plan.rounds).map(|number| plan.round(rewriter, number)).collect();
        Jam { rewriter, uniformity: &uniformity, rounds }.region(kernel.body());
    });
    rewritten.map(Some)
}

/// A private array would need a copy for each round, and a wave operation needs all its threads at once.
fn can_jam(kernel: &Kernel, tuning: &Tuning) -> bool {
    let has_fixed_group = kernel.grid.fallback_group.is_none() && !kernel.grid.never_fits();
    let has_many_threads = threads_in_block(kernel).is_some_and(|count| count >= 2 * min_threads(kernel, tuning));
    let is_small = kernel.values().len() <= tuning.jam_max_size() as usize;
    has_fixed_group
        && has_many_threads
        && is_small
        && kernel.memories().all(|(_, memory)| memory.space != Space::Private)
        && kernel.stmts().all(|(_, stmt)| !matches!(stmt, Stmt::Wave { .. }))
        && has_room_to_nest(kernel)
}

/// The fewest threads that the block may be left with. With half as many, a core is only half full, which suits a short
/// kernel that has no barrier and no loop for later passes to stage.
fn min_threads(kernel: &Kernel, tuning: &Tuning) -> u32 {
    let is_short = kernel.values().len() as u32 * tuning.jam_rounds() <= tuning.jam_max_total_size();
    let is_plain = kernel.stmts().all(|(_, stmt)| !stmt.repeats() && !matches!(stmt, Stmt::Barrier(_)));
    if is_short && is_plain { tuning.jam_min_threads().div_ceil(2) } else { tuning.jam_min_threads() }
}

/// Whether all rounds can run a statement as one: a barrier, or a branch or a loop that they all take alike.
fn is_shared_by_rounds(stmt: &Stmt, uniformity: &UniformityInfo) -> bool {
    match stmt {
        Stmt::Barrier(_) => true,
        Stmt::If { condition, .. } => uniformity.can_steer_barrier(*condition),
        Stmt::For(for_loop) => {
            uniformity.can_steer_barrier(for_loop.start) && uniformity.can_steer_barrier(for_loop.end)
        }
        _ => false,
    }
}

#[derive(Clone, Copy)]
struct Plan {
    axis: Axis,
    /// The old kernel's thread id on that axis.
    thread_id: Value,
    extent: u32,
    rounds: u32,
    /// Whether a thread stands for neighbours, which may share loads. Otherwise the first round has the lowest ids.
    takes_neighbours: bool,
}

impl Plan {
    fn new_extent(self) -> u32 {
        self.extent.div_ceil(self.rounds)
    }

    fn round<'b>(self, rewriter: &Rewriter<'b>, number: u32) -> Round<'b> {
        let real_id = rewriter.new.thread_id(self.axis);
        let (step, first) = if self.takes_neighbours { (self.rounds, number) } else { (1, number * self.new_extent()) };
        let logical_id = real_id * step + first;
        let is_partial = (self.new_extent() - 1) * step + first >= self.extent;
        Round { guard: is_partial.then(|| logical_id.lt(self.extent)), bindings: vec![(self.thread_id, logical_id)] }
    }
}

struct Planner<'k> {
    kernel: &'k Kernel,
    uniformity: &'k UniformityInfo,
    sizes: CodeSize,
    has_typed_views: bool,
    tuning: &'k Tuning,
}

impl Planner<'_> {
    fn plan(&self) -> Option<Plan> {
        let mut own_stmts = Vec::new();
        self.collect_own_stmts(self.kernel.body(), &mut own_stmts)?;
        let axes = [Axis::Y, Axis::X].into_iter().filter_map(|axis| self.unjammed(axis));
        let for_idle_threads = axes.clone().find_map(|unjammed| self.plan_for_idle_threads(unjammed, &own_stmts));
        for_idle_threads.or_else(|| axes.clone().find_map(|unjammed| self.plan_for_busy_threads(unjammed)))
    }

    /// The statements that each round runs for itself. `None` if one of them waits for other threads.
    fn collect_own_stmts(&self, region: &Region, own_stmts: &mut Vec<StmtId>) -> Option<()> {
        for &id in &region.stmts {
            if is_shared_by_rounds(&self.kernel[id], self.uniformity) {
                for inner in self.kernel[id].regions() {
                    self.collect_own_stmts(inner, own_stmts)?;
                }
            } else if Effects::of_stmt(self.kernel, id).synchronises() {
                return None;
            } else {
                own_stmts.push(id);
            }
        }
        Some(())
    }

    fn unjammed(&self, axis: Axis) -> Option<Plan> {
        let thread_id = self.kernel.values().find(|&value| self.kernel[value] == Node::ThreadId(axis))?;
        let extent = self.kernel.grid.group_extent(axis)?;
        Some(Plan { axis, thread_id, extent, rounds: 1, takes_neighbours: false })
    }

    /// The most rounds with which at least half of the code still runs in the first round alone.
    fn plan_for_idle_threads(&self, unjammed: Plan, own_stmts: &[StmtId]) -> Option<Plan> {
        let facts = FactsInScope::of(self.kernel);
        let mut busy_threads_and_sizes = Vec::new();
        for &id in own_stmts {
            let busy_threads = match &self.kernel[id] {
                Stmt::If { then, otherwise, .. } if otherwise.stmts.is_empty() && !then.stmts.is_empty() => {
                    facts.at(then.stmts[0]).facts(unjammed.thread_id).highest() + 1
                }
                _ => unjammed.extent.into(),
            };
            busy_threads_and_sizes.push((busy_threads, self.sizes.executed(id)));
        }
        let total: u64 = busy_threads_and_sizes.iter().map(|&(_, size)| size).sum();
        let mut plans = (2..=self.tuning.jam_max_rounds()).rev().map(|rounds| Plan { rounds, ..unjammed });
        plans.find(|&plan| {
            let narrow = busy_threads_and_sizes.iter().filter(|&&(busy, _)| busy <= plan.new_extent().into());
            let in_first_round: u64 = narrow.map(|&(_, size)| size).sum();
            self.is_possible(plan) && in_first_round > 0 && 2 * in_first_round >= total
        })
    }

    /// The most rounds that keep the kernel small. Each thread then has more loads in flight, and may share some.
    fn plan_for_busy_threads(&self, unjammed: Plan) -> Option<Plan> {
        // One round's stores would hold up the next round's loads, and keep the sums of all from being held in registers.
        let effects = Effects::of_region(self.kernel, self.kernel.body());
        if effects.written().any(|memory| effects.reads(memory) && self.kernel[memory].space.is_argument()) {
            return None;
        }
        // Rounds cannot share lookups, and a typed view serves no more of them for having more in flight.
        let is_lookup = |id: StmtId| {
            let place = self.kernel[id].place().filter(|place| self.kernel[place.memory].space == Space::Buffer);
            place.is_some_and(|place| self.uniformity.depends_on_memory(place.index()))
        };
        let lookups = executions(self.kernel, self.kernel.body(), &is_lookup);
        if self.has_typed_views && lookups > self.tuning.jam_max_lookups().into() {
            return None;
        }
        // Along x, neighbouring threads must keep neighbouring elements. In shared memory, they must keep distinct banks.
        let takes_neighbours = unjammed.axis != Axis::X && !effects.synchronises();
        let affordable = self.tuning.jam_max_total_size() / self.kernel.values().len() as u32;
        let most_rounds = affordable.min(self.tuning.jam_rounds());
        let mut plans = (2..=most_rounds).rev().map(|rounds| Plan { rounds, takes_neighbours, ..unjammed });
        plans
            .find(|&plan| plan.extent.is_multiple_of(plan.rounds) && self.is_possible(plan) && self.has_registers(plan))
    }

    /// Whether the values that every round carries through a loop leave a core at least half of its threads.
    fn has_registers(&self, plan: Plan) -> bool {
        let loops = counted_loops(self.kernel);
        let carried = loops.iter().map(|(_, for_loop)| for_loop.carried.len()).max().unwrap_or(0) as u64;
        let block = BlockResources::new(self.threads_left(plan));
        let with_registers = block.with_registers(OTHER_REGISTERS + carried * u64::from(plan.rounds));
        with_registers.occupancy(self.tuning) >= block.occupancy(self.tuning) / 2.0
    }

    fn threads_left(&self, plan: Plan) -> u32 {
        threads_in_block(self.kernel).unwrap_or(0) / plan.extent * plan.new_extent()
    }

    /// Whether every round has work, and enough threads are left.
    fn is_possible(&self, plan: Plan) -> bool {
        let threads = self.threads_left(plan);
        (plan.rounds - 1) * plan.new_extent() < plan.extent && threads >= min_threads(self.kernel, self.tuning)
    }
}

/// The work of one of the old threads that a new thread stands for.
struct Round<'b> {
    /// Which threads have any, unless all do.
    guard: Option<Expr<'b>>,
    /// What the thread id and the variables in scope are in this round.
    bindings: Vec<(Value, Expr<'b>)>,
}

impl<'b> Round<'b> {
    fn bind(&mut self, old: &[Value], new: &[Expr<'b>]) {
        self.bindings.extend(old.iter().copied().zip(new.iter().copied()));
    }

    /// What `build` makes of old code, as this round sees it.
    fn within<T>(&self, rewriter: &Rewriter<'b>, build: impl FnOnce() -> T) -> T {
        rewriter.scoped(|| {
            for &(old, new) in &self.bindings {
                rewriter.bind(old, new);
            }
            build()
        })
    }
}

struct Jam<'j, 'b> {
    rewriter: &'j Rewriter<'b>,
    uniformity: &'j UniformityInfo,
    rounds: Vec<Round<'b>>,
}

impl<'b> Jam<'_, 'b> {
    /// Builds a region for all rounds. Returns what it yields in the first round, then in the second, and so on.
    fn region(&mut self, region: &Region) -> Vec<Expr<'b>> {
        let (old, uniformity) = (self.rewriter.old, self.uniformity);
        let is_shared = |id: StmtId| is_shared_by_rounds(&old[id], uniformity);
        for stmts in region.stmts.chunk_by(|&first, &second| !is_shared(first) && !is_shared(second)) {
            if is_shared(stmts[0]) {
                let outer_span = self.rewriter.new.set_span(old.stmt_span(stmts[0]));
                self.shared_stmt(stmts[0]);
                self.rewriter.new.set_span(outer_span);
            } else {
                self.own_stmts(stmts);
            }
        }
        self.in_each_round(&region.yields)
    }

    fn own_stmts(&mut self, stmts: &[StmtId]) {
        let rewriter = self.rewriter;
        let (old, builder) = (rewriter.old, rewriter.new);
        let mut code = Region::default();
        code.stmts = stmts.to_vec();
        code.yields = stmts.iter().flat_map(|&id| old[id].results()).copied().collect();
        for round in &mut self.rounds {
            let build = || round.within(rewriter, || rewriter.inline(&code));
            let results = match round.guard {
                None => build(),
                Some(guard) => {
                    let unused = || code.yields.iter().map(|&result| builder.int(old.ty(result), 0)).collect();
                    builder.branch(guard, builder.region(build), builder.region(unused))
                }
            };
            round.bind(&code.yields, &results);
        }
    }

    fn shared_stmt(&mut self, id: StmtId) {
        let rewriter = self.rewriter;
        let (stmt, builder) = (&rewriter.old[id], rewriter.new);
        let results = match stmt {
            Stmt::If { condition, then, otherwise, .. } => {
                let condition = self.in_each_round(&[*condition])[0];
                let then = builder.region(|| self.region(then));
                let otherwise = builder.region(|| self.region(otherwise));
                builder.branch(condition, then, otherwise)
            }
            Stmt::For(for_loop) => {
                let bounds = self.in_each_round(&[for_loop.start, for_loop.end]);
                let initial = self.in_each_round(&for_loop.initial);
                let index = builder.var(Scalar::I32);
                build_loop(index, bounds[0], bounds[1], &initial, |carried| {
                    self.bind_each_round(&[for_loop.index], &vec![index; self.rounds.len()]);
                    self.bind_each_round(&for_loop.carried, carried);
                    self.region(&for_loop.body)
                })
            }
            _ => return rewriter.copy(id),
        };
        self.bind_each_round(stmt.results(), &results);
    }

    fn in_each_round(&self, values: &[Value]) -> Vec<Expr<'b>> {
        let rewriter = self.rewriter;
        self.rounds.iter().flat_map(|round| round.within(rewriter, || rewriter.values(values))).collect()
    }

    fn bind_each_round(&mut self, variables: &[Value], in_each_round: &[Expr<'b>]) {
        for (round, new) in self.rounds.iter_mut().zip(in_each_round.chunks(variables.len().max(1))) {
            round.bind(variables, new);
        }
    }
}
