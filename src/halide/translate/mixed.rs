//! Recovers the types of loads from merged allocations.
//!
//! For CUDA, OpenCL and Metal, Halide merges Funcs of different types into one allocation, and then prints the loads
//! with no type. A load reads what some earlier store wrote, and that store's type is evident. So this narrows down
//! the stores by the Funcs being consumed and by the ranges of the indices, and gives up unless one type is left.

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Builder, Expr, MemoryId, Node, Op, Place, Scalar, Value};

use super::expr::TypeHint;
use crate::halide::syntax::recurse;

/// The least and the greatest value of an index.
#[derive(Clone, Copy)]
struct Interval {
    low: i64,
    high: i64,
}

impl Interval {
    const ANY_INT32: Interval = Interval { low: i32::MIN as i64, high: i32::MAX as i64 };

    fn new(low: i64, high: i64) -> Interval {
        Interval { low, high }
    }

    /// Bounds an operation that is monotonic in each operand, by its values at the ends.
    fn at_corners(left: Interval, right: Interval, operation: fn(i64, i64) -> i64) -> Interval {
        let mut hull = Interval::new(i64::MAX, i64::MIN);
        for left_end in [left.low, left.high] {
            for right_end in [right.low, right.high] {
                let corner = operation(left_end, right_end);
                hull = hull.union(Interval::new(corner, corner));
            }
        }
        hull
    }

    fn union(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }

    fn overlaps(self, other: Interval) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    fn fits_int32(self) -> bool {
        Self::ANY_INT32.low <= self.low && self.low <= self.high && self.high <= Self::ANY_INT32.high
    }
}

/// A `produce` or a `consume` block.
struct Stage<'a> {
    func: &'a str,
    produces: bool,
}

/// The Func that made some stores, if that is known, and their type.
type StoreKind<'a> = (Option<&'a str>, Scalar);

#[derive(Default)]
pub(super) struct StoredTypes<'a> {
    /// The blocks around this point, outermost first.
    stages: Vec<Stage<'a>>,
    /// The start and the end of each serial loop, by its variable.
    loop_bounds: FxHashMap<Value, (Expr<'a>, Expr<'a>)>,
    /// The indices that each kind of store has written, in each merged allocation.
    stores: FxHashMap<MemoryId, FxHashMap<StoreKind<'a>, Interval>>,
    /// The Funcs whose stores have been told apart. Those of `compute_with` are not: they share one `produce`.
    producers: FxHashSet<&'a str>,
    known_intervals: FxHashMap<Value, Interval>,
}

impl<'a> StoredTypes<'a> {
    pub fn enter_stage(&mut self, func: &'a str, produces: bool) {
        self.stages.push(Stage { func, produces });
    }

    pub fn leave_stage(&mut self) {
        self.stages.pop();
    }

    pub fn note_loop(&mut self, index: Expr<'a>, start: Expr<'a>, end: Expr<'a>) {
        self.loop_bounds.insert(index.value(), (start, end));
    }

    /// Notes that the Func being produced has a store of its own, in any memory.
    pub fn note_store(&mut self) {
        self.producers.extend(self.current_producer());
    }

    pub fn note_merged_store(&mut self, builder: &'a Builder, place: &Place, element: Scalar) {
        let kind = (self.current_producer(), element);
        let indices = self.interval(builder.expr(place.index()));
        let stores = self.stores.entry(place.memory).or_default();
        let written = stores.entry(kind).or_insert(indices);
        *written = written.union(indices);
    }

    /// The type of a load if only one is possible, and otherwise the hint.
    pub fn type_of_load(&mut self, builder: &'a Builder, place: &Place, hint: TypeHint) -> Option<Scalar> {
        let declared = builder.kernel()[place.memory].element;
        let indices = self.interval(builder.expr(place.index()));
        let Some(stores) = self.stores.get(&place.memory) else { return hint.or(Some(declared)) };
        if !builder.kernel()[place.memory].mixed {
            return Some(declared);
        }
        let can_trust_stages = self.knows_every_consumed_func();
        let mut possible_types = Vec::new();
        for (&(func, element), written) in stores {
            let is_out_of_use = can_trust_stages && func.is_some_and(|func| !self.is_in_stage_of(func));
            if written.overlaps(indices) && !is_out_of_use && !possible_types.contains(&element) {
                possible_types.push(element);
            }
        }
        if let [only_type] = possible_types[..] { Some(only_type) } else { hint }
    }

    fn current_producer(&self) -> Option<&'a str> {
        let stage = self.stages.iter().rfind(|stage| stage.produces)?;
        Some(stage.func)
    }

    fn is_in_stage_of(&self, func: &str) -> bool {
        self.stages.iter().any(|stage| stage.func == func)
    }

    /// Whether some Func is being consumed, and the stores of each such Func have been told apart.
    fn knows_every_consumed_func(&self) -> bool {
        let mut consumed = self.stages.iter().filter(|stage| !stage.produces).peekable();
        consumed.peek().is_some() && consumed.all(|stage| self.producers.contains(stage.func))
    }

    /// Bounds that hold for every lane of an `i32` value.
    fn interval(&mut self, value: Expr<'a>) -> Interval {
        if let Some(&known) = self.known_intervals.get(&value.value()) {
            return known;
        }
        let interval = match recurse(|| self.derive_interval(value)) {
            Some(interval) if interval.fits_int32() => interval,
            _ => Interval::ANY_INT32,
        };
        self.known_intervals.insert(value.value(), interval);
        interval
    }

    fn derive_interval(&mut self, value: Expr<'a>) -> Option<Interval> {
        if value.scalar() != Scalar::I32 {
            return None;
        }
        if let Some(&(start, end)) = self.loop_bounds.get(&value.value()) {
            return Some(Interval::new(self.interval(start).low, self.interval(end).high - 1));
        }
        let Some((op, operands)) = value.op() else { return interval_of_leaf(value) };
        let left = self.interval(operands[0]);
        let right = self.interval(*operands.get(1).unwrap_or(&operands[0]));
        Some(match op {
            Op::Broadcast | Op::Shuffle => left,
            Op::Add => Interval::new(left.low + right.low, left.high + right.high),
            Op::Sub => Interval::new(left.low - right.high, left.high - right.low),
            Op::Mul => Interval::at_corners(left, right, i64::saturating_mul),
            Op::Div if right.low > 0 => Interval::at_corners(left, right, i64::div_euclid),
            Op::Mod if right.low > 0 => Interval::new(0, right.high - 1),
            Op::Min => Interval::at_corners(left, right, i64::min),
            Op::Max => Interval::at_corners(left, right, i64::max),
            Op::Ramp => {
                let steps = i64::from(value.ty().lanes / operands[0].ty().lanes) - 1;
                Interval::new(left.low + right.low.min(0) * steps, left.high + right.high.max(0) * steps)
            }
            _ => return None,
        })
    }
}

fn interval_of_leaf(leaf: Expr) -> Option<Interval> {
    /// Direct3D's limit, for a count that only the launch knows.
    const MAX_THREADS: u32 = 1024;
    let kernel = leaf.builder().kernel();
    match kernel[leaf.value()] {
        Node::Const(constant) => {
            let number = constant.as_int() as i64;
            Some(Interval::new(number, number))
        }
        Node::ThreadId(axis) => {
            let thread_count = kernel.grid.threads[axis as usize].fixed().unwrap_or(MAX_THREADS);
            Some(Interval::new(0, i64::from(thread_count) - 1))
        }
        _ => None,
    }
}
