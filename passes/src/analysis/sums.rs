//! Every `i32` as a sum of terms and a constant, modulo two to the 32.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Kernel, Node, Op, Scalar, Type, Value, ValueMap};

/// A longer sum, or a product of more factors, stands as one opaque term. This keeps the analysis linear.
const MAX_TERMS: usize = 12;
const MAX_DEGREE: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Term {
    Opaque(Value),
    /// Two of [`Sums::factor`], multiplied.
    Product(usize, usize),
}

/// Terms in order, each with its coefficient, which is not zero.
pub type Terms = SmallVec<[(Term, i32); 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    pub terms: Terms,
    pub offset: i32,
}

impl Sum {
    fn of(term: Term) -> Sum {
        Sum { terms: smallvec![(term, 1)], offset: 0 }
    }

    fn number(offset: i32) -> Sum {
        Sum { terms: Terms::new(), offset }
    }

    pub fn constant(&self) -> Option<i32> {
        self.terms.is_empty().then_some(self.offset)
    }

    /// `self + other * times`.
    pub fn plus(&self, other: &Sum, times: i32) -> Sum {
        self.plus_terms(&other.terms, times).plus_offset(other.offset.wrapping_mul(times))
    }

    fn plus_offset(self, more: i32) -> Sum {
        Sum { offset: self.offset.wrapping_add(more), ..self }
    }

    fn plus_terms(&self, other: &Terms, times: i32) -> Sum {
        let mut terms = self.terms.clone();
        for &(term, coefficient) in other {
            let more = coefficient.wrapping_mul(times);
            match terms.binary_search_by_key(&term, |entry| entry.0) {
                Ok(at) => terms[at].1 = terms[at].1.wrapping_add(more),
                Err(at) => terms.insert(at, (term, more)),
            }
        }
        terms.retain(|entry| entry.1 != 0);
        Sum { terms, offset: self.offset }
    }
}

pub struct Sums {
    sums: ValueMap<Sum>,
    /// The operands of products, without their constants, each with its degree.
    factors: IndexSet<(Terms, u8), FxBuildHasher>,
}

impl Sums {
    pub fn of(kernel: &Kernel) -> Sums {
        Sums::of_types(kernel, &[Scalar::I32.into()])
    }

    /// Also takes `u32`s apart, and sees through casts between the two types.
    pub fn of_words(kernel: &Kernel) -> Sums {
        Sums::of_types(kernel, &[Scalar::I32.into(), Scalar::U32.into()])
    }

    fn of_types(kernel: &Kernel, types: &[Type]) -> Sums {
        let mut this = Sums { sums: ValueMap::default(), factors: IndexSet::default() };
        this.sums = kernel.derive(|value, known: &ValueMap<Sum>| {
            let number = |value| kernel.as_int(value).map(|number| number as i32);
            let sum = match &kernel[value] {
                _ if !types.contains(&kernel.ty(value)) => return Sum::default(),
                Node::Const(_) => number(value).map(Sum::number),
                Node::Op(op, operands) => match (op, &operands[..]) {
                    (Op::Cast | Op::Reinterpret, &[a]) if types.contains(&kernel.ty(a)) => Some(known[a].clone()),
                    (Op::Add, &[a, b]) => Some(known[a].plus(&known[b], 1)),
                    (Op::Sub, &[a, b]) => Some(known[a].plus(&known[b], -1)),
                    (Op::Mul, &[a, b]) => this.product(&known[a], &known[b]),
                    (Op::Shl, &[a, b]) => number(b).map(|shift| Sum::default().plus(&known[a], 1 << (shift & 31))),
                    _ => None,
                },
                _ => None,
            };
            sum.filter(|sum| sum.terms.len() <= MAX_TERMS).unwrap_or_else(|| Sum::of(Term::Opaque(value)))
        });
        this
    }

    /// The form of an `i32` value.
    pub fn get(&self, value: Value) -> &Sum {
        &self.sums[value]
    }

    /// Whether a value has been taken apart, and so is not a term itself.
    pub fn is_expanded(&self, kernel: &Kernel, value: Value) -> bool {
        let is_arithmetic = kernel.ty(value) == Scalar::I32.into() && kernel.op(value).is_some();
        is_arithmetic && self.sums[value].terms[..] != [(Term::Opaque(value), 1)]
    }

    fn factor(&self, id: usize) -> &Terms {
        &self.factors[id].0
    }

    /// What the terms grow by when `index` grows by one, if that is the same in every iteration.
    pub fn step(&self, terms: &Terms, index: Value, is_invariant: &dyn Fn(Value) -> bool) -> Option<Sum> {
        terms.iter().try_fold(Sum::default(), |total, &(term, coefficient)| match term {
            Term::Opaque(value) if value == index => Some(total.plus_offset(coefficient)),
            Term::Opaque(value) => is_invariant(value).then_some(total),
            Term::Product(left, right) => {
                let step = |id| self.step(self.factor(id), index, is_invariant)?.constant();
                match (step(left)?, step(right)?) {
                    (step, 0) => Some(total.plus_terms(self.factor(right), step.wrapping_mul(coefficient))),
                    (0, step) => Some(total.plus_terms(self.factor(left), step.wrapping_mul(coefficient))),
                    _ => None,
                }
            }
        })
    }

    /// Only the constants are multiplied out, so that `(y + 1) * stride` is `y * stride + stride`.
    fn product(&mut self, a: &Sum, b: &Sum) -> Option<Sum> {
        let linear = Sum::default().plus(a, b.offset).plus_terms(&b.terms, a.offset);
        if a.terms.is_empty() || b.terms.is_empty() {
            return Some(linear);
        }
        let [(left, m), (right, n)] = [a, b].map(|side| (side.terms.clone(), self.degree(&side.terms)));
        (m + n <= MAX_DEGREE).then(|| {
            let (left, right) = (self.factors.insert_full((left, m)).0, self.factors.insert_full((right, n)).0);
            linear.plus(&Sum::of(Term::Product(left.min(right), left.max(right))), 1)
        })
    }

    fn degree(&self, terms: &Terms) -> u8 {
        let of_term = |&(term, _): &(Term, i32)| match term {
            Term::Opaque(_) => 1,
            Term::Product(left, right) => self.factors[left].1 + self.factors[right].1,
        };
        terms.iter().map(of_term).max().unwrap_or(0)
    }
}
