//! Judging one case.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sylvite_ir::{Const, Error, Kernel};
use sylvite_passes::{Context, Options, Pipeline, Registry};

use super::case::Case;
use super::generate::exact;
use super::job::Run;
use super::oracle::Device;
use super::panics;
use crate::Compiler;
use crate::tools::validate::{Deviation, Reference};
use crate::tools::{device, execute};

/// A way in which Sylvite got a case wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Who did what, in words that are the same for every case that meets the same bug.
    pub cause: String,
    /// What happened in this case.
    pub detail: String,
}

impl Finding {
    /// Whether it was found before any outside tool had a part.
    #[cfg(feature = "cli")]
    pub(crate) fn blames_sylvite(&self) -> bool {
        self.cause.starts_with("pass `") || self.cause.starts_with(&culprit(None))
    }

    pub(super) fn new(cause: impl Into<String>, detail: impl ToString) -> Finding {
        Finding { cause: cause.into(), detail: detail.to_string() }
    }
}

/// What a [`Tester`] makes of a case.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Every pass kept the behaviour, and the kernel was printed.
    Passed,
    /// The kernel is invalid or undefined on its inputs, or its setup names no pass, so nothing can be wrong.
    Unusable(Error),
    /// Nothing was wrong, but the device cannot run the kernel, or the setup lacks a pass that it needs.
    Skipped(String),
    /// Something is wrong.
    Failed(Finding),
}

/// A verdict, and what the passes did on the way to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The verdict.
    pub verdict: Verdict,
    /// Each pass that changed the kernel, with what it counted.
    pub fired: BTreeMap<&'static str, BTreeMap<String, u64>>,
}

/// Runs a case's passes, holding each to the checking interpreter, and prints the result. Panics are findings too.
pub struct Tester {
    registry: Registry,
    options: Options,
    device: Option<Box<dyn Device>>,
    /// When to settle for a case that could be smaller. Each try at one that hangs a tool takes long.
    time_to_reduce: Duration,
}

fn failed(cause: String, detail: impl ToString) -> Verdict {
    Verdict::Failed(Finding::new(cause, detail))
}

impl Tester {
    /// A tester for these passes.
    pub fn new(registry: &Registry) -> Tester {
        Tester { registry: registry.clone(), options: Options::default(), device: None, time_to_reduce: Duration::MAX }
    }

    /// Takes from `options` whatever a case's [`Setup`](super::Setup) does not decide.
    pub fn with_options(self, options: Options) -> Tester {
        Tester { options, ..self }
    }

    pub(crate) fn with_device(self, device: impl Device + 'static, time_to_reduce: Duration) -> Tester {
        Tester { device: Some(Box::new(device)), time_to_reduce, ..self }
    }

    pub(crate) fn device(&self) -> Option<&dyn Device> {
        self.device.as_deref()
    }

    pub(crate) fn compiler_for(&self, Case { inputs, setup, .. }: &Case) -> Result<Compiler, Error> {
        let mut options = setup.options(&self.options);
        options.may_alias |= !inputs.aliases.is_empty();
        for (name, &value) in &setup.tuning {
            options.tuning.set(name, value)?;
        }
        let mut compiler = Compiler::new(&Default::default());
        (compiler.options, compiler.pipeline) = (options, Some(setup.pipeline(&self.registry)?));
        Ok(compiler)
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Judges a case.
    pub fn test(&self, case: &Case) -> Outcome {
        let mut outcome = Outcome { verdict: Verdict::Passed, fired: BTreeMap::new() };
        // The pass that is running, to blame for a panic.
        let at_work = Cell::new(None);
        outcome.verdict = match panics::catch(|| self.judge(case, &mut outcome, &at_work)) {
            Ok(verdict) => verdict.err().unwrap_or(Verdict::Passed),
            Err(panic) => failed(format!("{} panics at {}", culprit(at_work.get()), panic.place), panic.message),
        };
        outcome
    }

    /// The smallest case that can be reached from this one and still fails with the same cause.
    pub fn reduce(&self, case: Case, finding: &Finding) -> Case {
        let started = Instant::now();
        let still_fails = |case: &Case| {
            started.elapsed() < self.time_to_reduce
                && matches!(self.test(case).verdict, Verdict::Failed(found) if found.cause == finding.cause)
        };
        let reduced = case.reduce(still_fails);

        // Much of what is left may only be there to get the rest past the earlier passes. So try the guilty one first.
        let Some(guilty) = self.blamed_in(&finding.cause) else { return reduced };
        let mut direct = reduced.clone();
        direct.setup.first_passes = vec![guilty.into()];
        if !still_fails(&direct) {
            return reduced;
        }
        let direct = direct.reduce(|case| !case.setup.first_passes.is_empty() && still_fails(case));
        let lines = |case: &Case| case.kernel.to_string().lines().count();
        if lines(&direct) < lines(&reduced) { direct } else { reduced }
    }

    /// The pass that a message starts by naming. The pipeline finds some faults after the step that shows the pass's work.
    fn blamed_in(&self, message: &str) -> Option<&'static str> {
        let mut names = self.registry.passes().into_iter().map(|pass| pass.name());
        names.find(|name| message.starts_with(&culprit(Some(name))))
    }

