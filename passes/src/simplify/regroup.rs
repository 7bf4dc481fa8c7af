//! Writing each sum, clamp, quotient and condition of the extracted DAG afresh from its normal form.
//!
//! The ways to write a sum are too many to put in an e-graph, and the best depends on what else the kernel computes.
//! So this is the DAG-aware rewriting of logic synthesis. For each node, operands first: release what only it uses,
//! [spell](super::spelling) its form with everything still in use for free, and keep the result if it costs less.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::{Kernel, Op, Scalar};

use super::algebra::{Algebra, AtomId, Form, TermsId};
use super::candidates::Reach;
use super::dag::{Dag, Kind, Node, NodeId, Operands};
use super::graph::{Class, ENode, Graph};
use super::spelling::{Plan, PlanId, Speller, Workspace};
use crate::{Costs, Features, Options};

/// Rounding errors in the weights must not pass for a gain.
const LEAST_GAIN: f64 = 1e-6;

/// A sweep that changes fewer than one node in this many is the last, since the next would find almost nothing.
const NODES_PER_CHANGE: u64 = 32;

/// What new operations may be, and what they cost.
pub struct Style {
    pub costs: Costs,
    pub allowed: Features,
    /// Whether the kernel still multiplies, and divides, by powers of two. If not, it uses shifts and masks.
    pub multiplies: bool,
    pub divides: bool,
}

impl Style {
    pub fn of(kernel: &Kernel, allowed: Features, options: &Options) -> Style {
        let mut style = Style { costs: options.costs, allowed, multiplies: false, divides: false };
        for value in kernel.values() {
            if let Some((op @ (Op::Mul | Op::Div | Op::Mod), &[_, right])) = kernel.op(value)
                && kernel.constant(right).is_some_and(|right| right.ty().is_int() && right.bits().is_power_of_two())
            {
                *(if op == Op::Mul { &mut style.multiplies } else { &mut style.divides }) = true;
            }
        }
        style
    }

    pub fn weighted(&self, cost: f64, reach: Reach) -> f64 {
        cost * reach.weight(&self.costs)
    }
}

/// The nodes that a sweep has passed. None of them depends on the node in hand, so using them makes no cycle.
#[derive(Default)]
pub struct Passed {
    pub contains: Vec<bool>,
    pub by_form: FxHashMap<(Scalar, Form), NodeId>,
    /// The latest nodes that have these terms, and that have this atom among several.
    pub by_terms: FxHashMap<(Scalar, TermsId), Latest>,
    pub by_atom: FxHashMap<AtomId, Latest>,
}

/// A value from long ago would have to be kept in a register all the while, so few are remembered.
#[derive(Clone, Default)]
pub struct Latest(pub SmallVec<[u32; Latest::COUNT]>);

impl Latest {
    const COUNT: usize = 6;

    fn push(&mut self, node: NodeId) {
        if self.0.len() == Latest::COUNT {
            self.0.remove(0);
        }
        self.0.push(node as u32);
    }
}

pub struct Regrouping<'r> {
    pub dag: &'r mut Dag,
    pub algebra: &'r mut Algebra,
    pub style: &'r Style,
    /// If not, it takes only the orders, divisions and choices that the algebra has made smaller.
    pub takes_sums: bool,
    /// The node of each class.
    pub node_of: &'r dyn Fn(egg::Id) -> Option<NodeId>,
}

pub fn is_sum(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Cast)
}

/// Whether an operation that makes an atom has a form no larger than its operands' together.
fn has_shrunk(op: Op, size: u32, size_of_operands: u32) -> bool {
    !is_sum(op) && !matches!(op, Op::Not | Op::And | Op::Or) && size <= size_of_operands
}

/// Whether a regrouping that does not take sums would look at anything.
pub fn has_shrunk_forms(graph: &Graph) -> bool {
    let size_of = |class: &Class| class.form.map_or(0, |form| graph.analysis.algebra.size(form));
    graph.classes().filter(|class| !class.data.is_opaque).any(|class| {
        let ENode::Op(op, _, operands) = &class.nodes[0] else { return false };
        has_shrunk(*op, size_of(&class.data), operands.iter().map(|&operand| size_of(&graph[operand].data)).sum())
    })
}

