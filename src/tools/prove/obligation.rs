//! One thing to prove.

use sylvite_ir::Result;

use super::decide::{Verdict, decide};
use super::formula::Claim;
use super::solver::Solver;

type Check = Box<dyn Fn(&mut Solver) -> Result<Verdict> + Send + Sync>;

pub struct Obligation {
    /// The rule, the pass, or the operation.
    pub subject: String,
    /// The types, or whatever else tells it from the subject's other obligations.
    pub case: String,
    check: Check,
}

impl Obligation {
    pub fn new(
        subject: &str,
        case: String,
        check: impl Fn(&mut Solver) -> Result<Verdict> + Send + Sync + 'static,
    ) -> Self {
        Obligation { subject: subject.into(), case, check: Box::new(check) }
    }

    pub fn to_decide(subject: &str, case: String, claim: Claim) -> Obligation {
        Obligation::new(subject, case, move |solver| decide(&claim, solver))
    }

    /// Fails only if the solver does.
    pub fn check(&self, solver: &mut Solver) -> Result<Verdict> {
        (self.check)(solver)
    }
}
