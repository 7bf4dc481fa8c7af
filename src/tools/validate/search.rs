//! Searching for inputs on which a kernel that came without any is defined.
//!
//! Halide's kernels trust their scalars to describe their buffers, and most scalars have names such as `t57` that say
//! nothing. So the search starts from a plausible guess and changes one scalar at a time: one that steers an access
//! which goes wrong, or the branches around one which nothing has reached yet. Buffers are then cut to the last element
//! that the kernel touches, so that a pass which reads further is caught.

use fastrand::Rng;
use rustc_hash::FxHashSet;
use sylvite_ir::interp::{self, Dispatch, Fault, Trace};
use sylvite_ir::{Error, Extent, Kernel, StmtId};

use super::guess::{Guess, MAX_COUNT, MAX_LENGTH};
use super::influence::Influence;

/// Guesses without progress that end a climb, and climbs that may fail before the search gives up.
const GUESSES: usize = 300;
const FAILURES: usize = 3;
/// Sets of inputs that may be added only to reach more of the kernel.
const EXTRA_SETS: usize = 12;
/// Steps for one guess, and for all the guesses at a kernel.
const STEPS_TO_TRY: u64 = 16_000_000;
const STEPS_TO_SEARCH: u64 = 32_000_000;
/// Lowering makes a kernel take more steps, though never this many times more.
const LOWERING_ALLOWANCE: u64 = 256;

/// The badness of a guess that reaches nothing new. It outweighs any faults, or the search would settle for doing nothing.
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
    let unreached = kernel.stmts().filter(|(_, stmt)| stmt.place().is_some()).map(|(id, _)| id).collect();
    let (influence, random) = (Influence::of(kernel), Rng::with_seed(0));
    let mut search = Search { kernel, influence, random, unreached, wants_new: true, steps: 0 };
    // One thread shows most mistakes, in a fraction of the time.
    let mut probe = kernel.clone();
    probe.grid.threads.iter_mut().for_each(|each| each.extent = Extent::Fixed(1));

    let mut start = Guess::first(kernel, &mut search.random);
    let (mut usable, mut problem, mut failures) = (Vec::new(), None, 0);
    while failures < 2 * FAILURES && usable.len() < count + EXTRA_SETS {
        search.wants_new = !search.unreached.is_empty() && failures < FAILURES;
        if (!search.wants_new && usable.len() >= count) || (search.is_spent() && usable.len() + failures > 1) {
            break;
        }
        let guess =
            if usable.is_empty() { start.clone() } else { start.another(kernel, usable.len(), &mut search.random) };
        let guess = search.climb(&probe, guess).guess;
        let trial = search.climb(kernel, guess);
        if trial.badness > 0 {
            (failures, problem) = (failures + 1, problem.or(trial.problem));
            continue;
        }
        search.unreached.retain(|id| !trial.reached.contains(id));
        usable.push(trial.guess.dispatch(kernel, STEPS_TO_TRY * LOWERING_ALLOWANCE));
        start = trial.guess;
    }
    Invented { shortfall: search.shortfall(problem.filter(|_| usable.is_empty())), usable }
}

struct Trial {
    guess: Guess,
    /// Zero for usable inputs.
    badness: u64,
    /// The first thing that makes them unusable.
    problem: Option<Error>,
    /// The statements that go wrong, each with the lowest index that it used.
    faults: Vec<(StmtId, i32)>,
    reached: Vec<StmtId>,
}

struct Search<'k> {
    kernel: &'k Kernel,
    influence: Influence,
    random: Rng,
    unreached: FxHashSet<StmtId>,
    /// Whether a guess has to reach one of them.
    wants_new: bool,
    steps: u64,
}

