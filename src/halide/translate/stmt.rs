//! Statements and control flow.

use sylvite_ir::{Axis, Error, Fence, Region, Result, Scalar, Span};

use super::Translator;
use super::atomic::AtomicLoads;
use crate::halide::HalideVersion;
use crate::halide::syntax::{BlockId, ExprId, ExprKind, Loop, LoopKind, Stmt, StmtKind};

impl<'a> Translator<'a> {
    pub(super) fn stmts(&mut self, stmts: &'a [Stmt<'a>]) -> Result<()> {
        let marks = (self.values.mark(), self.arrays.mark());
        for stmt in stmts {
            // The builder has kept an error, such as nesting past its limit, and `finish` will return it.
            if self.b.has_failed() {
                break;
            }
            self.at(stmt.span, |this| this.stmt(stmt))?;
        }
        self.values.restore(marks.0);
        self.arrays.restore(marks.1);
        Ok(())
    }

    fn block(&mut self, block: BlockId) -> Result<()> {
        self.stmts(&self.tree[block])
    }

    fn region(&mut self, block: BlockId) -> Result<Region> {
        self.b.begin_region();
        self.block(block)?;
        self.forget_shared_loads();
        Ok(self.b.end_region(&[]))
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
            StmtKind::If { condition, then, otherwise } => {
                let condition = self.expr_of_type(condition, Scalar::Bool, "the condition of an `if`")?;
                let then = self.region(then)?;
                let otherwise = otherwise.map(|block| self.region(block)).transpose()?;
                self.b.branch(condition, then, otherwise.unwrap_or_default());
                Ok(())
            }
            StmtKind::Loop(ref each) if each.kind.is_gpu() => self.gpu_loop(each),
            StmtKind::Loop(ref each) => self.serial_loop(each),
            StmtKind::Atomic { has_mutex: true, .. } => Err(Error::new("a kernel cannot lock a mutex").with_help(
                "make each element of the Tuple depend on itself alone, or use `rfactor` in place of `atomic`",
            )),
            StmtKind::Atomic { body, .. } if self.atomic.is_none() => {
                self.atomic = Some(AtomicLoads::default());
                self.block(body)?;
                self.atomic = None;
                Ok(())
            }
            StmtKind::Atomic { body, .. } | StmtKind::Scope(body) => self.block(body),
            StmtKind::Stage { func, produces, body } => {
                self.stored.stages.push((func, produces));
                self.block(body)?;
                self.stored.stages.pop();
                Ok(())
            }
            StmtKind::Task(_) => Err(Error::new("a kernel cannot run tasks or wait on semaphores")
                .with_help("remove `async` from the Funcs that are computed inside GPU loops")),
            StmtKind::Kernel { .. } => Err(Error::new("a kernel cannot contain another")),
        }
    }

    pub(super) fn drop_check(&mut self, span: Span) {
        let help = "a shader cannot report a failure; check the condition before the GPU loops if it matters";
        self.warn(span, "assertions and `require` conditions inside kernels are dropped", help);
    }

    /// An expression whose value is ignored.
    pub(super) fn evaluate(&mut self, id: ExprId) -> Result<()> {
        let expr = &self.tree[id];
        self.at(expr.span, |this| match (expr.kind, &expr.operands[..]) {
            (ExprKind::Call("gpu_thread_barrier" | "halide_gpu_thread_barrier"), mask) => this.barrier(mask),
            (ExprKind::Call("image_store"), operands) => this.image_store(operands),
            (ExprKind::Call("prefetch" | "stream_store_fence"), _) => Ok(()),
            (ExprKind::Let(name), &[value, body]) => {
                let mark = this.values.mark();
                this.bind(name, value)?;
                this.evaluate(body)?;
                this.values.restore(mark);
                Ok(())
            }
            _ => this.expr(id, None).map(drop),
        })
    }

    fn barrier(&mut self, operands: &[ExprId]) -> Result<()> {
        let mask = match *operands {
            // Older releases have no mask, and fence everything.
            [] => Some(3),
            [mask] => self.expr(mask, None)?.as_int().filter(|mask| (0..=3).contains(mask)),
            _ => None,
        };
        let mask = mask.ok_or_else(|| {
            Error::new("a barrier takes one constant mask").with_help("1 fences device memory, 2 shared memory, 3 both")
        })?;
        self.b.barrier(Fence { device: mask & 1 != 0, shared: mask & 2 != 0 });
        self.forget_shared_loads();
        Ok(())
    }

    fn serial_loop(&mut self, each: &Loop<'a>) -> Result<()> {
        let start = self.expr_of_type(each.min, Scalar::I32, "a loop's bound")?;
        let bound = self.expr_of_type(each.bound, Scalar::I32, "a loop's bound")?;
        let end = match self.source.version {
            HalideVersion::V21 => start + bound,
            HalideVersion::Main => bound + 1,
        };
        let index = self.b.var(Scalar::I32).named(each.name);
        self.stored.loops.insert(index.value(), (start, end));
        let mark = self.values.mark();
        self.values.bind(each.name, Some(index));
        self.forget_shared_loads();
        let body = self.region(each.body)?;
        self.values.restore(mark);
        self.b.repeat(index, start, end, &[], body);
        Ok(())
    }

    /// Every thread runs the whole kernel, so a GPU loop only gives a name to an index in the grid.
    fn gpu_loop(&mut self, each: &Loop<'a>) -> Result<()> {
        let (axis, extent) = self.source.grid.loops[&each.bound];
        let grid = &self.source.grid.grid;
        let outer = (self.values.mark(), self.in_threads);
        let (id, launched) = if each.kind == LoopKind::Block {
            (self.b.block_id(axis), grid.blocks[axis as usize].fixed())
        } else {
            self.in_threads[axis as usize] = true;
            (self.b.thread_id(axis), grid.threads[axis as usize].fixed())
        };
        let min = self.expr_of_type(each.min, Scalar::I32, "a loop's bound")?;
        self.values.bind(each.name, Some(min + id));
        match extent {
            Some(shorter) if extent != launched => {
                let body = self.region(each.body)?;
                self.b.branch(id.lt(self.b.int(Scalar::I32, shorter)), body, Region::default());
            }
            _ => self.block(each.body)?,
        }
        self.values.restore(outer.0);
        self.in_threads = outer.1;
        Ok(())
    }

    /// The axes that have several threads but no loop around this point. What is here happens once along them.
    pub(super) fn axes_outside_threads(&self) -> impl Iterator<Item = Axis> + use<'a> {
        let (threads, entered) = (&self.source.grid.grid.threads, self.in_threads);
        Axis::ALL.into_iter().filter(move |&axis| !entered[axis as usize] && threads[axis as usize].fixed() != Some(1))
    }
}
