//! What can be said of an expression without translating it: its type, and its value if that is constant.
//!
//! Kernels take their arguments' types and their extents from the `let`s of host code.

use sylvite_ir::{Const, Scalar, eval};

use super::scope::Scope;
use super::syntax::{ExprId, ExprKind, Tree, Written, arithmetic, recurse};

#[derive(Clone, Copy, Default)]
pub(super) struct Known {
    pub ty: Option<Written>,
    pub constant: Option<i32>,
    /// The value of a `let`.
    pub definition: Option<ExprId>,
    /// Whether the name is bound inside the kernel being read, and so is not one of its arguments.
    pub is_local: bool,
}

impl Known {
    pub fn of_type(scalar: Scalar) -> Self {
        Self::of_written_type(Some(scalar.into()))
    }

    pub fn of_written_type(ty: Option<Written>) -> Self {
        Self { ty, ..Self::default() }
    }

    /// A name that the kernel binds, and of which nothing else is known.
    pub fn local() -> Self {
        Self { is_local: true, ..Self::default() }
    }
}

/// What is known of each name in scope.
pub(super) type Names<'a> = Scope<'a, Known>;

/// Binds the name of a `let`.
pub(super) fn define<'a>(tree: &Tree<'a>, names: &mut Names<'a>, name: &'a str, value: ExprId, is_local: bool) {
    let known = describe(tree, names, value);
    names.bind(name, Known { definition: Some(value), is_local, ..known });
}

/// The type of an expression, and its value if it is a constant int32.
pub(super) fn describe<'a>(tree: &Tree<'a>, names: &mut Names<'a>, id: ExprId) -> Known {
    let inferred = recurse(|| infer(tree, names, id));
    let ty = tree[id].ty.or(inferred.ty);
    let is_int32 = ty == Some(Scalar::I32.into());
    let constant = if is_int32 { inferred.constant } else { None };
    Known { ty, constant, ..Known::default() }
}

/// What the operands show, leaving aside the expression's own annotation.
fn infer<'a>(tree: &Tree<'a>, names: &mut Names<'a>, id: ExprId) -> Known {
    // Halide leaves out the annotation of an int32.
    let int32 = Known::of_type(Scalar::I32);
    let boolean = Known::of_type(Scalar::Bool);
    match (tree[id].kind, &tree[id].operands[..]) {
        (ExprKind::Int { value, .. }, _) => Known { constant: value.try_into().ok(), ..int32 },
        (ExprKind::Name(name @ ("true" | "false")), _) => names.get(name).unwrap_or(boolean),
        (ExprKind::Name(name), _) => names.get(name).unwrap_or(int32),
        (ExprKind::Load(name), _) => {
            let array = names.get(name).unwrap_or_default();
            Known::of_written_type(array.ty)
        }
        (ExprKind::Let(name), &[value, body]) => {
            let outer_names = names.mark();
            define(tree, names, name, value, false);
            let known = describe(tree, names, body);
            names.restore(outer_names);
            known
        }
        (ExprKind::Operator("==" | "!=" | "<" | "<=" | ">" | ">=" | "!"), _) => boolean,
        (ExprKind::Operator(symbol) | ExprKind::Call(symbol @ ("min" | "max")), &[left, right]) => {
            let left = describe(tree, names, left);
            let right = describe(tree, names, right);
            let constant = fold(symbol, left.constant, right.constant);
            Known { ty: left.ty.or(right.ty), constant, ..Known::default() }
        }
        (ExprKind::Operator(_), &[operand]) | (ExprKind::Call("select"), &[_, operand, _]) => {
            Known::of_written_type(describe(tree, names, operand).ty)
        }
        _ => int32,
    }
}

fn fold(symbol: &str, left: Option<i32>, right: Option<i32>) -> Option<i32> {
    let op = arithmetic(symbol)?;
    let left = Const::int(Scalar::I32, left?.into());
    let right = Const::int(Scalar::I32, right?.into());
    let result = eval::apply(op, Scalar::I32, &[left, right]);
    result.as_int().try_into().ok()
}
