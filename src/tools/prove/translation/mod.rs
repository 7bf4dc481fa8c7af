//! Translation validation: proving that one kernel does what another does, wherever that is defined.
//!
//! 1. [`execute`] runs both on symbolic inputs, unrolling loops. Their values go into one [`graph`], in which a normal
//!    form for integers ([`algebra`]) makes most of what a pass leaves equal the very same node.
//! 2. [`demands`] says what must hold of the two runs: the same stores, and no new fault.
//! 3. [`cases`] meets the demands, by a [`sweep`] with small [`queries`] to the solver, and by splitting on conditions.
//! 4. A point at which a demand fails is [`replay`]ed on the interpreter, and is a counterexample only if that agrees.
//!
//! One symbolic thread stands for all if both kernels have the same group, barriers and shared arrays. Otherwise every thread
//! of one symbolic block is run. Where a loop's count depends on the inputs, each count up to a bound is a case.

mod algebra;
mod cases;
mod demands;
mod execute;
mod graph;
mod memory;
mod queries;
mod regrouping;
mod replay;
mod samples;
mod sweep;
#[cfg(test)]
mod tests;
mod vectors;

use std::time::Instant;

use sylvite_ir::interp::Dispatch;
use sylvite_ir::{Axis, Kernel, Op, Result, Schedule, Space, Stmt};
use sylvite_passes::analysis::block_uniform;

use cases::{Case, Open, Prover, Setback};
use demands::{Comparison, Risk};
use execute::{Machine, Scope, Stop};
use graph::{Graph, Source};
pub use queries::Oracle;

/// The most cases of loop counts and barriers.
const MAX_FORKS: usize = 4096;
/// The most suspects that are replayed.
const MAX_REPLAYS: usize = 6;

pub enum Outcome {
    /// For every input within these limits, each of which is a phrase.
    Holds(Vec<String>),
    /// Launches on which the kernels may differ, and why there is no proof if they do not.
    Open { suspects: Vec<Dispatch>, reason: String, has_model: bool },
}

/// Tries to prove that `b` does what `a` does. They have the same arguments and launch. Fails only if the solver does.
pub fn prove(a: &Kernel, b: &Kernel, bound: u32, wants_suspects: bool, oracle: &mut Oracle) -> Result<Outcome> {
    if a == b {
        return Ok(Outcome::Holds(Vec::new()));
    }
    let mut attempt = Attempt {
        kernels: [a, b],
        schedules: [a, b].map(Schedule::of),
        bound,
        deadline: Instant::now() + oracle.timeout(),
        scope: Scope::Thread,
        allows_stray_values: false,
        wants_suspects,
    };
    let meets_others =
        |kernel: &Kernel| kernel.memories().any(|(_, memory)| memory.space == Space::Shared) || barriers(kernel) > 0;
    let can_run_a_block =
        [a, b].into_iter().any(meets_others) && a.grid.threads.iter().all(|each| each.fixed().is_some());
    if a.grid.fallback_group != b.grid.fallback_group
        || may_diverge(b)
        || (can_run_a_block && barriers(a) != barriers(b))
    {
        attempt.scope = Scope::Block;
    }
    let (mut outcome, risk) = attempt.run(oracle)?;
    if attempt.scope == Scope::Thread && risk == Some(Risk::StrayValue) {
        attempt.allows_stray_values = true;
        outcome = attempt.run(oracle)?.0;
    }
    if attempt.scope == Scope::Thread && can_run_a_block && matches!(outcome, Outcome::Open { .. }) {
        (attempt.scope, attempt.allows_stray_values) = (Scope::Block, false);
        let earlier = std::mem::replace(&mut outcome, attempt.run(oracle)?.0);
        if let (Outcome::Open { suspects, .. }, Outcome::Open { suspects: more, .. }) = (&mut outcome, earlier) {
            suspects.extend(more);
        }
    }
    Ok(outcome)
}

fn barriers(kernel: &Kernel) -> usize {
    kernel.stmts().filter(|(_, stmt)| matches!(stmt, Stmt::Barrier(_))).count()
}

/// Whether some barrier lies under a condition or a count that the threads of a block may not agree on.
fn may_diverge(kernel: &Kernel) -> bool {
    if barriers(kernel) == 0 {
        return false;
    }
    let is_uniform = block_uniform(kernel);
    kernel.stmts().any(|(_, stmt)| {
        let deciders = match stmt {
            Stmt::If { condition, .. } => vec![*condition],
            Stmt::For(for_loop) => vec![for_loop.start, for_loop.end],
            Stmt::DoWhile { carried, body, .. } => vec![body.yields[carried.len()]],
            _ => Vec::new(),
        };
        let mut inside = stmt.regions().into_iter().flat_map(|region| kernel.walk(region));
        deciders.iter().any(|&value| !is_uniform[value]) && inside.any(|(_, stmt)| matches!(stmt, Stmt::Barrier(_)))
    })
}

fn unproved(reason: String) -> Outcome {
    Outcome::Open { suspects: Vec::new(), reason, has_model: false }
}

struct Attempt<'k> {
    kernels: [&'k Kernel; 2],
    schedules: [Schedule; 2],
    bound: u32,
    deadline: Instant,
    scope: Scope,
    allows_stray_values: bool,
    wants_suspects: bool,
}

