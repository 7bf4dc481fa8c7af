//! Spelling comparisons and logic.

use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Op, Scalar};

use super::super::algebra::{Atom, Form, Forms};
use super::choices::without_repeats;
use super::{PlanId, Speller};

impl Speller<'_> {
    pub(super) fn spell_condition(&mut self, condition: Form, best: &mut Option<PlanId>) -> Option<()> {
        let (atom, coefficient) = self.algebra.sole_term(condition)?;
        let is_negated = coefficient < 0;
        match atom.clone() {
            Atom::NotNegative(ty, _) => {
                let margin = self.algebra.as_margin(condition)?;
                for (op, margin) in [(Op::Lt, margin.offset(1)?), (Op::Le, margin)] {
                    for [lesser, greater] in self.sides(ty, margin)? {
                        if self.algebra.fits(lesser, ty) && self.algebra.fits(greater, ty) {
                            self.consider(best, |this| this.compare(op, ty, lesser, greater));
                        }
                    }
                }
            }
            Atom::Zero(ty, difference) => {
                for [right, left] in self.sides(ty, difference)? {
                    self.consider(best, |this| this.compare(if is_negated { Op::Ne } else { Op::Eq }, ty, left, right));
                }
            }
            Atom::All(parts) => {
                for apart in (0..parts.len()).rev().take(if parts.len() == 3 { 3 } else { 1 }) {
                    self.consider(best, |this| this.spell_logic(&parts, apart, is_negated));
                }
            }
            _ => {}
        }
        self.consider(best, |this| {
            let negation = this.algebra.not(condition)?;
            let negation = this.found(Scalar::Bool, negation)?;
            this.operation(Op::Not, Scalar::Bool, &[negation])
        });
        Some(())
    }

    fn compare(&mut self, op: Op, ty: Scalar, left: Form, right: Form) -> Option<PlanId> {
        let operands = [self.spell(ty, left)?, self.spell(ty, right)?];
        self.operation(op, Scalar::Bool, &operands)
    }

    /// Pairs of forms of which the second exceeds the first by `difference`.
    fn sides(&mut self, ty: Scalar, difference: Form) -> Option<SmallVec<[[Form; 2]; 4]>> {
        let (positive, _) = self.algebra.partition(difference, |_, term| term.coefficient > 0)?;
        let mut seconds: SmallVec<[Form; 4]> = smallvec![positive];
        if let Some((fastest, rest)) = self.fastest_terms(ty, difference, true) {
            seconds.extend([fastest, rest.without_constant()]);
        }
        if self.algebra.terms(difference).len() > 1 {
            // Everything on one side, where the whole may be needed anyway or may factor.
            seconds.extend([difference.without_constant(), Form::ZERO]);
        }
        let mut pairs = SmallVec::new();
        for second in without_repeats(seconds) {
            let first = self.algebra.minus(second, difference)?;
            for offset in self.clearing_offsets(second).into_iter().chain(self.clearing_offsets(first)) {
                pairs.push([first.offset(offset)?, second.offset(offset)?]);
            }
        }
        Some(without_repeats(pairs))
    }

    /// A conjunction, or its negation as a disjunction, with one of its parts as the outer operand.
    fn spell_logic(&mut self, parts: &[Form], apart: usize, is_negated: bool) -> Option<PlanId> {
        let mut others = Forms::from_slice(parts);
        let last = others.remove(apart);
        let mut sides = [self.algebra.all(&others)?, last];
        if is_negated {
            sides = [self.algebra.not(sides[0])?, self.algebra.not(sides[1])?];
        }
        let operands = [self.spell(Scalar::Bool, sides[0])?, self.spell(Scalar::Bool, sides[1])?];
        self.operation(if is_negated { Op::Or } else { Op::And }, Scalar::Bool, &operands)
    }
}
