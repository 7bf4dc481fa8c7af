//! What it means for a value to be among some [`Facts`].

use sylvite_ir::{Op, Scalar};
use sylvite_passes::analysis::Facts;

use super::formula::{Claim, NodeId};

/// The three things that facts say.
#[derive(Clone, Copy)]
pub enum View {
    Interval,
    Bits,
    Remainder,
}

impl View {
    pub const ALL: [View; 3] = [View::Interval, View::Bits, View::Remainder];

    /// What this view of the facts says, in words, unless it says nothing.
    pub fn describe(self, facts: Facts) -> Option<String> {
        match self {
            View::Interval => {
                let (lowest, highest) = (facts.lowest(), facts.highest());
                let is_whole_type = lowest == facts.ty().lowest() && highest == facts.ty().highest();
                (!is_whole_type).then(|| format!("from {lowest} to {highest}"))
            }
            View::Bits => {
                let (zeros, ones) = facts.known_bits();
                (zeros | ones != 0).then(|| format!("bits {zeros:#x} clear and {ones:#x} set"))
            }
            View::Remainder => {
                let (modulus, remainder) = facts.congruence();
                (modulus != 1).then(|| format!("{remainder} modulo {modulus}"))
            }
        }
    }

    /// Whether a value agrees with this view of the facts, as a `bool`.
    pub fn holds(self, claim: &mut Claim, value: NodeId, facts: Facts) -> NodeId {
        match self {
            View::Interval => {
                let lowest = claim.int(facts.ty(), facts.lowest());
                let is_above = claim.op(Op::Le, Scalar::Bool, &[lowest, value]);
                let is_below = claim.with_number(Op::Le, value, facts.highest());
                claim.op(Op::And, Scalar::Bool, &[is_above, is_below])
            }
            View::Bits => {
                let (zeros, ones) = facts.known_bits();
                let known = claim.with_number(Op::And, value, (zeros | ones).into());
                claim.with_number(Op::Eq, known, ones.into())
            }
            View::Remainder => is_congruent(claim, value, facts),
        }
    }
}

fn is_congruent(claim: &mut Claim, value: NodeId, facts: Facts) -> NodeId {
    let ty = facts.ty();
    let (modulus, remainder) = facts.congruence();
    if (1..=ty.highest()).contains(&modulus.into()) {
        let found = if modulus.is_power_of_two() {
            claim.with_number(Op::And, value, (modulus - 1).into())
        } else {
            claim.with_number(Op::Mod, value, modulus.into())
        };
        return claim.with_number(Op::Eq, found, remainder.rem_euclid(modulus.into()));
    }

    // The type cannot hold the modulus, or that is zero. So count from the type's least value, as an unsigned number.
    let difference = claim.with_number(Op::Sub, value, ty.lowest());
    let mut offset = claim.cast(difference, ty.unsigned());
    if (1..=ty.mask()).contains(&modulus) {
        offset = claim.with_number(Op::Mod, offset, modulus.into());
    }
    let mut wanted = remainder - ty.lowest();
    if modulus != 0 {
        wanted = wanted.rem_euclid(modulus.into());
    }
    let is_possible = (0..=ty.mask().into()).contains(&wanted);
    if is_possible { claim.with_number(Op::Eq, offset, wanted) } else { claim.constant(false.into()) }
}

/// Adds the assumption that a value agrees with the facts.
pub fn assume(claim: &mut Claim, value: NodeId, facts: Facts) {
    for view in View::ALL.into_iter().filter(|view| view.describe(facts).is_some()) {
        let holds = view.holds(claim, value, facts);
        claim.assumptions.push(holds);
    }
}

/// All that the facts say, in words.
pub fn describe(facts: Facts) -> String {
    let said: Vec<String> = View::ALL.iter().filter_map(|view| view.describe(facts)).collect();
    if said.is_empty() { "anything".into() } else { said.join(", ") }
}
