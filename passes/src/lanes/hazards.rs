//! Finds the barriers that stand in for lock step, for the arrays that go to shared memory.
//!
//! Two accesses are a *hazard* if different lanes may make them to one element, and one of them writes. The walk keeps
//! the accesses since the last barrier, and puts a barrier before the outermost statement that has a hazard with them.

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, MemoryId, Region, Stmt, StmtId};

use super::homes::{Home, Homes};
use super::layout::{Interval, LaneArrays, Route};
use crate::analysis::{Access, accesses};

#[derive(Default)]
pub struct Barriers {
    pub before: FxHashSet<StmtId>,
    /// The loops whose bodies end with one, because of a hazard between an iteration and the next.
    pub ending_loop: FxHashSet<StmtId>,
}

pub fn find_barriers(kernel: &Kernel, arrays: &LaneArrays, homes: &Homes) -> Barriers {
    let mut finder = Finder { kernel, arrays, homes, barriers: Barriers::default() };
    finder.region(kernel.body(), &mut Footprint::default());
    finder.barriers
}

/// Which lane makes an access.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Accessor {
    /// The one whose stripe has the element.
    Owner,
    Lane(i64),
    AnyLane,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct AccessKind {
    memory: MemoryId,
    accessor: Accessor,
    writes: bool,
}

impl AccessKind {
    fn is_hazard_with(self, other: AccessKind) -> bool {
        let is_one_lane = self.accessor == other.accessor && self.accessor != Accessor::AnyLane;
        self.memory == other.memory && (self.writes || other.writes) && !is_one_lane
    }
}

/// The offsets that each kind of access has touched.
#[derive(Clone, Default)]
struct Footprint(FxHashMap<AccessKind, Interval>);

impl Footprint {
    fn add(&mut self, kind: AccessKind, offsets: Interval) {
        let hull = self.0.entry(kind).or_insert(offsets);
        *hull = (hull.0.min(offsets.0), hull.1.max(offsets.1));
    }

    fn add_all(&mut self, other: &Footprint) {
        for (&kind, &offsets) in &other.0 {
            self.add(kind, offsets);
        }
    }

    fn has_hazard_with(&self, other: &Footprint) -> bool {
        for (&kind, &(lowest, highest)) in &self.0 {
            for (&other_kind, &(other_lowest, other_highest)) in &other.0 {
                if kind.is_hazard_with(other_kind) && lowest <= other_highest && other_lowest <= highest {
                    return true;
                }
            }
        }
        false
    }
}

struct Finder<'a> {
    kernel: &'a Kernel,
    arrays: &'a LaneArrays,
    homes: &'a Homes,
    barriers: Barriers,
}

impl Finder<'_> {
    /// `unfenced` has the accesses since the last barrier, on entry and on return.
    fn region(&mut self, region: &Region, unfenced: &mut Footprint) {
        let kernel = self.kernel;
        for &id in &region.stmts {
            let footprint = self.footprint(id);
            if unfenced.has_hazard_with(&footprint) {
                self.barriers.before.insert(id);
                *unfenced = Footprint::default();
            }
            match &kernel[id] {
                Stmt::Barrier(fence) if fence.shared => *unfenced = Footprint::default(),
                stmt if stmt.place().is_some() => unfenced.add_all(&footprint),
                // In lock step, the lanes that take a branch's second arm follow those that take its first.
                stmt => {
                    for inner in stmt.regions() {
                        let mut unfenced_inside = unfenced.clone();
                        self.region(inner, &mut unfenced_inside);
                        if stmt.repeats() && unfenced_inside.has_hazard_with(&footprint) {
                            self.barriers.ending_loop.insert(id);
                        } else {
                            // The region may not run, so its barriers settle nothing that came before it.
                            unfenced.add_all(&unfenced_inside);
                        }
                    }
                }
            }
        }
    }

    /// The accesses of a statement and of all that is inside it.
    fn footprint(&self, id: StmtId) -> Footprint {
        let mut footprint = Footprint::default();
        for Access { stmt, place, writes, .. } in accesses(self.kernel, &[id]) {
            if self.homes.of(place.memory) != Some(Home::Shared) {
                continue;
            }
            let array = &self.arrays[&place.memory];
            let access = &array.accesses[&stmt];
            let route = array.striping.as_ref().map(|striping| &striping.routes[&stmt]);
            let accessor = match (route, access.lanes) {
                (Some(Route::Local { .. }), _) => Accessor::Owner,
                (_, (first, last)) if first == last => Accessor::Lane(first),
                _ => Accessor::AnyLane,
            };
            footprint.add(AccessKind { memory: place.memory, accessor, writes }, access.offsets);
        }
        footprint
    }
}
