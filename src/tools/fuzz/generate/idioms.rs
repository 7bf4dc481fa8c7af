//! The shapes that optimisations look for, which chance alone would seldom make.

use sylvite_ir::{Expr, Fence, Op, Place, Scalar, Space};

use super::arrays::{Access, COMMON_LENGTH};
use super::{Counter, Generator};

/// Iterations in the longest loop: enough for two rounds of an unrolled body, and some left over.
const LONGEST: u32 = 20;

/// Memories past which no idiom adds another, since the runtime binds only so many.
pub const ENOUGH_MEMORIES: usize = 8;

impl<'b> Generator<'b> {
    /// A loop whose iterations each load what an earlier one stored.
    pub fn scan(&mut self) {
        if self.b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        let (b, dice) = (self.b, self.dice);
        let array = self.declare(Space::Buffer, Some(self.scalar()), LONGEST, Access::Own);
        let ty = self.access_type(array);
        let lag = dice.pick(&[1, 1, 1, 2, 0]);
        let last = dice.below(LONGEST);
        let index = b.var(Scalar::I32).named("i");
        let end =
            if dice.one_in(3) { index.like(last) } else { self.argument(format!("end{}", self.arrays.len()), last) };
        // Only the host knows whether such a load sees an earlier store.
        let back =
            if dice.one_in(3) { self.argument(format!("lag{}", self.arrays.len()), lag) } else { index.like(lag) };
        let runs_backward = dice.one_in(6);
        let slot = |step: Expr<'b>| if runs_backward { step.like(LONGEST - 1) - step } else { step };

        let outer_values = self.pool.len();
        b.begin_region();
        self.counters.push(Counter { value: index, bound: LONGEST });
        let previous = b.load(self.own_place(array, ty, slot(index - back)), ty);
        self.load();
        let interrupt = |generator: &mut Self| {
            if generator.budget > 0 && dice.one_in(4) {
                generator.stmt();
            }
        };
        interrupt(self);
        b.store(self.own_place(array, ty, slot(index)), self.combine(previous, self.value(ty, dice.below(2))));
        interrupt(self);
        self.counters.pop();
        self.pool.truncate(outer_values);
        b.repeat(index, index.like(lag), end, &[], b.end_region(&[]));
    }

