//! The least or greatest of several forms, and the choice between two.

use smallvec::smallvec;

use super::{Algebra, Atom, Choice, Form, Forms};
use crate::analysis::gcd;

/// Each pair of operands is compared, so a longer list is not flattened.
const MAX_OPERANDS: usize = 8;
const MAX_MERGE_DEPTH: u32 = 4;

impl Choice {
    /// The choice that picks the same one from the negated operands.
    pub fn mirrored(self) -> Choice {
        match self {
            Choice::Min => Choice::Max,
            Choice::Max => Choice::Min,
            select => select,
        }
    }
}

impl Algebra {
    /// The minimum or maximum of one or more forms, without those that never decide it.
    pub fn extreme(&mut self, choice: Choice, forms: &[Form]) -> Option<Form> {
        if let [only] = *forms {
            return Some(only);
        }
        let mut operands = Forms::new();
        for &form in forms {
            let is_nested = matches!(self.sole_term(form), Some((Atom::Choice(inner, _), 1)) if *inner == choice);
            for operand in if is_nested { self.operands_of(choice, form)? } else { smallvec![form] } {
                if !operands.iter().any(|&kept| self.wins(choice, kept, operand)) {
                    operands.retain(|&mut kept| !self.wins(choice, operand, kept));
                    operands.push(operand);
                }
            }
        }
        if operands.len() > MAX_OPERANDS {
            return None;
        } else if let [only] = operands[..] {
            return Some(only);
        }

        for later in 1..operands.len() {
            for earlier in 0..later {
                if let Some(merged) = self.merged(choice, operands[earlier], operands[later]) {
                    operands.remove(later);
                    operands[earlier] = merged;
                    return self.extreme(choice, &operands);
                }
            }
        }
        let common = self.take_common_terms(&mut operands)?;
        if common != Form::ZERO {
            // What is left may be nested, and so flatten further.
            let rest = self.extreme(choice, &operands)?;
            return self.plus(common, rest);
        }
        operands.sort_unstable();
        self.scaled_choice(choice, operands)
    }

    /// `then` if the condition holds, and otherwise `otherwise`.
    pub fn select(&mut self, condition: Form, then: Form, otherwise: Form) -> Option<Form> {
        if then == otherwise || condition == Form::ONE {
            return Some(then);
        } else if condition == Form::ZERO {
            return Some(otherwise);
        } else if condition.constant == 1 {
            let negation = self.not(condition)?;
            return self.select(negation, otherwise, then);
        }
        if let Some(extreme) = self.select_as_extreme(condition, then, otherwise) {
            return Some(extreme);
        }
        let mut operands = smallvec![then, otherwise];
        let common = self.take_common_terms(&mut operands)?;
        let rest = self.scaled_choice(Choice::Select(condition), operands)?;
        self.plus(common, rest)
    }

    /// A select whose condition compares its own operands, in whatever form.
    fn select_as_extreme(&mut self, condition: Form, then: Form, otherwise: Form) -> Option<Form> {
        let margin = self.as_margin(condition)?;
        for (choice, greater, lesser) in [(Choice::Max, then, otherwise), (Choice::Min, otherwise, then)] {
            let difference = self.minus(greater, lesser)?;
            // Where the two are equal, either will do.
            if difference == margin || difference == margin.offset(1)? {
                return self.extreme(choice, &[then, otherwise]);
            }
        }
        None
    }

    /// Whether `a` makes `b` needless.
    fn wins(&mut self, choice: Choice, a: Form, b: Form) -> bool {
        if choice == Choice::Min { self.is_at_most(a, b) } else { self.is_at_most(b, a) }
    }

    /// Forms of which this one is the minimum or maximum: only itself, unless it has such a term.
    fn operands_of(&mut self, choice: Choice, form: Form) -> Option<Forms> {
        for term in self.copy_terms(form) {
            if let Atom::Choice(inner, operands) = self.atom(term.atom)
                && (*inner, term.coefficient) == (choice, 1)
            {
                let (operands, rest) = (operands.clone(), self.without(form, term)?);
                return operands.into_iter().map(|operand| self.plus(operand, rest)).collect();
            }
        }
        Some(smallvec![form])
    }

    /// The extreme of two forms, if they share an outer operation that it can move inside.
    fn merged(&mut self, choice: Choice, a: Form, b: Form) -> Option<Form> {
        self.merge_depth += 1;
        let merged = if self.merge_depth <= MAX_MERGE_DEPTH { self.moved_inside(choice, a, b) } else { None };
        self.merge_depth -= 1;
        merged
    }

    fn moved_inside(&mut self, choice: Choice, a: Form, b: Form) -> Option<Form> {
        if let (Some((left, divisor)), Some((right, other_divisor))) = (self.as_quotient(a), self.as_quotient(b)) {
            if divisor != other_divisor {
                return None;
            }
            let dividend = self.extreme(choice, &[left, right])?;
            return self.quotient(dividend, divisor);
        }

        // The lattice is distributive: `min(max(x, z), max(y, z))` is `max(min(x, y), z)`.
        let opposite = choice.mirrored();
        let (mut left, mut right) = (self.operands_of(opposite, a)?, self.operands_of(opposite, b)?);
        let mut shared: Forms = left.iter().copied().filter(|form| right.contains(form)).collect();
        left.retain(|form| !shared.contains(form));
        right.retain(|form| !shared.contains(form));
        if shared.is_empty() || left.is_empty() || right.is_empty() {
            return None;
        }
        let rests = [self.extreme(opposite, &left)?, self.extreme(opposite, &right)?];
        shared.push(self.extreme(choice, &rests)?);
        self.extreme(opposite, &shared)
    }

    /// Takes the terms that all the operands have out of each, and returns their sum.
    fn take_common_terms(&mut self, operands: &mut Forms) -> Option<Form> {
        let mut terms = self.copy_terms(operands[0]);
        terms.retain(|term| operands[1..].iter().all(|&other| self.terms(other).contains(term)));
        if terms.is_empty() {
            return Some(Form::ZERO);
        }
        let common = self.sum(terms, 0)?;
        for operand in operands {
            *operand = self.minus(*operand, common)?;
        }
        Some(common)
    }

    /// The choice, with any common factor outside it, and the constant of the operand that has the least room to shift.
    fn scaled_choice(&mut self, choice: Choice, mut operands: Forms) -> Option<Form> {
        let constant = operands.iter().max_by_key(|&&operand| self.width(operand))?.constant;
        let mut factor = 0;
        for operand in &mut operands {
            *operand = operand.offset(constant.checked_neg()?)?;
            factor = gcd(gcd(factor, self.common_factor(*operand) as u64), operand.constant.unsigned_abs());
        }
        // A choice of numbers costs nothing more for their being large.
        let has_terms = operands.iter().any(|operand| operand.as_number().is_none());
        let factor = if has_terms { factor as i64 } else { 1 };
        for operand in &mut operands {
            *operand = self.divided(*operand, factor)?;
        }
        let atom = self.compound(Atom::Choice(choice, operands))?;
        self.plus_scaled(Form::number(constant), atom, factor)
    }
}
