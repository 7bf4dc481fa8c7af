//! Staging of input buffers in shared memory: what a programmer does by hand for a stencil or a matrix product.
//!
//! # Terms
//!
//! - A *counter* is a variable that the block runs through every value of while one copy is in use: a thread id, the
//!   index of a loop with constant bounds, or the index of a loop within one chunk of it. The indices of loops further
//!   out stay fixed meanwhile, like the scalar arguments.
//! - A *bounded value* is one that lies in a small range, such as a byte that was loaded. It can be a counter too, though
//!   the block need not meet every value in that range.
//! - The *footprint* of some loads is the set of elements that they read as their counters run.
//! - A *tile* is a box around a footprint, of any number of dimensions, and its copy in shared memory. It is
//!   *speculative* if it may have an entry that no load reads, such as a corner of a cross-shaped stencil. That entry might
//!   lie outside the buffer, so the buffer must then have a typed view, which checks bounds.
//! - To *fill* a tile is to copy it there. The threads share out its entries, and then meet at a barrier.
//! - A *stage* is the tiles that are filled together, behind one barrier.
//! - A *stride* is the distance in the buffer from one row or plane to the next, and an *axis* is the direction of one.
//!   A *step* is what something grows by when a counter grows by one.
//! - A tile has *dimensions*: none for an axis along which no load moves, and several for one that holds a box of its
//!   own. A *pitch* is the distance in shared memory between neighbours along a dimension.
//!
//! # The algorithm
//!
//! 1. [`loads`] finds, in a region that all threads run, the loads from read-only buffers whose indices depend on nothing
//!    that varies but counters. [`quotients`] first brings out the bounded values in indices such as `x / 16`.
//! 2. [`index`] splits each index into a linear part, `base + step * counter + ...`, and a nonlinear part such as a
//!    clamp.
//! 3. [`basis`] finds the buffer's strides among the steps, so that a flat index becomes a point with a coordinate for
//!    each stride. [`subscripts`] holds that point, and how it moves with each counter.
//! 4. [`grouping`] puts together the loads that have the same nonlinear part, and whose linear parts differ by constant
//!    multiples of the strides, 1 included. [`tile`] works out each group's [`footprint`], and the box around it.
//! 5. [`plan`] chooses the tiles that save the most loads for their size, and where to fill them. It takes none that makes
//!    the [`estimate`] of the kernel's time worse. [`banks`] pads them.
//! 6. This file rewrites the kernel: [`fill`] builds the copy, and each load goes to its tile.
//!
//! # An example
//!
//! ```text
//! for x in threads.x(16)
//! for y in threads.y(4)
//! for i in range(0, 9) { ... src[clamp(left + x + i) + (top + y) * stride] ... }
//! ```
//!
//! 1. The counters are `x`, `y` and `i`. The block makes 16 × 4 × 9 = 576 loads.
//! 2. The linear part has the base `top * stride`, and a step of `stride` for `y`. The nonlinear part is the clamp. It
//!    depends on the counters only through its *argument*, `left + x + i`, which is linear again.
//! 3. The axes are `stride`, 1 and the argument, and on those the load is at `(y, 0, x + i)`. Nothing moves along the
//!    second, so the tile has rows `y` and columns `x + i`. `top` and `left` go into its origin.
//! 4. The columns run from 0 to 23 and the rows from 0 to 3, with no gap, so the tile has 24 × 4 = 96 entries.
//! 5. Each thread fills 2 entries in place of making 9 loads, which saves 7.
//! 6. The result, leaving out the padding, is:
//!
//! ```text
//! for round in range(0, 2) {
//!   let entry = min(round * 64 + y * 16 + x, 95)
//!   tile[entry] = src[clamp(left + entry % 24) + (top + entry / 24) * stride]
//! }
//! barrier(shared)
//! for i in range(0, 9) { ... tile[y * 24 + x + i] ... }
//! ```
//!
//! The fill evaluates the load's own formula at each entry's coordinates. So it needs to know nothing about the clamp,
//! and it is exact however the arithmetic wraps.
//!
//! # Chunks
//!
//! A load in a loop may get no tile from the region around the loop, because the trip count is unknown or the tile would
//! be too large. Then the loop is cut into *chunks* of, say, 16 iterations, with a fill for each:
//!
//! ```text
//! for chunk in range(0, n / 16) {
//!   barrier(shared)    // others may still be reading the last chunk's tile
//!   fill the tile for the iterations from chunk * 16
//!   barrier(shared)
//!   for index_in_chunk in range(0, 16) { the body, reading the tile }
//! }
//! for i in range(n / 16 * 16, n) { the body, loading as it did }
//! ```
//!
//! The tile is worked out once, for the indices 0 to 15, whether or not the loop runs those. All its loads must move alike
//! with the index, so every chunk's footprint is that box, shifted. A last chunk that is not whole would read less than
//! its box, which is why those iterations are left as they were.

