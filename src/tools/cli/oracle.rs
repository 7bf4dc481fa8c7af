//! The flags that choose an oracle and find its tools.

use std::path::PathBuf;

use sylvite_passes::{Options, Registry};

use super::failure::Failure;
use super::simplifier::RuleFiles;
use crate::tools::device::{Dxc, Fxc, Vulkan};
use crate::tools::fuzz::Tester;
use crate::tools::fuzz::oracle::{Device, Oracle};

// Where to find DXC and a Vulkan device.
#[derive(clap::Args)]
pub struct VulkanArgs {
    /// The `dxc` program or its library [default: SYLVITE_DXC, then PATH]
    #[arg(long, value_name = "PATH")]
    dxc: Option<PathBuf>,
    /// Part of a Vulkan device's name [default: a real GPU if there is one]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
}

impl VulkanArgs {
    pub fn open(&self) -> Result<(Dxc, Vulkan), Failure> {
        Ok((Dxc::find(self.dxc.as_deref())?, Vulkan::open(self.device.as_deref())?))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Oracle")]
pub struct OracleArgs {
    /// What a kernel is checked against
    #[arg(long, value_name = "ORACLE", default_value = "interpreter")]
    pub oracle: Oracle,
    #[command(flatten)]
    vulkan: VulkanArgs,
    /// The `fxc` program [default: SYLVITE_FXC, then PATH]
    #[arg(long, value_name = "PATH")]
    fxc: Option<PathBuf>,
    #[command(flatten)]
    pub rules: RuleFiles,
}

impl OracleArgs {
    pub fn tester(&self, registry: &Registry) -> Result<Tester, Failure> {
        let device = match self.oracle {
            Oracle::Interpreter => None,
            Oracle::Vulkan => {
                let (dxc, vulkan) = self.vulkan.open()?;
                Some(Device::Vulkan(dxc, vulkan.into()))
            }
            Oracle::Fxc => Some(Device::Fxc(Fxc::find(self.fxc.as_deref())?)),
        };
        let mut options = Options::default();
        options.rules = self.rules.read()?;
        Ok(Tester::new(registry).with_options(options).with_device(device))
    }

    /// The flags, other than `--oracle`, that another command needs to judge a case in the same way.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(dxc) = &self.vulkan.dxc {
            flags.push(format!("--dxc={}", dxc.display()));
        }
        if let Some(device) = &self.vulkan.device {
            flags.push(format!("--device={device}"));
        }
        if let Some(fxc) = &self.fxc {
            flags.push(format!("--fxc={}", fxc.display()));
        }
        flags.extend(self.rules.flags());
        flags
    }
}
