//! The layout of the scratch buffer, which holds the private arrays that are not in registers.
//!
//! Each block has a part of its own. Within that, the threads' copies of an element are adjacent, so that threads which
//! run together share cache lines.

use sylvite_ir::{Axis, Kernel, MemoryId, Place, Size};

use super::Printer;
use crate::reflect::ScratchInfo;

/// The members of the constant buffer that follow the scalar arguments.
pub const BLOCK_COUNTS: [&str; 2] = ["sylvite_blocks_x", "sylvite_blocks_y"];

/// The variables with which a thread finds its words.
pub struct ScratchNames {
    /// The index of this thread's first word.
    base: String,
    /// The distance between a thread's words.
    stride: String,
}

impl Printer<'_> {
    pub(super) fn declare_scratch(&mut self, info: &ScratchInfo) {
        let buffer = self.names.global("scratch");
        // The host code of Halide's pipelines is made from this line.
        self.line(format_args!("// scratch {} {}", self.kernel.name, info.words_per_thread));
        self.line(format_args!("RWBuffer<uint> {buffer} : register({});", info.register));
        for (id, _) in self.kernel.memories().filter(|(_, memory)| memory.in_scratch) {
            self.memory_names.insert(id, buffer.clone());
        }
        let (base, stride) = (self.names.local("scratch_base"), self.names.local("scratch_stride"));
        self.scratch = Some(ScratchNames { base, stride });
    }

    /// Finds this thread's words, from the entry point's ids and the constant buffer `args`.
    pub(super) fn locate_scratch(&mut self, info: &ScratchInfo, block: &str, thread: &str, args: &str) {
        let Some(ScratchNames { base, stride }) = &self.scratch else { return };
        let [x, y, z] = Axis::ALL.map(|axis| self.group_extent(axis));
        let [blocks_x, blocks_y] = BLOCK_COUNTS.map(|member| format!("{args}.{member}"));
        let block_rank = format!("({block}.z * {blocks_y} + {block}.y) * {blocks_x} + {block}.x");
        let thread_rank = format!("({thread}.z * {y} + {thread}.y) * {x} + {thread}.x");
        let lines = [
            format!("uint {stride} = {x} * {y} * {z};"),
            format!("uint {base} = ({block_rank}) * {}u * {stride} + {thread_rank};", info.words_per_thread),
        ];
        for line in lines {
            self.line(line);
        }
    }

    /// An element of an array in the scratch buffer.
    pub(super) fn scratch_element(&self, place: &Place) -> Option<String> {
        let array = place.memory;
        let ScratchNames { base, stride } = self.scratch.as_ref().filter(|_| self.kernel[array].in_scratch)?;
        let buffer = &self.memory_names[&array];
        let word = format!("{}u + uint({})", words_before(self.kernel, array), self.value(place.index()));
        Some(format!("{buffer}[{base} + ({word}) * {stride}]"))
    }
}

fn words_before(kernel: &Kernel, array: MemoryId) -> u64 {
    let mut words = 0;
    for (_, memory) in kernel.memories().take_while(|&(id, _)| id != array) {
        if let (true, Size::Fixed(length)) = (memory.in_scratch, memory.size) {
            words += u64::from(length);
        }
    }
    words
}
