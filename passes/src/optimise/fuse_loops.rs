use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Loop, MemoryId, Result, Rewrite, Rewriter, Scope, Stmt, StmtId, Value, ValueMap};

use super::loops::{has_loops, in_rounds};
use crate::{Context, pass};

/// Each loop that joins brings its accumulators along.
const MAX_FUSED: usize = 8;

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
    in_rounds(kernel, |kernel| {
        if !has_loops(kernel) {
            return Ok(None);
        }
        let (scopes, mut groups) = (kernel.scopes(), Groups::default());
        for region in kernel.regions() {
            let mut group: Vec<Reduction> = Vec::new();
            for &id in &region.stmts {
                let next = Reduction::of(kernel, id);
                if next.as_ref().is_some_and(|next| next.can_join(kernel, &group, &scopes)) {
                    groups.members.entry(group[0].id).or_insert_with(|| vec![group[0].id]).push(id);
                    groups.joined.insert(id);
                } else {
                    group.clear();
                }
                group.extend(next);
            }
        }
        context.count("loops fused", groups.joined.len() as u64);
        (!groups.joined.is_empty()).then(|| kernel.rewrite(&groups)).transpose()
    })
}

/// A loop that only loads.
struct Reduction<'k> {
    id: StmtId,
    each: &'k Loop,
    reads: FxHashSet<MemoryId>,
}

impl<'k> Reduction<'k> {
    fn of(kernel: &'k Kernel, id: StmtId) -> Option<Reduction<'k>> {
        let Stmt::For(each) = &kernel[id] else { return None };
        let inside = || kernel.walk(&each.body).map(|(_, stmt)| stmt);
        let is_quiet = |stmt: &Stmt| matches!(stmt, Stmt::Load { atomic: false, .. } | Stmt::If { .. } | Stmt::For(_));
        inside().all(is_quiet).then(|| Reduction { id, each, reads: inside().filter_map(Stmt::reads).collect() })
    }

    fn can_join(&self, kernel: &Kernel, group: &[Reduction], scopes: &ValueMap<Scope>) -> bool {
        let Some(first) = group.first().filter(|_| group.len() < MAX_FUSED) else { return false };
        if (first.each.start, first.each.end) != (self.each.start, self.each.end)
            || first.reads.is_disjoint(&self.reads)
        {
            return false;
        }
        let inside = kernel.walk(&self.each.body).map(|(_, stmt)| stmt).chain([&kernel[self.id]]);
        let used = inside.flat_map(|stmt| {
            stmt.operands().into_iter().chain(stmt.regions().into_iter().flat_map(|inner| inner.yields.iter().copied()))
        });
        let (mut pending, mut seen): (Vec<Value>, FxHashSet<Value>) = (used.collect(), FxHashSet::default());
        while let Some(value) = pending.pop() {
            if !scopes[value].covers(scopes[first.each.index]) && seen.insert(value) {
                pending.extend(kernel[value].operands());
            }
        }
        group.iter().flat_map(|earlier| &earlier.each.results).all(|result| !seen.contains(result))
    }
}

#[derive(Default)]
struct Groups {
    /// The loops of each group, by its first.
    members: FxHashMap<StmtId, Vec<StmtId>>,
    joined: FxHashSet<StmtId>,
}

impl Rewrite for Groups {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let as_loop = |&id: &StmtId| if let Stmt::For(each) = &old[id] { Some(each) } else { None };
        let loops: Vec<&Loop> = self.members.get(&id).into_iter().flatten().filter_map(as_loop).collect();
        let Some(first) = loops.first() else {
            return if !self.joined.contains(&id) {
                rewriter.copy(id);
            };
        };
        let index = rewriter.fresh(first.index);
        loops.iter().for_each(|each| rewriter.bind(each.index, index));
        let carried = loops.iter().flat_map(|each| each.carried.iter().zip(&each.initial));
        let carried: Vec<_> = carried.map(|(&var, &initial)| (rewriter.fresh(var), rewriter.value(initial))).collect();
        let body = b.region(|| loops.iter().flat_map(|each| rewriter.inline(&each.body)).collect());
        let results = b.repeat(index, rewriter.value(first.start), rewriter.value(first.end), &carried, body);
        rewriter.bind_all(&loops.iter().flat_map(|each| each.results.clone()).collect::<Vec<_>>(), &results);
    }
}
