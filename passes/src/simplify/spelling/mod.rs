//! Searching for the cheapest operations that compute a normal form.
//!
//! A form is split into smaller ones in a few promising ways, and each of those is spelled in turn. What a plan
//! computes is congruent to its form. So the operands of an order or a division must also [fit](Algebra::fits) their
//! type, and a way of splitting in which they may not is dropped.

mod choices;
mod conditions;
mod sums;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::{Const, Op, Scalar};

use super::algebra::{Algebra, Atom, Form};
use super::candidates::Reach;
use super::dag::{Dag, Kind, NodeId};
use super::regroup::{Passed, Regrouping, Style, is_sum};
use crate::Features;

/// After this many forms, each further one gets the first spelling that works. After twice as many, none.
const THOROUGH_FORMS: usize = 400;

pub type PlanId = usize;

/// A node that exists, or an operation on other plans.
#[derive(Clone)]
pub struct Plan {
    pub existing: Option<NodeId>,
    pub kind: Kind,
    pub ty: Scalar,
    pub operands: SmallVec<[PlanId; 3]>,
    pub form: Option<Form>,
    pub reach: Reach,
    pub own_cost: f64,
    /// With the operands, and weighted.
    cost: f64,
}

/// Memory that one search leaves to the next.
#[derive(Default)]
pub struct Workspace {
    pub plans: Vec<Plan>,
    /// A form that is being spelled is here as `None`, so that it is not spelled in terms of itself.
    best: FxHashMap<(Scalar, Form), Option<PlanId>>,
    revivals: FxHashMap<NodeId, f64>,
}

pub struct Speller<'s> {
    algebra: &'s mut Algebra,
    dag: &'s Dag,
    style: &'s Style,
    node_of: &'s dyn Fn(egg::Id) -> Option<NodeId>,
    passed: &'s Passed,
    work: &'s mut Workspace,
    /// Where the result must be usable.
    reach: Reach,
    /// How much further the search may nest. Each level is an operation, so a deeper plan could not be a gain.
    depth_left: usize,
}

