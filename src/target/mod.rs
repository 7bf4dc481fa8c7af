//! Halide's description of a machine: architecture, word size, operating system and features.
//!
//! Sylvite reads the shader model from a [`Target`], and that decides what its passes must lower.
//!
//! ```
//! use sylvite::target::{Feature, Os, Target};
//!
//! let target: Target = "x86-64-windows-hlsl_sm62-d3d12compute".parse()?;
//! assert_eq!(target.os, Os::Windows);
//! assert_eq!(target.shader_model(), 62);
//! assert_eq!(target.without_feature(Feature::HlslSm62), Target::default());
//! # Ok::<(), sylvite::target::TargetError>(())
//! ```

mod capabilities;
mod host;
mod names;
mod text;

use std::collections::BTreeSet;

pub use capabilities::DeviceApi;
pub use names::{Arch, Feature, Os, Processor};
pub use text::TargetError;

/// The machine that a pipeline is compiled for. Parse one from Halide's target string, or build it.
///
/// ```
/// use sylvite::target::{Arch, Feature, Os, Target};
///
/// let target = Target::new(Os::Windows, Arch::Arm, 64).with_feature(Feature::D3D12Compute);
/// assert_eq!(target.to_string(), "arm-64-windows-d3d12compute");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    /// The operating system.
    pub os: Os,
    /// The host's architecture.
    pub arch: Arch,
    /// The host's word size: 32 or 64, or 0 if unknown.
    pub bits: u8,
    /// The processor that host code is tuned for.
    pub processor: Processor,
    /// The register width of a scalable vector unit (SVE, RVV), or 0 if unknown.
    pub vector_bits: u32,
    features: BTreeSet<Feature>,
}

/// `x86-64-windows-d3d12compute`: Shader Model 5.1, which Halide 21's runtime compiles with FXC.
impl Default for Target {
    fn default() -> Self {
        Self::new(Os::Windows, Arch::X86, 64).with_feature(Feature::D3D12Compute)
    }
}

impl Target {
    /// A target with no features.
    pub fn new(os: Os, arch: Arch, bits: u8) -> Self {
        Self { os, arch, bits, processor: Processor::Generic, vector_bits: 0, features: BTreeSet::new() }
    }

    /// Whether the operating system, the architecture or the word size is unknown.
    pub fn has_unknowns(&self) -> bool {
        self.os == Os::Unknown || self.arch == Arch::Unknown || self.bits == 0
    }

    /// The features that are on, ordered by name.
    pub fn features(&self) -> impl Iterator<Item = Feature> + '_ {
        self.features.iter().copied()
    }

    /// Whether `feature` is on.
    pub fn has_feature(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Whether at least one of `features` is on.
    pub fn features_any_of(&self, features: &[Feature]) -> bool {
        features.iter().any(|&feature| self.has_feature(feature))
    }

    /// Whether all of `features` are on.
    pub fn features_all_of(&self, features: &[Feature]) -> bool {
        features.iter().all(|&feature| self.has_feature(feature))
    }

    /// Turns `feature` on or off. [`validate`](Self::validate) checks the result.
    pub fn set_feature(&mut self, feature: Feature, on: bool) {
        if on {
            self.features.insert(feature);
        } else {
            self.features.remove(&feature);
        }
    }

    /// Turns each of `features` on or off.
    pub fn set_features(&mut self, features: &[Feature], on: bool) {
        for &feature in features {
            self.set_feature(feature, on);
        }
    }

    /// A copy with `feature` on.
    #[must_use]
    pub fn with_feature(&self, feature: Feature) -> Self {
        let mut copy = self.clone();
        copy.set_feature(feature, true);
        copy
    }

    /// A copy with `feature` off.
    #[must_use]
    pub fn without_feature(&self, feature: Feature) -> Self {
        let mut copy = self.clone();
        copy.set_feature(feature, false);
        copy
    }
}
