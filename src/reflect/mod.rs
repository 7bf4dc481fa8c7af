//! What a host needs to dispatch each kernel. `--reflect` writes this as JSON.

mod formula;
mod pipeline;
mod views;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use sylvite_ir::{Extent, GridLoop, Kernel, Memory, Param, Size, Space, Uniform};
use sylvite_passes::Options;

use crate::runtime_limits::allocated_bytes;
pub use formula::Formula;
pub(crate) use formula::scalar_named;
pub use pipeline::{BufferArgument, HostStep, LaunchInfo, PipelineInfo};
pub use views::View;

/// The version of the JSON for kernels alone.
pub const FORMAT_VERSION: u32 = 1;

/// The version of the JSON that also describes the pipeline. [`Reflection`] reads both.
pub const PIPELINE_FORMAT_VERSION: u32 = 2;

/// The interface of a module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reflection {
    /// [`FORMAT_VERSION`], or [`PIPELINE_FORMAT_VERSION`] if there is a `pipeline`.
    pub version: u32,
    /// The profile to compile for, such as `cs_5_1`. From `cs_6_2`, pass DXC `-enable-16bit-types`.
    pub profile: String,
    /// The entries, in the order of the input.
    pub kernels: Vec<KernelInfo>,
    /// How to run the kernels as a whole pipeline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<PipelineInfo>,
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
    /// The buffer for private arrays that do not fit in registers, if the kernel needs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scratch: Option<ScratchInfo>,
}

/// A buffer that the host allocates for one launch, and neither fills nor reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScratchInfo {
    /// The register of its view, which is typed, writable and of format `R32_UINT`.
    pub register: String,
    /// How many elements it needs for each thread of the launch. A block that is too large for one group counts as 1,024.
    pub words_per_thread: u64,
    /// Where in `b0` the host puts the launch's block counts on x and on y, in four bytes each.
    pub block_counts_offset: u32,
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
        let profile = format!("cs_{}_{}", model / 10, model % 10);
        Reflection { version: FORMAT_VERSION, profile, kernels, pipeline: None }
    }

    /// The same, with the description that [`import_pipeline`](crate::halide::import_pipeline) gave for these kernels.
    #[must_use]
    pub fn with_pipeline(self, pipeline: PipelineInfo) -> Reflection {
        Reflection { version: PIPELINE_FORMAT_VERSION, pipeline: Some(pipeline), ..self }
    }
}

impl KernelInfo {
    pub(crate) fn of(lowered: &Kernel, options: &Options) -> KernelInfo {
        let memories = lowered.memories().map(|(_, memory)| memory);
        let shared: Vec<&Memory> = memories.filter(|memory| memory.space == Space::Shared).collect();
        let dynamic = shared.iter().find(|memory| matches!(memory.size, Size::Dynamic(_)));
        let constants = constants(lowered);
        let buffers = buffers(lowered, options);
        let argument_bytes = constants.last().map_or(0, |last| last.offset + last.bytes);
        let scratch = scratch(lowered, &buffers, argument_bytes);
        KernelInfo {
            entry: lowered.name.clone(),
            threads: lowered.grid.threads.each_ref().map(GridLoop::fixed),
            thread_formulas: lowered.grid.threads.each_ref().map(formula),
            block_formulas: lowered.grid.blocks.each_ref().map(formula),
            shared_bytes: shared.iter().map(|memory| allocated_bytes(memory)).sum(),
            shared_words_formula: dynamic.map(|memory| lowered.length_formula(memory)),
            buffers,
            constants,
            constant_bytes: argument_bytes + if scratch.is_some() { 8 } else { 0 },
            scratch,
        }
    }
}

/// The scratch buffer and the block counts come after the arguments.
fn scratch(kernel: &Kernel, buffers: &[BufferInfo], argument_bytes: u32) -> Option<ScratchInfo> {
    let arrays = kernel.memories().filter(|(_, memory)| memory.in_scratch);
    let bytes_per_thread = arrays.filter_map(|(_, memory)| memory.fixed_bytes()).reduce(|sum, bytes| sum + bytes)?;
    let writable_views = buffers.iter().filter(|buffer| buffer.register.starts_with('u')).count();
    Some(ScratchInfo {
        register: format!("u{writable_views}"),
        words_per_thread: (bytes_per_thread / 4).max(1),
        block_counts_offset: argument_bytes,
    })
}

fn formula(grid_loop: &GridLoop) -> String {
    match &grid_loop.extent {
        Extent::Launch(formula) => formula.clone(),
        _ => grid_loop.fixed().unwrap_or(1).to_string(),
    }
}

/// The scalars lie in argument order, each aligned to its size.
fn constants(kernel: &Kernel) -> Vec<ConstantInfo> {
    let (mut constants, mut end) = (Vec::new(), 0u32);
    for (argument, &param) in kernel.params.iter().enumerate() {
        let Param::Uniform(id) = param else { continue };
        let Uniform { name, host, .. } = &kernel[id];
        let bytes = host.bytes().max(4);
        let offset = end.next_multiple_of(bytes);
        end = offset + bytes;
        constants.push(ConstantInfo { name: name.clone(), argument, ty: host.to_string(), offset, bytes });
    }
    constants
}

/// The registers of each class are given out in argument order. `b0` holds the scalars.
fn buffers(kernel: &Kernel, options: &Options) -> Vec<BufferInfo> {
    let (read, written) = (kernel.read_memories(), kernel.written_memories());
    let mut next_registers = FxHashMap::from_iter([('b', 1)]);
    let mut buffers = Vec::new();
    for (argument, &param) in kernel.params.iter().enumerate() {
        let Param::Memory(id) = param else { continue };
        let memory = &kernel[id];
        let view = View::of(memory, options);
        let class = view.register_class(memory, written.contains(&id), options);
        let number = next_registers.entry(class).or_insert(0);
        buffers.push(BufferInfo {
            name: memory.name.clone(),
            argument,
            register: format!("{class}{number}"),
            view,
            format: view.format(memory).into(),
            ty: memory.host.to_string(),
            dimensions: memory.space.dimensions(),
            read: read.contains(&id),
            write: written.contains(&id),
        });
        *number += 1;
    }
    buffers
}
