//! Targets that come from this machine and its environment.

use std::env;

use super::{Arch, Feature, Os, Target, TargetError};

impl Target {
    /// This machine, with its processor's features. As in Halide, no GPU API is on.
    pub fn host() -> Self {
        let os = match env::consts::OS {
            "macos" => Os::Osx,
            other => Os::from_name(other).unwrap_or(Os::Unknown),
        };
        let arch = match env::consts::ARCH {
            "x86_64" => Arch::X86,
            "aarch64" => Arch::Arm,
            "powerpc64" => Arch::PowerPc,
            "riscv32" | "riscv64" => Arch::RiscV,
            "wasm32" => Arch::Wasm,
            other => Arch::from_name(other).unwrap_or(Arch::Unknown),
        };
        let mut target = Self::new(os, arch, usize::BITS as u8);
        for (feature, present) in processor_features() {
            target.set_feature(feature, present);
        }
        target
    }

    /// The target that `HL_TARGET` names, or the host if it is unset or empty.
    pub fn from_environment() -> Result<Self, TargetError> {
        read_variable("HL_TARGET")
    }

    /// The target that `HL_JIT_TARGET` names, or the host if it is unset or empty, with `jit` on.
    ///
    /// It must be one that this machine can run.
    pub fn jit_from_environment() -> Result<Self, TargetError> {
        let target = read_variable("HL_JIT_TARGET")?.with_feature(Feature::Jit);
        let host = Self::host();
        let is_native = (target.os, target.arch, target.bits) == (host.os, host.arch, host.bits);
        if !is_native && target.arch != Arch::Wasm {
            return Err(TargetError::new(format!("HL_JIT_TARGET is `{target}`, which this `{host}` cannot run")));
        }
        if target.has_feature(Feature::NoBoundsQuery) {
            return Err(TargetError::new("HL_JIT_TARGET has `no_bounds_query`, but Halide's JIT needs bounds queries"));
        }
        Ok(target)
    }
}

fn read_variable(name: &str) -> Result<Target, TargetError> {
    let value = env::var_os(name).unwrap_or_default();
    value.to_string_lossy().parse().map_err(|error| TargetError::new(format!("{name}: {error}")))
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn processor_features() -> Vec<(Feature, bool)> {
    use std::arch::is_x86_feature_detected as has;
    let avx512 = has!("avx512f") && has!("avx512cd");
    let skylake = avx512 && has!("avx512vl") && has!("avx512bw") && has!("avx512dq");
    let cannonlake = skylake && has!("avx512ifma") && has!("avx512vbmi");
    vec![
        (Feature::Sse41, has!("sse4.1")),
        (Feature::Avx, has!("avx")),
        (Feature::F16c, has!("f16c")),
        (Feature::Fma, has!("fma")),
        (Feature::Avx2, has!("avx2")),
        (Feature::Avx512, avx512),
        (Feature::Avx512Skylake, skylake),
        (Feature::Avx512Cannonlake, cannonlake),
    ]
}

#[cfg(target_arch = "aarch64")]
fn processor_features() -> Vec<(Feature, bool)> {
    use std::arch::is_aarch64_feature_detected as has;
    vec![(Feature::ArmDotProd, has!("dotprod")), (Feature::ArmFp16, has!("fp16"))]
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
fn processor_features() -> Vec<(Feature, bool)> {
    Vec::new()
}
