//! Laying a table out so that threads which run together read different banks of shared memory.

use sylvite_ir::{Kernel, Node};

use super::lookup::dot;
use super::table::Table;
use super::walk::Vector;

/// Shared memory is this many words wide, and so many threads read it at once. Those that share a bank take turns.
const BANKS: i64 = 32;

/// The pitches of a table with the fewest turns, in at most `spare` words more than it has entries.
pub fn layout(kernel: &Kernel, table: &Table, spare: usize) -> Vector {
    let (rank, longest) = (table.dimensions.len(), (table.entries() + spare) as i64);
    let paddings = (1..rank).flat_map(|dimension| (1..BANKS).map(move |padding| (dimension, padding)));
    let padded = paddings.map(|(at, padding)| table.pitches(|dimension| if dimension == at { padding } else { 0 }));
    let tight = table.pitches(|_| 0);
    if turns(kernel, table, &tight) == 1 {
        return tight;
    }
    let candidates = padded.filter(|pitches| pitches[rank] <= longest).chain([tight.clone()]);
    candidates.min_by_key(|pitches| (turns(kernel, table, pitches), pitches[rank])).unwrap_or(tight)
}

/// The most different words in one bank that the first threads of a block read for the first lookup.
fn turns(kernel: &Kernel, table: &Table, pitches: &Vector) -> u32 {
    let count = |axis: usize| kernel.grid.threads[axis].fixed().map_or(1, i64::from);
    let mut positions = [0; BANKS as usize];
    for (range, step) in &table.lookups[0].steps {
        if let Node::ThreadId(axis) = kernel[range.counter] {
            let (inside, step): (i64, _) = ((0..axis as usize).map(count).product(), dot(step, pitches));
            (0..).zip(&mut positions).for_each(|(rank, at)| *at += rank / inside % count(axis as usize) * step);
        }
    }
    positions.sort_unstable();
    let mut words = [0; BANKS as usize];
    positions.chunk_by(i64::eq).for_each(|same| words[same[0].rem_euclid(BANKS) as usize] += 1);
    words.into_iter().max().unwrap_or(1)
}
