//! An `i32` multiplied out in full, modulo two to the 32.
//!
//! [`Sums`](super::sums::Sums) is cheap enough for every value because it leaves products alone. This is for the few
//! indices whose strides must be told apart from their coordinates.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Expr, Kernel, Op, Value};

use super::facts::gcd;

/// A longer sum, a product of more factors, or what lies deeper stands as one opaque factor.
const MAX_DEPTH: u32 = 64;
const MAX_TERMS: usize = 32;
const MAX_DEGREE: usize = 4;

/// Factors in order. The empty product is one.
pub type Monomial = SmallVec<[Value; 3]>;

/// Monomials in order, each with its coefficient, which is not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(Vec<(Monomial, i32)>);

impl FromIterator<(Monomial, i32)> for Polynomial {
    fn from_iter<I: IntoIterator<Item = (Monomial, i32)>>(terms: I) -> Polynomial {
        let mut terms: Vec<_> = terms.into_iter().collect();
        terms.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        terms.dedup_by(|later, kept| {
            let alike = later.0 == kept.0;
            kept.1 = kept.1.wrapping_add(if alike { later.1 } else { 0 });
            alike
        });
        terms.retain(|term| term.1 != 0);
        Polynomial(terms)
    }
}

impl Polynomial {
    pub fn number(number: i32) -> Polynomial {
        [(Monomial::new(), number)].into_iter().collect()
    }

    pub fn factor(value: Value) -> Polynomial {
        Polynomial(vec![(smallvec![value], 1)])
    }

    pub fn terms(&self) -> &[(Monomial, i32)] {
        &self.0
    }

    pub fn coefficient(&self, monomial: &[Value]) -> i32 {
        self.0.iter().find(|term| term.0[..] == *monomial).map_or(0, |term| term.1)
    }

    pub fn constant(&self) -> Option<i32> {
        self.0.iter().all(|term| term.0.is_empty()).then(|| self.coefficient(&[]))
    }

    /// `self + other * times`.
    pub fn plus(&self, other: &Polynomial, times: i32) -> Polynomial {
        let scaled = other.0.iter().map(|(monomial, coefficient)| (monomial.clone(), coefficient.wrapping_mul(times)));
        self.0.iter().cloned().chain(scaled).collect()
    }

    pub fn times(&self, other: &Polynomial) -> Polynomial {
        let product = |(a, m): &(Monomial, i32), (b, n): &(Monomial, i32)| {
            let mut factors: Monomial = a.iter().chain(b).copied().collect();
            factors.sort_unstable();
            (factors, m.wrapping_mul(*n))
        };
        self.0.iter().flat_map(|a| other.0.iter().map(move |b| product(a, b))).collect()
    }

    /// This, without any common factor of the coefficients.
    pub fn primitive(&self) -> Polynomial {
        let common = self.0.iter().fold(0, |common, term| gcd(term.1.unsigned_abs().into(), common)) as i64;
        Polynomial(self.0.iter().map(|(monomial, n)| (monomial.clone(), (i64::from(*n) / common) as i32)).collect())
    }

    /// Adds the polynomial to `start`, with whatever `factor` gives for each factor. The constant goes last, so that
    /// neighbouring indices share the rest.
    pub fn added_to<'b>(&self, start: Expr<'b>, mut factor: impl FnMut(Value) -> Expr<'b>) -> Expr<'b> {
        self.0.iter().rev().fold(start, |total, (monomial, coefficient)| {
            let product = monomial.iter().fold(start.like(1), |product, &value| product * factor(value));
            if *coefficient == -1 { total - product } else { total + product * *coefficient }
        })
    }
}

/// Multiplies values out on demand.
pub struct Polynomials<'k> {
    kernel: &'k Kernel,
    known: FxHashMap<Value, Polynomial>,
}

impl<'k> Polynomials<'k> {
    pub fn of(kernel: &'k Kernel) -> Polynomials<'k> {
        Polynomials { kernel, known: FxHashMap::default() }
    }

    /// The form of an `i32`.
    pub fn get(&mut self, value: Value) -> Polynomial {
        self.at_depth(value, 0)
    }

    fn at_depth(&mut self, value: Value, depth: u32) -> Polynomial {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let kernel = self.kernel;
        let mut get = |operand| self.at_depth(operand, depth + 1);
        let expanded = match kernel.op(value).filter(|_| depth < MAX_DEPTH) {
            Some((Op::Add, &[a, b])) => Some(get(a).plus(&get(b), 1)),
            Some((Op::Sub, &[a, b])) => Some(get(a).plus(&get(b), -1)),
            Some((Op::Mul, &[a, b])) => Some(get(a).times(&get(b))),
            Some((Op::Shl, &[a, b])) => {
                let shift = kernel.as_int(b).filter(|shift| (0..32).contains(shift));
                shift.map(|shift| Polynomial::default().plus(&get(a), 1 << shift))
            }
            _ => kernel.as_int(value).map(|number| Polynomial::number(number as i32)),
        };
        let is_small = |it: &Polynomial| it.0.len() <= MAX_TERMS && it.0.iter().all(|term| term.0.len() <= MAX_DEGREE);
        let form = expanded.filter(is_small).unwrap_or_else(|| Polynomial::factor(value));
        self.known.insert(value, form.clone());
        form
    }
}
