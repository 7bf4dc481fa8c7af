//! A kernel: its arguments, its grid, and the arenas that hold its body.

use std::ops::Index;

use la_arena::Arena;
use rustc_hash::FxHashSet;
use slotmap::{SecondaryMap, SlotMap};

use crate::value::{Label, ValueData};
use crate::{Const, Memory, MemoryId, Node, Op, Region, Scalar, Span, Stmt, StmtId, Type, Value, ValueMap};

/// A dimension of the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Axis {
    X,
    Y,
    Z,
}

impl Axis {
    /// The axes, innermost first. `axis as usize` is the position here.
    pub const ALL: [Axis; 3] = [Axis::X, Axis::Y, Axis::Z];

    /// `x`, `y` or `z`.
    pub fn letter(self) -> char {
        ['x', 'y', 'z'][self as usize]
    }
}

/// How far a block or thread loop runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extent {
    /// A constant.
    Fixed(u32),
    /// The host chooses at launch. The text is its formula, for people to read, or empty.
    Launch(String),
}

/// A parallel loop from zero over one axis of the blocks or the threads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GridLoop {
    /// The name of its variable.
    pub name: String,
    /// How far it runs.
    pub extent: Extent,
    /// Where it was declared.
    pub span: Span,
}

impl GridLoop {
    /// A loop whose variable is called `name`.
    pub fn new(name: impl Into<String>, extent: Extent, span: Span) -> GridLoop {
        GridLoop { name: name.into(), extent, span }
    }

    /// The extent, if it is a constant.
    pub fn fixed(&self) -> Option<u32> {
        if let Extent::Fixed(extent) = self.extent { Some(extent) } else { None }
    }
}

/// The block and thread loops around a kernel's body. Direct3D has one such nest, so they are not statements.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// The block loops, by [`Axis`].
    pub blocks: [GridLoop; 3],
    /// The thread loops, by [`Axis`].
    pub threads: [GridLoop; 3],
    /// The group that runs in place of a block that is too large for Direct3D, or whose thread counts are all fixed. The
    /// body does the work of all the threads that were [asked for](crate::Builder::requested_threads).
    pub fallback_group: Option<[u32; 3]>,
    /// The most threads that a launch may ask for in a block, once a pass has relied on a limit.
    pub max_threads: Option<u32>,
}

impl Default for Grid {
    /// One block of one thread.
    fn default() -> Grid {
        let once = |kind: &str| {
            Axis::ALL.map(|axis| GridLoop::new(format!("{kind}_{}", axis.letter()), Extent::Fixed(1), Span::default()))
        };
        Grid { blocks: once("block"), threads: once("thread"), fallback_group: None, max_threads: None }
    }
}

/// A promise that an integer is `remainder` more than a multiple of `modulus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alignment {
    /// 1 promises nothing, and 0 promises the exact value.
    pub modulus: u64,
    /// The offset from a multiple.
    pub remainder: i64,
}

impl Default for Alignment {
    fn default() -> Alignment {
        Alignment { modulus: 1, remainder: 0 }
    }
}

/// A handle to a scalar argument of one kernel.
pub type UniformId = la_arena::Idx<Uniform>;

/// A scalar argument.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Uniform {
    /// The name, unique in the kernel.
    pub name: String,
    /// The type that the kernel sees: `host`, or a wider integer that holds the same number.
    pub ty: Scalar,
    /// The type that the host passes.
    pub host: Scalar,
    /// What the host promises about an integer.
    pub alignment: Alignment,
    /// Where it was declared.
    pub span: Span,
}

impl Uniform {
    /// An argument about which nothing is promised.
    pub fn new(name: impl Into<String>, ty: Scalar) -> Uniform {
        Uniform { name: name.into(), ty, host: ty, alignment: Alignment::default(), span: Span::default() }
    }
}

/// An argument of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Param {
    /// A buffer or a texture.
    Memory(MemoryId),
    /// A scalar.
    Uniform(UniformId),
}

