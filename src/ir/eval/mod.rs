//! The meaning of each operation on constants. Everything else is tested against this, so it is written to be plainly
//! right, in 128-bit and double arithmetic, and shares no formula with the passes.

mod float;
mod int;
pub(crate) mod specialised;
pub(crate) mod vector;

use crate::op::{CoreOp, Family, HardwareOp, IntrinsicOp};
use crate::{Const, Op, Scalar};

/// One lane of a well-typed, lanewise operation whose result has type `ty`.
///
/// ```
/// use sylvite_ir::{Const, Op, Scalar, eval};
///
/// let int = |value| Const::int(Scalar::I8, value);
/// assert_eq!(eval::apply(Op::Mod, Scalar::I8, &[int(-7), int(2)]), int(1));
/// assert_eq!(eval::apply(Op::SaturatingAdd, Scalar::I8, &[int(100), int(100)]), int(127));
/// ```
pub fn apply(op: Op, ty: Scalar, operands: &[Const]) -> Const {
    use {CoreOp as Core, IntrinsicOp as Intrinsic};
    let last = operands.len() - 1;
    let (a, b, c) = (operands[0], operands[last.min(1)], operands[last.min(2)]);
    let from_number = |number: i128| Const::from_bits(ty, number as u64);
    match op.family() {
        Family::Core(Core::Select) => [c, b][a.bits() as usize],
        Family::Core(Core::Cast) => cast(a, ty),
        Family::Core(Core::Reinterpret) => Const::from_bits(ty, a.bits()),
        Family::Core(op) if a.ty().is_float() => float::core(op, a, b),
        Family::Core(op) => from_number(int::core(op, ty, a, b)),
        Family::Intrinsic(Intrinsic::Mux) => {
            let choices = &operands[1..];
            let chosen = usize::try_from(a.as_int()).ok().and_then(|index| choices.get(index));
            *chosen.unwrap_or(&operands[last])
        }
        Family::Intrinsic(Intrinsic::SaturatingCast) => saturating_cast(a, ty),
        Family::Intrinsic(Intrinsic::ConcatBits) => concat_bits(operands, ty),
        Family::Intrinsic(Intrinsic::ExtractBits) => extract_bits(a, b, ty),
        Family::Intrinsic(Intrinsic::Lerp) => lerp(a, b, c),
        Family::Intrinsic(op) if a.ty().is_float() => float::intrinsic(op, ty, a, b),
        Family::Intrinsic(op) => from_number(int::intrinsic(op, ty, a, b, c)),
        Family::Rounding(op) => float::rounding(op, a),
        Family::Library(op) => float::library(op, a, b),
        Family::Strict(op) => float::strict(op, a, b, c),
        Family::Hardware(op) => hardware(op, ty, a, b),
        Family::Vector(_) => panic!("`{op}` is not lanewise"),
    }
}

fn hardware(op: HardwareOp, ty: Scalar, a: Const, b: Const) -> Const {
    use HardwareOp::*;
    let bits = match op {
        Quot => a.bits().checked_div(b.bits()).unwrap_or(u64::MAX),
        Rem => a.bits().checked_rem(b.bits()).unwrap_or(u64::MAX),
        FirstBitHigh => a.bits().checked_ilog2().map_or(u64::MAX, u64::from),
        FirstBitLow if a.bits() == 0 => u64::MAX,
        FirstBitLow => a.bits().trailing_zeros().into(),
        UnpackHalf => float::unpack_half(a.bits() as u16).into(),
        PackHalf => float::pack_half(a.bits() as u32).into(),
        DoubleFromWords => a.bits() | b.bits() << 32,
        LowWord => a.bits(),
        HighWord => a.bits() >> 32,
        Exp2 => return Const::float(ty, a.as_float().exp2()),
        Log2 => return Const::float(ty, a.as_float().log2()),
        NativeDiv => return Const::float(ty, a.as_float() / b.as_float()),
    };
    Const::from_bits(ty, bits)
}

