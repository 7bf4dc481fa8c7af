//! Rewrites the accesses to the lanes' arrays, for the homes that they have been given.

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Axis, Expr, Memory, MemoryId, Place, Region, Rewriter, Scalar, Size, Space, Stmt, StmtId, Value, WaveOp,
};

use super::hazards::Barriers;
use super::homes::{Home, Homes};
use super::layout::{LaneArrays, RemoteSlots, Route, Striping};
use super::rows::{most_rows, most_threads, row};
use crate::analysis::{Affine, Effects};
use crate::lower::bits::{from_bits, to_bits};
use crate::transform::converge::{Lowering, SHARED_FENCE};
use crate::transform::thread_rank;

/// The allocations that take the arrays' place. Those that nothing uses vanish when the kernel is finished.
pub struct Storage {
    stripes: FxHashMap<MemoryId, MemoryId>,
    shared_copies: FxHashMap<MemoryId, MemoryId>,
    /// A word for each thread, in which it offers a value to its row.
    mailboxes: MemoryId,
}

impl Storage {
    pub fn declare(rewriter: &Rewriter, arrays: &LaneArrays, homes: &Homes, other_homes: Option<&Homes>) -> Storage {
        let (kernel, builder) = (rewriter.old, rewriter.new);
        let allocate = |name: &str, space, element, length: u64, span| {
            let length = length.min(i32::MAX as u64) as u32;
            let mut memory = Memory::new(name, space, element, Size::Fixed(length));
            memory.span = span;
            memory.extra = space == Space::Shared;
            builder.add_memory(memory)
        };
        let mailboxes =
            allocate("mailboxes", Space::Shared, Scalar::U32, most_threads(kernel, &Axis::ALL), kernel.span);
        let mut storage = Storage { stripes: FxHashMap::default(), shared_copies: FxHashMap::default(), mailboxes };
        for (&id, array) in arrays {
            let &Memory { ref name, element, span, .. } = &kernel[id];
            let shared_length = most_rows(kernel).saturating_mul(array.length as u64);
            storage.shared_copies.insert(id, allocate(name, Space::Shared, element, shared_length, span));

            let Some(striping) = &array.striping else { continue };
            let stripe_length = striping.stripe_length;
            let stripe = allocate(name, Space::Private, element, stripe_length.into(), span);
            storage.stripes.insert(id, stripe);
            // Every lane offers its slot to a shuffle, also one that has stored nothing there.
            let is_in_registers = other_homes.unwrap_or(homes).of(id) == Some(Home::Registers);
            if is_in_registers && striping.most_shuffles() > 0 {
                for slot in 0..stripe_length {
                    builder.store(Place::new(stripe, builder.int(Scalar::I32, slot)), builder.int(element, 0));
                }
            }
        }
        storage
    }
}

/// How a lane gets a value from another lane's registers.
#[derive(Clone, Copy)]
pub enum Shuffle {
    /// `first_lane` is the lane of the wave at which the thread's row starts, in the new kernel.
    InWave {
        first_lane: Value,
    },
    ThroughSharedMemory,
}

/// What earlier shuffles have fetched, by array, and then by slot and lane.
type Fetched<'b> = FxHashMap<MemoryId, FxHashMap<(Value, Value), Expr<'b>>>;

pub struct Exchanger<'a, 'b> {
    pub rewriter: &'a Rewriter<'b>,
    pub arrays: &'a LaneArrays,
    pub homes: &'a Homes,
    pub barriers: Barriers,
    pub storage: &'a Storage,
    pub shuffle: Shuffle,
}

impl<'b> Lowering<'b> for Exchanger<'_, 'b> {
    type Cache = Fetched<'b>;

    fn has_barrier_before(&self, stmt: StmtId) -> bool {
        self.barriers.before.contains(&stmt)
    }

    fn has_barrier_at_end(&self, loop_stmt: StmtId) -> bool {
        self.barriers.ending_loop.contains(&loop_stmt)
    }

    fn is_collective_load(&self, stmt: StmtId) -> bool {
        matches!(self.route_in_registers(stmt), Some((_, Route::Remote { .. })))
    }

    fn collective_load(&self, load: StmtId, fetched: &mut Fetched<'b>) {
        self.remote_load(load, fetched);
    }

    fn invalidate(&self, fetched: &mut Fetched<'b>, effects: &Effects) {
        for memory in effects.written() {
            fetched.remove(&memory);
        }
    }

    fn copy(&self, rewriter: &Rewriter<'b>, stmt: StmtId) {
        let copy_region = |region: &Region| rewriter.each_stmt(region, |inner| self.copy(rewriter, inner));
        match self.new_place(stmt) {
            Some(place) => rewriter.copy_at(stmt, place),
            None => rewriter.copy_with(stmt, copy_region),
        }
    }
}

