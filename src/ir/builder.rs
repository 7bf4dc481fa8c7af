//! Making kernels.

use std::cell::{Cell, Ref, RefCell};
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::limits::{MAX_NESTING, MAX_VALUES};
use crate::value::{Label, ValueData};
use crate::{
    Axis, Const, Error, Expr, Fence, Grid, Kernel, Loop, Memory, MemoryId, Node, Op, Param, Place, Region, Result,
    Scalar, Span, Stmt, Type, Uniform, UniformId, Value, WaveOp, fold,
};

/// Builds a kernel, statement by statement.
///
/// Its methods take `&self`, so that [`Expr`]s nest as they would on paper. They do not fail either: the first mistake
/// is kept, and [`finish`](Builder::finish) returns it.
///
/// ```
/// use sylvite_ir::*;
///
/// let b = Builder::new("double");
/// b.edit_grid(|grid| grid.threads[0].extent = Extent::Fixed(64));
/// let data = b.add_memory(Memory::new("data", Space::Buffer, Scalar::I32, Size::Unknown));
/// let place = Place::new(data, b.thread_id(Axis::X));
/// b.store(place.clone(), b.load(place, Scalar::I32) * 2);
/// b.finish()?.verify()?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Default)]
pub struct Builder {
    pub(crate) kernel: RefCell<Kernel>,
    interned: RefCell<FxHashMap<(Node, Type), Value>>,
    /// The regions being filled, innermost last. The kernel's body lies under them.
    open: RefCell<Vec<Region>>,
    /// Levels of nesting past the limit on input. Passes put guards round loops and accesses.
    headroom: usize,
    span: Cell<Span>,
    error: RefCell<Option<Error>>,
}

/// The kernel's signature, and bookkeeping.
impl Builder {
    /// Starts an empty kernel of one thread.
    pub fn new(name: impl Into<String>) -> Builder {
        let builder = Builder::default();
        builder.kernel.borrow_mut().name = name.into();
        builder
    }

    /// Starts a kernel with the signature and memories of `old`, under the same handles.
    pub(crate) fn like(old: &Kernel) -> Builder {
        let Kernel { name, span, grid, params, uniforms, memories, .. } = old;
        let (name, grid, params) = (name.clone(), grid.clone(), params.clone());
        let (uniforms, memories) = (uniforms.clone(), memories.clone());
        let kernel = Kernel { name, span: *span, grid, params, uniforms, memories, ..Kernel::with_room_for(old) };
        let interned = FxHashMap::with_capacity_and_hasher(old.values.len() * 5 / 4, Default::default());
        Builder { kernel: kernel.into(), interned: interned.into(), headroom: 3 * MAX_NESTING, ..Builder::default() }
    }

    /// The kernel, without whatever nothing uses, or the first mistake made in building it.
    pub fn finish(self) -> Result<Kernel> {
        match self.error.into_inner() {
            Some(error) => Err(error),
            None => Ok(self.kernel.into_inner().compacted()),
        }
    }

    /// Makes [`finish`](Builder::finish) fail. The error's place defaults to the current span.
    pub fn fail(&self, error: Error) {
        self.error.borrow_mut().get_or_insert(error.at(self.span.get()));
    }

    /// Whether a mistake has been made, so that further work is wasted.
    pub fn has_failed(&self) -> bool {
        self.error.borrow().is_some()
    }

    /// Sets the input that whatever is built next came from, and returns the previous one.
    pub fn set_span(&self, span: Span) -> Span {
        self.span.replace(span)
    }

