//! The size and the compile time of one kernel.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use sylvite_ir::{Error, Kernel, Result};
use sylvite_passes::Context;

use super::bytecode;
use crate::Compiler;

/// The thread counts and the bytes of shared memory that FXC is given, where only a launch knows them.
const STAND_IN_SIZES: [u32; 4] = [8, 8, 1, 4096];

/// A kernel's operations and statements.
pub fn operations(kernel: &Kernel) -> usize {
    kernel.values().filter(|&value| kernel.op(value).is_some()).count() + kernel.stmts().count()
}

pub struct Measurement {
    pub lowered: Kernel,
    /// Of the passes and the printer.
    pub time: Duration,
    /// The names of the rules that fired.
    pub fired: BTreeSet<String>,
}

/// Compiles a kernel as a module of its own, `repeats` times, and keeps the shortest time.
pub fn compile(kernel: &Kernel, compiler: &Compiler, repeats: u32) -> Result<Measurement> {
    let pipeline = compiler.passes();
    let (mut time, mut fired) = (Duration::MAX, BTreeSet::new());
    kernel.verify()?;
    let lowered = pipeline.run(kernel.clone(), &mut Context::new(&compiler.options), |step| {
        fired.extend(step.counters.keys().filter_map(|counter| counter.strip_prefix("rule ")).map(String::from));
        Ok(())
    })?;
    for _ in 0..repeats {
        let started = Instant::now();
        compiler.compile(std::slice::from_ref(kernel))?;
        time = time.min(started.elapsed());
    }
    Ok(Measurement { lowered, time, fired })
}

/// FXC's count of instruction slots, which is the first word of its bytecode's chunk of statistics.
pub fn slots(lowered: &Kernel, compiler: &Compiler) -> Result<u32> {
    let module = compiler.print(std::slice::from_ref(lowered))?;
    let sizes = bytecode::SIZE_MACROS.into_iter().map(String::from).zip(STAND_IN_SIZES).collect::<Vec<_>>();
    let container = bytecode::compile(&module, &sizes)?.pop().flatten().unwrap_or_default();
    let word = |at: usize| Some(u32::from_le_bytes(*container.get(at..)?.first_chunk()?));
    // The header ends with a count of chunks and their offsets. A chunk starts with its name and its length.
    let mut chunks = (0..word(28).unwrap_or(0) as usize).map_while(|chunk| word(32 + 4 * chunk));
    let statistics = chunks.find(|&start| word(start as usize) == Some(u32::from_le_bytes(*b"STAT")));
    statistics.and_then(|start| word(start as usize + 8)).ok_or_else(|| Error::new("FXC's bytecode has no statistics"))
}
