//! `sylvite fuzz`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use sylvite_passes::Registry;

use super::failure::Failure;
use super::input::{Input, read_source};
use super::oracle::OracleArgs;
use super::output::{self, Outputs};
use super::progress::Progress;
use crate::tools::fuzz::campaign::{Campaign, Cases};
use crate::tools::fuzz::ledger::{Ledger, Shard};
use crate::tools::fuzz::oracle::Oracle;
use crate::tools::fuzz::summary::Summary;
use crate::tools::fuzz::{Case, Finding, Verdict};

const DEFAULT_CASES: u64 = 10_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite fuzz --seed 1 --cases 100000 --out campaign    # the same command resumes it
  sylvite fuzz --time 10m --oracle vulkan --out campaign
  seq 8 | parallel sylvite fuzz --cases 1000000 --jobs 1 --shard {}/8 --out campaign
  sylvite fuzz --report campaign
  sylvite fuzz --replay campaign/interpreter-1-case-42.syl

Exit status 0 means that nothing was found.")]
pub struct Fuzz {
    /// Chooses the kernels
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How many kernels the whole campaign has, over all its shards [default: 10000, or no end with --time]
    #[arg(long, value_name = "N")]
    cases: Option<u64>,
    /// Stop after this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// How many threads to use [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Do only the Ith of N equal parts of the campaign, counting from 1
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
    /// Keep progress and findings here, and resume from it [default: findings alone go to sylvite-findings]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many failures of each cause to reduce and keep
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    examples: u16,
    /// Stop at the first finding
    #[arg(long)]
    fail_fast: bool,
    /// Stop, with a finding, at a kernel that takes longer than this
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Run nothing, and add up the campaigns in these folders
    #[arg(long, value_name = "DIR", num_args = 1.., conflicts_with_all = ["seed", "cases", "time", "shard", "out"])]
    report: Vec<PathBuf>,
    /// Judge these saved cases or other kernels, and no random ones
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["seed", "cases", "time", "shard", "out", "report"])]
    replay: Vec<PathBuf>,
    #[command(flatten)]
    oracle: OracleArgs,
}

