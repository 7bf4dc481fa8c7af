//! Keeping to what every device computes exactly.
//!
//! Every float is a multiple of 1/4 no larger than 64, which even bfloat16 holds. Before an operation that makes
//! numbers grow, its operands are cut down to multiples of 1/2 no larger than 4. So nothing rounds, and it makes no
//! difference whether a shader compiler fuses or reorders. No operation here can tell the two zeros apart.

use sylvite_ir::{Const, Expr, Kernel, Op, Result, Scalar};

use super::Dice;

pub fn constant(dice: &Dice, ty: Scalar) -> Const {
    Const::float(ty, (f64::from(dice.below(129)) - 64.0) / 4.0)
}

/// Whether [`tame_operands`] can make this operation exact.
pub fn allows(op: Op, result: Scalar, operands: &[Scalar]) -> bool {
    use Op::*;
    let floats = result.is_float() || operands.iter().any(|ty| ty.is_float());
    let sees_bits =
        matches!(op, Reinterpret | ExtractBits | PackHalf | UnpackHalf | DoubleFromWords | LowWord | HighWord);
    !floats || !(sees_bits || op.is_approximate() || matches!(op, Div | StrictDiv | NativeDiv | Mod | Lerp))
}

pub fn tame_operands(op: Op, result: Scalar, operands: &mut [Expr]) {
    use Op::*;
    let from_float = operands[0].scalar().is_float();
    match op {
        // DXIL leaves division by zero undefined.
        Quot | Rem => operands[1] = operands[1] | 1,
        Cast | SaturatingCast if result.is_float() && !from_float => {
            operands[0] = (operands[0].cast(Scalar::I32) & 63) - 32;
        }
        Cast if from_float && result.is_unsigned() => operands[0] = operands[0].unary(Abs),
        Cast | SaturatingCast | Select | Mux | Min | Max | StrictMin | StrictMax | Abs => {}
        Floor | Ceil | Round | Trunc => {}
        _ if result.is_float() => {
            for operand in operands {
                *operand = small(*operand);
            }
        }
        _ => {}
    }
}

/// An `i32` that tells any two of these floats apart.
pub fn as_integer(float: Expr) -> Expr {
    (float * 4).cast(Scalar::I32)
}

fn small(float: Expr) -> Expr {
    ((as_integer(float) & 15) - 8).cast(float.scalar()) * 0.5
}

/// The kernel with every operation forced into these rules. One that keeps to them gives the same results as before.
pub fn enforce(kernel: &Kernel) -> Result<Kernel> {
    fn snap(value: Expr) -> Expr {
        let quarters = || as_integer(value).min(1024).max(-1024);
        if value.scalar().is_float() { quarters().cast(value.scalar()) * 0.25 } else { value }
    }
    kernel.rewrite_ops(|site| {
        let mut operands: Vec<Expr> = site.operands.iter().map(|&operand| snap(operand)).collect();
        match site.op {
            Op::Reinterpret => return None,
            Op::Quot | Op::Rem => operands[1] = operands[1].max(1),
            Op::Cast if operands[0].scalar().is_float() && site.ty.scalar.is_unsigned() => {
                operands[0] = operands[0].max(0)
            }
            _ => {}
        }
        let result = site.rewriter.new.typed_op(site.op, site.ty, &operands);
        Some(if site.op == Op::Cast { result } else { snap(result) })
    })
}
