//! `sylvite compile` and `sylvite opt`.

use std::path::PathBuf;

use sylvite_ir::Kernel;
use sylvite_passes::Registry;

use super::failure::{Failure, Source};
use super::files::{self, Input};
use super::settings::Settings;
use super::watch::Watch;
use crate::{Compiler, Module};

/// The flags of every subcommand that runs the passes.
#[derive(clap::Args)]
pub struct CompileArgs {
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub watch: Watch,
}

impl CompileArgs {
    /// Compiles kernels that were read from `source`, with a compiler from [`Settings`].
    pub fn compile(&self, compiler: &Compiler, source: &Source, kernels: &[Kernel]) -> Result<Module, Failure> {
        self.watch.around(source, kernels, |observe| compiler.compile_observed(kernels, observe))
    }
}

/// Compile IR text or Halide's conceptual statement to HLSL
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite compile blur.conceptual.stmt -o blur.hlsl --reflect blur.json
  sylvite compile kernel.syl --target hlsl_sm62 -O1")]
pub struct Compile {
    #[command(flatten)]
    input: Input,
    /// Where to write the HLSL
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Also write what a host needs to dispatch the kernels, as JSON
    #[arg(long, value_name = "OUT.json")]
    reflect: Option<PathBuf>,
    #[command(flatten)]
    args: CompileArgs,
}

impl Compile {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let compiler = self.args.settings.compiler(registry)?;
        let (source, kernels) = self.input.read()?;
        let module = self.args.compile(&compiler, &source, &kernels)?;
        let json =
            serde_json::to_string_pretty(&module.reflection).map_err(|error| Failure::new(error.to_string()))? + "\n";
        let reflection = self.reflect.as_deref().map(|path| (path, json.as_bytes()));
        files::write_all([(&*self.output, module.hlsl.as_bytes())].into_iter().chain(reflection))
    }
}

/// Run passes and print the IR
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite opt kernel.syl --passes scalarize,euclid
  sylvite opt blur.conceptual.stmt --passes= -o blur.syl    # only convert to IR text")]
pub struct Opt {
    #[command(flatten)]
    input: Input,
    /// Where to write the IR
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    args: CompileArgs,
}

impl Opt {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let compiler = self.args.settings.compiler(registry)?;
        let (source, kernels) = self.input.read()?;
        let lowered = self.args.watch.around(&source, &kernels, |observe| compiler.lower(&kernels, observe))?;
        files::write(&self.output, &sylvite_ir::print(&lowered))
    }
}
