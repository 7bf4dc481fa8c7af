//! The simplifications that cost nothing as a value is built: constants, identity elements, lanes already at hand.

use smallvec::SmallVec;

use crate::{Builder, Const, Expr, Op, Type, eval};

/// An existing value or a constant that equals the well-typed `op(operands)`.
pub fn fold<'b>(builder: &'b Builder, op: Op, ty: Type, operands: &[Expr<'b>]) -> Option<Expr<'b>> {
    let first = operands[0];
    match op {
        Op::Cast | Op::Reinterpret | Op::Broadcast | Op::Concat if first.ty() == ty => Some(first),
        Op::Shuffle if !ty.is_vector() => known_lane(first, operands[1].as_int()? as usize),
        Op::Select if operands[1].value == operands[2].value => Some(operands[1]),
        Op::Select => first.as_int().map(|condition| operands[if condition != 0 { 1 } else { 2 }]),
        _ if ty.is_vector() || !op.is_lanewise() => None,
        _ if operands.iter().all(|operand| operand.constant().is_some()) => {
            let constants: SmallVec<[Const; 4]> = operands.iter().filter_map(|operand| operand.constant()).collect();
            Some(builder.constant(eval::apply(op, ty.scalar, &constants)))
        }
        _ if operands.len() == 2 && op.is_commutative() => {
            with_constant(op, first, operands[1]).or_else(|| with_constant(op, operands[1], first))
        }
        _ if operands.len() == 2 => with_constant(op, first, operands[1]),
        _ => None,
    }
}

/// The result, if `right` is an integer constant that is the operation's identity or that absorbs `left`.
fn with_constant<'b>(op: Op, left: Expr<'b>, right: Expr<'b>) -> Option<Expr<'b>> {
    let bits = right.constant().filter(|constant| !constant.ty().is_float())?.bits();
    let ones = right.scalar().mask();
    match (op, bits) {
        (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr, 0) | (Op::Mul | Op::Div | Op::Quot, 1) => Some(left),
        (Op::Mul | Op::And, 0) => Some(right),
        (Op::And, _) if bits == ones => Some(left),
        (Op::Or, _) if bits == ones => Some(right),
        _ => None,
    }
}

/// A lane of a vector that was built from scalars.
fn known_lane(vector: Expr, lane: usize) -> Option<Expr> {
    let lanes = usize::from(vector.ty().lanes);
    if lanes == 1 {
        return Some(vector);
    }
    let kernel = vector.builder.kernel();
    let part = match kernel.op(vector.value)? {
        (Op::Concat, parts) if parts.len() == lanes => parts[lane],
        (Op::Broadcast, &[part]) if !kernel.ty(part).is_vector() => part,
        _ => return None,
    };
    Some(vector.builder.expr(part))
}
