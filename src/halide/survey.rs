//! A first look at a kernel, for what translation must know beforehand: its grid and its free variables.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sylvite_ir::{Axis, Error, Extent, Grid, GridLoop, Result, Span};

use super::formula::formula;
use super::known::{Known, Names, define, describe};
use super::scope::Scope;
use super::syntax::{
    Allocate, Argument, ArgumentKind, BlockId, ExprId, ExprKind, Loop, LoopKind, Stmt, StmtKind, Tree, Written,
    named_constant, recurse,
};
use super::version::HalideVersion;

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub layout: Layout,
    /// Halide's closure, by whether each is a scalar and then by name. Bounds of GPU loops are the host's business.
    pub free_variables: BTreeMap<(bool, &'a str), Argument<'a>>,
}

/// The grid, and the place in it of each GPU loop. Loop partitioning can leave several loops on one axis.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub grid: Grid,
    /// By the loop's `bound`, which is a node that no other loop has.
    pub loops: FxHashMap<ExprId, LoopPlacement>,
    /// Whether the threads along x are lanes, which can read one another's registers.
    pub has_lanes: bool,
}

#[derive(Clone, Copy)]
pub(super) struct LoopPlacement {
    pub axis: Axis,
    /// The loop's own extent, if that is constant.
    pub extent: Option<u32>,
}

/// Where the schedule has put some statements. Those of the CPU become a kernel of one thread.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Processor {
    Gpu,
    Cpu,
}

pub(super) fn survey<'a>(
    tree: &'a Tree<'a>,
    names: &mut Names<'a>,
    body: &'a [Stmt<'a>],
    version: HalideVersion,
    scheduled_for: Processor,
) -> Result<Survey<'a>> {
    let mut surveyor = Surveyor {
        tree,
        names,
        version,
        scheduled_for,
        allocations: Scope::default(),
        enclosing_loops: Vec::new(),
        survey: Survey::default(),
    };
    surveyor.stmts(body)?;
    Ok(surveyor.survey)
}

struct Surveyor<'s, 'a> {
    tree: &'a Tree<'a>,
    names: &'s mut Names<'a>,
    version: HalideVersion,
    scheduled_for: Processor,
    allocations: Scope<'a, ()>,
    /// The GPU loops around this point, outermost first.
    enclosing_loops: Vec<EnclosingLoop>,
    survey: Survey<'a>,
}

struct EnclosingLoop {
    is_block: bool,
    /// The axes that loops of the same level, block or thread, have taken inside it.
    inner_axes: [bool; 3],
}

