//! Choosing the operations that are written where they are used. Every other one gets a variable.

use sylvite_ir::{Kernel, Op, Schedule, Slot, Stmt, ValueMap, WordView};

use super::expr::is_precise;

/// Inlining stops at this depth, to keep lines readable.
const MAX_DEPTH: u8 = 5;

/// An operation is inlined if it is used once, in the slot where it is computed.
pub fn choose(kernel: &Kernel, schedule: &Schedule) -> ValueMap<bool> {
    let use_counts = kernel.use_counts();
    let user_slots = user_slots(kernel, schedule, &use_counts);
    let (mut inlined, mut depths) = (kernel.value_map(false), kernel.value_map(0));
    for value in kernel.values() {
        let Some((op, operands)) = kernel.op(value) else { continue };
        let depth = 1 + operands.iter().map(|&operand| depths[operand]).max().unwrap_or(0);
        let is_used_in_place = use_counts[value] == 1 && user_slots[value] == schedule.slot_of(value);
        // The offsets of a wide load and the lanes of its result are only ever parts of other text.
        inlined[value] = !op.is_lanewise() || (is_used_in_place && depth <= MAX_DEPTH && !needs_variable(op));
        if inlined[value] {
            depths[value] = depth;
        }
    }
    inlined
}

fn needs_variable(op: Op) -> bool {
    is_precise(op) || matches!(op, Op::LowWord | Op::HighWord)
}

/// The slot of a user of each value, or `None` if the user's text would compute the value more than once.
fn user_slots(kernel: &Kernel, schedule: &Schedule, use_counts: &ValueMap<u32>) -> ValueMap<Option<Slot>> {
    let mut slots = kernel.value_map(None);
    for user in kernel.values() {
        let is_repeated = kernel.ty(user).is_vector() && use_counts[user] > 1;
        for &operand in kernel[user].operands() {
            slots[operand] = schedule.slot_of(user).filter(|_| !is_repeated);
        }
    }
    for (id, stmt) in kernel.stmts() {
        for operand in stmt.operands() {
            slots[operand] = Some(Slot::Before(id));
        }
        for (position, region) in stmt.regions().into_iter().enumerate() {
            for &value in &region.yields {
                slots[value] = Some(Slot::End(id, position));
            }
        }
        match stmt {
            // The bound is tested in each iteration.
            Stmt::For(for_loop) => slots[for_loop.end] = None,
            // The offset gives both the row and the column.
            Stmt::Load { place, .. } if kernel[place.memory].words == Some(WordView::Constant) => {
                slots[place.index()] = None;
            }
            _ => {}
        }
    }
    slots
}
