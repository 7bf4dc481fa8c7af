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
mod grid;
mod history;
mod launch;
mod machine;
mod margins;
mod program;
mod storage;
mod waves;

pub use checker::{Fault, Finding, Thread, Witness};
pub use dispatch::{Buffer, Dispatch, Element};
pub use launch::check_launch;
pub use margins::{Margins, Seen};
pub use waves::WaveOrder;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use rustc_hash::FxBuildHasher;

use crate::{Kernel, MemoryId, Op, Result, Stmt, StmtId};
use checker::Checker;

const UNDEFINED_BYTE: u8 = 0xa5;
/// What else an allocation is filled with, to see whether its undefined bits matter.
const OTHER_UNDEFINED_BYTES: [u8; 3] = [0x00, 0xff, 0x5a];

/// Runs a valid kernel, leaving its results in the dispatch's buffers.
pub fn run(kernel: &Kernel, dispatch: &mut Dispatch) -> Result<()> {
    machine::execute(kernel, dispatch, UNDEFINED_BYTE, None).map(drop)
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
    watch(kernel, dispatch, &mut Checker::new(kernel, dispatch))
}

/// Like [`trace`], and also tells how near each decision came to going the other way.
pub fn trace_margins(kernel: &Kernel, dispatch: &mut Dispatch) -> Result<(Trace, Margins)> {
    let mut checker = Checker::new(kernel, dispatch);
    checker.margins = Some(Margins::new(kernel));
    let trace = watch(kernel, dispatch, &mut checker)?;
    Ok((trace, checker.margins.unwrap_or_else(|| Margins::new(kernel))))
}

fn watch<'k>(kernel: &'k Kernel, dispatch: &mut Dispatch, checker: &mut Checker<'k>) -> Result<Trace> {
    let inputs = may_write_part_of_an_element(kernel).then(|| dispatch.clone());
    let steps = machine::execute(kernel, dispatch, UNDEFINED_BYTE, Some(checker))?;
    let mut findings = std::mem::take(&mut checker.findings);
    if let (Some(partial_read), Some(inputs), []) = (checker.partial_read.take(), inputs, &findings[..]) {
        let changes_the_result = |byte: u8| {
            let mut rerun = inputs.clone();
            machine::execute(kernel, &mut rerun, byte, None).is_err() || rerun.buffers != dispatch.buffers
        };
        if OTHER_UNDEFINED_BYTES.into_iter().any(changes_the_result) {
            findings.push(partial_read);
        }
    }
    Ok(Trace { findings, reached: std::mem::take(&mut checker.reached), steps })
}

fn may_write_part_of_an_element(kernel: &Kernel) -> bool {
    kernel.stmts().any(|(_, stmt)| match stmt {
        Stmt::Atomic { place, op: Op::And | Op::Or, .. } => !kernel[place.memory].space.is_argument(),
        _ => false,
    })
}

/// Checks that a dispatch fits a kernel, and gives the number of elements that each allocation then has.
pub fn allocation_lengths(kernel: &Kernel, dispatch: &Dispatch) -> Result<BTreeMap<MemoryId, u32>> {
    machine::measure(kernel, dispatch)
}
