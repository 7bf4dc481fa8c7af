//! Each theory's encoding of each operation allows what the interpreter computes. All the other proofs rest on that.

use sylvite_ir::{Const, Result, eval};

use super::signatures::Signature;
use crate::tools::fuzz::Dice;
use crate::tools::prove::decide::Verdict;
use crate::tools::prove::formula::{Claim, fits, may_wrap};
use crate::tools::prove::obligation::Obligation;
use crate::tools::prove::smt::{BitVectors, Integers, Query, Theory, Wanted};
use crate::tools::prove::solver::{Answer, Solver};
use crate::tools::prove::testing::Cover;

/// Points for one operation, spread over its types.
const POINTS: usize = 96;

pub fn all() -> Vec<Obligation> {
    let mut obligations = Vec::new();
    for (theory, has_floats) in [(&BitVectors::Exact as &dyn Theory, true), (&Integers::Exact, false)] {
        let mut signatures = Signature::all();
        signatures.retain(|signature| has_floats || !signature.has_floats());
        for overloads in signatures.chunk_by(|a, b| a.op == b.op) {
            let points = points(overloads);
            let case = overloads[0].op.to_string();
            obligations.push(Obligation::new(theory.name(), case, move |solver| check(&points, theory, solver)));
        }
    }
    for (query, number) in Query::against_laws().zip(1..) {
        let case = format!("law {number}");
        obligations.push(Obligation::new(Integers::Opaque.name(), case, move |solver| check_law(&query, solver)));
    }
    obligations
}

fn check_law(refutation: &Query, solver: &mut Solver) -> Result<Verdict> {
    Ok(match solver.check(refutation, solver.settings.effort)? {
        Answer::Unsatisfiable => Verdict::Proved,
        Answer::Satisfiable(_) => Verdict::False(refutation.script.clone()),
        Answer::OutOfEffort | Answer::OutOfTime => Verdict::Unproved(Cover::Sampled(0)),
    })
}

/// An operation with its operands.
type Point = (Signature, Vec<Const>);

fn points(overloads: &[Signature]) -> Vec<Point> {
    // A library function is left uninterpreted, so there is little to get wrong.
    let count = if overloads[0].op.is_approximate() { 2 } else { POINTS };
    let dice = Dice::new(&[], 0);
    let mut points = Vec::new();
    for _ in 0..count {
        let signature = dice.pick(overloads);
        let operands = signature.operands.iter().map(|&ty| dice.constant(ty)).collect();
        points.push((signature, operands));
    }
    points
}

/// All the points go in one query, which is halved to find the culprit.
fn check(points: &[Point], theory: &'static dyn Theory, solver: &mut Solver) -> Result<Verdict> {
    let Some(query) = Query::new(&pinned(points), Wanted::Witness, theory) else {
        return Ok(Verdict::False("it has no encoding".into()));
    };
    Ok(match (solver.check(&query, solver.settings.effort)?, points) {
        (Answer::Satisfiable(_), _) => Verdict::Proved,
        (Answer::Unsatisfiable, [(signature, operands)]) => {
            let operands: Vec<String> = operands.iter().map(Const::to_string).collect();
            Verdict::False(format!("it excludes the interpreter's result for {signature} of {}", operands.join(", ")))
        }
        (_, [_]) => Verdict::Unproved(Cover::Sampled(0)),
        _ => {
            let (first, second) = points.split_at(points.len() / 2);
            check(first, theory, solver)?.min(check(second, theory, solver)?)
        }
    })
}

/// The assumption that the operations give the interpreter's results. Half of the last operands are literals, which
/// have encodings of their own.
fn pinned(points: &[Point]) -> Claim {
    let mut claim = Claim::default();
    for &(Signature { op, result, .. }, ref constants) in points {
        let last_is_literal = constants.len() > 1 && constants[0].bits().count_ones() % 2 == 1;
        let mut operands = Vec::new();
        let mut expected = Vec::new();
        for (position, &constant) in constants.iter().enumerate() {
            let is_literal = last_is_literal && position + 1 == constants.len();
            let operand = if is_literal { claim.constant(constant) } else { claim.variable("", constant.ty()) };
            operands.push(operand);
            expected.push((operand, constant));
        }
        expected.push((claim.op(op, result, &operands), eval::apply(op, result, constants)));
        if may_wrap(op) && !result.is_float() && !constants[0].ty().is_float() {
            expected.push((claim.never_wraps(op, result, &operands), fits(op, result, constants).into()));
        }
        for (node, constant) in expected {
            let constant = claim.constant(constant);
            let is_equal = claim.same(node, constant);
            claim.assumptions.push(is_equal);
        }
    }
    claim
}
