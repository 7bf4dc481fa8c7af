//! Integers as numbers in a range: good at products and quotients of any width, and vague about bitwise logic.

use sylvite_ir::{Const, Op};

use super::division_laws::{self, Division};
use super::term::{Kind, Script, Term};
use super::theory::Theory;

/// There are laws for each pair of them.
const MAX_RELATED_DIVISIONS: usize = 16;

#[derive(PartialEq)]
pub enum Integers {
    Exact,
    /// Of a division by an unknown, only some laws are known. They are linear, and are themselves proved.
    Opaque,
}

impl Theory for Integers {
    fn name(&self) -> &'static str {
        if *self == Integers::Exact { "integers" } else { "integers with opaque divisions" }
    }

    fn preamble(&self, floats: bool) -> Option<&'static str> {
        // Without the `push`, Z3 first tries to bit-blast, and moves on by the clock.
        (!floats).then_some("(set-logic QF_NIA)\n(push 1)")
    }

    fn sort(&self, _: Kind) -> String {
        "Int".into()
    }

    fn literal(&self, number: i128, _: Kind) -> String {
        numeral(number)
    }

    fn unknown(&self, script: &Script, kind: Kind) -> Term {
        let term = script.declare("Int", kind);
        script.command(format_args!("assert {}", in_range(&term.to_string(), kind)));
        term
    }

    fn convert(&self, term: Term, to: Kind) -> String {
        match (term.kind.scalar(), to.scalar()) {
            (Some(from), Some(to)) if to.lowest() <= from.lowest() && from.highest() <= to.highest() => {
                term.to_string()
            }
            (Some(from), Some(_)) if from.bits() <= to.bits() => wrap_once(&term.to_string(), to),
            _ => wrap(&term.to_string(), to),
        }
    }

    fn less(&self, a: Term, b: Term) -> String {
        format!("(< {a} {b})")
    }

    fn binary(&self, script: &Script, op: Op, a: Term, b: Term) -> String {
        let kind = a.kind;
        match op {
            Op::Add => wrap_once(&format!("(+ {a} {b})"), kind),
            Op::Sub => wrap_once(&format!("(- {a} {b})"), kind),
            Op::Mul => wrap(&format!("(* {a} {b})"), kind),
            Op::Div if kind.is_signed() => wrap_once(&self.divide(script, "div", a, b), kind),
            Op::Div | Op::Mod => self.divide(script, op.name(), a, b),
            Op::Shl => wrap(&script.define("Int", kind, &scaled("*", a, b)).to_string(), kind),
            Op::Shr if kind.is_signed() && b.literal == Some((kind.bits() - 1).into()) => {
                format!("(ite (< {a} 0) (- 1) 0)")
            }
            Op::Shr => scaled("div", a, b),
            // These hold for two's complement numbers of any length.
            Op::Or => format!("(- (+ {a} {b}) {})", and(script, a, b)),
            Op::Xor => format!("(- (+ {a} {b}) (* 2 {}))", and(script, a, b)),
            _ => and(script, a, b),
        }
    }

    fn add_lemmas(&self, script: &Script, divisions: &[[Term; 2]]) {
        let mut opaque = Vec::new();
        for &[dividend, divisor] in divisions {
            if self.hides(divisor) && opaque.len() < MAX_RELATED_DIVISIONS {
                let result = |function: &str| self.divide(script, function, dividend, divisor);
                opaque.push(Division::new(dividend, divisor, result));
            }
        }
        for law in division_laws::laws(&opaque) {
            script.command(format_args!("assert {}", law.formula));
        }
    }
}

impl Integers {
    fn hides(&self, divisor: Term) -> bool {
        *self == Integers::Opaque && divisor.literal.is_none()
    }

    fn divide(&self, script: &Script, function: &str, a: Term, b: Term) -> String {
        let exact = format!("({function} {a} {b})");
        if self.hides(b) { script.once(&exact, a.kind, || script.declare("Int", a.kind)).to_string() } else { exact }
    }
}

fn numeral(number: i128) -> String {
    if number < 0 { format!("(- {})", number.unsigned_abs()) } else { number.to_string() }
}

fn in_range(number: &str, kind: Kind) -> String {
    kind.scalar().map_or("true".into(), |ty| format!("(<= {} {number} {})", numeral(ty.lowest()), ty.highest()))
}

/// The test for being in range is redundant, but is the very atom that a `never_wraps` guard asserts.
fn wrap(number: &str, kind: Kind) -> String {
    let Some(ty) = kind.scalar() else { return number.into() };
    let (lowest, period) = (numeral(ty.lowest()), 1u128 << ty.bits());
    format!("(ite {} {number} (+ (mod (- {number} {lowest}) {period}) {lowest}))", in_range(number, kind))
}

/// Wraps a number that is out of range by one period at most.
fn wrap_once(number: &str, kind: Kind) -> String {
    let Some(ty) = kind.scalar() else { return number.into() };
    let (lowest, highest, period) = (numeral(ty.lowest()), ty.highest(), 1u128 << ty.bits());
    format!(
        "(ite (< {number} {lowest}) (+ {number} {period}) (ite (> {number} {highest}) (- {number} {period}) {number}))"
    )
}

/// `function` of `a` and two to the power `amount`, case by case, which keeps it linear.
fn scaled(function: &str, a: Term, amount: Term) -> String {
    let scaled_by = |places: u32| format!("({function} {a} {})", 1u128 << places);
    if let Some(places) = amount.literal {
        return scaled_by(places as u32);
    }
    let mut cases = scaled_by(0);
    for places in 1..a.kind.bits().min(128) {
        cases = format!("(ite (= {amount} {places}) {} {cases})", scaled_by(places));
    }
    cases
}

/// Exact if either operand is a literal, zero or all ones. Otherwise it is any number.
fn and(script: &Script, a: Term, b: Term) -> String {
    match (a.literal, b.literal) {
        (_, Some(mask)) => masked(a, mask),
        (Some(mask), _) => masked(b, mask),
        _ => {
            let ones = numeral(a.kind.scalar().map_or(-1, |ty| Const::from_bits(ty, u64::MAX).as_int()));
            // The same two terms may be combined at several types, so the key names the range too.
            let key = format!("{a} & {b} {}", in_range("", a.kind));
            let any = script.once(&key, a.kind, || Integers::Exact.unknown(script, a.kind));
            format!("(ite (or (= {a} 0) (= {b} 0)) 0 (ite (= {a} {ones}) {b} (ite (= {b} {ones}) {a} {any})))")
        }
    }
}

/// The sum of the fields that a mask's runs of ones keep.
fn masked(value: Term, mask: i128) -> String {
    if mask < 0 {
        return format!("(- {value} {})", masked(value, !mask));
    }
    let mut fields = String::new();
    let mut rest = mask as u128;
    while rest != 0 {
        let start = rest.trailing_zeros();
        let end = start + (rest >> start).trailing_ones();
        fields += &format!(" (mod {value} {})", 1u128 << end);
        if start > 0 {
            fields += &format!(" (- (mod {value} {}))", 1u128 << start);
        }
        rest = rest >> end << end;
    }
    format!("(+ 0 0{fields})")
}
