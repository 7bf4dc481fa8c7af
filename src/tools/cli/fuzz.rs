//! `sylvite fuzz`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use sylvite_passes::Registry;

use super::campaign_folder;
use super::failure::Failure;
use super::fuzz_scope::Scope;
use super::input::Input;
use super::oracle::OracleArgs;
use super::output::{self, Outputs};
use super::progress::Progress;
use crate::tools::fuzz::campaign::{Campaign, Cases};
use crate::tools::fuzz::ledger::{Ledger, Shard};
use crate::tools::fuzz::oracle::Oracle;
use crate::tools::fuzz::summary::Summary;
use crate::tools::fuzz::workers::TIME_TO_START;
use crate::tools::fuzz::{Case, Finding, Tester, Verdict, export};

const DEFAULT_CASES: u64 = 10_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite fuzz --seed 1 --cases 100000 --out campaign    # the same command resumes it
  sylvite fuzz --time 10m --oracle vulkan --out campaign
  seq 8 | parallel sylvite fuzz --cases 1000000 --jobs 1 --shard {}/8 --out campaign
  sylvite fuzz --target hlsl_sm66 --disable-pass unroll --corpus tests/corpus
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
    /// Run nothing, and add up the campaigns in these folders
    #[arg(long, value_name = "DIR", num_args = 1.., conflicts_with_all = ["seed", "cases", "time", "shard", "out"])]
    report: Vec<PathBuf>,
    /// Judge these saved cases or other kernels, and no random ones
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["seed", "cases", "time", "shard", "out", "report"])]
    replay: Vec<PathBuf>,
    /// With --replay, write each failure of an outside tool to a folder in DIR, as a report for its vendor
    #[arg(long, value_name = "DIR", requires = "replay")]
    export: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    oracle: OracleArgs,
}

impl Fuzz {
    pub fn run(&self, registry: &Registry) -> Result<ExitCode, Failure> {
        let clean = if !self.replay.is_empty() {
            self.replay_all(registry)?
        } else if !self.report.is_empty() {
            self.summarise(registry, campaign_folder::read_all(&self.report)?)?
        } else {
            self.summarise(registry, vec![(self.folder(), self.campaign(registry)?)])?
        };
        Ok(if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn folder(&self) -> &Path {
        self.out.as_deref().unwrap_or(Path::new("sylvite-findings"))
    }

    fn campaign(&self, registry: &Registry) -> Result<Ledger, Failure> {
        let (settings, corpus) = self.scope.read(&self.oracle, registry)?;
        let tester = self.oracle.tester(registry)?;
        let new = Ledger::new(self.oracle.oracle, self.seed, self.shard, settings);
        let (mut ledger, _lock) = match &self.out {
            Some(folder) => {
                campaign_folder::claim(folder, new, &self.inputs()).map(|(saved, lock)| (saved, Some(lock)))?
            }
            None => (new, None),
        };

        let all_cases = if self.time.is_some() { self.cases } else { self.cases.or(Some(DEFAULT_CASES)) };
        let goal = all_cases.map(|count| self.shard.share_of(count));
        let jobs = self.jobs.map_or(0, usize::from);
        // A tool that hangs is the workers' to report, and they may first have to start again.
        let patience =
            self.oracle.timeout() + tester.device().map_or(Duration::ZERO, |_| self.oracle.timeout() + TIME_TO_START);
        let mut campaign = Campaign::resume(tester, corpus, &ledger, goal.unwrap_or(u64::MAX), jobs, patience)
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

    /// The files that no output may replace.
    fn inputs(&self) -> Vec<PathBuf> {
        [&self.oracle.rules.files[..], &self.scope.corpus, &self.replay].concat()
    }

    fn save(&self, ledger: &Ledger) -> Result<(), Failure> {
        self.out.as_ref().map_or(Ok(()), |folder| campaign_folder::save(folder, ledger, &self.inputs()))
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
        let stem = format!("{}-{}-case-{number}", ledger.oracle.name(), ledger.seed);
        let file_name = campaign_folder::add_case(self.folder(), &stem, |file_name| {
            let command = self.replay_command(ledger.oracle, None, Path::new(file_name)).replace('\n', "\n// ");
            format!("// {}\n// $ {command}\n{case}", finding.cause)
        })?;
        let finding = Finding { detail, ..finding.clone() };
        if reduce {
            self.export(&cases.tester, &case, &finding, &self.folder().join(&file_name).with_extension(""))?;
        }
        examples.insert(file_name, finding.detail);
        Ok(())
    }

    /// Writes a folder for a vendor, if the fault may be an outside tool's.
    fn export(&self, tester: &Tester, case: &Case, finding: &Finding, folder: &Path) -> Result<(), Failure> {
        if finding.blames_sylvite() {
            return Ok(());
        }
        let command = self.replay_command(self.oracle.oracle, None, Path::new("case.syl"));
        let Some(files) = export::bug_report(tester, case, finding, &command) else { return Ok(()) };
        let mut outputs = Outputs::sparing(self.inputs());
        outputs.add_folder(folder);
        for (name, contents) in files {
            outputs.add(folder.join(name), contents);
        }
        outputs.write()
    }

    /// A line for a POSIX shell. The program is this one, which may have passes that `sylvite` lacks.
    fn replay_command(&self, oracle: Oracle, rule_flags: Option<&[String]>, file: &Path) -> String {
        let program = env::args_os().next().map_or("sylvite".into(), |name| name.to_string_lossy().into_owned());
        let looks_like_a_flag = file.to_string_lossy().starts_with('-');
        let file = if looks_like_a_flag { Path::new(".").join(file) } else { file.into() };
        let mut words = vec![program, "fuzz".into(), "--oracle".into(), oracle.name().into()];
        words.extend(self.oracle.tool_flags());
        words.extend(rule_flags.map_or_else(|| self.oracle.rules.flags(), <[String]>::to_vec));
        words.extend(["--replay".into(), file.display().to_string()]);
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// Prints the sum of some ledgers, each with its folder, and says whether they are free of findings.
    fn summarise(&self, registry: &Registry, ledgers: Vec<(&Path, Ledger)>) -> Result<bool, Failure> {
        let replay_command = |position: usize, file_name: &str| {
            let (folder, ledger) = &ledgers[position];
            let rule_flags = ledger.settings.as_ref().map(|settings| &settings.rule_flags[..]);
            self.replay_command(ledger.oracle, rule_flags, &folder.join(file_name))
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
            for (position, kernel) in kernels.into_iter().enumerate() {
                let case = Case::recorded(kernel, &source.text).map_err(|error| source.error(error))?;
                let words = match tester.test(&case).verdict {
                    Verdict::Passed => "passes".into(),
                    Verdict::Skipped(why) => format!("passes on the interpreter, and was not run: {why}"),
                    Verdict::Unusable(error) => return Err(source.error(error)),
                    Verdict::Failed(finding) => {
                        clean = false;
                        if let Some(folder) = &self.export {
                            let stem = output::file_stem(
                                &path.file_stem().unwrap_or_default().to_string_lossy(),
                                position + 1,
                            );
                            self.export(&tester, &case, &finding, &folder.join(stem))?;
                        }
                        format!("{}\n  {}", finding.cause, finding.detail)
                    }
                };
                output::print(format!("{}: {words}\n", source.name))?;
            }
        }
        Ok(clean)
    }
}
