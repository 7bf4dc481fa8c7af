//! The canonical form of an index, and arithmetic on it.

use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Expr, Value};

use super::facts::gcd;

/// A constant times a product of values, such as `4 * y * stride`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Term {
    /// The values, in order. There is at least one, and one may come twice.
    pub factors: SmallVec<[Value; 4]>,
    /// The constant, which is not zero.
    pub coefficient: i32,
}

/// A 32-bit integer as a sum of [`Term`]s and a constant, modulo two to the 32.
///
/// Products are multiplied out, because an image's strides are not constants: `(y + 1) * stride + x` is affine in `x`
/// and `y`, with the terms `y * stride`, `stride` and `x`. Equal forms stand for equal numbers, however the arithmetic
/// wraps, so a distance is a subtraction. [`AffineForms`](super::AffineForms) gives the form of each value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    /// In the order of their factors. Neighbouring indices differ only in the constant, and share these.
    terms: Arc<[Term]>,
    constant: i32,
}

impl From<i32> for Affine {
    fn from(constant: i32) -> Affine {
        Affine { terms: Arc::default(), constant }
    }
}

/// The form whose only term is the value itself.
impl From<Value> for Affine {
    fn from(value: Value) -> Affine {
        let term = Term { factors: smallvec![value], coefficient: 1 };
        Affine { terms: Arc::new([term]), constant: 0 }
    }
}

impl Affine {
    /// The sum of terms that may be in any order, repeat or cancel.
    fn from_terms(mut terms: Vec<Term>, constant: i32) -> Affine {
        terms.sort_by(|a, b| a.factors.cmp(&b.factors));
        terms.dedup_by(|later, earlier| {
            let are_alike = later.factors == earlier.factors;
            if are_alike {
                earlier.coefficient = earlier.coefficient.wrapping_add(later.coefficient);
            }
            are_alike
        });
        terms.retain(|term| term.coefficient != 0);
        Affine { terms: terms.into(), constant }
    }

    /// The terms besides the constant.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The constant that is added to the terms.
    pub fn offset(&self) -> i32 {
        self.constant
    }

    /// The terms alone.
    pub fn without_offset(&self) -> Affine {
        Affine { terms: self.terms.clone(), constant: 0 }
    }

    /// The number, if there are no terms.
    pub fn as_constant(&self) -> Option<i32> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Whether this is the number zero.
    pub fn is_zero(&self) -> bool {
        self.as_constant() == Some(0)
    }

