//! A test case.

use sylvite_ir::Kernel;
use sylvite_ir::interp::Dispatch;
use sylvite_passes::Registry;

use super::dice::Dice;
use super::generate::{Profile, generate};
use super::setup::Setup;
use crate::tools::validate::{Effort, invent_inputs};

/// Far more than a generated kernel needs at any stage, and little enough that an endless loop is soon found.
const MAX_STEPS: u64 = 50_000_000;

/// A kernel, how to compile it, and what to run it on.
///
/// It prints as a `.syl` file with the setup and the inputs in comments, so every other tool reads it too.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Case {
    /// The kernel.
    pub kernel: Kernel,
    /// Its arguments and its launch.
    pub inputs: Dispatch,
    /// How to compile it.
    pub setup: Setup,
}

impl Case {
    /// A kernel with the default setup and invented inputs. They are empty if none was found on which it is defined.
    pub fn of(kernel: Kernel) -> Case {
        let inputs = invent_inputs(&kernel, Effort::Accesses(1))
            .usable
            .into_iter()
            .next()
            .unwrap_or_else(|| Dispatch::of(&kernel));
        Case { kernel, inputs, setup: Setup::default() }
    }

    /// A kernel with the default setup and these inputs.
    pub fn new(kernel: Kernel, mut inputs: Dispatch) -> Case {
        inputs.max_steps = MAX_STEPS;
        Case { kernel, inputs, setup: Setup::default() }
    }

    /// The random case with this seed. Its kernel is defined on its inputs, and may run any of the registry's passes.
    pub fn generate(seed: u64, profile: Profile, registry: &Registry) -> Case {
        Case::roll(&Dice::new(&[], seed), profile, Setup::SHADER_MODELS, registry)
    }

    /// The case that these bytes choose, for a coverage-guided fuzzer: a small change to them is a small change to it.
    pub fn from_choices(choices: &[u8], profile: Profile, registry: &Registry) -> Case {
        Case::roll(&Dice::new(choices, 0), profile, Setup::SHADER_MODELS, registry)
    }

    pub(super) fn roll(dice: &Dice, profile: Profile, shader_models: &[u8], registry: &Registry) -> Case {
        let mut setup = Setup::random(dice, shader_models);
        let (kernel, inputs) = generate(dice, profile, &setup);
        if dice.one_in(4) {
            setup.shuffle(dice, registry, &kernel);
        }
        Case { setup, ..Case::new(kernel, inputs) }
    }
}
