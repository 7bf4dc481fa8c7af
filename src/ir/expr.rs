//! Values with Rust's operators, so that a lowering reads like its formula.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Builder, Const, Node, Op, Scalar, Type, Value};

/// A value in a kernel under construction. `/` and `%` are Euclidean, as in the IR.
#[derive(Clone, Copy)]
pub struct Expr<'b> {
    pub(crate) builder: &'b Builder,
    pub(crate) value: Value,
}

/// An [`Expr`], or a Rust number that takes the type of the operand beside it.
pub trait Operand<'b>: Copy {
    /// This as an expression, with the type of `peer` if it has none of its own.
    fn beside(self, peer: Expr<'b>) -> Expr<'b>;
}

impl<'b> Operand<'b> for Expr<'b> {
    fn beside(self, _: Expr<'b>) -> Expr<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, peer: Expr<'b>) -> Expr<'b> {
        peer.builder.splat(Const::float(peer.scalar(), self), peer.ty().lanes)
    }
}

macro_rules! integer_operands {
    ($($int:ty),*) => {$(
        impl<'b> Operand<'b> for $int {
            fn beside(self, peer: Expr<'b>) -> Expr<'b> {
                peer.builder.int(peer.ty(), self)
            }
        }
    )*};
}
integer_operands!(i32, u32, u64, i128);

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> std::ops::$name<T> for Expr<'b> {
            type Output = Expr<'b>;

            fn $method(self, right: T) -> Expr<'b> {
                self.binary(Op::$op, right)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Mod);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

impl<'b> std::ops::Not for Expr<'b> {
    type Output = Expr<'b>;

    fn not(self) -> Expr<'b> {
        self.unary(Op::Not)
    }
}

/// Subtracts from zero.
impl<'b> std::ops::Neg for Expr<'b> {
    type Output = Expr<'b>;

    fn neg(self) -> Expr<'b> {
        self.like(0) - self
    }
}

impl From<Expr<'_>> for Value {
    fn from(expr: Expr) -> Value {
        expr.value
    }
}

/// Looking at a value.
impl<'b> Expr<'b> {
    /// The handle.
    pub fn value(self) -> Value {
        self.value
    }

    /// The builder that it belongs to.
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// The type.
    pub fn ty(self) -> Type {
        self.builder.kernel().ty(self.value)
    }

    /// The type of a lane.
    pub fn scalar(self) -> Scalar {
        self.ty().scalar
    }

    /// The value, if it is a scalar constant.
    pub fn constant(self) -> Option<Const> {
        self.builder.kernel().constant(self.value)
    }

    /// The value, if it is a scalar integer or `bool` constant.
    pub fn as_int(self) -> Option<i128> {
        self.builder.kernel().as_int(self.value)
    }

    /// The operation and operands, unless it is a leaf.
    pub fn op(self) -> Option<(Op, SmallVec<[Expr<'b>; 4]>)> {
        let kernel = self.builder.kernel();
        kernel.op(self.value).map(|(op, operands)| (op, operands.iter().map(|&v| self.builder.expr(v)).collect()))
    }

    /// Names an operation or variable that has no name yet.
    pub fn named(self, name: impl Into<Arc<str>>) -> Expr<'b> {
        let mut kernel = self.builder.kernel.borrow_mut();
        if matches!(kernel[self.value], Node::Op(..) | Node::Var) {
            kernel.labels[self.value].name.get_or_insert_with(|| name.into());
        }
        self
    }
}

/// Making new values.
impl<'b> Expr<'b> {
    /// A constant of the same type.
    pub fn like(self, number: impl Operand<'b>) -> Expr<'b> {
        number.beside(self)
    }

    /// `op(self)`.
    pub fn unary(self, op: Op) -> Expr<'b> {
        self.builder.op(op, &[self])
    }

    /// `op(self, right)`.
    pub fn binary(self, op: Op, right: impl Operand<'b>) -> Expr<'b> {
        self.builder.op(op, &[self, right.beside(self)])
    }

    /// Converts each lane.
    pub fn cast(self, to: Scalar) -> Expr<'b> {
        self.builder.typed_op(Op::Cast, self.ty().with(to), &[self])
    }

    /// Each lane's bits as another type of the same width.
    pub fn reinterpret(self, to: Scalar) -> Expr<'b> {
        self.builder.typed_op(Op::Reinterpret, self.ty().with(to), &[self])
    }

    /// `then` where this is true, `otherwise` elsewhere.
    pub fn select(self, then: Expr<'b>, otherwise: impl Operand<'b>) -> Expr<'b> {
        self.builder.op(Op::Select, &[self, then, otherwise.beside(then)])
    }

    /// The lesser.
    pub fn min(self, other: impl Operand<'b>) -> Expr<'b> {
        self.binary(Op::Min, other)
    }

    /// The greater.
    pub fn max(self, other: impl Operand<'b>) -> Expr<'b> {
        self.binary(Op::Max, other)
    }

    /// `self == other`.
    pub fn eq(self, other: impl Operand<'b>) -> Expr<'b> {
        self.binary(Op::Eq, other)
    }

    /// `self != other`.
    pub fn ne(self, other: impl Operand<'b>) -> Expr<'b> {
        self.binary(Op::Ne, other)
    }

    /// `self < other`.
    pub fn lt(self, other: impl Operand<'b>) -> Expr<'b> {
        self.binary(Op::Lt, other)
    }

    /// `self <= other`.
    pub fn le(self, other: impl Operand<'b>) -> Expr<'b> {
        self.binary(Op::Le, other)
    }

    /// `self > other`.
    pub fn gt(self, other: impl Operand<'b>) -> Expr<'b> {
        other.beside(self).lt(self)
    }

    /// `self >= other`.
    pub fn ge(self, other: impl Operand<'b>) -> Expr<'b> {
        other.beside(self).le(self)
    }

    /// This repeated until it has `lanes` lanes.
    pub fn broadcast(self, lanes: u16) -> Expr<'b> {
        if lanes == self.ty().lanes {
            return self;
        }
        self.builder.typed_op(Op::Broadcast, self.scalar().lanes(lanes), &[self])
    }

    /// The vector of the chosen lanes.
    pub fn shuffle(self, lanes: impl IntoIterator<Item = u16>) -> Expr<'b> {
        let lanes = lanes.into_iter().map(|lane| self.builder.int(Scalar::I32, lane));
        self.builder.op(Op::Shuffle, &std::iter::once(self).chain(lanes).collect::<SmallVec<[Expr; 4]>>())
    }

    /// One lane.
    pub fn lane(self, lane: u16) -> Expr<'b> {
        self.shuffle([lane])
    }
}
