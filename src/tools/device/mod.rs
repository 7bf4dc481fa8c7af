//! Real shader compilers and devices.
//!
//! Nothing here knows the IR. A [`Shader`] is HLSL text and a [`Launch`] is one dispatch in Direct3D's terms; there are
//! two independent ways to run the pair:
//!
//! - [`Dxc::spirv`], then [`Vulkan::run`], on any Vulkan device;
//! - [`Fxc::run`], on Direct3D 12.
//!
//! Every tool is found and loaded at run time, so building Sylvite needs none of them.

#[cfg(feature = "cli")]
pub mod direct3d;
mod dxc;
mod fxc;
mod launch;
pub mod replay;
#[cfg(test)]
mod tests;
mod vulkan;

pub use dxc::Dxc;
pub use fxc::Fxc;
#[cfg(all(windows, feature = "cli"))]
pub use fxc::library::FxcLibrary;
pub use launch::{Format, Launch, Register, Resource, View};
pub use vulkan::Vulkan;
#[cfg(feature = "cli")]
pub use vulkan::race::VulkanJob;

/// One entry point of an HLSL module.
#[derive(Clone, Debug)]
pub struct Shader<'a> {
    pub source: &'a str,
    pub entry: &'a str,
    /// Preprocessor macros, as names and values.
    pub defines: Vec<(String, String)>,
}

impl<'a> Shader<'a> {
    pub fn new(source: &'a str, entry: &'a str) -> Self {
        Self { source, entry, defines: Vec::new() }
    }

    /// Adds the macros that Halide's runtime defines whenever it compiles a kernel.
    pub fn with_runtime_macros(mut self, threads: [u32; 3], shared_bytes: u32) -> Self {
        // "TREADS" is the runtime's spelling.
        let macros = [
            ("__NUM_TREADS_X", threads[0]),
            ("__NUM_TREADS_Y", threads[1]),
            ("__NUM_TREADS_Z", threads[2]),
            ("__GROUPSHARED_SIZE_IN_BYTES", shared_bytes.max(1).next_multiple_of(16)),
        ];
        for (name, value) in macros {
            self.defines.push((name.to_owned(), value.to_string()));
        }
        self
    }
}

/// Why a shader did not compile or run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A tool is not installed. The text says how to get it.
    #[error("{0}")]
    Missing(String),
    /// The compiler worked, and refused the shader. For a fuzzer, this is a finding.
    #[error("{tool} refused the shader:\n{messages}")]
    Refused { tool: &'static str, messages: String },
    /// The tool itself broke: it crashed, hung or ran out of something.
    #[error("{tool} failed: {reason}")]
    Failed { tool: &'static str, reason: String },
    /// The launch contradicts itself, or asks for what the device lacks.
    #[error("cannot launch the kernel: {0}")]
    BadLaunch(String),
}

impl Error {
    fn failed(tool: &'static str, reason: impl ToString) -> Self {
        Self::Failed { tool, reason: reason.to_string() }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that a finished program printed.
pub fn printed(output: &std::process::Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}
