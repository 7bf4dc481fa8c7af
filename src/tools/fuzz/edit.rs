//! The edits that the reducer tries.

use sylvite_ir::{Axis, Expr, Extent, Op, Param, Rewrite, Rewriter, Site, Stmt, StmtId, Uniform, Value};

use super::case::Case;
use super::observe::observe;

#[derive(Clone, Copy)]
pub enum Edit {
    /// Takes that many passes from the first ones, starting at a position.
    DropPasses(usize, usize),
    DefaultSetup,
    OneBlock,
    OneThread,
    OneThreadOn(Axis),
    /// Removes a run of statements, given by their positions in program order. What they define becomes zero.
    Delete(usize, usize),
    /// Puts one of a statement's regions in its place.
    Inline(StmtId, usize),
    /// Removes one result of a branch, which becomes zero, or one carried value of a loop, which keeps its first value.
    DropResult(StmtId, usize),
    DropPredicate(StmtId),
    /// Stores an atomic's operand, or what its update makes of zero.
    PlainStore(StmtId),
    /// Stores one lane of a vector.
    StoreLane(StmtId, u16),
    /// Replaces an operation by one of its operands.
    Bypass(Value, usize),
    Constant(Value, i8),
    /// Replaces a value by a new argument that holds what it came to. Unlike a constant, that folds nothing away.
    ToArgument(Value),
    /// Takes a lane of an operation's operands, and not of its result.
    Narrow(Value),
    DropParam(usize),
}

/// The case after an edit, if that leaves valid IR.
pub fn apply(case: &Case, edit: Edit) -> Option<Case> {
    let mut new = case.clone();
    let Case { kernel, inputs, setup } = &mut new;
    match edit {
        Edit::DefaultSetup => {
            *setup = setup.plainest();
            inputs.aliases.clear();
        }
        Edit::DropPasses(start, length) => {
            let end = setup.first_passes.len().min(start + length);
            setup.first_passes.drain(start..end);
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
            for block_loop in &mut kernel.grid.blocks {
                block_loop.extent = Extent::Fixed(1);
            }
        }
        Edit::OneThread => {
            inputs.threads = [1; 3];
            for thread_loop in &mut kernel.grid.threads {
                thread_loop.extent = Extent::Fixed(1);
            }
        }
        Edit::OneThreadOn(axis) => {
            inputs.threads[axis as usize] = 1;
            kernel.grid.threads[axis as usize].extent = Extent::Fixed(1);
        }
        _ => {}
    }
    let deleted = match edit {
        Edit::Delete(start, length) => kernel.stmts().skip(start).take(length).map(|(id, _)| id).collect(),
        _ => Vec::new(),
    };
    let mut new_argument = None;
    if let Edit::ToArgument(value) = edit {
        let name = (0..).map(|number| format!("p{number}")).find(|name| !inputs.scalars.contains_key(name))?;
        inputs.scalars.insert(name.clone(), observe(case, value)?);
        new_argument = Some(Uniform::new(name, kernel.ty(value).scalar));
    }
    *kernel = kernel.rewrite(&Editor { edit, deleted, new_argument }).ok()?;
    kernel.verify().is_ok().then_some(new)
}

struct Editor {
    edit: Edit,
    deleted: Vec<StmtId>,
    new_argument: Option<Uniform>,
}

impl Editor {
    /// The argument that replaces a value, if this edit has one for it.
    fn argument_for<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        if !matches!(self.edit, Edit::ToArgument(value) if value == old) {
            return None;
        }
        let argument = rewriter.new.add_uniform(self.new_argument.clone()?);
        Some(rewriter.new.uniform(argument))
    }
}

