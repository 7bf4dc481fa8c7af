//! Describes a statement's host code as data: a [`PipelineInfo`].
//!
//! Host code is arithmetic on the arguments, checks, allocations, loops and branches around kernels, and calls that keep
//! Halide's runtime informed. One walk turns all but the last into steps. Those calls have nothing to do in a host that
//! keeps every buffer on the device. Any other call is refused.
//!
//! | Module | Job |
//! |---|---|
//! | `values` | Turns expressions into formulas |
//! | `runtime` | Knows what the functions of Halide's runtime are for |
//! | `launch` | Finds a kernel's sizes and constants |
//! | `prune` | Drops the steps that nothing needs |

mod launch;
mod prune;
mod runtime;
mod values;

use std::mem;

use rustc_hash::FxHashMap;
use sylvite_ir::{Error, Kernel, Op, Result, Scalar, Span};

pub(super) use self::runtime::is_variable;
use self::values::Binding;
use super::element_types::ElementTypes;
use super::scope::Scope;
use super::survey::Layout;
use super::syntax::{Allocate, BlockId, ExprId, ExprKind, Loop, Stmt, StmtKind, Tree};
use super::version::HalideVersion;
use crate::reflect::{Formula, HostStep, PipelineInfo};

/// How deeply the host's loops and branches may nest. Common readers of JSON stop at 128 levels, and each takes two.
const MAX_NESTING: usize = 48;

/// What the walk that imports kernels has learnt.
pub(super) struct Findings<'a> {
    pub version: HalideVersion,
    pub element_types: &'a ElementTypes<'a>,
    /// Each kernel, by the span of its first statement.
    pub kernels: FxHashMap<Span, (&'a Kernel, &'a Layout)>,
}

pub(super) fn describe<'a>(
    tree: &'a Tree<'a>,
    findings: &'a Findings<'a>,
    warnings: &'a mut Vec<Error>,
) -> Result<PipelineInfo> {
    let mut describer = Describer {
        tree,
        findings,
        warnings,
        names: Scope::default(),
        allocations: Scope::default(),
        is_in_kernel: false,
        name_count: 0,
        nesting: 0,
        steps: Vec::new(),
        info: PipelineInfo::default(),
    };
    describer.block(tree.root)?;
    let Describer { mut info, steps, .. } = describer;
    info.steps = prune::without_unused(steps);
    for (name, buffer) in &mut info.buffers {
        let declared = findings.element_types.declared(name).map(|ty| ty.to_string());
        buffer.ty = declared.or(buffer.ty.take());
        buffer.dimensions = findings.element_types.dimensions(name);
    }
    Ok(info)
}

struct Describer<'a> {
    tree: &'a Tree<'a>,
    findings: &'a Findings<'a>,
    warnings: &'a mut Vec<Error>,
    names: Scope<'a, Binding>,
    /// The element type of each.
    allocations: Scope<'a, Scalar>,
    /// A kernel's own `let`s can neither read memory on the host's behalf nor add arguments to the pipeline.
    is_in_kernel: bool,
    /// How many names have been made up.
    name_count: usize,
    nesting: usize,
    /// The list that is being written.
    steps: Vec<HostStep>,
    info: PipelineInfo,
}

impl<'a> Describer<'a> {
    fn block(&mut self, block: BlockId) -> Result<()> {
        let (outer_names, outer_allocations) = (self.names.mark(), self.allocations.mark());
        for stmt in &self.tree[block] {
            super::syntax::recurse(|| self.stmt(stmt)).map_err(|error| error.at(stmt.span))?;
        }
        self.names.restore(outer_names);
        self.allocations.restore(outer_allocations);
        Ok(())
    }

    /// A block as a list of its own.
    fn nested(&mut self, block: BlockId) -> Result<Vec<HostStep>> {
        if self.nesting == MAX_NESTING {
            let error = Error::new(format!("the host's loops and branches nest more than {MAX_NESTING} deep"));
            return Err(error.with_help("use fewer calls of `specialize` on one Func"));
        }
        let outer_steps = mem::take(&mut self.steps);
        self.nesting += 1;
        self.block(block)?;
        self.nesting -= 1;
        Ok(mem::replace(&mut self.steps, outer_steps))
    }

    fn stmt(&mut self, stmt: &'a Stmt<'a>) -> Result<()> {
        if let Some(&(kernel, layout)) = self.findings.kernels.get(&stmt.span) {
            return self.launch(stmt, kernel, layout);
        }
        match stmt.kind {
            StmtKind::Let(name, value) => self.define(name, value),
            StmtKind::Allocate(ref allocate) if runtime::is_variable(allocate.name) => Ok(()),
            StmtKind::Allocate(ref allocate) => self.allocate(allocate),
            StmtKind::Assert(condition, error) => self.check(condition, error),
            StmtKind::Evaluate(value) if runtime::is_bookkeeping(self.tree, value) => Ok(()),
            StmtKind::Evaluate(value) => self.value(value).map(drop),
            StmtKind::Store(ref store) if runtime::is_variable(store.name) => {
                let value = self.value_of_type(store.value, Scalar::I32)?;
                self.steps.push(HostStep::Set { name: store.name.into(), value });
                Ok(())
            }
            // It is part of the kernel that an earlier store began.
            StmtKind::Store(_) => Ok(()),
            StmtKind::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            StmtKind::Loop(ref host_loop) => self.repeat(host_loop),
            StmtKind::Atomic { body, .. } | StmtKind::Stage { body, .. } | StmtKind::Scope(body) => self.block(body),
            StmtKind::Task(_) | StmtKind::Kernel { .. } => {
                Err(Error::new("a pipeline's description cannot express tasks").with_help("remove `async`"))
            }
        }
    }

