//! What an operation costs once it is lowered.

use sylvite_ir::{Const, Kernel, Op, Scalar, Scope, ValueMap};

use super::graph::{ENode, Graph};
use crate::Costs;

/// Deeper loops weigh no more than this many, so that sums stay finite.
const MAX_WEIGHED_LOOPS: u32 = 8;

/// Emulating a 64-bit integer operation takes about this many 32-bit ones.
const WIDE_FACTOR: f64 = 4.0;

/// The cost of an operation from a first operand of type `from`, whose last operand may be a constant.
fn of_operation(costs: &Costs, op: Op, ty: Scalar, from: Scalar, last: Option<Const>, scope: Scope) -> f64 {
    let [basic, multiply, divide, cast, loops] =
        [costs.basic, costs.multiply, costs.divide, costs.cast, costs.loops].map(f64::from);
    let by_power_of_two = ty.is_int() && last.is_some_and(|constant| constant.bits().is_power_of_two());
    let is_narrow = ty.is_int() && ty.bits() < 32;
    let stays_in_register = match op {
        Op::Reinterpret => !is_narrow,
        Op::Cast if ty.is_int() && from.is_int() => {
            !is_narrow || (ty.lowest() <= from.lowest() && from.highest() <= ty.highest())
        }
        _ => false,
    };
    let instruction = match op {
        _ if stays_in_register => cast,
        Op::Mul | Op::Div | Op::Mod if by_power_of_two => basic,
        Op::Mul => multiply,
        Op::Div | Op::Mod | Op::Quot | Op::Rem => divide,
        _ => basic,
    };
    let mask = if is_narrow && matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl) { basic } else { 0.0 };
    let is_wide = [ty, from].iter().any(|ty| ty.is_int() && ty.bits() == 64);
    let repeats = (0..scope.loop_depth().min(MAX_WEIGHED_LOOPS)).fold(1.0, |weight, _| weight * loops);
    (instruction + mask) * if is_wide { WIDE_FACTOR } else { 1.0 } * repeats
}

/// The cost of a node, without its operands.
pub fn of_node(costs: &Costs, graph: &Graph, node: &ENode, scope: Scope) -> f64 {
    let ENode::Op(op, ty, operands) = node else { return 0.0 };
    let [first, last] = [0, operands.len() - 1].map(|position| graph[operands[position]].data.facts);
    of_operation(costs, *op, *ty, first.ty(), last.constant(), scope)
}

/// The cost of a kernel's pure values, each counted once.
pub fn of_kernel(costs: &Costs, kernel: &Kernel, scopes: &ValueMap<Scope>) -> f64 {
    let each = kernel.values().filter_map(|value| {
        let (op, operands) = kernel.op(value)?;
        let (from, last) = (kernel.ty(operands[0]).scalar, kernel.constant(*operands.last()?));
        Some(of_operation(costs, op, kernel.ty(value).scalar, from, last, scopes[value]))
    });
    each.sum()
}
