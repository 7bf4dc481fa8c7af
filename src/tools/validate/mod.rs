//! Translation validation: checking on the interpreter that each pass kept a kernel's behaviour.
//!
//! A [`Validator`] works in three steps:
//!
//! 1. It searches for inputs on which the kernel is defined, and which together exercise all of it.
//! 2. It interprets the kernel on each set, and keeps the buffers that result as the reference.
//! 3. It interprets any other kernel on the same sets. That must be defined too, and leave the same bits.
//!
//! A pass that approximates library functions is held to their error bounds, and later passes to its result. A kernel that
//! is defined only once `zero-init` has cleared its memory is taken as that pass leaves it.
//!
//! This is testing, not proof: it says nothing of the inputs that were not tried.
//!
//! ```
//! use sylvite::validate::Validator;
//! use sylvite_passes::{Context, Level, Options, Registry};
//!
//! let kernel = sylvite_ir::parse("syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = n / 8 }")?.remove(0);
//! let validator = Validator::new(&kernel);
//! assert!(validator.caveat().is_none());
//! let pipeline = Registry::default().standard(Level::O2);
//! pipeline.run(kernel, &mut Context::new(&Options::default()), |step| validator.check(step))?;
//! # Ok::<(), sylvite_ir::Error>(())
//! ```

mod approximation;
#[cfg(feature = "cli")]
mod borrow;
mod climb;
mod contents;
mod goals;
mod guess;
mod influence;
mod reference;
mod sample;
mod search;

use sylvite_ir::interp::Dispatch;
use sylvite_ir::{Error, Kernel, Param, Result};
use sylvite_passes::{Context, Options, Registry, Step};

#[cfg(feature = "cli")]
pub(crate) use approximation::{Formula, with_formulas};
#[cfg(feature = "cli")]
pub(crate) use borrow::lengthened;
pub(crate) use reference::{Deviation, Reference};
use search::Invented;
#[cfg(feature = "cli")]
pub(crate) use search::overlapping_pairs;
pub(crate) use search::{Coverage, Effort, invent_inputs};

/// Holds other kernels to the behaviour of one.
pub struct Validator {
    /// The kernel that the references are of.
    model: Kernel,
    /// Whether that is not the given kernel, but the same with its memory [`cleared`].
    is_cleared: bool,
    references: Vec<Reference>,
    coverage: Coverage,
    caveat: Option<Error>,
}

impl Validator {
    /// Invents inputs on which the kernel is defined, the same every time, and records what it makes of them.
    pub fn new(kernel: &Kernel) -> Validator {
        Validator::with_effort(kernel, Effort::Everything { may_alias: false })
    }

    /// Like [`new`](Validator::new), but quicker: with about `count` sets of inputs, which reach every access.
    pub fn with_input_sets(kernel: &Kernel, count: usize) -> Validator {
        Validator::with_effort(kernel, Effort::Accesses(count))
    }

    pub(crate) fn with_effort(kernel: &Kernel, effort: Effort) -> Validator {
        let as_given = Validator::as_given(kernel, effort);
        if as_given.references.is_empty() {
            Validator::once_cleared(kernel, effort).unwrap_or(as_given)
        } else {
            as_given
        }
    }

    fn as_given(kernel: &Kernel, effort: Effort) -> Validator {
        let Invented { usable, coverage, shortfall } = invent_inputs(kernel, effort);
        let references = usable.into_iter().filter_map(|inputs| Reference::new(kernel, inputs).ok()).collect();
        Validator { model: kernel.clone(), is_cleared: false, references, coverage, caveat: shortfall }
    }

    fn once_cleared(kernel: &Kernel, effort: Effort) -> Option<Validator> {
        let mut validator = Validator::as_given(&cleared(kernel)?, effort);
        if validator.references.is_empty() {
            return None;
        }
        validator.is_cleared = true;
        validator.references = validator.references.into_iter().map(Reference::of_cleared_kernel).collect();
        let mut caveat = Error::new(format!(
            "kernel `{}` reads memory that nothing has written, so it was interpreted only as `zero-init` leaves it",
            kernel.name
        ));
        if let Some(shortfall) = &validator.caveat {
            caveat = caveat.with_help(format!("even so, the search {}", shortfall.message));
        }
        validator.caveat = Some(caveat.at(kernel.span));
        Some(validator)
    }

    /// A validator for these inputs alone. Fails if the kernel is undefined on them.
    pub fn on(kernel: &Kernel, inputs: Dispatch) -> Result<Validator> {
        let coverage = Coverage { input_sets: 1, ..Coverage::default() };
        let references = vec![Reference::new(kernel, inputs)?];
        Ok(Validator { model: kernel.clone(), is_cleared: false, references, coverage, caveat: None })
    }

    /// How many sets of inputs were found. With none, only the verifier runs.
    pub fn input_sets(&self) -> usize {
        self.references.len()
    }

    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command line reports it"))]
    pub(crate) fn coverage(&self) -> Coverage {
        self.coverage
    }