    fn allocate(&mut self, allocate: &Allocate<'a>) -> Result<()> {
        // For a kernel's heap memory, the host allocates only a descriptor, which holds the shape.
        let (name, extent_ids) = match (allocate.name.strip_suffix(".buffer"), allocate.custom_new) {
            (Some(name), Some(descriptor)) => (name, self.extents_in_descriptor(descriptor)?),
            _ => (allocate.name, allocate.extents.clone()),
        };
        let Some(element) = allocate.element.scalar() else {
            let error = Error::new("a pipeline's description cannot express an array of pointers");
            return Err(error.with_help("remove the extern stages, and `profile` from the target"));
        };
        let mut extents = Vec::new();
        for id in extent_ids {
            extents.push(self.value_of_type(id, Scalar::I32)?);
        }
        self.allocations.bind(name, element);
        self.steps.push(HostStep::Allocate { name: name.into(), ty: element.to_string(), extents });
        Ok(())
    }

    /// The extents in the `make_struct` of an expression that initialises a descriptor. Defines the `let`s on the way.
    fn extents_in_descriptor(&mut self, mut id: ExprId) -> Result<Vec<ExprId>> {
        let tree = self.tree;
        let is_shape = |id: ExprId| tree[id].kind == ExprKind::Call("make_struct");
        let shape = loop {
            let operands = &tree[id].operands[..];
            match (operands.iter().copied().find(|&operand| is_shape(operand)), tree[id].kind, operands) {
                (Some(shape), ..) => break shape,
                (None, ExprKind::Let(name), &[value, body]) => {
                    if is_shape(values::body_of(tree, value)) {
                        id = value;
                        continue;
                    }
                    self.define(name, value)?;
                    id = body;
                }
                _ => return Err(Error::new("the shape of this buffer is not a `make_struct`")),
            }
        };
        // Each dimension is a min, an extent, a stride and flags.
        Ok(tree[shape].operands.iter().copied().skip(1).step_by(4).collect())
    }

    fn check(&mut self, condition: ExprId, error: ExprId) -> Result<()> {
        let call = &self.tree[values::body_of(self.tree, error)];
        let function = if let ExprKind::Call(name) = call.kind { name } else { "" };
        if runtime::is_about_descriptors(function) {
            return Ok(());
        }
        let condition = self.value_of_type(condition, Scalar::Bool)?;
        if condition == Formula::constant(true.into()) {
            return Ok(());
        }

        let outer_names = self.names.mark();
        let mut inner = error;
        while let (ExprKind::Let(name), &[value, body]) = (self.tree[inner].kind, &self.tree[inner].operands[..]) {
            self.define(name, value)?;
            inner = body;
        }
        let (mut texts, mut figures) = (Vec::new(), Vec::new());
        for &operand in &call.operands {
            match self.tree[operand].kind {
                ExprKind::Text(text) => texts.push(text),
                _ if values::is_pointer(self.tree, operand) => {}
                _ => figures.push(self.value(operand)?.0),
            }
        }
        self.names.restore(outer_names);

        let (message, labels) = runtime::explain(function, &texts);
        let details = labels.iter().map(|label| label.to_string()).zip(figures).collect();
        self.steps.push(HostStep::Check { condition, message, details });
        Ok(())
    }

    fn branch(&mut self, condition: ExprId, then: BlockId, otherwise: Option<BlockId>) -> Result<()> {
        let condition = self.value_of_type(condition, Scalar::Bool)?;
        // No call is a bounds query, which settles the branches around the whole pipeline.
        if condition == Formula::constant(true.into()) {
            return self.block(then);
        }
        if condition == Formula::constant(false.into()) {
            return otherwise.map_or(Ok(()), |block| self.block(block));
        }
        let then = self.nested(then)?;
        let otherwise = otherwise.map_or(Ok(Vec::new()), |block| self.nested(block))?;
        self.steps.push(HostStep::If { condition, then, otherwise });
        Ok(())
    }

    fn repeat(&mut self, host_loop: &Loop<'a>) -> Result<()> {
        let min = self.value_of_type(host_loop.min, Scalar::I32)?;
        let extent = self.extent(host_loop)?;
        let outer_names = self.names.mark();
        let name = self.new_name(host_loop.name);
        self.names.bind(host_loop.name, Binding::Value(Formula::Name(name.clone()), Scalar::I32));
        let steps = self.nested(host_loop.body)?;
        self.names.restore(outer_names);
        self.steps.push(HostStep::For { name, min, extent, steps });
        Ok(())
    }

    fn extent(&mut self, any_loop: &Loop) -> Result<Formula> {
        let bound = self.value_of_type(any_loop.bound, Scalar::I32)?;
        if self.findings.version == HalideVersion::V21 {
            return Ok(bound);
        }
        let min = self.value_of_type(any_loop.min, Scalar::I32)?;
        Ok(values::combine(Op::Add, values::combine(Op::Sub, bound, min), Formula::Int(1)))
    }
}
