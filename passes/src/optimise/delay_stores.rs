use std::cell::OnceCell;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, MemoryId, Region, Result, Rewriter, Space, Stmt, StmtId, Value};

use crate::analysis::{Address, Affine, Aliasing, Separation, Uniformity, UniformityInfo, fallback_stmts};
use crate::transform::{StmtRewrite, has_room_to_nest};
use crate::{Context, Tuning, pass};

pass! {
    /// Moves stores below the loads that cannot see them.
    ///
    /// A driver must assume that buffers overlap, so it makes each load wait for the stores above it. Loads that are
    /// issued together wait for memory only once. Where the elements are a stride apart, as the planes of a sum are, the
    /// new order runs under a test that they differ.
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
    let options = context.options();
    let planner = Planner {
        kernel,
        aliasing: Aliasing::of(kernel, options),
        tuning: &options.tuning,
        uniformity: OnceCell::new(),
    };
    let fallbacks = fallback_stmts(kernel);
    let has_room = has_room_to_nest(kernel);
    let mut moves = Moves::default();
    for region in kernel.regions() {
        let may_test = has_room && region.stmts.first().is_some_and(|first| !fallbacks.contains(first));
        for window in planner.worthwhile_windows(&region.stmts, may_test) {
            context
                .remarks()
                .applied(kernel.stmt_span(window.stmts[0]), "the loads that follow this store now go before it");
            moves.moved.extend(&window.stmts);
            moves.windows.insert(window.stmts[0], window);
        }
    }
    if moves.windows.is_empty() {
        context.remarks().idle("no load comes soon after a store that it could pass");
        return Ok(None);
    }
    moves.apply(kernel).map(Some)
}

/// A run of statements, from a store to a load, in which the loads can all go first.
#[derive(Default)]
struct Window {
    stmts: Vec<StmtId>,
    /// The addresses of each store and later load that only a test can tell apart.
    conflicts: Vec<(Address, Address)>,
    /// The results of the loads that must wait for the test: those in a conflict, and those that depend on one.
    late_results: FxHashSet<Value>,
    separation: Separation,
}

struct Planner<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    tuning: &'k Tuning,
    uniformity: OnceCell<UniformityInfo>,
}

