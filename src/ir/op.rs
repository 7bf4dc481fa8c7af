//! The pure operations. [`eval`](crate::eval) gives each its exact meaning.
//!
//! One table here says all that is known of an operation but its type and its meaning: its family, its name, how many
//! operands it takes (0 if that varies) and its properties.
//!
//! [`Op`] is non-exhaustive, so a pass that ignores what it does not know survives a new operation. Code that must
//! handle every operation matches on [`Op::family`] instead. The enums of the families are exhaustive on purpose, and
//! may grow in any release: a new row of the table is then a compile error in each place that has to learn of it.
//!
//! ```
//! use sylvite_ir::Op;
//! use sylvite_ir::op::{Family, RoundingOp};
//!
//! let Family::Rounding(rounding) = Op::Floor.family() else { panic!() };
//! let direction = match rounding {
//!     RoundingOp::Floor => "down",
//!     RoundingOp::Ceil => "up",
//!     RoundingOp::Round => "to nearest",
//!     RoundingOp::Trunc => "toward zero",
//! };
//! assert_eq!(direction, "down");
//! ```

/// What a row of the table may say of its operation.
#[derive(Clone, Copy, PartialEq)]
enum Property {
    Approximate,
    Commutative,
    Comparison,
    NeedsType,
}

macro_rules! ops {
    ($(
        #[doc = $family_doc:literal]
        $family:ident($family_type:ident) {
            $(#[doc = $doc:literal] $op:ident $name:literal $arity:literal $([$($property:ident),*])?,)*
        }
    )*) => {
        /// A pure, total operation. Most work lane by lane on operands of one type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[doc = $doc] $op,)*)*
        }

        /// An operation within its family, for matching exhaustively.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Family {
            $(#[doc = $family_doc] $family($family_type),)*
        }

        $(
            #[doc = $family_doc]
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum $family_type {
                $(#[doc = $doc] $op,)*
            }
        )*

        impl Op {
            /// Every operation.
            pub const ALL: &[Op] = &[$($(Op::$op,)*)*];

            /// The same operation within its family.
            #[inline]
            pub fn family(self) -> Family {
                match self { $($(Op::$op => Family::$family($family_type::$op),)*)* }
            }

            /// The name in IR text. Halide's intrinsics have Halide's names.
            pub fn name(self) -> &'static str {
                match self { $($(Op::$op => $name,)*)* }
            }

            /// The operation with this name.
            pub fn named(name: &str) -> Option<Op> {
                match name { $($($name => Some(Op::$op),)*)* _ => None }
            }

            /// What the operation means, in a sentence.
            pub fn summary(self) -> &'static str {
                match self { $($(Op::$op => $doc.trim_ascii(),)*)* }
            }

            /// How many operands it takes, or `None` if that varies.
            pub fn arity(self) -> Option<usize> {
                let arity = match self { $($(Op::$op => $arity,)*)* };
                (arity != 0).then_some(arity)
            }

            #[inline]
            fn has(self, property: Property) -> bool {
                match self { $($(Op::$op => false $($(|| property == Property::$property)*)?,)*)* }
            }
        }
    };
}

