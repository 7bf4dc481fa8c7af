//! The values of both kernels in one DAG, where those that have the same [normal form](super::algebra) are one node.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::{Axis, Const, Op, Scalar, eval};
use sylvite_passes::analysis::Facts;

use super::algebra::{Algebra, Atom, Number, Polynomial, Range};

/// A node. Operands come before their users.
pub type Id = u32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Scalar(String),
    Block(Axis),
    Thread(Axis),
    ThreadCount(Axis),
    /// What a memory holds at the start of a phase: the period between two barriers that fence it.
    Memory {
        name: String,
        phase: u32,
    },
    /// The same as another source, but for some other thread.
    Other(u32),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Node {
    Const(Const),
    /// The position of a source.
    Input(u32),
    /// The position of a source that is a memory, and an index.
    Element(u32, Id),
    Op(Op, SmallVec<[Id; 3]>),
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        match self {
            Node::Element(_, index) => std::slice::from_ref(index),
            Node::Op(_, operands) => operands,
            Node::Const(_) | Node::Input(_) => &[],
        }
    }
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<(Node, Scalar, Number)>,
    /// What is known of each: of a memory, of its elements.
    pub sources: indexmap::IndexMap<Source, Facts, rustc_hash::FxBuildHasher>,
    algebra: Algebra,
    by_structure: FxHashMap<(Node, Scalar), Id>,
    by_number: FxHashMap<(Number, Scalar), Id>,
    /// The first integer of any type with each normal form.
    by_integer: FxHashMap<Number, Id>,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id as usize].0
    }
}

impl Graph {
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn ty(&self, id: Id) -> Scalar {
        self.nodes[id as usize].1
    }

    pub fn as_constant(&self, id: Id) -> Option<Const> {
        if let Node::Const(constant) = self[id] { Some(constant) } else { None }
    }

    pub fn as_truth(&self, id: Id) -> Option<bool> {
        self.as_constant(id).map(|constant| constant.bits() != 0)
    }

    pub fn computes_with_floats(&self, id: Id) -> bool {
        let Node::Op(op, operands) = &self[id] else { return false };
        !matches!(op, Op::Select | Op::Reinterpret) && (self.ty(id).is_float() || self.ty(operands[0]).is_float())
    }

    /// The least and the greatest value of an integer.
    pub fn range(&self, id: Id) -> Range {
        let whole = (self.ty(id).lowest(), self.ty(id).highest());
        let (lowest, highest) = self.algebra.range(self.polynomial(id)).unwrap_or(whole);
        (lowest.max(whole.0), highest.min(whole.1))
    }

    pub fn constant(&mut self, constant: impl Into<Const>) -> Id {
        let constant = constant.into();
        self.add(Node::Const(constant), constant.ty(), |_| Polynomial::constant(constant.as_int()))
    }

    pub fn int(&mut self, ty: Scalar, number: impl Into<i128>) -> Id {
        self.constant(Const::int(ty, number.into()))
    }

    /// The position of a source. The facts of the first call for it hold.
    pub fn source(&mut self, source: Source, facts: Facts) -> u32 {
        let entry = self.sources.entry(source);
        let position = entry.index() as u32;
        entry.or_insert(facts);
        position
    }

    /// An input, or with an index an element of a memory.
    pub fn unknown(&mut self, source: u32, index: Option<Id>) -> Id {
        let facts = self.sources[source as usize];
        let node = index.map_or(Node::Input(source), |index| Node::Element(source, index));
        let range = if facts.ty().is_float() { bits_of(facts.ty()) } else { (facts.lowest(), facts.highest()) };
        self.add(node, facts.ty(), |graph| {
            graph.algebra.atom(Atom::Unknown(source, index.map(|index| graph.number(index))), range)
        })
    }

