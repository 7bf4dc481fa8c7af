//! Memory whose indices and contents are symbolic.

use rustc_hash::FxHashMap;
use sylvite_ir::{Op, Scalar};

use super::graph::{Graph, Id};

/// A store that happens if a condition holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Write {
    pub when: Id,
    pub index: Id,
    pub value: Id,
}

/// The stores to one memory, in order.
#[derive(Clone, Default)]
pub struct Log {
    pub writes: Vec<Write>,
    /// The positions of those with each constant index, and of the others.
    at_constant: FxHashMap<Id, Vec<usize>>,
    at_unknown: Vec<usize>,
}

impl Log {
    pub fn push(&mut self, graph: &Graph, write: Write) {
        match graph.as_constant(write.index) {
            Some(_) => self.at_constant.entry(write.index).or_default().push(self.writes.len()),
            None => self.at_unknown.push(self.writes.len()),
        }
        self.writes.push(write);
    }

    /// An element, and the condition that no store has written it, in which case it is as `source` has it.
    /// `holds` says which conditions are known to be true here.
    pub fn read(
        &self,
        graph: &mut Graph,
        (source, ty): (u32, Scalar),
        index: Id,
        holds: impl Fn(Id) -> bool,
    ) -> (Id, Id) {
        let latest_first: Box<dyn Iterator<Item = usize>> = match self.at_constant.get(&index) {
            _ if graph.as_constant(index).is_none() => Box::new((0..self.writes.len()).rev()),
            Some(positions) if self.at_unknown.is_empty() => Box::new(positions.iter().rev().copied()),
            positions => {
                let mut all = [positions.map_or(&[][..], Vec::as_slice), &self.at_unknown].concat();
                all.sort_unstable();
                Box::new(all.into_iter().rev())
            }
        };
        let mut certain = None;
        let mut possible = Vec::new();
        for write in latest_first.map(|position| self.writes[position]) {
            let is_same_index = graph.test(Op::Eq, write.index, index);
            let hits = if holds(write.when) { is_same_index } else { graph.test(Op::And, write.when, is_same_index) };
            match graph.as_truth(hits) {
                Some(true) => {
                    certain = Some(write.value);
                    break;
                }
                Some(false) => {}
                None => possible.push((hits, write.value)),
            }
        }
        let mut is_unwritten = graph.constant(certain.is_none());
        let mut element = certain.unwrap_or_else(|| {
            let first = graph.unknown(source, Some(index));
            graph.cast(first, ty)
        });
        for (hits, value) in possible.into_iter().rev() {
            element = graph.select(hits, value, element);
            let misses = graph.not(hits);
            is_unwritten = graph.test(Op::And, is_unwritten, misses);
        }
        (element, is_unwritten)
    }
}
