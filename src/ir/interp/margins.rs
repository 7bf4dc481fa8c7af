//! How near a run came to taking each decision the other way.

use std::collections::HashMap;

use rustc_hash::FxBuildHasher;

use crate::{Const, Kernel, Op, Scalar, StmtId, ValueMap};

/// A summary of the numbers that were seen at one place.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    least: f64,
    greatest_negative: f64,
    has_zero: bool,
    least_positive: f64,
    greatest: f64,
}

impl Default for Seen {
    fn default() -> Seen {
        // `min` and `max` pass over a NaN.
        let nothing = f64::NAN;
        Seen { least: nothing, greatest_negative: nothing, has_zero: false, least_positive: nothing, greatest: nothing }
    }
}

impl Seen {
    pub(super) fn add(&mut self, number: f64) {
        self.least = self.least.min(number);
        self.greatest = self.greatest.max(number);
        if number < 0.0 {
            self.greatest_negative = self.greatest_negative.max(number);
        } else if number > 0.0 {
            self.least_positive = self.least_positive.min(number);
        }
        self.has_zero |= number == 0.0;
    }

    /// The least and the greatest of the numbers, and those nearest to zero.
    pub fn landmarks(&self) -> impl Iterator<Item = f64> {
        let zero = if self.has_zero { 0.0 } else { f64::NAN };
        let all = [self.least, self.greatest_negative, zero, self.least_positive, self.greatest];
        all.into_iter().filter(|number| !number.is_nan())
    }
}

/// What decided each operation, branch and loop of a run, in any thread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Margins {
    /// For an operation that [compares](Margins::compares), its first operand less its second. For logic on `bool`,
    /// its result. For any other but a sum, difference or product, its first operand.
    pub values: ValueMap<Seen>,
    /// For a branch, its condition. For a `for` loop, its end less its start.
    pub stmts: HashMap<StmtId, Seen, FxBuildHasher>,
}

impl Margins {
    pub(super) fn new(kernel: &Kernel) -> Margins {
        Margins { values: kernel.value_map(Seen::default()), stmts: HashMap::default() }
    }

    /// Whether an operation turns on the order of its two operands.
    pub fn compares(op: Op) -> bool {
        use Op::*;
        matches!(op, Eq | Ne | Lt | Le | Min | Max | Absd | StrictEq | StrictLt | StrictLe | StrictMin | StrictMax)
    }

    /// Whether an operation has cases to tell apart. Most of a kernel's do not.
    pub(super) fn has_any(op: Op) -> bool {
        !matches!(op, Op::Add | Op::Sub | Op::Mul)
    }

    /// The margin of one lane of an operation.
    pub(super) fn of(op: Op, first: Const, last: Const, result: Const) -> f64 {
        match op {
            Op::And | Op::Or | Op::Xor | Op::Not if result.ty() == Scalar::Bool => result.as_float(),
            _ if !Margins::compares(op) => first.as_float(),
            _ if first.ty().is_float() => first.as_float() - last.as_float(),
            _ => (first.as_int() - last.as_int()) as f64,
        }
    }
}
