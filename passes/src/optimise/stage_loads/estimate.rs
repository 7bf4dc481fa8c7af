//! Step 5: how long a kernel takes, with and without some tiles.
//!
//! A tile saves loads, but its shared memory may leave room for fewer blocks on a core. That slows all of the kernel, so
//! a tile that saves much in absolute terms can still lose where those loads are a small part of the work.

use sylvite_ir::StmtId;

use super::loads::LoadFinder;
use crate::Tuning;
use crate::analysis::{BlockResources, CodeSize, executions, shared_words};

/// What a thread does, in instructions, and what its block needs.
#[derive(Clone, Copy)]
pub struct Estimate<'t> {
    tuning: &'t Tuning,
    /// What an access to a buffer costs beyond one to shared memory.
    access_cost: f64,
    work: f64,
    resources: BlockResources,
}

impl<'t> Estimate<'t> {
    pub fn of(finder: &LoadFinder<'t>) -> Estimate<'t> {
        let LoadFinder { kernel, tuning, .. } = *finder;
        let access_cost = if finder.has_typed_views { tuning.machine_typed_access() } else { tuning.machine_access() };
        let instructions = CodeSize::of(kernel).executed_in(&kernel.body().stmts) as f64;
        let is_buffer_access =
            |id: StmtId| kernel[id].place().is_some_and(|place| kernel[place.memory].space.is_argument());
        let buffer_accesses = executions(kernel, kernel.body(), &is_buffer_access) as f64;
        Estimate {
            tuning,
            access_cost: access_cost.into(),
            work: instructions + f64::from(access_cost) * buffer_accesses,
            resources: BlockResources::new(finder.thread_count).with_shared_words(shared_words(kernel).unwrap_or(0)),
        }
    }

    /// After a tile of this many words has saved each thread this many loads.
    pub fn with_tile(self, words: usize, loads_saved: f64) -> Estimate<'t> {
        let work = (self.work - self.access_cost * loads_saved).max(1.0);
        Estimate { work, resources: self.resources.with_shared_words(words as u64), ..self }
    }

    /// After each thread has waited at this many more barriers.
    pub fn with_barriers(self, count: f64) -> Estimate<'t> {
        Estimate { work: self.work + count * f64::from(self.tuning.machine_barrier()), ..self }
    }

    /// With the work of another estimate, and the resources of this one.
    pub fn with_work_of(self, other: Estimate) -> Estimate<'t> {
        Estimate { work: other.work, ..self }
    }

    /// In no unit, so only for comparing. Half the threads hide less latency, but far more than half as much.
    pub fn time(self) -> f64 {
        self.work / self.resources.occupancy(self.tuning).sqrt()
    }
}
