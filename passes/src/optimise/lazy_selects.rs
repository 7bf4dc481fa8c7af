use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Expr, Kernel, Node, Op, Result, Rewriter, Stmt, StmtId, Value, ValueMap};

use crate::analysis::UniformityInfo;
use crate::transform::{StmtRewrite, in_rounds};
use crate::{Context, Remarks, pass};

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
    let (options, remarks) = (context.options(), context.remarks());
    in_rounds(kernel, options, |kernel| {
        if !kernel.values().any(|value| matches!(kernel.op(value), Some((Op::Select, _)))) {
            remarks.idle("the kernel has no select");
            return Ok(None);
        }
        let mut plan = Plan::of(kernel, options.tuning.lazy_min_loads() as usize, &remarks);
        if plan.lazy_loads.is_empty() {
            remarks.idle("no select that a whole block decides alike has enough loads in one arm alone");
            return Ok(None);
        }
        context.count("loads made lazy", plan.lazy_loads.len() as u64);
        plan.apply(kernel).map(Some)
    })
}

/// A branch that could be put after a *run*: consecutive loads, none of which needs another's result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BranchSite {
    end_of_run: StmtId,
    condition: Value,
}

/// When a value is needed.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Never,
    OnlyInArm { site: BranchSite, arm: bool },
    Always,
}

impl Demand {
    fn add(&mut self, other: Demand) {
        if *self == Demand::Never {
            *self = other;
        } else if other != Demand::Never && other != *self {
            *self = Demand::Always;
        }
    }
}

/// What would go into a branch. Both lists are in reverse program order.
#[derive(Default)]
struct Branch {
    /// The selects that become its results.
    selects: Vec<Value>,
    /// The loads that move into it, each with its arm.
    loads: Vec<(StmtId, bool)>,
}

struct Plan {
    /// The condition and contents of the branch that follows each run.
    branch_after: FxHashMap<StmtId, (Value, Branch)>,
    lazy_loads: FxHashSet<StmtId>,
}

impl Plan {
    fn of(kernel: &Kernel, min_loads: usize, remarks: &Remarks) -> Plan {
        let mut branches = possible_branches(kernel);
        branches.retain(|_, branch| {
            let count = branch.loads.len();
            if (1..min_loads).contains(&count) {
                let span = kernel.span_of(branch.selects[0]);
                remarks.missed(
                    span,
                    format_args!("not made a branch: that could skip {count} loads, and needs {min_loads} to pay"),
                );
            }
            count >= min_loads
        });
        // Each run gets the one branch that skips the most. The next round looks inside it.
        branches.sort_by_cached_key(|_, branch| Reverse(branch.loads.len()));
        let mut plan = Plan { branch_after: FxHashMap::default(), lazy_loads: FxHashSet::default() };
        for (site, branch) in branches {
            if !plan.branch_after.contains_key(&site.end_of_run) {
                let (span, count) = (kernel.span_of(branch.selects[0]), branch.loads.len());
                remarks.applied(span, format_args!("became a branch, whose arms hold {count} loads"));
                plan.lazy_loads.extend(branch.loads.iter().map(|&(load, _)| load));
                plan.branch_after.insert(site.end_of_run, (site.condition, branch));
            }
        }
        plan
    }
}

/// Works backwards from the statements to find the loads that only one side of a uniform select needs.
fn possible_branches(kernel: &Kernel) -> IndexMap<BranchSite, Branch, FxBuildHasher> {
    let uniformity = UniformityInfo::of(kernel);
    let latest_variable = latest_variables(kernel);
    let loads = loads_in_runs(kernel, &latest_variable);

    let mut demands = kernel.value_map(Demand::Never);
    for (_, stmt) in kernel.stmts() {
        let yields = stmt.regions().into_iter().flat_map(|region| region.yields.iter().copied());
        for used in stmt.operands().into_iter().chain(yields) {
            demands[used] = Demand::Always;
        }
    }

    let mut branches: IndexMap<BranchSite, Branch, FxBuildHasher> = IndexMap::default();
    for value in kernel.values().rev() {
        let demand = demands[value];
        // A branch can go no earlier than the last load that the value needs.
        let latest_load = latest_variable[value].and_then(|variable| loads.get(&variable));
        match (kernel.op(value), demand, latest_load) {
            (Some((Op::Select, &[condition, then, otherwise])), Demand::Always, Some(load))
                if uniformity.is_block_uniform(condition) =>
            {
                let site = BranchSite { end_of_run: load.end_of_run, condition };
                branches.entry(site).or_default().selects.push(value);
                demands[condition] = Demand::Always;
                demands[then].add(Demand::OnlyInArm { site, arm: true });
                demands[otherwise].add(Demand::OnlyInArm { site, arm: false });
            }
            (None, Demand::OnlyInArm { site, arm }, Some(load)) if load.end_of_run == site.end_of_run => {
                branches[&site].loads.push((load.id, arm));
            }
            _ => {
                for &operand in kernel[value].operands() {
                    demands[operand].add(demand);
                }
            }
        }
    }
    branches
}

/// For each value, the last-defined variable that it is computed from. Variables are numbered in program order.
fn latest_variables(kernel: &Kernel) -> ValueMap<Option<Value>> {
    kernel.derive(|value, known: &ValueMap<Option<Value>>| match &kernel[value] {
        Node::Var => Some(value),
        node => node.operands().iter().filter_map(|&operand| known[operand]).max(),
    })
}

struct LoadInRun {
    id: StmtId,
    end_of_run: StmtId,
}

/// The plain loads, by their results.
fn loads_in_runs(kernel: &Kernel, latest_variable: &ValueMap<Option<Value>>) -> FxHashMap<Value, LoadInRun> {
    let mut loads = FxHashMap::default();
    let mut close_run = |run: &mut Vec<(Value, StmtId)>| {
        if let Some(&(_, end_of_run)) = run.last() {
            loads.extend(run.drain(..).map(|(result, id)| (result, LoadInRun { id, end_of_run })));
        }
    };
    for region in kernel.regions() {
        let mut run: Vec<(Value, StmtId)> = Vec::new();
        for &id in &region.stmts {
            let Stmt::Load { result, atomic: false, .. } = kernel[id] else {
                close_run(&mut run);
                continue;
            };
            if let Some(&(first_result, _)) = run.first()
                && kernel[id].operands().iter().any(|&operand| latest_variable[operand] >= Some(first_result))
            {
                close_run(&mut run);
            }
            run.push((result, id));
        }
        close_run(&mut run);
    }
    loads
}

impl StmtRewrite for Plan {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        if !self.lazy_loads.contains(&id) {
            self.copy(rewriter, id);
        }
        let Some((condition, branch)) = self.branch_after.get(&id) else { return };
        let builder = rewriter.new;
        let then = builder.region(|| rewriter.scoped(|| build_arm(rewriter, branch, true)));
        let otherwise = builder.region(|| rewriter.scoped(|| build_arm(rewriter, branch, false)));
        rewriter.bind_all(&branch.selects, &builder.branch(rewriter.value(*condition), then, otherwise));
    }
}

/// Builds the loads of one arm, and returns what each select is there.
fn build_arm<'b>(rewriter: &Rewriter<'b>, branch: &Branch, arm: bool) -> Vec<Expr<'b>> {
    for &(load, load_arm) in branch.loads.iter().rev() {
        if load_arm == arm {
            rewriter.copy(load);
        }
    }
    for &select in branch.selects.iter().rev() {
        let chosen = rewriter.old[select].operands()[if arm { 1 } else { 2 }];
        rewriter.bind(select, rewriter.value(chosen));
    }
    rewriter.values(&branch.selects)
}