    /// The values in the terms, with repeats.
    pub fn factors(&self) -> impl Iterator<Item = Value> + '_ {
        self.terms.iter().flat_map(|term| term.factors.iter().copied())
    }

    /// The coefficient of the term with exactly these factors, or zero.
    pub fn coefficient_of(&self, factors: &[Value]) -> i32 {
        let term = self.terms.iter().find(|term| term.factors[..] == *factors);
        term.map_or(0, |term| term.coefficient)
    }

    /// `self - other`, if that is a constant.
    pub fn offset_from(&self, other: &Affine) -> Option<i32> {
        (self.terms == other.terms).then(|| self.constant.wrapping_sub(other.constant))
    }

    /// Whether the two differ whatever their factors are, as `x` and `x + 1` do, or `2 * x` and `2 * y + 1`.
    pub fn never_equals(&self, other: &Affine) -> bool {
        if self.constant == other.constant {
            return false;
        }
        if self.terms == other.terms {
            return true;
        }
        // This is the GCD test. Modulo a power of two, only the divisors that are powers of two count.
        let distance = self - other;
        let lowest_varying_bit = distance.terms.iter().map(|term| term.coefficient.trailing_zeros()).min();
        lowest_varying_bit.is_none_or(|bit| distance.constant.trailing_zeros() < bit)
    }

    /// What this grows by when `variable` grows by one and every other factor stays. `None` if it has the variable
    /// squared, so that there is no one answer.
    pub fn derivative(&self, variable: Value) -> Option<Affine> {
        let mut terms = Vec::new();
        let mut constant = 0;
        for term in self.terms.iter().filter(|term| term.factors.contains(&variable)) {
            let others: SmallVec<_> = term.factors.iter().copied().filter(|&factor| factor != variable).collect();
            if others.len() + 1 < term.factors.len() {
                return None;
            }
            if others.is_empty() {
                constant = term.coefficient;
            } else {
                terms.push(Term { factors: others, coefficient: term.coefficient });
            }
        }
        Some(Affine::from_terms(terms, constant))
    }

    /// The terms that `is_wanted` accepts, without the constant.
    pub fn filter_terms(&self, mut is_wanted: impl FnMut(&Term) -> bool) -> Affine {
        let terms = self.terms.iter().filter(|term| is_wanted(term)).cloned().collect();
        Affine { terms, constant: 0 }
    }

    /// This divided by the greatest common divisor of its coefficients and its constant.
    pub fn primitive(&self) -> Affine {
        let mut divisor = u64::from(self.constant.unsigned_abs());
        for term in self.terms.iter() {
            divisor = gcd(term.coefficient.unsigned_abs().into(), divisor);
        }
        let divide = |number: i32| (i64::from(number) / divisor.max(1) as i64) as i32;
        let terms = self.terms.iter().map(|term| Term { coefficient: divide(term.coefficient), ..term.clone() });
        Affine { terms: terms.collect(), constant: divide(self.constant) }
    }

    /// Builds `base + self` in a new kernel, where `new_value` gives the expression for each factor.
    ///
    /// The constant is added last, so that neighbouring indices share the rest.
    pub fn build_onto<'b>(&self, base: Expr<'b>, mut new_value: impl FnMut(Value) -> Expr<'b>) -> Expr<'b> {
        let add_multiple = |sum: Expr<'b>, product: Expr<'b>, coefficient: i32| match coefficient {
            -1 => sum - product,
            _ => sum + product * coefficient,
        };
        let mut sum = base;
        for term in self.terms.iter().rev() {
            let mut product = base.like(1);
            for &factor in &term.factors {
                product = product * new_value(factor).cast(base.scalar());
            }
            sum = add_multiple(sum, product, term.coefficient);
        }
        add_multiple(sum, base.like(1), self.constant)
    }

    fn scaled_terms(&self, scale: i32) -> impl Iterator<Item = Term> + '_ {
        self.terms.iter().map(move |term| Term {
            factors: SmallVec::from_slice(&term.factors),
            coefficient: term.coefficient.wrapping_mul(scale),
        })
    }

    /// `self + other * scale`.
    pub fn plus_scaled(&self, other: &Affine, scale: i32) -> Affine {
        let constant = self.constant.wrapping_add(other.constant.wrapping_mul(scale));
        if other.terms.is_empty() || scale == 0 {
            return Affine { terms: self.terms.clone(), constant };
        }
        let terms = self.scaled_terms(1).chain(other.scaled_terms(scale));
        Affine::from_terms(terms.collect(), constant)
    }
}

impl Add for &Affine {
    type Output = Affine;

    fn add(self, other: &Affine) -> Affine {
        self.plus_scaled(other, 1)
    }
}

impl Sub for &Affine {
    type Output = Affine;

    fn sub(self, other: &Affine) -> Affine {
        self.plus_scaled(other, -1)
    }
}

impl Mul<i32> for &Affine {
    type Output = Affine;

    fn mul(self, scale: i32) -> Affine {
        Affine::default().plus_scaled(self, scale)
    }
}

impl Mul for &Affine {
    type Output = Affine;

    fn mul(self, other: &Affine) -> Affine {
        let mut terms: Vec<Term> = self.scaled_terms(other.constant).collect();
        terms.extend(other.scaled_terms(self.constant));
        for left in self.terms.iter() {
            for mut product in other.scaled_terms(left.coefficient) {
                product.factors.extend_from_slice(&left.factors);
                product.factors.sort_unstable();
                terms.push(product);
            }
        }
        Affine::from_terms(terms, self.constant.wrapping_mul(other.constant))
    }
}