    /// A well-typed lanewise operation.
    pub fn op(&mut self, op: Op, ty: Scalar, operands: &[Id]) -> Id {
        let constants: Option<SmallVec<[Const; 3]>> = operands.iter().map(|&id| self.as_constant(id)).collect();
        if let Some(constants) = constants {
            return self.constant(eval::apply(op, ty, &constants));
        }
        let (first, from) = (operands[0], self.ty(operands[0]));
        match (op, self.as_constant(first), &self[first]) {
            (Op::Select, Some(truth), _) => operands[if truth.bits() != 0 { 1 } else { 2 }],
            (Op::Select, ..) if operands[1] == operands[2] => operands[1],
            (Op::Mux, Some(index), _) => {
                let chosen = usize::try_from(index.as_int()).ok().and_then(|index| operands[1..].get(index));
                *chosen.unwrap_or(&operands[operands.len() - 1])
            }
            (Op::Cast | Op::Reinterpret, ..) if from == ty => first,
            (Op::Reinterpret, _, Node::Op(Op::Reinterpret, inner)) => self.op(op, ty, &inner.clone()),
            (Op::Cast, ..) if from.is_float() && !ty.is_float() && ty.bits() < 32 => {
                let register = self.cast(first, Scalar::I32);
                self.cast(register, ty)
            }
            _ => self.add(Node::Op(op, operands.into()), ty, |graph| graph.normal_form(op, ty, operands)),
        }
    }

    /// A node like `id`, with other operands.
    pub fn with_operands(&mut self, id: Id, operands: &[Id]) -> Id {
        match self[id] {
            ref node if node.operands() == operands => id,
            Node::Element(source, _) => self.unknown(source, Some(operands[0])),
            Node::Op(op, _) => self.op(op, self.ty(id), operands),
            Node::Const(_) | Node::Input(_) => id,
        }
    }

    pub fn cast(&mut self, value: Id, to: Scalar) -> Id {
        self.op(Op::Cast, to, &[value])
    }

    pub fn test(&mut self, op: Op, a: Id, b: Id) -> Id {
        self.op(op, Scalar::Bool, &[a, b])
    }

    pub fn not(&mut self, condition: Id) -> Id {
        self.op(Op::Not, Scalar::Bool, &[condition])
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.op(Op::Select, self.ty(then), &[condition, then, otherwise])
    }

    /// Whether two values of one type have the same bits.
    pub fn same(&mut self, a: Id, b: Id) -> Id {
        let bits = if self.ty(a).is_float() { self.ty(a).unsigned() } else { self.ty(a) };
        let [a, b] = [a, b].map(|value| self.op(Op::Reinterpret, bits, &[value]));
        self.test(Op::Eq, a, b)
    }

    /// Whether a conjunction has both some condition and its negation among its parts.
    pub fn contradicts(&mut self, conjunction: Id) -> bool {
        let mut parts = indexmap::IndexSet::from([conjunction]);
        let mut next = 0;
        while let Some(&part) = parts.get_index(next) {
            if let Node::Op(Op::And, operands) = &self[part] {
                parts.extend(operands);
            }
            next += 1;
        }
        parts.iter().any(|&part| self.as_truth(part) == Some(false) || parts.contains(&self.not(part)))
    }

