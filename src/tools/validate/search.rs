//! Inventing inputs on which a kernel that came without any is defined, and which together exercise all of it.
//!
//! Each stage adds sets of inputs, and has a budget of its own:
//!
//! 1. Start from a plausible [`Guess`], and find sets until every access has run.
//! 2. Vary those at random: other contents, other scalars, a second block. Put offsets far apart, and other
//!    scalars at the edges of their types.
//! 3. Steer towards each of the kernel's [`Goals`] that no set has met. Try the edges again, on integers of every size.
//! 4. Move each scalar that has had only one value in the index of some access.
//! 5. If buffers may overlap, make each pair of them do so.
//!
//! Buffers are cut to the last element that the kernel touches, so that a pass which reads further is caught.

use sylvite_ir::interp::Dispatch;
use sylvite_ir::{Error, Kernel, MemoryId, Size, Space, Stmt};

use super::climb::{Climber, LITTLE_SLACK, STEPS_TO_TRY, Threads, Trial};
use super::contents::Contents;
use super::goals::{Aim, Goals, Run};
use super::guess::{Guess, MAX_COUNT};
use super::influence::Knob;
use super::sample::Sample;

/// Guesses without progress that end a climb to a new access, and any other.
const PATIENCE: usize = 300;
const SHORT_PATIENCE: usize = 24;
/// Climbs that may fail before the search stops looking for new accesses.
const FAILURES: usize = 4;
/// The most sets that each stage adds.
const SETS_FOR_ACCESSES: usize = 24;
const RANDOM_SETS: usize = 28;
const SCATTERED_SETS: usize = 8;
const SETS_AT_EDGES: usize = 32;
const SETS_FOR_GOALS: usize = 64;
const SETS_FOR_STILL_SCALARS: usize = 16;
const OVERLAPPING_PAIRS: usize = 12;
/// Steps for the guesses of the first stage, for those that follow each new set in it, and for each other stage.
const STEPS_TO_REACH: u64 = 48_000_000;
const STEPS_AFTER_PROGRESS: u64 = 32_000_000;
const STEPS_FOR_A_STAGE: u64 = 12_000_000;
/// A run of up to this many steps is quick enough to steer with.
const QUICK_RUN: u64 = 8_000;
/// Lowering makes a kernel take more steps, though never this many times more.
const LOWERING_ALLOWANCE: u64 = 256;

/// How hard to search.
#[derive(Clone, Copy)]
pub enum Effort {
    /// Reach every access, with at least this many sets if they can be found. Each is a whole launch, fit for a device.
    Accesses(usize),
    /// Go through every stage. A launch that is too long for that is [sampled](Sample).
    Everything { may_alias: bool },
}

/// What the search found.
pub struct Invented {
    /// Launches on which the kernel is defined.
    pub usable: Vec<Dispatch>,
    pub coverage: Coverage,
    /// The accesses that they leave untested.
    pub shortfall: Option<Error>,
}

/// How much of a kernel some sets of inputs exercise.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Coverage {
    pub input_sets: usize,
    pub accesses: usize,
    pub accesses_run: usize,
    pub branch_arms: usize,
    pub branch_arms_taken: usize,
}

/// They are the same every time.
pub fn invent_inputs(kernel: &Kernel, effort: Effort) -> Invented {
    let goals = Goals::of(kernel);
    let mut search = Search {
        kernel,
        climber: Climber::new(kernel),
        unreached: goals.accesses(),
        undecided: goals.decisions(),
        goals,
        usable: Vec::new(),
        first_problem: None,
    };
    let first = search.first_guess(effort);
    search.reach_accesses(first);
    if !search.usable.is_empty() {
        search.limit_runs();
        match effort {
            Effort::Accesses(count) => search.vary_at_random(count),
            Effort::Everything { may_alias } => {
                search.vary_at_random(search.usable.len() + RANDOM_SETS);
                search.scatter();
                search.try_edges(search.usable[0].guess.clone());
                search.meet_goals();
                search.try_edges_on_every_size();
                search.move_still_scalars();
                if may_alias {
                    search.overlap_buffers();
                }
            }
        }
    }
    search.finish()
}

