//! Sorting reads into boxes, and stacking the boxes of one shape so that one piece of code fills them all.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::reads::{Read, Survey};
use super::table::{Along, Part, Table};
use super::walk::{Strides, Walk, Walker};
use crate::analysis::polynomials::{Polynomial, Polynomials};

/// A box must be read this many times over.
const MIN_REUSE: u64 = 2;
/// Each box of a stack costs its filling a select.
const MAX_STACKED: usize = 16;

/// Tables of at most `limit` entries for the reads that have them.
pub fn tables<'k>(survey: &Survey<'k>, polynomials: &mut Polynomials<'k>, reads: &[Read], limit: usize) -> Vec<Table> {
    let walks = reads.iter().map(|read| Walker { survey, polynomials, read }.walk());
    let mut boxes = Vec::new();
    // Walks share a box only if one formula, on the same keys, gives all their indices: they differ by whole strides.
    let formula =
        |walk: &Walk| (walk.read.memory, walk.bent.clone(), walk.keys.iter().map(|it| it.0).collect::<Vec<_>>());
    for alike in grouped(walks, formula) {
        let strides = Strides::of(&alike);
        let near = grouped(alike.into_iter(), |walk| strides.divide(&walk.line.start).1);
        boxes.extend(near.filter_map(|walks| Table::of(&walks, &strides, limit)));
    }
    boxes.retain(|table| table.times >= MIN_REUSE * table.entries() as u64);

    let mut stacks: Vec<Table> = Vec::new();
    // The boxes of a stack differ in their origins alone.
    let shape = |table: &Table| (table.memory, table.bent.clone(), table.keys.clone(), table.dimensions.clone());
    for mut alike in grouped(boxes.into_iter(), shape) {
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
}
