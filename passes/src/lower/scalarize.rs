use sylvite_ir::op::{Family, VectorOp};
use sylvite_ir::{Expr, Kernel, Loop, Op, Place, Region, Result, Rewrite, Rewriter, Site, Stmt, StmtId, Type, Value};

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

/// The lanes of several vectors, end to end.
fn all_lanes<'b>(vectors: &[Expr<'b>]) -> Vec<Expr<'b>> {
    vectors.iter().flat_map(|&vector| lanes(vector)).collect()
}

/// A lane of an operand that repeats if it is shorter than the result, as a broadcast's or a scalar condition does.
fn repeating_lane(operand: Expr, lane: u16) -> Expr {
    operand.lane(lane % operand.ty().lanes)
}

/// The vector of these lanes, which are named after the old value that it stands for.
fn vector_for<'b>(rewriter: &Rewriter<'b>, old: Value, lanes: &[Expr<'b>]) -> Expr<'b> {
    if let Some(name) = rewriter.old.name_of(old).filter(|_| lanes.len() > 1) {
        for (position, lane) in lanes.iter().enumerate() {
            lane.named(format!("{name}.{position}"));
        }
    }
    rewriter.new.op(Op::Concat, lanes)
}

/// Binds old variables to as many of `lanes` as each has.
fn bind_lanes<'b>(rewriter: &Rewriter<'b>, old: &[Value], mut lanes: &[Expr<'b>]) {
    for &var in old {
        let (own, rest) = lanes.split_at(rewriter.old.ty(var).lanes.into());
        rewriter.bind(var, vector_for(rewriter, var, own));
        lanes = rest;
    }
}

/// The lanes of an operation that moves values between lanes.
fn split_vector_op<'b>(op: VectorOp, site: Site<'_, 'b>) -> Vec<Expr<'b>> {
    use VectorOp::*;
    let (b, first, result_lanes) = (site.rewriter.new, site.operands[0], 0..site.ty.lanes);
    match op {
        Broadcast => result_lanes.map(|lane| repeating_lane(first, lane)).collect(),
        Concat => all_lanes(site.operands),
        Shuffle => site.operands[1..].iter().map(|&lane| b.op(Op::Shuffle, &[first, lane])).collect(),
        Ramp => {
            let mut result = Vec::new();
            for lane in result_lanes {
                let steps = u32::from(lane / first.ty().lanes);
                result.push(repeating_lane(first, lane) + repeating_lane(site.operands[1], lane) * steps);
            }
            result
        }
        ReduceAdd | ReduceSaturatingAdd | ReduceMul | ReduceMin | ReduceMax | ReduceAnd | ReduceOr => {
            let reducer = site.op.reducer().expect("a reduction has a reducer");
            let reduce = |group: &[Expr<'b>]| group[1..].iter().fold(group[0], |sum, &lane| sum.binary(reducer, lane));
            all_lanes(&[first]).chunks((first.ty().lanes / site.ty.lanes).into()).map(reduce).collect()
        }
    }
}

/// The lanes of a reinterpretation that changes their width.
fn regroup_bits(vector: Expr, to: Type) -> Vec<Expr> {
    let from = vector.ty();
    if to.lanes > from.lanes {
        return lanes(vector).flat_map(|lane| bits::split(lane, to.scalar)).collect();
    }
    let parts = all_lanes(&[vector]);
    parts.chunks((from.lanes / to.lanes).into()).map(|group| bits::join(group, to.scalar)).collect()
}

fn split_lanewise_op<'b>(site: Site<'_, 'b>) -> Vec<Expr<'b>> {
    let mut result = Vec::new();
    for lane in 0..site.ty.lanes {
        let operands: Vec<Expr> = site.operands.iter().map(|&operand| repeating_lane(operand, lane)).collect();
        result.push(site.rewriter.new.typed_op(site.op, site.ty.scalar, &operands));
    }
    result
}

/// The new place of each lane of an access.
fn split_place(rewriter: &Rewriter, old: &Place) -> Vec<Place> {
    let (b, whole) = (rewriter.new, rewriter.place(old));
    let mut places = Vec::new();
    for lane in 0..b.expr(whole.index()).ty().lanes {
        let mut place = whole.clone();
        for vector in place.coordinates.iter_mut().chain(&mut place.predicate) {
            *vector = b.expr(*vector).lane(lane).value();
        }
        places.push(place);
    }
    places
}

/// A scalar variable for each lane that a loop carries, paired with its first value.
fn split_carried<'b>(rewriter: &Rewriter<'b>, carried: &[Value], initial: &[Value]) -> Vec<(Expr<'b>, Expr<'b>)> {
    let first_values = all_lanes(&rewriter.values(initial));
    let variables: Vec<Expr> = first_values.iter().map(|first| rewriter.new.var(first.ty())).collect();
    bind_lanes(rewriter, carried, &variables);
    variables.into_iter().zip(first_values).collect()
}

impl Rewrite for Scalarize {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        let first = site.operands[0];
        let lanes = match site.op.family() {
            Family::Vector(op) => split_vector_op(op, site),
            _ if site.op == Op::Reinterpret && first.ty().lanes != site.ty.lanes => regroup_bits(first, site.ty),
            _ if site.ty.is_vector() => split_lanewise_op(site),
            _ => return None,
        };
        Some(vector_for(site.rewriter, site.old, &lanes))
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let split_region = |region: &Region| b.region(|| all_lanes(&rewriter.inline(region)));
        let results = match &old[id] {
            Stmt::Load { result, place, atomic: false } => {
                let element = old.ty(*result).scalar;
                split_place(rewriter, place).into_iter().map(|place| b.load(place, element)).collect()
            }
            Stmt::Store { place, value } => {
                for (place, lane) in split_place(rewriter, place).into_iter().zip(lanes(rewriter.value(*value))) {
                    b.store(place, lane);
                }
                return;
            }
            Stmt::If { condition, then, otherwise, .. } => {
                b.branch(rewriter.value(*condition), split_region(then), split_region(otherwise))
            }
            Stmt::For(Loop { index, start, end, carried, initial, body, .. }) => {
                let (start, end) = (rewriter.value(*start), rewriter.value(*end));
                let carried = split_carried(rewriter, carried, initial);
                b.repeat(rewriter.fresh(*index), start, end, &carried, split_region(body))
            }
            Stmt::DoWhile { carried, initial, body, .. } => {
                let carried = split_carried(rewriter, carried, initial);
                b.do_while(&carried, split_region(body))
            }
            _ => return rewriter.copy(id),
        };
        bind_lanes(rewriter, old[id].results(), &results);
    }
}