ops! {
    /// Arithmetic, logic and conversions.
    Core(CoreOp) {
        /// `a + b`. Integers wrap, here and everywhere.
        Add "add" 2 [Commutative],
        /// `a - b`.
        Sub "sub" 2,
        /// `a * b`.
        Mul "mul" 2 [Commutative],
        /// `a / b`. Euclidean for integers, and zero if `b` is zero.
        Div "div" 2,
        /// `a % b`. Never negative for integers, and zero if `b` is zero. For floats, `a - b * floor(a / b)`.
        Mod "mod" 2,
        /// `a` if `a < b`, otherwise `b`.
        Min "min" 2 [Commutative],
        /// `a` if `a > b`, otherwise `b`.
        Max "max" 2 [Commutative],
        /// `a == b`.
        Eq "eq" 2 [Commutative, Comparison],
        /// `a != b`.
        Ne "ne" 2 [Commutative, Comparison],
        /// `a < b`.
        Lt "lt" 2 [Comparison],
        /// `a <= b`.
        Le "le" 2 [Comparison],
        /// `a & b`, on integers or `bool`.
        And "and" 2 [Commutative],
        /// Inclusive or, on integers or `bool`.
        Or "or" 2 [Commutative],
        /// `a ^ b`, on integers or `bool`.
        Xor "xor" 2 [Commutative],
        /// `!a`: flips every bit of an integer or `bool`.
        Not "not" 1,
        /// `a << b`, with `b` taken modulo the width.
        Shl "shl" 2,
        /// `a >> b`, with `b` taken modulo the width. Arithmetic if signed.
        Shr "shr" 2,
        /// The second operand if the first is true, otherwise the third. A scalar condition may choose between vectors.
        Select "select" 3,
        /// Converts. Integers wrap, and `bool` keeps the low bit. Floats truncate and saturate to 32 or 64 bits, then wrap.
        Cast "cast" 1 [NeedsType],
        /// The same bits as another type, lowest lane first.
        Reinterpret "reinterpret" 1 [NeedsType],
    }

    /// Operations that move values between lanes.
    Vector(VectorOp) {
        /// The lanes `a`, `a + b`, `a + 2 * b` and so on.
        Ramp "ramp" 2 [NeedsType],
        /// The operand, repeated.
        Broadcast "broadcast" 1 [NeedsType],
        /// The operands' lanes, end to end.
        Concat "concat" 0,
        /// The lanes of the first operand that the rest, `i32` constants, name.
        Shuffle "shuffle" 0,
        /// Sums each group of adjacent lanes, from the left.
        ReduceAdd "reduce_add" 1 [NeedsType],
        /// Sums each group of adjacent lanes with `saturating_add`, from the left.
        ReduceSaturatingAdd "reduce_saturating_add" 1 [NeedsType],
        /// Multiplies each group of adjacent lanes, from the left.
        ReduceMul "reduce_mul" 1 [NeedsType],
        /// The least of each group of adjacent lanes.
        ReduceMin "reduce_min" 1 [NeedsType],
        /// The greatest of each group of adjacent lanes.
        ReduceMax "reduce_max" 1 [NeedsType],
        /// The bitwise and of each group of adjacent lanes.
        ReduceAnd "reduce_and" 1 [NeedsType],
        /// The bitwise or of each group of adjacent lanes.
        ReduceOr "reduce_or" 1 [NeedsType],
    }

    /// Halide's integer and fixed-point intrinsics.
    Intrinsic(IntrinsicOp) {
        /// C's integer division, and zero if `b` is zero.
        DivRoundToZero "div_round_to_zero" 2,
        /// C's integer remainder, and zero if `b` is zero.
        ModRoundToZero "mod_round_to_zero" 2,
        /// `a << b` for an amount of any integer type. A negative amount shifts right.
        ShiftLeft "shift_left" 2,
        /// `a >> b` for an amount of any integer type. A negative amount shifts left.
        ShiftRight "shift_right" 2,
        /// The magnitude. Unsigned for integers, so always exact.
        Abs "abs" 1,
        /// The magnitude of `a - b`. Unsigned for integers, so always exact.
        Absd "absd" 2,
        /// Blends `a` into `b` by a weight: a float from 0 to 1, or an unsigned integer over its whole range.
        Lerp "lerp" 3,
        /// The later operand that the first one counts to, or the last if it is out of range.
        Mux "mux" 0,
        /// `a + b` at twice the width.
        WideningAdd "widening_add" 2,
        /// `a - b` at twice the width, signed.
        WideningSub "widening_sub" 2,
        /// `a * b` at twice the width, signed if either is.
        WideningMul "widening_mul" 2,
        /// `shift_left` at twice the width.
        WideningShiftLeft "widening_shift_left" 2,
        /// `shift_right` at twice the width.
        WideningShiftRight "widening_shift_right" 2,
        /// `a + b`, where `b` is half as wide.
        WidenRightAdd "widen_right_add" 2,
        /// `a - b`, where `b` is half as wide.
        WidenRightSub "widen_right_sub" 2,
        /// `a * b`, where `b` is half as wide.
        WidenRightMul "widen_right_mul" 2,
        /// `a + b`, clamped to the type.
        SaturatingAdd "saturating_add" 2,
        /// `a - b`, clamped to the type.
        SaturatingSub "saturating_sub" 2,
        /// Converts, clamping to the new type. NaN becomes the least integer. A float type's range holds its infinities.
        SaturatingCast "saturating_cast" 1 [NeedsType],
        /// The floor of the exact `(a + b) / 2`.
        HalvingAdd "halving_add" 2,
        /// The floor of the exact `(a - b) / 2`, wrapped.
        HalvingSub "halving_sub" 2,
        /// The floor of the exact `(a + b + 1) / 2`.
        RoundingHalvingAdd "rounding_halving_add" 2,
        /// `shift_left`, plus the highest bit that a negative amount drops.
        RoundingShiftLeft "rounding_shift_left" 2,
        /// `shift_right`, plus the highest bit that it drops.
        RoundingShiftRight "rounding_shift_right" 2,
        /// The exact `a * b`, shifted right by the third operand and clamped to the type.
        MulShiftRight "mul_shift_right" 3,
        /// `mul_shift_right`, adding the highest dropped bit before the clamp.
        RoundingMulShiftRight "rounding_mul_shift_right" 3,
        /// How many bits are set.
        Popcount "popcount" 1,
        /// How many zeros lie above the highest set bit. The width, for zero.
        CountLeadingZeros "count_leading_zeros" 1,
        /// How many zeros lie below the lowest set bit. The width, for zero.
        CountTrailingZeros "count_trailing_zeros" 1,
        /// The bits of `a` from bit `b` up, as another type.
        ExtractBits "extract_bits" 2 [NeedsType],
        /// The operands' bits side by side, the first lowest.
        ConcatBits "concat_bits" 0,
    }

    /// Rounding of a float to a whole number.
    Rounding(RoundingOp) {
        /// Rounds down.
        Floor "floor" 1,
        /// Rounds up.
        Ceil "ceil" 1,
        /// Rounds to nearest, ties to even.
        Round "round" 1,
        /// Rounds toward zero.
        Trunc "trunc" 1,
    }

    /// Library functions of floats, which hardware only approximates.
    Library(LibraryOp) {
        /// The square root.
        Sqrt "sqrt" 1 [Approximate],
        /// The sine.
        Sin "sin" 1 [Approximate],
        /// The cosine.
        Cos "cos" 1 [Approximate],
        /// The tangent.
        Tan "tan" 1 [Approximate],
        /// The inverse sine.
        Asin "asin" 1 [Approximate],
        /// The inverse cosine.
        Acos "acos" 1 [Approximate],
        /// The inverse tangent.
        Atan "atan" 1 [Approximate],
        /// The angle of the point with height `a` and abscissa `b`.
        Atan2 "atan2" 2 [Approximate],
        /// The hyperbolic sine.
        Sinh "sinh" 1 [Approximate],
        /// The hyperbolic cosine.
        Cosh "cosh" 1 [Approximate],
        /// The hyperbolic tangent.
        Tanh "tanh" 1 [Approximate],
        /// The inverse hyperbolic sine.
        Asinh "asinh" 1 [Approximate],
        /// The inverse hyperbolic cosine.
        Acosh "acosh" 1 [Approximate],
        /// The inverse hyperbolic tangent.
        Atanh "atanh" 1 [Approximate],
        /// The natural exponential.
        Exp "exp" 1 [Approximate],
        /// The natural logarithm.
        Log "log" 1 [Approximate],
        /// `a` to the power `b`, as in C.
        Pow "pow" 2 [Approximate],
        /// `1 / a`.
        FastInverse "fast_inverse" 1 [Approximate],
        /// `1 / sqrt(a)`.
        FastInverseSqrt "fast_inverse_sqrt" 1 [Approximate],
    }

    /// Float operations that must survive a shader compiler's fast maths.
    Strict(StrictOp) {
        /// Whether it is NaN.
        IsNan "is_nan" 1,
        /// Whether it is an infinity.
        IsInf "is_inf" 1,
        /// Whether it is neither NaN nor an infinity.
        IsFinite "is_finite" 1,
        /// `a + b`, which the shader compiler may not fuse or reorder.
        StrictAdd "strict_add" 2,
        /// `a - b`, which the shader compiler may not fuse or reorder.
        StrictSub "strict_sub" 2,
        /// `a * b`, which the shader compiler may not fuse or reorder.
        StrictMul "strict_mul" 2,
        /// `a / b`, which the shader compiler may not fuse or reorder.
        StrictDiv "strict_div" 2,
        /// `min`, also for NaN.
        StrictMin "strict_min" 2,
        /// `max`, also for NaN.
        StrictMax "strict_max" 2,
        /// `a < b`, also for NaN.
        StrictLt "strict_lt" 2,
        /// `a <= b`, also for NaN.
        StrictLe "strict_le" 2,
        /// `a == b`, also for NaN.
        StrictEq "strict_eq" 2,
        /// The product of the first two operands plus the third, rounded once.
        Fma "strict_fma" 3,
    }

    /// Instructions of the GPU, which lowering makes.
    Hardware(HardwareOp) {
        /// The hardware's unsigned division: all ones if `b` is zero.
        Quot "quot" 2,
        /// The hardware's unsigned remainder: all ones if `b` is zero.
        Rem "rem" 2,
        /// The position of the highest set bit of a `u32`, or all ones.
        FirstBitHigh "first_bit_high" 1,
        /// The position of the lowest set bit of a `u32`, or all ones.
        FirstBitLow "first_bit_low" 1,
        /// The `f32` equal to the `f16` in the low bits of a `u32`.
        UnpackHalf "unpack_half" 1,
        /// An `f32` rounded toward zero to an `f16`, in the low bits of a `u32`.
        PackHalf "pack_half" 1,
        /// The `f64` with low word `a` and high word `b`.
        DoubleFromWords "double_from_words" 2,
        /// The low `u32` of an `f64`.
        LowWord "low_word" 1,
        /// The high `u32` of an `f64`.
        HighWord "high_word" 1,
        /// The hardware's power of two, of an `f32`.
        Exp2 "exp2" 1 [Approximate],
        /// The hardware's logarithm to base two, of an `f32`.
        Log2 "log2" 1 [Approximate],
        /// The hardware's `a / b` on `f32`. A GPU may be two units off, but the shader compiler may not fold it.
        NativeDiv "native_div" 2,
    }
}

