//! Truths about Euclidean division of unbounded integers, which solvers do not find among other arithmetic.

use std::fmt::Display;

/// The texts of a division's operands and results.
pub struct Division {
    dividend: String,
    divisor: String,
    quotient: String,
    remainder: String,
}

impl Division {
    /// `result` gives the text for `div` or `mod` of the operands.
    pub fn new(dividend: impl Display, divisor: impl Display, result: impl Fn(&str) -> String) -> Division {
        let (dividend, divisor) = (dividend.to_string(), divisor.to_string());
        Division { dividend, divisor, quotient: result("div"), remainder: result("mod") }
    }

    /// The quotient by the divisor's magnitude.
    fn floor(&self) -> String {
        format!("(ite (< {} 0) (- {quotient}) {quotient})", self.divisor, quotient = self.quotient)
    }
}

pub struct Law {
    pub formula: String,
    /// A number that the law shows to be zero, because its product with the divisor is smaller than the divisor.
    zero: String,
    divisor: String,
}

/// The laws for each of these divisions, each pair, and a set of just three.
pub fn laws(divisions: &[Division]) -> Vec<Law> {
    let mut laws = Vec::new();
    for (position, first) in divisions.iter().enumerate() {
        laws.push(bounds(first));
        laws.extend(divisions[..position].iter().flat_map(|second| pair(first, second)));
    }
    if let [a, b, c] = divisions {
        laws.extend([[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]].map(sum_with_multiple));
    }
    laws
}

fn bounds(division: &Division) -> Law {
    let (Division { dividend: a, divisor: b, remainder: r, .. }, q) = (division, division.floor());
    let by_sign = format!("(ite (< {a} 0) (<= {a} {q} (- 1)) (and (<= 0 {q} {a}) (<= {r} {a})))");
    let formula = format!("(=> (distinct {b} 0) (and (<= 0 {r}) (< {r} (abs {b})) {by_sign}))");
    Law { formula, zero: "0".into(), divisor: b.clone() }
}

/// With divisors of one size: equal dividends, and dividends that are each other's complement.
fn pair(first: &Division, second: &Division) -> [Law; 2] {
    let (Division { dividend: a, divisor: b, remainder: r, .. }, q) = (first, first.floor());
    let (Division { dividend: a2, divisor: b2, remainder: r2, .. }, q2) = (second, second.floor());
    let law = |dividends: String, zero: String, remainders: String| Law {
        formula: format!(
            "(=> (and (distinct {b} 0) (= (abs {b}) (abs {b2})) {dividends}) (and (= {zero} 0) {remainders}))"
        ),
        zero,
        divisor: b.clone(),
    };
    [
        law(format!("(= {a} {a2})"), format!("(- {q} {q2})"), format!("(= {r} {r2})")),
        law(format!("(= (+ {a} {a2} 1) 0)"), format!("(+ {q} {q2} 1)"), format!("(= (+ {r} {r2} 1) (abs {b}))")),
    ]
}

fn sum_with_multiple([sum, multiple, rest]: [&Division; 3]) -> Law {
    let divisors = format!("(> {} 0) (= {0} {} {})", sum.divisor, multiple.divisor, rest.divisor);
    let dividends =
        format!("(= {} (+ {} {})) (= {} 0)", sum.dividend, multiple.dividend, rest.dividend, multiple.remainder);
    let zero = format!("(- {} {} {})", sum.quotient, multiple.quotient, rest.quotient);
    let formula =
        format!("(=> (and {divisors} {dividends}) (and (= {zero} 0) (= {} {})))", sum.remainder, rest.remainder);
    Law { formula, zero, divisor: sum.divisor.clone() }
}

/// Scripts that are all unsatisfiable if the laws are true. The first is for the hint that the others are given.
pub fn refutations() -> Vec<String> {
    let mut preamble = String::from("(set-logic QF_NIA)\n(push 1)\n");
    let mut divisions = Vec::new();
    for number in 0..3 {
        let (a, b) = (format!("a{number}"), format!("b{number}"));
        preamble += &format!("(declare-fun {a} () Int) (declare-fun {b} () Int)\n");
        divisions.push(Division::new(&a, &b, |function| format!("({function} {a} {b})")));
    }
    let mut scripts = vec![format!("{preamble}(assert (not {}))\n", multiple_is_no_smaller("a0", "b0"))];
    for law in laws(&divisions) {
        let hint = multiple_is_no_smaller(&law.zero, &law.divisor);
        scripts.push(format!("{preamble}(assert {hint})\n(assert (not {}))\n", law.formula));
    }
    scripts
}

/// That `factor` is zero, or its product with `number` is at least as large as `number`.
fn multiple_is_no_smaller(factor: &str, number: &str) -> String {
    format!("(or (= {factor} 0) (>= (abs (* {number} {factor})) (abs {number})))")
}
