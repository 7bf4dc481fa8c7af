use std::hash::BuildHasher;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;
use sylvite_ir::{Expr, Kernel, Node, Op, Place, Region, Result, Rewriter, Scope, Stmt, StmtId, Value, ValueMap};

use crate::analysis::UniformityInfo;
use crate::transform::{StmtRewrite, in_rounds};
use crate::{Context, Tuning, pass};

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
    let (options, remarks) = (context.options(), context.remarks());
    in_rounds(kernel, options, |kernel| {
        let has_two_arms = |stmt: &Stmt| matches!(stmt, Stmt::If { otherwise, .. } if *otherwise != Region::default());
        if !kernel.stmts().any(|(_, stmt)| has_two_arms(stmt)) {
            remarks.idle("the kernel has no branch with two arms");
            return Ok(None);
        }
        let matcher = Matcher::of(kernel, &options.tuning);
        let mut merges = FxHashMap::default();
        for (id, stmt) in kernel.stmts().filter(|(_, stmt)| has_two_arms(stmt)) {
            if let Some(merge) = matcher.merge_for(stmt) {
                remarks.applied(kernel.stmt_span(id), "what both arms end with is now done once, after the branch");
                merges.insert(id, merge);
            } else {
                remarks.missed(kernel.stmt_span(id), "not merged: the ends of the arms differ in too many values");
            }
        }
        if merges.is_empty() {
            return Ok(None);
        }
        context.count("branches merged", merges.len() as u64);
        Merging { merges }.apply(kernel).map(Some)
    })
}

/// A value of the first arm, and the one that takes its place in the second.
type Pair = (Value, Value);

/// What the ends of two arms have in common: the *anti-unification* of their expressions.
#[derive(Default)]
struct Merge {
    /// How many stores leave the end of each arm.
    store_count: usize,
    /// The operands of those stores, then what the arms yield.
    roots: Vec<Pair>,
    /// The operations that are done once after the branch, each with its operands, and after them.
    common: Vec<(Pair, Vec<Pair>)>,
    /// Where the expressions differ. The arms go on computing these, and yield them.
    handed_on: IndexSet<Pair, FxBuildHasher>,
    visited: FxHashSet<Pair>,
    /// The values in `common`. Each is merged with one partner at most, so that code never grows.
    merged_values: FxHashSet<Value>,
}

struct Matcher<'k> {
    kernel: &'k Kernel,
    tuning: &'k Tuning,
    scopes: ValueMap<Scope>,
    /// A hash of each expression that ignores which variables it has, and the order of operands that commute.
    shapes: ValueMap<u64>,
    /// Whether each thread needs more than sums and products for a value, as it does for a clamped index.
    is_nonlinear: ValueMap<bool>,
}

