//! Making a failing case smaller.
//!
//! Each candidate is one edit away and valid IR. An edit may well make the kernel race or stray out of bounds; an
//! oracle passes such a case, so the edit is not kept.

use sylvite_ir::{Axis, Node, Op, Scalar, Stmt};

use super::case::Case;
use super::edit::{Edit, apply};
use super::setup::Setup;

impl Case {
    /// Smaller cases, the boldest first.
    pub fn shrinks(&self) -> impl Iterator<Item = Case> + use<> {
        let case = self.clone();
        edits(self).into_iter().filter_map(move |edit| case.after(edit))
    }

    /// A case that `still_fails` accepts and that no single edit can shrink further.
    pub fn reduce(mut self, mut still_fails: impl FnMut(&Case) -> bool) -> Case {
        // After a success, go on from the same place in the list, since the edits before it have just failed.
        let (mut edits_now, mut position, mut progressed) = (edits(&self), 0, false);
        loop {
            match edits_now.get(position).map(|&edit| self.after(edit).filter(&mut still_fails)) {
                Some(Some(smaller)) => (edits_now, self, progressed) = (edits(&smaller), smaller, true),
                Some(None) => position += 1,
                None if progressed => (position, progressed) = (0, false),
                None => return self,
            }
        }
    }

    fn after(&self, edit: Edit) -> Option<Case> {
        apply(self, edit).filter(|new| new.size() < self.size())
    }

    /// What every edit must lessen, so that reduction ends.
    fn size(&self) -> usize {
        let Case { kernel, inputs, setup } = self;
        let weight =
            |value| 4 * usize::from(kernel.ty(value).lanes) - 3 + 2 * usize::from(kernel.constant(value).is_none());
        let stmts: usize = kernel.stmts().map(|(_, stmt)| stmt_weight(stmt)).sum();
        let launch = inputs.blocks.iter().chain(&inputs.threads).filter(|&&count| count != 1).count();
        let settings = setup.first_passes.len() + usize::from(*setup != Setup::default());
        kernel.values().map(weight).sum::<usize>() + stmts + kernel.params.len() + launch + settings
    }
}

fn stmt_weight(stmt: &Stmt) -> usize {
    let is_atomic = matches!(stmt, Stmt::Atomic { .. } | Stmt::Update { .. });
    16 + stmt.operands().len() + 4 * stmt.results().len() + usize::from(is_atomic)
}

/// Runs of every length from `count` down to one, halving.
fn runs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    let lengths = std::iter::successors(Some(count), |length| Some(length / 2)).take_while(|&length| length > 0);
    lengths.flat_map(move |length| (0..count).step_by(length).rev().map(move |start| (start, length)))
}

fn edits(case: &Case) -> Vec<Edit> {
    let kernel = &case.kernel;
    let mut edits = vec![Edit::DefaultSetup];
    edits.extend(runs(case.setup.first_passes.len()).map(|(start, length)| Edit::DropPasses(start, length)));
    edits.extend(runs(kernel.stmts().count()).map(|(start, length)| Edit::Delete(start, length)));
    edits.extend([Edit::OneBlock, Edit::OneThread]);
    edits.extend(Axis::ALL.map(Edit::OneThreadOn));
    for (id, stmt) in kernel.stmts() {
        match *stmt {
            Stmt::If { .. } => edits.extend([Edit::Inline(id, 0), Edit::Inline(id, 1)]),
            Stmt::For(_) => edits.push(Edit::Inline(id, 0)),
            Stmt::Atomic { .. } | Stmt::Update { .. } => edits.push(Edit::PlainStore(id)),
            Stmt::Store { value, .. } if kernel.ty(value).is_vector() => {
                edits.extend((0..kernel.ty(value).lanes).map(|lane| Edit::StoreLane(id, lane)));
            }
            _ => {}
        }
        if stmt.place().is_none() {
            edits.extend((0..stmt.results().len()).map(|position| Edit::DropResult(id, position)));
        }
        edits.extend(stmt.place().and_then(|place| place.predicate).map(|_| Edit::DropPredicate(id)));
    }
    for value in kernel.values().rev().filter(|&value| !matches!(kernel[value], Node::Const(_) | Node::Var)) {
        edits.push(Edit::Constant(value, 0));
        edits.extend((0..kernel[value].operands().len().min(4)).map(|operand| Edit::Bypass(value, operand)));
        edits.extend([Edit::Constant(value, 1), Edit::Constant(value, -1)]);
    }
    for value in kernel.values().rev().filter(|&value| !kernel.ty(value).is_vector()) {
        edits.extend(matches!(kernel[value], Node::Op(Op::Shuffle, _)).then_some(Edit::Narrow(value)));
        let is_passable = !matches!(kernel.ty(value).scalar, Scalar::F16 | Scalar::BF16);
        edits.extend((is_passable && matches!(kernel[value], Node::Op(..) | Node::Var)).then_some(Edit::Freeze(value)));
    }
    edits.extend((0..kernel.params.len()).rev().map(Edit::DropParam));
    edits
}
