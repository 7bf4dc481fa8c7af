//! Lists the elements that one thread accesses at one statement, by partial evaluation.

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Const, Kernel, MemoryId, Node, Op, Region, Scalar, Stmt, StmtId, Value, ValueMap, eval};
use sylvite_passes::analysis::{Affine, AffineForms, FactsInScope};

use super::sources::{Sources, sources};
use crate::halide::syntax::recurse;

/// How many values the check may look at in one kernel.
const MAX_STEPS: u64 = 1 << 21;

pub type Thread = [u32; 3];

/// A statement around an access.
#[derive(Clone, Copy)]
enum Enclosing {
    Branch { condition: Value, holds: bool },
    Loop { index: Value, start: Value, end: Value },
}

pub struct Access {
    pub stmt: StmtId,
    pub is_store: bool,
    index: Value,
    /// Outermost first.
    context: Vec<Enclosing>,
}

pub fn accesses_by_memory(kernel: &Kernel) -> FxHashMap<MemoryId, Vec<Access>> {
    let mut accesses = FxHashMap::default();
    collect_accesses(kernel, kernel.body(), &mut Vec::new(), &mut accesses);
    accesses
}

fn collect_accesses(
    kernel: &Kernel,
    region: &Region,
    context: &mut Vec<Enclosing>,
    accesses: &mut FxHashMap<MemoryId, Vec<Access>>,
) {
    for &id in &region.stmts {
        let stmt = &kernel[id];
        if let Some(place) = stmt.place() {
            let mut context = context.clone();
            context.extend(place.predicate.map(|condition| Enclosing::Branch { condition, holds: true }));
            let access = Access { stmt: id, index: place.index(), is_store: stmt.writes().is_some(), context };
            accesses.entry(place.memory).or_default().push(access);
        }
        for (position, inner) in stmt.regions().into_iter().enumerate() {
            let depth = context.len();
            match *stmt {
                Stmt::If { condition, .. } => context.push(Enclosing::Branch { condition, holds: position == 0 }),
                Stmt::For(ref for_loop) => {
                    context.push(Enclosing::Loop { index: for_loop.index, start: for_loop.start, end: for_loop.end });
                }
                _ => {}
            }
            collect_accesses(kernel, inner, context, accesses);
            context.truncate(depth);
        }
    }
}

/// One thread in one iteration of each loop around an access.
#[derive(Clone)]
struct Visit {
    thread: Thread,
    /// The counters, and what has been evaluated so far. `None` is a value that has turned out to be unknown.
    values: FxHashMap<Value, Option<Const>>,
}

pub struct Lister<'k> {
    kernel: &'k Kernel,
    forms: AffineForms<'k>,
    facts: FactsInScope<'k>,
    sources: ValueMap<Sources>,
    /// The operations that use each value.
    users: ValueMap<Vec<Value>>,
    /// Whether a statement uses it.
    has_effect: ValueMap<bool>,
    thread_ids: Vec<(Value, usize)>,
    steps_left: u64,
}

