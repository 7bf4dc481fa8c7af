//! The words that mean something to FXC or DXC.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

/// The keywords of FXC and DXC, the words that they reserve, and the functions that the printer calls.
const RESERVED: &str = "
    abs alignas alignof all and any asdouble asfloat asfloat16 asint asm asm_fragment asuint asuint16 auto bitand bitor
    break case catch cbuffer ceil center centroid char char16_t char32_t class column_major compile compile_fragment
    compl const const_cast constexpr continue cos countbits decl decltype default defined delete discard do dynamic_cast
    dx else enum exp explicit export extern f16tof32 f32tof16 false firstbithigh firstbitlow floor fma for friend fxgroup
    globallycoherent goto groupshared hlsl if in indices inline inout interface line lineadj linear log long matrix max
    min mutable namespace new noexcept nointerpolation noperspective not not_eq nullptr operator or or_eq and_eq out
    packoffset pass payload pixelfragment pixelshader point precise primitives private protected public rcp register
    reinterpret_cast reordercoherent return round row_major rsqrt sample sampler sampler1d sampler2d sampler3d
    sampler_state samplercube select shared short signed sin sizeof snorm sqrt stateblock stateblock_state static
    static_assert static_cast string struct switch tan tbuffer technique technique10 technique11 template texture
    texture1d texture2d texture3d texturecube this thread_local throw triangle triangleadj true trunc try typedef typeid
    typename typeof uniform union unorm unsigned using vector vertexfragment vertexshader vertices virtual vk void
    volatile wchar_t while xor xor_eq
    asint16 exp2 ext_result_id ext_type log2 spirv std
    buffer byteaddressbuffer constantbuffer rwbuffer rwbyteaddressbuffer rwstructuredbuffer rwtexture1d rwtexture2d
    rwtexture3d samplerstate structuredbuffer";

/// Each starts a family of types, such as `float`, `float4x4` and `float16_t2`.
const TYPE_STEMS: &[&str] = &["bool", "int", "uint", "dword", "half", "float", "double"];

pub fn is_reserved(name: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| RESERVED.split_whitespace().collect());
    // FXC ignores the case of some.
    let name = name.to_ascii_lowercase();
    WORDS.contains(name.as_str()) || is_numeric_type(&name)
}

fn is_numeric_type(name: &str) -> bool {
    let precisions = ["min10", "min12", "min16"];
    let name = precisions.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let Some(rest) = TYPE_STEMS.iter().find_map(|stem| name.strip_prefix(stem)) else { return false };
    let sizes = rest.replace("_t", "").replace("_packed", "");
    sizes.chars().all(|letter| letter.is_ascii_digit() || letter == 'x')
}
