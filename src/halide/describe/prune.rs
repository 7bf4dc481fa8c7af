//! Drops the `let`s and `read`s that no step uses, and the loops and branches that have no steps.

use rustc_hash::FxHashSet;

use crate::reflect::HostStep;

pub(super) fn without_unused(steps: Vec<HostStep>) -> Vec<HostStep> {
    prune(steps, &mut FxHashSet::default())
}

/// Goes backwards, so that `used` has every use of a name by the time of its `let`.
fn prune(steps: Vec<HostStep>, used: &mut FxHashSet<String>) -> Vec<HostStep> {
    let mut kept = Vec::new();
    for mut step in steps.into_iter().rev() {
        let mut has_steps = |list: &mut Vec<HostStep>| {
            *list = prune(std::mem::take(list), used);
            !list.is_empty()
        };
        let is_needed = match &mut step {
            HostStep::If { then, otherwise, .. } => has_steps(then) | has_steps(otherwise),
            HostStep::For { steps, .. } => has_steps(steps),
            HostStep::Let { name, .. } | HostStep::Read { name, .. } => used.contains(name),
            HostStep::Set { .. } | HostStep::Check { .. } | HostStep::Allocate { .. } | HostStep::Launch(_) => true,
        };
        if is_needed {
            for formula in step.formulas() {
                formula.for_each_name(&mut |name| _ = used.insert(name.into()));
            }
            kept.push(step);
        }
    }
    kept.reverse();
    kept
}
