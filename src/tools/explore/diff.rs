//! Compares two lists of lines.
//!
//! This is patience diff: lines that occur once in each list are matched first, and the gaps between them are compared
//! in turn. The usual last resort, Myers's algorithm, is quadratic when a pass has changed most lines, as lowerings do. So
//! here only small gaps get it.

use std::ops::Range;

use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffTag};

/// The most lines in a gap that is compared exactly.
const SMALL_GAP: usize = 200;

/// A stretch of the old list and of the new: whether they are equal, and their lengths.
pub type Hunk = (bool, usize, usize);

/// Each line is given as a number, which equal lines share.
pub fn hunks(old: &[usize], new: &[usize]) -> Vec<Hunk> {
    let mut hunks = Vec::new();
    let (mut old_at, mut new_at) = (0, 0);
    for (old_anchor, new_anchor) in anchors(old, new) {
        compare_gap(&old[old_at..old_anchor], &new[new_at..new_anchor], &mut hunks);
        push(&mut hunks, (true, 1, 1));
        (old_at, new_at) = (old_anchor + 1, new_anchor + 1);
    }
    compare_gap(&old[old_at..], &new[new_at..], &mut hunks);
    hunks
}

fn compare_gap(old: &[usize], new: &[usize], hunks: &mut Vec<Hunk>) {
    let prefix = old.iter().zip(new).take_while(|(left, right)| left == right).count();
    let (old, new) = (&old[prefix..], &new[prefix..]);
    let suffix = old.iter().rev().zip(new.iter().rev()).take_while(|(left, right)| left == right).count();
    let (old, new) = (&old[..old.len() - suffix], &new[..new.len() - suffix]);

    push(hunks, (true, prefix, prefix));
    if old.len() + new.len() <= SMALL_GAP {
        for edit in similar::capture_diff_slices(Algorithm::Myers, old, new) {
            let length = |range: Range<usize>| range.len();
            push(hunks, (edit.tag() == DiffTag::Equal, length(edit.old_range()), length(edit.new_range())));
        }
    } else {
        push(hunks, (false, old.len(), new.len()));
    }
    push(hunks, (true, suffix, suffix));
}

fn push(hunks: &mut Vec<Hunk>, (is_equal, old_length, new_length): Hunk) {
    match hunks.last_mut() {
        _ if old_length + new_length == 0 => {}
        Some(last) if last.0 == is_equal => *last = (is_equal, last.1 + old_length, last.2 + new_length),
        _ => hunks.push((is_equal, old_length, new_length)),
    }
}

/// The positions in each list of the longest run of lines that occur once in each, and in the same order.
fn anchors(old: &[usize], new: &[usize]) -> Vec<(usize, usize)> {
    let (in_old, in_new) = (positions_if_unique(old), positions_if_unique(new));
    let pairs: Vec<(usize, usize)> = old.iter().filter_map(|line| in_old[line].zip(*in_new.get(line)?)).collect();

    // `ends[n]` is the pair that ends the best run of `n + 1` so far.
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::new());
    for (index, &(_, new_position)) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end].1 < new_position);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let backwards = std::iter::successors(ends.last().copied(), |&index| previous[index]);
    let mut run: Vec<_> = backwards.map(|index| pairs[index]).collect();
    run.reverse();
    run
}

fn positions_if_unique(lines: &[usize]) -> FxHashMap<usize, Option<usize>> {
    let mut positions = FxHashMap::default();
    for (position, &line) in lines.iter().enumerate() {
        positions.entry(line).and_modify(|known| *known = None).or_insert(Some(position));
    }
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_cover_both_lists_and_equal_ones_are_equal() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let kinds = random.usize(1..600);
            let mut list = || -> Vec<usize> { (0..random.usize(..400)).map(|_| random.usize(..kinds)).collect() };
            let (old, new) = (list(), list());
            let (mut old_at, mut new_at) = (0, 0);
            for (is_equal, old_length, new_length) in hunks(&old, &new) {
                assert!(!is_equal || old[old_at..][..old_length] == new[new_at..][..new_length]);
                (old_at, new_at) = (old_at + old_length, new_at + new_length);
            }
            assert_eq!((old_at, new_at), (old.len(), new.len()));
        }
    }

    #[test]
    fn a_moved_line_leaves_the_rest_equal() {
        assert_eq!(hunks(&[9, 1, 2, 2, 3], &[1, 2, 2, 3, 9]), [(false, 1, 0), (true, 4, 4), (false, 0, 1)]);
    }
}
