//! A first look at a kernel, for what translation must know beforehand: its grid and the names that it leaves free.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sylvite_ir::{Axis, Error, Extent, Grid, GridLoop, Result, Span};

use super::HalideVersion;
use super::known::{Known, Names, define, describe, formula};
use super::scope::Scope;
use super::syntax::{
    Allocate, Argument, ArgumentKind, BlockId, ExprId, ExprKind, Loop, LoopKind, Stmt, StmtKind, Tree, Written, recurse,
};
use super::translate::named_constant;

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub grid: Layout,
    /// Halide's closure, by whether each is a scalar and then by name. Bounds of GPU loops are the host's business.
    pub free: BTreeMap<(bool, &'a str), Argument<'a>>,
}

/// The grid, and the place in it of each GPU loop. Loop partitioning can leave several loops on one axis.
#[derive(Default)]
pub(super) struct Layout {
    pub grid: Grid,
    /// The axis, and the extent if it is constant, by the loop's `bound`.
    pub loops: FxHashMap<ExprId, (Axis, Option<u32>)>,
}

pub(super) fn survey<'a>(
    tree: &'a Tree<'a>,
    names: &mut Names<'a>,
    body: &'a [Stmt<'a>],
    version: HalideVersion,
) -> Result<Survey<'a>> {
    let mut surveyor =
        Surveyor { tree, names, version, allocations: Scope::default(), open: Vec::new(), found: Survey::default() };
    surveyor.stmts(body)?;
    Ok(surveyor.found)
}

/// The allocation and the offset in `custom_new { offset_pointer(base, offset) }`.
pub(super) fn alias_of<'a>(tree: &Tree<'a>, allocate: &Allocate) -> Option<(&'a str, ExprId)> {
    let pointer = &tree[allocate.custom_new?];
    match (pointer.kind, &pointer.operands[..]) {
        (ExprKind::Call("offset_pointer"), &[base, offset]) => Some((tree.name(base)?, offset)),
        _ => None,
    }
}

struct Surveyor<'s, 'a> {
    tree: &'a Tree<'a>,
    names: &'s mut Names<'a>,
    version: HalideVersion,
    allocations: Scope<'a, ()>,
    /// The GPU loops around this point, each with the axes that loops of its kind have taken inside it.
    open: Vec<(LoopKind, [bool; 3])>,
    found: Survey<'a>,
}

