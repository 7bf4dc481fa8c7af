//! Normal forms of integers and conditions: sums of atoms, with constant coefficients.
//!
//! Each e-class has a form, so sums that differ only by associativity, commutativity or distribution are one class
//! without any rule having to search for that.
//!
//! A form and its atoms denote whole numbers, which never wrap. A value of the kernel is *congruent* to its form, modulo
//! two to its width. That is enough for sums and products. An order or a quotient needs the value itself, so it takes
//! the *exact* form: the same one where its bounds fit the type, and otherwise an opaque [`Atom::Wrapped`]. A `bool` is
//! 0 or 1, and its form is always exact.
//!
//! Whatever would pass a limit gives `None`, and its class becomes an opaque [`Atom::Leaf`].

mod choices;
mod conditions;
mod division;
mod operations;
mod order;

use std::hash::BuildHasher;

use egg::Id;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use sylvite_ir::Scalar;

use crate::analysis::{Facts, gcd};
pub use operations::{Operand, has_form};

const MAX_TERMS: usize = 32;
/// Atoms in a form, at any depth. This also bounds the depth of every recursion on one.
const MAX_SIZE: u32 = 96;
/// With these two, no bound of a sum overflows an `i128`.
const MAX_COEFFICIENT: u64 = 1 << 40;
const MAX_BOUND: u128 = 1 << 70;

/// How far from zero the leaves lie, at each of the points where atoms are sampled.
const SAMPLE_REACHES: [i64; 6] = [2, 12, 100, 400, 400, 1 << 16];
type Samples = [i64; SAMPLE_REACHES.len()];

/// Atoms are numbered as they are made, so each comes after those inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AtomId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TermsId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub atom: AtomId,
    pub coefficient: i64,
}

/// In the order of their atoms, none of which comes twice or has the coefficient zero.
pub type Terms = SmallVec<[Term; 6]>;

/// A sum of terms and a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Form {
    pub terms: TermsId,
    pub constant: i64,
}

pub type Forms = SmallVec<[Form; 3]>;

impl Form {
    pub const ZERO: Form = Form::number(0);
    pub const ONE: Form = Form::number(1);

    pub const fn number(constant: i64) -> Form {
        Form { terms: TermsId(0), constant }
    }

    pub fn as_number(self) -> Option<i64> {
        (self.terms == TermsId(0)).then_some(self.constant)
    }

    pub fn offset(self, by: i64) -> Option<Form> {
        Some(Form { constant: self.constant.checked_add(by)?, ..self })
    }

