//! Trying a claim on the interpreter: quickly before the solver, and at length where the solver gives up.

use sylvite_ir::Const;

use super::formula::{Claim, Trial};
use crate::tools::fuzz::Dice;

/// A claim with no more bits of input than this is tried at every point.
pub const EXHAUSTIVE_BITS: u32 = 16;
const THOROUGH_POINTS: usize = 50_000;
/// A large claim gets fewer, so that no more nodes than this are evaluated.
const THOROUGH_STEPS: usize = 50_000_000;
const QUICK_POINTS: usize = 64;

/// How a claim that is not proved has been tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cover {
    /// At this many boundary and random points that satisfy the assumptions.
    Sampled(usize),
    Exhaustive,
}

impl std::fmt::Display for Cover {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Cover::Sampled(0) => f.write_str("not tested either"),
            Cover::Sampled(points) => write!(f, "tested at {points} boundary and random inputs"),
            Cover::Exhaustive => f.write_str("tested at every input"),
        }
    }
}

/// How many of a few points satisfy the assumptions, or a counterexample.
pub fn quickly(claim: &Claim) -> Result<usize, String> {
    try_all(claim, samples(claim, QUICK_POINTS))
}

pub fn quick_counterexample(claim: &Claim) -> Option<Vec<Const>> {
    samples(claim, QUICK_POINTS).find(|point| matches!(claim.try_at(point), Trial::Fails(_)))
}

/// Tries every point if there are few, and otherwise many. Fails with a counterexample.
pub fn thoroughly(claim: &Claim) -> Result<Cover, String> {
    let bits = claim.input_bits();
    if bits <= EXHAUSTIVE_BITS {
        try_all(claim, (0..1 << bits).map(|number| numbered_point(claim, number)))?;
        return Ok(Cover::Exhaustive);
    }
    let count = THOROUGH_POINTS.min(THOROUGH_STEPS / claim.nodes.len());
    try_all(claim, samples(claim, count)).map(Cover::Sampled)
}

/// The point whose variables are the bit fields of a number, lowest first.
fn numbered_point(claim: &Claim, mut number: u64) -> Vec<Const> {
    let mut point = Vec::new();
    for &(_, ty) in &claim.variables {
        point.push(Const::from_bits(ty, number));
        number >>= ty.bits();
    }
    point
}

/// The claim's hints, and then `count` boundary and random points, the same every time.
fn samples(claim: &Claim, count: usize) -> impl Iterator<Item = Vec<Const>> {
    let dice = Dice::new(&[], 0);
    let random_point = move || claim.variables.iter().map(|&(_, ty)| dice.constant(ty)).collect();
    claim.hints.iter().cloned().chain(std::iter::repeat_with(random_point).take(count))
}

fn try_all(claim: &Claim, points: impl Iterator<Item = Vec<Const>>) -> Result<usize, String> {
    let mut relevant_points = 0;
    for point in points {
        match claim.try_at(&point) {
            Trial::Irrelevant => {}
            Trial::Holds => relevant_points += 1,
            Trial::Fails(counterexample) => return Err(counterexample),
        }
    }
    Ok(relevant_points)
}
