//! Halide's printed statements as a tree.
//!
//! The grammar is what Halide's `IRPrinter` writes, from 2018 to its main branch, plus three forms with which
//! `cpp/writer.h` hands over kernels exactly: `` `quoted names` ``, bare `{ }` scopes and the `kernel` header.
//! No word is reserved, since a Func may be called `free` or `in`; context decides.
//!
//! Nodes live in flat tables, so that dropping a deep tree does not recurse.

mod cursor;
mod expr;
mod stmt;
mod token;

use std::ops::Index;

use smallvec::SmallVec;
use sylvite_ir::limits::MAX_LANES;
use sylvite_ir::{Scalar, Span, Type};

pub(super) use stmt::parse;

/// How deeply expressions may nest, and how deeply blocks may. Real pipelines stay in the hundreds.
pub(super) const MAX_DEPTH: u32 = 10_000;

/// Runs one level of a recursive walk, on a new stack segment if the current one is nearly full.
pub(super) fn recurse<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 2 << 20, step)
}

/// A whole file.
#[derive(Default)]
pub(super) struct Tree<'a> {
    exprs: Vec<Expr<'a>>,
    blocks: Vec<Vec<Stmt<'a>>>,
    pub root: BlockId,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ExprId(u32);

#[derive(Clone, Copy, Default)]
pub(super) struct BlockId(u32);

impl<'a> Tree<'a> {
    /// Every expression, operands before their users.
    pub fn exprs(&self) -> &[Expr<'a>] {
        &self.exprs
    }

    /// Every statement, in no useful order.
    pub fn stmts(&self) -> impl Iterator<Item = &Stmt<'a>> {
        self.blocks.iter().flatten()
    }

    /// The value of an integer literal.
    pub fn int(&self, id: ExprId) -> Option<i128> {
        if let ExprKind::Int { value, .. } = self[id].kind { Some(value) } else { None }
    }

    /// The name that a variable or a string gives, looking through a broadcast.
    pub fn name(&self, id: ExprId) -> Option<&'a str> {
        let inner = match (self[id].kind, &self[id].operands[..]) {
            (ExprKind::Call(name), &[inner]) if broadcast_factor(name).is_some() => inner,
            _ => id,
        };
        if let ExprKind::Name(name) | ExprKind::Text(name) = self[inner].kind { Some(name) } else { None }
    }
}

/// The 4 of `x4(...)`.
pub(super) fn broadcast_factor(callee: &str) -> Option<u32> {
    callee.strip_prefix('x')?.parse().ok()
}

impl<'a> Index<ExprId> for Tree<'a> {
    type Output = Expr<'a>;

    fn index(&self, id: ExprId) -> &Expr<'a> {
        &self.exprs[id.0 as usize]
    }
}

impl<'a> Index<BlockId> for Tree<'a> {
    type Output = [Stmt<'a>];

    fn index(&self, id: BlockId) -> &[Stmt<'a>] {
        &self.blocks[id.0 as usize]
    }
}

/// A type as Halide writes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Written {
    Value(Type),
    /// A pointer, such as `(void *)`. Only host code computes with these.
    Handle,
}

impl Written {
    pub fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Value(ty) => Some(ty.scalar),
            Self::Handle => None,
        }
    }
}

