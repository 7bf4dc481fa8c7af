//! What holds at one place in a kernel, because of the branches and loops around it.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::{Const, Kernel, Op, Stmt, StmtId, Value, ValueMap};

use super::Facts;

/// How far below a value or a condition the analysis looks, and how many steps one proof of an order may take.
/// Past these it knows less, which keeps each query short.
const MAX_DEPTH: u32 = 12;
const MAX_PROOF_STEPS: u32 = 64;
/// How many parts of the conditions around a place are taken into account.
const MAX_ASSUMPTIONS: u32 = 64;

/// Ranges, known bits and order relations, place by place.
///
/// [`Facts::of`] gives what holds of a value wherever it is used. This adds what the conditions of the enclosing
/// branches and the bounds of the enclosing loops say.
///
/// ```
/// use sylvite_passes::analysis::FactsInScope;
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(out: buffer<i32>, n: i32) {
///     for x in threads.x(64)
///     if x < 8 {
///       for i in range(0, n) {
///         let column = x * 2 + 1
///         let next = i + 1
///         let clamped = min(next, 100)
///         out[column] = clamped
///       }
///     }
/// }")?[0];
/// let named = |name| kernel.values().find(|&value| kernel.name_of(value) == Some(name)).unwrap();
/// let (store, _) = kernel.stmts().last().unwrap();
///
/// let facts = FactsInScope::of(kernel);
/// assert_eq!(facts.everywhere(named("column")).highest(), 127);
///
/// let mut at_store = facts.at(store);
/// assert_eq!(at_store.facts(named("column")).highest(), 15);
/// assert!(at_store.is_less(named("i"), named("n")));
/// assert!(at_store.is_at_most(named("clamped"), named("n")));
/// assert!(!at_store.is_less(named("next"), named("n")));
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub struct FactsInScope<'k> {
    kernel: &'k Kernel,
    /// Worked out at the first query, which in many kernels never comes.
    everywhere: OnceCell<ValueMap<Facts>>,
    /// For each nested statement, the statement around it and which of that one's regions it is in.
    parents: FxHashMap<StmtId, (StmtId, usize)>,
}

impl<'k> FactsInScope<'k> {
    /// Analyses a kernel.
    pub fn of(kernel: &'k Kernel) -> FactsInScope<'k> {
        let mut parents = FxHashMap::default();
        for (id, stmt) in kernel.stmts() {
            for (position, region) in stmt.regions().into_iter().enumerate() {
                parents.extend(region.stmts.iter().map(|&inner| (inner, (id, position))));
            }
        }
        FactsInScope { kernel, everywhere: OnceCell::new(), parents }
    }

    /// What holds of a value at every place.
    pub fn everywhere(&self, value: Value) -> Facts {
        self.all_facts()[value]
    }

    /// What holds of each value at every place.
    pub(crate) fn into_everywhere(self) -> ValueMap<Facts> {
        self.everywhere.into_inner().unwrap_or_else(|| Facts::of(self.kernel))
    }

    fn all_facts(&self) -> &ValueMap<Facts> {
        self.everywhere.get_or_init(|| Facts::of(self.kernel))
    }

    /// What holds just before a statement, and so throughout the region that it is in.
    pub fn at(&self, stmt: StmtId) -> FactsAt<'_> {
        let mut here = FactsAt {
            kernel: self.kernel,
            everywhere: self.all_facts(),
            assumed: FxHashMap::default(),
            orders: Vec::new(),
            derived: FxHashMap::default(),
            assumptions_left: MAX_ASSUMPTIONS,
        };
        let mut enclosing = Vec::new();
        let mut inner = stmt;
        while let Some(&(outer, position)) = self.parents.get(&inner) {
            enclosing.push((outer, position));
            inner = outer;
        }
        for &(outer, position) in enclosing.iter().rev() {
            match &self.kernel[outer] {
                Stmt::If { condition, .. } => here.learn_condition(*condition, position == 0),
                Stmt::For(for_loop) => {
                    here.learn_order(Order { lesser: for_loop.start, gap: 0, greater: for_loop.index });
                    here.learn_order(Order { lesser: for_loop.index, gap: 1, greater: for_loop.end });
                }
                _ => {}
            }
        }
        here
    }
}

/// `lesser + gap <= greater`, in whole numbers that do not wrap.
#[derive(Clone, Copy)]
struct Order {
    lesser: Value,
    gap: i128,
    greater: Value,
}

/// What holds at one place. Its queries take `&mut self` because it remembers their answers.
#[derive(Clone)]
pub struct FactsAt<'f> {
    kernel: &'f Kernel,
    everywhere: &'f ValueMap<Facts>,
    /// What the enclosing conditions say of single values, and of pairs.
    assumed: FxHashMap<Value, Facts>,
    orders: Vec<Order>,
    /// The facts that have been worked out from those.
    derived: FxHashMap<Value, Facts>,
    assumptions_left: u32,
}

