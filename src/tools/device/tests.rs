//! Hand-written HLSL through the real compilers and devices. `tests/yardstick/setup` installs them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::*;

fn yardstick_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/yardstick").join(name)
}

/// The user's DXC, or else the yardstick's library.
fn dxc() -> Dxc {
    let home =
        env::var_os("YARDSTICK_HOME").map_or_else(|| dirs::home_dir().unwrap().join(".cache/yardstick"), Into::into);
    Dxc::find(None).or_else(|_| Dxc::find(Some(&home.join("libdxcompiler.so")))).unwrap()
}

fn fxc() -> Fxc {
    Fxc::find(Some(&yardstick_file("fxc"))).unwrap()
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn halves(values: &[u16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn launch(constants: &[u32], resources: Vec<(Register, View, Vec<u8>)>) -> Launch {
    let resources = resources.into_iter().map(|(register, view, bytes)| Resource { register, view, bytes }).collect();
    Launch { groups: [1; 3], constants: words(constants), resources }
}

/// Kernels that reuse registers, as Sylvite's modules do.
const MODULE: &str = "
RWBuffer<uint> bytes : register(u0);
RWBuffer<int> shorts : register(u1);
RWBuffer<float> halves : register(u2);
RWBuffer<uint> total : register(u3);
cbuffer typed_constants : register(b0) { uint step; float gain; };
[numthreads(__NUM_TREADS_X, 1, 1)] void typed(uint3 id : SV_DispatchThreadID) {
    InterlockedAdd(total[0], bytes[id.x] + step);
    bytes[id.x] += step;
    shorts[id.x] = shorts[id.x] / 2;
    halves[id.x] *= gain;
}

RWByteAddressBuffer raw_out : register(u0);
RWStructuredBuffer<uint> structured_out : register(u1);
ByteAddressBuffer raw_in : register(t0);
StructuredBuffer<uint2> pairs : register(t1);
Buffer<uint> typed_in : register(t2);
cbuffer table : register(b1) { uint4 entries[2]; };
[numthreads(2, 1, 1)] void native(uint3 id : SV_DispatchThreadID) {
    raw_out.Store(4 * id.x, raw_in.Load(4 * id.x) + typed_in[id.x]);
    structured_out[id.x] = pairs[id.x].y + entries[id.x].z;
}

RWTexture1D<uint> row : register(u0);
RWTexture2D<int> plane : register(u1);
RWTexture3D<uint> volume : register(u2);
[numthreads(2, 2, 2)] void textures(uint3 id : SV_DispatchThreadID) {
    volume[id] += row[id.x] + plane[id.xy];
}
";

/// Runs every kind of view through `run`.
fn check_every_view(run: impl Fn(&Shader, &Launch) -> Vec<Vec<u8>>) {
    use {Format::*, Register::*, View::*};
    let shader = |entry| Shader::new(MODULE, entry).with_runtime_macros([8, 1, 1], 0);

    // Five of the eight threads are out of bounds: they read zero and write nothing.
    let typed = vec![
        (U(0), Typed(R8Uint), vec![1, 2, 200]),
        (U(1), Typed(R16Sint), halves(&[10, 0xfff8, 6])),
        (U(2), Typed(R16Float), halves(&[0x3c00, 0x4000, 0xc000])),
        (U(3), Typed(R32Uint), words(&[1000])),
    ];
    assert_eq!(
        run(&shader("typed"), &launch(&[5, 2.0_f32.to_bits()], typed)),
        [vec![6, 7, 205], halves(&[5, 0xfffc, 3]), halves(&[0x4000, 0x4400, 0xc400]), words(&[1243])]
    );

    let native = vec![
        (U(0), Raw, words(&[0, 0])),
        (U(1), Structured { stride: 4 }, words(&[0, 0])),
        (T(0), Raw, vec![1, 0, 0, 0, 2, 1]),
        (T(1), Structured { stride: 8 }, words(&[1, 2, 3, 4])),
        (T(2), Typed(R8Uint), vec![10, 20]),
        (B(1), Constant, words(&[0, 0, 100, 0, 0, 0, 200])),
    ];
    assert_eq!(run(&shader("native"), &launch(&[], native))[..2], [words(&[11, 278]), words(&[102, 204])]);

    let textures = vec![
        (U(0), Texture { format: R8Uint, extents: vec![2] }, vec![10, 20]),
        (U(1), Texture { format: R8Sint, extents: vec![2, 2] }, vec![1, 2, 3, 0xff]),
        (U(2), Texture { format: R16Uint, extents: vec![2, 2, 2] }, halves(&[0, 0, 0, 0, 500, 500, 500, 500])),
    ];
    assert_eq!(run(&shader("textures"), &launch(&[], textures))[2], halves(&[11, 22, 13, 19, 511, 522, 513, 519]));
}

#[test]
#[ignore = "needs DXC and a Vulkan device"]
fn vulkan_binds_every_view() {
    let (dxc, vulkan) = (dxc(), Vulkan::open(None).unwrap());
    check_every_view(|shader, launch| {
        vulkan.run(&dxc.spirv(shader, "cs_6_0", &[]).unwrap(), shader.entry, launch).unwrap()
    });
}

#[test]
#[ignore = "needs FXC and Wine"]
fn direct3d_binds_every_view() {
    let fxc = fxc();
    check_every_view(|shader, launch| fxc.run(shader, launch).unwrap());
}

#[test]
#[ignore = "needs DXC and a Vulkan device"]
fn vulkan_runs_shader_model_6_types() {
    let source = "
        RWBuffer<uint> io : register(u0);
        cbuffer constants : register(b0) { uint pad; uint64_t wide; };
        [numthreads(1, 1, 1)] void main() {
            io[0] = uint(wide * io[0] >> 32);
            io[1] = uint16_t(io[1]) * uint16_t(io[1]);
            io[2] = uint(float16_t(io[2]) + float16_t(1));
            // For SPIR-V, older DXC narrows a double to a float on its way to a 32-bit integer.
            io[3] = uint(uint64_t(double(io[3]) + 1.0l));
        }";
    let spirv = dxc().spirv(&Shader::new(source, "main"), "cs_6_2", &["-enable-16bit-types"]).unwrap();
    let io = (Register::U(0), View::Typed(Format::R32Uint), words(&[3, 257, 1024, 1 << 30]));
    let results = Vulkan::open(None).unwrap().run(&spirv, "main", &launch(&[0, 0, 0, 7], vec![io])).unwrap();
    assert_eq!(results, [words(&[21, 513, 1025, (1 << 30) + 1])]);
}

#[test]
#[ignore = "needs DXC and a Vulkan device"]
fn vulkan_names_what_is_missing() {
    let vulkan = Vulkan::open(None).unwrap();
    let spirv = dxc().spirv(&Shader::new(MODULE, "textures").with_runtime_macros([1; 3], 0), "cs_6_0", &[]).unwrap();
    let problem = |entry| vulkan.run(&spirv, entry, &launch(&[], vec![])).unwrap_err().to_string();
    assert!(problem("textures").contains("uses u0, and nothing is bound"));
    assert!(problem("typed").contains("no entry point `typed`"));
    assert!(Vulkan::open(Some("no such device")).err().unwrap().to_string().contains(&vulkan.name()));
}

const GOOD: &str = "RWBuffer<uint> b : register(u0); [numthreads(1, 1, 1)] void main() { b[0] = VALUE; }";

fn storing(value: &str) -> Shader<'static> {
    Shader { defines: vec![("VALUE".to_owned(), value.to_owned())], ..Shader::new(GOOD, "main") }
}

#[test]
#[ignore = "needs DXC"]
fn dxc_works_as_a_library_and_as_a_program() {
    for dxc in [dxc(), Dxc::find(Some(&yardstick_file("dxc"))).unwrap()] {
        assert!(dxc.dxil(&storing("1 + 2"), "cs_6_0", &["-HV", "2021"]).unwrap().starts_with(b"DXBC"));
        assert_eq!(dxc.spirv(&storing("1"), "cs_6_0", &[]).unwrap()[0], 0x0723_0203);
        let Err(Error::Refused { messages, .. }) = dxc.dxil(&storing("oops"), "cs_6_0", &[]) else { panic!() };
        assert!(messages.contains("undeclared identifier 'oops'"), "{messages}");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs FXC and Wine"]
fn fxc_works_as_a_host_and_as_a_program() {
    // Like Microsoft's program, this one refuses `--serve`.
    let folder = tempfile::tempdir().unwrap();
    let plain = folder.path().join("fxc");
    std::os::unix::fs::symlink(yardstick_file("fxc"), folder.path().join("real")).unwrap();
    fs::write(&plain, "#!/bin/sh\n[ \"$1\" != --serve ] && exec \"${0%/*}/real\" \"$@\"\n").unwrap();
    fs::set_permissions(&plain, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();

    for (fxc, can_run) in [(fxc(), true), (Fxc::find(Some(&plain)).unwrap(), false)] {
        assert_eq!(fxc.can_run(), can_run);
        let results = ["1", "oops", "uint2(1, 2)"].map(|value| fxc.compile(&storing(value)));
        let [Ok(()), Err(Error::Refused { messages, .. }), Ok(())] = &results[..] else { panic!("{results:?}") };
        assert!(messages.contains("X3004"), "{messages}");
    }
}

#[test]
#[ignore = "needs DXC and a Vulkan device"]
fn threads_share_one_compiler_and_one_device() {
    use rayon::prelude::*;
    let (dxc, vulkan) = (dxc(), Vulkan::open(None).unwrap());
    let launch = launch(&[], vec![(Register::U(0), View::Typed(Format::R32Uint), words(&[0]))]);
    (0..200).into_par_iter().for_each(|value: u32| {
        let spirv = dxc.spirv(&storing(&value.to_string()), "cs_6_0", &[]).unwrap();
        assert_eq!(vulkan.run(&spirv, "main", &launch).unwrap(), [words(&[value])]);
    });
}

#[test]
#[ignore = "needs FXC and Wine"]
fn one_host_runs_many_kernels() {
    let fxc = fxc();
    let launch = launch(&[], vec![(Register::U(0), View::Typed(Format::R32Uint), words(&[0]))]);
    for value in 0..200 {
        assert_eq!(fxc.run(&storing(&value.to_string()), &launch).unwrap(), [words(&[value])]);
    }
}

#[test]
#[ignore = "needs FXC and DXC"]
fn an_entry_name_is_refused_if_either_compiler_would_refuse_it() {
    let unusable = "AppendStructuredBuffer BlendState CANDIDATE_TYPE COMMITTED_NOTHING CompileShader ComputeShader \
        D3D10_COMPILER D3DX DIRECT3D FeedbackTexture2D HIT_KIND_NONE HLSL_VERSION InputPatch LineStream NULL RAY_FLAG_NONE \
        RWTexture2DArray RasterizerOrderedBuffer RayQuery ResourceDescriptorHeap SamplerComparisonState SubpassInput \
        Technique Texture2DArray Texture2DMS TextureBuffer _Atomic _Pragma __LINE__ float4x4 min16int uint8_t4_packed";
    let usable = "clamp computeshader distance lerp main normalize null pow saturate step tanh transpose unroll";
    let compile = |name: &str| {
        let text = format!("syl 1 kernel `{name}`(data: buffer<f32>) {{ data[0] = pow(tanh(data[1]), data[2]) }}");
        crate::Compiler::new(&Default::default()).compile(&sylvite_ir::parse(&text)?)
    };
    let (fxc, dxc) = (fxc(), dxc());
    let both_accept = |source: &str, entry: &str| {
        let shader = Shader::new(source, entry);
        fxc.compile(&shader).is_ok()
            && dxc.dxil(&shader, "cs_6_6", &[]).is_ok()
            && dxc.spirv(&shader, "cs_6_6", &[]).is_ok()
    };
    let model = compile("placeholder").unwrap().hlsl;
    for name in unusable.split_whitespace() {
        assert!(compile(name).unwrap_err().message.contains("cannot be the name"), "{name}");
        assert!(!both_accept(&model.replace("placeholder", name), name), "{name}");
    }
    for name in usable.split_whitespace() {
        assert!(both_accept(&compile(name).unwrap().hlsl, name), "{name}");
    }
}
