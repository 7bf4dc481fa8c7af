//! What Direct3D 12 and Halide's runtime cannot launch. Neither checks, so it is refused here.

use sylvite_ir::{Error, GridLoop, Kernel, Memory, Param, Result, Scalar, Size, Space};
use sylvite_passes::{Bindings, MAX_SHARED_BYTES, Options};

const MAX_THREADS: u64 = 1024;
const MAX_THREADS_Z: u32 = 64;
const MAX_BLOCKS: u32 = 65_535;
/// The size of the runtime's table of writable views.
const MAX_BUFFERS: usize = 16;
const MAX_CONSTANT_BYTES: usize = 64 << 10;
/// The runtime's cache key is under 255 characters, and also holds the thread counts and the shared size.
const MAX_ENTRY_LENGTH: usize = 220;
/// FXC gives each element of a private array one of its registers.
const MAX_PRIVATE_ELEMENTS: u64 = 4096;

/// Checks the grid and the arguments.
pub fn check_signature(kernel: &Kernel, options: &Options) -> Result<()> {
    check_grid(kernel)?;
    let under_halide = options.bindings == Bindings::Halide;
    if under_halide && kernel.name.len() > MAX_ENTRY_LENGTH {
        let message =
            format!("this kernel's name is longer than the {MAX_ENTRY_LENGTH} characters that the runtime takes");
        return Err(Error::new(message).with_help("shorten the names of the Func and its Vars").at(kernel.span));
    }
    let mut buffers = kernel.memories().filter(|(_, memory)| memory.space.is_argument());
    if let Some((_, extra)) = buffers.nth(MAX_BUFFERS).filter(|_| under_halide) {
        let message = format!("`{}` is a 17th buffer, and Halide's runtime binds {MAX_BUFFERS}", extra.name);
        return Err(Error::new(message)
            .with_help("split the kernel with compute_root, or merge buffers")
            .at(extra.span));
    }
    if kernel.params.len() * 8 > MAX_CONSTANT_BYTES {
        return Err(Error::new("this kernel has too many arguments")
            .with_help("pass them in a buffer")
            .at(kernel.span));
    }
    for &param in &kernel.params {
        let (kind, ty, span) = match param {
            Param::Memory(id) => ("buffer", kernel[id].host, kernel[id].span),
            Param::Uniform(id) => ("scalar", kernel[id].host, kernel[id].span),
        };
        if ty.bits() == 64 && options.uses_fxc() {
            let name = kernel.param_name(param);
            return Err(Error::new(format!(
                "`{name}` is a 64-bit {kind} ({ty}), which Halide 21's runtime cannot pass"
            ))
            .with_help("pass 32-bit values and widen them in the kernel, or use Halide's main branch with hlsl_sm60")
            .at(span));
        }
    }
    Ok(())
}

fn check_grid(kernel: &Kernel) -> Result<()> {
    let refuse = |each: &GridLoop, message: String, help: &str| Err(Error::new(message).with_help(help).at(each.span));
    let mut total = 1u64;
    for (each, limit) in kernel.grid.threads.iter().zip([MAX_THREADS as u32, MAX_THREADS as u32, MAX_THREADS_Z]) {
        let count = each.fixed().unwrap_or(1);
        total *= u64::from(count);
        if !(1..=limit).contains(&count) {
            let message =
                format!("`{}` has {count} threads, and Direct3D 12 allows 1 to {limit} on this axis", each.name);
            return refuse(each, message, "use a smaller tile");
        }
        if total > MAX_THREADS {
            let message = format!("a block has {total} threads or more, and Direct3D 12 allows {MAX_THREADS}");
            return refuse(each, message, "use a smaller tile");
        }
    }
    match kernel.grid.blocks.iter().find(|each| each.fixed() > Some(MAX_BLOCKS)) {
        Some(each) => {
            let message =
                format!("`{}` has more than the {MAX_BLOCKS} blocks that Direct3D 12 allows on an axis", each.name);
            refuse(each, message, "use a larger tile, or split the loop over two block dimensions")
        }
        None => Ok(()),
    }
}

/// The bytes that a lowered allocation takes, if that is a constant. HLSL's `bool` is a word.
pub fn allocated_bytes(memory: &Memory) -> Option<u64> {
    memory.fixed_bytes().map(|bytes| if memory.element == Scalar::Bool { 4 * bytes } else { bytes })
}

/// Checks the allocations, as lowering has laid them out.
pub fn check_memory(lowered: &Kernel, options: &Options) -> Result<()> {
    let (mut shared, mut private) = (0, 0);
    for (_, memory) in lowered.memories() {
        match (memory.space, memory.size) {
            (Space::Shared, _) => shared += allocated_bytes(memory).unwrap_or(0),
            (Space::Private, Size::Fixed(length)) if options.uses_fxc() => private += u64::from(length),
            _ => {}
        }
        let (excess, help) = if shared > MAX_SHARED_BYTES {
            (
                format!("shared memory to {shared} bytes, and Direct3D 12 allows {MAX_SHARED_BYTES}"),
                "use a smaller tile",
            )
        } else if private >= MAX_PRIVATE_ELEMENTS {
            (
                format!("private arrays to {private} words, and FXC has {MAX_PRIVATE_ELEMENTS} registers"),
                "compute it further in",
            )
        } else {
            continue;
        };
        return Err(Error::new(format!("`{}` brings {excess}", memory.name))
            .with_help(format!("{help}, or store the Func in MemoryType::Heap"))
            .at(memory.span));
    }
    Ok(())
}
