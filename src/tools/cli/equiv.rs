//! `sylvite equiv`.

use std::path::PathBuf;
use std::process::ExitCode;

use sylvite_ir::{Error, Kernel};

use super::failure::{Failure, Source};
use super::files::{self, Input};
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
        let (a, b) = (Input::at(&self.a).read()?, Input::at(&self.b).read()?);
        let mut all_agree = true;
        for (reference, other) in pairs(&a, &b)? {
            let (agree, text) = match compare(reference, other, solver.as_mut())? {
                Equivalence::Proved => (true, "equivalent: proved for every input".into()),
                Equivalence::Tested { input_sets, why_not_proved, caveat } => {
                    caveat.iter().for_each(|caveat| a.0.warning(caveat).show());
                    let tested = format!("no difference found: tested on {input_sets} sets of inputs");
                    let outcome = if input_sets > 0 { &tested } else { "unknown: found no inputs to test on" };
                    (input_sets > 0, format!("{outcome}; there is no proof, because {why_not_proved}"))
                }
                Equivalence::Different(difference) => (false, format!("different: {difference}")),
                Equivalence::ThreadsDiffer(counterexample) => (
                    false,
                    format!(
                        "different in one thread, unless another makes up for it, as the solver found:\n  {counterexample}"
                    ),
                ),
            };
            all_agree &= agree;
            files::print(&format!("{}: {text}\n", reference.name))?;
        }
        Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

type File = (Source, Vec<Kernel>);

/// Two lone kernels are a pair whatever they are called.
fn pairs<'k>(a: &'k File, b: &'k File) -> Result<Vec<(&'k Kernel, &'k Kernel)>, Failure> {
    for (source, kernels) in [a, b] {
        kernels.iter().try_for_each(Kernel::verify).map_err(|error| source.error(error))?;
    }
    if let ([first], [second]) = (&a.1[..], &b.1[..]) {
        return Ok(vec![(first, second)]);
    }
    let partners = |(source, kernels): &'k File, (other_source, others): &'k File| {
        let partner = |kernel: &'k Kernel| {
            let missing = || Error::new(format!("{} has no kernel called `{}`", other_source.name, kernel.name));
            let other = others.iter().find(|other| other.name == kernel.name);
            Ok((kernel, other.ok_or_else(|| source.error(missing().at(kernel.span)))?))
        };
        kernels.iter().map(partner).collect::<Result<Vec<_>, Failure>>()
    };
    partners(b, a).and_then(|_| partners(a, b))
}
