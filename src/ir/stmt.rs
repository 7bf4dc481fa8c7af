//! Statements: the ordered half of a kernel.

use std::slice::from_mut;

use smallvec::{SmallVec, smallvec};

use crate::{MemoryId, Op, Value, WaveOp};

slotmap::new_key_type! {
    /// A handle to a statement of one kernel.
    pub struct StmtId;
}

/// Statements in order, and the values that they hand to the statement around them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// The statements.
    pub stmts: Vec<StmtId>,
    /// The results of an `if`, or the next values of whatever a loop or an update carries.
    pub yields: Vec<Value>,
}

/// The element, or one element for each lane, that an access touches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Place {
    /// The memory.
    pub memory: MemoryId,
    /// One `i32` index, or a texture's coordinates, with as many lanes as the access.
    pub coordinates: SmallVec<[Value; 4]>,
    /// Lanes where this is false touch no memory, and load zero. Not for atomics.
    pub predicate: Option<Value>,
}

impl Place {
    /// An element of an array.
    pub fn new(memory: MemoryId, index: impl Into<Value>) -> Place {
        Place { memory, coordinates: smallvec![index.into()], predicate: None }
    }

    /// An element of a memory of any dimension.
    pub fn at(memory: MemoryId, coordinates: impl IntoIterator<Item = impl Into<Value>>) -> Place {
        Place { memory, coordinates: coordinates.into_iter().map(Into::into).collect(), predicate: None }
    }

    /// The same place under a predicate.
    pub fn when(self, predicate: impl Into<Value>) -> Place {
        Place { predicate: Some(predicate.into()), ..self }
    }

    /// The index into an array.
    pub fn index(&self) -> Value {
        self.coordinates[0]
    }
}

/// Whose writes a barrier makes visible to the rest of the block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fence {
    /// Buffers and textures.
    pub device: bool,
    /// Shared allocations.
    pub shared: bool,
}

/// A serial loop over `start..end`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loop {
    /// The `i32` loop variable.
    pub index: Value,
    /// The first index.
    pub start: Value,
    /// One past the last index.
    pub end: Value,
    /// The variables that go from one iteration to the next.
    pub carried: Vec<Value>,
    /// Their values in the first iteration.
    pub initial: Vec<Value>,
    /// The body, which yields their values for the next iteration.
    pub body: Region,
    /// The variables that hold their values after the loop.
    pub results: Vec<Value>,
}

/// Something that a thread does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stmt {
    /// Reads memory.
    Load {
        /// The variable that receives the value.
        result: Value,
        /// What is read.
        place: Place,
        /// Whether other threads may be changing the element atomically meanwhile.
        atomic: bool,
    },
    /// Writes memory, lowest lane first.
    Store {
        /// What is written.
        place: Place,
        /// The value.
        value: Value,
    },
    /// Indivisibly replaces a scalar element by `op(element, value)`.
    Atomic {
        /// The element.
        place: Place,
        /// `Add`, `Mul`, `Min`, `Max`, `And`, `Or` or `Xor`.
        op: Op,
        /// The right operand.
        value: Value,
    },
    /// Indivisibly replaces a scalar element by any pure function of it.
    Update {
        /// The element.
        place: Place,
        /// The variable that holds the element's value in `body`.
        old: Value,
        /// A region with no statements that yields the new value.
        body: Region,
    },
    /// Waits for every thread of the block.
    Barrier(Fence),
    /// Runs one of two regions.
    If {
        /// A scalar `bool`.
        condition: Value,
        /// The region for true.
        then: Region,
        /// The region for false.
        otherwise: Region,
        /// The variables that receive what the region yields.
        results: Vec<Value>,
    },
    /// Repeats a region a number of times that is known when the loop starts.
    For(Loop),
    /// Indivisibly reads a scalar element and overwrites it.
    Exchange {
        /// The variable that receives what the element held.
        result: Value,
        /// The element.
        place: Place,
        /// If given, the element is overwritten only if it has exactly these bits.
        expected: Option<Value>,
        /// The new value.
        value: Value,
    },
    /// Runs a region once, and again for as long as it asks.
    DoWhile {
        /// The variables that go from one iteration to the next.
        carried: Vec<Value>,
        /// Their values in the first iteration.
        initial: Vec<Value>,
        /// The body, which yields their next values and then a scalar `bool`: whether to go round again.
        body: Region,
        /// The variables that hold the last values yielded for `carried`.
        results: Vec<Value>,
    },
    /// Works with the other threads of the wave. As with a barrier, every thread of the block must reach it.
    Wave {
        /// The variable that receives the outcome.
        result: Value,
        /// What it does.
        op: WaveOp,
        /// As many as the operation takes.
        operands: SmallVec<[Value; 2]>,
    },
}

