//! Step 5: which tiles are worth their barrier, and where each is filled.
//!
//! The planner goes from the outside in, through the regions that all threads run, since a fill needs them all. An outer
//! region chooses first, because a tile that is filled there serves every iteration of the loops inside.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use sylvite_ir::{Kernel, Loop, Op, Region, Stmt, StmtId, Value, ValueMap};

use super::banks::best_layout;
use super::estimate::Estimate;
use super::grouping::find_tiles;
use super::loads::{CounterRange, LoadFinder};
use super::tile::{Layout, Tile};
use crate::Remarks;
use crate::analysis::{Uniformity, accesses, fallback_stmts};
use crate::transform::trip_count;

/// Tiles that are filled together.
pub struct Stage {
    /// The statement that the fill comes before, or the loop that is cut into chunks.
    pub stmt: StmtId,
    pub tiles: Vec<(Tile, Layout)>,
    /// For a loop that is cut into chunks, how many iterations each fill serves.
    pub chunk_length: Option<u32>,
    /// Whether the fill runs more than once.
    pub is_in_loop: bool,
    /// Whether it needs a barrier, because the kernel has none between the fill and the first load.
    pub needs_barrier: bool,
}

/// Some tiles, and what the kernel would be like with them.
struct Choice<'t> {
    tiles: Vec<Tile>,
    estimate: Estimate<'t>,
}

/// Where a fill would go.
#[derive(Clone, Copy)]
struct Site {
    /// How many times a block runs it.
    runs: f64,
    /// The barriers that it adds each time.
    barriers: u32,
    chunk: Option<CounterRange>,
}

/// The stages of a kernel, outermost first, in at most `free_words` of shared memory.
pub fn plan_stages(finder: &LoadFinder, free_words: usize, remarks: &Remarks) -> Vec<Stage> {
    let mut planner = Planner {
        finder,
        remarks: remarks.clone(),
        has_boundary_condition: boundary_conditions(finder),
        fallbacks: fallback_stmts(finder.kernel),
        estimate: Estimate::of(finder),
        free_words,
        staged_loads: FxHashSet::default(),
        stages: Vec::new(),
    };
    planner.plan_region(finder.kernel.body(), None);
    planner.stages
}

struct Planner<'p> {
    finder: &'p LoadFinder<'p>,
    remarks: Remarks,
    has_boundary_condition: ValueMap<bool>,
    fallbacks: FxHashSet<StmtId>,
    /// With the stages so far.
    estimate: Estimate<'p>,
    free_words: usize,
    staged_loads: FxHashSet<StmtId>,
    stages: Vec<Stage>,
}

impl<'p> Planner<'p> {
    /// Plans a region that all threads run. `iterations` is how often they do, if it is in a loop.
    fn plan_region(&mut self, region: &Region, iterations: Option<f64>) {
        let (kernel, uniformity) = (self.finder.kernel, &self.finder.uniformity);
        let Some(&first_stmt) = region.stmts.first().filter(|first| !self.fallbacks.contains(first)) else { return };
        let runs = iterations.unwrap_or(1.0);
        let is_in_loop = iterations.is_some();

        let site = Site { runs, barriers: 1 + u32::from(is_in_loop), chunk: None };
        if let Some(choice) = self.best_tiles(&region.stmts, site) {
            let readers = choice.tiles.iter().flat_map(|tile| &tile.readers);
            let stmts_that_read: FxHashSet<StmtId> = readers.map(|reader| reader.outermost_stmt).collect();
            let first_reader = region.stmts.iter().copied().find(|id| stmts_that_read.contains(id));
            self.add_stage(first_reader.unwrap_or(first_stmt), choice, site, is_in_loop);
        }
        // A fill at the start costs the loads after the region's own first barrier nothing more.
        let first_barrier =
            region.stmts.iter().position(|&id| matches!(kernel[id], Stmt::Barrier(fence) if fence.shared));
        if let Some(position) = first_barrier.filter(|_| !is_in_loop) {
            let site = Site { barriers: 0, ..site };
            if let Some(choice) = self.best_tiles(&region.stmts[position..], site) {
                self.add_stage(first_stmt, choice, site, false);
            }
        }

        for &id in &region.stmts {
            match &kernel[id] {
                Stmt::If { condition, then, otherwise, .. } if uniformity.can_steer_barrier(*condition) => {
                    // A block takes one arm, so it gains by one arm's tiles, but it needs the room for those of both.
                    let before = self.estimate;
                    for arm in self.likely_arms(*condition, then, otherwise) {
                        self.estimate = self.estimate.with_work_of(before);
                        self.plan_region(arm, iterations);
                    }
                }
                Stmt::For(for_loop)
                    if uniformity.can_steer_barrier(for_loop.start) && uniformity.can_steer_barrier(for_loop.end) =>
                {
                    match self.best_chunks(for_loop, runs) {
                        Some((choice, site)) => self.add_stage(id, choice, site, true),
                        None => self.plan_region(&for_loop.body, Some(runs * f64::from(self.assumed_trips(for_loop)))),
                    }
                }
                _ => {}
            }
        }
    }

