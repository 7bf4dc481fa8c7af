//! Finding a place for each pure value.
//!
//! A value goes as late as its uses allow, so that a branch pays only for what it needs, and then out of every loop
//! that it does not depend on. This is Click's global code motion, on a tree of regions:
//!
//! 1. Operands first, find the outermost region in which each value is available.
//! 2. Users first, find the latest point that comes before all of a value's uses.
//! 3. Move out from that point until it is in no more loops than the region of step 1.

use rustc_hash::FxHashMap;

use crate::{Kernel, Node, Region, Size, StmtId, Value, ValueMap};

/// A gap between statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Slot {
    /// Before everything. The sizes of allocations are computed here.
    Entry,
    /// Just before a statement.
    Before(StmtId),
    /// At the end of a statement's first or second region, before it yields.
    End(StmtId, usize),
}

/// Where each operation of a valid kernel is computed.
pub struct Schedule {
    values: FxHashMap<Slot, Vec<Value>>,
    points: ValueMap<Option<PointId>>,
    tree: Tree,
}

impl Schedule {
    /// Places the values of `kernel`.
    pub fn of(kernel: &Kernel) -> Schedule {
        let (tree, mut available_in) = Tree::of(kernel);
        for value in kernel.values() {
            for &operand in kernel[value].operands() {
                if tree.regions[available_in[operand]].depth >= tree.regions[available_in[value]].depth {
                    available_in[value] = available_in[operand];
                }
            }
        }

        let mut schedule = Schedule { values: FxHashMap::default(), points: kernel.value_map(None), tree };
        for (value, point) in std::mem::take(&mut schedule.tree.uses) {
            schedule.need(value, point);
        }
        for (_, memory) in kernel.memories() {
            if let Size::Dynamic(size) = memory.size {
                schedule.need(size, ENTRY);
            }
        }
        for value in kernel.values().rev() {
            let (Node::Op(_, operands), Some(latest)) = (&kernel[value], schedule.points[value]) else { continue };
            let point = schedule.tree.out_of_loops(latest, available_in[value]);
            schedule.points[value] = Some(point);
            schedule.values.entry(schedule.tree.points[point].slot).or_default().push(value);
            for &operand in operands {
                schedule.need(operand, point);
            }
        }
        // They were placed users first.
        for values in schedule.values.values_mut() {
            values.reverse();
        }
        schedule
    }

    /// Records that a value must have been computed by a point.
    fn need(&mut self, value: Value, point: PointId) {
        self.points[value] = Some(match self.points[value] {
            Some(other) => self.tree.before_both(point, other),
            None => point,
        });
    }

    /// The operations computed in a slot, each after its operands.
    pub fn at(&self, slot: Slot) -> &[Value] {
        self.values.get(&slot).map_or(&[], Vec::as_slice)
    }

    /// The slot of an operation.
    pub fn slot_of(&self, value: Value) -> Option<Slot> {
        self.points[value].map(|point| self.tree.points[point].slot)
    }

    /// How many loops are around an operation.
    pub fn loop_depth(&self, value: Value) -> u32 {
        self.points[value].map_or(0, |point| self.tree.region_at(point).loops)
    }
}

/// A position in [`Tree::points`]. A smaller one comes earlier in the program.
type PointId = usize;
/// A position in [`Tree::regions`].
type RegionId = usize;

const ENTRY: PointId = 0;
const BODY: RegionId = 0;

/// A slot, and the region that it is in.
struct Point {
    slot: Slot,
    region: RegionId,
}

#[derive(Clone, Copy)]
struct RegionNode {
    /// The point before the statement that holds this region.
    outside: PointId,
    /// How many regions are around it.
    depth: u32,
    /// How many loops it is in.
    loops: u32,
}

struct Tree {
    regions: Vec<RegionNode>,
    points: Vec<Point>,
    /// Where statements and yields need each value.
    uses: Vec<(Value, PointId)>,
}

impl Tree {
    /// The tree of a kernel's regions, and the region that defines each variable.
    fn of(kernel: &Kernel) -> (Tree, ValueMap<RegionId>) {
        let body = RegionNode { outside: ENTRY, depth: 0, loops: 0 };
        let entry = Point { slot: Slot::Entry, region: BODY };
        let mut tree = Tree { regions: vec![body], points: vec![entry], uses: Vec::new() };
        let mut defined_in = kernel.value_map(BODY);
        tree.survey(kernel, kernel.body(), BODY, &mut defined_in);
        (tree, defined_in)
    }

    fn survey(&mut self, kernel: &Kernel, region: &Region, region_id: RegionId, defined_in: &mut ValueMap<RegionId>) {
        let RegionNode { depth, loops, .. } = self.regions[region_id];
        for &id in &region.stmts {
            let stmt = &kernel[id];
            let outside = self.add_point(region_id, Slot::Before(id), &stmt.operands());
            for (position, inner) in stmt.regions().into_iter().enumerate() {
                let inner_id = self.regions.len();
                self.regions.push(RegionNode { outside, depth: depth + 1, loops: loops + u32::from(stmt.repeats()) });
                for parameter in stmt.parameters() {
                    defined_in[parameter] = inner_id;
                }
                self.survey(kernel, inner, inner_id, defined_in);
                self.add_point(inner_id, Slot::End(id, position), &inner.yields);
            }
            for &result in stmt.results() {
                defined_in[result] = region_id;
            }
        }
    }

    fn add_point(&mut self, region: RegionId, slot: Slot, used: &[Value]) -> PointId {
        let point = self.points.len();
        self.points.push(Point { slot, region });
        self.uses.extend(used.iter().map(|&value| (value, point)));
        point
    }

    fn region_at(&self, point: PointId) -> RegionNode {
        self.regions[self.points[point].region]
    }

    /// The latest point that runs before both.
    fn before_both(&self, mut a: PointId, mut b: PointId) -> PointId {
        while self.points[a].region != self.points[b].region {
            if self.region_at(a).depth > self.region_at(b).depth {
                a = self.region_at(a).outside;
            } else {
                b = self.region_at(b).outside;
            }
        }
        a.min(b)
    }

    /// The latest point, at or before `point`, that is in no more loops than a region is.
    fn out_of_loops(&self, mut point: PointId, region: RegionId) -> PointId {
        while self.region_at(point).loops > self.regions[region].loops {
            point = self.region_at(point).outside;
        }
        point
    }
}
