//! Pure values.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Axis, Const, Op, Span, Type, UniformId};

/// A handle to a pure value of one kernel. Operands always have smaller handles than their users.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(crate) la_arena::Idx<ValueData>);

impl Value {
    /// The position among the kernel's values.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into_raw().into_u32() as usize
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "%{}", self.index())
    }
}

/// What a value is.
#[derive(Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Node {
    /// A scalar constant.
    Const(Const),
    /// A scalar argument of the kernel.
    Uniform(UniformId),
    /// The variable of a block loop.
    BlockId(Axis),
    /// The variable of a thread loop.
    ThreadId(Axis),
    /// The extent of a thread loop, as the launch asks for it.
    ThreadCount(Axis),
    /// Defined by a statement: a loaded value, a loop's index, a carried value or a result.
    Var,
    /// An operation on other values.
    Op(Op, SmallVec<[Value; 4]>),
}

// Every rewrite copies every node, and `SmallVec`'s own `clone` goes element by element.
impl Clone for Node {
    fn clone(&self) -> Node {
        match *self {
            Node::Const(constant) => Node::Const(constant),
            Node::Uniform(id) => Node::Uniform(id),
            Node::BlockId(axis) => Node::BlockId(axis),
            Node::ThreadId(axis) => Node::ThreadId(axis),
            Node::ThreadCount(axis) => Node::ThreadCount(axis),
            Node::Var => Node::Var,
            Node::Op(op, ref operands) => Node::Op(op, SmallVec::from_slice(operands)),
        }
    }
}

impl Node {
    /// The operands, none for a leaf.
    pub fn operands(&self) -> &[Value] {
        match self {
            Node::Op(_, operands) => operands,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ValueData {
    pub node: Node,
    pub ty: Type,
}

/// What a value is called and where it came from. Neither affects its meaning.
#[derive(Clone, Debug, Default)]
pub(crate) struct Label {
    pub name: Option<Arc<str>>,
    pub span: Span,
}

/// A table with an entry for every value of a kernel. See [`Kernel::value_map`](crate::Kernel::value_map).
#[derive(Clone, Debug, Default)]
pub struct ValueMap<T>(pub(crate) Vec<T>);

impl<T> Index<Value> for ValueMap<T> {
    type Output = T;

    fn index(&self, value: Value) -> &T {
        &self.0[value.index()]
    }
}

impl<T> IndexMut<Value> for ValueMap<T> {
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.0[value.index()]
    }
}