    /// Each thread reads an element before and after its neighbour overwrites it, perhaps in a loop.
    pub fn relay(&mut self) {
        if self.b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        let (b, dice) = (self.b, self.dice);
        let array = self.declare(
            dice.pick(&[Space::Shared, Space::Shared, Space::Buffer]),
            Some(self.scalar()),
            2,
            Access::Own,
        );
        self.arrays.pop();
        let (ty, is_shared) = (self.access_type(array), array.space == Space::Shared);
        let [own, next] = [0, 1].map(|step| self.place_in_block(array, 2, self.rank.value + step));
        let fence = Fence { shared: is_shared, device: !is_shared };
        let initial = self.value(ty, 0);
        b.barrier(fence);
        let round = |state: Expr<'b>| {
            let received = b.load(own.clone(), ty);
            b.barrier(fence);
            let passed = self.combine(state, received);
            b.store(next.clone(), passed);
            b.barrier(fence);
            passed
        };
        let state = if dice.one_in(2) {
            round(initial)
        } else {
            let (index, carried) = (b.var(Scalar::I32), b.var(ty));
            let end = dice.pick(&[self.trips, index.like(2)]);
            b.repeat(index, index.like(0), end, &[(carried, initial)], b.region(|| vec![round(carried)]))[0]
        };
        let last = b.load(own, ty);
        b.barrier(fence);
        self.pool.extend([state, last]);
    }

    /// One loop, or two over the same range, that accumulate a window sliding over an input.
    pub fn stencil(&mut self) {
        let dice = self.dice;
        let end = if dice.one_in(3) { self.trips + dice.below(4) } else { self.trips.like(2 + dice.below(7)) };
        for _ in 0..dice.pick(&[1, 1, 2]) {
            self.accumulate(end);
        }
    }

    /// The total is a carried value, or lives in memory.
    fn accumulate(&mut self, end: Expr<'b>) {
        let (b, dice, input) = (self.b, self.dice, self.arrays[0]);
        let (ty, index) = (self.access_type(input), b.var(Scalar::I32).named("i"));
        let outer = self.counters.last().filter(|counter| counter.bound <= 8).map(|counter| counter.value);
        let base = outer.unwrap_or(dice.pick(&[self.trips, self.rank.value])) + dice.pick(&[index.like(0), self.trips]);
        let stride = dice.pick(&[1, 1, 1, 2]);
        let taps = 1 + dice.below(3);
        let cell = self.array(|array| array.access == Access::Own && array.element == Some(ty));
        let cell = cell.filter(|_| !dice.one_in(4)).map(|array| self.own_place(array, ty, index.like(0)));

        let (carried, initial) = (b.var(ty), self.value(ty, 0));
        let body = b.region(|| {
            let mut total = match &cell {
                Some(cell) => b.load(cell.clone(), ty),
                None => carried,
            };
            for tap in 0..taps {
                let mut position = base + index * stride + tap;
                if dice.one_in(6) {
                    position = (position - 1).min(COMMON_LENGTH - 1).max(0);
                }
                total = self.combine(total, b.load(self.place_at(input, position), ty));
            }
            if let Some(cell) = cell {
                b.store(cell, total);
            }
            vec![total]
        });
        self.pool.extend(b.repeat(index, index.like(0), end, &[(carried, initial)], body));
    }

    /// A nest of branches whose arms load from different places and then do the same, as Halide's interior and edges do.
    pub fn twin_arms(&mut self) {
        let (dice, input, result) = (self.dice, self.arrays[0], self.ty());
        let ty = self.access_type(input);
        let mut arms = Vec::new();
        for _ in 0..dice.pick(&[2, 2, 3, 4]) {
            let condition = self.value(Scalar::Bool, 1);
            arms.push((condition, [self.place(input, ty.into()), self.place(input, ty.into())]));
        }
        // Throwing the same dice again for each arm makes them alike.
        let start = (!dice.one_in(8)).then(|| dice.clone());
        let value = self.nest(&arms, &mut |generator, places| {
            if let Some(start) = &start {
                dice.rewind(start.clone());
            }
            let outer_values = generator.pool.len();
            generator.pool.extend(places.iter().map(|place| generator.b.load(place.clone(), ty)));
            for _ in 0..dice.below(3) {
                generator.store();
            }
            let value = generator.value(result, 2);
            generator.pool.truncate(outer_values);
            value
        });
        self.pool.push(value);
    }

    /// Runs the first arm whose condition fails, or else the last.
    fn nest(
        &mut self,
        arms: &[(Expr<'b>, [Place; 2])],
        fill: &mut dyn FnMut(&mut Self, &[Place]) -> Expr<'b>,
    ) -> Expr<'b> {
        let (b, (condition, places)) = (self.b, &arms[0]);
        if arms.len() == 1 {
            return fill(self, places);
        }
        let then = b.region(|| vec![self.nest(&arms[1..], fill)]);
        b.branch(*condition, then, b.region(|| vec![fill(self, places)]))[0]
    }

    /// A branch whose arms each hand on an element of a buffer, which they may overwrite first.
    pub fn overwriting_arms(&mut self) {
        let Some(array) = self.array(|array| array.access == Access::Own && array.space == Space::Buffer) else {
            return self.load();
        };
        let (b, ty) = (self.b, self.access_type(array));
        let arm = || {
            b.region(|| {
                let place = self.place(array, ty.into());
                let old = b.load(place.clone(), ty);
                if self.dice.one_in(2) {
                    b.store(place, self.value(ty, 1));
                }
                vec![old]
            })
        };
        let results = b.branch(self.value(Scalar::Bool, 1), arm(), arm());
        self.pool.extend(results);
    }

    /// A choice between loaded values that the whole block makes alike, as Halide's between colour channels.
    pub fn channel_choice(&mut self) {
        let (dice, input) = (self.dice, self.arrays[0]);
        let ty = self.access_type(input);
        let [a, b, c] = [(); 3].map(|()| self.b.load(self.place(input, ty.into()), ty));
        let condition = dice.pick(&[self.trips, self.trips, self.block.value, self.rank.value]).eq(dice.below(2));
        self.pool.push(condition.select(self.combine(a, b), dice.pick(&[c, c, a])));
    }

    /// Two values put in order, by one test or by a test and its opposite.
    pub fn sorted_pair(&mut self) {
        let ty = if self.dice.one_in(2) { Scalar::F32 } else { self.scalar() };
        let (a, b) = (self.value(ty, 1), self.value(ty, 0));
        self.pool.extend([a.lt(b).select(a, b), self.dice.pick(&[a.lt(b), b.lt(a), a.le(b)]).select(b, a)]);
    }

    /// Each thread fills its row of a shared array in some order, as an unrolled transpose does.
    pub fn shuffled_row(&mut self) {
        if self.b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        let (b, dice) = (self.b, self.dice);
        let length = 4 + dice.below(3);
        let array = self.declare(Space::Shared, Some(self.scalar()), length, Access::Own);
        self.arrays.pop();
        let ty = self.access_type(array);
        let mut unwritten: Vec<u32> = (0..length).collect();
        while !unwritten.is_empty() {
            let slot = unwritten.swap_remove(dice.below(unwritten.len() as u32) as usize);
            b.store(self.own_place(array, ty, b.int(Scalar::I32, slot)), self.value(ty, 0));
            if dice.one_in(4) {
                self.load_from(array);
            }
        }
        self.load_from(array);
    }

    pub fn combine(&self, total: Expr<'b>, next: Expr<'b>) -> Expr<'b> {
        self.apply(self.dice.pick(&[Op::Add, Op::Add, Op::Add, Op::Sub, Op::Max]), total.ty(), vec![total, next])
    }

    /// A load that is in bounds only because of the test around it, so that moving it out is a fault.
    pub fn guarded_load(&mut self) {
        let (b, array) = (self.b, self.arrays[0]);
        let (ty, index) = (self.access_type(array), self.value(Scalar::I32, 1));
        let inside = b.region(|| vec![b.load(self.place_at(array, index), ty)]);
        let outside = b.region(|| vec![self.value(ty, 0)]);
        self.pool.extend(b.branch(index.ge(0) & index.lt(COMMON_LENGTH), inside, outside));
    }

    /// A branch whose arms clamp and test a value at about the limit that the branch has just tested.
    pub fn guarded_value(&mut self) {
        let (b, dice) = (self.b, self.dice);
        let ty = Some(self.scalar()).filter(|ty| ty.is_int() && dice.one_in(2)).unwrap_or(Scalar::I32);
        let tested = self.value(ty, dice.below(2));
        let limit = if dice.one_in(3) { self.value(ty, 0) } else { tested.like(dice.below(5)) };
        let compare = |limit: Expr<'b>| {
            let (left, right) = dice.pick(&[(tested, limit), (limit, tested)]);
            left.binary(dice.pick(&[Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne]), right)
        };
        let nearby = || limit + dice.pick(&[0, 0, 1, -1]);
        let arm = || {
            let value = match dice.below(3) {
                0 => compare(nearby()).select(tested, self.value(ty, 0)),
                1 => tested.binary(dice.pick(&[Op::Min, Op::Max]), nearby()),
                _ => tested.binary(dice.pick(&[Op::Div, Op::Mod, Op::And]), 1 + dice.below(5)),
            };
            b.region(|| vec![value])
        };
        let condition = match dice.below(4) {
            0 => compare(limit).binary(dice.pick(&[Op::And, Op::Or]), compare(nearby() + 2)),
            _ => compare(limit),
        };
        let results = b.branch(condition, arm(), arm());
        self.pool.extend(results);
    }
}
