//! Judging a shard's cases on several threads, in order.
//!
//! A case depends on its seed and its number alone, so neither the number of threads nor an interruption changes what a
//! campaign finds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use super::case::Case;
use super::corpus::Corpus;
use super::dice::Dice;
use super::ledger::{Ledger, Settings, Shard};
use super::oracle::Oracle;
use super::setup::Setup;
use super::tester::{Finding, Outcome, Tester, Verdict};

/// Cases handed out ahead for each thread, so that a slow one does not stall the others.
const LOOKAHEAD: usize = 16;

/// The cases of one campaign.
#[derive(Clone)]
pub struct Cases {
    pub tester: Arc<Tester>,
    oracle: Oracle,
    seed: u64,
    settings: Arc<Settings>,
    corpus: Arc<Corpus>,
}

impl Cases {
    pub fn number(&self, number: u64) -> Case {
        // Neighbouring seeds of the generator give streams that overlap, so both numbers are scrambled.
        let scramble = |seed| fastrand::Rng::with_seed(seed).u64(..);
        let dice = Dice::new(&[], scramble(scramble(self.seed) ^ number));
        let Settings { shader_model, passes, disabled_passes, tuning, .. } = (*self.settings).clone();
        let shader_models = shader_model.as_ref().map_or(self.oracle.shader_models(), std::slice::from_ref);
        let is_a_mutant = !self.corpus.is_empty() && dice.one_in(2);
        let mutant = is_a_mutant.then(|| self.mutant(&dice, shader_models)).flatten();
        let mut case =
            mutant.unwrap_or_else(|| Case::roll(&dice, self.oracle.profile(), shader_models, self.tester.registry()));
        if passes.is_some() {
            case.setup.first_passes.clear();
        }
        case.setup = Setup { passes, disabled_passes, tuning, ..case.setup };
        case
    }

    /// `None` for a kernel that the setup has no room for, which is no fault of a mutant.
    fn mutant(&self, dice: &Dice, shader_models: &[u8]) -> Option<Case> {
        let case = Case { setup: Setup::random(dice, shader_models), ..self.corpus.mutant(dice)? };
        let options = case.setup.options(&Default::default());
        crate::runtime_limits::check_signature(&case.kernel, &options).is_ok().then_some(case)
    }
}

/// A case that has been judged.
pub struct Judged {
    pub number: u64,
    pub outcome: Outcome,
    /// Whether a thread is still stuck in it, which ends the campaign.
    pub timed_out: bool,
}

/// The rest of a shard, case by case.
pub struct Campaign {
    pub cases: Cases,
    pool: ThreadPool,
    shard: Shard,
    positions: std::ops::Range<u64>,
    pending: VecDeque<(u64, Receiver<Outcome>)>,
    patience: Duration,
}

impl Campaign {
    /// Goes on from where `ledger` stands until the shard has done `goal` cases. Zero `jobs` means one for each core.
    pub fn resume(
        tester: Tester,
        corpus: Corpus,
        ledger: &Ledger,
        goal: u64,
        jobs: usize,
        patience: Duration,
    ) -> Result<Campaign, ThreadPoolBuildError> {
        let cases = Cases {
            tester: Arc::new(tester),
            oracle: ledger.oracle,
            seed: ledger.seed,
            settings: Arc::new(ledger.settings.clone().unwrap_or_default()),
            corpus: Arc::new(corpus),
        };
        let pool = ThreadPoolBuilder::new().num_threads(jobs).stack_size(8 << 20).build()?;
        Ok(Campaign {
            cases,
            pool,
            shard: ledger.shard,
            positions: ledger.done..goal,
            pending: VecDeque::new(),
            patience,
        })
    }

    fn hand_out(&mut self) {
        let room = LOOKAHEAD * self.pool.current_num_threads() - self.pending.len();
        for position in self.positions.by_ref().take(room) {
            let number = self.shard.case_number(position);
            let (sender, receiver) = sync_channel(1);
            let cases = self.cases.clone();
            self.pool.spawn_fifo(move || _ = sender.send(cases.tester.test(&cases.number(number))));
            self.pending.push_back((number, receiver));
        }
    }
}

impl Iterator for Campaign {
    type Item = Judged;

    fn next(&mut self) -> Option<Judged> {
        self.hand_out();
        let (number, receiver) = self.pending.pop_front()?;
        let answer = receiver.recv_timeout(self.patience);
        let timed_out = answer.is_err();
        if timed_out {
            self.positions = 0..0;
            self.pending.clear();
        }
        let outcome = answer.unwrap_or_else(|_| {
            let detail = format!("there was no answer in {}", humantime::format_duration(self.patience));
            let verdict = Verdict::Failed(Finding { cause: "a case does not finish".into(), detail });
            Outcome { verdict, fired: Default::default() }
        });
        Some(Judged { number, outcome, timed_out })
    }
}

impl Drop for Campaign {
    /// Lets the threads finish, so that their workers are ended.
    fn drop(&mut self) {
        for (_, receiver) in &self.pending {
            if receiver.recv_timeout(self.patience).is_err() {
                break;
            }
        }
    }
}
