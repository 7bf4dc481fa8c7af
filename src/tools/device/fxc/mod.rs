//! FXC, Microsoft's compiler for `cs_5_1`, which Halide's runtime calls at a kernel's first launch.
//!
//! The command is either Microsoft's `fxc`, started once for each shader, or a *host* built from `host.cpp`. A host
//! stays alive between shaders, which matters under Wine, and can also run them on Direct3D 12.

mod host;
#[cfg(all(windows, feature = "cli"))]
pub mod library;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs, io};

use super::{Error, Launch, Result, Shader, printed};
use host::Host;

const TOOL: &str = "FXC";
const HOW_TO_GET: &str = "On Windows, put the Windows SDK's `fxc` on PATH. On Linux, run `tests/yardstick/setup` in \
                          Sylvite's source and set SYLVITE_FXC to `tests/yardstick/fxc`";

/// The user's FXC. Threads may share one, and their shaders compile in parallel.
pub struct Fxc {
    program: PathBuf,
    /// The hosts that no thread is using, or `None` if the program is plain `fxc`.
    idle_hosts: Option<Mutex<Vec<Host>>>,
}

impl Fxc {
    /// Takes the first of: `explicit`, `SYLVITE_FXC`, and `fxc` on `PATH`. Each names one program; no shell reads it.
    pub fn find(explicit: Option<&Path>) -> Result<Self> {
        let named = explicit.map(Path::to_owned).or_else(|| env::var_os("SYLVITE_FXC").map(PathBuf::from));
        let program = named.unwrap_or_else(|| "fxc".into());
        let host = Host::start(&program).map_err(|why| Self::missing(&program, why))?;
        Ok(Self { program, idle_hosts: host.map(|host| Mutex::new(vec![host])) })
    }

    /// The error for a program or library that cannot be used.
    pub fn missing(path: &Path, why: impl Display) -> Error {
        Error::Missing(format!("cannot run {} as FXC: {why}. {HOW_TO_GET}", path.display()))
    }

    #[cfg(feature = "cli")]
    pub fn path(&self) -> &Path {
        &self.program
    }

    /// The name that FXC leaves in its bytecode.
    #[cfg(feature = "cli")]
    pub fn version(&self) -> Option<String> {
        let bytecode = self.dxbc(&Shader::new("[numthreads(1, 1, 1)] void main() {}", "main")).ok()?;
        let start = memchr::memmem::find(&bytecode, b"Microsoft (R)")?;
        Some(std::ffi::CStr::from_bytes_until_nul(&bytecode[start..]).ok()?.to_string_lossy().into())
    }

    /// Whether [`Fxc::run`] works with this program.
    pub fn can_run(&self) -> bool {
        self.idle_hosts.is_some()
    }

    /// Compiles as Halide's runtime does. A shader with errors gives [`Error::Refused`].
    pub fn compile(&self, shader: &Shader) -> Result<()> {
        self.dxbc(shader).map(drop)
    }

    /// The same, and gives the bytecode.
    pub fn dxbc(&self, shader: &Shader) -> Result<Vec<u8>> {
        if !self.can_run() {
            return run_program(&self.program, shader).map_err(|error| Error::failed(TOOL, error))?;
        }
        let bytecode = self.ask_host(shader, None)?.pop();
        bytecode.ok_or_else(|| Error::failed(TOOL, "its host is of an earlier release; build it again"))
    }

    /// Compiles the shader, runs it on Direct3D 12 and returns the final bytes of each resource.
    pub fn run(&self, shader: &Shader, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        self.ask_host(shader, Some(launch))
    }

    fn ask_host(&self, shader: &Shader, launch: Option<&Launch>) -> Result<Vec<Vec<u8>>> {
        let request = host::request(shader, launch)?;
        let mut host = self.take_host()?;
        // A host that broke is dropped here, so the next shader gets a new one.
        let reply = host.ask(&request).map_err(|_| Error::failed(TOOL, "it crashed or timed out on this shader"))?;
        self.idle_hosts()?.push(host);
        reply.into_result(launch)
    }

    /// An idle host, or a new one if all are busy.
    fn take_host(&self) -> Result<Host> {
        if let Some(host) = self.idle_hosts()?.pop() {
            return Ok(host);
        }
        let started = Host::start(&self.program).map_err(|error| Error::failed(TOOL, error))?;
        started.ok_or_else(|| Error::failed(TOOL, "its host did not start"))
    }

    fn idle_hosts(&self) -> Result<MutexGuard<'_, Vec<Host>>> {
        let hosts = self.idle_hosts.as_ref().ok_or_else(|| {
            let program = self.program.display();
            Error::Missing(format!(
                "{program} compiles shaders but cannot run them. Build `src/tools/device/fxc/host.cpp` from Sylvite's \
                 source, and set SYLVITE_FXC to the result"
            ))
        })?;
        Ok(hosts.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The outer result is whether the program ran; the inner one is what it made of the shader.
fn run_program(program: &Path, shader: &Shader) -> io::Result<Result<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("kernel.hlsl"), shader.source)?;
    // FXC takes a leading slash for an option, so its files are named from inside their folder.
    let program = if program.components().count() > 1 { std::path::absolute(program)? } else { program.to_owned() };
    let mut command = Command::new(program);
    command.current_dir(&folder).args(["/nologo", "/T", "cs_5_1", "/E", shader.entry, "/Fo", "kernel.dxbc"]);
    for (name, value) in &shader.defines {
        command.arg("/D").arg(format!("{name}={value}"));
    }
    let output = command.arg("kernel.hlsl").output()?;
    let messages = printed(&output);
    Ok(if output.status.success() {
        Ok(fs::read(folder.path().join("kernel.dxbc"))?)
    } else if messages.contains("error X") {
        Err(Error::Refused { tool: TOOL, messages })
    } else {
        Err(Error::failed(TOOL, format!("{}\n{messages}", output.status)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_fxc_says_how_to_get_one() {
        let Err(Error::Missing(text)) = Fxc::find(Some(Path::new("no/such/fxc"))) else { panic!("it was found") };
        assert!(text.contains("no/such/fxc") && text.contains("Windows SDK"), "{text}");
    }
}
