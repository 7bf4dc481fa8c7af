//! How a case is compiled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sylvite_ir::{Kernel, Result};
use sylvite_passes::{Bindings, Features, Level, Options, Pass, Pipeline, Registry, ZeroInit};

use super::dice::Dice;

const EAGER_SETTINGS: &[(&str, u32)] = &[
    ("batch-loops.deep-stores", 5),
    ("batch-loops.iterations", 2),
    ("combine-atomics.min-reuse", 0),
    ("jam-threads.min-threads", 1),
    ("machine.barrier", 0),
    ("stage-loads.min-native-reuse", 1),
    ("stage-loads.min-gain", 0),
    ("stage-loads.min-reuse", 1),
    ("stage-loads.min-saving", 1),
    ("stage-loads.min-small-block-saving", 1),
    ("stage-loads.min-tile-saving", 1),
];

/// The options and passes that a case is compiled with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Setup {
    /// The optimisation level, from 0 to 2.
    pub level: u8,
    /// The shader model times ten.
    pub shader_model: u8,
    /// Whether all shared memory is cleared.
    pub always_clear: bool,
    /// Whether buffers are bound as the reflection says, rather than as Halide's runtime does.
    pub native_bindings: bool,
    /// Whether buffer arguments may overlap.
    pub may_alias: bool,
    /// Whether the thresholds are lowered, so that what is meant for large kernels happens to the generator's small ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub eager: bool,
    /// Passes that run before the level's standard pipeline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub first_passes: Vec<String>,
    /// Passes that run in place of that pipeline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passes: Option<Vec<String>>,
    /// Passes that are left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled_passes: Vec<String>,
    /// The thresholds that differ from the defaults, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tuning: BTreeMap<String, u32>,
}

impl Default for Setup {
    fn default() -> Setup {
        Setup {
            level: 2,
            shader_model: 51,
            always_clear: false,
            native_bindings: false,
            may_alias: false,
            eager: false,
            first_passes: Vec::new(),
            passes: None,
            disabled_passes: Vec::new(),
            tuning: BTreeMap::new(),
        }
    }
}

impl Setup {
    pub(super) const SHADER_MODELS: &[u8] = &[51, 51, 51, 60, 62, 66];

    pub(super) fn random(dice: &Dice, shader_models: &[u8]) -> Setup {
        Setup {
            level: dice.pick(&[2, 2, 2, 1, 0]),
            shader_model: dice.pick(shader_models),
            always_clear: dice.one_in(8),
            native_bindings: dice.one_in(4),
            may_alias: dice.one_in(8),
            eager: dice.one_in(3),
            ..Setup::default()
        }
    }

    /// The default, but for what the user has asked of the campaign.
    pub(super) fn plainest(&self) -> Setup {
        let Setup { passes, disabled_passes, tuning, .. } = self.clone();
        Setup { passes, disabled_passes, tuning, ..Setup::default() }
    }

    /// Whether a kernel may rightly be refused, because it needs a pass that does not run.
    pub(super) fn may_lack_a_lowering(&self, registry: &Registry) -> bool {
        let lowers = |name: &String| registry.find(name).is_ok_and(|pass| !pass.contract().removes.is_empty());
        self.passes.is_some() || self.disabled_passes.iter().any(lowers)
    }

    /// `base`, with what this setup decides put in.
    pub fn options(&self, base: &Options) -> Options {
        let mut options = base.clone();
        options.level = self.optimisation();
        options.shader_model = self.shader_model;
        options.zero_init = if self.always_clear { ZeroInit::Always } else { ZeroInit::Auto };
        options.bindings = if self.native_bindings { Bindings::Native } else { Bindings::Halide };
        options.may_alias = self.may_alias;
        for &(name, value) in if self.eager { EAGER_SETTINGS } else { &[] } {
            options.tuning.set(name, value).expect("each of these is a setting, with a value in its range");
        }
        options
    }

    /// All the passes to run.
    pub fn pipeline(&self, registry: &Registry) -> Result<Pipeline> {
        let mut names: Vec<&str> = self.first_passes.iter().map(String::as_str).collect();
        match &self.passes {
            Some(passes) => names.extend(passes.iter().map(String::as_str)),
            None => names.extend(registry.standard(self.optimisation()).passes().iter().map(|pass| pass.name())),
        }
        names.retain(|name| self.disabled_passes.iter().all(|disabled| disabled != name));
        registry.pipeline(names)
    }

    fn optimisation(&self) -> Level {
        [Level::O0, Level::O1, Level::O2][usize::from(self.level.min(2))]
    }

    /// Chooses first passes in an order that their contracts allow for this kernel.
    ///
    /// It drifts along the standard order, because a walk with no direction seldom unlocks the late passes.
    pub(super) fn shuffle(&mut self, dice: &Dice, registry: &Registry, kernel: &Kernel) {
        let native = self.options(&Options::default()).native();
        let mut possible = Features::of(kernel) - native;
        let all = registry.passes();
        let standard = registry.standard(Level::O0);
        let count = 1 + dice.below(standard.passes().len() as u32) as usize;
        for &next in &standard.passes()[..count] {
            let is_legal = |pass: &dyn Pass| (pass.contract().after & possible).is_empty();
            let keeps_order = is_legal(next) && !dice.one_in(3);
            let chosen = if keeps_order { Some(next) } else { dice.pick_where(&all, is_legal) };
            let Some(pass) = chosen else { return };
            possible = (possible | pass.contract().introduces) - pass.contract().removes - native;
            self.first_passes.push(pass.name().into());
        }
    }
}
