//! `sylvite prove`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use sylvite_ir::{Error, Result};
use sylvite_passes::Registry;
use sylvite_passes::rules::{Rule, RuleSet};

use super::failure::Failure;
use super::output::{self, Outputs};
use super::progress::Progress;
use super::proof_report::{Group, Tally};
use super::simplifier::read_rules;
use super::solver::SolverArgs;
use super::verdicts;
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
    /// Fail if any case is left unproved, and not only a rule's
    #[arg(long)]
    require_proof: bool,
    /// Also write each verdict, as JSON
    #[arg(long, value_name = "OUT.json")]
    verdicts: Option<PathBuf>,
    #[command(flatten)]
    solver: SolverArgs,
}

impl Prove {
    pub fn run(&self, registry: &Registry) -> Result<ExitCode, Failure> {
        let settings = self.solver.settings()?;
        let mut rules: Vec<Rule> = Vec::new();
        if self.files.is_empty() {
            rules.extend(RuleSet::default().iter().cloned());
        }
        for path in &self.files {
            rules.extend(read_rules(path)?);
        }
        self.check_names(&rules, registry)?;

        let (mut passed, mut entries) = (true, Vec::new());
        for group in Group::ALL {
            let Some(obligations) = self.obligations(group, &rules, registry) else { continue };
            let effort = settings.effort * if group == Group::Rules { EFFORT_FOR_RULES } else { 1 };
            let verdicts = self.check(group, &obligations, &SolverSettings { effort, ..settings.clone() })?;
            let tally = Tally::new(group, &obligations, verdicts);
            passed &= tally.passes(self.require_proof);
            entries.extend(tally.entries());
            output::print(tally.to_string())?;
        }
        if let Some(path) = &self.verdicts {
            let mut outputs = Outputs::sparing(&self.files);
            outputs.add(path, verdicts::json(&entries)?);
            outputs.write()?;
        }
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn check_names(&self, rules: &[Rule], registry: &Registry) -> Result<()> {
        let mut known: Vec<&str> = rules.iter().map(Rule::name).collect();
        known.extend(registry.passes().into_iter().map(|pass| pass.name()));
        known.extend(Group::ALL.map(Group::name));
        for name in &self.only {
            if !known.contains(&name.as_str()) {
                let error = Error::new(format!("`{name}` is not a rule, a pass or a group"));
                return Err(error.with_help("`sylvite rules` and `sylvite passes` list them").suggesting(name, known));
            }
        }
        Ok(())
    }

    /// Whether the command line asks for a rule, a pass or a whole group.
    fn wants(&self, group: Group, subject: &str) -> bool {
        if self.only.is_empty() {
            return self.files.is_empty() || group == Group::Rules;
        }
        self.only.iter().any(|name| name == group.name() || name == subject)
    }

    /// `None` if nothing of the group was asked for.
    fn obligations(&self, group: Group, rules: &[Rule], registry: &Registry) -> Option<Vec<Obligation>> {
        let wants_whole_group = self.wants(group, group.name());
        match group {
            Group::Encodings => wants_whole_group.then(obligations::encodings::all),
            Group::Analyses => wants_whole_group
                .then(|| obligations::transfers::all().into_iter().chain(obligations::normal_forms::all()).collect()),
            Group::Rules => {
                let wanted: Vec<&Rule> = rules.iter().filter(|rule| self.wants(group, rule.name())).collect();
                if wanted.is_empty() && !wants_whole_group {
                    return None;
                }
                Some(wanted.into_iter().flat_map(obligations::rules::of).collect())
            }
            Group::Passes => {
                let mut wanted = registry.passes();
                wanted.retain(|pass| self.wants(group, pass.name()));
                (!wanted.is_empty()).then(|| obligations::passes::of(&wanted))
            }
        }
    }

    /// The verdicts, in order. Each job has a solver, and takes the next obligation when it is free.
    fn check(&self, group: Group, obligations: &[Obligation], settings: &SolverSettings) -> Result<Vec<Verdict>> {
        let next_position = AtomicUsize::new(0);
        let jobs = self.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let shares = thread::scope(|scope| {
            let mut workers = Vec::new();
            for _ in 0..jobs.min(obligations.len()) {
                workers.push(scope.spawn(|| check_share(group, obligations, &next_position, settings)));
            }
            workers.into_iter().map(|worker| worker.join()).collect::<Vec<_>>()
        });
        Progress::overwrite("");

        let mut verdicts = Vec::new();
        for share in shares {
            verdicts.extend(share.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        verdicts.sort_by_key(|&(position, _)| position);
        Ok(verdicts.into_iter().map(|(_, verdict)| verdict).collect())
    }
}

/// One job's work: the verdicts on the obligations that it takes, with their positions.
fn check_share(
    group: Group,
    obligations: &[Obligation],
    next_position: &AtomicUsize,
    settings: &SolverSettings,
) -> Result<Vec<(usize, Verdict)>> {
    let mut solver = Solver::new(settings);
    let mut verdicts = Vec::new();
    loop {
        let position = next_position.fetch_add(1, Ordering::Relaxed);
        let Some(obligation) = obligations.get(position) else { return Ok(verdicts) };
        let count = obligations.len();
        Progress::overwrite(&format!("{}: {position} of {count}, {:.40}", group.name(), obligation.subject));
        match obligation.check(&mut solver) {
            Ok(verdict) => verdicts.push((position, verdict)),
            Err(error) => {
                // The solver is broken, so the other jobs should stop too.
                next_position.store(count, Ordering::Relaxed);
                return Err(error);
            }
        }
    }
}
