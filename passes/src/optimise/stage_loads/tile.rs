//! Step 4: the footprint of a group of loads as a box, with the place of each load in it.

use sylvite_ir::{MemoryId, StmtId, Value};

use super::basis::Basis;
use super::footprint::{Progression, box_coordinates, box_dimensions, footprint};
use super::index::{Argument, SplitIndex};
use super::subscripts::{Subscripts, Vector};
use crate::analysis::Affine;

/// A part of the formula for an index that a dimension can change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Linear,
    /// The argument of the nonlinear part that has this position.
    Argument(usize),
}

/// What changes from one entry of a tile to the next along a dimension.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Direction {
    /// A part of the index grows by a stride.
    Stride { part: Part, stride: Affine },
    /// The linear part starts from the next of the tile's origins.
    NextOrigin,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dimension {
    pub direction: Direction,
    pub extent: u32,
}

/// A load that a tile serves.
pub struct Reader {
    pub load: StmtId,
    /// The statement of the planned region that is the load or holds it.
    pub outermost_stmt: StmtId,
    /// With an axis for each dimension of the tile.
    pub subscripts: Subscripts,
}

/// The elements `buffer[linear + nonlinear(arguments)]`, as the linear part and the arguments run along the dimensions.
pub struct Tile {
    pub buffer: MemoryId,
    /// Finest first.
    pub dimensions: Vec<Dimension>,
    /// The linear part at the first entry. There is one, unless the last dimension is `NextOrigin`.
    pub origins: Vec<Affine>,
    pub nonlinear: Affine,
    /// Each argument of the nonlinear part, and what it is at the first entry.
    pub arguments: Vec<(Value, Affine)>,
    pub readers: Vec<Reader>,
    /// How many loads of the block the tile stands in for.
    pub loads_replaced: u64,
    /// Whether it may have an entry that no load of the block reads.
    pub is_speculative: bool,
}

/// Where a tile's entries lie in shared memory.
#[derive(Clone)]
pub struct Layout {
    /// The distance between neighbours along each dimension.
    pub pitches: Vector,
    /// The words that the whole takes.
    pub length: i64,
}

impl Tile {
    /// The tile for indices that differ by whole strides of the basis. `None` if their footprint does not lie in a box
    /// of at most `max_entries`.
    pub fn covering(indices: &[SplitIndex], basis: &Basis, max_entries: usize) -> Option<Tile> {
        let in_basis: Vec<Subscripts> =
            indices.iter().map(|index| Subscripts::in_basis(index, basis)).collect::<Option<_>>()?;
        let mut tile = Tile::without_dimensions(indices, &in_basis, basis);

        // Neighbouring threads should fill neighbouring elements, so the unit stride comes first and the long strides
        // last. The basis has those in the order of their counters, thread ids first. Reversing it puts the threads'
        // strides outermost, where padding costs least.
        let strides = basis.strides();
        let unit_axis = basis.unit_axis();
        let mut axes = vec![(unit_axis, Part::Linear, &strides[unit_axis])];
        for position in 0..tile.arguments.len() {
            axes.push((strides.len() + position, Part::Argument(position), &strides[unit_axis]));
        }
        for axis in (0..unit_axis).rev() {
            axes.push((axis, Part::Linear, &strides[axis]));
        }
        for (axis, part, stride) in axes {
            let progressions: Vec<Progression> =
                in_basis.iter().map(|subscripts| subscripts.along_axis(axis)).collect();
            tile.add_dimensions(part, stride, &progressions, max_entries)?;
        }

        let mut entry_count = 1usize;
        for dimension in &tile.dimensions {
            entry_count = entry_count.checked_mul(dimension.extent as usize)?;
        }
        if entry_count > max_entries {
            return None;
        }
        tile.is_speculative = tile.entries_read()? < entry_count || indices.iter().any(|index| !index.load.is_certain);
        Some(tile)
    }

