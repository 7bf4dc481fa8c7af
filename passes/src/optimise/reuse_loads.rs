use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, MemoryId, Region, Result, Rewriter, Stmt, StmtId, Value};

use crate::analysis::{Access, Address, AliasClass, Aliasing, Effects, UniformityInfo};
use crate::transform::{StmtRewrite, in_rounds};
use crate::{Context, Remarks, pass};

pass! {
    /// Replaces a load by the value that the thread last loaded or stored there, and drops a store that it overwrites.
    ///
    /// As in Halide, distinct buffers are taken not to overlap, so a store to one forgets nothing about another.
    /// `--may-alias` drops that assumption.
    ///
    /// ```text
    /// out[x] = src[x]
    /// out[x] = out[x] + src[x]
    /// ```
    /// becomes
    /// ```text
    /// let v = src[x]
    /// out[x] = v + v
    /// ```
    pub struct ReuseLoads = "reuse-loads", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let (options, remarks) = (context.options(), context.remarks());
    in_rounds(kernel, options, |kernel| {
        let mut search = Search {
            kernel,
            aliasing: Aliasing::of(kernel, options),
            now: 0,
            last_barrier: 0,
            histories: FxHashMap::default(),
            available: FxHashMap::default(),
            redundant: Redundant::default(),
            remarks: remarks.clone(),
        };
        search.visit_region(kernel.body());
        let mut redundant = search.redundant;
        redundant.keep_loads_that_steer_barriers(kernel);
        if redundant.accesses.is_empty() {
            remarks.idle("no load is of an element that the thread is known to hold");
            return Ok(None);
        }
        for (id, _) in kernel.stmts() {
            match redundant.accesses.get(&id) {
                Some(Some(_)) => remarks.applied(kernel.stmt_span(id), "load removed: the thread holds this element"),
                Some(None) => remarks.applied(kernel.stmt_span(id), "store removed: another overwrites it unread"),
                None => {}
            }
        }
        context.count("accesses removed", redundant.accesses.len() as u64);
        redundant.apply(kernel).map(Some)
    })
}

/// A statement's number in program order. Comparing times forgets any number of elements at once.
type Time = u64;

/// When things last happened to the memories of an alias class.
#[derive(Default)]
struct History {
    last_read: Time,
    last_write: Time,
    latest_stores: Option<StoreRun>,
}

/// Consecutive stores that are all a constant distance apart, so that each changes only the element that it names.
struct StoreRun {
    first_address: Address,
    last_write_before: Time,
}

/// What an element held at some time.
struct Available {
    value: Value,
    time: Time,
    /// The store that put it there, unless it was loaded.
    store: Option<StmtId>,
}

/// A walk in program order that tracks the contents of memory, as in the classic analysis of available expressions.
struct Search<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    now: Time,
    last_barrier: Time,
    histories: FxHashMap<AliasClass, History>,
    available: FxHashMap<Address, Available>,
    redundant: Redundant,
    remarks: Remarks,
}

