//! The flags that say how sure a comparison of kernels must be, and where its verdicts go.

use std::path::PathBuf;

use serde::Serialize;
use sylvite_ir::Kernel;

use super::failure::Failure;
use super::output::{self, Outputs};
use super::solver::SolverArgs;
use crate::tools::fuzz::Case;
use crate::tools::prove::{Equivalence, Judgement};

/// The version of the JSON that `--verdicts` writes.
const VERSION: u32 = 1;

/// Enough for one of the batches that passes make, and a remainder.
pub const DEFAULT_UNROLL_BOUND: u32 = 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Strength {
    /// For every input
    Full,
    /// Within the bounds that the verdict states
    Bounded,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Verdicts")]
pub struct VerdictArgs {
    /// Fail on anything less than a proof
    #[arg(long, value_name = "KIND", num_args = 0..=1, require_equals = true, default_missing_value = "full")]
    pub require_proof: Option<Strength>,
    /// In a proof, the most iterations of a loop whose count is not a constant
    #[arg(long, value_name = "N", default_value_t = DEFAULT_UNROLL_BOUND, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub unroll_bound: u32,
    /// Also write each verdict, as JSON
    #[arg(long, value_name = "OUT.json")]
    pub verdicts: Option<PathBuf>,
    /// Save two kernels that differ as DIR/KERNEL-a.syl and -b.syl, with the inputs that show it
    #[arg(long, value_name = "DIR")]
    pub save_case: Option<PathBuf>,
    #[command(flatten)]
    pub solver: SolverArgs,
}

/// The verdict on one kernel, or on one pass over it.
#[derive(Serialize)]
pub struct Entry {
    pub kernel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass: Option<&'static str>,
    #[serde(flatten)]
    pub judgement: Judgement,
}

impl VerdictArgs {
    /// Whether a verdict is as strong as `--require-proof` asks.
    pub fn is_strong_enough(&self, equivalence: &Equivalence) -> bool {
        match equivalence {
            Equivalence::Proved => true,
            Equivalence::Bounded { .. } => self.require_proof != Some(Strength::Full),
            _ => self.require_proof.is_none(),
        }
    }

    /// The path and the text of each file of the case, if the verdict has one and it is wanted.
    pub fn case_files(&self, kernels: [&Kernel; 2], equivalence: &Equivalence) -> Vec<(PathBuf, String)> {
        let (Some(folder), Equivalence::Different(difference)) = (&self.save_case, equivalence) else {
            return Vec::new();
        };
        let Some(inputs) = &difference.inputs else { return Vec::new() };
        let stem = output::file_stem(&kernels[0].name, 1);
        let file = |(kernel, side): (&Kernel, char)| {
            (folder.join(format!("{stem}-{side}.syl")), Case::new(kernel.clone(), (**inputs).clone()).to_string())
        };
        kernels.into_iter().zip(['a', 'b']).map(file).collect()
    }

    pub fn add_outputs(
        &self,
        entries: &[Entry],
        cases: Vec<(PathBuf, String)>,
        outputs: &mut Outputs,
    ) -> Result<(), Failure> {
        if let Some(path) = &self.verdicts {
            outputs.add(path, json(entries)?);
        }
        if let Some(folder) = self.save_case.as_ref().filter(|_| !cases.is_empty()) {
            outputs.add_folder(folder);
        }
        for (path, text) in cases {
            outputs.add(path, text);
        }
        Ok(())
    }
}

/// The text of a file of verdicts.
pub fn json(verdicts: &[impl Serialize]) -> Result<String, Failure> {
    #[derive(Serialize)]
    struct File<'f, T> {
        version: u32,
        verdicts: &'f [T],
    }
    Ok(serde_json::to_string_pretty(&File { version: VERSION, verdicts })? + "\n")
}