/// Queries.
impl FactsAt<'_> {
    /// The range, known bits and remainder of a value here.
    pub fn facts(&mut self, value: Value) -> Facts {
        if self.assumed.is_empty() { self.everywhere[value] } else { self.derive(value, MAX_DEPTH) }
    }

    /// Whether `a < b` is proved here, for two integers of one type.
    pub fn is_less(&mut self, a: Value, b: Value) -> bool {
        self.proves(Order { lesser: a, gap: 1, greater: b }, &mut { MAX_PROOF_STEPS })
    }

    /// Whether `a <= b` is proved here, for two integers of one type.
    pub fn is_at_most(&mut self, a: Value, b: Value) -> bool {
        self.proves(Order { lesser: a, gap: 0, greater: b }, &mut { MAX_PROOF_STEPS })
    }

    /// The truth of a `bool` here, if it is known.
    pub fn decide(&mut self, condition: Value) -> Option<bool> {
        if let Some(constant) = self.facts(condition).constant() {
            return Some(constant.bits() == 1);
        }
        let (when_true, when_false) = self.as_order(condition)?;
        if self.proves(when_true, &mut { MAX_PROOF_STEPS }) {
            Some(true)
        } else if self.proves(when_false, &mut { MAX_PROOF_STEPS }) {
            Some(false)
        } else {
            None
        }
    }

    fn derive(&mut self, value: Value, depth: u32) -> Facts {
        if let Some(&facts) = self.derived.get(&value) {
            return facts;
        }
        let mut facts = self.assumed.get(&value).copied().unwrap_or(self.everywhere[value]);
        if depth == 0 {
            return facts;
        }
        if let Some((op, operands)) = self.scalar_operation(value) {
            let operand_facts: SmallVec<[Facts; 3]> =
                operands.iter().map(|&operand| self.derive(operand, depth - 1)).collect();
            let is_sharper =
                operands.iter().zip(&operand_facts).any(|(&operand, facts)| self.everywhere[operand] != *facts);
            if is_sharper {
                facts = facts.meet(Facts::after(op, facts.ty(), &operand_facts));
            }
        }
        self.derived.insert(value, facts);
        facts
    }

    fn proves(&mut self, goal: Order, steps_left: &mut u32) -> bool {
        let Order { lesser, gap, greater } = goal;
        if *steps_left == 0 || !self.is_integer(lesser) {
            return false;
        }
        *steps_left -= 1;
        if lesser == greater {
            return gap <= 0;
        }
        if self.facts(lesser).highest() + gap <= self.facts(greater).lowest() {
            return true;
        }

        // A clamp is ordered by its operands, and so is a sum with a constant unless it wraps.
        let with_lesser = |lesser| Order { lesser, ..goal };
        let with_greater = |greater| Order { greater, ..goal };
        let follows_from_lesser = match self.scalar_operation(lesser) {
            Some((Op::Min, &[a, b])) => {
                self.proves(with_lesser(a), steps_left) || self.proves(with_lesser(b), steps_left)
            }
            Some((Op::Max, &[a, b])) => {
                self.proves(with_lesser(a), steps_left) && self.proves(with_lesser(b), steps_left)
            }
            _ => match self.as_exact_offset(lesser) {
                Some((base, offset)) => self.proves(Order { lesser: base, gap: gap + offset, greater }, steps_left),
                None => false,
            },
        };
        if follows_from_lesser {
            return true;
        }
        let follows_from_greater = match self.scalar_operation(greater) {
            Some((Op::Max, &[a, b])) => {
                self.proves(with_greater(a), steps_left) || self.proves(with_greater(b), steps_left)
            }
            Some((Op::Min, &[a, b])) => {
                self.proves(with_greater(a), steps_left) && self.proves(with_greater(b), steps_left)
            }
            _ => match self.as_exact_offset(greater) {
                Some((base, offset)) => self.proves(Order { lesser, gap: gap - offset, greater: base }, steps_left),
                None => false,
            },
        };
        if follows_from_greater {
            return true;
        }

        // Order is transitive.
        let known: SmallVec<[Order; 4]> = self.orders.iter().copied().filter(|order| order.lesser == lesser).collect();
        known.into_iter().any(|known| {
            let rest = Order { lesser: known.greater, gap: gap - known.gap, greater };
            self.proves(rest, steps_left)
        })
    }
}

