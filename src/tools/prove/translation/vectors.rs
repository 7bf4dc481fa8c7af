//! Operations on vectors, as nodes for their lanes.

use smallvec::SmallVec;
use sylvite_ir::op::{Family, VectorOp};
use sylvite_ir::{Op, Type};

use super::graph::{Graph, Id};

pub type Lanes = SmallVec<[Id; 4]>;

/// The lanes of any well-typed operation, unless it regroups bits into other lanes.
pub fn apply(graph: &mut Graph, op: Op, ty: Type, operands: &[&[Id]]) -> Option<Lanes> {
    let (first, count) = (operands[0], usize::from(ty.lanes));
    let mut lanes = Lanes::new();
    match op.family() {
        _ if op == Op::Reinterpret && first.len() != count => return None,
        Family::Vector(VectorOp::Broadcast) => lanes.extend(first.repeat(count / first.len())),
        Family::Vector(VectorOp::Concat) => lanes.extend(operands.concat()),
        Family::Vector(VectorOp::Shuffle) => {
            for lane in &operands[1..] {
                lanes.push(first[graph.as_constant(lane[0])?.bits() as usize]);
            }
        }
        Family::Vector(VectorOp::Ramp) => {
            for lane in 0..count {
                let step = graph.int(ty.scalar, (lane / first.len()) as i128);
                let offset = graph.op(Op::Mul, ty.scalar, &[operands[1][lane % first.len()], step]);
                lanes.push(graph.op(Op::Add, ty.scalar, &[first[lane % first.len()], offset]));
            }
        }
        Family::Vector(_) => {
            let reducer = op.reducer()?;
            for group in first.chunks(first.len() / count) {
                lanes.push(group.iter().copied().reduce(|total, lane| graph.op(reducer, ty.scalar, &[total, lane]))?);
            }
        }
        _ => {
            for lane in 0..count {
                // The scalar condition of a select serves every lane.
                let across: Lanes = operands.iter().map(|operand| operand[lane % operand.len()]).collect();
                lanes.push(graph.op(op, ty.scalar, &across));
            }
        }
    }
    Some(lanes)
}
