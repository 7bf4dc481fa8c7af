//! The code with which the threads of a block share out the loads of a table.

use rustc_hash::FxHashMap;
use sylvite_ir::{Axis, Expr, MemoryId, Place, Rewriter, Scalar, Value};

use super::reads::Survey;
use super::table::{Along, Part, Table};
use super::walk::Vector;
use crate::analysis::polynomials::Polynomial;

/// The stretch of a loop that a filling serves.
#[derive(Clone, Copy)]
pub struct Chunk<'b> {
    pub counter: Value,
    pub first: Expr<'b>,
    /// The variable that counts on from there.
    pub step: Expr<'b>,
}

pub struct Filling<'f, 'b> {
    pub survey: &'f Survey<'f>,
    pub rewriter: &'f Rewriter<'b>,
    pub table: &'f Table,
    pub shared: MemoryId,
    pub layout: &'f Vector,
    pub chunk: Option<Chunk<'b>>,
}

/// Fills tables. Those of one round go last, so that their loads wait together.
pub fn fill(fillings: &[Filling]) {
    let (short, long): (Vec<_>, Vec<_>) = fillings.iter().partition(|filling| filling.rounds() == 1);
    for filling in long {
        let b = filling.rewriter.new;
        let round = b.var(Scalar::I32).named("round");
        b.begin_region();
        let (place, value) = filling.load(round);
        b.store(place, value);
        b.repeat(round, round.like(0), round.like(filling.rounds()), &[], b.end_region(&[]));
    }
    let loaded: Vec<_> = short.iter().map(|filling| filling.load(filling.rewriter.new.int(Scalar::I32, 0))).collect();
    loaded.into_iter().for_each(|(place, value)| value.builder().store(place, value));
}

impl<'b> Filling<'_, 'b> {
    fn rounds(&self) -> u32 {
        (self.table.entries() as u32).div_ceil(self.survey.threads)
    }

    /// Loads this thread's entry in one of the rounds, and says where it goes.
    fn load(&self, round: Expr<'b>) -> (Place, Expr<'b>) {
        let (b, table, threads) = (self.rewriter.new, self.table, self.survey.threads);
        let axes = Axis::ALL.into_iter().rev().filter(|&axis| b.thread_count(axis).as_int() != Some(1));
        let rank = axes.fold(round.like(0), |rank, axis| rank * b.thread_count(axis) + b.thread_id(axis));
        let (entries, entry) = (table.entries() as u32, round * threads + rank);
        // Spare threads repeat the last entry, which is shorter than a branch and holds no load back.
        let entry = if entries % threads == 0 { entry } else { entry.min(entries - 1) };

        let (mut coordinates, mut rest, mut position, mut unpadded) = (Vec::new(), entry, entry, 1);
        for (dimension, &(_, extent)) in table.dimensions.iter().enumerate() {
            // Padding a dimension puts a gap before each of its slices but the first, and `rest` counts those so far.
            position = position + rest * (self.layout[dimension] - unpadded) as i32;
            unpadded = self.layout[dimension] * i64::from(extent);
            coordinates.push(if dimension + 1 < table.dimensions.len() { rest % extent } else { rest });
            rest = rest / extent;
        }
        let index = self.index(coordinates);
        (
            Place::new(self.shared, position),
            b.load(Place::new(table.memory, index), self.rewriter.old[table.memory].element),
        )
    }

    /// The index in the buffer of the entry at some coordinates.
    fn index(&self, coordinates: Vec<Expr<'b>>) -> Expr<'b> {
        let (table, zero) = (self.table, self.rewriter.new.int(Scalar::I32, 0));
        let slide = self.chunk.and_then(|chunk| Some((chunk.first, table.slide(chunk.counter)?)));
        let offsets =
            (0..coordinates.len()).map(|dimension| slide.map_or(zero, |(first, step)| first * step[dimension] as i32));
        let invariant = |polynomial: &Polynomial| polynomial.added_to(zero, |value| self.rewriter.value(value));
        let (mut origin, mut shifts, mut moves) = (invariant(&table.origins[0]), Vec::new(), Vec::new());
        for (((along, _), coordinate), offset) in table.dimensions.iter().zip(coordinates).zip(offsets) {
            match along {
                Along::Stride(part, stride) => {
                    shifts.push((*part, invariant(stride) * offset));
                    moves.push((*part, invariant(stride) * coordinate));
                }
                Along::Origins => {
                    for (level, other) in (0u32..).zip(&table.origins).skip(1) {
                        origin = coordinate.eq(level).select(invariant(other), origin);
                    }
                }
            }
        }
        // The chunk's shifts go first, since they are the same in every round.
        let moved = |wanted: Part, start: Expr<'b>| {
            let own = shifts.iter().chain(&moves).filter(|(part, _)| *part == wanted);
            own.fold(start, |total, &(_, distance)| total + distance)
        };
        let mut known =
            table.keys.iter().map(|(key, start)| (*key, moved(Part::Key(*key), invariant(start)))).collect();
        table.bent.added_to(moved(Part::Index, origin), |factor| self.substitute(factor, &mut known))
    }

    /// A value with new ones in place of the keys, which `known` starts with. It collects the other parts too.
    fn substitute(&self, value: Value, known: &mut FxHashMap<Value, Expr<'b>>) -> Expr<'b> {
        let old = self.rewriter.old;
        let new = match (known.get(&value), old.op(value)) {
            (Some(&new), _) => new,
            (None, Some((op, operands))) if self.survey.counters(value) != Some(&[]) => {
                let operands: Vec<_> = operands.iter().map(|&operand| self.substitute(operand, known)).collect();
                self.rewriter.new.typed_op(op, old.ty(value), &operands)
            }
            _ => self.rewriter.value(value),
        };
        *known.entry(value).or_insert(new)
    }
}
