//! Finds the sizes and the constants of a kernel's launch.

use std::collections::BTreeMap;

use sylvite_ir::{Error, Kernel, Op, Param, Result, Scalar};

use super::Describer;
use super::values::{Binding, combine};
use crate::halide::survey::Layout;
use crate::halide::syntax::{Allocate, BlockId, Loop, LoopKind, Stmt, StmtKind, recurse};
use crate::reflect::{Formula, HostStep, LaunchInfo};

/// The sizes that the loops and allocations of a kernel have asked for so far.
struct Sizes<'l> {
    layout: &'l Layout,
    blocks: [Option<Formula>; 3],
    threads: [Option<Formula>; 3],
    shared_bytes: Formula,
}

impl<'a> Describer<'a> {
    pub(super) fn launch(&mut self, stmt: &'a Stmt<'a>, kernel: &Kernel, layout: &Layout) -> Result<()> {
        let written = kernel.written_memories();
        let (mut buffers, mut constants) = (Vec::new(), BTreeMap::new());
        for &param in &kernel.params {
            let name = kernel.param_name(param);
            match param {
                Param::Memory(id) => {
                    if self.allocations.get(name).is_none() {
                        let argument = self.info.buffers.entry(name.into()).or_default();
                        argument.ty = Some(kernel[id].host.to_string());
                        argument.output |= written.contains(&id);
                    }
                    buffers.push(name.into());
                }
                Param::Uniform(id) => {
                    let wanted = kernel[id].host;
                    let (value, found) = self.look_up(name, wanted)?;
                    if found != wanted {
                        let message =
                            format!("type error: the host has `{name}` as {found}, and this kernel as {wanted}");
                        return Err(Error::new(message));
                    }
                    constants.insert(name.into(), value);
                }
            }
        }

        let mut sizes =
            Sizes { layout, blocks: Default::default(), threads: Default::default(), shared_bytes: Formula::Int(0) };
        // A stage of the CPU has no GPU loops, and so one thread.
        if !layout.loops.is_empty() {
            self.measure(stmt, &mut sizes)?;
        }
        let or_one = |count: Option<Formula>| count.unwrap_or(Formula::Int(1));
        self.steps.push(HostStep::Launch(Box::new(LaunchInfo {
            entry: kernel.name.clone(),
            blocks: sizes.blocks.map(or_one),
            threads: sizes.threads.map(or_one),
            shared_bytes: sizes.shared_bytes,
            buffers,
            constants,
        })));
        Ok(())
    }

    fn measure_block(&mut self, block: BlockId, sizes: &mut Sizes) -> Result<()> {
        let outer_names = self.names.mark();
        for stmt in &self.tree[block] {
            recurse(|| self.measure(stmt, sizes)).map_err(|error| error.at(stmt.span))?;
        }
        self.names.restore(outer_names);
        Ok(())
    }

    fn measure(&mut self, stmt: &'a Stmt<'a>, sizes: &mut Sizes) -> Result<()> {
        match stmt.kind {
            StmtKind::Let(name, value) => {
                // Most depend on the thread. That is an error only if a size needs them.
                self.is_in_kernel = true;
                if self.define(name, value).is_err() {
                    self.names.bind(name, Binding::Unavailable);
                }
                self.is_in_kernel = false;
                Ok(())
            }
            StmtKind::Allocate(ref allocate) => self.measure_allocation(allocate, sizes),
            StmtKind::Loop(ref any_loop) => self.measure_loop(any_loop, sizes),
            StmtKind::If { then, otherwise, .. } => {
                self.measure_block(then, sizes)?;
                otherwise.map_or(Ok(()), |block| self.measure_block(block, sizes))
            }
            StmtKind::Atomic { body, .. } | StmtKind::Stage { body, .. } | StmtKind::Scope(body) => {
                self.measure_block(body, sizes)
            }
            _ => Ok(()),
        }
    }

    /// The sum is the one that Halide passes to its runtime, which is all that the passes assume.
    fn measure_allocation(&mut self, allocate: &Allocate, sizes: &mut Sizes) -> Result<()> {
        let is_shared = allocate.memory_type == "GPUShared" && self.tree.alias_of(allocate).is_none();
        let Some(element) = allocate.element.scalar().filter(|_| is_shared) else { return Ok(()) };
        let mut bytes = Formula::Int(element.bytes() as i32);
        for &extent in &allocate.extents {
            let product = combine(Op::Mul, self.value_of_type(extent, Scalar::I32)?, bytes);
            bytes = self.named("bytes", product);
        }
        sizes.shared_bytes = self.named("bytes", combine(Op::Add, sizes.shared_bytes.clone(), bytes));
        Ok(())
    }

    fn measure_loop(&mut self, any_loop: &Loop<'a>, sizes: &mut Sizes) -> Result<()> {
        if let Some(placement) = sizes.layout.loops.get(&any_loop.bound) {
            let extent = self.extent(any_loop)?;
            let counts = if any_loop.kind == LoopKind::Block { &mut sizes.blocks } else { &mut sizes.threads };
            let count = &mut counts[placement.axis as usize];
            // The launch must cover every loop on an axis.
            *count = Some(match count.take() {
                Some(other) if other != extent => self.named("extent", combine(Op::Max, other, extent)),
                _ => extent,
            });
        }
        let outer_names = self.names.mark();
        self.names.bind(any_loop.name, Binding::Unavailable);
        self.measure_block(any_loop.body, sizes)?;
        self.names.restore(outer_names);
        Ok(())
    }
}
