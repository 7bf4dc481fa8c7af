//! `sylvite equiv`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use sylvite_ir::{Error, Kernel};

use super::failure::{Failure, Source};
use super::input::Input;
use super::output;
use super::solver::SolverArgs;
use crate::tools::prove::{Equivalence, Solver, compare};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite equiv before.syl after.syl
  sylvite opt kernel.syl | sylvite equiv kernel.syl - --no-proof

Files of several kernels are compared name by name.
The exit status is 0 only if each pair was proved equivalent, or was tested and no difference found.")]
pub struct Equiv {
    /// The kernel that says what is right; `-` is standard input
    a: PathBuf,
    /// The kernel that must do the same wherever A is defined
    b: PathBuf,
    /// Only test, which needs no solver
    #[arg(long)]
    no_proof: bool,
    #[command(flatten)]
    solver: SolverArgs,
}

impl Equiv {
    pub fn run(&self) -> Result<ExitCode, Failure> {
        let settings = self.solver.settings()?;
        let mut solver = (!self.no_proof).then(|| Solver::new(&settings));
        let a = KernelFile::read(&self.a)?;
        let b = KernelFile::read(&self.b)?;
        let mut all_agree = true;
        for (reference, other) in pairs(&a, &b)? {
            let equivalence = compare(reference, other, solver.as_mut())?;
            if let Equivalence::Tested { caveat: Some(caveat), .. } = &equivalence {
                a.source.warning(caveat).show();
            }
            all_agree &= matches!(equivalence, Equivalence::Proved | Equivalence::Tested { input_sets: 1.., .. });
            output::print(format!("{}: {}\n", reference.name, describe(&equivalence)))?;
        }
        Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn describe(equivalence: &Equivalence) -> String {
    match equivalence {
        Equivalence::Proved => "equivalent: proved for every input".into(),
        Equivalence::Tested { input_sets, why_not_proved, .. } => {
            let outcome = match input_sets {
                0 => "unknown: found no inputs to test on".into(),
                _ => format!("no difference found: tested on {input_sets} sets of inputs"),
            };
            format!("{outcome}; there is no proof, because {why_not_proved}")
        }
        Equivalence::Different(difference) => format!("different: {difference}"),
        Equivalence::ThreadsDiffer(counterexample) => {
            format!("different in one thread, unless another makes up for it, as the solver found:\n  {counterexample}")
        }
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
