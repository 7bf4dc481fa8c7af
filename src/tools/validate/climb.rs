//! Changing a guess until a kernel is defined on it, and does something that is wanted.
//!
//! Halide's kernels trust their scalars to describe their buffers, and most scalars have names such as `t57` that say
//! nothing. There are two ways to move:
//!
//! - To *steer* is to bring a number into a range. One knob that has an [`Influence`] on the number is turned, which
//!   shows the slope, and then turned by as much as the slope calls for.
//! - To *mend* is a hill climb. A run has a penalty for each access that goes wrong, and a large one if it loses what
//!   was wanted. One knob that bears on such an access is steered or drawn anew, and kept unless the penalty grows.
//!
//! For `out[x - t3] = 1`, the first guess has `t3 = 1`, and thread 0 stores at -1. Only `t3` influences that index, so it
//! is changed until it is zero or less.

use fastrand::Rng;
use sylvite_ir::interp::{self, Fault, Finding, Trace};
use sylvite_ir::{Error, Extent, Kernel, Result};

use super::goals::{Aim, Run};
use super::guess::{Guess, MAX_COUNT, MAX_LENGTH};
use super::influence::{Influence, Knob};
use super::sample::Sample;

/// The most steps for one guess.
pub const STEPS_TO_TRY: u64 = 16_000_000;
/// The penalty of a guess that loses what was wanted. It outweighs any faults, or a climb would settle for doing nothing.
const LOST: u64 = 1 << 32;
/// Buffers are cut to this length where only indices and margins are looked at.
const SHORT_BUFFER: u32 = 4096;
pub const LITTLE_SLACK: u32 = 4;
/// Turns of a knob that bring no progress, before steering gives up.
const STEERING_PATIENCE: usize = 5;

/// How many threads of each block run.
#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    /// That shows most mistakes, in a fraction of the time.
    One,
    All,
}

/// A guess, and how the kernel ran on it.
pub struct Trial<'k> {
    pub guess: Guess<'k>,
    /// Zero for usable inputs.
    pub penalty: u64,
    pub run: Result<Run>,
}

impl Trial<'_> {
    /// The first thing that makes the inputs unusable.
    pub fn problem(&self) -> Option<Error> {
        match &self.run {
            Ok(run) => run.trace.findings.first().map(|first| Error::new(&first.message).at(first.at.span)),
            Err(error) => Some(error.clone()),
        }
    }
}

pub struct Climber<'k> {
    kernel: &'k Kernel,
    with_one_thread: Kernel,
    pub influence: Influence,
    pub random: Rng,
    /// How many more steps all the runs may take.
    pub steps_left: u64,
    /// How many one run may take.
    pub step_limit: u64,
    /// How many iterations or blocks a knob may be steered to.
    pub max_count: f64,
    /// How far above zero a negative index of a buffer may be moved.
    pub slack: u32,
}

