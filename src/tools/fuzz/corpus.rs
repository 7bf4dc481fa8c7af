//! Cases that are mutants of real kernels.

use std::sync::OnceLock;

use sylvite_ir::Kernel;
use sylvite_ir::interp::Dispatch;

use super::case::Case;
use super::dice::Dice;
use super::mutate::Mutation;
use crate::tools::validate::{Effort, Reference, invent_inputs};

const INPUT_SETS: usize = 3;
const MAX_MUTATIONS: u32 = 6;
/// Inputs that take longer would slow a campaign down for little gain.
const MAX_STEPS: u64 = 2_000_000;

/// Kernels, each with inputs once it has been chosen.
#[derive(Default)]
pub struct Corpus(Vec<(Kernel, OnceLock<Vec<Dispatch>>)>);

impl Corpus {
    pub fn new(kernels: Vec<Kernel>) -> Corpus {
        Corpus(kernels.into_iter().map(|kernel| (kernel, OnceLock::new())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A kernel after a few mutations, each of which leaves it defined on the inputs. `None` if it has no inputs.
    pub fn mutant(&self, dice: &Dice) -> Option<Case> {
        let (original, input_sets) = dice.pick_ref(&self.0);
        let input_sets = input_sets.get_or_init(|| invent_inputs(original, Effort::Accesses(INPUT_SETS)).usable);
        let mut inputs = input_sets.get(dice.below(input_sets.len().max(1) as u32) as usize)?.clone();
        inputs.max_steps = MAX_STEPS;
        let is_defined = |kernel: &Kernel| Reference::new(kernel, inputs.clone()).is_ok();
        let mut kernel = is_defined(original).then(|| original.clone())?;
        for _ in 0..=dice.below(MAX_MUTATIONS) {
            let mutation = Mutation::pick(dice, &kernel, &Mutation::all(&kernel));
            kernel = mutation.and_then(|mutation| mutation.apply(&kernel)).filter(is_defined).unwrap_or(kernel);
        }
        Some(Case::new(kernel, inputs))
    }
}
