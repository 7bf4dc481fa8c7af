//! Loads that the threads of a block have in common: stencils, weights and the rows and columns of a product.
//!
//! Their buffer ends at the first and the last element that is loaded, so a load that strays is a fault.

use sylvite_ir::{Axis, Builder, Expr, MemoryId, Place, Scalar, Space};

use super::Generator;
use super::idioms::ENOUGH_MEMORIES;

/// An `i32`, with the least and the greatest that it is on this case's inputs.
#[derive(Clone, Copy)]
struct Bounded<'b> {
    value: Expr<'b>,
    lowest: i32,
    highest: i32,
}

impl<'b> Bounded<'b> {
    fn constant(b: &'b Builder, number: i32) -> Bounded<'b> {
        Bounded { value: b.int(Scalar::I32, number), lowest: number, highest: number }
    }

    /// A thread's id, among the first `count` on its axis.
    fn thread_id(b: &'b Builder, axis: Axis, count: u32) -> Bounded<'b> {
        Bounded { value: b.thread_id(axis), lowest: 0, highest: count as i32 - 1 }
    }

    /// `self + other * step`, for a step that does not vary.
    fn plus(self, other: Bounded<'b>, step: Bounded<'b>) -> Bounded<'b> {
        let [a, b] = [other.lowest, other.highest].map(|end| end * step.lowest);
        let value = self.value + other.value * step.value;
        Bounded { value, lowest: self.lowest + a.min(b), highest: self.highest + a.max(b) }
    }

    /// The same number, by way of a `u32`.
    fn through_unsigned(self) -> Bounded<'b> {
        Bounded { value: (self.value.cast(Scalar::U32) + 1).cast(Scalar::I32) - 1, ..self }
    }

    fn clamped(self, lowest: i32, highest: i32) -> Bounded<'b> {
        let value = self.value.min(highest).max(lowest);
        Bounded { value, lowest: self.lowest.clamp(lowest, highest), highest: self.highest.clamp(lowest, highest) }
    }
}

/// A load, which only the first threads on each axis may make.
struct Tap<'b> {
    index: Bounded<'b>,
    threads: [u32; 3],
}

/// A loop's variable and its bounds.
type Level<'b> = [Expr<'b>; 3];

impl<'b> Generator<'b> {
    /// A nest of loops that accumulates a few taps, which move with the loops and with the thread.
    pub fn window(&mut self) {
        if self.b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        let (b, dice) = (self.b, self.dice);
        let number = |number: i32| Bounded::constant(b, number);
        let row = self.perhaps_argument(dice.pick(&[7, 24, 50])).plus(number(dice.pick(&[0, 0, 2])), number(1));
        let step = || number(0).plus(dice.pick(&[number(1), number(1), row]), number(dice.pick(&[1, 1, 1, -1, 2])));

        let (mut corner, mut loops) = (number(0), Vec::new());
        for counts in [&[1, 3, 5, 16, 24, 37][..], &[2, 3, 4]].into_iter().take(dice.pick(&[1, 1, 2])) {
            let (index, start, count) = (b.var(Scalar::I32).named("r"), dice.pick(&[0, 0, -2, 3]), dice.pick(counts));
            corner = corner.plus(Bounded { value: index, lowest: start, highest: start + count - 1 }, step());
            loops.push([index, index.like(start), self.perhaps_argument(count as u32).value + start]);
        }
        let moves = Axis::ALL.map(|_| (if dice.one_in(3) { number(0) } else { step() }, dice.one_in(5)));
        let edges = dice.one_in(3).then_some((corner.lowest + 1, corner.highest + 1));
        let is_unsigned = dice.one_in(4);
        let centre = |threads: [u32; 3]| {
            let mut moved = corner;
            for axis in Axis::ALL {
                let (step, is_clamped) = moves[axis as usize];
                let id = Bounded::thread_id(b, axis, threads[axis as usize]);
                moved = moved.plus(if is_clamped { id.clamped(0, 1) } else { id }, step);
            }
            if is_unsigned {
                moved = moved.through_unsigned();
            }
            edges.map_or(moved, |(lowest, highest)| moved.clamped(lowest, highest))
        };

        let mut offsets = vec![number(0)];
        for _ in 0..dice.below(3) {
            // Each round adds a dimension to the stencil.
            let is_evenly_spaced = !dice.one_in(3);
            let step = step();
            let mut distances = Vec::new();
            for k in 0..dice.pick(&[2u32, 3]) {
                distances.push(if is_evenly_spaced { number(k as i32) } else { self.perhaps_argument(k * k) });
            }
            let mut wider = Vec::new();
            for distance in distances {
                wider.extend(offsets.iter().map(|offset| offset.plus(distance, step)));
            }
            offsets = wider;
        }
        if offsets.len() > 1 && dice.one_in(5) {
            offsets.remove(dice.pick(&[0, offsets.len() / 2, offsets.len() - 1]));
        }
        let fewer = |all: [u32; 3]| all.map(|count| if dice.one_in(2) { 1 + dice.below(count) } else { count });
        let (all, taps_differ) = (self.inputs.threads, dice.one_in(3));
        let outer = if dice.one_in(6) { fewer(all) } else { all };
        let tap = |offset| {
            let threads = if taps_differ { fewer(outer) } else { outer };
            Tap { index: centre(threads).plus(offset, number(1)), threads }
        };
        self.add_up(&loops, offsets.into_iter().map(tap).collect(), outer);
    }

