//! The typing rule of each operation.

use crate::limits::MAX_LANES;
use crate::{Error, Op, Result, Scalar, Type};

impl Op {
    /// The type of this operation on such operands. `wanted` is needed if [`Op::needs_type`], and checked if given.
    pub fn result_type(self, operands: &[Type], wanted: Option<Type>) -> Result<Type> {
        let found = match operands {
            [] => None,
            _ if self.arity().is_some_and(|arity| arity != operands.len()) => None,
            _ if !self.is_lanewise() || self == Op::Reinterpret => self.regrouped_type(operands, wanted),
            _ => self.lanewise_type(operands, wanted),
        };
        found.filter(|ty| wanted.is_none_or(|wanted| wanted == *ty) && ty.lanes <= MAX_LANES).ok_or_else(|| {
            let listed: Vec<String> = operands.iter().take(8).map(Type::to_string).collect();
            let result = wanted.map(|ty| format!(" and give {ty}")).unwrap_or_default();
            Error::new(format!("type error: `{self}` cannot take ({}){result}", listed.join(", ")))
                .with_help(format!("`{self}`: {}", self.summary()))
        })
    }

    fn lanewise_type(self, operands: &[Type], wanted: Option<Type>) -> Option<Type> {
        let lanes = operands.last()?.lanes;
        let scalar_condition = self == Op::Select && operands[0].lanes == 1;
        let same_lanes = operands.iter().skip(scalar_condition.into()).all(|ty| ty.lanes == lanes);
        let scalar = self.scalar_type(operands, wanted.map(|ty| ty.scalar))?;
        same_lanes.then_some(scalar.lanes(lanes))
    }

    fn scalar_type(self, operands: &[Type], wanted: Option<Scalar>) -> Option<Scalar> {
        use Op::*;
        use Scalar::{Bool, F32, F64, U32};
        let at = |position: usize| operands.get(position).unwrap_or(&operands[0]).scalar;
        let (a, b, c) = (at(0), at(1), at(2));
        let alike_from = |first: usize| operands[first..].iter().all(|ty| ty.scalar == at(first));
        let alike = alike_from(0);
        let (accepted, result) = match self {
            Add | Sub | Mul | Div | Mod | Min | Max => (alike, a),
            Eq | Ne | Lt | Le => (alike, Bool),
            And | Or | Xor | Not => (alike && !a.is_float(), a),
            Shl | Shr | DivRoundToZero | ModRoundToZero | SaturatingAdd | SaturatingSub | HalvingAdd | HalvingSub
            | RoundingHalvingAdd | Popcount | CountLeadingZeros | CountTrailingZeros => (alike && a.is_int(), a),
            Select => (a == Bool && b == c, b),
            Cast | SaturatingCast => (true, wanted?),
            ShiftLeft | ShiftRight | RoundingShiftLeft | RoundingShiftRight => (a.is_int() && b.is_int(), a),
            Abs | Absd => (alike, if a.is_signed() { a.unsigned() } else { a }),
            Lerp => (a == b && !c.is_signed() && (a.is_float() || a.bits() < 64) && c != Scalar::U64, a),
            Mux => (operands.len() > 1 && !a.is_float() && alike_from(1), b),
            WideningAdd => (alike, a.widened()?),
            WideningSub => (alike, if a.is_float() { a.widened()? } else { a.widened()?.signed() }),
            WideningMul if a.is_int() && b.is_int() => {
                (a.bits() == b.bits(), if b.is_signed() { b.widened()? } else { a.widened()? })
            }
            WideningMul => (alike, a.widened()?),
            WideningShiftLeft | WideningShiftRight => (!a.is_float() && !b.is_float(), a.widened()?),
            WidenRightAdd | WidenRightSub | WidenRightMul => {
                (a.is_float() == b.is_float() && b.widened()?.bits() == a.bits(), a)
            }
            MulShiftRight | RoundingMulShiftRight => (a == b && a.is_int() && c.is_int(), a),
            ExtractBits => (a != Bool && b.is_int() && wanted? != Bool, wanted?),
            ConcatBits => {
                let bits = a.bits().checked_mul(operands.len().try_into().ok()?)?;
                (alike && a.is_int(), Scalar::int(a.is_signed(), bits)?)
            }
            IsNan | IsInf | IsFinite | StrictLt | StrictLe | StrictEq => (alike && a.is_float(), Bool),
            Quot | Rem => (alike && a.is_unsigned(), a),
            FirstBitHigh | FirstBitLow => (a == U32, U32),
            UnpackHalf => (a == U32, F32),
            PackHalf => (a == F32, U32),
            DoubleFromWords => (alike && a == U32, F64),
            LowWord | HighWord => (a == F64, U32),
            _ => (alike && a.is_float(), a),
        };
        accepted.then_some(result)
    }

    fn regrouped_type(self, operands: &[Type], wanted: Option<Type>) -> Option<Type> {
        let (&a, rest) = operands.split_first()?;
        let divides = |few: Type, many: Type| few.scalar == many.scalar && many.lanes.is_multiple_of(few.lanes);
        match self {
            Op::Concat => {
                let lanes = operands.iter().try_fold(0u16, |sum, ty| sum.checked_add(ty.lanes))?;
                rest.iter().all(|ty| ty.scalar == a.scalar).then_some(a.scalar.lanes(lanes))
            }
            Op::Shuffle => {
                let lanes = rest.len().try_into().ok().filter(|&lanes| lanes > 0)?;
                rest.iter().all(|&ty| ty == Scalar::I32.into()).then_some(a.scalar.lanes(lanes))
            }
            Op::Reinterpret => {
                let size = |ty: Type| (ty.scalar != Scalar::Bool).then_some(ty.scalar.bits() * u32::from(ty.lanes));
                wanted.filter(|&ty| size(ty).is_some() && size(ty) == size(a))
            }
            Op::Ramp => wanted.filter(|&ty| divides(a, ty) && rest == [a] && ty.lanes > 0),
            Op::Broadcast => wanted.filter(|&ty| divides(a, ty) && ty.lanes > 0),
            _ => {
                self.reducer()?.result_type(&[a, a], None).ok()?;
                wanted.filter(|&ty| divides(ty, a))
            }
        }
    }
}
