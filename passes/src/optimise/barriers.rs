use rustc_hash::FxHashMap;
use sylvite_ir::{Fence, Kernel, Region, Result, Rewrite, Rewriter, Space, Stmt, StmtId, ValueMap};

use crate::analysis::Facts;
use crate::analysis::addresses::{Storage, storage};
use crate::{Context, Options, pass};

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
    if !kernel.stmts().any(|(_, stmt)| matches!(stmt, Stmt::Barrier(_))) {
        return Ok(None);
    }
    let mut needs = Needs::default();
    let facts = Facts::of(kernel);
    for shared in [true, false] {
        let class = Class { kernel, facts: &facts, options: context.options(), shared };
        // Anything may run just before or after a nested region.
        let mut everything = Footprint::default();
        kernel.body().stmts.iter().for_each(|&id| class.add(&mut everything, id));
        class.find_needed(kernel.body(), &Footprint::default(), &mut needs);
        kernel.regions().skip(1).for_each(|it| class.find_needed(it, &everything, &mut needs));
    }
    let is_kept =
        |(id, stmt): (StmtId, &Stmt)| !matches!(stmt, Stmt::Barrier(fence) if needs.0.get(&id) != Some(fence));
    (!kernel.stmts().all(is_kept)).then(|| kernel.rewrite(&needs)).transpose()
}

/// The least and greatest index that is read, and that is written, in each storage.
#[derive(Clone, Default)]
struct Footprint(FxHashMap<(Storage, bool), (i128, i128)>);

impl Footprint {
    fn conflicts_with(&self, other: &Footprint) -> bool {
        self.0.iter().any(|(&(storage, writes), &(lowest, highest))| {
            let mut rivals = [true, !writes].into_iter().filter_map(|written| other.0.get(&(storage, written)));
            rivals.any(|&(low, high)| low <= highest && lowest <= high)
        })
    }
}

/// Shared memory, or device memory. A barrier fences each separately.
struct Class<'k> {
    kernel: &'k Kernel,
    facts: &'k ValueMap<Facts>,
    options: &'k Options,
    shared: bool,
}

impl Class<'_> {
    fn add(&self, footprint: &mut Footprint, id: StmtId) {
        let kernel = self.kernel;
        let nested = kernel[id].regions().into_iter().flat_map(|region| kernel.walk(region)).map(|(_, stmt)| stmt);
        for (stmt, place) in nested.chain([&kernel[id]]).filter_map(|stmt| Some((stmt, stmt.place()?))) {
            let memory = &kernel[place.memory];
            if memory.space != Space::Private && self.shared == (memory.space == Space::Shared) {
                let (storage, index) =
                    (storage(kernel, self.options.may_alias, place.memory), self.facts[place.index()]);
                let index = if memory.mixed || storage.is_none() { Facts::unknown(index.ty()) } else { index };
                let range = footprint.0.entry((storage, stmt.writes().is_some())).or_insert((i128::MAX, i128::MIN));
                *range = (range.0.min(index.lowest()), range.1.max(index.highest()));
            }
        }
    }

    fn is_fenced_by(&self, fence: Fence) -> bool {
        if self.shared { fence.shared } else { fence.device }
    }

    fn find_needed(&self, region: &Region, outside: &Footprint, needs: &mut Needs) {
        let fence_of = |id: StmtId| if let Stmt::Barrier(fence) = self.kernel[id] { Some(fence) } else { None };
        if !region.stmts.iter().any(|&id| fence_of(id).is_some()) {
            return;
        }
        let (mut after, mut afters) = (outside.clone(), Vec::new());
        for &id in region.stmts.iter().rev() {
            match fence_of(id) {
                Some(fence) if self.is_fenced_by(fence) => afters.push(std::mem::take(&mut after)),
                Some(_) => afters.push(after.clone()),
                None => self.add(&mut after, id),
            }
        }
        let mut before = outside.clone();
        for &id in &region.stmts {
            let Some(fence) = fence_of(id) else {
                self.add(&mut before, id);
                continue;
            };
            if afters.pop().is_some_and(|after| before.conflicts_with(&after)) {
                let needed = needs.0.entry(id).or_default();
                if self.is_fenced_by(fence) {
                    *(if self.shared { &mut needed.shared } else { &mut needed.device }) = true;
                    before = Footprint::default();
                }
            }
        }
    }
}

/// The barriers that stay, with their fences.
#[derive(Default)]
struct Needs(FxHashMap<StmtId, Fence>);

impl Rewrite for Needs {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        match rewriter.old[id] {
            Stmt::Barrier(_) => self.0.get(&id).into_iter().for_each(|&fence| rewriter.new.barrier(fence)),
            _ => rewriter.copy(id),
        }
    }
}
