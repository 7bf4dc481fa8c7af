//! The extracted DAG, with counts of uses, so that the true cost of changing one node can be measured.

use smallvec::SmallVec;
use sylvite_ir::{Const, Op, Scalar, Value};

use super::algebra::Form;
use super::candidates::Reach;
use super::extract::Extraction;
use super::graph::{ENode, Graph};

/// Nodes that one release may put out of use. Without it, a long chain would take quadratic time.
const MAX_RELEASED: usize = 96;

/// The position of a node. An extracted class keeps the position that it has among the candidates.
pub type NodeId = usize;
pub type Operands = SmallVec<[NodeId; 3]>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Const(Const),
    Leaf(Value),
    Op(Op),
    /// Its only operand.
    Same,
}

#[derive(Clone)]
pub struct Node {
    pub kind: Kind,
    pub ty: Scalar,
    pub operands: Operands,
    /// `None` for what the algebra does not take apart.
    pub form: Option<Form>,
    pub reach: Reach,
    /// Of one evaluation, without the operands.
    pub cost: f64,
    pub uses: u32,
    /// Whether it is being paid for, and counts among the uses of its operands.
    pub is_live: bool,
    /// What it cost, with all that only it uses, when a search for a better spelling last ended.
    pub searched_cost: Option<f64>,
}

pub struct Dag {
    pub nodes: Vec<Node>,
    /// What the statements use, in program order.
    pub roots: Vec<NodeId>,
}

impl Dag {
    pub fn of(extraction: &Extraction, graph: &Graph) -> Dag {
        let node = |position: usize| {
            let (choices, choice) = (&extraction.all.classes[position], extraction.choice(position));
            let class = &graph[choices.class].data;
            let kind = match *choice.node {
                ENode::Const(constant) => Kind::Const(constant),
                ENode::Leaf(value) => Kind::Leaf(value),
                ENode::Op(op, ..) => Kind::Op(op),
            };
            Node {
                kind,
                ty: class.facts.ty(),
                operands: choice.operands.clone(),
                form: class.form.filter(|_| !class.is_opaque && matches!(kind, Kind::Op(_))),
                reach: choices.reach,
                cost: choice.unweighted_cost,
                uses: extraction.uses[position],
                is_live: extraction.uses[position] > 0,
                searched_cost: None,
            }
        };
        Dag { nodes: (0..extraction.all.classes.len()).map(node).collect(), roots: extraction.roots.clone() }
    }

    /// The nodes that the roots need, each after its operands.
    pub fn in_order(&self) -> Vec<NodeId> {
        let mut is_placed = vec![false; self.nodes.len()];
        let mut order = Vec::with_capacity(self.nodes.len());
        let mut pending: Vec<NodeId> = self.roots.iter().rev().copied().collect();
        while let Some(&node) = pending.last() {
            if let Some(&missing) = self.nodes[node].operands.iter().find(|&&operand| !is_placed[operand]) {
                pending.push(missing);
                continue;
            }
            pending.pop();
            if !std::mem::replace(&mut is_placed[node], true) {
                order.push(node);
            }
        }
        order
    }

    /// Where all of these can be used.
    pub fn reach_of(&self, operands: &[NodeId]) -> Reach {
        operands.iter().fold(Reach::EVERYWHERE, |reach, &operand| reach.intersect(self.nodes[operand].reach))
    }

    /// Stops using these nodes, and returns those with a form that go out of use, users first.
    pub fn release(&mut self, nodes: &[NodeId]) -> SmallVec<[NodeId; 8]> {
        let mut released = SmallVec::<[NodeId; 8]>::new();
        let mut pending = SmallVec::<[NodeId; 8]>::from_slice(nodes);
        while let Some(id) = pending.pop() {
            let node = &mut self.nodes[id];
            node.uses -= 1;
            if node.uses == 0 && node.form.is_some() && released.len() < MAX_RELEASED {
                node.is_live = false;
                released.push(id);
                pending.extend_from_slice(&node.operands);
            }
        }
        released
    }

    /// Starts using these nodes, and returns those that come into use.
    pub fn acquire(&mut self, nodes: &[NodeId]) -> SmallVec<[NodeId; 8]> {
        let mut acquired = SmallVec::new();
        let mut pending = SmallVec::<[NodeId; 8]>::from_slice(nodes);
        while let Some(id) = pending.pop() {
            let node = &mut self.nodes[id];
            node.uses += 1;
            if !std::mem::replace(&mut node.is_live, true) {
                acquired.push(id);
                pending.extend_from_slice(&node.operands);
            }
        }
        acquired
    }
}
