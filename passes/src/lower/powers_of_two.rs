use sylvite_ir::{Expr, Kernel, Op, Result};

use crate::{Context, pass};

pass! {
    /// Turns division, modulo and multiplication by a power of two into shifts and masks.
    ///
    /// Euclidean division rounds down, as an arithmetic shift does, so negative numbers need no correction.
    ///
    /// ```text
    /// out[x * 4] = x / 8 + x % 8
    /// ```
    /// becomes
    /// ```text
    /// out[x << 2] = (x >> 3) + (x & 7)
    /// ```
    pub struct PowersOfTwo = "powers-of-two", run
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| match (site.op, site.operands) {
        (Op::Mul, &[a, b]) => match (power(a), power(b)) {
            (_, Some((shift, false))) => Some(a << shift),
            (Some((shift, false)), _) => Some(b << shift),
            _ => None,
        },
        (Op::Div | Op::Quot, &[a, b]) => {
            power(b).map(|(shift, negative)| if negative { -(a >> shift) } else { a >> shift })
        }
        (Op::Mod | Op::Rem, &[a, b]) => power(b).map(|(shift, _)| a & ((1u64 << shift) - 1)),
        _ => None,
    })
}

/// For an integer constant whose magnitude is a power of two, the exponent and whether it is negative.
fn power(value: Expr) -> Option<(u32, bool)> {
    let lane = match value.op() {
        Some((Op::Broadcast, operands)) => operands[0],
        _ => value,
    };
    let number = lane.as_int().filter(|_| lane.scalar().is_int())?;
    number.unsigned_abs().is_power_of_two().then_some((number.trailing_zeros(), number < 0))
}
