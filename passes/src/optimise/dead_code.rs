use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{
    Expr, Kernel, Loop, MemoryId, Region, Result, Rewrite, Rewriter, Size, Stmt, StmtId, Value, ValueMap,
};

use super::loops::{in_rounds, trip_count};
use crate::{Context, pass};

pass! {
    /// Removes what cannot affect a buffer.
    ///
    /// That is unused loads, results and carried values, stores to an allocation that nothing reads, arms and loops that
    /// never run. So go the accesses that FXC refuses even where they never run: those at a constant index outside an
    /// allocation, and loads from one that nothing writes.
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

fn run(kernel: &Kernel, _: &mut Context) -> Result<Option<Kernel>> {
    let decided = in_rounds(kernel, |kernel| {
        let decide = Decide { written: kernel.written_memories() };
        kernel.stmts().any(|(_, stmt)| decide.is_settled(kernel, stmt)).then(|| kernel.rewrite(&decide)).transpose()
    })?;
    let kernel = decided.as_ref().unwrap_or(kernel);
    let live = Liveness::of(kernel);
    let needed =
        |(id, stmt): (StmtId, &Stmt)| live.stmts.contains(&id) && stmt.results().iter().all(|&v| live.values[v]);
    if kernel.stmts().all(needed) { Ok(decided) } else { kernel.rewrite(&live).map(Some) }
}

struct Decide {
    written: FxHashSet<MemoryId>,
}

impl Decide {
    /// Whether what a statement does is known now.
    fn is_settled(&self, kernel: &Kernel, stmt: &Stmt) -> bool {
        match (stmt, stmt.place().filter(|place| !kernel[place.memory].space.is_argument())) {
            (Stmt::If { condition, .. }, _) => kernel.as_int(*condition).is_some(),
            (Stmt::For(each), _) => trip_count(kernel, each).is_some_and(|trips| trips <= 1),
            (_, Some(place)) => {
                let length = if let Size::Fixed(length) = kernel[place.memory].size { length } else { u32::MAX };
                let is_outside = kernel.as_int(place.index()).is_some_and(|index| !(0..length.into()).contains(&index));
                is_outside || !self.written.contains(&place.memory)
            }
            _ => false,
        }
    }
}

impl Rewrite for Decide {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let number = |value| rewriter.value(value).as_int();
        match &rewriter.old[id] {
            stmt if !self.is_settled(rewriter.old, stmt) => rewriter.copy(id),
            Stmt::If { condition, then, otherwise, results } => {
                rewriter
                    .bind_all(results, &rewriter.inline(if number(*condition) == Some(1) { then } else { otherwise }));
            }
            Stmt::For(each) => {
                let mut state = rewriter.values(&each.initial);
                if number(each.start) < number(each.end) {
                    rewriter.bind(each.index, rewriter.value(each.start));
                    rewriter.bind_all(&each.carried, &state);
                    state = rewriter.inline(&each.body);
                }
                rewriter.bind_all(&each.results, &state);
            }
            access => {
                access.results().iter().for_each(|&var| rewriter.bind(var, rewriter.new.int(rewriter.old.ty(var), 0)))
            }
        }
    }
}

struct Liveness {
    stmts: FxHashSet<StmtId>,
    values: ValueMap<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Stmt(StmtId),
    Value(Value),
    Memory(MemoryId),
}

impl Liveness {
    fn of(kernel: &Kernel) -> Liveness {
        // What each variable, memory and nested statement needs, beyond its operands.
        let mut needs: FxHashMap<Item, Vec<Item>> = FxHashMap::default();
        let mut need = |user: Item, needed: Item| needs.entry(user).or_default().push(needed);
        let mut pending: Vec<Item> = kernel
            .memories()
            .filter(|(_, memory)| memory.space.is_argument())
            .map(|(id, _)| Item::Memory(id))
            .collect();
        for (id, stmt) in kernel.stmts() {
            let this = Item::Stmt(id);
            pending.extend(matches!(stmt, Stmt::Barrier(_)).then_some(this));
            stmt.writes().into_iter().for_each(|memory| need(Item::Memory(memory), this));
            stmt.results().iter().for_each(|&result| need(Item::Value(result), this));
            for region in stmt.regions() {
                region.stmts.iter().for_each(|&inner| need(Item::Stmt(inner), this));
                stmt.results()
                    .iter()
                    .zip(&region.yields)
                    .for_each(|(&var, &from)| need(Item::Value(var), Item::Value(from)));
            }
            match stmt {
                Stmt::Update { body, .. } => need(this, Item::Value(body.yields[0])),
                Stmt::For(each) => {
                    for ((&var, &result), &first) in each.carried.iter().zip(&each.results).zip(&each.initial) {
                        need(Item::Value(var), Item::Value(result));
                        need(Item::Value(result), Item::Value(first));
                    }
                }
                _ => {}
            }
        }

        let mut live = Liveness { stmts: FxHashSet::default(), values: kernel.value_map(false) };
        while let Some(item) = pending.pop() {
            match item {
                Item::Value(value) if !std::mem::replace(&mut live.values[value], true) => {
                    pending.extend(kernel[value].operands().iter().copied().map(Item::Value));
                }
                Item::Stmt(id) if live.stmts.insert(id) => {
                    // A loop's initial values are needed only by the results that are.
                    let count = if let Stmt::For(_) = kernel[id] { 2 } else { usize::MAX };
                    pending.extend(kernel[id].operands().into_iter().take(count).map(Item::Value));
                    pending.extend(kernel[id].reads().map(Item::Memory));
                }
                Item::Memory(_) => {}
                _ => continue,
            }
            pending.extend(needs.remove(&item).unwrap_or_default());
        }
        live
    }

    /// Those of `values` that stand at the position of a live one of `results`.
    fn kept(&self, results: &[Value], values: &[Value]) -> Vec<Value> {
        results.iter().zip(values).filter(|&(&result, _)| self.values[result]).map(|(_, &value)| value).collect()
    }
}

impl Rewrite for Liveness {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        let kept = |values: &[Value]| self.kept(stmt.results(), values);
        let region = |old: &Region| {
            let mut trimmed = old.clone();
            trimmed.yields = kept(&old.yields);
            b.region(|| rewriter.inline(&trimmed))
        };
        let results: Vec<Expr> = match stmt {
            _ if !self.stmts.contains(&id) => return,
            Stmt::If { condition, then, otherwise, .. } => {
                b.branch(rewriter.value(*condition), region(then), region(otherwise))
            }
            Stmt::For(Loop { index, start, end, carried, initial, body, .. }) => {
                let vars = kept(carried).into_iter().map(|var| rewriter.fresh(var));
                let pairs: Vec<_> = vars.zip(rewriter.values(&kept(initial))).collect();
                b.repeat(rewriter.fresh(*index), rewriter.value(*start), rewriter.value(*end), &pairs, region(body))
            }
            _ => return rewriter.copy(id),
        };
        rewriter.bind_all(&kept(stmt.results()), &results);
    }
}
