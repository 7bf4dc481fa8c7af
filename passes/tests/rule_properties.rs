//! Each rule, at each of its types, on the interpreter's arithmetic.

use quickcheck::Gen;
use sylvite_ir::{Const, Scalar};
use sylvite_passes::analysis::Facts;
use sylvite_passes::rules::{Instance, Rule, RuleSet};

/// Cases that must get past the guards of each instance, and how many may be drawn to find them.
const WANTED: usize = 40;
const ATTEMPTS: usize = 100_000;

/// Mostly the small numbers, masks and extremes that guards ask for.
fn draw(random: &mut Gen, ty: Scalar) -> Const {
    let any: u64 = (0..8).fold(0, |bits, _| bits << 8 | u64::from(<u8 as quickcheck::Arbitrary>::arbitrary(random)));
    let place = (any >> 32) as u32 % ty.bits();
    let bit = 1u64 << place;
    let choices = [0, 1, any % 8, any % 8, place.into(), !(any % 4), bit, bit - 1, !(bit - 1), any & (bit - 1), any];
    Const::from_bits(ty, *random.choose(&choices).unwrap())
}

/// How many cases got past the guards, or one for which the sides differ.
fn check(instance: Instance, random: &mut Gen) -> Result<usize, String> {
    let cases = (0..ATTEMPTS).map(|_| instance.variables().map(|(_, ty)| draw(random, ty)).collect::<Vec<_>>());
    let mut allowed = cases.filter(|case| instance.is_allowed_by(|at| Facts::exactly(case[at]))).take(WANTED);
    allowed.try_fold(0, |count, case| match instance.sides(&mut |at: usize| Facts::exactly(case[at])) {
        [left, right] if left.constant().is_some() && left == right => Ok(count + 1),
        _ => Err(format!("{instance} is false at {case:?}")),
    })
}

#[test]
fn every_rule_holds() {
    let random = &mut Gen::from_size_and_seed(256, 1);
    let rules = RuleSet::default();
    let checked = rules.iter().flat_map(Rule::instances).map(|instance| match check(instance, random) {
        Ok(0) => Err(format!("no case satisfies the guards of {instance}")),
        other => other,
    });
    assert_eq!(checked.filter_map(Result::err).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_rule_that_forgets_wrapping_fails() {
    let rules = Rule::parse_all("rules 1 rule wrong for T in int (div (mul ?x 2) 2) => ?x").unwrap();
    assert!(rules[0].instances().all(|instance| check(instance, &mut Gen::from_size_and_seed(256, 1)).is_err()));
}
