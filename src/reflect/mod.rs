//! What a host needs to dispatch each kernel. `--reflect` writes this as JSON.

mod views;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use sylvite_ir::{Extent, GridLoop, Kernel, Memory, Param, Scalar, Size, Space};
use sylvite_passes::Options;

use crate::runtime_limits::allocated_bytes;
pub use views::View;

/// The version of the JSON. Every earlier one can be read.
pub const FORMAT_VERSION: u32 = 1;

/// The interface of a module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reflection {
    /// [`FORMAT_VERSION`].
    pub version: u32,
    /// The profile to compile for, such as `cs_5_1`. From `cs_6_2`, pass DXC `-enable-16bit-types`.
    pub profile: String,
    /// The entries, in the order of the input.
    pub kernels: Vec<KernelInfo>,
}

/// The interface of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelInfo {
    /// The entry point.
    pub entry: String,
    /// Threads on x, y and z. Where one is null, define `__NUM_TREADS_X`, `_Y` or `_Z` when compiling.
    pub threads: [Option<u32>; 3],
    /// Each thread count as Halide's host code computes it, or empty if that is not known.
    pub thread_formulas: [String; 3],
    /// Each block count likewise.
    pub block_formulas: [String; 3],
    /// Bytes of shared memory. If null, define `__GROUPSHARED_SIZE_IN_BYTES` when compiling.
    pub shared_bytes: Option<u64>,
    /// In that case, a quarter of the least value for the macro, as IR text over the scalar arguments.
    pub shared_words_formula: Option<String>,
    /// The buffers and textures.
    pub buffers: Vec<BufferInfo>,
    /// The scalars, which lie in the constant buffer `b0`.
    pub constants: Vec<ConstantInfo>,
    /// The bytes of `b0` in use.
    pub constant_bytes: u32,
}

/// A buffer or texture argument.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BufferInfo {
    /// The name in the input.
    pub name: String,
    /// The position among all the kernel's arguments.
    pub argument: usize,
    /// The register, in space 0: `u0`, `t1` or `b2`.
    pub register: String,
    /// The kind of view.
    pub view: View,
    /// The `DXGI_FORMAT` of a typed view or texture, without that prefix.
    pub format: String,
    /// The element type, as in IR text.
    #[serde(rename = "type")]
    pub ty: String,
    /// How many coordinates it takes.
    pub dimensions: usize,
    /// Whether the kernel reads it.
    pub read: bool,
    /// Whether the kernel writes it.
    pub write: bool,
}

/// A scalar argument. Narrow integers are extended to four bytes, and a `bool` is 0 or 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConstantInfo {
    /// The name in the input.
    pub name: String,
    /// The position among all the kernel's arguments.
    pub argument: usize,
    /// The type, as in IR text.
    #[serde(rename = "type")]
    pub ty: String,
    /// Where it lies in `b0`.
    pub offset: u32,
    /// How many bytes it takes there.
    pub bytes: u32,
}

impl Reflection {
    pub(crate) fn new(kernels: Vec<KernelInfo>, options: &Options) -> Reflection {
        let model = if options.uses_fxc() { 51 } else { options.shader_model };
        Reflection { version: FORMAT_VERSION, profile: format!("cs_{}_{}", model / 10, model % 10), kernels }
    }
}

impl KernelInfo {
    pub(crate) fn of(lowered: &Kernel, options: &Options) -> KernelInfo {
        let formula = |each: &GridLoop| match &each.extent {
            Extent::Launch(formula) => formula.clone(),
            _ => each.fixed().unwrap_or(1).to_string(),
        };
        let shared = lowered.memories().map(|(_, memory)| memory).filter(|memory| memory.space == Space::Shared);
        let dynamic = shared.clone().find(|memory| matches!(memory.size, Size::Dynamic(_)));
        let mut info = KernelInfo {
            entry: lowered.name.clone(),
            threads: lowered.grid.threads.each_ref().map(GridLoop::fixed),
            thread_formulas: lowered.grid.threads.each_ref().map(formula),
            block_formulas: lowered.grid.blocks.each_ref().map(formula),
            shared_bytes: shared.map(allocated_bytes).sum(),
            shared_words_formula: dynamic.map(|memory| lowered.length_formula(memory)),
            buffers: Vec::new(),
            constants: Vec::new(),
            constant_bytes: 0,
        };
        info.bind_arguments(lowered, options);
        info
    }

    fn bind_arguments(&mut self, kernel: &Kernel, options: &Options) {
        let read = kernel.read_memories();
        let written = kernel.written_memories();
        let views = views::choose(kernel, options, &written);
        let mut next_register = FxHashMap::from_iter([('b', 1)]);
        for (argument, &param) in kernel.params.iter().enumerate() {
            let name = kernel.param_name(param).to_string();
            match param {
                Param::Uniform(id) => {
                    let (ty, bytes) = (kernel[id].host.to_string(), kernel[id].host.bytes().max(4));
                    let offset = self.constant_bytes.next_multiple_of(bytes);
                    self.constant_bytes = offset + bytes;
                    self.constants.push(ConstantInfo { name, argument, ty, offset, bytes });
                }
                Param::Memory(id) => {
                    let (memory, read, write) = (&kernel[id], read.contains(&id), written.contains(&id));
                    let (view, class) = views[&id];
                    let number = next_register.entry(class).or_insert(0);
                    let (register, format) = (format!("{class}{number}"), format_of(memory).into());
                    *number += 1;
                    let (ty, dimensions) = (memory.host.to_string(), memory.space.dimensions());
                    self.buffers.push(BufferInfo {
                        name,
                        argument,
                        register,
                        view,
                        format,
                        ty,
                        dimensions,
                        read,
                        write,
                    });
                }
            }
        }
    }
}

fn format_of(memory: &Memory) -> &'static str {
    match memory.host {
        Scalar::Bool | Scalar::U8 => "R8_UINT",
        Scalar::I8 => "R8_SINT",
        Scalar::U16 => "R16_UINT",
        Scalar::I16 => "R16_SINT",
        Scalar::F16 => "R16_FLOAT",
        Scalar::I32 if memory.element == Scalar::I32 => "R32_SINT",
        Scalar::F32 if memory.element == Scalar::F32 => "R32_FLOAT",
        _ => "R32_UINT",
    }
}
