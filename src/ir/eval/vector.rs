//! Operations on whole vectors.

use smallvec::SmallVec;

use super::apply as apply_to_lane;
use crate::op::{Family, VectorOp};
use crate::{Const, Op, Scalar, Type};

/// The lanes of any well-typed operation.
pub fn apply(op: Op, ty: Type, operands: &[&[Const]]) -> Vec<Const> {
    use VectorOp::*;
    let (first, lanes) = (operands[0], usize::from(ty.lanes));
    let Family::Vector(vector_op) = op.family() else {
        return if op == Op::Reinterpret { reinterpret(first, ty.scalar) } else { lanewise(op, ty, operands) };
    };
    match vector_op {
        Broadcast => first.repeat(lanes / first.len()),
        Concat => operands.concat(),
        Shuffle => operands[1..].iter().map(|lane| first[lane[0].bits() as usize]).collect(),
        Ramp => ramp(first, operands[1], ty),
        ReduceAdd | ReduceSaturatingAdd | ReduceMul | ReduceMin | ReduceMax | ReduceAnd | ReduceOr => {
            let reducer = op.reducer().expect("a reduction has a reducer");
            first.chunks(first.len() / lanes).map(|group| reduce(reducer, group)).collect()
        }
    }
}

fn lanewise(op: Op, ty: Type, operands: &[&[Const]]) -> Vec<Const> {
    let mut result = Vec::with_capacity(ty.lanes.into());
    for lane in 0..usize::from(ty.lanes) {
        // The scalar condition of a select serves every lane.
        let across: SmallVec<[Const; 4]> = operands.iter().map(|operand| operand[lane % operand.len()]).collect();
        result.push(apply_to_lane(op, ty.scalar, &across));
    }
    result
}

fn reinterpret(lanes: &[Const], to: Scalar) -> Vec<Const> {
    let bytes: Vec<u8> = lanes.iter().flat_map(|lane| lane.bytes()).collect();
    bytes.chunks(to.bytes() as usize).map(|lane| Const::from_bytes(to, lane)).collect()
}

fn ramp(base: &[Const], stride: &[Const], ty: Type) -> Vec<Const> {
    let mut result = Vec::with_capacity(ty.lanes.into());
    for step in 0..usize::from(ty.lanes) / base.len() {
        let step = Const::int(ty.scalar, step as i128);
        for (&base, &stride) in base.iter().zip(stride) {
            let offset = apply_to_lane(Op::Mul, ty.scalar, &[stride, step]);
            result.push(apply_to_lane(Op::Add, ty.scalar, &[base, offset]));
        }
    }
    result
}

fn reduce(reducer: Op, group: &[Const]) -> Const {
    let mut total = group[0];
    for &lane in &group[1..] {
        total = apply_to_lane(reducer, total.ty(), &[total, lane]);
    }
    total
}
