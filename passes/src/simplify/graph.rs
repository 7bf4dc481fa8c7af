//! The e-graph's language, and the facts and the normal form that each class carries.

use egg::{Analysis, DidMerge, Id, Language};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::{Const, Op, Scalar, Value, ValueMap};

use super::algebra::{Algebra, Form, Operand, has_form};
use crate::Costs;
use crate::analysis::Facts;

/// Around a cycle, intervals could shrink by one for millions of steps.
const MAX_REFINEMENTS: u8 = 8;

pub type Graph = egg::EGraph<ENode, Knowledge>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ENode {
    Const(Const),
    /// An argument, a grid index, a variable, or an operation that stays outside the graph. Loads enter as these.
    Leaf(Value),
    Op(Op, Scalar, SmallVec<[Id; 4]>),
}

impl ENode {
    /// What one evaluation costs, without the operands.
    pub fn cost(&self, graph: &Graph, costs: &Costs) -> f64 {
        let ENode::Op(op, ty, operands) = self else { return 0.0 };
        let first_operand = graph[operands[0]].data.facts;
        let last_operand = graph[operands[operands.len() - 1]].data.facts;
        costs.of_operation(*op, first_operand.ty(), *ty, last_operand.constant())
    }
}

impl Language for ENode {
    // The matcher starts from a node, so it has no use for egg's index of classes by operation.
    type Discriminant = ();

    fn discriminant(&self) {}

    fn matches(&self, other: &ENode) -> bool {
        match (self, other) {
            (ENode::Op(op, ty, operands), ENode::Op(other_op, other_ty, others)) => {
                (op, ty, operands.len()) == (other_op, other_ty, others.len())
            }
            _ => self == other,
        }
    }

    fn children(&self) -> &[Id] {
        if let ENode::Op(.., operands) = self { operands } else { &[] }
    }

    fn children_mut(&mut self) -> &mut [Id] {
        if let ENode::Op(.., operands) = self { operands } else { &mut [] }
    }
}

#[derive(Clone)]
pub struct Knowledge {
    /// The facts of the kernel's values, for its leaves.
    pub seeds: ValueMap<Facts>,
    /// Classes that changed after something had used them, so that their users are worth matching again.
    pub changed: Vec<Id>,
    /// How many classes the facts have shown to be constant.
    pub folded: u64,
    pub algebra: Algebra,
    /// The first class that had each form.
    pub by_form: FxHashMap<(Scalar, Form), Id>,
}

#[derive(Clone, Debug)]
pub struct Class {
    pub facts: Facts,
    /// An opaque class is given one, of itself as a leaf, only once another form needs it.
    pub form: Option<Form>,
    pub is_opaque: bool,
    refinements: u8,
}

impl Analysis<ENode> for Knowledge {
    type Data = Class;

    fn make(graph: &mut Graph, node: &ENode, _: Id) -> Class {
        let (facts, form) = match node {
            ENode::Const(constant) => (Facts::exactly(*constant), None),
            ENode::Leaf(value) => (graph.analysis.seeds[*value], None),
            ENode::Op(op, ty, operands) => analyse_operation(graph, *op, *ty, operands),
        };
        Class { facts, form, is_opaque: form.is_none(), refinements: 0 }
    }

    fn merge(&mut self, into: &mut Class, from: Class) -> DidMerge {
        // Either form is true of the class. Users keep the one that they were made from.
        let size = |class: &Class| class.form.map_or(u32::MAX, |form| self.algebra.size(form));
        if size(&from) < size(into) {
            (into.form, into.is_opaque) = (from.form, from.is_opaque);
        }
        let before = into.facts;
        if before != from.facts && (into.refinements < MAX_REFINEMENTS || from.facts.constant().is_some()) {
            into.facts = before.meet(from.facts);
        }
        into.refinements = into.refinements.saturating_add((into.facts != before).into());
        DidMerge(into.facts != before, into.facts != from.facts)
    }

    fn modify(graph: &mut Graph, id: Id) {
        let class = &mut graph[id];
        let is_literal = |node: &ENode| matches!(node, ENode::Const(_));
        match class.data.facts.constant() {
            Some(_) if class.nodes.iter().any(is_literal) => class.nodes.retain(is_literal),
            constant => {
                if class.parents().len() > 0 {
                    graph.analysis.changed.push(id);
                }
                if let Some(constant) = constant {
                    let literal = graph.add_uncanonical(ENode::Const(constant));
                    graph.analysis.folded += u64::from(unite(graph, id, literal, "known facts"));
                }
            }
        }
    }
}

fn analyse_operation(graph: &mut Graph, op: Op, ty: Scalar, operands: &[Id]) -> (Facts, Option<Form>) {
    let (mut known, mut forms) = (SmallVec::<[Facts; 3]>::new(), SmallVec::<[Option<Form>; 3]>::new());
    for &operand in operands {
        let class = &graph[operand].data;
        known.push(class.facts);
        forms.push(class.form);
    }
    let facts = Facts::after(op, ty, &known);
    if facts.constant().is_some() || !has_form(op, ty, known[0].ty(), known[known.len() - 1].constant()) {
        return (facts, None);
    }
    let mut with_forms = SmallVec::<[Operand; 3]>::new();
    for ((&class, facts), form) in operands.iter().zip(&known).zip(forms) {
        let form = facts.constant().map(Form::of_constant).or(form).unwrap_or_else(|| form_as_leaf(graph, class));
        with_forms.push(Operand { form, facts });
    }
    let form = graph.analysis.algebra.after(op, ty, &with_forms);
    (form.map_or(facts, |form| sharpened(facts, form, &graph.analysis.algebra)), form)
}

/// Gives an opaque class the form that stands for itself.
fn form_as_leaf(graph: &mut Graph, class: Id) -> Form {
    let facts = graph[class].data.facts;
    let form = graph.analysis.algebra.leaf(class, facts);
    graph.analysis.by_form.insert((facts.ty(), form), class);
    graph[class].data.form = Some(form);
    form
}

/// Terms that have cancelled no longer widen the interval.
fn sharpened(facts: Facts, form: Form, algebra: &Algebra) -> Facts {
    if let Some(number) = form.as_number() {
        return Facts::exactly(Const::int(facts.ty(), number.into()));
    }
    match algebra.bounds(form).filter(|_| algebra.fits(form, facts.ty())) {
        Some(bounds) if bounds.lowest > facts.lowest() || bounds.highest < facts.highest() => {
            facts.between(bounds.lowest, bounds.highest)
        }
        _ => facts,
    }
}

/// Merges two classes, and says whether they were distinct. `reason` is for explanations.
pub fn unite(graph: &mut Graph, from: Id, to: Id, reason: &str) -> bool {
    if graph.are_explanations_enabled() { graph.union_trusted(from, to, reason) } else { graph.union(from, to) }
}

/// Restores congruence and spreads facts.
pub fn rebuild(graph: &mut Graph) {
    // egg times this for its log, and the first reading of the real clock calibrates it for up to 200 ms.
    thread_local!(static STOPPED: quanta::Clock = quanta::Clock::mock().0);
    STOPPED.with(|clock| quanta::with_clock(clock, || graph.rebuild()));
}
