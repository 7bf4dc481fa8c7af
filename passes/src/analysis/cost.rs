//! A rough measure of a kernel's running time.

use sylvite_ir::{Kernel, Region, Schedule};

/// How many times a loop is taken to run, and the depth past which further loops add no weight.
const TRIPS: u64 = 8;
const DEEPEST: u32 = 8;

/// The operations and statements of a kernel, each counted eight times for each loop around it.
pub fn cost(kernel: &Kernel) -> u64 {
    let schedule = Schedule::of(kernel);
    let operations = kernel.values().filter(|&value| kernel.op(value).is_some());
    operations.map(|value| weight(schedule.loop_depth(value))).sum::<u64>() + of_stmts(kernel, kernel.body(), 0)
}

fn weight(loops: u32) -> u64 {
    TRIPS.pow(loops.min(DEEPEST))
}

fn of_stmts(kernel: &Kernel, region: &Region, loops: u32) -> u64 {
    let of_stmt = |stmt: &sylvite_ir::Stmt| {
        let inside = loops + u32::from(!stmt.parameters().is_empty());
        weight(loops) + stmt.regions().iter().map(|inner| of_stmts(kernel, inner, inside)).sum::<u64>()
    };
    region.stmts.iter().map(|&id| of_stmt(&kernel[id])).sum()
}
