use sylvite_ir::{Const, Expr, Kernel, Op, Result, Scalar};

use crate::{Context, Fault, pass};

/// The biased exponent of 1.0, and the high word of infinity.
const BIAS: u32 = 1023;
const INFINITY: u32 = 0x7ff0_0000;

pass! {
    /// Compares and narrows doubles by their words.
    ///
    /// The instructions that take a double and give 32 bits crash Wine's vkd3d if FXC happens to put the result in the
    /// upper half of a register, and those that give integers need a further capability of the device. FXC also folds
    /// the magnitude of a double that it knows to be negative to a constant, so `abs`, `min` and `max` go by words too.
    ///
    /// ```text
    /// out[0] = d == 0.0
    /// ```
    /// becomes
    /// ```text
    /// out[0] = ((high_word(d) & 2147483647) | low_word(d)) == 0    // once simplified
    /// ```
    pub struct DoubleResults = "double-results", run, after: [Vectors, WideConversions, Int8, Int16, BoolArithmetic]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::DoubleResults)
        || !kernel.values().any(|value| kernel.ty(value).scalar == Scalar::F64)
    {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| match (site.op, site.operands, site.ty.scalar) {
        _ if site.operands[0].scalar() != Scalar::F64 => None,
        (Op::Cast, &[a], Scalar::F32) => Some(Words::of(a).to_single()),
        (Op::Cast, &[a], to @ (Scalar::I32 | Scalar::U32)) => Some(Words::of(a).to_integer(to)),
        (Op::Abs, &[a], _) => Some(Words::of(a).magnitude()),
        (Op::Min, &[a, b], _) => Some(Words::of(a).is_less(Words::of(b)).select(a, b)),
        (Op::Max, &[a, b], _) => Some(Words::of(b).is_less(Words::of(a)).select(a, b)),
        (Op::Eq, &[a, b], _) => Some(Words::of(a).equals(Words::of(b))),
        (Op::Ne, &[a, b], _) => Some(!Words::of(a).equals(Words::of(b))),
        (Op::Lt, &[a, b], _) => Some(Words::of(a).is_less(Words::of(b))),
        (Op::Le, &[a, b], _) => Some(Words::of(a).is_less(Words::of(b)) | Words::of(a).equals(Words::of(b))),
        _ => None,
    });
    rewritten.map(Some)
}

/// A double's sign bit, in place, and the two words of its magnitude.
#[derive(Clone, Copy)]
struct Words<'b> {
    sign: Expr<'b>,
    high: Expr<'b>,
    low: Expr<'b>,
}

impl<'b> Words<'b> {
    fn of(double: Expr<'b>) -> Words<'b> {
        let high = double.unary(Op::HighWord);
        Words { sign: high & 0x8000_0000u32, high: high & 0x7fff_ffff, low: double.unary(Op::LowWord) }
    }

    fn magnitude(self) -> Expr<'b> {
        self.low.binary(Op::DoubleFromWords, self.high)
    }

    fn is_number(self) -> Expr<'b> {
        (self.high | self.low.min(1)).le(INFINITY)
    }

    fn both_zero(self, other: Words<'b>) -> Expr<'b> {
        (self.high | self.low | other.high | other.low).eq(0)
    }

    fn equals(self, other: Words<'b>) -> Expr<'b> {
        let same = ((self.sign ^ other.sign) | (self.high ^ other.high) | (self.low ^ other.low)).eq(0);
        (same & self.is_number()) | self.both_zero(other)
    }

    fn is_less(self, other: Words<'b>) -> Expr<'b> {
        // Flipping a negative double's bits, and setting a positive one's sign, puts them in unsigned order.
        let [(a_high, a_low), (b_high, b_low)] = [self, other].map(|words| {
            let flip = -(words.sign >> 31);
            ((words.high | 0x8000_0000u32) ^ flip, words.low ^ flip)
        });
        let below = a_high.eq(b_high).select(a_low.lt(b_low), a_high.lt(b_high));
        below & self.is_number() & other.is_number() & !self.both_zero(other)
    }

    /// Adding a large enough power of two leaves the rounded significand in the low word.
    fn to_single(self) -> Expr<'b> {
        let exponent = (self.high >> 20).max(BIAS - 126);
        let large = self.low.like(0).binary(Op::DoubleFromWords, (exponent + 29) << 20);
        let digits = self.magnitude().binary(Op::StrictAdd, large).unary(Op::LowWord);
        let size = exponent.le(BIAS + 127).select(((exponent - (BIAS - 126)) << 23) + digits, 0x7f80_0000);
        let nan = Const::float(Scalar::F32, f64::NAN).bits();
        self.is_number().select(size | self.sign, nan).reinterpret(Scalar::F32)
    }

    fn to_integer(self, to: Scalar) -> Expr<'b> {
        let (exponent, digits) = (self.high >> 20, (self.high << 11) | (self.low >> 21) | 0x8000_0000u32);
        let size = exponent.le(BIAS + 31).select(digits >> (exponent.like(BIAS + 31) - exponent), u32::MAX);
        let size = (exponent.ge(BIAS) & self.is_number()).select(size, 0);
        let negative = if to.is_signed() { -size.min(0x8000_0000u32) } else { size.like(0) };
        self.sign.eq(0).select(size.min(to.highest()), negative).cast(to)
    }
}
