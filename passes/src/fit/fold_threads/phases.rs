//! Cutting a kernel into phases, and finding what a logical thread keeps between them.
//!
//! Some statements run *once* in each thread of the real group, outside any loop over rounds: the barriers, and all that
//! steers them. Those are uniform, so it does not matter for which logical thread they run. A branch or a loop that runs
//! once has phases of its own inside. Its other results and carried values are assigned at the ends of those phases.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, MemoryId, Node, Region, Space, Stmt, StmtId, Value};

use crate::analysis::{Effects, UniformityInfo};

/// Consecutive statements that each logical thread runs without waiting for another.
#[derive(Default)]
pub struct Phase {
    pub stmts: Vec<StmtId>,
    /// The variables of a branch or a loop that then get new values, all at once.
    pub assignments: Vec<(Value, Value)>,
    /// The kept variables that it needs from earlier phases.
    pub inputs: Vec<Value>,
}

pub enum Step {
    Phase(Phase),
    /// A statement that runs once, with the steps of each of its regions.
    Once {
        stmt: StmtId,
        regions: Vec<Vec<Step>>,
    },
}

pub struct Phases<'k> {
    kernel: &'k Kernel,
    uniformity: &'k UniformityInfo,
    pub body: Vec<Step>,
    /// The variables that some phase needs and does not define.
    pub kept_variables: BTreeSet<Value>,
    /// The private arrays whose contents may pass from one phase to another, or to the same in a later iteration.
    pub kept_arrays: BTreeSet<MemoryId>,
    /// Each result of a loop that runs once, with the carried variable that it is the last value of.
    carried_variables: FxHashMap<Value, Value>,
    /// The indices of those loops.
    once_indices: FxHashSet<Value>,
    arrays_seen: FxHashSet<MemoryId>,
    arrays_written: FxHashSet<MemoryId>,
    phase_count: usize,
}

impl<'k> Phases<'k> {
    pub fn of(kernel: &'k Kernel, uniformity: &'k UniformityInfo) -> Phases<'k> {
        let mut phases = Phases {
            kernel,
            uniformity,
            body: Vec::new(),
            kept_variables: BTreeSet::new(),
            kept_arrays: BTreeSet::new(),
            carried_variables: FxHashMap::default(),
            once_indices: FxHashSet::default(),
            arrays_seen: FxHashSet::default(),
            arrays_written: FxHashSet::default(),
            phase_count: 0,
        };
        phases.body = phases.cut(kernel.body(), &[], false);
        // An array that steers a barrier is stored to once, and all rounds read the same copy.
        phases.kept_arrays.retain(|array| phases.arrays_written.contains(array));
        phases
    }

    pub fn count(&self) -> usize {
        self.phase_count
    }

    /// Whether a variable is computed once, and so is the same for all rounds.
    pub fn is_computed_once(&self, variable: Value) -> bool {
        self.once_indices.contains(&variable) || self.uniformity.steers_barrier(self.keeper_of(variable))
    }

    /// The variable under which a variable's values are kept.
    pub fn keeper_of(&self, variable: Value) -> Value {
        self.carried_variables.get(&variable).copied().unwrap_or(variable)
    }

    /// The steps of a region, at whose end `targets` take the values that it yields.
    fn cut(&mut self, region: &Region, targets: &[Value], is_in_loop: bool) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut phase = Phase::default();
        for &id in &region.stmts {
            let stmt = &self.kernel[id];
            if !matches!(stmt, Stmt::Barrier(_)) && !self.uniformity.stmt_steers_barrier(id) {
                phase.stmts.push(id);
                continue;
            }
            if let Stmt::For(for_loop) = stmt {
                self.once_indices.insert(for_loop.index);
            }
            let (variables, initial) = carried_and_initial(stmt);
            self.carried_variables.extend(stmt.results().iter().copied().zip(variables.iter().copied()));
            self.finish(std::mem::take(&mut phase), variables, initial, is_in_loop, &mut steps);

            let inner_targets = if stmt.repeats() { variables } else { stmt.results() };
            let mut regions = Vec::new();
            if stmt.place().is_none() {
                for inner in stmt.regions() {
                    regions.push(self.cut(inner, inner_targets, is_in_loop || stmt.repeats()));
                }
            }
            steps.push(Step::Once { stmt: id, regions });
        }
        self.finish(phase, targets, &region.yields, is_in_loop, &mut steps);
        steps
    }

    /// Ends a phase by assigning `values` to `targets`, and adds it to the steps unless it is empty.
    fn finish(
        &mut self,
        mut phase: Phase,
        targets: &[Value],
        values: &[Value],
        is_in_loop: bool,
        steps: &mut Vec<Step>,
    ) {
        phase.assignments = targets.iter().copied().zip(values.iter().copied()).collect();
        phase.assignments.retain(|&(target, _)| !self.is_computed_once(target));
        if phase.stmts.is_empty() && phase.assignments.is_empty() {
            return;
        }
        phase.inputs = self.inputs_of(&phase);
        for &input in &phase.inputs {
            self.kept_variables.insert(self.keeper_of(input));
        }

        let effects = Effects::of_stmts(self.kernel, &phase.stmts);
        self.arrays_written.extend(effects.written());
        let memories: BTreeSet<MemoryId> = effects.read().chain(effects.written()).collect();
        for array in memories.into_iter().filter(|&memory| self.kernel[memory].space == Space::Private) {
            let is_in_earlier_phase = !self.arrays_seen.insert(array);
            if is_in_earlier_phase || is_in_loop {
                self.kept_arrays.insert(array);
            }
        }
        self.phase_count += 1;
        steps.push(Step::Phase(phase));
    }

    /// The variables that a phase uses and does not define, but for those that are computed once.
    fn inputs_of(&self, phase: &Phase) -> Vec<Value> {
        let kernel = self.kernel;
        let mut visited = FxHashSet::default();
        let mut pending: Vec<Value> = phase.assignments.iter().map(|&(_, value)| value).collect();
        for &id in &phase.stmts {
            let nested = kernel[id].regions().into_iter().flat_map(|region| kernel.walk(region)).map(|(_, stmt)| stmt);
            for stmt in nested.chain([&kernel[id]]) {
                visited.extend(stmt.parameters());
                visited.extend(stmt.results());
                pending.extend(stmt.operands());
                pending.extend(stmt.regions().into_iter().flat_map(|region| &region.yields));
            }
        }
        let mut inputs = Vec::new();
        while let Some(value) = pending.pop() {
            if !visited.insert(value) {
                continue;
            }
            if kernel[value] == Node::Var && !self.is_computed_once(value) {
                inputs.push(value);
            }
            pending.extend(kernel[value].operands());
        }
        inputs.sort();
        inputs
    }
}

/// The variables that a loop carries and their first values. Nothing, for any other statement.
pub fn carried_and_initial(stmt: &Stmt) -> (&[Value], &[Value]) {
    match stmt {
        Stmt::For(for_loop) => (&for_loop.carried, &for_loop.initial),
        Stmt::DoWhile { carried, initial, .. } => (carried, initial),
        _ => (&[], &[]),
    }
}
