//! `sylvite run`.

mod pipeline;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;
use sylvite_ir::interp::{self, Buffer, Dispatch, Finding};
use sylvite_ir::{Const, Error, GridLoop, Kernel, Param, Scalar};
use sylvite_passes::Registry;

use super::failure::{Failure, Source};
use super::input::{Input, read_source};
use super::npy;
use super::oracle::VulkanArgs;
use super::output::Outputs;
use super::settings::Settings;
use super::verdicts;
use crate::tools::device::{Dxc, Fxc, Vulkan};
use crate::tools::execute::{self, Backend};
use crate::tools::fuzz::Case;
use crate::tools::host::MAX_ELEMENTS;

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
    input: Input,
    /// Where to run
    #[arg(long, value_name = "MACHINE", default_value = "interpreter")]
    on: Machine,
    /// An argument: a number, a .npy file, or `zeros:` and a shape, outermost first as in NumPy
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = assignment)]
    arguments: Vec<(String, String)>,
    /// Save a buffer afterwards [default: print those that are written]
    #[arg(long = "out", value_name = "NAME=FILE.npy", value_parser = assignment)]
    outputs: Vec<(String, String)>,
    /// The numbers of blocks, where the kernel does not fix them
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',')]
    blocks: Vec<u32>,
    /// The numbers of threads, where the kernel does not fix them
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',')]
    threads: Vec<u32>,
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

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Run {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let source = read_source(&self.input.file)?;
        match self.pipeline(&source)? {
            Some((imported, pipeline)) => {
                source.show_warnings(&imported.warnings);
                self.run_pipeline(&source, &imported.kernels, &pipeline, registry)
            }
            None => self.run_kernel(&source, &self.input.only_kernel(&source)?, registry),
        }
    }

    fn run_kernel(&self, source: &Source, kernel: &Kernel, registry: &Registry) -> Result<(), Failure> {
        let mut dispatch = self.dispatch(kernel, &source.text).map_err(|error| source.error(error))?;
        let compiler = self.settings.compiler_for_source(source, registry)?;
        let has_recorded_aliases = !dispatch.aliases.is_empty();
        if compiler.options.may_alias && matches!(self.on, Machine::Interpreter) {
            dispatch.aliases.extend(self.aliases(&dispatch));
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
        launch.aliases.extend(self.aliases(dispatch));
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
            let mut outputs = self.outputs_sparing(&dispatch.buffers);
            outputs.add(path, verdicts::json(&found)?);
            outputs.write()?;
        }
        failures.into_iter().reduce(Failure::and).map_or(Ok(()), Err)
    }

    /// For each buffer that is given the same file as an earlier one, the first of those.
    fn aliases(&self, dispatch: &Dispatch) -> BTreeMap<String, String> {
        let buffers: Vec<_> = self.arguments.iter().filter(|(name, _)| dispatch.buffers.contains_key(name)).collect();
        let mut aliases = BTreeMap::new();
        for (position, (name, path)) in buffers.iter().enumerate() {
            let is_same_file = |other: &str| same_file::is_same_file(path, other).unwrap_or(false);
            if let Some((first, _)) = buffers[..position].iter().find(|(_, other)| is_same_file(other)) {
                aliases.insert(name.clone(), first.clone());
            }
        }
        aliases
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
            let is_given = |name: &String| self.arguments.iter().any(|(given, _)| given == name);
            dispatch.aliases.retain(|alias, _| !is_given(alias) && matches!(self.on, Machine::Interpreter));
        }
        if !is_a_case || !self.blocks.is_empty() {
            dispatch.blocks = counts(&kernel.grid.blocks, &self.blocks, "--blocks")?;
        }
        if !is_a_case || !self.threads.is_empty() {
            dispatch.threads = counts(&kernel.grid.threads, &self.threads, "--threads")?;
        }
        for (name, text) in &self.arguments {
            match find_param(kernel, name)? {
                Param::Uniform(id) => {
                    let value = Const::parse(kernel[id].host, text).map_err(|error| error.at(kernel[id].span))?;
                    dispatch.scalars.insert(name.clone(), value);
                }
                Param::Memory(id) => {
                    let buffer = read_buffer(text, kernel[id].host);
                    dispatch.buffers.insert(name.clone(), buffer.map_err(|error| error.at(kernel[id].span))?);
                }
            }
        }
        for (name, _) in &self.outputs {
            if !dispatch.buffers.contains_key(name) {
                let error = Error::new(format!("no buffer was given for `{name}`, so it cannot be saved"));
                return Err(error.with_help(format!("give its shape, as in `--arg {name}=zeros:64`")));
            }
        }
        Ok(dispatch)
    }

    fn outputs_sparing(&self, buffers: &BTreeMap<String, Buffer>) -> Outputs {
        let buffer_arguments = self.arguments.iter().filter(|(name, _)| buffers.contains_key(name));
        Outputs::sparing([&self.input.file])
            .and_sparing(self.settings.rule_files())
            .and_sparing(buffer_arguments.map(|(_, path)| path))
    }

    fn write_results(&self, results: &[BufferResult], buffers: &BTreeMap<String, Buffer>) -> Result<(), Failure> {
        let mut outputs = self.outputs_sparing(buffers);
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

fn read_buffer(text: &str, ty: Scalar) -> sylvite_ir::Result<Buffer> {
    match text.strip_prefix("zeros:") {
        Some(shape) => zeros(shape, ty.bytes()),
        None => npy::read(Path::new(text), ty),
    }
}

/// An element without the suffix of its type.
fn spell(element: Const) -> String {
    element.decimal().unwrap_or_else(|| element.as_float().to_string())
}

fn find_param(kernel: &Kernel, name: &str) -> sylvite_ir::Result<Param> {
    if let Some(&param) = kernel.params.iter().find(|&&param| kernel.param_name(param) == name) {
        return Ok(param);
    }
    let names = kernel.params.iter().map(|&param| kernel.param_name(param));
    Err(Error::new(format!("this kernel has no argument `{name}`")).suggesting(name, names).at(kernel.span))
}

/// The number of blocks or threads along each axis: what `flag` gave, or else what the kernel fixes.
fn counts(loops: &[GridLoop; 3], given: &[u32], flag: &str) -> sylvite_ir::Result<[u32; 3]> {
    if given.len() > 3 {
        return Err(Error::new(format!("{flag} takes three numbers at most")));
    }
    let mut counts = [1; 3];
    for (axis, grid_loop) in loops.iter().enumerate() {
        let Some(count) = given.get(axis).copied().or(grid_loop.fixed()) else {
            let error = Error::new(format!("the extent of `{}` is not fixed", grid_loop.name));
            return Err(error.with_help(format!("give it with {flag}")).at(grid_loop.span));
        };
        counts[axis] = count;
    }
    Ok(counts)
}

fn zeros(shape: &str, element_bytes: u32) -> sylvite_ir::Result<Buffer> {
    let invalid = || Error::new(format!("`{shape}` is not a shape such as 480x640, of at most 2^27 elements"));
    let mut extents = Vec::new();
    let mut element_count: u64 = 1;
    // A buffer lists its extents innermost first. One of no dimensions has one element.
    for extent in shape.rsplit('x').filter(|_| !shape.is_empty()) {
        let extent: u32 = extent.parse().map_err(|_| invalid())?;
        extents.push(extent);
        element_count = element_count.saturating_mul(extent.into());
    }
    if element_count > MAX_ELEMENTS {
        return Err(invalid());
    }
    Ok(Buffer::from_bytes(vec![0; (element_count * u64::from(element_bytes)) as usize], extents))
}

fn report(source: &Source, finding: &Finding) -> Failure {
    let main = source.error(Error::new(&finding.message).at(finding.at.span));
    match finding.other.filter(|other| other.span != finding.at.span) {
        Some(other) => main.and(source.note(&Error::new(format!("{} is here", other.thread)).at(other.span))),
        None => main,
    }
}
