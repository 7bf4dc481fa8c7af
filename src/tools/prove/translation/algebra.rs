//! Integers as polynomials, in a form that is the same for many ways of writing one number.
//!
//! A polynomial stands for a whole number, not for its bits, so it has no type. Wrapping is a remainder: at `u8`,
//! `a + b` is `(a + b) mod 256`, and so is `(a + b) & 255` at `u32`. Whatever is not a sum or a product is an [`Atom`].
//! Each atom has a range, from which many remainders, minima and comparisons can be settled.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use sylvite_ir::{Op, Scalar};

/// The most products that one multiplication may expand to.
const MAX_TERMS: usize = 256;

/// An interned polynomial. Two that are the same are the same number at every input.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Number(u32);

/// The least and the greatest value.
pub type Range = (i128, i128);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Atom {
    /// An input, or an element at an index.
    Unknown(u32, Option<Number>),
    /// The remainder and the floor of a division by a positive constant.
    Remainder(Number, i128),
    Quotient(Number, i128),
    /// One if the number is negative, or if it is zero. Otherwise zero.
    IsNegative(Number),
    IsZero(Number),
    /// An operation on whole numbers, whatever their types.
    Untyped(Op, SmallVec<[Number; 3]>),
    /// Any other, with the types of its result and operands. A float stands for its bits.
    Typed(Op, Scalar, SmallVec<[(Number, Scalar); 3]>),
}

/// The positions of some atoms, in order. The constant term has none.
type Product = SmallVec<[u32; 2]>;

/// Products with their coefficients, in order.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(Vec<(Product, i128)>);

impl Polynomial {
    pub fn constant(number: i128) -> Polynomial {
        Polynomial::of(vec![(Product::new(), number)])
    }

    fn of(mut terms: Vec<(Product, i128)>) -> Polynomial {
        terms.sort_by(|a, b| a.0.cmp(&b.0));
        terms.dedup_by(|later, earlier| {
            let is_alike = later.0 == earlier.0;
            earlier.1 += if is_alike { later.1 } else { 0 };
            is_alike
        });
        terms.retain(|term| term.1 != 0);
        Polynomial(terms)
    }

    pub fn as_constant(&self) -> Option<i128> {
        match &self.0[..] {
            [] => Some(0),
            [(product, number)] if product.is_empty() => Some(*number),
            _ => None,
        }
    }

    /// `self + factor * other`.
    pub fn plus(&self, factor: i128, other: &Polynomial) -> Polynomial {
        let scaled = other.0.iter().map(|(product, coefficient)| (product.clone(), coefficient * factor));
        Polynomial::of(self.0.iter().cloned().chain(scaled).collect())
    }

    pub fn offset(&self, number: i128) -> Polynomial {
        self.plus(number, &Polynomial::constant(1))
    }

    /// `number - self`.
    pub fn taken_from(&self, number: i128) -> Polynomial {
        Polynomial::constant(number).plus(-1, self)
    }

    /// Congruent to the product, unless that has too many terms.
    pub fn times(&self, other: &Polynomial, modulus: i128) -> Option<Polynomial> {
        if self.0.len() * other.0.len() > MAX_TERMS && self.0.len().min(other.0.len()) > 1 {
            return None;
        }
        let mut terms = Vec::new();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut product: Product = left.iter().chain(right).copied().collect();
                product.sort_unstable();
                terms.push((product, balanced(balanced(*a, modulus) * balanced(*b, modulus), modulus)));
            }
        }
        Some(Polynomial::of(terms))
    }

    pub fn leads_with_minus(&self) -> bool {
        self.0.last().is_some_and(|term| term.1 < 0)
    }
}

