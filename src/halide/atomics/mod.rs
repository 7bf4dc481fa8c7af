//! Turns the stores of `atomic` blocks into updates.
//!
//! Halide writes `f[i] = f[i] + 1` and means that the load and the store are one step. The difficulty is that it may
//! spell the two addresses differently. So the kernel is first translated with plain loads and stores, and then each
//! store in an `atomic` block is resolved:
//!
//! 1. Find the loads from the store's own memory that its value is computed from.
//! 2. Compare each one's address with the store's by value (`numbering`): the same, never the same, or undecided.
//! 3. Put the update's variable `old` in place of the loads of the same element.
//! 4. Where an address is undecided, compare it at run time, and make an update for each outcome.
//!
//! ```text
//! let t1 = src[x]
//! let t2 = src[x]
//! atomic (bins) { bins[t1 % 8] = bins[t2 % 8] + t2 }
//! ```
//! becomes the following, because nothing changes `src` between its two loads:
//! ```text
//! atomic bins[t1 % 8] with old { yield old + t2 }
//! ```
//!
//! A store stays plain only where it cannot race: in private memory, or where all the threads store one value.

mod numbering;
mod plan;

use rustc_hash::FxHashMap;
use sylvite_ir::{Expr, Kernel, Place, Result, Rewrite, Rewriter, Stmt, StmtId, Value};

pub(super) use self::plan::AtomicBlock;
use self::plan::{OwnLoad, UpdatePlan, plan_updates};
use super::scalar_form::scalarized;

/// The kernel with updates in place of the stores in `blocks`, which are in the order of the text.
pub(super) fn resolve(kernel: Kernel, blocks: &[AtomicBlock]) -> Result<Kernel> {
    if blocks.is_empty() {
        return Ok(kernel);
    }
    // Each lane of a vector is an update of its own, and two lanes may meet at one element.
    let scalar_kernel = scalarized(&kernel)?;
    let plans = plan_updates(&scalar_kernel, blocks)?;
    if plans.is_empty() {
        return Ok(kernel);
    }
    let mut resolved = scalar_kernel.rewrite(&Resolution { plans })?;
    remove_replaced_loads(&mut resolved);
    Ok(resolved)
}

/// Removes the loads whose place an update has taken. Left in, they would race with other threads' updates.
fn remove_replaced_loads(kernel: &mut Kernel) {
    let updated = kernel.updated_memories();
    let uses = kernel.use_counts();
    kernel.retain_stmts(|_, stmt| match stmt {
        Stmt::Load { result, place, .. } => uses[*result] > 0 || !updated.contains(&place.memory),
        _ => true,
    });
}

struct Resolution<'k> {
    /// By the store that each replaces.
    plans: FxHashMap<StmtId, UpdatePlan<'k>>,
}

impl Rewrite for Resolution<'_> {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let Some(plan) = self.plans.get(&id) else { return rewriter.copy(id) };
        let emit = || emit_cases(rewriter, plan, &plan.undecided, &plan.same_element);
        match plan.place.predicate {
            Some(predicate) => rewriter.new.when(rewriter.value(predicate), emit),
            None => emit(),
        }
    }
}

/// Branches on each undecided address in turn. `same_element` has the loads that read the stored element on this path.
fn emit_cases(rewriter: &Rewriter, plan: &UpdatePlan, undecided: &[Vec<OwnLoad>], same_element: &[OwnLoad]) {
    let builder = rewriter.new;
    let Some((loads, later)) = undecided.split_first() else {
        return emit_update(rewriter, plan, same_element);
    };
    let mut is_same_address = builder.constant(true);
    for (&loaded, &stored) in loads[0].place.coordinates.iter().zip(&plan.place.coordinates) {
        is_same_address = is_same_address & rewriter.value(loaded).eq(rewriter.value(stored));
    }

    builder.begin_region();
    emit_cases(rewriter, plan, later, &[same_element, loads].concat());
    let when_same = builder.end_region(&[]);

    builder.begin_region();
    emit_cases(rewriter, plan, later, same_element);
    let when_different = builder.end_region(&[]);

    builder.branch(is_same_address, when_same, when_different);
}

fn emit_update(rewriter: &Rewriter, plan: &UpdatePlan, same_element: &[OwnLoad]) {
    let builder = rewriter.new;
    let element = rewriter.old.ty(plan.value).scalar;
    let old = builder.var(element).named("old");
    let mut replacements: FxHashMap<Value, Expr> = FxHashMap::default();
    for load in same_element {
        // A load gives zero where its predicate is false.
        let replacement = match load.place.predicate {
            Some(predicate) if Some(predicate) != plan.place.predicate => rewriter.value(predicate).select(old, 0),
            _ => old,
        };
        replacements.insert(load.result, replacement);
    }
    // The other undecided loads move here, so that they happen only when they read another element.
    for load in plan.undecided.iter().flatten() {
        replacements.entry(load.result).or_insert_with(|| builder.load(rewriter.place(load.place), element));
    }

    // The rewriter remembers one new value for each old one, but each path needs its own.
    for &value in &plan.computation {
        let Some((op, old_operands)) = rewriter.old.op(value) else { continue };
        let mut operands = Vec::new();
        for operand in old_operands {
            operands.push(replacements.get(operand).copied().unwrap_or_else(|| rewriter.value(*operand)));
        }
        let outer_span = builder.set_span(rewriter.old.span_of(value));
        replacements.insert(value, builder.typed_op(op, rewriter.old.ty(value), &operands));
        builder.set_span(outer_span);
    }
    let new_value = replacements.get(&plan.value).copied().unwrap_or_else(|| rewriter.value(plan.value));
    let place = Place::at(plan.place.memory, rewriter.values(&plan.place.coordinates));
    builder.update(place, old, new_value);
}
