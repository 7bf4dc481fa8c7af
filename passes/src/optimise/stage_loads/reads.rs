//! The loads that a block is certain to make, and what their indices vary with.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Axis, Kernel, Loop, MemoryId, Node, Op, Region, Scalar, Space, Stmt, StmtId, Value, ValueMap};

use crate::analysis::MAX_THREADS;
use crate::analysis::addresses::storage;

/// An index with more counters or deeper than this is left alone, which keeps the analysis linear and shallow.
const MAX_COUNTERS: usize = 8;
const MAX_DEPTH: u8 = 64;

/// Thread ids and loop indices.
pub type Counters = SmallVec<[Value; 4]>;

/// The values that a counter takes.
#[derive(Clone, Copy)]
pub struct Range {
    pub counter: Value,
    pub start: i32,
    pub count: u32,
}

/// A load that runs for every combination of some counters.
#[derive(Clone)]
pub struct Read {
    pub load: StmtId,
    /// The statement of the surveyed region that is or holds the load.
    pub within: StmtId,
    pub memory: MemoryId,
    pub index: Value,
    pub ranges: SmallVec<[Range; 4]>,
    /// How many times the block runs it.
    pub times: u64,
}

pub struct Survey<'k> {
    pub kernel: &'k Kernel,
    /// How many threads a block has.
    pub threads: u32,
    thread_ranges: Vec<Range>,
    /// For each value that needs nothing else but arguments and block ids, its counters and its depth.
    counters: ValueMap<Option<(Counters, u8)>>,
    by_block: ValueMap<bool>,
    clamped: ValueMap<bool>,
    /// The buffers that stay as they are, and whose elements fit a word.
    inputs: FxHashSet<MemoryId>,
}

impl<'k> Survey<'k> {
    /// `None` if the host chooses the number of threads, or Direct3D cannot launch it.
    pub fn of(kernel: &'k Kernel, may_alias: bool) -> Option<Survey<'k>> {
        let threads = kernel.grid.threads.iter().try_fold(1u32, |total, each| total.checked_mul(each.fixed()?));
        let threads = threads.filter(|threads| (1..=MAX_THREADS).contains(threads))?;
        let is_axis = |axis| move |&value: &Value| kernel[value] == Node::ThreadId(axis);
        let ids = Axis::ALL.into_iter().filter_map(|axis| Some((axis, kernel.values().find(is_axis(axis))?)));
        let thread_range = |(axis, counter): (Axis, Value)| {
            Some(Range { counter, start: 0, count: kernel.grid.threads[axis as usize].fixed()? })
        };
        let thread_ranges: Vec<Range> = ids.filter_map(thread_range).collect();
        let index_of = |(_, stmt): (_, &Stmt)| if let Stmt::For(each) = stmt { Some(each.index) } else { None };
        let indices: FxHashSet<Value> = kernel.stmts().filter_map(index_of).collect();
        let counters = kernel.derive(|value, known: &ValueMap<Option<(Counters, u8)>>| match &kernel[value] {
            Node::ThreadId(_) => Some((smallvec![value], 0)),
            Node::Var => indices.contains(&value).then(|| (smallvec![value], 0)),
            node => {
                let (mut all, mut depth) = (Counters::new(), 0);
                for &operand in node.operands() {
                    let (counters, below) = known[operand].as_ref()?;
                    all.extend(counters.iter().copied().filter(|it| !all.contains(it)).collect::<Counters>());
                    depth = depth.max(below + 1);
                }
                (all.len() <= MAX_COUNTERS && depth <= MAX_DEPTH).then_some((all, depth))
            }
        });
        let by_block = kernel.derive(|value, known: &ValueMap<bool>| {
            matches!(kernel[value], Node::BlockId(_)) || kernel[value].operands().iter().any(|&operand| known[operand])
        });
        let clamped = kernel.derive(|value, known: &ValueMap<bool>| {
            let is_clamp = matches!(kernel.op(value), Some((Op::Min | Op::Max | Op::Mod | Op::Select, _)));
            let varies = counters[value].as_ref().is_some_and(|(all, _)| !all.is_empty());
            (is_clamp && varies) || kernel[value].operands().iter().any(|&operand| known[operand])
        });
        let written: FxHashSet<_> =
            kernel.written_memories().iter().map(|&id| storage(kernel, may_alias, id)).collect();
        let inputs = kernel.memories().filter(|&(id, memory)| {
            let is_plain = !memory.mixed && memory.element.bits() <= 32 && memory.element != Scalar::Bool;
            memory.space == Space::Buffer && is_plain && !written.contains(&storage(kernel, may_alias, id))
        });
        Some(Survey {
            kernel,
            threads,
            thread_ranges,
            counters,
            by_block,
            clamped,
            inputs: inputs.map(|(id, _)| id).collect(),
        })
    }

    /// The counters that a value is computed from. `None` if it also needs what only running the kernel gives.
    pub fn counters(&self, value: Value) -> Option<&[Value]> {
        self.counters[value].as_ref().map(|(counters, _)| &counters[..])
    }

    /// Whether even FXC can tell that all threads agree on a value, in a region that they all run.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.counters(value).is_some_and(|all| all.iter().all(|&counter| self.kernel[counter] == Node::Var))
    }