    /// Whether there are inputs on which the kernel is defined as it was given.
    #[cfg(feature = "cli")]
    pub(crate) fn has_seen_it_defined(&self) -> bool {
        !self.references.is_empty() && !self.is_cleared
    }

    #[cfg(feature = "cli")]
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Dispatch> {
        self.references.iter().map(Reference::inputs)
    }

    /// What the inputs leave untested, if they do not exercise the whole kernel.
    pub fn caveat(&self) -> Option<&Error> {
        self.caveat.as_ref()
    }

    /// Fails if the step's pass made an invalid kernel, changed a result, or introduced undefined behaviour.
    pub fn check(&self, step: &Step) -> Result<()> {
        self.difference_made_by(step).map_or(Ok(()), |difference| Err(difference.error))
    }

    /// Fails, with the inputs, if `other` is invalid or behaves differently. The message starts with `culprit`.
    pub fn compare(&self, other: &Kernel, culprit: &str) -> Result<()> {
        self.difference_from(other, culprit).map_or(Ok(()), |difference| Err(difference.error))
    }

    pub(crate) fn difference_made_by(&self, step: &Step) -> Option<Difference> {
        let culprit = step.changed().then(|| format!("pass `{}`", step.pass.name()))?;
        self.hold_to_references(step.after, &culprit, |reference| reference.check_step(step))
    }

    pub(crate) fn difference_from(&self, other: &Kernel, culprit: &str) -> Option<Difference> {
        if self.is_cleared && other.verify().is_ok() {
            let other = cleared(other).unwrap_or_else(|| other.clone());
            let culprit = format!("with memory cleared as by `zero-init`, {culprit}");
            return self.hold_to_references(&other, &culprit, |reference| reference.check(&other));
        }
        self.hold_to_references(other, culprit, |reference| reference.check(other))
    }

    fn hold_to_references(
        &self,
        other: &Kernel,
        culprit: &str,
        check: impl Fn(&Reference) -> Result<(), Deviation>,
    ) -> Option<Difference> {
        let blame = |Deviation { kind, detail, span }| {
            Error::new(format!("{culprit} {kind} in kernel `{}`: {detail}", other.name)).at(span)
        };
        if let Err(error) = other.verify() {
            return Some(Difference { error: blame(Deviation::invalid(error)), inputs: None });
        }
        let difference_on = |reference: &Reference| {
            let error = blame(check(reference).err()?).with_help(describe(other, reference.inputs()));
            Some(Difference { error, inputs: Some(reference.inputs().clone().into()) })
        };
        self.references.iter().find_map(|reference| {
            let difference = difference_on(reference)?;
            // Two kernels may share out the same work differently among their blocks, which only a whole launch shows.
            match reference.of_whole_launch(&self.model) {
                Some(whole) => difference_on(&whole),
                None => Some(difference),
            }
        })
    }
}

/// The kernel as `zero-init` leaves it, if that finds anything to clear.
fn cleared(kernel: &Kernel) -> Option<Kernel> {
    let zero_init = Registry::default().pipeline(["zero-init"]).ok()?;
    let after = zero_init.run(kernel.clone(), &mut Context::new(&Options::default()), |_| Ok(())).ok()?;
    (after != *kernel).then_some(after)
}

/// How one kernel differs from another.
#[derive(serde::Serialize)]
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command line saves cases"))]
pub(crate) struct Difference {
    #[serde(rename = "message", serialize_with = "as_text")]
    pub error: Error,
    /// The launch that shows it, unless it shows without one.
    #[serde(skip)]
    pub inputs: Option<Box<Dispatch>>,
}

fn as_text<S: serde::Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(error)
}

/// The launch and the arguments, in words.
fn describe(kernel: &Kernel, inputs: &Dispatch) -> String {
    const ELEMENTS_SHOWN: usize = 8;
    let mut text = format!("the inputs were {:?} blocks of {:?} threads, and", inputs.blocks, inputs.threads);
    if !inputs.only_blocks.is_empty() {
        let blocks: Vec<_> = inputs.only_blocks.iter().collect();
        text += &format!("\n    only the blocks {blocks:?} ran, so this is no fault if work has moved between blocks");
    }
    for (alias, home) in &inputs.aliases {
        text += &format!("\n    {alias} is the same buffer as {home}");
    }
    for &param in kernel.params.iter().filter(|&&param| !inputs.aliases.contains_key(kernel.param_name(param))) {
        let name = kernel.param_name(param);
        match param {
            Param::Uniform(_) => {
                let Some(value) = inputs.scalars.get(name) else { continue };
                text += &format!("\n    {name} = {value}");
            }
            Param::Memory(id) => {
                let Some(buffer) = inputs.buffers.get(name) else { continue };
                let first_elements = buffer.elements(kernel[id].host).take(ELEMENTS_SHOWN);
                let shown: Vec<String> = first_elements.map(|element| element.to_string()).collect();
                text += &format!("\n    {name} = {:?} elements: {}, ...", buffer.shape, shown.join(", "));
            }
        }
    }
    text
}
