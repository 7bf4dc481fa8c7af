//! Quotients and remainders by positive constants.

use super::{Algebra, Atom, Form};
use crate::analysis::gcd;

impl Algebra {
    /// Whole multiples of the divisor come outside: `(8 * x + y + 11) / 8` is `x + (y + 3) / 8 + 1`.
    pub fn quotient(&mut self, dividend: Form, divisor: i64) -> Option<Form> {
        let (multiples, rest) = self.partition(dividend, |_, term| term.coefficient % divisor == 0)?;
        let whole = self.divided(Form { constant: rest.constant, ..multiples }, divisor)?;
        if rest.as_number().is_some() {
            return Some(whole);
        }
        let rest = Form { constant: rest.constant.rem_euclid(divisor), ..rest };

        // Rounding down twice is rounding down once, so a common factor cancels and nested divisors multiply.
        let shared = gcd(self.common_factor(rest) as u64, divisor as u64) as i64;
        let (rest, divisor) = (self.divided(rest, shared)?, divisor / shared);
        let fraction = match self.as_quotient(rest) {
            Some((inner, inner_divisor)) => self.quotient(inner, inner_divisor.checked_mul(divisor)?)?,
            None => self.compound(Atom::Quotient(rest, divisor))?,
        };
        self.plus(whole, fraction)
    }

    /// The dividend and divisor of a form that is a quotient plus a constant.
    pub fn as_quotient(&self, form: Form) -> Option<(Form, i64)> {
        let (&Atom::Quotient(dividend, divisor), 1) = self.sole_term(form)? else { return None };
        Some((dividend.offset(form.constant.checked_mul(divisor)?)?, divisor))
    }

    /// Whole multiples of the divisor vanish, and so does a remainder by one of them.
    pub fn remainder(&mut self, dividend: Form, divisor: i64) -> Option<Form> {
        if let Some(remainder) = self.remainder_in_one_period(dividend, divisor) {
            return Some(remainder);
        }
        let mut rest = dividend;
        for term in self.copy_terms(dividend) {
            if let Atom::Remainder(inner, modulus) = *self.atom(term.atom)
                && modulus % divisor == 0
            {
                rest = self.without(rest, term)?;
                rest = self.plus_scaled(rest, inner, term.coefficient)?;
            }
        }
        let (_, rest) = self.partition(rest, |_, term| term.coefficient % divisor == 0)?;
        let rest = Form { constant: rest.constant % divisor, ..rest };
        self.remainder_in_one_period(rest, divisor).or_else(|| self.compound(Atom::Remainder(rest, divisor)))
    }

    fn remainder_in_one_period(&self, dividend: Form, divisor: i64) -> Option<Form> {
        let (bounds, divisor) = (self.bounds(dividend)?, i128::from(divisor));
        if bounds.highest - bounds.lowest >= divisor {
            return None;
        }
        let start = bounds.lowest - bounds.lowest.rem_euclid(divisor);
        dividend.offset((-start).try_into().ok()?).filter(|_| bounds.highest - start < divisor)
    }
}
