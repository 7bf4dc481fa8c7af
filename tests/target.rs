//! `Target` against the strings and answers that Halide gives.

use std::process::Command;

use sylvite::target::{Arch, DeviceApi, Feature, Os, Target};
use sylvite_ir::Scalar;

fn target(text: &str) -> Target {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn prints_in_halides_order() {
    for (written, printed) in [
        ("d3d12compute-windows-64-x86", "x86-64-windows-d3d12compute"),
        ("x86-32-linux-sse41-avx2-avx-tune_znver3", "x86-32-linux-tune_znver3-avx-avx2-sse41"),
        ("arm-64-android-vector_bits_256-sve2-hvx_128", "arm-64-android-hvx-sve2-vector_bits_256"),
        ("x86-64-osx-trace_stores-trace_loads-trace_realizations", "x86-64-osx-trace_all"),
        (
            "x86-64-osx-trace_all-trace_pipeline",
            "x86-64-osx-trace_loads-trace_pipeline-trace_realizations-trace_stores",
        ),
    ] {
        assert_eq!(target(written).to_string(), printed);
        assert_eq!(target(printed), target(written));
    }
    assert!(Feature::ALL.is_sorted_by_key(|feature| feature.name()));
}

#[test]
fn short_forms_take_the_rest_from_the_host() {
    let host = Target::host();
    assert_eq!(target(""), host);
    assert_eq!(target("host-d3d12compute"), host.with_feature(Feature::D3D12Compute));
    let short = target("hlsl_sm62");
    assert_eq!((short.os, short.arch, short.bits), (host.os, host.arch, host.bits));
    assert_eq!(short.features().collect::<Vec<_>>(), [Feature::D3D12Compute, Feature::HlslSm62]);
}

#[test]
fn bad_strings_say_why() {
    for (text, reason) in [
        ("x86-64-windwos", "did you mean `windows`?"),
        ("x86-64-windows-", "a target looks like"),
        ("x86-arm-64-linux", "two architectures"),
        ("x86-windows", "needs a word size"),
        ("cuda-host", "must come first"),
        ("arm-64-linux-avx2", "a feature of x86"),
        ("x86-64-windows-hlsl_sm60", "needs `d3d12compute`"),
        ("arch_unknown-0-os_unknown", "needs a known architecture"),
        ("arm-64-osx-sme2", "exactly one"),
    ] {
        let error = text.parse::<Target>().unwrap_err().to_string();
        assert!(error.contains(reason), "{text}: {error}");
    }
}

#[test]
fn features_are_set_and_queried() {
    let mut target = Target::new(Os::Linux, Arch::X86, 64);
    assert!(!target.has_gpu_feature() && !target.supports_device_api(DeviceApi::DefaultGpu));
    assert_eq!(target.maximum_buffer_size(), i32::MAX as u64);
    target.set_features(&[Feature::Cuda, Feature::LargeBuffers], true);
    assert!(target.features_all_of(&[Feature::Cuda, Feature::LargeBuffers]));
    assert!(!target.features_any_of(&[Feature::Metal, Feature::Debug]));
    assert!(target.supports_device_api(DeviceApi::Cuda) && !target.supports_device_api(DeviceApi::D3D12Compute));
    assert_eq!(target.maximum_buffer_size(), i64::MAX as u64);
}

#[test]
fn wide_types_depend_on_the_device() {
    for (features, int64, float64) in [
        ("cuda", true, true),
        ("metal", false, false),
        ("opencl", true, false),
        ("vulkan-vk_float64", false, true),
        ("d3d12compute", false, false),
        ("hlsl_sm60", true, true),
    ] {
        let supported = [Scalar::I64, Scalar::F64, Scalar::U8].map(|ty| target(features).supports_type(ty.into()));
        assert_eq!(supported, [int64, float64, true], "{features}");
    }
}

#[test]
fn vectors_fill_a_register() {
    for (text, uint8, float32) in [
        ("x86-64-linux", Some(16), 4),
        ("x86-64-linux-avx", Some(16), 8),
        ("x86-64-linux-avx512", Some(32), 16),
        ("x86-64-linux-avx512_skylake", Some(64), 16),
        ("arm-64-linux-sve-vector_bits_256", Some(16), 8),
        ("hexagon-32-qurt-hvx", Some(128), 1),
        ("hexagon-32-qurt", None, 1),
        ("wasm-32-wasmrt", Some(1), 1),
    ] {
        let sizes = [Scalar::U8, Scalar::F32].map(|ty| target(text).natural_vector_size(ty.into()));
        assert_eq!(sizes, [uint8, Some(float32)], "{text}");
    }
}

/// Runs itself again in a child process, because a test may not change its own environment.
#[test]
fn reads_the_environment() {
    const TARGET: &str = "arm-32-fuchsia-debug";
    if std::env::var("HL_TARGET").as_deref() == Ok(TARGET) {
        assert_eq!(Target::from_environment(), Ok(target(TARGET)));
        match std::env::var("HL_JIT_TARGET").unwrap().as_str() {
            TARGET => assert!(Target::jit_from_environment().unwrap_err().to_string().contains("cannot run")),
            _ => assert_eq!(Target::jit_from_environment(), Ok(target("host-d3d12compute-jit"))),
        }
        return;
    }
    for jit_target in [TARGET, "host-d3d12compute"] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("reads_the_environment").env("HL_TARGET", TARGET).env("HL_JIT_TARGET", jit_target);
        let output = child.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}
