use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;
use sylvite_ir::{Const, Kernel, Node, Op, Result, Stmt, Value, ValueMap, eval};

use crate::analysis::Facts;
use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from seeing both `a < b` and `b < a` of the same integers.
    ///
    /// FXC 10 simplifies `a <= b && a < b` to `a <= b`, and makes that shape by itself out of nested selects and
    /// branches. Operands count as the same unless they can be told apart, since FXC may find out that they are.
    ///
    /// ```text
    /// out[0] = select(a < b, 9, select(b < a, 0, 9))
    /// ```
    /// becomes
    /// ```text
    /// out[0] = select(a < b, 9, select(min(a, b) != a, 0, 9))
    /// ```
    pub struct OpposedComparisons = "opposed-comparisons", run, after: [Vectors]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::OpposedComparisons) {
        return Ok(None);
    }
    let comparisons: Vec<_> = kernel.values().filter_map(|value| Some((value, as_less_than(kernel, value)?))).collect();
    if comparisons.len() < 2 {
        return Ok(None);
    }
    let samples = samples(kernel);
    let (mut kept, mut opposed) = (FxHashSet::default(), FxHashSet::default());
    for (value, sides) in comparisons {
        let [less, more] = sides.map(|side| samples[side].map(Const::bits));
        let rivals = |sample: Option<u64>| sample.map_or([Side::Any; 2], |_| [Side::Is(sample), Side::Is(None)]);
        if rivals(more).iter().any(|&a| rivals(less).iter().any(|&b| kept.contains(&(a, b)))) {
            opposed.insert(value);
        } else {
            kept.extend([Side::Is(less), Side::Any].into_iter().flat_map(|a| [(a, Side::Is(more)), (a, Side::Any)]));
        }
    }
    if opposed.is_empty() {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| match (site.op, site.operands) {
        _ if !opposed.contains(&site.old) => None,
        (Op::Lt, &[a, b]) => Some(b.min(a).ne(b)),
        (_, &[a, b]) => Some(a.min(b).eq(a)),
        _ => None,
    });
    rewritten.map(Some)
}

/// An operand of a comparison that has been kept, as a key: its sample if it has one, or a wildcard.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Is(Option<u64>),
    Any,
}

/// The `a` and `b` for which an ordering of integers is `a < b` or its negation.
fn as_less_than(kernel: &Kernel, value: Value) -> Option<[Value; 2]> {
    match kernel.op(value)? {
        (Op::Lt, &[a, b]) if kernel.ty(a).scalar.is_int() => Some([a, b]),
        (Op::Le, &[a, b]) if kernel.ty(a).scalar.is_int() => Some([b, a]),
        _ => None,
    }
}

/// Each value for one arbitrary choice of inputs: two that differ there are not the same. `None` where FXC may know
/// more than that, as it does of what was stored, of what a branch yields, and by its own algebra of floats.
fn samples(kernel: &Kernel) -> ValueMap<Option<Const>> {
    let facts = Facts::of(kernel);
    let written = kernel.written_memories();
    let mut source = kernel.value_map(None);
    for (_, stmt) in kernel.stmts() {
        match stmt {
            Stmt::Load { result, place, .. } if !written.contains(&place.memory) => source[*result] = Some(stmt),
            Stmt::For(each) => source[each.index] = Some(stmt),
            _ => {}
        }
    }
    kernel.derive(|value, known: &ValueMap<Option<Const>>| {
        let all = |values: &[Value]| values.iter().map(|&value| known[value]).collect::<Option<SmallVec<[Const; 4]>>>();
        let ty = kernel.ty(value).scalar;
        let choice = match (&kernel[value], source[value].and_then(Stmt::place)) {
            _ if ty.is_float() => return None,
            (Node::Op(op, operands), _) => return Some(eval::apply(*op, ty, &all(operands)?)),
            (_, Some(place)) => FxBuildHasher.hash_one((place.memory, all(&place.coordinates)?)),
            (Node::Var, _) if source[value].is_none() => return None,
            _ => FxBuildHasher.hash_one(value),
        };
        let (lowest, highest) = (facts[value].lowest(), facts[value].highest());
        Some(Const::int(ty, lowest + i128::from(choice) % (highest - lowest + 1)))
    })
}
