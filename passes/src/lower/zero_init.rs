use std::collections::BTreeSet;

use sylvite_ir::{Axis, Fence, Kernel, MemoryId, Place, Region, Result, Rewriter, Scalar, Size, Space};

use crate::analysis::Effects;
use crate::{Context, options, pass};

pass! {
    /// Clears a shared allocation that can be read before anything has written it.
    ///
    /// FXC refuses such a read. The threads of the block share out the elements and then meet at a barrier, so no zero
    /// can land on a neighbour's real store. A load that follows any store to its allocation is taken for the consumer of
    /// an ordinary producer and left alone, unless `--zero-init always` is given. A private array that is read first is
    /// cleared too.
    ///
    /// ```text
    /// for t in threads.x(8)
    /// shared s: i32[16]
    /// out[t] = s[t]
    /// ```
    /// becomes
    /// ```text
    /// for step in range(0, 2) { s[step * 8 + t] = 0 }
    /// barrier(shared)
    /// out[t] = s[t]
    /// ```
    pub struct ZeroInit = "zero-init", run, introduces: [Division, Int8]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let cleared = allocations_to_clear(kernel, context.options().zero_init);
    if cleared.is_empty() {
        return Ok(None);
    }
    context.count("allocations cleared", cleared.len() as u64);
    let rewritten = kernel.rewrite_body(|rewriter| {
        for &id in &cleared {
            clear(rewriter, id);
        }
        if cleared.iter().any(|&id| kernel[id].space == Space::Shared) {
            rewriter.new.barrier(Fence { shared: true, device: false });
        }
        rewriter.inline(kernel.body());
    });
    rewritten.map(Some)
}

fn allocations_to_clear(kernel: &Kernel, policy: options::ZeroInit) -> Vec<MemoryId> {
    let mut unwritten = BTreeSet::new();
    for (id, memory) in kernel.memories() {
        if !memory.space.is_argument() && policy != options::ZeroInit::Never {
            unwritten.insert(id);
        }
    }
    let mut cleared = BTreeSet::new();
    if policy == options::ZeroInit::Always {
        cleared.extend(unwritten.iter().filter(|&&id| kernel[id].space == Space::Shared));
    }
    find_early_reads(kernel, kernel.body(), unwritten, &mut cleared);
    cleared.into_iter().collect()
}

/// Adds to `found` each allocation that a region may read before any store to it. None has come to those `unwritten`.
fn find_early_reads(
    kernel: &Kernel,
    region: &Region,
    mut unwritten: BTreeSet<MemoryId>,
    found: &mut BTreeSet<MemoryId>,
) {
    for &id in &region.stmts {
        if unwritten.is_empty() {
            return;
        }
        let effects = Effects::of_stmt(kernel, id);
        let read_early: BTreeSet<MemoryId> = effects.read().filter(|memory| unwritten.contains(memory)).collect();
        if kernel[id].place().is_some() {
            found.extend(read_early);
        } else {
            // One arm's stores do not precede the other's loads, so each starts from the same set.
            for inner in kernel[id].regions() {
                find_early_reads(kernel, inner, read_early.clone(), found);
            }
        }
        effects.written().for_each(|memory| _ = unwritten.remove(&memory));
    }
}

fn clear(rewriter: &Rewriter, id: MemoryId) {
    let (b, memory) = (rewriter.new, &rewriter.old[id]);
    b.set_span(memory.span);
    let zero = b.int(Scalar::I32, 0);
    let length = match memory.size {
        Size::Fixed(length) => zero.like(length),
        Size::Dynamic(length) => rewriter.value(length),
        _ => return,
    };
    // The threads that share the array, and this one's position among them.
    let (mut rank, mut threads) = (zero, zero.like(1));
    for axis in Axis::ALL {
        if memory.space == Space::Shared && b.thread_count(axis).as_int() != Some(1) {
            rank = b.thread_id(axis) * threads + rank;
            threads = threads * b.thread_count(axis);
        }
    }
    let step = b.var(Scalar::I32).named("step");
    let index = step * threads + rank;
    let store_zero = || b.store(Place::new(id, index), b.int(memory.element, 0));
    b.begin_region();
    if (length % threads).as_int() == Some(0) {
        store_zero();
    } else {
        b.when(index.lt(length), store_zero);
    }
    let body = b.end_region(&[]);
    b.repeat(step, zero, (length + threads - 1) / threads, &[], body);
}