    /// The kernel so far. Let go of it before building more.
    pub fn kernel(&self) -> Ref<'_, Kernel> {
        self.kernel.borrow()
    }

    /// Changes the block and thread loops.
    pub fn edit_grid(&self, edit: impl FnOnce(&mut Grid)) {
        edit(&mut self.kernel.borrow_mut().grid);
    }

    /// Adds an allocation, or a buffer or texture as the next argument.
    pub fn add_memory(&self, memory: Memory) -> MemoryId {
        let mut kernel = self.kernel.borrow_mut();
        let is_argument = memory.space.is_argument();
        let span = if memory.span.range().is_some() { memory.span } else { self.span.get() };
        let id = kernel.memories.alloc(Memory { span, ..memory });
        kernel.params.extend(is_argument.then_some(Param::Memory(id)));
        id
    }

    /// Changes a memory.
    pub fn edit_memory(&self, id: MemoryId, edit: impl FnOnce(&mut Memory)) {
        edit(&mut self.kernel.borrow_mut().memories[id]);
    }

    /// Adds a scalar as the next argument.
    pub fn add_uniform(&self, uniform: Uniform) -> UniformId {
        let mut kernel = self.kernel.borrow_mut();
        let span = if uniform.span.range().is_some() { uniform.span } else { self.span.get() };
        let id = kernel.uniforms.alloc(Uniform { span, ..uniform });
        kernel.params.push(Param::Uniform(id));
        id
    }

    /// Sets the arguments and their order.
    pub fn set_params(&self, params: Vec<Param>) {
        self.kernel.borrow_mut().params = params;
    }

    /// Changes a scalar argument.
    pub fn edit_uniform(&self, id: UniformId, edit: impl FnOnce(&mut Uniform)) {
        edit(&mut self.kernel.borrow_mut().uniforms[id]);
    }
}

