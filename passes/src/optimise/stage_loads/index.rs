//! Step 2: an index as a linear function of the counters, plus a nonlinear part.

use rustc_hash::FxHashSet;
use sylvite_ir::{Scalar, Value};

use super::loads::{Candidate, CounterRange, Counters, LoadFinder};
use crate::analysis::{Affine, Term};

/// `base + step * (counter - its start) + ...`, where neither the base nor a step depends on the counters.
pub struct Linear {
    pub base: Affine,
    pub steps: Vec<(CounterRange, Affine)>,
}

/// A value inside the nonlinear part that is itself linear, with constant steps: for a clamp, what is clamped.
pub struct Argument {
    pub value: Value,
    pub linear: Linear,
}

/// The index of a load as `linear + nonlinear`.
pub struct SplitIndex<'l> {
    pub load: &'l Candidate,
    pub linear: Linear,
    /// The terms that are not linear in their counters, and all other terms in the same counters. Split between the two
    /// parts, `x + clamp(x)` would run along a diagonal and fill no box.
    pub nonlinear: Affine,
    /// The nonlinear part depends on the counters through these alone.
    pub arguments: Vec<Argument>,
}

impl<'l> SplitIndex<'l> {
    pub fn of(finder: &LoadFinder, load: &'l Candidate) -> SplitIndex<'l> {
        let splitter = Splitter { finder, load };
        let split = splitter.split(finder.aliasing.forms().get(load.index));
        let arguments = splitter.arguments_of(&split);
        SplitIndex { load, linear: split.linear, nonlinear: split.nonlinear, arguments }
    }
}

struct Split {
    linear: Linear,
    nonlinear: Affine,
    nonlinear_counters: FxHashSet<Value>,
}

struct Splitter<'s> {
    finder: &'s LoadFinder<'s>,
    load: &'s Candidate,
}

impl Splitter<'_> {
    /// The load's counters in each of some values, so that one may come twice. Indices of loops further out stay fixed
    /// while the tile is in use, and do not count.
    fn counters_in(&self, values: &[Value]) -> Counters {
        let mut counters = Counters::new();
        for &value in values {
            counters.extend_from_slice(self.finder.possible_counters(value).unwrap_or_default());
        }
        counters.retain(|counter| self.load.ranges.iter().any(|range| range.counter == *counter));
        counters
    }

    fn split(&self, form: &Affine) -> Split {
        let mut nonlinear_counters = FxHashSet::default();
        for term in form.terms() {
            let counters = self.counters_in(&term.factors);
            // Exactly one counter, once, and as a factor of its own.
            let is_linear = matches!(counters[..], [only] if term.factors.contains(&only));
            if !is_linear {
                nonlinear_counters.extend(counters);
            }
        }
        let is_nonlinear =
            |term: &Term| self.counters_in(&term.factors).iter().any(|counter| nonlinear_counters.contains(counter));
        let nonlinear = form.filter_terms(is_nonlinear);
        let linear_form = form - &nonlinear;

        let invariant_terms = linear_form.filter_terms(|term| self.counters_in(&term.factors).is_empty());
        let mut linear = Linear { base: &invariant_terms + &Affine::from(form.offset()), steps: Vec::new() };
        for &range in &self.load.ranges {
            let step = linear_form.derivative(range.counter).unwrap_or_default();
            linear.base = linear.base.plus_scaled(&step, range.start);
            if range.count > 1 && !step.is_zero() {
                linear.steps.push((range, step));
            }
        }
        Split { linear, nonlinear, nonlinear_counters }
    }

    /// The arguments of the nonlinear part, in the order of their counters.
    fn arguments_of(&self, split: &Split) -> Vec<Argument> {
        let mut arguments = Vec::new();
        let mut visited = FxHashSet::default();
        for factor in split.nonlinear.factors() {
            self.find_arguments(factor, &mut arguments, &mut visited);
        }

        // Arguments that share a counter cover only a diagonal of their box. The counters themselves cover all of theirs.
        let counter_uses: usize = arguments.iter().map(|argument| self.counters_in(&[argument.value]).len()).sum();
        if counter_uses > split.nonlinear_counters.len() {
            arguments.clear();
            for range in self.load.ranges.iter().filter(|range| split.nonlinear_counters.contains(&range.counter)) {
                let linear = self.split(&Affine::from(range.counter)).linear;
                arguments.push(Argument { value: range.counter, linear });
            }
        }

        arguments.sort_by_key(|argument| {
            let counters = self.counters_in(&[argument.value]);
            self.load.ranges.iter().position(|range| counters.contains(&range.counter))
        });
        arguments
    }

    /// Collects the largest parts of a value that are linear with constant steps. At worst those are the counters.
    fn find_arguments(&self, value: Value, arguments: &mut Vec<Argument>, visited: &mut FxHashSet<Value>) {
        if self.counters_in(&[value]).is_empty() || !visited.insert(value) {
            return;
        }
        let kernel = self.finder.kernel;
        if [Scalar::I32.into(), Scalar::U32.into()].contains(&kernel.ty(value)) {
            let Split { linear, nonlinear_counters, .. } = self.split(self.finder.aliasing.forms().get(value));
            let has_constant_steps = linear.steps.iter().all(|(_, step)| step.as_constant().is_some());
            if nonlinear_counters.is_empty() && has_constant_steps {
                return arguments.push(Argument { value, linear });
            }
        }
        for &operand in kernel[value].operands() {
            self.find_arguments(operand, arguments, visited);
        }
    }
}
