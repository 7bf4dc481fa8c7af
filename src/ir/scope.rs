//! Where each value can be used.

use crate::{Kernel, Node, Region, StmtId, Value, ValueMap};

/// The stretch of a kernel in which a value is available: wherever all the variables that it depends on are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    start: u32,
    end: u32,
    loops: u32,
}

impl Scope {
    /// The scope of a constant.
    pub const EVERYWHERE: Scope = Scope { start: 0, end: u32::MAX, loops: 0 };

    /// How many loops a value with this scope cannot be hoisted out of.
    pub fn loop_depth(self) -> u32 {
        self.loops
    }

    /// Where both are available.
    pub fn intersect(self, other: Scope) -> Scope {
        Scope { start: self.start.max(other.start), end: self.end.min(other.end), loops: self.loops.max(other.loops) }
    }

    /// The least stretch that holds both.
    pub fn hull(self, other: Scope) -> Scope {
        Scope { start: self.start.min(other.start), end: self.end.max(other.end), loops: self.loops.min(other.loops) }
    }

    /// Whether this is available wherever `other` is.
    pub fn covers(self, other: Scope) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

impl Kernel {
    /// The scope of every value.
    pub fn scopes(&self) -> ValueMap<Scope> {
        Timeline::of(self).scopes
    }

    pub(crate) fn first_use_out_of_scope(&self) -> Option<StmtId> {
        let Timeline { scopes, uses, .. } = Timeline::of(self);
        uses.into_iter()
            .find(|&(value, time, _)| !(scopes[value].start..scopes[value].end).contains(&time))
            .map(|at| at.2)
    }
}

struct Timeline<'k> {
    kernel: &'k Kernel,
    now: u32,
    scopes: ValueMap<Scope>,
    uses: Vec<(Value, u32, StmtId)>,
}

impl Timeline<'_> {
    fn of(kernel: &Kernel) -> Timeline<'_> {
        let nowhere = Scope { start: 0, end: 0, loops: 0 };
        let mut timeline = Timeline { kernel, now: 0, scopes: kernel.value_map(nowhere), uses: Vec::new() };
        timeline.region(kernel.body(), None, 0);
        for value in kernel.values().filter(|&value| kernel[value] != Node::Var) {
            let operands = kernel[value].operands().iter().map(|&operand| timeline.scopes[operand]);
            timeline.scopes[value] = operands.fold(Scope::EVERYWHERE, Scope::intersect);
        }
        timeline
    }

    fn region(&mut self, region: &Region, owner: Option<StmtId>, loops: u32) {
        let kernel = self.kernel;
        self.now += 1;
        let mut defined: Vec<_> =
            owner.iter().flat_map(|&id| kernel[id].parameters()).map(|var| (var, self.now)).collect();
        for &id in &region.stmts {
            let stmt = &kernel[id];
            self.uses.extend(stmt.operands().iter().map(|&value| (value, self.now, id)));
            for inner in stmt.regions() {
                self.region(inner, Some(id), loops + u32::from(stmt.repeats()));
            }
            self.now += 1;
            defined.extend(stmt.results().iter().map(|&var| (var, self.now)));
        }
        if let Some(id) = owner {
            self.uses.extend(region.yields.iter().map(|&value| (value, self.now, id)));
        }
        self.now += 1;
        defined.into_iter().for_each(|(var, start)| self.scopes[var] = Scope { start, end: self.now, loops });
    }
}
