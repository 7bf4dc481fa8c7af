use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Node, Op, Result, Rewrite, Rewriter, Stmt, StmtId, Value, ValueMap};

use super::loops::in_rounds;
use crate::analysis::block_uniform;
use crate::{Context, pass};

/// A branch must be able to skip this many loads.
const MIN_LOADS: usize = 2;

pass! {
    /// Skips the loads that a select throws away, where a whole block chooses alike.
    ///
    /// Halide evaluates both sides of a `select` or a `mux` on a channel, although the channel is the same for all threads.
    ///
    /// ```text
    /// out[x] = select(c == 0, red[x], green[x])
    /// ```
    /// becomes
    /// ```text
    /// let v = if c == 0 { yield red[x] } else { yield green[x] }
    /// out[x] = v
    /// ```
    pub struct LazySelects = "lazy-selects", run, after: [Vectors]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    in_rounds(kernel, |kernel| {
        if !kernel.values().any(|value| matches!(kernel.op(value), Some((Op::Select, _)))) {
            return Ok(None);
        }
        let plan = Plan::of(kernel);
        context.count("loads made lazy", plan.lazy.len() as u64);
        (!plan.lazy.is_empty()).then(|| kernel.rewrite(&plan)).transpose()
    })
}

/// A branch that could follow a run of loads: the last of those, and the condition.
type Key = (StmtId, Value);

/// When a value is needed.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Never,
    OnlyIf(Key, bool),
    Always,
}

impl Need {
    fn or(self, other: Need) -> Need {
        if self == Need::Never || self == other { other } else { Need::Always }
    }
}

#[derive(Default)]
struct Branch {
    /// The selects that become its results, last first.
    selects: Vec<Value>,
    /// The loads that move into it, each with its arm.
    loads: Vec<(StmtId, bool)>,
}

struct Plan {
    after: FxHashMap<StmtId, (Value, Branch)>,
    lazy: FxHashSet<StmtId>,
}

impl Plan {
    fn of(kernel: &Kernel) -> Plan {
        // Variables are numbered in program order.
        let latest = kernel.derive(|value, known: &ValueMap<Option<Value>>| match &kernel[value] {
            Node::Var => Some(value),
            node => node.operands().iter().map(|&operand| known[operand]).max().flatten(),
        });
        let (loads, uniform) = (runs_of_loads(kernel, &latest), block_uniform(kernel));
        let mut needs = kernel.value_map(Need::Never);
        for (_, stmt) in kernel.stmts() {
            let yields = stmt.regions().into_iter().flat_map(|region| region.yields.iter().copied());
            stmt.operands().into_iter().chain(yields).for_each(|value| needs[value] = Need::Always);
        }
        let mut branches: IndexMap<Key, Branch, FxBuildHasher> = IndexMap::default();
        for value in kernel.values().rev() {
            let (need, load) = (needs[value], latest[value].and_then(|var| loads.get(&var)));
            match (kernel.op(value), need, load) {
                (Some((Op::Select, &[condition, then, otherwise])), Need::Always, Some(&(_, last)))
                    if uniform[condition] =>
                {
                    branches.entry((last, condition)).or_default().selects.push(value);
                    needs[condition] = Need::Always;
                    needs[then] = needs[then].or(Need::OnlyIf((last, condition), true));
                    needs[otherwise] = needs[otherwise].or(Need::OnlyIf((last, condition), false));
                }
                (None, Need::OnlyIf(key, arm), Some(&(id, last))) if key.0 == last => {
                    branches[&key].loads.push((id, arm))
                }
                _ if need == Need::Never => {}
                _ => kernel[value].operands().iter().for_each(|&operand| needs[operand] = needs[operand].or(need)),
            }
        }
        // One branch a run. The next round looks inside it.
        branches.retain(|_, branch| branch.loads.len() >= MIN_LOADS);
        branches.sort_by_cached_key(|_, branch| Reverse(branch.loads.len()));
        let mut after = FxHashMap::default();
        for ((last, condition), branch) in branches {
            after.entry(last).or_insert((condition, branch));
        }
        let lazy = after.values().flat_map(|(_, branch)| &branch.loads).map(|&(id, _)| id).collect();
        Plan { after, lazy }
    }
}

/// For each loaded variable, its load, and the last of the run of independent loads that this is in.
fn runs_of_loads(kernel: &Kernel, latest: &ValueMap<Option<Value>>) -> FxHashMap<Value, (StmtId, StmtId)> {
    let mut loads = FxHashMap::default();
    for region in kernel.regions() {
        let mut run: Vec<(Value, StmtId)> = Vec::new();
        let mut finish = |run: &mut Vec<(Value, StmtId)>| {
            if let Some(&(_, last)) = run.last() {
                loads.extend(run.drain(..).map(|(var, id)| (var, (id, last))));
            }
        };
        for &id in &region.stmts {
            let Stmt::Load { result, atomic: false, .. } = kernel[id] else {
                finish(&mut run);
                continue;
            };
            if kernel[id].operands().iter().any(|&operand| latest[operand] >= run.first().map(|first| first.0)) {
                finish(&mut run);
            }
            run.push((result, id));
        }
        finish(&mut run);
    }
    loads
}

impl Rewrite for Plan {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        if !self.lazy.contains(&id) {
            rewriter.copy(id);
        }
        let Some((condition, Branch { selects, loads })) = self.after.get(&id) else { return };
        let fill = |arm: bool| {
            loads.iter().rev().filter(|load| load.1 == arm).for_each(|&(load, _)| rewriter.copy(load));
            for &select in selects.iter().rev() {
                rewriter.bind(select, rewriter.value(old[select].operands()[if arm { 1 } else { 2 }]));
            }
            rewriter.values(selects)
        };
        let [then, otherwise] = [true, false].map(|arm| b.region(|| rewriter.scoped(|| fill(arm))));
        rewriter.bind_all(selects, &b.branch(rewriter.value(*condition), then, otherwise));
    }
}
