//! The cost model: how long code takes.
//!
//! The simplifier extracts by it, and `--stats` and the report show it.

use sylvite_ir::{Const, Kernel, Op, Region, Scalar, Stmt, StmtId};

use crate::Costs;
use crate::transform::trip_count;

/// The trip count that is assumed for a loop whose bounds are not constants.
const ASSUMED_TRIPS: u32 = 16;

/// Deeper loops weigh no more than this many, so that sums stay finite.
const MAX_WEIGHED_LOOPS: u32 = 8;

/// Emulating a 64-bit integer operation takes about this many 32-bit ones.
const WIDE_FACTOR: f64 = 4.0;

/// A thread's running time under the default [`Costs`], counted in additions.
///
/// ```
/// use sylvite_passes::analysis::cost;
/// use sylvite_passes::ir::parse;
///
/// let kernels = parse("syl 1
///     kernel shifts(out: buffer<i32>, n: i32) { out[0] = n / 8 }
///     kernel divides(out: buffer<i32>, n: i32) { out[0] = n / 7 }
///     kernel repeats(out: buffer<i32>, n: i32) { for i in range(0, n) { out[i] = i / 7 } }")?;
/// assert_eq!(kernels.iter().map(cost).collect::<Vec<_>>(), [2, 7, 29]);
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub fn cost(kernel: &Kernel) -> u64 {
    Costs::default().in_additions(kernel)
}

impl Costs {
    /// What an operation costs once it is lowered. `from` is the type of its first operand, `to` that of its result,
    /// and `last_operand` is given if that is a constant.
    pub fn of_operation(&self, op: Op, from: Scalar, to: Scalar, last_operand: Option<Const>) -> f64 {
        let is_narrow = to.is_int() && to.bits() < 32;
        let keeps_every_value = || to.lowest() <= from.lowest() && from.highest() <= to.highest();
        let by_power_of_two = to.is_int() && last_operand.is_some_and(|constant| constant.bits().is_power_of_two());
        let instruction = match op {
            Op::Reinterpret if !is_narrow => self.cast,
            Op::Cast if to.is_int() && from.is_int() && (!is_narrow || keeps_every_value()) => self.cast,
            Op::Mul | Op::Div | Op::Mod if by_power_of_two => self.basic,
            Op::Mul => self.multiply,
            Op::Div | Op::Mod | Op::Quot | Op::Rem => self.divide,
            _ => self.basic,
        };
        let mut cost = f64::from(instruction);
        if is_narrow && matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl) {
            // The result must be masked to its width.
            cost += f64::from(self.basic);
        }
        if [from, to].iter().any(|ty| ty.is_int() && ty.bits() == 64) {
            cost *= WIDE_FACTOR;
        }
        cost
    }

    /// How many times code inside this many loops is taken to run.
    pub fn loop_weight(&self, loop_depth: u32) -> f64 {
        let mut weight = 1.0;
        for _ in 0..loop_depth.min(MAX_WEIGHED_LOOPS) {
            weight *= f64::from(self.loops);
        }
        weight
    }

    /// The cost of a kernel: each operation once, however many users it has, and each statement as a basic operation,
    /// all weighted by the loops that they cannot leave.
    pub fn of_kernel(&self, kernel: &Kernel) -> f64 {
        let scopes = kernel.scopes();
        let mut total = self.of_stmts(kernel, kernel.body(), 0);
        for value in kernel.values() {
            let Some((op, operands)) = kernel.op(value) else { continue };
            let from = kernel.ty(operands[0]).scalar;
            let last_operand = kernel.constant(operands[operands.len() - 1]);
            let once = self.of_operation(op, from, kernel.ty(value).scalar, last_operand);
            total += once * self.loop_weight(scopes[value].loop_depth());
        }
        total
    }

    /// The cost of a kernel, as a number of basic operations.
    pub fn in_additions(&self, kernel: &Kernel) -> u64 {
        (self.of_kernel(kernel) / f64::from(self.basic.max(1))).round() as u64
    }

    fn of_stmts(&self, kernel: &Kernel, region: &Region, loop_depth: u32) -> f64 {
        let mut total = 0.0;
        for &id in &region.stmts {
            total += f64::from(self.basic) * self.loop_weight(loop_depth);
            let depth_inside = loop_depth + u32::from(kernel[id].repeats());
            for inner in kernel[id].regions() {
                total += self.of_stmts(kernel, inner, depth_inside);
            }
        }
        total
    }
}

/// How many times a thread runs the statements of a region that `is_counted` accepts: in every iteration of a loop, and in
/// the arm of a branch that has more.
pub fn executions(kernel: &Kernel, region: &Region, is_counted: &impl Fn(StmtId) -> bool) -> u64 {
    let mut total = 0;
    for &id in &region.stmts {
        let inner_regions = kernel[id].regions().into_iter();
        let inside = inner_regions.map(|inner| executions(kernel, inner, is_counted)).max().unwrap_or(0);
        total += u64::from(is_counted(id)) + repeated(kernel, id, inside);
    }
    total
}

/// A count for one run of a statement's region, times its runs. It is capped, so that callers can add these up freely.
pub(super) fn repeated(kernel: &Kernel, id: StmtId, count: u64) -> u64 {
    let runs = match &kernel[id] {
        Stmt::For(for_loop) => trip_count(kernel, for_loop).unwrap_or(ASSUMED_TRIPS),
        _ => 1,
    };
    count.saturating_mul(runs.into()).min(u32::MAX.into())
}
