//! The meaning of the operations that take both integers and floats, and the way to all the others.

use sylvite_ir::{Const, Op, Scalar};

use super::encoder::Encoder;
use super::term::{Kind, Term};

impl Encoder {
    /// A well-typed lanewise operation. `None` if it has no encoding.
    pub fn operation(&self, op: Op, ty: Scalar, operands: &[Term]) -> Option<Term> {
        let at = |position: usize| operands[position.min(operands.len() - 1)];
        let (a, b, c) = (at(0), at(1), at(2));
        let from = a.kind.scalar()?;
        Some(match op {
            Op::Select => self.choose(&self.equals(a, 1), b, c),
            Op::Mux => {
                let reachable: Vec<_> = operands[1..].iter().zip(0..=from.highest()).collect();
                let choose = |rest, (&choice, index)| self.choose(&self.equals(a, index), choice, rest);
                reachable.into_iter().rfold(at(usize::MAX), choose)
            }
            Op::Cast => self.cast(a, from, ty),
            Op::SaturatingCast if ty.is_float() => self.cast(a, from, ty),
            Op::SaturatingCast if from.is_float() => self.to_integer(a, from, ty, ty.lowest()),
            Op::SaturatingCast => self.clamp(a, ty),
            Op::Reinterpret | Op::LowWord => self.convert(a, ty),
            Op::HighWord => self.convert(self.with_number(Op::Shr, a, 32), ty),
            Op::DoubleFromWords | Op::ConcatBits => {
                let widened =
                    operands.iter().map(|&part| self.convert(self.convert(part, from.unsigned()), ty.unsigned()));
                let prepend =
                    |high, low| self.binary(Op::Add, self.with_number(Op::Shl, high, from.bits().into()), low);
                self.convert(widened.rev().reduce(prepend)?, ty)
            }
            Op::ExtractBits => {
                let wide = Scalar::int(false, a.kind.bits().max(b.kind.bits()))?;
                self.convert(
                    self.shift_either_way(Op::Shr, self.convert(self.convert(a, from.unsigned()), wide), b),
                    ty,
                )
            }
            Op::UnpackHalf => self.unpack_half(a),
            Op::PackHalf => self.pack_half(a),
            Op::Lerp => self.lerp(ty, a, b, c)?,
            _ if from.is_float() => self.float_operation(op, ty, from, [a, b, c])?,
            _ => self.integer_operation(op, ty, [a, b, c])?,
        })
    }

    fn lerp(&self, ty: Scalar, zero: Term, one: Term, weight: Term) -> Option<Term> {
        let weight_ty = weight.kind.scalar()?;
        let binary = |op, a: Term, b| self.operation(op, a.kind.scalar()?, &[a, b]);
        let full = |ty: Scalar, of: Scalar| self.constant(Const::int(ty, of.mask().into()));
        if ty == Scalar::Bool {
            let half = if weight_ty.is_float() { 0.5 } else { (weight_ty.highest() / 2) as f64 };
            let is_past_half = self.operation(Op::Lt, ty, &[self.constant(Const::float(weight_ty, half)), weight])?;
            return self.operation(Op::Select, ty, &[is_past_half, one, zero]);
        }
        if ty.is_float() {
            let exact = if weight_ty == Scalar::U32 { Scalar::F64 } else { ty };
            let weight = match weight_ty.is_float() {
                true => self.cast(weight, weight_ty, ty),
                false => {
                    self.cast(binary(Op::Div, self.cast(weight, weight_ty, exact), full(exact, weight_ty))?, exact, ty)
                }
            };
            let rest = binary(Op::Sub, self.constant(Const::int(ty, 1)), weight)?;
            return binary(Op::Add, binary(Op::Mul, zero, rest)?, binary(Op::Mul, one, weight)?);
        }
        let weight = if weight_ty.is_float() {
            let exact = if ty.bits() == 32 { Scalar::F64 } else { weight_ty };
            self.cast(binary(Op::Mul, full(exact, ty), self.cast(weight, weight_ty, exact))?, exact, ty.unsigned())
        } else if weight_ty.bits() > ty.bits() {
            binary(Op::Div, weight, self.constant(Const::int(weight_ty, (weight_ty.mask() / ty.mask()).into())))?
        } else {
            let roomy = self.convert(weight, Kind::Roomy { bits: ty.bits(), signed: false });
            self.with_number(Op::Mul, roomy, (ty.mask() / weight_ty.mask()).into())
        };
        Some(self.integer_lerp(ty, zero, one, weight))
    }
}
