//! Which operations enter the e-graph. Any other is a leaf to those that use it, and a root for its operands.

use sylvite_ir::{Kernel, Op, Value, ValueMap};

use crate::analysis::Facts;
use crate::rules::RuleSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Every operation, so that an explanation can show them.
    Everything,
    /// Those that a rule or the algebra could change.
    Changeable,
    /// Of those, not the sums and clamps of which nothing is known. Lowering leaves these as they are, and the passes
    /// on memory see through them, so they can wait for a later run.
    Urgent,
}

pub fn members(kernel: &Kernel, facts: &ValueMap<Facts>, rules: &RuleSet, extent: Extent) -> ValueMap<bool> {
    let is_division = |value: Value| matches!(kernel.op(value), Some((Op::Div | Op::Mod, _)));
    let mut is_member = kernel.value_map(false);
    let mut is_divided = kernel.value_map(false);
    for value in kernel.values().rev() {
        let Some((op, operands)) = kernel.op(value) else { continue };
        let (ty, known) = (kernel.ty(value).scalar, &facts[value]);
        if ty.is_float() || kernel.ty(operands[0]).scalar.is_float() {
            is_member[value] = extent == Extent::Everything || rules.matches_on_floats(op);
            continue;
        }
        let is_sum_or_clamp = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max);
        let is_unbounded = ty.bits() == 32 && known.lowest() == ty.lowest() && known.highest() == ty.highest();
        // Lowering takes a division apart, so the arithmetic on both sides of one cannot wait.
        let is_near_division =
            |&operand: &Value| is_division(operand) || kernel[operand].operands().iter().copied().any(is_division);
        let can_wait = is_sum_or_clamp && is_unbounded && !is_divided[value] && !operands.iter().any(is_near_division);
        is_member[value] = !(can_wait && extent == Extent::Urgent);
        if is_division(value) || (is_divided[value] && is_sum_or_clamp) {
            operands.iter().for_each(|&operand| is_divided[operand] = true);
        }
    }
    is_member
}
