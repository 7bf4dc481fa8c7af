use sylvite_ir::Scalar::{U32, U64};
use sylvite_ir::{Expr, Kernel, Op, Result};

use super::bits::{self, leading_zeros};
use crate::analysis::Facts;
use crate::{Context, pass};

pass! {
    /// Builds 64-bit unsigned division from 32-bit division, with no loop.
    ///
    /// This is schoolbook long division in 16-bit digits: Knuth's Algorithm D. Operands that are known to fit in 32 bits
    /// take a single instruction.
    ///
    /// ```text
    /// out[0] = quot(u64(a), u64(b) | 1)    // a and b are u32
    /// ```
    /// becomes
    /// ```text
    /// out[0] = u64(quot(u32(u64(a)), u32(u64(b) | 1)))
    /// ```
    pub struct WideDivision = "wide-division", run, after: [Vectors], removes: [WideDivision], only_for: [WideDivision]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    let facts = Facts::of(kernel);
    kernel.rewrite_ops(|site| {
        let (Op::Quot | Op::Rem, U64, &[a, b]) = (site.op, site.ty.scalar, site.operands) else { return None };
        let [dividend, divisor] = [0, 1].map(|position| facts[kernel[site.old].operands()[position]]);
        let is_short = |facts: Facts| facts.highest() <= U32.highest();
        let nonzero = if divisor.allows(0) { b.max(1) } else { b };
        let result = if is_short(dividend) && is_short(divisor) {
            a.cast(U32).binary(site.op, nonzero.cast(U32)).cast(U64)
        } else {
            let quotient = divide(a, nonzero, is_short(divisor));
            if site.op == Op::Quot { quotient } else { a - quotient * b }
        };
        Some(if divisor.allows(0) { b.ne(0).select(result, u64::MAX) } else { result })
    })
}

fn high(value: Expr) -> Expr {
    (value >> 32).cast(U32)
}

fn divide<'b>(a: Expr<'b>, b: Expr<'b>, known_short: bool) -> Expr<'b> {
    let short = if known_short { a.builder().constant(true) } else { high(b).eq(0) };
    let shift = leading_zeros(short.select(b.cast(U32), high(b))).cast(U64);
    let leading_word = short.select((b << shift).cast(U32), high(b << shift));

    // A one-word divisor takes two steps, of which the first is an instruction.
    let word = b.cast(U32).max(1);
    let rest = bits::join(&[a.cast(U32), high(a).binary(Op::Rem, word)], U64);
    let step = divide_two_words(short.select(rest << shift, a >> 1), leading_word);
    let by_short = bits::join(&[step, high(a).binary(Op::Quot, word)], U64);

    // For a longer one, dividing by its leading word gives the quotient or one more.
    let estimate = ((step >> (shift.cast(U32) ^ 31)).max(1) - 1).cast(U64);
    let by_long = (a - estimate * b).ge(b).select(estimate + 1, estimate);
    short.select(by_short, by_long)
}

/// The quotient of a `u64` by a `u32` whose top bit is set, given that it fits in a `u32`.
fn divide_two_words<'b>(a: Expr<'b>, divisor: Expr<'b>) -> Expr<'b> {
    // The bit is set already; saying so keeps FXC from finding a zero divisor in an arm that is not taken.
    let (leading, trailing) = ((divisor >> 16) | 0x8000, divisor & 0xffff);
    let digit = |partial: Expr<'b>, next: Expr<'b>| {
        let guess = partial.binary(Op::Quot, leading);
        let (available, needed) = (((partial - guess * leading) << 16) | next, guess * trailing);
        let excess = (needed - available).gt(divisor).select(guess.like(2), 1);
        let digit = needed.gt(available).select(guess - excess, guess);
        (digit, ((partial << 16) | next) - digit * divisor)
    };
    let (first, remainder) = digit(high(a), a.cast(U32) >> 16);
    (first << 16) + digit(remainder, a.cast(U32) & 0xffff).0
}
