use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Expr, Kernel, Loop, Op, Place, Result, Rewriter, Scalar, Space, Stmt, StmtId, Value};

use crate::analysis::{Access, Aliasing, CodeSize, Separation, UniformityInfo, fallback_stmts, threads_in_block};
use crate::transform::{StmtRewrite, build_loop, counted_loops, trip_count, value_in_iteration};
use crate::{Context, Tuning, pass};

/// Every batch pays for these.
const MAX_RANGE_TESTS: usize = 8;

pass! {
    /// Makes a small loop that loads and stores buffers issue the loads of many iterations at once.
    ///
    /// Otherwise each iteration waits for memory. A batch is eight iterations, or up to 32 in a small block, which has few other
    /// threads to hide the wait. The original loop follows, for the iterations left over.
    ///
    /// A load must not go above a store to its element. Where the two move by one stride, that is proved, or else tested
    /// before the loop. Where they do not, as with a clamped index, each batch tests that its loads lie outside the range
    /// of its stores. If a test fails, the iterations run one by one.
    ///
    /// ```text
    /// for i in range(0, n) { out[i] = src[i] }
    /// ```
    /// becomes
    /// ```text
    /// for batch in range(0, n / 8) {
    ///   let v0 = src[batch * 8]    // and seven more
    ///   out[batch * 8] = v0        // likewise
    /// }
    /// for i in range(n / 8 * 8, n) { out[i] = src[i] }
    /// ```
    pub struct BatchLoops = "batch-loops", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let loops = counted_loops(kernel);
    if loops.is_empty() {
        context.remarks().idle("the kernel has no loop");
        return Ok(None);
    }
    let tuning = &context.options().tuning;
    let planner = Planner { kernel, aliasing: Aliasing::of(kernel, context.options()), tuning };
    let sizes = CodeSize::on_target(kernel, context.options());
    let fallbacks = fallback_stmts(kernel);
    let mut batches = FxHashMap::default();
    let mut room = u64::from(tuning.batch_max_growth());
    let mut crowded_out = FxHashSet::default();
    for &(id, for_loop) in loops.iter().filter(|(id, _)| !fallbacks.contains(id)) {
        let Some(batch) = planner.plan(for_loop, sizes.inside(id)) else { continue };
        let growth = sizes.inside(id) * u64::from(batch.lengths.iter().sum::<u32>());
        if growth <= room {
            room -= growth;
            batches.insert(id, batch);
        } else {
            crowded_out.insert(id);
        }
    }
    if batches.values().any(Batch::has_tests) {
        // Threads may disagree on a test, and so on which code computes the loop's results.
        let uniformity = UniformityInfo::of(kernel);
        batches.retain(|&id, batch| !batch.has_tests() || !uniformity.stmt_steers_barrier(id));
    }
    let remarks = context.remarks();
    for &(id, _) in &loops {
        let span = kernel.stmt_span(id);
        match batches.get(&id) {
            Some(batch) => {
                remarks.applied(span, format_args!("the loads of {} iterations go together", batch.lengths[0]))
            }
            None if crowded_out.contains(&id) => {
                remarks.missed(span, "not batched: the kernel would grow by more than `batch-loops.max-growth`")
            }
            None if sizes.inside(id) >= tuning.batch_max_size().into() => {
                remarks.missed(span, "not batched: its body is too large")
            }
            None => remarks.missed(
                span,
                "not batched: that needs many iterations of plain loads that can pass a store to a buffer",
            ),
        }
    }
    if batches.is_empty() {
        return Ok(None);
    }
    context.count("loops batched", batches.len() as u64);
    Batching { batches: &batches, issued: FxHashMap::default() }.apply(kernel).map(Some)
}

