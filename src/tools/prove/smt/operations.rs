//! The meaning of the operations that take both integers and floats, and the way to all the others.

use sylvite_ir::{Const, Op, Scalar};

use super::encoder::Encoder;
use super::term::{Kind, Term};

impl Encoder {
    /// A well-typed lanewise operation. `None` if it has no encoding.
    pub fn operation(&self, op: Op, ty: Scalar, operands: &[Term]) -> Option<Term> {
        // The last operand stands in for those that an operation does not have.
        let last = *operands.last()?;
        let [a, b, c] = [0, 1, 2].map(|position| operands.get(position).copied().unwrap_or(last));
        let from = a.kind.scalar()?;
        Some(match op {
            Op::Select => self.choose(&self.equals(a, 1), b, c),
            Op::Mux => {
                let reachable: Vec<_> = (0..=from.highest()).zip(&operands[1..]).collect();
                let mut chosen = last;
                for (index, &choice) in reachable.into_iter().rev() {
                    chosen = self.choose(&self.equals(a, index), choice, chosen);
                }
                chosen
            }
            Op::Cast => self.cast(a, from, ty),
            Op::SaturatingCast if ty.is_float() => self.cast(a, from, ty),
            Op::SaturatingCast if from.is_float() => self.to_integer(a, from, ty, ty.lowest()),
            Op::SaturatingCast => self.clamp(a, ty),
            Op::Reinterpret | Op::LowWord => self.convert(a, ty),
            Op::HighWord => self.convert(self.with_number(Op::Shr, a, 32), ty),
            Op::DoubleFromWords | Op::ConcatBits => {
                let zero_extend = |part| self.convert(self.convert(part, from.unsigned()), ty.unsigned());
                let mut joined = zero_extend(last);
                for &part in operands.iter().rev().skip(1) {
                    let low = zero_extend(part);
                    let high = self.with_number(Op::Shl, joined, from.bits().into());
                    joined = self.binary(Op::Add, high, low);
                }
                self.convert(joined, ty)
            }
            Op::ExtractBits => {
                let wide = Scalar::int(false, a.kind.bits().max(b.kind.bits()))?;
                let bits = self.convert(self.convert(a, from.unsigned()), wide);
                self.convert(self.shift_either_way(Op::Shr, bits, b), ty)
            }
            Op::UnpackHalf => self.unpack_half(a),
            Op::PackHalf => self.pack_half(a),
            Op::Lerp => {
                let [zero, one, weight] = [a, b, c].map(|operand| self.at_least_single(operand));
                let wide = zero.kind.scalar()?;
                self.cast(self.lerp(wide, zero, one, weight)?, wide, ty)
            }
            Op::Mod if from.is_float() && from.bits() == 16 => {
                let remainder = self.arithmetic(Op::Mod, self.at_least_single(a), self.at_least_single(b))?;
                self.cast(remainder, Scalar::F32, ty)
            }
            _ if from.is_float() => self.float_operation(op, ty, from, [a, b, c])?,
            _ => self.integer_operation(op, ty, [a, b, c])?,
        })
    }

    /// A 16-bit float as a float32, and anything else as it is.
    fn at_least_single(&self, term: Term) -> Term {
        match term.kind.scalar() {
            Some(ty @ (Scalar::F16 | Scalar::BF16)) => self.cast(term, ty, Scalar::F32),
            _ => term,
        }
    }

    fn lerp(&self, ty: Scalar, zero: Term, one: Term, weight: Term) -> Option<Term> {
        let weight_ty = weight.kind.scalar()?;
        if ty == Scalar::Bool {
            let half = if weight_ty.is_float() { 0.5 } else { (weight_ty.highest() / 2) as f64 };
            let is_past_half = self.operation(Op::Lt, ty, &[self.constant(Const::float(weight_ty, half)), weight])?;
            return self.operation(Op::Select, ty, &[is_past_half, one, zero]);
        }
        if ty.is_float() {
            let weight = self.weight_as_fraction(weight, weight_ty, ty)?;
            let complement = self.arithmetic(Op::Sub, self.constant(Const::int(ty, 1)), weight)?;
            let from_zero = self.arithmetic(Op::Mul, zero, complement)?;
            let from_one = self.arithmetic(Op::Mul, one, weight)?;
            return self.arithmetic(Op::Add, from_zero, from_one);
        }
        let weight = self.weight_as_integer(weight, weight_ty, ty)?;
        Some(self.integer_lerp(ty, zero, one, weight))
    }

    /// A weight as a float of type `ty`, from 0 to 1.
    fn weight_as_fraction(&self, weight: Term, weight_ty: Scalar, ty: Scalar) -> Option<Term> {
        if weight_ty.is_float() {
            return Some(self.cast(weight, weight_ty, ty));
        }
        let exact = if weight_ty == Scalar::U32 { Scalar::F64 } else { ty };
        let numerator = self.cast(weight, weight_ty, exact);
        let full_weight = self.constant(Const::int(exact, weight_ty.mask().into()));
        Some(self.cast(self.arithmetic(Op::Div, numerator, full_weight)?, exact, ty))
    }

    /// A weight as an unsigned integer as wide as `ty`, from 0 to all ones.
    fn weight_as_integer(&self, weight: Term, weight_ty: Scalar, ty: Scalar) -> Option<Term> {
        if weight_ty.is_float() {
            let exact = if ty.bits() == 32 { Scalar::F64 } else { weight_ty };
            let full_weight = self.constant(Const::int(exact, ty.mask().into()));
            let scaled = self.arithmetic(Op::Mul, full_weight, self.cast(weight, weight_ty, exact))?;
            return Some(self.cast(scaled, exact, ty.unsigned()));
        }
        if weight_ty.bits() > ty.bits() {
            let ratio = self.constant(Const::int(weight_ty, (weight_ty.mask() / ty.mask()).into()));
            return self.arithmetic(Op::Div, weight, ratio);
        }
        let widened = self.convert(weight, Kind::Roomy { bits: ty.bits(), signed: false });
        Some(self.with_number(Op::Mul, widened, (ty.mask() / weight_ty.mask()).into()))
    }

    /// An operation whose result has the type of its operands.
    fn arithmetic(&self, op: Op, a: Term, b: Term) -> Option<Term> {
        self.operation(op, a.kind.scalar()?, &[a, b])
    }
}
