//! What `run` and `tune` are given to run: a kernel or a pipeline, and its arguments.

use std::collections::BTreeMap;
use std::path::Path;

use sylvite_ir::interp::{Buffer, Dispatch};
use sylvite_ir::{Const, Error, GridLoop, Kernel, Param, Scalar};

use crate::halide::Imported;
use crate::reflect::{PipelineInfo, scalar_named};
use crate::tools::cli::failure::{Failure, Source};
use crate::tools::cli::input::Input;
use crate::tools::cli::npy;
use crate::tools::host::{Host, MAX_ELEMENTS};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// An argument: a number, a .npy file, or `zeros:` and a shape, outermost first as in NumPy
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = assignment)]
    values: Vec<(String, String)>,
    /// The numbers of blocks, where the kernel does not fix them
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',')]
    blocks: Vec<u32>,
    /// The numbers of threads, where the kernel does not fix them
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',')]
    threads: Vec<u32>,
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Arguments {
    /// For each buffer that is given the same file as an earlier one, the first of those.
    pub fn aliases(&self, dispatch: &Dispatch) -> BTreeMap<String, String> {
        let buffers: Vec<_> = self.values.iter().filter(|(name, _)| dispatch.buffers.contains_key(name)).collect();
        let mut aliases = BTreeMap::new();
        for (position, (name, path)) in buffers.iter().enumerate() {
            let is_same_file = |other: &str| same_file::is_same_file(path, other).unwrap_or(false);
            if let Some((first, _)) = buffers[..position].iter().find(|(_, other)| is_same_file(other)) {
                aliases.insert(name.clone(), first.clone());
            }
        }
        aliases
    }

    pub fn gives(&self, name: &str) -> bool {
        self.values.iter().any(|(given, _)| given == name)
    }

    /// The input, and the files that the arguments name.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let named = self.values.iter().map(|(_, value)| Path::new(value)).filter(|path| path.is_file());
        named.chain([self.input.file.as_path()])
    }

    /// Puts the arguments into a dispatch of one kernel, and the counts too, unless it `has_counts` and none are given.
    pub fn fill(&self, kernel: &Kernel, dispatch: &mut Dispatch, has_counts: bool) -> sylvite_ir::Result<()> {
        if !has_counts || !self.blocks.is_empty() {
            dispatch.blocks = counts(&kernel.grid.blocks, &self.blocks, "--blocks")?;
        }
        if !has_counts || !self.threads.is_empty() {
            dispatch.threads = counts(&kernel.grid.threads, &self.threads, "--threads")?;
        }
        for (name, text) in &self.values {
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
        Ok(())
    }

    /// The pipeline to run. `None` if the command is about one launch of one kernel.
    pub fn pipeline(&self, source: &Source) -> Result<Option<(Imported, PipelineInfo)>, Failure> {
        if !self.input.is_whole_statement(source) || !self.blocks.is_empty() || !self.threads.is_empty() {
            return Ok(None);
        }
        let params_of = |kernels: &[Kernel]| match kernels {
            [only] => Some(only.params.iter().map(|&param| only.param_name(param).to_owned()).collect::<Vec<_>>()),
            _ => None,
        };
        match self.input.pipeline(source) {
            Ok((imported, pipeline)) => {
                let is_the_pipelines =
                    |name: &str| pipeline.buffers.contains_key(name) || pipeline.scalars.contains_key(name);
                let params = params_of(&imported.kernels).unwrap_or_default();
                let gives_a_temporary = params
                    .iter()
                    .any(|name| self.gives(name) && !is_the_pipelines(name) && origin_field(&pipeline, name).is_none());
                Ok((!gives_a_temporary).then_some((imported, pipeline)))
            }
            Err(failure) => {
                let params = self.input.import(source).ok().and_then(|imported| params_of(&imported.kernels));
                let gives_every_param = params.is_some_and(|params| params.iter().all(|name| self.gives(name)));
                if gives_every_param { Ok(None) } else { Err(failure) }
            }
        }
    }

    /// A host that has the arguments of the command line.
    pub fn host(&self, pipeline: &PipelineInfo) -> sylvite_ir::Result<Host> {
        let mut host = Host::default();
        let names = || pipeline.buffers.keys().chain(pipeline.scalars.keys()).map(String::as_str);
        let mut origins = Vec::new();
        for (name, text) in &self.values {
            let about_it = |mut error: Error| {
                error.message = format!("`{name}`: {}", error.message);
                error
            };
            if let Some(argument) = pipeline.buffers.get(name) {
                let buffer = read_buffer(text, element_type(argument.ty.as_deref())?).map_err(about_it)?;
                if let Some(wanted) = argument.dimensions.filter(|&wanted| wanted as usize != buffer.shape.len()) {
                    let message = format!("`{name}` has {wanted} dimensions, and was given {}", buffer.shape.len());
                    return Err(Error::new(message).with_help("give its whole shape, or `--kernel` to run one kernel"));
                }
                host.add_argument(name, buffer);
            } else if let Some(ty) = pipeline.scalars.get(name) {
                host.values.insert(name.clone(), Const::parse(scalar_named(ty)?, text).map_err(about_it)?);
            } else if origin_field(pipeline, name).is_some() {
                origins.push((name.clone(), Const::parse(Scalar::I32, text).map_err(about_it)?));
            } else {
                let help = format!("its arguments are {}", names().collect::<Vec<_>>().join(", "));
                let error = Error::new(format!("this pipeline has no argument `{name}`")).with_help(help);
                return Err(error.suggesting(name, names()));
            }
        }
        host.values.extend(origins);

        let is_missing = |name: &&str| !host.buffers.contains_key(*name) && !host.values.contains_key(*name);
        let missing: Vec<String> = names().filter(is_missing).map(|name| with_type(pipeline, name)).collect();
        if !missing.is_empty() {
            let help = "give each with `--arg`: a number, a .npy file, or for an output `zeros:` and a shape; \
                        `--kernel` runs one kernel alone";
            return Err(Error::new(format!("the pipeline needs {}", missing.join(", "))).with_help(help));
        }
        Ok(host)
    }
}

/// No kernel uses a buffer whose type the statement does not show, so any will do.
pub fn element_type(name: Option<&str>) -> sylvite_ir::Result<Scalar> {
    name.map_or(Ok(Scalar::U8), scalar_named)
}

/// The dimension in a name such as `src.min.0`, which gives a buffer argument's first coordinate.
fn origin_field(pipeline: &PipelineInfo, name: &str) -> Option<u32> {
    let (buffer, dimension) = name.rsplit_once(".min.")?;
    let dimensions = pipeline.buffers.get(buffer)?.dimensions.unwrap_or(u32::MAX);
    dimension.parse().ok().filter(|&dimension| dimension < dimensions)
}

fn with_type(pipeline: &PipelineInfo, name: &str) -> String {
    let Some(buffer) = pipeline.buffers.get(name) else { return format!("`{name}` ({})", pipeline.scalars[name]) };
    let role = if buffer.output { "an output" } else { "an input" };
    let ty = buffer.ty.as_ref().map(|ty| format!(" of {ty}")).unwrap_or_default();
    let dimensions = buffer.dimensions.map(|count| format!(" in {count} dimensions")).unwrap_or_default();
    format!("`{name}` ({role}{ty}{dimensions})")
}

fn read_buffer(text: &str, ty: Scalar) -> sylvite_ir::Result<Buffer> {
    match text.strip_prefix("zeros:") {
        Some(shape) => zeros(shape, ty.bytes()),
        None => npy::read(Path::new(text), ty),
    }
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
