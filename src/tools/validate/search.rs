//! Searching for inputs on which a kernel that came without any is defined.
//!
//! Halide's kernels trust their scalars to describe their buffers, and most scalars have names such as `t57` that say
//! nothing. So the search is a hill climb:
//!
//! 1. Start from a plausible [`Guess`], and interpret the kernel on it.
//! 2. Give the run a penalty for each access that goes wrong, and a large one if it reaches no new access.
//! 3. Change one scalar that has an [`Influence`] on an access which goes wrong, or on the branches around one which
//!    nothing has reached yet. Keep the change unless the penalty grows.
//! 4. At a penalty of zero the inputs are usable. Begin the next set from them.
//!
//! For `out[x - t3] = 1`, the first guess has `t3 = 1`, and thread 0 stores at -1. Only `t3` influences that index, so it
//! is changed until it is zero or less.
//!
//! Buffers are cut to the last element that the kernel touches, so that a pass which reads further is caught.

use fastrand::Rng;
use rustc_hash::FxHashSet;
use sylvite_ir::interp::{self, Dispatch, Fault, Finding, Trace};
use sylvite_ir::{Error, Extent, Kernel, Result, StmtId};

use super::guess::{Guess, MAX_COUNT, MAX_LENGTH};
use super::influence::Influence;

/// Guesses without progress that end a climb.
const PATIENCE: usize = 300;
/// Climbs that may fail before the search stops looking for new accesses. As many more make it give up.
const FAILURES: usize = 3;
/// Sets of inputs that may be added only to reach more of the kernel.
const EXTRA_SETS: usize = 12;
/// Steps for one guess, and for all the guesses at a kernel.
const STEPS_TO_TRY: u64 = 16_000_000;
const STEPS_TO_SEARCH: u64 = 32_000_000;
/// Lowering makes a kernel take more steps, though never this many times more.
const LOWERING_ALLOWANCE: u64 = 256;

/// The penalty of a guess that reaches nothing new. It outweighs any faults, or the search would settle for doing nothing.
const NOTHING_NEW: u64 = 1 << 32;

/// What the search found.
pub struct Invented {
    /// Launches on which the kernel is defined.
    pub usable: Vec<Dispatch>,
    /// What they leave untested.
    pub shortfall: Option<Error>,
}

/// About `count` sets of inputs, or more if it takes more to reach every access. They are the same every time.
pub fn invent_inputs(kernel: &Kernel, count: usize) -> Invented {
    let mut search = Search {
        kernel,
        influence: Influence::of(kernel),
        random: Rng::with_seed(0),
        unreached: accesses(kernel).collect(),
        wants_new_access: true,
        steps: 0,
    };
    // One thread shows most mistakes, in a fraction of the time.
    let mut probe = kernel.clone();
    for thread_loop in &mut probe.grid.threads {
        thread_loop.extent = Extent::Fixed(1);
    }

    let mut start = Guess::first(kernel, &mut search.random);
    let mut usable = Vec::new();
    let mut first_problem = None;
    let mut failures = 0;
    while failures < 2 * FAILURES && usable.len() < count + EXTRA_SETS {
        search.wants_new_access = !search.unreached.is_empty() && failures < FAILURES;
        let has_enough = !search.wants_new_access && usable.len() >= count;
        let climbs = usable.len() + failures;
        if has_enough || (search.is_spent() && climbs > 1) {
            break;
        }
        let guess =
            if usable.is_empty() { start.clone() } else { start.another(kernel, usable.len(), &mut search.random) };
        let good_for_one_thread = search.climb(&probe, guess).guess;
        let trial = search.climb(kernel, good_for_one_thread);
        if trial.penalty > 0 {
            failures += 1;
            first_problem = first_problem.or(trial.problem);
            continue;
        }
        search.unreached.retain(|id| !trial.reached.contains(id));
        usable.push(trial.guess.dispatch(kernel, STEPS_TO_TRY * LOWERING_ALLOWANCE));
        start = trial.guess;
    }
    let shortfall = match first_problem {
        Some(problem) if usable.is_empty() => Some(nothing_usable(kernel, problem)),
        _ => search.unreached_accesses(),
    };
    Invented { usable, shortfall }
}

