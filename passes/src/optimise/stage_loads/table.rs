//! The part of a buffer that some loads of a block cover, as a box with the place of each load in it.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sylvite_ir::{MemoryId, StmtId, Value};

use super::lattice::{Steps, digits, dimensions, reach};
use super::reads::{Range, Read, Survey};
use super::walk::{Strides, Vector, Walk, Walker};
use crate::analysis::polynomials::{Polynomial, Polynomials};

/// A box must be read this many times over.
const MIN_REUSE: u64 = 2;
/// Each box of a stack costs its filling a select.
const MAX_STACKED: usize = 16;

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

/// Where a load finds its element.
pub struct Lookup {
    pub load: StmtId,
    pub within: StmtId,
    start: Vector,
    pub steps: Vec<(Range, Vector)>,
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

/// Tables of at most `limit` entries for the reads that have them. Boxes of the same shape are stacked.
pub fn tables<'k>(survey: &Survey<'k>, polynomials: &mut Polynomials<'k>, reads: &[Read], limit: usize) -> Vec<Table> {
    let walks = reads.iter().map(|read| Walker { survey, polynomials, read }.walk());
    let mut boxes = Vec::new();
    for alike in grouped(walks, |walk| (walk.read.memory, walk.bent.clone())) {
        let strides = Strides::of(&alike);
        let near = grouped(alike.into_iter(), |walk| strides.divide(&walk.line.start).1);
        boxes.extend(near.filter_map(|walks| Table::of(&walks, &strides, limit)));
    }
    boxes.retain(|table| table.times >= MIN_REUSE * table.entries() as u64);

    let mut stacks: Vec<Table> = Vec::new();
    for mut alike in grouped(boxes.into_iter(), |table| (table.memory, table.bent.clone(), table.dimensions.clone())) {
        let height = MAX_STACKED.min(limit / alike[0].entries());
        // Evenly spaced origins then come in order, whatever the order of their loads.
        alike.sort_by_cached_key(|table| table.origins[0].terms().iter().map(|term| i64::from(term.1)).sum::<i64>());
        let mut alike = alike.into_iter();
        while let Some(bottom) = alike.next() {
            stacks.push(alike.by_ref().take(height - 1).fold(bottom, Table::under).straightened());
        }
    }
    // FXC takes it for a race if all threads fill one entry.
    stacks.retain(|table| table.entries() > 1);
    stacks
}

fn grouped<T, K: std::hash::Hash + Eq>(
    items: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>, FxBuildHasher> = IndexMap::default();
    items.for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_values()
}

impl Table {
    /// The box that walks over one lattice cover. `None` if they leave a gap in it, which may lie outside the buffer.
    fn of(walks: &[Walk], strides: &Strides, limit: usize) -> Option<Table> {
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
        for axis in (unit..=unit + first.keys.len()).chain((0..unit).rev()) {
            let walks = placed.iter().map(|lookup| lookup.projected(|vector| vector[axis])).collect();
            table.add_axis(axis.checked_sub(unit + 1), &strides.0[axis.min(unit)], walks, limit)?;
        }
        let entries = table.dimensions.iter().try_fold(1usize, |all, it| all.checked_mul(it.1 as usize))?;
        (entries <= limit && table.covered(None)? == entries).then_some(table)
    }

