//! Running a compiled kernel on a real device, with the interpreter's inputs and outputs.

use sylvite_ir::interp::{self, Dispatch};
use sylvite_ir::{Const, Kernel, Memory, Scalar, Size, Space};
use sylvite_passes::Bindings;

use crate::reflect::{BufferInfo, KernelInfo, ScratchInfo, View};
use crate::tools::device::{self, Dxc, Format, Fxc, Launch, Register, Resource, Shader, Vulkan};
use crate::{Compiler, Module};

/// Older DXC has no SPIR-V for these functions. The macros differ from them only in the payload of a NaN.
const HALF_BITS: [(&str, &str); 3] = [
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
    launch: Launch,
}

impl Prepared {
    pub fn new(compiler: &Compiler, kernel: &Kernel, dispatch: &Dispatch) -> Result<Prepared, Error> {
        crate::runtime_limits::check_signature(kernel, &compiler.options)?;
        let lowered = compiler.lower(std::slice::from_ref(kernel), &|_, _| Ok(()))?;
        let module = compiler.print(&lowered)?;
        let shared_bytes = dynamic_shared_bytes(&lowered[0], dispatch)?;

        let info = &module.reflection.kernels[0];
        let constants = constant_buffer(info, dispatch);
        let mut resources: Vec<Resource> =
            info.buffers.iter().map(|buffer| resource(buffer, &dispatch.buffers[&buffer.name])).collect();
        if let Some(scratch) = &info.scratch {
            resources.push(scratch_resource(scratch, lowered[0].grid.group_for(dispatch.threads), dispatch.blocks)?);
        }
        let launch = Launch { groups: dispatch.blocks, constants, resources };
        Ok(Prepared { module, threads: dispatch.threads, shared_bytes, launch })
    }

    /// The source, with the macros that Halide's runtime would define.
    pub fn shader(&self) -> Shader<'_> {
        Shader::new(&self.module.hlsl, &self.module.reflection.kernels[0].entry)
            .with_runtime_macros(self.threads, self.shared_bytes)
    }

    /// The profile and flags for DXC.
    pub fn dxc_settings(&self) -> (&str, &'static [&'static str]) {
        let profile = self.module.reflection.profile.as_str().max("cs_6_0");
        (profile, if profile >= "cs_6_2" { &["-enable-16bit-types"] } else { &[] })
    }
}

/// Compiles and runs a kernel, leaving its results in the dispatch's buffers.
pub fn run(compiler: &Compiler, kernel: &Kernel, dispatch: &mut Dispatch, backend: Backend) -> Result<(), Error> {
    let mut compiler = compiler.clone();
    // SPIR-V has no exchange on a typed float view.
    if let Backend::Vulkan(..) = backend {
        for memory in float_atomics(kernel) {
            if memory.space != Space::Buffer {
                let why = format!("`{}` needs atomics on a float texture, which DXC's SPIR-V lacks", memory.name);
                return Err(device::Error::BadLaunch(why).into());
            }
            compiler.options.bindings = Bindings::Native;
        }
    }
    let prepared = Prepared::new(&compiler, kernel, dispatch)?;
    let mut shader = prepared.shader();
    let contents = match backend {
        Backend::Vulkan(dxc, vulkan) => {
            shader.defines.extend(HALF_BITS.map(|(name, value)| (name.into(), value.into())));
            let (profile, flags) = prepared.dxc_settings();
            let spirv = dxc.spirv(&shader, profile, flags)?;
            vulkan.run(&spirv, shader.entry, &prepared.launch)?
        }
        Backend::Direct3d(fxc) => fxc.run(&shader, &prepared.launch)?,
    };
    for (info, bytes) in prepared.module.reflection.kernels[0].buffers.iter().zip(contents) {
        dispatch.buffers.entry(info.name.clone()).or_default().bytes = bytes;
    }
    Ok(())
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

fn scratch_resource(scratch: &ScratchInfo, group: [u32; 3], blocks: [u32; 3]) -> Result<Resource, Error> {
    let thread_count: u128 = group.into_iter().chain(blocks).map(u128::from).product();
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
