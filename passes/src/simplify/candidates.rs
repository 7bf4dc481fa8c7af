//! The part of an e-graph that extraction may choose from: no cycles, and nothing that narrows where a class is usable.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use egg::{Id, Language};
use smallvec::SmallVec;
use sylvite_ir::{Kernel, Scope, ValueMap};

use super::graph::{ENode, Graph};
use crate::Costs;
use crate::analysis::{Uniformity, UniformityInfo};

/// Where an expression can be used, and how uniform it looks.
///
/// Two expressions of one class are equal, but a condition that steers a barrier, or the size of an allocation, must not
/// come to mention a thread's id or a load.
#[derive(Clone, Copy)]
pub struct Reach {
    scope: Scope,
    uniformity: Uniformity,
    depends_on_memory: bool,
    /// The position of the last operation outside the graph that it needs. To the graph that is a leaf, so only this
    /// keeps a value from being built out of its own users.
    last_outsider: u32,
}

/// How often a value changes. The greater, the more often.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate {
    pub loop_depth: u32,
    uniformity: Uniformity,
}

impl Rate {
    pub fn in_loops_alone(self) -> Rate {
        Rate { uniformity: Uniformity::Launch, ..self }
    }
}

impl Reach {
    pub const EVERYWHERE: Reach =
        Reach { scope: Scope::EVERYWHERE, uniformity: Uniformity::Launch, depends_on_memory: false, last_outsider: 0 };

    pub fn of(kernel: &Kernel, is_member: &ValueMap<bool>) -> ValueMap<Reach> {
        let scopes = kernel.scopes();
        let uniformity = UniformityInfo::of(kernel);
        kernel.derive(|value, known: &ValueMap<Reach>| {
            let of_operands = kernel[value].operands().iter().map(|&operand| known[operand].last_outsider).max();
            Reach {
                scope: scopes[value],
                uniformity: uniformity.of_value(value),
                depends_on_memory: uniformity.depends_on_memory(value),
                last_outsider: of_operands.map_or(0, |last| if is_member[value] { last } else { value.index() as u32 }),
            }
        })
    }

    /// Whether this can stand wherever `other` does.
    pub fn covers(self, other: Reach) -> bool {
        let is_as_uniform = self.uniformity <= other.uniformity && self.depends_on_memory <= other.depends_on_memory;
        is_as_uniform && self.last_outsider <= other.last_outsider && self.scope.covers(other.scope)
    }

    pub fn rate(self, costs: &Costs) -> Rate {
        Rate { loop_depth: if costs.loops > 1 { self.scope.loop_depth() } else { 0 }, uniformity: self.uniformity }
    }

    /// What an operation with this reach counts for. Uniform work counts a little less, which only breaks ties.
    pub fn weight(self, costs: &Costs) -> f64 {
        let discount = match self.uniformity {
            Uniformity::Launch => 0.98,
            Uniformity::Block => 0.99,
            Uniformity::Thread => 1.0,
        };
        costs.loop_weight(self.scope.loop_depth()) * discount
    }

    pub fn intersect(self, other: Reach) -> Reach {
        Reach {
            scope: self.scope.intersect(other.scope),
            uniformity: self.uniformity.max(other.uniformity),
            depends_on_memory: self.depends_on_memory || other.depends_on_memory,
            last_outsider: self.last_outsider.max(other.last_outsider),
        }
    }
}

pub struct Candidate<'g> {
    pub node: &'g ENode,
    /// The positions of its operands' classes, which are all earlier than its own.
    pub operands: SmallVec<[usize; 3]>,
    pub unweighted_cost: f64,
    pub cost: f64,
}

pub struct Choices<'g> {
    pub class: Id,
    /// At least one, the oldest first.
    pub candidates: SmallVec<[Candidate<'g>; 1]>,
    pub reach: Reach,
}

