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
        for Use { value, time, stmt } in uses {
            if time < scopes[value].start || time >= scopes[value].end {
                return Some(stmt);
            }
        }
        None
    }
}

struct Use {
    value: Value,
    time: u32,
    stmt: StmtId,
}

/// A walk in program order, with a clock that ticks after each statement and at both ends of each region. A variable's
/// scope is then one interval of time: from its definition to the end of its region.
struct Timeline<'k> {
    kernel: &'k Kernel,
    now: u32,
    scopes: ValueMap<Scope>,
    uses: Vec<Use>,
}

impl Timeline<'_> {
    fn of(kernel: &Kernel) -> Timeline<'_> {
        let nowhere = Scope { start: 0, end: 0, loops: 0 };
        let mut timeline = Timeline { kernel, now: 0, scopes: kernel.value_map(nowhere), uses: Vec::new() };
        timeline.region(kernel.body(), None, 0);
        for value in kernel.values().filter(|&value| kernel[value] != Node::Var) {
            let mut scope = Scope::EVERYWHERE;
            for &operand in kernel[value].operands() {
                scope = scope.intersect(timeline.scopes[operand]);
            }
            timeline.scopes[value] = scope;
        }
        timeline
    }

    /// Walks a region that is inside `loops` loops. Only the kernel's body has no `owner`.
    fn region(&mut self, region: &Region, owner: Option<StmtId>, loops: u32) {
        let kernel = self.kernel;
        self.now += 1;
        // Each variable of this region, with the time of its definition.
        let mut defined = Vec::new();
        if let Some(owner) = owner {
            defined.extend(kernel[owner].parameters().into_iter().map(|parameter| (parameter, self.now)));
        }
        for &id in &region.stmts {
            let stmt = &kernel[id];
            self.note_uses(&stmt.operands(), id);
            for inner in stmt.regions() {
                self.region(inner, Some(id), loops + u32::from(stmt.repeats()));
            }
            self.now += 1;
            defined.extend(stmt.results().iter().map(|&result| (result, self.now)));
        }
        if let Some(owner) = owner {
            self.note_uses(&region.yields, owner);
        }
        self.now += 1;
        for (var, start) in defined {
            self.scopes[var] = Scope { start, end: self.now, loops };
        }
    }

    fn note_uses(&mut self, values: &[Value], stmt: StmtId) {
        let time = self.now;
        self.uses.extend(values.iter().map(|&value| Use { value, time, stmt }));
    }
}
