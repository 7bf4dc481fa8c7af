//! The syntax tree.

use std::ops::Index;

use smallvec::SmallVec;
use sylvite_ir::{Scalar, Span, Type};

use super::words::broadcast_factor;

/// How deeply expressions may nest, and how deeply blocks may. Real pipelines stay in the hundreds.
pub const MAX_DEPTH: u32 = 10_000;

/// Runs one level of a recursive walk, on a new stack segment if the current one is nearly full.
pub fn recurse<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 2 << 20, step)
}

/// A whole file.
#[derive(Default)]
pub struct Tree<'a> {
    exprs: Vec<Expr<'a>>,
    blocks: Vec<Vec<Stmt<'a>>>,
    pub root: BlockId,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ExprId(u32);

#[derive(Clone, Copy, Default)]
pub struct BlockId(u32);

impl<'a> Tree<'a> {
    /// Every expression, operands before their users.
    pub fn exprs(&self) -> &[Expr<'a>] {
        &self.exprs
    }

    /// Every statement, in no useful order.
    pub fn stmts(&self) -> impl Iterator<Item = &Stmt<'a>> {
        self.blocks.iter().flatten()
    }

    pub(super) fn add_expr(&mut self, expr: Expr<'a>) -> ExprId {
        self.exprs.push(expr);
        ExprId(self.exprs.len() as u32 - 1)
    }

    pub(super) fn add_block(&mut self, stmts: Vec<Stmt<'a>>) -> BlockId {
        self.blocks.push(stmts);
        BlockId(self.blocks.len() as u32 - 1)
    }

    pub(super) fn expr_mut(&mut self, id: ExprId) -> &mut Expr<'a> {
        &mut self.exprs[id.0 as usize]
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

    /// The allocation and the offset in `custom_new { offset_pointer(base, offset) }`.
    pub fn alias_of(&self, allocate: &Allocate) -> Option<(&'a str, ExprId)> {
        let pointer = &self[allocate.custom_new?];
        match (pointer.kind, &pointer.operands[..]) {
            (ExprKind::Call("offset_pointer"), &[base, offset]) => Some((self.name(base)?, offset)),
            _ => None,
        }
    }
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
pub enum Written {
    Value(Type),
    /// A pointer, such as `(void *)`. Only host code computes with these.
    Handle,
}

impl From<Scalar> for Written {
    fn from(scalar: Scalar) -> Self {
        Self::Value(scalar.into())
    }
}

impl Written {
    pub fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Value(ty) => Some(ty.scalar),
            Self::Handle => None,
        }
    }
}

pub struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub operands: SmallVec<[ExprId; 4]>,
    /// The target of a conversion, a literal's suffix, or an annotation such as `(uint8)`.
    pub ty: Option<Written>,
    pub span: Span,
    /// The height of the tree under it.
    pub(super) depth: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ExprKind<'a> {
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

pub struct Stmt<'a> {
    pub kind: StmtKind<'a>,
    /// The statement without the blocks inside it.
    pub span: Span,
}

/// A `let` or an `allocate` holds until the end of the block that it is in.
pub enum StmtKind<'a> {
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
        func: Option<&'a str>,
        has_mutex: bool,
        body: BlockId,
        /// The statement with its body.
        whole_span: Span,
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

pub struct Allocate<'a> {
    pub name: &'a str,
    pub element: Written,
    pub extents: Vec<ExprId>,
    /// Halide's `MemoryType`, such as `GPUShared`.
    pub memory_type: &'a str,
    pub condition: Option<ExprId>,
    pub custom_new: Option<ExprId>,
}

pub struct Store<'a> {
    pub name: &'a str,
    pub index: ExprId,
    pub value: ExprId,
    pub predicate: Option<ExprId>,
}

pub struct Loop<'a> {
    pub kind: LoopKind,
    pub name: &'a str,
    pub min: ExprId,
    /// The extent up to Halide 21, and the last value afterwards.
    pub bound: ExprId,
    pub body: BlockId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoopKind {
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
pub struct Argument<'a> {
    pub name: &'a str,
    pub kind: ArgumentKind,
    pub ty: Option<Written>,
    /// A modulus, and the remainder that the value leaves.
    pub alignment: Option<(i128, i128)>,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ArgumentKind {
    Scalar,
    Buffer,
    Texture,
}