/// The classes of a rebuilt graph, each after the operands of its candidates.
pub struct Candidates<'g> {
    graph: &'g Graph,
    pub classes: Vec<Choices<'g>>,
    positions: Vec<Option<usize>>,
}

impl<'g> Candidates<'g> {
    pub fn of(graph: &'g Graph, reach: &ValueMap<Reach>, costs: &Costs) -> Candidates<'g> {
        let size = graph.nodes().len();
        let mut oldest = vec![0; size];
        (0..size).rev().for_each(|id| oldest[usize::from(graph.find(id.into()))] = id);
        let mut all = Candidates { graph, classes: Vec::with_capacity(size), positions: vec![None; size] };
        for class in order(graph, &oldest) {
            let first = graph.id_to_node(oldest[usize::from(class)].into());
            if let Some(choices) = all.choices(class, first, reach, costs) {
                all.positions[usize::from(class)] = Some(all.classes.len());
                all.classes.push(choices);
            }
        }
        all
    }

    /// Where a node's class is, unless it has no candidate.
    pub fn position(&self, id: Id) -> Option<usize> {
        self.positions[usize::from(self.graph.find(id))]
    }

    fn choices(&self, class: Id, first: &ENode, leaves: &ValueMap<Reach>, costs: &Costs) -> Option<Choices<'g>> {
        let graph = self.graph;
        let candidate = |node: &'g ENode| {
            let operands: SmallVec<[usize; 3]> =
                node.children().iter().map(|&id| self.position(id)).collect::<Option<_>>()?;
            let own = if let ENode::Leaf(value) = node { leaves[*value] } else { Reach::EVERYWHERE };
            let reach = operands.iter().fold(own, |reach, &operand| reach.intersect(self.classes[operand].reach));
            let unweighted_cost = node.cost(graph, costs);
            let cost = unweighted_cost * reach.weight(costs);
            Some((Candidate { node, operands, unweighted_cost, cost }, reach))
        };
        let mut usable: SmallVec<[_; 2]> = graph[class].iter().filter_map(candidate).collect();
        if usable.len() > 1 {
            let first = first.clone().map_children(|id| graph.find(id));
            usable.sort_by_key(|(candidate, _)| *candidate.node != first);
        }
        let reach =
            usable.iter().map(|each| each.1).reduce(|widest, next| if next.covers(widest) { next } else { widest })?;
        let candidates = usable.into_iter().filter(|each| each.1.covers(reach)).map(|each| each.0).collect();
        Some(Choices { class, candidates, reach })
    }
}

/// The classes, each after all that its nodes use. Where a cycle prevents that, the oldest class goes first.
fn order(graph: &Graph, oldest: &[usize]) -> Vec<Id> {
    let mut waits_for = vec![0; oldest.len()];
    let mut users: Vec<SmallVec<[Id; 4]>> = vec![SmallVec::new(); oldest.len()];
    for class in graph.classes() {
        for &operand in class.iter().flat_map(ENode::children).filter(|&&operand| operand != class.id) {
            waits_for[usize::from(class.id)] += 1;
            users[usize::from(operand)].push(class.id);
        }
    }
    let mut ready: Vec<Id> =
        graph.classes().map(|class| class.id).filter(|&id| waits_for[usize::from(id)] == 0).collect();
    let mut by_age: BinaryHeap<_> =
        graph.classes().map(|class| Reverse((oldest[usize::from(class.id)], class.id))).collect();
    let (mut order, mut placed) = (Vec::with_capacity(graph.number_of_classes()), vec![false; oldest.len()]);
    while order.len() < graph.number_of_classes() {
        let Some(class) = ready.pop().or_else(|| by_age.pop().map(|Reverse((_, class))| class)) else { break };
        if std::mem::replace(&mut placed[usize::from(class)], true) {
            continue;
        }
        order.push(class);
        for &user in &users[usize::from(class)] {
            waits_for[usize::from(user)] -= 1;
            ready.extend((waits_for[usize::from(user)] == 0).then_some(user));
        }
    }
    order
}
