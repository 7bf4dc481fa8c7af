//! Tests at run time that indices differ, where that cannot be proved.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use sylvite_ir::{Expr, Kernel, Op, Rewriter, Scalar, Stmt, StmtId, Value};

use super::Affine;

/// The conditions under which some pairs of indices differ.
///
/// `x` and `x + stride` are different elements unless the stride is zero, which no real image has but nothing rules out.
/// A pass that needs them to differ puts its fast code under a [`test`](Separation::test), and keeps the original code
/// in the other arm. That is known as versioning.
///
/// ```
/// use sylvite_passes::analysis::{Affine, Separation};
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(out: buffer<i32>, stride: i32) { out[stride] = 0 }")?[0];
/// let stride = Affine::from(kernel.values().find(|&value| kernel.name_of(value) == Some("stride")).unwrap());
///
/// let mut separation = Separation::default();
/// assert!(separation.require(&stride, &(&stride + &Affine::from(1))) && separation.is_proved());
/// // One test serves all the multiples of a stride.
/// assert!((1..9).all(|row| separation.require(&(&stride * row), &Affine::from(0))));
/// assert_eq!(separation.test_count(), 1);
/// assert!(!separation.require(&stride, &stride));
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Separation {
    /// Each distance without its common divisor, and the most low zero bits of any such divisor. An odd factor cannot
    /// make a product wrap round to zero, so only the powers of two matter.
    distances: IndexMap<Affine, u32, FxBuildHasher>,
    /// Some sets of indices, each in several orders, of which one must be strictly ascending.
    ascents: Vec<Vec<Vec<Affine>>>,
}

impl Separation {
    /// Adds the condition that two indices differ. Returns `false`, and adds nothing, if they are always equal.
    pub fn require(&mut self, a: &Affine, b: &Affine) -> bool {
        if a.never_equals(b) {
            return true;
        }
        let distance = a - b;
        let Some(first_term) = distance.terms().first() else { return false };
        let coefficients = distance.terms().iter().map(|term| term.coefficient);
        let zero_bits = coefficients.fold(distance.offset(), |all, coefficient| all | coefficient).trailing_zeros();
        let primitive = &distance.primitive() * first_term.coefficient.signum();
        let most_zero_bits = self.distances.entry(primitive).or_default();
        *most_zero_bits = zero_bits.max(*most_zero_bits);
        true
    }

    /// Adds the conditions that all of some indices differ. Returns `false` if two are always equal.
    pub fn require_all(&mut self, indices: &[Affine]) -> bool {
        (0..indices.len()).all(|later| indices[..later].iter().all(|earlier| self.require(earlier, &indices[later])))
    }

    /// Adds the condition that some indices are strictly ascending in one of these orders.
    ///
    /// That is more than that they differ, but takes one comparison for each index, and not one for each pair. It suits
    /// the planes of an image, which lie in the order in which an unrolled loop meets them.
    pub fn require_ascending(&mut self, orders: Vec<Vec<Affine>>) {
        let from_first = |order: Vec<Affine>| order.iter().map(|index| index - &order[0]).collect();
        self.ascents.push(orders.into_iter().map(from_first).collect());
    }

    /// Whether the indices differ without any test.
    pub fn is_proved(&self) -> bool {
        self.distances.is_empty() && self.ascents.is_empty()
    }

    /// How many comparisons the test has.
    pub fn test_count(&self) -> usize {
        self.distances.len() + self.ascents.iter().flatten().map(Vec::len).sum::<usize>()
    }

    /// The values that the test needs, with repeats.
    pub fn factors(&self) -> impl Iterator<Item = Value> + '_ {
        self.distances.keys().chain(self.ascents.iter().flatten().flatten()).flat_map(Affine::factors)
    }

    /// Builds the `bool` that says whether every pair differs.
    pub fn test<'b>(&self, rewriter: &Rewriter<'b>) -> Expr<'b> {
        let zero = rewriter.new.int(Scalar::I32, 0);
        let mut are_apart = rewriter.new.constant(true);
        let build = |form: &Affine| form.build_onto(zero, |factor| rewriter.value(factor));
        for (distance, &zero_bits) in &self.distances {
            are_apart = are_apart & (build(distance) << zero_bits).ne(0);
        }
        for orders in &self.ascents {
            let mut one_ascends = rewriter.new.constant(false);
            for order in orders {
                let steps = order.windows(2).map(|pair| build(&pair[0]).lt(build(&pair[1])));
                one_ascends = one_ascends | steps.fold(rewriter.new.constant(true), |all, step| all & step);
            }
            // In the shape that `fallback_stmts` knows.
            are_apart = are_apart & one_ascends.select(zero.like(1), 0).ne(0);
        }
        are_apart
    }
}

/// The statements in the second arm of a test like [`Separation::test`]. They hardly ever run, so they are not worth more
/// code or memory.
pub fn fallback_stmts(kernel: &Kernel) -> FxHashSet<StmtId> {
    let mut fallbacks = FxHashSet::default();
    for (id, stmt) in kernel.stmts() {
        if let Stmt::If { condition, otherwise, .. } = stmt
            && !fallbacks.contains(&id)
            && is_test_of_distance(kernel, *condition)
        {
            fallbacks.extend(kernel.walk(otherwise).map(|(inner, _)| inner));
        }
    }
    fallbacks
}

fn is_test_of_distance(kernel: &Kernel, condition: Value) -> bool {
    let last_conjunct = match kernel.op(condition) {
        Some((Op::And, &[_, last])) => last,
        _ => condition,
    };
    let Some((Op::Ne, &[distance, zero])) = kernel.op(last_conjunct) else { return false };
    kernel.ty(distance) == Scalar::I32.into() && kernel.as_int(zero) == Some(0)
}
