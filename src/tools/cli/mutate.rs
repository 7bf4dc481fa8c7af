//! `sylvite mutate`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use rayon::prelude::*;
use serde::Serialize;
use sylvite_ir::{Error, Kernel, print};

use super::corpus::{CorpusArgs, CorpusFile};
use super::failure::{Failure, Source};
use super::output::{self, Outputs};
use super::solver::SolverArgs;
use super::verdicts::{self, DEFAULT_UNROLL_BOUND};
use crate::tools::fuzz::Dice;
use crate::tools::fuzz::mutate::Mutation;
use crate::tools::prove::{Equivalence, Judge, SolverSettings};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite mutate tests/corpus --mutants 1000
  sylvite mutate kernel.syl --cross-check --survivors survivors

The exit status is 1 only if --cross-check finds a false proof.")]
pub struct Mutate {
    #[command(flatten)]
    corpus: CorpusArgs,
    /// How many mutants to make, of each kernel in turn
    #[arg(long, value_name = "N", default_value_t = 100)]
    mutants: usize,
    /// Chooses the mutants
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Also give the prover each mutant that a test has killed, which it must not prove
    #[arg(long)]
    cross_check: bool,
    /// Save each mutant that survives either check, and its original, in this folder
    #[arg(long, value_name = "DIR")]
    survivors: Option<PathBuf>,
    /// Also write what became of each mutant, as JSON
    #[arg(long, value_name = "OUT.json")]
    verdicts: Option<PathBuf>,
    #[command(flatten)]
    solver: SolverArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Fate {
    Killed,
    /// It passes, with a word about what was not covered.
    Warned,
    Silent,
    /// It is proved to be equivalent, and so is set aside.
    Equivalent,
}

struct Subject<'s> {
    source: &'s Source,
    kernel: &'s Kernel,
    untried: Vec<Mutation>,
    mutants: Vec<(Mutation, Kernel)>,
}

#[derive(Serialize)]
struct Row<'s> {
    file: &'s str,
    kernel: &'s str,
    mutation: &'static str,
    verify_each: Fate,
    equiv: Fate,
    is_falsely_proved: bool,
}

impl Mutate {
    pub fn run(&self) -> Result<ExitCode, Failure> {
        let settings = self.solver.settings()?;
        let files = self.corpus.read()?;
        let subjects = self.choose(&files);
        let judged: Vec<_> = subjects.par_iter().map(|subject| self.judge(subject, &settings)).collect();
        let rows: Vec<Row> = judged.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();

        let mut outputs = Outputs::sparing(files.iter().map(|file| &file.path));
        let mutants = subjects.iter().flat_map(|subject| subject.mutants.iter().map(move |mutant| (subject, mutant)));
        for (number, (row, (subject, (mutation, mutant)))) in rows.iter().zip(mutants).enumerate() {
            let deed = match row {
                Row { is_falsely_proved: true, .. } => "is proved equivalent, though a test kills it",
                Row { equiv: Fate::Warned | Fate::Silent, .. } => "survives",
                Row { verify_each: Fate::Warned | Fate::Silent, .. } => "survives --verify-each",
                _ => continue,
            };
            let note = Error::new(format!("mutant {number} ({}) {deed}", row.mutation));
            subject.source.note(&note.at(mutation.span(subject.kernel))).show();
            if let Some(folder) = &self.survivors {
                outputs.add_folder(folder);
                outputs.add(folder.join(format!("{number}-a.syl")), print([subject.kernel]));
                outputs.add(folder.join(format!("{number}-b.syl")), print([mutant]));
            }
        }
        if let Some(path) = &self.verdicts {
            outputs.add(path, verdicts::json(&rows)?);
        }
        outputs.write()?;
        output::print(self.table(&rows))?;
        Ok(if rows.iter().any(|row| row.is_falsely_proved) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn choose<'s>(&self, files: &'s [CorpusFile]) -> Vec<Subject<'s>> {
        let mut subjects = Vec::new();
        for CorpusFile { source, kernels, .. } in files {
            let subject = |kernel| Subject { source, kernel, untried: Mutation::all(kernel), mutants: Vec::new() };
            subjects.extend(kernels.iter().map(subject));
        }
        let (dice, mut count) = (Dice::new(&[], self.seed), 0);
        while count < self.mutants && subjects.iter().any(|subject| !subject.untried.is_empty()) {
            for subject in &mut subjects {
                let Some(mutation) = Mutation::pick(&dice, subject.kernel, &subject.untried) else { continue };
                subject.untried.retain(|&other| other != mutation);
                if let Some(mutant) = mutation.apply(subject.kernel).filter(|_| count < self.mutants) {
                    subject.mutants.push((mutation, mutant));
                    count += 1;
                }
            }
        }
        subjects.retain(|subject| !subject.mutants.is_empty());
        subjects
    }

    fn judge<'s>(&self, subject: &Subject<'s>, settings: &SolverSettings) -> Result<Vec<Row<'s>>, Error> {
        let mut judge = Judge::new(Some(settings), DEFAULT_UNROLL_BOUND, false);
        let (kernel, validator) = (subject.kernel, judge.validator(subject.kernel));
        let survival = if validator.caveat().is_some() { Fate::Warned } else { Fate::Silent };
        let mut rows = Vec::new();
        for (mutation, mutant) in &subject.mutants {
            // `equiv` starts with the very tests that `--verify-each` makes.
            let is_killed_by_tests = validator.compare(mutant, "it").is_err();
            let equiv = match is_killed_by_tests {
                true => Fate::Killed,
                false => match judge.compare(kernel, mutant, &validator)?.equivalence {
                    Equivalence::Different(_) => Fate::Killed,
                    Equivalence::Proved => Fate::Equivalent,
                    Equivalence::Tested { .. } => survival,
                    Equivalence::Bounded { .. } | Equivalence::Unknown { .. } => Fate::Warned,
                },
            };
            let verify_each = match equiv {
                Fate::Equivalent => Fate::Equivalent,
                _ if is_killed_by_tests => Fate::Killed,
                _ => survival,
            };
            let is_falsely_proved =
                self.cross_check && equiv == Fate::Killed && judge.proves_outright(kernel, mutant)?;
            let (file, mutation) = (subject.source.name.as_str(), mutation.kind(kernel));
            rows.push(Row { file, kernel: &kernel.name, mutation, verify_each, equiv, is_falsely_proved });
        }
        Ok(rows)
    }

    fn table(&self, rows: &[Row]) -> String {
        let mut groups: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
        for row in rows {
            groups.entry(row.mutation).or_default().push(row);
        }
        let mut text = format!("{:16}{:20}{:24}equiv\n", "", "", "--verify-each");
        text += &format!("{:16} mutants equivalent{}\n", "", "  killed  warned  silent".repeat(2));
        for (kind, rows) in groups.into_iter().chain([("all", rows.iter().collect())]) {
            let equivalent = rows.iter().filter(|row| row.equiv == Fate::Equivalent).count();
            text += &format!("{kind:16}{:8}{equivalent:11}", rows.len());
            for check in [|row: &Row| row.verify_each, |row: &Row| row.equiv] {
                for fate in [Fate::Killed, Fate::Warned, Fate::Silent] {
                    text += &format!("{:8}", rows.iter().filter(|row| check(row) == fate).count());
                }
            }
            text += "\n";
        }
        if self.cross_check {
            text += &format!("false proofs: {}\n", rows.iter().filter(|row| row.is_falsely_proved).count());
        }
        text
    }
}
