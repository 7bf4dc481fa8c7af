//! The form of each operation of the IR, and the step between whole numbers and those that wrap.

use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Const, Op, Scalar};

use super::{Algebra, Atom, AtomId, Bounds, Choice, Form, Term, Terms};
use crate::analysis::Facts;

/// A product is multiplied out only into this many terms, each of this many factors.
const MAX_PRODUCT_TERMS: usize = 12;
const MAX_FACTORS: usize = 3;

#[derive(Clone, Copy)]
pub struct Operand<'f> {
    pub form: Form,
    pub facts: &'f Facts,
}

/// Whether an operation may have a form. `first` is the type of its first operand, and `last` its last if constant.
pub fn has_form(op: Op, ty: Scalar, first: Scalar, last: Option<Const>) -> bool {
    let is_logic = ty == Scalar::Bool;
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max | Op::Select => ty.is_int(),
        Op::Lt | Op::Le | Op::Eq | Op::Ne => first.is_int(),
        Op::Not => true,
        Op::Or => is_logic,
        Op::And => is_logic || last.is_some_and(|mask| mask.bits().wrapping_add(1).is_power_of_two()),
        Op::Shl | Op::Shr => ty.is_int() && last.is_some(),
        Op::Div | Op::Mod => ty.is_int() && last.is_some_and(|divisor| divisor.as_int() > 0),
        Op::Quot | Op::Rem => ty.is_unsigned() && last.is_some_and(|divisor| divisor.as_int() > 0),
        Op::Cast | Op::Reinterpret => ty.is_int() && first.is_int() && ty.bits() == first.bits(),
        _ => false,
    }
}

/// The number nearest to zero that is congruent to this one.
fn nearest_zero(number: i64, ty: Scalar) -> i64 {
    let spare_bits = 64 - ty.bits();
    (number << spare_bits) >> spare_bits
}

impl Form {
    pub fn of_constant(constant: Const) -> Form {
        let bits = constant.bits() as i64;
        Form::number(if constant.ty().is_int() { nearest_zero(bits, constant.ty()) } else { bits })
    }
}

impl Algebra {
    /// The form of an operation for which [`has_form`] holds.
    pub fn after(&mut self, op: Op, ty: Scalar, operands: &[Operand]) -> Option<Form> {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let constant = || i64::try_from(b.facts.constant()?.as_int()).ok();
        let power_of_two = || 2i64.checked_pow(b.facts.constant()?.bits() as u32 % ty.bits());
        let form = match op {
            Op::Add => self.plus(a.form, b.form),
            Op::Sub => self.minus(a.form, b.form),
            Op::Mul => self.product(a.form, b.form),
            Op::Shl => self.scaled(a.form, power_of_two()?),
            Op::Cast | Op::Reinterpret => Some(a.form),
            Op::Not if ty.is_int() => self.minus(Form::number(-1), a.form),
            Op::Not => self.not(a.form),
            Op::And if ty.is_int() => self.remainder_of(a, constant()?.checked_add(1).filter(|&size| size > 0)?),
            Op::And => self.all(&[a.form, b.form]),
            Op::Or => {
                let negations = [self.not(a.form)?, self.not(b.form)?];
                let neither = self.all(&negations)?;
                self.not(neither)
            }
            Op::Mod | Op::Rem => self.remainder_of(a, constant()?),
            Op::Shr | Op::Div | Op::Quot => {
                let divisor = if op == Op::Shr { power_of_two()? } else { constant()? };
                let dividend = self.exact(a);
                self.quotient(dividend, divisor)
            }
            Op::Min | Op::Max => {
                let forms = [self.exact(a), self.exact(b)];
                self.extreme(if op == Op::Min { Choice::Min } else { Choice::Max }, &forms)
            }
            Op::Select => self.select(a.form, operands[1].form, b.form),
            Op::Lt | Op::Le => {
                let margin = self.margin(op, a, b)?;
                self.not_negative(a.facts.ty(), margin)
            }
            Op::Eq | Op::Ne => {
                let difference = self.minus(a.form, b.form)?;
                let is_equal = self.is_zero(a.facts.ty(), difference)?;
                if op == Op::Eq { Some(is_equal) } else { self.not(is_equal) }
            }
            _ => None,
        }?;
        self.reduced(form, ty)
    }

    /// A form that is not negative just where `a < b` or `a <= b` holds.
    fn margin(&mut self, op: Op, a: Operand, b: Operand) -> Option<Form> {
        let (lesser, greater) = (self.exact(a), self.exact(b));
        self.minus(greater, lesser)?.offset(-i64::from(op == Op::Lt))
    }

