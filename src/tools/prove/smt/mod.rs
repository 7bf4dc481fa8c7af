//! Claims as SMT-LIB scripts.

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

use super::formula::{Claim, Node, NodeId};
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
        let variables: Vec<Term> =
            claim.variables.iter().map(|&(_, ty)| theory.unknown(&encoder.script, ty.into())).collect();
        let mut terms: Vec<Term> = Vec::with_capacity(claim.nodes.len());
        for (node, ty) in &claim.nodes {
            let of = |operands: &[NodeId]| operands.iter().map(|&operand| terms[operand]).collect::<Vec<_>>();
            terms.push(match node {
                Node::Variable(position) => variables[*position],
                Node::Const(constant) => encoder.constant(*constant),
                Node::Op(op, operands) => encoder.operation(*op, *ty, &of(operands))?,
                Node::NeverWraps(op, ty, operands) => {
                    encoder.never_wraps(*op, *ty, terms[operands[0]], terms[*operands.last()?])
                }
                Node::Same(a, b) => encoder.truth(&format!("(= {} {})", terms[*a], terms[*b])),
            });
        }
        theory.add_lemmas(&encoder.script, &encoder.divisions.borrow());
        for &assumption in &claim.assumptions {
            encoder.script.command(format_args!("assert {}", encoder.equals(terms[assumption], 1)));
        }
        if wanted == Wanted::Counterexample {
            let equal = claim.goals.iter().map(|goal| format!("(= {} {})", terms[goal.sides[0]], terms[goal.sides[1]]));
            encoder
                .script
                .command(format_args!("assert (not (and true true {}))", equal.collect::<Vec<_>>().join(" ")));
        }
        let script = format!("{}\n{}", theory.preamble(encoder.uses_floats.get())?, encoder.script.into_text());
        let variables = variables.iter().zip(&claim.variables).map(|(term, &(_, ty))| (term.to_string(), ty)).collect();
        Some(Query { script, variables })
    }

    /// For each law of division that the integers are given, a query with no answer unless it is false.
    pub fn against_laws() -> impl Iterator<Item = Query> {
        division_laws::refutations().into_iter().map(|script| Query { script, variables: Vec::new() })
    }

    /// Reads the answer to `get-value` for the variables, in order.
    pub fn read_model(&self, answer: &str) -> Option<Vec<Const>> {
        let mut words =
            answer.split(|c: char| c.is_whitespace() || c == '(' || c == ')').filter(|word| !word.is_empty());
        let mut read = |(name, ty): &(String, Scalar)| {
            words.find(|word| word == name)?;
            let number = match words.next()? {
                "-" => words.next()?.parse::<i128>().ok()?.wrapping_neg(),
                "_" => words.next()?.strip_prefix("bv")?.parse().ok()?,
                word if word.starts_with("#x") => i128::from_str_radix(&word[2..], 16).ok()?,
                word if word.starts_with("#b") => i128::from_str_radix(&word[2..], 2).ok()?,
                word => word.parse().ok()?,
            };
            Some(Const::from_bits(*ty, number as u64))
        };
        self.variables.iter().map(&mut read).collect()
    }
}
