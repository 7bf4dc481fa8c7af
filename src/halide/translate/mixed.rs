//! Recovers the types of loads from merged allocations.
//!
//! For CUDA, OpenCL and Metal, Halide merges Funcs of different types into one allocation, and then prints the loads
//! with no type. A load reads what some earlier store wrote, and that store's type is evident. So this narrows down
//! the stores by the Funcs being consumed and by the ranges of the indices, and gives up unless one type is left.

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Builder, Expr, MemoryId, Node, Op, Place, Scalar, Value};

use super::expr::Hint;
use crate::halide::syntax::recurse;

/// The least and the greatest value of an index.
type Range = (i64, i64);

const ANYTHING: Range = (i32::MIN as i64, i32::MAX as i64);

#[derive(Default)]
pub(super) struct StoredTypes<'a> {
    /// The `produce` (true) and `consume` (false) blocks around this point.
    pub stages: Vec<(&'a str, bool)>,
    /// The start and the end of each serial loop, by its variable.
    pub loops: FxHashMap<Value, (Expr<'a>, Expr<'a>)>,
    /// Where each Func, if known, has stored each type.
    stores: FxHashMap<MemoryId, FxHashMap<(Option<&'a str>, Scalar), Range>>,
    /// The Funcs whose stores have been told apart. Those of `compute_with` are not: they share one `produce`.
    producers: FxHashSet<&'a str>,
    ranges: FxHashMap<Value, Range>,
}

impl<'a> StoredTypes<'a> {
    /// Notes any store. `merged` is its place, if that is in a merged allocation.
    pub fn note_store(&mut self, b: &'a Builder, merged: Option<&Place>, element: Scalar) {
        let func = self.stages.iter().rev().find(|(_, produces)| *produces).map(|&(func, _)| func);
        self.producers.extend(func);
        if let Some(place) = merged {
            let new = self.range(b.expr(place.index()));
            let range = self.stores.entry(place.memory).or_default().entry((func, element)).or_insert(new);
            *range = (range.0.min(new.0), range.1.max(new.1));
        }
    }

    /// The type of a load, if only one is possible.
    pub fn type_at(&mut self, b: &'a Builder, place: &Place, hint: Hint) -> Option<Scalar> {
        let declared = b.kernel()[place.memory].element;
        let (low, high) = self.range(b.expr(place.index()));
        let Some(stores) = self.stores.get(&place.memory) else { return hint.or(Some(declared)) };
        if !b.kernel()[place.memory].mixed {
            return Some(declared);
        }
        let consumed = self.stages.iter().filter(|(_, produces)| !produces);
        let trust_stages =
            consumed.clone().count() > 0 && consumed.clone().all(|(func, _)| self.producers.contains(func));
        let is_in_use = |func: &str| self.stages.iter().any(|&(open, _)| open == func);
        let mut possible = (stores.iter())
            .filter(|((func, _), range)| {
                (!trust_stages || func.is_none_or(is_in_use)) && range.0 <= high && low <= range.1
            })
            .map(|(&(_, element), _)| element);
        possible.next().filter(|&first| possible.all(|other| other == first)).or(hint)
    }

    /// Bounds that hold for every lane of an `i32` value.
    fn range(&mut self, value: Expr<'a>) -> Range {
        if let Some(&known) = self.ranges.get(&value.value()) {
            return known;
        }
        let fits = |range: &Range| ANYTHING.0 <= range.0 && range.0 <= range.1 && range.1 <= ANYTHING.1;
        let range = recurse(|| self.derive_range(value)).filter(fits).unwrap_or(ANYTHING);
        self.ranges.insert(value.value(), range);
        range
    }

    fn derive_range(&mut self, value: Expr<'a>) -> Option<Range> {
        if value.scalar() != Scalar::I32 {
            return None;
        }
        if let Some((start, end)) = self.loops.get(&value.value()).copied() {
            return Some((self.range(start).0, self.range(end).1 - 1));
        }
        let Some((op, operands)) = value.op() else {
            let kernel = value.builder().kernel();
            return match kernel[value.value()] {
                Node::Const(constant) => Some((constant.as_int() as i64, constant.as_int() as i64)),
                Node::ThreadId(axis) => {
                    Some((0, i64::from(kernel.grid.threads[axis as usize].fixed().unwrap_or(1024)) - 1))
                }
                _ => None,
            };
        };
        let a = self.range(operands[0]);
        let b = operands.get(1).map_or(a, |&operand| self.range(operand));
        Some(match op {
            Op::Broadcast | Op::Shuffle => a,
            Op::Add => (a.0 + b.0, a.1 + b.1),
            Op::Sub => (a.0 - b.1, a.1 - b.0),
            Op::Mul => hull([a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1]),
            Op::Div if b.0 > 0 => {
                hull([a.0.div_euclid(b.0), a.0.div_euclid(b.1), a.1.div_euclid(b.0), a.1.div_euclid(b.1)])
            }
            Op::Mod if b.0 > 0 => (0, b.1 - 1),
            Op::Min => (a.0.min(b.0), a.1.min(b.1)),
            Op::Max => (a.0.max(b.0), a.1.max(b.1)),
            Op::Ramp => {
                let steps = i64::from(value.ty().lanes / operands[0].ty().lanes) - 1;
                (a.0 + b.0.min(0) * steps, a.1 + b.1.max(0) * steps)
            }
            _ => return None,
        })
    }
}

fn hull(corners: [i64; 4]) -> Range {
    corners.into_iter().fold((i64::MAX, i64::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}
