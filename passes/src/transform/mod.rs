//! Helpers for passes that restructure statements: rewriting with state, repeating a pass, and rebuilding loops.

pub(crate) mod converge;

use sylvite_ir::limits::MAX_NESTING;
use sylvite_ir::{Axis, Builder, Expr, Kernel, Loop, Region, Result, Rewriter, Scalar, Stmt, StmtId, Value};

pub use self::converge::{SHARED_FENCE, block_maximum, converge, converge_barriers};
use crate::Options;
use crate::analysis::{FactsInScope, Separation};

/// A rewrite of statements that can change its own state as it goes.
///
/// Where [`Rewrite`](sylvite_ir::Rewrite) calls `rewriter.copy` and `rewriter.inline`, this calls its own
/// [`copy`](StmtRewrite::copy) and [`inline`](StmtRewrite::inline), which bring nested statements back to it.
///
/// ```
/// use sylvite_passes::ir::{Rewriter, Stmt, StmtId, parse};
/// use sylvite_passes::transform::StmtRewrite;
///
/// /// Drops each barrier that directly follows another that fences as much.
/// struct DoubledBarriers {
///     previous: Option<Stmt>,
/// }
///
/// impl StmtRewrite for DoubledBarriers {
///     fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
///         let stmt = &rewriter.old[id];
///         let is_doubled = matches!(stmt, Stmt::Barrier(_)) && self.previous.as_ref() == Some(stmt);
///         self.previous = None;
///         if !is_doubled {
///             self.copy(rewriter, id);
///         }
///         self.previous = Some(stmt.clone());
///     }
/// }
///
/// let kernel = &parse("syl 1 kernel k() { barrier(shared) barrier(shared) }")?[0];
/// assert_eq!(DoubledBarriers { previous: None }.apply(kernel)?.stmts().count(), 1);
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub trait StmtRewrite {
    /// Builds whatever replaces a statement, and [binds](Rewriter::bind) its results.
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId);

    /// The kernel as this rewrite changes it.
    fn apply(&mut self, kernel: &Kernel) -> Result<Kernel> {
        kernel.rewrite_body(|rewriter| {
            self.inline(rewriter, kernel.body());
        })
    }

    /// Copies a statement, rewriting the statements inside it.
    fn copy(&mut self, rewriter: &Rewriter, id: StmtId) {
        rewriter.copy_with(id, |region| self.inline(rewriter, region));
    }

    /// Rewrites a region's statements into the open region, and returns what it yields.
    fn inline<'b>(&mut self, rewriter: &Rewriter<'b>, region: &Region) -> Vec<Expr<'b>> {
        rewriter.each_stmt(region, |id| self.stmt(rewriter, id))
    }

    /// Rewrites one iteration of a loop, given its index and carried values, and returns the next carried values.
    fn iteration<'b>(
        &mut self,
        rewriter: &Rewriter<'b>,
        for_loop: &Loop,
        index: Expr<'b>,
        carried: &[Expr<'b>],
    ) -> Vec<Expr<'b>> {
        rewriter.scoped(|| {
            rewriter.bind(for_loop.index, index);
            rewriter.bind_all(&for_loop.carried, carried);
            self.inline(rewriter, &for_loop.body)
        })
    }
}

/// Applies `round` again for as long as it changes the kernel, up to the setting `rounds`.
///
/// A nest of loops, or a load whose index is loaded, takes one round for each level.
pub fn in_rounds(
    kernel: &Kernel,
    options: &Options,
    mut round: impl FnMut(&Kernel) -> Result<Option<Kernel>>,
) -> Result<Option<Kernel>> {
    let mut latest = None;
    for _ in 0..options.tuning.rounds() {
        match round(latest.as_ref().unwrap_or(kernel))? {
            Some(next) => latest = Some(next),
            None => break,
        }
    }
    Ok(latest)
}

/// Whether statements can be wrapped in more guards and loops without coming near the limit on nesting.
pub fn has_room_to_nest(kernel: &Kernel) -> bool {
    nesting_depth(kernel, kernel.body()) <= MAX_NESTING / 4
}

fn nesting_depth(kernel: &Kernel, region: &Region) -> usize {
    let inner_regions = region.stmts.iter().flat_map(|&id| kernel[id].regions());
    inner_regions.map(|inner| 1 + nesting_depth(kernel, inner)).max().unwrap_or(0)
}

