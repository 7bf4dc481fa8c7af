use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Loop, MemoryId, Place, Region, Result, Rewriter, Size, Stmt, StmtId, Value, ValueMap};

use crate::analysis::Effects;
use crate::transform::{StmtRewrite, in_rounds, trip_count};
use crate::{Context, pass};

pass! {
    /// Removes what cannot affect a buffer.
    ///
    /// That is unused loads, results and carried values, stores to an allocation that nothing reads, arms and loops that
    /// never run. It also removes the accesses that FXC refuses even in code that never runs: those at a constant index
    /// outside an allocation, and loads from one that nothing writes.
    ///
    /// ```text
    /// let unused = src[0]
    /// if true { out[0] = 1 } else { out[1] = 1 }
    /// ```
    /// becomes
    /// ```text
    /// out[0] = 1
    /// ```
    pub struct DeadCode = "dead-code", run
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let remarks = context.remarks();
    let folded = in_rounds(kernel, context.options(), |kernel| {
        let mut folding = Folding { effects: Effects::of_region(kernel, kernel.body()) };
        let foldable: Vec<_> = kernel.stmts().filter(|(_, stmt)| folding.can_fold(kernel, stmt)).collect();
        for &(id, _) in &foldable {
            remarks.applied(kernel.stmt_span(id), "folded: its outcome is known at compile time");
        }
        if foldable.is_empty() { Ok(None) } else { folding.apply(kernel).map(Some) }
    })?;
    let kernel = folded.as_ref().unwrap_or(kernel);

    let mut liveness = Liveness::of(kernel);
    let dead: Vec<_> = kernel.stmts().filter(|&(id, stmt)| !liveness.needs_all_of(id, stmt)).collect();
    if dead.is_empty() {
        remarks.idle("every statement can affect a buffer");
        return Ok(folded);
    }
    for (id, _) in dead {
        let what = if liveness.stmts.contains(&id) { "some of its results" } else { "it" };
        remarks.applied(kernel.stmt_span(id), format_args!("removed {what}, which cannot affect a buffer"));
    }
    liveness.apply(kernel).map(Some)
}

/// Replaces the statements whose outcome is known at compile time.
struct Folding {
    /// Those of the whole kernel.
    effects: Effects,
}

impl Folding {
    fn can_fold(&self, kernel: &Kernel, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::If { condition, .. } => kernel.constant(*condition).is_some(),
            Stmt::For(for_loop) => trip_count(kernel, for_loop).is_some_and(|trips| trips <= 1),
            _ => stmt.place().is_some_and(|place| self.is_undefined(kernel, place)),
        }
    }

    /// Whether a place lies outside its allocation, or in one that nothing writes.
    fn is_undefined(&self, kernel: &Kernel, place: &Place) -> bool {
        let memory = &kernel[place.memory];
        if memory.space.is_argument() {
            return false;
        }
        let length = if let Size::Fixed(length) = memory.size { length } else { u32::MAX };
        let is_outside = kernel.as_int(place.index()).is_some_and(|index| !(0..length.into()).contains(&index));
        is_outside || !self.effects.writes(place.memory)
    }
}

impl StmtRewrite for Folding {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let old = rewriter.old;
        let stmt = &old[id];
        let results = match stmt {
            _ if !self.can_fold(old, stmt) => return self.copy(rewriter, id),
            Stmt::If { condition, then, otherwise, .. } => {
                let taken = if old.as_int(*condition) == Some(1) { then } else { otherwise };
                self.inline(rewriter, taken)
            }
            Stmt::For(for_loop) if trip_count(old, for_loop) == Some(0) => rewriter.values(&for_loop.initial),
            Stmt::For(for_loop) => {
                rewriter.bind(for_loop.index, rewriter.value(for_loop.start));
                rewriter.bind_all(&for_loop.carried, &rewriter.values(&for_loop.initial));
                self.inline(rewriter, &for_loop.body)
            }
            access => access.results().iter().map(|&result| rewriter.new.int(old.ty(result), 0)).collect(),
        };
        rewriter.bind_all(stmt.results(), &results);
    }
}

/// Something that can be live or dead.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Stmt(StmtId),
    Value(Value),
    Memory(MemoryId),
}

/// What each item needs besides its own operands.
#[derive(Default)]
struct Needs(FxHashMap<Item, Vec<Item>>);

impl Needs {
    fn add(&mut self, user: Item, needed: Item) {
        self.0.entry(user).or_default().push(needed);
    }

    /// Makes each of `users` need the value at its position.
    fn add_pairwise(&mut self, users: &[Value], needed: &[Value]) {
        for (&user, &needed) in users.iter().zip(needed) {
            self.add(Item::Value(user), Item::Value(needed));
        }
    }