/// The statements that touch memory, in order.
fn accesses(kernel: &Kernel) -> impl Iterator<Item = StmtId> {
    kernel.stmts().filter(|(_, stmt)| stmt.place().is_some()).map(|(id, _)| id)
}

fn nothing_usable(kernel: &Kernel, problem: Error) -> Error {
    let message = format!("found no inputs on which kernel `{}` is defined, so it was not interpreted", kernel.name);
    Error::new(message).at(problem.span).with_help(format!("the best guess ended in: {}", problem.message))
}

/// A statement that goes wrong.
#[derive(Clone, Copy)]
struct FaultyAccess {
    stmt: StmtId,
    lowest_index: i32,
}

impl FaultyAccess {
    /// A negative index that comes nearer to zero is progress.
    fn penalty(&self) -> u64 {
        let distance_below_zero = self.lowest_index.min(0).unsigned_abs();
        32 + u64::from(distance_below_zero.checked_ilog2().unwrap_or(0))
    }
}

/// A guess, and how the kernel ran on it.
struct Trial {
    guess: Guess,
    /// Zero for usable inputs.
    penalty: u64,
    /// The first thing that makes them unusable.
    problem: Option<Error>,
    faults: Vec<FaultyAccess>,
    reached: Vec<StmtId>,
}

struct Search<'k> {
    kernel: &'k Kernel,
    influence: Influence,
    random: Rng,
    unreached: FxHashSet<StmtId>,
    /// Whether a guess has to reach one of them.
    wants_new_access: bool,
    steps: u64,
}

