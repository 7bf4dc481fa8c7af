use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Expr, Kernel, Loop, Place, Result, Rewriter, Stmt, StmtId, Value};

use crate::analysis::{
    Address, AliasClass, Aliasing, Effects, FactsInScope, Separation, UniformityInfo, fallback_stmts,
};
use crate::transform::{
    StmtRewrite, always_runs, counted_loops, guard_loop, in_rounds, under_test, value_in_iteration,
};
use crate::{Context, Tuning, pass};

/// Each of these is a distance between rows, and a loop that needs more is no simple recurrence.
const MAX_TESTS: usize = 2;

pass! {
    /// Takes a load out of a loop if the iteration before has its value: it loaded or stored the same element.
    ///
    /// That covers invariant loads, sliding windows and running totals. In a short loop whose rows are a stride apart, as
    /// in a recursive filter, it may take a test that the stride is not zero.
    ///
    /// ```text
    /// for i in range(0, 9) { out[i] = src[i] + src[i + 1] }
    /// ```
    /// becomes
    /// ```text
    /// for i in range(0, 9) with left = src[0] {
    ///   let right = src[i + 1]
    ///   out[i] = left + right
    ///   yield right
    /// }
    /// ```
    pub struct CarryLoads = "carry-loads", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let (options, remarks) = (context.options(), context.remarks());
    in_rounds(kernel, options, |kernel| {
        let loops = counted_loops(kernel);
        if loops.is_empty() {
            remarks.idle("the kernel has no loop");
            return Ok(None);
        }
        let aliasing = Aliasing::of(kernel, options);
        let fallbacks = fallback_stmts(kernel);
        let mut carried = FxHashMap::default();
        let mut tests = FxHashMap::default();
        for (id, for_loop) in loops {
            let body = Body::of(kernel, &aliasing, &options.tuning, for_loop);
            let mut loads = body.loads_to_carry(None);
            let mut separation = Separation::default();
            if body.is_short_and_straight() && !fallbacks.contains(&id) {
                let tested_loads = body.loads_to_carry(Some(&mut separation));
                if tested_loads.len() > loads.len() && separation.test_count() <= MAX_TESTS {
                    loads = tested_loads;
                    tests.insert(id, separation);
                }
            }
            if loads.is_empty() {
                remarks.missed(
                    kernel.stmt_span(id),
                    "nothing carried: no load is known to get what the iteration before held",
                );
            } else {
                carried.insert(id, loads);
            }
        }
        if !carried.is_empty() {
            // What a thread has stored may look less uniform than the element that it was stored to.
            let uniformity = UniformityInfo::of(kernel);
            carried.retain(|_, loads| loads.iter().all(|load| !uniformity.steers_barrier(load.result)));
            carried.retain(|id, _| !tests.contains_key(id) || !uniformity.stmt_steers_barrier(*id));
        }
        if carried.is_empty() {
            return Ok(None);
        }
        for (id, _) in kernel.stmts().filter(|(id, _)| carried.contains_key(id)) {
            let count = carried[&id].len();
            remarks
                .applied(kernel.stmt_span(id), format_args!("{count} of its loads now come from the iteration before"));
        }
        let removed: FxHashSet<Value> = carried.values().flatten().map(|load| load.result).collect();
        context.count("loads carried", removed.len() as u64);
        Carrying { facts: FactsInScope::of(kernel), carried: &carried, tests: &tests, removed }.apply(kernel).map(Some)
    })
}

/// A load whose value the iteration before already has.
struct CarriedLoad<'k> {
    result: Value,
    place: &'k Place,
    /// The value of this iteration that the next one would load. For an invariant load, that is its own result.
    next: Value,
}

/// The body of a loop, with what can change memory in it.
struct Body<'k, 'a> {
    for_loop: &'k Loop,
    aliasing: &'a Aliasing<'k>,
    tuning: &'a Tuning,
    /// The body's own statements. A position is an index into these.
    stmts: Vec<&'k Stmt>,
    /// Its own stores, each with its position.
    stores: FxHashMap<AliasClass, Vec<(usize, &'k Place)>>,
    /// The effects of all else: atomics, barriers and nested statements.
    other_effects: Effects,
}

impl<'k, 'a> Body<'k, 'a> {
    fn of(kernel: &'k Kernel, aliasing: &'a Aliasing<'k>, tuning: &'a Tuning, for_loop: &'k Loop) -> Body<'k, 'a> {
        let mut stores: FxHashMap<AliasClass, Vec<_>> = FxHashMap::default();
        let mut others = Vec::new();
        for (position, &id) in for_loop.body.stmts.iter().enumerate() {
            match &kernel[id] {
                Stmt::Store { place, .. } => {
                    stores.entry(aliasing.class_of(place.memory)).or_default().push((position, place));
                }
                _ => others.push(id),
            }
        }
        let stmts = for_loop.body.stmts.iter().map(|&id| &kernel[id]).collect();
        Body { for_loop, aliasing, tuning, stmts, stores, other_effects: Effects::of_stmts(kernel, &others) }
    }

    /// Whether a second copy of the loop would be little code.
    fn is_short_and_straight(&self) -> bool {
        self.stmts.len() <= self.tuning.carry_max_tested_size() as usize
            && self.stmts.iter().all(|stmt| stmt.place().is_some())
    }

