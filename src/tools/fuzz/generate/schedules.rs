//! The shapes of experts' schedules: sums over planes and bins, passes over planes, chains of shared stages, and lookups.

use sylvite_ir::{Axis, Expr, Fence, Op, Place, Scalar, Space};

use super::Generator;
use super::arrays::Access;
use super::idioms::ENOUGH_MEMORIES;

const SHARED_FENCE: Fence = Fence { shared: true, device: false };

impl<'b> Generator<'b> {
    pub fn expert_shape(&mut self) {
        if self.b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        match self.dice.below(5) {
            0 | 1 => self.plane_sums(),
            2 if self.dice.one_in(2) => self.recurrence(),
            2 => self.pass_over_planes(),
            3 if self.converged => self.shared_stages(),
            _ => self.lookups(),
        }
    }

    /// A constant, or an argument that only the host knows to have that value.
    fn perhaps_hidden(&mut self, number: u32) -> Expr<'b> {
        let name = format!("step{}", self.b.kernel().params.len());
        if self.dice.one_in(4) { self.b.int(Scalar::I32, number) } else { self.argument(name, number) }
    }

    /// A number below `count` that depends on the input, and on `salt`.
    fn data_below(&self, count: u32, salt: Expr<'b>) -> Expr<'b> {
        let input = self.arrays[0];
        let loaded = self.b.load(self.place_at(input, salt & 31), self.access_type(input));
        let word = self.digest(loaded).cast(Scalar::I32) + salt;
        if self.dice.one_in(4) {
            // Bounded by the range of a float alone.
            let fraction = ((word & 7) - 1).cast(Scalar::F32) * 0.25;
            return (fraction.min(1.0).max(0.0) * f64::from(count - 1)).cast(Scalar::I32);
        }
        match self.dice.below(4) {
            0 => word % count,
            1 => word.min(count - 1).max(0),
            2 => (word.cast(Scalar::U32) % count).cast(Scalar::I32),
            _ => ((word.cast(Scalar::U32) & 3) * count / 4).cast(Scalar::I32),
        }
    }

    /// A loop that updates some planes of a buffer, perhaps in a bin that the data choose. Some strides are zero.
    fn plane_sums(&mut self) {
        let (b, dice) = (self.b, self.dice);
        let (planes, bins) = (dice.pick(&[1, 2, 3, 6]), dice.pick(&[1, 1, 2, 3]));
        let array = self.declare(Space::Buffer, Some(self.scalar()), planes * bins, Access::Own);
        let ty = self.access_type(array);
        let (plane_step, bin_step) = dice.pick(&[(bins, 1), (bins, 1), (1, planes), (0, 1), (bins, 0)]);
        let (plane_stride, bin_stride) = (self.perhaps_hidden(plane_step), self.perhaps_hidden(bin_step));
        let host_computes_starts = dice.one_in(3);
        let mut starts = Vec::new();
        for plane in 0..planes {
            let step = if dice.one_in(8) { dice.below(planes) } else { plane } * plane_step;
            starts.push(if host_computes_starts { self.perhaps_hidden(step) } else { plane_stride * plane });
        }
        let guard = dice.one_in(3).then(|| self.value(Scalar::Bool, 1));
        let has_barrier = self.converged && dice.one_in(4);
        let end = if dice.one_in(2) { self.trips } else { self.trips.like(dice.pick(&[1, 5, 7])) };

        let index = b.var(Scalar::I32).named("i");
        let update = || {
            let bin = if bins > 1 { self.data_below(bins, index + self.rank.value) } else { index.like(0) };
            for &start in &starts {
                let place = self.own_place(array, ty, start + bin * bin_stride);
                b.store(place.clone(), self.combine(b.load(place, ty), self.value(ty, 0)));
            }
        };
        let body = b.region(|| {
            match guard {
                Some(guard) => b.when(guard, update),
                None => update(),
            }
            if has_barrier {
                b.barrier(SHARED_FENCE);
            }
            Vec::new()
        });
        b.repeat(index, index.like(0), end, &[], body);
    }

    /// A loop that fills one plane of a buffer from clamped places in another, which may turn out to be the same plane.
    fn pass_over_planes(&mut self) {
        const LENGTH: u32 = 18;
        let (b, dice) = (self.b, self.dice);
        let array = self.declare(Space::Buffer, Some(self.scalar()), 2 * LENGTH, Access::Own);
        let ty = self.access_type(array);
        let source = self.perhaps_hidden(dice.pick(&[0, 0, 9, LENGTH]));
        let end = self.perhaps_hidden(dice.pick(&[7, LENGTH]));
        let index = b.var(Scalar::I32).named("i");
        let body = b.region(|| {
            let [first, second] = [(); 2].map(|()| {
                let clamped = (index + dice.pick(&[-9, -2, -1, 1])).min(LENGTH - 1).max(0);
                b.load(self.own_place(array, ty, source + clamped), ty)
            });
            b.store(self.own_place(array, ty, index + LENGTH), self.combine(first, second));
            Vec::new()
        });
        b.repeat(index, index.like(0), end, &[], body);
    }

    /// A recursive filter of the second order down a column, whose stride may be zero.
    fn recurrence(&mut self) {
        let (b, dice) = (self.b, self.dice);
        let array = self.declare(Space::Buffer, Some(self.scalar()), 24, Access::Own);
        let ty = self.access_type(array);
        let stride = self.perhaps_hidden(dice.below(3));
        let end = self.perhaps_hidden(dice.pick(&[0, 3, 10]));
        let index = b.var(Scalar::I32).named("i");
        let row = |distance: u32| self.own_place(array, ty, (index + distance) * stride);
        let body = b.region(|| {
            b.store(row(2), self.combine(b.load(row(1), ty), b.load(row(0), ty)));
            Vec::new()
        });
        b.repeat(index, index.like(0), end, &[], body);
    }

    /// A chain of stages in shared memory, each of which reads its own or its neighbour's element of an earlier one.
    fn shared_stages(&mut self) {
        let (b, dice, rank) = (self.b, self.dice, self.rank);
        let mut stages = Vec::new();
        let mut latest = self.value(Scalar::I32, 0);
        for _ in 0..dice.pick(&[2, 3, 4]) {
            let ty = self.scalar();
            // Like Halide, some stages take the place of an earlier one.
            let reusable = dice.pick_where(&stages, |(_, other, _)| other == ty).filter(|_| dice.one_in(3));
            let array = match reusable {
                Some((array, ..)) => array,
                None => self.allocate(Space::Shared, Some(ty), 2 * rank.bound, false),
            };
            let start = dice.pick(&[0, rank.bound]);
            let value = self.apply(Op::Cast, ty.into(), vec![latest & 63]);
            b.store(Place::new(array, rank.value + start), value);
            b.barrier(SHARED_FENCE);
            if dice.one_in(4) {
                let next = (rank.value + 1) % self.block_size;
                b.when(rank.value.lt(1), || b.store(Place::new(array, next + start), value));
                b.barrier(SHARED_FENCE);
            }
            stages.push((array, ty, start));

            let (array, ty, start) = if dice.one_in(3) { dice.pick(&stages) } else { (array, ty, start) };
            let owner = if dice.one_in(2) { rank.value } else { (rank.value + 1) % self.block_size };
            latest = latest * 3 + self.digest(b.load(Place::new(array, owner + start), ty)).cast(Scalar::I32);
            b.barrier(SHARED_FENCE);
        }
        self.pool.push(latest);
    }

    /// Many loads from a small table, at indices that depend on data or on a coarse position. The buffer may be shorter
    /// than the range of those indices, as far as the inputs allow.
    fn lookups(&mut self) {
        let (b, dice) = (self.b, self.dice);
        let (layers, taps) = (dice.pick(&[2, 3]), dice.pick(&[4, 12, 20]));
        let left = dice.below(9);
        let cell = (self.perhaps_hidden(left) + b.thread_id(Axis::X)) / 4;
        let last_cell = (left + self.inputs.threads[0] - 1) / 4;
        let row = self.perhaps_hidden(last_cell + 2);
        let ty = self.passable(self.scalar(), Space::Buffer);
        let table = self.allocate(Space::Buffer, Some(ty), layers * (last_cell + 2), false);

        let is_grid = dice.one_in(2);
        let mut total = self.value(ty, 0);
        for tap in 0..taps {
            let layer = self.data_below(layers, self.rank.value + tap / 2);
            let index = if is_grid { layer * row + cell + tap % 2 } else { layer + tap % 2 };
            total = self.combine(total, b.load(Place::new(table, index), ty));
        }
        self.pool.push(total);
    }
}