impl Search<'_> {
    fn visit_region(&mut self, region: &Region) {
        let region_start = self.now;
        let mut learnt = Vec::new();
        for &id in &region.stmts {
            self.now += 1;
            if let Some((address, available)) = self.visit_stmt(id, region_start) {
                self.available.insert(address.clone(), available);
                learnt.push(address);
            }
        }
        // The values of a region go out of scope with it.
        for address in &learnt {
            self.available.remove(address);
        }
    }

    /// Notes what a statement does, and returns what it shows an element to hold.
    fn visit_stmt(&mut self, id: StmtId, region_start: Time) -> Option<(Address, Available)> {
        let stmt = &self.kernel[id];
        let plain_access = Access::of(self.kernel, id).filter(|access| !access.is_atomic);
        match (stmt, plain_access.and_then(|access| self.aliasing.address(access.place))) {
            (&Stmt::Load { result, .. }, Some(address)) => {
                if let Some(value) = self.contents(&address) {
                    self.redundant.accesses.insert(id, Some(value));
                    return None;
                }
                if self.remarks.are_wanted() && self.available.contains_key(&address) {
                    let why = "loaded again: a store or a barrier in between may change the element";
                    self.remarks.missed(self.kernel.stmt_span(id), why);
                }
                self.history(address.memory).last_read = self.now;
                Some((address, Available { value: result, time: self.now, store: None }))
            }
            (&Stmt::Store { value, .. }, Some(address)) if self.aliasing.loads_what_was_stored(address.memory) => {
                self.note_store(&address, region_start);
                Some((address, Available { value, time: self.now, store: Some(id) }))
            }
            _ => {
                // The effects of a branch are met inside it, but an iteration starts after all that the body does.
                if !matches!(stmt, Stmt::If { .. }) {
                    self.note_effects(&Effects::of_stmt(self.kernel, id));
                }
                for inner in stmt.regions() {
                    self.visit_region(inner);
                }
                None
            }
        }
    }

    fn history(&mut self, memory: MemoryId) -> &mut History {
        self.histories.entry(self.aliasing.class_of(memory)).or_default()
    }

    /// What an element holds now, if that is known.
    fn contents(&mut self, address: &Address) -> Option<Value> {
        let history = self.history(address.memory);
        let mut last_unknown_change = match &history.latest_stores {
            Some(run) if address.offset_from(&run.first_address).is_some() => run.last_write_before,
            _ => history.last_write,
        };
        if self.aliasing.changes_at_barriers(address.memory) {
            last_unknown_change = last_unknown_change.max(self.last_barrier);
        }
        let available = self.available.get(address)?;
        (available.time > last_unknown_change).then_some(available.value)
    }

    /// Notes a store, which makes an earlier one to its element dead if nothing can have seen that.
    fn note_store(&mut self, address: &Address, region_start: Time) {
        let now = self.now;
        let history = self.history(address.memory);
        let joins_run =
            history.latest_stores.as_ref().is_some_and(|run| address.offset_from(&run.first_address).is_some());
        if !joins_run {
            history.latest_stores =
                Some(StoreRun { first_address: address.clone(), last_write_before: history.last_write });
        }
        history.last_write = now;

        // A store from before this region is still needed on the paths that miss the region.
        let last_chance_to_see = history.last_read.max(self.last_barrier).max(region_start);
        if let Some(&Available { store: Some(earlier), time, .. }) = self.available.get(address)
            && time > last_chance_to_see
        {
            self.redundant.accesses.insert(earlier, None);
        }
    }

    /// Notes effects without looking at where exactly they are.
    fn note_effects(&mut self, effects: &Effects) {
        let now = self.now;
        if effects.synchronises() {
            self.last_barrier = now;
        }
        for memory in effects.read() {
            self.history(memory).last_read = now;
        }
        for memory in effects.written() {
            let history = self.history(memory);
            history.last_write = now;
            history.latest_stores = None;
        }
    }
}

#[derive(Default)]
struct Redundant {
    /// The accesses to remove, each load with the value that it would give.
    accesses: FxHashMap<StmtId, Option<Value>>,
}

impl Redundant {
    /// What a thread has stored may look less uniform than the element that it was stored to. If a barrier depends on
    /// such a load, the load stays, and so does every store, since the search took the load for gone.
    fn keep_loads_that_steer_barriers(&mut self, kernel: &Kernel) {
        if self.accesses.is_empty() || !Effects::of_region(kernel, kernel.body()).synchronises() {
            return;
        }
        let uniformity = UniformityInfo::of(kernel);
        let count_before = self.accesses.len();
        self.accesses.retain(|&id, replacement| match (kernel[id].results(), *replacement) {
            (&[result], Some(value)) => !uniformity.steers_barrier(result) || uniformity.is_block_uniform(value),
            _ => true,
        });
        if self.accesses.len() < count_before {
            self.accesses.retain(|_, replacement| replacement.is_some());
        }
    }
}

impl StmtRewrite for Redundant {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        match (self.accesses.get(&id), rewriter.old[id].results()) {
            (Some(&Some(value)), &[result]) => rewriter.bind(result, rewriter.value(value)),
            (Some(_), _) => {}
            (None, _) => self.copy(rewriter, id),
        }
    }
}