/// The counted loops that a pass may restructure, outer ones first. None, unless the kernel [has room to
/// nest](has_room_to_nest).
pub fn counted_loops(kernel: &Kernel) -> Vec<(StmtId, &Loop)> {
    let mut loops = Vec::new();
    for (id, stmt) in kernel.stmts() {
        if let Stmt::For(for_loop) = stmt {
            loops.push((id, for_loop));
        }
    }
    if loops.is_empty() || has_room_to_nest(kernel) { loops } else { Vec::new() }
}

/// The number of iterations of a loop, if its bounds are constants.
pub fn trip_count(kernel: &Kernel, for_loop: &Loop) -> Option<u32> {
    let length = kernel.as_int(for_loop.end)? - kernel.as_int(for_loop.start)?;
    Some(length.max(0) as u32)
}

/// Whether the loop `id` is sure to have a first iteration.
pub fn always_runs(facts: &FactsInScope, id: StmtId, for_loop: &Loop) -> bool {
    facts.at(id).is_less(for_loop.start, for_loop.end)
}

/// Replaces a loop by what `build` makes, which returns the loop's results and may assume a first iteration. Unless the
/// loop [`always_runs`], that goes under a test.
pub fn guard_loop<'b>(
    rewriter: &Rewriter<'b>,
    for_loop: &Loop,
    always_runs: bool,
    build: impl FnOnce() -> Vec<Expr<'b>>,
) {
    let builder = rewriter.new;
    let results = if always_runs {
        build()
    } else {
        let runs = rewriter.value(for_loop.start).lt(rewriter.value(for_loop.end));
        let with_iterations = builder.region(build);
        let without_iterations = builder.region(|| rewriter.values(&for_loop.initial));
        builder.branch(runs, with_iterations, without_iterations)
    };
    rewriter.bind_all(&for_loop.results, &results);
}

/// Builds a faster version of a statement under a test, with a plain copy for when the test fails. Returns the results.
pub fn under_test<'b>(
    rewriter: &Rewriter<'b>,
    id: StmtId,
    separation: &Separation,
    build_faster: impl FnOnce() -> Vec<Expr<'b>>,
) -> Vec<Expr<'b>> {
    if separation.is_proved() {
        return build_faster();
    }
    let builder = rewriter.new;
    let plain_copy = || {
        rewriter.copy(id);
        rewriter.values(rewriter.old[id].results())
    };
    let faster = builder.region(|| rewriter.scoped(build_faster));
    let fallback = builder.region(|| rewriter.scoped(plain_copy));
    builder.branch(separation.test(rewriter), faster, fallback)
}

/// What a value inside a loop is in the iteration `index`. It must need no other variable of the loop.
pub fn value_in_iteration<'b>(rewriter: &Rewriter<'b>, for_loop: &Loop, index: Expr<'b>, value: Value) -> Expr<'b> {
    rewriter.scoped(|| {
        rewriter.bind(for_loop.index, index);
        rewriter.value(value)
    })
}

/// Adds a loop of the variable `index` over `start..end`, and returns its results. `body` gets the carried variables,
/// which start as `initial`, and returns their next values.
pub fn build_loop<'b>(
    index: Expr<'b>,
    start: Expr<'b>,
    end: Expr<'b>,
    initial: &[Expr<'b>],
    body: impl FnOnce(&[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Vec<Expr<'b>> {
    let builder = index.builder();
    let carried: Vec<Expr> = initial.iter().map(|first| builder.var(first.ty())).collect();
    let body = builder.region(|| body(&carried));
    let carried_with_initial: Vec<_> = carried.into_iter().zip(initial.iter().copied()).collect();
    builder.repeat(index, start, end, &carried_with_initial, body)
}

/// A thread's number in its block, counting along x first.
pub fn thread_rank(builder: &Builder) -> Expr<'_> {
    let mut rank = builder.int(Scalar::I32, 0);
    for axis in Axis::ALL.into_iter().rev() {
        let extent = builder.thread_count(axis);
        if extent.as_int() != Some(1) {
            rank = rank * extent + builder.thread_id(axis);
        }
    }
    rank
}

/// How many threads a block has.
pub fn block_size(builder: &Builder) -> Expr<'_> {
    let [x, y, z] = Axis::ALL.map(|axis| builder.thread_count(axis));
    x * y * z
}
