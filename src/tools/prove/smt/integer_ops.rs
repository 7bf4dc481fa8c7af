//! The meaning of each operation on integers, by its definition in exact arithmetic.

use sylvite_ir::{Op, Scalar};

use super::encoder::Encoder;
use super::term::{Kind, Term};

impl Encoder {
    /// `None` for an operation that has no encoding.
    pub fn integer_operation(&self, op: Op, ty: Scalar, [a, b, c]: [Term; 3]) -> Option<Term> {
        use Op::*;
        let less = |a, b| self.theory.less(a, b);
        let in_result = |op| self.binary(op, self.convert(a, ty), self.convert(b, ty));
        let exact = |op| self.binary(op, self.roomy(a), self.roomy(b));
        let halve = |sum| self.convert(self.with_number(Shr, sum, 1), ty);
        let unless_by_zero = |result, otherwise| self.choose(&self.equals(b, 0), self.literal(otherwise, ty), result);
        let bits = || self.convert(a, a.kind.scalar().map_or(ty, Scalar::unsigned));
        let width = i128::from(ty.bits());
        Some(match op {
            Add | Sub | Mul | And | Or | Xor => self.binary(op, a, b),
            WideningAdd | WidenRightAdd => in_result(Add),
            WideningSub | WidenRightSub => in_result(Sub),
            WideningMul | WidenRightMul => in_result(Mul),
            Not => self.binary(Sub, self.literal(-1, ty), a),
            Div | Mod => unless_by_zero(self.binary(op, a, b), 0),
            Quot | Rem => unless_by_zero(self.binary(if op == Quot { Div } else { Mod }, a, b), -1),
            DivRoundToZero | ModRoundToZero => unless_by_zero(self.truncating(op, ty, a, b), 0),
            Min => self.choose(&less(a, b), a, b),
            Max => self.choose(&less(b, a), a, b),
            Eq => self.truth(&format!("(= {a} {b})")),
            Ne => self.truth(&format!("(distinct {a} {b})")),
            Lt => self.truth(&less(a, b)),
            Le => self.truth(&format!("(not {})", less(b, a))),
            Shl | Shr => self.shift(op, a, b),
            ShiftLeft | WideningShiftLeft => self.shift_either_way(Shl, self.convert(a, ty), b),
            ShiftRight | WideningShiftRight => self.shift_either_way(Shr, self.convert(a, ty), b),
            RoundingShiftLeft => {
                let shifted = self.shift_either_way(Shl, a, b);
                let places_right = self.negate(self.roomy(b));
                self.binary(Add, shifted, self.dropped_bit(a, places_right))
            }
            RoundingShiftRight => self.binary(Add, self.shift_either_way(Shr, a, b), self.dropped_bit(a, b)),
            Abs => self.convert(self.magnitude(self.roomy(a)), ty),
            Absd => self.convert(self.magnitude(exact(Sub)), ty),
            SaturatingAdd => self.clamp(exact(Add), ty),
            SaturatingSub => self.clamp(exact(Sub), ty),
            HalvingAdd => halve(exact(Add)),
            HalvingSub => halve(exact(Sub)),
            RoundingHalvingAdd => halve(self.with_number(Add, exact(Add), 1)),
            MulShiftRight | RoundingMulShiftRight => {
                let double = Kind::Roomy { bits: 2 * ty.bits(), signed: ty.is_signed() };
                let product = self.binary(Mul, self.convert(a, double), self.convert(b, double));
                let amount = self.shift_amount(c, double.bits(), double);
                let mut shifted = self.binary(Shr, product, amount);
                if op == RoundingMulShiftRight {
                    shifted = self.binary(Add, shifted, self.dropped_bit(product, amount));
                }
                self.clamp(shifted, ty)
            }
            Popcount => self.convert(self.count_ones(bits()), ty),
            CountLeadingZeros => self.binary(Sub, self.literal(width - 1, ty), self.set_bit(bits(), true, -1, ty)),
            CountTrailingZeros => self.set_bit(bits(), false, width, ty),
            FirstBitHigh | FirstBitLow => self.set_bit(a, op == FirstBitHigh, -1, ty),
            _ => return None,
        })
    }

