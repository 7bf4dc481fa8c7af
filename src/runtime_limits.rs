//! What Direct3D 12 and Halide's runtime cannot launch. Neither checks, so it is refused here.

use sylvite_ir::limits::{MAX_BLOCKS, MAX_THREADS, MAX_THREADS_Z};
use sylvite_ir::{Error, Kernel, Memory, Param, Result, Scalar, Size, Space};
use sylvite_passes::{Bindings, Capability, MAX_SHARED_BYTES, Options};

/// The size of the runtime's table of writable views.
const MAX_BUFFERS: usize = 16;
const MAX_CONSTANT_BYTES: usize = 64 << 10;
/// The runtime's cache key is under 255 characters, and also holds the thread counts and the shared size.
const MAX_ENTRY_LENGTH: usize = 220;
/// FXC gives each element of a private array one of its registers.
const MAX_PRIVATE_ELEMENTS: u64 = 4096;

/// Checks what no pass can mend: the block counts, the name and the arguments.
pub fn check_signature(kernel: &Kernel, options: &Options) -> Result<()> {
    check_grid(kernel)?;
    if options.bindings == Bindings::Halide {
        check_halides_limits(kernel)?;
    }
    if kernel.params.len() * 8 > MAX_CONSTANT_BYTES {
        let error = Error::new("this kernel has too many arguments");
        return Err(error.with_help("pass them in a buffer").at(kernel.span));
    }
    for &param in &kernel.params {
        let (kind, ty, span) = match param {
            // A host that follows the reflection binds the elements as pairs of words.
            Param::Memory(_) if options.bindings == Bindings::Native => continue,
            Param::Memory(id) => ("buffer", kernel[id].host, kernel[id].span),
            Param::Uniform(id) => ("scalar", kernel[id].host, kernel[id].span),
        };
        if ty.bits() == 64 && !options.target().has(Capability::WideArguments) {
            let name = kernel.param_name(param);
            let message = format!("`{name}` is a 64-bit {kind} ({ty}), which Halide 21's runtime cannot pass");
            let help = "pass 32-bit values and widen them in the kernel, or use Halide's main branch with hlsl_sm60";
            return Err(Error::new(message).with_help(help).at(span));
        }
    }
    Ok(())
}

fn check_grid(kernel: &Kernel) -> Result<()> {
    if let Some(empty) = kernel.grid.threads.iter().find(|thread_loop| thread_loop.fixed() == Some(0)) {
        let message = format!("`{}` has 0 threads, and Direct3D 12 needs at least 1 on each axis", empty.name);
        return Err(Error::new(message).with_help("use a larger tile").at(empty.span));
    }
    if let Some(long) = kernel.grid.blocks.iter().find(|block_loop| block_loop.fixed() > Some(MAX_BLOCKS)) {
        let message =
            format!("`{}` has more than the {MAX_BLOCKS} blocks that Direct3D 12 allows on an axis", long.name);
        let help = "use a larger tile, or split the loop over two block dimensions";
        return Err(Error::new(message).with_help(help).at(long.span));
    }
    Ok(())
}

fn check_halides_limits(kernel: &Kernel) -> Result<()> {
    if kernel.name.len() > MAX_ENTRY_LENGTH {
        let message =
            format!("this kernel's name is longer than the {MAX_ENTRY_LENGTH} characters that the runtime takes");
        return Err(Error::new(message).with_help("shorten the names of the Func and its Vars").at(kernel.span));
    }
    let memories = || kernel.memories().map(|(_, memory)| memory);
    let scratch_array = memories().find(|memory| memory.in_scratch);
    let mut bound = memories().filter(|memory| memory.space.is_argument()).chain(scratch_array);
    if let Some(extra) = bound.nth(MAX_BUFFERS) {
        let verb = if extra.in_scratch { "does not fit in registers, and needs" } else { "is" };
        let message = format!("`{}` {verb} a 17th buffer, and Halide's runtime binds {MAX_BUFFERS}", extra.name);
        return Err(Error::new(message)
            .with_help("split the kernel with compute_root, or merge buffers")
            .at(extra.span));
    }
    Ok(())
}

/// The bytes that a lowered allocation takes, if that is a constant. HLSL's `bool` is a word.
pub fn allocated_bytes(memory: &Memory) -> Option<u64> {
    memory.fixed_bytes().map(|bytes| if memory.element == Scalar::Bool { 4 * bytes } else { bytes })
}

/// Checks the group and the allocations, as lowering has left them.
pub fn check_lowered(lowered: &Kernel, options: &Options) -> Result<()> {
    if lowered.grid.never_fits() && lowered.grid.fallback_group.is_none() {
        let message =
            format!("this block is larger than Direct3D 12 allows: {MAX_THREADS} threads, {MAX_THREADS_Z} on z");
        return Err(Error::new(message).with_help("run `fold-threads`, or use a smaller tile").at(lowered.span));
    }
    if options.bindings == Bindings::Halide {
        check_halides_limits(lowered)?;
    }
    check_shared_memory(lowered)?;
    if !options.target().has(Capability::LargePrivateArrays) {
        check_registers(lowered)?;
    }
    Ok(())
}

fn check_shared_memory(lowered: &Kernel) -> Result<()> {
    let mut bytes = 0;
    for (_, memory) in lowered.memories().filter(|(_, memory)| memory.space == Space::Shared) {
        bytes += allocated_bytes(memory).unwrap_or(0);
        if bytes > MAX_SHARED_BYTES {
            let name = &memory.name;
            let message =
                format!("`{name}` brings shared memory to {bytes} bytes, and Direct3D 12 allows {MAX_SHARED_BYTES}");
            let help = "use a smaller tile, or store the Func in MemoryType::Heap";
            return Err(Error::new(message).with_help(help).at(memory.span));
        }
    }
    Ok(())
}

fn check_registers(lowered: &Kernel) -> Result<()> {
    let mut words = 0;
    for (_, memory) in lowered.memories().filter(|(_, memory)| memory.space == Space::Private && !memory.in_scratch) {
        if let Size::Fixed(length) = memory.size {
            words += u64::from(length);
        }
        if words >= MAX_PRIVATE_ELEMENTS {
            let name = &memory.name;
            let message = format!(
                "`{name}` brings private arrays to {words} words, and FXC has {MAX_PRIVATE_ELEMENTS} registers"
            );
            let help = "store the Func in MemoryType::Heap, or let `spill-arrays` run; from Python that needs \
                        `--bindings native` or `--precompile`, and from C++ the header of this release";
            return Err(Error::new(message).with_help(help).at(memory.span));
        }
    }
    Ok(())
}
