use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Loop, MemoryId, Node, Region, Result, Rewriter, Size, Space, Stmt, StmtId, ValueMap};

use crate::analysis::{CodeSize, accesses};
use crate::transform::{StmtRewrite, counted_loops, trip_count};
use crate::{Context, Remarks, Tuning, pass};

pass! {
    /// Unrolls the short loops that keep a private array from becoming values, or that hide accesses from other passes.
    ///
    /// A loop of up to four trips is unrolled if it lies in another loop or touches shared memory. Its accesses then have
    /// fixed addresses, which later passes can keep in registers. Other loops stay, since unrolling them costs FXC time,
    /// and the driver does it anyway where it pays.
    ///
    /// ```text
    /// private row: i32[2]
    /// for i in range(0, 2) { row[i] = src[x + i] }
    /// ```
    /// becomes
    /// ```text
    /// row[0] = src[x]
    /// row[1] = src[x + 1]
    /// ```
    pub struct Unroll = "unroll", run
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let tuning = &context.options().tuning;
    let loops = counted_loops(kernel);
    if loops.is_empty() {
        context.remarks().idle("the kernel has no loop");
        return Ok(None);
    }
    let feeds_index = feeds_index_of_small_array(kernel, &loops, tuning.unroll_max_elements());
    let hiding_accesses = short_loops_with_accesses(kernel, &loops, tuning.unroll_short_trips());
    if hiding_accesses.is_empty() && !loops.iter().any(|(_, for_loop)| feeds_index[for_loop.index]) {
        context.remarks().idle("no short loop indexes a small private array, or hides accesses from other passes");
        return Ok(None);
    }
    let planner = Planner {
        kernel,
        feeds_index,
        hiding_accesses,
        sizes: CodeSize::on_target(kernel, context.options()),
        tuning,
        remarks: context.remarks(),
    };
    let mut unrolling = Unrolling::default();
    planner.choose(kernel.body(), &mut unrolling);
    if unrolling.trip_counts.is_empty() {
        context.remarks().idle("no loop that would gain by it is small enough");
        return Ok(None);
    }
    context.count("loops unrolled", unrolling.trip_counts.len() as u64);
    unrolling.apply(kernel).map(Some)
}

/// The innermost loops of few trips that access shared memory, or that access anything from inside another loop.
fn short_loops_with_accesses(kernel: &Kernel, loops: &[(StmtId, &Loop)], max_trips: u32) -> FxHashSet<StmtId> {
    let mut short = loops.to_vec();
    short.retain(|(_, for_loop)| trip_count(kernel, for_loop).is_some_and(|trips| trips <= max_trips));
    if short.is_empty() {
        return FxHashSet::default();
    }
    let scopes = kernel.scopes();
    short.retain(|(_, for_loop)| {
        let is_nested = scopes[for_loop.index].loop_depth() > 1;
        let is_straight = for_loop.body.stmts.iter().all(|&id| kernel[id].place().is_some());
        let mut spaces = accesses(kernel, &for_loop.body.stmts).map(|access| kernel[access.place.memory].space);
        is_straight && spaces.any(|space| space == Space::Shared || (space == Space::Buffer && is_nested))
    });
    short.into_iter().map(|(id, _)| id).collect()
}

/// The values that go into the indices of those small private arrays whose every index unrolling would make a constant.
fn feeds_index_of_small_array(kernel: &Kernel, loops: &[(StmtId, &Loop)], max_elements: u32) -> ValueMap<bool> {
    let mut becomes_constant = kernel.value_map(false);
    for (_, for_loop) in loops {
        becomes_constant[for_loop.index] = trip_count(kernel, for_loop).is_some();
    }
    for value in kernel.values() {
        match &kernel[value] {
            Node::Const(_) => becomes_constant[value] = true,
            Node::Op(_, operands) => {
                becomes_constant[value] = operands.iter().all(|&operand| becomes_constant[operand])
            }
            _ => {}
        }
    }

    let mut arrays: FxHashSet<MemoryId> = FxHashSet::default();
    for (id, memory) in kernel.memories() {
        if memory.space == Space::Private && matches!(memory.size, Size::Fixed(length) if length <= max_elements) {
            arrays.insert(id);
        }
    }
    let places: Vec<_> = accesses(kernel, &kernel.body().stmts).map(|access| access.place).collect();
    for place in places.iter().filter(|place| !becomes_constant[place.index()]) {
        arrays.remove(&place.memory);
    }

    let mut feeds_index = kernel.value_map(false);
    for place in places.iter().filter(|place| arrays.contains(&place.memory)) {
        feeds_index[place.index()] = true;
    }
    for value in kernel.values().rev() {
        for &operand in kernel[value].operands() {
            feeds_index[operand] |= feeds_index[value];
        }
    }
    feeds_index
}

struct Planner<'k> {
    kernel: &'k Kernel,
    feeds_index: ValueMap<bool>,
    hiding_accesses: FxHashSet<StmtId>,
    sizes: CodeSize,
    tuning: &'k Tuning,
    remarks: Remarks,
}

impl Planner<'_> {
    /// What a loop may unroll to, if there is a reason to unroll it.
    fn max_size(&self, id: StmtId, for_loop: &Loop) -> Option<u32> {
        if self.feeds_index[for_loop.index] {
            return Some(self.tuning.unroll_max_size());
        }
        self.hiding_accesses.contains(&id).then(|| self.tuning.unroll_short_size())
    }

    /// Chooses the loops of a region, inner ones first, and returns how many instructions unrolling them adds.
    fn choose(&self, region: &Region, unrolling: &mut Unrolling) -> u64 {
        let mut growth = 0;
        for &id in &region.stmts {
            let stmt = &self.kernel[id];
            let growth_inside: u64 = stmt.regions().iter().map(|inner| self.choose(inner, unrolling)).sum();
            growth += growth_inside;
            if let Stmt::For(for_loop) = stmt
                && let Some(max_size) = self.max_size(id, for_loop)
                && let Some(trips) = trip_count(self.kernel, for_loop)
            {
                let rolled_size = 1 + self.sizes.inside(id) + growth_inside;
                let unrolled_size = rolled_size.saturating_mul(trips.into());
                let span = self.kernel.stmt_span(id);
                if unrolled_size <= max_size.into() {
                    self.remarks.applied(span, format_args!("unrolled {trips} times"));
                    unrolling.trip_counts.insert(id, trips);
                    growth += unrolled_size.saturating_sub(rolled_size);
                } else {
                    let why = format_args!("it would have {unrolled_size} instructions, and the limit is {max_size}");
                    self.remarks.missed(span, format_args!("not unrolled: {why}"));
                }
            }
        }
        growth
    }
}

#[derive(Default)]
struct Unrolling {
    /// Of the loops to unroll.
    trip_counts: FxHashMap<StmtId, u32>,
}

impl StmtRewrite for Unrolling {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (Stmt::For(for_loop), Some(&trips)) = (&rewriter.old[id], self.trip_counts.get(&id)) else {
            return self.copy(rewriter, id);
        };
        let start = rewriter.value(for_loop.start);
        let mut carried = rewriter.values(&for_loop.initial);
        for trip in 0..trips {
            carried = self.iteration(rewriter, for_loop, start + trip, &carried);
        }
        rewriter.bind_all(&for_loop.results, &carried);
    }
}
