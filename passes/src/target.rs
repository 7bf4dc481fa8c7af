//! What a target can do, and what its shader compiler gets wrong.
//!
//! The two tables here are the only place where a shader model's number means something. A pass asks for a
//! [`Capability`] or a [`Fault`] by name, so a new shader model or a mended compiler changes one line.

use std::ops::RangeInclusive;

use crate::{Feature, Features};

/// Something that a target may have natively.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// Arithmetic on 64-bit integers.
    Int64,
    /// Buffers and scalar arguments of 64-bit types.
    WideArguments,
    /// Private arrays that may be larger than the register file.
    LargePrivateArrays,
    /// Intrinsics that exchange values between the lanes of a wave.
    WaveIntrinsics,
    /// 16-bit integers and floats.
    SixteenBitTypes,
    /// A compare-exchange on the bits of a float.
    FloatCompareExchange,
    /// Atomics on 64-bit integers.
    Int64Atomics,
}

impl Capability {
    /// The first shader model that has it, times ten.
    fn first_shader_model(self) -> u8 {
        match self {
            Capability::Int64 => 60,
            Capability::WideArguments => 60,
            Capability::LargePrivateArrays => 60,
            Capability::WaveIntrinsics => 60,
            Capability::SixteenBitTypes => 62,
            Capability::FloatCompareExchange => 66,
            Capability::Int64Atomics => 66,
        }
    }
}

/// Valid code that a target's shader compiler or driver refuses or miscompiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// `a <= b && a < b` is simplified to `a <= b`.
    OpposedComparisons,
    /// Integer arithmetic is assumed not to wrap.
    AssumesNoOverflow,
    /// A conditional swap of negated floats is refused.
    SwapOfNegatedFloats,
    /// A bit field of a negated float is refused.
    BitFieldOfNegatedFloat,
    /// A signed bit field that is shifted right by its own width is taken for zero.
    ShiftOfSignedField,
    /// Masks and shifts are merged into bit-field instructions that give other bits.
    MergesBitFieldsWrongly,
    /// Instructions that take a double and give 32 bits crash or are folded wrongly.
    DoubleResults,
    /// A store by every thread to one element is refused as a race, although the values are equal.
    RefusesEqualStores,
    /// Stores to neighbouring elements of a shared array are refused in some orders.
    ShuffledSharedStores,
    /// A barrier is refused unless its control visibly is uniform, and nothing that is loaded looks so.
    DistrustsLoadedConditions,
}

impl Fault {
    /// The shader models whose tools have it, times ten.
    fn shader_models(self) -> RangeInclusive<u8> {
        const COMPILED_BY_FXC: RangeInclusive<u8> = 0..=59;
        match self {
            Fault::OpposedComparisons => COMPILED_BY_FXC,
            Fault::AssumesNoOverflow => COMPILED_BY_FXC,
            Fault::SwapOfNegatedFloats => COMPILED_BY_FXC,
            Fault::BitFieldOfNegatedFloat => COMPILED_BY_FXC,
            Fault::ShiftOfSignedField => COMPILED_BY_FXC,
            Fault::MergesBitFieldsWrongly => COMPILED_BY_FXC,
            Fault::DoubleResults => COMPILED_BY_FXC,
            Fault::RefusesEqualStores => COMPILED_BY_FXC,
            Fault::ShuffledSharedStores => COMPILED_BY_FXC,
            Fault::DistrustsLoadedConditions => COMPILED_BY_FXC,
        }
    }
}

/// The capabilities and faults of the target of a compilation. [`Options::target`](crate::Options::target) gives it.
///
/// ```
/// use sylvite_passes::{Capability, Fault, Options};
///
/// let mut options = Options::default();
/// assert!(options.target().has_fault(Fault::AssumesNoOverflow));
/// assert!(!options.target().has(Capability::Int64));
///
/// options.shader_model = 60;
/// assert!(options.target().has(Capability::Int64));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetDescription {
    pub(crate) shader_model: u8,
}

impl TargetDescription {
    /// Whether the target has a capability.
    pub fn has(self, capability: Capability) -> bool {
        self.shader_model >= capability.first_shader_model()
    }

    /// Whether code for the target must steer round a fault.
    pub fn has_fault(self, fault: Fault) -> bool {
        fault.shader_models().contains(&self.shader_model)
    }

    /// The features of the IR that need no lowering on this target.
    pub(crate) fn native_features(self) -> Features {
        let mut native = Features::default();
        if self.has(Capability::Int64) {
            native = native | Features::new(&[Feature::Int64, Feature::WideDivision, Feature::WideConversions]);
        }
        if self.has(Capability::WaveIntrinsics) {
            native = native | Features::new(&[Feature::Waves]);
        }
        if self.has(Capability::SixteenBitTypes) {
            native = native | Features::new(&[Feature::Int16, Feature::Float16, Feature::SharedHalves]);
        }
        if self.has(Capability::FloatCompareExchange) {
            native = native | Features::new(&[Feature::FloatCompareExchange]);
        }
        if self.has(Capability::Int64Atomics) {
            native = native | Features::new(&[Feature::Int64Atomics]);
        }
        native
    }
}
