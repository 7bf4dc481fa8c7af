use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, MemoryId, Place, Region, Result, Rewriter, Space, Stmt, StmtId, Value, ValueMap};

use crate::analysis::{Access, Affine, AffineForms, Effects, UniformityInfo};
use crate::transform::{StmtRewrite, in_rounds};
use crate::{Bindings, Context, pass};

pass! {
    /// Moves the loads with which both arms of a branch end to after the branch.
    ///
    /// The arms then yield the indices of those loads in place of their values. Indices that are the same distance apart
    /// in both arms, such as `i` and `i + 1`, need only one result between them.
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
    let (options, remarks) = (context.options(), context.remarks());
    if options.bindings == Bindings::Native {
        remarks.idle("with native bindings, loads stay in their arms, where they may become wide ones");
        return Ok(None);
    }
    in_rounds(kernel, options, |kernel| {
        let is_branch_with_results = |stmt: &Stmt| matches!(stmt, Stmt::If { results, .. } if !results.is_empty());
        if !kernel.stmts().any(|(_, stmt)| is_branch_with_results(stmt)) {
            remarks.idle("no branch yields a value");
            return Ok(None);
        }
        let planner = Planner { kernel, use_counts: kernel.use_counts(), forms: AffineForms::of(kernel) };
        let mut merges: FxHashMap<StmtId, Merge> =
            kernel.stmts().filter_map(|(id, stmt)| Some((id, planner.merge_for(stmt)?))).collect();
        if !merges.is_empty() {
            // A uniform index may come to be computed from a base that is not.
            let uniformity = UniformityInfo::of(kernel);
            merges.retain(|_, merge| merge.loads.iter().all(|load| !uniformity.steers_barrier(load.result)));
        }
        for (id, _) in kernel.stmts().filter(|(_, stmt)| is_branch_with_results(stmt)) {
            let span = kernel.stmt_span(id);
            match merges.get(&id) {
                Some(merge) => {
                    remarks.applied(span, format_args!("{} loads moved to after the branch", merge.loads.len()))
                }
                None => {
                    remarks.missed(span, "no load moved: the arms do not both end by loading a result from one buffer")
                }
            }
        }
        if merges.is_empty() {
            return Ok(None);
        }
        context.count("loads merged", merges.values().map(|merge| merge.loads.len() as u64).sum());
        Merging { merges }.apply(kernel).map(Some)
    })
}

/// A result of the branch that is loaded after it, at a distance from one of the bases that the arms hand on.
struct MergedLoad {
    result: Value,
    memory: MemoryId,
    base_position: usize,
    distance: Affine,
}

#[derive(Default)]
struct Merge {
    loads: Vec<MergedLoad>,
    /// The base index in each arm. Loads share a base if their indices differ between the arms by the same amount, so
    /// that is the key.
    bases: IndexMap<(MemoryId, Affine), [Value; 2], FxBuildHasher>,
    /// The loads that leave the arms.
    removed: FxHashSet<StmtId>,
    /// The positions of the results that the arms still yield.
    kept_positions: Vec<usize>,
}

struct Planner<'k> {
    kernel: &'k Kernel,
    use_counts: ValueMap<u32>,
    forms: AffineForms<'k>,
}

impl<'k> Planner<'k> {
    fn merge_for(&self, branch: &Stmt) -> Option<Merge> {
        let Stmt::If { then, otherwise, results, .. } = branch else { return None };
        let first_loads = self.movable_loads(then);
        let second_loads = self.movable_loads(otherwise);

        // Variables are numbered in program order, which the loads keep: neighbours find each other in the cache.
        let mut positions: Vec<usize> = (0..results.len()).collect();
        positions.sort_by_key(|&position| then.yields[position]);
        let mut merge = Merge::default();
        for position in positions {
            match (first_loads.get(&then.yields[position]), second_loads.get(&otherwise.yields[position])) {
                (Some(first), Some(second)) if first.place.memory == second.place.memory => {
                    self.add_load(&mut merge, results[position], first, second);
                }
                _ => merge.kept_positions.push(position),
            }
        }
        (!merge.loads.is_empty()).then_some(merge)
    }

    fn add_load(&self, merge: &mut Merge, result: Value, first: &Access, second: &Access) {
        let memory = first.place.memory;
        let indices = [first.place.index(), second.place.index()];
        let first_index = self.forms.get(indices[0]);
        let difference_between_arms = first_index - self.forms.get(indices[1]);

        let entry = merge.bases.entry((memory, difference_between_arms));
        let base_position = entry.index();
        let [first_base, _] = *entry.or_insert(indices);
        // The distance has the same form in both arms, so its factors are defined outside them.
        let distance = first_index - self.forms.get(first_base);
        merge.loads.push(MergedLoad { result, memory, base_position, distance });
        merge.removed.extend([first.stmt, second.stmt]);
    }

    /// The loads from buffers that an arm only yields, and after which it does nothing but load, by their results.
    fn movable_loads(&self, arm: &Region) -> FxHashMap<Value, Access<'k>> {
        let kernel = self.kernel;
        let mut loads = FxHashMap::default();
        for &id in arm.stmts.iter().rev() {
            if !Effects::of_stmt(kernel, id).only_loads() {
                break;
            }
            if let (Some(load), &[result]) = (Access::of(kernel, id), kernel[id].results()) {
                let memory = &kernel[load.place.memory];
                if memory.space == Space::Buffer && !memory.mixed && self.use_counts[result] == 1 {
                    loads.insert(result, load);
                }
            }
        }
        loads
    }
}

struct Merging {
    merges: FxHashMap<StmtId, Merge>,
}

impl StmtRewrite for Merging {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (old, builder) = (rewriter.old, rewriter.new);
        let (Stmt::If { condition, then, otherwise, results }, Some(merge)) = (&old[id], self.merges.remove(&id))
        else {
            return self.copy(rewriter, id);
        };
        let condition = rewriter.value(*condition);
        let first_arm = self.arm_without_loads(rewriter, &merge, then, 0);
        let second_arm = self.arm_without_loads(rewriter, &merge, otherwise, 1);
        let new_results = builder.branch(condition, first_arm, second_arm);

        let (kept, bases) = new_results.split_at(merge.kept_positions.len());
        for (&position, &value) in merge.kept_positions.iter().zip(kept) {
            rewriter.bind(results[position], value);
        }
        for load in &merge.loads {
            let index = load.distance.build_onto(bases[load.base_position], |factor| rewriter.value(factor));
            rewriter.bind(load.result, builder.load(Place::new(load.memory, index), old.ty(load.result).scalar));
        }
    }
}

impl Merging {
    /// An arm that yields the results which stay, and then its bases.
    fn arm_without_loads(&mut self, rewriter: &Rewriter, merge: &Merge, arm: &Region, arm_number: usize) -> Region {
        let mut rest = arm.clone();
        rest.stmts.retain(|id| !merge.removed.contains(id));
        rest.yields = merge.kept_positions.iter().map(|&position| arm.yields[position]).collect();
        rest.yields.extend(merge.bases.values().map(|bases| bases[arm_number]));
        rewriter.new.region(|| self.inline(rewriter, &rest))
    }
}
