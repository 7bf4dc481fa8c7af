//! Which operations give which type. The table comes from the IR's typing rules, so a new operation is fuzzed at once.

use std::sync::LazyLock;

use sylvite_ir::{Op, Scalar, Type};

/// An operation, with every list of operand types from which it gives one result type.
pub struct Overloads {
    pub op: Op,
    pub operands: Vec<Vec<Scalar>>,
}

/// The lanewise operations that give `result`.
pub fn giving(result: Scalar) -> &'static [Overloads] {
    static TABLE: LazyLock<Vec<Vec<Overloads>>> = LazyLock::new(tabulate);
    &TABLE[result as usize]
}

fn tabulate() -> Vec<Vec<Overloads>> {
    let mut table: Vec<Vec<Overloads>> = Scalar::ALL.iter().map(|_| Vec::new()).collect();
    for &op in Op::ALL.iter().filter(|op| op.is_lanewise()) {
        let wanted: Vec<Option<Type>> =
            if op.needs_type() { Scalar::ALL.iter().map(|&ty| Some(ty.into())).collect() } else { vec![None] };
        for operands in operand_lists(op) {
            let types: Vec<Type> = operands.iter().map(|&scalar| scalar.into()).collect();
            for result in wanted.iter().filter_map(|&wanted| op.result_type(&types, wanted).ok()) {
                let row = &mut table[result.scalar as usize];
                match row.last_mut().filter(|last| last.op == op) {
                    Some(last) => last.operands.push(operands.clone()),
                    None => row.push(Overloads { op, operands: vec![operands.clone()] }),
                }
            }
        }
    }
    table
}

/// No operation takes more than two types, and they change after the first operand or before the last.
fn operand_lists(op: Op) -> Vec<Vec<Scalar>> {
    let mut lists = Vec::new();
    for arity in op.arity().map_or(2..=4, |arity| arity..=arity) {
        for (&early, &late) in Scalar::ALL.iter().flat_map(|early| Scalar::ALL.iter().map(move |late| (early, late))) {
            for change in [1, (arity - 1).max(1)] {
                lists.push((0..arity).map(|position| if position < change { early } else { late }).collect());
            }
        }
    }
    lists.sort();
    lists.dedup();
    lists
}
