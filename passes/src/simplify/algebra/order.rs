//! Proving that a form is never negative, by taking apart its choices and quotients until bounds settle it.

use super::{Algebra, Atom, Choice, Form, Term};

/// Goals that one proof may visit.
const MAX_STEPS: u32 = 96;

impl Choice {
    /// Whether a sum with this choice, times a coefficient, is proved not negative only by trying every operand.
    /// Otherwise one operand is enough.
    pub(super) fn needs_every_operand(self, coefficient: i64) -> bool {
        self != if coefficient > 0 { Choice::Max } else { Choice::Min }
    }
}

impl Algebra {
    pub fn is_at_most(&mut self, a: Form, b: Form) -> bool {
        if a.terms == b.terms {
            return a.constant <= b.constant;
        }
        let is_refuted = self.sample(a).into_iter().zip(self.sample(b)).any(|(a, b)| a > b);
        !is_refuted && self.minus(b, a).is_some_and(|margin| self.is_never_negative(margin))
    }

    pub fn is_never_negative(&mut self, form: Form) -> bool {
        self.proves(form, &mut { MAX_STEPS })
    }

    pub fn is_always_negative(&mut self, form: Form) -> bool {
        self.is_at_most(form, Form::number(-1))
    }

    fn proves(&mut self, goal: Form, steps_left: &mut u32) -> bool {
        if self.bounds(goal).is_some_and(|bounds| bounds.lowest >= 0) {
            return true;
        } else if *steps_left == 0 || self.sample(goal).into_iter().any(|value| value < 0) {
            return false;
        } else if let Some(&known) = self.orders.get(&goal) {
            return known;
        }
        *steps_left -= 1;

        // The newest atom is the outermost, and what is inside it may cancel with the other terms.
        let mut terms = self.copy_terms(goal).into_iter().rev();
        let is_proved = terms.any(|term| self.proves_by_opening(goal, term, steps_left) == Some(true));
        if is_proved || *steps_left > 0 {
            self.orders.insert(goal, is_proved);
        }
        is_proved
    }

    fn proves_by_opening(&mut self, goal: Form, term: Term, steps_left: &mut u32) -> Option<bool> {
        match self.atom(term.atom) {
            Atom::Choice(choice, operands) => {
                let (needs_all, operands) = (choice.needs_every_operand(term.coefficient), operands.clone());
                let rest = self.without(goal, term)?;
                let proves_with = |operand| {
                    let case = self.plus_scaled(rest, operand, term.coefficient);
                    case.is_some_and(|case| self.proves(case, steps_left))
                };
                let mut cases = operands.into_iter();
                Some(if needs_all { cases.all(proves_with) } else { cases.any(proves_with) })
            }
            Atom::Quotient(..) => {
                let stronger = self.without_quotient(goal, term)?;
                Some(self.proves(stronger, steps_left))
            }
            _ => None,
        }
    }

    /// A form without this quotient, which is negative wherever `goal` is. If the coefficient is 1 or -1, it is negative
    /// only there.
    pub(super) fn without_quotient(&mut self, goal: Form, term: Term) -> Option<Form> {
        let Atom::Quotient(dividend, divisor) = *self.atom(term.atom) else { return None };
        // `divisor * quotient` is from `dividend - (divisor - 1)` to `dividend`.
        let worst_case = if term.coefficient > 0 { dividend.offset(1 - divisor)? } else { dividend };
        let rest = self.without(goal, term)?;
        let scaled_rest = self.scaled(rest, divisor)?;
        let least_multiple = self.plus_scaled(scaled_rest, worst_case, term.coefficient)?;
        // A multiple of the divisor that is more than `-divisor` is not negative.
        self.in_lowest_terms(least_multiple.offset(divisor - 1)?)
    }

    /// A form whose coefficients have no common factor, and which is negative just where this one is.
    pub(super) fn in_lowest_terms(&mut self, form: Form) -> Option<Form> {
        self.divided(form, self.common_factor(form).max(1))
    }
}
