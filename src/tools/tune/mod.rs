//! Searching for the settings with which a kernel runs fastest on the device at hand.
//!
//! The search is a coordinate descent. It starts from the compilation's own settings, tries one [change](changes) at a
//! time, and keeps each that makes the kernel faster. A candidate counts only if it leaves the buffers as the unoptimised
//! kernel does. Last, the winner must beat that kernel too.

mod changes;
mod outputs;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use sylvite_ir::Kernel;
use sylvite_ir::interp::{Buffer, Dispatch};

use crate::Compiler;
use crate::tools::device::{Dxc, Vulkan, VulkanJob};
use crate::tools::execute::{Error, Prepared};
use crate::tuned::{Choice, TuningFile, VERSION};

/// A change must save this share of the time, so that noise does not decide.
const MIN_GAIN: f64 = 0.02;

/// What the search has found for a kernel.
pub struct Outcome {
    pub choice: Choice,
    /// The times of the choice, of the compilation's own settings and of the unoptimised kernel, taken together.
    pub tuned: Duration,
    pub untuned: Duration,
    pub unoptimised: Duration,
    /// What the kernel leaves in its buffers.
    pub buffers: BTreeMap<String, Buffer>,
}

/// What the search tells of itself as it goes.
pub enum Event<'e> {
    /// It is about to try a change, the `number`th of `count`.
    Trying { number: usize, count: usize },
    /// A candidate failed or gave other results, and is passed over.
    Rejected { choice: &'e Choice, why: String },
}

pub struct Tuner<'t> {
    pub compiler: &'t Compiler,
    pub dxc: &'t Dxc,
    pub vulkan: &'t Vulkan,
}

impl Tuner<'_> {
    pub fn tune(&self, kernel: &Kernel, dispatch: &Dispatch, observe: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
        let lowering_alone = Choice { unoptimised: true, ..Choice::default() };
        let unoptimised = self.job(&self.prepare(kernel, dispatch, &lowering_alone)?, dispatch)?;
        let expected = self.results(&unoptimised, dispatch)?;
        let check =
            |candidate: &Job| match outputs::first_difference(kernel, &expected, &self.results(candidate, dispatch)?) {
                Some(difference) => Err(Error::Compile(sylvite_ir::Error::new(difference))),
                None => Ok(()),
            };

        let prepared = self.prepare(kernel, dispatch, &Choice::default())?;
        let untuned = self.job(&prepared, dispatch)?;
        check(&untuned)?;
        let mut seen = FxHashSet::from_iter([code_of(&prepared)]);
        let (mut choice, mut best) = (Choice::default(), None);
        let changes = changes::all();
        for (position, change) in changes.iter().enumerate() {
            observe(Event::Trying { number: position + 1, count: changes.len() });
            let changed = change.applied_to(&choice);
            let mut attempt = || {
                let prepared = self.prepare(kernel, dispatch, &changed)?;
                if !seen.insert(code_of(&prepared)) {
                    return Ok(None);
                }
                let candidate = self.job(&prepared, dispatch)?;
                check(&candidate)?;
                let incumbent: &Job = best.as_ref().unwrap_or(&untuned);
                let [old, new] = self.vulkan.race([&incumbent.job, &candidate.job])?;
                Ok::<_, Error>((new < old.mul_f64(1.0 - MIN_GAIN)).then_some(candidate))
            };
            match attempt() {
                Ok(Some(faster)) => (choice, best) = (changed, Some(faster)),
                Ok(None) => {}
                Err(error) => observe(Event::Rejected { choice: &changed, why: error.to_string() }),
            }
        }

        let finalists = [best.as_ref().unwrap_or(&untuned), &untuned, &unoptimised];
        let [mut tuned, untuned, unoptimised] = self.vulkan.race(finalists.map(|finalist| &finalist.job))?;
        for (other, time) in [(Choice::default(), untuned), (lowering_alone, unoptimised)] {
            if time < tuned {
                (choice, tuned) = (other, time);
            }
        }
        Ok(Outcome { choice, tuned, untuned, unoptimised, buffers: expected })
    }

    /// Compiles the kernel as a tuning file with this choice would have it.
    fn prepare(&self, kernel: &Kernel, dispatch: &Dispatch, choice: &Choice) -> Result<Prepared, Error> {
        let kernels = BTreeMap::from([(kernel.name.clone(), choice.clone())]);
        let mut compiler = self.compiler.clone();
        compiler.tuned = Some(Arc::new(TuningFile { version: VERSION, device: String::new(), kernels }));
        Prepared::new(&compiler, kernel, dispatch)
    }

    fn job(&self, prepared: &Prepared, dispatch: &Dispatch) -> Result<Job, Error> {
        let buffers = prepared.module.reflection.kernels[0].buffers.iter();
        Ok(Job {
            names: buffers.map(|buffer| buffer.name.clone()).collect(),
            job: prepared.vulkan_job(self.dxc, dispatch)?,
        })
    }

    fn results(&self, Job { names, job }: &Job, dispatch: &Dispatch) -> Result<BTreeMap<String, Buffer>, Error> {
        let contents = self.vulkan.run(&job.spirv, &job.entry, &job.launch)?;
        let with_shape = |(name, bytes): (&String, Vec<u8>)| {
            (name.clone(), Buffer::from_bytes(bytes, dispatch.buffers[name].shape.clone()))
        };
        Ok(names.iter().zip(contents).map(with_shape).collect())
    }
}

/// A candidate that is ready to run, and the names of its buffers.
struct Job {
    names: Vec<String>,
    job: VulkanJob,
}

/// The HLSL without its banner, which names the choice.
fn code_of(prepared: &Prepared) -> String {
    prepared.module.hlsl.lines().filter(|line| !line.starts_with("//")).collect()
}
