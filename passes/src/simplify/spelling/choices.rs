//! Spelling choices and quotients. Part of the sum around one can move inside it, where it may cancel or come free.

use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Op, Scalar};

use super::super::algebra::{Atom, Choice, Form, Forms, Term};
use super::{PlanId, Speller};

impl Speller<'_> {
    /// Spells a form as a multiple of this term's atom, shifted by some amount, plus what that leaves.
    pub(super) fn spell_around(&mut self, ty: Scalar, form: Form, term: Term, best: &mut Option<PlanId>) -> Option<()> {
        // An atom that is needed anyway, or cannot shift, is spelled as one term among the others.
        let is_alone = self.algebra.terms(form).len() == 1;
        let is_rigid = |this: &Self, inner: Form| this.algebra.width(inner) >= ty.highest() - ty.lowest();
        match *self.algebra.atom(term.atom) {
            Atom::Quotient(dividend, _)
                if !is_alone && (form.constant == 0 || is_rigid(self, dividend)) && self.is_passed(ty, term) => {}
            Atom::Quotient(dividend, divisor) => {
                let rest = self.algebra.without(form, term)?;
                for shift in self.shifts_of_quotient(dividend, divisor, term.coefficient, rest) {
                    self.consider(best, |this| {
                        let quotient =
                            this.spell_quotient(ty, dividend.offset(shift.checked_mul(divisor)?)?, divisor)?;
                        this.work.plans[quotient].form =
                            this.algebra.reduced(this.algebra.lone(term.atom).offset(shift)?, ty);
                        this.with_rest(quotient, term.coefficient, rest, Form::number(shift))
                    });
                }
            }
            Atom::Choice(choice, ref operands) => {
                let (operands, rest) = (operands.clone(), self.algebra.without(form, term)?);
                let may_shift =
                    matches!(choice, Choice::Select(_)) || !operands.iter().any(|&each| is_rigid(self, each));
                let signs: &[i64] = if term.coefficient < 0 { &[1, -1] } else { &[1] };
                for &sign in signs {
                    let choice = if sign < 0 { choice.mirrored() } else { choice };
                    let operands: Option<Forms> =
                        operands.iter().map(|&each| self.algebra.scaled(each, sign)).collect();
                    let (operands, coefficient) = (operands?, term.coefficient * sign);
                    for shift in self.shifts_of_choice(&operands, coefficient, rest)? {
                        let moves_terms = shift.as_number().is_none();
                        let is_plain = (shift, sign) == (Form::ZERO, 1);
                        if !moves_terms && if is_plain { !is_alone } else { !may_shift } {
                            continue;
                        }
                        self.consider(best, |this| {
                            let shifted: Option<Forms> =
                                operands.iter().map(|&each| this.algebra.plus(each, shift)).collect();
                            let chosen = this.spell_choice(ty, choice, &shifted?)?;
                            let own = this.algebra.plus_scaled(shift, this.algebra.lone(term.atom), sign)?;
                            this.work.plans[chosen].form = this.algebra.reduced(own, ty);
                            this.with_rest(chosen, coefficient, rest, shift)
                        });
                    }
                }
            }
            _ => {}
        }
        Some(())
    }

    fn is_passed(&self, ty: Scalar, term: Term) -> bool {
        self.node_with(ty, self.algebra.lone(term.atom)).is_some()
    }

    /// `coefficient * (shifted - shift) + rest`.
    fn with_rest(&mut self, shifted: PlanId, coefficient: i64, rest: Form, shift: Form) -> Option<PlanId> {
        let ty = self.work.plans[shifted].ty;
        let rest = self.algebra.plus_scaled(rest, shift, -coefficient)?;
        if coefficient < 0 {
            let operands = [self.spell(ty, rest)?, self.multiply(shifted, -coefficient)?];
            return self.operation(Op::Sub, ty, &operands);
        }
        let multiple = self.multiply(shifted, coefficient)?;
        self.add_onto(multiple, rest)
    }

    /// The amounts worth adding to a quotient: the constant beside it, and those that clear a constant inside it.
    fn shifts_of_quotient(&self, dividend: Form, divisor: i64, coefficient: i64, rest: Form) -> SmallVec<[i64; 4]> {
        let mut shifts: SmallVec<[i64; 4]> = exact_quotient(rest.constant, coefficient).into_iter().collect();
        shifts.push(0);
        shifts.extend(self.clearing_offsets(dividend).into_iter().filter_map(|offset| exact_quotient(offset, divisor)));
        // With other terms beside it, the unshifted quotient is spelled as one of them.
        shifts.retain(|shift| *shift != 0 || rest.as_number().is_some());
        without_repeats(shifts)
    }

    /// The amounts worth adding to every operand of a choice.
    fn shifts_of_choice(&mut self, operands: &[Form], coefficient: i64, rest: Form) -> Option<SmallVec<[Form; 4]>> {
        let mut cancelling = self.algebra.copy_terms(rest);
        cancelling.retain(|term| {
            let Some(inside) = exact_quotient(term.coefficient, coefficient) else { return false };
            term.coefficient = inside;
            let opposite = Term { coefficient: -inside, ..*term };
            operands.iter().any(|&operand| self.algebra.terms(operand).contains(&opposite))
        });
        let mut moved: SmallVec<[Form; 2]> = smallvec![Form::ZERO];
        if !cancelling.is_empty() {
            moved.push(self.algebra.sum(cancelling, 0)?);
        }

        let mut constants: SmallVec<[i64; 4]> = exact_quotient(rest.constant, coefficient).into_iter().collect();
        constants.extend(operands.iter().flat_map(|&operand| self.clearing_offsets(operand)));
        let constants = without_repeats(constants);
        Some(
            moved.iter().flat_map(|&terms| constants.iter().map(move |&constant| Form { constant, ..terms })).collect(),
        )
    }

    /// The constants that, added to a form, may leave it with one addition fewer.
    pub(super) fn clearing_offsets(&self, form: Form) -> SmallVec<[i64; 4]> {
        let mut offsets: SmallVec<[i64; 4]> = form.constant.checked_neg().into_iter().collect();
        for term in self.algebra.terms(form) {
            if let Atom::Choice(_, operands) = self.algebra.atom(term.atom) {
                let clearing =
                    |operand: &Form| operand.constant.checked_mul(-term.coefficient)?.checked_sub(form.constant);
                offsets.extend(
                    operands
                        .iter()
                        .filter(|each| each.constant != 0 && each.as_number().is_none())
                        .filter_map(clearing),
                );
            }
        }
        offsets
    }

    fn spell_quotient(&mut self, ty: Scalar, dividend: Form, divisor: i64) -> Option<PlanId> {
        let dividend = self.spell_exactly(ty, dividend)?;
        if divisor.count_ones() == 1 && !self.style.divides && divisor.ilog2() < ty.bits() {
            return self.with_number(Op::Shr, dividend, divisor.ilog2().into());
        }
        self.divide([Op::Div, Op::Quot], dividend, divisor)
    }

    fn spell_choice(&mut self, ty: Scalar, choice: Choice, operands: &[Form]) -> Option<PlanId> {
        if let Choice::Select(condition) = choice {
            let [then, otherwise] = [self.spell(ty, operands[0])?, self.spell(ty, operands[1])?];
            let mut best = None;
            for (condition, a, b) in [(condition, then, otherwise), (self.algebra.not(condition)?, otherwise, then)] {
                self.consider(&mut best, |this| {
                    let condition = this.spell(Scalar::Bool, condition)?;
                    this.operation(Op::Select, ty, &[condition, a, b])
                });
            }
            return best;
        }
        let mut best = None;
        for group in self.groups(operands) {
            self.consider(&mut best, |this| {
                let [first, second] = [true, false].map(|side| {
                    let members = (0..operands.len()).filter(|at| (group >> at & 1 == 1) == side);
                    this.algebra.extreme(choice, &members.map(|at| operands[at]).collect::<Forms>())
                });
                let mut sides = [first?, second?];
                if !sides.iter().all(|&side| this.algebra.fits(side, ty)) {
                    return None;
                }
                // Rules and later passes look for a constant on the right.
                sides.sort_by_key(|side| side.as_number().is_some());
                let sides = [this.spell(ty, sides[0])?, this.spell(ty, sides[1])?];
                this.operation(if choice == Choice::Min { Op::Min } else { Op::Max }, ty, &sides)
            });
        }
        best
    }

    /// Ways to split operands in two, each as a mask of one side: those that share a term, or else a constant.
    fn groups(&self, operands: &[Form]) -> SmallVec<[u32; 4]> {
        let everything = (1 << operands.len()) - 1;
        match operands.len() {
            2 => return smallvec![0b01],
            3 => return smallvec![0b011, 0b101, 0b110],
            _ => {}
        }
        let mask_of =
            |has: &dyn Fn(Form) -> bool| (0..operands.len()).map(|at| u32::from(has(operands[at])) << at).sum();
        let mut groups = SmallVec::<[u32; 4]>::new();
        for term in operands.iter().flat_map(|&operand| self.algebra.terms(operand)) {
            groups.push(mask_of(&|other| self.algebra.terms(other).contains(term)));
        }
        groups.extend(operands.iter().map(|operand| mask_of(&|other| other.constant == operand.constant)));
        groups.retain(|group| group.count_ones() > 1 && *group != everything);
        groups.push(everything >> 1);
        without_repeats(groups).into_iter().take(3).collect()
    }
}

fn exact_quotient(dividend: i64, divisor: i64) -> Option<i64> {
    dividend.checked_div(divisor).filter(|quotient| quotient * divisor == dividend)
}

/// The first of each, in order.
pub(super) fn without_repeats<T: Copy + PartialEq>(items: SmallVec<[T; 4]>) -> SmallVec<[T; 4]> {
    (0..items.len()).filter(|&at| !items[..at].contains(&items[at])).map(|at| items[at]).collect()
}
