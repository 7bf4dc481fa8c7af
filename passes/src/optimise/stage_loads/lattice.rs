//! Sets of whole numbers that counters sweep out, and the boxes that such sets may be.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// For each counter, what a number grows by from one of its values to the next, and how many values it has.
pub type Steps = SmallVec<[(i64, u32); 4]>;

/// Every number that is reached from some start by its steps, in order. `None` if there are more than `limit`.
pub fn reach(sweeps: impl Iterator<Item = (i64, Steps)>, limit: usize) -> Option<Vec<i64>> {
    let mut starts: IndexMap<Steps, Vec<i64>, FxBuildHasher> = IndexMap::default();
    sweeps.for_each(|(start, steps)| starts.entry(steps).or_default().push(start));
    let settled = |mut set: Vec<i64>| {
        // The stable sort merges runs, and these are two.
        set.sort();
        set.dedup();
        (set.len() <= limit).then_some(set)
    };
    starts.into_iter().try_fold(Vec::new(), |all, (steps, starts)| {
        let mut set = settled(starts)?;
        for (step, count) in steps.into_iter().filter(|&(step, _)| step != 0) {
            let mut done = 1;
            while done < count {
                let more = done.min(count - done);
                set = settled(set.iter().copied().chain(set.iter().map(|at| at + step * i64::from(more))).collect())?;
                done += more;
            }
        }
        settled([all, set].concat())
    })
}

/// The spacing and extent of each dimension of the box that an ordered set is, if it is one, finest first.
/// For any other set this is some box, so the caller must check.
pub fn dimensions(set: &[i64]) -> Vec<(i64, u32)> {
    let (mut found, mut span) = (Vec::new(), 1);
    while span < set.len() {
        let spacing = set[span] - set[0];
        let extent = set.iter().step_by(span).zip(0..).take_while(|&(&at, k)| at == set[0] + k * spacing).count();
        found.push((spacing, extent as u32));
        span *= extent;
    }
    found
}

/// A distance as a number of spacings along each dimension, all with its sign. `None` if something is left over.
pub fn digits(mut distance: i64, dimensions: &[(i64, u32)]) -> Option<SmallVec<[i64; 4]>> {
    let mut digits: SmallVec<[i64; 4]> = SmallVec::new();
    for &(spacing, _) in dimensions.iter().rev() {
        digits.insert(0, distance / spacing);
        distance %= spacing;
    }
    (distance == 0).then_some(digits)
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::*;

    #[test]
    fn a_tile_of_a_wide_image_has_two_dimensions() {
        let taps = [-1, 0, 1].map(|tap| (tap, smallvec![(1, 4), (-100, 3)]));
        let set = reach(taps.into_iter(), 18).unwrap();
        assert_eq!((set[0], set.len()), (-201, 18));
        assert_eq!(dimensions(&set), [(1, 6), (100, 3)]);
        assert_eq!(digits(-203, &dimensions(&set)).unwrap()[..], [-3, -2]);
    }

    #[test]
    fn a_long_sweep_stops_at_the_limit() {
        assert_eq!(reach([(0, smallvec![(3, u32::MAX)])].into_iter(), 100), None);
    }
}
