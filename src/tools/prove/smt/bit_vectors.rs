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
        if *self == BitVectors::Opaque && matches!(op, Op::Mul | Op::Div | Op::Mod) && a.literal.or(b.literal).is_none()
        {
            let exact = BitVectors::Exact.binary(script, op, a, b);
            return script.once(&exact, a.kind, || self.unknown(script, a.kind)).to_string();
        }
        let (zero, one) = (self.literal(0, a.kind), self.literal(1, a.kind));
        // SMT-LIB's signed division truncates. Where that leaves a negative remainder, Euclid's takes one more step.
        let stepped = |function: &str, if_divisor_negative: &str, otherwise: &str, step: &str| {
            let plain = format!("({function} {a} {b})");
            let moved =
                format!("(ite (bvslt {b} {zero}) ({if_divisor_negative} {plain} {step}) ({otherwise} {plain} {step}))");
            format!("(ite (bvslt (bvsrem {a} {b}) {zero}) {moved} {plain})")
        };
        let function = match (op, a.kind.is_signed()) {
            (Op::Div, true) => return stepped("bvsdiv", "bvadd", "bvsub", &one),
            (Op::Mod, true) => return stepped("bvsrem", "bvsub", "bvadd", &b.to_string()),
            (Op::Div, false) => "udiv",
            (Op::Mod, false) => "urem",
            (Op::Shr, true) => "ashr",
            (Op::Shr, false) => "lshr",
            _ => op.name(),
        };
        format!("(bv{function} {a} {b})")
    }
}
