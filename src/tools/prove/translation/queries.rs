//! Putting small parts of a graph to the solver.
//!
//! A node that is left out of a query becomes a variable with that node's range. So a query allows more than the graph
//! does, never less, and one with no answer is a proof.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Const, Op, Result, Scalar};
use sylvite_passes::analysis::Facts;

use super::graph::{Graph, Id, Node};
use super::samples::{Point, Samples};
use crate::tools::prove::decide::{Refutation, refute};
use crate::tools::prove::formula::{Claim, NodeId};
use crate::tools::prove::membership;
use crate::tools::prove::solver::Solver;

/// The most operations in a query about two nodes, in one that also looks into what they share, and in an exact one.
const NEAR: usize = 48;
const DEEP: usize = 160;
const EXACT: usize = 2000;
/// Each element is compared with each earlier one, so an exact query grows with the square of this.
const EXACT_ELEMENTS: usize = 128;

/// Whether a query looks into operations on floats. One that is false is far slower to answer than one on integers.
#[derive(Clone, Copy, PartialEq)]
pub enum Floats {
    Opaque,
    Exact,
}

pub enum Answer {
    Never,
    At(Point),
    Unknown,
}

/// The solver, and what it has said. Unrolled code asks the same thing many times.
pub struct Oracle<'s> {
    solver: Solver<'s>,
    answers: FxHashMap<Key, Refutation>,
    /// How often the solver has given up.
    pub unknowns: usize,
}

type Key = (Vec<(crate::tools::prove::formula::Node, Scalar)>, Vec<NodeId>, [NodeId; 2]);

impl<'s> Oracle<'s> {
    pub fn new(mut solver: Solver<'s>) -> Self {
        // A proof has many queries, and one that is stuck must leave time for other ways.
        solver.timeout /= 12;
        Oracle { solver, answers: FxHashMap::default(), unknowns: 0 }
    }

    pub fn timeout(&self) -> std::time::Duration {
        self.solver.settings.timeout
    }

    /// Whether two nodes of one type are shown to be equal wherever the assumptions hold.
    pub fn are_equal(&mut self, graph: &Graph, sides: [Id; 2], assumptions: &[Id], floats: Floats) -> Result<bool> {
        let near = operations_near(graph, sides, NEAR, false, floats);
        match self.ask(Extract::new(graph, &near).claim(&[], sides).0)? {
            Refutation::At(_) => {}
            // A larger query would be no easier.
            settled => return Ok(settled == Refutation::Impossible),
        }
        let mut deep = operations_near(graph, sides, DEEP, true, floats);
        let leaves = leaves_of(graph, &deep, &sides);
        let mut relevant = Vec::new();
        for &assumption in assumptions {
            let operations = operations_near(graph, [assumption; 2], DEEP, true, floats);
            if !leaves_of(graph, &operations, &[assumption]).is_disjoint(&leaves) {
                relevant.push(assumption);
                deep.extend(operations);
            }
        }
        Ok(self.ask(Extract::new(graph, &deep).claim(&relevant, sides).0)? == Refutation::Impossible)
    }

    /// Looks for inputs on which all these conditions hold.
    pub fn satisfy(&mut self, graph: &mut Graph, conditions: &[Id]) -> Result<Answer> {
        let cone = graph.cone(conditions.iter().copied(), |_| false);
        let elements = cone.iter().filter(|&&id| matches!(graph[id], Node::Element(..))).count();
        let is_exact = cone.len() <= EXACT && elements <= EXACT_ELEMENTS;
        let inside = match is_exact {
            true => cone.iter().copied().collect(),
            false => conditions
                .iter()
                .flat_map(|&id| operations_near(graph, [id; 2], DEEP, true, Floats::Opaque))
                .take(EXACT)
                .collect(),
        };
        let impossible = [graph.constant(true), graph.constant(false)];
        let (claim, variables) = Extract::new(graph, &inside).claim(conditions, impossible);
        Ok(match self.ask(claim)? {
            Refutation::Impossible => Answer::Never,
            Refutation::At(model) => Answer::At(point_of(graph, variables.into_iter().zip(model).collect())),
            Refutation::Unknown => Answer::Unknown,
        })
    }

    fn ask(&mut self, claim: Claim) -> Result<Refutation> {
        let key = (claim.nodes.iter().cloned().collect(), claim.assumptions.clone(), claim.goals[0].sides);
        if !self.answers.contains_key(&key) {
            let answer = refute(&claim, &mut self.solver)?;
            self.unknowns += usize::from(answer == Refutation::Unknown);
            self.answers.insert(key.clone(), answer);
        }
        Ok(self.answers[&key].clone())
    }
}