    /// With a `separation`, elements are taken to differ wherever a test before the loop can show it.
    fn loads_to_carry(&self, mut separation: Option<&mut Separation>) -> Vec<CarriedLoad<'k>> {
        let contents_at_end = self.contents_at_end(separation.as_deref_mut());
        let mut loads = Vec::new();
        for (position, stmt) in self.stmts.iter().enumerate() {
            if let Stmt::Load { place, result, atomic: false } = stmt
                && let Some((address, stride)) = self.aliasing.address_in_loop(place, self.for_loop)
                && let Some(&next) = contents_at_end.get(&address.advanced(&stride))
                && self.is_unchanged(place, 0..position, separation.as_deref_mut())
            {
                loads.push(CarriedLoad { result: *result, place, next });
            }
        }
        loads.truncate(self.tuning.carry_max_loads() as usize);
        loads
    }

    /// The elements whose contents are known when an iteration ends, because it loaded or stored them.
    fn contents_at_end(&self, mut separation: Option<&mut Separation>) -> FxHashMap<Address, Value> {
        let mut contents = FxHashMap::default();
        for (position, stmt) in self.stmts.iter().enumerate() {
            let (place, value) = match stmt {
                Stmt::Load { place, result, atomic: false } => (place, *result),
                Stmt::Store { place, value } if self.aliasing.loads_what_was_stored(place.memory) => (place, *value),
                _ => continue,
            };
            if self.is_unchanged(place, position + 1..self.stmts.len(), separation.as_deref_mut())
                && let Some(address) = self.aliasing.address(place)
            {
                contents.insert(address, value);
            }
        }
        contents
    }

    /// Whether no statement at these positions can change an element.
    fn is_unchanged(&self, place: &Place, positions: Range<usize>, mut separation: Option<&mut Separation>) -> bool {
        if self.aliasing.may_change(&self.other_effects, place.memory) {
            return false;
        }
        let Some(stores) = self.stores.get(&self.aliasing.class_of(place.memory)) else { return true };
        if stores.len() > self.tuning.carry_max_stores() as usize {
            return false;
        }
        let mut stores_between = stores.iter().filter(|(position, _)| positions.contains(position));
        stores_between.all(|(_, stored)| {
            !self.aliasing.may_overlap(place, stored)
                || separation.as_deref_mut().is_some_and(|separation| self.separate(place, stored, separation))
        })
    }

    /// Requires two places to differ, if their distance is the same in every iteration.
    fn separate(&self, a: &Place, b: &Place, separation: &mut Separation) -> bool {
        match (self.aliasing.address_in_loop(a, self.for_loop), self.aliasing.address_in_loop(b, self.for_loop)) {
            (Some((a, a_stride)), Some((b, b_stride))) => {
                a.memory == b.memory && a_stride == b_stride && separation.require(&a.index, &b.index)
            }
            _ => false,
        }
    }
}

struct Carrying<'c, 'k> {
    facts: FactsInScope<'k>,
    /// The loads that leave each loop.
    carried: &'c FxHashMap<StmtId, Vec<CarriedLoad<'k>>>,
    /// The tests that some of those loops need.
    tests: &'c FxHashMap<StmtId, Separation>,
    /// The results of them all.
    removed: FxHashSet<Value>,
}

impl StmtRewrite for Carrying<'_, '_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        match (&rewriter.old[id], self.carried.get(&id)) {
            (Stmt::For(for_loop), Some(loads)) => {
                let always_runs = always_runs(&self.facts, id, for_loop);
                guard_loop(rewriter, for_loop, always_runs, || match self.tests.get(&id) {
                    Some(separation) => {
                        under_test(rewriter, id, separation, || self.carrying_loop(rewriter, for_loop, loads))
                    }
                    None => self.carrying_loop(rewriter, for_loop, loads),
                });
            }
            (Stmt::Load { result, .. }, _) if self.removed.contains(result) => {}
            _ => self.copy(rewriter, id),
        }
    }
}

impl Carrying<'_, '_> {
    /// Builds the loads of the first iteration, then the loop that carries them on, and returns its own results.
    fn carrying_loop<'b>(&mut self, rewriter: &Rewriter<'b>, for_loop: &Loop, loads: &[CarriedLoad]) -> Vec<Expr<'b>> {
        let builder = rewriter.new;
        let start = rewriter.value(for_loop.start);
        let end = rewriter.value(for_loop.end);

        let mut carried = Vec::new();
        for (&variable, &initial) in for_loop.carried.iter().zip(&for_loop.initial) {
            carried.push((rewriter.fresh(variable), rewriter.value(initial)));
        }
        let mut body = for_loop.body.clone();
        for load in loads {
            let first_index = value_in_iteration(rewriter, for_loop, start, load.place.index());
            let first = builder.load(Place::new(load.place.memory, first_index), rewriter.old.ty(load.result).scalar);
            if load.next == load.result {
                rewriter.bind(load.result, first);
            } else {
                carried.push((rewriter.fresh(load.result), first));
                body.yields.push(load.next);
            }
        }

        let index = rewriter.fresh(for_loop.index);
        let body = builder.region(|| self.inline(rewriter, &body));
        let mut results = builder.repeat(index, start, end, &carried, body);
        results.truncate(for_loop.results.len());
        results
    }
}
