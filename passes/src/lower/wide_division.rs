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
        let old_operands = kernel[site.old].operands();
        let (dividend, divisor) = (facts[old_operands[0]], facts[old_operands[1]]);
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
fn divide_two_words<'b>(dividend: Expr<'b>, divisor: Expr<'b>) -> Expr<'b> {
    let low = dividend.cast(U32);
    let (first_digit, remainder) = next_digit(high(dividend), low >> 16, divisor);
    let (second_digit, _) = next_digit(remainder, low & 0xffff, divisor);
    (first_digit << 16) + second_digit
}

/// One step of long division: brings a 16-bit digit down beside the remainder so far, and divides. Returns the digit of
/// the quotient and the new remainder.
fn next_digit<'b>(remainder: Expr<'b>, brought_down: Expr<'b>, divisor: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    // The bit is set already; saying so keeps FXC from finding a zero divisor in an arm that is not taken.
    let leading = (divisor >> 16) | 0x8000;
    let trailing = divisor & 0xffff;
    // Dividing by the leading digit alone gives a guess that is at most two too large.
    let guess = remainder.binary(Op::Quot, leading);
    let available = ((remainder - guess * leading) << 16) | brought_down;
    let needed = guess * trailing;
    let excess = (needed - available).gt(divisor).select(guess.like(2), 1);
    let digit = needed.gt(available).select(guess - excess, guess);
    (digit, ((remainder << 16) | brought_down) - digit * divisor)
}
