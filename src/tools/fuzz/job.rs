//! One shader and one dispatch of it, as the outside tools get them. A job can be sent to another process.

use serde::{Deserialize, Serialize};

use crate::tools::device::{Dxc, Error, Fxc, Launch, Result, Shader, Vulkan};
use crate::tools::execute::HALF_BITS;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub hlsl: String,
    pub entry: String,
    pub defines: Vec<(String, String)>,
    /// For DXC.
    pub profile: String,
    pub flags: Vec<String>,
    pub launch: Launch,
}

/// What became of a shader that the compiler accepted.
#[derive(Serialize, Deserialize)]
pub enum Run {
    /// With the final bytes of each resource.
    Finished(Vec<Vec<u8>>),
    Skipped(String),
}

/// The tools behind an oracle.
pub enum Tools {
    Vulkan(Dxc, Box<Vulkan>),
    Fxc(Fxc),
}

impl Job {
    pub fn shader(&self) -> Shader<'_> {
        Shader { source: &self.hlsl, entry: &self.entry, defines: self.defines.clone() }
    }

    pub fn shader_for_spirv(&self) -> Shader<'_> {
        let mut shader = self.shader();
        shader.defines.extend(HALF_BITS.map(|(name, value)| (name.into(), value.into())));
        shader
    }

    pub fn flags(&self) -> Vec<&str> {
        self.flags.iter().map(String::as_str).collect()
    }
}

impl Tools {
    /// Compiles a shader, and runs it if these tools can. `starting` hears of each tool before it gets to work.
    pub fn perform(&self, job: &Job, starting: &dyn Fn(&str)) -> Result<Run> {
        let outcome = match self {
            Tools::Vulkan(dxc, vulkan) => (|| {
                // Only DXIL goes through the validator that Direct3D relies on.
                starting("DXC, compiling to DXIL,");
                dxc.dxil(&job.shader(), &job.profile, &job.flags())?;
                starting("DXC, compiling to SPIR-V,");
                let spirv = dxc.spirv(&job.shader_for_spirv(), &job.profile, &job.flags())?;
                starting("the Vulkan driver");
                vulkan.run(&spirv, &job.entry, &job.launch)
            })(),
            Tools::Fxc(fxc) if fxc.can_run() => {
                starting("FXC or Direct3D");
                fxc.run(&job.shader(), &job.launch)
            }
            Tools::Fxc(fxc) => {
                starting("FXC");
                return fxc.compile(&job.shader()).map(|()| Run::Skipped("this FXC only compiles".into()));
            }
        };
        match outcome {
            // Doubles are optional in Direct3D 12.
            Err(Error::Failed { reason, .. })
                if reason.contains("CreateComputePipelineState") && job.hlsl.contains("double") =>
            {
                Ok(Run::Skipped("the Direct3D device lacks doubles".into()))
            }
            Err(Error::Refused { messages, .. }) if messages.contains("invalid profile") => {
                Ok(Run::Skipped(format!("this DXC lacks `{}`", job.profile)))
            }
            Err(Error::BadLaunch(why)) if why.ends_with("lacks") => Ok(Run::Skipped(why)),
            outcome => outcome.map(Run::Finished),
        }
    }
}
