//! Whether two kernels do the same, and how that is known.

use std::fmt;

use serde::Serialize;
use sylvite_ir::interp::Dispatch;
use sylvite_ir::{Error, Kernel, Op, Result};
use sylvite_passes::{Context, Features, Level, Options, Registry, Step};

use super::interface;
use super::solver::{Solver, SolverSettings};
use super::translation::{self, Oracle, Outcome};
use crate::tools::validate::{Coverage, Difference, Effort, Validator, lengthened, overlapping_pairs, with_formulas};

const WITH_FORMULAS: &str = "library functions are taken to be the compiler's approximations of them";

/// From the strongest to the weakest.
#[derive(Serialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Equivalence {
    /// For every launch and input on which the first is defined, the second is too, and leaves the same.
    Proved,
    /// The same, but only where each of these holds.
    Bounded { limits: Vec<String> },
    /// Tests found no difference. The reason says why there is no proof.
    Tested { reason: String },
    /// There is neither a proof nor a test that can be relied on.
    Unknown { reason: String },
    /// A whole dispatch shows it, or the host could not call one in place of the other.
    Different(Difference),
}

/// A verdict, and how much of the first kernel the tests behind it exercised.
#[derive(Serialize)]
pub struct Judgement {
    #[serde(flatten)]
    pub equivalence: Equivalence,
    pub tests: Coverage,
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Coverage { input_sets, accesses, accesses_run, branch_arms, branch_arms_taken } = self.tests;
        match &self.equivalence {
            Equivalence::Proved => write!(f, "equivalent: proved for every input"),
            Equivalence::Bounded { limits } => {
                write!(f, "equivalent within bounds: for every input, provided that {}", limits.join(", and "))
            }
            Equivalence::Tested { reason } => {
                write!(f, "no difference found: tested on {input_sets} sets of inputs")?;
                if accesses_run < accesses || branch_arms_taken < branch_arms {
                    write!(f, ", which run {accesses_run} of {accesses} accesses")?;
                    write!(f, " and {branch_arms_taken} of {branch_arms} arms of branches")?;
                }
                write!(f, "; there is no proof, because {reason}")
            }
            Equivalence::Unknown { reason } => write!(f, "unknown: {reason}"),
            Equivalence::Different(difference) => write!(f, "different: {}", difference.error),
        }
    }
}

/// Compares kernels by testing and, if it has a solver, by proof.
pub struct Judge<'s> {
    oracle: Option<Oracle<'s>>,
    /// The most iterations to unroll of a loop whose count is not a constant.
    bound: u32,
    may_alias: bool,
}

