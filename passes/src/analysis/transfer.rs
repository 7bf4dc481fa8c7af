//! How facts flow through each operation.

use smallvec::SmallVec;
use sylvite_ir::{Const, Op, Scalar, eval};

use super::Facts;
use super::facts::{gcd, low_bits};

impl Facts {
    /// What holds of a lanewise operation's result, of type `ty`, on any operands with these facts.
    pub fn after(op: Op, ty: Scalar, operands: &[Facts]) -> Facts {
        if operands.iter().all(|facts| facts.lowest == facts.highest) {
            let constants: SmallVec<[Const; 3]> = operands.iter().filter_map(|facts| facts.constant()).collect();
            return Facts::exactly(eval::apply(op, ty, &constants));
        }
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let any = Facts::unknown(ty);
        if op == Op::Select {
            return a.constant().map_or(operands[1].join(b), |choice| if choice.bits() == 1 { operands[1] } else { b });
        }
        if a.ty.is_float() || ty.is_float() {
            return any;
        }
        // Most of a kernel is sums of its arguments.
        if matches!(op, Op::Add | Op::Sub) && (a == any || b == any) {
            return any;
        }
        let verdict = |always: bool, never: bool| if always || never { Facts::exactly(always.into()) } else { any };
        let found = match op {
            Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Cast | Op::Reinterpret => wrapping(op, ty, a, b),
            Op::Div | Op::Quot | Op::Mod | Op::Rem => division(op, a, b),
            Op::Shr => shift_right(a, b),
            Op::Min => Facts { highest: a.highest.min(b.highest), ..a.join(b) },
            Op::Max => Facts { lowest: a.lowest.max(b.lowest), ..a.join(b) },
            Op::Lt => return verdict(a.highest < b.lowest, a.lowest >= b.highest),
            Op::Le => return verdict(a.highest <= b.lowest, a.lowest > b.highest),
            Op::Eq => return verdict(false, a.excludes(b)),
            Op::Ne => return verdict(a.excludes(b), false),
            Op::And if a.within_mask(b) => return a,
            Op::And if b.within_mask(a) => return b,
            Op::And => {
                let bound = |side: Facts| if side.lowest >= 0 { side.highest } else { any.highest };
                Facts { zeros: a.zeros | b.zeros, ones: a.ones & b.ones, highest: bound(a).min(bound(b)), ..any }
            }
            Op::Or => Facts { zeros: a.zeros & b.zeros, ones: a.ones | b.ones, ..signed_span(a, b) },
            Op::Xor => {
                let (zeros, ones) = (a.zeros & b.zeros | a.ones & b.ones, a.zeros & b.ones | a.ones & b.zeros);
                Facts { zeros, ones, ..signed_span(a, b) }
            }
            Op::Not => {
                let ones = Const::from_bits(ty, u64::MAX).as_int();
                let (lowest, highest, remainder) = (ones - a.highest, ones - a.lowest, ones - a.remainder);
                Facts { lowest, highest, zeros: a.ones, ones: a.zeros, remainder, ..a }
            }
            Op::Abs => Facts { lowest: a.lowest.max(-a.highest).max(0), highest: a.highest.max(-a.lowest), ..any },
            Op::Popcount | Op::CountLeadingZeros | Op::CountTrailingZeros => {
                Facts { lowest: 0, highest: ty.bits().into(), ..any }
            }
            _ => return any,
        };
        found.tightened().unwrap_or(any)
    }

    /// Whether an integer operation's exact result always fits in `ty`.
    pub fn never_wraps(op: Op, ty: Scalar, operands: &[Facts]) -> bool {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            _ if a.ty.is_float() => false,
            Op::Div => !(ty.is_signed() && a.allows(ty.lowest()) && b.allows(-1)),
            Op::Quot | Op::Rem => !b.allows(0),
            _ => {
                exact_range(op, a, b).is_some_and(|(lowest, highest)| ty.lowest() <= lowest && highest <= ty.highest())
            }
        }
    }

    /// Whether no value is in both sets.
    pub fn excludes(self, other: Facts) -> bool {
        let modulus = gcd(self.modulus, other.modulus);
        self.highest < other.lowest
            || other.highest < self.lowest
            || self.zeros & other.ones | self.ones & other.zeros != 0
            || (modulus > 1 && (self.remainder - other.remainder) % i128::from(modulus) != 0)
    }

    /// Whether `mask` has every bit that this may have.
    fn within_mask(self, mask: Facts) -> bool {
        self.zeros | mask.ones == self.ty.mask()
    }

    /// How many of the lowest bits are known.
    fn known_low(self) -> u32 {
        (self.zeros | self.ones).trailing_ones()
    }

    /// The range of this as a shift amount, which is taken modulo the width.
    fn shift_range(self) -> (u32, u32) {
        let last = self.ty.bits() - 1;
        if self.lowest >= 0 && self.highest <= last.into() {
            (self.lowest as u32, self.highest as u32)
        } else {
            (self.ones as u32 & last, !self.zeros as u32 & last)
        }
    }
}

/// The range of the result in unbounded integers, unless that overflows even `i128`.
fn exact_range(op: Op, a: Facts, b: Facts) -> Option<(i128, i128)> {
    let product = |lowest: i128, highest: i128| {
        let times = |factor: i128| Some([a.lowest.checked_mul(factor)?, a.highest.checked_mul(factor)?]);
        let ([p, q], [r, s]) = (times(lowest)?, times(highest)?);
        Some((p.min(q).min(r).min(s), p.max(q).max(r).max(s)))
    };
    match op {
        Op::Cast | Op::Reinterpret => Some((a.lowest, a.highest)),
        Op::Add => Some((a.lowest + b.lowest, a.highest + b.highest)),
        Op::Sub => Some((a.lowest - b.highest, a.highest - b.lowest)),
        Op::Mul => product(b.lowest, b.highest),
        Op::Shl => product(1 << b.shift_range().0, 1 << b.shift_range().1),
        _ => None,
    }
}

