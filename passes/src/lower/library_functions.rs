use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use sylvite_ir::Scalar::F32;
use sylvite_ir::op::{Family, LibraryOp};
use sylvite_ir::{Expr, Kernel, Op, Result};

use super::bits::{from_bits, to_bits};
use crate::{Context, pass};

const SIGN_BIT: u32 = 0x8000_0000;
/// From here up, adding 1 to a float32's square changes nothing.
const LARGE: f64 = 4096.0;

pass! {
    /// Expands the float32 library functions that HLSL lacks, or computes too roughly for Halide's programs.
    ///
    /// They are `pow` and the inverse trigonometric and hyperbolic functions, `sinh`, `cosh` and `tanh`. Each becomes a
    /// series near zero, and elsewhere a formula on the hardware's `exp2`, `log2` and `sqrt`. This changes the last bits
    /// of a result, within the [stated bounds](support.md#floats).
    ///
    /// ```text
    /// out[0] = cosh(x)
    /// ```
    /// becomes
    /// ```text
    /// let half = exp2(abs(x) * 1.442695 - 1.0)
    /// out[0] = half + 0.25 / half
    /// ```
    pub struct LibraryFunctions = "library-functions", run,
    after: [Vectors], removes: [LibraryFunctions], only_for: [LibraryFunctions], approximates: [LibraryFunctions]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| match site.op.family() {
        Family::Library(op) if site.ty.scalar == F32 => expand(op, site.operands),
        _ => None,
    })
}

/// The formula for a function, unless the hardware has it.
fn expand<'b>(op: LibraryOp, operands: &[Expr<'b>]) -> Option<Expr<'b>> {
    use LibraryOp::*;
    let x = operands[0];
    Some(match op {
        Asin => atan2(x, other_side(x)),
        Acos => atan2(other_side(x), x),
        Atan => atan2(x, x.like(1)),
        Atan2 => atan2(x, operands[1]),
        Sinh => sinh(x),
        Cosh => half_exp(x) + x.like(0.25) / half_exp(x),
        Tanh => tanh(x),
        Asinh => asinh(x),
        Acosh => acosh(x),
        Atanh => times_sign(log1p(abs(x) * 2 / (x.like(1) - abs(x))) * 0.5, x),
        Pow => pow(x, operands[1]),
        Sqrt | Sin | Cos | Tan | Exp | Log | FastInverse | FastInverseSqrt => return None,
    })
}

fn abs(x: Expr) -> Expr {
    x.unary(Op::Abs)
}

/// `x` with its sign flipped if that of `other` is set.
fn times_sign<'b>(x: Expr<'b>, other: Expr<'b>) -> Expr<'b> {
    from_bits(to_bits(x) ^ (to_bits(other) & SIGN_BIT), F32)
}

/// The polynomial in `x` with these coefficients, lowest power first, by Horner's rule.
fn polynomial<'b>(x: Expr<'b>, coefficients: &[f64]) -> Expr<'b> {
    let (&highest, lower) = coefficients.split_last().expect("a polynomial has a coefficient");
    let mut sum = x.like(highest);
    for &coefficient in lower.iter().rev() {
        sum = x * sum + coefficient;
    }
    sum
}

/// `x + c[0] * x^3 + c[1] * x^5 + ...`
fn odd_series<'b>(x: Expr<'b>, coefficients: &[f64]) -> Expr<'b> {
    let square = x * x;
    x + x * square * polynomial(square, coefficients)
}

/// `sqrt(1 - x * x)`, in a form that keeps its digits near 1 and that the shader compiler may not multiply out.
fn other_side(x: Expr) -> Expr {
    let one = x.like(1);
    one.binary(Op::StrictSub, x).binary(Op::StrictMul, one.binary(Op::StrictAdd, x)).unary(Op::Sqrt)
}

