//! Choosing the guards under which two terms that agree at a site agree everywhere.

use sylvite_ir::{Const, Op};

use super::harvest::Site;
use super::term::Term;
use crate::tools::fuzz::Dice;

const POINTS_PER_ROUND: usize = 600;
const ROUNDS: usize = 10;
const MAX_GUARDS: usize = 7;

/// A point at which the two sides were compared, and which of the possible guards hold there.
struct Example {
    point: Vec<Const>,
    sides_agree: bool,
    holds: Vec<bool>,
}

/// Guards that the site's facts prove, and that exclude every counterexample found. With `frees_constants` they are as
/// weak as they can be found; otherwise each constant keeps its value.
pub fn infer(site: &Site, right: &Term, frees_constants: bool, dice: &Dice) -> Option<Vec<Term>> {
    let (mut possible, pins) = (relations(site, right), pins(site));
    possible.retain(|guard| guard.facts(&site.facts).constant() == Some(true.into()));
    let general_count = possible.len();
    possible.extend(pins);
    let is_pin_of_constant = |at: &usize| *at >= general_count && possible[*at].is_constant();
    let fixed: Vec<usize> = (0..possible.len()).filter(|at| !frees_constants && is_pin_of_constant(at)).collect();

    let mut examples: Vec<Example> = Vec::new();
    let mut chosen = fixed.clone();
    for _ in 0..ROUNDS {
        // A walk among the points that the guards let through finds the counterexamples that they only just miss.
        let (mut start, mut is_refuted) = (site.sample(dice)?, false);
        for _ in 0..POINTS_PER_ROUND {
            let point = nearby(if dice.one_in(16) { site.sample(dice)? } else { start.clone() }, dice);
            let holds: Vec<bool> = possible.iter().map(|guard| guard.value_at(&point).bits() == 1).collect();
            let sides_agree = site.pattern.value_at(&point) == right.value_at(&point);
            if chosen.iter().all(|&guard| holds[guard]) {
                is_refuted |= !sides_agree;
                if sides_agree {
                    start.clone_from(&point);
                }
            }
            examples.push(Example { point, sides_agree, holds });
        }
        if !is_refuted {
            return Some(chosen.into_iter().map(|guard| possible[guard].clone()).collect());
        }
        examples.dedup_by(|a, b| a.point == b.point);
        chosen = cover(&examples, &fixed, general_count)?;
    }
    None
}

/// A point with one or two of its values changed.
fn nearby(mut point: Vec<Const>, dice: &Dice) -> Vec<Const> {
    for _ in 0..=dice.below(2) {
        let at = dice.below(point.len() as u32) as usize;
        let (ty, bits) = (point[at].ty(), point[at].bits());
        point[at] = match dice.below(5) {
            0 => Const::from_bits(ty, bits ^ 1 << dice.below(ty.bits())),
            1 => Const::from_bits(ty, bits.wrapping_add_signed(dice.pick(&[-1, 1]))),
            2 => Const::from_bits(ty, dice.below(ty.bits() + 2).into()),
            _ => dice.constant(ty),
        };
    }
    point
}

/// A greedy set cover of the counterexamples, by the guards that cost the fewest good examples.
fn cover(examples: &[Example], fixed: &[usize], general_count: usize) -> Option<Vec<usize>> {
    let passes = |example: &Example, guards: &[usize]| guards.iter().all(|&guard| example.holds[guard]);
    let mut chosen = fixed.to_vec();
    loop {
        let (good, bad): (Vec<&Example>, Vec<&Example>) =
            examples.iter().filter(|example| passes(example, &chosen)).partition(|example| example.sides_agree);
        if bad.is_empty() {
            break;
        }
        let merit = |guard: usize| {
            let share = |some: &[&Example]| {
                some.iter().filter(|each| !each.holds[guard]).count() as f64 / some.len().max(1) as f64
            };
            // A guard that names a number of this site is the last resort.
            share(&bad) / (share(&good) + 0.1) * if guard < general_count { 1.0 } else { 0.1 }
        };
        let merits = (0..bad[0].holds.len()).map(|guard| (merit(guard), guard)).rev();
        let (_, best) = merits.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|&(merit, _)| merit > 0.0)?;
        chosen.push(best);
    }
    for at in (fixed.len()..chosen.len()).rev() {
        let guard = chosen.remove(at);
        if examples.iter().any(|example| !example.sides_agree && passes(example, &chosen)) {
            chosen.insert(at, guard);
        }
    }
    (chosen.len() <= MAX_GUARDS).then_some(chosen)
}

