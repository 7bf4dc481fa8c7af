//! The typing rule of each operation.

use crate::limits::MAX_LANES;
use crate::op::{CoreOp, Family, HardwareOp, IntrinsicOp, StrictOp, VectorOp};
use crate::{Error, Op, Result, Scalar, Type};

impl Op {
    /// The type of this operation on such operands. `wanted` is needed if [`Op::needs_type`], and checked if given.
    pub fn result_type(self, operands: &[Type], wanted: Option<Type>) -> Result<Type> {
        match self.infer(operands, wanted) {
            Some(ty) if wanted.is_none_or(|wanted| wanted == ty) && ty.lanes <= MAX_LANES => Ok(ty),
            _ => {
                let listed: Vec<String> = operands.iter().take(8).map(Type::to_string).collect();
                let result = wanted.map(|ty| format!(" and give {ty}")).unwrap_or_default();
                let error = Error::new(format!("type error: `{self}` cannot take ({}){result}", listed.join(", ")));
                Err(error.with_help(format!("`{self}`: {}", self.summary())))
            }
        }
    }

    fn infer(self, operands: &[Type], wanted: Option<Type>) -> Option<Type> {
        let last = operands.last()?;
        if self.arity().is_some_and(|arity| arity != operands.len()) {
            return None;
        }
        let lane = Lane { operands, wanted: wanted.map(|ty| ty.scalar) };
        let scalar = match self.family() {
            Family::Vector(op) => return vector_type(op, self.reducer(), operands, wanted),
            Family::Core(CoreOp::Reinterpret) => return reinterpreted_type(*last, wanted?),
            Family::Core(op) => lane.core(op),
            Family::Intrinsic(op) => lane.intrinsic(op),
            Family::Rounding(_) | Family::Library(_) => lane.common_float(),
            Family::Strict(op) => lane.strict(op),
            Family::Hardware(op) => lane.hardware(op),
        }?;
        let has_scalar_condition = self == Op::Select && operands[0].lanes == 1;
        let lanewise = &operands[usize::from(has_scalar_condition)..];
        let lanes_agree = lanewise.iter().all(|ty| ty.lanes == last.lanes);
        lanes_agree.then_some(scalar.lanes(last.lanes))
    }
}

/// The rules for one lane of a lanewise operation. Each gives the lane's type, or `None` for a type error.
struct Lane<'t> {
    operands: &'t [Type],
    wanted: Option<Scalar>,
}