    /// The tiles for the loads of some statements that save the most for their size. `None` if together they save too
    /// little.
    fn best_tiles(&self, stmts: &[StmtId], site: Site) -> Option<Choice<'p>> {
        let LoadFinder { tuning, thread_count, .. } = *self.finder;
        let min_saving = match site.barriers {
            0 => tuning.stage_min_tile_saving(),
            _ if thread_count <= tuning.stage_small_block() => tuning.stage_min_small_block_saving(),
            _ => tuning.stage_min_saving(),
        };

        let mut loads = self.finder.candidates(stmts, site.chunk);
        loads.retain(|load| !self.staged_loads.contains(&load.stmt));
        let executions = loads.iter().map(|load| load.executions).fold(0, u64::saturating_add);
        if executions / u64::from(thread_count) <= min_saving.into() {
            return None;
        }

        // Chunks of several lengths are tried, and their failures would all say the same.
        let remarks = if site.chunk.is_some() { Remarks::default() } else { self.remarks.clone() };
        let mut candidates = find_tiles(self.finder, &loads, self.free_words, &remarks);
        let first_load = candidates.first().map(|tile| tile.readers[0].load);
        candidates.retain(|tile| self.loads_saved_by(tile) >= tuning.stage_min_tile_saving().into());
        if let Some(chunk) = site.chunk {
            // The same code fills the tile for every chunk, so the tile must move as one.
            candidates.retain(|tile| tile.common_step(chunk.counter).is_some());
        }
        candidates.sort_by_key(|tile| Reverse(tile.loads_replaced / tile.entry_count() as u64));

