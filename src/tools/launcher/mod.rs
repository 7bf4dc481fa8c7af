//! The launcher: a replacement for the launch path of Halide's runtime, for `--precompile` and `--bindings native`.
//!
//! Its source is in `cpp`, and `build` compiles that to the LLVM bitcode beside this file. Each way into Halide has the
//! pipeline call the launcher's entry points, and links the bitcode into the pipeline's own LLVM module. So one
//! mechanism serves the JIT and object files, and nothing more has to be shipped.
//!
//! All that the launcher knows of a pipeline is in the text that Halide embeds as the kernels' source: the HLSL with
//! its root signatures, and then a table in a comment.

mod scalars;
mod table;

use sylvite_ir::{Error, Kernel, Param, Result};

use crate::Module;
use crate::tools::bytecode;
use scalars::ScalarSources;
use table::Table;

const OBJECT_BITCODE: &[u8] = include_bytes!("launcher-object.bc");
const JIT_BITCODE: &[u8] = include_bytes!("launcher-jit.bc");

/// A pipeline's kernels, with the arguments that the launcher gives them.
pub struct Kernels {
    pub kernels: Vec<Kernel>,
    scalar_sources: Vec<ScalarSources>,
}

/// The kernels, compiled for one shader model.
pub struct Variant {
    pub module: Module,
    /// That of each kernel which is precompiled.
    pub bytecodes: Vec<Option<Vec<u8>>>,
}

impl Kernels {
    /// Refuses what Halide's runtime cannot allocate, and turns the scalars that HLSL cannot take into words.
    pub fn new(imported: &[Kernel]) -> Result<Kernels> {
        let mut adapted = Kernels { kernels: Vec::new(), scalar_sources: Vec::new() };
        for kernel in imported {
            check_buffers(kernel)?;
            let (in_words, sources) = scalars::pass_as_words(kernel)?;
            adapted.kernels.push(in_words);
            adapted.scalar_sources.push(sources);
        }
        Ok(adapted)
    }

    /// The text for Halide to embed. The launcher tries the `fallback` for each kernel whose `best` it cannot use.
    pub fn embedded_text(&self, best: &Variant, fallback: Option<&Variant>) -> Result<String> {
        let hlsl = bytecode::with_root_signatures(&best.module);
        let mut table = Table::default();
        self.add_to_table(&mut table, best, None)?;
        if let Some(fallback) = fallback {
            self.add_to_table(&mut table, fallback, Some(&bytecode::with_root_signatures(&fallback.module)))?;
        }
        Ok(hlsl + &table.into_comment())
    }

    fn add_to_table(&self, table: &mut Table, variant: &Variant, own_source: Option<&str>) -> Result<()> {
        let reflection = &variant.module.reflection;
        let bytecodes = &variant.bytecodes;
        let source = match own_source {
            Some(text) if bytecodes.contains(&None) => table.add_text(text),
            _ => table::List::default(),
        };
        for (position, info) in reflection.kernels.iter().enumerate() {
            table.add_kernel(&table::Kernel {
                info,
                shader_model: bytecode::shader_model(reflection),
                source,
                bytecode: bytecodes[position].as_deref().unwrap_or_default(),
                scalar_sources: &self.scalar_sources[position],
            })?;
        }
        Ok(())
    }
}

fn check_buffers(kernel: &Kernel) -> Result<()> {
    for &param in &kernel.params {
        let Param::Memory(id) = param else { continue };
        let buffer = &kernel[id];
        if buffer.host.bits() == 64 {
            let message = format!("`{}` is a 64-bit buffer, which Halide's runtime cannot allocate", buffer.name);
            let help = "keep 32-bit values in memory, and widen them in the kernel";
            return Err(Error::new(message).with_help(help).at(buffer.span));
        }
    }
    Ok(())
}

/// Refuses a Halide target that the bitcode cannot be linked for. The header may not know its target, and checks later.
pub fn check_target(halide_target: &str) -> Result<()> {
    if halide_target.starts_with("x86-64-windows") || halide_target.starts_with("arch_unknown") {
        return Ok(());
    }
    let error = Error::new(format!("Sylvite's launcher is for x86-64-windows, not `{halide_target}`"));
    Err(error.with_help("leave out `--precompile` and `--bindings native`"))
}

/// The last line of an answer to Halide, which the way in takes off: the bitcode for object files, then for the JIT.
pub fn link_line() -> String {
    format!("// link {} {}\n", hex::encode(OBJECT_BITCODE), hex::encode(JIT_BITCODE))
}
