//! Values that all threads agree on although a shader compiler may not see it, and what only such values may do: steer a
//! barrier, or be stored by every thread to one element.

use sylvite_ir::{Expr, Fence, Memory, Place, Region, Scalar, Size, Space};

use super::arrays::{Access, COMMON_LENGTH};
use super::idioms::ENOUGH_MEMORIES;
use super::{Counter, Generator};

const SHARED_FENCE: Fence = Fence { shared: true, device: false };

/// Every agreed value is less than this.
const AGREED_BOUND: u32 = 4;

impl<'b> Generator<'b> {
    /// A barrier under a branch or in a loop that an agreed value decides.
    pub fn steered_barrier(&mut self) {
        let (b, dice) = (self.b, self.dice);
        let agreed = self.agreed_value();
        if dice.one_in(3) && self.counters.is_empty() {
            let index = b.var(Scalar::I32).named("i");
            self.counters.push(Counter { value: index, bound: AGREED_BOUND });
            let body = self.region_with_barrier();
            self.counters.pop();
            b.repeat(index, index.like(0), agreed, &[], body);
            return;
        }
        // A nest in the other arm is what `interior-first` looks for.
        let other_arm = if dice.one_in(2) { self.region_of_one_branch() } else { Region::default() };
        b.branch(agreed.lt(dice.below(AGREED_BOUND)), other_arm, self.region_with_barrier());
    }

    fn region_with_barrier(&mut self) -> Region {
        let outer_values = self.pool.len();
        self.b.begin_region();
        self.exchange();
        self.store();
        self.pool.truncate(outer_values);
        self.b.end_region(&[])
    }

    fn region_of_one_branch(&mut self) -> Region {
        let condition = self.value(Scalar::Bool, 1);
        self.b.begin_region();
        let then = self.region(false, &[], &[]);
        let otherwise = self.region(false, &[], &[]);
        self.b.branch(condition, then, otherwise);
        self.b.end_region(&[])
    }

    /// Every thread stores one value to one element, in a form that an optimisation may simplify, and reads it back.
    pub fn equal_stores(&mut self) {
        if self.b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        let (b, dice) = (self.b, self.dice);
        let agreed = self.loaded_by_all();
        let array = self.declare(dice.pick(&[Space::Shared, Space::Buffer]), Some(Scalar::I32), 1, Access::Own);
        self.arrays.pop();
        let fence = Fence { shared: true, device: array.space.is_argument() };
        b.barrier(fence);

        let zero = dice.pick(&[agreed.like(0), self.rank.value / self.block_size]);
        let place = self.place_in_block(array, 1, zero);
        let store_in_region = || {
            b.region(|| {
                b.store(place.clone(), agreed);
                Vec::new()
            })
        };
        match dice.below(3) {
            0 => b.store(place.clone(), agreed),
            1 => _ = b.branch(self.value(Scalar::Bool, 1), store_in_region(), store_in_region()),
            _ => _ = b.repeat(b.var(Scalar::I32), agreed.like(0), agreed.like(3), &[], store_in_region()),
        }
        b.barrier(fence);
        self.pool.push(b.load(place, Scalar::I32));
        b.barrier(fence);
    }

    /// An `i32` from zero up to `AGREED_BOUND` that is the same in all the threads of a block.
    fn agreed_value(&mut self) -> Expr<'b> {
        let has_room = self.b.kernel().memories().count() < ENOUGH_MEMORIES;
        let value = match self.dice.below(6) {
            0 if has_room => self.through_memory(Space::Shared),
            1 if has_room => self.through_memory(Space::Private),
            2 if has_room && self.counters.is_empty() => self.count_of_a_recurrence(),
            3 => self.trips + self.rank.value / self.block_size,
            _ => self.loaded_by_all(),
        };
        value & (AGREED_BOUND - 1)
    }

    fn loaded_by_all(&self) -> Expr<'b> {
        let input = self.arrays[0];
        let index = self.dice.pick(&[self.trips, self.block.value, self.trips.like(COMMON_LENGTH - 1)]);
        let element = self.b.load(self.place_at(input, index), self.access_type(input));
        self.digest(element).cast(Scalar::I32)
    }

    /// A value that every thread stores to an allocation and then loads again.
    fn through_memory(&self, space: Space) -> Expr<'b> {
        let (b, dice) = (self.b, self.dice);
        let length = dice.pick(&[1, 2]);
        let cell = b.add_memory(Memory::new("cell", space, Scalar::I32, Size::Fixed(length)));
        let place = Place::new(cell, dice.pick(&[self.trips.like(0), self.trips & (length - 1)]));
        let looks_varying = self.trips + self.rank.value / self.block_size;
        b.barrier(SHARED_FENCE);
        b.store(place.clone(), dice.pick(&[self.loaded_by_all(), looks_varying]));
        b.barrier(SHARED_FENCE);
        b.load(place, Scalar::I32)
    }

    /// The sum of the indices of a loop that `batch-loops` would test for hazards.
    fn count_of_a_recurrence(&mut self) -> Expr<'b> {
        const SLOTS: u32 = 20;
        let b = self.b;
        let array = self.declare(Space::Buffer, Some(Scalar::I32), SLOTS, Access::Own);
        let end = self.argument(format!("steps{}", self.arrays.len()), self.dice.below(SLOTS));
        let lag = self.argument(format!("lag{}", self.arrays.len()), 1) * (self.rank.value & 1);

        let (index, sum) = (b.var(Scalar::I32).named("i"), b.var(Scalar::I32));
        let body = b.region(|| {
            let previous = b.load(self.own_place(array, Scalar::I32, index - lag), Scalar::I32);
            b.store(self.own_place(array, Scalar::I32, index), previous + 1);
            vec![sum + index]
        });
        b.repeat(index, index.like(1), end, &[(sum, sum.like(0))], body)[0]
    }
}