impl<'k> Matcher<'k> {
    fn of(kernel: &'k Kernel, tuning: &'k Tuning) -> Matcher<'k> {
        let shapes = kernel.derive(|value, known: &ValueMap<u64>| {
            let Node::Op(op, operands) = &kernel[value] else {
                return FxBuildHasher.hash_one((&kernel[value], kernel.ty(value)));
            };
            let mut operand_shapes: SmallVec<[u64; 4]> = operands.iter().map(|&operand| known[operand]).collect();
            if commutes(kernel, value) {
                operand_shapes.sort();
            }
            FxBuildHasher.hash_one((op, operand_shapes))
        });
        let uniformity = UniformityInfo::of(kernel);
        let is_nonlinear = kernel.derive(|value, known: &ValueMap<bool>| match kernel.op(value) {
            Some((Op::Add | Op::Sub | Op::Mul | Op::Shl, operands)) => operands.iter().any(|&operand| known[operand]),
            Some(_) => !uniformity.is_block_uniform(value),
            None => false,
        });
        Matcher { kernel, tuning, scopes: kernel.scopes(), shapes, is_nonlinear }
    }

    /// What can leave the arms of a branch, if that is worth it.
    fn merge_for(&self, branch: &Stmt) -> Option<Merge> {
        let Stmt::If { then, otherwise, results, .. } = branch else { return None };
        let stores = self.matching_last_stores(then, otherwise);
        let mut roots = Vec::new();
        for (first, second) in stores.iter().rev() {
            roots.extend(first.operands().into_iter().zip(second.operands()));
        }
        roots.extend(then.yields.iter().copied().zip(otherwise.yields.iter().copied()));

        let mut merge = Merge { store_count: stores.len(), ..Merge::default() };
        for &root in &roots {
            self.unify(&mut merge, root, 0);
        }
        merge.roots = roots;

        // Each further result of the branch may cost a move, which counts as half an instruction.
        let instructions_saved = merge.common.len() + merge.store_count;
        let moves_added = merge.handed_on.len().saturating_sub(results.len());
        let fits_in_registers = merge.handed_on.len() <= self.tuning.merge_max_values() as usize;
        (fits_in_registers && 2 * instructions_saved > moves_added).then_some(merge)
    }

    /// The stores with which both arms end, last first, for as long as they store one type to one memory.
    fn matching_last_stores(&self, then: &Region, otherwise: &Region) -> Vec<(&'k Stmt, &'k Stmt)> {
        let kernel = self.kernel;
        let destination = |id: StmtId| match &kernel[id] {
            Stmt::Store { place, value } => Some((place.memory, kernel.ty(*value))),
            _ => None,
        };
        let mut stores = Vec::new();
        for (&first, &second) in then.stmts.iter().rev().zip(otherwise.stmts.iter().rev()) {
            if destination(first).is_none() || destination(first) != destination(second) {
                break;
            }
            stores.push((&kernel[first], &kernel[second]));
        }
        stores
    }

    /// Descends two expressions for as long as they do the same, and hands on what is below that.
    fn unify(&self, merge: &mut Merge, pair: Pair, depth: u32) {
        if pair.0 == pair.1 || !merge.visited.insert(pair) {
            return;
        }
        let operands = if depth < self.tuning.merge_max_depth() { self.matched_operands(merge, pair) } else { None };
        let Some(operands) = operands else {
            merge.handed_on.insert(pair);
            return;
        };
        merge.merged_values.extend([pair.0, pair.1]);
        for &operand_pair in &operands {
            self.unify(merge, operand_pair, depth + 1);
        }
        merge.common.push((pair, operands));
    }

    /// The operands of two operations, pair by pair, if the two can be done as one and that pays.
    fn matched_operands(&self, merge: &Merge, (first, second): Pair) -> Option<Vec<Pair>> {
        let kernel = self.kernel;
        let (op, first_operands) = kernel.op(first)?;
        let (second_op, second_operands) = kernel.op(second)?;
        let is_same_operation =
            op == second_op && kernel.ty(first) == kernel.ty(second) && first_operands.len() == second_operands.len();
        let is_taken = merge.merged_values.contains(&first) || merge.merged_values.contains(&second);
        if !is_same_operation || is_taken || !self.is_worth_merging(first, second) {
            return None;
        }

        let mut pairs: Vec<Pair> = first_operands.iter().copied().zip(second_operands.iter().copied()).collect();
        if let [(a, b), (c, d)] = pairs[..]
            && commutes(kernel, first)
        {
            let straight = self.likeness(merge, (a, b)) + self.likeness(merge, (c, d));
            let crossed = self.likeness(merge, (a, d)) + self.likeness(merge, (c, b));
            if crossed > straight {
                pairs = vec![(a, d), (c, b)];
            }
        }
        // A constant that was handed on would no longer be one.
        let can_hand_on = |&(a, b): &Pair| {
            kernel.ty(a) == kernel.ty(b) && kernel.constant(a).is_none() && kernel.constant(b).is_none()
        };
        pairs.iter().all(|pair| pair.0 == pair.1 || can_hand_on(pair)).then_some(pairs)
    }

    /// Plain sums that need no variable of their arm are the indices in which the arms differ. Merging those would hand
    /// on each of their terms.
    fn is_worth_merging(&self, first: Value, second: Value) -> bool {
        let (first_scope, second_scope) = (self.scopes[first], self.scopes[second]);
        let both_need_their_arm = !first_scope.covers(second_scope) && !second_scope.covers(first_scope);
        let both_are_nonlinear = self.is_nonlinear[first] && self.is_nonlinear[second];
        // The indices of a vector's lanes would otherwise each hold a register from the branch to their store.
        let add_same_constant = match (self.kernel.op(first), self.kernel.op(second)) {
            (Some((Op::Add, &[_, a])), Some((Op::Add, &[_, b]))) => a == b && self.kernel.constant(a).is_some(),
            _ => false,
        };
        both_need_their_arm || both_are_nonlinear || add_same_constant
    }

    /// How well two operands go together. Each kind of evidence outweighs all the weaker kinds.
    fn likeness(&self, merge: &Merge, (a, b): Pair) -> u8 {
        let op_of = |value| self.kernel.op(value).map(|(op, _)| op);
        let are_paired_already = merge.visited.contains(&(a, b));
        let have_same_shape = self.shapes[a] == self.shapes[b];
        let have_same_op = op_of(a) == op_of(b);
        4 * u8::from(are_paired_already) + 2 * u8::from(have_same_shape) + u8::from(have_same_op)
    }
}

