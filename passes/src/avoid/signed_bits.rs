use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Op, Result, Scalar, Value, ValueMap};

use crate::analysis::Facts;
use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from two mistakes with signs in its bit-field instructions.
    ///
    /// It folds the magnitude or negation of a float into the instruction, and then refuses its own output with X8000. So
    /// the bits first go through arithmetic that changes nothing and that FXC cannot see through.
    ///
    /// It also takes a signed field that is shifted right by its own width for zero, though a negative one gives -1. So a
    /// shift that leaves only the sign becomes the shortest that does so.
    ///
    /// ```text
    /// out[0] = reinterpret<u32>(abs(x))
    /// out[1] = u32(((n << 16) >> 16) >> 16)
    /// ```
    /// becomes
    /// ```text
    /// out[0] = 0 - (!reinterpret<u32>(abs(x)) + 1)
    /// out[1] = u32(((n << 16) >> 16) >> 15)
    /// ```
    pub struct SignedBits = "signed-bits", run, after: [Vectors]
}

/// An operation that FXC would get wrong.
#[derive(Clone, Copy)]
enum Trap {
    BitsOfSignChange,
    /// A shift past the last of this many bits, which are all that its operand has besides the sign.
    ShiftToSign(u32),
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let target = context.options().target();
    let mut traps = FxHashMap::default();
    if target.has_fault(Fault::BitFieldOfNegatedFloat) {
        let exposed = kernel.values().filter(|&value| is_bits_of_sign_change(kernel, value));
        traps.extend(exposed.map(|value| (value, Trap::BitsOfSignChange)));
    }
    if target.has_fault(Fault::ShiftOfSignedField) && kernel.values().any(|value| is_signed_shift(kernel, value)) {
        let facts = Facts::of(kernel);
        traps.extend(kernel.values().filter_map(|value| Some((value, shift_to_sign(kernel, &facts, value)?))));
    }
    if traps.is_empty() {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| match *traps.get(&site.old)? {
        Trap::BitsOfSignChange => {
            let bits = site.operands[0].reinterpret(site.ty.scalar);
            let negated = !bits + 1;
            Some(-negated)
        }
        Trap::ShiftToSign(magnitude_bits) => Some(site.operands[0] >> site.operands[1].like(magnitude_bits)),
    });
    rewritten.map(Some)
}

fn is_signed_shift(kernel: &Kernel, value: Value) -> bool {
    matches!(kernel.op(value), Some((Op::Shr, _))) && kernel.ty(value).scalar == Scalar::I32
}

/// What FXC takes for the width of a field is at least the width that the facts give it.
fn shift_to_sign(kernel: &Kernel, facts: &ValueMap<Facts>, value: Value) -> Option<Trap> {
    let (_, &[field, amount]) = kernel.op(value).filter(|_| is_signed_shift(kernel, value))? else { return None };
    let amount = masked_amount(facts, amount)?;
    let (lowest, highest) = (facts[field].lowest(), facts[field].highest());
    if lowest >= 0 {
        return None;
    }
    let magnitude_bits = i128::BITS - highest.max(!lowest).leading_zeros();
    // Shifts by 31 are everywhere, and go wrong only on a field of 31 bits.
    let is_halved = matches!(kernel.op(field), Some((Op::Shr, &[_, by])) if masked_amount(facts, by) == Some(1));
    let may_be_its_width = amount < 31 || (amount == 31 && (is_halved || magnitude_bits == 30));
    (may_be_its_width && amount > magnitude_bits.into()).then_some(Trap::ShiftToSign(magnitude_bits))
}

/// A shift of 32 bits reads only the low five bits of its amount.
fn masked_amount(facts: &ValueMap<Facts>, amount: Value) -> Option<i128> {
    Some(facts[amount].constant()?.as_int().rem_euclid(32))
}

fn is_bits_of_sign_change(kernel: &Kernel, value: Value) -> bool {
    matches!(kernel.op(value), Some((Op::Reinterpret, &[float])) if only_changes_sign(kernel, float))
}

/// Whether FXC may take a value for the magnitude or the negation of another.
fn only_changes_sign(kernel: &Kernel, value: Value) -> bool {
    let is_constant =
        |operand: &Value, number: f64| kernel.constant(*operand).is_some_and(|constant| constant.as_float() == number);
    match kernel.op(value).filter(|_| kernel.ty(value).scalar == Scalar::F32) {
        Some((Op::Abs | Op::Max, _)) => true,
        Some((Op::Mul | Op::StrictMul | Op::Div, operands)) => {
            operands.iter().any(|operand| is_constant(operand, -1.0))
        }
        Some((Op::Sub | Op::StrictSub, operands)) => is_constant(&operands[0], 0.0),
        _ => false,
    }
}
