//! Random expressions.

use sylvite_ir::{Const, Expr, Op, Scalar, Type};

use super::{Dice, Generator, Profile, exact, signatures};

/// What index arithmetic is made of, and so what most rewrite rules are about.
#[rustfmt::skip]
const COMMON: &[Op] = &[
    Op::Add, Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::Mul, Op::Div, Op::Mod, Op::Min, Op::Max, Op::And, Op::Or,
    Op::Xor, Op::Not, Op::Shl, Op::Shr, Op::Select, Op::Cast,
];
const COMMON_TESTS: &[Op] = &[Op::Lt, Op::Lt, Op::Le, Op::Eq, Op::Ne, Op::And, Op::Or, Op::Not];

impl<'b> Generator<'b> {
    pub fn scalar(&self) -> Scalar {
        self.dice.pick(if self.dice.one_in(10) { Scalar::ALL } else { &self.palette })
    }

    pub fn lane_count(&self) -> u16 {
        self.dice.pick(&[1, self.lanes])
    }

    pub fn ty(&self) -> Type {
        self.scalar().lanes(self.lane_count())
    }

    pub fn constant(&self, dice: &Dice, ty: Scalar) -> Const {
        if self.restricts(ty) { exact::constant(dice, ty) } else { dice.constant(ty) }
    }

    /// Whether values of this type must keep to the rules in [`exact`].
    pub fn restricts(&self, ty: Scalar) -> bool {
        self.profile == Profile::Exact && ty.is_float()
    }

