use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Region, Result, Rewrite, Rewriter, Space, Stmt, StmtId, Value};

use super::loops::in_rounds;
use crate::analysis::addresses::{Address, Addresses, Storage};
use crate::{Context, pass};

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
    in_rounds(kernel, |kernel| {
        let addresses = Addresses::of(kernel, context.options().may_alias);
        let mut histories: FxHashMap<Storage, History> = FxHashMap::default();
        for memory in kernel.stmts().filter_map(|(_, stmt)| stmt.writes()) {
            histories.entry(addresses.storage(memory)).or_default().is_public = kernel[memory].space != Space::Private;
        }
        let (known, needless) = Default::default();
        let mut walk = Walk { kernel, addresses, now: 0, last_barrier: 0, histories, known, needless };
        walk.region(kernel.body());
        let needless = Needless(walk.needless);
        context.count("accesses removed", needless.0.len() as u64);
        (!needless.0.is_empty()).then(|| kernel.rewrite(&needless)).transpose()
    })
}

/// When things last happened to some storage. Comparing times forgets any number of elements at once.
#[derive(Default)]
struct History {
    /// Whether other threads write it.
    is_public: bool,
    read: u64,
    written: u64,
    /// One of the latest run of stores that are all a constant distance apart, and the last write before that run.
    run: Option<(Address, u64)>,
}

/// What an element held at some time, and the store that put it there.
struct Known {
    value: Value,
    time: u64,
    store: Option<StmtId>,
}

struct Walk<'k> {
    kernel: &'k Kernel,
    addresses: Addresses<'k>,
    now: u64,
    last_barrier: u64,
    histories: FxHashMap<Storage, History>,
    known: FxHashMap<Address, Known>,
    needless: FxHashMap<StmtId, Option<Value>>,
}

impl Walk<'_> {
    fn region(&mut self, region: &Region) {
        let (kernel, entered, mut learnt) = (self.kernel, self.now, Vec::new());
        for &id in &region.stmts {
            self.now += 1;
            let stmt = &kernel[id];
            let address = stmt.place().and_then(|place| self.addresses.get(place));
            let (address, value, store) = match (stmt, address) {
                (&Stmt::Load { result, atomic: false, .. }, Some(address)) => {
                    if let Some(value) = self.contents(&address) {
                        self.needless.insert(id, Some(value));
                        continue;
                    }
                    self.forget(stmt);
                    (address, result, None)
                }
                (&Stmt::Store { value, .. }, Some(address)) if self.addresses.keeps_stores(address.memory) => {
                    self.overwrite(&address, entered);
                    (address, value, Some(id))
                }
                (Stmt::For(each), _) => {
                    // A later iteration starts after all that the body does.
                    kernel.walk(&each.body).for_each(|(_, inner)| self.forget(inner));
                    self.region(&each.body);
                    continue;
                }
                _ => {
                    self.forget(stmt);
                    stmt.regions().into_iter().for_each(|inner| self.region(inner));
                    continue;
                }
            };
            self.known.insert(address.clone(), Known { value, time: self.now, store });
            learnt.push(address);
        }
        learnt.iter().for_each(|address| _ = self.known.remove(address));
    }

    fn history(&mut self, memory: sylvite_ir::MemoryId) -> &mut History {
        self.histories.entry(self.addresses.storage(memory)).or_default()
    }

    fn contents(&mut self, address: &Address) -> Option<Value> {
        let last_barrier = self.last_barrier;
        let history = self.history(address.memory);
        let by_stores = match &history.run {
            Some((run, before)) if run.is_beside(address) => *before,
            _ => history.written,
        };
        let changed = by_stores.max(if history.is_public { last_barrier } else { 0 });
        self.known.get(address).filter(|known| known.time > changed).map(|known| known.value)
    }

    /// Notes a store in a region that was entered at `entered`.
    fn overwrite(&mut self, address: &Address, entered: u64) {
        let (now, last_barrier) = (self.now, self.last_barrier);
        let history = self.history(address.memory);
        if !history.run.as_ref().is_some_and(|(run, _)| run.is_beside(address)) {
            history.run = Some((address.clone(), history.written));
        }
        history.written = now;
        let last_seen = history.read.max(last_barrier).max(entered);
        let unseen = self.known.get(address).filter(|known| known.time > last_seen).and_then(|known| known.store);
        self.needless.extend(unseen.map(|store| (store, None)));
    }

    /// Notes a statement's effects without looking at where exactly they are.
    fn forget(&mut self, stmt: &Stmt) {
        let now = self.now;
        if let Stmt::Barrier(_) = stmt {
            self.last_barrier = now;
        }
        if let Some(memory) = stmt.reads() {
            self.history(memory).read = now;
        }
        if let Some(memory) = stmt.writes() {
            let history = self.history(memory);
            (history.written, history.run) = (now, None);
        }
    }
}

/// The accesses to remove, each load with the value that it would give.
struct Needless(FxHashMap<StmtId, Option<Value>>);

impl Rewrite for Needless {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        match self.0.get(&id) {
            Some(value) => rewriter.bind_all(rewriter.old[id].results(), &rewriter.values(value.as_slice())),
            None => rewriter.copy(id),
        }
    }
}