/// Statements, and the grid.
impl<'a> Surveyor<'_, 'a> {
    fn block(&mut self, block: BlockId) -> Result<()> {
        self.stmts(&self.tree[block])
    }

    fn stmts(&mut self, stmts: &'a [Stmt<'a>]) -> Result<()> {
        let outer_names = self.names.mark();
        let outer_allocations = self.allocations.mark();
        for stmt in stmts {
            recurse(|| self.stmt(stmt))?;
        }
        self.names.restore(outer_names);
        self.allocations.restore(outer_allocations);
        Ok(())
    }

    fn stmt(&mut self, stmt: &'a Stmt<'a>) -> Result<()> {
        match stmt.kind {
            StmtKind::Let(name, value) => {
                self.expr(value);
                define(self.tree, self.names, name, value, true);
            }
            StmtKind::Allocate(ref allocate) => self.allocate(allocate, stmt.span),
            StmtKind::Store(ref store) => {
                self.note_use(store.name, ArgumentKind::Buffer, None, stmt.span);
                self.exprs(&[store.index, store.value]);
                self.exprs(store.predicate.as_slice());
            }
            StmtKind::Evaluate(value) => self.expr(value),
            StmtKind::Assert(condition, message) => self.exprs(&[condition, message]),
            StmtKind::If { condition, then, otherwise } => {
                self.expr(condition);
                self.block(then)?;
                if let Some(otherwise) = otherwise {
                    self.block(otherwise)?;
                }
            }
            StmtKind::Loop(ref for_loop) => self.for_loop(for_loop, stmt.span).map_err(|error| error.at(stmt.span))?,
            StmtKind::Atomic { body, .. }
            | StmtKind::Stage { body, .. }
            | StmtKind::Scope(body)
            | StmtKind::Task(body)
            | StmtKind::Kernel { body, .. } => self.block(body)?,
        }
        Ok(())
    }

    fn allocate(&mut self, allocate: &Allocate<'a>, span: Span) {
        if let Some((base, offset)) = self.tree.alias_of(allocate) {
            self.note_use(base, ArgumentKind::Buffer, None, span);
            self.expr(offset);
        } else {
            self.exprs(&allocate.extents);
            self.exprs(allocate.condition.as_slice());
        }
        self.allocations.bind(allocate.name, ());
    }

    fn for_loop(&mut self, for_loop: &Loop<'a>, span: Span) -> Result<()> {
        self.expr(for_loop.min);
        match for_loop.kind {
            LoopKind::Block | LoopKind::Thread | LoopKind::Lane => self.gpu_loop(for_loop, span),
            LoopKind::Parallel if self.scheduled_for == Processor::Gpu => {
                Err(Error::new("a kernel cannot contain a parallel CPU loop")
                    .with_help("schedule this loop with `gpu_threads`, or leave it serial"))
            }
            LoopKind::Unlowered => Err(Error::new("this loop has not been lowered").with_help(
                "Sylvite reads Halide's `conceptual_stmt` output, in which vectorized loops have become vectors",
            )),
            LoopKind::Serial | LoopKind::Parallel => {
                self.expr(for_loop.bound);
                self.loop_body(for_loop)
            }
        }
    }

    fn loop_body(&mut self, for_loop: &Loop<'a>) -> Result<()> {
        let outer_names = self.names.mark();
        self.names.bind(for_loop.name, Known::local());
        self.block(for_loop.body)?;
        self.names.restore(outer_names);
        Ok(())
    }

    fn gpu_loop(&mut self, gpu_loop: &Loop<'a>, span: Span) -> Result<()> {
        let is_block = gpu_loop.kind == LoopKind::Block;
        let level = if is_block { "block" } else { "thread" };
        let depth_in_level = self.enclosing_loops.iter().filter(|outer| outer.is_block == is_block).count();
        if is_block && depth_in_level < self.enclosing_loops.len() {
            return Err(Error::new("a block loop cannot be inside a thread loop")
                .with_help("reorder the loops so that `gpu_blocks` are outside `gpu_threads`"));
        }
        if gpu_loop.name.ends_with("_id_w") || depth_in_level == Axis::ALL.len() {
            return Err(Error::new(format!("this is a fourth {level} dimension, and Direct3D has three"))
                .with_help("`fuse` two of the loops, or leave one serial"));
        }
        let extent = self.extent(gpu_loop);

        // The axis can depend on the loops inside, so they come first.
        self.enclosing_loops.push(EnclosingLoop { is_block, inner_axes: [false; 3] });
        self.loop_body(gpu_loop)?;
        let inner_axes = self.enclosing_loops.pop().expect("pushed above").inner_axes;
        let Some(axis) = choose_axis(gpu_loop.name, inner_axes) else {
            return Err(Error::new(format!("a {level} loop inside this one has the same axis"))
                .with_help(format!("end their names with `{level}_id_x`, `{level}_id_y` and `{level}_id_z`")));
        };
        if gpu_loop.kind == LoopKind::Lane && axis != Axis::X {
            return Err(Error::new("a loop over lanes must be inside all the thread loops")
                .with_help("reorder the loops so that `gpu_lanes` is inside `gpu_threads`"));
        }
        for outer in &mut self.enclosing_loops {
            outer.inner_axes[axis as usize] |= outer.is_block == is_block;
        }

        let layout = &mut self.survey.layout;
        layout.has_lanes |= gpu_loop.kind == LoopKind::Lane;
        let grid_loop = GridLoop::new(gpu_loop.name, extent, span);
        layout.loops.insert(gpu_loop.bound, LoopPlacement { axis, extent: grid_loop.fixed() });
        let launched = if is_block { &mut layout.grid.blocks } else { &mut layout.grid.threads };
        keep_longer(&mut launched[axis as usize], grid_loop);
        Ok(())
    }

    fn extent(&mut self, gpu_loop: &Loop) -> Extent {
        let min = describe(self.tree, self.names, gpu_loop.min).constant;
        let bound = describe(self.tree, self.names, gpu_loop.bound).constant;
        let constant_extent = match (self.version, min, bound) {
            (HalideVersion::V21, _, Some(extent)) => Some(i64::from(extent)),
            (HalideVersion::Main, Some(min), Some(max)) => Some(i64::from(max) - i64::from(min) + 1),
            _ => None,
        };
        if let Some(extent) = constant_extent {
            return Extent::Fixed(extent.clamp(0, u32::MAX.into()) as u32);
        }
        let bound_text = formula(self.tree, self.names, gpu_loop.bound);
        Extent::Launch(match self.version {
            HalideVersion::V21 => bound_text,
            HalideVersion::Main if !bound_text.is_empty() && min == Some(0) => format!("{bound_text} + 1"),
            HalideVersion::Main => String::new(),
        })
    }
}

