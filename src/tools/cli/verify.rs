//! `--verify-each` and `--prove-each`: holding every pass to the kernel that it was given.

use std::path::PathBuf;

use sylvite_ir::{Error, Result};
use sylvite_passes::{Options, Step};

use super::failure::{Failure, Source};
use super::output::Outputs;
use super::verdicts::{Entry, VerdictArgs};
use crate::tools::prove::{Equivalence, Judge, SolverSettings};
use crate::tools::validate::Validator;

#[derive(clap::Args)]
#[command(next_help_heading = "Verdicts")]
pub struct Verify {
    /// Verify and interpret the IR after every pass, and name the first that changes its behaviour
    #[arg(long)]
    verify_each: bool,
    /// Also try to prove each pass right, with a solver, and print the verdicts to standard error
    #[arg(long)]
    prove_each: bool,
    #[command(flatten)]
    verdicts: VerdictArgs,
}

/// The checks on one kernel's passes so far.
pub struct Verifier<'v> {
    args: &'v VerdictArgs,
    judge: Judge<'v>,
    validator: Option<Validator>,
    entries: Vec<Entry>,
    case_files: Vec<(PathBuf, String)>,
}

impl Verify {
    fn proves(&self) -> bool {
        self.prove_each || self.verdicts.require_proof.is_some()
    }

    fn is_wanted(&self) -> bool {
        self.verify_each || self.proves() || self.verdicts.verdicts.is_some() || self.verdicts.save_case.is_some()
    }

    pub fn solver(&self) -> Result<Option<SolverSettings>, Failure> {
        self.proves().then(|| self.verdicts.solver.settings()).transpose()
    }

    /// `None` if no check is asked for.
    pub fn verifier<'v>(&'v self, solver: Option<&'v SolverSettings>, options: &Options) -> Option<Verifier<'v>> {
        self.is_wanted().then(|| Verifier {
            args: &self.verdicts,
            judge: Judge::new(solver, self.verdicts.unroll_bound, options.may_alias),
            validator: None,
            entries: Vec::new(),
            case_files: Vec::new(),
        })
    }

    /// Shows what was found, and adds the files that were asked for to `outputs`.
    pub fn finish(
        &self,
        verifiers: Vec<Verifier>,
        source: &Source,
        warn: impl Fn(Failure),
        outputs: &mut Outputs,
    ) -> Result<(), Failure> {
        let (mut entries, mut case_files) = (Vec::new(), Vec::new());
        for verifier in verifiers {
            if let Some(caveat) = verifier.validator.as_ref().and_then(Validator::caveat) {
                warn(source.warning(caveat));
            }
            entries.extend(verifier.entries);
            case_files.extend(verifier.case_files);
        }
        for Entry { kernel, pass, judgement } in entries.iter().filter(|_| self.proves()) {
            if !matches!(judgement.equivalence, Equivalence::Different(_)) {
                anstream::eprintln!("{}, {}: {judgement}", kernel.escape_debug(), pass.unwrap_or_default());
            }
        }
        self.verdicts.add_outputs(&entries, case_files, outputs)
    }
}

impl Verifier<'_> {
    pub fn check(&mut self, step: &Step) -> Result<()> {
        let validator = self.validator.get_or_insert_with(|| self.judge.validator(step.before));
        if !step.changed() {
            return Ok(());
        }
        let judgement = self.judge.check_step(step, validator)?;
        let (kernel, pass) = (step.before.name.clone(), step.pass.name());
        let outcome = match &judgement.equivalence {
            Equivalence::Different(difference) => Err(difference.error.clone()),
            verdict if self.args.is_strong_enough(verdict) => Ok(()),
            _ => {
                let message =
                    format!("pass `{pass}` has less of a proof on kernel `{kernel}` than --require-proof asks for");
                Err(Error::new(message).at(step.before.span).with_help(judgement.to_string()))
            }
        };
        self.case_files.extend(self.args.case_files([step.before, step.after], &judgement.equivalence));
        self.entries.push(Entry { kernel, pass: Some(pass), judgement });
        outcome
    }
}
