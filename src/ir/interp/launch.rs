//! Checking a launch against what the passes assume of every launch.

use super::Dispatch;
use crate::limits::MAX_BLOCKS;
use crate::{Alignment, Error, Kernel, Param};

/// The assumptions of the passes that a dispatch breaks. Compiled code may go wrong on it, though the interpreter
/// runs it. `may_alias` says whether the kernel is compiled for buffers that overlap.
pub fn check_launch(kernel: &Kernel, dispatch: &Dispatch, may_alias: bool) -> Vec<Error> {
    let mut broken = Vec::new();
    check_counts(kernel, dispatch, &mut broken);
    check_alignments(kernel, dispatch, &mut broken);
    if !may_alias {
        check_overlaps(kernel, dispatch, &mut broken);
    }
    broken
}

fn check_counts(kernel: &Kernel, dispatch: &Dispatch, broken: &mut Vec<Error>) {
    for (block_loop, count) in kernel.grid.blocks.iter().zip(dispatch.blocks) {
        if count > MAX_BLOCKS {
            let name = &block_loop.name;
            let message = format!("`{name}` has {count} blocks, and a launch may have {MAX_BLOCKS} on an axis");
            let help = "use a larger tile, or split the loop over two block dimensions";
            broken.push(Error::new(message).with_help(help).at(block_loop.span));
        }
    }
    let threads: u128 = dispatch.threads.iter().map(|&count| u128::from(count)).product();
    let limit = kernel.grid.max_requested_threads();
    if threads > limit.into() {
        let message = format!("a block has {threads} threads, and a launch may have {limit}");
        broken.push(Error::new(message).with_help("use a smaller tile").at(kernel.span));
    }
}

fn check_alignments(kernel: &Kernel, dispatch: &Dispatch, broken: &mut Vec<Error>) {
    for &param in &kernel.params {
        let Param::Uniform(id) = param else { continue };
        let uniform = &kernel[id];
        let Some(given) = dispatch.scalars.get(&uniform.name).filter(|given| given.ty().is_int()) else { continue };
        let Alignment { modulus, remainder } = uniform.alignment;
        let offset = given.as_int() - i128::from(remainder);
        // A modulus of zero promises the exact value.
        if offset.checked_rem(modulus.into()).unwrap_or(offset) != 0 {
            let (name, number) = (&uniform.name, given.as_int());
            let message = format!("`{name}` is {number}, against its promise `aligned({modulus}, {remainder})`");
            broken.push(Error::new(message).at(uniform.span));
        }
    }
}

fn check_overlaps(kernel: &Kernel, dispatch: &Dispatch, broken: &mut Vec<Error>) {
    let written = kernel.written_memories();
    let arguments: Vec<_> = kernel.memories().filter(|(_, memory)| memory.space.is_argument()).collect();
    let home_of = |name| dispatch.aliases.get(name).unwrap_or(name);
    for (position, &(id, memory)) in arguments.iter().enumerate() {
        for &(earlier_id, earlier) in &arguments[..position] {
            let overlap = home_of(&memory.name) == home_of(&earlier.name);
            if overlap && (written.contains(&id) || written.contains(&earlier_id)) {
                let message =
                    format!("`{}` and `{}` are the same buffer, and the kernel writes it", earlier.name, memory.name);
                broken.push(Error::new(message).with_help("give each its own, or pass --may-alias").at(memory.span));
            }
        }
    }
}