impl Attempt<'_> {
    /// With what the demand that failed was about, if one did.
    fn run(&self, oracle: &mut Oracle) -> Result<(Outcome, Option<Risk>)> {
        oracle.unknowns = 0;
        let random = fastrand::Rng::with_seed(0);
        let mut prover = Prover {
            graph: Graph::default(),
            oracle,
            random,
            deadline: self.deadline,
            defined: Vec::new(),
            indices: Default::default(),
            wants_suspects: self.wants_suspects,
        };
        Ok(match self.explore(&mut prover) {
            Ok(outcome) => (outcome, None),
            Err(Setback::Solver(error)) => return Err(error),
            Err(Setback::OutOfTime) => (unproved("the time ran out".into()), None),
            Err(Setback::GaveUp(risk)) => (unproved("the solver gave up".into()), Some(risk)),
            Err(Setback::Suspects { risk, points, is_from_solver }) => {
                let launches =
                    points.iter().filter_map(|point| replay::launch_at(&prover.graph, self.kernels[0], point));
                let reason = match risk {
                    Risk::Result => "one thread seems able to store another result, though no launch showed it",
                    Risk::StrayValue | Risk::Fault => "an access could not be shown to be in bounds and free of races",
                };
                // After a barrier, one thread's view of memory may be one that no launch gives.
                let has_model = is_from_solver && risk == Risk::Result && barriers(self.kernels[0]) == 0;
                let suspects = launches.take(if self.wants_suspects { MAX_REPLAYS } else { 0 }).collect();
                (Outcome::Open { suspects, reason: reason.into(), has_model }, Some(risk))
            }
        })
    }

    fn explore(&self, prover: &mut Prover) -> Result<Outcome, Setback> {
        let mut pending = vec![Case::default()];
        let (mut compared, mut cut_short) = (0, 0);
        for _ in 0..MAX_FORKS {
            let Some(mut case) = pending.pop() else {
                return Ok(match compared {
                    0 => unproved(format!("a loop always runs more than {} times", self.bound)),
                    _ => Outcome::Holds(self.limits(cut_short > 0)),
                });
            };
            if !prover.is_possible(&mut case)? {
                continue;
            }
            match self.demands(prover, &case) {
                Ok(open) => {
                    if self.kernels[0].grid.fallback_group.is_none() {
                        case = within_the_block(&mut prover.graph, case);
                    }
                    prover.meet(open, case)?;
                    compared += 1;
                }
                Err(Stop::Fork(condition)) => {
                    pending.extend([true, false].map(|truth| case.assuming(&mut prover.graph, condition, truth)));
                }
                Err(Stop::PastBound) => cut_short += 1,
                Err(Stop::Obstacle(obstacle)) => return Ok(unproved(format!("one of them has {obstacle}"))),
            }
        }
        Ok(unproved("their loops have too many combinations of counts".into()))
    }

    fn demands(&self, prover: &mut Prover, case: &Case) -> Result<Open, Stop> {
        let graph = &mut prover.graph;
        let mut run = |side: usize, bound: u32| {
            Machine::run(graph, (self.kernels[side], &self.schedules[side]), self.scope, &case.decided, bound)
        };
        let first = run(0, self.bound)?;
        // Only the first kernel's loops limit the claim.
        let second = run(1, 64 + 4 * self.bound).map_err(|stop| match stop {
            Stop::PastBound => Stop::Obstacle("a loop that runs far longer than any in the other"),
            stop => stop,
        })?;
        let Attempt { kernels, scope, allows_stray_values, .. } = *self;
        let demands = Comparison { graph, kernels, runs: [&first, &second], scope, allows_stray_values }.demands()?;
        (prover.defined, prover.indices) =
            (demands.defined, first.accesses.iter().map(|access| access.index).collect());
        Ok(Open { stores: demands.stores, events: demands.events })
    }

    fn limits(&self, is_cut_short: bool) -> Vec<String> {
        let mut limits = Vec::new();
        if is_cut_short {
            limits.push(format!("no loop with a variable count runs more than {} times", self.bound));
        }
        let sees_the_order = |kernel: &Kernel| {
            kernel.stmts().any(|(_, stmt)| {
                let is_shared = stmt.place().is_some_and(|place| kernel[place.memory].space == Space::Shared);
                stmt.is_atomic() && (!stmt.results().is_empty() || (is_shared && self.scope == Scope::Block))
            })
        };
        if self.kernels.into_iter().any(sees_the_order) {
            limits.push("threads take their turns at atomics in one fixed order".into());
        }
        let [a, b] = self.kernels.map(|kernel| kernel.grid.max_requested_threads());
        if b < a && self.kernels[0].grid.threads.iter().any(|each| each.fixed().is_none()) {
            limits.push(format!("a block has at most {b} threads"));
        }
        limits
    }
}

/// Adds that a thread's index is below the count that the launch gives.
fn within_the_block(graph: &mut Graph, mut case: Case) -> Case {
    for axis in Axis::ALL {
        let positions =
            [Source::Thread(axis), Source::ThreadCount(axis)].map(|source| graph.sources.get_index_of(&source));
        if let [Some(id), Some(count)] = positions {
            let [id, count] = [id, count].map(|position| graph.unknown(position as u32, None));
            let is_inside = graph.test(Op::Lt, id, count);
            case = case.assuming(graph, is_inside, true);
        }
    }
    case
}