/// Assumptions.
impl FactsAt<'_> {
    /// Supposes that a value also has these facts, to see what would follow.
    pub fn assume(&mut self, value: Value, facts: Facts) {
        let known = self.assumed.get(&value).copied().unwrap_or(self.everywhere[value]);
        let sharper = known.meet(facts);
        if sharper != known {
            self.assumed.insert(value, sharper);
            self.derived.clear();
        }
    }

    fn spend_assumption(&mut self) -> bool {
        let is_affordable = self.assumptions_left > 0;
        self.assumptions_left = self.assumptions_left.saturating_sub(1);
        is_affordable
    }

    fn learn_condition(&mut self, condition: Value, holds: bool) {
        if !self.spend_assumption() {
            return;
        }
        self.assume(condition, Facts::exactly(Const::from(holds)));
        match (self.scalar_operation(condition), holds) {
            (Some((Op::Not, &[negated])), _) => self.learn_condition(negated, !holds),
            (Some((Op::And, &[a, b])), true) | (Some((Op::Or, &[a, b])), false) => {
                self.learn_condition(a, holds);
                self.learn_condition(b, holds);
            }
            (Some((Op::Eq, &[a, b])), true) | (Some((Op::Ne, &[a, b])), false) if self.is_integer(a) => {
                self.learn_equality(a, b);
                self.learn_equality(b, a);
            }
            _ => {
                if let Some((when_true, when_false)) = self.as_order(condition) {
                    self.learn_order(if holds { when_true } else { when_false });
                }
            }
        }
    }

    /// Learns what `value == other` says of `value`.
    fn learn_equality(&mut self, value: Value, other: Value) {
        self.learn_order(Order { lesser: value, gap: 0, greater: other });
        let facts = self.facts(other);
        self.assume(value, facts);

        let Some((op, &[operand, right])) = self.scalar_operation(value) else { return };
        let (Some(result), Some(right)) = (facts.constant(), self.kernel.constant(right)) else { return };
        let any = Facts::unknown(facts.ty());
        match op {
            Op::And => self.assume(operand, any.with_bits(right.bits() & !result.bits(), result.bits())),
            Op::Mod if right.as_int() > 0 => self.assume(operand, any.congruent(right.bits(), result.as_int())),
            _ => {}
        }
    }

    fn learn_order(&mut self, order: Order) {
        if !self.spend_assumption() {
            return;
        }
        let Order { lesser, gap, greater } = order;
        self.orders.push(order);
        let (low, high) = (self.facts(lesser), self.facts(greater));
        let any = Facts::unknown(low.ty());
        self.assume(lesser, any.between(any.lowest(), high.highest() - gap));
        self.assume(greater, any.between(low.lowest() + gap, any.highest()));

        if let Some((Op::Max, operands)) = self.scalar_operation(lesser) {
            for &lesser in operands {
                self.learn_order(Order { lesser, ..order });
            }
        } else if let Some((base, offset)) = self.as_exact_offset(lesser) {
            self.learn_order(Order { lesser: base, gap: gap + offset, greater });
        }
        if let Some((Op::Min, operands)) = self.scalar_operation(greater) {
            for &greater in operands {
                self.learn_order(Order { greater, ..order });
            }
        } else if let Some((base, offset)) = self.as_exact_offset(greater) {
            self.learn_order(Order { lesser, gap: gap - offset, greater: base });
        }
    }
}

/// Recognising forms.
impl<'f> FactsAt<'f> {
    fn is_integer(&self, value: Value) -> bool {
        let ty = self.kernel.ty(value);
        ty.scalar.is_int() && !ty.is_vector()
    }

    fn scalar_operation(&self, value: Value) -> Option<(Op, &'f [Value])> {
        let (op, operands) = self.kernel.op(value)?;
        let has_vectors = self.kernel.ty(value).is_vector() || self.kernel.ty(operands[0]).is_vector();
        (op.is_lanewise() && !has_vectors).then_some((op, operands))
    }

    /// For a comparison of integers, the order that it states and the one that its negation states.
    fn as_order(&self, condition: Value) -> Option<(Order, Order)> {
        let (gap, a, b) = match self.scalar_operation(condition)? {
            (Op::Lt, &[a, b]) => (1, a, b),
            (Op::Le, &[a, b]) => (0, a, b),
            _ => return None,
        };
        let orders = (Order { lesser: a, gap, greater: b }, Order { lesser: b, gap: 1 - gap, greater: a });
        self.is_integer(a).then_some(orders)
    }

    /// A value as another plus a constant, if that cannot wrap here.
    fn as_exact_offset(&mut self, value: Value) -> Option<(Value, i128)> {
        let (op @ (Op::Add | Op::Sub), &[base, right]) = self.scalar_operation(value)? else { return None };
        let constant = self.kernel.constant(right)?;
        let offset = if op == Op::Add { constant.as_int() } else { -constant.as_int() };
        let operands = [self.facts(base), Facts::exactly(constant)];
        Facts::never_wraps(op, constant.ty(), &operands).then_some((base, offset))
    }
}
