//! Enumerating terms that are cheaper than a site's, and agree with it at sampled points.
//!
//! Terms of one operation are kept, one for each *fingerprint*: the list of its values at the points. Those of two are
//! far more, so they are only compared with the target, which nearly always fails at the first point.

use rustc_hash::FxHashSet;
use sylvite_ir::{Const, Op, Scalar, eval};
use sylvite_passes::Costs;

use super::harvest::Site;
use super::term::Term;
use crate::tools::fuzz::Dice;

const FINGERPRINT_POINTS: usize = 16;
/// A term whose fingerprint matches is tried at this many points in all.
const CHECKED_POINTS: usize = 400;
const MAX_FOUND: usize = 3;

const ARITHMETIC: [Op; 10] = [Op::Add, Op::Sub, Op::Mul, Op::And, Op::Or, Op::Xor, Op::Shl, Op::Shr, Op::Min, Op::Max];
const DIVISIONS: [Op; 4] = [Op::Div, Op::Mod, Op::Quot, Op::Rem];
const COMPARISONS: [Op; 4] = [Op::Lt, Op::Le, Op::Eq, Op::Ne];
const LOGIC: [Op; 3] = [Op::And, Op::Or, Op::Xor];

type Fingerprint = [Const; FINGERPRINT_POINTS];

#[derive(Clone)]
struct Entry {
    term: Term,
    values: Fingerprint,
    is_constant: bool,
}

struct Search<'s> {
    site: &'s Site,
    costs: &'s Costs,
    points: Vec<Vec<Const>>,
    /// Those of the pattern.
    types: Vec<Scalar>,
    ops: Vec<Op>,
    target: Fingerprint,
    target_cost: f64,
    seen: FxHashSet<Fingerprint>,
    found: Vec<Term>,
}

/// A few of the smallest terms that seem to equal the site's pattern and cost less, the cheapest first.
pub fn cheaper_equals(site: &Site, costs: &Costs, dice: &Dice) -> Vec<Term> {
    let Some(points) = (0..CHECKED_POINTS).map(|_| site.sample(dice)).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    let (mut types, mut ops) = (Vec::new(), Vec::new());
    for part in site.pattern.parts() {
        types.extend((!types.contains(&part.ty())).then_some(part.ty()));
        ops.extend(if let Term::Op(op, ..) = part { Some(*op) } else { None });
    }
    let target = std::array::from_fn(|at| site.pattern.value_at(&points[at]));
    let target_cost = site.pattern.cost(costs, &points[0]);
    let mut search =
        Search { site, costs, points, types, ops, target, target_cost, seen: FxHashSet::default(), found: Vec::new() };
    search.run();
    let Search { mut found, points, .. } = search;
    found.sort_by(|a, b| a.cost(costs, &points[0]).total_cmp(&b.cost(costs, &points[0])));
    found.truncate(MAX_FOUND);
    found
}