/// How one loop is batched.
#[derive(Default)]
struct Batch<'k> {
    /// The iterations in a batch. If there are two lengths, the shorter takes what the longer leaves over.
    lengths: Vec<u32>,
    /// The loads that are issued for all the iterations at once.
    early_loads: Vec<Access<'k>>,
    /// What is tested once, before the loop.
    separation: Separation,
    /// The indices of a load and a store whose ranges are compared in each batch.
    range_tests: Vec<(Value, Value)>,
}

impl Batch<'_> {
    fn has_tests(&self) -> bool {
        !self.separation.is_proved() || !self.range_tests.is_empty()
    }
}

struct Planner<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    tuning: &'k Tuning,
}

impl<'k> Planner<'k> {
    /// `size` is the number of instructions in the loop's body.
    fn plan(&self, for_loop: &Loop, size: u64) -> Option<Batch<'k>> {
        let mut body = Vec::new();
        for &id in &for_loop.body.stmts {
            body.push(Access::of(self.kernel, id).filter(|access| !access.is_atomic)?);
        }
        let is_to_buffer = |access: &&Access| self.kernel[access.place.memory].space.is_argument();
        let stores = body.iter().filter(is_to_buffer).filter(|access| access.writes).count() as u32;
        let loads = body.iter().filter(is_to_buffer).filter(|access| access.reads).count() as u32;
        // Without a store to a buffer, the driver overlaps the loads by itself.
        if stores == 0 || loads == 0 {
            return None;
        }
        let trips = trip_count(self.kernel, for_loop);
        let usual =
            if size < self.tuning.batch_max_size().into() { self.plan_usual(for_loop, &body, trips) } else { None };

