//! The library functions of float64, from additions, multiplications, divisions and integer operations on words.
//!
//! Each function takes the same three steps:
//!
//! 1. **Reduce** the argument to a small interval, by an identity of the function.
//! 2. **Sum the Taylor series** there, far enough that the first term left out is below a twentieth of a unit in the
//!    last place. So every coefficient is the reciprocal of a factorial or of an odd number.
//! 3. **Reconstruct** the result by the identity, and select the special values over it.
//!
//! For `exp(10)`: the nearest multiple of ln 2 is 14 ln 2, which leaves r = 0.2959. The series gives e^r = 1.3444, and
//! adding 14 to its exponent gives 22026.47.
//!
//! | File | Functions | Reduction |
//! |---|---|---|
//! | `sqrt` | `sqrt`, `fast_inverse_sqrt` | To [1, 4), and then Newton's method in place of a series |
//! | `exponential` | `exp`, `sinh`, `cosh`, `tanh` | By multiples of ln 2 |
//! | `logarithm` | `log`, `asinh`, `acosh`, `atanh` | By powers of two, to within a factor of √2 of 1 |
//! | `power` | `pow` | `exp(y * log(x))`, with the logarithm to about 64 bits |
//! | `trigonometric` | `sin`, `cos`, `tan` | By multiples of π/2, in fixed point |
//! | `arctangent` | `atan`, `atan2`, `asin`, `acos` | To the nearest of three known angles |
//!
//! Three rules make a GPU give the very bits that the interpreter gives. All arithmetic is strict, so the shader compiler
//! keeps its order. Nothing uses `fma`, which not every driver fuses. Tests look at a number's words, which fast maths
//! cannot reason away. `double` has the type that keeps to these rules, and `pair` extends its precision.

mod arctangent;
mod double;
mod exponential;
mod logarithm;
mod pair;
mod power;
mod sqrt;
mod trigonometric;

use sylvite_ir::op::{Family, LibraryOp};
use sylvite_ir::{Expr, Kernel, Result, Scalar};

use crate::{Context, pass};
use double::Double;

pass! {
    /// Computes the library functions of float64, which HLSL would compute in float32.
    ///
    /// Each becomes a formula without branches, within 4 units in the last place of the C library's result for every
    /// argument. Zeros, infinities and NaNs give what they give in C.
    ///
    /// ```text
    /// out[0] = exp(d)
    /// ```
    /// becomes, with strict operations and a test of the range,
    /// ```text
    /// let k = d * 1.4426950408889634 + 6755399441055744.0 - 6755399441055744.0    // to the nearest whole number
    /// let r = d - k * 0.6931471805599453
    /// out[0] = (1.0 + r + r * r * (0.5 + r * ...)) * two_to_the_k
    /// ```
    pub struct DoubleFunctions = "double-functions", run,
    after: [Vectors], removes: [DoubleFunctions], only_for: [DoubleFunctions], approximates: [DoubleFunctions],
    introduces: [Int64]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| match site.op.family() {
        Family::Library(function) if site.ty.scalar == Scalar::F64 => expand(function, site.operands),
        _ => None,
    })
}

fn expand<'b>(function: LibraryOp, operands: &[Expr<'b>]) -> Option<Expr<'b>> {
    let x = Double(operands[0]);
    let result = match function {
        LibraryOp::Sqrt => sqrt::sqrt(x),
        LibraryOp::FastInverseSqrt => 1.0 / sqrt::sqrt(x),
        LibraryOp::Exp => exponential::exp(x),
        LibraryOp::Sinh => exponential::sinh(x),
        LibraryOp::Cosh => exponential::cosh(x),
        LibraryOp::Tanh => exponential::tanh(x),
        LibraryOp::Log => logarithm::log(x),
        LibraryOp::Asinh => logarithm::asinh(x),
        LibraryOp::Acosh => logarithm::acosh(x),
        LibraryOp::Atanh => logarithm::atanh(x),
        LibraryOp::Pow => power::pow(x, Double(operands[1])),
        LibraryOp::Sin => trigonometric::sin(x),
        LibraryOp::Cos => trigonometric::cos(x),
        LibraryOp::Tan => trigonometric::tan(x),
        LibraryOp::Atan => arctangent::atan2(x, x.like(1.0)),
        LibraryOp::Atan2 => arctangent::atan2(x, Double(operands[1])),
        LibraryOp::Asin => arctangent::asin(x),
        LibraryOp::Acos => arctangent::acos(x),
        // This one is exact as a division, which `float-ops` makes of it.
        LibraryOp::FastInverse => return None,
    };
    Some(result.0)
}
