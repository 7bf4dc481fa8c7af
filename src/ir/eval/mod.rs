//! The meaning of each operation on constants. Everything else is tested against this, so it is written to be plainly
//! right, in 128-bit and double arithmetic, and shares no formula with the passes.

mod float;
mod int;
pub(crate) mod vector;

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
    let at = |position: usize| operands[position.min(operands.len() - 1)];
    let (a, b, c) = (at(0), at(1), at(2));
    match op {
        Op::Select => [c, b][a.bits() as usize],
        Op::Mux => usize::try_from(a.as_int()).map_or(at(usize::MAX), |index| at(index.saturating_add(1))),
        Op::Cast => cast(a, ty),
        Op::SaturatingCast => saturating_cast(a, ty),
        Op::Reinterpret | Op::LowWord => Const::from_bits(ty, a.bits()),
        Op::HighWord => Const::from_bits(ty, a.bits() >> 32),
        Op::DoubleFromWords | Op::ConcatBits => {
            let parts = operands.iter().zip(0..).map(|(part, position)| part.bits() << (position * a.ty().bits()));
            Const::from_bits(ty, parts.sum())
        }
        Op::ExtractBits => {
            let wide = if a.ty().bits() > b.ty().bits() { a.ty() } else { b.ty() }.unsigned();
            Const::from_bits(ty, apply(Op::ShiftRight, wide, &[Const::from_bits(wide, a.bits()), b]).bits())
        }
        Op::UnpackHalf => Const::from_bits(ty, float::unpack_half(a.bits() as u16).into()),
        Op::PackHalf => Const::from_bits(ty, float::pack_half(a.bits() as u32).into()),
        Op::Lerp => lerp(a, b, c),
        _ if a.ty().is_float() => float::apply(op, ty, a, b, c),
        _ => Const::from_bits(ty, int::apply(op, ty, a, b, c) as u64),
    }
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
    if !to.is_float() {
        let number = if from.ty().is_float() { from.as_float().max(f64::MIN) as i128 } else { from.as_int() };
        return Const::int(to, number.clamp(to.lowest(), to.highest()));
    }
    // The largest finite float has the bits just below infinity's.
    let converted = cast(from, to);
    Const::from_bits(to, converted.bits() - u64::from(converted.as_float().is_infinite()))
}

fn lerp(zero: Const, one: Const, weight: Const) -> Const {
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
