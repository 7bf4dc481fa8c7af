//! The facts that the analysis gives for a result hold of every result that operands with given facts can have.
//!
//! The transfer functions are Rust, which a solver cannot read. So the operands' facts are seeded samples: many are
//! tried at a few of their members, and a few are proved for all of them.

use sylvite_ir::{Const, Op, Result, Scalar, eval};
use sylvite_passes::analysis::Facts;

use super::signatures::{Signature, operand_name};
use crate::tools::fuzz::Dice;
use crate::tools::prove::decide::{Verdict, decide};
use crate::tools::prove::formula::{Claim, NodeId, fits, may_wrap};
use crate::tools::prove::membership::{self, View};
use crate::tools::prove::obligation::Obligation;
use crate::tools::prove::solver::Solver;

const SAMPLES_TRIED: usize = 2000;
const SAMPLES_PROVED: usize = 2;
/// The lists of operands that a sample is tried at, besides the one that its facts were made around.
const OTHER_MEMBERS: usize = 4;

/// A part of the analysis.
#[derive(Clone, Copy)]
enum Function {
    After(Signature),
    NeverWraps(Signature),
    Join(Scalar),
    Meet(Scalar),
}

pub fn all() -> Vec<Obligation> {
    let mut functions = Vec::new();
    for signature in Signature::all() {
        if signature.has_floats() || !says_something(signature) {
            continue;
        }
        functions.push(Function::After(signature));
        if may_wrap(signature.op) {
            functions.push(Function::NeverWraps(signature));
        }
    }
    for &ty in Scalar::INTEGERS {
        functions.extend([Function::Join(ty), Function::Meet(ty)]);
    }
    let mut obligations: Vec<Obligation> = functions.into_iter().map(Function::obligation).collect();
    obligations.sort_by(|a, b| a.subject.cmp(&b.subject));
    obligations
}

/// Whether the analysis does more for this operation than fold constants.
fn says_something(signature: Signature) -> bool {
    let function = Function::After(signature);
    let dice = Dice::new(&[], 0);
    (0..100).any(|_| function.is_worth_proving(&function.sample(&dice)))
}

/// Facts for each operand, and some lists of operands that agree with them.
struct Sample {
    facts: Vec<Facts>,
    members: Vec<Vec<Const>>,
}

/// Facts that hold of `member`, of all sorts and strengths.
fn facts_around(dice: &Dice, member: Const) -> Facts {
    let (ty, number) = (member.ty(), member.as_int());
    let mut facts = Facts::unknown(ty);
    if dice.one_in(4) {
        return Facts::exactly(member);
    }
    if !dice.one_in(4) {
        let reach = || dice.constant(ty).as_int().abs();
        facts = facts.between(number - reach(), number + reach());
    }
    if dice.one_in(3) {
        let known = dice.pick(&[1, 7, 0xf0, 0x155]) << dice.below(ty.bits());
        facts = facts.with_bits(!member.bits() & known, member.bits() & known);
    }
    if dice.one_in(2) { facts.congruent(dice.pick(&[2, 3, 4, 5, 6, 8, 12, 16, 100]), number) } else { facts }
}

impl Function {
    fn obligation(self) -> Obligation {
        let (subject, case) = match self {
            Function::After(signature) => ("after", signature.to_string()),
            Function::NeverWraps(signature) => ("never_wraps", signature.to_string()),
            Function::Join(ty) => ("join", ty.to_string()),
            Function::Meet(ty) => ("meet", ty.to_string()),
        };
        Obligation::new(subject, case, move |solver| self.check(solver))
    }

    fn check(self, solver: &mut Solver) -> Result<Verdict> {
        let dice = Dice::new(&[], 1);
        let samples: Vec<Sample> = (0..SAMPLES_TRIED).map(|_| self.sample(&dice)).collect();
        // A sample that fails at a member goes through `decide` too, which puts the counterexample into words.
        let failing = samples.iter().find(|sample| !self.holds_of_members(sample));
        let to_prove = samples.iter().filter(|sample| self.is_worth_proving(sample)).take(SAMPLES_PROVED);

        let mut worst = Verdict::Proved;
        for sample in failing.into_iter().chain(to_prove) {
            let result = self.result(&sample.facts);
            for view in View::ALL.into_iter().filter(|view| view.describe(result).is_some()) {
                let verdict = decide(&self.claim(sample, result, view), solver)?;
                if let Verdict::False(counterexample) = verdict {
                    let given: Vec<String> = sample.facts.iter().copied().map(membership::describe).collect();
                    let given = given.join("] and [");
                    return Ok(Verdict::False(format!("{counterexample}; the facts given were [{given}]")));
                }
                worst = worst.min(verdict);
            }
        }
        Ok(worst)
    }

