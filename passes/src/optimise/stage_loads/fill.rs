//! Step 6: the code with which the threads of a block copy a tile into shared memory.
//!
//! The entries are numbered, and so are the threads. In each *round*, each thread copies one entry: it splits the entry's
//! number into coordinates, and evaluates the tile's formula there to get an index into the buffer.

use rustc_hash::FxHashMap;
use sylvite_ir::{Expr, MemoryId, Place, Rewriter, Scalar, Span, Value};

use super::loads::LoadFinder;
use super::tile::{Direction, Layout, Part, Tile};
use crate::analysis::Affine;
use crate::transform::{build_loop, thread_rank};

/// The iterations of a loop that one fill serves.
#[derive(Clone, Copy)]
pub struct Chunk<'b> {
    /// The loop's index in the old kernel.
    pub loop_index: Value,
    /// What that is in the chunk's first iteration.
    pub first_index: Expr<'b>,
    /// The new variable that counts the chunk's iterations from zero.
    pub index_in_chunk: Expr<'b>,
}

/// The copy of one tile.
pub struct Fill<'f, 'b> {
    pub finder: &'f LoadFinder<'f>,
    pub rewriter: &'f Rewriter<'b>,
    pub tile: &'f Tile,
    pub layout: &'f Layout,
    /// The shared array that receives it.
    pub array: MemoryId,
    pub chunk: Option<Chunk<'b>>,
}

/// Builds some fills. Those of one round go last, all loads before all stores, so that they wait for memory together.
pub fn fill_tiles(fills: &[Fill]) {
    for fill in fills.iter().filter(|fill| fill.round_count() > 1) {
        let builder = fill.rewriter.new;
        let outer_span = builder.set_span(fill.span());
        let round = builder.var(Scalar::I32).named("round");
        build_loop(round, round.like(0), round.like(fill.round_count()), &[], |_| {
            let (destination, element) = fill.load_entry(round);
            builder.store(destination, element);
            Vec::new()
        });
        builder.set_span(outer_span);
    }
    let mut loaded = Vec::new();
    for fill in fills.iter().filter(|fill| fill.round_count() == 1) {
        let outer_span = fill.rewriter.new.set_span(fill.span());
        loaded.push((fill.load_entry(fill.zero()), fill.span()));
        fill.rewriter.new.set_span(outer_span);
    }
    for ((destination, element), span) in loaded {
        let builder = element.builder();
        let outer_span = builder.set_span(span);
        builder.store(destination, element);
        builder.set_span(outer_span);
    }
}

impl<'b> Fill<'_, 'b> {
    /// A fill comes from the loads that it replaces.
    fn span(&self) -> Span {
        self.rewriter.old.stmt_span(self.tile.readers[0].load)
    }

    fn zero(&self) -> Expr<'b> {
        self.rewriter.new.int(Scalar::I32, 0)
    }

    fn round_count(&self) -> u32 {
        (self.tile.entry_count() as u32).div_ceil(self.finder.thread_count)
    }

    /// Loads this thread's entry of one round. Returns where it goes, and its value.
    fn load_entry(&self, round: Expr<'b>) -> (Place, Expr<'b>) {
        let builder = self.rewriter.new;
        let entry_count = self.tile.entry_count() as u32;
        let thread_count = self.finder.thread_count;
        let mut entry = round * thread_count + thread_rank(builder);
        if !entry_count.is_multiple_of(thread_count) {
            // Spare threads repeat the last entry, which is shorter than a branch and holds no load back.
            entry = entry.min(entry_count - 1);
        }

        let mut coordinates = Vec::new();
        let mut position = entry;
        // The number of the entry's row, then of its plane, and so on.
        let mut slice = entry;
        let mut unpadded_pitch = 1;
        for (axis, dimension) in self.tile.dimensions.iter().enumerate() {
            let pitch = self.layout.pitches[axis];
            position = position + slice * (pitch - unpadded_pitch) as i32;
            unpadded_pitch = pitch * i64::from(dimension.extent);

            let is_outermost = axis + 1 == self.tile.dimensions.len();
            coordinates.push(if is_outermost { slice } else { slice % dimension.extent });
            slice = slice / dimension.extent;
        }

        let source = Place::new(self.tile.buffer, self.buffer_index(&coordinates));
        let element = builder.load(source, self.rewriter.old[self.tile.buffer].element);
        (Place::new(self.array, position), element)
    }

    /// The index into the buffer of the entry at some coordinates.
    fn buffer_index(&self, coordinates: &[Expr<'b>]) -> Expr<'b> {
        let linear = self.advance(Part::Linear, self.origin(coordinates), coordinates);
        let mut substitutes = FxHashMap::default();
        for (position, (argument, first)) in self.tile.arguments.iter().enumerate() {
            let here = self.advance(Part::Argument(position), self.build(first), coordinates);
            substitutes.insert(*argument, here.cast(self.rewriter.old.ty(*argument).scalar));
        }
        self.tile.nonlinear.build_onto(linear, |factor| self.substitute(factor, &mut substitutes))
    }

    /// The linear part at the first entry of the layer that the coordinates are in.
    fn origin(&self, coordinates: &[Expr<'b>]) -> Expr<'b> {
        let mut origin = self.build(&self.tile.origins[0]);
        // Only a tile whose last dimension is `NextOrigin` has more origins.
        for (layer, other) in (0u32..).zip(&self.tile.origins).skip(1) {
            let is_in_layer = coordinates[coordinates.len() - 1].eq(layer);
            origin = is_in_layer.select(self.build(other), origin);
        }
        origin
    }

    /// What a part of the index is at some coordinates, given what it is at the tile's first entry. For a chunk,
    /// that is the tile as it would be at loop index 0.
    fn advance(&self, wanted: Part, first: Expr<'b>, coordinates: &[Expr<'b>]) -> Expr<'b> {
        let mut strides = Vec::new();
        for (axis, dimension) in self.tile.dimensions.iter().enumerate() {
            match &dimension.direction {
                Direction::Stride { part, stride } if *part == wanted => strides.push((axis, self.build(stride))),
                _ => {}
            }
        }
        let mut sum = first;
        // The tile moves on with each chunk. That is added first, since it is the same in every round.
        if let Some(chunk) = self.chunk
            && let Some(step) = self.tile.common_step(chunk.loop_index)
        {
            for &(axis, stride) in &strides {
                sum = sum + stride * (chunk.first_index * step[axis] as i32);
            }
        }
        for (axis, stride) in strides {
            sum = sum + stride * coordinates[axis];
        }
        sum
    }

    /// A form that stays fixed while the tile is in use, in the new kernel.
    fn build(&self, form: &Affine) -> Expr<'b> {
        form.build_onto(self.zero(), |factor| self.rewriter.value(factor))
    }

    /// A factor of the nonlinear part, with new values in place of the arguments. `substitutes` starts with those, and
    /// collects the values between, so that each is built once.
    fn substitute(&self, value: Value, substitutes: &mut FxHashMap<Value, Expr<'b>>) -> Expr<'b> {
        if let Some(&known) = substitutes.get(&value) {
            return known;
        }
        let old = self.rewriter.old;
        let has_counters = self.finder.possible_counters(value).is_some_and(|counters| !counters.is_empty());
        let new = match old.op(value) {
            Some((op, operands)) if has_counters => {
                let operands: Vec<Expr> =
                    operands.iter().map(|&operand| self.substitute(operand, substitutes)).collect();
                self.rewriter.new.typed_op(op, old.ty(value), &operands)
            }
            _ => self.rewriter.value(value),
        };
        substitutes.insert(value, new);
        new
    }
}
