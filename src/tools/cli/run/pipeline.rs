//! `sylvite run` on a whole pipeline.

use std::collections::BTreeMap;

use sylvite_ir::interp;
use sylvite_ir::{Const, Error, Kernel, Scalar};
use sylvite_passes::Registry;

use super::{BufferResult, Run, read_buffer};
use crate::halide::Imported;
use crate::reflect::{PipelineInfo, scalar_named};
use crate::tools::cli::failure::{Failure, Source};
use crate::tools::execute::Runner;
use crate::tools::host::{Host, Launch};

impl Run {
    /// The pipeline to run. `None` if the command is about one launch of one kernel.
    pub(super) fn pipeline(&self, source: &Source) -> Result<Option<(Imported, PipelineInfo)>, Failure> {
        if !self.input.is_whole_statement(source) || !self.blocks.is_empty() || !self.threads.is_empty() {
            return Ok(None);
        }
        let is_given = |name: &str| self.arguments.iter().any(|(given, _)| given == name);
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
                    .any(|name| is_given(name) && !is_the_pipelines(name) && origin_field(&pipeline, name).is_none());
                Ok((!gives_a_temporary).then_some((imported, pipeline)))
            }
            Err(failure) => {
                let params = self.input.import(source).ok().and_then(|imported| params_of(&imported.kernels));
                let gives_every_param = params.is_some_and(|params| params.iter().all(|name| is_given(name)));
                if gives_every_param { Ok(None) } else { Err(failure) }
            }
        }
    }

    pub(super) fn run_pipeline(
        &self,
        source: &Source,
        kernels: &[Kernel],
        pipeline: &PipelineInfo,
        registry: &Registry,
    ) -> Result<(), Failure> {
        let mut host = self.host(pipeline)?;
        let compiler = self.settings.compiler(registry)?;
        let device = self.open_device()?;
        let mut compiled = None;
        if let Some(backend) = device.backend() {
            let compiler = backend.adapt(&compiler, kernels).map_err(|error| super::explain(source, error))?;
            compiled = Some((compiler.compile(kernels).map_err(|error| source.error(error))?, backend));
        }
        let mut runner = compiled.as_ref().map(|(module, backend)| Runner::new(module, *backend));

        let positions: BTreeMap<&str, usize> = kernels.iter().map(|kernel| kernel.name.as_str()).zip(0..).collect();
        host.run(&pipeline.steps, &mut |launch: Launch| -> Result<_, Failure> {
            let position = positions[launch.entry];
            let kernel = &kernels[position];
            let mut dispatch = self.empty_dispatch(kernel);
            (dispatch.blocks, dispatch.threads) = (launch.blocks, launch.threads);
            (dispatch.scalars, dispatch.buffers) = (launch.scalars, launch.buffers);
            if self.check {
                self.check(source, kernel, &dispatch, compiler.options.may_alias)?;
            }
            match &mut runner {
                Some(runner) => runner.run(position, &mut dispatch, launch.shared_bytes),
                None => interp::run(kernel, &mut dispatch).map_err(Into::into),
            }
            .map_err(|error| super::explain(source, error))?;
            Ok(dispatch.buffers)
        })?;

        let mut results = Vec::new();
        for (name, argument) in &pipeline.buffers {
            let ty = element_type(argument.ty.as_deref())?;
            results.push(BufferResult { name, ty, is_written: argument.output });
        }
        self.write_results(&results, &host.buffers)
    }

    /// A host that has the arguments of the command line.
    fn host(&self, pipeline: &PipelineInfo) -> sylvite_ir::Result<Host> {
        let mut host = Host::default();
        let names = || pipeline.buffers.keys().chain(pipeline.scalars.keys()).map(String::as_str);
        let mut origins = Vec::new();
        for (name, text) in &self.arguments {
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
        if let Some((name, _)) = self.outputs.iter().find(|(name, _)| !pipeline.buffers.contains_key(name)) {
            let error = Error::new(format!("`{name}` is not a buffer argument, so it cannot be saved"));
            return Err(error.suggesting(name, pipeline.buffers.keys().map(String::as_str)));
        }
        Ok(host)
    }
}

/// No kernel uses a buffer whose type the statement does not show, so any will do.
fn element_type(name: Option<&str>) -> sylvite_ir::Result<Scalar> {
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
