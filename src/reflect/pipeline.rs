//! A whole pipeline as data: its arguments, and the steps with which a host runs it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Formula;

/// What Halide's host code does, in terms of the pipeline's arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PipelineInfo {
    /// The buffers that the caller gives, by name.
    pub buffers: BTreeMap<String, BufferArgument>,
    /// The type of each scalar that the caller gives, by name.
    pub scalars: BTreeMap<String, String>,
    /// What to do, in order.
    pub steps: Vec<HostStep>,
}

/// An input or an output. Formulas call its fields `NAME.min.D`, `NAME.extent.D` and `NAME.stride.D`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BufferArgument {
    /// The element type, as in IR text, if the statement shows it.
    #[serde(rename = "type")]
    pub ty: Option<String>,
    /// How many dimensions it has, if the statement shows that.
    pub dimensions: Option<u32>,
    /// Whether some kernel writes it.
    pub output: bool,
}

/// One thing for a host to do. Names need no scopes, so one table can hold all their values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
#[non_exhaustive]
pub enum HostStep {
    /// Computes a value for later steps.
    #[non_exhaustive]
    Let {
        /// What formulas call it.
        name: String,
        /// The value.
        value: Formula,
    },
    /// Like `Let`, but later steps may give the same name another value.
    #[non_exhaustive]
    Set {
        /// What formulas call it.
        name: String,
        /// The value from here on.
        value: Formula,
    },
    /// Fetches an element of a buffer for later steps, once all launches before have finished.
    #[non_exhaustive]
    Read {
        /// What formulas call it.
        name: String,
        /// The element type, as in IR text.
        #[serde(rename = "type")]
        ty: String,
        /// The argument or the allocation.
        buffer: String,
        /// The element's position. Outside the buffer, the value is zero.
        index: Formula,
    },
    /// Stops, if the arguments are not ones that the pipeline can run on.
    #[non_exhaustive]
    Check {
        /// What must be true.
        condition: Formula,
        /// What is wrong otherwise.
        message: String,
        /// Figures that go with the message, each with its label.
        details: Vec<(String, Formula)>,
    },
    /// Makes a buffer whose contents do not matter. It is needed until the end of this list of steps.
    #[non_exhaustive]
    Allocate {
        /// What kernels call it.
        name: String,
        /// The element type, as in IR text.
        #[serde(rename = "type")]
        ty: String,
        /// The extents, innermost first. It holds their product, or nothing if one is not positive.
        extents: Vec<Formula>,
    },
    /// Dispatches a kernel, once all that came before has finished.
    Launch(Box<LaunchInfo>),
    /// Chooses between lists of steps, as `specialize` does.
    #[non_exhaustive]
    If {
        /// Which list to take.
        condition: Formula,
        /// The steps if it is true.
        then: Vec<HostStep>,
        /// The steps if it is false.
        #[serde(rename = "else")]
        otherwise: Vec<HostStep>,
    },
    /// Repeats a list of steps.
    #[non_exhaustive]
    For {
        /// What formulas call the index.
        name: String,
        /// The first index.
        min: Formula,
        /// How many iterations there are.
        extent: Formula,
        /// The steps of each.
        steps: Vec<HostStep>,
    },
}

/// One dispatch. It does nothing if a count of blocks or threads is not positive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaunchInfo {
    /// The kernel's [entry](super::KernelInfo::entry).
    pub entry: String,
    /// The blocks on x, y and z.
    pub blocks: [Formula; 3],
    /// The threads on x, y and z.
    pub threads: [Formula; 3],
    /// The value for `__GROUPSHARED_SIZE_IN_BYTES`, before it is rounded up to a positive multiple of 16.
    pub shared_bytes: Formula,
    /// The arguments and allocations that the kernel's buffers of the same names are bound to.
    pub buffers: Vec<String>,
    /// The value of each of the kernel's constants, by name.
    pub constants: BTreeMap<String, Formula>,
}

impl HostStep {
    /// The step's own formulas, without those of the steps inside it.
    pub(crate) fn formulas(&self) -> Vec<&Formula> {
        match self {
            HostStep::Let { value, .. } | HostStep::Set { value, .. } => vec![value],
            HostStep::Read { index, .. } => vec![index],
            HostStep::Check { condition, details, .. } => {
                details.iter().map(|(_, value)| value).chain([condition]).collect()
            }
            HostStep::Allocate { extents, .. } => extents.iter().collect(),
            HostStep::Launch(launch) => {
                let sizes = launch.blocks.iter().chain(&launch.threads).chain([&launch.shared_bytes]);
                sizes.chain(launch.constants.values()).collect()
            }
            HostStep::If { condition, .. } => vec![condition],
            HostStep::For { min, extent, .. } => vec![min, extent],
        }
    }
}