impl<'a> Surveyor<'_, 'a> {
    fn block(&mut self, block: BlockId) -> Result<()> {
        self.stmts(&self.tree[block])
    }

    fn stmts(&mut self, stmts: &'a [Stmt<'a>]) -> Result<()> {
        let marks = (self.names.mark(), self.allocations.mark());
        recurse(|| stmts.iter().try_for_each(|stmt| self.stmt(stmt)))?;
        self.names.restore(marks.0);
        self.allocations.restore(marks.1);
        Ok(())
    }

    fn stmt(&mut self, stmt: &'a Stmt<'a>) -> Result<()> {
        match stmt.kind {
            StmtKind::Let(name, value) => {
                self.expr(value);
                define(self.tree, self.names, name, value, true);
            }
            StmtKind::Allocate(ref allocate) => {
                if let Some((base, offset)) = alias_of(self.tree, allocate) {
                    self.note(base, ArgumentKind::Buffer, None, stmt.span);
                    self.expr(offset);
                } else {
                    allocate.extents.iter().chain(&allocate.condition).for_each(|&operand| self.expr(operand));
                }
                self.allocations.bind(allocate.name, ());
            }
            StmtKind::Store(ref store) => {
                self.note(store.name, ArgumentKind::Buffer, None, stmt.span);
                [store.index, store.value].into_iter().chain(store.predicate).for_each(|operand| self.expr(operand));
            }
            StmtKind::Evaluate(value) => self.expr(value),
            StmtKind::Assert(condition, message) => [condition, message].into_iter().for_each(|part| self.expr(part)),
            StmtKind::If { condition, then, otherwise } => {
                self.expr(condition);
                self.block(then)?;
                otherwise.map_or(Ok(()), |block| self.block(block))?;
            }
            StmtKind::Loop(ref each) => self.for_loop(each, stmt.span).map_err(|error| error.at(stmt.span))?,
            StmtKind::Atomic { body, .. }
            | StmtKind::Stage { body, .. }
            | StmtKind::Scope(body)
            | StmtKind::Task(body)
            | StmtKind::Kernel { body, .. } => self.block(body)?,
        }
        Ok(())
    }

    fn for_loop(&mut self, each: &Loop<'a>, span: Span) -> Result<()> {
        self.expr(each.min);
        match each.kind {
            LoopKind::Block | LoopKind::Thread => self.gpu_loop(each, span),
            LoopKind::Lane => Err(Error::new("`gpu_lanes` is not supported")
                .with_help("schedule this loop with `gpu_threads`, and share values through GPUShared memory")),
            LoopKind::Parallel => Err(Error::new("a kernel cannot contain a parallel CPU loop")
                .with_help("schedule this loop with `gpu_threads`, or leave it serial")),
            LoopKind::Unlowered => Err(Error::new("this loop has not been lowered").with_help(
                "Sylvite reads Halide's `conceptual_stmt` output, in which vectorized loops have become vectors",
            )),
            LoopKind::Serial => {
                self.expr(each.bound);
                self.loop_body(each)
            }
        }
    }

    fn loop_body(&mut self, each: &Loop<'a>) -> Result<()> {
        let mark = self.names.mark();
        self.names.bind(each.name, Known { is_local: true, ..Known::default() });
        self.block(each.body)?;
        self.names.restore(mark);
        Ok(())
    }

    fn gpu_loop(&mut self, each: &Loop<'a>, span: Span) -> Result<()> {
        let is_block = each.kind == LoopKind::Block;
        let noun = if is_block { "block" } else { "thread" };
        if is_block && self.open.iter().any(|&(kind, _)| kind == LoopKind::Thread) {
            return Err(Error::new("a block loop cannot be inside a thread loop")
                .with_help("reorder the loops so that `gpu_blocks` are outside `gpu_threads`"));
        }
        if each.name.ends_with("_id_w") || self.open.iter().filter(|&&(kind, _)| kind == each.kind).count() == 3 {
            return Err(Error::new(format!("this is a fourth {noun} dimension, and Direct3D has three"))
                .with_help("`fuse` two of the loops, or leave one serial"));
        }
        let extent = self.extent(each);
        self.open.push((each.kind, [false; 3]));
        self.loop_body(each)?;
        let inside = self.open.pop().map_or([false; 3], |(_, taken)| taken);

        // Halide's names give the axis. Otherwise, the innermost loop is x.
        let named = each.name.rsplit_once("_id_").map(|(_, letter)| letter);
        let axis = Axis::ALL.into_iter().find(|axis| named.is_some_and(|letter| letter.chars().eq([axis.letter()])));
        let axis = axis.or_else(|| Axis::ALL.into_iter().find(|&axis| !inside[axis as usize]));
        let Some(axis) = axis.filter(|&axis| !inside[axis as usize]) else {
            return Err(Error::new(format!("a {noun} loop inside this one has the same axis"))
                .with_help(format!("end their names with `{noun}_id_x`, `{noun}_id_y` and `{noun}_id_z`")));
        };
        for (_, taken) in self.open.iter_mut().filter(|(kind, _)| *kind == each.kind) {
            taken[axis as usize] = true;
        }

        let Layout { grid, loops } = &mut self.found.grid;
        let this = GridLoop::new(each.name, extent, span);
        loops.insert(each.bound, (axis, this.fixed()));
        let slot = &mut (if is_block { &mut grid.blocks } else { &mut grid.threads })[axis as usize];
        // The launch must cover every loop on the axis. Translation guards those that are shorter.
        let is_first = slot.span == Span::default();
        if is_first || this.fixed().is_none_or(|new| slot.fixed().is_some_and(|old| new > old)) {
            *slot = this;
        }
        Ok(())
    }

    fn extent(&mut self, each: &Loop) -> Extent {
        let [min, bound] = [each.min, each.bound].map(|part| describe(self.tree, self.names, part).constant);
        let constant = match self.version {
            HalideVersion::V21 => bound.map(i64::from),
            HalideVersion::Main => min.zip(bound).map(|(min, max)| i64::from(max) - i64::from(min) + 1),
        };
        if let Some(extent) = constant {
            return Extent::Fixed(extent.clamp(0, u32::MAX.into()) as u32);
        }
        let text = formula(self.tree, self.names, each.bound);
        Extent::Launch(match self.version {
            HalideVersion::Main if !text.is_empty() && min == Some(0) => format!("{text} + 1"),
            HalideVersion::Main => String::new(),
            HalideVersion::V21 => text,
        })
    }

    fn expr(&mut self, id: ExprId) {
        let expr = &self.tree[id];
        let mut operands = &expr.operands[..];
        match (expr.kind, operands) {
            (ExprKind::Name(name), _) => self.note(name, ArgumentKind::Scalar, expr.ty, expr.span),
            (ExprKind::Load(name), _) => self.note(name, ArgumentKind::Buffer, expr.ty, expr.span),
            (ExprKind::Call(callee @ ("image_load" | "image_store")), &[name, _descriptor, ..]) => {
                if let Some(name) = self.tree.name(name) {
                    self.note(name, ArgumentKind::Texture, expr.ty.filter(|_| callee == "image_load"), expr.span);
                }
                operands = &operands[2..];
            }
            (ExprKind::Call("vector_reduce"), [_operator, rest @ ..]) => operands = rest,
            (ExprKind::Let(name), &[value, body]) => {
                recurse(|| self.expr(value));
                let mark = self.names.mark();
                self.names.bind(name, Known { is_local: true, ..Known::default() });
                recurse(|| self.expr(body));
                return self.names.restore(mark);
            }
            _ => {}
        }
        recurse(|| operands.iter().for_each(|&operand| self.expr(operand)));
    }

    /// Notes a use of a name, which makes it an argument unless the kernel defines it.
    fn note(&mut self, name: &'a str, kind: ArgumentKind, ty: Option<Written>, span: Span) {
        let is_scalar = kind == ArgumentKind::Scalar;
        let is_defined = match is_scalar {
            true => self.names.get(name).map_or(ty.is_none() && named_constant(name).is_some(), |known| known.is_local),
            false => self.allocations.get(name).is_some(),
        };
        if !is_defined {
            let first = Argument { name, kind, ty, alignment: None, span };
            let argument = self.found.free.entry((is_scalar, name)).or_insert(first);
            argument.ty = argument.ty.or(ty);
        }
    }
}
