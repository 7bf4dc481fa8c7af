use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;
use sylvite_ir::{Const, Kernel, Node, Op, Place, Result, Stmt, Value, ValueMap, eval};

use crate::analysis::{Effects, Facts};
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
    let mut kept = KeptComparisons::default();
    let mut opposed = FxHashSet::default();
    for (comparison, [lesser, greater]) in comparisons {
        let (lesser, greater) = (samples[lesser], samples[greater]);
        if kept.may_have(greater, lesser) {
            opposed.insert(comparison);
        } else {
            kept.insert(lesser, greater);
        }
    }
    if opposed.is_empty() {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| match (site.op, site.operands) {
        _ if !opposed.contains(&site.old) => None,
        (Op::Lt, &[a, b]) => Some(b.min(a).ne(b)),
        (Op::Le, &[a, b]) => Some(a.min(b).eq(a)),
        _ => None,
    });
    rewritten.map(Some)
}

/// The `a` and `b` for which an ordering of integers is `a < b` or its negation.
fn as_less_than(kernel: &Kernel, value: Value) -> Option<[Value; 2]> {
    match kernel.op(value)? {
        (Op::Lt, &[a, b]) if kernel.ty(a).scalar.is_int() => Some([a, b]),
        (Op::Le, &[a, b]) if kernel.ty(a).scalar.is_int() => Some([b, a]),
        _ => None,
    }
}

/// What a value is for one arbitrary choice of inputs. Two values whose samples differ are not the same. A value without
/// a sample may be the same as any.
type Sample = Option<Const>;

/// What an operand is filed under.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Bits(u64),
    NoSample,
    /// Every operand is also filed under this, for those without a sample to find.
    Everything,
}

/// The comparisons `lesser < greater` that stay as they are, filed so that a search takes constant time.
#[derive(Default)]
struct KeptComparisons(FxHashSet<(Key, Key)>);

impl KeptComparisons {
    fn insert(&mut self, lesser: Sample, greater: Sample) {
        let keys = |sample: Sample| [sample.map_or(Key::NoSample, |sample| Key::Bits(sample.bits())), Key::Everything];
        for lesser_key in keys(lesser) {
            self.0.extend(keys(greater).map(|greater_key| (lesser_key, greater_key)));
        }
    }

    /// Whether one of them may compare the same values as `lesser < greater` does.
    fn may_have(&self, lesser: Sample, greater: Sample) -> bool {
        let keys = |sample: Sample| match sample {
            Some(sample) => [Key::Bits(sample.bits()), Key::NoSample],
            None => [Key::Everything; 2],
        };
        let pairs = keys(lesser).map(|lesser_key| keys(greater).map(|greater_key| (lesser_key, greater_key)));
        pairs.as_flattened().iter().any(|pair| self.0.contains(pair))
    }
}

/// Where a variable that FXC knows nothing about comes from.
#[derive(Clone, Copy)]
enum Input<'k> {
    Load(&'k Place),
    LoopIndex,
}

/// There is no sample where FXC may know more than one shows: of what was stored, of what a branch yields, and by its own
/// algebra of floats.
fn samples(kernel: &Kernel) -> ValueMap<Sample> {
    let effects = Effects::of_region(kernel, kernel.body());
    let mut inputs = kernel.value_map(None);
    for (_, stmt) in kernel.stmts() {
        match stmt {
            Stmt::Load { result, place, .. } if !effects.writes(place.memory) => {
                inputs[*result] = Some(Input::Load(place))
            }
            Stmt::For(for_loop) => inputs[for_loop.index] = Some(Input::LoopIndex),
            _ => {}
        }
    }

    let facts = Facts::of(kernel);
    kernel.derive(|value, known: &ValueMap<Sample>| {
        let samples_of =
            |values: &[Value]| values.iter().map(|&value| known[value]).collect::<Option<SmallVec<[_; 4]>>>();
        let ty = kernel.ty(value).scalar;
        let hash = match (&kernel[value], inputs[value]) {
            _ if ty.is_float() => return None,
            (Node::Op(op, operands), _) => return Some(eval::apply(*op, ty, &samples_of(operands)?)),
            (Node::Var, None) => return None,
            (_, Some(Input::Load(place))) => FxBuildHasher.hash_one((place.memory, samples_of(&place.coordinates)?)),
            _ => FxBuildHasher.hash_one(value),
        };
        let (lowest, highest) = (facts[value].lowest(), facts[value].highest());
        Some(Const::int(ty, lowest + i128::from(hash) % (highest - lowest + 1)))
    })
}
