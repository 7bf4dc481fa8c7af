//! Making a failing case smaller.
//!
//! Each candidate is one edit away and valid IR. An edit may well make the kernel race or stray out of bounds; an
//! oracle passes such a case, so the edit is not kept.

use sylvite_ir::{Axis, Kernel, Node, Op, Scalar, Stmt, Value, interp};

use super::case::Case;
use super::edit::{Edit, apply};

impl Case {
    /// Smaller cases, the boldest first.
    pub fn shrinks(&self) -> impl Iterator<Item = Case> + use<> {
        let case = self.clone();
        edits(self).into_iter().filter_map(move |edit| case.after(edit))
    }

    /// A case that `still_fails` accepts and that no single edit can shrink further.
    pub fn reduce(mut self, mut still_fails: impl FnMut(&Case) -> bool) -> Case {
        let mut candidates = edits(&self);
        loop {
            let mut has_shrunk = false;
            let mut position = 0;
            while let Some(&edit) = candidates.get(position) {
                match self.after(edit) {
                    // Go on from the same place in the new list, since the edits before it have just failed.
                    Some(smaller) if still_fails(&smaller) => {
                        self = smaller;
                        candidates = edits(&self);
                        has_shrunk = true;
                    }
                    _ => position += 1,
                }
            }
            if !has_shrunk {
                return self;
            }
        }
    }

    fn after(&self, edit: Edit) -> Option<Case> {
        apply(self, edit).filter(|new| new.size() < self.size() && !new.may_run_for_ever())
    }

    /// An edit to the condition of a `do` loop can make it endless, and the oracle would take minutes to give up.
    fn may_run_for_ever(&self) -> bool {
        const PATIENCE: u64 = 200_000;
        if !self.kernel.stmts().any(|(_, stmt)| matches!(stmt, Stmt::DoWhile { .. })) {
            return false;
        }
        let mut inputs = self.inputs.clone();
        inputs.max_steps = PATIENCE;
        interp::run(&self.kernel, &mut inputs).is_err()
    }

    /// What every edit must lessen, so that reduction ends.
    fn size(&self) -> usize {
        let Case { kernel, inputs, setup } = self;
        let values: usize = kernel.values().map(|value| value_weight(kernel, value)).sum();
        let stmts: usize = kernel.stmts().map(|(_, stmt)| stmt_weight(stmt)).sum();
        let launch = inputs.blocks.iter().chain(&inputs.threads).filter(|&&count| count != 1).count();
        let settings = setup.first_passes.len() + usize::from(*setup != setup.plainest());
        values + stmts + kernel.params.len() + launch + settings
    }
}

/// A constant is lighter than anything else, and a scalar than any vector.
fn value_weight(kernel: &Kernel, value: Value) -> usize {
    let extra_lanes = usize::from(kernel.ty(value).lanes) - 1;
    let scalar_weight = if kernel.constant(value).is_some() { 1 } else { 3 };
    scalar_weight + 4 * extra_lanes
}

fn stmt_weight(stmt: &Stmt) -> usize {
    let is_atomic = stmt.updates().is_some();
    16 + stmt.operands().len() + 4 * stmt.results().len() + usize::from(is_atomic)
}

/// The start and the length of runs of `count` items: the whole, its halves, its quarters and so on, last run first.
fn runs(count: usize) -> Vec<(usize, usize)> {
    let mut runs = Vec::new();
    let mut length = count;
    while length > 0 {
        for start in (0..count).step_by(length).rev() {
            runs.push((start, length));
        }
        length /= 2;
    }
    runs
}

fn edits(case: &Case) -> Vec<Edit> {
    let kernel = &case.kernel;
    let mut edits = vec![Edit::DefaultSetup];
    for (start, length) in runs(case.setup.first_passes.len()) {
        edits.push(Edit::DropPasses(start, length));
    }
    for (start, length) in runs(kernel.stmts().count()) {
        edits.push(Edit::Delete(start, length));
    }
    edits.extend([Edit::OneBlock, Edit::OneThread]);
    edits.extend(Axis::ALL.map(Edit::OneThreadOn));
    for (id, stmt) in kernel.stmts() {
        match *stmt {
            Stmt::If { .. } => edits.extend([Edit::Inline(id, 0), Edit::Inline(id, 1)]),
            Stmt::For(_) | Stmt::DoWhile { .. } => edits.push(Edit::Inline(id, 0)),
            Stmt::Atomic { .. } | Stmt::Update { .. } | Stmt::Exchange { .. } => edits.push(Edit::PlainStore(id)),
            Stmt::Store { value, .. } if kernel.ty(value).is_vector() => {
                edits.extend((0..kernel.ty(value).lanes).map(|lane| Edit::StoreLane(id, lane)));
            }
            _ => {}
        }
        match stmt.place() {
            None => edits.extend((0..stmt.results().len()).map(|position| Edit::DropResult(id, position))),
            Some(place) if place.predicate.is_some() => edits.push(Edit::DropPredicate(id)),
            Some(_) => {}
        }
    }
    for value in kernel.values().rev().filter(|&value| !matches!(kernel[value], Node::Const(_) | Node::Var)) {
        edits.push(Edit::Constant(value, 0));
        edits.extend((0..kernel[value].operands().len().min(4)).map(|operand| Edit::Bypass(value, operand)));
        edits.extend([Edit::Constant(value, 1), Edit::Constant(value, -1)]);
    }
    for value in kernel.values().rev().filter(|&value| !kernel.ty(value).is_vector()) {
        if matches!(kernel[value], Node::Op(Op::Shuffle, _)) {
            edits.push(Edit::Narrow(value));
        }
        let can_be_passed = !matches!(kernel.ty(value).scalar, Scalar::F16 | Scalar::BF16);
        if can_be_passed && matches!(kernel[value], Node::Op(..) | Node::Var) {
            edits.push(Edit::ToArgument(value));
        }
    }
    edits.extend((0..kernel.params.len()).rev().map(Edit::DropParam));
    edits
}