impl<'s> Judge<'s> {
    pub fn new(solver: Option<&'s SolverSettings>, bound: u32, may_alias: bool) -> Judge<'s> {
        Judge { oracle: solver.map(|settings| Oracle::new(Solver::new(settings))), bound, may_alias }
    }

    pub fn validator(&self, kernel: &Kernel) -> Validator {
        Validator::with_effort(kernel, Effort::Everything { may_alias: self.may_alias })
    }

    /// Compares `b` with `a` wherever that is defined. `validator` is `a`'s. Fails only if the solver does.
    pub fn compare(&mut self, a: &Kernel, b: &Kernel, validator: &Validator) -> Result<Judgement> {
        let equivalence = self.equivalence(a, b, validator)?;
        Ok(Judgement { equivalence, tests: validator.coverage() })
    }

    /// Judges one pass. `validator` is that of the kernel that the first pass was given.
    pub fn check_step(&mut self, step: &Step, validator: &Validator) -> Result<Judgement> {
        let culprit = format!("pass `{}`", step.pass.name());
        let equivalence = match validator.difference_made_by(step) {
            Some(difference) => Equivalence::Different(difference),
            None if step.pass.contract().approximates.is_empty() || self.oracle.is_none() => {
                self.prove(step.before, step.after, validator, &culprit)?
            }
            None => {
                let model = with_formulas(step.before, step.pass)?;
                self.prove(&model, step.after, validator, &culprit)?.provided(WITH_FORMULAS)
            }
        };
        Ok(Judgement { equivalence, tests: validator.coverage() })
    }

    /// Whether the prover alone, with no test before it, finds two kernels equivalent without any limit.
    pub fn proves_outright(&mut self, a: &Kernel, b: &Kernel) -> Result<bool> {
        let Some(oracle) = &mut self.oracle else { return Ok(false) };
        Ok(matches!(translation::prove(a, b, self.bound, false, oracle)?, Outcome::Holds(limits) if limits.is_empty()))
    }

    fn equivalence(&mut self, a: &Kernel, b: &Kernel, validator: &Validator) -> Result<Equivalence> {
        let unlaunchable =
            |why: String| Ok(Equivalence::Different(Difference { error: Error::new(why), inputs: None }));
        if let Some(mismatch) = interface::mismatch(a, b) {
            return unlaunchable(mismatch);
        }
        let mut launch_is_proved = true;
        for (kernels, mismatch) in interface::differing_formulas(a, b) {
            let Some([ours, theirs]) = kernels else { return unlaunchable(mismatch) };
            match self.equivalence(&ours, &theirs, &self.validator(&ours))? {
                Equivalence::Different(_) | Equivalence::Unknown { .. } => return unlaunchable(mismatch),
                verdict => launch_is_proved &= matches!(verdict, Equivalence::Proved),
            }
        }
        let approximated = approximated_like(a, b).map(|model| (self.validator(&model), model));
        let fits = |(validator, model): &(Validator, Kernel)| {
            validator.input_sets() > 0 && self.test(model, b, validator).is_none()
        };
        let equivalence = match approximated.filter(fits) {
            Some((validator, model)) => match self.prove(&model, b, &validator, "B")? {
                Equivalence::Tested { reason } => {
                    Equivalence::Tested { reason: format!("{reason}, and {WITH_FORMULAS}") }
                }
                verdict => verdict.provided(WITH_FORMULAS),
            },
            None => match self.test(a, b, validator) {
                Some(difference) => Equivalence::Different(difference),
                None => self.prove(a, b, validator, "B")?,
            },
        };
        Ok(if launch_is_proved { equivalence } else { equivalence.provided("their formulas give the same launch") })
    }

    /// Tries `a`'s inputs, and then `b`'s, which reach the cases that only `b` tells apart.
    fn test(&self, a: &Kernel, b: &Kernel, validator: &Validator) -> Option<Difference> {
        validator.difference_from(b, "B").or_else(|| {
            let for_b = (a != b).then(|| self.validator(b))?;
            first_difference(a, b, for_b.inputs().filter_map(|inputs| lengthened(a, inputs.clone())), "B")
        })
    }

    /// The verdict on two kernels in which tests have found no difference.
    fn prove(&mut self, a: &Kernel, b: &Kernel, validator: &Validator, culprit: &str) -> Result<Equivalence> {
        let outcome = match &mut self.oracle {
            Some(oracle) => translation::prove(a, b, self.bound, true, oracle)?,
            None => Outcome::Open { suspects: Vec::new(), reason: "none was asked for".into(), has_model: false },
        };
        match outcome {
            Outcome::Holds(mut limits) => {
                if self.may_alias && !overlapping_pairs(a).is_empty() {
                    limits.push("no buffer that is written overlaps another".into());
                }
                if !validator.has_seen_it_defined() {
                    limits.push("the first kernel is defined on it, though no such input was found".into());
                }
                Ok(if limits.is_empty() { Equivalence::Proved } else { Equivalence::Bounded { limits } })
            }
            Outcome::Open { suspects, reason, has_model } => Ok(match first_difference(a, b, suspects, culprit) {
                Some(difference) => Equivalence::Different(difference),
                None if validator.input_sets() == 0 => Equivalence::Unknown {
                    reason: format!("found no inputs to test on; there is no proof, because {reason}"),
                },
                None if has_model => Equivalence::Unknown { reason },
                None => Equivalence::Tested { reason },
            }),
        }
    }
}

impl Equivalence {
    fn provided(self, limit: &str) -> Equivalence {
        match self {
            Equivalence::Proved => Equivalence::Bounded { limits: vec![limit.into()] },
            Equivalence::Bounded { limits } => Equivalence::Bounded { limits: [limits, vec![limit.into()]].concat() },
            weaker => weaker,
        }
    }
}

/// Interprets both kernels on each of these launches on which `a` is defined.
fn first_difference(
    a: &Kernel,
    b: &Kernel,
    launches: impl IntoIterator<Item = Dispatch>,
    culprit: &str,
) -> Option<Difference> {
    launches.into_iter().find_map(|inputs| Validator::on(a, inputs).ok()?.difference_from(b, culprit))
}

/// `reference` with the compiler's own formulas in place of the library functions that `other` no longer calls.
fn approximated_like(reference: &Kernel, other: &Kernel) -> Option<Kernel> {
    let (ours, theirs) = (library_calls(reference), library_calls(other));
    if ours.iter().all(|call| theirs.contains(call)) {
        return None;
    }
    let (registry, options) = (Registry::default(), Options::default());
    let (mut kernel, mut approximated) = (reference.clone(), None);
    for pass in registry.standard(Level::O0).passes() {
        let approximates = pass.contract().approximates;
        if !(approximates & Features::of(other)).is_empty() {
            continue;
        }
        let has_work = !(approximates & Features::of(&kernel)).is_empty();
        let alone = registry.pipeline([pass.name()]).ok()?;
        // A pass that refuses the kernel on this target is not one that the formulas need.
        if let Ok(lowered) = alone.run(kernel.clone(), &mut Context::new(&options), |_| Ok(())) {
            kernel = lowered;
            if has_work {
                approximated = Some(kernel.clone());
            }
        }
    }
    approximated
}

fn library_calls(kernel: &Kernel) -> Vec<Op> {
    let ops = kernel.values().filter_map(|value| kernel.op(value)).map(|(op, _)| op);
    ops.filter(|op| op.is_approximate()).collect()
}
