//! `sylvite run`.

use std::path::{Path, PathBuf};

use sylvite_ir::interp::{self, Buffer, Dispatch, Finding};
use sylvite_ir::{Const, Error, GridLoop, Kernel, Param};
use sylvite_passes::Registry;

use super::failure::{Failure, Source};
use super::files::{self, Input};
use super::npy;
use super::settings::Settings;
use super::tools::VulkanArgs;
use crate::tools::device::Fxc;
use crate::tools::execute::{self, Backend};

/// The most elements in a buffer, as in Direct3D's typed views.
const MAX_ELEMENTS: u64 = 1 << 27;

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
#[command(after_help = "Examples:
  sylvite run scale.syl --arg src=in.npy --arg gain=1.5 --arg out=zeros:480x640 --blocks 40,30 --out out=result.npy
  sylvite run scale.syl --arg src=in.npy --arg gain=1.5 --arg out=zeros:64 --blocks 1 --check")]
pub struct Run {
    #[command(flatten)]
    input: Input,
    /// Where to run
    #[arg(long, value_name = "MACHINE", default_value = "interpreter")]
    on: Machine,
    /// An argument: a number, a .npy file, or `zeros:` and a shape, outermost first as in NumPy
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = assignment)]
    arguments: Vec<(String, String)>,
    /// Save a buffer afterwards [default: print those that the kernel writes]
    #[arg(long = "out", value_name = "NAME=FILE.npy", value_parser = assignment)]
    outputs: Vec<(String, String)>,
    /// The numbers of blocks, where the kernel does not fix them
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',')]
    blocks: Vec<u32>,
    /// The numbers of threads, where the kernel does not fix them
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',')]
    threads: Vec<u32>,
    /// Report data races, uninitialised reads, accesses out of bounds and divergent barriers
    #[arg(long)]
    check: bool,
    /// How many instructions the interpreter may run
    #[arg(long, value_name = "N", default_value_t = sylvite_ir::limits::MAX_STEPS)]
    max_steps: u64,
    #[command(flatten)]
    vulkan: VulkanArgs,
    /// A program that compiles with FXC and runs the result [default: SYLVITE_FXC]
    #[arg(long, value_name = "PATH")]
    fxc: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

impl Run {
    pub fn run(&self, registry: &Registry) -> Result<(), Failure> {
        let (source, kernel) = self.input.read_one()?;
        let placed = |error| source.error(error);
        let mut dispatch = self.dispatch(&kernel).map_err(placed)?;
        if self.check {
            let findings = interp::check(&kernel, &mut dispatch.clone()).map_err(placed)?;
            findings.iter().map(|finding| report(&source, finding)).reduce(Failure::and).map_or(Ok(()), Err)?;
        }
        let compiler = self.settings.compiler(registry)?;
        let mut execute = |backend: Backend| match execute::run(&compiler, &kernel, &mut dispatch, backend) {
            Ok(()) => Ok(()),
            Err(execute::Error::Compile(error)) => Err(placed(error)),
            Err(execute::Error::Device(error)) => Err(error.into()),
        };
        match self.on {
            Machine::Interpreter => interp::run(&kernel, &mut dispatch).map_err(placed)?,
            Machine::Vulkan => {
                let (dxc, vulkan) = self.vulkan.open()?;
                execute(Backend::Vulkan(&dxc, &vulkan))?;
            }
            Machine::Direct3d => execute(Backend::Direct3d(&Fxc::find(self.fxc.as_deref())?))?,
        }
        self.write_results(&kernel, &dispatch)
    }

