//! `sylvite prove`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use sylvite_ir::{Error, Result};
use sylvite_passes::Registry;
use sylvite_passes::rules::{Rule, RuleSet};

use super::failure::Failure;
use super::files;
use super::progress::Progress;
use super::proof_report::{Group, Tally};
use super::simplifier::read_rules;
use super::solver::SolverArgs;
use crate::tools::prove::{Obligation, Solver, SolverSettings, Verdict, obligations};

/// Testing cannot stand in for the proof of a rule, so it gets this many times the effort.
const EFFORT_FOR_RULES: u64 = 64;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite prove
  sylvite prove mine.rules
  sylvite prove --only euclid,and-needless
  sylvite prove --only rules --solver 'cvc5 --lang smt2 --incremental'

The exit status is 1 if anything is false, or if a rule is left unproved.")]
pub struct Prove {
    /// Prove the rules of these files, in place of everything built in
    #[arg(value_name = "RULE-FILE")]
    files: Vec<PathBuf>,
    /// Only these rules or passes, or the groups `rules`, `passes`, `analyses` and `encodings`
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    only: Vec<String>,
    /// How many solvers to run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    solver: SolverArgs,
}

impl Prove {
    pub fn run(&self, registry: &Registry) -> Result<ExitCode, Failure> {
        let settings = self.solver.settings()?;
        let mut rules: Vec<Rule> =
            if self.files.is_empty() { RuleSet::default().iter().cloned().collect() } else { Vec::new() };
        for path in &self.files {
            rules.extend(read_rules(path)?.1);
        }
        self.check_names(&rules, registry)?;
        let mut passed = true;
        for group in Group::ALL {
            if let Some(obligations) = self.obligations(group, &rules, registry) {
                let effort = settings.effort * if group == Group::Rules { EFFORT_FOR_RULES } else { 1 };
                let verdicts = self.check(group, &obligations, &SolverSettings { effort, ..settings.clone() })?;
                let tally = Tally::new(group, &obligations, verdicts);
                passed &= tally.passes();
                files::print(&tally.to_string())?;
            }
        }
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn check_names(&self, rules: &[Rule], registry: &Registry) -> Result<()> {
        let passes = registry.passes().into_iter().map(|pass| pass.name());
        let known: Vec<&str> = rules.iter().map(Rule::name).chain(passes).chain(Group::ALL.map(Group::name)).collect();
        self.only.iter().find(|name| !known.contains(&name.as_str())).map_or(Ok(()), |name| {
            let error = Error::new(format!("`{name}` is not a rule, a pass or a group"));
            Err(error.with_help("`sylvite rules` and `sylvite passes` list them").suggesting(name, known))
        })
    }

    fn wants(&self, group: Group, subject: &str) -> bool {
        match self.only.is_empty() {
            true => self.files.is_empty() || group == Group::Rules,
            false => self.only.iter().any(|name| name == group.name() || name == subject),
        }
    }

    /// `None` if nothing of the group was asked for.
    fn obligations(&self, group: Group, rules: &[Rule], registry: &Registry) -> Option<Vec<Obligation>> {
        let rules: Vec<&Rule> = rules.iter().filter(|rule| self.wants(group, rule.name())).collect();
        let passes: Vec<_> = registry.passes().into_iter().filter(|pass| self.wants(group, pass.name())).collect();
        let whole = self.wants(group, group.name());
        match group {
            Group::Encodings => whole.then(obligations::encodings::all),
            Group::Rules => {
                (whole || !rules.is_empty()).then(|| rules.into_iter().flat_map(obligations::rules::of).collect())
            }
            Group::Passes => (!passes.is_empty()).then(|| obligations::passes::of(&passes)),
            Group::Analyses => whole.then(obligations::transfers::all),
        }
    }

    /// The verdicts, in order. Each job has a solver, and takes the next obligation when it is free.
    fn check(&self, group: Group, obligations: &[Obligation], settings: &SolverSettings) -> Result<Vec<Verdict>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut solver = Solver::new(settings);
            let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let checked = positions.map_while(|position| {
                let obligation = obligations.get(position)?;
                Progress::overwrite(&format!(
                    "{}: {position} of {}, {:.40}",
                    group.name(),
                    obligations.len(),
                    obligation.subject
                ));
                Some(obligation.check(&mut solver).map(|verdict| (position, verdict)))
            });
            checked.collect::<Result<Vec<_>>>().inspect_err(|_| next.store(obligations.len(), Ordering::Relaxed))
        };
        let jobs = self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let shares: Result<Vec<_>> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..jobs.min(obligations.len())).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        Progress::overwrite("");
        let mut verdicts = shares?.concat();
        verdicts.sort();
        Ok(verdicts.into_iter().map(|(_, verdict)| verdict).collect())
    }
}
