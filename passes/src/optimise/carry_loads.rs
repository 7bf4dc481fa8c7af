use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Loop, Place, Result, Rewrite, Rewriter, Space, Stmt, StmtId, Value, ValueMap};

use super::loops::{has_loops, in_rounds, when_it_runs};
use crate::analysis::Facts;
use crate::analysis::addresses::{Address, Addresses, Storage};
use crate::{Context, pass};

/// Each load that leaves a loop holds a register throughout it.
const MAX_CARRIED: usize = 32;
/// Storage that a body stores to more often than this is left alone, since each load is compared with each store.
const MAX_STORES: usize = 64;

pass! {
    /// Takes a load out of a loop if the iteration before has its value: it loaded or stored the same element.
    ///
    /// That covers invariant loads, sliding windows and running totals.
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
    in_rounds(kernel, |kernel| {
        if !has_loops(kernel) {
            return Ok(None);
        }
        let addresses = Addresses::of(kernel, context.options().may_alias);
        let written = kernel.stmts().filter_map(|(_, stmt)| stmt.writes());
        let public = written.filter(|&memory| kernel[memory].space != Space::Private);
        let public: FxHashSet<Storage> = public.map(|memory| addresses.storage(memory)).collect();
        let in_loop = |(id, stmt): (StmtId, &Stmt)| match stmt {
            Stmt::For(each) => {
                Some((id, choose(kernel, &addresses, &public, each))).filter(|entry| !entry.1.is_empty())
            }
            _ => None,
        };
        let loops: FxHashMap<StmtId, Vec<Carried>> = kernel.stmts().filter_map(in_loop).collect();
        let loads: FxHashSet<Value> = loops.values().flatten().map(|carried| carried.load).collect();
        context.count("loads carried", loads.len() as u64);
        (!loads.is_empty()).then(|| kernel.rewrite(&Plan { loops, loads, facts: Facts::of(kernel) })).transpose()
    })
}

struct Carried {
    load: Value,
    place: Place,
    /// The value of this iteration that the next one would load. An invariant load's is itself.
    next: Value,
}

/// `public` is the storage that other threads may change at a barrier.
fn choose(kernel: &Kernel, addresses: &Addresses, public: &FxHashSet<Storage>, each: &Loop) -> Vec<Carried> {
    let own: Vec<&Stmt> = each.body.stmts.iter().map(|&id| &kernel[id]).collect();
    let mut stores: FxHashMap<Storage, Vec<(usize, &Place)>> = FxHashMap::default();
    let (mut unruly, mut has_barrier) = (FxHashSet::default(), false);
    for (position, stmt) in own.iter().copied().enumerate() {
        if let Stmt::Store { place, .. } = stmt {
            stores.entry(addresses.storage(place.memory)).or_default().push((position, place));
            continue;
        }
        let nested = stmt.regions().into_iter().flat_map(|region| kernel.walk(region)).map(|(_, inner)| inner);
        for inner in nested.chain([stmt]) {
            has_barrier |= matches!(inner, Stmt::Barrier(_));
            unruly.extend(inner.writes().map(|memory| addresses.storage(memory)));
        }
    }
    // Whether nothing in a stretch of the body can change an element.
    let is_undisturbed = |place: &Place, stretch: std::ops::Range<usize>| {
        let storage = addresses.storage(place.memory);
        let stores = stores.get(&storage).map_or(&[][..], Vec::as_slice);
        !(unruly.contains(&storage) || (has_barrier && public.contains(&storage)) || stores.len() > MAX_STORES)
            && stores.iter().all(|(at, stored)| !stretch.contains(at) || !addresses.may_overlap(place, stored))
    };

    let mut left_behind: FxHashMap<Address, Value> = FxHashMap::default();
    for (position, stmt) in own.iter().enumerate() {
        let (place, value) = match stmt {
            Stmt::Load { place, result, atomic: false } => (place, *result),
            Stmt::Store { place, value } if addresses.keeps_stores(place.memory) => (place, *value),
            _ => continue,
        };
        if is_undisturbed(place, position + 1..own.len()) {
            left_behind.extend(addresses.get(place).map(|address| (address, value)));
        }
    }
    let carried = own.iter().enumerate().filter_map(|(position, stmt)| {
        let Stmt::Load { place, result, atomic: false } = stmt else { return None };
        let (address, step) = addresses.in_loop(place, each).filter(|_| is_undisturbed(place, 0..position))?;
        let next = *left_behind.get(&Address { index: address.index.plus(&step, 1), ..address })?;
        Some(Carried { load: *result, place: place.clone(), next })
    });
    carried.take(MAX_CARRIED).collect()
}

struct Plan {
    loops: FxHashMap<StmtId, Vec<Carried>>,
    loads: FxHashSet<Value>,
    facts: ValueMap<Facts>,
}

impl Rewrite for Plan {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let (each, loads) = match (&old[id], self.loops.get(&id)) {
            (Stmt::For(each), Some(loads)) => (each, loads),
            (Stmt::Load { result, .. }, _) if self.loads.contains(result) => return,
            _ => return rewriter.copy(id),
        };
        when_it_runs(rewriter, &self.facts, each, || {
            let (start, end) = (rewriter.value(each.start), rewriter.value(each.end));
            let firsts: Vec<_> = rewriter.scoped(|| {
                rewriter.bind(each.index, start);
                loads.iter().map(|it| b.load(rewriter.place(&it.place), old.ty(it.load).scalar)).collect()
            });
            let vars = each.carried.iter().map(|&var| rewriter.fresh(var));
            let (mut pairs, mut nexts): (Vec<_>, _) = (vars.zip(rewriter.values(&each.initial)).collect(), Vec::new());
            for (carried, first) in loads.iter().zip(firsts) {
                if carried.next == carried.load {
                    rewriter.bind(carried.load, first);
                } else {
                    pairs.push((rewriter.fresh(carried.load), first));
                    nexts.push(carried.next);
                }
            }
            let index = rewriter.fresh(each.index);
            let body = b.region(|| [rewriter.inline(&each.body), rewriter.values(&nexts)].concat());
            b.repeat(index, start, end, &pairs, body)[..each.results.len()].to_vec()
        });
    }
}