/// Up to `limit` of the operations nearest to two nodes. Unless `enters_shared`, only those that one alone depends on.
fn operations_near(graph: &Graph, sides: [Id; 2], limit: usize, enters_shared: bool, floats: Floats) -> FxHashSet<Id> {
    const BOTH: u8 = 3;
    let mut frontier = BTreeMap::from([(sides[0], 1)]);
    *frontier.entry(sides[1]).or_default() |= 2;
    let mut operations = FxHashSet::default();
    while let Some((id, users)) = frontier.pop_last().filter(|_| operations.len() < limit) {
        let Node::Op(op, operands) = &graph[id] else { continue };
        if floats == Floats::Opaque && graph.computes_with_floats(id) {
            continue;
        }
        // Shared float arithmetic and shared products cost a solver much, and seldom matter.
        let is_product = *op == Op::Mul && operands.iter().all(|&operand| graph.as_constant(operand).is_none());
        let is_hard = is_product || graph.ty(id).is_float() || graph.ty(operands[0]).is_float() && *op == Op::Cast;
        if users != BOTH || (enters_shared && !is_hard) {
            operations.insert(id);
            for &operand in operands {
                *frontier.entry(operand).or_default() |= users;
            }
        }
    }
    operations
}

/// The variables that a query with these operations has.
fn leaves_of(graph: &Graph, operations: &FxHashSet<Id>, roots: &[Id]) -> FxHashSet<Id> {
    let operands = operations.iter().flat_map(|&id| graph[id].operands()).chain(roots).copied();
    operands.filter(|id| !operations.contains(id) && graph.as_constant(*id).is_none()).collect()
}

/// The point at which inputs and elements have these values.
fn point_of(graph: &Graph, model: BTreeMap<Id, Const>) -> Point {
    let mut point = Point::default();
    for (&id, &value) in &model {
        if let Node::Input(source) = graph[id] {
            point.pinned.insert((source, None), value);
        }
    }
    for (&id, &value) in &model {
        if let Node::Element(source, index) = graph[id] {
            let index = Samples::at(vec![point.clone()]).of(graph, index)[0].as_int();
            point.pinned.entry((source, Some(index))).or_insert(value);
        }
    }
    point
}

/// A claim in the making, about the nodes that are `inside`.
struct Extract<'g> {
    graph: &'g Graph,
    inside: &'g FxHashSet<Id>,
    claim: Claim,
    translated: FxHashMap<Id, NodeId>,
    /// The node for each of the claim's variables.
    variables: Vec<Id>,
}

impl<'g> Extract<'g> {
    fn new(graph: &'g Graph, inside: &'g FxHashSet<Id>) -> Extract<'g> {
        Extract { graph, inside, claim: Claim::default(), translated: FxHashMap::default(), variables: Vec::new() }
    }

    fn claim(mut self, assumptions: &[Id], sides: [Id; 2]) -> (Claim, Vec<Id>) {
        let sides = sides.map(|id| self.node(id));
        self.claim.require(["", ""], sides);
        for &assumption in assumptions {
            let assumption = self.node(assumption);
            self.claim.assumptions.push(assumption);
        }
        (self.claim, self.variables)
    }

    fn node(&mut self, id: Id) -> NodeId {
        if let Some(&node) = self.translated.get(&id) {
            return node;
        }
        let node = match &self.graph[id] {
            Node::Const(constant) => self.claim.constant(*constant),
            Node::Op(op, operands) if self.inside.contains(&id) => {
                let operands: Vec<NodeId> = operands.iter().map(|&operand| self.node(operand)).collect();
                self.claim.op(*op, self.graph.ty(id), &operands)
            }
            &Node::Element(source, index) if self.inside.contains(&id) => self.element(id, source, index),
            _ => self.variable(id),
        };
        self.translated.insert(id, node);
        node
    }

    fn variable(&mut self, id: Id) -> NodeId {
        let ty = self.graph.ty(id);
        let variable = self.claim.variable("", ty);
        self.variables.push(id);
        let facts = match self.graph[id] {
            _ if ty.is_float() => return variable,
            Node::Input(source) => self.graph.sources[source as usize],
            _ => Facts::unknown(ty).between(self.graph.range(id).0, self.graph.range(id).1),
        };
        membership::assume(&mut self.claim, variable, facts);
        variable
    }

    /// A new variable, which is equal to any earlier element of its memory that has the same index.
    fn element(&mut self, id: Id, source: u32, index: Id) -> NodeId {
        let index = self.node(index);
        let earlier = self.variables.clone();
        let element = self.variable(id);
        for other in earlier {
            if let Node::Element(other_source, other_index) = self.graph[other]
                && other_source == source
            {
                let [other, other_index] = [other, other_index].map(|id| self.node(id));
                let [same_index, same_value] =
                    [(index, other_index), (element, other)].map(|(a, b)| self.claim.same(a, b));
                // On bools, `<=` is implication.
                let agrees = self.claim.op(Op::Le, Scalar::Bool, &[same_index, same_value]);
                self.claim.assumptions.push(agrees);
            }
        }
        element
    }
}
