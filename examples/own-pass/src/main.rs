//! Sylvite's whole command line, with one more pass.

use std::process::ExitCode;

use sylvite::ir::{Kernel, Result, Stmt, StmtId};
use sylvite::passes::analysis::{Aliasing, FactsInScope};
use sylvite::passes::{Context, Registry, pass};

/// How many statements back the search for a load goes, which keeps the pass linear.
const WINDOW: usize = 32;

pass! {
    /// Removes the stores that write back what the thread has just loaded from the same element.
    ///
    /// `if x < 8 { a[x + 1] = select(x < 16, a[1 + x], 0) }` becomes `if x < 8 { }`, once the load is gone too.
    struct SilentStores = "silent-stores", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let (aliasing, facts) = (Aliasing::of(kernel, context.options()), FactsInScope::of(kernel));
    let mut silent = std::collections::HashSet::new();
    for region in kernel.regions() {
        for (position, &id) in region.stmts.iter().enumerate() {
            if is_silent(kernel, &aliasing, &facts, id, &region.stmts[..position]) {
                silent.insert(id);
            }
        }
    }
    let mut result = kernel.clone();
    result.retain_stmts(|id, _| !silent.contains(&id));
    Ok((!silent.is_empty()).then_some(result))
}

fn is_silent(kernel: &Kernel, aliasing: &Aliasing, facts: &FactsInScope, store: StmtId, earlier: &[StmtId]) -> bool {
    let &Stmt::Store { ref place, mut value } = &kernel[store] else { return false };
    // The branches around the store may already decide a select.
    if let Some((sylvite::ir::Op::Select, &[condition, then, otherwise])) = kernel.op(value)
        && let Some(holds) = facts.at(store).decide(condition)
    {
        value = if holds { then } else { otherwise };
    }
    // If the store can move all the way up to the load of its value, nothing in between has changed the element.
    let obstacle = earlier.iter().rev().take(WINDOW).find(|&&other| !aliasing.may_swap(other, store));
    let Some(Stmt::Load { result, place: loaded, atomic: false }) = obstacle.map(|&id| &kernel[id]) else {
        return false;
    };
    let is_same_element = aliasing.address(place).is_some_and(|address| Some(address) == aliasing.address(loaded));
    *result == value && is_same_element && aliasing.loads_what_was_stored(place.memory)
}

fn main() -> Result<ExitCode> {
    let mut registry = Registry::default();
    registry.insert(&SilentStores, "unroll")?;
    Ok(sylvite::cli::main(registry))
}
