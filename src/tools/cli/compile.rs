//! `sylvite compile` and `sylvite opt`.

use std::path::PathBuf;

use sylvite_ir::{Error, Kernel};
use sylvite_passes::Registry;

use super::failure::{Failure, Source};
use super::files::{self, Input};
use super::history::History;
use super::settings::Settings;
use super::watch::Watch;
use crate::target::Target;
use crate::{Compiler, Module};

// The flags of every subcommand that runs the passes.
#[derive(clap::Args)]
pub struct CompileArgs {
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub watch: Watch,
}

impl CompileArgs {
    /// Fails on any mistake in the flags.
    pub fn compiler(&self, target: &Target, registry: &Registry) -> Result<Compiler, Failure> {
        self.watch.check_pass_names(registry)?;
        self.settings.compiler_for(target, registry)
    }

    /// Compiles kernels that were read from `source`.
    pub fn compile(&self, compiler: &Compiler, source: &Source, kernels: &[Kernel]) -> Result<Module, Failure> {
        let (compiler, history) = self.resume(compiler, source);
        if kernels.len() > 1 && std::env::var_os("RAYON_NUM_THREADS").is_none() {
            // Starting a thread for each core of a large machine would take longer than most modules do.
            let threads = std::thread::available_parallelism().map_or(1, usize::from).min(kernels.len());
            _ = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global();
        }
        self.watch.around(source, kernels, &history, |observe| compiler.compile_observed(kernels, observe))
    }

    /// Runs the passes alone, and returns IR text.
    fn lower(&self, compiler: &Compiler, source: &Source, kernels: &[Kernel]) -> Result<String, Failure> {
        let (compiler, mut history) = self.resume(compiler, source);
        let lowered = self.watch.around(source, kernels, &history, |observe| compiler.lower(kernels, observe))?;
        history.extend(compiler.passes().passes());
        Ok(history.print(&lowered))
    }

    /// A compiler without the passes that a dump has been through, and those passes.
    fn resume(&self, compiler: &Compiler, source: &Source) -> (Compiler, History) {
        let (mut history, all) = (History::new(&compiler.options), compiler.passes());
        if history.disagrees_with(&source.text) {
            let warning =
                Error::new("passes have already run on this IR with other options, and that cannot be undone");
            source.warning(&warning.with_help("every pass runs again; to resume, give the same flags")).show();
        }
        let done = if self.settings.passes.is_some() { 0 } else { history.done_in(&source.text, all.passes()) };
        history.extend(&all.passes()[..done]);
        (Compiler { pipeline: Some(all.skip(done)), ..compiler.clone() }, history)
    }
}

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
    #[arg(long, value_name = "OUT.json", conflicts_with = "stop_after")]
    reflect: Option<PathBuf>,
    #[command(flatten)]
    args: CompileArgs,
}

impl Compile {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let compiler = self.args.compiler(&self.args.settings.target(), registry)?;
        let (source, kernels) = self.input.read()?;
        if self.args.settings.stop_after.is_some() {
            return files::write(&self.output, &self.args.lower(&compiler, &source, &kernels)?);
        }
        let module = self.args.compile(&compiler, &source, &kernels)?;
        let json = self.reflect.as_ref().map(|_| serde_json::to_string_pretty(&module.reflection)).transpose();
        let json = json.map_err(|error| Failure::new(error.to_string()))?.map(|json| json + "\n");
        let reflection = self.reflect.as_deref().zip(json.as_ref().map(String::as_bytes));
        files::write_all([(&*self.output, module.hlsl.as_bytes())].into_iter().chain(reflection))
    }
}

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
        let compiler = self.args.compiler(&self.args.settings.target(), registry)?;
        let (source, kernels) = self.input.read()?;
        files::write(&self.output, &self.args.lower(&compiler, &source, &kernels)?)
    }
}
