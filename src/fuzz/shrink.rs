//! Making a failing case smaller.
//!
//! Each candidate is one edit away and valid IR. An edit may well make the kernel race or stray out of bounds; an
//! oracle passes such a case, so the edit is not kept.

use sylvite_ir::{Expr, Extent, Node, Param, Rewrite, Rewriter, Site, Stmt, StmtId, Value};

use super::case::Case;
use super::setup::Setup;

#[derive(Clone, Copy)]
enum Edit {
    /// Takes that many passes from the first ones, starting at a position.
    DropPasses(usize, usize),
    DefaultSetup,
    OneBlock,
    OneThread,
    /// Removes a run of statements, given by their positions in program order. What they define becomes zero.
    Delete(usize, usize),
    /// Puts one of a statement's regions in its place.
    Inline(StmtId, usize),
    /// Removes one result of a branch, which becomes zero, or one carried value of a loop, which keeps its first value.
    DropResult(StmtId, usize),
    DropPredicate(StmtId),
    /// Stores one lane of a vector.
    StoreLane(StmtId, u16),
    /// Replaces an operation by one of its operands.
    Bypass(Value, usize),
    Constant(Value, i8),
    DropParam(usize),
}

impl Case {
    /// Smaller cases, the boldest first.
    pub fn shrinks(&self) -> impl Iterator<Item = Case> + use<> {
        let case = self.clone();
        edits(self).into_iter().filter_map(move |edit| apply(&case, edit))
    }

    /// A case that `still_fails` accepts and that no single edit can shrink further.
    pub fn reduce(mut self, mut still_fails: impl FnMut(&Case) -> bool) -> Case {
        // After a success, go on from the same place in the list, since the edits before it have just failed.
        let (mut edits_now, mut position, mut progressed) = (edits(&self), 0, false);
        loop {
            match edits_now.get(position).map(|&edit| apply(&self, edit).filter(&mut still_fails)) {
                Some(Some(smaller)) => (edits_now, self, progressed) = (edits(&smaller), smaller, true),
                Some(None) => position += 1,
                None if progressed => (position, progressed) = (0, false),
                None => return self,
            }
        }
    }