impl<'s> Speller<'s> {
    /// To replace some number of operations, which have this reach.
    pub fn new(
        from: &'s mut Regrouping,
        passed: &'s Passed,
        work: &'s mut Workspace,
        reach: Reach,
        operations: usize,
    ) -> Speller<'s> {
        work.plans.clear();
        work.best.clear();
        work.revivals.clear();
        // In a loop, more operations can cost less if they leave it.
        let depth_left = operations + usize::from(reach.rate(&from.style.costs).loop_depth > 0);
        let Regrouping { algebra, dag, style, node_of, .. } = from;
        Speller { algebra, dag, style, node_of: *node_of, passed, work, reach, depth_left }
    }

    /// A sum of leaves that mostly have the other sign is better added up in their type, and converted once.
    pub fn spell_root(&mut self, ty: Scalar, form: Form) -> Option<PlanId> {
        let mut best = self.spell(ty, form);
        let is_foreign = |atom: &Atom| matches!(atom, Atom::Leaf(_, leaf_ty) if *leaf_ty != ty);
        let foreign = self.algebra.terms(form).iter().filter(|term| is_foreign(self.algebra.atom(term.atom))).count();
        if foreign >= 2 {
            self.consider(&mut best, |this| {
                let sum = this.spell(other_sign(ty), form)?;
                this.operation(Op::Cast, ty, &[sum])
            });
        }
        best
    }

    fn spell(&mut self, ty: Scalar, form: Form) -> Option<PlanId> {
        let form = self.algebra.reduced(form, ty)?;
        if let Some(number) = form.as_number() {
            return Some(self.number(ty, number));
        } else if let Some(&known) = self.work.best.get(&(ty, form)) {
            return known;
        } else if self.work.best.len() >= 2 * THOROUGH_FORMS {
            return None;
        }
        let mut best = self.found(ty, form);
        if !best.is_some_and(|plan| self.is_settled(plan)) {
            if self.depth_left == 0 {
                return best;
            }
            self.work.best.insert((ty, form), None);
            self.depth_left -= 1;
            match ty {
                Scalar::Bool => _ = self.spell_condition(form, &mut best),
                _ => self.spell_sum(ty, form, &mut best),
            }
            self.depth_left += 1;
        }
        if let Some(plan) = best {
            self.work.plans[plan].form.get_or_insert(form);
        }
        self.work.best.insert((ty, form), best);
        best
    }

    /// The same, for a plan that must equal the form.
    fn spell_exactly(&mut self, ty: Scalar, form: Form) -> Option<PlanId> {
        if self.algebra.fits(form, ty) { self.spell(ty, form) } else { None }
    }

    /// Whether a node that was found needs no search: it is free, or it had its own when the sweep passed it.
    fn is_settled(&self, plan: PlanId) -> bool {
        let plan = &self.work.plans[plan];
        match plan.existing {
            Some(node) => {
                self.dag.nodes[node].is_live
                    || self.dag.nodes[node].searched_cost.is_some()
                    || !matches!(plan.kind, Kind::Op(op) if is_sum(op))
            }
            None => self.is_settled(plan.operands[0]),
        }
    }

    /// Keeps the cheaper of `best` and another plan, and the earlier of two that cost the same.
    fn consider(&mut self, best: &mut Option<PlanId>, other: impl FnOnce(&mut Self) -> Option<PlanId>) {
        if best.is_some() && self.work.best.len() >= THOROUGH_FORMS {
            return;
        }
        if let Some(other) = other(self)
            && best.is_none_or(|best| self.work.plans[other].cost < self.work.plans[best].cost * (1.0 - 1e-9))
        {
            *best = Some(other);
        }
    }

    /// A node that has this form already, converted if it has the other sign.
    fn found(&mut self, ty: Scalar, form: Form) -> Option<PlanId> {
        if let Some(node) = self.node_with(ty, form) {
            return Some(self.existing(node));
        }
        let node = if ty.is_int() { self.node_with(other_sign(ty), form)? } else { return None };
        let plan = self.existing(node);
        self.operation(Op::Cast, ty, &[plan])
    }

    fn node_with(&self, ty: Scalar, form: Form) -> Option<NodeId> {
        let node = match self.algebra.sole_term(form) {
            Some((&Atom::Leaf(class, leaf_ty), 1)) if form.constant == 0 && leaf_ty == ty => (self.node_of)(class)?,
            _ => *self.passed.by_form.get(&(ty, form))?,
        };
        self.is_usable(node).then_some(node)
    }

    fn is_usable(&self, node: NodeId) -> bool {
        self.passed.contains[node] && self.dag.nodes[node].reach.covers(self.reach)
    }

    /// Whether some node that is needed anyway has this form.
    fn is_free(&self, ty: Scalar, form: Form) -> bool {
        self.node_with(ty, form).is_some_and(|node| self.dag.nodes[node].is_live)
    }

    fn existing(&mut self, id: NodeId) -> PlanId {
        let (cost, node) = (self.revival_cost(id), &self.dag.nodes[id]);
        let (kind, ty, form, reach) = (node.kind, node.ty, node.form, node.reach);
        self.add(Plan { existing: Some(id), kind, ty, operands: SmallVec::new(), form, reach, own_cost: 0.0, cost })
    }

    /// What it would cost to bring a node back into use.
    fn revival_cost(&mut self, id: NodeId) -> f64 {
        let node = &self.dag.nodes[id];
        if node.is_live {
            return 0.0;
        } else if let Some(&known) = self.work.revivals.get(&id) {
            return known;
        } else if self.work.revivals.len() >= THOROUGH_FORMS {
            return f64::INFINITY;
        }
        self.work.revivals.insert(id, f64::INFINITY);
        let of_operands: f64 = node.operands.iter().map(|&operand| self.revival_cost(operand)).sum();
        let cost = self.style.weighted(node.cost, node.reach) + of_operands;
        self.work.revivals.insert(id, cost);
        cost
    }

    fn number(&mut self, ty: Scalar, number: i64) -> PlanId {
        let (kind, reach) = (Kind::Const(Const::int(ty, number.into())), Reach::EVERYWHERE);
        self.add(Plan {
            existing: None,
            kind,
            ty,
            operands: SmallVec::new(),
            form: None,
            reach,
            own_cost: 0.0,
            cost: 0.0,
        })
    }

    /// `None` if the operation needs a feature that the kernel has lost.
    fn operation(&mut self, op: Op, ty: Scalar, operands: &[PlanId]) -> Option<PlanId> {
        let plans = &self.work.plans;
        let first_ty = plans[operands[0]].ty;
        let may_be_lowered = matches!(op, Op::Div | Op::Mod | Op::Quot | Op::Rem);
        if may_be_lowered && !(Features::of_operation(op, ty, first_ty) - self.style.allowed).is_empty() {
            return None;
        }
        let last = if let Kind::Const(last) = plans[operands[operands.len() - 1]].kind { Some(last) } else { None };
        let own_cost = self.style.costs.of_operation(op, first_ty, ty, last);
        let reach = operands.iter().fold(Reach::EVERYWHERE, |reach, &operand| reach.intersect(plans[operand].reach));
        let cost = self.style.weighted(own_cost, reach) + operands.iter().map(|&part| plans[part].cost).sum::<f64>();
        let (kind, operands) = (Kind::Op(op), SmallVec::from_slice(operands));
        Some(self.add(Plan { existing: None, kind, ty, operands, form: None, reach, own_cost, cost }))
    }

    fn with_number(&mut self, op: Op, left: PlanId, right: i64) -> Option<PlanId> {
        let ty = self.work.plans[left].ty;
        let right = self.number(ty, right);
        self.operation(op, ty, &[left, right])
    }

    fn add(&mut self, plan: Plan) -> PlanId {
        self.work.plans.push(plan);
        self.work.plans.len() - 1
    }
}

fn other_sign(ty: Scalar) -> Scalar {
    if ty.is_signed() { ty.unsigned() } else { ty.signed() }
}
