use rustc_hash::FxHashMap;
use sylvite_ir::Scalar::{I32, U32};
use sylvite_ir::{Expr, Kernel, Op, Result, Value, ValueMap};

use crate::analysis::{Affine, AffineForms, Facts};
use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from reasoning about arithmetic that may wrap.
    ///
    /// FXC 10 orders `x + 5` before `x + 7` whatever `x` is, even for unsigned numbers, which loses the carries of 64-bit
    /// arithmetic. It also turns `-a < -b` into `b < a`, and assumes that a sum or product of small signed numbers is
    /// positive.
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

/// An operation that FXC would get wrong.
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
    let forms = AffineForms::of(kernel);
    let facts = Facts::of(kernel);
    let traps: FxHashMap<Value, Trap> =
        kernel.values().filter_map(|value| Some((value, trap_at(kernel, &forms, &facts, value)?))).collect();
    if traps.is_empty() {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| {
        let trap = traps.get(&site.old)?;
        Some(avoiding(*trap, site.op, site.operands[0], site.operands[1]))
    });
    rewritten.map(Some)
}

fn trap_at(kernel: &Kernel, forms: &AffineForms, facts: &ValueMap<Facts>, value: Value) -> Option<Trap> {
    let (op, &[a, b]) = kernel.op(value)? else { return None };
    let ty = kernel.ty(a).scalar;
    match (op, ty) {
        (Op::Add | Op::Sub | Op::Mul | Op::Shl, I32) => {
            let operands = [facts[a], facts[b]];
            let is_trap = operands.into_iter().all(has_known_sign) && !Facts::never_wraps(op, ty, &operands);
            is_trap.then_some(Trap::KnownSigns)
        }
        // A constant is no trap on either side: it has no terms, and it is no negation.
        _ if kernel.constant(a).is_some() || kernel.constant(b).is_some() => None,
        (Op::Lt | Op::Le | Op::Min | Op::Max, I32 | U32) => {
            let (left, right) = (forms.get(a), forms.get(b));
            if let Some(offset) = right.offset_from(left) {
                return (offset != 0 && left.as_constant().is_none()).then_some(Trap::Offset(offset));
            }
            let is_signed_comparison = op.is_comparison() && ty == I32;
            (is_signed_comparison && is_negation(left) && is_negation(right)).then_some(Trap::Negations)
        }
        _ => None,
    }
}

fn has_known_sign(facts: Facts) -> bool {
    let is_bounded_positive = facts.lowest() >= 0 && facts.highest() < facts.ty().highest();
    facts.constant().is_some() || is_bounded_positive || facts.highest() <= 0
}

fn is_negation(form: &Affine) -> bool {
    form.offset() == 0 && matches!(form.terms(), [only] if only.coefficient == -1)
}

/// `op(a, b)` in a form that FXC leaves alone.
fn avoiding<'b>(trap: Trap, op: Op, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    match trap {
        Trap::KnownSigns => a.cast(U32).binary(op, b.cast(U32)).cast(I32),
        Trap::Negations => {
            let same_as_a = !(-a) + 1;
            same_as_a.binary(op, b)
        }
        Trap::Offset(offset) => {
            // `a` is the lesser up to the value from which adding the offset wraps.
            let a_is_less = a.lt(a.scalar().lowest() - i128::from(offset));
            match op {
                Op::Min => a_is_less.select(a, b),
                Op::Max => a_is_less.select(b, a),
                _ => a_is_less,
            }
        }
    }
}
