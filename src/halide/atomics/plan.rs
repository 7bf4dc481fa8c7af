//! Works out, for each store in an `atomic` block, which loads are of the element that it writes.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Error, Kernel, MemoryId, Place, Result, Space, Span, Stmt, StmtId, Value};
use sylvite_passes::analysis::{Uniformity, UniformityInfo};

use super::numbering::{Overlap, ValueNumbering};

/// Each address that must be compared at run time doubles the code of an update.
const MAX_UNDECIDED_ADDRESSES: usize = 4;

/// An `atomic` block of the text.
pub(in crate::halide) struct AtomicBlock {
    /// Older releases do not print the name.
    pub func: Option<String>,
    /// The whole block, which holds the spans of its loads and stores.
    pub span: Span,
}

/// A load from the memory that the store writes.
#[derive(Clone, Copy)]
pub(super) struct OwnLoad<'k> {
    pub result: Value,
    pub place: &'k Place,
}

pub(super) struct UpdatePlan<'k> {
    pub place: &'k Place,
    /// What the store writes.
    pub value: Value,
    pub same_element: Vec<OwnLoad<'k>>,
    /// The loads that may be of the same element, grouped by address.
    pub undecided: Vec<Vec<OwnLoad<'k>>>,
    /// The operations between all those loads and `value`, each after its operands.
    pub computation: Vec<Value>,
}

/// A plan for each store in `blocks` that could race.
pub(super) fn plan_updates<'k>(
    kernel: &'k Kernel,
    blocks: &[AtomicBlock],
) -> Result<FxHashMap<StmtId, UpdatePlan<'k>>> {
    let mut planner = Planner {
        kernel,
        blocks,
        numbering: ValueNumbering::of(kernel),
        definitions: FxHashMap::default(),
        parents: FxHashMap::default(),
    };
    let mut stores: BTreeMap<MemoryId, Vec<AtomicStore>> = BTreeMap::new();
    for (id, stmt) in kernel.stmts() {
        planner.note_structure(id);
        if let Stmt::Store { ref place, value } = *stmt
            && kernel[place.memory].space != Space::Private
            && let Some(block) = planner.block_of(id)
        {
            stores.entry(place.memory).or_default().push(AtomicStore { id, place, value, block });
        }
    }

    let uniformity = UniformityInfo::of(kernel);
    let mut plans = FxHashMap::default();
    for stores_to_memory in stores.values() {
        // Threads that store one value to an element do not race, as long as none of them looks at it first.
        let first_value = stores_to_memory[0].value;
        let is_one_value = uniformity.of_value(first_value) == Uniformity::Launch
            && stores_to_memory.iter().all(|store| store.value == first_value);
        for store in stores_to_memory {
            let plan = planner.plan(store).map_err(|error| error.at(kernel.stmt_span(store.id)))?;
            if !is_one_value {
                plans.insert(store.id, plan);
            }
        }
    }
    Ok(plans)
}

struct AtomicStore<'k> {
    id: StmtId,
    place: &'k Place,
    value: Value,
    /// The position of its block among all the blocks.
    block: usize,
}

struct Planner<'k, 'p> {
    kernel: &'k Kernel,
    blocks: &'p [AtomicBlock],
    numbering: ValueNumbering<'k>,
    /// The statement that gives each variable its value.
    definitions: FxHashMap<Value, StmtId>,
    /// The statement around each nested one.
    parents: FxHashMap<StmtId, StmtId>,
}

