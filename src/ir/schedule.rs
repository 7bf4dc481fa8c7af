//! Finding a place for each pure value.
//!
//! A value goes as late as its uses allow, so that a branch pays only for what it needs, and then out of every loop
//! that it does not depend on.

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
    points: ValueMap<Option<usize>>,
    tree: Tree,
}

impl Schedule {
    /// Places the values of `kernel`.
    pub fn of(kernel: &Kernel) -> Schedule {
        let mut tree = Tree { levels: vec![Level::default()], points: vec![(0, Slot::Entry)], uses: Vec::new() };
        let mut earliest = kernel.value_map(0);
        tree.survey(kernel, kernel.body(), 0, &mut earliest);
        for value in kernel.values() {
            let operands = kernel[value].operands().iter().map(|&operand| earliest[operand]);
            earliest[value] = operands.max_by_key(|&level| tree.levels[level].depth).unwrap_or(earliest[value]);
        }

        let mut points = kernel.value_map(None);
        let need = |points: &mut ValueMap<Option<usize>>, value: Value, point: usize| {
            points[value] = Some(points[value].map_or(point, |other| tree.before_both(point, other)));
        };
        tree.uses.iter().for_each(|&(value, point)| need(&mut points, value, point));
        for (_, memory) in kernel.memories() {
            if let Size::Dynamic(size) = memory.size {
                need(&mut points, size, 0);
            }
        }
        let mut values: FxHashMap<Slot, Vec<Value>> = FxHashMap::default();
        for value in kernel.values().rev() {
            let (Node::Op(_, operands), Some(latest)) = (&kernel[value], points[value]) else { continue };
            let point = tree.out_of_loops(latest, earliest[value]);
            points[value] = Some(point);
            operands.iter().for_each(|&operand| need(&mut points, operand, point));
            values.entry(tree.points[point].1).or_default().push(value);
        }
        values.values_mut().for_each(|list| list.reverse());
        Schedule { values, points, tree }
    }

    /// The operations computed in a slot, each after its operands.
    pub fn at(&self, slot: Slot) -> &[Value] {
        self.values.get(&slot).map_or(&[], Vec::as_slice)
    }

    /// The slot of an operation.
    pub fn slot_of(&self, value: Value) -> Option<Slot> {
        self.points[value].map(|point| self.tree.points[point].1)
    }

    /// How many loops are around an operation.
    pub fn loop_depth(&self, value: Value) -> u32 {
        self.points[value].map_or(0, |point| self.tree.levels[self.tree.points[point].0].loops)
    }
}

/// A region, as a node of the tree.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The point before the statement that holds this region.
    outside: usize,
    depth: u32,
    loops: u32,
}

/// The regions, and the slots numbered in program order as points.
struct Tree {
    levels: Vec<Level>,
    points: Vec<(usize, Slot)>,
    uses: Vec<(Value, usize)>,
}

impl Tree {
    fn survey(&mut self, kernel: &Kernel, region: &Region, level: usize, defined_in: &mut ValueMap<usize>) {
        for &id in &region.stmts {
            let stmt = &kernel[id];
            let outside = self.add_point(level, Slot::Before(id), &stmt.operands());
            for (position, inner) in stmt.regions().into_iter().enumerate() {
                let Level { depth, loops, .. } = self.levels[level];
                let inner_level = self.levels.len();
                self.levels.push(Level { outside, depth: depth + 1, loops: loops + u32::from(stmt.repeats()) });
                stmt.parameters().iter().for_each(|&var| defined_in[var] = inner_level);
                self.survey(kernel, inner, inner_level, defined_in);
                self.add_point(inner_level, Slot::End(id, position), &inner.yields);
            }
            stmt.results().iter().for_each(|&var| defined_in[var] = level);
        }
    }

    fn add_point(&mut self, level: usize, slot: Slot, used: &[Value]) -> usize {
        let point = self.points.len();
        self.points.push((level, slot));
        self.uses.extend(used.iter().map(|&value| (value, point)));
        point
    }

    fn level_at(&self, point: usize) -> Level {
        self.levels[self.points[point].0]
    }

    /// The latest point that runs before both.
    fn before_both(&self, mut a: usize, mut b: usize) -> usize {
        while self.points[a].0 != self.points[b].0 {
            let deeper = if self.level_at(a).depth > self.level_at(b).depth { &mut a } else { &mut b };
            *deeper = self.level_at(*deeper).outside;
        }
        a.min(b)
    }

    /// The latest point before `point` that is in no more loops than the level `earliest`.
    fn out_of_loops(&self, mut point: usize, earliest: usize) -> usize {
        while self.level_at(point).loops > self.levels[earliest].loops {
            point = self.level_at(point).outside;
        }
        point
    }
}
