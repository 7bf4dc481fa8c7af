//! `sylvite equiv`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use sylvite_ir::{Error, Kernel};

use super::failure::{Failure, Source};
use super::input::Input;
use super::output::{self, Outputs};
use super::verdicts::{Entry, VerdictArgs};
use crate::tools::prove::{Equivalence, Judge};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite equiv before.syl after.syl
  sylvite equiv before.syl after.syl --require-proof --verdicts verdicts.json --save-case cases
  sylvite opt kernel.syl | sylvite equiv kernel.syl - --no-proof

Files of several kernels are compared name by name.
The exit status is 0 only if each pair was proved equivalent, or was tested and no difference found.")]
pub struct Equiv {
    /// The kernel that says what is right; `-` is standard input
    a: PathBuf,
    /// The kernel that must do the same wherever A is defined
    b: PathBuf,
    /// Only test, which needs no solver
    #[arg(long, conflicts_with = "require_proof")]
    no_proof: bool,
    /// Also test with buffer arguments that overlap
    #[arg(long)]
    may_alias: bool,
    #[command(flatten)]
    verdicts: VerdictArgs,
}

impl Equiv {
    pub fn run(&self) -> Result<ExitCode, Failure> {
        let settings = self.verdicts.solver.settings()?;
        let mut judge = Judge::new((!self.no_proof).then_some(&settings), self.verdicts.unroll_bound, self.may_alias);
        let a = KernelFile::read(&self.a)?;
        let b = KernelFile::read(&self.b)?;
        let (mut entries, mut cases, mut all_agree) = (Vec::new(), Vec::new(), true);
        for (reference, other) in pairs(&a, &b)? {
            let validator = judge.validator(reference);
            let judgement = judge.compare(reference, other, &validator)?;
            let equivalence = &judgement.equivalence;
            if let (Equivalence::Tested { .. } | Equivalence::Unknown { .. }, Some(caveat)) =
                (equivalence, validator.caveat())
            {
                a.source.warning(caveat).show();
            }
            if self.verdicts.verdicts.as_deref() != Some(Path::new("-")) {
                output::print(format!("{}: {judgement}\n", reference.name))?;
            }
            let is_in_doubt = matches!(equivalence, Equivalence::Unknown { .. } | Equivalence::Different(_));
            if !is_in_doubt && !self.verdicts.is_strong_enough(equivalence) {
                Failure::new(format!("`{}` has less of a proof than --require-proof asks for", reference.name)).show();
            }
            all_agree &= !is_in_doubt && self.verdicts.is_strong_enough(equivalence);
            cases.extend(self.verdicts.case_files([reference, other], equivalence));
            entries.push(Entry { kernel: reference.name.clone(), pass: None, judgement });
        }
        let mut outputs = Outputs::sparing([&self.a, &self.b]);
        self.verdicts.add_outputs(&entries, cases, &mut outputs)?;
        outputs.write()?;
        Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// A file of verified kernels.
struct KernelFile {
    source: Source,
    kernels: Vec<Kernel>,
}

impl KernelFile {
    fn read(path: &Path) -> Result<KernelFile, Failure> {
        let (source, kernels) = Input::at(path).read()?;
        for kernel in &kernels {
            kernel.verify().map_err(|error| source.error(error))?;
        }
        Ok(KernelFile { source, kernels })
    }

    /// The kernel of `other` that has the same name as one of this file's.
    fn partner<'k>(&self, kernel: &Kernel, other: &'k KernelFile) -> Result<&'k Kernel, Failure> {
        if let Some(partner) = other.kernels.iter().find(|partner| partner.name == kernel.name) {
            return Ok(partner);
        }
        let error = Error::new(format!("{} has no kernel called `{}`", other.source.name, kernel.name));
        Err(self.source.error(error.at(kernel.span)))
    }
}

/// Two lone kernels are a pair whatever they are called.
fn pairs<'k>(a: &'k KernelFile, b: &'k KernelFile) -> Result<Vec<(&'k Kernel, &'k Kernel)>, Failure> {
    if let ([first], [second]) = (&a.kernels[..], &b.kernels[..]) {
        return Ok(vec![(first, second)]);
    }
    for kernel in &b.kernels {
        b.partner(kernel, a)?;
    }
    let mut pairs = Vec::new();
    for kernel in &a.kernels {
        pairs.push((kernel, a.partner(kernel, b)?));
    }
    Ok(pairs)
}
