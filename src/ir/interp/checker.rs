//! Watching a run for behaviour that a GPU does not define.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Const, Fence, Memory, MemoryId, Op, Space, Span, StmtId};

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
    /// Storing what another thread has just stored is no race: Halide's overlapping tiles do so by design.
    Race,
    /// An allocation is read where nothing has written it.
    Uninitialised,
    /// An index is outside its memory, or a wave has no thread in the lane that is read.
    OutOfBounds,
    /// The threads of a block do not all reach the same barrier or wave operation.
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
    Write { changes: bool },
    Modify(Op, Const),
    Replace,
}

pub struct Access<'a> {
    pub stmt: StmtId,
    pub id: MemoryId,
    pub memory: &'a Memory,
    pub bytes: Range<usize>,
    pub effect: Effect,
    pub by: Witness,
}

/// Indices into a cell's history.
const READ: usize = 0;
const ATOMIC_READ: usize = 1;
const WRITE: usize = 2;
const ATOMIC_WRITE: usize = 3;

#[derive(Clone, Copy)]
struct Touch {
    by: Witness,
    /// How many barriers had fenced this kind of memory.
    epoch: u64,
}

impl Touch {
    fn is_before(self, later: Touch) -> bool {
        self.by.thread.block == later.by.thread.block && self.epoch < later.epoch
    }

    fn races_with(self, later: Touch) -> bool {
        self.by.thread != later.by.thread && !self.is_before(later)
    }
}

/// An element, or a byte of a mixed memory.
#[derive(Default)]
struct Cell {
    defined_bits: u64,
    /// For each kind of access, up to two by different threads that no barrier has settled.
    history: [[Option<Touch>; 2]; 4],
}

impl Cell {
    /// Notes the bits that an access defines, and says whether it needs any that are undefined. The cell has `bytes`
    /// bytes, and starts at bit `first_bit` of the access.
    fn track_definedness(&mut self, effect: Effect, bytes: usize, first_bit: usize) -> bool {
        let all = u64::MAX >> (64 - 8 * bytes);
        let own_part = |mask: Const| (mask.bits() >> first_bit) & all;
        // Packed arrays mask single elements into and out of a word whose other bits may be undefined.
        let (is_undefined, newly_defined) = match effect {
            Effect::Modify(Op::And, mask) => (false, !own_part(mask) & all),
            Effect::Modify(Op::Or, mask) => (false, own_part(mask)),
            Effect::AtomicRead => (self.defined_bits == 0, 0),
            Effect::Read | Effect::Modify(..) => (self.defined_bits != all, 0),
            Effect::Write { .. } => (false, all),
            Effect::Replace => (false, 0),
        };
        self.defined_bits |= newly_defined;
        is_undefined
    }

    /// Adds an access to the history, and returns an earlier one that it races with, if any.
    fn track_races(&mut self, effect: Effect, now: Touch) -> Option<Touch> {
        let (kind, conflicts): (usize, &[usize]) = match effect {
            Effect::Read => (READ, &[WRITE, ATOMIC_WRITE]),
            Effect::AtomicRead => (ATOMIC_READ, &[WRITE]),
            // Storing what another thread has just stored is no race, and takes that store's place.
            Effect::Write { changes: false } if self.rival(&[WRITE], now).is_some() => {
                self.history[WRITE] = [None; 2];
                (WRITE, &[ATOMIC_WRITE])
            }
            Effect::Write { .. } => (WRITE, &[WRITE, ATOMIC_WRITE, READ, ATOMIC_READ]),
            Effect::Modify(..) | Effect::Replace => (ATOMIC_WRITE, &[WRITE, READ]),
        };
        let rival = self.rival(conflicts, now);
        self.record(kind, now);
        rival
    }

    fn rival(&self, kinds: &[usize], now: Touch) -> Option<Touch> {
        kinds.iter().flat_map(|&kind| self.history[kind]).flatten().find(|earlier| earlier.races_with(now))
    }