    /// Whether the exact result of `add`, `sub`, `mul`, `shl` or `cast` fits in `ty`.
    pub fn never_wraps(&self, op: Op, ty: Scalar, a: Term, b: Term) -> Term {
        let bits = a.kind.bits().max(ty.bits());
        let room =
            Kind::Roomy { bits: if matches!(op, Op::Mul | Op::Shl) { 2 * bits + 1 } else { bits + 2 }, signed: true };
        let exact = match op {
            Op::Cast => self.convert(a, room),
            Op::Shl => self.binary(op, self.convert(a, room), self.shift_amount(b, ty.bits(), room)),
            _ => self.binary(op, self.convert(a, room), self.convert(b, room)),
        };
        let [lowest, highest] = [ty.lowest(), ty.highest()].map(|end| self.literal(end, room));
        self.truth(&format!("(not (or {} {}))", self.theory.less(exact, lowest), self.theory.less(highest, exact)))
    }

    /// `Shl` or `Shr`, which a negative amount reverses.
    pub fn shift_either_way(&self, op: Op, value: Term, amount: Term) -> Term {
        let reverse = if op == Op::Shl { Op::Shr } else { Op::Shl };
        let reversed = self.shift(reverse, value, self.negate(self.convert(amount, value.kind)));
        self.choose(&self.is_negative(amount), reversed, self.shift(op, value, amount))
    }

    /// A blend of integers by an unsigned weight that is as wide as they are.
    pub fn integer_lerp(&self, ty: Scalar, zero: Term, one: Term, weight: Term) -> Term {
        let (room, whole) = (Kind::Roomy { bits: 2 * ty.bits() + 3, signed: true }, i128::from(ty.mask()));
        let [zero, one, weight] = [zero, one, weight].map(|term| self.convert(term, room));
        let rest = self.binary(Op::Sub, self.literal(whole, room), weight);
        let sum = self.binary(Op::Add, self.binary(Op::Mul, zero, rest), self.binary(Op::Mul, one, weight));
        self.convert(self.with_number(Op::Div, self.with_number(Op::Add, sum, whole / 2), whole), ty)
    }

    fn magnitude(&self, term: Term) -> Term {
        self.choose(&self.is_negative(term), self.negate(term), term)
    }

    fn truncating(&self, op: Op, ty: Scalar, a: Term, b: Term) -> Term {
        let size = |term| self.convert(self.magnitude(self.roomy(term)), ty.unsigned());
        let (on_sizes, is_negative) = match op {
            Op::DivRoundToZero => (Op::Div, format!("(xor {} {})", self.is_negative(a), self.is_negative(b))),
            _ => (Op::Mod, self.is_negative(a)),
        };
        let result = self.convert(self.binary(on_sizes, size(a), size(b)), ty);
        self.choose(&is_negative, self.negate(result), result)
    }

    /// The last bit that a shift to the right drops, or zero unless the amount is positive.
    fn dropped_bit(&self, value: Term, amount: Term) -> Term {
        let one_less = self.with_number(Op::Sub, self.convert(amount, value.kind), 1);
        let bit = self.with_number(Op::And, self.shift(Op::Shr, value, one_less), 1);
        self.choose(&self.theory.less(self.literal(0, amount.kind), amount), bit, self.literal(0, value.kind))
    }

    fn bit(&self, value: Term, position: u32) -> Term {
        self.with_number(Op::And, self.with_number(Op::Shr, value, position.into()), 1)
    }

    /// A balanced sum, in as few bits as hold it.
    fn count_ones(&self, value: Term) -> Term {
        let count = Kind::Roomy { bits: 8, signed: false };
        let mut sums: Vec<Term> = (0..value.kind.bits()).map(|at| self.convert(self.bit(value, at), count)).collect();
        while sums.len() > 1 {
            sums = sums.chunks(2).map(|pair| self.binary(Op::Add, pair[0], pair[1])).collect();
        }
        sums[0]
    }

    /// The position of the highest or the lowest set bit, or `if_none`.
    fn set_bit(&self, value: Term, highest: bool, if_none: i128, ty: Scalar) -> Term {
        let width = value.kind.bits();
        let mut found = self.literal(if_none, ty);
        // The bit that is tested last wins.
        for step in 0..width {
            let position = if highest { step } else { width - 1 - step };
            let is_set = self.equals(self.bit(value, position), 1);
            found = self.choose(&is_set, self.literal(position.into(), ty), found);
        }
        found
    }
}