impl Search<'_> {
    fn run(&mut self) {
        let variables = self.site.pattern.parts().into_iter().filter(|part| matches!(part, Term::Variable(..)));
        let leaves = self.keep_new(variables.cloned().chain(self.constants()).collect());
        let leaves = self.with_conversions(leaves);
        // A conversion that is free aside, each operation costs at least the basic amount.
        let room = (self.target_cost / f64::from(self.costs.basic.max(1))).ceil() as usize;
        let has_room_for = |count: usize| count < room || (count == room && self.ops.len() > count);
        let (has_room_for_one, has_room_for_two) = (has_room_for(1), has_room_for(2));
        if !self.found.is_empty() || !has_room_for_one {
            return;
        }
        let singles = self.keep_new(self.single_operations(&leaves));
        let singles = self.with_conversions(singles);
        if self.found.is_empty() && has_room_for_two {
            singles.iter().for_each(|single| self.try_above(single, &leaves));
        }
    }

    /// Numbers, and expressions of the pattern's constants. An expression stays right when the constants are freed.
    fn constants(&self) -> Vec<Term> {
        let given: Vec<&Term> =
            self.site.pattern.parts().into_iter().filter(|part| matches!(part, Term::Constant(..))).collect();
        let mut constants: Vec<Term> = given.iter().copied().cloned().collect();
        for &ty in self.types.iter().filter(|ty| !ty.is_float()) {
            let own = given.iter().filter(|constant| ty.is_int() && constant.ty().is_int());
            let own: Vec<Term> = own.map(|constant| constant.cast(ty)).collect();
            let [zero, one, ones] = [0, 1, -1].map(|number| Term::number(ty, number));
            constants.extend(own.iter().cloned().chain([zero.clone(), one.clone(), ones.clone()]));
            for (a, b) in own.iter().flat_map(|a| own.iter().map(move |b| (a, b))).filter(|(a, b)| a != b) {
                constants.extend(
                    [Op::Add, Op::Sub, Op::Mul, Op::And, Op::Or, Op::Xor, Op::Shl, Op::Shr, Op::Div]
                        .map(|op| a.binary(op, b)),
                );
            }
            for a in &own {
                constants.extend([
                    zero.binary(Op::Sub, a),
                    a.not(),
                    a.with_number(Op::Add, 1),
                    a.with_number(Op::Sub, 1),
                ]);
                constants.extend([
                    ones.binary(Op::Shl, a),
                    ones.binary(Op::Shl, a).not(),
                    ones.binary(Op::Shr, a),
                    one.binary(Op::Shl, a),
                ]);
            }
            constants.extend(ty.is_int().then(|| Term::Width(ty).with_number(Op::Sub, 1)));
        }
        constants
    }

    /// The terms whose fingerprints are new.
    fn keep_new(&mut self, terms: Vec<Term>) -> Vec<Entry> {
        let mut entries = Vec::new();
        for term in terms {
            let values = std::array::from_fn(|at| term.value_at(&self.points[at]));
            if values == self.target {
                self.confirm(term);
            } else if self.seen.insert(values) {
                entries.push(Entry { is_constant: term.is_constant(), term, values });
            }
        }
        entries
    }

    fn confirm(&mut self, term: Term) {
        let is_cheaper = term.cost(self.costs, &self.points[0]) < self.target_cost;
        let agrees = |point: &Vec<Const>| term.value_at(point) == self.site.pattern.value_at(point);
        if self.found.len() < 4 * MAX_FOUND && is_cheaper && self.points.iter().all(agrees) {
            self.found.push(term);
        }
    }

    fn with_conversions(&mut self, mut entries: Vec<Entry>) -> Vec<Entry> {
        let mut converted = Vec::new();
        for Entry { term, .. } in entries.iter().filter(|entry| !entry.is_constant && entry.term.ty() != Scalar::Bool) {
            for &ty in self.types.iter().filter(|&&ty| ty != term.ty() && ty != Scalar::Bool) {
                converted.push(term.cast(ty));
                if ty.bits() == term.ty().bits() && self.ops.contains(&Op::Reinterpret) {
                    converted.push(Term::Op(Op::Reinterpret, ty, vec![term.clone()]));
                }
            }
        }
        entries.extend(self.keep_new(converted));
        entries
    }

    /// The operations on two operands of this type that could be part of an answer.
    fn binary_ops(&self, ty: Scalar) -> Vec<Op> {
        let mut ops = Vec::new();
        if ty == Scalar::Bool {
            ops.extend(LOGIC);
        } else if ty.is_int() {
            let divides = self.ops.iter().any(|op| DIVISIONS.contains(op));
            let is_typed = |op: &Op| ty.is_unsigned() || matches!(op, Op::Div | Op::Mod);
            ops.extend(ARITHMETIC);
            ops.extend(DIVISIONS.into_iter().filter(|op| divides && is_typed(op)));
            ops.extend(COMPARISONS.into_iter().filter(|_| self.types.contains(&Scalar::Bool)));
        }
        ops
    }

    fn single_operations(&self, leaves: &[Entry]) -> Vec<Term> {
        let mut terms = Vec::new();
        let conditions: Vec<&Entry> =
            leaves.iter().filter(|leaf| leaf.term.ty() == Scalar::Bool && !leaf.is_constant).collect();
        for a in leaves {
            let ops = self.binary_ops(a.term.ty());
            terms.extend((!a.is_constant && !ops.is_empty()).then(|| a.term.not()));
            for b in leaves.iter().filter(|b| b.term.ty() == a.term.ty()) {
                let is_wanted = |op: &&Op| !a.is_constant || (!b.is_constant && !op.is_commutative());
                terms.extend(ops.iter().filter(is_wanted).map(|&op| a.term.binary(op, &b.term)));
                terms.extend(conditions.iter().map(|condition| select(condition, a, b)));
            }
        }
        terms
    }

    /// Tries each operation that has `inner` for one operand and leaves for the others.
    fn try_above(&mut self, inner: &Entry, leaves: &[Entry]) {
        let (ty, wanted) = (inner.term.ty(), self.site.pattern.ty());
        let mut ops = self.binary_ops(ty);
        ops.retain(|op| wanted == if op.is_comparison() { Scalar::Bool } else { ty });
        if ty == wanted && !ty.is_float() && self.matches(Op::Not, &[inner]) {
            self.confirm(inner.term.not());
        }
        for leaf in leaves.iter().filter(|leaf| leaf.term.ty() == ty) {
            for &op in &ops {
                if self.matches(op, &[inner, leaf]) {
                    self.confirm(inner.term.binary(op, &leaf.term));
                } else if !op.is_commutative() && self.matches(op, &[leaf, inner]) {
                    self.confirm(leaf.term.binary(op, &inner.term));
                }
            }
        }
        if !self.ops.contains(&Op::Select) {
            return;
        }
        let of_type = |ty: Scalar| leaves.iter().filter(move |leaf| leaf.term.ty() == ty);
        for arm in of_type(wanted) {
            let mut choices: Vec<[&Entry; 3]> = Vec::new();
            if ty == Scalar::Bool {
                choices.extend(of_type(wanted).map(|other| [inner, arm, other]));
            } else if ty == wanted {
                let conditions = of_type(Scalar::Bool).filter(|leaf| !leaf.is_constant);
                choices.extend(conditions.flat_map(|condition| [[condition, inner, arm], [condition, arm, inner]]));
            }
            for [condition, a, b] in choices {
                if self.matches(Op::Select, &[condition, a, b]) {
                    self.confirm(select(condition, a, b));
                }
            }
        }
    }

    fn matches<const N: usize>(&self, op: Op, operands: &[&Entry; N]) -> bool {
        let ty = self.target[0].ty();
        (0..FINGERPRINT_POINTS)
            .all(|at| eval::apply(op, ty, &operands.map(|entry| entry.values[at])) == self.target[at])
    }
}

fn select(condition: &Entry, then: &Entry, otherwise: &Entry) -> Term {
    Term::Op(Op::Select, then.term.ty(), vec![condition.term.clone(), then.term.clone(), otherwise.term.clone()])
}