impl Search<'_> {
    fn is_spent(&self) -> bool {
        self.steps > STEPS_TO_SEARCH
    }

    /// Keeps each change that leaves things no worse.
    fn climb(&mut self, kernel: &Kernel, start: Guess) -> Trial {
        let mut best = self.try_out(kernel, start);
        let mut patience = PATIENCE;
        while best.penalty > 0 && patience > 0 && !self.is_spent() {
            let guess = self.vary(&best);
            let trial = self.try_out(kernel, guess);
            patience = if trial.penalty < best.penalty { PATIENCE } else { patience - 1 };
            if trial.penalty <= best.penalty {
                best = trial;
            }
        }
        best
    }

    /// A guess that differs from a trial's in one scalar, or in the launch.
    fn vary(&mut self, from: &Trial) -> Guess {
        let (kernel, random) = (self.kernel, &mut self.random);
        let unreached: Vec<StmtId> = accesses(kernel).filter(|id| self.unreached.contains(id)).collect();
        let some_unreached = unreached.get(random.usize(..unreached.len().max(1))).copied();
        let some_fault = random.choice(&from.faults).copied();

        // Reaching something new comes before mending what goes wrong.
        let to_reach = some_unreached.filter(|_| from.penalty >= NOTHING_NEW);
        let to_mend = some_fault.filter(|_| to_reach.is_none());
        let candidates = match (to_reach, to_mend) {
            (Some(stmt), _) => self.influence.on_reaching(stmt),
            // Now and then, try to avoid the access altogether.
            (_, Some(fault)) if random.u8(..8) == 0 => self.influence.on_reaching(fault.stmt),
            (_, Some(fault)) => self.influence.on_index(fault.stmt),
            (None, None) => self.influence.on_anything(),
        };

        let mut guess = from.guess.clone();
        // One time in ten, the launch changes even though a scalar could.
        let Some(scalar) = random.choice(candidates).filter(|_| random.u8(..10) != 0) else {
            guess.change_launch(kernel, random);
            return guess;
        };
        match to_mend {
            _ if self.influence.counts_iterations(scalar) => guess.redraw(kernel, scalar, MAX_COUNT, random),
            Some(fault) if fault.lowest_index < 0 && random.bool() => {
                guess.shift(kernel, scalar, fault.lowest_index, random)
            }
            Some(_) if random.bool() => guess.spread(kernel, scalar, random),
            _ => guess.redraw(kernel, scalar, MAX_LENGTH, random),
        }
        guess
    }

    /// Runs a guess, and again if its buffers turn out too short.
    fn try_out(&mut self, kernel: &Kernel, mut guess: Guess) -> Trial {
        let is_probe = !std::ptr::eq(kernel, self.kernel);
        let mut reruns_left = 2;
        loop {
            let mut trace = match self.interpret(kernel, &guess) {
                Ok(trace) => trace,
                Err(error) => {
                    return Trial { guess, penalty: u64::MAX, problem: Some(error), faults: vec![], reached: vec![] };
                }
            };
            let findings = std::mem::take(&mut trace.findings);
            let (overruns, mut others): (Vec<_>, Vec<_>) =
                findings.into_iter().partition(|finding| needs_longer_buffer(kernel, finding, &trace));
            if is_probe {
                // Without the other threads, only an index can be judged.
                others.retain(|finding| finding.fault == Fault::OutOfBounds);
                trace.findings = others;
                return self.score(guess, &trace);
            }
            guess.fit(kernel, &trace);
            if overruns.is_empty() || reruns_left == 0 {
                trace.findings = [others, overruns].concat();
                return self.score(guess, &trace);
            }
            reruns_left -= 1;
        }
    }

    /// Runs the kernel, and counts that against the search's budget.
    fn interpret(&mut self, kernel: &Kernel, guess: &Guess) -> Result<Trace> {
        const BYTES_FILLED_PER_STEP: u64 = 64;
        let mut inputs = guess.dispatch(kernel, STEPS_TO_TRY);
        self.steps += kernel.values().len() as u64;
        for buffer in inputs.buffers.values() {
            self.steps += buffer.bytes.len() as u64 / BYTES_FILLED_PER_STEP;
        }
        let outcome = interp::trace(kernel, &mut inputs);
        self.steps += outcome.as_ref().map_or(STEPS_TO_TRY / 2, |trace| trace.steps);
        outcome
    }

    fn score(&self, guess: Guess, trace: &Trace) -> Trial {
        let mut faults = Vec::new();
        for finding in &trace.findings {
            let lowest_index = trace.reached.get(&finding.stmt).map_or(0, |indices| *indices.start());
            faults.push(FaultyAccess { stmt: finding.stmt, lowest_index });
        }
        let mut penalty = faults.iter().map(FaultyAccess::penalty).sum();
        let reached: Vec<StmtId> = trace.reached.keys().copied().collect();
        if self.wants_new_access && !reached.iter().any(|id| self.unreached.contains(id)) {
            penalty += NOTHING_NEW;
        }
        let problem = trace.findings.first().map(|first| Error::new(&first.message).at(first.at.span));
        Trial { guess, penalty, problem, faults, reached }
    }

    /// A warning about the accesses that no usable inputs reach, if there are any.
    fn unreached_accesses(&self) -> Option<Error> {
        let kernel = self.kernel;
        let first = accesses(kernel).find(|id| self.unreached.contains(id))?;
        let message = format!(
            "found no inputs that reach {} of the {} accesses in kernel `{}`",
            self.unreached.len(),
            accesses(kernel).count(),
            kernel.name
        );
        Some(Error::new(message).at(kernel.stmt_span(first)).with_help("this is the first of them"))
    }
}

/// Whether a finding says only that the guess has made a buffer too short.
fn needs_longer_buffer(kernel: &Kernel, finding: &Finding, trace: &Trace) -> bool {
    if finding.fault != Fault::OutOfBounds || !Guess::sizes(kernel, finding.stmt) {
        return false;
    }
    let indices = &trace.reached[&finding.stmt];
    *indices.start() >= 0 && *indices.end() < MAX_LENGTH
}
