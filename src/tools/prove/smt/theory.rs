//! The few operations that each way of encoding numbers must provide.

use sylvite_ir::Op;

use super::term::{Kind, Script, Term};

/// An encoding of integers. It must allow whatever the interpreter computes, and may allow more.
pub trait Theory: Sync {
    /// What it is called, in reports.
    fn name(&self) -> &'static str;

    /// The commands that a script starts with, or `None` if it needs floats and this theory has none.
    fn preamble(&self, floats: bool) -> Option<&'static str>;

    fn sort(&self, kind: Kind) -> String;

    /// A number that is in the kind's range.
    fn literal(&self, number: i128, kind: Kind) -> String;

    /// Any value of a kind.
    fn unknown(&self, script: &Script, kind: Kind) -> Term;

    /// The same number, wrapped to another kind.
    fn convert(&self, term: Term, to: Kind) -> String;

    /// A formula for `a < b`.
    fn less(&self, a: Term, b: Term) -> String;

    /// `Add`, `Sub`, `Mul`, `And`, `Or` or `Xor`; `Div` or `Mod` by anything but zero; or `Shl` or `Shr` by less than
    /// the width.
    fn binary(&self, script: &Script, op: Op, a: Term, b: Term) -> String;

    /// Adds truths that help a solver with these divisions, each a dividend and a divisor.
    fn add_lemmas(&self, _: &Script, _divisions: &[[Term; 2]]) {}
}