/// The number nearest to zero that is congruent to `number`.
fn balanced(number: i128, modulus: i128) -> i128 {
    if number.abs() < modulus / 2 {
        return number;
    }
    let remainder = number.rem_euclid(modulus);
    if 2 * remainder > modulus { remainder - modulus } else { remainder }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

#[derive(Default)]
pub struct Algebra {
    atoms: IndexMap<Atom, Range, FxBuildHasher>,
    numbers: IndexSet<Polynomial, FxBuildHasher>,
}

impl Algebra {
    pub fn intern(&mut self, polynomial: Polynomial) -> Number {
        Number(self.numbers.insert_full(polynomial).0 as u32)
    }

    pub fn polynomial(&self, number: Number) -> &Polynomial {
        &self.numbers[number.0 as usize]
    }

    /// An atom that always lies in `range`.
    pub fn atom(&mut self, atom: Atom, range: Range) -> Polynomial {
        if range.0 == range.1 {
            return Polynomial::constant(range.0);
        }
        let entry = self.atoms.entry(atom);
        let position = entry.index() as u32;
        let known = entry.or_insert(range);
        *known = (known.0.max(range.0), known.1.min(range.1));
        Polynomial(vec![([position].into_iter().collect(), 1)])
    }

    /// `None` if it is beyond 128 bits.
    pub fn range(&self, polynomial: &Polynomial) -> Option<Range> {
        let (mut lowest, mut highest) = (0i128, 0i128);
        for (product, coefficient) in &polynomial.0 {
            let (mut low, mut high) = (*coefficient, *coefficient);
            for &atom in product {
                let (a, b) = self.atoms[atom as usize];
                let corners = [low.checked_mul(a)?, low.checked_mul(b)?, high.checked_mul(a)?, high.checked_mul(b)?];
                (low, high) = (corners.into_iter().min()?, corners.into_iter().max()?);
            }
            (lowest, highest) = (lowest.checked_add(low)?, highest.checked_add(high)?);
        }
        Some((lowest, highest))
    }

    /// A congruent polynomial with small coefficients, and without the remainders that make no difference.
    pub fn reduce(&self, polynomial: &Polynomial, modulus: i128) -> Polynomial {
        let mut terms = Vec::with_capacity(polynomial.0.len());
        for (product, coefficient) in &polynomial.0 {
            let coefficient = balanced(*coefficient, modulus);
            match self.open(product, coefficient, modulus) {
                Some(opened) => terms.extend(self.reduce(&opened, modulus).0),
                None => terms.push((product.clone(), coefficient)),
            }
        }
        let mut sum = Polynomial::of(terms);
        for term in &mut sum.0 {
            term.1 = balanced(term.1, modulus);
        }
        sum.0.retain(|term| term.1 != 0);
        sum
    }

    /// A term with one of its remainders replaced by that one's dividend, if that keeps it congruent.
    fn open(&self, product: &Product, coefficient: i128, modulus: i128) -> Option<Polynomial> {
        product.iter().enumerate().find_map(|(position, &atom)| {
            let (&Atom::Remainder(dividend, divisor), _) = self.atoms.get_index(atom as usize)? else { return None };
            if divisor % (modulus / gcd(modulus, coefficient)) != 0 {
                return None;
            }
            let mut others = product.clone();
            others.remove(position);
            Polynomial(vec![(others, coefficient)]).times(self.polynomial(dividend), modulus)
        })
    }

    /// The remainder by a positive constant.
    pub fn remainder(&mut self, dividend: &Polynomial, modulus: i128) -> Polynomial {
        let reduced = self.reduce(dividend, modulus);
        if let Some(period) = self.period(&reduced, modulus) {
            return reduced.offset(-period * modulus);
        }
        let is_plain = || dividend.0.iter().all(|(product, factor)| self.open(product, *factor, modulus).is_none());
        if self.period(dividend, modulus) == Some(0) && is_plain() {
            return dividend.clone();
        }
        let common = reduced.0.iter().fold(modulus, |common, term| gcd(common, term.1));
        if common > 1 {
            let divided =
                Polynomial(reduced.0.into_iter().map(|(product, factor)| (product, factor / common)).collect());
            return Polynomial::default().plus(common, &self.remainder(&divided, modulus / common));
        }
        let dividend = self.intern(reduced);
        self.atom(Atom::Remainder(dividend, modulus), (0, modulus - 1))
    }

    /// The number of a type that is congruent to this one.
    pub fn wrap(&mut self, number: &Polynomial, ty: Scalar) -> Polynomial {
        self.remainder(&number.offset(-ty.lowest()), 1 << ty.bits()).offset(ty.lowest())
    }

    /// The floor of a division by a positive constant.
    pub fn quotient(&mut self, dividend: &Polynomial, divisor: i128) -> Option<Polynomial> {
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for (product, coefficient) in &dividend.0 {
            let stays = if product.is_empty() || coefficient % divisor == 0 {
                coefficient.rem_euclid(divisor)
            } else {
                *coefficient
            };
            whole.push((product.clone(), (coefficient - stays) / divisor));
            rest.push((product.clone(), stays));
        }
        let rest = Polynomial::of(rest);
        let (lowest, highest) = self.range(&rest)?;
        let range = (lowest.div_euclid(divisor), highest.div_euclid(divisor));
        let rest = self.intern(rest);
        Some(Polynomial::of(whole).plus(1, &self.atom(Atom::Quotient(rest, divisor), range)))
    }

    pub fn is_negative(&mut self, number: &Polynomial) -> Polynomial {
        match self.range(number) {
            Some((_, ..0)) => Polynomial::constant(1),
            Some((0.., _)) => Polynomial::constant(0),
            Some((-1, 0)) => number.taken_from(0),
            _ if number.leads_with_minus() => self.is_negative(&number.taken_from(-1)).taken_from(1),
            _ => {
                let number = self.intern(number.clone());
                self.atom(Atom::IsNegative(number), (0, 1))
            }
        }
    }

    /// Whether a number is a multiple of `modulus`.
    pub fn is_multiple(&mut self, number: &Polynomial, modulus: i128) -> Polynomial {
        let reduced = self.reduce(number, modulus);
        let reduced = if reduced.leads_with_minus() { reduced.taken_from(0) } else { reduced };
        let is_small = self.range(&reduced).is_some_and(|(lowest, highest)| -modulus < lowest && highest < modulus);
        let number = if is_small { reduced } else { self.remainder(&reduced, modulus) };
        match self.range(&number) {
            Some((1.., _) | (_, ..0)) => Polynomial::constant(0),
            Some((0, 0 | 1)) => number.taken_from(1),
            Some((-1, 0)) => number.offset(1),
            _ => {
                let number = self.intern(number);
                self.atom(Atom::IsZero(number), (0, 1))
            }
        }
    }

    /// Which multiple of `modulus` a number is always at or just above.
    fn period(&self, number: &Polynomial, modulus: i128) -> Option<i128> {
        let (lowest, highest) = self.range(number)?;
        Some(lowest.div_euclid(modulus)).filter(|&period| period == highest.div_euclid(modulus))
    }
}
