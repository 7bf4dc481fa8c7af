//! `sylvite synthesize`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use sylvite_ir::{Error, Kernel};
use sylvite_passes::Registry;

use super::corpus::CorpusArgs;
use super::failure::Failure;
use super::output::Outputs;
use super::progress::Progress;
use super::settings::Settings;
use super::solver::SolverArgs;
use crate::tools::prove::Solver;
use crate::tools::synthesize::{Tally, synthesize};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite synthesize tests/corpus -o found.rules
  sylvite synthesize a.stmt b.syl --time 30s --seed 7 --disable-rule and-needless

Ctrl-C ends the search, and what it has found is written.")]
pub struct Synthesize {
    #[command(flatten)]
    corpus: CorpusArgs,
    /// Where to write the rule file
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// When to stop searching
    #[arg(long, visible_alias = "time-limit", value_name = "DURATION", default_value = "10min", value_parser = humantime::parse_duration)]
    time: Duration,
    /// The same seed finds the same rules, in a search that runs to its end
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    solver: SolverArgs,
}

impl Synthesize {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let started = Instant::now();
        let compiler = self.settings.compiler(registry)?;
        if compiler.passes().passes().iter().all(|pass| pass.name() != "simplify") {
            let error = Error::new("with these options `simplify` does not run, so no rule could save anything");
            return Err(error.with_help("leave out `-O0`, `--passes` and `--disable-pass simplify`").into());
        }
        let solver_settings = self.solver.settings()?;
        let files = self.corpus.read()?;
        let mut outputs =
            Outputs::sparing(files.iter().map(|file| &file.path)).and_sparing(self.settings.input_files());
        outputs.check(&self.output)?;
        let kernels: Vec<Kernel> = files.into_iter().flat_map(|file| file.kernels).collect();

        let is_interrupted = interruption().map_err(|error| Failure::new(format!("cannot catch signals: {error}")))?;
        let period = Duration::from_secs(if std::io::stderr().is_terminal() { 1 } else { 10 });
        let mut last_shown = Instant::now();
        let mut should_stop = |tally: Tally| {
            if last_shown.elapsed() >= period {
                last_shown = Instant::now();
                let show = if std::io::stderr().is_terminal() { Progress::overwrite } else { Progress::say };
                show(&describe(tally));
            }
            is_interrupted.load(Ordering::Relaxed) || started.elapsed() >= self.time
        };
        let findings =
            synthesize(&kernels, &compiler, &mut Solver::new(&solver_settings), self.seed, &mut should_stop)?;

        let ending = if findings.is_complete { "finished" } else { "stopped" };
        Progress::say(&format!("{ending}: {}; saved {}", describe(findings.tally), findings.saving));
        outputs.add(&self.output, findings.to_string());
        outputs.write()
    }
}

fn describe(Tally { harvested, searched, candidates, rules }: Tally) -> String {
    format!("searched {searched} of {harvested} expressions, candidates: {candidates}, rules: {rules}")
}

/// A flag that a signal sets. A second does no more, since `timeout` and its like send two.
fn interruption() -> std::io::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}
