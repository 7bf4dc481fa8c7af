//! What is known about an integer: its interval, its known bits, and its remainder by some modulus.

use smallvec::SmallVec;
use sylvite_ir::limits::MAX_BLOCKS;
use sylvite_ir::{Const, Kernel, Node, Scalar, Stmt, Value, ValueMap};

/// A set that holds every value that an integer or `bool` can take. Of a float, only a constant's bits are known.
///
/// Each of the three views is tightened from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    pub(super) ty: Scalar,
    pub(super) lowest: i128,
    pub(super) highest: i128,
    pub(super) zeros: u64,
    pub(super) ones: u64,
    /// The number is `remainder` more than a multiple of this. Zero means that it is exactly `remainder`.
    pub(super) modulus: u64,
    pub(super) remainder: i128,
}

pub(crate) fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 && a != 1 {
        (a, b) = (b, a % b);
    }
    a
}

/// Ones in the lowest `count` bits.
pub(super) fn low_bits(count: u32) -> u64 {
    u64::MAX.checked_shr(64u32.saturating_sub(count)).unwrap_or(0)
}

impl Facts {
    /// Nothing but the type.
    #[inline]
    pub fn unknown(ty: Scalar) -> Facts {
        Facts { ty, lowest: ty.lowest(), highest: ty.highest(), zeros: 0, ones: 0, modulus: 1, remainder: 0 }
    }

    /// One value.
    pub fn exactly(constant: Const) -> Facts {
        let (ty, number, ones) = (constant.ty(), constant.as_int(), constant.bits());
        Facts { ty, lowest: number, highest: number, zeros: !ones & ty.mask(), ones, modulus: 0, remainder: number }
    }

    /// These facts, and that the number is from `lowest` to `highest`.
    pub fn between(self, lowest: i128, highest: i128) -> Facts {
        self.meet(Facts { lowest, highest, ..Facts::unknown(self.ty) })
    }

    /// These facts, and that these bits are clear and those set.
    pub fn with_bits(self, zeros: u64, ones: u64) -> Facts {
        self.meet(Facts { zeros: zeros & self.ty.mask(), ones: ones & self.ty.mask(), ..Facts::unknown(self.ty) })
    }

    /// These facts, and that the number is `remainder` more than a multiple of `modulus`.
    pub fn congruent(self, modulus: u64, remainder: i128) -> Facts {
        self.meet(Facts { modulus, remainder, ..Facts::unknown(self.ty) })
    }

    /// The type.
    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// The least value.
    pub fn lowest(self) -> i128 {
        self.lowest
    }

    /// The greatest value.
    pub fn highest(self) -> i128 {
        self.highest
    }

    /// The bits that are known to be clear, and those known to be set.
    pub fn known_bits(self) -> (u64, u64) {
        (self.zeros, self.ones)
    }

    /// The modulus and the remainder. A modulus of zero gives the exact value.
    pub fn congruence(self) -> (u64, i128) {
        (self.modulus, self.remainder)
    }

    /// The value, if there is only one.
    pub fn constant(self) -> Option<Const> {
        (self.lowest == self.highest).then(|| Const::from_bits(self.ty, self.lowest as u64))
    }

    /// Whether the set holds this number.
    pub fn allows(self, number: i128) -> bool {
        (self.lowest..=self.highest).contains(&number)
            && number as u64 & self.zeros == 0
            && number as u64 & self.ones == self.ones
            && (number - self.remainder).checked_rem(self.modulus.into()).unwrap_or(number - self.remainder) == 0
    }

    /// What holds of a value that is in either set.
    pub fn join(self, other: Facts) -> Facts {
        let gap = self.remainder.abs_diff(other.remainder).try_into().unwrap_or(1);
        let joined = Facts {
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            zeros: self.zeros & other.zeros,
            ones: self.ones & other.ones,
            modulus: gcd(gcd(self.modulus, other.modulus), gap),
            ..self
        };
        joined.tightened().unwrap_or(Facts::unknown(self.ty))
    }

    /// What holds of a value that is in both sets. If none is, the code never runs, and this is `self`.
    pub fn meet(self, other: Facts) -> Facts {
        let finer = if other.modulus.wrapping_sub(1) > self.modulus.wrapping_sub(1) { other } else { self };
        let met = Facts {
            lowest: self.lowest.max(other.lowest),
            highest: self.highest.min(other.highest),
            zeros: self.zeros | other.zeros,
            ones: self.ones | other.ones,
            ..finer
        };
        met.tightened().unwrap_or(self)
    }