impl<'k> Climber<'k> {
    pub fn new(kernel: &'k Kernel) -> Climber<'k> {
        let mut with_one_thread = kernel.clone();
        for thread_loop in &mut with_one_thread.grid.threads {
            thread_loop.extent = Extent::Fixed(1);
        }
        Climber {
            kernel,
            with_one_thread,
            influence: Influence::of(kernel),
            random: Rng::with_seed(0),
            steps_left: 0,
            step_limit: STEPS_TO_TRY,
            max_count: MAX_COUNT.into(),
            slack: LITTLE_SLACK,
        }
    }

    /// Whether the kernel fixes more blocks than one run has steps for, going by the first and the last.
    pub fn needs_a_sample(&mut self, guess: &Guess<'k>) -> bool {
        let counts = self.kernel.grid.blocks.iter().filter_map(|block_loop| block_loop.fixed());
        let blocks = counts.map(u64::from).fold(1, u64::saturating_mul);
        if blocks <= Sample::MOST_BLOCKS {
            return false;
        }
        let mut ends = guess.clone();
        ends.sample = Some(Sample::ENDS);
        let Ok(run) = self.interpret(&ends, Threads::All, SHORT_BUFFER) else { return true };
        (run.trace.steps / 2).saturating_mul(blocks) > STEPS_TO_TRY
    }

    /// A guess that meets all these aims, if steering finds one. It need not leave the kernel defined.
    pub fn steer(&mut self, mut guess: Guess<'k>, way: &[Aim], threads: Threads) -> Option<Guess<'k>> {
        let mut run = self.interpret(&guess, threads, SHORT_BUFFER).ok()?;
        let mut patience = STEERING_PATIENCE;
        for _ in 0..4 * (way.len() + STEERING_PATIENCE) {
            let (position, distance) = progress(way, &run);
            let Some(aim) = way.get(position) else { return Some(guess) };
            if patience == 0 || self.steps_left == 0 {
                break;
            }
            patience -= 1;
            let (turned, turned_run) = self.turn_towards(&guess, aim, aim.miss(&run)?, threads)?;
            let (new_position, new_distance) = progress(way, &turned_run);
            if new_position > position || (new_position == position && new_distance < distance) {
                (guess, run, patience) = (turned, turned_run, STEERING_PATIENCE);
            }
        }
        None
    }

    /// Turns one knob so as to make up for `miss`, as nearly as its slope allows.
    fn turn_towards(&mut self, from: &Guess<'k>, aim: &Aim, miss: f64, threads: Threads) -> Option<(Guess<'k>, Run)> {
        let knob = self.random.choice(aim.knobs(self.kernel, &self.influence))?;
        let beyond = if aim.is_open() { f64::from(self.random.u8(..6)).copysign(miss) } else { 0.0 };
        let wanted = miss + beyond;
        // A small turn shows the slope here, and a large one gets out of a clamp.
        let size = if self.random.bool() { wanted.abs().max(1.0) } else { 1.0 };
        let is_count = !matches!(knob, Knob::Scalar(_));
        let first_turn = if is_count || self.random.bool() { size } else { -size };
        let (first, first_run) = self.turned(from, knob, first_turn, threads)?;
        let slope = aim.miss(&first_run).map(|left| (miss - left) / (first.setting(knob) - from.setting(knob)));
        match slope {
            _ if aim.is_met(&first_run) => Some((first, first_run)),
            Some(slope) if slope.is_normal() => self.turned(from, knob, wanted / slope, threads),
            _ => self.turned(from, knob, if is_count { 8.0 * size } else { -first_turn }, threads),
        }
    }

    fn turned(&mut self, from: &Guess<'k>, knob: Knob, amount: f64, threads: Threads) -> Option<(Guess<'k>, Run)> {
        let adds_work = !matches!(knob, Knob::Scalar(_)) || self.influence.counts_iterations(knob);
        let (mut guess, setting) = (from.clone(), from.setting(knob));
        let bounded = (setting + amount).clamp(-self.max_count, self.max_count) - setting;
        guess.turn(knob, if adds_work { bounded } else { amount });
        let run = self.interpret(&guess, threads, SHORT_BUFFER).ok()?;
        Some((guess, run))
    }

    /// Climbs until the kernel is defined and meets one of `wanted`, or until `patience` guesses bring no progress.
    pub fn mend(&mut self, start: Guess<'k>, wanted: &[Aim], patience: usize) -> Trial<'k> {
        // One thread may never do what is wanted, and then only its faults can be mended.
        let mut alone = self.try_out(start, wanted, Threads::One);
        let wanted_alone = if alone.penalty >= LOST && wanted.len() == 1 { &[] } else { wanted };
        if wanted_alone.is_empty() && alone.run.is_ok() {
            alone.penalty %= LOST;
        }
        let good_for_one_thread = self.climb(alone, wanted_alone, patience, Threads::One).guess;
        let together = self.try_out(good_for_one_thread, wanted, Threads::All);
        self.climb(together, wanted, patience, Threads::All)
    }

    /// Keeps each change that leaves things no worse.
    fn climb(&mut self, mut best: Trial<'k>, wanted: &[Aim], patience: usize, threads: Threads) -> Trial<'k> {
        let mut tries_left = patience;
        while best.penalty > 0 && tries_left > 0 && self.steps_left > 0 {
            let guess = self.vary(&best, wanted);
            let trial = self.try_out(guess, wanted, threads);
            tries_left = if trial.penalty < best.penalty { patience } else { tries_left - 1 };
            if trial.penalty <= best.penalty {
                best = trial;
            }
        }
        best
    }

    /// A guess that differs from a trial's in one scalar, or in the launch.
    fn vary(&mut self, from: &Trial<'k>, wanted: &[Aim]) -> Guess<'k> {
        let findings = from.run.as_ref().map_or(&[][..], |run| &run.trace.findings);
        let lost = self.random.choice(wanted).filter(|_| from.penalty >= LOST && from.run.is_ok());
        // Getting what is wanted comes before mending what goes wrong.
        let fault = self.random.choice(findings).filter(|_| lost.is_none());
        if let (Some(fault), Ok(run)) = (fault, &from.run)
            && fault.fault == Fault::OutOfBounds
            && let in_bounds = Aim::in_bounds(self.kernel, fault.stmt)
            && let Some(miss) = in_bounds.miss(run).filter(|&miss| miss != 0.0 && self.random.u8(..4) != 0)
            && let Some(steered) = self.steer_index(&from.guess, &in_bounds, miss)
        {
            return steered;
        }
        let candidates = match (lost, fault) {
            (Some(aim), _) => match aim.access() {
                Some(access) => self.influence.on_reaching(access),
                None => aim.knobs(self.kernel, &self.influence),
            },
            // Now and then, try to avoid the access altogether.
            (_, Some(fault)) if self.random.u8(..8) == 0 => self.influence.on_reaching(fault.stmt),
            // The other party to a race may be the one that can move.
            (_, Some(fault)) if fault.fault == Fault::Race && self.random.u8(..4) == 0 => self.influence.on_anything(),
            (_, Some(fault)) => self.influence.on_index(fault.stmt),
            (None, None) => self.influence.on_anything(),
        };

        let (mut guess, random) = (from.guess.clone(), &mut self.random);
        // One time in ten, the launch changes even though a scalar could.
        match random.choice(candidates).filter(|_| random.u8(..10) != 0) {
            Some(knob @ Knob::Scalar(id)) if self.influence.counts_iterations(knob) => {
                guess.redraw(id, MAX_COUNT, random)
            }
            Some(Knob::Scalar(id)) if fault.is_some() && random.bool() => guess.spread(id, random),
            Some(Knob::Scalar(id)) => guess.redraw(id, MAX_LENGTH, random),
            _ => guess.change_launch(random),
        }
        guess
    }

    /// Moves the indices of an access by `miss`. One thread's index shows the slope as well as the worst one does.
    fn steer_index(&mut self, from: &Guess<'k>, in_bounds: &Aim, miss: f64) -> Option<Guess<'k>> {
        let access = in_bounds.access()?;
        let scalars: Vec<Knob> =
            self.influence.on_index(access).into_iter().filter(|knob| matches!(knob, Knob::Scalar(_))).collect();
        let knob = self.random.choice(scalars)?;
        let lowest = |run: &Run| Some(f64::from(*run.trace.reached.get(&access)?.start()));
        let before = lowest(&self.interpret(from, Threads::One, SHORT_BUFFER).ok()?)?;
        let slack = if in_bounds.is_open() { self.slack } else { LITTLE_SLACK };
        let nudge = if self.random.bool() { 1.0 } else { -1.0 };
        let (nudged, run) = self.turned(from, knob, nudge, Threads::One)?;
        let slope = (lowest(&run)? - before) / (nudged.setting(knob) - from.setting(knob));
        let (mut guess, amount) = (from.clone(), (miss + f64::from(self.random.u32(..slack)) * miss.signum()) / slope);
        let is_too_far = self.influence.counts_iterations(knob) && amount.abs() > self.max_count;
        (slope.is_normal() && !is_too_far).then(|| {
            guess.turn(knob, amount);
            guess
        })
    }

    /// Runs a guess, and again if its buffers turn out too short.
    fn try_out(&mut self, mut guess: Guess<'k>, wanted: &[Aim], threads: Threads) -> Trial<'k> {
        let mut reruns_left = 2;
        loop {
            let max_length = if threads == Threads::One { SHORT_BUFFER } else { u32::MAX };
            let mut run = match self.interpret(&guess, threads, max_length) {
                Ok(run) => run,
                Err(error) => return Trial { guess, penalty: u64::MAX, run: Err(error) },
            };
            let findings = std::mem::take(&mut run.trace.findings);
            let (overruns, mut others): (Vec<_>, Vec<_>) =
                findings.into_iter().partition(|finding| needs_longer_buffer(self.kernel, finding, &run.trace));
            if threads == Threads::One {
                // Without the other threads, only an index can be judged.
                others.retain(|finding| finding.fault == Fault::OutOfBounds);
                run.trace.findings = others;
                return score(guess, run, wanted);
            }
            guess.fit(self.kernel, &run.trace);
            if overruns.is_empty() || reruns_left == 0 {
                run.trace.findings = [others, overruns].concat();
                return score(guess, run, wanted);
            }
            reruns_left -= 1;
        }
    }

    /// Runs the kernel, and counts that against the budget.
    fn interpret(&mut self, guess: &Guess, threads: Threads, max_length: u32) -> Result<Run> {
        const BYTES_FILLED_PER_STEP: usize = 64;
        const STEPS_TO_START: usize = 1000;
        let kernel = if threads == Threads::One { &self.with_one_thread } else { self.kernel };
        let mut inputs = guess.dispatch(kernel, self.step_limit, max_length);
        let bytes: usize = inputs.buffers.values().map(|buffer| buffer.bytes.len()).sum();
        let setting_up = STEPS_TO_START + 4 * kernel.values().len() + bytes / BYTES_FILLED_PER_STEP;
        let outcome = interp::trace_margins(kernel, &mut inputs);
        let running = outcome.as_ref().map_or(self.step_limit / 2, |(trace, _)| trace.steps);
        self.steps_left = self.steps_left.saturating_sub(setting_up as u64 + running);
        outcome.map(|(trace, margins)| Run { trace, margins })
    }
}

/// The position of the first aim that a run does not meet, and by how much it misses.
fn progress(way: &[Aim], run: &Run) -> (usize, f64) {
    let position = way.iter().take_while(|aim| aim.is_met(run)).count();
    (position, way.get(position).and_then(|aim| aim.miss(run)).map_or(f64::INFINITY, f64::abs))
}

fn score<'k>(guess: Guess<'k>, run: Run, wanted: &[Aim]) -> Trial<'k> {
    let mut penalty = 0;
    for finding in &run.trace.findings {
        // A negative index that comes nearer to zero is progress.
        let lowest_index = run.trace.reached.get(&finding.stmt).map_or(0, |indices| *indices.start());
        penalty += 32 + u64::from(lowest_index.min(0).unsigned_abs().checked_ilog2().unwrap_or(0));
    }
    if !wanted.is_empty() && !wanted.iter().any(|aim| aim.is_met(&run)) {
        penalty += LOST;
    }
    Trial { guess, penalty, run: Ok(run) }
}

/// Whether a finding says only that the guess has made a buffer too short.
fn needs_longer_buffer(kernel: &Kernel, finding: &Finding, trace: &Trace) -> bool {
    if finding.fault != Fault::OutOfBounds || !Guess::sizes(kernel, finding.stmt) {
        return false;
    }
    let indices = &trace.reached[&finding.stmt];
    *indices.start() >= 0 && *indices.end() < MAX_LENGTH
}