impl Search<'_> {
    fn is_spent(&self) -> bool {
        self.steps > STEPS_TO_SEARCH
    }

    /// Keeps each change that leaves things no worse.
    fn climb(&mut self, kernel: &Kernel, start: Guess) -> Trial {
        let mut best = self.try_out(kernel, start);
        let mut patience = GUESSES;
        while best.badness > 0 && patience > 0 && !self.is_spent() {
            let guess = self.vary(&best);
            let trial = self.try_out(kernel, guess);
            patience = if trial.badness < best.badness { GUESSES } else { patience - 1 };
            if trial.badness <= best.badness {
                best = trial;
            }
        }
        best
    }

    fn vary(&mut self, from: &Trial) -> Guess {
        let (mut guess, random) = (from.guess.clone(), &mut self.random);
        let mut unreached = self.kernel.stmts().map(|(id, _)| id).filter(|id| self.unreached.contains(id));
        let wanted = unreached.nth(random.usize(..self.unreached.len().max(1))).filter(|_| from.badness >= NOTHING_NEW);
        let fault = random.choice(&from.faults).copied().filter(|_| wanted.is_none());
        let steering = match (wanted, fault) {
            (Some(stmt), _) => self.influence.on_reaching(stmt),
            (_, Some((stmt, _))) if random.u8(..8) == 0 => self.influence.on_reaching(stmt),
            (_, Some((stmt, _))) => self.influence.on_index(stmt),
            _ => self.influence.on_anything(),
        };
        match (random.choice(steering).filter(|_| random.u8(..10) != 0), fault) {
            (None, _) => guess.change_launch(self.kernel, random),
            (Some(id), _) if self.influence.counts_iterations(id) => guess.redraw(self.kernel, id, MAX_COUNT, random),
            (Some(id), Some((_, lowest))) if lowest < 0 && random.bool() => {
                guess.shift(self.kernel, id, lowest, random)
            }
            (Some(id), Some(_)) if random.bool() => guess.spread(self.kernel, id, random),
            (Some(id), _) => guess.redraw(self.kernel, id, MAX_LENGTH, random),
        }
        guess
    }

    /// Runs a guess, and again if its buffers turn out too short.
    fn try_out(&mut self, kernel: &Kernel, mut guess: Guess) -> Trial {
        let is_probe = !std::ptr::eq(kernel, self.kernel);
        let mut reruns = if is_probe { 0 } else { 2 };
        loop {
            let mut inputs = guess.dispatch(kernel, STEPS_TO_TRY);
            self.steps += kernel.values().len() as u64
                + inputs.buffers.values().map(|it| it.bytes.len() as u64 / 64).sum::<u64>();
            let mut trace = match interp::trace(kernel, &mut inputs) {
                Ok(trace) => trace,
                Err(error) => {
                    self.steps += STEPS_TO_TRY / 2;
                    return Trial { guess, badness: u64::MAX, problem: Some(error), faults: vec![], reached: vec![] };
                }
            };
            self.steps += trace.steps;
            let findings = std::mem::take(&mut trace.findings);
            let only_short = |id: &StmtId| {
                Guess::sizes(kernel, *id) && trace.reached[id].start() >= &0 && trace.reached[id].end() < &MAX_LENGTH
            };
            let (short, real): (Vec<_>, Vec<_>) = findings
                .into_iter()
                .filter(|finding| !is_probe || finding.fault == Fault::OutOfBounds)
                .partition(|finding| finding.fault == Fault::OutOfBounds && only_short(&finding.stmt));
            if !is_probe {
                guess.fit(kernel, &trace);
            }
            if short.is_empty() || reruns == 0 {
                trace.findings = if is_probe { real } else { [real, short].concat() };
                return self.score(guess, &trace);
            }
            reruns -= 1;
        }
    }

    fn score(&self, guess: Guess, trace: &Trace) -> Trial {
        let lowest = |stmt| trace.reached.get(stmt).map_or(0, |indices| *indices.start());
        let faults: Vec<(StmtId, i32)> = trace.findings.iter().map(|it| (it.stmt, lowest(&it.stmt))).collect();
        // An index nearer to zero is progress.
        let cost =
            |&(_, lowest): &(StmtId, i32)| 32 + u64::from(lowest.min(0).unsigned_abs().checked_ilog2().unwrap_or(0));
        let reached: Vec<StmtId> = trace.reached.keys().copied().collect();
        let is_stale = self.wants_new && !reached.iter().any(|id| self.unreached.contains(id));
        let badness = faults.iter().map(cost).sum::<u64>() + if is_stale { NOTHING_NEW } else { 0 };
        let problem = trace.findings.first().map(|first| Error::new(&first.message).at(first.at.span));
        Trial { guess, badness, problem, faults, reached }
    }

    fn shortfall(&self, problem: Option<Error>) -> Option<Error> {
        let (kernel, name) = (self.kernel, &self.kernel.name);
        if let Some(Error { message, span, .. }) = problem {
            let error =
                Error::new(format!("found no inputs on which kernel `{name}` is defined, so it was not interpreted"));
            return Some(error.at(span).with_help(format!("the best guess ended in: {message}")));
        }
        let (first, _) = kernel.stmts().find(|(id, _)| self.unreached.contains(id))?;
        let all = kernel.stmts().filter(|(_, stmt)| stmt.place().is_some()).count();
        let message =
            format!("found no inputs that reach {} of the {all} accesses in kernel `{name}`", self.unreached.len());
        Some(Error::new(message).at(kernel.stmt_span(first)).with_help("this is the first of them"))
    }
}
