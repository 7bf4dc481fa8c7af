//! Target strings: parsing, validation and printing.

use std::fmt;
use std::str::FromStr;

use super::Feature::{self, *};
use super::capabilities::SHADER_MODELS;
use super::{Arch, Os, Processor, Target};

/// What `trace_all` stands for.
const TRACE_ALL: [Feature; 3] = [TraceLoads, TraceRealizations, TraceStores];
const SME_LENGTHS: [Feature; 5] = [SmeSvl128, SmeSvl256, SmeSvl512, SmeSvl1024, SmeSvl2048];

/// Why a target is not valid.
///
/// ```
/// let error = "host-d3d12comptue".parse::<sylvite::target::Target>().unwrap_err();
/// assert!(error.to_string().ends_with("did you mean `d3d12compute`?"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TargetError {
    message: String,
}

impl TargetError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }
}

/// Reads `arch-bits-os-feature-...`, in any order.
///
/// A leading `host` stands for [`Target::host`], and so does the empty string. An architecture, word size or
/// operating system that is left out is the host's. When all three are, a shader model implies `d3d12compute`, so
/// that `hlsl_sm62` is a whole target.
impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let host = Self::host();
        if text.is_empty() {
            return Ok(host);
        }
        let mut words = text.split('-').peekable();
        let from_host = words.next_if_eq(&"host").is_some();
        let mut target = if from_host { host } else { Self::new(host.os, host.arch, host.bits) };
        let (mut arch, mut bits, mut os, mut processor) = (None, None, None, None);
        for word in words {
            if let Some(value) = Arch::from_name(word) {
                set_once(&mut arch, value, "architectures")?;
            } else if let Ok(value @ (0 | 32 | 64)) = word.parse::<u8>() {
                set_once(&mut bits, value, "word sizes")?;
            } else if let Some(value) = Os::from_name(word) {
                set_once(&mut os, value, "operating systems")?;
            } else if let Some(value) = Processor::from_name(word) {
                set_once(&mut processor, value, "processors")?;
            } else if let Some(feature) = Feature::from_name(word) {
                target.set_feature(feature, true);
            } else if word == "hvx_128" {
                target.set_feature(Hvx, true);
            } else if word == "trace_all" {
                target.set_features(&TRACE_ALL, true);
            } else if let Some(Ok(width)) = word.strip_prefix("vector_bits_").map(str::parse) {
                target.vector_bits = width;
            } else {
                return Err(unknown_word(word));
            }
        }
        if let (Some(arch), None) = (arch, bits) {
            return Err(TargetError::new(format!("`{arch}` needs a word size: write `{arch}-64` or `{arch}-32`")));
        }
        if !from_host && (arch, bits, os) == (None, None, None) && target.features_any_of(&SHADER_MODELS) {
            target.set_feature(D3D12Compute, true);
        }
        target.arch = arch.unwrap_or(target.arch);
        target.bits = bits.unwrap_or(target.bits);
        target.os = os.unwrap_or(target.os);
        target.processor = processor.unwrap_or(target.processor);
        target.validate()?;
        Ok(target)
    }
}

fn set_once<T: fmt::Display + Copy>(slot: &mut Option<T>, value: T, what: &str) -> Result<(), TargetError> {
    match slot.replace(value) {
        Some(first) => Err(TargetError::new(format!("the target names two {what}, `{first}` and `{value}`"))),
        None => Ok(()),
    }
}

fn unknown_word(word: &str) -> TargetError {
    if word == "host" {
        return TargetError::new("`host` must come first in a target");
    }
    let hint = match closest_word(&word.to_lowercase()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("a target looks like `{}`", Target::default()),
    };
    TargetError::new(format!("`{word}` is not an architecture, word size, operating system or feature; {hint}"))
}

/// The word of a target string that is most like `written`, if any is much like it.
fn closest_word(written: &str) -> Option<&'static str> {
    const LEAST_SIMILARITY: f64 = 0.8;
    let mut known: Vec<&str> = Feature::ALL.iter().map(|feature| feature.name()).collect();
    known.extend(Os::ALL.iter().map(|os| os.name()));
    known.extend(Arch::ALL.iter().map(|arch| arch.name()));
    known.extend(Processor::ALL.iter().map(|processor| processor.name()));
    known.extend(["host", "trace_all"]);
    let similarity = |name: &str| strsim::jaro_winkler(written, name);
    let closest = known.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))?;
    (similarity(closest) > LEAST_SIMILARITY).then_some(closest)
}

/// The architecture whose instruction set `feature` extends.
fn owner(feature: Feature) -> Option<Arch> {
    match feature {
        Sse41 | Avx | Avx2 | AvxVnni | F16c | Fma | Fma4 | Avx512 | Avx512Knl | Avx512Skylake | Avx512Cannonlake
        | Avx512SapphireRapids | Avx512Zen4 | Avx512Zen5 => Some(Arch::X86),
        Armv7s | Armv81a | ArmDotProd | ArmFp16 | NoNeon | Sve | Sve2 | Sme2 => Some(Arch::Arm),
        Vsx | PowerArch207 => Some(Arch::PowerPc),
        Rvv => Some(Arch::RiscV),
        WasmBulkMemory | WasmMvpOnly | WasmSimd128 | WasmThreads => Some(Arch::Wasm),
        _ => None,
    }
}

impl Target {
    /// Checks that the platform is known and that the features fit it and each other. Parsing does this too.
    pub fn validate(&self) -> Result<(), TargetError> {
        let fail = |message: String| Err(TargetError::new(message));
        if self.has_unknowns() || !matches!(self.bits, 32 | 64) {
            return fail(format!("`{self}` needs a known architecture and operating system, and 32 or 64 bits"));
        }
        for feature in self.features() {
            if let Some(arch) = owner(feature).filter(|&arch| arch != self.arch) {
                return fail(format!("`{feature}` is a feature of {arch}, but the architecture is {}", self.arch));
            }
            if SHADER_MODELS.contains(&feature) && !self.has_feature(D3D12Compute) {
                return fail(format!("`{feature}` needs `d3d12compute` too"));
            }
        }
        let sme_lengths = SME_LENGTHS.iter().filter(|&&length| self.has_feature(length)).count();
        if sme_lengths != usize::from(self.has_feature(Sme2)) {
            return fail("`sme2` and exactly one of `sme_svl128` to `sme_svl2048` go together".into());
        }
        Ok(())
    }
}

/// Prints the string that Halide prints.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.arch, self.bits, self.os)?;
        if self.processor != Processor::Generic {
            write!(f, "-{}", self.processor)?;
        }
        // Halide abbreviates the three only when they are adjacent, and `trace_pipeline` sorts among them.
        let abbreviate = self.features_all_of(&TRACE_ALL) && !self.has_feature(TracePipeline);
        for feature in self.features() {
            match feature {
                TraceLoads if abbreviate => f.write_str("-trace_all")?,
                TraceRealizations | TraceStores if abbreviate => {}
                _ => write!(f, "-{feature}")?,
            }
        }
        if self.vector_bits != 0 {
            write!(f, "-vector_bits_{}", self.vector_bits)?;
        }
        Ok(())
    }
}
