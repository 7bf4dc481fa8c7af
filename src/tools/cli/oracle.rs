//! The flags that choose an oracle and find its tools.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use sha2::{Digest, Sha256};
use sylvite_passes::{Options, Registry};

use super::failure::Failure;
use super::simplifier::RuleFiles;
use crate::tools::device::{self, Dxc, Fxc, Vulkan};
use crate::tools::fuzz::Tester;
use crate::tools::fuzz::job::Tools;
use crate::tools::fuzz::oracle::Oracle;
use crate::tools::fuzz::workers::{self, Workers};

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
    pub fn open(&self) -> device::Result<(Dxc, Vulkan)> {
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
    /// A kernel that takes longer than this is a finding
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    pub rules: RuleFiles,
}

impl OracleArgs {
    pub fn timeout(&self) -> Duration {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
        self.timeout.min(LONGEST)
    }

    pub fn tester(&self, registry: &Registry) -> Result<Tester, Failure> {
        let mut options = Options::default();
        options.rules = self.rules.read()?;
        let tester = Tester::new(registry).with_options(options);
        if self.oracle == Oracle::Interpreter {
            return Ok(tester);
        }
        let program = env::current_exe().map_err(|error| Failure::new(format!("cannot find this program: {error}")))?;
        let (oracle, flags) = (self.oracle, self.tool_flags());
        let worker = move || {
            let mut command = Command::new(&program);
            command.args(["fuzz-worker", "--oracle", oracle.name()]).args(&flags);
            command
        };
        let workers = Workers::start(worker, oracle == Oracle::Vulkan, self.timeout()).map_err(Failure::new)?;
        Ok(tester.with_device(workers, 10 * self.timeout()))
    }

    /// `sylvite fuzz-worker`.
    pub fn serve(&self) -> ! {
        workers::serve(self.open_tools().map_err(|error| error.to_string()))
    }

    /// With a line that identifies each.
    fn open_tools(&self) -> device::Result<(Tools, Vec<String>)> {
        if self.oracle == Oracle::Vulkan {
            let (dxc, vulkan) = self.vulkan.open()?;
            let compiler = format!("DXC: {}", [identify(dxc.path()), dxc.version().unwrap_or_default()].join(" "));
            let versions = vec![compiler.trim_end().into(), format!("Vulkan: {}", vulkan.description())];
            return Ok((Tools::Vulkan(dxc, vulkan.into()), versions));
        }
        let fxc = Fxc::find(self.fxc.as_deref())?;
        let compiler = format!("FXC: {}", [identify(fxc.path()), fxc.version().unwrap_or_default()].join(" "));
        Ok((Tools::Fxc(fxc), vec![compiler.trim_end().into()]))
    }

    /// The flags that say where the tools are.
    pub fn tool_flags(&self) -> Vec<String> {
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
        flags
    }
}

/// A file's name, and its hash if it can be found.
fn identify(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match fs::read(which::which(path).as_deref().unwrap_or(path)) {
        Ok(bytes) => format!("{name} (SHA-256 {})", hex::encode(Sha256::digest(bytes))),
        Err(_) => name.into(),
    }
}
