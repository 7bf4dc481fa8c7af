//! Which integer arguments steer each access of a kernel.

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Node, Param, Region, Size, Stmt, StmtId, UniformId, Value, ValueMap};

/// A set of arguments. Past the 128th they share bits, which only makes the search try more of them.
type Set = u128;

fn bit(id: UniformId) -> Set {
    1 << (id.into_raw().into_u32() % Set::BITS)
}

/// The arguments on which any of these values depends.
fn union(sets: &ValueMap<Set>, values: &[Value]) -> Set {
    values.iter().fold(0, |set, &value| set | sets[value])
}

pub struct Influence {
    integers: Vec<UniformId>,
    /// The arguments that decide how long a loop runs.
    trip_counts: Set,
    accesses: FxHashMap<StmtId, Dependences>,
}

/// The arguments on which an access depends.
struct Dependences {
    /// Through its index, or the size of its array.
    data: Set,
    /// Through the branches and loops around it, or its predicate.
    control: Set,
}

impl Influence {
    pub fn of(kernel: &Kernel) -> Influence {
        let mut integers = Vec::new();
        for &param in &kernel.params {
            if let Param::Uniform(id) = param
                && !kernel[id].host.is_float()
            {
                integers.push(id);
            }
        }
        // A loop's counter has no operands, but depends on where the loop starts.
        let mut loop_starts: FxHashMap<Value, Value> = FxHashMap::default();
        for (_, stmt) in kernel.stmts() {
            if let Stmt::For(for_loop) = stmt {
                loop_starts.insert(for_loop.index, for_loop.start);
            }
        }
        let sets = kernel.derive(|value, sets: &ValueMap<Set>| match (&kernel[value], loop_starts.get(&value)) {
            (Node::Uniform(id), _) => bit(*id),
            (_, Some(&start)) => sets[start],
            (node, None) => union(sets, node.operands()),
        });
        let mut influence = Influence { integers, trip_counts: 0, accesses: FxHashMap::default() };
        influence.survey(kernel, kernel.body(), &sets, 0);
        influence
    }

    /// Records the loops and accesses of a region, which runs or not according to the arguments in `control`.
    fn survey(&mut self, kernel: &Kernel, region: &Region, sets: &ValueMap<Set>, control: Set) {
        for &id in &region.stmts {
            let stmt = &kernel[id];
            if let Stmt::For(for_loop) = stmt {
                self.trip_counts |= sets[for_loop.end] & !sets[for_loop.start];
            }
            if let Some(place) = stmt.place() {
                let mut data = union(sets, &place.coordinates);
                if let Size::Dynamic(size) = kernel[place.memory].size {
                    data |= sets[size];
                }
                let control = control | union(sets, place.predicate.as_slice());
                self.accesses.insert(id, Dependences { data, control });
            }
            for inner in stmt.regions().iter() {
                self.survey(kernel, inner, sets, control | union(sets, &stmt.operands()));
            }
        }
    }

    pub fn counts_iterations(&self, id: UniformId) -> bool {
        self.trip_counts & bit(id) != 0
    }

    pub fn on_index(&self, stmt: StmtId) -> Vec<UniformId> {
        self.members(self.accesses.get(&stmt).map_or(Set::MAX, |access| access.data))
    }

    pub fn on_reaching(&self, stmt: StmtId) -> Vec<UniformId> {
        self.members(self.accesses.get(&stmt).map_or(Set::MAX, |access| access.control))
    }

    pub fn on_anything(&self) -> Vec<UniformId> {
        self.integers.clone()
    }

    fn members(&self, set: Set) -> Vec<UniformId> {
        self.integers.iter().copied().filter(|&id| set & bit(id) != 0).collect()
    }
}