    /// Adds the dimensions that the lookups' walks make along one stride, of the index or of the key with this number.
    fn add_axis(
        &mut self,
        key: Option<usize>,
        stride: &Polynomial,
        walks: Vec<(i64, Steps)>,
        limit: usize,
    ) -> Option<()> {
        let reached = reach(walks.iter().cloned(), limit)?;
        let found = dimensions(&reached);
        for (lookup, (start, steps)) in self.lookups.iter_mut().zip(walks) {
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

    /// This stack, with one more box of its shape on top.
    fn under(mut self, mut top: Table) -> Table {
        let level = self.origins.len();
        if level == 1 {
            self.dimensions.push((Along::Origins, 1));
            self.lookups.iter_mut().for_each(|lookup| lookup.raise(0));
        }
        self.dimensions[top.dimensions.len()].1 += 1;
        top.lookups.iter_mut().for_each(|lookup| lookup.raise(level));
        self.origins.append(&mut top.origins);
        self.lookups.append(&mut top.lookups);
        Table { times: self.times.saturating_add(top.times), ..self }
    }

    /// This stack as one box, if its origins are evenly spaced.
    fn straightened(mut self) -> Table {
        let gaps: Vec<Polynomial> = self.origins.windows(2).map(|pair| pair[1].plus(&pair[0], -1)).collect();
        if let ([gap, others @ ..], Some((along, _))) = (&gaps[..], self.dimensions.last_mut())
            && others.iter().all(|other| other == gap)
        {
            *along = Along::Stride(Part::Index, gap.clone());
            self.origins.truncate(1);
        }
        self
    }

    /// How many entries are read, with one counter held at its start. `None` if a lookup leaves the box.
    fn covered(&self, held: Option<Value>) -> Option<usize> {
        let stays_inside = |lookup: &Lookup, (dimension, &(_, extent)): (usize, &(Along, u32))| {
            let (start, steps) = lookup.projected(|vector| vector[dimension]);
            let end = |pick: fn(i64, i64) -> i64| {
                steps.iter().map(move |&(step, count)| pick(0, step * i64::from(count - 1)))
            };
            start + end(i64::min).sum::<i64>() >= 0 && start + end(i64::max).sum::<i64>() < extent.into()
        };
        let pitches = self.pitches(|_| 0);
        let flattened = |lookup: &Lookup| {
            let (start, mut steps) = lookup.projected(|vector| dot(vector, &pitches));
            steps
                .iter_mut()
                .zip(&lookup.steps)
                .filter(|(_, it)| Some(it.0.counter) == held)
                .for_each(|(step, _)| step.1 = 1);
            (start, steps)
        };
        let fits = self.lookups.iter().all(|it| self.dimensions.iter().enumerate().all(|each| stays_inside(it, each)));
        fits.then(|| reach(self.lookups.iter().map(flattened), usize::MAX))?.map(|reached| reached.len())
    }

    pub fn entries(&self) -> usize {
        self.dimensions.iter().map(|&(_, extent)| extent as usize).product()
    }

    /// The dimension along which a counter slides a solid box, and its step. A run of the counter that ends early then
    /// covers a box too.
    pub fn slide(&self, counter: Value) -> Option<(usize, i64)> {
        let step_in = |lookup: &Lookup| lookup.steps.iter().find(|it| it.0.counter == counter).map(|it| it.1.clone());
        let (range, vector) = self.lookups[0].steps.iter().find(|it| it.0.counter == counter)?;
        let [(dimension, &step)] = vector.iter().enumerate().filter(|it| *it.1 != 0).collect::<Vec<_>>()[..] else {
            return None;
        };
        let extent = i64::from(self.dimensions[dimension].1);
        let thickness = extent - step.abs() * i64::from(range.count - 1);
        let is_solid = self.covered(Some(counter))? as i64 * extent == self.entries() as i64 * thickness;
        let is_rigid = self.lookups.iter().all(|lookup| step_in(lookup).as_ref() == Some(vector));
        (is_rigid && is_solid && thickness >= step.abs()).then_some((dimension, step))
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

impl Lookup {
    /// A walk in terms of the strides, and then of its keys. `None` if a step is not made of the strides.
    fn on_strides(walk: &Walk, strides: &Strides) -> Option<Lookup> {
        let (count, mut steps) = (strides.0.len(), Vec::new());
        let widened = |vector: Vector| -> Vector { vector.into_iter().chain(walk.keys.iter().map(|_| 0)).collect() };
        for (range, step) in &walk.line.steps {
            let (vector, _) = Some(strides.divide(step)).filter(|(_, rest)| rest.terms().is_empty())?;
            steps.push((*range, widened(vector)));
        }
        for (axis, (_, line)) in (count..).zip(&walk.keys) {
            for (range, step) in &line.steps {
                let mut vector = widened(Vector::from_elem(0, count));
                vector[axis] = step.constant()?.into();
                steps.push((*range, vector));
            }
        }
        let start = widened(strides.divide(&walk.line.start).0);
        Some(Lookup { load: walk.read.load, within: walk.read.within, start, steps })
    }

    /// Adds a last dimension, along which the lookup stays at one level.
    fn raise(&mut self, level: usize) {
        self.start.push(level as i64);
        self.steps.iter_mut().for_each(|(_, vector)| vector.push(0));
    }

    fn projected(&self, project: impl Fn(&Vector) -> i64) -> (i64, Steps) {
        (project(&self.start), self.steps.iter().map(|(range, vector)| (project(vector), range.count)).collect())
    }

    /// The position of the element in a layout, in terms of the counters.
    pub fn position(&self, layout: &Vector) -> Polynomial {
        self.steps.iter().fold(Polynomial::number(dot(&self.start, layout) as i32), |position, (range, vector)| {
            let from_start = Polynomial::factor(range.counter).plus(&Polynomial::number(range.start), -1);
            position.plus(&from_start, dot(vector, layout) as i32)
        })
    }
}

pub fn dot(vector: &Vector, pitches: &Vector) -> i64 {
    vector.iter().zip(pitches).map(|(a, b)| a * b).sum()
}