/// The operations whose result is the exact one modulo two to the width.
fn wrapping(op: Op, ty: Scalar, a: Facts, b: Facts) -> Facts {
    let any = Facts::unknown(ty);
    let (least_shift, most_shift) = b.shift_range();
    let exact_bits = |bits: u64, count: u32| (!bits & low_bits(count), bits & low_bits(count));
    let (zeros, ones) = match op {
        Op::Add => exact_bits(a.ones.wrapping_add(b.ones), a.known_low().min(b.known_low())),
        Op::Sub => exact_bits(a.ones.wrapping_sub(b.ones), a.known_low().min(b.known_low())),
        Op::Mul => (low_bits(a.zeros.trailing_ones() + b.zeros.trailing_ones()), 0),
        Op::Shl if least_shift == most_shift => (a.zeros << least_shift | low_bits(least_shift), a.ones << least_shift),
        Op::Shl => (low_bits(a.zeros.trailing_ones() + least_shift), 0),
        _ => (a.zeros, a.ones),
    };
    let bits = Facts { zeros: zeros & ty.mask(), ones: ones & ty.mask(), ..any };

    // If the whole range wraps by the same amount, it is still an interval, and remainders move with it.
    let turns = |number: i128| number.checked_sub(ty.lowest()).map(|offset| offset >> ty.bits());
    let Some((lowest, highest)) = exact_range(op, a, b) else { return bits };
    let Some(turned) = turns(lowest).filter(|&count| Some(count) == turns(highest)) else { return bits };
    let wrapped = |number: i128| number.wrapping_sub(turned << ty.bits());
    let scaled = |factor: i128| {
        Some((a.modulus.checked_mul(factor.unsigned_abs().try_into().ok()?)?, a.remainder.checked_mul(factor)?))
    };
    let congruence = match op {
        Op::Add => Some((gcd(a.modulus, b.modulus), a.remainder + b.remainder)),
        Op::Sub => Some((gcd(a.modulus, b.modulus), a.remainder - b.remainder)),
        Op::Mul if a.modulus == 0 && b.modulus != 0 => return wrapping(op, ty, b, a),
        Op::Mul if b.modulus == 0 => scaled(b.remainder),
        Op::Shl if least_shift == most_shift => scaled(1 << least_shift),
        Op::Mul | Op::Shl => None,
        _ => Some((a.modulus, a.remainder)),
    };
    let moved = |(modulus, remainder): (u64, i128)| Some((modulus, remainder.checked_sub(turned << ty.bits())?));
    let (modulus, remainder) = congruence.and_then(moved).unwrap_or((1, 0));
    Facts { lowest: wrapped(lowest), highest: wrapped(highest), modulus, remainder, ..bits }
}

fn division(op: Op, a: Facts, b: Facts) -> Facts {
    let any = Facts::unknown(a.ty);
    let by_constant =
        b.constant().and_then(|divisor| u64::try_from(divisor.as_int()).ok()).filter(|&divisor| divisor > 0);
    match op {
        Op::Quot | Op::Rem if b.lowest == 0 => any,
        Op::Div | Op::Quot if b.lowest < 0 => any,
        Op::Div | Op::Quot => {
            let divisors = [b.lowest.max(1), b.highest.max(1)];
            let [[p, q], [r, s]] = [a.lowest, a.highest].map(|end| divisors.map(|divisor| end.div_euclid(divisor)));
            let (lowest, highest) =
                if b.lowest == 0 { (p.min(q).min(0), r.max(s).max(0)) } else { (p.min(q), r.max(s)) };
            let exact = by_constant.filter(|&divisor| a.modulus.is_multiple_of(divisor));
            let (modulus, remainder) = exact.map_or((1, 0), |by| (a.modulus / by, a.remainder.div_euclid(by.into())));
            Facts { lowest, highest, modulus, remainder, ..any }
        }
        _ => {
            let highest =
                (b.highest.max(-b.lowest) - 1).max(0).min(if a.lowest >= 0 { a.highest } else { any.highest });
            let modulus = by_constant.map_or(1, |divisor| gcd(a.modulus, divisor));
            Facts { lowest: 0, highest, modulus, remainder: a.remainder, ..any }
        }
    }
}

fn shift_right(a: Facts, b: Facts) -> Facts {
    let (least, most) = b.shift_range();
    let (lowest, highest) = ((a.lowest >> least).min(a.lowest >> most), (a.highest >> least).max(a.highest >> most));
    let (zeros, ones) = if least == most { (a.zeros >> least, a.ones >> least) } else { (0, 0) };
    Facts { lowest, highest, zeros, ones, ..Facts::unknown(a.ty) }
}

/// A bitwise result has at least as many copies of its sign bit as the operand with fewer.
fn signed_span(a: Facts, b: Facts) -> Facts {
    let any = Facts::unknown(a.ty);
    let reach = [a.highest, b.highest, !a.lowest, !b.lowest].into_iter().fold(0, i128::max) as u64;
    let highest = i128::from(low_bits(64 - reach.leading_zeros()));
    Facts { lowest: any.lowest.max(!highest), highest, ..any }
}
