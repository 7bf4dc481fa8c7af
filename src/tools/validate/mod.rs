//! Translation validation: checking on the interpreter that each pass kept a kernel's behaviour.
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

mod guess;
mod influence;
mod reference;
mod search;

use sylvite_ir::interp::Dispatch;
use sylvite_ir::{Error, Kernel, Param, Result};
use sylvite_passes::Step;

pub(crate) use reference::{Deviation, Reference};
pub(crate) use search::invent_inputs;

/// How many sets of inputs a kernel is compared on, if that many can be found.
const INPUT_SETS: usize = 4;

/// Holds other kernels to the behaviour of one.
pub struct Validator {
    references: Vec<Reference>,
    caveat: Option<Error>,
}

impl Validator {
    /// Invents inputs on which the kernel is defined, the same every time, and records what it makes of them.
    pub fn new(kernel: &Kernel) -> Validator {
        Validator::with_input_sets(kernel, INPUT_SETS)
    }

    /// Like [`new`](Validator::new), with about `count` sets of inputs.
    pub fn with_input_sets(kernel: &Kernel, count: usize) -> Validator {
        let invented = invent_inputs(kernel, count);
        let references = invented.usable.into_iter().filter_map(|inputs| Reference::new(kernel, inputs).ok());
        Validator { references: references.collect(), caveat: invented.shortfall }
    }

    /// A validator for these inputs alone. Fails if the kernel is undefined on them.
    pub fn on(kernel: &Kernel, inputs: Dispatch) -> Result<Validator> {
        Ok(Validator { references: vec![Reference::new(kernel, inputs)?], caveat: None })
    }

    /// How many sets of inputs were found. With none, only the verifier runs.
    pub fn input_sets(&self) -> usize {
        self.references.len()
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
        self.compare(step.after, &format!("pass `{}`", step.pass.name()))
    }

    /// Fails, with the inputs, if `other` is invalid or behaves differently. The message starts with `culprit`.
    pub fn compare(&self, other: &Kernel, culprit: &str) -> Result<()> {
        let blame = |Deviation { kind, detail, span }| {
            Error::new(format!("{culprit} {kind} in kernel `{}`: {detail}", other.name)).at(span)
        };
        other.verify().map_err(|error| blame(Deviation::invalid(error)))?;
        self.references.iter().try_for_each(|reference| {
            reference.check(other).map_err(|deviation| blame(deviation).with_help(describe(other, reference.inputs())))
        })
    }
}

fn describe(kernel: &Kernel, inputs: &Dispatch) -> String {
    const SHOWN: usize = 8;
    let arguments = kernel.params.iter().filter_map(|&param| {
        let name = kernel.param_name(param);
        let Param::Memory(id) = param else { return Some(format!("{name} = {}", inputs.scalars.get(name)?)) };
        let buffer = inputs.buffers.get(name)?;
        let first: Vec<String> = buffer.elements(kernel[id].host).take(SHOWN).map(|it| it.to_string()).collect();
        Some(format!("{name} = {:?} elements: {}, ...", buffer.shape, first.join(", ")))
    });
    let launch = format!("the inputs were {:?} blocks of {:?} threads, and", inputs.blocks, inputs.threads);
    arguments.fold(launch, |text, line| text + "\n    " + &line)
}