impl<'k> Lister<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let mut users = kernel.value_map(Vec::new());
        let mut thread_ids = Vec::new();
        for value in kernel.values() {
            for &operand in kernel[value].operands() {
                users[operand].push(value);
            }
            if let Node::ThreadId(axis) = kernel[value] {
                thread_ids.push((value, axis as usize));
            }
        }
        let mut has_effect = kernel.value_map(false);
        for (_, stmt) in kernel.stmts() {
            for operand in stmt.operands() {
                has_effect[operand] = true;
            }
        }
        let (forms, facts) = (AffineForms::of(kernel), FactsInScope::of(kernel));
        Lister { kernel, forms, facts, sources: sources(kernel), users, has_effect, thread_ids, steps_left: MAX_STEPS }
    }

    /// The terms of an index that are the same throughout a block. Elements are counted without them.
    pub fn launch_part(&self, access: &Access) -> Affine {
        let is_fixed = |factor: &Value| self.sources[*factor].is_fixed_in_a_block();
        self.forms.get(access.index).filter_terms(|term| term.factors.iter().all(is_fixed))
    }

    /// Every element that a thread may write. `None` if they cannot be listed.
    pub fn may_write(&mut self, store: &Access, thread: Thread) -> Option<Vec<i32>> {
        let mut elements = Vec::new();
        for mut visit in self.visits(store, thread)? {
            elements.push(self.element(store, &mut visit)?);
        }
        Some(elements)
    }

    /// A wanted element that a thread certainly loads in some launch, and then uses.
    pub fn find_use(&mut self, load: &Access, thread: Thread, is_wanted: &dyn Fn(i32) -> bool) -> Option<i32> {
        for mut visit in self.visits(load, thread)? {
            let element = self.element(load, &mut visit)?;
            if is_wanted(element) && self.is_in_range(load, thread) && self.is_used(load, &mut visit) {
                // Once the steps have run out, values count as unknown that are not.
                self.spend(0)?;
                return Some(element);
            }
        }
        None
    }

    /// The iterations in which a thread makes an access. In doubt, that is more for a store and fewer for a load.
    fn visits(&mut self, access: &Access, thread: Thread) -> Option<Vec<Visit>> {
        let mut visits = vec![Visit { thread, values: FxHashMap::default() }];
        for (depth, &enclosing) in access.context.iter().enumerate() {
            let mut inner_visits = Vec::new();
            for mut visit in visits {
                match enclosing {
                    Enclosing::Branch { condition, holds } => {
                        let is_taken = match self.evaluate(condition, &mut visit) {
                            Some(truth) => truth == Const::from(holds),
                            None => self.may_assume(access, condition),
                        };
                        inner_visits.extend(is_taken.then_some(visit));
                    }
                    Enclosing::Loop { index, start, end } => {
                        let first = self.evaluate(start, &mut visit);
                        let past_last = self.evaluate(end, &mut visit);
                        let (Some(first), Some(past_last)) = (first, past_last) else {
                            // The counter stays unknown, so an index that uses it cannot be listed.
                            let may_run = self.may_assume(access, start) && self.may_assume(access, end);
                            inner_visits.extend(may_run.then_some(visit));
                            continue;
                        };
                        let iterations = if self.counter_matters(access, depth, index) { usize::MAX } else { 1 };
                        for counter in (first.as_int()..past_last.as_int()).take(iterations) {
                            self.spend(1 + visit.values.len())?;
                            let mut iteration = visit.clone();
                            iteration.values.insert(index, Some(Const::int(Scalar::I32, counter)));
                            inner_visits.push(iteration);
                        }
                    }
                }
            }
            visits = inner_visits;
        }
        self.spend(1)?;
        Some(visits)
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.saturating_sub(steps as u64);
        (self.steps_left > 0).then_some(())
    }

    /// Whether to go on past a condition or a bound that is unknown.
    fn may_assume(&self, access: &Access, unknown: Value) -> bool {
        access.is_store || self.sources[unknown].is_up_to_the_launch()
    }

    /// Whether the counter of the loop at `depth` has a say in the index, or in the statements further in.
    fn counter_matters(&mut self, access: &Access, depth: usize, counter: Value) -> bool {
        let mut pending = vec![access.index];
        for &enclosing in &access.context[depth + 1..] {
            match enclosing {
                Enclosing::Branch { condition, .. } => pending.push(condition),
                Enclosing::Loop { start, end, .. } => pending.extend([start, end]),
            }
        }
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if value == counter || self.spend(1).is_none() {
                return true;
            }
            if seen.insert(value) {
                pending.extend(self.kernel[value].operands());
            }
        }
        false
    }

    /// Whether the conditions around an access leave room for a thread, as `x < min(n, 16)` does not for thread 16.
    fn is_in_range(&self, access: &Access, thread: Thread) -> bool {
        let mut facts = self.facts.at(access.stmt);
        self.thread_ids.iter().all(|&(id, axis)| facts.facts(id).allows(thread[axis].into()))
    }

    /// Whether a loaded value reaches a statement. Halide loads both arms of a `select`, and may discard either.
    fn is_used(&mut self, load: &Access, visit: &mut Visit) -> bool {
        let mut pending = self.kernel[load.stmt].results().to_vec();
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if self.has_effect[value] {
                return true;
            }
            for user in self.users[value].clone() {
                if self.spend(1).is_some() && self.depends_on(user, value, visit) && seen.insert(user) {
                    pending.push(user);
                }
            }
        }
        false
    }

    /// Whether an operation certainly takes notice of one of its operands.
    fn depends_on(&mut self, user: Value, operand: Value, visit: &mut Visit) -> bool {
        let Some((op, operands)) = self.kernel.op(user) else { return false };
        if self.evaluate(user, visit).is_some() {
            return false;
        }
        let (Op::Select | Op::Mux, [chooser, choices @ ..]) = (op, operands) else { return true };
        let position = match self.evaluate(*chooser, visit) {
            None => return *chooser == operand,
            Some(condition) if op == Op::Select => usize::from(condition.bits() == 0),
            Some(index) => usize::try_from(index.as_int()).unwrap_or(usize::MAX),
        };
        choices.get(position).or(choices.last()) == Some(&operand)
    }

    fn element(&mut self, access: &Access, visit: &mut Visit) -> Option<i32> {
        let index = self.forms.get(access.index) - &self.launch_part(access);
        let mut element = index.offset();
        for term in index.terms() {
            let mut product = term.coefficient;
            for &factor in &term.factors {
                product = product.wrapping_mul(self.evaluate(factor, visit)?.as_int() as i32);
            }
            element = element.wrapping_add(product);
        }
        Some(element)
    }

    fn evaluate(&mut self, value: Value, visit: &mut Visit) -> Option<Const> {
        if let Some(&result) = visit.values.get(&value) {
            return result;
        }
        self.spend(1)?;
        let kernel = self.kernel;
        let result = match kernel[value] {
            Node::Const(constant) => Some(constant),
            Node::ThreadId(axis) => Some(Const::int(Scalar::I32, visit.thread[axis as usize].into())),
            Node::Op(op, ref operands) => {
                let mut arguments = Vec::new();
                for &operand in operands {
                    arguments.push(recurse(|| self.evaluate(operand, visit)));
                }
                apply(op, kernel.ty(value).scalar, &arguments)
            }
            _ => None,
        };
        visit.values.insert(value, result);
        result
    }
}

/// An operation on operands that may be unknown. One side can settle a conjunction, a disjunction or a product.
fn apply(op: Op, ty: Scalar, operands: &[Option<Const>]) -> Option<Const> {
    let deciding = match (op, ty) {
        (Op::And, Scalar::Bool) => Some(Const::from(false)),
        (Op::Or, Scalar::Bool) => Some(Const::from(true)),
        (Op::Mul, _) => Some(Const::int(ty, 0)),
        _ => None,
    };
    if deciding.is_some() && operands.contains(&deciding) {
        return deciding;
    }
    let known: Option<Vec<Const>> = operands.iter().copied().collect();
    Some(eval::apply(op, ty, &known?))
}
