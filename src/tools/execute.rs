//! Running a compiled kernel on a real device, with the interpreter's inputs and outputs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use sylvite_ir::interp::{self, Dispatch};
use sylvite_ir::limits::{MAX_THREADS, MAX_THREADS_Z};
use sylvite_ir::{Const, Kernel, Memory, Scalar, Size, Space};
use sylvite_passes::Bindings;

use crate::reflect::{BufferInfo, KernelInfo, ScratchInfo, View};
use crate::tools::device::{self, Dxc, Format, Fxc, Launch, Register, Resource, Shader, Vulkan};
use crate::{Compiler, Module};

/// Older DXC has no SPIR-V for these functions. The macros differ from them only in the payload of a NaN.
pub const HALF_BITS: [(&str, &str); 3] = [
    ("asfloat16(x)", "float16_t(f16tof32(uint(uint16_t(x))))"),
    ("asuint16(x)", "uint16_t(f32tof16(float(x)))"),
    ("asint16(x)", "int16_t(f32tof16(float(x)))"),
];

/// Direct3D's limit on a typed view.
const MAX_TYPED_ELEMENTS: u32 = 1 << 27;

/// A shader compiler and something that runs its output.
#[derive(Clone, Copy)]
pub enum Backend<'t> {
    Vulkan(&'t Dxc, &'t Vulkan),
    Direct3d(&'t Fxc),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Compile(#[from] sylvite_ir::Error),
    #[error(transparent)]
    Device(#[from] device::Error),
}

/// A kernel compiled for one dispatch.
pub struct Prepared {
    pub module: Module,
    threads: [u32; 3],
    shared_bytes: u32,
}

impl Prepared {
    pub fn new(compiler: &Compiler, kernel: &Kernel, dispatch: &Dispatch) -> Result<Prepared, Error> {
        crate::runtime_limits::check_signature(kernel, &compiler.options)?;
        let lowered = compiler.lower(std::slice::from_ref(kernel), &|_, _| Ok(()))?;
        let module = compiler.print(&lowered)?;
        let shared_bytes = dynamic_shared_bytes(&lowered[0], dispatch)?;
        Ok(Prepared { module, threads: dispatch.threads, shared_bytes })
    }

    /// The source, with the macros that Halide's runtime would define.
    pub fn shader(&self) -> Shader<'_> {
        Shader::new(&self.module.hlsl, &self.module.reflection.kernels[0].entry)
            .with_runtime_macros(self.threads, self.shared_bytes)
    }

    /// The kernel, ready to run on Vulkan.
    #[cfg(feature = "cli")]
    pub fn vulkan_job(&self, dxc: &Dxc, dispatch: &Dispatch) -> Result<device::VulkanJob, Error> {
        let info = &self.module.reflection.kernels[0];
        let spirv = spirv(dxc, self.shader(), &self.module)?;
        Ok(device::VulkanJob { spirv, entry: info.entry.clone(), launch: launch(info, dispatch)? })
    }

    /// The profile and flags for DXC.
    pub fn dxc_settings(&self) -> (&str, &'static [&'static str]) {
        dxc_settings(&self.module)
    }
}

fn spirv(dxc: &Dxc, mut shader: Shader, module: &Module) -> device::Result<Vec<u32>> {
    shader.defines.extend(HALF_BITS.map(|(name, value)| (name.into(), value.into())));
    let (profile, flags) = dxc_settings(module);
    dxc.spirv(&shader, profile, flags)
}

fn dxc_settings(module: &Module) -> (&str, &'static [&'static str]) {
    let profile = module.reflection.profile.as_str().max("cs_6_0");
    (profile, if profile >= "cs_6_2" { &["-enable-16bit-types"] } else { &[] })
}

/// Compiles and runs a kernel, leaving its results in the dispatch's buffers.
pub fn run(compiler: &Compiler, kernel: &Kernel, dispatch: &mut Dispatch, backend: Backend) -> Result<(), Error> {
    let compiler = backend.adapt(compiler, std::slice::from_ref(kernel))?;
    let prepared = Prepared::new(&compiler, kernel, dispatch)?;
    Runner::new(&prepared.module, backend).run(0, dispatch, prepared.shared_bytes)
}

impl Backend<'_> {
    /// A compiler whose output for these kernels can run here.
    pub fn adapt(self, compiler: &Compiler, kernels: &[Kernel]) -> Result<Compiler, Error> {
        if let Backend::Vulkan(..) = self { adapt_to_vulkan(compiler, kernels) } else { Ok(compiler.clone()) }
    }
}

/// SPIR-V has no exchange on a typed float view.
pub fn adapt_to_vulkan(compiler: &Compiler, kernels: &[Kernel]) -> Result<Compiler, Error> {
    let mut compiler = compiler.clone();
    for memory in kernels.iter().flat_map(float_atomics) {
        if memory.space != Space::Buffer {
            let why = format!("`{}` needs atomics on a float texture, which DXC's SPIR-V lacks", memory.name);
            return Err(device::Error::BadLaunch(why).into());
        }
        compiler.options.bindings = Bindings::Native;
    }
    Ok(compiler)
}

/// Runs the kernels of a module, from its HLSL and its reflection alone.
pub struct Runner<'r> {
    module: &'r Module,
    backend: Backend<'r>,
    /// By the kernel's position, its thread counts and its shared bytes.
    spirv: HashMap<(usize, [u32; 3], u32), Vec<u32>>,
}