/// Values.
impl Builder {
    /// A value of this kernel, ready for arithmetic.
    pub fn expr(&self, value: Value) -> Expr<'_> {
        Expr { builder: self, value }
    }

    /// A scalar constant.
    pub fn constant(&self, constant: impl Into<Const>) -> Expr<'_> {
        let constant = constant.into();
        self.intern(Node::Const(constant), constant.ty().into())
    }

    /// A constant in every lane of a type.
    pub fn splat(&self, constant: Const, lanes: u16) -> Expr<'_> {
        self.constant(constant).broadcast(lanes)
    }

    /// A whole number as a constant of any type.
    pub fn int(&self, ty: impl Into<Type>, value: impl Into<i128>) -> Expr<'_> {
        let ty = ty.into();
        self.splat(Const::int(ty.scalar, value.into()), ty.lanes)
    }

    /// The value of a scalar argument.
    pub fn uniform(&self, id: UniformId) -> Expr<'_> {
        let ty = self.kernel()[id].ty;
        self.intern(Node::Uniform(id), ty.into())
    }

    /// The variable of a block loop.
    pub fn block_id(&self, axis: Axis) -> Expr<'_> {
        self.intern(Node::BlockId(axis), Scalar::I32.into())
    }

    /// The variable of a thread loop.
    pub fn thread_id(&self, axis: Axis) -> Expr<'_> {
        self.intern(Node::ThreadId(axis), Scalar::I32.into())
    }

    /// The extent of a thread loop, as the launch asks for it.
    pub fn requested_threads(&self, axis: Axis) -> Expr<'_> {
        let fixed = self.kernel().grid.threads[axis as usize].fixed();
        match fixed {
            Some(count) => self.int(Scalar::I32, count),
            None => self.intern(Node::ThreadCount(axis), Scalar::I32.into()),
        }
    }

    /// A new variable, for a statement to define.
    pub fn var(&self, ty: impl Into<Type>) -> Expr<'_> {
        self.expr(self.allocate(Node::Var, ty.into()))
    }

    /// An operation whose operands settle its type.
    pub fn op<'b>(&'b self, op: Op, operands: &[Expr<'b>]) -> Expr<'b> {
        self.op_or_fail(op, None, operands)
    }

    /// An operation with the given result type.
    pub fn typed_op<'b>(&'b self, op: Op, ty: impl Into<Type>, operands: &[Expr<'b>]) -> Expr<'b> {
        self.op_or_fail(op, Some(ty.into()), operands)
    }

    /// An operation, or its type error. Constants and identity elements fold away, here and in [`op`](Builder::op).
    pub fn try_op<'b>(&'b self, op: Op, ty: Option<Type>, operands: &[Expr<'b>]) -> Result<Expr<'b>> {
        Ok(self.folded(op, self.check(op, ty, operands)?, operands))
    }

    /// An operation that is known to be well typed.
    pub(crate) fn folded<'b>(&'b self, op: Op, ty: Type, operands: &[Expr<'b>]) -> Expr<'b> {
        fold::fold(self, op, ty, operands).unwrap_or_else(|| self.unfolded(op, ty, operands))
    }

    fn op_or_fail<'b>(&'b self, op: Op, ty: Option<Type>, operands: &[Expr<'b>]) -> Expr<'b> {
        self.try_op(op, ty, operands).unwrap_or_else(|error| {
            self.fail(error);
            self.var(ty.or(operands.last().map(|operand| operand.ty())).unwrap_or(Scalar::I32.into()))
        })
    }

    pub(crate) fn check(&self, op: Op, ty: Option<Type>, operands: &[Expr]) -> Result<Type> {
        let kernel = self.kernel();
        let mut types = SmallVec::<[Type; 4]>::new();
        for operand in operands {
            types.push(kernel.ty(operand.value));
        }
        let ty = op.result_type(&types, ty).map_err(|error| error.at(self.span.get()))?;
        let in_range = |lane: &Expr| lane.constant().is_some_and(|lane| lane.bits() < types[0].lanes.into());
        if op == Op::Shuffle && !operands[1..].iter().all(in_range) {
            let message = format!("the lanes of this shuffle must be constants from 0 to {}", types[0].lanes - 1);
            return Err(Error::new(message).at(self.span.get()));
        }
        Ok(ty)
    }

    pub(crate) fn unfolded(&self, op: Op, ty: Type, operands: &[Expr]) -> Expr<'_> {
        self.intern(Node::Op(op, operands.iter().map(|operand| operand.value).collect()), ty)
    }

    fn intern(&self, node: Node, ty: Type) -> Expr<'_> {
        self.expr(match self.interned.borrow_mut().entry((node, ty)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let value = self.allocate(new.key().0.clone(), ty);
                *new.insert(value)
            }
        })
    }

    fn allocate(&self, node: Node, ty: Type) -> Value {
        let mut kernel = self.kernel.borrow_mut();
        if kernel.values.len() == MAX_VALUES {
            let message = format!("kernel `{}` has more than {MAX_VALUES} values", kernel.name);
            self.fail(Error::new(message).with_help("unroll or vectorize less, or split the kernel"));
        }
        kernel.labels.0.push(Label { name: None, span: self.span.get() });
        Value(kernel.values.alloc(ValueData { node, ty }))
    }
}

/// Statements, each added to the innermost open region.
impl Builder {
    /// Adds any statement.
    pub fn push(&self, stmt: Stmt) {
        let mut kernel = self.kernel.borrow_mut();
        let id = kernel.stmts.insert(stmt);
        kernel.stmt_spans.insert(id, self.span.get());
        self.open.borrow_mut().last_mut().unwrap_or(&mut kernel.body).stmts.push(id);
    }

    /// Loads a value with as many lanes as the place has.
    pub fn load(&self, place: Place, element: Scalar) -> Expr<'_> {
        let lanes = place.coordinates.first().map_or(1, |&index| self.expr(index).ty().lanes);
        let result = self.var(element.lanes(lanes));
        self.push(Stmt::Load { result: result.value, place, atomic: false });
        result
    }

    /// Stores a value.
    pub fn store(&self, place: Place, value: Expr) {
        self.push(Stmt::Store { place, value: value.value });
    }

    /// Indivisibly combines an element with a value.
    pub fn atomic(&self, op: Op, place: Place, value: Expr) {
        self.push(Stmt::Atomic { place, op, value: value.value });
    }

    /// Indivisibly replaces an element by `new`, a pure function of the [variable](Builder::var) `old`.
    pub fn update(&self, place: Place, old: Expr, new: Expr) {
        self.push(Stmt::Update { place, old: old.value, body: Region { stmts: Vec::new(), yields: vec![new.value] } });
    }

    /// Indivisibly overwrites an element, and returns what it held.
    pub fn exchange(&self, place: Place, value: Expr) -> Expr<'_> {
        let result = self.var(value.ty());
        self.push(Stmt::Exchange { result: result.value, place, expected: None, value: value.value });
        result
    }

    /// Indivisibly overwrites an element if it has the bits of `expected`, and returns what it held.
    pub fn compare_exchange(&self, place: Place, expected: Expr, value: Expr) -> Expr<'_> {
        let result = self.var(value.ty());
        self.push(Stmt::Exchange { result: result.value, place, expected: Some(expected.value), value: value.value });
        result
    }

    /// Waits for the block.
    pub fn barrier(&self, fence: Fence) {
        self.push(Stmt::Barrier(fence));
    }

    /// Works with the other threads of the wave.
    pub fn wave(&self, op: WaveOp, operands: &[Expr]) -> Expr<'_> {
        let result = self.var(operands.first().map_or(Scalar::I32.into(), |offered| offered.ty()));
        self.push(Stmt::Wave { result: result.value, op, operands: values(operands).into() });
        result
    }

    /// Opens a region, which takes the statements from here to [`end_region`](Builder::end_region).
    pub fn begin_region(&self) {
        self.open.borrow_mut().push(Region::default());
        if self.open.borrow().len() > MAX_NESTING + self.headroom {
            self.fail(Error::new(format!("statements nest more than {MAX_NESTING} deep")));
        }
    }

    /// Closes the innermost region, for [`branch`](Builder::branch) or [`repeat`](Builder::repeat) to use.
    pub fn end_region(&self, yields: &[Expr]) -> Region {
        let stmts = self.open.borrow_mut().pop().unwrap_or_default().stmts;
        Region { stmts, yields: values(yields) }
    }

    /// The region that `fill` builds, yielding what it returns.
    pub fn region<'b>(&'b self, fill: impl FnOnce() -> Vec<Expr<'b>>) -> Region {
        self.begin_region();
        let yields = fill();
        self.end_region(&yields)
    }

    /// Adds an `if`, and returns its results.
    pub fn branch(&self, condition: Expr, then: Region, otherwise: Region) -> Vec<Expr<'_>> {
        let results = self.vars_like(&then.yields);
        self.push(Stmt::If { condition: condition.value, then, otherwise, results: values(&results) });
        results
    }

    /// Adds an `if` with one arm.
    pub fn when(&self, condition: Expr, fill: impl FnOnce()) {
        self.begin_region();
        fill();
        self.branch(condition, self.end_region(&[]), Region::default());
    }

    /// Adds a loop of the variable `index` over `start..end`, and returns its results. `carried` pairs each variable
    /// that the body yields a next value for with its first value.
    pub fn repeat(&self, index: Expr, start: Expr, end: Expr, carried: &[(Expr, Expr)], body: Region) -> Vec<Expr<'_>> {
        let (carried, initial): (Vec<Value>, _) = carried.iter().map(|(var, first)| (var.value, first.value)).unzip();
        let results = self.vars_like(&carried);
        let (index, start, end) = (index.value, start.value, end.value);
        self.push(Stmt::For(Loop { index, start, end, carried, initial, body, results: values(&results) }));
        results
    }

    /// Adds a loop that runs at least once, and returns its results. `carried` pairs each variable with its first
    /// value. The body yields their next values, and then whether to go round again.
    pub fn do_while(&self, carried: &[(Expr, Expr)], body: Region) -> Vec<Expr<'_>> {
        let (carried, initial): (Vec<Value>, _) = carried.iter().map(|(var, first)| (var.value, first.value)).unzip();
        let results = self.vars_like(&carried);
        self.push(Stmt::DoWhile { carried, initial, body, results: values(&results) });
        results
    }

    fn vars_like(&self, models: &[Value]) -> Vec<Expr<'_>> {
        models.iter().map(|&model| self.var(self.expr(model).ty())).collect()
    }
}

fn values(exprs: &[Expr]) -> Vec<Value> {
    exprs.iter().map(|expr| expr.value).collect()
}
