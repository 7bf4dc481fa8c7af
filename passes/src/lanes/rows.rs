//! The rows of a block: how many there can be, and which one a thread is in.

use sylvite_ir::{Axis, Builder, Expr, Kernel, Scalar};

use sylvite_ir::limits::MAX_THREADS;

fn fixed_count(kernel: &Kernel, axis: Axis) -> Option<u64> {
    kernel.grid.threads[axis as usize].fixed().map(u64::from)
}

/// The most threads that a block can have along these axes together.
pub fn most_threads(kernel: &Kernel, axes: &[Axis]) -> u64 {
    let mut count: u64 = 1;
    for &axis in axes {
        count = count.saturating_mul(fixed_count(kernel, axis).unwrap_or(MAX_THREADS.into()));
    }
    if axes.iter().all(|&axis| fixed_count(kernel, axis).is_some()) {
        return count;
    }
    // The launch chooses, within what the other axes leave of Direct3D's limit.
    let mut room = u64::from(MAX_THREADS);
    for other_axis in Axis::ALL.into_iter().filter(|axis| !axes.contains(axis)) {
        room /= fixed_count(kernel, other_axis).unwrap_or(1).max(1);
    }
    count.min(room.max(1))
}

pub fn most_rows(kernel: &Kernel) -> u64 {
    most_threads(kernel, &[Axis::Y, Axis::Z])
}

fn position(builder: &Builder, axis: Axis) -> Expr<'_> {
    let has_one_thread = builder.thread_count(axis).as_int() == Some(1);
    if has_one_thread { builder.int(Scalar::I32, 0) } else { builder.thread_id(axis) }
}

/// The position of this thread's row in its block.
pub fn row(builder: &Builder) -> Expr<'_> {
    (position(builder, Axis::Z) * builder.thread_count(Axis::Y) + position(builder, Axis::Y)).named("row")
}
