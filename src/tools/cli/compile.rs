//! `sylvite compile` and `sylvite opt`.

use std::path::PathBuf;

use sylvite_ir::{Error, Kernel};
use sylvite_passes::Registry;

use super::emit::Emit;
use super::failure::{Failure, Source};
use super::history::History;
use super::input::{Input, read_source};
use super::output::Outputs;
use super::settings::Settings;
use super::watch::Watch;
use crate::reflect::{FORMAT_VERSION, PIPELINE_FORMAT_VERSION, PipelineInfo};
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

    /// Compiles kernels that were read from `source`. Any dumps join `outputs`.
    pub fn compile(
        &self,
        compiler: &Compiler,
        source: &Source,
        kernels: &[Kernel],
        outputs: &mut Outputs,
    ) -> Result<Module, Failure> {
        let (compiler, history) = self.resume(compiler, source);
        if kernels.len() > 1 && std::env::var_os("RAYON_NUM_THREADS").is_none() {
            // Starting a thread for each core of a large machine would take longer than most modules do.
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(cores.min(kernels.len()));
            _ = pool.use_current_thread().build_global();
        }
        self.watch.around(source, kernels, (&history, &compiler.options), outputs, |observe| {
            compiler.compile_observed(kernels, observe)
        })
    }

    /// Runs the passes alone, and returns IR text. Any dumps join `outputs`.
    fn lower(
        &self,
        compiler: &Compiler,
        source: &Source,
        kernels: &[Kernel],
        outputs: &mut Outputs,
    ) -> Result<String, Failure> {
        let (compiler, mut history) = self.resume(compiler, source);
        let lowered = self.watch.around(source, kernels, (&history, &compiler.options), outputs, |observe| {
            compiler.lower(kernels, observe)
        })?;
        history.extend(compiler.passes().passes());
        Ok(history.print(&lowered))
    }

    /// A compiler without the passes that a dump has been through, and those passes.
    fn resume(&self, compiler: &Compiler, source: &Source) -> (Compiler, History) {
        let mut history = History::new(&compiler.options);
        if history.disagrees_with(&source.text) {
            let warning =
                Error::new("passes have already run on this IR with other options, and that cannot be undone");
            self.watch
                .warn(source.warning(&warning.with_help("every pass runs again; to resume, give the same flags")));
        }
        let planned = compiler.passes();
        let done = if self.settings.passes.is_some() { 0 } else { history.done_in(&source.text, planned.passes()) };
        history.extend(&planned.passes()[..done]);
        let mut resumed = compiler.clone();
        resumed.pipeline = Some(planned.skip(done));
        resumed.keeps_remarks = self.watch.remarks.is_some();
        resumed.stated_flags = Some(compiler.flags());
        (resumed, history)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite compile blur.conceptual.stmt -o blur.hlsl --reflect blur.json
  sylvite compile blur.conceptual.stmt -o blur.hlsl --reflect pipeline.json --reflect-version 2
  sylvite compile kernel.syl --target hlsl_sm62 -O1
  sylvite compile blur.conceptual.stmt --emit dxbc -o shaders")]
pub struct Compile {
    #[command(flatten)]
    input: Input,
    /// Where to write the HLSL, or the folder for the bytecode
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Also write what a host needs to dispatch the kernels, as JSON
    #[arg(long, value_name = "OUT.json", conflicts_with = "stop_after")]
    reflect: Option<PathBuf>,
    /// 1 describes each kernel, and 2 also how to run them as one pipeline
    #[arg(long, value_name = "N", default_value_t = FORMAT_VERSION, requires = "reflect")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(PIPELINE_FORMAT_VERSION)))]
    reflect_version: u32,
    #[command(flatten)]
    emit: Emit,
    #[command(flatten)]
    args: CompileArgs,
}

impl Compile {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let settings = &self.args.settings;
        self.emit.check(&self.args.compiler(&settings.target(), registry)?, &self.output)?;
        self.args.watch.beside_outputs(self.reflect.iter().chain([&self.output]));
        let (source, kernels, pipeline) = self.read()?;
        let compiler = settings.compiler_for_source(&source, registry)?;
        let mut outputs = Outputs::sparing([&self.input.file]).and_sparing(settings.input_files());
        if settings.stop_after.is_some() {
            let ir_text = self.args.lower(&compiler, &source, &kernels, &mut outputs)?;
            outputs.add(&self.output, ir_text);
            return outputs.write();
        }
        let module = self.args.compile(&compiler, &source, &kernels, &mut outputs)?;
        self.emit.add_outputs(&module, &self.output, &mut outputs)?;
        if let Some(path) = &self.reflect {
            let reflection = match pipeline {
                Some(pipeline) => module.reflection.with_pipeline(pipeline),
                None => module.reflection,
            };
            outputs.add(path, serde_json::to_string_pretty(&reflection)? + "\n");
        }
        outputs.write()
    }

    fn read(&self) -> Result<(Source, Vec<Kernel>, Option<PipelineInfo>), Failure> {
        if self.reflect_version < PIPELINE_FORMAT_VERSION {
            let (source, kernels) = self.input.read_warning_to(&mut |warning| self.args.watch.warn(warning))?;
            return Ok((source, kernels, None));
        }
        let source = read_source(&self.input.file)?;
        let (imported, pipeline) = self.input.pipeline(&source)?;
        imported.warnings.iter().for_each(|warning| self.args.watch.warn(source.warning(warning)));
        Ok((source, imported.kernels, Some(pipeline)))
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
        self.args.compiler(&self.args.settings.target(), registry)?;
        self.args.watch.beside_outputs([&self.output]);
        let (source, kernels) = self.input.read_warning_to(&mut |warning| self.args.watch.warn(warning))?;
        let compiler = self.args.settings.compiler_for_source(&source, registry)?;
        let mut outputs = Outputs::sparing([&self.input.file]).and_sparing(self.args.settings.input_files());
        let ir_text = self.args.lower(&compiler, &source, &kernels, &mut outputs)?;
        outputs.add(&self.output, ir_text);
        outputs.write()
    }
}
