//! Operations on whole vectors.

use smallvec::SmallVec;

use super::apply as scalar;
use crate::{Const, Op, Type};

/// The lanes of any well-typed operation.
pub fn apply(op: Op, ty: Type, operands: &[&[Const]]) -> Vec<Const> {
    let (first, element) = (operands[0], ty.scalar);
    let lanes = 0..usize::from(ty.lanes);
    // Scalar conditions, broadcasts and ramps all repeat a shorter operand.
    let pick = |operand: usize, lane: usize| operands[operand][lane % operands[operand].len()];
    match op {
        Op::Broadcast => lanes.map(|lane| pick(0, lane)).collect(),
        Op::Concat => operands.concat(),
        Op::Shuffle => operands[1..].iter().map(|lane| first[lane[0].bits() as usize]).collect(),
        Op::Ramp => {
            let steps = |lane: usize| Const::int(element, (lane / first.len()) as i128);
            let offset = |lane| scalar(Op::Mul, element, &[pick(1, lane), steps(lane)]);
            lanes.map(|lane| scalar(Op::Add, element, &[pick(0, lane), offset(lane)])).collect()
        }
        Op::Reinterpret => {
            let bytes: Vec<u8> = first.iter().flat_map(|lane| lane.bytes()).collect();
            bytes.chunks(element.bytes() as usize).map(|lane| Const::from_bytes(element, lane)).collect()
        }
        _ => match op.reducer() {
            Some(reducer) => {
                let reduce = |group: &[Const]| group.iter().copied().reduce(|a, b| scalar(reducer, element, &[a, b]));
                first.chunks(first.len() / lanes.len()).filter_map(reduce).collect()
            }
            None => {
                let across = |lane| (0..operands.len()).map(|at| pick(at, lane)).collect::<SmallVec<[Const; 4]>>();
                lanes.map(|lane| scalar(op, element, &across(lane))).collect()
            }
        },
    }
}