mod banks;
mod basis;
mod estimate;
mod fill;
mod footprint;
mod grouping;
mod index;
mod loads;
mod plan;
mod quotients;
mod subscripts;
mod tile;

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Expr, Kernel, Loop, Memory, MemoryId, Place, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId, Value,
};

use crate::analysis::{Affine, shared_words};
use crate::transform::{SHARED_FENCE, StmtRewrite, build_loop, has_room_to_nest};
use crate::{Context, Tuning, pass};
use fill::{Chunk, Fill, fill_tiles};
use loads::LoadFinder;
use plan::{Stage, plan_stages};
use quotients::split_quotients;

pass! {
    /// Loads what the threads of a block have in common once, into shared memory.
    ///
    /// Shared memory serves several times as many loads in a cycle as a buffer does. Where the loads from an input read a
    /// box-shaped tile several times over, the threads copy the tile together and then read the copy. That covers stencils,
    /// weights and the tiles of a matrix product. A long loop is cut into chunks, with a copy for each.
    ///
    /// It also covers small tables and grids that are read at indices which depend on data. Such a copy may read out of
    /// bounds, so its buffer is marked `speculated`, and gets a typed view, which allows that.
    ///
    /// ```text
    /// for x in threads.x(64)
    /// for i in range(0, 65) with sum = 0 { yield sum + src[x + i] }
    /// ```
    /// becomes
    /// ```text
    /// src.staged[x] = src[x]
    /// src.staged[x + 64] = src[x + 64]
    /// barrier(shared)
    /// for i in range(0, 65) with sum = 0 { yield sum + src.staged[x + i] }
    /// ```
    pub struct StageLoads = "stage-loads", run, after: [Vectors, Predicates], introduces: [Division]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let options = context.options();
    let split = if options.tuning.stage_speculate() != 0 { split_quotients(kernel)? } else { None };
    let kernel = split.as_ref().unwrap_or(kernel);
    let remarks = context.remarks();
    let Some(finder) = LoadFinder::of(kernel, options) else {
        remarks.idle("not staged: the block's size is known only at launch, or is too large");
        return Ok(None);
    };
    let Some(free_words) = free_shared_words(kernel, finder.thread_count, &options.tuning) else {
        remarks.idle("not staged: the kernel's own shared memory leaves no room");
        return Ok(None);
    };
    remarks.idle("no tile in shared memory would save enough loads");
    if !has_room_to_nest(kernel) {
        return Ok(None);
    }
    let mut stages: FxHashMap<StmtId, Vec<Stage>> = FxHashMap::default();
    for stage in plan_stages(&finder, free_words, &remarks) {
        // Scripts that read `--stats` know tiles by this name.
        context.count("tables", stage.tiles.len() as u64);
        stages.entry(stage.stmt).or_default().push(stage);
    }
    if stages.is_empty() {
        return Ok(None);
    }
    Staging { finder: &finder, stages: &stages, staged_loads: FxHashMap::default() }.apply(kernel).map(Some)
}

/// The words of shared memory that tiles may take. Beside an array of dynamic size there are none, because the runtime
/// gives that array all that it allocates.
fn free_shared_words(kernel: &Kernel, thread_count: u32, tuning: &Tuning) -> Option<usize> {
    let max_words = tuning.stage_max_words().min(tuning.stage_max_words_per_thread() * thread_count);
    Some(u64::from(max_words).checked_sub(shared_words(kernel)?)? as usize)
}

/// Where a load now finds its element.
struct StagedLoad {
    tile: MemoryId,
    /// The index into the tile, in terms of the old kernel's counters.
    index: Affine,
    /// In a chunk, the old loop's index, and the new variable that stands for it by counting from the chunk's start.
    chunk_counter: Option<(Value, Value)>,
}

struct Staging<'s> {
    finder: &'s LoadFinder<'s>,
    /// The stages at each statement. One that serves a whole loop comes before one that serves its chunks.
    stages: &'s FxHashMap<StmtId, Vec<Stage>>,
    staged_loads: FxHashMap<StmtId, StagedLoad>,
}

