//! What there is to prove: that some values are equal wherever some assumptions hold.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use sylvite_ir::{Const, Op, Scalar, eval};

/// A node of a [`Claim`]. Operands come before their users.
pub type NodeId = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Node {
    Variable(usize),
    Const(Const),
    Op(Op, SmallVec<[NodeId; 3]>),
    /// Whether the exact result of an operation fits in a type.
    NeverWraps(Op, Scalar, SmallVec<[NodeId; 3]>),
    /// Whether two values have the same bits.
    Same(NodeId, NodeId),
}

/// What a counterexample calls a value.
#[derive(Clone)]
pub enum Label {
    Name(String),
    /// An element of a buffer, at some moment or at the start.
    Element {
        buffer: String,
        index: NodeId,
        when: &'static str,
    },
}

impl From<&str> for Label {
    fn from(name: &str) -> Label {
        Label::Name(name.into())
    }
}

impl Label {
    fn text(&self, values: &[Const]) -> String {
        match self {
            Label::Name(name) => name.clone(),
            Label::Element { buffer, index, when } => {
                format!("{buffer}[{}] {when}", number(values[*index])).trim_end().into()
            }
        }
    }
}

/// Two values that must have the same bits.
#[derive(Clone)]
pub struct Goal {
    pub labels: [Label; 2],
    pub sides: [NodeId; 2],
}

/// That every goal is met wherever every assumption holds.
#[derive(Clone, Default)]
pub struct Claim {
    /// A hash-consed DAG, with the type of each node.
    pub nodes: IndexSet<(Node, Scalar), FxBuildHasher>,
    pub variables: Vec<(Label, Scalar)>,
    /// Each is a `bool`.
    pub assumptions: Vec<NodeId>,
    pub goals: Vec<Goal>,
    /// Values of the variables that are worth trying first.
    pub hints: Vec<Vec<Const>>,
}

/// What the interpreter makes of a claim at one point.
pub enum Trial {
    /// An assumption does not hold.
    Irrelevant,
    Holds,
    /// The counterexample, in words.
    Fails(String),
}

impl Claim {
    pub fn variable(&mut self, name: impl Into<Label>, ty: Scalar) -> NodeId {
        self.variables.push((name.into(), ty));
        self.add(Node::Variable(self.variables.len() - 1), ty)
    }

    pub fn constant(&mut self, constant: Const) -> NodeId {
        self.add(Node::Const(constant), constant.ty())
    }

    pub fn int(&mut self, ty: Scalar, number: i128) -> NodeId {
        self.constant(Const::int(ty, number))
    }

    /// An operation. Nothing but constants folds, so no algebra has to be trusted.
    pub fn op(&mut self, op: Op, ty: Scalar, operands: &[NodeId]) -> NodeId {
        let constants: Option<Vec<Const>> = operands.iter().map(|&operand| self.as_constant(operand)).collect();
        match constants {
            Some(constants) => self.constant(eval::apply(op, ty, &constants)),
            None => self.add(Node::Op(op, operands.into()), ty),
        }
    }

    /// `op(left, number)`, for an operation that keeps its operands' type or compares them.
    pub fn with_number(&mut self, op: Op, left: NodeId, number: i128) -> NodeId {
        let right = self.int(self.ty(left), number);
        self.op(op, if op.is_comparison() { Scalar::Bool } else { self.ty(left) }, &[left, right])
    }

    pub fn cast(&mut self, value: NodeId, to: Scalar) -> NodeId {
        if self.ty(value) == to { value } else { self.op(Op::Cast, to, &[value]) }
    }

    pub fn never_wraps(&mut self, op: Op, ty: Scalar, operands: &[NodeId]) -> NodeId {
        self.add(Node::NeverWraps(op, ty, operands.into()), Scalar::Bool)
    }

    pub fn same(&mut self, a: NodeId, b: NodeId) -> NodeId {
        let are_constants = self.as_constant(a).is_some() && self.as_constant(b).is_some();
        if a == b || are_constants { self.constant((a == b).into()) } else { self.add(Node::Same(a, b), Scalar::Bool) }
    }

    pub fn require(&mut self, labels: [impl Into<Label>; 2], sides: [NodeId; 2]) {
        self.goals.push(Goal { labels: labels.map(Into::into), sides });
    }

