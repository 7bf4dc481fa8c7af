//! `sylvite compile --emit`: HLSL, or the bytecode of each entry.

use std::path::Path;

use sylvite_ir::Error;

use super::failure::Failure;
use super::output::{self, Outputs};
use crate::tools::bytecode::{self, SIZE_MACROS};
use crate::{Compiler, Module};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One source for all the entries
    Hlsl,
    /// OUT/ENTRY.dxbc for each entry, from FXC, with its root signature
    Dxbc,
    /// OUT/ENTRY.dxil for each entry, from DXC, with its root signature
    Dxil,
}

#[derive(clap::Args)]
pub struct Emit {
    /// What to write
    #[arg(long, value_name = "FORMAT", default_value = "hlsl", conflicts_with = "stop_after")]
    emit: Format,
    /// For bytecode, a size that is otherwise known only at launch, such as `__NUM_TREADS_X=16`
    #[arg(short = 'D', long, value_name = "MACRO=VALUE", value_parser = parse_define, requires = "emit")]
    define: Vec<(String, u32)>,
}

impl Emit {
    /// Fails on flags that contradict one another.
    pub fn check(&self, compiler: &Compiler, output: &Path) -> Result<(), Failure> {
        let uses_fxc = compiler.options.uses_fxc();
        let (message, help) = match self.emit {
            Format::Hlsl if self.define.is_empty() => return Ok(()),
            Format::Hlsl => ("`--define` is for bytecode", "give the macro to the compiler that reads the HLSL"),
            Format::Dxbc if !uses_fxc => ("DXBC is for Shader Model 5.1", "use `--emit dxil`, or leave out `--target`"),
            Format::Dxil if uses_fxc => {
                ("DXIL is for Shader Model 6", "add `--target hlsl_sm60`, or use `--emit dxbc`")
            }
            _ if output == Path::new("-") => ("bytecode is one file for each entry", "name a folder with `-o`"),
            _ => return Ok(()),
        };
        Err(Error::new(message).with_help(help).into())
    }

    pub fn add_outputs(&self, module: &Module, output: &Path, outputs: &mut Outputs) -> Result<(), Failure> {
        let extension = match self.emit {
            Format::Hlsl => {
                outputs.add(output, module.hlsl.as_str());
                return Ok(());
            }
            Format::Dxbc => "dxbc",
            Format::Dxil => "dxil",
        };
        let kernels = &module.reflection.kernels;
        for kernel in kernels {
            if let Some(name) = bytecode::missing_macros(kernel, &self.define).first() {
                let error = Error::new(format!("`{}` has a size that is known only at launch", kernel.entry));
                return Err(error
                    .with_help(format!("give it with `-D {name}=VALUE`, or fix it in the schedule"))
                    .into());
            }
        }
        outputs.add_folder(output);
        let bytecodes = bytecode::compile(module, &self.define)?;
        if let Some(warning) = bytecode::unsigned_warning(&bytecodes) {
            Failure::warning(&warning).show();
        }
        for (kernel, bytes) in kernels.iter().zip(bytecodes.into_iter().flatten()) {
            outputs.add(output.join(format!("{}.{extension}", output::file_stem(&kernel.entry, 1))), bytes);
        }
        Ok(())
    }
}

fn parse_define(assignment: &str) -> Result<(String, u32), String> {
    let (name, value) = assignment.split_once('=').ok_or("write it as MACRO=VALUE")?;
    if !SIZE_MACROS.contains(&name) {
        return Err(format!("the macros are {}", SIZE_MACROS.join(", ")));
    }
    match value.parse() {
        Ok(size) if size > 0 => Ok((name.into(), size)),
        _ => Err(format!("the value of `{name}` must be a positive whole number, not `{value}`")),
    }
}
