//! Timing several shaders against one another.

use std::time::Duration;

use super::{Binding, Dispatch, Storage, Vulkan};
use crate::tools::device::{Launch, Result};

/// Each sample repeats its launch for about this long, which hides the cost of starting and stopping.
const SAMPLE_SECONDS: f64 = 0.002;
const MAX_REPEATS: u32 = 100;
const WARM_UP_ROUNDS: usize = 2;
const ROUNDS: usize = 7;

/// A compiled shader, and what to run it on.
pub struct VulkanJob {
    pub spirv: Vec<u32>,
    pub entry: String,
    pub launch: Launch,
}

impl Vulkan {
    /// The median time of each job. They take turns, so that a drifting clock favours none.
    pub fn race<const COUNT: usize>(&self, jobs: [&VulkanJob; COUNT]) -> Result<[Duration; COUNT]> {
        let mut resources = Vec::new();
        for job in jobs {
            let mut own = Vec::new();
            for (register, view, bytes) in job.launch.checked_bindings()? {
                own.push((register, view, Storage::holding(self, view, bytes)?));
            }
            resources.push(own);
        }
        let mut ready = Vec::new();
        for (job, own) in jobs.iter().zip(&resources) {
            let bindings: Vec<Binding> =
                own.iter().map(|(register, view, storage)| Binding { register: *register, view, storage }).collect();
            let dispatch = [Dispatch::new(self, &job.spirv, &job.entry, job.launch.groups, &bindings)?];
            let seconds_once = self.time(&dispatch, 1)?.as_secs_f64();
            ready.push((dispatch, ((SAMPLE_SECONDS / seconds_once) as u32).clamp(1, MAX_REPEATS)));
        }

        let mut samples = jobs.map(|_| Vec::new());
        for _ in 0..WARM_UP_ROUNDS + ROUNDS {
            for ((dispatch, repeats), times) in ready.iter().zip(&mut samples) {
                times.push(self.time(dispatch, *repeats)?);
            }
        }
        Ok(samples.map(|mut times| *times[WARM_UP_ROUNDS..].select_nth_unstable(ROUNDS / 2).1))
    }
}
