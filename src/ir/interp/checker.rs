//! Watching a run for behaviour that a GPU does not define.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Dispatch;
use super::grid::{point, position};
use super::history::{History, Kind, Touch};
use super::margins::Margins;
use crate::{Const, Fence, Kernel, Memory, MemoryId, Op, Space, Span, StmtId};

/// One thread of a dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// The block's coordinates.
    pub block: [u32; 3],
    /// The thread's coordinates in the block.
    pub thread: [u32; 3],
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([x, y, z], [bx, by, bz]) = (self.thread, self.block);
        write!(f, "thread ({x}, {y}, {z}) of block ({bx}, {by}, {bz})")
    }
}

/// A thread at a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Witness {
    /// Who.
    pub thread: Thread,
    /// Where.
    pub span: Span,
}

/// A kind of undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// Two threads touch an element with no barrier between, one changes it, and they are not both atomic.
    /// Threads may store the same value, and then read it: Halide's overlapping tiles do so by design.
    Race,
    /// An allocation is read where nothing has written it.
    Uninitialised,
    /// An index is outside its memory, or a wave has no thread in the lane that is read.
    OutOfBounds,
    /// The threads of a block do not all reach the same barrier or wave operation, in the same iteration.
    DivergentBarrier,
}

/// An instance of undefined behaviour.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The kind.
    pub fault: Fault,
    /// The statement.
    pub stmt: StmtId,
    /// What happened, in words.
    pub message: String,
    /// The thread that ran into it.
    pub at: Witness,
    /// The other party to a race or a divergence.
    pub other: Option<Witness>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    AtomicRead,
    /// With the bits that it leaves in memory.
    Write(u64),
    Modify(Op, Const),
    Replace,
}

pub struct Access {
    pub stmt: StmtId,
    pub memory: MemoryId,
    /// The memory that has the bytes: `memory`, unless that is an alias.
    pub home: MemoryId,
    pub bytes: Range<usize>,
    pub effect: Effect,
    /// The thread's position in its block.
    pub rank: usize,
}

/// How much of what an access reads has been written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Met,
    /// An atomic read has found some bits undefined. A packed array's elements are read so, from whole words.
    PartlyMet,
    Unmet,
}

/// An element, or a piece of a memory that is accessed at several sizes.
#[derive(Default)]
struct Cell {
    defined_bits: u64,
    /// Those that are defined in any order of the threads: by a store, or before the last barrier.
    settled_bits: u64,
    /// The last thread to define others since then, by its position in the block, and which it defined.
    last_definer: (usize, u64),
    /// The period between barriers that `among_threads` is about.
    epoch: u64,
    among_threads: History,
    among_blocks: History,
}

impl Cell {
    fn enter(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.settled_bits = self.defined_bits;
            self.among_threads.clear();
        }
    }

    /// Notes the bits that an access defines. The cell has the bits `all`, and starts at bit `first_bit` of the access.
    fn track_definedness(&mut self, effect: Effect, rank: usize, all: u64, first_bit: usize) -> Need {
        let own_bits = if self.last_definer.0 == rank { self.last_definer.1 } else { 0 };
        let own_part = |mask: Const| (mask.bits() >> first_bit) & all;
        // Packed arrays mask single elements into and out of a word whose other bits may be undefined.
        let (need, newly_defined) = match effect {
            Effect::Modify(Op::And, mask) => (Need::Met, !own_part(mask) & all),
            Effect::Modify(Op::Or, mask) => (Need::Met, own_part(mask)),
            Effect::Write(_) => {
                self.settled_bits = all;
                (Need::Met, all)
            }
            Effect::Modify(..) if self.settled_bits | own_bits != all => (Need::Unmet, 0),
            Effect::Replace => (Need::Met, 0),
            _ if self.defined_bits == all => (Need::Met, 0),
            Effect::AtomicRead if self.defined_bits != 0 => (Need::PartlyMet, 0),
            Effect::AtomicRead | Effect::Read | Effect::Modify(..) => (Need::Unmet, 0),
        };
        self.defined_bits |= newly_defined;
        self.last_definer = (rank, own_bits | newly_defined);
        need
    }

    /// Adds an access to the histories, and returns an earlier one that it races with, if any.
    fn track_races(&mut self, space: Space, now: Touch) -> Option<Touch> {
        let in_block = self.among_threads.add(now, |touch| touch.rank);
        let elsewhere = if space.is_argument() { self.among_blocks.add(now, |touch| touch.block) } else { None };
        in_block.or(elsewhere)
    }
}

pub struct Checker<'k> {
    kernel: &'k Kernel,
    blocks: [u32; 3],
    group: [u32; 3],
    /// The position in the dispatch of the block that is running.
    block: u32,
    pub findings: Vec<Finding>,
    /// The first read of a partly written element. It is a finding if the other bits turn out to matter.
    pub partial_read: Option<Finding>,
    pub reached: FxHashMap<StmtId, RangeInclusive<i32>>,
    pub margins: Option<Margins>,
    reported: FxHashSet<(StmtId, Fault)>,
    arguments: FxHashMap<(MemoryId, usize), Cell>,
    allocations: FxHashMap<(MemoryId, usize), Cell>,
    device_epoch: u64,
    shared_epoch: u64,
    lock_step_epoch: u64,
}

