//! FXC or DXC, whichever a profile needs, and what tells one version of it from another.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;
use std::{env, io};

#[cfg(windows)]
use crate::tools::device::FxcLibrary;
use crate::tools::device::{Dxc, Error, Fxc, Result, Shader};

pub struct ShaderCompiler {
    kind: Kind,
    /// Bytes that change whenever the compiler does.
    pub version: Vec<u8>,
}

enum Kind {
    Dxc {
        dxc: Dxc,
        profile: String,
        flags: Vec<&'static str>,
    },
    /// Under Wine it takes seconds to start, so that waits for the first shader that is not in the cache.
    FxcProgram {
        path: PathBuf,
        started: OnceLock<Result<Fxc, String>>,
    },
    #[cfg(windows)]
    FxcLibrary(FxcLibrary),
}

impl ShaderCompiler {
    /// `shader_model` is times ten.
    pub fn find(shader_model: u32) -> Result<ShaderCompiler> {
        if shader_model >= 60 { Self::find_dxc(shader_model) } else { Self::find_fxc() }
    }

    fn find_dxc(shader_model: u32) -> Result<ShaderCompiler> {
        let dxc = Dxc::find(None)?;
        // Any DXIL holds the version and the commit of its compiler, and the signature of its validator.
        let version = dxc.dxil(&Shader::new("[numthreads(1, 1, 1)] void main() {}", "main"), "cs_6_0", &[])?;
        let profile = format!("cs_{}_{}", shader_model / 10, shader_model % 10);
        let flags = if shader_model >= 62 { vec!["-enable-16bit-types"] } else { Vec::new() };
        Ok(ShaderCompiler { kind: Kind::Dxc { dxc, profile, flags }, version })
    }

    /// Every release of FXC calls itself 10.1, so its version is taken to be its file's place, size and time.
    fn find_fxc() -> Result<ShaderCompiler> {
        let named = env::var_os("SYLVITE_FXC").map(PathBuf::from);
        #[cfg(windows)]
        if named.is_none() {
            let library = FxcLibrary::open()?;
            let version = file_stamp(&library.path).map_err(|error| Fxc::missing(&library.path, error))?;
            return Ok(ShaderCompiler { kind: Kind::FxcLibrary(library), version });
        }
        let name = named.unwrap_or_else(|| "fxc".into());
        let path = which::which(&name).map_err(|error| Fxc::missing(&name, error))?;
        let version = file_stamp(&path).map_err(|error| Fxc::missing(&path, error))?;
        Ok(ShaderCompiler { kind: Kind::FxcProgram { path, started: OnceLock::new() }, version })
    }

    pub fn compile(&self, shader: &Shader) -> Result<Vec<u8>> {
        match &self.kind {
            Kind::Dxc { dxc, profile, flags } => dxc.dxil(shader, profile, flags),
            Kind::FxcProgram { path, started } => {
                match started.get_or_init(|| Fxc::find(Some(path)).map_err(|error| error.to_string())) {
                    Ok(fxc) => fxc.dxbc(shader),
                    Err(message) => Err(Error::Missing(message.clone())),
                }
            }
            #[cfg(windows)]
            Kind::FxcLibrary(library) => library.dxbc(shader),
        }
    }
}

fn file_stamp(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(format!("{} {} {}", path.canonicalize()?.display(), metadata.len(), modified.as_nanos()).into_bytes())
}
