//! Step 5: which tiles are worth their barrier, and where each is filled.
//!
//! The planner goes from the outside in, through the regions that all threads run, since a fill needs them all. An outer
//! region chooses first, because a tile that is filled there serves every iteration of the loops inside.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use sylvite_ir::{Kernel, Loop, Op, Region, Stmt, StmtId, Value, ValueMap};

use super::banks::best_layout;
use super::grouping::find_tiles;
use super::loads::{CounterRange, LoadFinder};
use super::tile::{Layout, Tile};
use crate::analysis::{Uniformity, accesses};

/// Tiles that are filled together.
pub struct Stage {
    /// The statement that the fill comes before, or the loop that is cut into chunks.
    pub stmt: StmtId,
    pub tiles: Vec<(Tile, Layout)>,
    /// For a loop that is cut into chunks, how many iterations each fill serves.
    pub chunk_length: Option<u32>,
    /// Whether the fill runs more than once.
    pub is_in_loop: bool,
}

/// The stages of a kernel, outermost first, in at most `free_words` of shared memory.
pub fn plan_stages(finder: &LoadFinder, free_words: usize) -> Vec<Stage> {
    let has_boundary_condition = boundary_conditions(finder);
    let mut planner =
        Planner { finder, has_boundary_condition, free_words, staged_loads: FxHashSet::default(), stages: Vec::new() };
    planner.plan_region(finder.kernel.body(), false);
    planner.stages
}

struct Planner<'p> {
    finder: &'p LoadFinder<'p>,
    has_boundary_condition: ValueMap<bool>,
    free_words: usize,
    staged_loads: FxHashSet<StmtId>,
    stages: Vec<Stage>,
}