impl<'k> Planner<'k, '_> {
    fn note_structure(&mut self, id: StmtId) {
        let stmt = &self.kernel[id];
        for &result in stmt.results() {
            self.definitions.insert(result, id);
        }
        for region in stmt.regions() {
            self.parents.extend(region.stmts.iter().map(|&inner| (inner, id)));
        }
    }

    fn block_of(&self, id: StmtId) -> Option<usize> {
        let start = self.kernel.stmt_span(id).range()?.start;
        let range_of = |block: &AtomicBlock| block.span.range().unwrap_or_default();
        let position = self.blocks.partition_point(|block| range_of(block).end <= start);
        range_of(self.blocks.get(position)?).contains(&start).then_some(position)
    }

    fn plan(&self, store: &AtomicStore<'k>) -> Result<UpdatePlan<'k>> {
        let kernel = self.kernel;
        let mut plan = UpdatePlan {
            place: store.place,
            value: store.value,
            same_element: Vec::new(),
            undecided: Vec::new(),
            computation: Vec::new(),
        };
        // What is computed before the update starts, and so cannot use the element's value.
        let mut fixed_inputs = self.conditions_in_block(store);
        let mut uses_own_load = FxHashSet::default();
        for value in expression_tree(kernel, store.value) {
            if kernel[value].operands().iter().any(|operand| uses_own_load.contains(operand)) {
                uses_own_load.insert(value);
                plan.computation.push(value);
                continue;
            }
            let Some((load, overlap)) = self.own_load(store, value) else {
                fixed_inputs.extend(self.inputs_in_block(store, value));
                continue;
            };
            uses_own_load.insert(value);
            fixed_inputs.extend(load.place.predicate);
            if overlap == Overlap::Always {
                plan.same_element.push(load);
            } else {
                self.group_by_address(&mut plan.undecided, load);
            }
        }

        let func = self.blocks[store.block].func.as_ref().unwrap_or(&kernel[store.place.memory].name);
        if self.reaches_own_load(store, fixed_inputs) {
            let message =
                format!("the atomic update of `{func}` uses the element's old value in an index or a condition");
            return Err(Error::new(message).with_help("compute the new value without loads, or leave this loop serial"));
        }
        if plan.undecided.len() > MAX_UNDECIDED_ADDRESSES {
            let count = plan.undecided.len();
            let message = format!("the atomic update of `{func}` reads {count} elements that may be the one it writes");
            return Err(Error::new(message).with_help("give it the form `f(i) = g(f(i))`, or leave this loop serial"));
        }
        Ok(plan)
    }

    /// The load that gives `value`, if that may be the old value of the element that the store writes.
    fn own_load(&self, store: &AtomicStore, value: Value) -> Option<(OwnLoad<'k>, Overlap)> {
        let kernel = self.kernel;
        let id = *self.definitions.get(&value)?;
        let Stmt::Load { place, .. } = &kernel[id] else { return None };
        // In an allocation of mixed types, another type is another Func.
        if place.memory != store.place.memory || kernel.ty(value) != kernel.ty(store.value) {
            return None;
        }
        let overlap = self.numbering.overlap(id, store.id);
        let counts = if self.block_of(id) == Some(store.block) {
            overlap != Overlap::Never
        } else {
            // Halide moves the loads of other Funcs out of the block, and those may share the allocation.
            overlap == Overlap::Always && self.numbering.see_same_contents(id, store.id)
        };
        counts.then_some((OwnLoad { result: value, place }, overlap))
    }

    fn group_by_address(&self, groups: &mut Vec<Vec<OwnLoad<'k>>>, load: OwnLoad<'k>) {
        let address = self.numbering.address(load.place);
        match groups.iter().position(|group| self.numbering.address(group[0].place) == address) {
            Some(position) => groups[position].push(load),
            None => groups.push(vec![load]),
        }
    }

    /// The store's predicate, and the conditions and loop bounds around it that lie inside its block.
    fn conditions_in_block(&self, store: &AtomicStore) -> Vec<Value> {
        let mut conditions = Vec::from_iter(store.place.predicate);
        let mut inner = store.id;
        while let Some(&outer) = self.parents.get(&inner)
            && self.block_of(outer) == Some(store.block)
        {
            conditions.extend(self.kernel[outer].operands());
            inner = outer;
        }
        conditions
    }

    /// If a statement in the store's block defines `value`, the operands of that statement.
    fn inputs_in_block(&self, store: &AtomicStore, value: Value) -> Vec<Value> {
        match self.definitions.get(&value) {
            Some(&id) if self.block_of(id) == Some(store.block) => self.kernel[id].operands().to_vec(),
            _ => Vec::new(),
        }
    }

    /// Whether any of these values may depend on the element's old value, also by way of other loads.
    fn reaches_own_load(&self, store: &AtomicStore, mut pending: Vec<Value>) -> bool {
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if !seen.insert(value) {
                continue;
            }
            if self.own_load(store, value).is_some() {
                return true;
            }
            pending.extend(self.kernel[value].operands());
            pending.extend(self.inputs_in_block(store, value));
        }
        false
    }
}

/// A value and all that it is computed from, each after its operands.
fn expression_tree(kernel: &Kernel, root: Value) -> BTreeSet<Value> {
    let mut values = BTreeSet::new();
    let mut pending = vec![root];
    while let Some(value) = pending.pop() {
        if values.insert(value) {
            pending.extend(kernel[value].operands());
        }
    }
    values
}
