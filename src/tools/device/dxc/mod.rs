//! DXC, Microsoft's compiler for Shader Model 6, as a program or as a library.

mod library;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::{Error, Result, Shader, printed, vulkan};
use library::Library;

const TOOL: &str = "DXC";
const HOW_TO_GET: &str = "Get it from https://github.com/microsoft/DirectXShaderCompiler/releases or the Vulkan SDK, \
                          then put `dxc` on PATH or set SYLVITE_DXC to the program or its library";

/// The user's DXC. Threads may share one.
pub struct Dxc {
    path: PathBuf,
    kind: Kind,
}

enum Kind {
    Program,
    Library(Library),
}

impl Dxc {
    /// Takes the first of: `explicit`, `SYLVITE_DXC`, `dxc` on `PATH`, and the library wherever the loader finds it.
    /// The first two may each name the program or the library.
    pub fn find(explicit: Option<&Path>) -> Result<Self> {
        let named = explicit.map(Path::to_owned).or_else(|| env::var_os("SYLVITE_DXC").map(PathBuf::from));
        if let Some(path) = named {
            let unusable = |why| Error::Missing(format!("cannot use {} as DXC: {why}. {HOW_TO_GET}", path.display()));
            return Self::open(&path).map_err(unusable);
        }
        for name in ["dxc".into(), libloading::library_filename("dxcompiler")] {
            if let Ok(dxc) = Self::open(Path::new(&name)) {
                return Ok(dxc);
            }
        }
        Err(Error::Missing(format!("DXC was not found. {HOW_TO_GET}")))
    }

    fn open(path: &Path) -> Result<Self, String> {
        if names_a_library(path) {
            return Library::open(path).map(|library| Self { path: path.into(), kind: Kind::Library(library) });
        }
        Command::new(path).arg("--version").output().map_err(|error| error.to_string())?;
        Ok(Self { path: path.into(), kind: Kind::Program })
    }

    #[cfg(feature = "cli")]
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the program says of itself. The library says nothing.
    #[cfg(feature = "cli")]
    pub fn version(&self) -> Option<String> {
        let output = matches!(self.kind, Kind::Program).then(|| Command::new(&self.path).arg("--version").output());
        Some(printed(&output?.ok()?).trim().into())
    }

    /// DXC's command line, less its files.
    pub fn arguments(shader: &Shader, profile: &str, flags: &[&str]) -> Vec<String> {
        let mut arguments: Vec<_> =
            ["-T", profile, "-E", shader.entry].iter().chain(flags).map(|&word| word.to_owned()).collect();
        arguments.extend(shader.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
        arguments
    }

    /// What [`Dxc::spirv`] adds to that.
    pub fn spirv_flags() -> Vec<String> {
        vulkan::dxc_flags()
    }

    /// Compiles to DXIL for a `profile` such as `cs_6_0`. The `flags` are DXC's own, such as `-HV`, `2021`.
    pub fn dxil(&self, shader: &Shader, profile: &str, flags: &[&str]) -> Result<Vec<u8>> {
        let arguments = Dxc::arguments(shader, profile, flags);
        match &self.kind {
            Kind::Library(library) => library.compile(shader.source, &arguments),
            Kind::Program => {
                run_program(&self.path, shader.source, &arguments).map_err(|error| Error::failed(TOOL, error))?
            }
        }
    }

    /// Compiles plain Direct3D HLSL to SPIR-V with the bindings and layout that [`Vulkan`](super::Vulkan) expects.
    pub fn spirv(&self, shader: &Shader, profile: &str, flags: &[&str]) -> Result<Vec<u32>> {
        let for_vulkan = Dxc::spirv_flags();
        let flags: Vec<_> = for_vulkan.iter().map(String::as_str).chain(flags.iter().copied()).collect();
        let binary = self.dxil(shader, profile, &flags)?;
        ash::util::read_spv(&mut io::Cursor::new(binary)).map_err(|error| Error::failed(TOOL, error))
    }
}

fn names_a_library(path: &Path) -> bool {
    // A version may follow the extension, as in `libdxcompiler.so.3.7`.
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split('.').skip(1).any(|part| matches!(part, "so" | "dll" | "dylib"))
}

/// The outer result is whether the program ran; the inner one is what it made of the shader.
fn run_program(program: &Path, source: &str, arguments: &[String]) -> io::Result<Result<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    let (input, binary) = (folder.path().join("kernel.hlsl"), folder.path().join("kernel.bin"));
    fs::write(&input, source)?;
    let output = Command::new(program).args(arguments).arg("-Fo").arg(&binary).arg(&input).output()?;
    Ok(match output.status.code() {
        Some(0) => Ok(fs::read(binary)?),
        Some(_) => Err(Error::Refused { tool: TOOL, messages: printed(&output) }),
        None => Err(Error::failed(TOOL, format!("{}\n{}", output.status, printed(&output)))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_dxc_says_how_to_get_one() {
        for path in ["no/such/dxc", "no/such/libdxcompiler.so.3.7"] {
            let Err(Error::Missing(text)) = Dxc::find(Some(Path::new(path))) else { panic!("{path} was found") };
            assert!(text.contains(path) && text.contains("DirectXShaderCompiler/releases"), "{text}");
        }
    }

    #[test]
    fn libraries_are_told_from_programs() {
        assert!(["a/libdxcompiler.so.3.7", "DXCompiler.DLL"].iter().all(|name| names_a_library(Path::new(name))));
        assert!(["dxc", "a.so/dxc.exe", "dxc-3.7"].iter().all(|name| !names_a_library(Path::new(name))));
    }
}
