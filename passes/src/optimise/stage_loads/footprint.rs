//! Footprints along one axis: the sets of whole numbers that counters run through, and the boxes that such sets may be.
//!
//! One axis can hold a box of several dimensions. With a constant row length of 100, the numbers 0, 1, 2, 100, 101, 102
//! are a box of three by two.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// For each counter, what a number grows by from one of its values to the next, and how many values it has.
type Steps = SmallVec<[(i64, u32); 4]>;

/// The numbers `start + step * k + ...`, for each `k` below its step's count: a generalised arithmetic progression.
#[derive(Clone)]
pub struct Progression {
    pub start: i64,
    pub steps: Steps,
}

impl Progression {
    /// Whether all its numbers are at least zero and less than `extent`.
    pub fn lies_within(&self, extent: u32) -> bool {
        let (mut lowest, mut highest) = (self.start, self.start);
        for &(step, count) in &self.steps {
            let reach = step * i64::from(count - 1);
            lowest += reach.min(0);
            highest += reach.max(0);
        }
        lowest >= 0 && highest < extent.into()
    }
}

/// Every number of some progressions, in order. `None` if there are more than `limit`.
pub fn footprint(progressions: impl IntoIterator<Item = Progression>, limit: usize) -> Option<Vec<i64>> {
    // The taps of a stencil differ only in their starts, and are stepped together.
    let mut starts_by_steps: IndexMap<Steps, Vec<i64>, FxBuildHasher> = IndexMap::default();
    for progression in progressions {
        starts_by_steps.entry(progression.steps).or_default().push(progression.start);
    }
    let mut all = Vec::new();
    for (steps, starts) in starts_by_steps {
        let mut numbers = as_set(starts, limit)?;
        for (step, count) in steps {
            numbers = stepped(numbers, step, count, limit)?;
        }
        all.extend(numbers);
        all = as_set(all, limit)?;
    }
    Some(all)
}

/// A set together with its copies at `step`, `2 * step` and so on, `count` in all. It doubles them each time.
fn stepped(mut numbers: Vec<i64>, step: i64, count: u32, limit: usize) -> Option<Vec<i64>> {
    let mut copies = 1;
    while step != 0 && copies < count {
        let new_copies = copies.min(count - copies);
        let shifted: Vec<i64> = numbers.iter().map(|number| number + step * i64::from(new_copies)).collect();
        numbers.extend(shifted);
        numbers = as_set(numbers, limit)?;
        copies += new_copies;
    }
    Some(numbers)
}

fn as_set(mut numbers: Vec<i64>, limit: usize) -> Option<Vec<i64>> {
    // The stable sort merges runs, and these are mostly two.
    numbers.sort();
    numbers.dedup();
    (numbers.len() <= limit).then_some(numbers)
}

/// One dimension of a box of numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BoxDimension {
    /// The distance between neighbours.
    pub spacing: i64,
    pub extent: u32,
}

/// The dimensions of the box that an ordered set is, finest first. If the set is no box, this is still some box, so the
/// caller must check that the set fills it.
pub fn box_dimensions(set: &[i64]) -> Vec<BoxDimension> {
    let mut dimensions = Vec::new();
    // How many numbers the dimensions so far account for. The next dimension repeats those.
    let mut slice_length = 1;
    while slice_length < set.len() {
        let spacing = set[slice_length] - set[0];
        let slice_starts = set.iter().step_by(slice_length);
        let extent = slice_starts.zip(0..).take_while(|&(&start, slice)| start == set[0] + slice * spacing).count();
        dimensions.push(BoxDimension { spacing, extent: extent as u32 });
        slice_length *= extent;
    }
    dimensions
}

/// A distance as a number of spacings along each dimension, all with its sign. `None` if something is left over.
pub fn box_coordinates(distance: i64, dimensions: &[BoxDimension]) -> Option<SmallVec<[i64; 4]>> {
    let mut coordinates = SmallVec::new();
    let mut remainder = distance;
    for dimension in dimensions.iter().rev() {
        coordinates.insert(0, remainder / dimension.spacing);
        remainder %= dimension.spacing;
    }
    (remainder == 0).then_some(coordinates)
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::*;

    #[test]
    fn a_tile_of_a_wide_image_has_two_dimensions() {
        let taps = [-1, 0, 1].map(|start| Progression { start, steps: smallvec![(1, 4), (-100, 3)] });
        let set = footprint(taps, 18).unwrap();
        assert_eq!((set[0], set.len()), (-201, 18));
        let dimensions = box_dimensions(&set);
        assert_eq!(dimensions, [BoxDimension { spacing: 1, extent: 6 }, BoxDimension { spacing: 100, extent: 3 }]);
        assert_eq!(box_coordinates(-203, &dimensions).unwrap()[..], [-3, -2]);
    }

    #[test]
    fn a_long_progression_stops_at_the_limit() {
        assert_eq!(footprint([Progression { start: 0, steps: smallvec![(3, u32::MAX)] }], 100), None);
    }
}