fn concat_bits(parts: &[Const], ty: Scalar) -> Const {
    let mut bits = 0;
    for (part, position) in parts.iter().zip(0..) {
        bits |= part.bits() << (position * part.ty().bits());
    }
    Const::from_bits(ty, bits)
}

fn extract_bits(value: Const, first_bit: Const, ty: Scalar) -> Const {
    let wider = if value.ty().bits() > first_bit.ty().bits() { value.ty() } else { first_bit.ty() };
    let bits = Const::from_bits(wider.unsigned(), value.bits());
    Const::from_bits(ty, apply(Op::ShiftRight, bits.ty(), &[bits, first_bit]).bits())
}

fn cast(from: Const, to: Scalar) -> Const {
    if from.ty() == to {
        from
    } else if !from.ty().is_float() {
        Const::int(to, from.as_int())
    } else if (from.ty(), to) == (Scalar::F16, Scalar::F32) {
        apply(Op::UnpackHalf, to, &[from])
    } else if (from.ty(), to) == (Scalar::BF16, Scalar::F32) {
        Const::from_bits(to, from.bits() << 16)
    } else if to.is_float() {
        Const::float(to, from.as_float())
    } else {
        let register = if to.bits() < 32 { Scalar::I32 } else { to };
        Const::int(to, (from.as_float() as i128).clamp(register.lowest(), register.highest()))
    }
}

fn saturating_cast(from: Const, to: Scalar) -> Const {
    // A float type's range holds its infinities, so nothing is outside it.
    if to.is_float() {
        return cast(from, to);
    }
    // `max` turns NaN into the least number.
    let number = if from.ty().is_float() { from.as_float().max(f64::MIN) as i128 } else { from.as_int() };
    Const::int(to, number.clamp(to.lowest(), to.highest()))
}

/// The type in which Halide takes the several steps of a `%` or a `lerp`: float32, for 16-bit floats.
fn at_least_single(ty: Scalar) -> Scalar {
    if matches!(ty, Scalar::F16 | Scalar::BF16) { Scalar::F32 } else { ty }
}

fn lerp(zero: Const, one: Const, weight: Const) -> Const {
    let [wide_zero, wide_one, weight] = [zero, one, weight].map(|operand| cast(operand, at_least_single(operand.ty())));
    cast(blend(wide_zero, wide_one, weight), zero.ty())
}

fn blend(zero: Const, one: Const, weight: Const) -> Const {
    let (ty, weight_ty) = (zero.ty(), weight.ty());
    let binary = |op, a: Const, b| apply(op, a.ty(), &[a, b]);
    let full = |ty: Scalar, of: Scalar| Const::int(ty, of.mask().into());
    if ty == Scalar::Bool {
        let half = if weight_ty.is_float() { 0.5 } else { (weight_ty.highest() / 2) as f64 };
        return if weight.as_float() > half { one } else { zero };
    }
    if ty.is_float() {
        let exact = if weight_ty == Scalar::U32 { Scalar::F64 } else { ty };
        let weight =
            if weight_ty.is_float() { weight } else { binary(Op::Div, cast(weight, exact), full(exact, weight_ty)) };
        let weight = cast(weight, ty);
        let rest = binary(Op::Sub, Const::int(ty, 1), weight);
        return binary(Op::Add, binary(Op::Mul, zero, rest), binary(Op::Mul, one, weight));
    }
    let whole = i128::from(ty.mask());
    let weight = if weight_ty.is_float() {
        let exact = if ty.bits() == 32 { Scalar::F64 } else { weight_ty };
        cast(binary(Op::Mul, full(exact, ty), cast(weight, exact)), ty.unsigned()).as_int()
    } else {
        weight.as_int() * whole / weight_ty.highest()
    };
    Const::int(ty, (zero.as_int() * (whole - weight) + one.as_int() * weight + whole / 2).div_euclid(whole))
}
