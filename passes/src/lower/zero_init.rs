use rustc_hash::FxHashSet;
use sylvite_ir::{Axis, Fence, Kernel, MemoryId, Place, Region, Result, Rewriter, Scalar, Size, Space};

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
    let mut read_first = FxHashSet::default();
    find_early_reads(kernel, kernel.body(), &mut Vec::new(), &mut read_first);
    let wanted = |id: &MemoryId| match (context.options().zero_init, kernel[*id].space) {
        (options::ZeroInit::Never, _) => false,
        (options::ZeroInit::Always, Space::Shared) => true,
        _ => read_first.contains(id),
    };
    let cleared: Vec<MemoryId> = kernel.memories().map(|(id, _)| id).filter(wanted).collect();
    if cleared.is_empty() {
        return Ok(None);
    }
    context.count("allocations cleared", cleared.len() as u64);
    let rewritten = kernel.rewrite_body(|rewriter| {
        cleared.iter().for_each(|&id| clear(rewriter, id));
        if cleared.iter().any(|&id| kernel[id].space == Space::Shared) {
            rewriter.new.barrier(Fence { shared: true, device: false });
        }
        rewriter.inline(kernel.body());
    });
    rewritten.map(Some)
}

/// `written` lists the allocations that some store may have reached by now.
fn find_early_reads(kernel: &Kernel, region: &Region, written: &mut Vec<MemoryId>, found: &mut FxHashSet<MemoryId>) {
    for &id in &region.stmts {
        let stmt = &kernel[id];
        let unwritten = |memory: &MemoryId| !kernel[*memory].space.is_argument() && !written.contains(memory);
        found.extend(stmt.reads().filter(unwritten));
        written.extend(stmt.writes().filter(unwritten));
        // One arm's stores do not precede the other's loads.
        let (before, mut in_arms) = (written.len(), Vec::new());
        for inner in stmt.regions() {
            find_early_reads(kernel, inner, written, found);
            in_arms.extend(written.drain(before..));
        }
        written.extend(in_arms);
    }
}

fn clear(rewriter: &Rewriter, id: MemoryId) {
    let (b, memory) = (rewriter.new, &rewriter.old[id]);
    b.set_span(memory.span);
    let int = |number: u32| b.int(Scalar::I32, number);
    let length = match memory.size {
        Size::Fixed(length) => int(length),
        Size::Dynamic(length) => rewriter.value(length),
        _ => return,
    };
    let (mut rank, mut threads) = (int(0), int(1));
    for axis in Axis::ALL {
        if memory.space == Space::Shared && b.thread_count(axis).as_int() != Some(1) {
            (rank, threads) = (b.thread_id(axis) * threads + rank, threads * b.thread_count(axis));
        }
    }
    let step = b.var(Scalar::I32).named("step");
    let index = step * threads + rank;
    let store = || b.store(Place::new(id, index), b.int(memory.element, 0));
    b.begin_region();
    if (length % threads).as_int() == Some(0) {
        store()
    } else {
        b.when(index.lt(length), store)
    }
    let body = b.end_region(&[]);
    b.repeat(step, int(0), (length + threads - 1) / threads, &[], body);
}