    /// The one form that classes of this type use for all that are congruent to this one.
    pub fn reduced(&mut self, form: Form, ty: Scalar) -> Option<Form> {
        if !ty.is_int() {
            return Some(form);
        }
        let is_wrapped = |term: &Term| matches!(self.atom(term.atom), Atom::Wrapped(..));
        let is_large = |term: &Term| nearest_zero(term.coefficient, ty) != term.coefficient;
        if !self.terms(form).iter().any(|term| is_wrapped(term) || is_large(term)) {
            return Some(Form { constant: nearest_zero(form.constant, ty), ..form });
        }
        let mut unwrapped = form;
        for term in self.copy_terms(form) {
            // No form crosses a change of width, so this was wrapped at the same one.
            if let Atom::Wrapped(_, inner) = *self.atom(term.atom) {
                unwrapped = self.without(unwrapped, term)?;
                unwrapped = self.plus_scaled(unwrapped, inner, term.coefficient)?;
            }
        }
        let mut terms = self.copy_terms(unwrapped);
        terms.iter_mut().for_each(|term| term.coefficient = nearest_zero(term.coefficient, ty));
        terms.retain(|term| term.coefficient != 0);
        self.sum(terms, nearest_zero(unwrapped.constant, ty))
    }

    /// A form that equals the operand, and is not merely congruent to it.
    fn exact(&mut self, Operand { form, facts }: Operand) -> Form {
        let ty = facts.ty();
        if self.fits(form, ty) {
            return form;
        }
        // Reducing has made the upper half of the unsigned constants negative.
        let raised = 2i64.checked_pow(ty.bits()).and_then(|period| form.offset(period));
        match raised.filter(|&raised| self.fits(raised, ty)) {
            Some(raised) => raised,
            None => self.intern_atom(Atom::Wrapped(ty, form), Some(Bounds::of(*facts))),
        }
    }

    fn remainder_of(&mut self, dividend: Operand, divisor: i64) -> Option<Form> {
        // A power of two divides the period of the type, so wrapping makes no difference to it.
        let form = if divisor.count_ones() == 1 { dividend.form } else { self.exact(dividend) };
        self.remainder(form, divisor)
    }

    fn product(&mut self, a: Form, b: Form) -> Option<Form> {
        if let Some(scale) = b.as_number() {
            return self.scaled(a, scale);
        } else if let Some(scale) = a.as_number() {
            return self.scaled(b, scale);
        } else if self.terms(a).len() * self.terms(b).len() > MAX_PRODUCT_TERMS {
            return None;
        }
        let mut products = Terms::new();
        for left in self.copy_terms(a) {
            for right in self.copy_terms(b) {
                let mut factors = self.factors(left.atom);
                factors.extend(self.factors(right.atom));
                let atom = self.product_of(factors)?;
                let coefficient = left.coefficient.checked_mul(right.coefficient)?;
                match products.iter_mut().find(|term| term.atom == atom) {
                    Some(alike) => alike.coefficient = alike.coefficient.checked_add(coefficient)?,
                    None => products.push(Term { atom, coefficient }),
                }
            }
        }
        products.retain(|term| term.coefficient != 0);
        products.sort_unstable_by_key(|term| term.atom);
        let total = self.sum(products, 0)?;
        let total = self.plus_scaled(total, a, b.constant)?;
        self.plus_scaled(total, b.without_constant(), a.constant)
    }

    pub fn factors(&self, atom: AtomId) -> SmallVec<[AtomId; 4]> {
        if let Atom::Product(factors) = self.atom(atom) { factors.clone() } else { smallvec![atom] }
    }

    fn product_of(&mut self, mut factors: SmallVec<[AtomId; 4]>) -> Option<AtomId> {
        if let [only] = factors[..] {
            return Some(only);
        } else if factors.len() > MAX_FACTORS {
            return None;
        }
        factors.sort_unstable();
        let form = self.compound(Atom::Product(factors))?;
        Some(self.terms(form).first()?.atom)
    }

    /// What `factor` is multiplied by, in a form that has it in every term and has no constant.
    pub fn cofactor(&mut self, form: Form, factor: AtomId) -> Option<Form> {
        let (mut terms, mut constant) = (Terms::new(), 0);
        for term in self.copy_terms(form) {
            let mut others = self.factors(term.atom);
            others.remove(others.iter().position(|&atom| atom == factor)?);
            if others.is_empty() {
                constant = term.coefficient;
            } else {
                terms.push(Term { atom: self.product_of(others)?, ..term });
            }
        }
        terms.sort_unstable_by_key(|term| term.atom);
        self.sum(terms, constant)
    }
}