    /// An expression of about `depth` levels.
    pub fn value(&self, ty: impl Into<Type>, depth: u32) -> Expr<'b> {
        let ty = ty.into();
        if depth == 0 {
            self.leaf(ty)
        } else if ty.scalar.is_int() && self.dice.one_in(7) {
            if self.dice.one_in(2) { self.linear_sum(ty) } else { self.bit_fields(ty) }
        } else if self.lanes > 1 && self.dice.one_in(4) {
            self.across_lanes(ty, depth - 1)
        } else {
            self.lanewise(ty, depth - 1).unwrap_or_else(|| self.leaf(ty))
        }
    }

    fn leaf(&self, ty: Type) -> Expr<'b> {
        let recent = &self.pool[self.pool.len().saturating_sub(self.dice.pick(&[2, 4, 16]))..];
        let fitting = self.dice.pick_where(recent, |value| value.scalar() == ty.scalar);
        let mut value = fitting.filter(|_| !self.dice.one_in(5)).unwrap_or_else(|| self.dice.pick(recent));
        let lanes = value.ty().lanes;
        if lanes > 1 && lanes != ty.lanes {
            value = value.shuffle((0..ty.lanes).map(|_| self.dice.below(lanes.into()) as u16));
        }
        let widened = value.scalar().bits() < 64 && ty.scalar.bits() == 64 && ty.scalar.is_int();
        let mut value = self.apply(Op::Cast, value.ty().with(ty.scalar), vec![value]);
        if widened && self.dice.one_in(2) {
            // Halide 21 passes nothing this wide, and the high word would never be more than a sign.
            value = value * self.b.splat(self.dice.constant(ty.scalar), value.ty().lanes) + (value << 32);
        }
        if value.ty() == ty { value } else { value.broadcast(ty.lanes) }
    }

    fn lanewise(&self, ty: Type, depth: u32) -> Option<Expr<'b>> {
        let all = signatures::giving(ty.scalar);
        let common = self.dice.pick(if ty.scalar == Scalar::Bool { COMMON_TESTS } else { COMMON });
        let overloads = match all.iter().find(|overloads| overloads.op == common) {
            Some(overloads) if !self.dice.one_in(3) => overloads,
            _ => self.dice.pick_ref(all),
        };
        let op = overloads.op;
        let favourite = self.scalar();
        let is_all_favourite = |types: &&Vec<Scalar>| types.iter().all(|&operand| operand == favourite);
        let types = match overloads.operands.iter().find(is_all_favourite) {
            Some(types) => types,
            None => self.dice.pick_ref(&overloads.operands),
        };
        if self.profile == Profile::Exact && !exact::allows(op, ty.scalar, types) {
            return self.rounded_integer(ty, depth);
        }
        let mut operands: Vec<Expr> = Vec::new();
        for (position, &scalar) in types.iter().enumerate() {
            let scalar_condition = op == Op::Select && position == 0 && self.dice.one_in(2);
            let ty = scalar.lanes(if scalar_condition { 1 } else { ty.lanes });
            // Rules match on repeated operands, such as the `x` of `(x + y) - x`.
            let below = operands.last().and_then(|last| last.op()).map(|(_, below)| self.dice.pick(&below));
            let repeated = below.filter(|below| below.ty() == ty && !self.restricts(scalar) && self.dice.one_in(4));
            let is_constant = self.dice.one_in(if position == 0 { 10 } else { 3 });
            operands.push(match repeated {
                Some(repeated) => repeated,
                None if is_constant => self.b.splat(self.constant(self.dice, scalar), ty.lanes),
                None => self.value(ty, depth.saturating_sub(self.dice.below(2))),
            });
        }
        Some(self.apply(op, ty, operands))
    }

    /// The bits of an integer rounded to a float: the one rounding on which devices agree.
    fn rounded_integer(&self, ty: Type, depth: u32) -> Option<Expr<'b>> {
        let float = [Scalar::F32, Scalar::F64].into_iter().find(|float| float.unsigned() == ty.scalar)?;
        // For SPIR-V, older DXC cuts a 64-bit integer to 32 bits on its way to a float.
        let trusted = |from: Scalar| self.setup.shader_model < 60 || from.bits() <= float.bits();
        let from = self.dice.pick_where(Scalar::INTEGERS, trusted)?;
        let integer = self.value(ty.with(from), depth);
        Some(integer.cast(float).reinterpret(ty.scalar))
    }

    pub fn apply(&self, op: Op, ty: Type, mut operands: Vec<Expr<'b>>) -> Expr<'b> {
        if self.profile == Profile::Exact {
            exact::tame_operands(op, ty.scalar, &mut operands);
        }
        self.b.typed_op(op, ty, &operands)
    }

    /// A sum of integers with small coefficients, in which terms come again and may cancel.
    fn linear_sum(&self, ty: Type) -> Expr<'b> {
        let dice = self.dice;
        let terms = [self.value(ty, 0), self.value(ty, 0), self.value(ty, 0)];
        let coefficient = || dice.pick(&[1, 1, 1, -1, 2, 3, 4, 8, 16, -4]);
        let steps = 2 + dice.below(4);
        let mut sum = dice.pick(&terms);
        for _ in 0..steps {
            sum = match dice.below(6) {
                0 => sum * coefficient(),
                1 => sum + coefficient(),
                2 => dice.pick(&terms) - sum,
                _ => sum + dice.pick(&terms) * coefficient(),
            };
        }
        sum
    }

    /// Masks, shifts and sums in a chain, as in code that packs and unpacks fields.
    fn bit_fields(&self, ty: Type) -> Expr<'b> {
        let dice = self.dice;
        let mask = || dice.pick(&[1u64, 3, 15, 255, 255, 65535, u64::MAX]) << dice.pick(&[0, 0, 1, 4, 8]);
        let steps = 3 + dice.below(3);
        let mut chain = self.value(ty, 0);
        for step in 0..steps {
            chain = match dice.below(6) {
                _ if step % 2 == 0 && !dice.one_in(4) => chain & mask(),
                0 | 1 => chain.binary(dice.pick(&[Op::Shl, Op::Shr]), dice.pick(&[1, 4, 8, 16, 24])),
                2 => chain.binary(dice.pick(&[Op::Or, Op::Xor]), mask()),
                _ => chain.binary(dice.pick(&[Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Or]), self.value(ty, 0)),
            };
        }
        chain
    }

    fn across_lanes(&self, ty: Type, depth: u32) -> Expr<'b> {
        let (b, scalar, lanes) = (self.b, ty.scalar, ty.lanes);
        let with_lanes = |lanes: u16| self.value(scalar.lanes(lanes), depth);
        let plain = scalar != Scalar::Bool && !self.restricts(scalar);
        match self.dice.below(6) {
            0 if lanes > 1 && plain => {
                let part = if lanes == 4 { self.dice.pick(&[1, 2]) } else { 1 };
                b.typed_op(Op::Ramp, ty, &[with_lanes(part), with_lanes(part)])
            }
            1 if lanes > 1 => b.op(Op::Concat, &[with_lanes(1), with_lanes(lanes - 1)]),
            2 if plain && scalar.bits() > 8 && lanes <= 4 => {
                let half = Scalar::int(false, scalar.bits() / 2).unwrap_or(Scalar::U8);
                b.typed_op(Op::Reinterpret, ty, &[self.value(half.lanes(lanes * 2), depth)])
            }
            3 if plain && scalar.is_int() && scalar.bits() < 64 && lanes.is_multiple_of(2) => {
                let double = scalar.widened().unwrap_or(scalar);
                b.typed_op(Op::Reinterpret, ty, &[self.value(double.lanes(lanes / 2), depth)])
            }
            4 | 5 if lanes <= 4 => {
                let can_combine = |reducer: Op| {
                    let is_exact = !self.restricts(scalar) || matches!(reducer, Op::Min | Op::Max);
                    is_exact && reducer.result_type(&[ty, ty], None).is_ok()
                };
                let op = self.dice.pick_where(Op::ALL, |op| op.reducer().is_some_and(can_combine));
                b.typed_op(op.unwrap_or(Op::ReduceMax), ty, &[with_lanes(lanes * self.dice.pick(&[2, 3]))])
            }
            _ => with_lanes(self.lanes).shuffle((0..lanes).map(|_| self.dice.below(self.lanes.into()) as u16)),
        }
    }

    /// An `i32` from zero up to but not including `bound`.
    pub fn below(&self, bound: u32, lanes: u16) -> Expr<'b> {
        let (dice, ty) = (self.dice, Scalar::I32.lanes(lanes));
        let counter = self.counters.last().copied().filter(|_| !dice.one_in(4)).unwrap_or(self.rank);
        match dice.below(8) {
            0..=5 if lanes > 1 && u32::from(lanes) <= bound => {
                let first = self.below(bound + 1 - u32::from(lanes), 1);
                self.b.typed_op(Op::Ramp, ty, &[first, first.like(1)])
            }
            // Few offsets, so that accesses often meet, within an iteration and from one to the next.
            0..=3 if lanes == 1 && counter.bound <= bound => {
                counter.value + dice.below((bound + 1 - counter.bound).min(3))
            }
            0..=5 => self.b.int(ty, dice.below(bound.min(4))),
            _ => match (self.value(ty, 1), dice.below(3)) {
                (any, 0) if bound.is_power_of_two() => any & (bound - 1),
                (any, 1) => any % bound,
                (any, _) => any.min(bound - 1).max(0),
            },
        }
    }

    /// A `u32` that depends on every bit of a value.
    pub fn digest(&self, value: Expr<'b>) -> Expr<'b> {
        let bits = match value.scalar() {
            ty if self.restricts(ty) => exact::as_integer(value),
            ty if ty.is_float() => value.reinterpret(ty.unsigned()),
            _ => value,
        };
        let folded = if bits.scalar().bits() == 64 { bits + (bits >> 32) } else { bits };
        let words = folded.cast(Scalar::U32);
        if !words.ty().is_vector() {
            return words;
        }
        let mut sum = words.lane(0);
        for lane in 1..words.ty().lanes {
            sum = sum * 3 + words.lane(lane);
        }
        sum
    }
}
