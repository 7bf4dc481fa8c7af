use sylvite_ir::{Kernel, Op, Result, Scalar, Value};

use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from taking a bit field straight out of a float's magnitude or negation.
    ///
    /// It folds the change of sign into the bit-field instruction, and then refuses its own output with X8000. So the bits
    /// first go through arithmetic that changes nothing and that FXC cannot see through.
    ///
    /// ```text
    /// out[0] = reinterpret<u32>(abs(x))
    /// ```
    /// becomes
    /// ```text
    /// out[0] = 0 - (!reinterpret<u32>(abs(x)) + 1)
    /// ```
    pub struct SignedBits = "signed-bits", run, after: [Vectors]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let is_exposed =
        |value| matches!(kernel.op(value), Some((Op::Reinterpret, &[float])) if only_changes_sign(kernel, float));
    if !context.options().target().has_fault(Fault::BitFieldOfNegatedFloat) || !kernel.values().any(is_exposed) {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| {
        if !is_exposed(site.old) {
            return None;
        }
        let bits = site.operands[0].reinterpret(site.ty.scalar);
        let negated = !bits + 1;
        Some(-negated)
    });
    rewritten.map(Some)
}

/// Whether FXC may take a value for the magnitude or the negation of another.
fn only_changes_sign(kernel: &Kernel, value: Value) -> bool {
    let is_constant =
        |operand: &Value, number: f64| kernel.constant(*operand).is_some_and(|constant| constant.as_float() == number);
    match kernel.op(value).filter(|_| kernel.ty(value).scalar == Scalar::F32) {
        Some((Op::Abs | Op::Max, _)) => true,
        Some((Op::Mul | Op::StrictMul | Op::Div, operands)) => {
            operands.iter().any(|operand| is_constant(operand, -1.0))
        }
        Some((Op::Sub | Op::StrictSub, operands)) => is_constant(&operands[0], 0.0),
        _ => false,
    }
}
