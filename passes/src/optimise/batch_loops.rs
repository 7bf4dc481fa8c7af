use rustc_hash::FxHashMap;
use sylvite_ir::{Expr, Kernel, Loop, Op, Place, Result, Rewriter, Scalar, Space, Stmt, StmtId, Value};

use crate::analysis::{Access, Aliasing, CodeSize, UniformityInfo};
use crate::transform::{StmtRewrite, build_loop, counted_loops, trip_count, value_in_iteration};
use crate::{Context, Tuning, pass};

pass! {
    /// Makes a small loop that loads and stores buffers issue the loads of eight iterations at once.
    ///
    /// Otherwise each iteration waits for memory. The original loop follows, for the iterations left over. Where a stride
    /// decides whether a load could see an earlier store, it is tested at run time, and the original loop does it all.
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
        return Ok(None);
    }
    let tuning = &context.options().tuning;
    let planner = Planner { kernel, aliasing: Aliasing::of(kernel, context.options()), tuning };
    let sizes = CodeSize::of(kernel);
    let mut batches = FxHashMap::default();
    for (id, for_loop) in loops {
        let is_small = sizes.inside(id) < tuning.batch_max_size().into();
        let is_long = trip_count(kernel, for_loop).is_none_or(|trips| trips >= 2 * tuning.batch_iterations());
        if is_small
            && is_long
            && let Some(batch) = planner.plan(for_loop)
        {
            batches.insert(id, batch);
        }
    }
    if batches.values().any(|batch| !batch.hazards.is_empty()) {
        // Threads may disagree on the test for hazards, and so on how often each of the two loops runs.
        let uniformity = UniformityInfo::of(kernel);
        batches.retain(|&id, batch| batch.hazards.is_empty() || !uniformity.stmt_steers_barrier(id));
    }
    if batches.is_empty() {
        return Ok(None);
    }
    context.count("loops batched", batches.len() as u64);
    let length = tuning.batch_iterations();
    Batching { batches: &batches, length, issued: FxHashMap::default() }.apply(kernel).map(Some)
}

/// How one loop is batched.
#[derive(Default)]
struct Batch<'k> {
    /// The loads that are issued for all the iterations at once.
    early_loads: Vec<Access<'k>>,
    hazards: Vec<Hazard>,
}

/// A load that would miss an earlier iteration's store if their indices met, which only a test at run time rules out.
struct Hazard {
    store_index: Value,
    load_index: Value,
    /// How many iterations after the store the load is.
    iterations_later: u32,
}

struct Planner<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    tuning: &'k Tuning,
}

impl<'k> Planner<'k> {
    fn plan(&self, for_loop: &Loop) -> Option<Batch<'k>> {
        let mut body = Vec::new();
        for &id in &for_loop.body.stmts {
            body.push(Access::of(self.kernel, id).filter(|access| !access.is_atomic)?);
        }
        let space_of = |access: &Access| self.kernel[access.place.memory].space;
        // Without a store to a buffer, the driver overlaps the loads by itself.
        if !body.iter().any(|access| access.writes && space_of(access).is_argument()) {
            return None;
        }

        let mut batch = Batch::default();
        for (position, access) in body.iter().enumerate() {
            if access.reads
                && space_of(access) == Space::Buffer
                && let Some(hazards) = self.hazards(for_loop, &body, position)
            {
                batch.hazards.extend(hazards);
                batch.early_loads.push(*access);
            }
        }
        let has_few_loads = (1..=self.tuning.batch_max_loads() as usize).contains(&batch.early_loads.len());
        let has_few_tests = batch.hazards.len() <= 2 * self.tuning.batch_iterations() as usize;
        (has_few_loads && has_few_tests).then_some(batch)
    }

    /// What must be tested for the load at a position of the body to go early. `None` if it cannot.
    fn hazards(&self, for_loop: &Loop, body: &[Access], load_position: usize) -> Option<Vec<Hazard>> {
        let load = body[load_position].place;
        let (load_address, stride) = self.aliasing.address_in_loop(load, for_loop)?;
        let mut hazards = Vec::new();
        for (store_position, access) in body.iter().enumerate() {
            let store = access.place;
            if !access.writes || self.aliasing.class_of(store.memory) != self.aliasing.class_of(load.memory) {
                continue;
            }
            // With equal strides, the distance between the two is the same throughout the loop.
            let (store_address, store_stride) = self.aliasing.address_in_loop(store, for_loop)?;
            if store.memory != load.memory || store_stride != stride {
                return None;
            }
            let first_passed = if store_position < load_position { 0 } else { 1 };
            for iterations_later in first_passed..self.tuning.batch_iterations() {
                let later_index = load_address.index.plus_scaled(&stride, iterations_later as i32);
                if later_index == store_address.index {
                    return None;
                }
                if !later_index.never_equals(&store_address.index) {
                    hazards.push(Hazard { store_index: store.index(), load_index: load.index(), iterations_later });
                }
            }
        }
        Some(hazards)
    }
}

struct Batching<'p> {
    batches: &'p FxHashMap<StmtId, Batch<'p>>,
    /// The iterations in a batch.
    length: u32,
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
    /// Builds the loop over batches and the remainder loop, and returns the results.
    fn batched_loop<'b>(&mut self, rewriter: &Rewriter<'b>, for_loop: &Loop, batch: &Batch) -> Vec<Expr<'b>> {
        let builder = rewriter.new;
        let start = rewriter.value(for_loop.start);
        let end = rewriter.value(for_loop.end);
        let length = self.length;

        let mut may_batch = start.lt(end);
        for hazard in &batch.hazards {
            let loaded = value_in_iteration(rewriter, for_loop, start + hazard.iterations_later, hazard.load_index);
            let stored = value_in_iteration(rewriter, for_loop, start, hazard.store_index);
            may_batch = may_batch & loaded.ne(stored);
        }
        // Unsigned, so that no bounds are too far apart.
        let trip_count = (end - start).cast(Scalar::U32);
        let whole_batches =
            if length.is_power_of_two() { trip_count >> length.ilog2() } else { trip_count.binary(Op::Quot, length) };
        let batch_count = may_batch.select(whole_batches.cast(Scalar::I32), 0);

        let batch_number = builder.var(Scalar::I32).named("batch");
        let initial = rewriter.values(&for_loop.initial);
        let after_batches = build_loop(batch_number, start.like(0), batch_count, &initial, |carried| {
            self.one_batch(rewriter, for_loop, batch, batch_number * length + start, carried)
        });

        let index = builder.var(Scalar::I32);
        build_loop(index, start + batch_count * length, end, &after_batches, |carried| {
            self.iteration(rewriter, for_loop, index, carried)
        })
    }

    /// Builds the early loads of all the iterations of a batch, then the rest of each iteration.
    fn one_batch<'b>(
        &mut self,
        rewriter: &Rewriter<'b>,
        for_loop: &Loop,
        batch: &Batch,
        first_index: Expr<'b>,
        carried: &[Expr<'b>],
    ) -> Vec<Expr<'b>> {
        let mut iterations = Vec::new();
        for step in 0..self.length {
            let index = first_index + step;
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