impl Lane<'_> {
    /// The types of the first three operands. The first stands in for any that is missing.
    fn first_three(&self) -> [Scalar; 3] {
        [0, 1, 2].map(|position| self.operands.get(position).unwrap_or(&self.operands[0]).scalar)
    }

    /// The type that all operands from position `first` on have.
    fn common_from(&self, first: usize) -> Option<Scalar> {
        let (model, rest) = self.operands[first..].split_first()?;
        rest.iter().all(|ty| ty.scalar == model.scalar).then_some(model.scalar)
    }

    fn common(&self) -> Option<Scalar> {
        self.common_from(0)
    }

    fn common_int(&self) -> Option<Scalar> {
        self.common().filter(|ty| ty.is_int())
    }

    fn common_float(&self) -> Option<Scalar> {
        self.common().filter(|ty| ty.is_float())
    }

    fn core(&self, op: CoreOp) -> Option<Scalar> {
        use CoreOp::*;
        match op {
            Add | Sub | Mul | Div | Mod | Min | Max => self.common(),
            Eq | Ne | Lt | Le => self.common().and(Some(Scalar::Bool)),
            And | Or | Xor | Not => self.common().filter(|ty| !ty.is_float()),
            Shl | Shr => self.common_int(),
            Select => self.common_from(1).filter(|_| self.operands[0].scalar == Scalar::Bool),
            Cast | Reinterpret => self.wanted,
        }
    }

    fn intrinsic(&self, op: IntrinsicOp) -> Option<Scalar> {
        use IntrinsicOp::*;
        let [a, b, c] = self.first_three();
        match op {
            DivRoundToZero | ModRoundToZero | SaturatingAdd | SaturatingSub => self.common_int(),
            HalvingAdd | HalvingSub | RoundingHalvingAdd => self.common_int(),
            Popcount | CountLeadingZeros | CountTrailingZeros => self.common_int(),
            SaturatingCast => self.wanted,
            ShiftLeft | ShiftRight | RoundingShiftLeft | RoundingShiftRight => (a.is_int() && b.is_int()).then_some(a),
            Abs | Absd => self.common().map(|ty| if ty.is_signed() { ty.unsigned() } else { ty }),
            Lerp => {
                let ends_fit = a == b && (a.is_float() || a.bits() < 64);
                let weight_fits = !c.is_signed() && c != Scalar::U64;
                (ends_fit && weight_fits).then_some(a)
            }
            Mux => self.common_from(1).filter(|_| !a.is_float()),
            WideningAdd => self.common()?.widened(),
            WideningSub if a.is_float() => self.common()?.widened(),
            WideningSub => Some(self.common()?.widened()?.signed()),
            WideningMul if a.is_int() && b.is_int() => {
                let signed_if_either = if b.is_signed() { b } else { a };
                signed_if_either.widened().filter(|_| a.bits() == b.bits())
            }
            WideningMul => self.common()?.widened(),
            WideningShiftLeft | WideningShiftRight => a.widened().filter(|_| !a.is_float() && !b.is_float()),
            WidenRightAdd | WidenRightSub | WidenRightMul => {
                (a.is_float() == b.is_float() && b.widened()?.bits() == a.bits()).then_some(a)
            }
            MulShiftRight | RoundingMulShiftRight => (a == b && a.is_int() && c.is_int()).then_some(a),
            ExtractBits => self.wanted.filter(|&to| a != Scalar::Bool && b.is_int() && to != Scalar::Bool),
            ConcatBits => {
                let part = self.common_int()?;
                let bits = part.bits().checked_mul(self.operands.len().try_into().ok()?)?;
                Scalar::int(part.is_signed(), bits)
            }
        }
    }

    fn strict(&self, op: StrictOp) -> Option<Scalar> {
        use StrictOp::*;
        let float = self.common_float()?;
        Some(match op {
            IsNan | IsInf | IsFinite | StrictLt | StrictLe | StrictEq => Scalar::Bool,
            StrictAdd | StrictSub | StrictMul | StrictDiv | StrictMin | StrictMax | Fma => float,
        })
    }

    fn hardware(&self, op: HardwareOp) -> Option<Scalar> {
        use HardwareOp::*;
        use Scalar::{F32, F64, U32};
        let (takes, gives) = match op {
            Quot | Rem => return self.common().filter(|ty| ty.is_unsigned()),
            FirstBitHigh | FirstBitLow => (U32, U32),
            UnpackHalf => (U32, F32),
            PackHalf => (F32, U32),
            DoubleFromWords => (U32, F64),
            LowWord | HighWord => (F64, U32),
            Exp2 | Log2 | NativeDiv => (F32, F32),
        };
        (self.common() == Some(takes)).then_some(gives)
    }
}

fn reinterpreted_type(from: Type, to: Type) -> Option<Type> {
    let total_bits = |ty: Type| ty.scalar.bits() * u32::from(ty.lanes);
    let has_bool = from.scalar == Scalar::Bool || to.scalar == Scalar::Bool;
    (!has_bool && total_bits(from) == total_bits(to)).then_some(to)
}

fn vector_type(op: VectorOp, reducer: Option<Op>, operands: &[Type], wanted: Option<Type>) -> Option<Type> {
    use VectorOp::*;
    let (&first, rest) = operands.split_first()?;
    let divides = |few: Type, many: Type| few.scalar == many.scalar && many.lanes.is_multiple_of(few.lanes);
    match op {
        Concat => {
            let lanes = operands.iter().try_fold(0u16, |sum, ty| sum.checked_add(ty.lanes))?;
            rest.iter().all(|ty| ty.scalar == first.scalar).then_some(first.scalar.lanes(lanes))
        }
        Shuffle => {
            let lanes = rest.len().try_into().ok().filter(|&lanes| lanes > 0)?;
            rest.iter().all(|&ty| ty == Scalar::I32.into()).then_some(first.scalar.lanes(lanes))
        }
        Ramp => wanted.filter(|&ty| divides(first, ty) && rest == [first] && ty.lanes > 0),
        Broadcast => wanted.filter(|&ty| divides(first, ty) && ty.lanes > 0),
        ReduceAdd | ReduceSaturatingAdd | ReduceMul | ReduceMin | ReduceMax | ReduceAnd | ReduceOr => {
            reducer?.infer(&[first, first], None)?;
            wanted.filter(|&ty| divides(ty, first))
        }
    }
}
