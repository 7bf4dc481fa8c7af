//! What a host needs to dispatch each kernel. `--reflect` writes this as JSON.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use sylvite_ir::{Extent, GridLoop, Kernel, Memory, MemoryId, Param, Scalar, Size, Space};
use sylvite_passes::{Bindings, Options, analysis};

use crate::runtime_limits::allocated_bytes;

/// The version of the JSON. Every earlier one can be read.
pub const FORMAT_VERSION: u32 = 1;

/// What a kernel's constant buffers may hold together, and how many there are besides `b0`.
const CONSTANT_BYTES: u64 = 64 << 10;
const CONSTANT_REGISTERS: usize = 13;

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

/// How a buffer is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum View {
    /// A typed buffer view of the format.
    Typed,
    /// A texture of the format.
    Texture,
    /// A structured buffer with a stride of four bytes.
    Structured,
    /// A raw buffer, padded to whole words.
    Raw,
    /// A constant buffer that holds the elements end to end.
    Constant,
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
        let read: FxHashSet<MemoryId> = kernel.stmts().filter_map(|(_, stmt)| stmt.reads()).collect();
        let written: FxHashSet<MemoryId> = kernel.stmts().filter_map(|(_, stmt)| stmt.writes()).collect();
        // A buffer that may overlap a written one must be read through a writable view too.
        let native = options.bindings == Bindings::Native;
        let constant = if native && !options.may_alias { constant_buffers(kernel) } else { Vec::new() };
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
                    let (view, class) = match (memory.host.bits() >= 32, write || options.may_alias) {
                        _ if memory.space != Space::Buffer => (View::Texture, 'u'),
                        _ if !native => (View::Typed, 'u'),
                        _ if constant.contains(&id) => (View::Constant, 'b'),
                        (true, true) => (View::Structured, 'u'),
                        (true, false) => (View::Structured, 't'),
                        (false, true) => (View::Typed, 'u'),
                        (false, false) => (View::Raw, 't'),
                    };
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

/// The buffers of known size that a whole block reads in step, smallest first, as many as fit.
fn constant_buffers(kernel: &Kernel) -> Vec<MemoryId> {
    let varying = analysis::varying_memories(kernel);
    let buffers = kernel.memories().filter(|(id, memory)| memory.space == Space::Buffer && !varying.contains(id));
    let mut sized: Vec<_> =
        buffers.filter_map(|(id, memory)| Some((memory.fixed_bytes()?.next_multiple_of(16), id))).collect();
    sized.sort();
    let totals = sized.into_iter().scan(0, |total, (bytes, id)| {
        *total += bytes;
        (*total <= CONSTANT_BYTES).then_some(id)
    });
    totals.take(CONSTANT_REGISTERS).collect()
}