impl Fuzz {
    pub fn run(&self, registry: &Registry) -> Result<ExitCode, Failure> {
        let clean = if !self.replay.is_empty() {
            self.replay_all(registry)?
        } else if !self.report.is_empty() {
            self.summarise(registry, read_ledgers(&self.report)?)?
        } else {
            self.summarise(registry, vec![(self.folder(), self.campaign(registry)?)])?
        };
        Ok(if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn folder(&self) -> &Path {
        self.out.as_deref().unwrap_or(Path::new("sylvite-findings"))
    }

    fn campaign(&self, registry: &Registry) -> Result<Ledger, Failure> {
        let tester = self.oracle.tester(registry)?;
        let mut ledger = self.saved_or_new_ledger()?;
        // A folder that cannot be written is better found now than after the first finding.
        self.save(&ledger)?;

        let all_cases = if self.time.is_some() { self.cases } else { self.cases.or(Some(DEFAULT_CASES)) };
        let goal = all_cases.map(|count| self.shard.share_of(count));
        let jobs = self.jobs.map_or(0, usize::from);
        let mut campaign = Campaign::resume(tester, &ledger, goal.unwrap_or(u64::MAX), jobs, self.timeout)
            .map_err(|error| Failure::new(format!("cannot start threads: {error}")))?;
        let cases = campaign.cases.clone();
        let mut progress = Progress::new(&ledger, goal);
        while self.time.is_none_or(|time| progress.started.elapsed() < time) {
            let Some(judged) = campaign.next() else { break };
            let finding = ledger.record(judged.outcome);
            if let Some(finding) = &finding {
                self.keep(&cases, judged.number, finding, !judged.timed_out, &mut ledger)?;
            }
            if progress.tick(&mut ledger) {
                self.save(&ledger)?;
            }
            if self.fail_fast && finding.is_some() {
                break;
            }
        }
        progress.finish(&mut ledger);
        self.save(&ledger)?;
        Ok(ledger)
    }

    fn saved_or_new_ledger(&self) -> Result<Ledger, Failure> {
        let new = Ledger::new(self.oracle.oracle, self.seed, self.shard);
        let saved = self.folder().join(new.file_name());
        if self.out.is_some() && saved.exists() { read_ledger(&saved) } else { Ok(new) }
    }

    /// Writes a file in the campaign's folder.
    fn write(&self, file_name: &str, text: String) -> Result<(), Failure> {
        let mut outputs = Outputs::sparing(&self.oracle.rules.files);
        outputs.add_folder(self.folder());
        outputs.add(self.folder().join(file_name), text);
        outputs.write()
    }

    fn save(&self, ledger: &Ledger) -> Result<(), Failure> {
        if self.out.is_none() {
            return Ok(());
        }
        self.write(&ledger.file_name(), serde_json::to_string_pretty(ledger)? + "\n")
    }

    /// Writes a failing case to a file of its own, unless its cause has enough of them.
    fn keep(
        &self,
        cases: &Cases,
        number: u64,
        finding: &Finding,
        reduce: bool,
        ledger: &mut Ledger,
    ) -> Result<(), Failure> {
        let examples = &mut ledger.findings.entry(finding.cause.clone()).or_default().examples;
        if examples.len() >= self.examples.into() {
            return Ok(());
        }
        Progress::say(&format!("case {number}: {}", finding.cause));
        let mut case = cases.number(number);
        let mut detail = finding.detail.clone();
        if reduce {
            case = cases.tester.reduce(case, finding);
            if let Verdict::Failed(reduced) = cases.tester.test(&case).verdict {
                detail = reduced.detail;
            }
        }
        let file_name = format!("{}-{}-case-{number}.syl", ledger.oracle.name(), ledger.seed);
        let command = self.replay_command(ledger.oracle, Path::new(&file_name)).replace('\n', "\n// ");
        self.write(&file_name, format!("// {}\n// $ {command}\n{case}", finding.cause))?;
        examples.insert(file_name, detail);
        Ok(())
    }

    /// A line for a POSIX shell. The program is this one, which may have passes that `sylvite` lacks.
    fn replay_command(&self, oracle: Oracle, file: &Path) -> String {
        let program = env::args_os().next().map_or("sylvite".into(), |name| name.to_string_lossy().into_owned());
        let looks_like_a_flag = file.to_string_lossy().starts_with('-');
        let file = if looks_like_a_flag { Path::new(".").join(file) } else { file.into() };
        let mut words = vec![program, "fuzz".into(), "--oracle".into(), oracle.name().into()];
        words.extend(self.oracle.flags());
        words.extend(["--replay".into(), file.display().to_string()]);
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// Prints the sum of some ledgers, each with its folder, and says whether they are free of findings.
    fn summarise(&self, registry: &Registry, ledgers: Vec<(&Path, Ledger)>) -> Result<bool, Failure> {
        let replay_command = |position: usize, file_name: &str| {
            let (folder, ledger) = &ledgers[position];
            self.replay_command(ledger.oracle, &folder.join(file_name))
        };
        let rules = self.oracle.rules.read()?;
        let summary = Summary {
            ledgers: ledgers.iter().map(|(_, ledger)| ledger).collect(),
            command: &replay_command,
            passes: registry.passes().iter().map(|pass| pass.name()).collect(),
            rules: rules.iter().map(|rule| rule.name()).collect(),
        };
        output::print(summary.to_string())?;
        Ok(ledgers.iter().all(|(_, ledger)| ledger.findings.is_empty()))
    }

    fn replay_all(&self, registry: &Registry) -> Result<bool, Failure> {
        let tester = self.oracle.tester(registry)?;
        let mut clean = true;
        for path in &self.replay {
            let (source, kernels) = Input::at(path).read()?;
            for kernel in kernels {
                let case = Case::recorded(kernel, &source.text).map_err(|error| source.error(error))?;
                let words = match tester.test(&case).verdict {
                    Verdict::Passed => "passes".into(),
                    Verdict::Skipped(why) => format!("passes on the interpreter, and was not run: {why}"),
                    Verdict::Unusable(error) => return Err(source.error(error)),
                    Verdict::Failed(Finding { cause, detail }) => {
                        clean = false;
                        format!("{cause}\n  {detail}")
                    }
                };
                output::print(format!("{}: {words}\n", source.name))?;
            }
        }
        Ok(clean)
    }
}

fn read_ledger(path: &Path) -> Result<Ledger, Failure> {
    let source = read_source(path)?;
    Ledger::parse(&source.text).map_err(|error| source.error(error))
}

/// Every ledger in these folders. Of two copies of one shard, the one that got further counts.
fn read_ledgers(folders: &[PathBuf]) -> Result<Vec<(&Path, Ledger)>, Failure> {
    let mut ledgers = Vec::new();
    for folder in folders {
        let entries =
            fs::read_dir(folder).map_err(|error| Failure::new(format!("cannot read {}: {error}", folder.display())))?;
        let count_before = ledgers.len();
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.contains("-shard-") && name.ends_with(".json") {
                ledgers.push((folder.as_path(), read_ledger(&entry.path())?));
            }
        }
        if ledgers.len() == count_before {
            return Err(Failure::new(format!("there is no campaign in {}", folder.display())));
        }
    }
    ledgers.sort_by_key(|(_, ledger)| (ledger.file_name(), std::cmp::Reverse(ledger.done)));
    ledgers.dedup_by_key(|(_, ledger)| ledger.file_name());
    Ok(ledgers)
}