    pub fn without_constant(self) -> Form {
        Form { constant: 0, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// The value of a class.
    Leaf(Id, Scalar),
    /// The number of this type that is congruent to the form.
    Wrapped(Scalar, Form),
    /// Of two or more atoms, in order.
    Product(SmallVec<[AtomId; 4]>),
    /// One of two or more forms.
    Choice(Choice, Forms),
    /// Rounded down. The divisor is at least two.
    Quotient(Form, i64),
    Remainder(Form, i64),
    /// Whether the form is zero or more. It came from a comparison of this type.
    NotNegative(Scalar, Form),
    /// Whether the form is congruent to zero at this type.
    Zero(Scalar, Form),
    /// Whether two or more conditions all hold.
    All(Forms),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Choice {
    Min,
    Max,
    /// The first if this condition holds, and otherwise the second.
    Select(Form),
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub lowest: i128,
    pub highest: i128,
}

impl Bounds {
    const TRUTH: Bounds = Bounds { lowest: 0, highest: 1 };

    fn of(facts: Facts) -> Bounds {
        Bounds { lowest: facts.lowest(), highest: facts.highest() }
    }

    fn times(self, other: Bounds) -> Option<Bounds> {
        let mut corners = [0; 4];
        for (at, corner) in corners.iter_mut().enumerate() {
            *corner = [self.lowest, self.highest][at / 2].checked_mul([other.lowest, other.highest][at % 2])?;
        }
        Some(Bounds { lowest: corners.into_iter().min()?, highest: corners.into_iter().max()? })
    }
}

/// What is worked out once about an atom or a list of terms.
#[derive(Clone, Copy)]
struct Summary {
    /// `None` if they are too large to hold.
    bounds: Option<Bounds>,
    size: u32,
}

/// The atoms and sums of one e-graph, each stored once.
#[derive(Clone)]
pub struct Algebra {
    atoms: IndexSet<Atom, FxBuildHasher>,
    atom_summaries: Vec<Summary>,
    /// Each atom's values at a few points. They only ever refute, so it does no harm that they may overflow.
    samples: Vec<Samples>,
    /// The sum of each atom alone.
    lone_terms: Vec<TermsId>,
    sums: IndexSet<Terms, FxBuildHasher>,
    sum_summaries: Vec<Summary>,
    /// The forms that the search for an order has been asked about, with whether it proved them not negative.
    orders: FxHashMap<Form, bool>,
    /// How many merges of the operands of a minimum or maximum are under way, each inside the one before.
    merge_depth: u32,
}

impl Algebra {
    /// With room for a kernel of this many values.
    pub fn with_capacity(values: usize) -> Algebra {
        let mut algebra = Algebra {
            atoms: IndexSet::with_capacity_and_hasher(values / 2, FxBuildHasher),
            atom_summaries: Vec::with_capacity(values / 2),
            samples: Vec::with_capacity(values / 2),
            lone_terms: Vec::with_capacity(values / 2),
            sums: IndexSet::with_capacity_and_hasher(values, FxBuildHasher),
            sum_summaries: Vec::with_capacity(values),
            orders: FxHashMap::default(),
            merge_depth: 0,
        };
        algebra.intern_terms(Terms::new());
        algebra
    }

    pub fn atom(&self, id: AtomId) -> &Atom {
        &self.atoms[id.0 as usize]
    }

    pub fn terms(&self, form: Form) -> &[Term] {
        &self.sums[form.terms.0 as usize]
    }

    /// The terms, to walk while more forms are made.
    pub fn copy_terms(&self, form: Form) -> Terms {
        Terms::from_slice(self.terms(form))
    }

    /// The only term's atom and coefficient.
    pub fn sole_term(&self, form: Form) -> Option<(&Atom, i64)> {
        let &[term] = self.terms(form) else { return None };
        Some((self.atom(term.atom), term.coefficient))
    }

    pub fn size(&self, form: Form) -> u32 {
        self.sum_summaries[form.terms.0 as usize].size
    }

    pub fn bounds(&self, form: Form) -> Option<Bounds> {
        let Bounds { lowest, highest } = self.sum_summaries[form.terms.0 as usize].bounds?;
        Some(Bounds { lowest: lowest + i128::from(form.constant), highest: highest + i128::from(form.constant) })
    }

    /// The distance between the bounds.
    pub fn width(&self, form: Form) -> i128 {
        self.bounds(form).map_or(i128::MAX, |bounds| bounds.highest - bounds.lowest)
    }

    /// Whether a value of this type that is congruent to the form is equal to it.
    pub fn fits(&self, form: Form, ty: Scalar) -> bool {
        self.bounds(form).is_some_and(|bounds| ty.lowest() <= bounds.lowest && bounds.highest <= ty.highest())
    }

    /// The greatest common divisor of the coefficients, or zero if there are none.
    pub fn common_factor(&self, form: Form) -> i64 {
        self.terms(form).iter().fold(0, |factor, term| gcd(factor, term.coefficient.unsigned_abs())) as i64
    }

    pub fn lone(&self, atom: AtomId) -> Form {
        Form { terms: self.lone_terms[atom.0 as usize], constant: 0 }
    }
}

/// Arithmetic on whole numbers.
impl Algebra {
    /// `form + other * scale`.
    pub fn plus_scaled(&mut self, form: Form, other: Form, scale: i64) -> Option<Form> {
        let constant = form.constant.checked_add(other.constant.checked_mul(scale)?)?;
        if other.as_number().is_some() || scale == 0 {
            return Some(Form { constant, ..form });
        } else if form.as_number().is_some() && scale == 1 {
            return Some(Form { constant, ..other });
        }
        let mut terms = Terms::new();
        let mut left = self.terms(form);
        for term in self.terms(other) {
            let mut coefficient = term.coefficient.checked_mul(scale)?;
            while let Some((first, rest)) = left.split_first().filter(|(first, _)| first.atom <= term.atom) {
                if first.atom == term.atom {
                    coefficient = coefficient.checked_add(first.coefficient)?;
                } else {
                    terms.push(*first);
                }
                left = rest;
            }
            if coefficient != 0 {
                terms.push(Term { atom: term.atom, coefficient });
            }
        }
        terms.extend_from_slice(left);
        self.sum(terms, constant)
    }

    pub fn plus(&mut self, form: Form, other: Form) -> Option<Form> {
        self.plus_scaled(form, other, 1)
    }

    pub fn minus(&mut self, form: Form, other: Form) -> Option<Form> {
        self.plus_scaled(form, other, -1)
    }

    pub fn scaled(&mut self, form: Form, scale: i64) -> Option<Form> {
        self.plus_scaled(Form::ZERO, form, scale)
    }

    /// Each coefficient divided by a positive factor of them all, and the constant rounded down.
    pub fn divided(&mut self, form: Form, factor: i64) -> Option<Form> {
        if factor == 1 {
            return Some(form);
        }
        let terms = self.terms(form).iter().map(|term| Term { coefficient: term.coefficient / factor, ..*term });
        self.sum(terms.collect(), form.constant.div_euclid(factor))
    }

    /// The terms that `is_wanted` accepts, and then the other terms with the constant.
    pub fn partition(&mut self, form: Form, mut is_wanted: impl FnMut(&Algebra, Term) -> bool) -> Option<(Form, Form)> {
        let (wanted, others): (Terms, Terms) =
            self.terms(form).iter().copied().partition(|&term| is_wanted(self, term));
        Some(match (wanted.is_empty(), others.is_empty()) {
            (true, _) => (Form::ZERO, form),
            (_, true) => (form.without_constant(), Form::number(form.constant)),
            _ => (self.sum(wanted, 0)?, self.sum(others, form.constant)?),
        })
    }

    /// The form without one of its terms.
    pub fn without(&mut self, form: Form, term: Term) -> Option<Form> {
        self.plus_scaled(form, self.lone(term.atom), -term.coefficient)
    }

    /// The form of terms that are in order, unless it passes a limit.
    pub fn sum(&mut self, terms: Terms, constant: i64) -> Option<Form> {
        if terms.len() > MAX_TERMS || terms.iter().any(|term| term.coefficient.unsigned_abs() > MAX_COEFFICIENT) {
            return None;
        }
        let form = Form { terms: self.intern_terms(terms), constant };
        (self.size(form) <= MAX_SIZE).then_some(form)
    }
}

/// Storing.
impl Algebra {
    fn intern_terms(&mut self, terms: Terms) -> TermsId {
        let (position, is_new) = self.sums.insert_full(terms);
        if is_new {
            let mut total = Summary { bounds: Some(Bounds { lowest: 0, highest: 0 }), size: 0 };
            for term in &self.sums[position] {
                let atom = &self.atom_summaries[term.atom.0 as usize];
                total.size += atom.size;
                total.bounds = total.bounds.zip(atom.bounds).map(|(total, atom)| {
                    let [p, q] = [atom.lowest, atom.highest].map(|end| end * i128::from(term.coefficient));
                    Bounds { lowest: total.lowest + p.min(q), highest: total.highest + p.max(q) }
                });
            }
            self.sum_summaries.push(total);
        }
        TermsId(position as u32)
    }

    /// The form of a class that is not taken apart.
    pub fn leaf(&mut self, class: Id, facts: Facts) -> Form {
        self.intern_atom(Atom::Leaf(class, facts.ty()), Some(Bounds::of(facts)))
    }

    /// The form of an atom that is made of others: a number, if its bounds leave only one.
    fn compound(&mut self, atom: Atom) -> Option<Form> {
        let bounds = self.bounds_of_compound(&atom);
        if let Some(bounds) = bounds.filter(|bounds| bounds.lowest == bounds.highest) {
            return bounds.lowest.try_into().ok().map(Form::number);
        }
        let form = self.intern_atom(atom, bounds);
        (self.size(form) <= MAX_SIZE).then_some(form)
    }

    fn intern_atom(&mut self, atom: Atom, bounds: Option<Bounds>) -> Form {
        let (position, is_new) = self.atoms.insert_full(atom);
        let id = AtomId(position as u32);
        if is_new {
            let is_small =
                |bounds: &Bounds| bounds.lowest.unsigned_abs().max(bounds.highest.unsigned_abs()) <= MAX_BOUND;
            let bounds = bounds.filter(is_small);
            self.atom_summaries.push(Summary { bounds, size: self.size_of_atom(self.atom(id)) });
            self.samples.push(self.sample_atom(id, bounds));
            let lone = self.intern_terms(Terms::from_slice(&[Term { atom: id, coefficient: 1 }]));
            self.lone_terms.push(lone);
        }
        self.lone(id)
    }

    fn size_of_atom(&self, atom: &Atom) -> u32 {
        let total = |forms: &Forms| forms.iter().map(|&form| self.size(form)).sum::<u32>();
        1 + match atom {
            Atom::Leaf(..) => 0,
            Atom::Product(factors) => factors.iter().map(|&factor| self.size(self.lone(factor))).sum(),
            Atom::Choice(Choice::Select(condition), forms) => self.size(*condition) + total(forms),
            Atom::Choice(_, forms) | Atom::All(forms) => total(forms),
            Atom::Quotient(form, _) | Atom::Remainder(form, _) => self.size(*form),
            Atom::Wrapped(_, form) | Atom::NotNegative(_, form) | Atom::Zero(_, form) => self.size(*form),
        }
    }

    fn bounds_of_compound(&self, atom: &Atom) -> Option<Bounds> {
        match atom {
            Atom::Leaf(_, ty) | Atom::Wrapped(ty, _) => Some(Bounds::of(Facts::unknown(*ty))),
            Atom::Product(factors) => {
                let one = Bounds { lowest: 1, highest: 1 };
                factors.iter().try_fold(one, |product, &factor| product.times(self.bounds(self.lone(factor))?))
            }
            Atom::Choice(choice, forms) => forms[1..].iter().try_fold(self.bounds(forms[0])?, |a, &form| {
                let b = self.bounds(form)?;
                Some(Bounds {
                    lowest: if *choice == Choice::Max { a.lowest.max(b.lowest) } else { a.lowest.min(b.lowest) },
                    highest: if *choice == Choice::Min { a.highest.min(b.highest) } else { a.highest.max(b.highest) },
                })
            }),
            Atom::Quotient(dividend, divisor) => {
                let Bounds { lowest, highest } = self.bounds(*dividend)?;
                let divisor = i128::from(*divisor);
                Some(Bounds { lowest: lowest.div_euclid(divisor), highest: highest.div_euclid(divisor) })
            }
            Atom::Remainder(_, divisor) => Some(Bounds { lowest: 0, highest: i128::from(*divisor) - 1 }),
            Atom::NotNegative(..) | Atom::Zero(..) | Atom::All(_) => Some(Bounds::TRUTH),
        }
    }

    fn sample(&self, form: Form) -> Samples {
        let mut total = [form.constant; SAMPLE_REACHES.len()];
        for term in self.terms(form) {
            for (total, value) in total.iter_mut().zip(self.samples[term.atom.0 as usize]) {
                *total = total.wrapping_add(value.wrapping_mul(term.coefficient));
            }
        }
        total
    }

    /// An atom that the search for an order does not look into is given arbitrary values within its bounds.
    fn sample_atom(&self, id: AtomId, bounds: Option<Bounds>) -> Samples {
        match self.atom(id) {
            Atom::Quotient(dividend, divisor) => self.sample(*dividend).map(|value| value.div_euclid(*divisor)),
            Atom::Choice(choice, forms) => {
                let mut chosen = self.sample(forms[0]);
                for &form in &forms[1..] {
                    let other = self.sample(form);
                    chosen = std::array::from_fn(|at| match choice {
                        Choice::Min => chosen[at].min(other[at]),
                        Choice::Max => chosen[at].max(other[at]),
                        Choice::Select(_) => [chosen[at], other[at]][at % 2],
                    });
                }
                chosen
            }
            _ => std::array::from_fn(|at| {
                let noise = FxBuildHasher.hash_one(FxBuildHasher.hash_one((id, at)));
                let value = (noise >> 16) as i64 % (2 * SAMPLE_REACHES[at] + 1) - SAMPLE_REACHES[at];
                bounds.map_or(value, |bounds| i128::from(value).clamp(bounds.lowest, bounds.highest) as i64)
            }),
        }
    }
}
