use std::hash::BuildHasher;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Node, Op, Region, Result, Rewrite, Rewriter, Scope, Stmt, StmtId, Value, ValueMap};

use super::loops::in_rounds;
use crate::analysis::block_uniform;
use crate::{Context, pass};

/// Each value that the arms hand on holds a register where they meet.
const MAX_HANDED_ON: usize = 48;
/// How deep an expression is compared.
const MAX_DEPTH: usize = 200;

pass! {
    /// Moves the stores and the arithmetic with which both arms of a branch end to after the branch.
    ///
    /// Halide copies a stage's body for the interior of an image and for its edges. The copies differ only in where they
    /// load from, so FXC need see the rest only once.
    ///
    /// ```text
    /// if inside { out[x] = src[x] * 3 + 1 } else { out[x] = src[max(x, 0)] * 3 + 1 }
    /// ```
    /// becomes
    /// ```text
    /// let v = if inside { yield src[x] } else { yield src[max(x, 0)] }
    /// out[x] = v * 3 + 1
    /// ```
    pub struct MergeArms = "merge-arms", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    in_rounds(kernel, |kernel| {
        let has_two_arms = |stmt: &Stmt| matches!(stmt, Stmt::If { otherwise, .. } if *otherwise != Region::default());
        let branches: Vec<_> = kernel.stmts().filter(|(_, stmt)| has_two_arms(stmt)).collect();
        if branches.is_empty() {
            return Ok(None);
        }
        let survey = Survey::of(kernel);
        let merges = branches.into_iter().filter_map(|(id, stmt)| Some((id, Merge::of(&survey, stmt)?)));
        let merges = Merges(merges.collect());
        context.count("branches merged", merges.0.len() as u64);
        (!merges.0.is_empty()).then(|| kernel.rewrite(&merges)).transpose()
    })
}

struct Survey<'k> {
    kernel: &'k Kernel,
    scopes: ValueMap<Scope>,
    /// A hash of each expression that ignores which variables it has, and the order of operands that may swap.
    shapes: ValueMap<u64>,
    /// Whether each thread needs more than sums and products for a value.
    curved: ValueMap<bool>,
}

impl Survey<'_> {
    fn of(kernel: &Kernel) -> Survey<'_> {
        let shapes = kernel.derive(|value, known: &ValueMap<u64>| match &kernel[value] {
            Node::Op(op, operands) => {
                let mut shapes: smallvec::SmallVec<[u64; 4]> = operands.iter().map(|&operand| known[operand]).collect();
                if may_swap(kernel, value) {
                    shapes.sort();
                }
                FxBuildHasher.hash_one((op, shapes))
            }
            leaf => FxBuildHasher.hash_one((leaf, kernel.ty(value))),
        });
        let uniform = block_uniform(kernel);
        let curved = kernel.derive(|value, known: &ValueMap<bool>| match kernel.op(value) {
            Some((Op::Add | Op::Sub | Op::Mul | Op::Shl, operands)) => operands.iter().any(|&operand| known[operand]),
            op => op.is_some() && !uniform[value],
        });
        Survey { kernel, scopes: kernel.scopes(), shapes, curved }
    }
}

fn may_swap(kernel: &Kernel, value: Value) -> bool {
    kernel.op(value).is_some_and(|(op, operands)| op.is_commutative() && !kernel.ty(operands[0]).scalar.is_float())
}

/// A value of the first arm, and the one that takes its place in the second.
type Pair = (Value, Value);

struct Merge<'s> {
    survey: &'s Survey<'s>,
    /// How many stores leave each arm.
    stores: usize,
    /// The operands of those stores, then what the arms yield.
    roots: Vec<Pair>,
    /// The operations that are done once after the branch, each after its operands.
    shared: Vec<(Pair, Vec<Pair>)>,
    /// What the arms go on computing for themselves.
    handed_on: IndexSet<Pair, FxBuildHasher>,
    visited: FxHashSet<Pair>,
    taken: FxHashSet<Value>,
}

