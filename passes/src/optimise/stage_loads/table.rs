//! The part of a buffer that some loads of a block cover, as a box with the place of each load in it.

use sylvite_ir::{MemoryId, Value};

use super::lattice::{Steps, digits, dimensions, reach};
use super::lookup::{Lookup, dot};
use super::walk::{Strides, Vector, Walk};
use crate::analysis::polynomials::Polynomial;

/// What changes from one entry of a table to the next along a dimension.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Along {
    /// The index or one of its keys, by this much.
    Stride(Part, Polynomial),
    /// Which of the origins the index starts from.
    Origins,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Index,
    Key(Value),
}

pub struct Table {
    pub memory: MemoryId,
    /// Each with its extent, finest first.
    pub dimensions: Vec<(Along, u32)>,
    /// The index of the first entry of each box, less the bent terms.
    pub origins: Vec<Polynomial>,
    pub bent: Polynomial,
    /// The keys of the bent terms, with their values at the first entry.
    pub keys: Vec<(Value, Polynomial)>,
    pub lookups: Vec<Lookup>,
    /// How many loads of the block the table stands in for.
    pub times: u64,
}

impl Table {
    /// The box that walks over one lattice cover. `None` if they leave a gap in it, which may lie outside the buffer.
    pub fn of(walks: &[Walk], strides: &Strides, limit: usize) -> Option<Table> {
        let (first, unit) = (&walks[0], strides.0.len() - 1);
        let placed: Vec<Lookup> = walks.iter().map(|walk| Lookup::on_strides(walk, strides)).collect::<Option<_>>()?;
        let blank = |it: &Lookup| {
            let steps = it.steps.iter().map(|&(range, _)| (range, Vector::new())).collect();
            Lookup { start: Vector::new(), steps, ..*it }
        };
        let mut table = Table {
            memory: first.read.memory,
            dimensions: Vec::new(),
            origins: vec![strides.divide(&first.line.start).1],
            bent: first.bent.clone(),
            keys: first.keys.iter().map(|(key, line)| (*key, line.start.clone())).collect(),
            lookups: placed.iter().map(blank).collect(),
            times: walks.iter().fold(0, |sum, walk| walk.read.times.saturating_add(sum)),
        };
        // Neighbouring threads should fill neighbouring elements, so the long strides come last. The threads' own
        // are outermost, where padding costs least.
        let along = |axis: usize| placed.iter().map(|lookup| lookup.projected(|vector| vector[axis])).collect();
        table.add_axis(None, &strides.0[unit], along(unit), limit)?;
        for key in 0..first.keys.len() {
            table.add_axis(Some(key), &strides.0[unit], along(strides.0.len() + key), limit)?;
        }
        for axis in (0..unit).rev() {
            table.add_axis(None, &strides.0[axis], along(axis), limit)?;
        }
        let entries = table.dimensions.iter().try_fold(1usize, |all, it| all.checked_mul(it.1 as usize))?;
        (entries <= limit && table.covered()? == entries).then_some(table)
    }

    /// Adds the dimensions that the lookups sweep out along one stride, of the index or of the key with this number.
    fn add_axis(
        &mut self,
        key: Option<usize>,
        stride: &Polynomial,
        sweeps: Vec<(i64, Steps)>,
        limit: usize,
    ) -> Option<()> {
        let reached = reach(sweeps.iter().cloned(), limit)?;
        let found = dimensions(&reached);
        for (lookup, (start, steps)) in self.lookups.iter_mut().zip(sweeps) {
            lookup.start.extend(digits(start - reached[0], &found)?);
            for ((_, vector), (step, _)) in lookup.steps.iter_mut().zip(steps) {
                vector.extend(digits(step, &found)?);
            }
        }
        let (part, origin) = match key {
            Some(number) => (Part::Key(self.keys[number].0), &mut self.keys[number].1),
            None => (Part::Index, &mut self.origins[0]),
        };
        *origin = origin.plus(stride, reached[0] as i32);
        let spaced = |spacing: i64| Along::Stride(part, Polynomial::default().plus(stride, spacing as i32));
        self.dimensions.extend(found.into_iter().map(|(spacing, extent)| (spaced(spacing), extent)));
        Some(())
    }

    /// How many entries are read. `None` if a lookup leaves the box.
    fn covered(&self) -> Option<usize> {
        let stays_inside = |lookup: &Lookup, (dimension, &(_, extent)): (usize, &(Along, u32))| {
            let (start, steps) = lookup.projected(|vector| vector[dimension]);
            let end = |pick: fn(i64, i64) -> i64| {
                steps.iter().map(move |&(step, count)| pick(0, step * i64::from(count - 1)))
            };
            start + end(i64::min).sum::<i64>() >= 0 && start + end(i64::max).sum::<i64>() < extent.into()
        };
        let pitches = self.pitches(|_| 0);
        let flattened = |lookup: &Lookup| lookup.projected(|vector| dot(vector, &pitches));
        let fits = self.lookups.iter().all(|it| self.dimensions.iter().enumerate().all(|each| stays_inside(it, each)));
        fits.then(|| reach(self.lookups.iter().map(flattened), usize::MAX))?.map(|reached| reached.len())
    }

    pub fn entries(&self) -> usize {
        self.dimensions.iter().map(|&(_, extent)| extent as usize).product()
    }

    /// How far the whole box moves for each step of a counter, if all its lookups move with that alike.
    pub fn slide(&self, counter: Value) -> Option<&Vector> {
        let step = self.lookups[0].step(counter)?;
        self.lookups.iter().all(|lookup| lookup.step(counter) == Some(step)).then_some(step)
    }

    /// The distance between neighbours along each dimension, with its padding, then the length of the whole.
    pub fn pitches(&self, padding: impl Fn(usize) -> i64) -> Vector {
        let (mut pitches, mut length) = (Vector::new(), 1);
        for (dimension, &(_, extent)) in self.dimensions.iter().enumerate() {
            pitches.push(length + padding(dimension));
            length = pitches[dimension] * i64::from(extent);
        }
        pitches.push(length);
        pitches
    }
}