pub(super) struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub operands: SmallVec<[ExprId; 4]>,
    /// The target of a conversion, a literal's suffix, or an annotation such as `(uint8)`.
    pub ty: Option<Written>,
    pub span: Span,
    depth: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExprKind<'a> {
    Int {
        value: i128,
        has_suffix: bool,
    },
    /// The digits, kept as text so that they are rounded only once.
    Float {
        digits: &'a str,
        is_negative: bool,
    },
    Text(&'a str),
    Name(&'a str),
    /// A prefix or infix operator, by its symbol.
    Operator(&'a str),
    /// Anything written `name(operands)`, such as `min`, `ramp` and the intrinsics.
    Call(&'a str),
    Cast,
    Reinterpret,
    /// Operands: the index, then the predicate if there is one.
    Load(&'a str),
    /// Operands: the value, then the body.
    Let(&'a str),
}

pub(super) struct Stmt<'a> {
    pub kind: StmtKind<'a>,
    /// The statement without the blocks inside it.
    pub span: Span,
}

/// A `let` or an `allocate` holds until the end of the block that it is in.
pub(super) enum StmtKind<'a> {
    Let(&'a str, ExprId),
    Allocate(Allocate<'a>),
    Store(Store<'a>),
    Evaluate(ExprId),
    Assert(ExprId, ExprId),
    If {
        condition: ExprId,
        then: BlockId,
        otherwise: Option<BlockId>,
    },
    Loop(Loop<'a>),
    Atomic {
        has_mutex: bool,
        body: BlockId,
    },
    /// `produce` or `consume`.
    Stage {
        func: &'a str,
        produces: bool,
        body: BlockId,
    },
    /// Braces with no effect of their own.
    Scope(BlockId),
    /// A branch of a `fork`, or the body of an `acquire`.
    Task(BlockId),
    Kernel {
        entry: &'a str,
        arguments: Vec<Argument<'a>>,
        body: BlockId,
    },
}

pub(super) struct Allocate<'a> {
    pub name: &'a str,
    pub element: Written,
    pub extents: Vec<ExprId>,
    /// Halide's `MemoryType`, such as `GPUShared`.
    pub memory_type: &'a str,
    pub condition: Option<ExprId>,
    pub custom_new: Option<ExprId>,
}

pub(super) struct Store<'a> {
    pub name: &'a str,
    pub index: ExprId,
    pub value: ExprId,
    pub predicate: Option<ExprId>,
}

pub(super) struct Loop<'a> {
    pub kind: LoopKind,
    pub name: &'a str,
    pub min: ExprId,
    /// The extent up to Halide 21, and the last value afterwards.
    pub bound: ExprId,
    pub body: BlockId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoopKind {
    Serial,
    Parallel,
    /// `vectorized` or `extern`, which lowering replaces.
    Unlowered,
    Block,
    Thread,
    Lane,
}

impl LoopKind {
    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Block | Self::Thread | Self::Lane)
    }
}

/// One argument of a kernel.
#[derive(Clone)]
pub(super) struct Argument<'a> {
    pub name: &'a str,
    pub kind: ArgumentKind,
    pub ty: Option<Written>,
    /// A modulus, and the remainder that the value leaves.
    pub alignment: Option<(i128, i128)>,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ArgumentKind {
    Scalar,
    Buffer,
    Texture,
}

/// Halide's names for the scalar types.
const SCALARS: [(&str, Scalar); 14] = [
    ("uint1", Scalar::Bool),
    ("int8", Scalar::I8),
    ("int16", Scalar::I16),
    ("int32", Scalar::I32),
    ("int64", Scalar::I64),
    ("uint8", Scalar::U8),
    ("uint16", Scalar::U16),
    ("uint32", Scalar::U32),
    ("uint64", Scalar::U64),
    ("float16", Scalar::F16),
    ("bfloat16", Scalar::BF16),
    ("float32", Scalar::F32),
    ("float64", Scalar::F64),
    ("bool", Scalar::Bool),
];

/// Reads a type such as `uint8` or `float32x4`.
pub(super) fn type_named(word: &str) -> Option<Type> {
    let (name, lanes) = match word.split_once('x') {
        Some((name, lanes)) => (name, lanes.parse().ok().filter(|lanes| (1..=MAX_LANES).contains(lanes))?),
        None => (word, 1),
    };
    SCALARS.iter().find(|(known, _)| *known == name).map(|&(_, scalar)| scalar.lanes(lanes))
}

/// Writes a type as Halide does, for messages.
pub(super) fn type_name(ty: impl Into<Type>) -> String {
    let ty = ty.into();
    let name = SCALARS.iter().find(|(_, scalar)| *scalar == ty.scalar).map_or("", |(name, _)| name);
    if ty.lanes == 1 { name.to_owned() } else { format!("{name}x{}", ty.lanes) }
}