        let mut choice =
            Choice { tiles: Vec::new(), estimate: self.estimate.with_barriers(site.runs * f64::from(site.barriers)) };
        let mut free_words = self.free_words;
        for tile in candidates {
            let estimate = choice.estimate.with_tile(tile.entry_count(), site.runs * self.loads_saved_by(&tile) as f64);
            if tile.entry_count() <= free_words && estimate.time() < choice.estimate.time() {
                free_words -= tile.entry_count();
                choice.tiles.push(tile);
                choice.estimate = estimate;
            }
        }
        let gain_percent = 100.0 * (1.0 - choice.estimate.time() / self.estimate.time());
        let saving = if site.barriers == 0 {
            self.loads_saved(&choice.tiles)
        } else {
            self.saving_against_barrier(&choice.tiles)
        };
        let pays = saving >= min_saving.into() && gain_percent >= tuning.stage_min_gain().into();
        if let Some(load) = first_load.filter(|_| !pays) {
            let saved = self.loads_saved(&choice.tiles);
            let why =
                format_args!("saving each thread {saved} loads does not pay for the barrier and the shared memory");
            remarks.missed(self.finder.kernel.stmt_span(load), format_args!("not staged: {why}"));
        }
        pays.then_some(choice)
    }

    /// For the loads of a loop that no outer tile serves, the tiles and the chunk length that take the least time.
    fn best_chunks(&self, for_loop: &Loop, runs_of_loop: f64) -> Option<(Choice<'p>, Site)> {
        let tuning = self.finder.tuning;
        let trip_count = self.finder.range_of(for_loop).map(|range| range.count);
        let assumed_trip_count = self.assumed_trips(for_loop);
        // One chunk of a whole loop would be a fill before the loop, which the region around it has already tried.
        let longest_useful = trip_count.map_or(assumed_trip_count, |trips| trips - 1);

        let mut best: Option<(Choice, Site)> = None;
        let halves = std::iter::successors(Some(tuning.stage_max_chunk()), |length| Some(length / 2));
        for max_length in halves.take_while(|&length| length >= tuning.stage_min_chunk()) {
            if max_length > longest_useful {
                continue;
            }
            let chunk_length = largest_divisor_near(max_length, trip_count);
            let chunk_at_zero = CounterRange { counter: for_loop.index, start: 0, count: chunk_length };
            let runs = runs_of_loop * f64::from(assumed_trip_count / chunk_length);
            let site = Site { runs, barriers: 2, chunk: Some(chunk_at_zero) };
            if let Some(choice) = self.best_tiles(&for_loop.body.stmts, site)
                && best.as_ref().is_none_or(|(other, _)| choice.estimate.time() < other.estimate.time())
            {
                best = Some((choice, site));
            }
        }
        best
    }

    fn assumed_trips(&self, for_loop: &Loop) -> u32 {
        trip_count(self.finder.kernel, for_loop).unwrap_or(self.finder.tuning.stage_assumed_trip_count())
    }

    /// Commits to some tiles, and pads them as far as there is room.
    fn add_stage(&mut self, stmt: StmtId, Choice { tiles, estimate }: Choice<'p>, site: Site, is_in_loop: bool) {
        self.estimate = estimate;
        let max_padding = (self.finder.tuning.stage_padding_per_thread() * self.finder.thread_count) as usize;
        self.free_words -= tiles.iter().map(Tile::entry_count).sum::<usize>();
        let chunk_length = site.chunk.map(|chunk| chunk.count);
        let mut stage = Stage { stmt, tiles: Vec::new(), chunk_length, is_in_loop, needs_barrier: site.barriers > 0 };
        for tile in tiles {
            let layout = best_layout(self.finder, &tile, self.free_words.min(max_padding));
            self.free_words -= layout.length as usize - tile.entry_count();
            for reader in &tile.readers {
                let what =
                    format_args!("staged: it now reads a tile of {} entries in shared memory", tile.entry_count());
                self.remarks.applied(self.finder.kernel.stmt_span(reader.load), what);
            }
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

    /// The same, to weigh against a barrier. A load that all threads make from one place is cheap already, and counts half.
    fn saving_against_barrier(&self, tiles: &[Tile]) -> u64 {
        let weighed = |tile: &Tile| {
            let mut steps = tile.readers.iter().flat_map(|reader| &reader.subscripts.steps);
            let is_broadcast = steps.all(|(range, _)| self.finder.uniformity.is_block_uniform(range.counter));
            self.loads_saved_by(tile) / if is_broadcast { 2 } else { 1 }
        };
        tiles.iter().map(weighed).fold(0, u64::saturating_add)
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
        let varies = finder.possible_counters(value).is_some_and(|counters| !counters.is_empty());
        let is_boundary_condition = varies && matches!(op, Op::Min | Op::Max | Op::Mod | Op::Select);
        is_boundary_condition || operands.iter().any(|&operand| known[operand])
    })
}
