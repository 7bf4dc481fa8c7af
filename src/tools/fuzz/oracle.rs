//! The outside judges of a case: real shader compilers and devices.

use serde::{Deserialize, Serialize};
use sylvite_ir::Kernel;
use sylvite_ir::interp::Dispatch;

use super::generate::Profile;
use super::setup::Setup;
use crate::Compiler;
use crate::tools::device::{self, Dxc, Fxc, Vulkan};
use crate::tools::execute::{self, Backend, Prepared};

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
            Oracle::Vulkan => &[51, 51, 60, 62],
            Oracle::Fxc => &[51],
        }
    }
}

/// The tools behind an oracle.
pub enum Device {
    Vulkan(Dxc, Box<Vulkan>),
    Fxc(Fxc),
}

/// What became of a kernel that the shader compiler accepted.
pub enum Run {
    Finished(Dispatch),
    Skipped(String),
}

impl Device {
    pub fn name(&self) -> &'static str {
        if let Device::Fxc(_) = self { "Direct3D" } else { "Vulkan" }
    }

    /// Compiles a kernel, and runs it if these tools can.
    pub fn run(&self, compiler: &Compiler, kernel: &Kernel, inputs: &Dispatch) -> Result<Run, execute::Error> {
        let prepare = || Prepared::new(compiler, kernel, inputs);
        let backend = match self {
            Device::Vulkan(dxc, vulkan) => {
                // Only DXIL goes through the validator that Direct3D relies on.
                let prepared = prepare()?;
                let (profile, flags) = prepared.dxc_settings();
                dxc.dxil(&prepared.shader(), profile, flags)?;
                Backend::Vulkan(dxc, vulkan)
            }
            Device::Fxc(fxc) if fxc.can_run() => Backend::Direct3d(fxc),
            Device::Fxc(fxc) => {
                fxc.compile(&prepare()?.shader())?;
                return Ok(Run::Skipped("this FXC only compiles".into()));
            }
        };
        let mut outputs = inputs.clone();
        match execute::run(compiler, kernel, &mut outputs, backend) {
            // Doubles are optional in Direct3D 12.
            Err(execute::Error::Device(device::Error::Failed { reason, .. }))
                if reason.contains("CreateComputePipelineState") && prepare()?.module.hlsl.contains("double") =>
            {
                Ok(Run::Skipped("the Direct3D device lacks doubles".into()))
            }
            Err(execute::Error::Device(device::Error::BadLaunch(why))) if why.ends_with("lacks") => {
                Ok(Run::Skipped(why))
            }
            outcome => outcome.map(|()| Run::Finished(outputs)),
        }
    }
}