    /// What every edit must lessen, so that reduction ends.
    fn size(&self) -> usize {
        let Case { kernel, inputs, setup } = self;
        let weight = |value| usize::from(kernel.ty(value).lanes) + 2 * usize::from(kernel.constant(value).is_none());
        let stmts: usize = kernel.stmts().map(|(_, stmt)| 16 + stmt.operands().len() + 4 * stmt.results().len()).sum();
        let launch = inputs.blocks.iter().chain(&inputs.threads).filter(|&&count| count != 1).count();
        let settings = setup.first_passes.len() + usize::from(*setup != Setup::default());
        kernel.values().map(weight).sum::<usize>() + stmts + kernel.params.len() + launch + settings
    }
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
    for (id, stmt) in kernel.stmts() {
        match *stmt {
            Stmt::If { .. } => edits.extend([Edit::Inline(id, 0), Edit::Inline(id, 1)]),
            Stmt::For(_) => edits.push(Edit::Inline(id, 0)),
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
    edits.extend((0..kernel.params.len()).rev().map(Edit::DropParam));
    edits
}

fn apply(case: &Case, edit: Edit) -> Option<Case> {
    let mut new = case.clone();
    let Case { kernel, inputs, setup } = &mut new;
    match edit {
        Edit::DefaultSetup => {
            *setup = Setup::default();
            inputs.aliases.clear();
        }
        Edit::DropPasses(start, length) => {
            _ = setup.first_passes.drain(start..setup.first_passes.len().min(start + length))
        }
        Edit::DropParam(position) => {
            let name = kernel.param_name(kernel.params[position]).to_owned();
            inputs.aliases.retain(|alias, original| *alias != name && *original != name);
            match kernel.params.remove(position) {
                Param::Memory(_) => _ = inputs.buffers.remove(&name),
                Param::Uniform(_) => _ = inputs.scalars.remove(&name),
            }
        }
        Edit::OneBlock => {
            inputs.blocks = [1; 3];
            kernel.grid.blocks.iter_mut().for_each(|each| each.extent = Extent::Fixed(1));
        }
        Edit::OneThread => {
            inputs.threads = [1; 3];
            kernel.grid.threads.iter_mut().for_each(|each| each.extent = Extent::Fixed(1));
        }
        _ => {}
    }
    let deleted = match edit {
        Edit::Delete(start, length) => kernel.stmts().skip(start).take(length).map(|(id, _)| id).collect(),
        _ => Vec::new(),
    };
    *kernel = kernel.rewrite(&Editor { edit, deleted }).ok()?;
    (kernel.verify().is_ok() && new.size() < case.size()).then_some(new)
}

struct Editor {
    edit: Edit,
    deleted: Vec<StmtId>,
}

impl Rewrite for Editor {
    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        match self.edit {
            Edit::Constant(value, number) if value == old => Some(rewriter.new.int(rewriter.old.ty(old), number)),
            _ => None,
        }
    }

    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        match self.edit {
            Edit::Bypass(value, position) if value == site.old => {
                let operand = site.operands[position];
                let fitted = if operand.ty().lanes == site.ty.lanes {
                    operand
                } else {
                    first_lane(operand).broadcast(site.ty.lanes)
                };
                Some(fitted.cast(site.ty.scalar))
            }
            _ => self.leaf(site.rewriter, site.old),
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        if self.deleted.contains(&id) {
            return stmt.results().iter().for_each(|&result| rewriter.bind(result, b.int(rewriter.old.ty(result), 0)));
        }
        match (self.edit, stmt, stmt.place()) {
            (Edit::Inline(target, region), _, _) if target == id => {
                if let Stmt::For(each) = stmt {
                    rewriter.bind(each.index, rewriter.value(each.start));
                    rewriter.bind_all(&each.carried, &rewriter.values(&each.initial));
                }
                rewriter.bind_all(stmt.results(), &rewriter.inline(stmt.regions()[region]));
            }
            (Edit::DropResult(target, position), _, _) if target == id => drop_result(rewriter, stmt, position),
            (Edit::DropPredicate(target), _, Some(place)) if target == id => {
                let mut place = rewriter.place(place);
                place.predicate = None;
                match *stmt {
                    Stmt::Store { value, .. } => b.store(place, rewriter.value(value)),
                    _ => stmt.results().iter().for_each(|&result| {
                        let element = rewriter.old.ty(result).scalar;
                        rewriter.bind(result, b.load(place.clone(), element));
                    }),
                }
            }
            (Edit::StoreLane(target, lane), &Stmt::Store { value, .. }, Some(place)) if target == id => {
                let mut place = rewriter.place(place);
                for vector in place.coordinates.iter_mut().chain(&mut place.predicate) {
                    *vector = b.expr(*vector).lane(lane).value();
                }
                b.store(place, rewriter.value(value).lane(lane));
            }
            _ => rewriter.copy(id),
        }
    }
}

fn drop_result(rewriter: &Rewriter, stmt: &Stmt, position: usize) {
    fn without<T: Copy>(all: &[T], position: usize) -> Vec<T> {
        [&all[..position], &all[position + 1..]].concat()
    }
    let (b, dropped) = (rewriter.new, stmt.results()[position]);
    let region = |old| b.region(|| without(&rewriter.inline(old), position));
    let kept = match stmt {
        Stmt::If { condition, then, otherwise, .. } => {
            b.branch(rewriter.value(*condition), region(then), region(otherwise))
        }
        Stmt::For(each) => {
            let (start, end, initial) =
                (rewriter.value(each.start), rewriter.value(each.end), rewriter.values(&each.initial));
            let carried: Vec<_> = each.carried.iter().map(|&var| rewriter.fresh(var)).zip(initial).collect();
            rewriter.bind(each.carried[position], carried[position].1);
            b.repeat(rewriter.fresh(each.index), start, end, &without(&carried, position), region(&each.body))
        }
        _ => return,
    };
    rewriter.bind_all(&without(stmt.results(), position), &kept);
    rewriter.bind(dropped, b.int(rewriter.old.ty(dropped), 0));
}

fn first_lane(value: Expr) -> Expr {
    if value.ty().is_vector() { value.lane(0) } else { value }
}
