//! Cutting small expressions out of kernels.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sylvite_ir::{Const, Kernel, Op, Value, ValueMap};
use sylvite_passes::analysis::Facts;

use super::term::Term;
use crate::tools::fuzz::Dice;

const MAX_OPERATIONS: usize = 3;
const MAX_VARIABLES: usize = 4;
const MAX_LEAVES: usize = 6;
/// Of the sites that have one pattern, this many are searched in a round.
const SITES_PER_PATTERN: usize = 8;

/// An expression, and what is known of its leaves where it occurs.
pub struct Site {
    pub pattern: Term,
    /// For each variable and constant of the pattern.
    pub facts: Vec<Facts>,
    /// The kernels in which it occurs.
    pub kernels: Vec<usize>,
    occurrences: usize,
}

impl Site {
    /// The same for sites that differ only in where they occur.
    pub fn key(&self) -> String {
        format!("{:?} {:?}", self.pattern, self.facts)
    }

    /// Values that the leaves can have here.
    pub fn sample(&self, dice: &Dice) -> Option<Vec<Const>> {
        self.facts.iter().map(|&facts| member(facts, dice)).collect()
    }
}

/// A value with these facts, often one at an end of their interval.
fn member(facts: Facts, dice: &Dice) -> Option<Const> {
    const ATTEMPTS: usize = 64;
    let (ty, (zeros, ones), (modulus, remainder)) = (facts.ty(), facts.known_bits(), facts.congruence());
    if facts.constant().is_some() || ty.is_float() {
        return facts.constant().or_else(|| Some(dice.constant(ty)));
    }
    let draw = |_| {
        let noise = i128::from(dice.below(u32::MAX)) << 32 | i128::from(dice.below(u32::MAX));
        let number = match dice.below(8) {
            0 => facts.lowest(),
            1 => facts.highest(),
            2..=4 => dice.constant(ty).as_int(),
            _ => facts.lowest() + noise % (facts.highest() - facts.lowest() + 1),
        };
        let aligned = number - (number - remainder).rem_euclid(modulus.max(1).into());
        Const::from_bits(ty, aligned as u64 & !zeros | ones)
    };
    (0..ATTEMPTS).map(draw).find(|value| facts.allows(value.as_int()))
}

/// The distinct sites of some numbered kernels: the smallest first, and among those the commonest.
pub fn sites<'k>(kernels: impl Iterator<Item = (usize, &'k Kernel)>) -> Vec<Site> {
    let mut by_pattern = IndexMap::<Term, Vec<Site>, FxBuildHasher>::default();
    for (number, kernel) in kernels {
        let facts = Facts::of(kernel);
        for root in kernel.values().filter(|&value| is_arithmetic(kernel, value)) {
            for inside in cuts(kernel, root) {
                let Some(found) = site(kernel, &facts, &inside) else { continue };
                let alike = by_pattern.entry(found.pattern.clone()).or_default();
                let known = alike.iter().position(|site| site.facts == found.facts);
                if known.is_none() && alike.len() < 8 * SITES_PER_PATTERN {
                    alike.push(found);
                }
                let position = known.unwrap_or(alike.len() - 1);
                let site = &mut alike[position];
                site.occurrences += 1;
                if site.kernels.last() != Some(&number) {
                    site.kernels.push(number);
                }
            }
        }
    }
    let mut sites = Vec::new();
    for mut alike in by_pattern.into_values() {
        alike.sort_by_key(|site| std::cmp::Reverse(site.occurrences));
        // A single operation is searched at once, and is needless only by its facts.
        let is_single = alike[0].pattern.operands().iter().all(|operand| operand.operands().is_empty());
        sites.extend(alike.into_iter().take(if is_single { usize::MAX } else { SITES_PER_PATTERN }));
    }
    let size = |site: &Site| site.pattern.parts().iter().filter(|part| !part.operands().is_empty()).count();
    sites.sort_by_cached_key(|site| (size(site), std::cmp::Reverse(site.occurrences)));
    sites
}

/// Arithmetic on floats has almost no exact identities, so only their conversions and choices are taken.
fn is_arithmetic(kernel: &Kernel, value: Value) -> bool {
    let Some((op, operands)) = kernel.op(value) else { return false };
    let has_floats = kernel.ty(value).scalar.is_float() || kernel.ty(operands[0]).scalar.is_float();
    let only_moves =
        matches!(op, Op::Cast | Op::Reinterpret | Op::Select | Op::LowWord | Op::HighWord | Op::DoubleFromWords);
    op.is_lanewise() && !kernel.ty(value).is_vector() && (only_moves || !has_floats)
}

/// The connected sets of operations that end in `root`, which comes first in each.
fn cuts(kernel: &Kernel, root: Value) -> Vec<Vec<Value>> {
    let mut cuts = vec![vec![root]];
    let mut next = 0;
    while let Some(cut) = cuts.get(next).filter(|cut| cut.len() < MAX_OPERATIONS).cloned() {
        for &operand in cut.iter().flat_map(|&value| kernel[value].operands()) {
            let mut larger = [&cut[..], &[operand]].concat();
            larger[1..].sort_unstable();
            if is_arithmetic(kernel, operand) && !cut.contains(&operand) && !cuts.contains(&larger) {
                cuts.push(larger);
            }
        }
        next += 1;
    }
    cuts
}

fn site(kernel: &Kernel, facts: &ValueMap<Facts>, inside: &[Value]) -> Option<Site> {
    let mut leaves = Vec::new();
    let pattern = pattern(kernel, inside[0], inside, &mut leaves);
    let variables = leaves.iter().filter(|&&leaf| kernel.constant(leaf).is_none()).count();
    let facts = leaves.iter().map(|&leaf| facts[leaf]).collect();
    let is_small = (1..=MAX_VARIABLES).contains(&variables) && leaves.len() <= MAX_LEAVES;
    is_small.then_some(Site { pattern, facts, kernels: Vec::new(), occurrences: 0 })
}

fn pattern(kernel: &Kernel, value: Value, inside: &[Value], leaves: &mut Vec<Value>) -> Term {
    let ty = kernel.ty(value).scalar;
    if let Some((op, operands)) = kernel.op(value).filter(|_| inside.contains(&value)) {
        return Term::Op(op, ty, operands.iter().map(|&operand| pattern(kernel, operand, inside, leaves)).collect());
    }
    // What holds for zero seldom holds for other constants.
    if let Some(zero) = kernel.constant(value).filter(|constant| constant.bits() == 0 && ty.is_int()) {
        return Term::Number(zero);
    }
    let position = leaves.iter().position(|&leaf| leaf == value).unwrap_or_else(|| {
        leaves.push(value);
        leaves.len() - 1
    });
    if kernel.constant(value).is_some() { Term::Constant(position, ty) } else { Term::Variable(position, ty) }
}
