//! What the user and the target ask of the passes.

use crate::rules::RuleSet;
use crate::{Features, TargetDescription, Tuning};

/// How hard to optimise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// Lowering alone.
    O0,
    /// Also simplify arithmetic and reuse loads.
    O1,
    /// Also restructure loops.
    #[default]
    O2,
}

/// When to clear shared memory at the start of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ZeroInit {
    /// Where it can be read before anything has written it.
    #[default]
    Auto,
    /// Every shared allocation.
    Always,
    /// None.
    Never,
}

/// How the host binds a kernel's buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bindings {
    /// As Halide's runtime does: each a typed, writable view, in argument order.
    #[default]
    Halide,
    /// As the reflection says, which is whatever is fastest.
    Native,
}

/// How much work the simplifier may do. These are counts, never times, so its output is the same on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// Passes over the e-graph.
    pub rounds: u32,
    /// Rewrites that may follow from one another within a round, up to 16.
    pub depth: u32,
    /// Nodes of the e-graph for each value of the kernel.
    pub growth: u32,
    /// Rewrites of one node in one round.
    pub matches: u32,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget { rounds: 3, depth: 6, growth: 4, matches: 12 }
    }
}

/// The weights of the [cost model](crate::analysis::cost).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Costs {
    /// An addition, a shift, a comparison, and whatever has no weight of its own.
    pub basic: u32,
    /// A multiplication.
    pub multiply: u32,
    /// A division or a remainder.
    pub divide: u32,
    /// A conversion that needs no instruction.
    pub cast: u32,
    /// The factor for each loop around an operation.
    pub loops: u32,
}

impl Default for Costs {
    fn default() -> Costs {
        Costs { basic: 16, multiply: 18, divide: 96, cast: 1, loops: 4 }
    }
}

/// The settings of a compilation. The default is Shader Model 5.1 under Halide's runtime.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How hard to optimise.
    pub level: Level,
    /// When to clear shared memory.
    pub zero_init: ZeroInit,
    /// How the host binds buffers.
    pub bindings: Bindings,
    /// The shader model times ten. Anything below 60 means 5.1.
    pub shader_model: u8,
    /// Whether two buffer arguments may overlap. Halide itself assumes that they do not.
    pub may_alias: bool,
    /// The simplifier's rules.
    pub rules: RuleSet,
    /// The simplifier's budgets.
    pub budget: Budget,
    /// The weights of the cost model.
    pub costs: Costs,
    /// The thresholds of the optimising passes.
    pub tuning: Tuning,
}

impl Options {
    /// What the target can do, and what its shader compiler gets wrong.
    pub fn target(&self) -> TargetDescription {
        TargetDescription { shader_model: self.shader_model }
    }

    /// Whether the shader model is 5.1, which FXC compiles. A pass asks the [`target`](Options::target) instead.
    pub fn uses_fxc(&self) -> bool {
        self.shader_model < 60
    }

    /// Whether every buffer will be a typed, writable view.
    pub(crate) fn has_typed_views(&self) -> bool {
        self.bindings == Bindings::Halide || self.tuning.views_as_halide() != 0
    }

    /// The features that the target has, which passes therefore leave alone.
    pub fn native(&self) -> Features {
        self.target().native_features()
    }
}