fn commutes(kernel: &Kernel, value: Value) -> bool {
    kernel.op(value).is_some_and(|(op, operands)| op.is_commutative() && !kernel.ty(operands[0]).scalar.is_float())
}

struct Merging {
    merges: FxHashMap<StmtId, Merge>,
}

impl StmtRewrite for Merging {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (old, builder) = (rewriter.old, rewriter.new);
        let (Stmt::If { condition, then, otherwise, results }, Some(merge)) = (&old[id], self.merges.remove(&id))
        else {
            return self.copy(rewriter, id);
        };
        let (first_yields, second_yields) = merge.handed_on.iter().copied().unzip();
        let condition = rewriter.value(*condition);
        let first_arm = self.shortened_arm(rewriter, then, merge.store_count, first_yields);
        let second_arm = self.shortened_arm(rewriter, otherwise, merge.store_count, second_yields);
        let handed_on = builder.branch(condition, first_arm, second_arm);

        let roots = build_common_operations(rewriter, &merge, handed_on);
        let mut remaining = &roots[..];
        for &store in &then.stmts[then.stmts.len() - merge.store_count..] {
            let Some(place) = old[store].place() else { continue };
            let (coordinates, rest) = remaining.split_at(place.coordinates.len());
            builder.set_span(old.stmt_span(store));
            builder.store(Place::at(place.memory, coordinates.iter().copied()), rest[0]);
            remaining = &rest[1..];
        }
        rewriter.bind_all(results, remaining);
    }
}

impl Merging {
    fn shortened_arm(&mut self, rewriter: &Rewriter, arm: &Region, store_count: usize, yields: Vec<Value>) -> Region {
        let mut shortened = arm.clone();
        shortened.stmts.truncate(arm.stmts.len() - store_count);
        shortened.yields = yields;
        rewriter.new.region(|| self.inline(rewriter, &shortened))
    }
}

/// Builds what the arms have in common from what they hand on, and returns the value of each root.
fn build_common_operations<'b>(rewriter: &Rewriter<'b>, merge: &Merge, handed_on: Vec<Expr<'b>>) -> Vec<Expr<'b>> {
    let (old, builder) = (rewriter.old, rewriter.new);
    let mut built: FxHashMap<Pair, Expr> = merge.handed_on.iter().copied().zip(handed_on).collect();
    let new_value = |built: &FxHashMap<Pair, Expr<'b>>, pair: &Pair| match built.get(pair) {
        Some(&merged) => merged,
        None => rewriter.value(pair.0),
    };
    for (pair, operand_pairs) in &merge.common {
        let Some((op, _)) = old.op(pair.0) else { continue };
        builder.set_span(old.span_of(pair.0));
        let operands: Vec<Expr> = operand_pairs.iter().map(|operand| new_value(&built, operand)).collect();
        built.insert(*pair, builder.typed_op(op, old.ty(pair.0), &operands));
    }
    merge.roots.iter().map(|root| new_value(&built, root)).collect()
}