    fn record(&mut self, kind: usize, now: Touch) {
        self.history[kind] = match self.history[kind][0] {
            Some(first) if first.races_with(now) => [Some(first), Some(now)],
            Some(first) if !first.is_before(now) => return,
            _ => [Some(now), None],
        };
    }
}

#[derive(Default)]
pub struct Checker {
    pub findings: Vec<Finding>,
    pub reached: FxHashMap<StmtId, RangeInclusive<i32>>,
    reported: FxHashSet<(StmtId, Fault)>,
    arguments: FxHashMap<(MemoryId, usize), Cell>,
    allocations: FxHashMap<(MemoryId, usize), Cell>,
    device_epoch: u64,
    shared_epoch: u64,
    lock_step_epoch: u64,
}

impl Checker {
    pub fn start_block(&mut self) {
        self.allocations.clear();
    }

    /// `astray` is a thread that has finished, or waits at another barrier.
    pub fn barrier(&mut self, stmt: StmtId, fence: Fence, at: Witness, astray: Option<Witness>) {
        self.device_epoch += u64::from(fence.device);
        self.shared_epoch += u64::from(fence.shared);
        if let Some(other) = astray {
            self.report(stmt, Fault::DivergentBarrier, at, astray, || {
                format!("divergent barrier: {} waits here, and {} does not", at.thread, other.thread)
            });
        }
    }

    /// Lanes that move on in lock step see all that their row has done so far.
    pub fn lock_step(&mut self) {
        self.lock_step_epoch += 1;
    }

    pub fn empty_lane(&mut self, stmt: StmtId, lane: i128, at: Witness) {
        self.report(stmt, Fault::OutOfBounds, at, None, || {
            format!("out of bounds: {} reads lane {lane} of its wave, which has no thread", at.thread)
        });
    }

    pub fn reach(&mut self, stmt: StmtId, index: i32) {
        let indices = self.reached.entry(stmt).or_insert(index..=index);
        *indices = index.min(*indices.start())..=index.max(*indices.end());
    }

    pub fn out_of_bounds(&mut self, stmt: StmtId, memory: &Memory, coordinates: &[i32], at: Witness) {
        if memory.speculated {
            return;
        }
        self.report(stmt, Fault::OutOfBounds, at, None, || {
            format!("out of bounds: {} accesses `{}{coordinates:?}`", at.thread, memory.name)
        });
    }

    pub fn access(&mut self, access: &Access) {
        let Access { memory, effect, by, .. } = *access;
        let epoch = match memory.space {
            Space::Shared => self.shared_epoch,
            Space::Lanes => self.lock_step_epoch,
            _ => self.device_epoch,
        };
        let now = Touch { by, epoch };
        let cells = if memory.space.is_argument() { &mut self.arguments } else { &mut self.allocations };
        let step = if memory.mixed { 1 } else { access.bytes.len() };
        let (mut rival, mut undefined) = (None, false);
        for offset in access.bytes.clone().step_by(step) {
            let cell = cells.entry((access.id, offset)).or_default();
            let bits_before = 8 * (offset - access.bytes.start);
            let reads_undefined = cell.track_definedness(effect, step, bits_before);
            undefined |= reads_undefined && !memory.space.is_argument();
            rival = rival.or(cell.track_races(effect, now));
        }
        let element = || match memory.space {
            Space::Private | Space::Lanes => format!("`{}`", memory.name),
            _ => format!("`{}[{}]`", memory.name, access.bytes.start / access.bytes.len()),
        };
        if undefined {
            self.report(access.stmt, Fault::Uninitialised, by, None, || {
                format!("uninitialised read: {} reads {} before anything has written it", by.thread, element())
            });
        }
        if let Some(Touch { by: other, .. }) = rival {
            self.report(access.stmt, Fault::Race, by, Some(other), || {
                format!("data race on {} between {} and {}", element(), by.thread, other.thread)
            });
        }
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