/// A guess on which the kernel is defined.
struct Usable<'k> {
    guess: Guess<'k>,
    run: Run,
}

struct Search<'k> {
    kernel: &'k Kernel,
    climber: Climber<'k>,
    goals: Goals<'k>,
    /// The goals that no usable guess meets yet.
    unreached: Vec<Aim>,
    undecided: Vec<Aim>,
    usable: Vec<Usable<'k>>,
    first_problem: Option<Error>,
}

impl<'k> Search<'k> {
    fn first_guess(&mut self, effort: Effort) -> Guess<'k> {
        let mut guess = Guess::first(self.kernel, &mut self.climber.random).with_planes(&self.climber.influence);
        if matches!(effort, Effort::Everything { .. }) && self.climber.needs_a_sample(&guess) {
            guess.sample = Some(Sample::ENDS);
        }
        guess
    }

    fn reach_accesses(&mut self, first: Guess<'k>) {
        self.climber.steps_left = STEPS_TO_REACH;
        let mut failures = 0;
        while failures < FAILURES && self.usable.len() < SETS_FOR_ACCESSES && self.climber.steps_left > 0 {
            let mut guess = match self.usable.last() {
                Some(_) if self.unreached.is_empty() => return,
                Some(last) if failures % 2 == 0 => last.guess.clone(),
                Some(_) => self.varied(self.usable.len() + failures),
                None => first.clone(),
            };
            // The first guess is tried as it is, since it often reaches most accesses.
            let is_first_try = self.usable.is_empty() && failures == 0;
            if let Some(&access) = self.climber.random.choice(&self.unreached).filter(|_| !is_first_try) {
                let way = self.goals.way_to(access, &mut self.climber.random);
                let steered = self.climber.steer(guess.clone(), &way, Threads::One);
                guess = steered.or_else(|| self.climber.steer(guess.clone(), &way, Threads::All)).unwrap_or(guess);
            }
            let trial = self.climber.mend(guess, &self.unreached, PATIENCE);
            if self.keep(trial) {
                // A search that gets somewhere goes on, however long the kernel's runs are.
                self.climber.steps_left = self.climber.steps_left.max(STEPS_AFTER_PROGRESS);
            } else {
                failures += 1;
            }
        }
        if self.usable.is_empty() {
            // Inputs on which the kernel does nothing at least show that a pass adds nothing.
            self.climber.steps_left = STEPS_FOR_A_STAGE;
            let trial = self.climber.mend(first, &[], PATIENCE);
            self.keep(trial);
        }
    }

    /// Keeps later runs to a multiple of the first ones, or to a moment if those are very short.
    fn limit_runs(&mut self) {
        const A_MOMENT: u64 = 3_000_000;
        let usual = self.usable.iter().map(|usable| usable.run.trace.steps).max().unwrap_or(1).max(1);
        self.climber.step_limit = (usual * 32).clamp(A_MOMENT, STEPS_TO_TRY);
        self.climber.max_count = ((A_MOMENT / usual) as f64).max(MAX_COUNT.into());
    }

    fn vary_at_random(&mut self, count: usize) {
        const FEWEST_TRIES: usize = 4;
        self.climber.steps_left = STEPS_FOR_A_STAGE;
        for number in 1..3 * count {
            if self.usable.len() >= count || (self.climber.steps_left == 0 && number > FEWEST_TRIES) {
                return;
            }
            let guess = self.varied(number);
            let trial = self.climber.mend(guess, &self.goals.accesses(), SHORT_PATIENCE);
            self.keep(trial);
        }
    }

    /// Starts from the first sets, which between them reach every access.
    fn scatter(&mut self) {
        const WIDTH: u32 = 1 << 14;
        (self.climber.steps_left, self.climber.slack) = (STEPS_FOR_A_STAGE / 2, WIDTH);
        for number in 0..SCATTERED_SETS {
            if self.climber.steps_left > 0 {
                let start = &self.usable[number / 2 % self.usable.len()].guess;
                let guess = start.scattered(&self.climber.influence, WIDTH, &mut self.climber.random);
                let trial = self.climber.mend(guess, &self.goals.accesses(), SHORT_PATIENCE);
                self.keep(trial);
            }
        }
        self.climber.slack = LITTLE_SLACK;
    }

    fn try_edges(&mut self, start: Guess<'k>) {
        self.climber.steps_left = STEPS_FOR_A_STAGE / 4;
        for guess in start.at_edges(&self.climber.influence).into_iter().take(SETS_AT_EDGES) {
            if self.climber.steps_left > 0 {
                let trial = self.climber.mend(guess, &[], 0);
                self.keep(trial);
            }
        }
    }

    /// Fixed-point arithmetic rounds a small number to zero and saturates a large one, so only those between show its
    /// mistakes.
    fn try_edges_on_every_size(&mut self) {
        let start = self.usable[0].guess.refilled(Contents::Special, &mut self.climber.random);
        self.try_edges(start);
    }

    /// A random relation of one of the guesses that reach most.
    fn varied(&mut self, number: usize) -> Guess<'k> {
        let random = &mut self.climber.random;
        let [a, b] = [(); 2].map(|()| &self.usable[random.usize(..self.usable.len())]);
        let parent = if a.run.trace.reached.len() >= b.run.trace.reached.len() { a } else { b };
        parent.guess.another(number, &self.climber.influence, random)
    }

    fn meet_goals(&mut self) {
        self.climber.steps_left = 2 * STEPS_FOR_A_STAGE;
        let most_sets = self.usable.len() + SETS_FOR_GOALS;
        for round in 0..3 {
            let mut goals = self.undecided.clone();
            self.climber.random.shuffle(&mut goals);
            for goal in goals {
                if self.usable.len() >= most_sets || self.climber.steps_left == 0 {
                    return;
                }
                self.meet(goal, round);
            }
        }
    }

    /// Adds a set that meets a goal, starting from one that at least comes to its place.
    fn meet(&mut self, goal: Aim, round: usize) -> Option<()> {
        let is_met = self.usable.iter().any(|usable| goal.is_met(&usable.run));
        if is_met || goal.knobs(self.kernel, &self.climber.influence).is_empty() {
            return None;
        }
        let random = &mut self.climber.random;
        let near: Vec<&Usable> = self.usable.iter().filter(|usable| goal.miss(&usable.run).is_some()).collect();
        let start = random.choice(near)?;
        let way = self.goals.way_to(goal, random);
        let threads = if round == 2 || start.run.trace.steps <= QUICK_RUN { Threads::All } else { Threads::One };
        // Special numbers would hide much of what the new set computes.
        let contents = if random.bool() { Contents::Plausible } else { Contents::Extreme };
        let guess = if round == 0 { start.guess.refilled(contents, random) } else { start.guess.clone() };
        let steered = self.climber.steer(guess, &way, threads)?;
        let trial = self.climber.mend(steered, &[goal], SHORT_PATIENCE);
        self.keep(trial).then_some(())
    }

    /// An access that few sets reach may have seen a min only at zero, where adding it is the same as subtracting it.
    fn move_still_scalars(&mut self) {
        self.climber.steps_left = STEPS_FOR_A_STAGE / 2;
        let most_sets = self.usable.len() + SETS_FOR_STILL_SCALARS;
        for access in self.goals.accesses() {
            for knob in access.knobs(self.kernel, &self.climber.influence) {
                if self.usable.len() >= most_sets || self.climber.steps_left == 0 {
                    return;
                }
                if matches!(knob, Knob::Scalar(_)) {
                    self.move_if_still(knob, access);
                }
            }
        }
    }

    fn move_if_still(&mut self, knob: Knob, access: Aim) {
        let mut reaching = self.usable.iter().filter(|usable| access.is_met(&usable.run)).map(|usable| &usable.guess);
        let Some(first) = reaching.next() else { return };
        if reaching.any(|other| other.setting(knob) != first.setting(knob)) {
            return;
        }
        let start = first.refilled(Contents::Plausible, &mut self.climber.random);
        for amount in [-1.0, 1.0] {
            let mut guess = start.clone();
            guess.turn(knob, amount);
            let trial = self.climber.mend(guess, &[access], 0);
            if self.keep(trial) {
                return;
            }
        }
    }

    fn overlap_buffers(&mut self) {
        const TRIES: usize = 4;
        let starts: Vec<Guess> = self.usable.iter().take(TRIES).map(|usable| usable.guess.clone()).collect();
        for pair in overlapping_pairs(self.kernel).into_iter().take(OVERLAPPING_PAIRS) {
            self.climber.steps_left = STEPS_FOR_A_STAGE / 4;
            for mut guess in starts.iter().cloned() {
                guess.alias = Some(pair);
                let trial = self.climber.mend(guess, &self.goals.accesses(), SHORT_PATIENCE);
                self.keep(trial);
            }
        }
    }

    /// Says whether the trial's inputs are usable.
    fn keep(&mut self, trial: Trial<'k>) -> bool {
        self.first_problem = self.first_problem.take().or(trial.problem());
        let Trial { guess, penalty: 0, run: Ok(run) } = trial else { return false };
        self.unreached.retain(|access| !access.is_met(&run));
        self.undecided.retain(|decision| !decision.is_met(&run));
        self.usable.push(Usable { guess, run });
        true
    }

    fn finish(self) -> Invented {
        let kernel = self.kernel;
        let accesses = self.goals.accesses().len();
        let branch_arms = 2 * kernel.stmts().filter(|(_, stmt)| matches!(stmt, Stmt::If { .. })).count();
        let coverage = Coverage {
            input_sets: self.usable.len(),
            accesses,
            accesses_run: accesses - self.unreached.len(),
            branch_arms,
            branch_arms_taken: branch_arms - self.undecided.iter().filter(|aim| aim.is_an_arm(kernel)).count(),
        };
        let shortfall = match (self.first_problem, self.unreached.first().and_then(Aim::access)) {
            (Some(problem), _) if self.usable.is_empty() => Some(nothing_usable(kernel, problem)),
            (_, Some(first)) => {
                let (count, name) = (self.unreached.len(), &kernel.name);
                let message =
                    format!("found no inputs that reach {count} of the {accesses} accesses in kernel `{name}`");
                Some(Error::new(message).at(kernel.stmt_span(first)).with_help("this is the first of them"))
            }
            (_, None) => None,
        };
        let dispatch = |usable: &Usable| usable.guess.dispatch(kernel, STEPS_TO_TRY * LOWERING_ALLOWANCE, u32::MAX);
        Invented { usable: self.usable.iter().map(dispatch).collect(), coverage, shortfall }
    }
}

fn nothing_usable(kernel: &Kernel, problem: Error) -> Error {
    let message = format!("found no inputs on which kernel `{}` is defined, so it was not interpreted", kernel.name);
    Error::new(message).at(problem.span).with_help(format!("the best guess ended in: {}", problem.message))
}

/// Each buffer with each written one of its type. The one whose length is fixed, or longer, has the bytes.
pub fn overlapping_pairs(kernel: &Kernel) -> Vec<(MemoryId, MemoryId)> {
    let written = kernel.written_memories();
    let buffers: Vec<_> = kernel.memories().filter(|(_, memory)| memory.space == Space::Buffer).collect();
    let fixed_length = |size: Size| if let Size::Fixed(length) = size { Some(length) } else { None };
    let mut pairs = Vec::new();
    for (position, &(id, memory)) in buffers.iter().enumerate() {
        for &(other_id, other) in &buffers[..position] {
            if memory.host == other.host && (written.contains(&id) || written.contains(&other_id)) {
                let is_home = fixed_length(memory.size) > fixed_length(other.size);
                pairs.push(if is_home { (other_id, id) } else { (id, other_id) });
            }
        }
    }
    pairs
}
