//! Which values are the same for every thread of a block.

use rustc_hash::FxHashSet;
use sylvite_ir::{Kernel, MemoryId, Node, Stmt, Value, ValueMap};

/// For each value, whether all the threads of a block that compute it get the same. A load does if its index does and
/// the kernel never writes that memory.
pub fn block_uniform(kernel: &Kernel) -> ValueMap<bool> {
    let written = kernel.written_memories();
    let mut users: ValueMap<Vec<Value>> = kernel.value_map(Vec::new());
    let mut varying: Vec<Value> = kernel.values().filter(|&value| matches!(kernel[value], Node::ThreadId(_))).collect();
    for value in kernel.values() {
        kernel[value].operands().iter().for_each(|&operand| users[operand].push(value));
    }
    for (_, stmt) in kernel.stmts() {
        let defined = || stmt.parameters().into_iter().chain(stmt.results().iter().copied());
        if stmt.reads().is_some_and(|memory| written.contains(&memory) || !kernel[memory].space.is_argument()) {
            varying.extend(defined());
        }
        let Stmt::For(each) = stmt else {
            stmt.operands().iter().for_each(|&operand| users[operand].extend(defined()));
            let yields = stmt.regions().into_iter().flat_map(|region| region.yields.iter().zip(stmt.results()));
            yields.for_each(|(&from, &result)| users[from].push(result));
            continue;
        };
        [each.start, each.end].iter().for_each(|&bound| users[bound].extend(defined()));
        for (position, &var) in each.carried.iter().enumerate() {
            users[each.initial[position]].push(var);
            users[each.body.yields[position]].push(var);
            users[var].push(each.results[position]);
        }
    }
    let mut uniform = kernel.value_map(true);
    while let Some(value) = varying.pop() {
        if std::mem::replace(&mut uniform[value], false) {
            varying.append(&mut users[value]);
        }
    }
    uniform
}

/// The memories that the kernel writes, or that the threads of a block may read at different places.
pub fn varying_memories(kernel: &Kernel) -> FxHashSet<MemoryId> {
    let uniform = block_uniform(kernel);
    let varies = |stmt: &Stmt| stmt.writes().is_some() || stmt.operands().iter().any(|&operand| !uniform[operand]);
    kernel.stmts().filter(|(_, stmt)| varies(stmt)).filter_map(|(_, stmt)| Some(stmt.place()?.memory)).collect()
}
