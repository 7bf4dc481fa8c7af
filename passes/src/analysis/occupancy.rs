//! A model of the machine: how many threads a core holds at once.
//!
//! A core hides the latency of one thread's loads by running others meanwhile. So whatever a pass spends of the core's
//! shared memory or registers, it pays for in threads.

use sylvite_ir::{Axis, Kernel, Space};

use crate::Tuning;

/// Threads are given their resources this many at a time.
const WARP: u64 = 32;

/// How many threads a block really has, unless the host chooses.
pub fn threads_in_block(kernel: &Kernel) -> Option<u32> {
    Axis::ALL.into_iter().try_fold(1u32, |count, axis| count.checked_mul(kernel.grid.group_extent(axis)?))
}

/// The words of shared memory that a block has, unless the host chooses. A narrow element takes a whole word.
pub fn shared_words(kernel: &Kernel) -> Option<u64> {
    let arrays = kernel.memories().filter(|(_, memory)| memory.space == Space::Shared);
    arrays.map(|(_, array)| Some(array.fixed_bytes()? / u64::from(array.element.bytes().min(4)))).sum()
}

/// What a block needs of a core.
///
/// ```
/// use sylvite_passes::Tuning;
/// use sylvite_passes::analysis::BlockResources;
///
/// let tuning = Tuning::default();
/// let block = BlockResources::new(256);
/// assert_eq!(block.occupancy(&tuning), 1.0);
/// assert_eq!(block.with_shared_words(8192).occupancy(&tuning), 0.5);
/// assert_eq!(block.with_registers(128).occupancy(&tuning), 0.25);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockResources {
    threads: u64,
    shared_words: u64,
    registers_per_thread: u64,
}

impl BlockResources {
    /// A block that needs nothing but its threads.
    pub fn new(threads: u32) -> BlockResources {
        BlockResources { threads: threads.into(), shared_words: 0, registers_per_thread: 0 }
    }

    /// The same block, with this much more shared memory.
    #[must_use]
    pub fn with_shared_words(self, words: u64) -> BlockResources {
        BlockResources { shared_words: self.shared_words + words, ..self }
    }

    /// The same block, with this many more registers in each thread.
    #[must_use]
    pub fn with_registers(self, registers: u64) -> BlockResources {
        BlockResources { registers_per_thread: self.registers_per_thread + registers, ..self }
    }

    /// The share of a core's threads that such blocks fill, by the `machine` settings. One block always fits.
    pub fn occupancy(self, tuning: &Tuning) -> f64 {
        let threads = self.threads.max(1).next_multiple_of(WARP);
        let limits = [
            (tuning.machine_blocks(), 1),
            (tuning.machine_threads(), threads),
            (tuning.machine_shared_words(), self.shared_words),
            (tuning.machine_registers(), threads * self.registers_per_thread),
        ];
        let blocks =
            limits.into_iter().filter_map(|(available, needed)| u64::from(available).checked_div(needed)).min();
        (blocks.unwrap_or(1).max(1) * threads) as f64 / f64::from(tuning.machine_threads())
    }
}
