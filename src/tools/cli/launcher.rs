//! Compiling a Halide pipeline's kernels for Sylvite's launcher.

use sylvite_ir::Kernel;

use super::compile::CompileArgs;
use super::failure::{Failure, Source};
use super::output::Outputs;
use crate::target::Target;
use crate::tools::bytecode;
use crate::tools::launcher::{self, Kernels, Variant};
use crate::{Compiler, Module};

/// What to compile, and how.
pub struct ForLauncher<'a> {
    pub args: &'a CompileArgs,
    pub compiler: &'a Compiler,
    pub precompile: bool,
}

impl ForLauncher<'_> {
    /// The text for Halide to embed, and then the line that links the launcher. Any dumps join `outputs`.
    pub fn answer(
        &self,
        source: &Source,
        imported: &[Kernel],
        outputs: &mut Outputs,
        warnings: &mut String,
    ) -> Result<String, Failure> {
        let kernels = Kernels::new(imported).map_err(|error| source.error(error))?;
        let module = self.args.compile(self.compiler, source, &kernels.kernels, outputs)?;
        let best = variant(module, self.precompile)?;
        if let Some(warning) = bytecode::unsigned_warning(&best.bytecodes) {
            *warnings += &Failure::warning(&warning).plain();
        }
        let mut fallback = None;
        if let Some(module) = self.fallback(&kernels) {
            // A machine that builds with DXC need not have FXC as well.
            let precompile = self.precompile && bytecode::has_compiler(&module);
            fallback = Some(variant(module, precompile)?);
        }
        let text = kernels.embedded_text(&best, fallback.as_ref())?;
        Ok(text + &launcher::link_line())
    }

    /// The kernels for the shader model that every device has, if the target is a later one and they all compile.
    fn fallback(&self, kernels: &Kernels) -> Option<Module> {
        if self.compiler.options.uses_fxc() {
            return None;
        }
        let mut compiler = self.compiler.clone();
        compiler.options.shader_model = Target::default().shader_model();
        if let Some(flags) = &mut compiler.stated_flags {
            flags.retain(|flag| !flag.starts_with("--target"));
        }
        compiler.compile(&kernels.kernels).ok()
    }
}

fn variant(module: Module, precompile: bool) -> Result<Variant, Failure> {
    let bytecodes =
        if precompile { bytecode::compile(&module, &[])? } else { vec![None; module.reflection.kernels.len()] };
    Ok(Variant { module, bytecodes })
}
