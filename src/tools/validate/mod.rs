//! Translation validation: checking on the interpreter that each pass kept a kernel's behaviour.
//!
//! A [`Validator`] works in three steps:
//!
//! 1. It searches for inputs on which the kernel is defined, and which together exercise all of it.
//! 2. It interprets the kernel on each set, and keeps the buffers that result as the reference.
//! 3. It interprets any other kernel on the same sets. That must be defined too, and leave the same bits.
//!
//! A pass that approximates library functions is held to their error bounds, and later passes to its result.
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
mod climb;
mod contents;
mod goals;
mod guess;
mod influence;
mod reference;
mod search;

use sylvite_ir::interp::Dispatch;
use sylvite_ir::{Error, Kernel, Param, Result};
use sylvite_passes::{Options, Step};

pub(crate) use approximation::Formula;
pub(crate) use reference::{Deviation, Reference};
pub(crate) use search::{Coverage, Effort, invent_inputs};

/// Holds other kernels to the behaviour of one.
pub struct Validator {
    references: Vec<Reference>,
    coverage: Coverage,
    caveat: Option<Error>,
}

impl Validator {
    /// Invents inputs on which the kernel is defined, the same every time, and records what it makes of them.
    pub fn new(kernel: &Kernel) -> Validator {
        Validator::with_effort(kernel, Effort::Everything { may_alias: false })
    }

    /// Like [`new`](Validator::new), and with buffers that overlap if the options allow for that.
    pub fn for_options(kernel: &Kernel, options: &Options) -> Validator {
        Validator::with_effort(kernel, Effort::Everything { may_alias: options.may_alias })
    }

    /// Like [`new`](Validator::new), but quicker: with about `count` sets of inputs, which reach every access.
    pub fn with_input_sets(kernel: &Kernel, count: usize) -> Validator {
        Validator::with_effort(kernel, Effort::Accesses(count))
    }

    pub(crate) fn with_effort(kernel: &Kernel, effort: Effort) -> Validator {
        let invented = invent_inputs(kernel, effort);
        let references = invented.usable.into_iter().filter_map(|inputs| Reference::new(kernel, inputs).ok());
        Validator { references: references.collect(), coverage: invented.coverage, caveat: invented.shortfall }
    }

    /// A validator for these inputs alone. Fails if the kernel is undefined on them.
    pub fn on(kernel: &Kernel, inputs: Dispatch) -> Result<Validator> {
        let coverage = Coverage { input_sets: 1, ..Coverage::default() };
        Ok(Validator { references: vec![Reference::new(kernel, inputs)?], coverage, caveat: None })
    }

    /// How many sets of inputs were found. With none, only the verifier runs.
    pub fn input_sets(&self) -> usize {
        self.references.len()
    }

    pub(crate) fn coverage(&self) -> Coverage {
        self.coverage
    }

    /// What the inputs leave untested, if they do not exercise the whole kernel.
    pub fn caveat(&self) -> Option<&Error> {
        self.caveat.as_ref()
    }

    /// Fails if the step's pass made an invalid kernel, changed a result, or introduced undefined behaviour.
    pub fn check(&self, step: &Step) -> Result<()> {
        if !step.changed() {
            return Ok(());
        }
        let culprit = format!("pass `{}`", step.pass.name());
        self.hold_to_references(step.after, &culprit, |reference| reference.check_step(step))
    }

    /// Fails, with the inputs, if `other` is invalid or behaves differently. The message starts with `culprit`.
    pub fn compare(&self, other: &Kernel, culprit: &str) -> Result<()> {
        self.hold_to_references(other, culprit, |reference| reference.check(other))
    }

    fn hold_to_references(
        &self,
        other: &Kernel,
        culprit: &str,
        check: impl Fn(&Reference) -> Result<(), Deviation>,
    ) -> Result<()> {
        let blame = |Deviation { kind, detail, span }| {
            Error::new(format!("{culprit} {kind} in kernel `{}`: {detail}", other.name)).at(span)
        };
        if let Err(error) = other.verify() {
            return Err(blame(Deviation::invalid(error)));
        }
        for reference in &self.references {
            if let Err(deviation) = check(reference) {
                return Err(blame(deviation).with_help(describe(other, reference.inputs())));
            }
        }
        Ok(())
    }
}

/// The launch and the arguments, in words.
fn describe(kernel: &Kernel, inputs: &Dispatch) -> String {
    const ELEMENTS_SHOWN: usize = 8;
    let mut text = format!("the inputs were {:?} blocks of {:?} threads, and", inputs.blocks, inputs.threads);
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
