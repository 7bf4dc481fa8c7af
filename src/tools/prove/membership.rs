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
        let ((zeros, ones), (modulus, remainder), ty) = (facts.known_bits(), facts.congruence(), facts.ty());
        match self {
            View::Interval => ((facts.lowest(), facts.highest()) != (ty.lowest(), ty.highest()))
                .then(|| format!("from {} to {}", facts.lowest(), facts.highest())),
            View::Bits => (zeros | ones != 0).then(|| format!("bits {zeros:#x} clear and {ones:#x} set")),
            View::Remainder => (modulus != 1).then(|| format!("{remainder} modulo {modulus}")),
        }
    }

    /// Whether a value agrees with this view of the facts, as a `bool`.
    pub fn holds(self, claim: &mut Claim, value: NodeId, facts: Facts) -> NodeId {
        let ty = facts.ty();
        // How far the value is above the least one, which no unsigned type is too small for.
        let mut offset = |from: i128| {
            let difference = claim.with_number(Op::Sub, value, from);
            claim.cast(difference, ty.unsigned())
        };
        match (self, facts.known_bits(), facts.congruence()) {
            (View::Interval, ..) => {
                let lowest = claim.int(ty, facts.lowest());
                let ends = [
                    claim.op(Op::Le, Scalar::Bool, &[lowest, value]),
                    claim.with_number(Op::Le, value, facts.highest()),
                ];
                claim.op(Op::And, Scalar::Bool, &ends)
            }
            (View::Bits, (zeros, ones), _) => {
                let known = claim.with_number(Op::And, value, (zeros | ones).into());
                claim.with_number(Op::Eq, known, ones.into())
            }
            (View::Remainder, _, (modulus, remainder)) if (1..=ty.highest()).contains(&modulus.into()) => {
                let (op, by) = if modulus.is_power_of_two() { (Op::And, modulus - 1) } else { (Op::Mod, modulus) };
                let found = claim.with_number(op, value, by.into());
                claim.with_number(Op::Eq, found, remainder.rem_euclid(modulus.into()))
            }
            (View::Remainder, _, (modulus, remainder)) => {
                let mut above = offset(ty.lowest());
                if (1..=ty.mask()).contains(&modulus) {
                    above = claim.with_number(Op::Mod, above, modulus.into());
                }
                let wanted =
                    (remainder - ty.lowest()).checked_rem_euclid(modulus.into()).unwrap_or(remainder - ty.lowest());
                let is_possible = (0..=ty.mask().into()).contains(&wanted);
                if is_possible { claim.with_number(Op::Eq, above, wanted) } else { claim.constant(false.into()) }
            }
        }
    }
}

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
