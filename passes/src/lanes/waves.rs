//! The test of whether each row of a block lies in one wave.
//!
//! A wave has 4 to 128 lanes, and Direct3D does not say which threads they are. But if every thread finds its left
//! neighbour in the wave's lane just below its own, then by induction each row fills consecutive lanes of one wave.

use sylvite_ir::{Axis, Builder, Expr, GridLoop, Kernel, Scalar, WaveOp};

use super::rows::most_threads;
use crate::transform::{block_maximum, thread_rank};
use sylvite_ir::limits::{MAX_THREADS, MAX_THREADS_Z};

const MAX_WAVE_SIZE: u32 = 128;

/// Whether some device could have the rows in its waves. A block past Direct3D's limits is not launched as it stands.
pub fn could_hold_a_row(kernel: &Kernel) -> bool {
    let counts = kernel.grid.threads.each_ref().map(GridLoop::fixed);
    let has_shape = matches!(counts, [Some(2..=MAX_WAVE_SIZE), Some(_), Some(..=MAX_THREADS_Z)]);
    has_shape && most_threads(kernel, &Axis::ALL) <= MAX_THREADS.into()
}

pub struct RowPlacement<'b> {
    /// The same for the whole block.
    pub every_row_is_in_a_wave: Expr<'b>,
    /// If so, the lane of the wave at which this thread's row starts.
    pub first_lane: Expr<'b>,
}

pub fn locate_rows(builder: &Builder) -> RowPlacement<'_> {
    let x = builder.thread_id(Axis::X);
    let rank = thread_rank(builder).named("rank");
    let wave_lane = builder.wave(WaveOp::Lane, &[]).named("wave_lane");
    let threads_below = builder.wave(WaveOp::Rank, &[]).named("threads_below");

    // A lane that has no thread must not be read. A thread that cannot be sure reads itself, and so fails the test.
    let has_lane_below = wave_lane.gt(0) & threads_below.eq(wave_lane);
    let lane_to_ask = has_lane_below.select(wave_lane - 1, wave_lane);
    let rank_below = builder.wave(WaveOp::Read, &[rank, lane_to_ask]).named("rank_below");
    let follows_neighbour = x.eq(0) | rank_below.eq(rank - 1);

    let misplaced = block_maximum(follows_neighbour.select(builder.int(Scalar::I32, 0), 1), "misplaced");
    RowPlacement {
        every_row_is_in_a_wave: misplaced.eq(0).named("rows_in_waves"),
        first_lane: (wave_lane - x).named("first_lane"),
    }
}
