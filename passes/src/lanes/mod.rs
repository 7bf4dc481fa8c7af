//! The lowering of arrays that belong to a row of lanes.
//!
//! A *row* is the threads of a block that differ only in x, and its threads are its *lanes*. A `lanes` array has one
//! copy for each row, whose lanes access it in lock step. Direct3D has neither such memory nor lock step, so:
//!
//! 1. `striping` deals each array's elements out to the lanes, such that every lane stores only to its own. A load is
//!    then *local*, or *remote* if another lane may own the element.
//! 2. `homes` puts each array in registers, a stripe to a lane, or else in shared memory.
//! 3. `hazards` finds where arrays in shared memory need barriers.
//! 4. `exchange` rewrites the accesses. A remote load from registers becomes a shuffle.
//! 5. [`converge`](crate::transform::converge()) takes barriers and shuffles out of branches and loops that threads disagree on, by predication.
//! 6. Where there are wave intrinsics, steps 2 to 5 run twice, with and without them. `waves` builds the test that
//!    chooses between the two versions when a block starts.
//!
//! In this kernel, lane `x` stores `held[x]`, so each stripe has one slot, and the load is remote:
//!
//! ```text
//! for x in threads.x(8)
//! lanes held: i32[8]
//! held[x] = src[x]
//! if x < 7 { out[x] = held[x + 1] }
//! ```
//!
//! Lane 7 must take part in the shuffle although it skips the branch, so the shuffle moves out of it:
//!
//! ```text
//! private held: i32[1]
//! held[0] = src[x]
//! let neighbours = wave.read(held[0], first_lane + (x + 1) % 8)
//! if x < 7 { out[x] = neighbours }
//! ```

mod exchange;
mod hazards;
mod homes;
mod layout;
mod rows;
mod striping;
mod tiles;
mod waves;

use sylvite_ir::limits::MAX_THREADS;
use sylvite_ir::{Kernel, Result, Value};

use self::exchange::{Exchanger, Shuffle};
use self::homes::{Home, Homes};
use crate::analysis::UniformityInfo;
use crate::transform::converge::emit_converged;
use crate::{Capability, Context, pass};

pass! {
    /// Puts the arrays of `gpu_lanes` in registers or in shared memory.
    ///
    /// An array that each lane uses only its own part of is split into private arrays. One in which lanes read their
    /// neighbours' parts goes to shared memory, with barriers between its stores and those loads. If it does not fit,
    /// it stays in registers, and single values pass through shared memory. A barrier never ends up under a condition
    /// that threads disagree on: the condition moves inside, onto the other statements.
    ///
    /// With wave intrinsics, neighbours' parts stay in registers and are read with `wave.read`. Nothing guarantees that
    /// a row lies in one wave, so the kernel tests that as it starts, and otherwise runs a copy that uses shared memory.
    ///
    /// ```text
    /// for y in threads.y(2)
    /// for x in threads.x(8)
    /// lanes held: i32[8]
    /// if y < n {
    ///   held[x] = src[y * 8 + x]
    ///   out[y * 8 + x] = held[7 - x]
    /// }
    /// ```
    /// becomes
    /// ```text
    /// shared held: i32[16]
    /// if y < n { held[y * 8 + x] = src[y * 8 + x] }
    /// barrier(shared)
    /// if y < n { out[y * 8 + x] = held[y * 8 + 7 - x] }
    /// ```
    pub struct Lanes = "lanes", run,
    after: [Vectors, Predicates], removes: [Lanes], only_for: [Lanes],
    introduces: [Division, BoolArithmetic, Float16Ops, Int8, Int16, Int64, IrregularAtomics, SharedLayout, SharedHalves, Waves]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    let uniformity = UniformityInfo::of(kernel);
    // Each row has its own copy of these arrays, so what is loaded from them differs even at one index.
    let is_divergent = |value: Value| !uniformity.is_block_uniform(value) || uniformity.depends_on_memory(value);
    let arrays = striping::analyse(kernel, &uniformity);
    let without_waves = Homes::without_waves(kernel, &arrays);
    let can_use_waves = context.options().target().has(Capability::WaveIntrinsics) && waves::could_hold_a_row(kernel);
    let max_shuffles = context.options().tuning.lanes_max_shuffles();
    let with_waves = if can_use_waves { without_waves.with_waves(&arrays, max_shuffles) } else { None };

    let preferred = with_waves.as_ref().unwrap_or(&without_waves);
    context.count("arrays in registers", preferred.count(Home::Registers));
    context.count("arrays in shared memory", preferred.count(Home::Shared));

    kernel.rewrite_body(|rewriter| {
        let builder = rewriter.new;
        if kernel.grid.threads.iter().any(|thread_loop| thread_loop.fixed().is_none()) {
            // The shared arrays are sized for one group, so the block cannot be folded onto a smaller one.
            builder.edit_grid(|grid| grid.max_threads = Some(MAX_THREADS));
        }
        let storage = exchange::Storage::declare(rewriter, &arrays, &without_waves, with_waves.as_ref());
        let emit_body = |homes: &Homes, shuffle: Shuffle| {
            let barriers = hazards::find_barriers(kernel, &arrays, homes);
            let exchanger = Exchanger { rewriter, arrays: &arrays, homes, barriers, storage: &storage, shuffle };
            rewriter.scoped(|| emit_converged(rewriter, &is_divergent, &exchanger));
        };
        let Some(with_waves) = &with_waves else {
            return emit_body(&without_waves, Shuffle::ThroughSharedMemory);
        };
        let placement = waves::locate_rows(builder);

        builder.begin_region();
        emit_body(with_waves, Shuffle::InWave { first_lane: placement.first_lane.value() });
        let wave_version = builder.end_region(&[]);

        builder.begin_region();
        emit_body(&without_waves, Shuffle::ThroughSharedMemory);
        let shared_version = builder.end_region(&[]);

        builder.branch(placement.every_row_is_in_a_wave, wave_version, shared_version);
    })
}
