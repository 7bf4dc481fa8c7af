//! Sylvite's whole command line, with one more pass.

use std::collections::HashSet;

use sylvite::ir::{Kernel, Op, Result, Stmt, StmtId};
use sylvite::passes::analysis::{Aliasing, FactsInScope};
use sylvite::passes::{Context, Registry, pass};

pass! {
    /// Removes the stores that write back what the thread has just loaded from the same element.
    ///
    /// The store in `if x < 8 { a[x + 1] = select(x < 16, a[1 + x], 0) }` is one.
    struct SilentStores = "silent-stores", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    let aliasing = Aliasing::of(kernel, context.options());
    let facts = FactsInScope::of(kernel);
    let mut silent = HashSet::new();
    for region in kernel.regions() {
        for (position, &id) in region.stmts.iter().enumerate() {
            // Looking only a little way back keeps the pass linear.
            let earlier = &region.stmts[position.saturating_sub(32)..position];
            if is_silent(kernel, &aliasing, &facts, id, earlier) {
                context.remarks().applied(kernel.stmt_span(id), "removed: the element already holds this value");
                silent.insert(id);
            }
        }
    }
    let mut result = kernel.clone();
    result.retain_stmts(|id, _| !silent.contains(&id));
    Ok(result)
}

fn is_silent(kernel: &Kernel, aliasing: &Aliasing, facts: &FactsInScope, store: StmtId, earlier: &[StmtId]) -> bool {
    let Stmt::Store { ref place, mut value } = kernel[store] else { return false };
    // The branches and loops around the store may already decide a select.
    if let Some((Op::Select, &[condition, then, otherwise])) = kernel.op(value)
        && let Some(holds) = facts.at(store).decide(condition)
    {
        value = if holds { then } else { otherwise };
    }
    // If the store could move all the way up to the load of its value, nothing in between has changed the element.
    let Some(&obstacle) = earlier.iter().rfind(|&&other| !aliasing.may_swap(other, store)) else { return false };
    let Stmt::Load { result, place: loaded, atomic: false } = &kernel[obstacle] else { return false };
    let address = aliasing.address(place);
    let is_same_element = address.is_some() && address == aliasing.address(loaded);
    *result == value && is_same_element && aliasing.loads_what_was_stored(place.memory)
}

fn main() -> Result<std::process::ExitCode> {
    let mut registry = Registry::default();
    registry.insert(&SilentStores, "unroll")?;
    Ok(sylvite::cli::main(registry))
}
