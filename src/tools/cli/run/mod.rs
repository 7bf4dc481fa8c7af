//! `sylvite run`.

mod arguments;
mod pipeline;
mod tune;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;
use sylvite_ir::interp::{self, Buffer, Dispatch, Finding};
use sylvite_ir::{Const, Error, Kernel, Scalar};
use sylvite_passes::Registry;

use super::failure::{Failure, Source};
use super::input::read_source;
use super::npy;
use super::oracle::VulkanArgs;
use super::output::Outputs;
use super::settings::Settings;
use super::verdicts;
use crate::tools::device::{Dxc, Fxc, Vulkan};
use crate::tools::execute::{self, Backend};
use crate::tools::fuzz::Case;
use arguments::{Arguments, assignment};
pub use tune::Tune;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Machine {
    /// The reference interpreter, on the IR as it is written
    Interpreter,
    /// The HLSL, through DXC, on a Vulkan device
    Vulkan,
    /// The HLSL, through FXC, on Direct3D 12
    Direct3d,
}

#[derive(clap::Args)]
#[command(
    after_help = "A statement of Halide's runs as a whole pipeline, unless `--kernel`, `--blocks` or `--threads` is given.

Examples:
  sylvite run blur.conceptual.stmt --arg src=in.npy --arg out=zeros:480x640 --out out=result.npy --on vulkan
  sylvite run scale.syl --arg src=in.npy --arg gain=1.5 --arg out=zeros:480x640 --blocks 40,30 --out out=result.npy
  sylvite run scale.syl --arg src=in.npy --arg gain=1.5 --arg out=zeros:64 --blocks 1 --check"
)]
pub struct Run {
    #[command(flatten)]
    arguments: Arguments,
    /// Where to run
    #[arg(long, value_name = "MACHINE", default_value = "interpreter")]
    on: Machine,
    /// Save a buffer afterwards [default: print those that are written]
    #[arg(long = "out", value_name = "NAME=FILE.npy", value_parser = assignment)]
    outputs: Vec<(String, String)>,
    /// Report data races, uninitialised reads, accesses out of bounds, divergent barriers and launches that break a limit
    #[arg(long)]
    check: bool,
    /// Also write what --check finds, as JSON
    #[arg(long, value_name = "OUT.json", requires = "check")]
    verdicts: Option<PathBuf>,
    /// How many instructions the interpreter may run
    #[arg(long, value_name = "N", default_value_t = sylvite_ir::limits::MAX_STEPS)]
    max_steps: u64,
    /// How many lanes a wave has in the interpreter: a power of two from 4 to 128 [default: 32]
    #[arg(long, value_name = "N")]
    wave_size: Option<u32>,
    #[command(flatten)]
    vulkan: VulkanArgs,
    /// A program that compiles with FXC and runs the result [default: SYLVITE_FXC]
    #[arg(long, value_name = "PATH")]
    fxc: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

impl Run {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let source = read_source(&self.arguments.input.file)?;
        match self.arguments.pipeline(&source)? {
            Some((imported, pipeline)) => {
                source.show_warnings(&imported.warnings);
                self.run_pipeline(&source, &imported.kernels, &pipeline, registry)
            }
            None => self.run_kernel(&source, &self.arguments.input.only_kernel(&source)?, registry),
        }
    }

    fn run_kernel(&self, source: &Source, kernel: &Kernel, registry: &Registry) -> Result<(), Failure> {
        let mut dispatch = self.dispatch(kernel, &source.text).map_err(|error| source.error(error))?;
        let compiler = self.settings.compiler_for_source(source, registry)?;
        let has_recorded_aliases = !dispatch.aliases.is_empty();
        if compiler.options.may_alias && matches!(self.on, Machine::Interpreter) {
            dispatch.aliases.extend(self.arguments.aliases(&dispatch));
        }
        if self.check {
            self.check(source, kernel, &dispatch, compiler.options.may_alias || has_recorded_aliases)?;
        }
        let outcome = match self.open_device()?.backend() {
            Some(backend) => execute::run(&compiler, kernel, &mut dispatch, backend),
            None => interp::run(kernel, &mut dispatch).map_err(execute::Error::Compile),
        };
        outcome.map_err(|error| explain(source, error))?;
        for (alias, home) in dispatch.aliases.clone() {
            dispatch.buffers.extend(dispatch.buffers.get(&home).cloned().map(|contents| (alias, contents)));
        }

        let written = kernel.written_memories();
        let mut results = Vec::new();
        for (id, memory) in kernel.memories().filter(|(_, memory)| memory.space.is_argument()) {
            results.push(BufferResult { name: &memory.name, ty: memory.host, is_written: written.contains(&id) });
        }
        self.write_results(&results, &dispatch.buffers)
    }

    fn open_device(&self) -> Result<Device, Failure> {
        Ok(match self.on {
            Machine::Interpreter => Device::Interpreter,
            Machine::Vulkan => Device::Vulkan(Box::new(self.vulkan.open()?)),
            Machine::Direct3d => Device::Direct3d(Box::new(Fxc::find(self.fxc.as_deref())?)),
        })
    }