        let loads = usual.as_ref().map_or(loads, |usual| usual.early_loads.len() as u32);
        let limits = [
            self.tuning.batch_deep_loads() / loads,
            self.tuning.batch_deep_stores() / stores,
            (u64::from(self.tuning.batch_deep_size()) / size) as u32,
            trips.unwrap_or(u32::MAX) / 2,
        ];
        let longest = limits.into_iter().min()?;
        self.plan_deep(for_loop, &body, longest, usual.as_ref()).or(usual)
    }

    fn plan_usual(&self, for_loop: &Loop, body: &[Access<'k>], trips: Option<u32>) -> Option<Batch<'k>> {
        let length = self.tuning.batch_iterations();
        if trips.is_some_and(|trips| trips < 2 * length) {
            return None;
        }
        let batch = self.plan_length(for_loop, body, length)?;
        (batch.early_loads.len() <= self.tuning.batch_max_loads() as usize).then_some(batch)
    }

    /// Batches of up to `longest` iterations, if the block is small and they do much more than the usual ones.
    fn plan_deep(
        &self,
        for_loop: &Loop,
        body: &[Access<'k>],
        longest: u32,
        usual: Option<&Batch>,
    ) -> Option<Batch<'k>> {
        let trips = trip_count(self.kernel, for_loop);
        let has_small_block = threads_in_block(self.kernel)? <= self.tuning.batch_small_block();
        // A body too large for the usual batches is one that the schedule has unrolled. A recurrence is likely to be long.
        let is_long = trips.map_or(!for_loop.carried.is_empty(), |trips| trips >= self.tuning.batch_deep_stores());
        let pays = match usual {
            Some(usual) => longest >= 2 * usual.lengths[0],
            None => longest >= 2 && is_long,
        };
        if !has_small_block || !pays {
            return None;
        }
        let length = trips.map_or(longest, |trips| length_with_fewest_waits(trips, longest));
        let mut deep = self.plan_length(for_loop, body, length)?;
        if let Some(usual) = usual {
            if deep.early_loads.len() < usual.early_loads.len() {
                return None;
            }
            // A loop of unknown length may be too short for a deep batch.
            deep.lengths.extend(usual.lengths.iter().filter(|_| trips.is_none()));
        }
        Some(deep)
    }

    /// The loads that can go early in batches of up to this length, and the tests that they need.
    fn plan_length(&self, for_loop: &Loop, body: &[Access<'k>], length: u32) -> Option<Batch<'k>> {
        let mut batch = Batch { lengths: vec![length], ..Batch::default() };
        for (position, access) in body.iter().enumerate() {
            if !access.reads || self.kernel[access.place.memory].space != Space::Buffer {
                continue;
            }
            let (mut separation, mut range_tests) = (batch.separation.clone(), batch.range_tests.clone());
            if self.add_tests(for_loop, body, position, length, &mut separation, &mut range_tests).is_some() {
                (batch.separation, batch.range_tests) = (separation, range_tests);
                batch.early_loads.push(*access);
            }
        }
        let has_few_tests =
            batch.separation.test_count() <= 2 * length as usize && batch.range_tests.len() <= MAX_RANGE_TESTS;
        (!batch.early_loads.is_empty() && has_few_tests).then_some(batch)
    }

    /// Adds what must be tested for the load at a position of the body to go early. `None` if it cannot.
    fn add_tests(
        &self,
        for_loop: &Loop,
        body: &[Access],
        load_position: usize,
        length: u32,
        separation: &mut Separation,
        range_tests: &mut Vec<(Value, Value)>,
    ) -> Option<()> {
        let load = body[load_position].place;
        if !self.is_known_in_advance(load, for_loop) {
            return None;
        }
        for (store_position, access) in body.iter().enumerate() {
            let store = access.place;
            if !access.writes || self.aliasing.class_of(store.memory) != self.aliasing.class_of(load.memory) {
                continue;
            }
            if store.memory != load.memory || !self.is_known_in_advance(store, for_loop) {
                return None;
            }
            match (self.aliasing.address_in_loop(load, for_loop), self.aliasing.address_in_loop(store, for_loop)) {
                // With equal strides, the distance between the two is the same throughout the loop.
                (Some((loaded, stride)), Some((stored, store_stride))) if stride == store_stride => {
                    let first_passed = if store_position < load_position { 0 } else { 1 };
                    for iterations_later in first_passed..length {
                        let later_index = loaded.index.plus_scaled(&stride, iterations_later as i32);
                        separation.require(&later_index, &stored.index).then_some(())?;
                    }
                }
                // These ranges would always meet.
                _ if load.index() == store.index() => return None,
                _ => range_tests.push((load.index(), store.index())),
            }
        }
        Some(())
    }

    /// Whether a place is one element, whose index in any iteration can be computed before the loop gets there.
    fn is_known_in_advance(&self, place: &Place, for_loop: &Loop) -> bool {
        self.aliasing.address(place).is_some() && self.aliasing.forms().needs_only_index(place.index(), for_loop)
    }
}

/// A loop waits for memory once in each batch, and once in each iteration that is left over.
fn length_with_fewest_waits(trips: u32, longest: u32) -> u32 {
    (longest / 2 + 1..=longest).min_by_key(|length| trips / length + trips % length).unwrap_or(longest)
}

struct Batching<'p> {
    batches: &'p FxHashMap<StmtId, Batch<'p>>,
    /// The values of the loads that have been issued for the iteration that is being copied.
    issued: FxHashMap<StmtId, Value>,
}

impl StmtRewrite for Batching<'_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        match (&rewriter.old[id], self.batches.get(&id), self.issued.get(&id)) {
            (Stmt::For(for_loop), Some(batch), _) => {
                let results = self.batched_loop(rewriter, for_loop, batch);
                rewriter.bind_all(&for_loop.results, &results);
            }
            (Stmt::Load { result, .. }, _, Some(&loaded)) => rewriter.bind(*result, rewriter.new.expr(loaded)),
            _ => self.copy(rewriter, id),
        }
    }
}