impl StmtRewrite for Staging<'_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let stmt = &rewriter.old[id];
        for stage in self.stages.get(&id).into_iter().flatten() {
            if let (Some(chunk_length), Stmt::For(for_loop)) = (stage.chunk_length, stmt) {
                let results = self.loop_in_chunks(rewriter, stage, for_loop, chunk_length);
                return rewriter.bind_all(&for_loop.results, &results);
            }
            self.fill_stage(rewriter, stage, None);
        }
        match (stmt, self.staged_loads.get(&id)) {
            (Stmt::Load { result, .. }, Some(staged)) => rewriter.bind(*result, load_from_tile(rewriter, staged)),
            _ => self.copy(rewriter, id),
        }
    }
}

fn load_from_tile<'b>(rewriter: &Rewriter<'b>, staged: &StagedLoad) -> Expr<'b> {
    let builder = rewriter.new;
    let new_counter = |counter| match staged.chunk_counter {
        Some((loop_index, index_in_chunk)) if counter == loop_index => builder.expr(index_in_chunk),
        _ => rewriter.value(counter),
    };
    let index = staged.index.build_onto(builder.int(Scalar::I32, 0), new_counter);
    let element_type = builder.kernel()[staged.tile].element;
    builder.load(Place::new(staged.tile, index), element_type)
}

impl Staging<'_> {
    /// Allocates and fills the tiles of a stage, and sends its loads to them.
    fn fill_stage<'b>(&mut self, rewriter: &Rewriter<'b>, stage: &Stage, chunk: Option<Chunk<'b>>) {
        let builder = rewriter.new;
        let chunk_counter = chunk.map(|chunk| (chunk.loop_index, chunk.index_in_chunk.value()));
        let mut fills = Vec::new();
        for (tile, layout) in &stage.tiles {
            let buffer = &rewriter.old[tile.buffer];
            let size = Size::Fixed(layout.length as u32);
            let array =
                builder.add_memory(Memory::new(format!("{}.staged", buffer.name), Space::Shared, buffer.element, size));
            builder.edit_memory(tile.buffer, |buffer| buffer.speculated |= tile.is_speculative);
            for reader in &tile.readers {
                let index = reader.subscripts.flat_index(&layout.pitches);
                self.staged_loads.insert(reader.load, StagedLoad { tile: array, index, chunk_counter });
            }
            fills.push(Fill { finder: self.finder, rewriter, tile, layout, array, chunk });
        }
        if stage.is_in_loop {
            // Other threads may still be reading what the last iteration put there.
            builder.barrier(SHARED_FENCE);
        }
        fill_tiles(&fills);
        if stage.needs_barrier {
            builder.barrier(SHARED_FENCE);
        }
    }

    /// Runs a loop in whole chunks, each after its fill. The iterations that are left over load as they did.
    fn loop_in_chunks<'b>(
        &mut self,
        rewriter: &Rewriter<'b>,
        stage: &Stage,
        for_loop: &Loop,
        chunk_length: u32,
    ) -> Vec<Expr<'b>> {
        let builder = rewriter.new;
        let start = rewriter.value(for_loop.start);
        let end = rewriter.value(for_loop.end);
        let zero = start.like(0);
        // Unsigned, so that no bounds are too far apart.
        let trip_count = (end.max(start) - start).cast(Scalar::U32);
        let chunk_count = (trip_count / chunk_length).cast(Scalar::I32);

        let chunk_number = builder.var(Scalar::I32).named("chunk");
        let index_in_chunk = builder.var(Scalar::I32).named("step");
        let initial = rewriter.values(&for_loop.initial);
        let after_chunks = build_loop(chunk_number, zero, chunk_count, &initial, |carried| {
            let first_index = start + chunk_number * chunk_length;
            self.fill_stage(rewriter, stage, Some(Chunk { loop_index: for_loop.index, first_index, index_in_chunk }));
            build_loop(index_in_chunk, zero, start.like(chunk_length), carried, |carried| {
                self.iteration(rewriter, for_loop, first_index + index_in_chunk, carried)
            })
        });

        for reader in stage.tiles.iter().flat_map(|(tile, _)| &tile.readers) {
            self.staged_loads.remove(&reader.load);
        }
        let end_of_chunks = start + chunk_count * chunk_length;
        if end_of_chunks.value() == end.value() {
            return after_chunks;
        }
        let index = builder.var(Scalar::I32);
        build_loop(index, end_of_chunks, end, &after_chunks, |carried| {
            self.iteration(rewriter, for_loop, index, carried)
        })
    }
}