    fn dispatch(&self, kernel: &Kernel) -> sylvite_ir::Result<Dispatch> {
        let mut dispatch = Dispatch::of(kernel);
        dispatch.max_steps = self.max_steps;
        dispatch.blocks = counts(&kernel.grid.blocks, &self.blocks, "--blocks")?;
        dispatch.threads = counts(&kernel.grid.threads, &self.threads, "--threads")?;
        for (name, text) in &self.arguments {
            match find_param(kernel, name)? {
                Param::Uniform(id) => {
                    let value = Const::parse(kernel[id].host, text).map_err(|error| error.at(kernel[id].span))?;
                    dispatch.scalars.insert(name.clone(), value);
                }
                Param::Memory(id) => {
                    let buffer = match text.strip_prefix("zeros:") {
                        Some(shape) => zeros(shape, kernel[id].host.bytes()),
                        None => npy::read(Path::new(text), kernel[id].host),
                    };
                    dispatch.buffers.insert(name.clone(), buffer.map_err(|error| error.at(kernel[id].span))?);
                }
            }
        }
        match self.outputs.iter().find(|(name, _)| !dispatch.buffers.contains_key(name)) {
            Some((name, _)) => Err(Error::new(format!("no buffer was given for `{name}`, so it cannot be saved"))
                .with_help(format!("give its shape, as in `--arg {name}=zeros:64`"))),
            None => Ok(dispatch),
        }
    }

    fn write_results(&self, kernel: &Kernel, dispatch: &Dispatch) -> Result<(), Failure> {
        let mut files = Vec::new();
        for (id, memory) in kernel.memories().filter(|(_, memory)| memory.space.is_argument()) {
            let buffer = &dispatch.buffers[&memory.name];
            for (_, path) in self.outputs.iter().filter(|(name, _)| *name == memory.name) {
                files.push((Path::new(path), npy::encode(buffer, memory.host)?));
            }
            if self.outputs.is_empty() && kernel.stmts().any(|(_, stmt)| stmt.writes() == Some(id)) {
                let spell = |element: Const| element.decimal().unwrap_or_else(|| element.as_float().to_string());
                let elements: Vec<String> = buffer.elements(memory.host).map(spell).collect();
                files.push((Path::new("-"), format!("{} = [{}]\n", memory.name, elements.join(", ")).into_bytes()));
            }
        }
        files::write_all(files.iter().map(|(path, bytes)| (*path, &bytes[..])))
    }
}

fn find_param(kernel: &Kernel, name: &str) -> sylvite_ir::Result<Param> {
    let names = kernel.params.iter().map(|&param| kernel.param_name(param));
    let unknown =
        || Error::new(format!("this kernel has no argument `{name}`")).suggesting(name, names).at(kernel.span);
    kernel.params.iter().copied().find(|&param| kernel.param_name(param) == name).ok_or_else(unknown)
}

fn counts(loops: &[GridLoop; 3], given: &[u32], flag: &str) -> sylvite_ir::Result<[u32; 3]> {
    if given.len() > 3 {
        return Err(Error::new(format!("{flag} takes three numbers at most")));
    }
    let mut counts = [1; 3];
    for (axis, each) in loops.iter().enumerate() {
        let unknown = || {
            Error::new(format!("the extent of `{}` is not fixed", each.name)).with_help(format!("give it with {flag}"))
        };
        counts[axis] = given.get(axis).copied().or(each.fixed()).ok_or_else(|| unknown().at(each.span))?;
    }
    Ok(counts)
}

fn zeros(shape: &str, element_bytes: u32) -> sylvite_ir::Result<Buffer> {
    let extents: Option<Vec<u32>> = shape.rsplit('x').map(|extent| extent.parse().ok()).collect();
    let count = |extents: &[u32]| extents.iter().fold(1, |count: u64, &extent| count.saturating_mul(extent.into()));
    let invalid = || Error::new(format!("`{shape}` is not a shape such as 480x640, of at most 2^27 elements"));
    let extents = extents.filter(|extents| count(extents) <= MAX_ELEMENTS).ok_or_else(invalid)?;
    Ok(Buffer::from_bytes(vec![0; (count(&extents) * u64::from(element_bytes)) as usize], extents))
}

fn report(source: &Source, finding: &Finding) -> Failure {
    let main = source.error(Error::new(&finding.message).at(finding.at.span));
    match finding.other.filter(|other| other.span != finding.at.span) {
        Some(other) => main.and(source.note(&Error::new(format!("{} is here", other.thread)).at(other.span))),
        None => main,
    }
}