    fn without_dimensions(indices: &[SplitIndex], in_basis: &[Subscripts], basis: &Basis) -> Tile {
        let first = &indices[0];
        // The constant is in the subscripts.
        let without_offset = |argument: &Argument| (argument.value, argument.linear.base.without_offset());
        let mut tile = Tile {
            buffer: first.load.buffer,
            dimensions: Vec::new(),
            origins: vec![basis.decompose(&first.linear.base).remainder],
            nonlinear: first.nonlinear.clone(),
            arguments: first.arguments.iter().map(without_offset).collect(),
            readers: Vec::new(),
            loads_replaced: 0,
            is_speculative: false,
        };
        for (SplitIndex { load, .. }, subscripts) in indices.iter().zip(in_basis) {
            let subscripts = subscripts.without_axes();
            tile.readers.push(Reader { load: load.stmt, outermost_stmt: load.outermost_stmt, subscripts });
            tile.loads_replaced = tile.loads_replaced.saturating_add(load.executions);
        }
        tile
    }

    /// Adds the dimensions of the footprint along one axis. `progressions` has each reader's coordinates on that axis,
    /// in units of `stride`.
    fn add_dimensions(
        &mut self,
        part: Part,
        stride: &Affine,
        progressions: &[Progression],
        limit: usize,
    ) -> Option<()> {
        let coordinates = footprint(progressions.iter().cloned(), limit)?;
        let lowest = coordinates[0];
        let dimensions = box_dimensions(&coordinates);

        for (reader, progression) in self.readers.iter_mut().zip(progressions) {
            reader.subscripts.start.extend(box_coordinates(progression.start - lowest, &dimensions)?);
            for ((_, step), &(distance, _)) in reader.subscripts.steps.iter_mut().zip(&progression.steps) {
                step.extend(box_coordinates(distance, &dimensions)?);
            }
        }
        let origin = match part {
            Part::Linear => &mut self.origins[0],
            Part::Argument(position) => &mut self.arguments[position].1,
        };
        *origin = origin.plus_scaled(stride, lowest as i32);
        for dimension in dimensions {
            let direction = Direction::Stride { part, stride: stride * dimension.spacing as i32 };
            self.dimensions.push(Dimension { direction, extent: dimension.extent });
        }
        Some(())
    }

    /// How many different entries the readers read. `None` if one of them leaves the box.
    fn entries_read(&self) -> Option<usize> {
        for reader in &self.readers {
            for (axis, dimension) in self.dimensions.iter().enumerate() {
                if !reader.subscripts.along_axis(axis).lies_within(dimension.extent) {
                    return None;
                }
            }
        }
        let pitches = self.layout(None).pitches;
        let positions = self.readers.iter().map(|reader| reader.subscripts.flattened(&pitches));
        Some(footprint(positions, usize::MAX)?.len())
    }

    pub fn entry_count(&self) -> usize {
        self.dimensions.iter().map(|dimension| dimension.extent as usize).product()
    }

    /// How far the whole tile moves for each step of a counter, if all its readers move with that counter alike.
    pub fn common_step(&self, counter: Value) -> Option<&Vector> {
        let step = self.readers[0].subscripts.step_of(counter)?;
        self.readers.iter().all(|reader| reader.subscripts.step_of(counter) == Some(step)).then_some(step)
    }

    /// The dense layout, or one in which the pitch of some dimension is longer by some words.
    pub fn layout(&self, padding: Option<(usize, i64)>) -> Layout {
        let mut layout = Layout { pitches: Vector::new(), length: 1 };
        for (axis, dimension) in self.dimensions.iter().enumerate() {
            let pitch = match padding {
                Some((padded_axis, words)) if padded_axis == axis => layout.length + words,
                _ => layout.length,
            };
            layout.pitches.push(pitch);
            layout.length = pitch * i64::from(dimension.extent);
        }
        layout
    }
}
