//! Which accesses touch the same element, and how they move from one iteration of a loop to the next.

use sylvite_ir::{Kernel, Loop, MemoryId, Place, Scope, Value, ValueMap};

use super::sums::{Sum, Sums};

/// An element, named so that equal addresses are the same element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub memory: MemoryId,
    pub index: Sum,
}

impl Address {
    /// Whether the two are a constant distance apart.
    pub fn is_beside(&self, other: &Address) -> bool {
        self.memory == other.memory && self.index.terms == other.index.terms
    }
}

/// Memories that may overlap. `None` is all the arguments, when the user allows for that.
pub type Storage = Option<MemoryId>;

pub fn storage(kernel: &Kernel, may_alias: bool, memory: MemoryId) -> Storage {
    Some(memory).filter(|_| !(may_alias && kernel[memory].space.is_argument()))
}

pub struct Addresses<'k> {
    kernel: &'k Kernel,
    sums: Sums,
    scopes: ValueMap<Scope>,
    /// The greatest loop depth among the terms that a value is computed from, and the term at that depth if it has one.
    innermost: ValueMap<(u32, Option<Value>)>,
    may_alias: bool,
}

impl<'k> Addresses<'k> {
    /// For a kernel without vectors or predicates.
    pub fn of(kernel: &'k Kernel, may_alias: bool) -> Addresses<'k> {
        let (sums, scopes) = (Sums::of(kernel), kernel.scopes());
        let innermost = kernel.derive(|value, known: &ValueMap<(u32, Option<Value>)>| match kernel[value].operands() {
            &[a, b] if sums.is_expanded(kernel, value) => match (known[a], known[b]) {
                (a, b) if a.0 == b.0 && a != b => (a.0, None),
                (a, b) => a.max(b),
            },
            _ => (scopes[value].loop_depth(), Some(value)),
        });
        Addresses { kernel, sums, scopes, innermost, may_alias }
    }

    pub fn storage(&self, memory: MemoryId) -> Storage {
        storage(self.kernel, self.may_alias, memory)
    }

    /// `None` for several coordinates, and where the index counts in the units of the access.
    pub fn get(&self, place: &Place) -> Option<Address> {
        let is_plain = place.coordinates.len() == 1 && !self.kernel[place.memory].mixed;
        is_plain.then(|| Address { memory: place.memory, index: self.sums.get(place.index()).clone() })
    }

    /// Whether a load gives back exactly what was stored. A view may clamp it.
    pub fn keeps_stores(&self, memory: MemoryId) -> bool {
        self.kernel[memory].host == self.kernel[memory].element
    }

    pub fn may_overlap(&self, a: &Place, b: &Place) -> bool {
        if self.storage(a.memory) != self.storage(b.memory) {
            return false;
        }
        !self.get(a).zip(self.get(b)).is_some_and(|(a, b)| a.is_beside(&b) && a != b)
    }

    /// The address, and what its index grows by in each iteration of a loop around it, if that does not vary.
    pub fn in_loop(&self, place: &Place, each: &Loop) -> Option<(Address, Sum)> {
        let depth = self.scopes[each.index].loop_depth();
        let address = self.get(place)?;
        // The index must be computable before the loop, which it is not if it holds a variable that cancels out.
        let (deepest, only) = self.innermost[place.index()];
        if deepest >= depth && only != Some(each.index) {
            return None;
        }
        let step =
            self.sums.step(&address.index.terms, each.index, &|value| self.scopes[value].loop_depth() < depth)?;
        Some((address, step))
    }
}