/// One compute shader.
///
/// Index it with a [`Value`], [`StmtId`], [`MemoryId`] or [`UniformId`]. Handles belong to one kernel, and a rewrite
/// makes a new one. Two kernels are equal when they print the same.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Kernel {
    /// The entry name.
    pub name: String,
    /// Where the kernel starts.
    pub span: Span,
    /// The block and thread loops.
    pub grid: Grid,
    /// The arguments, in the order in which the host passes them.
    pub params: Vec<Param>,
    pub(crate) uniforms: Arena<Uniform>,
    pub(crate) memories: Arena<Memory>,
    pub(crate) body: Region,
    pub(crate) values: Arena<ValueData>,
    pub(crate) labels: ValueMap<Label>,
    pub(crate) stmts: SlotMap<StmtId, Stmt>,
    pub(crate) stmt_spans: SecondaryMap<StmtId, Span>,
}

impl Kernel {
    /// An empty kernel that can grow a little larger than `model` before it must move.
    pub(crate) fn with_room_for(model: &Kernel) -> Kernel {
        let (values, stmts) = (model.values.len() * 5 / 4, model.stmts.len() * 5 / 4);
        Kernel {
            values: Arena::with_capacity(values),
            labels: ValueMap(Vec::with_capacity(values)),
            stmts: SlotMap::with_capacity_and_key(stmts),
            stmt_spans: SecondaryMap::with_capacity(stmts),
            ..Kernel::default()
        }
    }

    /// What each thread runs.
    pub fn body(&self) -> &Region {
        &self.body
    }

    /// The buffers and textures, then the allocations.
    pub fn memories(&self) -> impl Iterator<Item = (MemoryId, &Memory)> + Clone {
        self.memories.iter()
    }

    /// The name of an argument.
    pub fn param_name(&self, param: Param) -> &str {
        match param {
            Param::Memory(id) => &self[id].name,
            Param::Uniform(id) => &self[id].name,
        }
    }

