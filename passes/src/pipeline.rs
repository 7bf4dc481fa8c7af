//! The pass manager.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sylvite_ir::{Error, Kernel, Result};

use crate::analysis::newly_divergent_barrier;
use crate::{Context, Costs, Features, Pass, Remark};

/// Passes in an order. A [`Registry`](crate::Registry) makes one.
#[derive(Clone)]
pub struct Pipeline {
    pub(crate) passes: Vec<&'static dyn Pass>,
    /// Those that were cut off the end, which may be run on a dump.
    pub(crate) deferred: Vec<&'static dyn Pass>,
    /// The names of those that keep their places and do nothing.
    pub(crate) idle: Vec<&'static str>,
    /// Every registered pass, for saying which one is missing.
    pub(crate) known: Vec<&'static dyn Pass>,
}

/// A pass that has just run.
#[non_exhaustive]
pub struct Step<'s> {
    /// Its position in the pipeline, from 1.
    pub number: usize,
    /// The pass.
    pub pass: &'static dyn Pass,
    /// The kernel that it was given.
    pub before: &'s Kernel,
    /// The kernel that it made.
    pub after: &'s Kernel,
    /// How long it took.
    pub time: Duration,
    /// What it [counted](Context::count).
    pub counters: &'s BTreeMap<String, u64>,
    /// What it [remarked](Context::remarks), if the context [keeps that](Context::with_remarks).
    pub remarks: &'s [Remark],
    costs: &'s Costs,
}

impl Step<'_> {
    /// Whether the pass changed the kernel.
    pub fn changed(&self) -> bool {
        !std::ptr::eq(self.before, self.after) && self.before != self.after
    }

    /// The [cost](crate::analysis::cost) of the kernel that it made, by the weights of this compilation.
    pub fn cost(&self) -> u64 {
        self.costs.in_additions(self.after)
    }
}

impl Pipeline {
    /// The passes, in order.
    pub fn passes(&self) -> &[&'static dyn Pass] {
        &self.passes
    }

    /// The same, without the first `count` passes.
    #[must_use]
    pub fn skip(&self, count: usize) -> Pipeline {
        Pipeline { passes: self.passes.iter().skip(count).copied().collect(), ..self.clone() }
    }

    /// The first `count` passes, which do just what they would in the whole.
    #[must_use]
    pub fn take(&self, count: usize) -> Pipeline {
        let (passes, rest) = self.passes.split_at(count.min(self.passes.len()));
        Pipeline { passes: passes.to_vec(), deferred: [rest, &self.deferred].concat(), ..self.clone() }
    }

    /// The same steps, in which the passes that `is_idle` accepts do nothing.
    #[must_use]
    pub fn with_idle(&self, is_idle: impl Fn(&str) -> bool) -> Pipeline {
        let mut pipeline = self.clone();
        pipeline.idle.extend(self.passes.iter().map(|pass| pass.name()).filter(|name| is_idle(name)));
        pipeline
    }

    /// Runs the passes on a valid kernel, showing each [`Step`] to `observe`.
    ///
    /// Fails if a pass comes too early for this kernel, refuses it, breaks its own [`Contract`](crate::Contract), or makes
    /// a barrier [less uniform](newly_divergent_barrier) than it was.
    pub fn run(
        &self,
        mut kernel: Kernel,
        context: &mut Context,
        mut observe: impl FnMut(&Step) -> Result<()>,
    ) -> Result<Kernel> {
        let options = context.options();
        let native = options.native();
        let remarks = context.remarks();
        let mut present = Features::of(&kernel) - native;
        for (&pass, number) in self.passes.iter().zip(1..) {
            let started = Instant::now();
            let contract = pass.contract();
            context.counters.clear();

            let has_work = contract.only_for.is_empty() || !(contract.only_for & present).is_empty();
            let mut changed = None;
            if self.idle.contains(&pass.name()) {
                remarks.idle("switched off for this kernel");
            } else if has_work {
                self.check_order(pass, &kernel, contract.after & present)?;
                let mut later = self.passes[number..].iter().chain(&self.deferred);
                context.runs_again = later.any(|other| other.name() == pass.name());
                changed = pass.run(&kernel, context)?;
            } else if remarks.are_wanted() {
                let absent: Vec<String> = contract.only_for.iter().map(|feature| feature.to_string()).collect();
                remarks.idle(format_args!(
                    "skipped: for this target, the kernel needs no lowering of {}",
                    absent.join(", or of ")
                ));
            }

            let allowed = (present | contract.introduces | Features::late()) - contract.removes;
            if let Some(after) = &changed {
                present = Features::of(after) - native;
            }
            if let Some(feature) = (present - allowed).iter().next() {
                return Err(Error::new(format!("pass `{}` left {feature}, against its contract", pass.name())));
            }

            observe(&Step {
                number,
                pass,
                before: &kernel,
                after: changed.as_ref().unwrap_or(&kernel),
                time: started.elapsed(),
                counters: &context.counters,
                remarks: &remarks.take(|| changed.as_ref().is_some_and(|after| *after != kernel)),
                costs: &options.costs,
            })?;
            if let Some(after) = changed {
                // This comes after the observer, which may have an input that shows the fault.
                check_barriers(pass, &kernel, &after)?;
                kernel = after;
            }
        }
        Ok(kernel)
    }

    /// Refuses to run a pass on a kernel that still has features which it cannot take.
    fn check_order(&self, pass: &dyn Pass, kernel: &Kernel, in_the_way: Features) -> Result<()> {
        if in_the_way.is_empty() {
            return Ok(());
        }
        let Some((feature, span)) = in_the_way.find_in(kernel) else { return Ok(()) };
        let error = Error::new(format!("pass `{}` cannot run while the kernel has {feature}", pass.name())).at(span);
        Err(match self.known.iter().find(|other| other.contract().removes.contains(feature)) {
            Some(other) => error.with_help(format!("run `{}` first", other.name())),
            None => error,
        })
    }
}

fn check_barriers(pass: &dyn Pass, before: &Kernel, after: &Kernel) -> Result<()> {
    let Some(span) = newly_divergent_barrier(before, after) else { return Ok(()) };
    let message = format!("pass `{}` makes a barrier depend on a thread's id", pass.name());
    let help = format!("this is a fault in the pass; `--disable-pass {}` leaves it out", pass.name());
    Err(Error::new(message).with_help(help).at(span))
}