impl Planner<'_> {
    /// A test doubles its window's code. Where too few loads gain by it, the window is planned again without.
    fn worthwhile_windows(&self, stmts: &[StmtId], may_test: bool) -> Vec<Window> {
        let mut worthwhile = Vec::new();
        for window in self.windows(stmts, may_test) {
            if window.conflicts.is_empty() {
                worthwhile.push(window);
            } else if let Some(separation) = self.test_for(&window) {
                worthwhile.push(Window { separation, ..window });
            } else {
                worthwhile.extend(self.windows(&window.stmts, false));
            }
        }
        worthwhile
    }

    /// The test that a window's conflicts do not happen, if it is worth making and likely to pass.
    fn test_for(&self, window: &Window) -> Option<Separation> {
        // The loaded values come out of the test's branch, and might look less uniform for it.
        let steers_barrier = window.stmts.iter().any(|&id| self.uniformity().stmt_steers_barrier(id));
        if steers_barrier || window.late_results.len() < self.tuning.delay_min_tested_loads() as usize {
            return None;
        }
        let mut pairwise = Separation::default();
        for (stored, loaded) in &window.conflicts {
            pairwise.require(&stored.index, &loaded.index);
        }
        if pairwise.test_count() <= window.stmts.len() {
            return Some(pairwise);
        }
        let mut indices = IndexMap::<MemoryId, IndexSet<&Affine, FxBuildHasher>, FxBuildHasher>::default();
        for address in window.conflicts.iter().flat_map(|(stored, loaded)| [stored, loaded]) {
            indices.entry(address.memory).or_default().insert(&address.index);
        }
        let mut by_order = Separation::default();
        for in_program_order in indices.into_values() {
            by_order.require_ascending(vec![in_program_order.into_iter().cloned().collect()]);
        }
        Some(by_order)
    }

    fn windows(&self, stmts: &[StmtId], may_test: bool) -> Vec<Window> {
        let mut windows = Vec::new();
        let mut open = Window::default();
        let mut stores = Vec::new();
        // The loads that are in flight together. Those just before the first store count too.
        let mut load_count = 0;
        for &id in stmts {
            // Where the loads would otherwise wait for one another, they are worth more registers.
            let share = if open.conflicts.is_empty() { 1 } else { 2 };
            let joins = match self.kernel[id] {
                Stmt::Store { .. } => stores.len() < (share * self.tuning.delay_max_stores()) as usize,
                Stmt::Load { result, atomic: false, .. } => {
                    load_count += 1;
                    let has_registers = load_count <= share * self.tuning.delay_max_loads();
                    stores.is_empty() || (has_registers && self.let_pass(id, result, &stores, &mut open, may_test))
                }
                _ => false,
            };
            if !joins {
                windows.push(std::mem::take(&mut open));
                stores.clear();
                load_count = 0;
            }
            if matches!(self.kernel[id], Stmt::Store { .. }) {
                stores.push(id);
            }
            if !stores.is_empty() {
                open.stmts.push(id);
            }
        }
        windows.push(open);

        for window in &mut windows {
            while window.stmts.pop_if(|&mut last| matches!(self.kernel[last], Stmt::Store { .. })).is_some() {}
        }
        windows.retain(|window| !window.stmts.is_empty());
        windows
    }

    /// Whether a load can go above some stores. If that takes a test, the window notes it.
    fn let_pass(&self, load: StmtId, result: Value, stores: &[StmtId], window: &mut Window, may_test: bool) -> bool {
        let mut conflicts = Vec::new();
        for &store in stores.iter().filter(|&&store| !self.aliasing.may_swap(store, load)) {
            match self.testable_conflict(store, load, window).filter(|_| may_test) {
                Some(conflict) => conflicts.push(conflict),
                None => return false,
            }
        }
        if !conflicts.is_empty() || self.needs_late_result(load, window) {
            window.late_results.insert(result);
        }
        window.conflicts.extend(conflicts);
        true
    }

    fn testable_conflict(&self, store: StmtId, load: StmtId, window: &Window) -> Option<(Address, Address)> {
        let stored = self.aliasing.address(self.kernel[store].place()?)?;
        let loaded = self.aliasing.address(self.kernel[load].place()?)?;
        let is_one_buffer = stored.memory == loaded.memory && self.kernel[stored.memory].space == Space::Buffer;
        let is_testable = is_one_buffer
            && self.are_planes_apart(&stored, &loaded)
            && !self.needs_late_result(store, window)
            && !self.needs_late_result(load, window);
        is_testable.then_some((stored, loaded))
    }

    /// Whether some of the distance is known at launch. Indices that differ by data alone would often fail the test.
    fn are_planes_apart(&self, a: &Address, b: &Address) -> bool {
        let distance = &a.index - &b.index;
        let is_known_at_launch = |&factor: &Value| {
            self.uniformity().of_value(factor) == Uniformity::Launch && !self.uniformity().depends_on_memory(factor)
        };
        distance.offset() != 0 || distance.terms().iter().any(|term| term.factors.iter().all(is_known_at_launch))
    }

    fn uniformity(&self) -> &UniformityInfo {
        self.uniformity.get_or_init(|| UniformityInfo::of(self.kernel))
    }

    /// Whether the place of an access depends on a load that must wait for the window's test.
    fn needs_late_result(&self, access: StmtId, window: &Window) -> bool {
        // A value comes after its operands, so none before this one can depend on any of them.
        let Some(&first_late) = window.late_results.iter().min() else { return false };
        let mut pending = self.kernel[access].place().map_or(Vec::new(), |place| place.coordinates.to_vec());
        let mut visited = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if window.late_results.contains(&value) {
                return true;
            }
            if value > first_late && visited.insert(value) {
                pending.extend(self.kernel[value].operands());
            }
        }
        false
    }
}

#[derive(Default)]
struct Moves {
    /// By their first statements.
    windows: FxHashMap<StmtId, Window>,
    moved: FxHashSet<StmtId>,
}

impl StmtRewrite for Moves {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        if let Some(window) = self.windows.get(&id) {
            reorder(rewriter, window);
        } else if !self.moved.contains(&id) {
            self.copy(rewriter, id);
        }
    }
}

/// The loads that need no test go first, since the test may need their values.
fn reorder(rewriter: &Rewriter, window: &Window) {
    let (old, builder) = (rewriter.old, rewriter.new);
    let is_early_load = |id: StmtId| matches!(old[id].results(), [result] if !window.late_results.contains(result));
    let (mut early, mut rest) = (Region::default(), Region::default());
    (early.stmts, rest.stmts) = window.stmts.iter().partition(|&&id| is_early_load(id));
    rewriter.inline(&early);
    if window.separation.is_proved() {
        rewriter.inline(&rest);
        return;
    }

    rest.yields = rest.stmts.iter().flat_map(|&id| old[id].results()).copied().collect();
    let mut loads_first = rest.clone();
    loads_first.stmts.sort_by_key(|&id| matches!(old[id], Stmt::Store { .. }));
    let arm = |region: &Region| builder.region(|| rewriter.scoped(|| rewriter.inline(region)));
    let loaded = builder.branch(window.separation.test(rewriter), arm(&loads_first), arm(&rest));
    rewriter.bind_all(&rest.yields, &loaded);
}
