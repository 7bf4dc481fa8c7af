use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Region, Result, Rewriter, Stmt, StmtId};

use crate::analysis::Aliasing;
use crate::transform::StmtRewrite;
use crate::{Context, Tuning, pass};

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
    let aliasing = Aliasing::of(kernel, context.options());
    let mut moves = Moves::default();
    for region in kernel.regions() {
        moves.plan(kernel, &aliasing, &context.options().tuning, region);
    }
    if moves.moved.is_empty() {
        return Ok(None);
    }
    moves.apply(kernel).map(Some)
}

/// A run of loads and stores in which the loads can all go first.
#[derive(Default)]
struct Window {
    stores: Vec<StmtId>,
    load_count: u32,
    /// The last load, and how many of the stores are above it.
    last_load: Option<(StmtId, usize)>,
}

#[derive(Default)]
struct Moves {
    /// The stores to put after each load.
    stores_after: FxHashMap<StmtId, Vec<StmtId>>,
    moved: FxHashSet<StmtId>,
}

impl Moves {
    fn plan(&mut self, kernel: &Kernel, aliasing: &Aliasing, tuning: &Tuning, region: &Region) {
        let mut window = Window::default();
        for &id in &region.stmts {
            match kernel[id] {
                Stmt::Store { .. } => {
                    if window.stores.len() >= tuning.delay_max_stores() as usize {
                        self.close(&mut window);
                    }
                    window.stores.push(id);
                }
                Stmt::Load { atomic: false, .. } => {
                    let has_registers = window.stores.is_empty() || window.load_count < tuning.delay_max_loads();
                    if has_registers && window.stores.iter().all(|&store| aliasing.may_swap(store, id)) {
                        window.load_count += 1;
                        window.last_load = Some((id, window.stores.len()));
                    } else {
                        self.close(&mut window);
                    }
                }
                _ => self.close(&mut window),
            }
        }
        self.close(&mut window);
    }

    /// Moves the stores of a window below its last load, and starts an empty one.
    fn close(&mut self, window: &mut Window) {
        let Window { mut stores, last_load, .. } = std::mem::take(window);
        if let Some((load, stores_above @ 1..)) = last_load {
            stores.truncate(stores_above);
            self.moved.extend(&stores);
            self.stores_after.insert(load, stores);
        }
    }
}

impl StmtRewrite for Moves {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        if self.moved.contains(&id) {
            return;
        }
        self.copy(rewriter, id);
        for store in self.stores_after.remove(&id).unwrap_or_default() {
            rewriter.new.set_span(rewriter.old.stmt_span(store));
            self.copy(rewriter, store);
        }
    }
}
