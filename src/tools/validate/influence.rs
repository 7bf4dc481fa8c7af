//! Which inputs steer each value and access of a kernel.

use rustc_hash::FxHashMap;
use sylvite_ir::{Axis, Kernel, Node, Op, Param, Region, Size, Stmt, StmtId, UniformId, Value, ValueMap};

/// An input that the search can set to a number.
#[derive(Clone, Copy, PartialEq)]
pub enum Knob {
    Scalar(UniformId),
    Blocks(Axis),
    Threads(Axis),
}

/// A set of knobs. Past the 122nd, scalars share bits, which only makes the search try more of them.
type Set = u128;

fn bit(knob: Knob) -> Set {
    match knob {
        Knob::Blocks(axis) => 1 << axis as u32,
        Knob::Threads(axis) => 8 << axis as u32,
        Knob::Scalar(id) => 64 << (id.into_raw().into_u32() % (Set::BITS - 6)),
    }
}

/// The knobs on which any of these values depends.
fn union(sets: &ValueMap<Set>, values: &[Value]) -> Set {
    values.iter().fold(0, |set, &value| set | sets[value])
}

pub struct Influence {
    knobs: Vec<Knob>,
    values: ValueMap<Set>,
    /// The knobs that decide how long a loop runs.
    trip_counts: Set,
    /// Those that decide any index.
    indices: Set,
    /// Those that decide the index of a store to a buffer.
    stored_indices: Set,
    /// Those that are multiplied by anything.
    factors: Set,
    accesses: FxHashMap<StmtId, Dependences>,
}

/// The knobs on which an access depends.
struct Dependences {
    /// Through its index, or the size of its array.
    data: Set,
    /// Through the branches and loops around it, or its predicate.
    control: Set,
}

impl Influence {
    pub fn of(kernel: &Kernel) -> Influence {
        let mut knobs = Vec::new();
        for &param in &kernel.params {
            if let Param::Uniform(id) = param {
                knobs.push(Knob::Scalar(id));
            }
        }
        for axis in Axis::ALL {
            knobs.extend(kernel.grid.blocks[axis as usize].fixed().is_none().then_some(Knob::Blocks(axis)));
            knobs.extend(kernel.grid.threads[axis as usize].fixed().is_none().then_some(Knob::Threads(axis)));
        }
        let values = dependences(kernel);
        let products = kernel.values().filter(|&value| matches!(kernel.op(value), Some((Op::Mul | Op::Shl, _))));
        let factors = products.fold(0, |set, product| set | values[product]);
        let accesses = FxHashMap::default();
        let mut influence =
            Influence { knobs, values, trip_counts: 0, indices: 0, stored_indices: 0, factors, accesses };
        influence.survey(kernel, kernel.body(), 0);
        influence
    }

    /// Records the loops and accesses of a region, which runs or not according to the knobs in `control`.
    fn survey(&mut self, kernel: &Kernel, region: &Region, control: Set) {
        for &id in &region.stmts {
            let (stmt, sets) = (&kernel[id], &self.values);
            match stmt {
                Stmt::For(for_loop) => self.trip_counts |= sets[for_loop.end] ^ sets[for_loop.start],
                Stmt::DoWhile { body, .. } => self.trip_counts |= union(sets, &body.yields[body.yields.len() - 1..]),
                _ => {}
            }
            if let Some(place) = stmt.place() {
                let mut data = union(sets, &place.coordinates);
                if let Size::Dynamic(size) = kernel[place.memory].size {
                    data |= sets[size];
                }
                let control = control | union(sets, place.predicate.as_slice());
                self.indices |= data;
                if stmt.writes().is_some_and(|memory| kernel[memory].space.is_argument()) {
                    self.stored_indices |= data;
                }
                self.accesses.insert(id, Dependences { data, control });
            }
            let inner_control = control | union(sets, &stmt.operands());
            for inner in stmt.regions().iter() {
                self.survey(kernel, inner, inner_control);
            }
        }
    }

    pub fn counts_iterations(&self, knob: Knob) -> bool {
        self.trip_counts & bit(knob) != 0
    }

    /// Whether any value of this scalar is as likely as another to leave the kernel defined, and quick.
    pub fn is_free(&self, id: UniformId) -> bool {
        (self.trip_counts | self.indices) & bit(Knob::Scalar(id)) == 0
    }

    /// Whether a scalar has a part in an index, and none in whether or how often an access runs.
    pub fn is_only_an_offset(&self, id: UniformId) -> bool {
        let control = self.accesses.values().fold(self.trip_counts, |set, access| set | access.control);
        self.indices & !control & bit(Knob::Scalar(id)) != 0
    }

    /// Whether a scalar is such an offset, and moves some store by no more than its own size. Halide passes the start of
    /// each plane of an unrolled output so.
    pub fn places_a_store(&self, id: UniformId) -> bool {
        self.is_only_an_offset(id) && self.stored_indices & !self.factors & bit(Knob::Scalar(id)) != 0
    }

    pub fn on_values(&self, values: &[Value]) -> Vec<Knob> {
        self.members(union(&self.values, values))
    }

    pub fn on_index(&self, stmt: StmtId) -> Vec<Knob> {
        self.members(self.accesses.get(&stmt).map_or(Set::MAX, |access| access.data))
    }

    pub fn on_reaching(&self, stmt: StmtId) -> Vec<Knob> {
        self.members(self.accesses.get(&stmt).map_or(Set::MAX, |access| access.control))
    }

    pub fn on_anything(&self) -> Vec<Knob> {
        self.knobs.clone()
    }

    fn members(&self, set: Set) -> Vec<Knob> {
        self.knobs.iter().copied().filter(|&knob| set & bit(knob) != 0).collect()
    }
}

/// The knobs that each value depends on, other than through memory.
fn dependences(kernel: &Kernel) -> ValueMap<Set> {
    /// A variable may depend on a later value, and each round follows one more such link.
    const ROUNDS: usize = 3;
    let mut sources: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for (_, stmt) in kernel.stmts() {
        if let Stmt::For(for_loop) = stmt {
            sources.insert(for_loop.index, vec![for_loop.start]);
        }
        let carried = stmt.parameters().into_iter().skip(usize::from(matches!(stmt, Stmt::For(_))));
        for (position, variable) in carried.enumerate().chain(stmt.results().iter().copied().enumerate()) {
            if !stmt.regions().is_empty() {
                let yielded = stmt.regions().into_iter().map(|region| region.yields[position]);
                sources.insert(variable, yielded.chain(stmt.operands()).collect());
            }
        }
    }
    let mut sets = kernel.value_map(0);
    for value in (0..ROUNDS).flat_map(|_| kernel.values()) {
        sets[value] = match &kernel[value] {
            Node::Uniform(id) => bit(Knob::Scalar(*id)),
            Node::BlockId(axis) => bit(Knob::Blocks(*axis)),
            Node::ThreadId(axis) | Node::ThreadCount(axis) => bit(Knob::Threads(*axis)),
            node => union(&sets, sources.get(&value).map_or(node.operands(), Vec::as_slice)),
        };
    }
    sets
}
