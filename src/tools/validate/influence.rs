//! Which integer arguments steer each access of a kernel.

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Node, Param, Region, Size, Stmt, StmtId, UniformId, Value, ValueMap};

/// A set of arguments. Past the 128th they share bits, which only makes the search try more of them.
type Set = u128;

fn bit(id: UniformId) -> Set {
    1 << (id.into_raw().into_u32() % Set::BITS)
}

pub struct Influence {
    integers: Vec<UniformId>,
    /// Those that decide how long a loop runs.
    counts: Set,
    /// For each statement, those that its operands depend on, and those that decide whether it runs.
    stmts: FxHashMap<StmtId, (Set, Set)>,
}

impl Influence {
    pub fn of(kernel: &Kernel) -> Influence {
        let scalars = kernel.params.iter().filter_map(|&it| if let Param::Uniform(id) = it { Some(id) } else { None });
        let starts: FxHashMap<Value, Value> = (kernel.stmts())
            .filter_map(|(_, stmt)| if let Stmt::For(each) = stmt { Some((each.index, each.start)) } else { None })
            .collect();
        let values = kernel.derive(|value, known: &ValueMap<Set>| match &kernel[value] {
            Node::Uniform(id) => bit(*id),
            node => node.operands().iter().chain(starts.get(&value)).fold(0, |set, &operand| set | known[operand]),
        });
        let integers = scalars.filter(|&id| !kernel[id].host.is_float()).collect();
        let mut influence = Influence { integers, counts: 0, stmts: FxHashMap::default() };
        influence.survey(kernel, kernel.body(), &values, 0);
        influence
    }

    fn survey(&mut self, kernel: &Kernel, region: &Region, values: &ValueMap<Set>, control: Set) {
        let union = |operands: &[Value]| operands.iter().fold(0, |set, &operand| set | values[operand]);
        for &id in &region.stmts {
            let stmt = &kernel[id];
            if let Stmt::For(each) = stmt {
                self.counts |= values[each.end] & !values[each.start];
            }
            if let Some(place) = stmt.place() {
                let size = if let Size::Dynamic(size) = kernel[place.memory].size { values[size] } else { 0 };
                self.stmts.insert(id, (union(&place.coordinates) | size, control | union(place.predicate.as_slice())));
            }
            stmt.regions()
                .iter()
                .for_each(|inner| self.survey(kernel, inner, values, control | union(&stmt.operands())));
        }
    }

    pub fn counts_iterations(&self, id: UniformId) -> bool {
        self.counts & bit(id) != 0
    }

    pub fn on_index(&self, stmt: StmtId) -> Vec<UniformId> {
        self.members(self.stmts.get(&stmt).map_or(Set::MAX, |sets| sets.0))
    }

    pub fn on_reaching(&self, stmt: StmtId) -> Vec<UniformId> {
        self.members(self.stmts.get(&stmt).map_or(Set::MAX, |sets| sets.1))
    }

    pub fn on_anything(&self) -> Vec<UniformId> {
        self.integers.clone()
    }

    fn members(&self, set: Set) -> Vec<UniformId> {
        self.integers.iter().copied().filter(|&id| set & bit(id) != 0).collect()
    }
}
