//! Building terms in any theory.

use std::cell::{Cell, RefCell};

use sylvite_ir::{Const, Op, Scalar};

use super::term::{Kind, Script, Term};
use super::theory::Theory;

pub struct Encoder {
    pub theory: &'static dyn Theory,
    pub script: Script,
    pub uses_floats: Cell<bool>,
    /// The uninterpreted functions that the script has declared.
    pub functions: RefCell<Vec<String>>,
    /// The operands of each division and remainder.
    pub divisions: RefCell<Vec<[Term; 2]>>,
}

impl Encoder {
    pub fn new(theory: &'static dyn Theory) -> Encoder {
        let (script, uses_floats, functions, divisions) = Default::default();
        Encoder { theory, script, uses_floats, functions, divisions }
    }

    pub fn define(&self, kind: impl Into<Kind>, body: &str) -> Term {
        let kind = kind.into();
        self.script.define(&self.theory.sort(kind), kind, body)
    }

    /// A number, wrapped to a kind.
    pub fn literal(&self, number: i128, kind: impl Into<Kind>) -> Term {
        let kind = kind.into();
        let number = kind.scalar().map_or(number, |ty| Const::from_bits(ty, number as u64).as_int());
        let mut term = self.define(kind, &self.theory.literal(number, kind));
        term.literal = Some(number);
        term
    }

    pub fn constant(&self, constant: Const) -> Term {
        self.literal(constant.as_int(), constant.ty())
    }

    pub fn convert(&self, term: Term, to: impl Into<Kind>) -> Term {
        match (to.into(), term.literal) {
            (to, _) if to == term.kind => term,
            (to, Some(number)) => self.literal(number, to),
            (to, None) => self.define(to, &self.theory.convert(term, to)),
        }
    }

    /// One of the operations of [`Theory::binary`].
    pub fn binary(&self, op: Op, a: Term, b: Term) -> Term {
        if matches!(op, Op::Div | Op::Mod) && !self.divisions.borrow().contains(&[a, b]) {
            self.divisions.borrow_mut().push([a, b]);
        }
        self.define(a.kind, &self.theory.binary(&self.script, op, a, b))
    }

    pub fn with_number(&self, op: Op, a: Term, number: i128) -> Term {
        self.binary(op, a, self.literal(number, a.kind))
    }

    pub fn negate(&self, term: Term) -> Term {
        self.binary(Op::Sub, self.literal(0, term.kind), term)
    }

    pub fn choose(&self, condition: &str, then: Term, otherwise: Term) -> Term {
        self.define(then.kind, &format!("(ite {condition} {then} {otherwise})"))
    }

    /// The `bool` term for a formula.
    pub fn truth(&self, condition: &str) -> Term {
        let [zero, one] = [0, 1].map(|number| self.theory.literal(number, Scalar::Bool.into()));
        self.define(Scalar::Bool, &format!("(ite {condition} {one} {zero})"))
    }

    pub fn equals(&self, term: Term, number: i128) -> String {
        format!("(= {term} {})", self.theory.literal(number, term.kind))
    }

    pub fn is_negative(&self, term: Term) -> String {
        self.theory.less(term, self.literal(0, term.kind))
    }

    /// The same number with room to add, subtract and negate.
    pub fn roomy(&self, term: Term) -> Term {
        self.convert(term, Kind::Roomy { bits: term.kind.bits() + 3, signed: true })
    }

    /// Converts an integer to the nearest number that `to` has.
    pub fn clamp(&self, term: Term, to: Scalar) -> Term {
        let wide = self.convert(term, Kind::Roomy { bits: term.kind.bits().max(to.bits()) + 1, signed: true });
        let [lowest, highest] = [to.lowest(), to.highest()].map(|end| self.literal(end, wide.kind));
        let below_top = self.choose(&self.theory.less(highest, wide), highest, wide);
        self.convert(self.choose(&self.theory.less(wide, lowest), lowest, below_top), to)
    }

    /// `Shl` or `Shr`, by an amount of any kind taken modulo the width.
    pub fn shift(&self, op: Op, value: Term, amount: Term) -> Term {
        self.binary(op, value, self.shift_amount(amount, value.kind.bits(), value.kind))
    }

    pub fn shift_amount(&self, amount: Term, width: u32, kind: Kind) -> Term {
        match amount.literal {
            Some(places) => self.literal(places.rem_euclid(width.into()), kind),
            None => self.with_number(Op::And, self.convert(amount, kind), (width - 1).into()),
        }
    }
}