impl Batching<'_> {
    /// Builds the loops over batches and the remainder loop, and returns the results.
    fn batched_loop<'b>(&mut self, rewriter: &Rewriter<'b>, for_loop: &Loop, batch: &Batch) -> Vec<Expr<'b>> {
        let builder = rewriter.new;
        let mut start = rewriter.value(for_loop.start);
        let end = rewriter.value(for_loop.end);
        let may_batch = start.lt(end) & batch.separation.test(rewriter);
        let mut carried = rewriter.values(&for_loop.initial);

        for &length in &batch.lengths {
            // Unsigned, so that no bounds are too far apart.
            let trips = (end - start).cast(Scalar::U32);
            let whole_batches =
                if length.is_power_of_two() { trips >> length.ilog2() } else { trips.binary(Op::Quot, length) };
            let batch_count = may_batch.select(whole_batches.cast(Scalar::I32), 0);
            let batch_number = builder.var(Scalar::I32).named("batch");
            carried = build_loop(batch_number, start.like(0), batch_count, &carried, |carried| {
                let first_index = batch_number * length + start;
                let indices: Vec<Expr> = (0..length).map(|step| first_index + step).collect();
                if batch.range_tests.is_empty() {
                    return self.one_batch(rewriter, for_loop, batch, &indices, carried);
                }
                let together = builder.region(|| self.one_batch(rewriter, for_loop, batch, &indices, carried));
                let one_by_one =
                    builder.region(|| self.plain_loop(rewriter, for_loop, first_index, first_index + length, carried));
                builder.branch(ranges_are_apart(rewriter, for_loop, batch, &indices), together, one_by_one)
            });
            start = start + batch_count * length;
        }
        self.plain_loop(rewriter, for_loop, start, end, &carried)
    }

    fn plain_loop<'b>(
        &mut self,
        rewriter: &Rewriter<'b>,
        for_loop: &Loop,
        start: Expr<'b>,
        end: Expr<'b>,
        initial: &[Expr<'b>],
    ) -> Vec<Expr<'b>> {
        let index = rewriter.new.var(Scalar::I32);
        build_loop(index, start, end, initial, |carried| self.iteration(rewriter, for_loop, index, carried))
    }

    /// Builds the early loads of all the iterations of a batch, then the rest of each iteration.
    fn one_batch<'b>(
        &mut self,
        rewriter: &Rewriter<'b>,
        for_loop: &Loop,
        batch: &Batch,
        indices: &[Expr<'b>],
        carried: &[Expr<'b>],
    ) -> Vec<Expr<'b>> {
        let mut iterations = Vec::new();
        for &index in indices {
            let mut issued = FxHashMap::default();
            for load in &batch.early_loads {
                let memory = load.place.memory;
                let place = Place::new(memory, value_in_iteration(rewriter, for_loop, index, load.place.index()));
                issued.insert(load.stmt, rewriter.new.load(place, rewriter.old[memory].element).value());
            }
            iterations.push((index, issued));
        }

        let mut carried = carried.to_vec();
        for (index, issued) in iterations {
            self.issued = issued;
            carried = self.iteration(rewriter, for_loop, index, &carried);
        }
        self.issued.clear();
        carried
    }
}

/// Whether, in the iterations with these indices, each tested load stays wholly below or wholly above its store.
fn ranges_are_apart<'b>(rewriter: &Rewriter<'b>, for_loop: &Loop, batch: &Batch, indices: &[Expr<'b>]) -> Expr<'b> {
    let range_of = |value: Value| {
        let first = value_in_iteration(rewriter, for_loop, indices[0], value);
        let others = indices[1..].iter().map(|&index| value_in_iteration(rewriter, for_loop, index, value));
        others.fold((first, first), |(lowest, highest), next| (lowest.min(next), highest.max(next)))
    };
    let mut are_apart = rewriter.new.constant(true);
    for &(load_index, store_index) in &batch.range_tests {
        let (lowest_loaded, highest_loaded) = range_of(load_index);
        let (lowest_stored, highest_stored) = range_of(store_index);
        are_apart = are_apart & (highest_loaded.lt(lowest_stored) | highest_stored.lt(lowest_loaded));
    }
    are_apart
}
