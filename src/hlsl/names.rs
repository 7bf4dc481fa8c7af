//! Turning any name into an identifier that is legal, recognisable and unique.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

const LONGEST: usize = 80;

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

fn is_reserved(name: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| RESERVED.split_whitespace().collect());
    // FXC ignores the case of some.
    let name = name.to_ascii_lowercase();
    let base = ["min10", "min12", "min16"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    let is_shape =
        |rest: &str| rest.replace("_t", "").replace("_packed", "").chars().all(|c| c.is_ascii_digit() || c == 'x');
    WORDS.contains(name.as_str()) || TYPE_STEMS.iter().filter_map(|stem| base.strip_prefix(stem)).any(is_shape)
}

pub fn is_usable_entry(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !is_reserved(name)
        && ![super::helpers::PREFIX, "Interlocked", "__"].iter().any(|prefix| name.starts_with(prefix))
        && !name.ends_with("MemoryBarrierWithGroupSync")
}

/// The identifiers of one kernel.
pub struct Names<'m> {
    entries: &'m FxHashSet<&'m str>,
    global_suffix: String,
    taken: FxHashSet<String>,
    repeats: FxHashMap<String, u32>,
}

impl<'m> Names<'m> {
    pub fn new(entries: &'m FxHashSet<&'m str>, global_suffix: String) -> Names<'m> {
        Names { entries, global_suffix, taken: FxHashSet::default(), repeats: FxHashMap::default() }
    }

    pub fn local(&mut self, wanted: &str) -> String {
        self.claim(wanted, "")
    }

    pub fn global(&mut self, wanted: &str) -> String {
        self.claim(wanted, &self.global_suffix.clone())
    }

    fn claim(&mut self, wanted: &str, suffix: &str) -> String {
        let plain = wanted.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
        let mut stem = String::with_capacity(wanted.len());
        stem.extend(plain.skip_while(|&c| c == '_').take(LONGEST));
        if !stem.starts_with(|c: char| c.is_ascii_alphabetic()) || stem.starts_with(super::helpers::PREFIX) {
            stem.insert(0, 'v');
        }
        // Built-in objects and macros are too many to list, but all start with a capital and none ends like this.
        if stem.starts_with(|c: char| c.is_ascii_uppercase()) || is_reserved(&stem) {
            stem.push('_');
        }
        let mut name = [&stem, suffix].concat();
        while self.entries.contains(name.as_str()) || !self.taken.insert(name.clone()) {
            let repeat = self.repeats.entry(stem.clone()).or_default();
            *repeat += 1;
            name = format!("{stem}_{repeat}{suffix}");
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_hide_what_a_helper_calls() {
        let code = include_str!("helpers.hlsl").lines().filter(|line| !line.trim_start().starts_with("//"));
        let before_brackets = code.flat_map(|line| line.split_inclusive('(')).filter_map(|part| part.strip_suffix('('));
        let called = before_brackets.filter_map(|part| part.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
        let called: Vec<&str> = called.filter(|name| !name.is_empty()).collect();
        assert!(called.contains(&"log2"));
        called.iter().for_each(|name| assert!(!is_usable_entry(name), "`{name}` is not reserved"));
    }
}
