//! Sylvite in the shape of Halide's `CodeGen_GPU_Dev`.
//!
//! ```
//! use sylvite::codegen::{D3d12CodeGen, GpuCodeGen, closure};
//!
//! let body = &sylvite::ir::parse("syl 1
//!     kernel body(scale: f32, out: buffer<f32>, unused: i32) {
//!       for x in threads.x(32)
//!       out[x] = f32(x) * scale
//!     }")?[0];
//! let arguments = closure(body);
//! assert_eq!(arguments.iter().map(|argument| &argument.name).collect::<Vec<_>>(), ["out", "scale"]);
//!
//! let mut generator = D3d12CodeGen::new(&"host-d3d12compute".parse()?);
//! generator.init_module();
//! generator.add_kernel(body, "kernel_ramp.s0", &arguments)?;
//! assert_eq!(generator.current_kernel_name(), Some("_kernel_ramp_s0"));
//! let source = generator.compile_to_src()?;
//! assert!(String::from_utf8(source)?.contains("void _kernel_ramp_s0("));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod argument;
mod queries;

pub use argument::{DeviceArgument, MemoryType, closure};
pub use queries::{is_block_uniform, is_buffer_constant, is_gpu_block_var, is_gpu_thread_var, is_gpu_var};
use sylvite_ir::{Kernel, Result};

use crate::target::Target;
use crate::{Compiler, Module};

/// A back end that gathers kernels into a module of source code for one GPU API.
pub trait GpuCodeGen {
    /// Starts an empty module.
    fn init_module(&mut self);

    /// Adds `stmt` as the kernel `name`, taking `args` in that order. They must include all that it uses.
    fn add_kernel(&mut self, stmt: &Kernel, name: &str, args: &[DeviceArgument]) -> Result<()>;

    /// The module's source, ending with a NUL as the runtime needs.
    fn compile_to_src(&self) -> Result<Vec<u8>>;

    /// The entry name of the kernel added last.
    fn current_kernel_name(&self) -> Option<&str>;

    /// Writes the module's source, for people to read.
    fn dump(&self, out: &mut dyn std::io::Write) -> std::io::Result<()>;

    /// The API's part of the runtime's function names, as in `halide_d3d12compute_run`.
    fn api_unique_name(&self) -> &'static str;

    /// A name as an entry point has it.
    fn print_gpu_name(&self, name: &str) -> String;

    /// Whether the runtime's launch function takes the arguments' types, and not just their sizes.
    fn kernel_run_takes_types(&self) -> bool;
}

/// The Direct3D 12 back end.
#[derive(Clone)]
pub struct D3d12CodeGen {
    compiler: Compiler,
    kernels: Vec<Kernel>,
}

impl D3d12CodeGen {
    /// A back end for a target, with the default options.
    pub fn new(target: &Target) -> D3d12CodeGen {
        Compiler::new(target).into()
    }

    /// The module with its reflection.
    pub fn module(&self) -> Result<Module> {
        self.compiler.compile(&self.kernels)
    }
}

impl From<Compiler> for D3d12CodeGen {
    fn from(compiler: Compiler) -> D3d12CodeGen {
        D3d12CodeGen { compiler, kernels: Vec::new() }
    }
}

impl GpuCodeGen for D3d12CodeGen {
    fn init_module(&mut self) {
        self.kernels.clear();
    }

    fn add_kernel(&mut self, stmt: &Kernel, name: &str, args: &[DeviceArgument]) -> Result<()> {
        let mut kernel = argument::bind(stmt, args)?;
        kernel.name = self.print_gpu_name(name);
        crate::runtime_limits::check_signature(&kernel, &self.compiler.options)?;
        self.kernels.push(kernel);
        Ok(())
    }

    fn compile_to_src(&self) -> Result<Vec<u8>> {
        Ok((self.module()?.hlsl + "\0").into_bytes())
    }

    fn current_kernel_name(&self) -> Option<&str> {
        self.kernels.last().map(|kernel| kernel.name.as_str())
    }

    fn dump(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        out.write_all(self.module().map_err(std::io::Error::other)?.hlsl.as_bytes())
    }

    fn api_unique_name(&self) -> &'static str {
        "d3d12compute"
    }

    fn print_gpu_name(&self, name: &str) -> String {
        crate::halide::identifier(name)
    }

    fn kernel_run_takes_types(&self) -> bool {
        true
    }
}