impl Op {
    /// Whether the result type must be given, because the operands do not settle it.
    pub fn needs_type(self) -> bool {
        self.has(Property::NeedsType)
    }

    /// Whether each lane of the result depends on that lane of the operands alone.
    /// `Reinterpret` counts, though it regroups lanes when their width changes.
    pub fn is_lanewise(self) -> bool {
        !matches!(self.family(), Family::Vector(_))
    }

    /// For a reduction, the operation that combines two lanes.
    pub fn reducer(self) -> Option<Op> {
        let Family::Vector(op) = self.family() else { return None };
        match op {
            VectorOp::ReduceAdd => Some(Op::Add),
            VectorOp::ReduceSaturatingAdd => Some(Op::SaturatingAdd),
            VectorOp::ReduceMul => Some(Op::Mul),
            VectorOp::ReduceMin => Some(Op::Min),
            VectorOp::ReduceMax => Some(Op::Max),
            VectorOp::ReduceAnd => Some(Op::And),
            VectorOp::ReduceOr => Some(Op::Or),
            VectorOp::Ramp | VectorOp::Broadcast | VectorOp::Concat | VectorOp::Shuffle => None,
        }
    }

    /// Whether the two operands can swap when they are integers or `bool`.
    pub fn is_commutative(self) -> bool {
        self.has(Property::Commutative)
    }

    /// Whether this is one of the four comparisons.
    pub fn is_comparison(self) -> bool {
        self.has(Property::Comparison)
    }

    /// Whether this is a library function on floats, which hardware only approximates.
    pub fn is_approximate(self) -> bool {
        self.has(Property::Approximate)
    }

    /// Whether this is one of Halide's integer and fixed-point intrinsics.
    pub fn is_intrinsic(self) -> bool {
        matches!(self.family(), Family::Intrinsic(_))
    }
}

impl std::fmt::Display for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
