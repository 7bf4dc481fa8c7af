//! An index as a place on a lattice of strides, and the steps that its counters take from there.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use sylvite_ir::{Scalar, Value};

use super::reads::{Counters, Range, Read, Survey};
use crate::analysis::polynomials::{Monomial, Polynomial, Polynomials};

/// Strides beside the unit one. Buffers with more dimensions than this seldom vary in all of them within a block.
const MAX_STRIDES: usize = 4;

/// How far to go along each stride, or along each dimension of a table.
pub type Vector = SmallVec<[i64; 6]>;

/// `start + Σ step × (counter - its start)`, where nothing else depends on the counters.
pub struct Line {
    pub start: Polynomial,
    pub steps: Vec<(Range, Polynomial)>,
}

/// An index as `line + bent`.
pub struct Walk<'r> {
    pub read: &'r Read,
    pub line: Line,
    /// The terms that are not linear in the counters, such as a clamp, and all others in the same counters.
    pub bent: Polynomial,
    /// The values through which alone `bent` depends on counters, such as what is clamped. Their steps are constants.
    pub keys: Vec<(Value, Line)>,
}

/// Takes the index of one read apart.
pub struct Walker<'w, 'k, 'r> {
    pub survey: &'w Survey<'k>,
    pub polynomials: &'w mut Polynomials<'k>,
    pub read: &'r Read,
}

impl<'r> Walker<'_, '_, 'r> {
    pub fn walk(mut self) -> Walk<'r> {
        let index = self.polynomials.get(self.read.index);
        let (line, bent, counters) = self.split(&index);
        let (mut keys, mut seen) = (Vec::new(), FxHashSet::default());
        bent.terms().iter().flat_map(|term| &term.0).for_each(|&factor| self.find_keys(factor, &mut keys, &mut seen));
        // Keys that share a counter cover only a diagonal of their box.
        if keys.iter().map(|&(key, _)| self.counters_in(&[key]).len()).sum::<usize>() > counters.len() {
            let ranges = self.read.ranges.iter().filter(|range| counters.contains(&range.counter));
            keys = ranges.map(|range| (range.counter, self.split(&Polynomial::factor(range.counter)).0)).collect();
        }
        let rank = |key| self.read.ranges.iter().position(|range| self.counters_in(&[key]).contains(&range.counter));
        keys.sort_by_key(|&(key, _)| rank(key));
        Walk { read: self.read, line, bent, keys }
    }

    /// The read's counters in each factor, so that one may come twice.
    fn counters_in(&self, factors: &[Value]) -> Counters {
        let all = factors.iter().flat_map(|&factor| self.survey.counters(factor).unwrap_or(&[]));
        all.copied().filter(|&counter| self.read.ranges.iter().any(|range| range.counter == counter)).collect()
    }

    /// The line in a polynomial, the bent terms, and the counters in those.
    fn split(&self, polynomial: &Polynomial) -> (Line, Polynomial, FxHashSet<Value>) {
        let terms: Vec<_> = polynomial.terms().iter().map(|term| (term, self.counters_in(&term.0))).collect();
        let is_linear = |monomial: &Monomial, all: &Counters| matches!(all[..], [only] if monomial.contains(&only));
        let curved = terms.iter().filter(|(term, all)| !is_linear(&term.0, all));
        let bent: FxHashSet<Value> = curved.flat_map(|(_, all)| all.clone()).collect();
        let terms_with = |wanted: &dyn Fn(&[Value]) -> bool| -> Polynomial {
            terms.iter().filter(|(_, all)| wanted(all)).map(|&(term, _)| term.clone()).collect()
        };

        let mut line = Line { start: terms_with(&|all| all.is_empty()), steps: Vec::new() };
        for &range in self.read.ranges.iter().filter(|range| !bent.contains(&range.counter)) {
            let without = |(monomial, coefficient): &(Monomial, i32)| {
                (monomial.iter().copied().filter(|&factor| factor != range.counter).collect(), *coefficient)
            };
            let step: Polynomial = terms_with(&|all| all == [range.counter]).terms().iter().map(without).collect();
            line.start = line.start.plus(&step, range.start);
            line.steps.extend((range.count > 1 && !step.terms().is_empty()).then_some((range, step)));
        }
        (line, terms_with(&|all| all.iter().any(|counter| bent.contains(counter))), bent)
    }

    /// Collects the largest parts of a value that take constant steps. A counter is one, if nothing around it is.
    fn find_keys(&mut self, value: Value, keys: &mut Vec<(Value, Line)>, seen: &mut FxHashSet<Value>) {
        if self.counters_in(&[value]).is_empty() || !seen.insert(value) {
            return;
        }
        let kernel = self.survey.kernel;
        let polynomial = (kernel.ty(value) == Scalar::I32.into()).then(|| self.polynomials.get(value));
        match polynomial.map(|polynomial| self.split(&polynomial)) {
            Some((line, _, bent)) if bent.is_empty() && line.steps.iter().all(|it| it.1.constant().is_some()) => {
                keys.push((value, line));
            }
            _ => kernel[value].operands().iter().for_each(|&operand| self.find_keys(operand, keys, seen)),
        }
    }
}

/// Strides, of which the last is one.
pub struct Strides(pub Vec<Polynomial>);

impl Strides {
    /// Strides that make up the steps of these walks, as far as a few can.
    pub fn of(walks: &[Walk]) -> Strides {
        let mut strides = Strides(vec![Polynomial::number(1)]);
        for (_, step) in walks.iter().flat_map(|walk| &walk.line.steps) {
            let ((digits, rest), unit) = (strides.divide(step), strides.0.len() - 1);
            if unit < MAX_STRIDES && !rest.terms().is_empty() {
                // A constant may belong to the stride, as in `width + 2`.
                strides.0.insert(unit, rest.plus(&Polynomial::number(1), digits[unit] as i32).primitive());
            }
        }
        strides
    }

    /// How many of each stride a polynomial holds, and what is left.
    pub fn divide(&self, polynomial: &Polynomial) -> (Vector, Polynomial) {
        let mut rest = polynomial.clone();
        let take = |stride: &Polynomial| {
            let quotient = |(leading, n): &(Monomial, i32)| rest.coefficient(leading).wrapping_div_euclid(*n);
            let times = stride.terms().last().map_or(0, quotient);
            rest = rest.plus(stride, times.wrapping_neg());
            i64::from(times)
        };
        (self.0.iter().map(take).collect(), rest)
    }
}
