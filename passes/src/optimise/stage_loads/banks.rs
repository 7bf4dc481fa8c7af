//! Step 5: padding a tile against bank conflicts.
//!
//! Consecutive words of shared memory lie in different *banks*, and the threads of a warp read at the same time. Those
//! that want different words of one bank take turns. Reading down a column of a tile whose rows are 32 words long takes
//! 32 turns; with rows of 33 it takes one.

use sylvite_ir::{Axis, Node};

use super::loads::LoadFinder;
use super::subscripts::dot;
use super::tile::{Layout, Tile};

/// The layout that takes the fewest turns, and of those the shortest, with at most `max_padding` words of padding.
pub fn best_layout(finder: &LoadFinder, tile: &Tile, max_padding: usize) -> Layout {
    let dense = tile.layout(None);
    if turns(finder, tile, &dense) == 1 {
        return dense;
    }
    let mut candidates = Vec::new();
    for axis in 1..tile.dimensions.len() {
        for words in 1..finder.tuning.stage_banks() {
            candidates.push(tile.layout(Some((axis, words.into()))));
        }
    }
    candidates.retain(|padded| padded.length <= dense.length + max_padding as i64);
    candidates.push(dense.clone());
    candidates.into_iter().min_by_key(|layout| (turns(finder, tile, layout), layout.length)).unwrap_or(dense)
}

/// How many turns the first warp of a block takes for the tile's first reader.
fn turns(finder: &LoadFinder, tile: &Tile, layout: &Layout) -> u32 {
    let kernel = finder.kernel;
    let bank_count = finder.tuning.stage_banks() as usize;
    let extent_of = |axis: usize| kernel.grid.group_extent(Axis::ALL[axis]).map_or(1, i64::from);

    let mut words_read = vec![0; bank_count];
    for (range, step) in &tile.readers[0].subscripts.steps {
        let Node::ThreadId(axis) = kernel[range.counter] else { continue };
        let threads_per_step: i64 = (0..axis as usize).map(extent_of).product();
        let words_per_step = dot(step, &layout.pitches);
        for (thread, word) in (0..).zip(&mut words_read) {
            let thread_id = thread / threads_per_step % extent_of(axis as usize);
            *word += thread_id * words_per_step;
        }
    }
    // Threads that read the same word share a turn.
    words_read.sort_unstable();
    words_read.dedup();

    let mut words_in_bank = vec![0; bank_count];
    for word in words_read {
        words_in_bank[word.rem_euclid(bank_count as i64) as usize] += 1;
    }
    words_in_bank.into_iter().max().unwrap_or(1)
}
