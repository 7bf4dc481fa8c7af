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
    try_all(claim, claim.hints.iter().cloned().chain(samples(claim).take(QUICK_POINTS)))
}

pub fn thoroughly(claim: &Claim) -> Result<Cover, String> {
    let bits = claim.input_bits();
    if bits > EXHAUSTIVE_BITS {
        let points = THOROUGH_POINTS.min(THOROUGH_STEPS / claim.nodes.len());
        return try_all(claim, claim.hints.iter().cloned().chain(samples(claim).take(points))).map(Cover::Sampled);
    }
    let point = |index: u64| {
        let fields = claim.variables.iter().scan(0, |start, &(_, ty)| {
            *start += ty.bits();
            Some(Const::from_bits(ty, index >> (*start - ty.bits())))
        });
        fields.collect()
    };
    try_all(claim, (0..1 << bits).map(point)).map(|_| Cover::Exhaustive)
}

fn samples(claim: &Claim) -> impl Iterator<Item = Vec<Const>> {
    let dice = Dice::new(&[], 0);
    std::iter::repeat_with(move || claim.variables.iter().map(|&(_, ty)| dice.constant(ty)).collect())
}

fn try_all(claim: &Claim, mut points: impl Iterator<Item = Vec<Const>>) -> Result<usize, String> {
    points.try_fold(0, |relevant, point| match claim.try_at(&point) {
        Trial::Irrelevant => Ok(relevant),
        Trial::Holds => Ok(relevant + 1),
        Trial::Fails(counterexample) => Err(counterexample),
    })
}
