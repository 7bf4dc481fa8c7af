use rustc_hash::FxHashMap;
use sylvite_ir::Scalar::{I32, U32};
use sylvite_ir::{Kernel, Op, Result, Value, ValueMap};

use crate::analysis::Facts;
use crate::analysis::sums::Sums;
use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from reasoning about arithmetic that may wrap.
    ///
    /// FXC 10 orders `x + 5` before `x + 7` whatever `x` is, even for unsigned numbers, which loses the carries of 64-bit
    /// arithmetic. It also takes `-a < -b` for `b < a`, and a sum or product of small signed numbers for positive.
    ///
    /// ```text
    /// out[0] = select(x + 5u32 < x + 7u32, 1, 0)
    /// ```
    /// becomes
    /// ```text
    /// out[0] = select(x + 5u32 < 4294967294u32, 1, 0)
    /// ```
    pub struct Overflows = "overflows", run, after: [Vectors]
}

#[derive(Clone, Copy)]
enum Trap {
    /// An ordering of two numbers, of which the second is this much more than the first.
    Offset(i32),
    /// An ordering of two negations.
    Negations,
    /// Signed arithmetic on numbers whose signs and bounds are known.
    KnownSigns,
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::AssumesNoOverflow) {
        return Ok(None);
    }
    let (sums, facts) = (Sums::of_words(kernel), Facts::of(kernel));
    let traps: FxHashMap<Value, Trap> =
        kernel.values().filter_map(|value| Some((value, trap(kernel, &sums, &facts, value)?))).collect();
    if traps.is_empty() {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| {
        let (&trap, &[a, b]) = (traps.get(&site.old)?, site.operands) else { return None };
        Some(match trap {
            Trap::KnownSigns => a.cast(U32).binary(site.op, b.cast(U32)).cast(I32),
            Trap::Negations => (!(-a) + 1).binary(site.op, b),
            Trap::Offset(more) => {
                let is_less = a.lt(a.scalar().lowest() - i128::from(more));
                match site.op {
                    Op::Min => is_less.select(a, b),
                    Op::Max => is_less.select(b, a),
                    _ => is_less,
                }
            }
        })
    });
    rewritten.map(Some)
}

fn trap(kernel: &Kernel, sums: &Sums, facts: &ValueMap<Facts>, value: Value) -> Option<Trap> {
    let (op, &[a, b]) = kernel.op(value)? else { return None };
    let (ty, [left, right]) = (kernel.ty(a).scalar, [a, b].map(|side| sums.get(side)));
    match (op, ty) {
        (Op::Add | Op::Sub | Op::Mul | Op::Shl, I32) => {
            let is_known = |side: Value| {
                let (lowest, highest) = (facts[side].lowest(), facts[side].highest());
                lowest == highest || ((lowest >= 0 && highest < ty.highest()) || highest <= 0)
            };
            (is_known(a) && is_known(b) && !Facts::never_wraps(op, ty, &[facts[a], facts[b]]))
                .then_some(Trap::KnownSigns)
        }
        (Op::Lt | Op::Le | Op::Min | Op::Max, I32 | U32) if left.terms == right.terms => {
            let more = right.offset.wrapping_sub(left.offset);
            (more != 0 && !left.terms.is_empty()).then_some(Trap::Offset(more))
        }
        (Op::Lt | Op::Le, I32) => {
            let both = [left, right].iter().all(|sum| sum.offset == 0 && matches!(sum.terms[..], [(_, -1)]));
            both.then_some(Trap::Negations)
        }
        _ => None,
    }
}
