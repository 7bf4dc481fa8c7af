//! Which accesses can touch the same element, and so which statements may swap.

use std::collections::BTreeSet;

use sylvite_ir::{Kernel, Loop, MemoryId, Place, Space, StmtId};

use super::{Access, Affine, AffineForms, Effects};
use crate::Options;

/// A set of memories that may overlap one another, and no others.
///
/// Each memory is in a class of its own, except that all arguments share one under `--may-alias`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AliasClass(Option<MemoryId>);

impl AliasClass {
    /// Whether the class is one memory, in which different indices are different elements.
    pub fn is_one_memory(self) -> bool {
        self.0.is_some()
    }
}

/// An element of an array. Equal addresses are the same element, however their indices are spelt.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Address {
    /// The array.
    pub memory: MemoryId,
    /// The index.
    pub index: Affine,
}

impl Address {
    /// How many elements this lies after `other`, if that is a constant.
    pub fn offset_from(&self, other: &Address) -> Option<i32> {
        if self.memory == other.memory { self.index.offset_from(&other.index) } else { None }
    }

    /// The address `distance` elements further on.
    pub fn advanced(&self, distance: &Affine) -> Address {
        Address { memory: self.memory, index: &self.index + distance }
    }
}

/// The dependences between one thread's accesses.
///
/// ```
/// use sylvite_passes::Options;
/// use sylvite_passes::analysis::Aliasing;
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(a: buffer<i32>, b: buffer<i32>, n: i32) {
///     a[n] = 1
///     a[n + 1] = 2
///     a[0] = 3
///     b[n] = 4
/// }")?[0];
/// let [first, neighbour, unknown, elsewhere] = kernel.body().stmts[..] else { unreachable!() };
///
/// let mut options = Options::default();
/// let aliasing = Aliasing::of(kernel, &options);
/// assert!(aliasing.may_swap(first, neighbour) && aliasing.may_swap(first, elsewhere));
/// assert!(!aliasing.may_swap(first, unknown));
///
/// options.may_alias = true;
/// assert!(!Aliasing::of(kernel, &options).may_swap(first, elsewhere));
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub struct Aliasing<'k> {
    kernel: &'k Kernel,
    forms: AffineForms<'k>,
    may_alias: bool,
    /// The classes that the kernel writes anywhere.
    written: BTreeSet<AliasClass>,
}

impl<'k> Aliasing<'k> {
    /// Prepares the analysis of a kernel.
    pub fn of(kernel: &'k Kernel, options: &Options) -> Aliasing<'k> {
        let forms = AffineForms::of(kernel);
        let mut aliasing = Aliasing { kernel, forms, may_alias: options.may_alias, written: BTreeSet::new() };
        aliasing.written = kernel.written_memories().into_iter().map(|memory| aliasing.class_of(memory)).collect();
        aliasing
    }

    /// The affine forms that addresses are made of.
    pub fn forms(&self) -> &AffineForms<'k> {
        &self.forms
    }

    /// The class of a memory.
    pub fn class_of(&self, memory: MemoryId) -> AliasClass {
        let joins_other_arguments = self.may_alias && self.kernel[memory].space.is_argument();
        if joins_other_arguments { AliasClass(None) } else { AliasClass(Some(memory)) }
    }

    /// Whether nothing that the kernel does can change a memory.
    pub fn is_read_only(&self, memory: MemoryId) -> bool {
        !self.written.contains(&self.class_of(memory))
    }

    /// Whether a thread may find a memory changed by other threads once it has passed a barrier.
    pub fn changes_at_barriers(&self, memory: MemoryId) -> bool {
        self.kernel[memory].space != Space::Private && !self.is_read_only(memory)
    }

    /// Whether a load gives back exactly what was stored. A typed view of narrower elements clamps or rounds it.
    pub fn loads_what_was_stored(&self, memory: MemoryId) -> bool {
        self.kernel[memory].host == self.kernel[memory].element
    }

    /// The element at a place. `None` unless the place is certainly one whole element of an array: not for vectors,
    /// predicates, several coordinates, or an index that does not count whole elements.
    pub fn address(&self, place: &Place) -> Option<Address> {
        let &[index] = &place.coordinates[..] else { return None };
        if !self.kernel[place.memory].counts_elements()
            || place.predicate.is_some()
            || self.kernel.ty(index).is_vector()
        {
            return None;
        }
        Some(Address { memory: place.memory, index: self.forms.get(index).clone() })
    }

    /// The element at a place inside a loop, and its [stride](AffineForms::stride_in_loop) from each iteration to the
    /// next.
    pub fn address_in_loop(&self, place: &Place, for_loop: &Loop) -> Option<(Address, Affine)> {
        let stride = self.forms.stride_in_loop(place.index(), for_loop)?;
        Some((self.address(place)?, stride))
    }

    /// Whether two places can be the same element, with each variable at one value for both.
    pub fn may_overlap(&self, a: &Place, b: &Place) -> bool {
        if a.memory != b.memory {
            return self.class_of(a.memory) == self.class_of(b.memory);
        }
        match (self.address(a), self.address(b)) {
            (Some(a), Some(b)) => !a.index.never_equals(&b.index),
            _ => true,
        }
    }

    /// Whether code with these effects can change what a thread finds in a memory.
    pub fn may_change(&self, effects: &Effects, memory: MemoryId) -> bool {
        let class = self.class_of(memory);
        let is_written = if class.is_one_memory() {
            effects.writes(memory)
        } else {
            effects.written().any(|written| self.class_of(written) == class)
        };
        is_written || (effects.synchronises() && self.changes_at_barriers(memory))
    }

    /// Whether two statements of one region have the same effects in either order.
    ///
    /// This is about memory and barriers alone. The caller must see to it that neither uses the other's results.
    pub fn may_swap(&self, first: StmtId, second: StmtId) -> bool {
        if let (Some(a), Some(b)) = (Access::of(self.kernel, first), Access::of(self.kernel, second)) {
            // Atomics keep their order with respect to every access, since other threads can watch it.
            let have_dependence = (a.writes || b.writes) && self.may_overlap(a.place, b.place);
            return !(have_dependence || a.is_atomic || b.is_atomic);
        }
        let first = Effects::of_stmt(self.kernel, first);
        let second = Effects::of_stmt(self.kernel, second);
        let both_synchronise = first.synchronises() && second.synchronises();
        let has_atomics = first.has_atomics() || second.has_atomics();
        !(both_synchronise || has_atomics || self.disturbs(&first, &second) || self.disturbs(&second, &first))
    }

    /// Whether `effects` can change any memory that `other` touches.
    fn disturbs(&self, effects: &Effects, other: &Effects) -> bool {
        other.read().chain(other.written()).any(|memory| self.may_change(effects, memory))
    }
}
