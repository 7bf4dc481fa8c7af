//! The few blocks that stand for a launch which is too long to interpret whole.
//!
//! A schedule with `bound()` fixes the number of blocks, often at thousands. Blocks do not depend on one another, so some
//! can run without the rest.

use std::collections::BTreeSet;

use fastrand::Rng;
use sylvite_ir::Grid;

const FIRST_BLOCK: [u32; 3] = [0; 3];
/// A coordinate past the end of a launch stands for its last.
const LAST_BLOCK: [u32; 3] = [u32::MAX; 3];

#[derive(Clone, Copy)]
pub struct Sample {
    /// The last block, unless that leaves the kernel undefined. Buffers that fit it and the first usually fit all.
    far: [u32; 3],
    other: [u32; 3],
}

impl Sample {
    pub const MOST_BLOCKS: u64 = 3;

    /// The first block and the last.
    pub const ENDS: Sample = Sample { far: LAST_BLOCK, other: FIRST_BLOCK };

    pub fn redraw_far_block(&mut self, grid: &Grid, random: &mut Rng) {
        self.far = random_block(grid, random);
    }

    pub fn redraw_other_block(&mut self, grid: &Grid, random: &mut Rng) {
        self.other = random_block(grid, random);
    }

    /// Its blocks in a launch of this many.
    pub fn blocks(&self, counts: [u32; 3]) -> BTreeSet<[u32; 3]> {
        let clamped = |block: [u32; 3]| [0, 1, 2].map(|axis| block[axis].min(counts[axis].saturating_sub(1)));
        [FIRST_BLOCK, self.far, self.other].map(clamped).into()
    }
}

/// Half of the coordinates are 0 or 1, since a block is likeliest to race with its neighbour, and the first always runs.
fn random_block(grid: &Grid, random: &mut Rng) -> [u32; 3] {
    grid.blocks.each_ref().map(|block_loop| match block_loop.fixed() {
        Some(count) if random.bool() => random.u32(..count.max(1)),
        _ => random.u32(..2),
    })
}