impl<'b> Exchanger<'_, 'b> {
    fn route_in_registers(&self, id: StmtId) -> Option<(&Striping, &Route)> {
        let memory = self.rewriter.old[id].place()?.memory;
        if self.homes.of(memory)? != Home::Registers {
            return None;
        }
        let striping = self.arrays[&memory].striping.as_ref()?;
        Some((striping, &striping.routes[&id]))
    }

    /// `None` unless the statement accesses one of the lanes' arrays.
    fn new_place(&self, id: StmtId) -> Option<Place> {
        let memory = self.rewriter.old[id].place()?.memory;
        let array = self.arrays.get(&memory)?;
        if let Some((striping, Route::Local { cycles, within_run })) = self.route_in_registers(id) {
            let slot = self.build(cycles) / striping.period + self.build(within_run);
            return Some(Place::new(self.storage.stripes[&memory], slot));
        }
        let start_of_row = row(self.rewriter.new) * array.length as i32;
        let index = array.accesses[&id].offset.build_onto(start_of_row, |factor| self.rewriter.value(factor));
        Some(Place::new(self.storage.shared_copies[&memory], index))
    }

    fn build(&self, form: &Affine) -> Expr<'b> {
        form.build_onto(self.rewriter.new.int(Scalar::I32, 0), |factor| self.rewriter.value(factor))
    }

    /// Makes a remote load from registers, by shuffles.
    ///
    /// A thread that would not have made the load may have any offset, so the slot and the lane are kept in range.
    fn remote_load(&self, id: StmtId, fetched: &mut Fetched<'b>) {
        let (kernel, builder) = (self.rewriter.old, self.rewriter.new);
        let (Stmt::Load { result, place, .. }, Some((striping, Route::Remote { cycles, rest, slots }))) =
            (&kernel[id], self.route_in_registers(id))
        else {
            return;
        };
        let element = kernel[place.memory].element;
        let last_slot = striping.stripe_length - 1;
        let lane_count = builder.thread_count(Axis::X);

        let rest = self.build(rest);
        let mut owner = (rest / striping.run) % striping.period;
        if lane_count.as_int().is_none_or(|count| count < striping.period.into()) {
            owner = owner.min(lane_count - 1);
        }
        let first_slot = self.build(cycles) / striping.period;
        let wanted_slot = rest / striping.cycle() * striping.run + rest % striping.run;
        let candidates = match slots {
            RemoteSlots::Agreed => vec![wanted_slot],
            RemoteSlots::OneOf(slots) => slots.iter().map(|&slot| wanted_slot.like(slot)).collect(),
        };

        let fetched = fetched.entry(place.memory).or_default();
        let mut loaded = None;
        for candidate in candidates {
            let slot = (first_slot + candidate).min(last_slot).max(0);
            let theirs = *fetched.entry((slot.value(), owner.value())).or_insert_with(|| {
                let offered = builder.load(Place::new(self.storage.stripes[&place.memory], slot), element);
                self.shuffle_value(offered, owner)
            });
            loaded = Some(loaded.map_or(theirs, |others| wanted_slot.eq(candidate).select(theirs, others)));
        }
        // With no candidate, the load is out of bounds wherever it happens.
        self.rewriter.bind(*result, loaded.unwrap_or(builder.int(element, 0)));
    }

    /// What the lane `owner` of this row offers, of any type.
    fn shuffle_value(&self, offered: Expr<'b>, owner: Expr<'b>) -> Expr<'b> {
        let element = offered.scalar();
        if element.bits() == 32 {
            return self.shuffle_word(offered, owner);
        }
        let bits = to_bits(offered);
        let low_word = self.shuffle_word(bits.cast(Scalar::U32), owner);
        if element.bits() < 32 {
            return from_bits(low_word, element);
        }
        let high_word = self.shuffle_word((bits >> 32).cast(Scalar::U32), owner);
        from_bits((high_word.cast(Scalar::U64) << 32) | low_word.cast(Scalar::U64), element)
    }

    fn shuffle_word(&self, offered: Expr<'b>, owner: Expr<'b>) -> Expr<'b> {
        let builder = self.rewriter.new;
        if let Shuffle::InWave { first_lane } = self.shuffle {
            return builder.wave(WaveOp::Read, &[offered, builder.expr(first_lane) + owner]);
        }
        let mailboxes = self.storage.mailboxes;
        builder.store(Place::new(mailboxes, thread_rank(builder)), to_bits(offered));
        builder.barrier(SHARED_FENCE);
        let owners_rank = row(builder) * builder.thread_count(Axis::X) + owner;
        let word = builder.load(Place::new(mailboxes, owners_rank), Scalar::U32);
        builder.barrier(SHARED_FENCE);
        from_bits(word, offered.scalar())
    }
}
