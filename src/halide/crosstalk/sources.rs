//! What each value is computed from.

use sylvite_ir::{Kernel, Node, Stmt, ValueMap};

#[derive(Clone, Copy, Default)]
pub struct Sources {
    /// Thread ids or loop variables, which can be listed.
    pub counters: bool,
    pub block_ids: bool,
    /// Loads.
    pub data: bool,
}

impl Sources {
    pub fn is_fixed_in_a_block(self) -> bool {
        !self.counters && !self.data
    }

    /// Whether a condition like this is one that some launch can meet, as a test against the edge of the image is.
    /// One that compares a counter with arguments alone may hide a bound that the host has worked out.
    pub fn is_up_to_the_launch(self) -> bool {
        !self.data && (self.block_ids || !self.counters)
    }
}

pub fn sources(kernel: &Kernel) -> ValueMap<Sources> {
    let mut is_loop_index = kernel.value_map(false);
    for (_, stmt) in kernel.stmts() {
        if let Stmt::For(for_loop) = stmt {
            is_loop_index[for_loop.index] = true;
        }
    }
    kernel.derive(|value, known: &ValueMap<Sources>| {
        let mut sources = Sources::default();
        match kernel[value] {
            Node::ThreadId(_) => sources.counters = true,
            Node::Var if is_loop_index[value] => sources.counters = true,
            Node::Var => sources.data = true,
            Node::BlockId(_) => sources.block_ids = true,
            _ => {}
        }
        for &operand in kernel[value].operands() {
            sources.counters |= known[operand].counters;
            sources.block_ids |= known[operand].block_ids;
            sources.data |= known[operand].data;
        }
        sources
    })
}
