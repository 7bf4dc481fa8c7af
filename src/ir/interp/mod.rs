//! The reference interpreter: runs a whole dispatch, barriers included, at any stage of lowering.
//!
//! Blocks run one after another. Within a block each thread runs to its next barrier before the next thread starts.
//! That is one legal order of many; [`check`] reports whatever would make another order give a different result.
//!
//! In a kernel with `lanes` arrays, threads also pause before each access to one and at the end of each iteration.
//! Those that are earliest in the program go on first, which keeps them in lock step.
//!
//! Out of bounds, loads give zero and stores vanish. Allocations start as a fixed pattern that is not zero.

mod checker;
mod dispatch;
mod launch;
mod machine;
mod program;
mod storage;
mod waves;

pub use checker::{Fault, Finding, Thread, Witness};
pub use dispatch::{Buffer, Dispatch, Element};
pub use launch::check_launch;
pub use waves::WaveOrder;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use rustc_hash::FxBuildHasher;

use crate::{Kernel, MemoryId, Result, StmtId};

/// Runs a valid kernel, leaving its results in the dispatch's buffers.
pub fn run(kernel: &Kernel, dispatch: &mut Dispatch) -> Result<()> {
    machine::execute(kernel, dispatch, None).map(drop)
}

/// Like [`run`], and also finds data races, reads of uninitialised memory, accesses out of bounds and divergent
/// barriers. Each statement is reported once for each kind of fault.
pub fn check(kernel: &Kernel, dispatch: &mut Dispatch) -> Result<Vec<Finding>> {
    trace(kernel, dispatch).map(|trace| trace.findings)
}

/// What a checked run met.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// The undefined behaviour, as [`check`] gives it.
    pub findings: Vec<Finding>,
    /// The accesses that some thread made, in bounds or out, each with the range of its first coordinate.
    pub reached: HashMap<StmtId, RangeInclusive<i32>, FxBuildHasher>,
    /// How many instructions ran.
    pub steps: u64,
}

/// Like [`check`], and also tells how much of the kernel the dispatch exercised.
pub fn trace(kernel: &Kernel, dispatch: &mut Dispatch) -> Result<Trace> {
    let mut checker = checker::Checker::default();
    let steps = machine::execute(kernel, dispatch, Some(&mut checker))?;
    Ok(Trace { findings: checker.findings, reached: checker.reached, steps })
}

/// Checks that a dispatch fits a kernel, and gives the number of elements that each allocation then has.
pub fn allocation_lengths(kernel: &Kernel, dispatch: &Dispatch) -> Result<BTreeMap<MemoryId, u32>> {
    machine::measure(kernel, dispatch)
}