    /// Whether a value depends on the position of the block.
    pub fn varies_by_block(&self, value: Value) -> bool {
        self.by_block[value]
    }

    /// Whether a value holds a boundary condition on some counter.
    pub fn is_clamped(&self, value: Value) -> bool {
        self.clamped[value]
    }

    /// The loads of inputs in a region that all threads run, which is the body of the loop of `outer`, if there is one.
    pub fn reads(&self, region: &Region, outer: Option<Range>) -> Vec<Read> {
        let (mut reads, mut ranges) = (Vec::new(), self.thread_ranges.clone());
        ranges.extend(outer);
        let times = u64::from(self.threads) * u64::from(outer.map_or(1, |range| range.count));
        region.stmts.iter().for_each(|&id| self.collect(id, id, &ranges, times, &mut reads));
        reads
    }

    fn collect(&self, id: StmtId, within: StmtId, ranges: &[Range], mut times: u64, reads: &mut Vec<Read>) {
        let mut inner = ranges.to_vec();
        let region = match &self.kernel[id] {
            Stmt::Load { place, atomic: false, .. } if self.inputs.contains(&place.memory) => {
                let Some(counters) = self.counters(place.index()) else { return };
                let ranges = ranges.iter().copied().filter(|range| counters.contains(&range.counter)).collect();
                return reads.push(Read {
                    load: id,
                    within,
                    memory: place.memory,
                    index: place.index(),
                    ranges,
                    times,
                });
            }
            Stmt::For(each) => {
                let Some(range) = self.range_of(each) else { return };
                inner.push(range);
                times = times.saturating_mul(range.count.into());
                &each.body
            }
            Stmt::If { condition, then, .. } if self.narrow(*condition, &mut inner).is_some() => {
                for (before, after) in ranges.iter().zip(&inner) {
                    times = times / u64::from(before.count) * u64::from(after.count);
                }
                then
            }
            _ => return,
        };
        region.stmts.iter().for_each(|&id| self.collect(id, within, &inner, times, reads));
    }

    /// The range of a loop with constant bounds that runs at all.
    pub fn range_of(&self, each: &Loop) -> Option<Range> {
        let (start, end) = (self.kernel.as_int(each.start)?, self.kernel.as_int(each.end)?);
        (start < end).then(|| Range { counter: each.index, start: start as i32, count: (end - start) as u32 })
    }

    /// Limits the ranges to the threads that pass a test, if it is one with which Halide leaves out the last ones.
    fn narrow(&self, condition: Value, ranges: &mut [Range]) -> Option<()> {
        let mut tests: Vec<(Value, Option<i128>)> = vec![(condition, None)];
        // A test of three axes has fewer parts than this.
        for _ in 0..16 {
            let Some((value, below)) = tests.pop() else { return Some(()) };
            match (self.kernel.op(value), below) {
                (Some((Op::And, &[a, b])), None) | (Some((Op::Max, &[a, b])), Some(_)) => {
                    tests.extend([(a, below), (b, below)]);
                }
                (Some((Op::Lt, &[a, limit])), None) => tests.push((a, Some(self.kernel.as_int(limit)?))),
                (None, Some(limit @ 1..)) if matches!(self.kernel[value], Node::ThreadId(_)) => {
                    let range = ranges.iter_mut().find(|range| range.counter == value)?;
                    range.count = limit.min(range.count.into()) as u32;
                }
                _ => return None,
            }
        }
        None
    }
}
