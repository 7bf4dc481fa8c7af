//! Loads that the threads of a block have in common: stencils, weights and the rows and columns of a product.
//!
//! Their buffer ends at the first and the last element that is loaded, so a load that strays is a fault.

use sylvite_ir::{Axis, Expr, Place, Scalar, Space};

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
    fn exactly(value: Expr<'b>, number: i32) -> Bounded<'b> {
        Bounded { value, lowest: number, highest: number }
    }

    /// `self + other * step`, for a step that does not vary.
    fn plus(self, other: Bounded<'b>, step: Bounded<'b>) -> Bounded<'b> {
        let [a, b] = [other.lowest, other.highest].map(|end| end * step.lowest);
        let value = self.value + other.value * step.value;
        Bounded { value, lowest: self.lowest + a.min(b), highest: self.highest + a.max(b) }
    }
}

impl<'b> Generator<'b> {
    /// A nest of loops that accumulates a few taps, which move with the loops and with the thread.
    pub fn window(&mut self) {
        if self.b.kernel().memories().count() >= ENOUGH_MEMORIES {
            return self.load();
        }
        let (b, dice) = (self.b, self.dice);
        let number = |number: i32| Bounded::exactly(b.int(Scalar::I32, number), number);
        let (width, margin) = (self.perhaps_argument(dice.pick(&[7, 24, 50])), number(dice.pick(&[0, 0, 2])));
        let row = width.plus(margin, number(1));
        let step = || number(0).plus(dice.pick(&[number(1), number(1), row]), number(dice.pick(&[1, 1, 1, -1, 2])));

        let (mut at, mut is_inside) = (number(0), b.constant(true));
        for axis in Axis::ALL {
            let (id, mut last) = (b.thread_id(axis), self.inputs.threads[axis as usize] as i32 - 1);
            if last > 1 && dice.one_in(6) {
                (is_inside, last) = (is_inside & id.lt(last), last - 1);
            }
            if last > 0 && !dice.one_in(3) {
                let (value, highest) = if dice.one_in(5) { (id.min(last - 1), last - 1) } else { (id, last) };
                at = at.plus(Bounded { value, lowest: 0, highest }, step());
            }
        }
        let mut loops = Vec::new();
        for counts in [&[1, 3, 5, 16, 24, 37][..], &[2, 3, 4]].into_iter().take(dice.pick(&[1, 1, 2])) {
            let (index, start, count) = (b.var(Scalar::I32).named("r"), dice.pick(&[0, 0, -2, 3]), dice.pick(counts));
            at = at.plus(Bounded { value: index, lowest: start, highest: start + count - 1 }, step());
            loops.push((index, index.like(start), self.perhaps_argument(count as u32).value + start));
        }
        if dice.one_in(4) {
            let (lowest, highest) = (at.lowest + 1, (at.highest - 2).max(at.lowest + 1));
            at = Bounded { value: at.value.min(highest).max(lowest), lowest, highest };
        }
        let mut taps = vec![at];
        for _ in 0..dice.below(3) {
            let (is_even, step) = (!dice.one_in(4), step());
            let mut offset = |k: u32| if is_even { number(k as i32) } else { self.perhaps_argument(k * k) };
            let offsets: Vec<_> = (0..dice.pick(&[2, 3])).map(&mut offset).collect();
            taps = offsets.iter().flat_map(|&k| taps.iter().map(move |tap| tap.plus(k, step))).collect();
        }
        if taps.len() > 1 && dice.one_in(5) {
            taps.remove(dice.pick(&[0, taps.len() / 2, taps.len() - 1]));
        }

        let (lowest, highest) =
            taps.iter().fold((i32::MAX, i32::MIN), |it, tap| (it.0.min(tap.lowest), it.1.max(tap.highest)));
        let ty = self.passable(self.scalar(), Space::Buffer);
        let input = self.allocate(Space::Buffer, Some(ty), (highest - lowest + 1) as u32, false);
        let places: Vec<Place> = taps.iter().map(|tap| Place::new(input, tap.value - lowest)).collect();
        let initial = self.value(ty, 0);
        let total = || vec![self.sum_over(&loops, &places, initial)];
        let totals = match is_inside.as_int() {
            Some(_) => total(),
            None => b.branch(is_inside, b.region(total), b.region(|| vec![initial])),
        };
        self.pool.extend(totals);
    }

    fn sum_over(&self, loops: &[(Expr<'b>, Expr<'b>, Expr<'b>)], places: &[Place], initial: Expr<'b>) -> Expr<'b> {
        let b = self.b;
        let Some((&(index, start, end), inner)) = loops.split_first() else {
            return places
                .iter()
                .fold(initial, |total, place| self.combine(total, b.load(place.clone(), total.scalar())));
        };
        let carried = b.var(initial.ty());
        b.repeat(index, start, end, &[(carried, initial)], b.region(|| vec![self.sum_over(inner, places, carried)]))[0]
    }

    fn perhaps_argument(&mut self, number: u32) -> Bounded<'b> {
        let name = format!("size{}", self.b.kernel().params.len());
        let value = if self.dice.one_in(2) { self.argument(name, number) } else { self.b.int(Scalar::I32, number) };
        Bounded::exactly(value, number as i32)
    }
}