fn integer_leaves(site: &Site) -> Vec<&Term> {
    site.pattern
        .parts()
        .into_iter()
        .filter(|part| matches!(part, Term::Variable(..) | Term::Constant(..)) && !part.ty().is_float())
        .collect()
}

/// Conditions that name no number of the site, the simplest first.
fn relations(site: &Site, right: &Term) -> Vec<Term> {
    let mut guards = Vec::new();
    for part in site.pattern.parts().into_iter().chain(right.parts()) {
        if let Term::Op(op @ (Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Cast), ty, operands) = part
            && ty.is_int()
            && operands[0].ty().is_int()
        {
            guards.push(Term::NeverWraps(*op, *ty, operands.clone()));
        }
    }
    let mut leaves = integer_leaves(site);
    leaves.retain(|leaf| leaf.ty().is_int());
    let is_zero = |term: Term| term.with_number(Op::Eq, 0);
    for &a in &leaves {
        let (zero, width) = (Term::number(a.ty(), 0), Term::Width(a.ty()));
        guards.extend([
            zero.binary(Op::Le, a),
            zero.binary(Op::Lt, a),
            a.binary(Op::Lt, &zero),
            a.binary(Op::Lt, &width),
        ]);
        if a.is_constant() {
            guards.extend([
                a.with_number(Op::Eq, 1),
                a.with_number(Op::Eq, -1),
                a.binary(Op::Eq, &width.with_number(Op::Sub, 1)),
            ]);
            guards.push(is_zero(a.binary(Op::And, &a.with_number(Op::Add, 1))));
            let others = site.pattern.parts().into_iter().map(Term::ty).filter(|ty| ty.is_int() && *ty != a.ty());
            guards.extend(others.map(|ty| a.cast(ty).with_number(Op::Eq, -1)));
        }
    }
    for (&a, &b) in leaves.iter().flat_map(|a| leaves.iter().map(move |b| (a, b))).filter(|(a, b)| a != b) {
        if a.ty() != b.ty() && !b.is_constant() {
            continue;
        }
        let b = &b.cast(a.ty());
        guards.extend([
            a.binary(Op::Le, b),
            a.binary(Op::Lt, b),
            is_zero(a.binary(Op::And, b)),
            is_zero(a.binary(Op::And, &b.not())),
        ]);
        if b.is_constant() {
            let low_bits = Term::number(a.ty(), -1).binary(Op::Shl, b).not();
            guards.extend([a.binary(Op::Shr, b), a.binary(Op::Mod, b), a.binary(Op::And, &low_bits)].map(is_zero));
        }
        if a.is_constant() && b.is_constant() {
            guards.extend([a.not().binary(Op::Shl, b), a.not().binary(Op::Shr, b)].map(is_zero));
            guards.push(a.binary(Op::Add, b).binary(Op::Lt, &Term::Width(a.ty())));
        }
    }
    guards
}

/// All that is known of each leaf at the site, as guards.
fn pins(site: &Site) -> Vec<Term> {
    let mut guards = Vec::new();
    for leaf in integer_leaves(site) {
        let (facts, ty) = (leaf.facts(&site.facts), leaf.ty());
        if let Some(constant) = facts.constant() {
            guards.push(leaf.binary(Op::Eq, &Term::Number(constant)));
            continue;
        }
        guards.extend((facts.lowest() > ty.lowest()).then(|| Term::number(ty, facts.lowest()).binary(Op::Le, leaf)));
        guards.extend((facts.highest() < ty.highest()).then(|| leaf.with_number(Op::Le, facts.highest())));
        let (zeros, _) = facts.known_bits();
        guards.extend((zeros != 0).then(|| leaf.with_number(Op::And, zeros.into()).with_number(Op::Eq, 0)));
    }
    guards
}