    fn judge(&self, case: &Case, outcome: &mut Outcome, at_work: &Cell<Option<&'static str>>) -> Result<(), Verdict> {
        let Case { kernel, inputs, setup } = case;
        let compiler = self.compiler_for(case).map_err(Verdict::Unusable)?;
        kernel.verify().map_err(Verdict::Unusable)?;
        crate::runtime_limits::check_signature(kernel, &compiler.options).map_err(Verdict::Unusable)?;
        let reference = Reference::new(kernel, inputs.clone()).map_err(Verdict::Unusable)?;
        let may_be_refused = setup.may_lack_a_lowering(&self.registry);
        let refuse = |pass: Option<&str>, error: &Error| match may_be_refused
            && (pass.is_none() || error.message.contains("cannot run while"))
        {
            true => Verdict::Skipped(error.message.clone()),
            false => refusal(pass, error),
        };
        let lowered = lower(kernel, &compiler.passes(), &compiler.options, &reference, outcome, at_work);
        let lowered = lowered.and_then(|passed| {
            passed.map_err(|error| refuse(self.blamed_in(&error.message).or(at_work.get()), &error))
        })?;
        compiler.print(&[lowered]).map_err(|error| refuse(None, &error))?;

        let Some(device) = &self.device else { return Ok(()) };
        let (job, names) = device.job(&compiler, kernel, inputs).map_err(from_tool)?;
        let mut outputs = inputs.clone();
        match device.run(&job).map_err(Verdict::Failed)? {
            Run::Skipped(why) => return Err(Verdict::Skipped(why)),
            Run::Finished(contents) => {
                for (name, bytes) in names.into_iter().zip(contents) {
                    outputs.buffers.entry(name).or_default().bytes = bytes;
                }
            }
        }
        reference.compare(&outputs, equal_numbers).map_err(|deviation| {
            // Saying which kind it is also keeps the reducer from drifting from one to the other.
            let mut rerun = inputs.clone();
            let ran = exact::enforce(kernel).and_then(|exact| sylvite_ir::interp::run(&exact, &mut rerun));
            let is_exact = ran.is_ok() && reference.compare(&rerun, equal_numbers).is_ok();
            let excuse = if is_exact { "" } else { ", perhaps from arithmetic that it only approximates" };
            let name = if device.is_vulkan() { "Vulkan" } else { "Direct3D" };
            failed(format!("{name} gives another result{excuse}"), deviation.detail)
        })
    }
}

/// The outer result is whether each pass kept the behaviour, and the inner one whether it accepted the kernel.
fn lower(
    kernel: &Kernel,
    pipeline: &Pipeline,
    options: &Options,
    reference: &Reference,
    outcome: &mut Outcome,
    at_work: &Cell<Option<&'static str>>,
) -> Result<Result<Kernel, Error>, Verdict> {
    let name_at = |position: usize| pipeline.passes().get(position).map(|pass| pass.name());
    let mut deviation = None;
    at_work.set(name_at(0));
    let lowered = pipeline.run(kernel.clone(), &mut Context::new(options), |step| {
        if step.changed() {
            let counts = outcome.fired.entry(step.pass.name()).or_default();
            for (what, times) in step.counters.iter() {
                *counts.entry(what.clone()).or_default() += times;
            }
            deviation = step.after.verify().map_err(Deviation::invalid).and_then(|()| reference.check_step(step)).err();
        }
        if deviation.is_some() {
            return Err(Error::new("stopped"));
        }
        at_work.set(name_at(step.number));
        Ok(())
    });
    match deviation {
        Some(Deviation { kind, detail, .. }) => Err(failed(format!("{} {kind}", culprit(at_work.get())), detail)),
        None => Ok(lowered),
    }
}

fn culprit(pass: Option<&str>) -> String {
    pass.map_or("the compiler".into(), |name| format!("pass `{name}`"))
}

fn refusal(pass: Option<&str>, error: &Error) -> Verdict {
    failed(format!("{} fails: {}", culprit(pass), gist(&error.message)), error)
}

fn from_tool(error: execute::Error) -> Verdict {
    match error {
        execute::Error::Compile(error) => refusal(None, &error),
        execute::Error::Device(device::Error::BadLaunch(why)) if why.ends_with("lacks") => Verdict::Skipped(why),
        execute::Error::Device(error) => Verdict::Failed(from_device(&error)),
    }
}

pub(super) fn from_device(error: &device::Error) -> Finding {
    let device::Error::Refused { tool, messages } = error else {
        return Finding::new(gist(error.to_string().lines().next().unwrap_or_default()), error);
    };
    let first = messages.lines().find_map(|line| Some(line.split_once("error")?.1)).unwrap_or_default();
    Finding::new(format!("{tool} refuses the HLSL: {}", gist(first.trim_start_matches([':', ' ']))), messages)
}

/// A message without the names and numbers of one case. Codes such as `X3663` stay.
pub(super) fn gist(message: &str) -> String {
    const MAX_WORDS: usize = 16;
    let mut words = Vec::new();
    for word in message.split_whitespace().take(MAX_WORDS) {
        let is_name = word.contains(['`', '\'', '%']);
        let is_number = word.starts_with(|first: char| first.is_ascii_digit());
        words.push(if is_name || is_number { "_" } else { word });
    }
    words.join(" ")
}

/// Devices need not keep the sign of a zero.
fn equal_numbers(a: Const, b: Const) -> bool {
    a == b || (a.ty().is_float() && a.as_float() == b.as_float())
}