    pub fn ty(&self, node: NodeId) -> Scalar {
        self.nodes[node].1
    }

    pub fn as_constant(&self, node: NodeId) -> Option<Const> {
        if let Node::Const(constant) = self.nodes[node].0 { Some(constant) } else { None }
    }

    /// Interprets the claim with these values of its variables.
    pub fn try_at(&self, point: &[Const]) -> Trial {
        let values = self.evaluate(point);
        if self.assumptions.iter().any(|&assumption| values[assumption].bits() == 0) {
            return Trial::Irrelevant;
        }
        for goal in &self.goals {
            let [left, right] = goal.sides;
            if values[left] != values[right] {
                return Trial::Fails(self.counterexample(point, goal, &values));
            }
        }
        Trial::Holds
    }

    /// The value of each node.
    fn evaluate(&self, point: &[Const]) -> Vec<Const> {
        let mut values = Vec::with_capacity(self.nodes.len());
        for (node, ty) in &self.nodes {
            let value = match node {
                Node::Variable(position) => point[*position],
                Node::Const(constant) => *constant,
                Node::Op(op, operands) => apply(*op, *ty, operands, &values),
                Node::NeverWraps(op, ty, operands) => fits(*op, *ty, &look_up(operands, &values)).into(),
                Node::Same(a, b) => (values[*a] == values[*b]).into(),
            };
            values.push(value);
        }
        values
    }

    fn counterexample(&self, point: &[Const], goal: &Goal, values: &[Const]) -> String {
        let mut inputs = Vec::new();
        for ((label, _), &value) in self.variables.iter().zip(point) {
            inputs.push(format!("{} = {}", label.text(values), number(value)));
        }
        let condition = if inputs.is_empty() { "always".into() } else { format!("with {}", inputs.join(", ")) };
        let side = |side: usize| format!("{} is {}", goal.labels[side].text(values), number(values[goal.sides[side]]));
        format!("{condition}: {}, but {}", side(0), side(1))
    }

    pub fn uses_any(&self, ops: &[Op]) -> bool {
        self.nodes.iter().any(|(node, _)| matches!(node, Node::Op(op, _) if ops.contains(op)))
    }

    pub fn input_bits(&self) -> u32 {
        self.variables.iter().map(|(_, ty)| ty.bits()).sum()
    }

    fn add(&mut self, node: Node, ty: Scalar) -> NodeId {
        self.nodes.insert_full((node, ty)).0
    }
}

/// Nearly all the time of testing a claim is spent here, so the usual operands are not gathered in a list first.
fn apply(op: Op, ty: Scalar, operands: &[NodeId], values: &[Const]) -> Const {
    match *operands {
        [a] => eval::apply(op, ty, &[values[a]]),
        [a, b] => eval::apply(op, ty, &[values[a], values[b]]),
        [a, b, c] => eval::apply(op, ty, &[values[a], values[b], values[c]]),
        _ => eval::apply(op, ty, &look_up(operands, values)),
    }
}

/// What a table, with an entry for each node so far, has for these operands.
pub fn look_up<T: Copy>(operands: &[NodeId], table: &[T]) -> SmallVec<[T; 3]> {
    operands.iter().map(|&operand| table[operand]).collect()
}

fn number(value: Const) -> String {
    value.decimal().unwrap_or_else(|| value.to_string())
}

/// Whether [`fits`] and [`Node::NeverWraps`] can be asked about an operation.
pub fn may_wrap(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Cast)
}

/// Whether the exact result of an operation that [may wrap](may_wrap) fits in `ty`.
pub fn fits(op: Op, ty: Scalar, operands: &[Const]) -> bool {
    let (a, b) = (operands[0].as_int(), operands[operands.len() - 1].as_int());
    let exact = match op {
        Op::Add => Some(a + b),
        Op::Sub => Some(a - b),
        Op::Mul => a.checked_mul(b),
        Op::Shl => a.checked_mul(1 << b.rem_euclid(ty.bits().into())),
        _ => Some(a),
    };
    exact.is_some_and(|exact| (ty.lowest()..=ty.highest()).contains(&exact))
}
