//! The commonest operations, each compiled for one type, so that the interpreter need not ask for either at every step.
//!
//! They have no arithmetic of their own. Each calls what [`apply`](super::apply) calls, with constants for the operation
//! and the type, and the compiler removes the rest.

use super::{float, int};
use crate::op::CoreOp;
use crate::{Const, Op, Scalar};

/// An operation on the bits of two operands of one type.
pub type Binary = fn(u64, u64) -> Const;

/// The function for an operation on two operands of type `ty`, if it is a common one.
pub fn binary(op: Op, ty: Scalar) -> Option<Binary> {
    macro_rules! table {
        ($($ty:ident: $($op:ident)*;)*) => {
            match (ty, op) {
                $($((Scalar::$ty, Op::$op) => Some(|a, b| core(Op::$op, CoreOp::$op, Scalar::$ty, a, b)),)*)*
                _ => None,
            }
        };
    }
    table! {
        Bool: And Or;
        I32: Add Sub Mul Min Max Eq Ne Lt Le And Or Xor Shl Shr;
        U32: Add Sub Mul Min Max Eq Ne Lt Le And Or Xor Shl Shr;
        F32: Add Sub Mul Div Min Max Lt Le;
    }
}

#[inline(always)]
fn core(op: Op, core_op: CoreOp, ty: Scalar, a: u64, b: u64) -> Const {
    let (a, b) = (Const::from_bits(ty, a), Const::from_bits(ty, b));
    if ty.is_float() {
        return float::core(core_op, a, b);
    }
    let result_type = if op.is_comparison() { Scalar::Bool } else { ty };
    Const::from_bits(result_type, int::core(core_op, result_type, a, b) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agrees_with_the_general_evaluator() {
        let samples = [0, 1, 31, 33, 0x3fc0_0000, 0x7f80_0000, 0x7fff_ffff, 0x8000_0000, 0xc020_0000, 0xffff_ffff];
        let mut checked = 0;
        for &op in Op::ALL {
            for &ty in Scalar::ALL {
                let Some(function) = binary(op, ty) else { continue };
                let result_type = if op.is_comparison() { Scalar::Bool } else { ty };
                let operands = samples.map(|bits| Const::from_bits(ty, bits));
                for (a, b) in operands.iter().flat_map(|&a| operands.map(|b| (a, b))) {
                    let expected = crate::eval::apply(op, result_type, &[a, b]);
                    assert_eq!(function(a.bits(), b.bits()), expected, "{op}({a}, {b})");
                }
                checked += 1;
            }
        }
        assert!(checked > 0);
    }
}
