//! The edits that the reducer tries.

use sylvite_ir::{Axis, Expr, Extent, Op, Param, Rewrite, Rewriter, Site, Stmt, StmtId, Uniform, Value};

use super::case::Case;
use super::observe::observe;
use super::setup::Setup;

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
    Freeze(Value),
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
    let mut frozen = None;
    if let Edit::Freeze(value) = edit {
        let name = (0..).map(|number| format!("p{number}")).find(|name| !inputs.scalars.contains_key(name))?;
        inputs.scalars.insert(name.clone(), observe(case, value)?);
        frozen = Some(Uniform::new(name, kernel.ty(value).scalar));
    }
    *kernel = kernel.rewrite(&Editor { edit, deleted, frozen }).ok()?;
    kernel.verify().is_ok().then_some(new)
}

struct Editor {
    edit: Edit,
    deleted: Vec<StmtId>,
    frozen: Option<Uniform>,
}

impl Editor {
    fn thaw<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        let uniform = self.frozen.clone().filter(|_| matches!(self.edit, Edit::Freeze(value) if value == old))?;
        Some(rewriter.new.uniform(rewriter.new.add_uniform(uniform)))
    }
}

impl Rewrite for Editor {
    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        match self.edit {
            Edit::Constant(value, number) if value == old => Some(rewriter.new.int(rewriter.old.ty(old), number)),
            _ => self.thaw(rewriter, old),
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
            Edit::Narrow(value) if value == site.old => {
                let (op, vectors) =
                    site.operands[0].op().filter(|(op, _)| op.is_lanewise() && *op != Op::Reinterpret)?;
                let lane = site.operands[1].as_int()? as u16;
                let lanes: Vec<Expr> =
                    vectors.iter().map(|it| if it.ty().is_vector() { it.lane(lane) } else { *it }).collect();
                Some(site.rewriter.new.typed_op(op, site.ty, &lanes))
            }
            _ => self.leaf(site.rewriter, site.old),
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        if let [result] = *stmt.results()
            && let Some(argument) = self.thaw(rewriter, result)
        {
            return rewriter.bind(result, argument);
        }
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
            (Edit::PlainStore(target), &Stmt::Atomic { value, .. }, Some(place)) if target == id => {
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