    fn add_stmt(&mut self, id: StmtId, stmt: &Stmt) {
        let this = Item::Stmt(id);
        if let Some(memory) = stmt.writes() {
            self.add(Item::Memory(memory), this);
        }
        for &result in stmt.results() {
            self.add(Item::Value(result), this);
        }
        for region in stmt.regions() {
            for &inner in &region.stmts {
                self.add(Item::Stmt(inner), this);
            }
            if can_drop_results(stmt) {
                self.add_pairwise(stmt.results(), &region.yields);
            } else {
                for &yielded in &region.yields {
                    self.add(this, Item::Value(yielded));
                }
            }
        }
        if let Stmt::For(for_loop) = stmt {
            // A carried variable, its initial value and its result stay or go together.
            self.add_pairwise(&for_loop.carried, &for_loop.results);
            self.add_pairwise(&for_loop.results, &for_loop.initial);
        }
    }
}

fn can_drop_results(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::If { .. } | Stmt::For(_))
}

/// The statements and values that can affect an argument, found by marking from the arguments and the barriers.
struct Liveness {
    stmts: FxHashSet<StmtId>,
    values: ValueMap<bool>,
}

impl Liveness {
    fn of(kernel: &Kernel) -> Liveness {
        let arguments = kernel.memories().filter(|(_, memory)| memory.space.is_argument());
        let mut pending: Vec<Item> = arguments.map(|(id, _)| Item::Memory(id)).collect();
        let mut needs = Needs::default();
        for (id, stmt) in kernel.stmts() {
            needs.add_stmt(id, stmt);
            if matches!(stmt, Stmt::Barrier(_)) {
                pending.push(Item::Stmt(id));
            }
        }

        let mut live = Liveness { stmts: FxHashSet::default(), values: kernel.value_map(false) };
        while let Some(item) = pending.pop() {
            match item {
                Item::Value(value) if !live.values[value] => {
                    live.values[value] = true;
                    pending.extend(kernel[value].operands().iter().copied().map(Item::Value));
                }
                Item::Stmt(id) if live.stmts.insert(id) => match &kernel[id] {
                    Stmt::For(for_loop) => pending.extend([for_loop.start, for_loop.end].map(Item::Value)),
                    stmt => {
                        pending.extend(stmt.operands().into_iter().map(Item::Value));
                        pending.extend(stmt.reads().map(Item::Memory));
                    }
                },
                Item::Memory(_) => {}
                Item::Value(_) | Item::Stmt(_) => continue,
            }
            pending.extend(needs.0.remove(&item).unwrap_or_default());
        }
        live
    }

    fn needs_all_of(&self, id: StmtId, stmt: &Stmt) -> bool {
        let has_dead_result = can_drop_results(stmt) && stmt.results().iter().any(|&result| !self.values[result]);
        self.stmts.contains(&id) && !has_dead_result
    }

    /// Those of `values` that stand at the position of a live one of `results`.
    fn at_live_positions(&self, results: &[Value], values: &[Value]) -> Vec<Value> {
        let live_pairs = results.iter().zip(values).filter(|&(&result, _)| self.values[result]);
        live_pairs.map(|(_, &value)| value).collect()
    }

    /// A new region that yields only for the live ones of `results`.
    fn trimmed_region(&mut self, rewriter: &Rewriter, region: &Region, results: &[Value]) -> Region {
        let mut trimmed = region.clone();
        trimmed.yields = self.at_live_positions(results, &region.yields);
        rewriter.new.region(|| self.inline(rewriter, &trimmed))
    }
}

impl StmtRewrite for Liveness {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let builder = rewriter.new;
        let stmt = &rewriter.old[id];
        let new_results = match stmt {
            _ if !self.stmts.contains(&id) => return,
            Stmt::If { condition, then, otherwise, results } => {
                let condition = rewriter.value(*condition);
                let then = self.trimmed_region(rewriter, then, results);
                let otherwise = self.trimmed_region(rewriter, otherwise, results);
                builder.branch(condition, then, otherwise)
            }
            Stmt::For(Loop { index, start, end, carried, initial, body, results, .. }) => {
                let initial = rewriter.values(&self.at_live_positions(results, initial));
                let variables = self.at_live_positions(results, carried).into_iter().map(|old| rewriter.fresh(old));
                let carried: Vec<_> = variables.zip(initial).collect();
                let (index, start, end) = (rewriter.fresh(*index), rewriter.value(*start), rewriter.value(*end));
                let body = self.trimmed_region(rewriter, body, results);
                builder.repeat(index, start, end, &carried, body)
            }
            _ => return self.copy(rewriter, id),
        };
        rewriter.bind_all(&self.at_live_positions(stmt.results(), stmt.results()), &new_results);
    }
}
