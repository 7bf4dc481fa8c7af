//! Value numbering, which tells when two differently spelt addresses are one.
//!
//! Each value gets a *leader*: the first value that is certain to equal it. Two values have one leader if they are the
//! same sum of leaders, or the same operation on leaders, or loads of one element that nothing can have changed in
//! between. For that, each memory has a *version*, which moves on at each store to it and at each barrier.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::{Kernel, MemoryId, Op, Place, Region, Stmt, StmtId, Type, Value, ValueMap};
use sylvite_passes::Options;
use sylvite_passes::analysis::{Affine, Aliasing, Effects, FactsInScope};

/// Whether two accesses are to one element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overlap {
    Always,
    Never,
    Undecided,
}

/// What decides a value, in terms of leaders.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Sum(Affine),
    Operation(Op, SmallVec<[Value; 4]>),
    Load { memory: MemoryId, version: u32, address: Vec<Affine>, predicate: Option<Value> },
}

pub(super) struct ValueNumbering<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    facts: FactsInScope<'k>,
    leaders: ValueMap<Value>,
    /// The version of its memory that each access finds.
    versions: FxHashMap<StmtId, u32>,
}

impl<'k> ValueNumbering<'k> {
    /// Numbers a kernel that has no vectors.
    pub fn of(kernel: &'k Kernel) -> Self {
        let mut numbering = ValueNumbering {
            kernel,
            aliasing: Aliasing::of(kernel, &Options::default()),
            facts: FactsInScope::of(kernel),
            leaders: kernel.derive(|value, _| value),
            versions: FxHashMap::default(),
        };
        numbering.assign_versions(kernel.body(), &mut FxHashMap::default());

        let mut definitions = FxHashMap::default();
        for (id, stmt) in kernel.stmts() {
            if let [result] = *stmt.results() {
                definitions.insert(result, id);
            }
        }
        let mut leaders_by_key: FxHashMap<(Key, Type), Value> = FxHashMap::default();
        for value in kernel.values() {
            let key = match definitions.get(&value) {
                Some(&id) => numbering.key_of_result(id),
                None => numbering.key_of_operation(value),
            };
            if let Some(key) = key {
                numbering.leaders[value] = *leaders_by_key.entry((key, kernel.ty(value))).or_insert(value);
            }
        }
        numbering
    }

    /// The coordinates of a place, as sums of leaders.
    pub fn address(&self, place: &Place) -> Vec<Affine> {
        place.coordinates.iter().map(|&coordinate| self.sum_of_leaders(coordinate)).collect()
    }

    /// Compares two accesses to one memory.
    pub fn overlap(&self, first: StmtId, second: StmtId) -> Overlap {
        let (Some(first_place), Some(second_place)) = (self.kernel[first].place(), self.kernel[second].place()) else {
            return Overlap::Never;
        };
        if self.address(first_place) == self.address(second_place) {
            return Overlap::Always;
        }
        let mut facts_at_first = self.facts.at(first);
        let mut facts_at_second = self.facts.at(second);
        for (&left, &right) in first_place.coordinates.iter().zip(&second_place.coordinates) {
            let (left_range, right_range) = (facts_at_first.facts(left), facts_at_second.facts(right));
            let are_apart = left_range.highest() < right_range.lowest() || right_range.highest() < left_range.lowest();
            if are_apart || self.sum_of_leaders(left).never_equals(&self.sum_of_leaders(right)) {
                return Overlap::Never;
            }
        }
        Overlap::Undecided
    }

    /// Whether no store by this thread and no barrier lies between two accesses to one memory.
    pub fn see_same_contents(&self, first: StmtId, second: StmtId) -> bool {
        self.versions[&first] == self.versions[&second]
    }

    fn assign_versions(&mut self, region: &Region, current: &mut FxHashMap<MemoryId, u32>) {
        let kernel = self.kernel;
        for &id in &region.stmts {
            let stmt = &kernel[id];
            if let Some(place) = stmt.place() {
                self.versions.insert(id, *current.entry(place.memory).or_default());
            }
            // A loop's later iterations follow all of its stores. A branch's statements speak for themselves.
            if !matches!(stmt, Stmt::If { .. }) {
                let effects = Effects::of_stmt(kernel, id);
                for (&memory, version) in current.iter_mut() {
                    *version += u32::from(self.aliasing.may_change(&effects, memory));
                }
            }
            for inner in stmt.regions() {
                self.assign_versions(inner, current);
            }
        }
    }

    fn sum_of_leaders(&self, value: Value) -> Affine {
        let form = self.aliasing.forms().get(value);
        let mut sum = Affine::from(form.offset());
        for term in form.terms() {
            let mut product = Affine::from(term.coefficient);
            for &factor in &term.factors {
                product = &product * &Affine::from(self.leaders[factor]);
            }
            sum = &sum + &product;
        }
        sum
    }

    fn leaders_of(&self, values: &[Value]) -> SmallVec<[Value; 4]> {
        values.iter().map(|&value| self.leaders[value]).collect()
    }

    fn key_of_operation(&self, value: Value) -> Option<Key> {
        let (op, operands) = self.kernel.op(value)?;
        let is_sum = *self.aliasing.forms().get(value) != Affine::from(value);
        if is_sum {
            return Some(Key::Sum(self.sum_of_leaders(value)));
        }
        let mut leaders = self.leaders_of(operands);
        // The least and the greatest of floats depend on the order if one is NaN.
        let is_float = self.kernel.ty(operands[0]).scalar.is_float();
        if op.is_commutative() && !(is_float && matches!(op, Op::Min | Op::Max)) {
            leaders.sort();
        }
        Some(Key::Operation(op, leaders))
    }

    fn key_of_result(&self, id: StmtId) -> Option<Key> {
        match &self.kernel[id] {
            Stmt::Load { place, .. } => Some(Key::Load {
                memory: place.memory,
                version: self.versions[&id],
                address: self.address(place),
                predicate: place.predicate.map(|predicate| self.leaders[predicate]),
            }),
            Stmt::If { condition, then, otherwise, .. } => {
                Some(Key::Operation(Op::Select, self.leaders_of(&[*condition, then.yields[0], otherwise.yields[0]])))
            }
            _ => None,
        }
    }
}
