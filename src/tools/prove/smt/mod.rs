//! Claims as SMT-LIB scripts.
//!
//! There are three layers. A [`Theory`] says how a number is represented, and provides a dozen primitive operations.
//! The [`Encoder`] builds named [`Term`]s from those, in any theory. `operations`, `integer_ops` and `float_ops` then
//! define each of the IR's operations by such terms, from its meaning and not from its lowering.

mod bit_vectors;
mod division_laws;
mod encoder;
mod float_ops;
mod integer_ops;
mod integers;
mod operations;
mod term;
mod theory;

use sylvite_ir::{Const, Scalar};

use super::formula::{Claim, Goal, Node, look_up};
pub use bit_vectors::BitVectors;
use encoder::Encoder;
pub use integers::Integers;
use term::Term;
pub use theory::Theory;

/// What a solver is asked to find.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Values at which the assumptions hold.
    Witness,
    /// Values at which a goal fails too.
    Counterexample,
}

pub struct Query {
    /// From `set-logic` to the last assertion.
    pub script: String,
    /// The name and type of each of the claim's variables.
    pub variables: Vec<(String, Scalar)>,
}

impl Query {
    /// `None` if the theory cannot express the claim.
    pub fn new(claim: &Claim, wanted: Wanted, theory: &'static dyn Theory) -> Option<Query> {
        let encoder = Encoder::new(theory);
        let mut unknowns = Vec::new();
        let mut variables = Vec::new();
        for &(_, ty) in &claim.variables {
            let unknown = theory.unknown(&encoder.script, ty.into());
            unknowns.push(unknown);
            variables.push((unknown.to_string(), ty));
        }
        let mut terms: Vec<Term> = Vec::with_capacity(claim.nodes.len());
        for (node, ty) in &claim.nodes {
            let term = match node {
                Node::Variable(position) => unknowns[*position],
                Node::Const(constant) => encoder.constant(*constant),
                Node::Op(op, operands) => encoder.operation(*op, *ty, &look_up(operands, &terms))?,
                Node::NeverWraps(op, ty, operands) => {
                    encoder.never_wraps(*op, *ty, terms[operands[0]], terms[*operands.last()?])
                }
                Node::Same(a, b) => encoder.truth(&format!("(= {} {})", terms[*a], terms[*b])),
            };
            terms.push(term);
        }

        theory.add_lemmas(&encoder.script, &encoder.divisions.borrow());
        for &assumption in &claim.assumptions {
            encoder.script.command(format_args!("assert {}", encoder.equals(terms[assumption], 1)));
        }
        if wanted == Wanted::Counterexample {
            // `and` needs two operands, however few goals there are.
            let mut all_goals = String::from("true true");
            for &Goal { sides: [left, right], .. } in &claim.goals {
                all_goals += &format!(" (= {} {})", terms[left], terms[right]);
            }
            encoder.script.command(format_args!("assert (not (and {all_goals}))"));
        }
        let preamble = theory.preamble(encoder.uses_floats.get())?;
        Some(Query { script: format!("{preamble}\n{}", encoder.script.into_text()), variables })
    }

    /// For each law of division that the integers are given, a query with no answer unless it is false.
    pub fn against_laws() -> impl Iterator<Item = Query> {
        division_laws::refutations().into_iter().map(|script| Query { script, variables: Vec::new() })
    }

    /// Reads the answer to `get-value` for the variables, in order.
    pub fn read_model(&self, answer: &str) -> Option<Vec<Const>> {
        let without_brackets = answer.replace(['(', ')'], " ");
        let mut words = without_brackets.split_whitespace();
        let mut point = Vec::new();
        for (name, ty) in &self.variables {
            words.find(|word| word == name)?;
            let number = match words.next()? {
                "-" => words.next()?.parse::<i128>().ok()?.wrapping_neg(),
                "_" => words.next()?.strip_prefix("bv")?.parse().ok()?,
                word if word.starts_with("#x") => i128::from_str_radix(&word[2..], 16).ok()?,
                word if word.starts_with("#b") => i128::from_str_radix(&word[2..], 2).ok()?,
                word => word.parse().ok()?,
            };
            point.push(Const::from_bits(*ty, number as u64));
        }
        Some(point)
    }
}
