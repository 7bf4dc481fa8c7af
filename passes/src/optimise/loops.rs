//! What the passes on loops have in common.

use sylvite_ir::limits::MAX_NESTING;
use sylvite_ir::{Expr, Kernel, Loop, Region, Result, Rewriter, Stmt, ValueMap};

use crate::analysis::Facts;

/// Nests of loops, and loads that depend on loads, take one round for each level.
const ROUNDS: usize = 3;

/// Applies `round` again for as long as it changes the kernel, a few times at most.
pub fn in_rounds(kernel: &Kernel, mut round: impl FnMut(&Kernel) -> Result<Option<Kernel>>) -> Result<Option<Kernel>> {
    let mut latest = None;
    for _ in 0..ROUNDS {
        match round(latest.as_ref().unwrap_or(kernel))? {
            Some(next) => latest = Some(next),
            None => break,
        }
    }
    Ok(latest)
}

/// Whether there are loops to work on.
pub fn has_loops(kernel: &Kernel) -> bool {
    kernel.stmts().any(|(_, stmt)| matches!(stmt, Stmt::For(_))) && is_shallow(kernel)
}

/// Guarding and splitting loops deepens a kernel, so one that is near the limit is left alone.
pub fn is_shallow(kernel: &Kernel) -> bool {
    depth(kernel, kernel.body()) <= MAX_NESTING / 4
}

fn depth(kernel: &Kernel, region: &Region) -> usize {
    region.stmts.iter().flat_map(|&id| kernel[id].regions()).map(|inner| 1 + depth(kernel, inner)).max().unwrap_or(0)
}

/// The number of iterations, if the bounds are constants.
pub fn trip_count(kernel: &Kernel, each: &Loop) -> Option<u64> {
    Some((kernel.as_int(each.end)? - kernel.as_int(each.start)?).max(0) as u64)
}

pub fn always_runs(facts: &ValueMap<Facts>, each: &Loop) -> bool {
    facts[each.start].highest() < facts[each.end].lowest()
}

/// Replaces a loop by `build`, which may take it that there is a first iteration, and returns the loop's results.
pub fn when_it_runs<'b>(
    rewriter: &Rewriter<'b>,
    facts: &ValueMap<Facts>,
    each: &Loop,
    build: impl FnOnce() -> Vec<Expr<'b>>,
) {
    let b = rewriter.new;
    let results = if always_runs(facts, each) {
        build()
    } else {
        let runs = rewriter.value(each.start).lt(rewriter.value(each.end));
        b.branch(runs, b.region(build), b.region(|| rewriter.values(&each.initial)))
    };
    rewriter.bind_all(&each.results, &results);
}

/// Copies a loop's body for one value of its index, and returns what that iteration yields.
pub fn iteration<'b>(rewriter: &Rewriter<'b>, each: &Loop, index: Expr<'b>, state: &[Expr<'b>]) -> Vec<Expr<'b>> {
    rewriter.scoped(|| {
        rewriter.bind(each.index, index);
        rewriter.bind_all(&each.carried, state);
        rewriter.inline(&each.body)
    })
}

/// Adds a loop whose body gets the carried variables, which start as `initial`, and returns its results.
pub fn repeat<'b>(
    index: Expr<'b>,
    start: Expr<'b>,
    end: Expr<'b>,
    initial: &[Expr<'b>],
    body: impl FnOnce(&[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Vec<Expr<'b>> {
    let b = index.builder();
    let state: Vec<_> = initial.iter().map(|first| b.var(first.ty())).collect();
    let carried: Vec<_> = state.iter().copied().zip(initial.iter().copied()).collect();
    b.repeat(index, start, end, &carried, b.region(|| body(&state)))
}
