//! The outside judges of a case: real shader compilers and devices.

use serde::{Deserialize, Serialize};
use sylvite_ir::Kernel;
use sylvite_ir::interp::Dispatch;

use super::generate::Profile;
use super::job::{Job, Run};
use super::setup::Setup;
use super::tester::Finding;
use crate::Compiler;
use crate::tools::execute::{self, Prepared};

/// What a case is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Oracle {
    /// The checking interpreter, after every pass, in standard and random orders
    Interpreter,
    /// Also DXC, which must accept the HLSL, and a Vulkan device, which must agree with the interpreter
    Vulkan,
    /// Also FXC, which must accept the HLSL and, if it can run shaders, agree with the interpreter
    Fxc,
}

impl Oracle {
    pub fn name(self) -> &'static str {
        match self {
            Oracle::Interpreter => "interpreter",
            Oracle::Vulkan => "vulkan",
            Oracle::Fxc => "fxc",
        }
    }

    pub fn profile(self) -> Profile {
        if self == Oracle::Interpreter { Profile::Full } else { Profile::Exact }
    }

    pub fn shader_models(self) -> &'static [u8] {
        match self {
            Oracle::Interpreter => Setup::SHADER_MODELS,
            Oracle::Vulkan => &[51, 51, 60, 62, 66],
            Oracle::Fxc => &[51],
        }
    }
}

/// Whatever does an oracle's jobs.
pub trait Device: Send + Sync {
    fn is_vulkan(&self) -> bool;

    /// A line about each tool.
    fn versions(&self) -> &[String];

    fn run(&self, job: &Job) -> Result<Run, Finding>;

    /// The job for a kernel, and the name of the buffer behind each of its resources.
    fn job(
        &self,
        compiler: &Compiler,
        kernel: &Kernel,
        inputs: &Dispatch,
    ) -> Result<(Job, Vec<String>), execute::Error> {
        let for_vulkan = || execute::adapt_to_vulkan(compiler, std::slice::from_ref(kernel));
        let adapted = self.is_vulkan().then(for_vulkan).transpose()?;
        let prepared = Prepared::new(adapted.as_ref().unwrap_or(compiler), kernel, inputs)?;
        let (info, shader, (profile, flags)) =
            (&prepared.module.reflection.kernels[0], prepared.shader(), prepared.dxc_settings());
        let job = Job {
            hlsl: shader.source.into(),
            entry: shader.entry.into(),
            defines: shader.defines,
            profile: profile.into(),
            flags: flags.iter().map(|&flag| flag.into()).collect(),
            launch: execute::launch(info, inputs)?,
        };
        Ok((job, info.buffers.iter().map(|buffer| buffer.name.clone()).collect()))
    }
}