impl Planner<'_> {
    /// Plans a region that all threads run.
    fn plan_region(&mut self, region: &Region, is_in_loop: bool) {
        let tiles = self.best_tiles(region, None);
        let readers = tiles.iter().flat_map(|tile| &tile.readers);
        let stmts_that_read: FxHashSet<StmtId> = readers.map(|reader| reader.outermost_stmt).collect();
        if let Some(&first) = region.stmts.iter().find(|id| stmts_that_read.contains(id)) {
            self.add_stage(first, tiles, None, is_in_loop);
        }

        for &id in &region.stmts {
            match &self.finder.kernel[id] {
                Stmt::If { condition, then, otherwise, .. } if self.can_steer_barrier(*condition) => {
                    for arm in self.likely_arms(*condition, then, otherwise) {
                        self.plan_region(arm, is_in_loop);
                    }
                }
                Stmt::For(for_loop)
                    if self.can_steer_barrier(for_loop.start) && self.can_steer_barrier(for_loop.end) =>
                {
                    match self.best_chunks(for_loop) {
                        Some((tiles, chunk_length)) => self.add_stage(id, tiles, Some(chunk_length), true),
                        None => self.plan_region(&for_loop.body, true),
                    }
                }
                _ => {}
            }
        }
    }

    /// Whether a barrier may be put under a condition or a bound at no further cost. Under a loaded one, some compilers
    /// want more barriers.
    fn can_steer_barrier(&self, value: Value) -> bool {
        let uniformity = &self.finder.uniformity;
        uniformity.is_block_uniform(value) && !uniformity.depends_on_memory(value)
    }

    /// The tiles for a region, or for a chunk of the loop whose body it is, that save the most for their size. Empty if
    /// together they save too little.
    fn best_tiles(&self, region: &Region, chunk: Option<CounterRange>) -> Vec<Tile> {
        let LoadFinder { tuning, thread_count, .. } = *self.finder;
        let is_small_block = thread_count <= tuning.stage_small_block();
        let min_saving = if is_small_block { tuning.stage_min_small_block_saving() } else { tuning.stage_min_saving() };

        let mut loads = self.finder.certain_loads(region, chunk);
        loads.retain(|load| !self.staged_loads.contains(&load.stmt));
        let executions = loads.iter().map(|load| load.executions).fold(0, u64::saturating_add);
        if executions / u64::from(thread_count) <= min_saving.into() {
            return Vec::new();
        }

        let mut candidates = find_tiles(self.finder, &loads, self.free_words);
        candidates.retain(|tile| self.loads_saved_by(tile) >= tuning.stage_min_tile_saving().into());
        if let Some(chunk) = chunk {
            // The same code fills the tile for every chunk, so the tile must move as one.
            candidates.retain(|tile| tile.common_step(chunk.counter).is_some());
        }
        candidates.sort_by_key(|tile| Reverse(tile.loads_replaced / tile.entry_count() as u64));

        let mut chosen = Vec::new();
        let mut free_words = self.free_words;
        for tile in candidates {
            if tile.entry_count() <= free_words {
                free_words -= tile.entry_count();
                chosen.push(tile);
            }
        }
        if self.loads_saved(&chosen) >= min_saving.into() { chosen } else { Vec::new() }
    }

    /// For the loads of a loop that no outer tile serves, the tiles and the chunk length that save the most.
    fn best_chunks(&self, for_loop: &Loop) -> Option<(Vec<Tile>, u32)> {
        let tuning = self.finder.tuning;
        let trip_count = self.finder.range_of(for_loop).map(|range| range.count);
        let assumed_trip_count = trip_count.unwrap_or(tuning.stage_assumed_trip_count());
        // One chunk of a whole loop would be a fill before the loop, which the region around it has already tried.
        let longest_useful = trip_count.map_or(assumed_trip_count, |trips| trips - 1);

        let mut best = None;
        let mut most_saved = 0;
        let halves = std::iter::successors(Some(tuning.stage_max_chunk()), |length| Some(length / 2));
        for max_length in halves.take_while(|&length| length >= tuning.stage_min_chunk()) {
            if max_length > longest_useful {
                continue;
            }
            let chunk_length = largest_divisor_near(max_length, trip_count);
            let chunk_at_zero = CounterRange { counter: for_loop.index, start: 0, count: chunk_length };
            let tiles = self.best_tiles(&for_loop.body, Some(chunk_at_zero));
            let chunk_count = assumed_trip_count / chunk_length;
            let loads_saved = self.loads_saved(&tiles).saturating_mul(chunk_count.into());
            if loads_saved > most_saved {
                most_saved = loads_saved;
                best = Some((tiles, chunk_length));
            }
        }
        best
    }

    /// Commits to some tiles, and pads them as far as there is room.
    fn add_stage(&mut self, stmt: StmtId, tiles: Vec<Tile>, chunk_length: Option<u32>, is_in_loop: bool) {
        let max_padding = (self.finder.tuning.stage_padding_per_thread() * self.finder.thread_count) as usize;
        self.free_words -= tiles.iter().map(Tile::entry_count).sum::<usize>();
        let mut stage = Stage { stmt, tiles: Vec::new(), chunk_length, is_in_loop };
        for tile in tiles {
            let layout = best_layout(self.finder, &tile, self.free_words.min(max_padding));
            self.free_words -= layout.length as usize - tile.entry_count();
            self.staged_loads.extend(tile.readers.iter().map(|reader| reader.load));
            stage.tiles.push((tile, layout));
        }
        self.stages.push(stage);
    }

    /// The loads from its buffer that a tile saves each thread.
    fn loads_saved_by(&self, tile: &Tile) -> u64 {
        let thread_count = u64::from(self.finder.thread_count);
        let loads_without_tile = tile.loads_replaced / thread_count;
        let loads_to_fill = (tile.entry_count() as u64).div_ceil(thread_count);
        loads_without_tile.saturating_sub(loads_to_fill)
    }

    fn loads_saved(&self, tiles: &[Tile]) -> u64 {
        tiles.iter().map(|tile| self.loads_saved_by(tile)).fold(0, u64::saturating_add)
    }

    /// The arms of a uniform branch that many blocks take, and that are therefore worth shared memory.
    ///
    /// Halide compares a block's position with a bound to tell the interior of an image from its edges. Few blocks are
    /// on an edge, and that arm is the one with more boundary conditions. Any other branch may go either way.
    fn likely_arms<'r>(&self, condition: Value, then: &'r Region, otherwise: &'r Region) -> Vec<&'r Region> {
        let kernel = self.finder.kernel;
        let test = first_conjunct(kernel, condition);
        let is_comparison = matches!(kernel.op(test), Some((Op::Lt | Op::Le, _)));
        if !is_comparison || self.finder.uniformity.of_value(test) == Uniformity::Launch {
            return vec![then, otherwise];
        }
        let (then_bounded, then_loads) = self.count_bounded_loads(then);
        let (otherwise_bounded, otherwise_loads) = self.count_bounded_loads(otherwise);
        let otherwise_has_smaller_share = otherwise_bounded * then_loads < then_bounded * otherwise_loads;
        vec![if otherwise_has_smaller_share { otherwise } else { then }]
    }

    /// How many loads of a region have a boundary condition, and how many there are in all.
    fn count_bounded_loads(&self, region: &Region) -> (u64, u64) {
        let (mut bounded, mut all) = (0, 0);
        for load in accesses(self.finder.kernel, &region.stmts).filter(|access| access.reads) {
            bounded += u64::from(self.has_boundary_condition[load.place.index()]);
            all += 1;
        }
        (bounded, all)
    }
}

/// The largest divisor of the trip count that is over half of `max_length`, or else `max_length` itself. A length that
/// divides the trip count needs no remainder loop.
fn largest_divisor_near(max_length: u32, trip_count: Option<u32>) -> u32 {
    let Some(trip_count) = trip_count else { return max_length };
    let mut lengths = max_length / 2 + 1..=max_length;
    lengths.rfind(|&length| trip_count.is_multiple_of(length)).unwrap_or(max_length)
}

/// The `a` of `a && b && ...`.
fn first_conjunct(kernel: &Kernel, mut condition: Value) -> Value {
    while let Some((Op::And, &[first, _])) = kernel.op(condition) {
        condition = first;
    }
    condition
}

/// For each value, whether it clamps, wraps or selects something that varies with a counter.
fn boundary_conditions(finder: &LoadFinder) -> ValueMap<bool> {
    let kernel = finder.kernel;
    kernel.derive(|value, known: &ValueMap<bool>| {
        let Some((op, operands)) = kernel.op(value) else { return false };
        let varies = finder.ids_and_indices(value).is_some_and(|counters| !counters.is_empty());
        let is_boundary_condition = varies && matches!(op, Op::Min | Op::Max | Op::Mod | Op::Select);
        is_boundary_condition || operands.iter().any(|&operand| known[operand])
    })
}