impl Stmt {
    /// The place of a memory access.
    pub fn place(&self) -> Option<&Place> {
        match self {
            Stmt::Load { place, .. }
            | Stmt::Store { place, .. }
            | Stmt::Atomic { place, .. }
            | Stmt::Update { place, .. }
            | Stmt::Exchange { place, .. } => Some(place),
            Stmt::Barrier(_) | Stmt::Wave { .. } | Stmt::If { .. } | Stmt::For(_) | Stmt::DoWhile { .. } => None,
        }
    }

    pub(crate) fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Stmt::Load { place, .. }
            | Stmt::Store { place, .. }
            | Stmt::Atomic { place, .. }
            | Stmt::Update { place, .. }
            | Stmt::Exchange { place, .. } => Some(place),
            Stmt::Barrier(_) | Stmt::Wave { .. } | Stmt::If { .. } | Stmt::For(_) | Stmt::DoWhile { .. } => None,
        }
    }

    /// For a memory access, a value that has the type of the access.
    pub fn accessed(&self) -> Option<Value> {
        match *self {
            Stmt::Load { result: value, .. }
            | Stmt::Store { value, .. }
            | Stmt::Atomic { value, .. }
            | Stmt::Update { old: value, .. }
            | Stmt::Exchange { value, .. } => Some(value),
            Stmt::Barrier(_) | Stmt::Wave { .. } | Stmt::If { .. } | Stmt::For(_) | Stmt::DoWhile { .. } => None,
        }
    }

    /// The memory that this statement itself reads.
    pub fn reads(&self) -> Option<MemoryId> {
        match self {
            Stmt::Store { .. } => None,
            _ => self.place().map(|place| place.memory),
        }
    }

    /// The memory that this statement itself writes.
    pub fn writes(&self) -> Option<MemoryId> {
        match self {
            Stmt::Load { .. } => None,
            _ => self.place().map(|place| place.memory),
        }
    }

    /// The memory that this statement itself changes atomically.
    pub fn updates(&self) -> Option<MemoryId> {
        self.reads().and(self.writes())
    }

    /// Whether it is an access that other threads' atomics on the same element do not race with.
    pub fn is_atomic(&self) -> bool {
        self.updates().is_some() || matches!(self, Stmt::Load { atomic: true, .. })
    }

    /// Whether its regions may run more than once. An update's does when another thread gets to the element first.
    pub fn repeats(&self) -> bool {
        matches!(self, Stmt::For(_) | Stmt::DoWhile { .. } | Stmt::Update { .. })
    }

    /// The values that it needs before it starts. What its regions yield is not among them.
    pub fn operands(&self) -> SmallVec<[Value; 4]> {
        let mut operands = SmallVec::new();
        if let Some(place) = self.place() {
            operands.extend_from_slice(&place.coordinates);
            operands.extend(place.predicate);
        }
        match self {
            Stmt::Store { value, .. } | Stmt::Atomic { value, .. } => operands.push(*value),
            Stmt::Exchange { expected, value, .. } => {
                operands.extend(*expected);
                operands.push(*value);
            }
            Stmt::If { condition, .. } => operands.push(*condition),
            Stmt::For(for_loop) => {
                operands.extend([for_loop.start, for_loop.end]);
                operands.extend_from_slice(&for_loop.initial);
            }
            Stmt::DoWhile { initial, .. } => operands.extend_from_slice(initial),
            Stmt::Wave { operands: given, .. } => operands.extend_from_slice(given),
            Stmt::Load { .. } | Stmt::Update { .. } | Stmt::Barrier(_) => {}
        }
        operands
    }

    /// The variables that it defines for its own regions.
    pub fn parameters(&self) -> SmallVec<[Value; 4]> {
        match self {
            Stmt::Update { old, .. } => smallvec![*old],
            Stmt::For(for_loop) => {
                let mut parameters = smallvec![for_loop.index];
                parameters.extend_from_slice(&for_loop.carried);
                parameters
            }
            Stmt::DoWhile { carried, .. } => SmallVec::from_slice(carried),
            _ => SmallVec::new(),
        }
    }

    /// The variables that it defines for the statements after it.
    pub fn results(&self) -> &[Value] {
        match self {
            Stmt::Load { result, .. } | Stmt::Exchange { result, .. } | Stmt::Wave { result, .. } => {
                std::slice::from_ref(result)
            }
            Stmt::If { results, .. } | Stmt::For(Loop { results, .. }) | Stmt::DoWhile { results, .. } => results,
            Stmt::Store { .. } | Stmt::Atomic { .. } | Stmt::Update { .. } | Stmt::Barrier(_) => &[],
        }
    }

    /// The regions directly inside it.
    pub fn regions(&self) -> SmallVec<[&Region; 2]> {
        match self {
            Stmt::If { then, otherwise, .. } => smallvec![then, otherwise],
            Stmt::For(Loop { body, .. }) | Stmt::DoWhile { body, .. } | Stmt::Update { body, .. } => smallvec![body],
            _ => SmallVec::new(),
        }
    }

    pub(crate) fn regions_mut(&mut self) -> SmallVec<[&mut Region; 2]> {
        match self {
            Stmt::If { then, otherwise, .. } => smallvec![then, otherwise],
            Stmt::For(Loop { body, .. }) | Stmt::DoWhile { body, .. } | Stmt::Update { body, .. } => smallvec![body],
            _ => SmallVec::new(),
        }
    }

    /// Replaces the operands, then the parameters and results.
    pub(crate) fn map_values(&mut self, mut map: impl FnMut(Value) -> Value) {
        let mut replace = |values: &mut [Value]| {
            for value in values {
                *value = map(*value);
            }
        };
        if let Some(place) = self.place_mut() {
            replace(&mut place.coordinates);
            replace(place.predicate.as_mut_slice());
        }
        match self {
            Stmt::Load { result: value, .. }
            | Stmt::Store { value, .. }
            | Stmt::Atomic { value, .. }
            | Stmt::Update { old: value, .. } => replace(from_mut(value)),
            Stmt::Exchange { result, expected, value, .. } => {
                replace(expected.as_mut_slice());
                replace(from_mut(value));
                replace(from_mut(result));
            }
            Stmt::Barrier(_) => {}
            Stmt::Wave { result, operands, .. } => {
                replace(operands);
                replace(from_mut(result));
            }
            Stmt::If { condition, results, .. } => {
                replace(from_mut(condition));
                replace(results);
            }
            Stmt::For(Loop { index, start, end, carried, initial, results, .. }) => {
                for counter in [start, end, index] {
                    replace(from_mut(counter));
                }
                replace(initial);
                replace(carried);
                replace(results);
            }
            Stmt::DoWhile { carried, initial, results, .. } => {
                replace(initial);
                replace(carried);
                replace(results);
            }
        }
    }
}
