//! Finding the rules that apply to one node.
//!
//! egg's own patterns have no types and no variables for constants, and search the whole graph for each rule.

use egg::Id;
use smallvec::SmallVec;
use sylvite_ir::{Op, Scalar};

use super::graph::{ENode, Graph};
use crate::rules::{Form, Instance, MAX_TERMS, MAX_TYPE_PARAMETERS, Rule, RuleSet, Shapes, TermId, TypeRef};

/// Terms that the search may try for each match that it is allowed.
const STEPS_PER_MATCH: usize = 256;

/// A left side found in the graph, with its guards proved.
pub struct Match<'r> {
    /// The rule's position in its set.
    pub position: usize,
    pub collapses: bool,
    pub instance: Instance<'r>,
    /// The class of each term of the left side.
    pub classes: SmallVec<[Id; 12]>,
    /// A bit for each term whose operands were found in the other order.
    pub swapped: u64,
}

impl Match<'_> {
    pub fn class_of(&self, variable: usize) -> Id {
        self.classes[self.instance.rule.variables[variable].first]
    }
}

/// Whether the operands of this operation may swap. Those of floats may not: `min` and NaNs tell them apart.
pub fn commutes(graph: &Graph, op: Op, operands: &[Id]) -> bool {
    op.is_commutative() && !graph[operands[0]].data.facts.ty().is_float()
}

/// At most `limit` matches at a node of the class `root`, and whether that is all of them. A rule that collapses the
/// node comes alone.
pub fn search<'r>(graph: &Graph, rules: &'r RuleSet, root: Id, node: &ENode, limit: usize) -> (Vec<Match<'r>>, bool) {
    let ENode::Op(op, _, operands) = node else { return (Vec::new(), true) };
    let [a, b, c] = [0, 1, 2].map(|at| operands.get(at).map_or(Shapes::default(), |&id| shapes(graph, id)));
    let may_swap = commutes(graph, *op, operands);
    let steps = limit.saturating_mul(STEPS_PER_MATCH);
    let mut search = Search { graph, node, classes: [root; MAX_TERMS], swapped: 0, steps };
    let mut found = Vec::new();
    for entry in rules.rooted_at(*op) {
        let fits = |has: [Shapes; 3]| has.iter().zip(entry.needs).all(|(has, needs)| has.includes(needs));
        if !(fits([a, b, c]) || (may_swap && fits([b, a, c]))) {
            continue;
        }
        let (position, collapses) = (entry.position, entry.collapses);
        let rule = rules.get(position);
        let go_on = search.term(rule, 0, &mut |search, instance| {
            let classes = SmallVec::from_slice(&search.classes[..rule.right]);
            found.push(Match { position, collapses, instance, classes, swapped: search.swapped });
            !collapses && found.len() < limit
        });
        if !go_on {
            let collapsed = found.last().is_some_and(|last| last.collapses);
            return (found, collapsed);
        }
    }
    (found, true)
}

fn shapes(graph: &Graph, class: Id) -> Shapes {
    graph[class].iter().fold(Shapes::default(), |shapes, node| match node {
        ENode::Const(_) => shapes.union(Shapes::CONSTANT),
        ENode::Op(op, ..) => shapes.union(Shapes::of(*op)),
        ENode::Leaf(_) => shapes,
    })
}

struct Search<'g> {
    graph: &'g Graph,
    node: &'g ENode,
    classes: [Id; MAX_TERMS],
    swapped: u64,
    steps: usize,
}

impl Search<'_> {
    /// Matches the left side from the term `at` on, backtracking. Returns whether to go on searching.
    fn term<'r>(&mut self, rule: &'r Rule, at: TermId, found: &mut impl FnMut(&Self, Instance<'r>) -> bool) -> bool {
        let Some(term) = rule.left().get(at) else {
            return self.instance(rule).is_none_or(|instance| found(self, instance));
        };
        let Some(steps) = self.steps.checked_sub(1) else { return false };
        self.steps = steps;
        let class = &self.graph[self.classes[at]];
        let facts = &class.data.facts;
        if !self.has_type(rule, at, facts.ty()) || (term.is_constant && facts.constant().is_none()) {
            return true;
        }
        match &term.form {
            Form::Op(op, operands) => {
                let nodes = if at == 0 { std::slice::from_ref(self.node) } else { &class.nodes };
                nodes.iter().all(|node| match node {
                    ENode::Op(found_op, _, children) if found_op == op && children.len() == operands.len() => {
                        let may_swap = commutes(self.graph, *op, children) && children[0] != children[1];
                        (0..=usize::from(may_swap)).all(|swap| {
                            self.swapped = self.swapped & !(1 << at) | (swap as u64) << at;
                            operands
                                .iter()
                                .zip(0..)
                                .for_each(|(&term, side)| self.classes[term] = children[side ^ swap]);
                            self.term(rule, at + 1, found)
                        })
                    }
                    _ => true,
                })
            }
            Form::Variable(variable) if self.graph.find(self.classes[rule.variables[*variable].first]) != class.id => {
                true
            }
            _ => self.term(rule, at + 1, found),
        }
    }

    fn has_type(&self, rule: &Rule, at: TermId, ty: Scalar) -> bool {
        match rule.terms[at].ty {
            TypeRef::Parameter(position) => match &rule.parameters[position] {
                parameter if parameter.first == at => parameter.types.contains(ty),
                parameter => self.type_at(parameter.first) == ty,
            },
            fixed => fixed == TypeRef::Fixed(ty),
        }
    }

    fn type_at(&self, term: TermId) -> Scalar {
        self.graph[self.classes[term]].data.facts.ty()
    }

    /// The rule at the types that were found, if its numbers match too and the facts prove its guards.
    fn instance<'r>(&self, rule: &'r Rule) -> Option<Instance<'r>> {
        let mut types = [Scalar::Bool; MAX_TYPE_PARAMETERS];
        types.iter_mut().zip(&rule.parameters).for_each(|(ty, parameter)| *ty = self.type_at(parameter.first));
        let instance = Instance { rule, types };
        let facts = |term: TermId| self.graph[self.classes[term]].data.facts;
        let numbers_match = rule.left().iter().enumerate().all(|(at, term)| match term.form {
            Form::Number(number) => facts(at).constant() == Some(instance.number(number, instance.type_of(at))),
            _ => true,
        });
        (numbers_match && instance.is_allowed_by(|variable| facts(rule.variables[variable].first))).then_some(instance)
    }
}