impl<'r> Runner<'r> {
    pub fn new(module: &'r Module, backend: Backend<'r>) -> Runner<'r> {
        Runner { module, backend, spirv: HashMap::new() }
    }

    /// Runs the kernel at `position`, leaving its results in the dispatch's buffers.
    pub fn run(&mut self, position: usize, dispatch: &mut Dispatch, shared_bytes: u32) -> Result<(), Error> {
        let info = &self.module.reflection.kernels[position];
        let launch = launch(info, dispatch)?;
        let shader = Shader::new(&self.module.hlsl, &info.entry).with_runtime_macros(dispatch.threads, shared_bytes);
        let contents = match self.backend {
            Backend::Vulkan(dxc, vulkan) => {
                let spirv = match self.spirv.entry((position, dispatch.threads, shared_bytes)) {
                    Entry::Occupied(compiled) => compiled.into_mut(),
                    Entry::Vacant(place) => place.insert(spirv(dxc, shader.clone(), self.module)?),
                };
                vulkan.run(spirv, shader.entry, &launch)?
            }
            Backend::Direct3d(fxc) => fxc.run(&shader, &launch)?,
        };
        for (buffer, bytes) in info.buffers.iter().zip(contents) {
            dispatch.buffers.entry(buffer.name.clone()).or_default().bytes = bytes;
        }
        Ok(())
    }
}

/// A dispatch in Direct3D's terms. Its first resources are the kernel's buffers, in the order of the reflection.
pub fn launch(info: &KernelInfo, dispatch: &Dispatch) -> Result<Launch, Error> {
    let mut resources: Vec<Resource> =
        info.buffers.iter().map(|buffer| resource(buffer, &dispatch.buffers[&buffer.name])).collect();
    if let Some(scratch) = &info.scratch {
        resources.push(scratch_resource(scratch, dispatch)?);
    }
    Ok(Launch { groups: dispatch.blocks, constants: constant_buffer(info, dispatch), resources })
}

/// The room that a lowered kernel needs for the shared arrays whose sizes depend on its arguments.
fn dynamic_shared_bytes(lowered: &Kernel, dispatch: &Dispatch) -> Result<u32, Error> {
    let lengths = interp::allocation_lengths(lowered, dispatch)?;
    let mut bytes: u32 = 0;
    for (id, memory) in lowered.memories() {
        if matches!(memory.size, Size::Dynamic(_)) {
            bytes = bytes.saturating_add(lengths[&id].saturating_mul(4));
        }
    }
    if u64::from(bytes) > sylvite_passes::MAX_SHARED_BYTES {
        return Err(device::Error::BadLaunch(format!("these scalars need {bytes} bytes of shared memory")).into());
    }
    Ok(bytes)
}

/// The scalar arguments, laid out as the reflection says.
fn constant_buffer(info: &KernelInfo, dispatch: &Dispatch) -> Vec<u8> {
    let mut bytes = Vec::new();
    for constant in &info.constants {
        let value = dispatch.scalars[&constant.name];
        let extended = if value.ty().is_float() { value } else { Const::int(Scalar::I64, value.as_int()) };
        bytes.resize(constant.offset as usize, 0);
        bytes.extend(extended.bytes().take(constant.bytes as usize));
    }
    if let Some(scratch) = &info.scratch {
        bytes.resize(scratch.block_counts_offset as usize, 0);
        bytes.extend(dispatch.blocks[..2].iter().flat_map(|count| count.to_le_bytes()));
    }
    bytes
}

fn scratch_resource(scratch: &ScratchInfo, dispatch: &Dispatch) -> Result<Resource, Error> {
    let product = |counts: [u32; 3]| counts.into_iter().map(u128::from).product::<u128>();
    // A block that is too large runs on a group of up to 1,024 threads.
    let fits = product(dispatch.threads) <= MAX_THREADS.into() && dispatch.threads[2] <= MAX_THREADS_Z;
    let group = if fits { product(dispatch.threads) } else { MAX_THREADS.into() };
    let thread_count = group.saturating_mul(product(dispatch.blocks));
    let words = thread_count.saturating_mul(scratch.words_per_thread.into());
    if words > MAX_TYPED_ELEMENTS.into() {
        let why = format!("its private arrays need {words} words of scratch, and a buffer holds {MAX_TYPED_ELEMENTS}");
        return Err(device::Error::BadLaunch(why).into());
    }
    let bytes = vec![0; 4 * words.max(1) as usize];
    Ok(Resource { register: register(&scratch.register), view: device::View::Typed(Format::R32Uint), bytes })
}

/// The float arguments that a kernel changes atomically.
fn float_atomics(kernel: &Kernel) -> impl Iterator<Item = &Memory> {
    let updated = kernel.stmts().filter_map(|(_, stmt)| stmt.updates()).map(|id| &kernel[id]);
    updated.filter(|memory| memory.space.is_argument() && memory.element.is_float())
}

fn register(name: &str) -> Register {
    let number = name[1..].parse().unwrap_or(Register::COUNT);
    match &name[..1] {
        "b" => Register::B(number),
        "t" => Register::T(number),
        _ => Register::U(number),
    }
}

fn resource(info: &BufferInfo, buffer: &interp::Buffer) -> Resource {
    let format = serde_json::from_value(info.format.as_str().into()).unwrap_or(Format::R32Uint);
    let extents = (0..info.dimensions).map(|axis| buffer.shape.get(axis).copied().unwrap_or(1)).collect();
    let view = match info.view {
        View::Typed => device::View::Typed(format),
        View::Texture => device::View::Texture { format, extents },
        View::Structured => device::View::Structured { stride: 4 },
        View::Raw => device::View::Raw,
        View::Constant => device::View::Constant,
    };
    Resource { register: register(&info.register), view, bytes: buffer.bytes.clone() }
}