    /// The nodes that these depend on, themselves included, in order. It stops short of those that `is_known` accepts.
    pub fn cone(&self, roots: impl IntoIterator<Item = Id>, is_known: impl Fn(Id) -> bool) -> Vec<Id> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut pending: Vec<Id> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            if !is_known(id) && seen.insert(id) {
                pending.extend(self[id].operands());
            }
        }
        let mut cone = Vec::from_iter(seen);
        cone.sort_unstable();
        cone
    }

    fn number(&self, id: Id) -> Number {
        self.nodes[id as usize].2
    }

    fn polynomial(&self, id: Id) -> &Polynomial {
        self.algebra.polynomial(self.number(id))
    }

    /// The node with this structure, or else with this normal form, or else a new one.
    fn add(&mut self, node: Node, ty: Scalar, normal_form: impl FnOnce(&mut Graph) -> Polynomial) -> Id {
        let key = (node, ty);
        if let Some(&id) = self.by_structure.get(&key) {
            return id;
        }
        let polynomial = normal_form(self);
        let constant = polynomial.as_constant().map(|number| Const::from_bits(ty, number as u64));
        let number = self.algebra.intern(polynomial);
        let new_id = self.nodes.len() as Id;
        let id = *self.by_number.entry((number, ty)).or_insert(new_id);
        if id == new_id {
            let first = if ty.is_float() { id } else { *self.by_integer.entry(number).or_insert(id) };
            let node = match constant {
                Some(constant) => Node::Const(constant),
                None if first != id => Node::Op(Op::Cast, [first].into_iter().collect()),
                None => key.0.clone(),
            };
            self.nodes.push((node, ty, number));
        }
        self.by_structure.insert(key, id);
        id
    }

    fn normal_form(&mut self, op: Op, ty: Scalar, operands: &[Id]) -> Polynomial {
        let from = self.ty(operands[0]);
        let has_floats = ty.is_float() || operands.iter().any(|&id| self.ty(id).is_float());
        if !has_floats && let Some(polynomial) = self.integer_form(op, ty, operands) {
            return polynomial;
        }
        let mut typed: SmallVec<[_; 3]> = operands.iter().map(|&id| (self.number(id), self.ty(id))).collect();
        match op {
            // Every NaN that arithmetic makes is the same one.
            Op::Add | Op::Mul => typed.sort_unstable(),
            // Only the number matters.
            Op::Cast if !from.is_float() => typed[0].1 = Scalar::I64,
            _ => {}
        }
        let range = if ty.is_float() { bits_of(ty) } else { (ty.lowest(), ty.highest()) };
        self.algebra.atom(Atom::Typed(op, ty, typed), range)
    }

    /// `None` for an operation about which the algebra knows nothing.
    fn integer_form(&mut self, op: Op, ty: Scalar, operands: &[Id]) -> Option<Polynomial> {
        use Op::*;
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let (a, b) = (self.polynomial(first).clone(), self.polynomial(last).clone());
        let (period, constant) = (1i128 << ty.bits(), b.as_constant());
        let places = constant.map(|amount| amount.rem_euclid(ty.bits().into()));
        let algebra = &mut self.algebra;
        let congruent = match (op, constant) {
            (Cast | Reinterpret, _) => a,
            (Add | WideningAdd | WidenRightAdd, _) => a.plus(1, &b),
            (Sub | WideningSub | WidenRightSub, _) => a.plus(-1, &b),
            (Mul | WideningMul | WidenRightMul, _) => {
                algebra.reduce(&a, period).times(&algebra.reduce(&b, period), period)?
            }
            (Not, _) => a.taken_from(if ty.is_signed() { -1 } else { ty.highest() }),
            (Shl, Some(_)) => a.times(&Polynomial::constant(1 << places?), period)?,
            (Shr, Some(_)) => return algebra.quotient(&a, 1 << places?),
            (Div | Quot, Some(divisor @ 1..)) => return algebra.quotient(&a, divisor),
            (Mod | Rem, Some(divisor @ 1..)) => return Some(algebra.remainder(&a, divisor)),
            (Lt, _) => return Some(algebra.is_negative(&a.plus(-1, &b))),
            (Le, _) => return Some(algebra.is_negative(&b.plus(-1, &a)).taken_from(1)),
            (Eq | Ne, _) => {
                let period = 1 << self.ty(first).bits();
                let is_equal = self.algebra.is_multiple(&a.plus(-1, &b), period);
                return Some(if op == Eq { is_equal } else { is_equal.taken_from(1) });
            }
            (Min | Max, _) => return Some(self.extreme(op, [(a, self.range(first)), (b, self.range(last))])),
            (SaturatingCast, _) if ty != Scalar::Bool => {
                let (lowest, highest) = self.range(first);
                let limit = |end: i128| (Polynomial::constant(end), (end, end));
                let raised = self.extreme(Max, [(a, (lowest, highest)), limit(ty.lowest())]);
                let range = (lowest.max(ty.lowest()), highest.max(ty.lowest()));
                return Some(self.extreme(Min, [(raised, range), limit(ty.highest())]));
            }
            (Abs, _) => {
                let (lowest, highest) = self.range(first);
                let magnitude = self.extreme(Max, [(a.taken_from(0), (-highest, -lowest)), (a, (lowest, highest))]);
                return Some(magnitude);
            }
            (Select, _) => return Some(self.choice(a, [operands[1], last])),
            (And | Or | Xor, _) => return Some(self.bitwise(op, ty, [first, last])),
            _ => return None,
        };
        Some(self.algebra.wrap(&congruent, ty))
    }

    /// `Min` or `Max`.
    fn extreme(&mut self, op: Op, [(a, a_range), (b, b_range)]: [(Polynomial, Range); 2]) -> Polynomial {
        let gap = self.algebra.range(&a.plus(-1, &b)).unwrap_or((-1, 1));
        if gap.1 <= 0 || a_range.1 <= b_range.0 {
            return if op == Op::Min { a } else { b };
        }
        if gap.0 >= 0 || b_range.1 <= a_range.0 {
            return if op == Op::Min { b } else { a };
        }
        let pick = if op == Op::Min { i128::min } else { i128::max };
        let is_magnitude = op == Op::Max && a.plus(1, &b).as_constant() == Some(0);
        let lowest = if is_magnitude { 0 } else { pick(a_range.0, b_range.0) };
        self.commutative(op, [a, b], (lowest, pick(a_range.1, b_range.1)))
    }

    fn choice(&mut self, condition: Polynomial, [then, otherwise]: [Id; 2]) -> Polynomial {
        if let Some(gap) = self.polynomial(then).plus(-1, self.polynomial(otherwise)).as_constant() {
            return self.polynomial(otherwise).plus(gap, &condition);
        }
        if condition.leads_with_minus() {
            return self.choice(condition.taken_from(1), [otherwise, then]);
        }
        let (a, b) = (self.range(then), self.range(otherwise));
        let parts = [self.algebra.intern(condition), self.number(then), self.number(otherwise)];
        self.algebra.atom(Atom::Untyped(Op::Select, parts.into()), (a.0.min(b.0), a.1.max(b.1)))
    }

    /// In two's complement these give the same number at any width.
    fn bitwise(&mut self, op: Op, ty: Scalar, mut operands: [Id; 2]) -> Polynomial {
        operands.sort_by_key(|&id| self.as_constant(id).is_some());
        let [a, b] = operands.map(|id| self.polynomial(id).clone());
        let [a_range, b_range] = operands.map(|id| self.range(id));
        let all_ones = if ty.is_signed() { -1 } else { ty.highest() };
        let is_low_mask = |mask: i128| mask >= 0 && (mask + 1).count_ones() == 1;
        match (op, b.as_constant()) {
            (Op::Or | Op::Xor, Some(0)) | (Op::And, Some(-1)) => a,
            (Op::And, Some(mask)) if is_low_mask(mask) => self.algebra.remainder(&a, mask + 1),
            (Op::Or, Some(mask)) if mask == all_ones => b,
            (Op::Xor, Some(mask)) if mask == all_ones => a.taken_from(all_ones),
            (Op::And | Op::Or, _) if a == b => a,
            (_, _) if a == b => Polynomial::constant(0),
            (_, _) if ty == Scalar::Bool && a == b.taken_from(1) => Polynomial::constant((op != Op::And).into()),
            (Op::Or, _) if a_range.0 >= 0 && b_range.0 >= 0 && a_range.1.max(b_range.1) <= 1 => {
                self.commutative(Op::And, [a.taken_from(1), b.taken_from(1)], (0, 1)).taken_from(1)
            }
            _ => {
                let widest = [a_range.1, b_range.1, !a_range.0, !b_range.0].into_iter().max().unwrap_or(0).max(0);
                let top = (widest as u128 + 1).next_power_of_two() as i128 - 1;
                let bound = |(lowest, highest): Range| if lowest >= 0 { highest } else { top };
                let range = match op {
                    Op::And if a_range.0.max(b_range.0) >= 0 => (0, bound(a_range).min(bound(b_range))),
                    _ => (if a_range.0.min(b_range.0) >= 0 { 0 } else { !top }, top),
                };
                self.commutative(op, [a, b], range)
            }
        }
    }

    fn commutative(&mut self, op: Op, operands: [Polynomial; 2], range: Range) -> Polynomial {
        let mut numbers = operands.map(|operand| self.algebra.intern(operand));
        numbers.sort_unstable();
        self.algebra.atom(Atom::Untyped(op, numbers.into_iter().collect()), range)
    }
}

fn bits_of(ty: Scalar) -> Range {
    (0, ty.mask().into())
}
