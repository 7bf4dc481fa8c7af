//! `sylvite run` on a whole pipeline.

use std::collections::BTreeMap;

use sylvite_ir::interp;
use sylvite_ir::{Error, Kernel};
use sylvite_passes::Registry;

use super::arguments::element_type;
use super::{BufferResult, Run};
use crate::reflect::PipelineInfo;
use crate::tools::cli::failure::{Failure, Source};
use crate::tools::execute::Runner;
use crate::tools::host::Launch;

impl Run {
    pub(super) fn run_pipeline(
        &self,
        source: &Source,
        kernels: &[Kernel],
        pipeline: &PipelineInfo,
        registry: &Registry,
    ) -> Result<(), Failure> {
        let mut host = self.arguments.host(pipeline)?;
        if let Some((name, _)) = self.outputs.iter().find(|(name, _)| !pipeline.buffers.contains_key(name)) {
            let error = Error::new(format!("`{name}` is not a buffer argument, so it cannot be saved"));
            return Err(error.suggesting(name, pipeline.buffers.keys().map(String::as_str)).into());
        }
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
            let shared_bytes = launch.shared_bytes;
            let mut dispatch = launch.into_dispatch(self.empty_dispatch(kernel));
            if self.check {
                self.check(source, kernel, &dispatch, compiler.options.may_alias)?;
            }
            match &mut runner {
                Some(runner) => runner.run(position, &mut dispatch, shared_bytes),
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
}
