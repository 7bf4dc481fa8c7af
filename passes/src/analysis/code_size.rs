//! How much code there is. The passes that copy code budget by it, since FXC's time grows faster than the shader.

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Op, Region, Scalar, Schedule, Slot, StmtId, Value};

use super::cost::repeated;
use crate::{Feature, Features, Options};

/// About how many instructions round a float32 to each 16-bit float, which emulation does after every operation.
const FLOAT16_ROUNDING: u64 = 16;
const BFLOAT16_ROUNDING: u64 = 6;

/// How many instructions lie inside each branch and loop, which is what a copy of it would add to the kernel.
///
/// An instruction is a statement or an operation. Operations count where the [`Schedule`] puts them, so those that a
/// loop does not depend on are not part of it.
///
/// ```
/// use sylvite_passes::analysis::CodeSize;
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(out: buffer<i32>, n: i32) {
///     for i in range(0, 9) { out[i] = i + n * n }
/// }")?[0];
/// // The addition and the store.
/// assert_eq!(CodeSize::of(kernel).inside(kernel.body().stmts[0]), 2);
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub struct CodeSize {
    inside: FxHashMap<StmtId, u64>,
    executed: FxHashMap<StmtId, u64>,
}

impl CodeSize {
    /// Measures a kernel as it stands.
    pub fn of(kernel: &Kernel) -> CodeSize {
        CodeSize::weighted(kernel, |_| 1)
    }

    /// The same, with the rounding that each operation on 16-bit floats will need if the target lacks them.
    pub fn on_target(kernel: &Kernel, options: &Options) -> CodeSize {
        let native = options.native();
        CodeSize::weighted(kernel, |value| 1 + rounding_size(kernel, value, native))
    }

    fn weighted(kernel: &Kernel, size_of: impl Fn(Value) -> u64) -> CodeSize {
        let schedule = Schedule::of(kernel);
        let size_at = |slot: Slot| schedule.at(slot).iter().map(|&value| size_of(value)).sum::<u64>();
        let mut sizes = CodeSize { inside: FxHashMap::default(), executed: FxHashMap::default() };
        sizes.measure(kernel, kernel.body(), &size_at);
        sizes
    }

    /// The instructions in a statement's regions, at any depth.
    pub fn inside(&self, stmt: StmtId) -> u64 {
        self.inside.get(&stmt).copied().unwrap_or(0)
    }

    /// The instructions that a thread runs for a statement: those that lead up to it, those of every iteration, and
    /// those of the longer arm.
    pub fn executed(&self, stmt: StmtId) -> u64 {
        self.executed[&stmt]
    }

    /// The same for some statements together.
    pub fn executed_in(&self, stmts: &[StmtId]) -> u64 {
        stmts.iter().map(|&id| self.executed(id)).fold(0, u64::saturating_add)
    }

    fn measure(&mut self, kernel: &Kernel, region: &Region, size_at: &impl Fn(Slot) -> u64) -> u64 {
        let mut total = 0;
        for &id in &region.stmts {
            let (mut inside, mut longest_run) = (0, 0);
            for (position, inner) in kernel[id].regions().into_iter().enumerate() {
                let at_end = size_at(Slot::End(id, position));
                inside += self.measure(kernel, inner, size_at) + at_end;
                longest_run = self.executed_in(&inner.stmts).saturating_add(at_end).max(longest_run);
            }
            if inside > 0 {
                self.inside.insert(id, inside);
            }
            let own = size_at(Slot::Before(id)) + 1;
            self.executed.insert(id, own + repeated(kernel, id, longest_run));
            total += own + inside;
        }
        total
    }
}

fn rounding_size(kernel: &Kernel, value: Value, native: Features) -> u64 {
    let Some((op, _)) = kernel.op(value) else { return 0 };
    match kernel.ty(value).scalar {
        // These only move bits.
        _ if matches!(op, Op::Select | Op::Reinterpret) => 0,
        Scalar::F16 if !native.contains(Feature::Float16) => FLOAT16_ROUNDING,
        Scalar::BF16 => BFLOAT16_ROUNDING,
        _ => 0,
    }
}
