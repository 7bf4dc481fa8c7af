//! The facts that the analysis gives for a result hold of every result that operands with given facts can have.
//!
//! The transfer functions are Rust, which a solver cannot read. So the operands' facts are seeded samples: many are
//! tried at a few of their members, and a few are proved for all of them.

use sylvite_ir::{Const, Op, Result, Scalar, eval};
use sylvite_passes::analysis::Facts;

use super::signatures::{Signature, operand_name};
use crate::tools::fuzz::Dice;
use crate::tools::prove::decide::{Verdict, decide};
use crate::tools::prove::formula::{Claim, NodeId, fits};
use crate::tools::prove::membership::{self, View};
use crate::tools::prove::obligation::Obligation;
use crate::tools::prove::solver::Solver;

const SAMPLES_TRIED: usize = 2000;
const SAMPLES_PROVED: usize = 2;

/// A part of the analysis.
#[derive(Clone, Copy)]
enum Function {
    After(Signature),
    NeverWraps(Signature),
    Join(Scalar),
    Meet(Scalar),
}

pub fn all() -> Vec<Obligation> {
    let on_integers = Signature::all().into_iter().filter(|signature| !signature.has_floats());
    let known = on_integers.filter(|&signature| says_something(signature));
    let functions = known.flat_map(|signature| {
        let may_wrap = matches!(signature.op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Cast);
        [Some(Function::After(signature)), may_wrap.then_some(Function::NeverWraps(signature))]
    });
    let on_sets = Scalar::INTEGERS.iter().flat_map(|&ty| [Function::Join(ty), Function::Meet(ty)]);
    let obligations = functions.flatten().chain(on_sets).map(|function| {
        let (subject, case) = match function {
            Function::After(signature) => ("after", signature.to_string()),
            Function::NeverWraps(signature) => ("never_wraps", signature.to_string()),
            Function::Join(ty) => ("join", ty.to_string()),
            Function::Meet(ty) => ("meet", ty.to_string()),
        };
        Obligation::new(subject, case, move |solver| function.check(solver))
    });
    let mut obligations: Vec<_> = obligations.collect();
    obligations.sort_by(|a, b| a.subject.cmp(&b.subject));
    obligations
}

/// Whether the analysis does more for this operation than fold constants.
fn says_something(signature: Signature) -> bool {
    let (dice, function) = (Dice::new(&[], 0), Function::After(signature));
    let mut samples = std::iter::repeat_with(|| function.sample(&dice)).take(100);
    samples.any(|sample| sample.is_open() && function.result(&sample.facts) != Facts::unknown(signature.result))
}

/// Facts for each operand, and some lists of operands that agree with them.
struct Sample {
    facts: Vec<Facts>,
    members: Vec<Vec<Const>>,
}

impl Sample {
    fn is_open(&self) -> bool {
        self.facts.iter().any(|facts| facts.constant().is_none())
    }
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
    fn check(self, solver: &mut Solver) -> Result<Verdict> {
        let dice = Dice::new(&[], 1);
        let samples: Vec<Sample> = std::iter::repeat_with(|| self.sample(&dice)).take(SAMPLES_TRIED).collect();
        let suspect = samples.iter().find(|sample| !self.holds_of_members(sample));
        let is_telling = |sample: &&Sample| {
            let result = self.result(&sample.facts);
            sample.is_open() && result != Facts::unknown(result.ty())
        };
        let mut verdict = Verdict::Proved;
        for sample in suspect.into_iter().chain(samples.iter().filter(is_telling).take(SAMPLES_PROVED)) {
            let result = self.result(&sample.facts);
            for view in View::ALL.into_iter().filter(|view| view.describe(result).is_some()) {
                verdict = verdict.min(decide(&self.claim(sample, result, view), solver)?);
                if let Verdict::False(counterexample) = verdict {
                    let given: Vec<String> = sample.facts.iter().map(|&facts| membership::describe(facts)).collect();
                    return Ok(Verdict::False(format!(
                        "{counterexample}; the facts given were [{}]",
                        given.join("] and [")
                    )));
                }
            }
        }
        Ok(verdict)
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
        let other = |(facts, &member): (&Facts, &Const)| {
            let number = dice.pick(&[facts.lowest(), facts.highest(), dice.constant(facts.ty()).as_int()]);
            if facts.allows(number) { Const::int(facts.ty(), number) } else { member }
        };
        let others = (0..4).map(|_| facts.iter().zip(&first).map(other).collect());
        let members = others.chain([first.clone()]).collect();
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
        let operand = |(position, &facts): (usize, &Facts)| {
            let variable = claim.variable(operand_name(position).as_str(), facts.ty());
            membership::assume(&mut claim, variable, facts);
            facts.constant().map_or(variable, |constant| claim.constant(constant))
        };
        let operands: Vec<NodeId> = sample.facts.iter().enumerate().map(operand).collect();
        let value = self.value(&mut claim, &operands);
        let sides = [view.holds(&mut claim, value, result), claim.constant(true.into())];
        let said = view.describe(result).unwrap_or_default();
        claim.require([format!("\"the result is {said}\"").as_str(), "the analysis says it"], sides);
        claim
    }
}
