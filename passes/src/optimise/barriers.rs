use rustc_hash::FxHashMap;
use sylvite_ir::{Fence, Kernel, Region, Result, Rewriter, Space, Stmt, StmtId};

use crate::analysis::{AliasClass, Aliasing, IndexRange, accesses, index_ranges};
use crate::transform::StmtRewrite;
use crate::{Context, pass};

pass! {
    /// Removes the barriers and fences that protect nothing.
    ///
    /// Halide puts a barrier after every stage in a block. One is needed only if what comes before it and what comes after,
    /// up to the neighbouring barriers, touch overlapping ranges of a memory, and one of them writes.
    ///
    /// ```text
    /// tile[x] = a
    /// barrier(shared)
    /// tile[x + 64] = b    // x is below 64
    /// barrier(shared, device)
    /// out[x] = tile[127 - x]
    /// ```
    /// becomes
    /// ```text
    /// tile[x] = a
    /// tile[x + 64] = b
    /// barrier(shared)
    /// out[x] = tile[127 - x]
    /// ```
    pub struct Barriers = "barriers", run
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let barriers: Vec<(StmtId, Fence)> =
        kernel.stmts().filter_map(|(id, _)| Some((id, fence_of(kernel, id)?))).collect();
    if barriers.is_empty() {
        context.remarks().idle("the kernel has no barrier");
        return Ok(None);
    }
    let aliasing = Aliasing::of(kernel, context.options());
    let index_ranges = index_ranges(kernel, |memory| {
        aliasing.changes_at_barriers(memory)
            && aliasing.class_of(memory).is_one_memory()
            && kernel[memory].counts_elements()
    });
    let mut needed = NeededBarriers::default();
    for domain in [Domain::Shared, Domain::Device] {
        let search = Search { kernel, aliasing: &aliasing, index_ranges: &index_ranges, domain };
        search.find_needed(kernel.body(), &Footprint::default(), &mut needed);

        // Anything may run just before or after a nested region.
        let mut everything = Footprint::default();
        search.add_accesses(&mut everything, &kernel.body().stmts);
        for nested in kernel.regions().skip(1) {
            search.find_needed(nested, &everything, &mut needed);
        }
    }
    let remarks = context.remarks();
    for (id, fence) in &barriers {
        let span = kernel.stmt_span(*id);
        match needed.fences.get(id) {
            None => remarks.applied(span, "barrier removed: the accesses before and after it cannot conflict"),
            Some(kept) if kept != fence => {
                remarks.applied(span, "the barrier now fences only the memory that needs it")
            }
            Some(_) => remarks.missed(span, "barrier kept: accesses before and after it may touch one element"),
        }
    }
    if barriers.iter().all(|(id, fence)| needed.fences.get(id) == Some(fence)) {
        return Ok(None);
    }
    needed.apply(kernel).map(Some)
}

fn fence_of(kernel: &Kernel, id: StmtId) -> Option<Fence> {
    if let Stmt::Barrier(fence) = kernel[id] { Some(fence) } else { None }
}

/// The memories that one flag of a fence covers.
#[derive(Clone, Copy, PartialEq)]
enum Domain {
    Shared,
    Device,
}

impl Domain {
    fn of(space: Space) -> Option<Domain> {
        match space {
            Space::Private => None,
            Space::Shared => Some(Domain::Shared),
            _ => Some(Domain::Device),
        }
    }

    fn flag(self, fence: &mut Fence) -> &mut bool {
        match self {
            Domain::Shared => &mut fence.shared,
            Domain::Device => &mut fence.device,
        }
    }

    fn is_covered_by(self, mut fence: Fence) -> bool {
        *self.flag(&mut fence)
    }
}

/// What a stretch of code reads and writes.
#[derive(Clone, Default)]
struct Footprint {
    read: FxHashMap<AliasClass, IndexRange>,
    written: FxHashMap<AliasClass, IndexRange>,
}

impl Footprint {
    fn conflicts_with(&self, later: &Footprint) -> bool {
        let read_after_write = have_overlap(&self.written, &later.read);
        let write_after_read = have_overlap(&self.read, &later.written);
        let write_after_write = have_overlap(&self.written, &later.written);
        read_after_write || write_after_read || write_after_write
    }
}

fn have_overlap(a: &FxHashMap<AliasClass, IndexRange>, b: &FxHashMap<AliasClass, IndexRange>) -> bool {
    a.iter().any(|(class, range)| b.get(class).is_some_and(|&other| range.overlaps(other)))
}

/// The search for the barriers that one domain needs.
struct Search<'s> {
    kernel: &'s Kernel,
    aliasing: &'s Aliasing<'s>,
    index_ranges: &'s FxHashMap<StmtId, IndexRange>,
    domain: Domain,
}

impl Search<'_> {
    fn add_accesses(&self, footprint: &mut Footprint, stmts: &[StmtId]) {
        for access in accesses(self.kernel, stmts) {
            let memory = access.place.memory;
            if self.aliasing.changes_at_barriers(memory) && Domain::of(self.kernel[memory].space) == Some(self.domain) {
                let range = self.index_ranges.get(&access.stmt).copied().unwrap_or(IndexRange::ANY);
                let ranges = if access.writes { &mut footprint.written } else { &mut footprint.read };
                let so_far = ranges.entry(self.aliasing.class_of(memory)).or_insert(range);
                *so_far = so_far.hull(range);
            }
        }
    }

    /// Marks the needed ones among a region's own barriers. `outside` is what may run just before and after it.
    fn find_needed(&self, region: &Region, outside: &Footprint, needed: &mut NeededBarriers) {
        if region.stmts.iter().all(|&id| fence_of(self.kernel, id).is_none()) {
            return;
        }
        let mut following = self.footprints_after_barriers(region, outside);
        // All that has run since the last fence that stays.
        let mut unfenced = outside.clone();
        for &id in &region.stmts {
            let Some(fence) = fence_of(self.kernel, id) else {
                self.add_accesses(&mut unfenced, &[id]);
                continue;
            };
            if following.pop().is_some_and(|after| unfenced.conflicts_with(&after)) {
                let needed_fence = needed.fences.entry(id).or_default();
                if self.domain.is_covered_by(fence) {
                    *self.domain.flag(needed_fence) = true;
                    unfenced = Footprint::default();
                }
            }
        }
    }

    /// For each barrier of a region, last first, what runs from there to the next fence of this domain.
    fn footprints_after_barriers(&self, region: &Region, outside: &Footprint) -> Vec<Footprint> {
        let mut footprints = Vec::new();
        let mut after = outside.clone();
        for &id in region.stmts.iter().rev() {
            match fence_of(self.kernel, id) {
                Some(fence) if self.domain.is_covered_by(fence) => footprints.push(std::mem::take(&mut after)),
                Some(_) => footprints.push(after.clone()),
                None => self.add_accesses(&mut after, &[id]),
            }
        }
        footprints
    }
}

/// The barriers that stay, with their fences.
#[derive(Default)]
struct NeededBarriers {
    fences: FxHashMap<StmtId, Fence>,
}

impl StmtRewrite for NeededBarriers {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        if fence_of(rewriter.old, id).is_none() {
            self.copy(rewriter, id);
        } else if let Some(&fence) = self.fences.get(&id) {
            rewriter.new.barrier(fence);
        }
    }
}
