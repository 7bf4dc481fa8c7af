//! Statements and control flow.

use sylvite_ir::{Axis, Error, Fence, Region, Result, Scalar, Span};

use super::Translator;
use crate::halide::atomics::AtomicBlock;
use crate::halide::survey::LoopPlacement;
use crate::halide::syntax::{BlockId, ExprId, ExprKind, Loop, LoopKind, Stmt, StmtKind};
use crate::halide::version::HalideVersion;

// The bits of the mask that `gpu_thread_barrier` takes.
const FENCE_DEVICE: i128 = 1;
const FENCE_SHARED: i128 = 2;
const FENCE_BOTH: i128 = FENCE_DEVICE | FENCE_SHARED;

impl<'a> Translator<'a> {
    pub(super) fn stmts(&mut self, stmts: &'a [Stmt<'a>]) -> Result<()> {
        let outer_values = self.values.mark();
        let outer_arrays = self.arrays.mark();
        for stmt in stmts {
            // The builder has kept an error, such as nesting past its limit, and `finish` will return it.
            if self.builder.has_failed() {
                break;
            }
            self.at(stmt.span, |translator| translator.stmt(stmt))?;
        }
        self.values.restore(outer_values);
        self.arrays.restore(outer_arrays);
        Ok(())
    }

    fn block(&mut self, block: BlockId) -> Result<()> {
        self.stmts(&self.tree[block])
    }

    fn region(&mut self, block: BlockId) -> Result<Region> {
        self.builder.begin_region();
        self.block(block)?;
        Ok(self.builder.end_region(&[]))
    }

    fn stmt(&mut self, stmt: &'a Stmt<'a>) -> Result<()> {
        match stmt.kind {
            StmtKind::Let(name, value) => self.bind(name, value),
            StmtKind::Allocate(ref allocate) => self.allocate(allocate),
            StmtKind::Store(ref store) => self.store(store),
            StmtKind::Evaluate(value) => self.evaluate(value),
            StmtKind::Assert(..) => {
                self.drop_check(stmt.span);
                Ok(())
            }
            StmtKind::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            StmtKind::Loop(ref for_loop) if for_loop.kind.is_gpu() => self.gpu_loop(for_loop),
            StmtKind::Loop(ref for_loop) => self.serial_loop(for_loop),
            StmtKind::Atomic { has_mutex: true, .. } => Err(Error::new("a kernel cannot lock a mutex").with_help(
                "make each element of the Tuple depend on itself alone, or use `rfactor` in place of `atomic`",
            )),
            StmtKind::Atomic { func, body, whole_span, .. } if !self.in_atomic_block => {
                self.atomic_blocks.push(AtomicBlock { func: func.map(str::to_owned), span: whole_span });
                self.in_atomic_block = true;
                self.block(body)?;
                self.in_atomic_block = false;
                Ok(())
            }
            StmtKind::Atomic { body, .. } | StmtKind::Scope(body) => self.block(body),
            StmtKind::Stage { func, produces, body } => {
                self.stored_types.enter_stage(func, produces);
                self.block(body)?;
                self.stored_types.leave_stage();
                Ok(())
            }
            StmtKind::Task(_) => Err(Error::new("a kernel cannot run tasks or wait on semaphores")
                .with_help("remove `async` from the Funcs that are computed inside GPU loops")),
            StmtKind::Kernel { .. } => Err(Error::new("a kernel cannot contain another")),
        }
    }

    fn branch(&mut self, condition: ExprId, then: BlockId, otherwise: Option<BlockId>) -> Result<()> {
        let condition = self.expr_of_type(condition, Scalar::Bool, "the condition of an `if`")?;
        let then = self.region(then)?;
        let otherwise = match otherwise {
            Some(block) => self.region(block)?,
            None => Region::default(),
        };
        self.builder.branch(condition, then, otherwise);
        Ok(())
    }

    pub(super) fn drop_check(&mut self, span: Span) {
        let help = "a shader cannot report a failure; check the condition before the GPU loops if it matters";
        self.warn(span, "assertions and `require` conditions inside kernels are dropped", help);
    }

    /// An expression whose value is ignored.
    pub(super) fn evaluate(&mut self, id: ExprId) -> Result<()> {
        self.at(self.tree[id].span, |translator| translator.side_effects_of(id))
    }

    fn side_effects_of(&mut self, id: ExprId) -> Result<()> {
        let expr = &self.tree[id];
        match (expr.kind, &expr.operands[..]) {
            (ExprKind::Call("gpu_thread_barrier" | "halide_gpu_thread_barrier"), mask) => self.barrier(mask)?,
            (ExprKind::Call("image_store"), operands) => self.image_store(operands)?,
            (ExprKind::Call("prefetch" | "stream_store_fence"), _) => {}
            (ExprKind::Let(name), &[value, body]) => {
                let outer_values = self.values.mark();
                self.bind(name, value)?;
                self.evaluate(body)?;
                self.values.restore(outer_values);
            }
            _ => _ = self.expr(id, None)?,
        }
        Ok(())
    }

    fn barrier(&mut self, operands: &[ExprId]) -> Result<()> {
        let mask = match *operands {
            // Older releases have no mask, and fence everything.
            [] => Some(FENCE_BOTH),
            [mask] => self.expr(mask, None)?.as_int(),
            _ => None,
        };
        let Some(mask @ 0..=FENCE_BOTH) = mask else {
            return Err(Error::new("a barrier takes one constant mask")
                .with_help("1 fences device memory, 2 shared memory, 3 both"));
        };
        self.builder.barrier(Fence { device: mask & FENCE_DEVICE != 0, shared: mask & FENCE_SHARED != 0 });
        Ok(())
    }

    fn serial_loop(&mut self, for_loop: &Loop<'a>) -> Result<()> {
        let start = self.expr_of_type(for_loop.min, Scalar::I32, "a loop's bound")?;
        let bound = self.expr_of_type(for_loop.bound, Scalar::I32, "a loop's bound")?;
        let end = match self.source.version {
            HalideVersion::V21 => start + bound,
            HalideVersion::Main => bound + 1,
        };
        let index = self.builder.var(Scalar::I32).named(for_loop.name);
        self.stored_types.note_loop(index, start, end);
        let outer_values = self.values.mark();
        self.values.bind(for_loop.name, Some(index));
        let body = self.region(for_loop.body)?;
        self.values.restore(outer_values);
        self.builder.repeat(index, start, end, &[], body);
        Ok(())
    }

    /// Every thread runs the whole kernel, so a GPU loop only gives a name to an index in the grid.
    fn gpu_loop(&mut self, gpu_loop: &Loop<'a>) -> Result<()> {
        let layout = &self.source.layout;
        let LoopPlacement { axis, extent } = layout.loops[&gpu_loop.bound];
        let outer_values = self.values.mark();
        let outer_thread_loops = self.in_thread_loop;
        let (grid_index, launched) = if gpu_loop.kind == LoopKind::Block {
            (self.builder.block_id(axis), &layout.grid.blocks[axis as usize])
        } else {
            self.in_thread_loop[axis as usize] = true;
            (self.builder.thread_id(axis), &layout.grid.threads[axis as usize])
        };
        let min = self.expr_of_type(gpu_loop.min, Scalar::I32, "a loop's bound")?;
        self.values.bind(gpu_loop.name, Some(min + grid_index));
        if let Some(extent) = extent
            && launched.fixed() != Some(extent)
        {
            // Another loop on this axis is longer.
            let body = self.region(gpu_loop.body)?;
            self.builder.branch(grid_index.lt(extent), body, Region::default());
        } else {
            self.block(gpu_loop.body)?;
        }
        self.values.restore(outer_values);
        self.in_thread_loop = outer_thread_loops;
        Ok(())
    }

    /// The axes that have several threads but no loop around this point. What is here happens once along them.
    pub(super) fn axes_outside_threads(&self) -> Vec<Axis> {
        let mut axes = Vec::new();
        for axis in Axis::ALL {
            let has_one_thread = self.source.layout.grid.threads[axis as usize].fixed() == Some(1);
            if !has_one_thread && !self.in_thread_loop[axis as usize] {
                axes.push(axis);
            }
        }
        axes
    }
}
