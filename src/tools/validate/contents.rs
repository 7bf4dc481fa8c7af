//! The numbers that invented buffers and scalars are given.

use fastrand::Rng;
use sylvite_ir::{Const, Kernel, Scalar};

/// A kind of number.
#[derive(Clone, Copy)]
pub enum Contents {
    /// Floats like pixels, and integers that are often small, because kernels use both as indices.
    Plausible,
    /// Floats of both signs and many sizes, and integers that are often at the ends of their range.
    Extreme,
    /// The kernel's own constants, and their neighbours.
    Constants,
    /// So few values that many are equal.
    Ties,
    /// Now and then a NaN, an infinity or a negative zero. Integers are of every size.
    Special,
}

impl Contents {
    /// The kind for the set of inputs with this number.
    pub fn for_set(number: usize) -> Contents {
        use Contents::*;
        [Plausible, Extreme, Constants, Ties, Special, Extreme, Plausible][number % 7]
    }
}

pub struct Numbers {
    constants: Vec<Const>,
    /// Passes may reorder the sums that atomics make, and no tolerance covers that for huge numbers.
    accumulates_floats: bool,
}

impl Numbers {
    pub fn of(kernel: &Kernel) -> Numbers {
        Numbers {
            constants: kernel.values().filter_map(|value| kernel.constant(value)).collect(),
            accumulates_floats: kernel.updated_memories().iter().any(|&id| kernel[id].element.is_float()),
        }
    }

    pub fn draw(&self, ty: Scalar, contents: Contents, random: &mut Rng) -> Const {
        if ty.is_float() { self.float(ty, contents, random) } else { self.integer(ty, contents, random) }
    }

    fn integer(&self, ty: Scalar, contents: Contents, random: &mut Rng) -> Const {
        let number = match contents {
            Contents::Extreme if random.bool() => pick([0, 1, -1, ty.lowest(), ty.highest()], random),
            Contents::Constants => self.constant(random).map_or(0, whole) + pick([-1, 0, 0, 1], random),
            Contents::Ties => random.i128(-1..=2),
            Contents::Special => (random.i64(..) >> (64 - random.u32(1..=ty.bits()))).into(),
            // Any bits, or a byte's worth.
            _ => (random.u64(..) >> pick([0, 56], random)).into(),
        };
        Const::int(ty, number)
    }

    fn float(&self, ty: Scalar, contents: Contents, random: &mut Rng) -> Const {
        let number = match contents {
            Contents::Plausible => random.f64(),
            Contents::Ties => pick([-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.5], random),
            Contents::Constants if !self.accumulates_floats => {
                let constant = Const::float(ty, self.constant(random).map_or(0.0, Const::as_float));
                return Const::from_bits(ty, constant.bits().saturating_add_signed(pick([-1, 0, 0, 1], random)));
            }
            Contents::Special if !self.accumulates_floats && random.u8(..4) == 0 => {
                pick([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0, 3e38, -3e38, 1e-40, 4e9, -4e9], random)
            }
            _ => (random.f64() - 0.5) * 2f64.powi(random.i32(-4..12)),
        };
        Const::float(ty, number)
    }

    /// The numbers of a type at which most goes wrong.
    pub fn edges(&self, ty: Scalar) -> Vec<Const> {
        match ty.is_float() {
            true if self.accumulates_floats => [0.0, -1.0].map(|number| Const::float(ty, number)).into(),
            true => {
                [f64::NAN, -0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY].map(|number| Const::float(ty, number)).into()
            }
            false => [ty.lowest(), ty.highest(), 0, -1].map(|number| Const::int(ty, number)).into(),
        }
    }

    pub fn constant(&self, random: &mut Rng) -> Option<Const> {
        random.choice(&self.constants).copied()
    }
}

pub fn whole(constant: Const) -> i128 {
    if constant.ty().is_float() { (constant.as_float() as i64).into() } else { constant.as_int() }
}

pub fn pick<T: Copy, const N: usize>(choices: [T; N], random: &mut Rng) -> T {
    choices[random.usize(..N)]
}
