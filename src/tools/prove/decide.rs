//! Settling one claim.

use sylvite_ir::{Const, Op, Result};

use super::formula::{Claim, Trial};
use super::smt::{BitVectors, Integers, Query, Theory, Wanted};
use super::solver::{Answer, Solver};
use super::testing::{self, Cover, EXHAUSTIVE_BITS};

/// The theories take turns with more and more effort, since the right one usually needs little.
const FIRST_EFFORT: u64 = 1 << 16;
const EFFORT_GROWTH: u64 = 16;

/// From the worst to the best.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// With a counterexample that the interpreter confirms, or another reason.
    False(String),
    /// No values satisfy the assumptions.
    Vacuous,
    /// The solver gave up, and testing found nothing.
    Unproved(Cover),
    /// Tried at every input, in place of asking the solver.
    Enumerated,
    Proved,
}

/// Whether the goals hold wherever the assumptions do, and those hold somewhere.
pub fn decide(claim: &Claim, solver: &mut Solver) -> Result<Verdict> {
    let has_witness = match testing::quickly(claim) {
        Ok(relevant_points) => relevant_points > 0,
        Err(counterexample) => return Ok(Verdict::False(counterexample)),
    };
    // A solver takes seconds over the rounding of 16-bit floats, and the interpreter a moment over all of them.
    let has_floats = claim.nodes.iter().any(|(_, ty)| ty.is_float());
    if has_witness && has_floats && claim.input_bits() <= EXHAUSTIVE_BITS {
        return Ok(match testing::thoroughly(claim) {
            Ok(_) => Verdict::Enumerated,
            Err(counterexample) => Verdict::False(counterexample),
        });
    }

    // Assumptions that hold nowhere would prove anything.
    let witness = if has_witness { Found::Witness } else { search(claim, Wanted::Witness, solver)? };
    let is_satisfiable = match witness {
        Found::Nothing => return Ok(Verdict::Vacuous),
        Found::Counterexample(counterexample, _) => return Ok(Verdict::False(counterexample)),
        Found::Witness => true,
        Found::Unknown => false,
    };
    Ok(match search(claim, Wanted::Counterexample, solver)? {
        Found::Nothing if is_satisfiable => Verdict::Proved,
        Found::Counterexample(counterexample, _) => Verdict::False(counterexample),
        Found::Nothing | Found::Witness | Found::Unknown => match testing::thoroughly(claim) {
            Ok(cover) => Verdict::Unproved(cover),
            Err(counterexample) => Verdict::False(counterexample),
        },
    })
}

#[derive(Clone, PartialEq)]
pub enum Refutation {
    Impossible,
    /// With the values of the variables.
    At(Vec<Const>),
    Unknown,
}

/// Only looks for a counterexample. The assumptions need not hold anywhere.
pub fn refute(claim: &Claim, solver: &mut Solver) -> Result<Refutation> {
    if let Some(point) = testing::quick_counterexample(claim) {
        return Ok(Refutation::At(point));
    }
    Ok(match search(claim, Wanted::Counterexample, solver)? {
        Found::Nothing => Refutation::Impossible,
        Found::Counterexample(_, point) => Refutation::At(point),
        Found::Witness | Found::Unknown => Refutation::Unknown,
    })
}

enum Found {
    Nothing,
    Witness,
    /// In words, and as the values of the variables.
    Counterexample(String, Vec<Const>),
    Unknown,
}

/// The encodings allow more than the interpreter does, so a model counts only once it has been replayed.
fn search(claim: &Claim, wanted: Wanted, solver: &mut Solver) -> Result<Found> {
    let mut queries: Vec<Query> =
        theories(claim).iter().filter_map(|&theory| Query::new(claim, wanted, theory)).collect();
    queries.dedup_by(|a, b| a.script == b.script);
    let max_effort = solver.settings.effort;
    let mut effort = 0;
    while effort < max_effort {
        let next_effort = (effort * EFFORT_GROWTH).max(FIRST_EFFORT);
        effort = if queries.len() == 1 { max_effort } else { next_effort.min(max_effort) };
        for query in std::mem::take(&mut queries) {
            match solver.check(&query, effort)? {
                Answer::Unsatisfiable => return Ok(Found::Nothing),
                Answer::OutOfEffort => queries.push(query),
                Answer::OutOfTime => {}
                Answer::Satisfiable(point) => match claim.try_at(&point) {
                    Trial::Fails(counterexample) => return Ok(Found::Counterexample(counterexample, point)),
                    Trial::Holds if wanted == Wanted::Witness => return Ok(Found::Witness),
                    _ => {}
                },
            }
        }
    }
    Ok(Found::Unknown)
}

/// The theories that are worth trying, the most promising first.
fn theories(claim: &Claim) -> &'static [&'static dyn Theory] {
    if claim.uses_any(&[Op::MulShiftRight, Op::RoundingMulShiftRight]) {
        &[&BitVectors::Opaque, &BitVectors::Exact]
    } else if claim.uses_any(&[Op::Div, Op::Mod, Op::Quot, Op::Rem, Op::DivRoundToZero, Op::ModRoundToZero]) {
        &[&Integers::Opaque, &Integers::Exact, &BitVectors::Exact]
    } else {
        &[&BitVectors::Exact, &Integers::Exact]
    }
}
