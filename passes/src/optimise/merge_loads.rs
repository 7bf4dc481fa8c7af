use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, MemoryId, Place, Region, Result, Rewrite, Rewriter, Space, Stmt, StmtId, Value, ValueMap};

use super::loops::in_rounds;
use crate::analysis::polynomials::{Polynomial, Polynomials};
use crate::{Bindings, Context, pass};

pass! {
    /// Moves the loads with which both arms of a branch end to after the branch.
    ///
    /// The arms hand on indices in place of values, and only one for all those that keep their distance from each other.
    /// With native bindings the loads stay, since those of an image's interior may then be wide ones.
    ///
    /// ```text
    /// let a, b = if inside { yield src[x], src[x + 1] } else { yield src[last], src[last + 1] }
    /// ```
    /// becomes
    /// ```text
    /// let at = if inside { yield x } else { yield last }
    /// let a = src[at]
    /// let b = src[at + 1]
    /// ```
    pub struct MergeLoads = "merge-loads", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if context.options().bindings == Bindings::Native {
        return Ok(None);
    }
    in_rounds(kernel, |kernel| {
        let (uses, mut polynomials) = (kernel.use_counts(), Polynomials::of(kernel));
        let merge = |(id, stmt)| Some((id, Merge::of(kernel, &uses, &mut polynomials, stmt)?));
        let merges = Merges(kernel.stmts().filter_map(merge).collect());
        context.count("loads merged", merges.0.values().map(|merge| merge.loads.len() as u64).sum());
        (!merges.0.is_empty()).then(|| kernel.rewrite(&merges)).transpose()
    })
}

/// A result of the branch that is loaded after it.
struct Merged {
    result: Value,
    memory: MemoryId,
    /// Which of the indices that are handed on it is near, and how far from that it is.
    leader: usize,
    distance: Polynomial,
}

#[derive(Default)]
struct Merge {
    loads: Vec<Merged>,
    /// The indices that are handed on, in each arm, by the difference between the two.
    leaders: IndexMap<(MemoryId, Polynomial), [Value; 2], FxBuildHasher>,
    /// The loads that leave the arms, and the positions of the results that stay.
    gone: FxHashSet<StmtId>,
    kept: Vec<usize>,
}

impl Merge {
    fn of(kernel: &Kernel, uses: &ValueMap<u32>, polynomials: &mut Polynomials, branch: &Stmt) -> Option<Merge> {
        let Stmt::If { then, otherwise, results, .. } = branch else { return None };
        let (mut merge, [first, second]) =
            (Merge::default(), [then, otherwise].map(|arm| last_loads(kernel, uses, arm)));
        // Variables are numbered in program order, which the loads keep: neighbours find each other in the cache.
        let mut positions: Vec<usize> = (0..results.len()).collect();
        positions.sort_by_key(|&position| then.yields[position]);
        for position in positions {
            let pair = first.get(&then.yields[position]).zip(second.get(&otherwise.yields[position]));
            let Some((&(a, here), &(b, there))) = pair.filter(|(a, b)| a.1.memory == b.1.memory) else {
                merge.kept.push(position);
                continue;
            };
            let (memory, index) = (here.memory, polynomials.get(here.index()));
            let entry = merge.leaders.entry((memory, index.plus(&polynomials.get(there.index()), -1)));
            let (leader, [leading, _]) = (entry.index(), *entry.or_insert([here.index(), there.index()]));
            // It is the same polynomial in both arms, so its factors are defined outside them.
            let distance = index.plus(&polynomials.get(leading), -1);
            merge.loads.push(Merged { result: results[position], memory, leader, distance });
            merge.gone.extend([a, b]);
        }
        (!merge.loads.is_empty()).then_some(merge)
    }
}

/// The loads from buffers that an arm only yields, and after which it changes no memory and passes no barrier.
fn last_loads<'k>(kernel: &'k Kernel, uses: &ValueMap<u32>, arm: &Region) -> FxHashMap<Value, (StmtId, &'k Place)> {
    let is_quiet = |stmt: &Stmt| stmt.writes().is_none() && !matches!(stmt, Stmt::Barrier(_));
    let is_all_quiet = |id: &&StmtId| {
        let inside = kernel[**id].regions().into_iter().flat_map(|region| kernel.walk(region));
        is_quiet(&kernel[**id]) && inside.map(|(_, stmt)| stmt).all(is_quiet)
    };
    let only_yielded = |&id: &StmtId| match &kernel[id] {
        Stmt::Load { result, place, atomic: false } if uses[*result] == 1 => {
            let memory = &kernel[place.memory];
            (memory.space == Space::Buffer && !memory.mixed).then_some((*result, (id, place)))
        }
        _ => None,
    };
    arm.stmts.iter().rev().take_while(is_all_quiet).filter_map(only_yielded).collect()
}

struct Merges(FxHashMap<StmtId, Merge>);

impl Rewrite for Merges {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let (Stmt::If { condition, then, otherwise, results }, Some(merge)) = (&old[id], self.0.get(&id)) else {
            return rewriter.copy(id);
        };
        let arm = |region: &Region, side: usize| {
            let mut rest = region.clone();
            rest.stmts.retain(|id| !merge.gone.contains(id));
            let kept = merge.kept.iter().map(|&position| region.yields[position]);
            rest.yields = kept.chain(merge.leaders.values().map(|indices| indices[side])).collect();
            b.region(|| rewriter.inline(&rest))
        };
        let handed_on = b.branch(rewriter.value(*condition), arm(then, 0), arm(otherwise, 1));
        let (kept, leaders) = handed_on.split_at(merge.kept.len());
        merge.kept.iter().zip(kept).for_each(|(&position, &value)| rewriter.bind(results[position], value));
        for Merged { result, memory, leader, distance } in &merge.loads {
            let index = distance.added_to(leaders[*leader], |factor| rewriter.value(factor));
            rewriter.bind(*result, b.load(Place::new(*memory, index), old.ty(*result).scalar));
        }
    }
}