    /// Fails if the launch breaks an assumption of the passes, or if the kernel is undefined on it.
    fn check(&self, source: &Source, kernel: &Kernel, dispatch: &Dispatch, may_alias: bool) -> Result<(), Failure> {
        let mut launch = dispatch.clone();
        launch.aliases.extend(self.arguments.aliases(dispatch));
        let broken = interp::check_launch(kernel, &launch, may_alias);
        let verdict = |fault: &str, message: &str| json!({ "kernel": kernel.name, "verdict": "undefined", "fault": fault, "message": message });
        let mut found: Vec<_> = broken.iter().map(|error| verdict("Launch", &error.message)).collect();
        let mut failures: Vec<Failure> = broken.into_iter().map(|error| source.error(error)).collect();
        if failures.is_empty() {
            launch.aliases = dispatch.aliases.clone();
            let findings = interp::check(kernel, &mut launch).map_err(|error| source.error(error))?;
            failures.extend(findings.iter().map(|finding| report(source, finding)));
            found.extend(findings.iter().map(|finding| verdict(&format!("{:?}", finding.fault), &finding.message)));
        }
        if let Some(path) = self.verdicts.as_ref().filter(|_| !found.is_empty()) {
            let mut outputs = self.outputs_sparing();
            outputs.add(path, verdicts::json(&found)?);
            outputs.write()?;
        }
        failures.into_iter().reduce(Failure::and).map_or(Ok(()), Err)
    }

    fn empty_dispatch(&self, kernel: &Kernel) -> Dispatch {
        let mut dispatch = Dispatch::of(kernel);
        dispatch.max_steps = self.max_steps;
        dispatch.wave_size = self.wave_size.unwrap_or(dispatch.wave_size);
        dispatch
    }

    /// What a saved case records stands in for each argument and count that is not given.
    fn dispatch(&self, kernel: &Kernel, text: &str) -> sylvite_ir::Result<Dispatch> {
        let is_a_case = Case::has_inputs(text);
        let mut dispatch = self.empty_dispatch(kernel);
        if is_a_case {
            dispatch = Case::recorded(kernel.clone(), text)?.inputs;
            dispatch.max_steps = self.max_steps;
            dispatch.wave_size = self.wave_size.unwrap_or(dispatch.wave_size);
            dispatch.aliases.retain(|alias, _| !self.arguments.gives(alias) && matches!(self.on, Machine::Interpreter));
        }
        self.arguments.fill(kernel, &mut dispatch, is_a_case)?;
        for (name, _) in &self.outputs {
            if !dispatch.buffers.contains_key(name) {
                let error = Error::new(format!("no buffer was given for `{name}`, so it cannot be saved"));
                return Err(error.with_help(format!("give its shape, as in `--arg {name}=zeros:64`")));
            }
        }
        Ok(dispatch)
    }

    fn outputs_sparing(&self) -> Outputs {
        Outputs::sparing(self.arguments.files()).and_sparing(self.settings.input_files())
    }

    fn write_results(&self, results: &[BufferResult], buffers: &BTreeMap<String, Buffer>) -> Result<(), Failure> {
        let mut outputs = self.outputs_sparing();
        if let Some(path) = &self.verdicts {
            outputs.add(path, verdicts::json(&[json!({ "verdict": "defined" })])?);
        }
        for &BufferResult { name, ty, is_written } in results {
            let buffer = &buffers[name];
            for (_, path) in self.outputs.iter().filter(|(wanted, _)| wanted == name) {
                outputs.add(path, npy::encode(buffer, ty).map_err(|error| Failure::new(error.to_string()))?);
            }
            if self.outputs.is_empty() && is_written {
                let elements: Vec<String> = buffer.elements(ty).map(spell).collect();
                outputs.add("-", format!("{name} = [{}]\n", elements.join(", ")));
            }
        }
        outputs.write()
    }
}

/// A buffer that the user may want to see afterwards.
struct BufferResult<'n> {
    name: &'n str,
    ty: Scalar,
    is_written: bool,
}

/// A [`Machine`] that has been opened.
enum Device {
    Interpreter,
    Vulkan(Box<(Dxc, Vulkan)>),
    Direct3d(Box<Fxc>),
}

impl Device {
    /// `None` for the interpreter, which needs no HLSL.
    fn backend(&self) -> Option<Backend<'_>> {
        match self {
            Device::Interpreter => None,
            Device::Vulkan(tools) => Some(Backend::Vulkan(&tools.0, &tools.1)),
            Device::Direct3d(fxc) => Some(Backend::Direct3d(fxc)),
        }
    }
}

fn explain(source: &Source, error: execute::Error) -> Failure {
    match error {
        execute::Error::Compile(error) => source.error(error),
        execute::Error::Device(error) => error.into(),
    }
}

/// An element without the suffix of its type.
fn spell(element: Const) -> String {
    element.decimal().unwrap_or_else(|| element.as_float().to_string())
}

fn report(source: &Source, finding: &Finding) -> Failure {
    let main = source.error(Error::new(&finding.message).at(finding.at.span));
    match finding.other.filter(|other| other.span != finding.at.span) {
        Some(other) => main.and(source.note(&Error::new(format!("{} is here", other.thread)).at(other.span))),
        None => main,
    }
}
