use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Region, Result, Rewrite, Rewriter, Stmt, StmtId};

use crate::analysis::addresses::Addresses;
use crate::{Context, pass};

/// Each waiting store holds two registers, and each load that passes it one. With too many, fewer threads fit on the GPU.
const MAX_WAITING: usize = 16;
const MAX_LOADS: usize = 24;

pass! {
    /// Moves stores below the loads that cannot see them.
    ///
    /// A driver must assume that buffers overlap, so it makes each load wait for the stores above it. Loads that are
    /// issued together wait for memory only once.
    ///
    /// ```text
    /// out[x] = src[x]
    /// out[x + 1] = src[x + 1]
    /// ```
    /// becomes
    /// ```text
    /// let a = src[x]
    /// let b = src[x + 1]
    /// out[x] = a
    /// out[x + 1] = b
    /// ```
    pub struct DelayStores = "delay-stores", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let addresses = LazyCell::new(|| Addresses::of(kernel, context.options().may_alias));
    let mut moves = Moves::default();
    for region in kernel.regions() {
        moves.plan(kernel, region, &|store, load| match (kernel[store].place(), load.place()) {
            (Some(stored), Some(loaded)) => !addresses.may_overlap(stored, loaded),
            _ => false,
        });
    }
    (!moves.after.is_empty()).then(|| kernel.rewrite(&moves)).transpose()
}

#[derive(Default)]
struct Moves {
    /// The stores to put after each load.
    after: FxHashMap<StmtId, Vec<StmtId>>,
    moved: FxHashSet<StmtId>,
}

impl Moves {
    fn plan(&mut self, kernel: &Kernel, region: &Region, independent: &dyn Fn(StmtId, &Stmt) -> bool) {
        let (mut waiting, mut loads) = (Vec::new(), 0);
        // The last load that could pass the waiting stores, and how many of them there were then.
        let mut passed: Option<(StmtId, usize)> = None;
        for id in region.stmts.iter().copied().map(Some).chain([None]) {
            let stmt = id.map(|id| &kernel[id]);
            let is_store = matches!(stmt, Some(Stmt::Store { .. }));
            match (id, stmt) {
                (Some(id), Some(load @ Stmt::Load { atomic: false, .. }))
                    if (waiting.is_empty() || loads < MAX_LOADS)
                        && waiting.iter().all(|&store| independent(store, load)) =>
                {
                    loads += 1;
                    passed = Some((id, waiting.len())).filter(|_| !waiting.is_empty());
                }
                _ if is_store && waiting.len() < MAX_WAITING => {}
                _ => {
                    if let Some((load, count)) = passed.take() {
                        self.moved.extend(&waiting[..count]);
                        self.after.insert(load, waiting[..count].to_vec());
                    }
                    waiting.clear();
                    loads = 0;
                }
            }
            waiting.extend(id.filter(|_| is_store));
        }
    }
}

impl Rewrite for Moves {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        if self.moved.contains(&id) {
            return;
        }
        rewriter.copy(id);
        for &store in self.after.get(&id).into_iter().flatten() {
            rewriter.new.set_span(rewriter.old.stmt_span(store));
            rewriter.copy(store);
        }
    }
}
