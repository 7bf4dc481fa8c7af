//! Integers as bit-vectors: exact, and quick for everything but wide products and quotients.

use std::cmp::Ordering;

use sylvite_ir::Op;

use super::term::{Kind, Script, Term};
use super::theory::Theory;

#[derive(PartialEq)]
pub enum BitVectors {
    Exact,
    /// A product or quotient of two unknowns may be anything. That is enough where both sides share it.
    Opaque,
}

impl Theory for BitVectors {
    fn name(&self) -> &'static str {
        if *self == BitVectors::Exact { "bit-vectors" } else { "bit-vectors with opaque products" }
    }

    fn preamble(&self, floats: bool) -> Option<&'static str> {
        Some(if floats { "(set-logic ALL)" } else { "(set-logic QF_BV)" })
    }

    fn sort(&self, kind: Kind) -> String {
        format!("(_ BitVec {})", kind.bits())
    }

    fn literal(&self, number: i128, kind: Kind) -> String {
        let size = format!("(_ bv{} {})", number.unsigned_abs(), kind.bits());
        if number < 0 { format!("(bvneg {size})") } else { size }
    }

    fn unknown(&self, script: &Script, kind: Kind) -> Term {
        script.declare(&self.sort(kind), kind)
    }

    fn convert(&self, term: Term, to: Kind) -> String {
        let extension = if term.kind.is_signed() { "sign_extend" } else { "zero_extend" };
        match to.bits().cmp(&term.kind.bits()) {
            Ordering::Less => format!("((_ extract {} 0) {term})", to.bits() - 1),
            Ordering::Equal => term.to_string(),
            Ordering::Greater => format!("((_ {extension} {}) {term})", to.bits() - term.kind.bits()),
        }
    }

    fn less(&self, a: Term, b: Term) -> String {
        format!("({} {a} {b})", if a.kind.is_signed() { "bvslt" } else { "bvult" })
    }

    fn binary(&self, script: &Script, op: Op, a: Term, b: Term) -> String {
        let has_two_unknowns = a.literal.is_none() && b.literal.is_none();
        if *self == BitVectors::Opaque && has_two_unknowns && matches!(op, Op::Mul | Op::Div | Op::Mod) {
            let exact = BitVectors::Exact.binary(script, op, a, b);
            return script.once(&exact, a.kind, || self.unknown(script, a.kind)).to_string();
        }
        let function = match (op, a.kind.is_signed()) {
            (Op::Div | Op::Mod, true) => return self.euclidean(op, a, b),
            (Op::Div, false) => "udiv",
            (Op::Mod, false) => "urem",
            (Op::Shr, true) => "ashr",
            (Op::Shr, false) => "lshr",
            _ => op.name(),
        };
        format!("(bv{function} {a} {b})")
    }
}

impl BitVectors {
    /// A signed `Div` or `Mod`. SMT-LIB's truncate; where that leaves a negative remainder, Euclid's take one more step.
    fn euclidean(&self, op: Op, a: Term, b: Term) -> String {
        let zero = self.literal(0, a.kind);
        let one = self.literal(1, a.kind);
        let quotient = format!("(bvsdiv {a} {b})");
        let remainder = format!("(bvsrem {a} {b})");
        let (truncated, for_negative_divisor, for_positive_divisor) = match op {
            Op::Div => (&quotient, format!("(bvadd {quotient} {one})"), format!("(bvsub {quotient} {one})")),
            _ => (&remainder, format!("(bvsub {remainder} {b})"), format!("(bvadd {remainder} {b})")),
        };
        let stepped = format!("(ite (bvslt {b} {zero}) {for_negative_divisor} {for_positive_divisor})");
        format!("(ite (bvslt {remainder} {zero}) {stepped} {truncated})")
    }
}
