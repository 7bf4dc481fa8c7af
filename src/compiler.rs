//! From kernels to a module of HLSL.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;
use sylvite_ir::{Kernel, Result};
use sylvite_passes::{Context, Options, Pipeline, Registry, Step};

use crate::reflect::{KernelInfo, Reflection};
use crate::target::Target;
use crate::tuned::TuningFile;
use crate::{banner, completion, hlsl, runtime_limits};

/// One HLSL source with an entry for each kernel, and what a host needs to dispatch them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Module {
    /// The source.
    pub hlsl: String,
    /// The interface of each kernel.
    pub reflection: Reflection,
    /// What each line of the source was printed from.
    pub(crate) origins: Vec<hlsl::Origin>,
}

/// The settings and passes of a compilation.
#[derive(Clone)]
#[non_exhaustive]
pub struct Compiler {
    /// What the passes and the printer are asked for.
    pub options: Options,
    /// The passes to run. `None` is the standard pipeline at the options' level.
    pub pipeline: Option<Pipeline>,
    /// What the banner says, where the other fields do not: a compilation that resumes has fewer passes left to run.
    pub(crate) stated_flags: Option<Vec<String>>,
    /// Whether an observer sees what the passes remark.
    pub(crate) keeps_remarks: bool,
    /// Other settings for some kernels.
    pub(crate) tuned: Option<Arc<TuningFile>>,
}

/// Sees each pass run on the kernel at some position in the module. Kernels compile in parallel.
pub(crate) type Observer<'o> = &'o (dyn Fn(usize, &Step) -> Result<()> + Sync);

impl Compiler {
    /// A compiler for a target's shader model, with the default options.
    pub fn new(target: &Target) -> Compiler {
        let mut options = Options::default();
        options.shader_model = target.shader_model();
        Compiler { options, pipeline: None, stated_flags: None, keeps_remarks: false, tuned: None }
    }

    /// Compiles kernels, in parallel, into one module. The error is that of the first kernel that has one.
    pub fn compile(&self, kernels: &[Kernel]) -> Result<Module> {
        self.compile_observed(kernels, &|_, _| Ok(()))
    }

    pub(crate) fn compile_observed(&self, kernels: &[Kernel], observe: Observer) -> Result<Module> {
        kernels.iter().try_for_each(|kernel| runtime_limits::check_signature(kernel, &self.options))?;
        self.print(&self.lower(kernels, observe)?)
    }

    pub(crate) fn passes(&self) -> Pipeline {
        self.pipeline.clone().unwrap_or_else(|| Registry::default().standard(self.options.level))
    }

    /// The options, as the banner of the HLSL names them.
    pub(crate) fn flags(&self) -> Vec<String> {
        self.stated_flags.clone().unwrap_or_else(|| {
            let mut flags = banner::flags(&self.options, &self.passes());
            flags.extend(self.tuned.as_ref().map(|file| format!("--tuning ({:08x})", file.fingerprint())));
            flags
        })
    }

    /// Runs the passes alone.
    pub(crate) fn lower(&self, kernels: &[Kernel], observe: Observer) -> Result<Vec<Kernel>> {
        let pipeline = self.passes();
        in_parallel(kernels, |position, kernel| {
            kernel.verify()?;
            let choice = self.tuned.as_ref().and_then(|file| file.choice_for(&kernel.name));
            let tuned = choice.map(|choice| choice.apply(&self.options, &pipeline)).transpose()?;
            let (options, pipeline) =
                tuned.as_ref().map_or((&self.options, &pipeline), |(options, pipeline)| (options, pipeline));
            let mut context = Context::new(options);
            if self.keeps_remarks {
                context = context.with_remarks();
            }
            let lowered = pipeline.run(kernel.clone(), &mut context, |step| observe(position, step))?;
            lowered.verify().map_err(|error| error.with_help("a pass has made invalid IR; --verify-each names it"))?;
            Ok(lowered)
        })
    }

    /// Prints kernels that are fully lowered.
    pub(crate) fn print(&self, lowered: &[Kernel]) -> Result<Module> {
        let completed: Vec<Cow<Kernel>> = lowered.iter().map(|kernel| self.complete(kernel)).collect::<Result<_>>()?;
        self.print_completed(&completed)
    }

    /// A lowered kernel, after the last passes if a list of the user's has left them out.
    pub(crate) fn complete<'k>(&self, lowered: &'k Kernel) -> Result<Cow<'k, Kernel>> {
        match &self.pipeline {
            Some(pipeline) => completion::complete(lowered, pipeline, &self.options),
            None => Ok(Cow::Borrowed(lowered)),
        }
    }

    pub(crate) fn print_completed(&self, kernels: &[Cow<Kernel>]) -> Result<Module> {
        let entries = hlsl::entry_names(kernels.iter().map(Cow::as_ref))?;
        let printed = in_parallel(kernels, |position, kernel| {
            runtime_limits::check_lowered(kernel, &self.options)?;
            let info = KernelInfo::of(kernel, &self.options);
            Ok((hlsl::Shader::print(kernel, &info, &self.options, &entries, position)?, info))
        })?;
        let (shaders, infos): (Vec<_>, Vec<_>) = printed.into_iter().unzip();
        let (hlsl, origins) = hlsl::module(&shaders, &banner::banner(&self.flags()), &self.options);
        Ok(Module { hlsl, reflection: Reflection::new(infos, &self.options), origins })
    }
}

fn in_parallel<K: Sync, T: Send>(kernels: &[K], work: impl Fn(usize, &K) -> Result<T> + Sync) -> Result<Vec<T>> {
    // A lone kernel is not worth starting threads for.
    if let [only] = kernels {
        return Ok(vec![work(0, only)?]);
    }
    let results: Vec<Result<T>> =
        kernels.par_iter().enumerate().map(|(position, kernel)| work(position, kernel)).collect();
    results.into_iter().collect()
}
