use std::cell::RefCell;

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Expr, Kernel, Loop, Place, Result, Rewrite, Rewriter, Scalar, Schedule, Slot, Space, Stmt, StmtId, Value,
};

use super::loops::{has_loops, iteration, repeat, trip_count};
use crate::analysis::addresses::Addresses;
use crate::{Context, pass};

/// How many iterations go into a batch, and the largest body that is worth that many copies.
const BATCH: i32 = 8;
const MAX_BODY: usize = 24;
const MAX_LOADS: usize = 3;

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
    if !has_loops(kernel) {
        return Ok(None);
    }
    let (addresses, schedule) = (Addresses::of(kernel, context.options().may_alias), Schedule::of(kernel));
    let batch = |(id, stmt): (StmtId, &Stmt)| {
        let Stmt::For(each) = stmt else { return None };
        let slots = each.body.stmts.iter().map(|&inner| Slot::Before(inner)).chain([Slot::End(id, 0)]);
        let size: usize = slots.map(|slot| 1 + schedule.at(slot).len()).sum();
        let is_long = trip_count(kernel, each).is_none_or(|trips| trips >= 2 * BATCH as u64);
        Some((id, (size <= MAX_BODY && is_long).then(|| Batch::of(kernel, &addresses, each))??))
    };
    let batches = Batches { loops: kernel.stmts().filter_map(batch).collect(), issued: RefCell::default() };
    context.count("loops batched", batches.loops.len() as u64);
    (!batches.loops.is_empty()).then(|| kernel.rewrite(&batches)).transpose()
}

struct Batch {
    /// The loads to issue early.
    loads: Vec<(Value, Place)>,
    /// A load's index, a store's, and a number of iterations later at which the first must not equal the second.
    hazards: Vec<(Value, Value, i32)>,
}

impl Batch {
    fn of(kernel: &Kernel, addresses: &Addresses, each: &Loop) -> Option<Batch> {
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for &id in &each.body.stmts {
            match &kernel[id] {
                Stmt::Load { result, place, atomic: false } => loads.push((*result, place, stores.len())),
                Stmt::Store { place, .. } => stores.push(place),
                _ => return None,
            }
        }
        let mut batch = Batch { loads: Vec::new(), hazards: Vec::new() };
        for (result, place, stores_above) in
            loads.into_iter().filter(|load| kernel[load.1.memory].space == Space::Buffer)
        {
            if let Some(hazards) = hazards(addresses, each, place, &stores, stores_above) {
                batch.hazards.extend(hazards);
                batch.loads.push((result, place.clone()));
            }
        }
        let is_held_up = stores.iter().any(|place| kernel[place.memory].space.is_argument());
        (is_held_up && (1..=MAX_LOADS).contains(&batch.loads.len()) && batch.hazards.len() <= 2 * BATCH as usize)
            .then_some(batch)
    }
}

/// What must be tested for a load to go early, or `None` if it cannot.
fn hazards(
    addresses: &Addresses,
    each: &Loop,
    load: &Place,
    stores: &[&Place],
    stores_above: usize,
) -> Option<Vec<(Value, Value, i32)>> {
    let (loaded, step) = addresses.in_loop(load, each)?;
    let mut tests = Vec::new();
    for (position, store) in stores.iter().enumerate() {
        if addresses.storage(store.memory) != addresses.storage(load.memory) {
            continue;
        }
        // With equal steps, the distance between the two is the same throughout the loop.
        let (stored, _) = addresses.in_loop(store, each).filter(|it| it.0.memory == load.memory && it.1 == step)?;
        for later in i32::from(position >= stores_above)..BATCH {
            match loaded.index.plus(&step, later).plus(&stored.index, -1).constant() {
                Some(0) => return None,
                Some(_) => {}
                None => tests.push((load.index(), store.index(), later)),
            }
        }
    }
    Some(tests)
}

struct Batches {
    loops: FxHashMap<StmtId, Batch>,
    /// The new values of the loads that have been issued for the iteration being copied.
    issued: RefCell<FxHashMap<Value, Value>>,
}

impl Batches {
    fn build<'b>(&self, rewriter: &Rewriter<'b>, each: &Loop, batch: &Batch) -> Vec<Expr<'b>> {
        let (old, b) = (rewriter.old, rewriter.new);
        let (start, end) = (rewriter.value(each.start), rewriter.value(each.end));
        let at = |index: Expr<'b>, value: Value| {
            rewriter.scoped(|| {
                rewriter.bind(each.index, index);
                rewriter.value(value)
            })
        };
        let apart = batch.hazards.iter().map(|&(load, store, later)| at(start + later, load).ne(at(start, store)));
        let allowed = apart.fold(start.lt(end), |all, one| all & one);
        let count = ((end - start).cast(Scalar::U32) >> BATCH.ilog2()).cast(Scalar::I32);
        let count = allowed.select(count, 0);

        let number = b.var(Scalar::I32).named("batch");
        let state = repeat(number, start.like(0), count, &rewriter.values(&each.initial), |state| {
            let indices = (0..BATCH).map(|step| number * BATCH + start + step);
            let load = |index, (result, place): &(Value, Place)| {
                let place = Place::new(place.memory, at(index, place.index()));
                (*result, b.load(place, old.ty(*result).scalar).value())
            };
            let issued: Vec<_> =
                indices.map(|index| (index, batch.loads.iter().map(|it| load(index, it)).collect())).collect();
            issued.into_iter().fold(state.to_vec(), |state, (index, loaded)| {
                self.issued.replace(loaded);
                iteration(rewriter, each, index, &state)
            })
        });
        self.issued.take();
        let index = b.var(Scalar::I32);
        repeat(index, start + count * BATCH, end, &state, |state| iteration(rewriter, each, index, state))
    }
}

impl Rewrite for Batches {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let stmt = &rewriter.old[id];
        let issued = stmt.results().first().and_then(|result| self.issued.borrow().get(result).copied());
        match (stmt, self.loops.get(&id), issued) {
            (Stmt::For(each), Some(batch), _) => rewriter.bind_all(&each.results, &self.build(rewriter, each, batch)),
            (Stmt::Load { result, .. }, _, Some(value)) => rewriter.bind(*result, rewriter.new.expr(value)),
            _ => rewriter.copy(id),
        }
    }
}