    /// Every value, each after its operands.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        (0..self.values.len() as u32).map(|index| Value(la_arena::Idx::from_raw(index.into())))
    }

    /// A table that gives every value the same entry.
    pub fn value_map<T: Clone>(&self, entry: T) -> ValueMap<T> {
        ValueMap(vec![entry; self.values.len()])
    }

    /// A table computed forwards: `entry` may look up the operands of the value that it is given.
    pub fn derive<T>(&self, mut entry: impl FnMut(Value, &ValueMap<T>) -> T) -> ValueMap<T> {
        let mut table = ValueMap(Vec::with_capacity(self.values.len()));
        for value in self.values() {
            let next = entry(value, &table);
            table.0.push(next);
        }
        table
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.0].ty
    }

    /// The value, if it is a scalar constant.
    pub fn constant(&self, value: Value) -> Option<Const> {
        if let Node::Const(constant) = self[value] { Some(constant) } else { None }
    }

    /// The value, if it is a scalar integer or `bool` constant.
    pub fn as_int(&self, value: Value) -> Option<i128> {
        self.constant(value).filter(|constant| !constant.ty().is_float()).map(Const::as_int)
    }

    /// The operation and operands, unless the value is a leaf.
    pub fn op(&self, value: Value) -> Option<(Op, &[Value])> {
        if let Node::Op(op, operands) = &self[value] { Some((*op, operands)) } else { None }
    }

    /// The name of a value. Every variable, and every operation used more than once, has one.
    pub fn name_of(&self, value: Value) -> Option<&str> {
        match self[value] {
            Node::Uniform(id) => Some(&self[id].name),
            Node::BlockId(axis) => Some(&self.grid.blocks[axis as usize].name),
            Node::ThreadId(axis) => Some(&self.grid.threads[axis as usize].name),
            _ => self.labels[value].name.as_deref(),
        }
    }

    /// The input that a value came from.
    pub fn span_of(&self, value: Value) -> Span {
        self.labels[value].span
    }

    /// The input that a statement came from.
    pub fn stmt_span(&self, stmt: StmtId) -> Span {
        self.stmt_spans[stmt]
    }

    /// Every statement in a region, at any depth, in program order.
    pub fn walk<'k>(&'k self, region: &'k Region) -> impl Iterator<Item = (StmtId, &'k Stmt)> {
        let mut pending: Vec<StmtId> = region.stmts.iter().rev().copied().collect();
        std::iter::from_fn(move || {
            let id = pending.pop()?;
            pending.extend(self[id].regions().iter().rev().flat_map(|region| region.stmts.iter().rev()));
            Some((id, &self[id]))
        })
    }

    /// Every statement, in program order.
    pub fn stmts(&self) -> impl Iterator<Item = (StmtId, &Stmt)> {
        self.walk(&self.body)
    }

    /// The body, then every region inside it.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        std::iter::once(&self.body).chain(self.stmts().flat_map(|(_, stmt)| stmt.regions()))
    }

    /// The memories that some statement reads.
    pub fn read_memories(&self) -> FxHashSet<MemoryId> {
        self.stmts().filter_map(|(_, stmt)| stmt.reads()).collect()
    }

    /// The memories that some statement writes.
    pub fn written_memories(&self) -> FxHashSet<MemoryId> {
        self.stmts().filter_map(|(_, stmt)| stmt.writes()).collect()
    }

    /// The memories that some statement changes atomically.
    pub fn updated_memories(&self) -> FxHashSet<MemoryId> {
        self.stmts().filter_map(|(_, stmt)| stmt.updates()).collect()
    }

    /// How many times each value is an operand or is yielded.
    pub fn use_counts(&self) -> ValueMap<u32> {
        let mut counts = self.value_map(0);
        let mut count = |values: &[Value]| {
            for &value in values {
                counts[value] += 1;
            }
        };
        for data in self.values.values() {
            count(data.node.operands());
        }
        for (_, stmt) in self.stmts() {
            count(&stmt.operands());
            for region in stmt.regions() {
                count(&region.yields);
            }
        }
        counts
    }

    /// Deletes the statements that `keep` rejects, with all inside them. What they define must be unused.
    pub fn retain_stmts(&mut self, mut keep: impl FnMut(StmtId, &Stmt) -> bool) {
        self.stmts.retain(|id, stmt| keep(id, stmt));
        *self = self.compacted();
    }
}

impl Kernel {
    /// What the kernel declares, without the places where it does.
    fn declarations(&self) -> (Grid, Arena<Uniform>, Arena<Memory>) {
        let (mut grid, mut uniforms, mut memories) = (self.grid.clone(), self.uniforms.clone(), self.memories.clone());
        for grid_loop in grid.blocks.iter_mut().chain(&mut grid.threads) {
            grid_loop.span = Span::default();
        }
        for uniform in uniforms.values_mut() {
            uniform.span = Span::default();
        }
        for memory in memories.values_mut() {
            memory.span = Span::default();
        }
        (grid, uniforms, memories)
    }
}

impl PartialEq for Kernel {
    /// Handles are canonical, so equal kernels have equal arenas. Spans are left out.
    fn eq(&self, other: &Kernel) -> bool {
        self.name == other.name
            && self.params == other.params
            && self.body == other.body
            && self.values == other.values
            && self.stmts.iter().eq(other.stmts.iter())
            && self.values().all(|value| self.name_of(value) == other.name_of(value))
            && self.declarations() == other.declarations()
    }
}

impl Index<Value> for Kernel {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.values[value.0].node
    }
}

impl Index<StmtId> for Kernel {
    type Output = Stmt;

    fn index(&self, id: StmtId) -> &Stmt {
        &self.stmts[id]
    }
}

impl Index<MemoryId> for Kernel {
    type Output = Memory;

    fn index(&self, id: MemoryId) -> &Memory {
        &self.memories[id]
    }
}

impl Index<UniformId> for Kernel {
    type Output = Uniform;

    fn index(&self, id: UniformId) -> &Uniform {
        &self.uniforms[id]
    }
}
