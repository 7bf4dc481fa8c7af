//! The pass manager.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sylvite_ir::{Error, Kernel, Result};

use crate::{Context, Features, Pass};

/// Passes in an order. A [`Registry`](crate::Registry) makes one.
#[derive(Clone)]
pub struct Pipeline {
    pub(crate) passes: Vec<&'static dyn Pass>,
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
}

impl Step<'_> {
    /// Whether the pass changed the kernel.
    pub fn changed(&self) -> bool {
        !std::ptr::eq(self.before, self.after) && self.before != self.after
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
        Pipeline { passes: self.passes.iter().skip(count).copied().collect(), known: self.known.clone() }
    }

    /// Runs the passes on a valid kernel, showing each [`Step`] to `observe`.
    ///
    /// Fails if a pass comes too early for this kernel, refuses it, or breaks its own [`Contract`](crate::Contract).
    pub fn run(
        &self,
        mut kernel: Kernel,
        context: &mut Context,
        mut observe: impl FnMut(&Step) -> Result<()>,
    ) -> Result<Kernel> {
        let native = context.options().native();
        let mut present = Features::of(&kernel) - native;
        for (&pass, number) in self.passes.iter().zip(1..) {
            let (contract, started) = (pass.contract(), Instant::now());
            context.counters.clear();
            let mut changed = None;
            if contract.only_for.is_empty() || !(contract.only_for & present).is_empty() {
                self.check_order(pass, &kernel, contract.after & present)?;
                changed = pass.run(&kernel, context)?;
            }
            let after = changed.as_ref().unwrap_or(&kernel);
            let allowed = (present | contract.introduces) - contract.removes;
            if changed.is_some() {
                present = Features::of(after) - native;
            }
            if let Some(feature) = (present - allowed).iter().next() {
                return Err(Error::new(format!("pass `{}` left {feature}, against its contract", pass.name())));
            }
            let (time, counters) = (started.elapsed(), &context.counters);
            observe(&Step { number, pass, before: &kernel, after, time, counters })?;
            kernel = changed.unwrap_or(kernel);
        }
        Ok(kernel)
    }

    fn check_order(&self, pass: &dyn Pass, kernel: &Kernel, in_the_way: Features) -> Result<()> {
        let Some((feature, span)) = (!in_the_way.is_empty()).then(|| in_the_way.find_in(kernel)).flatten() else {
            return Ok(());
        };
        let error = Error::new(format!("pass `{}` cannot run while the kernel has {feature}", pass.name())).at(span);
        Err(match self.known.iter().find(|other| other.contract().removes.contains(feature)) {
            Some(other) => error.with_help(format!("run `{}` first", other.name())),
            None => error,
        })
    }
}
