//! Comparisons and logic. The form of a condition is 0, 1, an atom, or one minus an atom.

use sylvite_ir::Scalar;

use super::{Algebra, Atom, Choice, Form, Forms, Term};

/// Each pair of conditions is compared, so a longer list is not flattened.
const MAX_CONDITIONS: usize = 12;

impl Algebra {
    pub fn not(&mut self, condition: Form) -> Option<Form> {
        self.minus(Form::ONE, condition)
    }

    /// The condition that `margin >= 0`.
    pub fn not_negative(&mut self, ty: Scalar, margin: Form) -> Option<Form> {
        if self.is_never_negative(margin) {
            return Some(Form::ONE);
        } else if self.is_always_negative(margin) {
            return Some(Form::ZERO);
        }
        let margin = self.in_lowest_terms(margin)?;
        for term in self.copy_terms(margin) {
            if let Some(simpler) = self.simpler_margin(margin, term) {
                return self.not_negative(ty, simpler);
            }
        }
        if self.terms(margin).first()?.coefficient > 0 {
            return self.compound(Atom::NotNegative(ty, margin));
        }
        let opposite = self.minus(Form::number(-1), margin)?;
        let negation = self.compound(Atom::NotNegative(ty, opposite))?;
        self.not(negation)
    }

    /// A form with less in this term, which is negative just where `margin` is.
    fn simpler_margin(&mut self, margin: Form, term: Term) -> Option<Form> {
        match self.atom(term.atom) {
            Atom::Quotient(..) if self.terms(margin).len() == 1 && term.coefficient.abs() == 1 => {
                self.without_quotient(margin, term)
            }
            &Atom::Choice(choice @ (Choice::Min | Choice::Max), ref operands) => {
                let (operands, rest) = (operands.clone(), self.without(margin, term)?);
                let mut deciding = Forms::new();
                for &operand in &operands {
                    let case = self.plus_scaled(rest, operand, term.coefficient)?;
                    let is_idle = match choice.needs_every_operand(term.coefficient) {
                        true => self.is_never_negative(case),
                        false => self.is_always_negative(case),
                    };
                    if !is_idle {
                        deciding.push(operand);
                    }
                }
                if deciding.is_empty() || deciding.len() == operands.len() {
                    return None;
                }
                let extreme = self.extreme(choice, &deciding)?;
                self.plus_scaled(rest, extreme, term.coefficient)
            }
            _ => None,
        }
    }

    /// The condition that a value of this type, congruent to `difference`, is zero.
    pub fn is_zero(&mut self, ty: Scalar, difference: Form) -> Option<Form> {
        let mut difference = self.reduced(difference, ty)?;
        let Some(first) = self.terms(difference).first() else {
            return Some(Form::number((difference == Form::ZERO).into()));
        };
        if first.coefficient < 0 {
            let negated = self.scaled(difference, -1)?;
            difference = self.reduced(negated, ty)?;
        }
        let period = 1 << ty.bits();
        let is_within_period = self.bounds(difference).is_some_and(|all| -period < all.lowest && all.highest < period);
        if is_within_period && (self.is_at_most(Form::ONE, difference) || self.is_always_negative(difference)) {
            return Some(Form::ZERO);
        }
        let factor = self.common_factor(difference);
        if is_within_period && factor > 1 {
            let quotient = self.divided(difference, factor)?;
            return if difference.constant % factor == 0 { self.is_zero(ty, quotient) } else { Some(Form::ZERO) };
        }
        self.compound(Atom::Zero(ty, difference))
    }

    /// The conjunction, without the conditions that others imply.
    pub fn all(&mut self, conditions: &[Form]) -> Option<Form> {
        let mut flattened = Forms::new();
        for &condition in conditions {
            match self.sole_term(condition) {
                Some((Atom::All(parts), 1)) => flattened.extend_from_slice(parts),
                _ => flattened.push(condition),
            }
        }
        if flattened.len() > MAX_CONDITIONS {
            return None;
        }
        let mut kept = Forms::new();
        for condition in flattened {
            if condition != Form::ONE && !kept.iter().any(|&other| self.implies(other, condition)) {
                kept.retain(|&mut other| !self.implies(condition, other));
                kept.push(condition);
            }
        }
        for &condition in &kept {
            let negation = self.not(condition)?;
            if self.all_imply(&kept, negation) {
                return Some(Form::ZERO);
            }
        }
        kept.sort_unstable();
        match kept[..] {
            [] => Some(Form::ONE),
            [only] => Some(only),
            _ => self.compound(Atom::All(kept)),
        }
    }

    fn all_imply(&mut self, premises: &[Form], conclusion: Form) -> bool {
        if let Some((Atom::All(parts), 1)) = self.sole_term(conclusion) {
            return parts.clone().into_iter().all(|part| self.all_imply(premises, part));
        }
        premises.iter().any(|&premise| self.implies(premise, conclusion))
    }

    fn implies(&mut self, premise: Form, conclusion: Form) -> bool {
        if premise == conclusion || premise == Form::ZERO || conclusion == Form::ONE {
            return true;
        }
        match (self.sole_term(premise), self.sole_term(conclusion)) {
            // Reduced constants that differ are not congruent.
            (Some((Atom::Zero(ty, a), 1)), Some((Atom::Zero(other_ty, b), -1))) => {
                ty == other_ty && a.terms == b.terms && a.constant != b.constant
            }
            // The conclusion is a disjunction.
            (_, Some((Atom::All(parts), -1))) => {
                let mut parts = parts.clone().into_iter();
                parts.any(|part| self.not(part).is_some_and(|case| self.implies(premise, case)))
            }
            _ => match (self.as_margin(premise), self.as_margin(conclusion)) {
                (Some(a), Some(b)) => self.is_at_most(a, b),
                _ => false,
            },
        }
    }

    /// A form that is not negative just where the condition holds, if that is an order.
    pub fn as_margin(&mut self, condition: Form) -> Option<Form> {
        match self.sole_term(condition)? {
            (&Atom::NotNegative(_, margin), 1) => Some(margin),
            (&Atom::NotNegative(_, margin), _) => self.minus(Form::number(-1), margin),
            _ => None,
        }
    }
}