impl<'k> Checker<'k> {
    pub fn new(kernel: &'k Kernel, dispatch: &Dispatch) -> Checker<'k> {
        Checker {
            kernel,
            blocks: dispatch.blocks,
            group: kernel.grid.group_for(dispatch.threads),
            block: 0,
            findings: Vec::new(),
            partial_read: None,
            reached: FxHashMap::default(),
            margins: None,
            reported: FxHashSet::default(),
            arguments: FxHashMap::default(),
            allocations: FxHashMap::default(),
            device_epoch: 0,
            shared_epoch: 0,
            lock_step_epoch: 0,
        }
    }

    pub fn start_block(&mut self, block: [u32; 3]) {
        self.block = position(self.blocks, block);
        self.device_epoch += 1;
        self.allocations.clear();
    }

    pub fn barrier(&mut self, fence: Fence) {
        self.device_epoch += u64::from(fence.device);
        self.shared_epoch += u64::from(fence.shared);
    }

    /// One thread waits at `stmt`. The other has finished, or waits at `elsewhere`, which may be another iteration.
    pub fn divergence(&mut self, stmt: StmtId, rank: usize, other_rank: usize, elsewhere: Option<StmtId>) {
        let at = self.witness(stmt, rank);
        let other = self.witness(elsewhere.unwrap_or(stmt), other_rank);
        let deed = if elsewhere == Some(stmt) { "does so in another iteration" } else { "does not" };
        self.report(stmt, Fault::DivergentBarrier, at, Some(other), || {
            format!("divergent barrier: {} waits here, and {} {deed}", at.thread, other.thread)
        });
    }

    /// Lanes that move on in lock step see all that their row has done so far.
    pub fn lock_step(&mut self) {
        self.lock_step_epoch += 1;
    }

    pub fn empty_lane(&mut self, stmt: StmtId, lane: i128, rank: usize) {
        let at = self.witness(stmt, rank);
        self.report(stmt, Fault::OutOfBounds, at, None, || {
            format!("out of bounds: {} reads lane {lane} of its wave, which has no thread", at.thread)
        });
    }

    pub fn reach(&mut self, stmt: StmtId, index: i32) {
        let indices = self.reached.entry(stmt).or_insert(index..=index);
        *indices = index.min(*indices.start())..=index.max(*indices.end());
    }

    pub fn out_of_bounds(&mut self, stmt: StmtId, memory: &Memory, coordinates: &[i32], rank: usize) {
        if memory.speculated {
            return;
        }
        let at = self.witness(stmt, rank);
        self.report(stmt, Fault::OutOfBounds, at, None, || {
            format!("out of bounds: {} accesses `{}{coordinates:?}`", at.thread, memory.name)
        });
    }

    pub fn access(&mut self, access: &Access) {
        let Access { stmt, effect, rank, .. } = *access;
        let memory = &self.kernel[access.memory];
        let epoch = match memory.space {
            Space::Shared => self.shared_epoch,
            Space::Lanes => self.lock_step_epoch,
            _ => self.device_epoch,
        };
        let cells = if memory.space.is_argument() { &mut self.arguments } else { &mut self.allocations };
        let cell_bytes = match memory.words {
            Some(_) => 4,
            None if memory.mixed => 1,
            None => access.bytes.len(),
        };
        let all = u64::MAX >> (64 - 8 * cell_bytes);
        let (mut rival, mut need) = (None, Need::Met);
        for offset in access.bytes.clone().step_by(cell_bytes) {
            let cell = cells.entry((access.home, offset)).or_default();
            cell.enter(epoch);
            let first_bit = 8 * (offset - access.bytes.start);
            if !memory.space.is_argument() {
                need = need.max(cell.track_definedness(effect, rank, all, first_bit));
            }
            let kind = match effect {
                _ if memory.space == Space::Private => continue,
                Effect::Read => Kind::Read,
                Effect::AtomicRead => Kind::AtomicRead,
                Effect::Write(bits) => Kind::Write((bits >> first_bit) & all),
                Effect::Modify(..) | Effect::Replace => Kind::AtomicWrite,
            };
            let now = Touch { kind, stmt, block: self.block, rank: rank as u32 };
            rival = rival.or(cell.track_races(memory.space, now));
        }
        if need != Need::Met || rival.is_some() {
            self.report_access(access, need, rival);
        }
    }

    fn report_access(&mut self, access: &Access, need: Need, rival: Option<Touch>) {
        let (stmt, memory) = (access.stmt, &self.kernel[access.memory]);
        let at = self.witness(stmt, access.rank);
        let element = || match memory.space {
            Space::Private | Space::Lanes => format!("`{}`", memory.name),
            _ => format!("`{}[{}]`", memory.name, access.bytes.start / access.bytes.len()),
        };
        match need {
            Need::Unmet => self.report(stmt, Fault::Uninitialised, at, None, || {
                format!("uninitialised read: {} reads {} before anything has written it", at.thread, element())
            }),
            Need::PartlyMet if self.partial_read.is_none() => {
                let message = format!(
                    "uninitialised read: {} reads {}, and the result depends on bits that nothing has written",
                    at.thread,
                    element()
                );
                self.partial_read = Some(Finding { fault: Fault::Uninitialised, stmt, message, at, other: None });
            }
            _ => {}
        }
        if let Some(rival) = rival {
            let thread = Thread { block: point(self.blocks, rival.block), thread: point(self.group, rival.rank) };
            let other = Witness { thread, span: self.kernel.stmt_span(rival.stmt) };
            self.report(stmt, Fault::Race, at, Some(other), || {
                format!("data race on {} between {} and {}", element(), at.thread, other.thread)
            });
        }
    }

    fn witness(&self, stmt: StmtId, rank: usize) -> Witness {
        let thread = Thread { block: point(self.blocks, self.block), thread: point(self.group, rank as u32) };
        Witness { thread, span: self.kernel.stmt_span(stmt) }
    }

    fn report(
        &mut self,
        stmt: StmtId,
        fault: Fault,
        at: Witness,
        other: Option<Witness>,
        words: impl FnOnce() -> String,
    ) {
        if self.reported.insert((stmt, fault)) {
            self.findings.push(Finding { fault, stmt, message: words(), at, other });
        }
    }
}