/// Halide's names give the axis. Otherwise, the innermost loop is x. `None` if a loop inside has taken the axis.
fn choose_axis(loop_name: &str, inner_axes: [bool; 3]) -> Option<Axis> {
    let is_free = |axis: &Axis| !inner_axes[*axis as usize];
    let named_axis = match loop_name.rsplit_once("_id_") {
        Some((_, "x")) => Axis::X,
        Some((_, "y")) => Axis::Y,
        Some((_, "z")) => Axis::Z,
        _ => return Axis::ALL.into_iter().find(is_free),
    };
    is_free(&named_axis).then_some(named_axis)
}

/// The launch must cover every loop on an axis. Translation guards those that are shorter.
fn keep_longer(launched: &mut GridLoop, other: GridLoop) {
    let is_first_on_axis = launched.span == Span::default();
    let is_longer = match (other.fixed(), launched.fixed()) {
        (Some(other_extent), Some(launched_extent)) => other_extent > launched_extent,
        (Some(_), None) => false,
        (None, _) => true,
    };
    if is_first_on_axis || is_longer {
        *launched = other;
    }
}

/// Expressions, and the free variables.
impl<'a> Surveyor<'_, 'a> {
    fn exprs(&mut self, ids: &[ExprId]) {
        for &id in ids {
            recurse(|| self.expr(id));
        }
    }

    fn expr(&mut self, id: ExprId) {
        let expr = &self.tree[id];
        match (expr.kind, &expr.operands[..]) {
            (ExprKind::Name(name), _) => self.note_use(name, ArgumentKind::Scalar, expr.ty, expr.span),
            (ExprKind::Load(name), operands) => {
                self.note_use(name, ArgumentKind::Buffer, expr.ty, expr.span);
                self.exprs(operands);
            }
            (ExprKind::Call(callee @ ("image_load" | "image_store")), [texture, _descriptor, operands @ ..]) => {
                if let Some(name) = self.tree.name(*texture) {
                    // The type of a store is not that of its texels.
                    let element = if callee == "image_load" { expr.ty } else { None };
                    self.note_use(name, ArgumentKind::Texture, element, expr.span);
                }
                self.exprs(operands);
            }
            (ExprKind::Call("vector_reduce"), [_operator, operands @ ..]) => self.exprs(operands),
            (ExprKind::Let(name), &[value, body]) => {
                self.exprs(&[value]);
                let outer_names = self.names.mark();
                self.names.bind(name, Known::local());
                self.exprs(&[body]);
                self.names.restore(outer_names);
            }
            (_, operands) => self.exprs(operands),
        }
    }

    /// Notes a use of a name, which makes it an argument unless the kernel defines it.
    fn note_use(&mut self, name: &'a str, kind: ArgumentKind, ty: Option<Written>, span: Span) {
        let is_scalar = kind == ArgumentKind::Scalar;
        let is_defined = if !is_scalar {
            self.allocations.get(name).is_some()
        } else if let Some(known) = self.names.get(name) {
            known.is_local
        } else {
            ty.is_none() && named_constant(name).is_some()
        };
        if !is_defined {
            let first_use = Argument { name, kind, ty, alignment: None, span };
            let argument = self.survey.free_variables.entry((is_scalar, name)).or_insert(first_use);
            argument.ty = argument.ty.or(ty);
        }
    }
}
