use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Loop, Region, Result, Rewriter, Scope, Stmt, StmtId, Value, ValueMap};

use crate::analysis::Effects;
use crate::transform::{StmtRewrite, counted_loops, in_rounds};
use crate::{Context, Remarks, pass};

pass! {
    /// Merges neighbouring reductions over one range that read the same memory, so that they share their work.
    ///
    /// ```text
    /// let total = for i in range(0, n) with a = 0 { yield a + src[i] }
    /// let most = for j in range(0, n) with b = 0 { yield max(b, src[j]) }
    /// ```
    /// becomes
    /// ```text
    /// let total, most = for i in range(0, n) with a = 0, b = 0 { yield a + src[i], max(b, src[i]) }
    /// ```
    pub struct FuseLoops = "fuse-loops", run
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let (options, remarks) = (context.options(), context.remarks());
    in_rounds(kernel, options, |kernel| {
        if counted_loops(kernel).len() < 2 {
            remarks.idle("the kernel has fewer than two loops");
            return Ok(None);
        }
        let scopes = kernel.scopes();
        let mut fusion = Fusion { remarks: remarks.clone(), ..Fusion::default() };
        for region in kernel.regions() {
            fusion.plan(kernel, &scopes, region, options.tuning.fuse_max_loops() as usize);
        }
        if fusion.followers.is_empty() {
            remarks.idle("no loop could join the one before it");
            return Ok(None);
        }
        context.count("loops fused", fusion.followers.len() as u64);
        fusion.apply(kernel).map(Some)
    })
}

/// A loop that only loads.
struct Reduction<'k> {
    id: StmtId,
    for_loop: &'k Loop,
    effects: Effects,
}

impl<'k> Reduction<'k> {
    fn of(kernel: &'k Kernel, id: StmtId) -> Option<Reduction<'k>> {
        let Stmt::For(for_loop) = &kernel[id] else { return None };
        let effects = Effects::of_stmt(kernel, id);
        effects.only_loads().then_some(Reduction { id, for_loop, effects })
    }

    /// Why this loop cannot, or should not, join a group of the loops just before it.
    fn obstacle(&self, kernel: &Kernel, scopes: &ValueMap<Scope>, group: &[Reduction]) -> Option<&'static str> {
        let leader = &group[0];
        if (leader.for_loop.start, leader.for_loop.end) != (self.for_loop.start, self.for_loop.end) {
            return Some("its bounds differ from those of the loop before");
        }
        if !self.effects.read().any(|memory| leader.effects.reads(memory)) {
            return Some("it reads nothing that the loop before reads");
        }
        let needed = self.values_needed_beyond(kernel, scopes, scopes[leader.for_loop.index]);
        let mut earlier_results = group.iter().flat_map(|earlier| &earlier.for_loop.results);
        earlier_results.any(|result| needed.contains(result)).then_some("it needs the result of a loop before it")
    }

    /// The values that this loop needs, at any remove, and that are not available throughout `scope`.
    fn values_needed_beyond(&self, kernel: &Kernel, scopes: &ValueMap<Scope>, scope: Scope) -> FxHashSet<Value> {
        let mut pending = Vec::new();
        let nested = kernel.walk(&self.for_loop.body).map(|(_, stmt)| stmt);
        for stmt in nested.chain([&kernel[self.id]]) {
            pending.extend(stmt.operands());
            for region in stmt.regions() {
                pending.extend(&region.yields);
            }
        }
        let mut needed = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if !scopes[value].covers(scope) && needed.insert(value) {
                pending.extend(kernel[value].operands());
            }
        }
        needed
    }
}

#[derive(Default)]
struct Fusion<'k> {
    /// The loops of each group, by the first of them, which leads it.
    groups: FxHashMap<StmtId, Vec<&'k Loop>>,
    /// The other loops of every group.
    followers: FxHashSet<StmtId>,
    remarks: Remarks,
}

impl<'k> Fusion<'k> {
    fn plan(&mut self, kernel: &'k Kernel, scopes: &ValueMap<Scope>, region: &Region, max_loops: usize) {
        let mut group: Vec<Reduction> = Vec::new();
        for &id in &region.stmts {
            let Some(reduction) = Reduction::of(kernel, id) else {
                group.clear();
                continue;
            };
            if group.is_empty() || group.len() >= max_loops {
                group.clear();
            } else if let Some(why) = reduction.obstacle(kernel, scopes, &group) {
                self.remarks.missed(kernel.stmt_span(id), format_args!("not fused: {why}"));
                group.clear();
            } else {
                self.remarks.applied(kernel.stmt_span(id), "fused with the loop before it");
                let leader = &group[0];
                self.groups.entry(leader.id).or_insert_with(|| vec![leader.for_loop]).push(reduction.for_loop);
                self.followers.insert(id);
            }
            group.push(reduction);
        }
    }

    fn fuse(&mut self, rewriter: &Rewriter, loops: &[&Loop]) {
        let builder = rewriter.new;
        let leader = loops[0];
        let index = rewriter.fresh(leader.index);
        let mut carried = Vec::new();
        for for_loop in loops {
            rewriter.bind(for_loop.index, index);
            for (&variable, &initial) in for_loop.carried.iter().zip(&for_loop.initial) {
                carried.push((rewriter.fresh(variable), rewriter.value(initial)));
            }
        }
        let body = builder.region(|| loops.iter().flat_map(|for_loop| self.inline(rewriter, &for_loop.body)).collect());
        let new_results =
            builder.repeat(index, rewriter.value(leader.start), rewriter.value(leader.end), &carried, body);
        let old_results: Vec<Value> = loops.iter().flat_map(|for_loop| &for_loop.results).copied().collect();
        rewriter.bind_all(&old_results, &new_results);
    }
}

impl StmtRewrite for Fusion<'_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        if let Some(loops) = self.groups.remove(&id) {
            self.fuse(rewriter, &loops);
        } else if !self.followers.contains(&id) {
            self.copy(rewriter, id);
        }
    }
}
