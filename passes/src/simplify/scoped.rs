//! What the branches and loops around a value say of it.
//!
//! A merge of classes holds everywhere, so such facts must stay out of the e-graph. But a value whose every use is
//! inside a region can simply enter the graph as whatever it equals there.

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Op, Region, Stmt, StmtId, Value};

use crate::analysis::{FactsAt, FactsInScope};

/// What a value is wherever it is used.
#[derive(Clone, Copy)]
pub enum Known {
    Truth(bool),
    Operand(Value),
}

/// The comparisons, minima, maxima and remainders that the conditions around all their uses settle.
pub fn settled_values(kernel: &Kernel, facts: &FactsInScope) -> FxHashMap<Value, Known> {
    let mut settled = FxHashMap::default();
    let mut places = Places { kernel, regions: Vec::new(), of_value: vec![None; kernel.values().len()] };
    places.survey(kernel.body(), 0, 0, false);
    if !places.regions.iter().any(|region| region.has_facts) {
        return settled;
    }

    let mut asked = Vec::new();
    for value in kernel.values().rev() {
        let (Some(region), Some((op, operands))) = (places.of_value[value.index()], kernel.op(value)) else { continue };
        operands.iter().for_each(|&operand| places.note_use(operand, region));
        let is_order = matches!(op, Op::Lt | Op::Le | Op::Eq | Op::Ne | Op::Min | Op::Max | Op::Mod | Op::Rem);
        if is_order && places.regions[region].has_facts && kernel.ty(operands[0]).scalar.is_int() {
            asked.push((region, value));
        }
    }
    asked.sort_by_key(|&(region, _)| region);
    for in_region in asked.chunk_by(|a, b| a.0 == b.0) {
        let Some(stmt) = places.regions[in_region[0].0].first_stmt else { continue };
        let mut here = facts.at(stmt);
        settled.extend(in_region.iter().filter_map(|&(_, value)| Some((value, settle(kernel, &mut here, value)?))));
    }
    settled
}

fn settle(kernel: &Kernel, here: &mut FactsAt, value: Value) -> Option<Known> {
    let (op, &[a, b]) = kernel.op(value)? else { return None };
    match op {
        Op::Min | Op::Max if here.is_at_most(a, b) => Some(Known::Operand(if op == Op::Min { a } else { b })),
        Op::Min | Op::Max if here.is_at_most(b, a) => Some(Known::Operand(if op == Op::Min { b } else { a })),
        Op::Min | Op::Max => None,
        Op::Mod | Op::Rem => (here.facts(a).lowest() >= 0 && here.is_less(a, b)).then_some(Known::Operand(a)),
        _ => here.decide(value).map(Known::Truth),
    }
}

struct RegionInfo {
    parent: usize,
    depth: u32,
    first_stmt: Option<StmtId>,
    /// Whether it is in a branch, or in a loop whose bounds say more than an interval does.
    has_facts: bool,
}

/// The tree of regions, and the innermost one that holds all the uses of each value.
struct Places<'k> {
    kernel: &'k Kernel,
    regions: Vec<RegionInfo>,
    of_value: Vec<Option<usize>>,
}

impl Places<'_> {
    fn survey(&mut self, region: &Region, parent: usize, depth: u32, has_facts: bool) {
        let (kernel, own) = (self.kernel, self.regions.len());
        self.regions.push(RegionInfo { parent, depth, first_stmt: region.stmts.first().copied(), has_facts });
        if depth == 0 {
            for (_, memory) in kernel.memories() {
                if let sylvite_ir::Size::Dynamic(size) = memory.size {
                    self.note_use(size, own);
                }
            }
        }
        region.yields.iter().for_each(|&value| self.note_use(value, own));
        for stmt in region.stmts.iter().map(|&id| &kernel[id]) {
            stmt.operands().into_iter().for_each(|value| self.note_use(value, own));
            let adds_facts = match stmt {
                Stmt::If { .. } => true,
                Stmt::For(each) => kernel.constant(each.start).is_none() || kernel.constant(each.end).is_none(),
                _ => false,
            };
            stmt.regions().into_iter().for_each(|inner| self.survey(inner, own, depth + 1, has_facts || adds_facts));
        }
    }

    fn note_use(&mut self, value: Value, mut region: usize) {
        let mut other = self.of_value[value.index()].unwrap_or(region);
        while region != other {
            let deeper = if self.regions[region].depth > self.regions[other].depth { &mut region } else { &mut other };
            *deeper = self.regions[*deeper].parent;
        }
        self.of_value[value.index()] = Some(region);
    }
}