    /// Whether the analysis says something of the result, other than by folding constants.
    fn is_worth_proving(self, sample: &Sample) -> bool {
        let result = self.result(&sample.facts);
        let has_unknown_operand = sample.facts.iter().any(|facts| facts.constant().is_none());
        has_unknown_operand && result != Facts::unknown(result.ty())
    }

    fn sample(self, dice: &Dice) -> Sample {
        let first: Vec<Const> = match self {
            Function::After(signature) | Function::NeverWraps(signature) => {
                signature.operands.iter().map(|&ty| dice.constant(ty)).collect()
            }
            Function::Join(ty) => vec![dice.constant(ty), dice.constant(ty), dice.constant(Scalar::Bool)],
            Function::Meet(ty) => vec![dice.constant(ty); 2],
        };
        let facts: Vec<Facts> = first.iter().map(|&member| facts_around(dice, member)).collect();
        let mut members = Vec::new();
        for _ in 0..OTHER_MEMBERS {
            let mut operands = Vec::new();
            for (facts, &known_member) in facts.iter().zip(&first) {
                let number = dice.pick(&[facts.lowest(), facts.highest(), dice.constant(facts.ty()).as_int()]);
                operands.push(if facts.allows(number) { Const::int(facts.ty(), number) } else { known_member });
            }
            members.push(operands);
        }
        members.push(first);
        Sample { facts, members }
    }

    /// What the analysis says of the value that [`Function::value`] gives.
    fn result(self, facts: &[Facts]) -> Facts {
        match self {
            Function::After(signature) => Facts::after(signature.op, signature.result, facts),
            Function::NeverWraps(signature) if Facts::never_wraps(signature.op, signature.result, facts) => {
                Facts::exactly(true.into())
            }
            Function::NeverWraps(_) => Facts::unknown(Scalar::Bool),
            Function::Join(_) => facts[0].join(facts[1]),
            Function::Meet(_) => facts[0].meet(facts[1]),
        }
    }

    fn value(self, claim: &mut Claim, operands: &[NodeId]) -> NodeId {
        match self {
            Function::After(signature) => claim.op(signature.op, signature.result, operands),
            Function::NeverWraps(signature) => claim.never_wraps(signature.op, signature.result, operands),
            Function::Join(ty) => claim.op(Op::Select, ty, &[operands[2], operands[0], operands[1]]),
            Function::Meet(_) => {
                let is_in_both = claim.same(operands[0], operands[1]);
                claim.assumptions.push(is_in_both);
                operands[0]
            }
        }
    }

    /// The same as deciding the claims at the members, without the cost of building them.
    fn holds_of_members(self, sample: &Sample) -> bool {
        let result = self.result(&sample.facts);
        sample.members.iter().all(|member| match self {
            Function::After(signature) => result.allows(eval::apply(signature.op, signature.result, member).as_int()),
            Function::NeverWraps(signature) => result.allows(fits(signature.op, signature.result, member).into()),
            Function::Join(_) => result.allows(member[usize::from(member[2].bits() == 0)].as_int()),
            Function::Meet(_) => member[0] != member[1] || result.allows(member[0].as_int()),
        })
    }

    fn claim(self, sample: &Sample, result: Facts, view: View) -> Claim {
        let mut claim = Claim { hints: sample.members.clone(), ..Claim::default() };
        let mut operands = Vec::new();
        for (position, &facts) in sample.facts.iter().enumerate() {
            let variable = claim.variable(operand_name(position).as_str(), facts.ty());
            membership::assume(&mut claim, variable, facts);
            operands.push(facts.constant().map_or(variable, |constant| claim.constant(constant)));
        }
        let value = self.value(&mut claim, &operands);
        let sides = [view.holds(&mut claim, value, result), claim.constant(true.into())];
        let said = view.describe(result).unwrap_or_default();
        claim.require([format!("\"the result is {said}\"").as_str(), "the analysis says it"], sides);
        claim
    }
}