    /// Lets each view sharpen the others. `None` if they contradict.
    pub(super) fn tightened(mut self) -> Option<Facts> {
        let ty = self.ty;
        let sign = if ty.is_signed() { 1 << (ty.bits() - 1) } else { 0 };
        if self.modulus == 0 {
            (self.lowest, self.highest) = (self.lowest.max(self.remainder), self.highest.min(self.remainder));
        } else if self.modulus > 1 {
            let known = low_bits(self.modulus.trailing_zeros()) & ty.mask();
            self.zeros |= !self.remainder as u64 & known;
            self.ones |= self.remainder as u64 & known;
        }

        let open = !(self.zeros | self.ones) & ty.mask();
        let number = |bits| Const::from_bits(ty, bits).as_int();
        self.lowest = self.lowest.max(number(self.ones | open & sign));
        self.highest = self.highest.min(number(self.ones | open & !sign));
        let known_low = open.trailing_zeros().min(ty.bits() - 1);
        if self.modulus != 0 && 1 << known_low > self.modulus {
            (self.modulus, self.remainder) = (1 << known_low, (self.ones & low_bits(known_low)).into());
        }
        if self.modulus > 1 {
            let modulus = i128::from(self.modulus);
            self.remainder = self.remainder.rem_euclid(modulus);
            self.lowest += (self.remainder - self.lowest).rem_euclid(modulus);
            self.highest -= (self.highest - self.remainder).rem_euclid(modulus);
        } else if self.modulus == 1 {
            self.remainder = 0;
        }

        let shared_prefix = !low_bits(64 - ((self.lowest ^ self.highest) as u64).leading_zeros()) & ty.mask();
        self.zeros |= !self.lowest as u64 & shared_prefix;
        self.ones |= self.lowest as u64 & shared_prefix;
        (self.lowest <= self.highest && self.zeros & self.ones == 0)
            .then(|| self.constant().map_or(self, Facts::exactly))
    }

    /// The facts about every value of a kernel, from its grid, loop bounds, views and arguments' alignment.
    /// A vector's hold for each lane.
    pub fn of(kernel: &Kernel) -> ValueMap<Facts> {
        let mut definition = kernel.value_map(None);
        for (_, stmt) in kernel.stmts() {
            stmt.results().iter().enumerate().for_each(|(position, &var)| definition[var] = Some((stmt, position)));
            if let Stmt::For(each) = stmt {
                definition[each.index] = Some((stmt, usize::MAX));
            }
        }
        kernel.derive(|value, known| {
            let any = Facts::unknown(kernel.ty(value).scalar);
            let of_type = |host: Scalar| if host.is_float() { any } else { any.between(host.lowest(), host.highest()) };
            let below = |count: u32| any.between(0, i128::from(count) - 1);
            let blocks = &kernel.grid.blocks;
            match (&kernel[value], definition[value]) {
                (Node::Const(constant), _) => Facts::exactly(*constant),
                (Node::Uniform(id), _) if any.ty.is_int() => {
                    let alignment = kernel[*id].alignment;
                    of_type(kernel[*id].host).congruent(alignment.modulus, alignment.remainder.into())
                }
                (Node::BlockId(axis), _) => below(blocks[*axis as usize].fixed().unwrap_or(MAX_BLOCKS)),
                (Node::ThreadId(axis), _) => below(kernel.grid.max_group_extent(*axis)),
                (Node::ThreadCount(_), _) => any.between(1, kernel.grid.max_requested_threads().into()),
                (Node::Op(op, operands), _) => Facts::of_operation(kernel, value, *op, operands, known),
                (_, Some((Stmt::Load { place, .. }, _))) => {
                    let memory = &kernel[place.memory];
                    if !memory.counts_elements() || memory.host.bits() >= any.ty.bits() {
                        any
                    } else {
                        of_type(memory.host)
                    }
                }
                (_, Some((Stmt::If { then, otherwise, .. }, at))) => {
                    known[then.yields[at]].join(known[otherwise.yields[at]])
                }
                (_, Some((Stmt::For(each), usize::MAX))) => {
                    any.between(known[each.start].lowest, known[each.end].highest - 1)
                }
                (_, Some((Stmt::For(each), at))) => known[each.initial[at]].join(known[each.body.yields[at]]),
                _ => any,
            }
        })
    }

    fn of_operation(
        kernel: &Kernel,
        value: Value,
        op: sylvite_ir::Op,
        operands: &[Value],
        known: &ValueMap<Facts>,
    ) -> Facts {
        let ty = kernel.ty(value);
        if !op.is_lanewise() || kernel.ty(operands[0]).lanes != ty.lanes {
            return Facts::unknown(ty.scalar);
        }
        match *operands {
            [a, b] => Facts::after(op, ty.scalar, &[known[a], known[b]]),
            _ => Facts::after(op, ty.scalar, &operands.iter().map(|&v| known[v]).collect::<SmallVec<[Facts; 3]>>()),
        }
    }
}