/// Taylor's series, on an angle that has been brought below pi/8.
fn atan2<'b>(y: Expr<'b>, x: Expr<'b>) -> Expr<'b> {
    const SERIES: [f64; 7] = [-1.0 / 3.0, 0.2, -1.0 / 7.0, 1.0 / 9.0, -1.0 / 11.0, 1.0 / 13.0, -1.0 / 15.0];
    const TAN_PI_OVER_8: f64 = SQRT_2 - 1.0;
    let is_steep = abs(x).lt(abs(y));
    let small = is_steep.select(abs(x), abs(y));
    // The other of the two magnitudes. FXC refuses its own code for a second select here.
    let large = from_bits((to_bits(x) ^ to_bits(y) ^ to_bits(small)) & !SIGN_BIT, F32);
    // Two zeros or two infinities have no quotient.
    let ratio = small.eq(large).select(large.eq(0).select(x.like(0), 1), small / large);

    let is_turned = ratio.gt(TAN_PI_OVER_8);
    let reduced = is_turned.select((ratio - 1) / (ratio + 1), ratio);
    let in_octant = odd_series(reduced, &SERIES) + is_turned.select(x.like(FRAC_PI_4), 0);
    let in_quadrant = is_steep.select(x.like(FRAC_PI_2) - in_octant, in_octant);
    let in_half_plane = (to_bits(x) & SIGN_BIT).ne(0).select(x.like(PI) - in_quadrant, in_quadrant);
    times_sign(in_half_plane, y)
}

/// Half of `exp(abs(x))`, which is finite a little further than that is.
fn half_exp(x: Expr) -> Expr {
    (abs(x) * LOG2_E - 1).unary(Op::Exp2)
}

fn sinh(x: Expr) -> Expr {
    let near_zero = odd_series(x, &[1.0 / 6.0, 1.0 / 120.0, 1.0 / 5040.0, 1.0 / 362_880.0]);
    let far = half_exp(x) - x.like(0.25) / half_exp(x);
    (x * x).lt(1).select(near_zero, times_sign(far, x))
}

fn tanh(x: Expr) -> Expr {
    let near_zero = odd_series(x, &[-1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0]);
    // Past 10 the result is 1, and the exponential would overflow. Unlike `min`, the select keeps a NaN.
    let size = abs(x).gt(10).select(x.like(10), abs(x));
    let far = x.like(1) - x.like(2) / ((size * 2).unary(Op::Exp) + 1);
    (x * x).lt(0.09).select(near_zero, times_sign(far, x))
}

/// `log(1 + x)`, without losing a small `x`. That is twice the inverse hyperbolic tangent of `x / (2 + x)`.
fn log1p(x: Expr) -> Expr {
    let near_zero = odd_series(x / (x + 2), &[1.0 / 3.0, 0.2, 1.0 / 7.0, 1.0 / 9.0]) * 2;
    abs(x).lt(0.4).select(near_zero, (x + 1).unary(Op::Log))
}

fn asinh(x: Expr) -> Expr {
    let square = x * x;
    let near_zero = log1p(abs(x) + square / ((square + 1).unary(Op::Sqrt) + 1));
    let far = abs(x).unary(Op::Log) + LN_2;
    times_sign(abs(x).gt(LARGE).select(far, near_zero), x)
}

fn acosh(x: Expr) -> Expr {
    let above_one = x.binary(Op::StrictSub, 1);
    let near_one = log1p(above_one + above_one.unary(Op::Sqrt) * (x + 1).unary(Op::Sqrt));
    x.gt(LARGE).select(x.unary(Op::Log) + LN_2, near_one)
}

/// C's `pow`. HLSL's own is NaN for every negative base, and varies for a zero one.
fn pow<'b>(base: Expr<'b>, exponent: Expr<'b>) -> Expr<'b> {
    const QUIET_NAN: u32 = 0x7fc0_0000;
    const LARGEST_FINITE: u32 = 0x7f7f_ffff;
    let is_one = abs(base).eq(1) | exponent.eq(0);
    let size = is_one.select(base.like(1), (exponent * abs(base).unary(Op::Log2)).unary(Op::Exp2));

    let is_whole = exponent.unary(Op::Floor).eq(exponent);
    let half = exponent * 0.5;
    let is_odd = is_whole & half.unary(Op::Floor).ne(half);
    let sign = is_odd.select(to_bits(base) & SIGN_BIT, 0);

    let is_negative_and_finite = (to_bits(base) - (SIGN_BIT + 1)).lt(LARGEST_FINITE);
    let nan = (!is_whole & is_negative_and_finite).select(sign.like(QUIET_NAN), 0);
    from_bits((to_bits(size) ^ sign) | nan, F32)
}
