//! A rule is true at each of its types, and its guards can be satisfied.

use sylvite_ir::{Const, Op, Scalar};
use sylvite_passes::rules::{Domain, Instance, Rule};

use crate::tools::prove::formula::{Claim, NodeId};
use crate::tools::prove::obligation::Obligation;

pub fn of(rule: &Rule) -> impl Iterator<Item = Obligation> {
    rule.instances().map(|instance| Obligation::to_decide(rule.name(), instance.type_arguments(), claim(instance)))
}

fn claim(instance: Instance) -> Claim {
    let mut claim = Claim::default();
    let variables = instance.variables().map(|(variable, ty)| claim.variable(variable.name(), ty)).collect();
    let mut terms = Terms { claim, variables };
    let sides = instance.sides(&mut terms);
    terms.claim.assumptions = instance.guards(&mut terms).collect();
    terms.claim.require(["the left side", "the right"], sides);
    terms.claim
}

struct Terms {
    claim: Claim,
    variables: Vec<NodeId>,
}

impl Domain for Terms {
    type Value = NodeId;

    fn variable(&mut self, position: usize) -> NodeId {
        self.variables[position]
    }

    fn constant(&mut self, constant: Const) -> NodeId {
        self.claim.constant(constant)
    }

    fn operation(&mut self, op: Op, ty: Scalar, operands: &[NodeId]) -> NodeId {
        self.claim.op(op, ty, operands)
    }

    fn never_wraps(&mut self, op: Op, ty: Scalar, operands: &[NodeId]) -> NodeId {
        self.claim.never_wraps(op, ty, operands)
    }
}