impl Rewrite for Editor {
    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        match self.edit {
            Edit::Constant(value, number) if value == old => Some(rewriter.new.int(rewriter.old.ty(old), number)),
            _ => self.argument_for(rewriter, old),
        }
    }

    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        match self.edit {
            Edit::Bypass(value, position) if value == site.old => {
                let operand = site.operands[position];
                let fitted = if operand.ty().lanes == site.ty.lanes {
                    operand
                } else {
                    lane_of(operand, 0).broadcast(site.ty.lanes)
                };
                Some(fitted.cast(site.ty.scalar))
            }
            Edit::Narrow(value) if value == site.old => {
                let (op, vectors) =
                    site.operands[0].op().filter(|(op, _)| op.is_lanewise() && *op != Op::Reinterpret)?;
                let lane = site.operands[1].as_int()? as u16;
                let lanes: Vec<Expr> = vectors.iter().map(|&vector| lane_of(vector, lane)).collect();
                Some(site.rewriter.new.typed_op(op, site.ty, &lanes))
            }
            _ => self.leaf(site.rewriter, site.old),
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        if let [result] = *stmt.results()
            && let Some(argument) = self.argument_for(rewriter, result)
        {
            return rewriter.bind(result, argument);
        }
        if self.deleted.contains(&id) {
            for &result in stmt.results() {
                rewriter.bind(result, b.int(rewriter.old.ty(result), 0));
            }
            return;
        }
        match (self.edit, stmt, stmt.place()) {
            (Edit::Inline(target, region), _, _) if target == id => {
                if let Stmt::For(for_loop) = stmt {
                    rewriter.bind(for_loop.index, rewriter.value(for_loop.start));
                    rewriter.bind_all(&for_loop.carried, &rewriter.values(&for_loop.initial));
                }
                if let Stmt::DoWhile { carried, initial, .. } = stmt {
                    rewriter.bind_all(carried, &rewriter.values(initial));
                }
                rewriter.bind_all(stmt.results(), &rewriter.inline(stmt.regions()[region]));
            }
            (Edit::DropResult(target, position), _, _) if target == id => drop_result(rewriter, stmt, position),
            (Edit::DropPredicate(target), _, Some(place)) if target == id => {
                let mut place = rewriter.place(place);
                place.predicate = None;
                if let Stmt::Store { value, .. } = *stmt {
                    b.store(place, rewriter.value(value));
                } else if let [result] = *stmt.results() {
                    rewriter.bind(result, b.load(place, rewriter.old.ty(result).scalar));
                }
            }
            (Edit::PlainStore(target), &Stmt::Atomic { value, .. }, Some(place)) if target == id => {
                b.store(rewriter.place(place), rewriter.value(value));
            }
            (Edit::PlainStore(target), &Stmt::Exchange { result, value, .. }, Some(place)) if target == id => {
                rewriter.bind(result, b.load(rewriter.place(place), rewriter.old.ty(result).scalar));
                b.store(rewriter.place(place), rewriter.value(value));
            }
            (Edit::PlainStore(target), Stmt::Update { old, body, .. }, Some(place)) if target == id => {
                rewriter.bind(*old, b.int(rewriter.old.ty(*old), 0));
                b.store(rewriter.place(place), rewriter.inline(body)[0]);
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
        Stmt::For(for_loop) => {
            let start = rewriter.value(for_loop.start);
            let end = rewriter.value(for_loop.end);
            let initial = rewriter.values(&for_loop.initial);
            let carried: Vec<_> = for_loop.carried.iter().map(|&var| rewriter.fresh(var)).zip(initial).collect();
            rewriter.bind(for_loop.carried[position], carried[position].1);
            b.repeat(rewriter.fresh(for_loop.index), start, end, &without(&carried, position), region(&for_loop.body))
        }
        Stmt::DoWhile { carried: variables, initial, body, .. } => {
            let initial = rewriter.values(initial);
            let carried: Vec<_> = variables.iter().map(|&var| rewriter.fresh(var)).zip(initial).collect();
            rewriter.bind(variables[position], carried[position].1);
            b.do_while(&without(&carried, position), region(body))
        }
        _ => return,
    };
    rewriter.bind_all(&without(stmt.results(), position), &kept);
    rewriter.bind(dropped, b.int(rewriter.old.ty(dropped), 0));
}

/// One lane of a vector, or a scalar itself.
fn lane_of(value: Expr, lane: u16) -> Expr {
    if value.ty().is_vector() { value.lane(lane) } else { value }
}
