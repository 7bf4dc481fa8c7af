//! Spelling sums and products.

use smallvec::SmallVec;
use sylvite_ir::{Op, Scalar};

use super::super::algebra::{Atom, AtomId, Form, Term};
use super::super::candidates::Rate;
use super::super::dag::NodeId;
use super::{PlanId, Speller};

impl Speller<'_> {
    pub(super) fn spell_sum(&mut self, ty: Scalar, form: Form, best: &mut Option<PlanId>) {
        let terms = self.algebra.copy_terms(form);
        let factor = self.algebra.common_factor(form);
        if form.constant != 0 {
            // The constant goes last, so that neighbouring indices share the rest.
            self.consider(best, |this| this.spell_both(ty, form.without_constant(), Form::number(form.constant)));
            self.consider(best, |this| this.split_by_rate(ty, form, true));
        } else if self.is_negative(form) {
            self.consider(best, |this| this.spell_both(ty, form, Form::ZERO));
        } else if terms.len() > 1 {
            self.spell_terms(ty, form, best);
        } else if factor == 1 {
            self.consider(best, |this| this.spell_atom(ty, terms[0].atom));
        }
        if factor > 1 && form.constant % factor == 0 {
            self.consider(best, |this| this.spell_multiple(ty, form, factor));
        }
        for &term in terms.iter().rev().take(4) {
            self.spell_around(ty, form, term, best);
        }
        for neighbour in self.neighbours(ty, form) {
            self.consider(best, |this| {
                let distance = this.algebra.minus(form, this.dag.nodes[neighbour].form?)?;
                let start = this.existing(neighbour);
                this.add_onto(start, distance)
            });
        }
    }

    /// Two or more terms, of which some are positive.
    fn spell_terms(&mut self, ty: Scalar, form: Form, best: &mut Option<PlanId>) {
        let by_factor = self.split_by_factor(ty, form);
        let by_coefficient = self.split_by_coefficient(ty, form);
        let has_grouping = by_factor.is_some() || by_coefficient.is_some();
        self.consider(best, |_| by_factor);
        self.consider(best, |_| by_coefficient);
        let by_rate = self.split_by_rate(ty, form, has_grouping);
        self.consider(best, |_| by_rate);
        if !has_grouping && by_rate.is_none() {
            self.consider(best, |this| {
                let newest = *this.algebra.terms(form).last()?;
                this.split(ty, form, |term| term == newest)
            });
        }
    }

    fn spell_atom(&mut self, ty: Scalar, atom: AtomId) -> Option<PlanId> {
        match *self.algebra.atom(atom) {
            Atom::Product(ref factors) => self.spell_product(ty, self.algebra.lone(atom), *factors.last()?),
            Atom::Remainder(dividend, divisor) if divisor.count_ones() == 1 => {
                let dividend = self.spell(ty, dividend)?;
                if self.style.divides && i128::from(divisor) <= ty.highest() {
                    self.with_number(Op::Mod, dividend, divisor)
                } else {
                    self.with_number(Op::And, dividend, divisor - 1)
                }
            }
            Atom::Remainder(dividend, divisor) => {
                let dividend = self.spell_exactly(ty, dividend)?;
                self.divide([Op::Mod, Op::Rem], dividend, divisor)
            }
            _ => None,
        }
    }

    /// By the Euclidean operation while the kernel has it, and otherwise by the hardware's unsigned one.
    pub(super) fn divide(&mut self, [euclidean, unsigned]: [Op; 2], dividend: PlanId, divisor: i64) -> Option<PlanId> {
        let ty = self.work.plans[dividend].ty;
        if i128::from(divisor) > ty.highest() {
            return None;
        }
        self.with_number(euclidean, dividend, divisor)
            .or_else(|| if ty.is_unsigned() { self.with_number(unsigned, dividend, divisor) } else { None })
    }

    fn spell_multiple(&mut self, ty: Scalar, form: Form, factor: i64) -> Option<PlanId> {
        let sign = if self.is_negative(form) { -1 } else { 1 };
        let part = self.algebra.divided(form, factor)?;
        let part = self.algebra.scaled(part, sign)?;
        let part = self.spell(ty, part)?;
        self.multiply(part, factor * sign)
    }

    pub(super) fn multiply(&mut self, plan: PlanId, factor: i64) -> Option<PlanId> {
        let is_power_of_two = factor > 0 && factor.count_ones() == 1;
        if factor == 1 {
            Some(plan)
        } else if is_power_of_two && !self.style.multiplies && factor.ilog2() < self.work.plans[plan].ty.bits() {
            self.with_number(Op::Shl, plan, factor.ilog2().into())
        } else {
            self.with_number(Op::Mul, plan, factor)
        }
    }

    fn spell_product(&mut self, ty: Scalar, form: Form, factor: AtomId) -> Option<PlanId> {
        let cofactor = self.algebra.cofactor(form, factor)?;
        let operands = [self.spell(ty, cofactor)?, self.spell(ty, self.algebra.lone(factor))?];
        self.operation(Op::Mul, ty, &operands)
    }

    /// Gathers the terms that share the commonest factor, as in Horner's rule.
    fn split_by_factor(&mut self, ty: Scalar, form: Form) -> Option<PlanId> {
        let terms = self.algebra.copy_terms(form);
        let mut factors = SmallVec::<[AtomId; 16]>::new();
        for term in &terms {
            if let Atom::Product(own) = self.algebra.atom(term.atom) {
                factors.extend_from_slice(own);
            }
        }
        if factors.is_empty() {
            return None;
        }
        factors.extend(terms.iter().map(|term| term.atom));
        factors.sort_unstable();
        let commonest = factors.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).filter(|run| run.len() > 1)?[0];
        let (sharing, rest) = self.algebra.partition(form, |all, term| all.factors(term.atom).contains(&commonest))?;
        if rest == Form::ZERO { self.spell_product(ty, form, commonest) } else { self.spell_both(ty, rest, sharing) }
    }

    /// Gathers terms that have the same coefficient but for its sign, so that one multiplication serves them.
    fn split_by_coefficient(&mut self, ty: Scalar, form: Form) -> Option<PlanId> {
        let mut sizes: SmallVec<[i64; 16]> =
            self.algebra.terms(form).iter().map(|term| term.coefficient.abs()).collect();
        sizes.sort_unstable();
        let shared = sizes.chunk_by(|a, b| a == b).rfind(|run| run.len() > 1 && run[0] > 1)?[0];
        self.split(ty, form, |term| term.coefficient.abs() == shared)
    }

    /// Sets apart the terms that change most often, so that the sum of the others can be lifted and shared.
    fn split_by_rate(&mut self, ty: Scalar, form: Form, only_for_loops: bool) -> Option<PlanId> {
        let (fastest, rest) = self.fastest_terms(ty, form, only_for_loops)?;
        self.spell_both(ty, rest, fastest)
    }

    /// The terms that change most often, and the rest, if that has terms too.
    pub(super) fn fastest_terms(&mut self, ty: Scalar, form: Form, only_for_loops: bool) -> Option<(Form, Form)> {
        let terms = self.algebra.copy_terms(form);
        if terms.len() < 2 || (only_for_loops && self.reach.rate(&self.style.costs).loop_depth == 0) {
            return None;
        }
        let mut rates = SmallVec::<[Rate; 8]>::new();
        for term in terms {
            let plan = self.spell(ty, self.algebra.lone(term.atom))?;
            let rate = self.work.plans[plan].reach.rate(&self.style.costs);
            rates.push(if only_for_loops { rate.in_loops_alone() } else { rate });
        }
        let fastest = *rates.iter().max()?;
        let mut rates = rates.into_iter();
        let (fastest, rest) = self.algebra.partition(form, |_, _| rates.next() == Some(fastest))?;
        rest.as_number().is_none().then_some((fastest, rest))
    }

    fn split(&mut self, ty: Scalar, form: Form, is_apart: impl Fn(Term) -> bool) -> Option<PlanId> {
        let (apart, rest) = self.algebra.partition(form, |_, term| is_apart(term))?;
        if rest == Form::ZERO { None } else { self.spell_both(ty, rest, apart) }
    }

    /// The sum of two forms, as a difference if either is better negated.
    fn spell_both(&mut self, ty: Scalar, a: Form, b: Form) -> Option<PlanId> {
        let (a, b) = if self.is_negative(a) && !self.is_free(ty, a) { (b, a) } else { (a, b) };
        let start = self.spell(ty, a)?;
        self.add_onto(start, b)
    }

    pub(super) fn add_onto(&mut self, start: PlanId, more: Form) -> Option<PlanId> {
        let ty = self.work.plans[start].ty;
        if more == Form::ZERO {
            return Some(start);
        } else if more.as_number().is_none() && !self.is_free(ty, more) {
            let negated = self.algebra.scaled(more, -1)?;
            if self.is_negative(more) || self.is_free(ty, negated) {
                let less = self.spell(ty, negated)?;
                return self.operation(Op::Sub, ty, &[start, less]);
            }
        }
        let more = self.spell(ty, more)?;
        self.operation(Op::Add, ty, &[start, more])
    }

    fn is_negative(&self, form: Form) -> bool {
        form.as_number().is_none() && self.algebra.terms(form).iter().all(|term| term.coefficient < 0)
    }

    /// The one or two nodes in use from which the least must be added to reach this form.
    fn neighbours(&mut self, ty: Scalar, form: Form) -> SmallVec<[NodeId; 2]> {
        let terms = self.algebra.copy_terms(form);
        let mut known = SmallVec::<[u32; 32]>::new();
        known.extend(self.passed.by_terms.get(&(ty, form.terms)).into_iter().flat_map(|latest| latest.0.clone()));
        if terms.len() > 1 {
            for term in terms.iter().rev().take(6) {
                known.extend(self.passed.by_atom.get(&term.atom).into_iter().flat_map(|latest| latest.0.clone()));
                let lone = self.algebra.lone(term.atom).terms;
                known.extend(self.passed.by_terms.get(&(ty, lone)).and_then(|latest| latest.0.last().copied()));
            }
        }
        known.sort_unstable();
        known.dedup();

        let mut ranked = SmallVec::<[(usize, NodeId); 16]>::new();
        for id in known.into_iter().rev().map(|id| id as NodeId) {
            let node = &self.dag.nodes[id];
            let Some(other) = node.form.filter(|_| node.is_live && node.ty == ty && self.is_usable(id)) else {
                continue;
            };
            let differing = count_differing(&terms, self.algebra.terms(other));
            let steps = differing + usize::from(other.constant != form.constant);
            if differing < terms.len() && steps < terms.len() + usize::from(form.constant != 0) {
                let is_one_step = steps > 1 && self.algebra.minus(form, other).is_some_and(|gap| self.is_free(ty, gap));
                ranked.push((if is_one_step { 1 } else { steps }, id));
            }
        }
        ranked.sort_by_key(|&(steps, _)| steps);
        ranked.into_iter().take(2).map(|(_, id)| id).collect()
    }
}

/// How many terms the difference of two sums has.
fn count_differing(mut a: &[Term], mut b: &[Term]) -> usize {
    let mut count = 0;
    while let (Some(left), Some(right)) = (a.first(), b.first()) {
        count += usize::from(left != right);
        a = &a[usize::from(left.atom <= right.atom)..];
        b = &b[usize::from(right.atom <= left.atom)..];
    }
    count + a.len() + b.len()
}
