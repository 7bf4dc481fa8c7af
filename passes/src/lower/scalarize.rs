use sylvite_ir::{
    Builder, Expr, Kernel, Loop, Op, Place, Region, Result, Rewrite, Rewriter, Site, Stmt, StmtId, Value,
};

use super::bits;
use crate::{Context, pass};

pass! {
    /// Splits vectors into their lanes.
    ///
    /// GPUs are scalar, and FXC regroups lanes by itself, so nothing is lost; every later pass is simpler, and sees the
    /// loads and arithmetic that lanes have in common. Dense, gathered and scattered accesses all become one access a
    /// lane, and shuffles vanish.
    ///
    /// ```text
    /// out[ramp<i32x2>(i, 1)] = shuffle(src[ramp<i32x2>(j, 2)], 1, 0)
    /// ```
    /// becomes
    /// ```text
    /// let a = src[j]
    /// let b = src[j + 2]
    /// out[i] = b
    /// out[i + 1] = a
    /// ```
    pub struct Scalarize = "scalarize", run,
    removes: [Vectors], only_for: [Vectors], introduces: [Intrinsics, BoolArithmetic, Float16Ops, Int8, Int16, Int64]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite(&Scalarize)
}

// While the pass runs, a vector stands as the `concat` of its lanes. Taking a lane of that folds away.
fn lanes(vector: Expr) -> impl Iterator<Item = Expr> {
    (0..vector.ty().lanes).map(move |lane| vector.lane(lane))
}

fn gather<'b>(b: &'b Builder, lanes: impl IntoIterator<Item = Expr<'b>>) -> Expr<'b> {
    b.op(Op::Concat, &lanes.into_iter().collect::<Vec<_>>())
}

fn flatten(vectors: Vec<Expr>) -> Vec<Expr> {
    vectors.into_iter().flat_map(lanes).collect()
}

/// Binds old variables to as many of `lanes` as each has.
fn bind_lanes<'b>(rewriter: &Rewriter<'b>, old: &[Value], lanes: impl IntoIterator<Item = Expr<'b>>) {
    let mut lanes = lanes.into_iter();
    for &var in old {
        bind_vector(rewriter, var, gather(rewriter.new, lanes.by_ref().take(rewriter.old.ty(var).lanes.into())));
    }
}

fn bind_vector(rewriter: &Rewriter, old: Value, vector: Expr) {
    name_lanes(rewriter.old, old, vector);
    rewriter.bind(old, vector);
}

fn name_lanes(kernel: &Kernel, old: Value, vector: Expr) {
    if let Some(name) = kernel.name_of(old).filter(|_| vector.ty().is_vector()) {
        lanes(vector).enumerate().for_each(|(position, lane)| _ = lane.named(format!("{name}.{position}")));
    }
}

impl Rewrite for Scalarize {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        let Site { op, ty, operands, rewriter, .. } = site;
        let (b, first, count) = (rewriter.new, operands[0], ty.lanes);
        let pick = |operand: Expr<'b>, lane: u16| operand.lane(lane % operand.ty().lanes);
        let each = |lane: &dyn Fn(u16) -> Expr<'b>| (0..count).map(lane).collect::<Vec<_>>();
        let result = match op {
            Op::Broadcast => each(&|lane| pick(first, lane)),
            Op::Concat => flatten(operands.to_vec()),
            Op::Shuffle => operands[1..].iter().map(|&lane| b.op(Op::Shuffle, &[first, lane])).collect(),
            Op::Ramp => each(&|lane| pick(first, lane) + pick(operands[1], lane) * u32::from(lane / first.ty().lanes)),
            Op::Reinterpret if count > first.ty().lanes => {
                lanes(first).flat_map(|lane| bits::split(lane, ty.scalar)).collect()
            }
            _ if count < first.ty().lanes => {
                let combine = |group: &[Expr<'b>]| match op.reducer() {
                    Some(reducer) => group[1..].iter().fold(group[0], |total, &lane| total.binary(reducer, lane)),
                    None => bits::join(group, ty.scalar),
                };
                flatten(vec![first]).chunks((first.ty().lanes / count).into()).map(combine).collect()
            }
            _ if op.reducer().is_some() => return Some(first),
            _ if count == 1 => return None,
            _ => each(&|lane| b.typed_op(op, ty.scalar, &operands.iter().map(|&v| pick(v, lane)).collect::<Vec<_>>())),
        };
        let vector = gather(b, result);
        name_lanes(rewriter.old, site.old, vector);
        Some(vector)
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let region = |inner: &Region| b.region(|| flatten(rewriter.inline(inner)));
        let places = |place: &Place| {
            let whole = rewriter.place(place);
            (0..b.expr(whole.index()).ty().lanes).map(move |lane| {
                let mut one = whole.clone();
                one.coordinates.iter_mut().chain(&mut one.predicate).for_each(|v| *v = b.expr(*v).lane(lane).value());
                one
            })
        };
        match &old[id] {
            Stmt::Load { result, place, atomic: false } => {
                bind_lanes(rewriter, &[*result], places(place).map(|place| b.load(place, old.ty(*result).scalar)));
            }
            Stmt::Store { place, value } => {
                places(place).zip(lanes(rewriter.value(*value))).for_each(|(place, lane)| b.store(place, lane));
            }
            Stmt::If { condition, then, otherwise, results } => {
                bind_lanes(rewriter, results, b.branch(rewriter.value(*condition), region(then), region(otherwise)));
            }
            Stmt::For(Loop { index, start, end, carried, initial, body, results, .. }) => {
                let (start, end) = (rewriter.value(*start), rewriter.value(*end));
                let pairs: Vec<_> = flatten(rewriter.values(initial)).into_iter().map(|v| (b.var(v.ty()), v)).collect();
                bind_lanes(rewriter, carried, pairs.iter().map(|pair| pair.0));
                bind_lanes(rewriter, results, b.repeat(rewriter.fresh(*index), start, end, &pairs, region(body)));
            }
            Stmt::DoWhile { carried, initial, body, results } => {
                let pairs: Vec<_> = flatten(rewriter.values(initial)).into_iter().map(|v| (b.var(v.ty()), v)).collect();
                bind_lanes(rewriter, carried, pairs.iter().map(|pair| pair.0));
                bind_lanes(rewriter, results, b.do_while(&pairs, region(body)));
            }
            _ => rewriter.copy(id),
        }
    }
}