impl Regrouping<'_> {
    /// Sweeps until little gains or the rounds are spent, showing each change. Returns how many there were.
    pub fn run(&mut self, rounds: u32, mut observe: impl FnMut(&Dag)) -> u64 {
        let mut workspace = Workspace::default();
        let mut changes = 0;
        for _ in 0..rounds {
            let before = changes;
            let order = self.dag.in_order();
            let is_partial = self.partial_sums(&order);
            let mut passed = Passed { contains: vec![false; self.dag.nodes.len()], ..Passed::default() };
            let count = order.len();
            passed.by_form.reserve(count / 2);
            passed.by_terms.reserve(count / 2);
            passed.by_atom.reserve(count / 4);
            for id in order {
                if let Kind::Op(_) | Kind::Same = self.dag.nodes[id].kind {
                    self.dag.nodes[id].reach = self.dag.reach_of(&self.dag.nodes[id].operands);
                }
                if !is_partial[id] && self.is_promising(id) && self.respell(id, &mut passed, &mut workspace) {
                    changes += 1;
                    observe(self.dag);
                }
                self.pass(id, &mut passed);
            }
            if (changes - before) * NODES_PER_CHANGE <= count as u64 {
                break;
            }
        }
        changes
    }

    /// The nodes that only a sum uses. They are spelled as part of it.
    fn partial_sums(&self, order: &[NodeId]) -> Vec<bool> {
        let is_sum = |node: &Node| matches!(node.kind, Kind::Op(op) if is_sum(op));
        let mut is_partial = vec![false; self.dag.nodes.len()];
        for user in order.iter().map(|&id| &self.dag.nodes[id]).filter(|user| user.form.is_some() && is_sum(user)) {
            for &operand in &user.operands {
                is_partial[operand] = self.dag.nodes[operand].uses == 1 && is_sum(&self.dag.nodes[operand]);
            }
        }
        is_partial
    }

    /// An order or a division of a sum that may wrap gains an atom for that, and can only be written as it is.
    fn is_promising(&self, id: NodeId) -> bool {
        let node = &self.dag.nodes[id];
        let (Kind::Op(op), Some(form)) = (node.kind, node.form) else { return false };
        let size_of = |node: &Node| match node.form {
            Some(form) => self.algebra.size(form),
            None => u32::from(!matches!(node.kind, Kind::Const(_))),
        };
        let of_operands: u32 = node.operands.iter().map(|&operand| size_of(&self.dag.nodes[operand])).sum();
        match self.takes_sums {
            true => is_sum(op) || self.algebra.size(form) <= of_operands + 1,
            false => has_shrunk(op, self.algebra.size(form), of_operands),
        }
    }

    fn pass(&self, id: NodeId, passed: &mut Passed) {
        passed.contains[id] = true;
        let Node { ty, form: Some(form), .. } = self.dag.nodes[id] else { return };
        passed.by_form.insert((ty, form), id);
        passed.by_terms.entry((ty, form.terms)).or_default().push(id);
        if let terms @ [_, _, ..] = self.algebra.terms(form) {
            // The newest atoms are the rarest, and so the best to find it by.
            terms.iter().rev().take(4).for_each(|term| passed.by_atom.entry(term.atom).or_default().push(id));
        }
    }

    /// Gives a node a cheaper definition, if one is found.
    fn respell(&mut self, id: NodeId, passed: &mut Passed, workspace: &mut Workspace) -> bool {
        let Node { ty, form: Some(form), reach, is_live: true, .. } = self.dag.nodes[id] else { return false };
        let old_operands = self.dag.nodes[id].operands.clone();
        let released = self.dag.release(&old_operands);
        let old_cost = self.cost_of(&released) + self.cost_of(&[id]);

        // One operation on what is needed anyway cannot be bettered, unless another node has the same value.
        let may_gain = !released.is_empty() || passed.by_form.contains_key(&(ty, form));
        let may_gain = may_gain && self.dag.nodes[id].searched_cost.is_none_or(|cost| cost + LEAST_GAIN < old_cost);
        self.dag.nodes[id].searched_cost = Some(old_cost);
        let operations = 1 + released.len();
        let best =
            may_gain.then(|| Speller::new(self, passed, workspace, reach, operations).spell_root(ty, form)).flatten();
        let first_new = self.dag.nodes.len();
        if let Some(best) = best {
            let top = self.build(&workspace.plans, best, first_new, &mut FxHashMap::default());
            let acquired = self.dag.acquire(&[top]);
            let new_cost = self.cost_of(&acquired);
            if new_cost + LEAST_GAIN < old_cost {
                self.redefine(id, top, first_new, passed);
                self.dag.nodes[id].searched_cost = Some(new_cost);
                return true;
            }
            self.dag.nodes[top].uses -= 1;
            for node in acquired {
                self.dag.nodes[node].is_live = false;
                self.dag.nodes[node].operands.clone().into_iter().for_each(|operand| self.dag.nodes[operand].uses -= 1);
            }
            self.dag.nodes.truncate(first_new);
        }
        self.dag.acquire(&old_operands);
        false
    }

    /// Makes the node `id` compute what `top` does.
    fn redefine(&mut self, id: NodeId, top: NodeId, first_new: NodeId, passed: &mut Passed) {
        let Node { form, uses, .. } = self.dag.nodes[id];
        let definition = if top >= first_new {
            self.dag.nodes.pop().expect("the outermost node is built last")
        } else {
            Node { kind: Kind::Same, operands: [top][..].into(), cost: 0.0, ..self.dag.nodes[top] }
        };
        self.dag.nodes[id] = Node { form, uses, ..definition };
        passed.contains.resize(self.dag.nodes.len(), false);
        (first_new..self.dag.nodes.len()).for_each(|new| self.pass(new, passed));
    }

    fn cost_of(&self, nodes: &[NodeId]) -> f64 {
        nodes.iter().map(|&id| &self.dag.nodes[id]).map(|node| self.style.weighted(node.cost, node.reach)).sum()
    }

    /// Adds the nodes of a plan, not yet in use, with those that are alike made once.
    fn build(
        &mut self,
        plans: &[Plan],
        id: PlanId,
        first_new: NodeId,
        built: &mut FxHashMap<PlanId, NodeId>,
    ) -> NodeId {
        let plan = &plans[id];
        if let Some(node) = plan.existing.or_else(|| built.get(&id).copied()) {
            return node;
        }
        let operands: Operands = plan.operands.iter().map(|&part| self.build(plans, part, first_new, built)).collect();
        let is_alike = |node: &Node| (node.kind, node.ty, &node.operands) == (plan.kind, plan.ty, &operands);
        let node = match self.dag.nodes[first_new..].iter().position(is_alike) {
            Some(alike) => first_new + alike,
            None => {
                let Plan { kind, ty, form, reach, own_cost: cost, .. } = *plan;
                self.dag.nodes.push(Node {
                    kind,
                    ty,
                    operands,
                    form,
                    reach,
                    cost,
                    uses: 0,
                    is_live: false,
                    searched_cost: None,
                });
                self.dag.nodes.len() - 1
            }
        };
        built.insert(id, node);
        node
    }
}
