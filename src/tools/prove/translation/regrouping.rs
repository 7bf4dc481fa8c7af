//! Comparing the stores of two kernels that deal a block's work out to different threads.
//!
//! The first kernel has no race, so where two of its threads store to one element, all the stores to it agree. If a
//! buffer is only stored to, the one order that matters is therefore that among each thread's own stores.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Op};

use super::demands::{Among, Comparison, Demands, Event, MAX_PAIRS, Risk};
use super::execute::Stop;
use super::graph::{Graph, Id};
use super::memory::Write;

pub fn same_stores(comparison: &mut Comparison, demands: &mut Demands) -> Result<(), Stop> {
    // For each buffer and kernel, the stores of each thread.
    let mut buffers: BTreeMap<&str, [Vec<&[Write]>; 2]> = BTreeMap::new();
    for (side, (kernel, run)) in comparison.kernels.into_iter().zip(comparison.runs).enumerate() {
        for ((name, phase, _), log) in &run.logs {
            if !kernel.memories().any(|(_, memory)| memory.name == *name && memory.space.is_argument()) {
                continue;
            }
            let reads_it = |kernel: &Kernel| kernel.read_memories().iter().any(|&id| kernel[id].name == *name);
            if *phase > 0 || comparison.kernels.into_iter().any(reads_it) {
                return Err(Stop::Obstacle("other threads at work on a buffer that it does not only store to"));
            }
            buffers.entry(name).or_default()[side].push(&log.writes);
        }
    }
    for sides in buffers.into_values().filter(|[a, b]| !are_interleaved(a, b)) {
        let event = |write: &Write| Event::new(write.when, &[write.index, write.value]);
        let [a, b] = sides.each_ref().map(|threads| Vec::from_iter(threads.iter().copied().flatten().map(event)));
        demands.events.push(Among { wanted: b.clone(), offered: a.clone(), risk: Risk::Fault });
        demands.events.push(Among { wanted: a, offered: b, risk: Risk::Fault });
        // The same set of stores is enough if no thread's own order matters.
        for writes in &sides[0] {
            demands.events.push(Among::never(overwrites(comparison.graph, writes)?));
        }
    }
    Ok(())
}

/// Whether each thread of `b` makes exactly the stores of some threads of `a`, each one's in order, and none is left.
fn are_interleaved(a: &[&[Write]], b: &[&[Write]]) -> bool {
    let mut unstarted: FxHashMap<Write, Vec<&[Write]>> = FxHashMap::default();
    for &writes in a {
        if let [first, rest @ ..] = writes {
            unstarted.entry(*first).or_default().push(rest);
        }
    }
    for &writes in b {
        // What is left of each thread that this one has taken on.
        let mut started: Vec<&[Write]> = Vec::new();
        for write in writes {
            if let Some(rest) = started.iter_mut().find(|rest| rest.first() == Some(write)) {
                *rest = &rest[1..];
            } else if let Some(rest) = unstarted.get_mut(write).and_then(Vec::pop) {
                started.push(rest);
            } else {
                return false;
            }
        }
        if started.iter().any(|rest| !rest.is_empty()) {
            return false;
        }
    }
    unstarted.values().all(Vec::is_empty)
}

/// The conditions on which one thread stores twice to an element.
fn overwrites(graph: &mut Graph, writes: &[Write]) -> Result<Vec<Id>, Stop> {
    if writes.len().pow(2) > MAX_PAIRS {
        return Err(Stop::Obstacle("too many stores to put in another order"));
    }
    let mut conditions = Vec::new();
    for (position, write) in writes.iter().enumerate() {
        for earlier in &writes[..position] {
            let both = graph.test(Op::And, earlier.when, write.when);
            // Stores in two arms of a branch are told apart by their conditions alone.
            if !graph.contradicts(both) {
                let same_index = graph.test(Op::Eq, earlier.index, write.index);
                conditions.push(graph.test(Op::And, both, same_index));
            }
        }
    }
    Ok(conditions)
}
