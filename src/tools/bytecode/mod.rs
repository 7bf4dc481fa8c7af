//! Compiles a module's entries to DXBC or DXIL, each with its root signature.

mod cache;
mod compilers;
mod root_signature;

use std::collections::BTreeMap;

use rayon::prelude::*;
use sylvite_ir::{Error, Result};

use crate::Module;
use crate::reflect::{KernelInfo, Reflection};
use crate::tools::device::Shader;
use cache::CacheFile;
use compilers::ShaderCompiler;
pub use root_signature::{RootSignature, with_root_signatures};

/// The macros that give a kernel the sizes which only its launch knows.
pub const SIZE_MACROS: [&str; 4] =
    ["__NUM_TREADS_X", "__NUM_TREADS_Y", "__NUM_TREADS_Z", "__GROUPSHARED_SIZE_IN_BYTES"];

/// The shader model of a profile such as `cs_6_2`, times ten.
pub fn shader_model(reflection: &Reflection) -> u32 {
    let digits = reflection.profile.chars().filter_map(|letter| letter.to_digit(10));
    digits.fold(0, |model, digit| model * 10 + digit)
}

/// The macros that a kernel needs, and that `defines` does not give.
pub fn missing_macros(kernel: &KernelInfo, defines: &[(String, u32)]) -> Vec<&'static str> {
    let [x, y, z] = kernel.threads.map(|count| count.is_some());
    let is_fixed = [x, y, z, kernel.shared_bytes.is_some()];
    let mut missing = Vec::new();
    for (name, is_fixed) in SIZE_MACROS.into_iter().zip(is_fixed) {
        if !is_fixed && !defines.iter().any(|(defined, _)| defined == name) {
            missing.push(name);
        }
    }
    missing
}

/// Whether the compiler for a module can be found.
pub fn has_compiler(module: &Module) -> bool {
    ShaderCompiler::find(shader_model(&module.reflection)).is_ok()
}

/// Whether the compiler for Shader Model 5.1 can be found.
pub fn has_fxc() -> bool {
    ShaderCompiler::find(51).is_ok()
}

/// The bytecode of each kernel, or `None` for one with [`missing_macros`]. Kernels compile in parallel.
pub fn compile(module: &Module, defines: &[(String, u32)]) -> Result<Vec<Option<Vec<u8>>>> {
    let kernels = &module.reflection.kernels;
    let can_compile = |kernel| missing_macros(kernel, defines).is_empty();
    if !kernels.iter().any(can_compile) {
        return Ok(vec![None; kernels.len()]);
    }
    let compiler =
        ShaderCompiler::find(shader_model(&module.reflection)).map_err(|error| Error::new(error.to_string()))?;
    let source = with_root_signatures(module);

    // The last value of a macro counts.
    let last_values: BTreeMap<String, String> =
        defines.iter().map(|(name, value)| (name.clone(), value.to_string())).collect();
    let macros = Vec::from_iter(last_values);
    let compile_kernel = |kernel| {
        if !can_compile(kernel) {
            return Ok(None);
        }
        let shader = Shader { source: &source, entry: &kernel.entry, defines: macros.clone() };
        compile_or_reuse(&compiler, &shader, &module.reflection.profile).map(Some)
    };
    // Collecting in two steps makes the error that of the first kernel which has one.
    let outcomes: Vec<Result<_>> = kernels.par_iter().map(compile_kernel).collect();
    outcomes.into_iter().collect()
}

/// A warning if the compiler has left out the hash that follows a container's name, as a DXC with no validator does.
pub fn unsigned_warning(bytecodes: &[Option<Vec<u8>>]) -> Option<Error> {
    let is_unsigned = bytecodes.iter().flatten().any(|bytecode| bytecode.get(4..20) == Some(&[0; 16]));
    let warning = Error::new("this DXC has not signed the DXIL, and Direct3D 12 refuses it until that is done");
    is_unsigned.then(|| warning.with_help("put its validator, dxil.dll or libdxil.so, beside it, or use a later DXC"))
}

fn compile_or_reuse(compiler: &ShaderCompiler, shader: &Shader, profile: &str) -> Result<Vec<u8>> {
    let mut inputs = vec![&compiler.version, profile.as_bytes(), shader.entry.as_bytes(), shader.source.as_bytes()];
    inputs.extend(shader.defines.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]));
    let cache_file = CacheFile::for_inputs(inputs);
    if let Some(bytecode) = cache_file.read() {
        return Ok(bytecode);
    }
    let bytecode =
        compiler.compile(shader).map_err(|error| Error::new(format!("cannot compile `{}`: {error}", shader.entry)))?;
    cache_file.write(&bytecode);
    Ok(bytecode)
}