    /// Taps along one clamped diagonal, each of which leaves out the last thread on another axis. They cover equally
    /// much of it, from different starts.
    pub fn diagonal(&mut self) {
        let (b, dice, all) = (self.b, self.dice, self.inputs.threads);
        let axes: Vec<Axis> = Axis::ALL.into_iter().filter(|&axis| all[axis as usize] > 1).collect();
        if axes.len() < 2 || b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        let number = |number: i32| Bounded::constant(b, number);
        let (mut corner, mut loops) = (number(0), Vec::new());
        for count in [dice.pick(&[8, 16]), dice.pick(&[3, 4])] {
            let index = b.var(Scalar::I32).named("r");
            corner = corner.plus(Bounded { value: index, lowest: 0, highest: count - 1 }, number(1));
            loops.push([index, index.like(0), index.like(count)]);
        }
        let steps = Axis::ALL.map(|_| number(dice.pick(&[1, -1])));
        let mut taps = Vec::new();
        for &short in &axes {
            let mut threads = all;
            threads[short as usize] -= 1;
            let mut moved = corner;
            for &axis in &axes {
                moved = moved.plus(Bounded::thread_id(b, axis, threads[axis as usize]), steps[axis as usize]);
            }
            let offset = self.perhaps_argument(dice.below(30));
            taps.push(Tap { index: moved.clamped(0, corner.highest).plus(offset, number(1)), threads });
        }
        self.add_up(&loops, taps, all);
    }

    /// Gives the taps a buffer that just holds them, and has the `outer` threads sum them over the loops.
    fn add_up(&mut self, loops: &[Level<'b>], mut taps: Vec<Tap<'b>>, outer: [u32; 3]) {
        let (b, all) = (self.b, self.inputs.threads);
        let number = |number: i32| Bounded::constant(b, number);
        let lowest = taps.iter().map(|tap| tap.index.lowest).min().unwrap_or(0);
        for tap in &mut taps {
            tap.index = tap.index.plus(number(-lowest), number(1));
        }
        let length = taps.iter().map(|tap| tap.index.highest as u32 + 1).max().unwrap_or(1);
        let ty = self.passable(self.scalar(), Space::Buffer);
        let (input, initial) = (self.allocate(Space::Buffer, Some(ty), length, false), self.value(ty, 0));
        let total = self.for_threads(outer, all, initial, || self.sum_over(loops, input, &taps, outer, initial));
        self.pool.push(total);
    }

    /// The sum of the taps over a nest of loops that these threads run.
    fn sum_over(
        &self,
        loops: &[Level<'b>],
        input: MemoryId,
        taps: &[Tap<'b>],
        threads: [u32; 3],
        initial: Expr<'b>,
    ) -> Expr<'b> {
        let b = self.b;
        let Some((&[index, start, end], inner)) = loops.split_first() else {
            let mut total = initial;
            for tap in taps {
                let load = || b.load(Place::new(input, tap.index.value), initial.scalar());
                total = self.combine(total, self.for_threads(tap.threads, threads, initial, load));
            }
            return total;
        };
        let carried = b.var(initial.ty());
        let body = b.region(|| vec![self.sum_over(inner, input, taps, threads, carried)]);
        b.repeat(index, start, end, &[(carried, initial)], body)[0]
    }

    /// What `build` gives for `some` of the threads that are `here`, and `otherwise` for the rest.
    fn for_threads(
        &self,
        some: [u32; 3],
        here: [u32; 3],
        otherwise: Expr<'b>,
        build: impl FnOnce() -> Expr<'b>,
    ) -> Expr<'b> {
        let b = self.b;
        let limited = Axis::ALL.into_iter().filter(|&axis| some[axis as usize] < here[axis as usize]);
        match limited.map(|axis| b.thread_id(axis).lt(some[axis as usize])).reduce(|all, test| all & test) {
            Some(test) => b.branch(test, b.region(|| vec![build()]), b.region(|| vec![otherwise]))[0],
            None => build(),
        }
    }

    fn perhaps_argument(&mut self, number: u32) -> Bounded<'b> {
        let name = format!("size{}", self.b.kernel().params.len());
        let value = if self.dice.one_in(2) { self.argument(name, number) } else { self.b.int(Scalar::I32, number) };
        Bounded { value, lowest: number as i32, highest: number as i32 }
    }
}