impl<'s> Merge<'s> {
    fn of(survey: &'s Survey, branch: &Stmt) -> Option<Merge<'s>> {
        let (kernel, [then, otherwise]) = (survey.kernel, &branch.regions()[..]) else { return None };
        let ends = then.stmts.iter().rev().zip(otherwise.stmts.iter().rev()).map(|(&a, &b)| (&kernel[a], &kernel[b]));
        let alike = |&(a, b): &(&Stmt, &Stmt)| match (a, b) {
            (Stmt::Store { value: x, .. }, Stmt::Store { value: y, .. }) => {
                a.writes() == b.writes() && kernel.ty(*x) == kernel.ty(*y)
            }
            _ => false,
        };
        let stores: Vec<_> = ends.take_while(alike).collect();
        let operands = stores.iter().rev().flat_map(|(a, b)| a.operands().into_iter().zip(b.operands()));
        let roots: Vec<Pair> = operands.chain(then.yields.iter().copied().zip(otherwise.yields.clone())).collect();

        let (shared, handed_on, visited, taken) = Default::default();
        let mut merge = Merge { survey, stores: stores.len(), roots: roots.clone(), shared, handed_on, visited, taken };
        roots.into_iter().for_each(|pair| merge.unify(pair, 0));
        // FXC may need a move for each value that is handed on.
        let added = merge.handed_on.len().saturating_sub(branch.results().len());
        (merge.handed_on.len() <= MAX_HANDED_ON && 2 * (merge.shared.len() + merge.stores) > added).then_some(merge)
    }

    fn unify(&mut self, pair @ (a, b): Pair, depth: usize) {
        if a == b || !self.visited.insert(pair) {
            return;
        }
        let Some(operands) = self.operands(pair).filter(|_| depth < MAX_DEPTH) else {
            self.handed_on.insert(pair);
            return;
        };
        self.taken.extend([a, b]);
        operands.iter().for_each(|&inner| self.unify(inner, depth + 1));
        self.shared.push((pair, operands));
    }

    /// The operands of two operations that are worth doing as one.
    fn operands(&self, (a, b): Pair) -> Option<Vec<Pair>> {
        let Survey { kernel, scopes, shapes, curved } = self.survey;
        let ((op, left), (other_op, right)) = (kernel.op(a)?, kernel.op(b)?);
        // Sums that are free of the arms' variables are the positions in which the arms differ, each in its own order.
        let is_own = |value: Value, other: Value| !scopes[value].covers(scopes[other]);
        // Each lane's index would otherwise hold a register from the branch to its store.
        let is_lane = op == Op::Add && left.last() == right.last() && kernel.constant(left[1]).is_some();
        let is_work = (is_own(a, b) && is_own(b, a)) || (curved[a] && curved[b]) || is_lane;
        if op != other_op || self.taken.contains(&a) || self.taken.contains(&b) || !is_work {
            return None;
        }
        let mut pairs: Vec<Pair> = left.iter().copied().zip(right.iter().copied()).collect();
        let likeness = |(a, b): Pair| {
            let ops = [a, b].map(|value| kernel.op(value).map(|(op, _)| op));
            u8::from(ops[0] == ops[1])
                + 2 * u8::from(shapes[a] == shapes[b])
                + 4 * u8::from(self.visited.contains(&(a, b)))
        };
        if let [(p, q), (r, s)] = pairs[..]
            && may_swap(kernel, a)
            && likeness((p, s)) + likeness((r, q)) > likeness((p, q)) + likeness((r, s))
        {
            pairs = vec![(p, s), (r, q)];
        }
        let fits = |&(a, b): &Pair| {
            a == b || (kernel.ty(a) == kernel.ty(b) && kernel.constant(a).is_none() && kernel.constant(b).is_none())
        };
        (left.len() == right.len() && kernel.ty(a) == kernel.ty(b) && pairs.iter().all(fits)).then_some(pairs)
    }
}

struct Merges<'s>(FxHashMap<StmtId, Merge<'s>>);

impl Rewrite for Merges<'_> {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let (Stmt::If { condition, then, otherwise, results }, Some(merge)) = (&old[id], self.0.get(&id)) else {
            return rewriter.copy(id);
        };
        let arm = |region: &Region, side: fn(&Pair) -> Value| {
            let mut head = region.clone();
            head.stmts.truncate(head.stmts.len() - merge.stores);
            head.yields = merge.handed_on.iter().map(side).collect();
            b.region(|| rewriter.inline(&head))
        };
        let handed_on = b.branch(rewriter.value(*condition), arm(then, |pair| pair.0), arm(otherwise, |pair| pair.1));
        let mut merged: FxHashMap<Pair, _> = merge.handed_on.iter().copied().zip(handed_on).collect();
        let get = |merged: &FxHashMap<Pair, _>, pair: &Pair| {
            merged.get(pair).copied().unwrap_or_else(|| rewriter.value(pair.0))
        };
        for (pair, operands) in &merge.shared {
            let Some((op, _)) = old.op(pair.0) else { continue };
            b.set_span(old.span_of(pair.0));
            let operands: Vec<_> = operands.iter().map(|operand| get(&merged, operand)).collect();
            merged.insert(*pair, b.typed_op(op, old.ty(pair.0), &operands));
        }
        let mut roots = merge.roots.iter().map(|pair| get(&merged, pair));
        for &store in &then.stmts[then.stmts.len() - merge.stores..] {
            let Some(mut place) = old[store].place().cloned() else { continue };
            b.set_span(old.stmt_span(store));
            place.coordinates.iter_mut().zip(roots.by_ref()).for_each(|(coordinate, new)| *coordinate = new.value());
            roots.next().into_iter().for_each(|value| b.store(place.clone(), value));
        }
        rewriter.bind_all(results, &roots.collect::<Vec<_>>());
    }
}
