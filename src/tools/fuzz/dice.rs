//! Where the generator's choices come from.

use std::cell::RefCell;
use std::collections::VecDeque;

use sylvite_ir::{Const, Scalar};

/// A stream of choices, from a seed or from a coverage-guided fuzzer's bytes.
#[derive(Clone)]
pub struct Dice {
    /// Choices made in advance, a byte each, so that a small mutation makes a small change.
    script: RefCell<VecDeque<u8>>,
    random: RefCell<fastrand::Rng>,
}

impl Dice {
    /// Follows `script` while it lasts, and then `seed`.
    pub fn new(script: &[u8], seed: u64) -> Dice {
        Dice { script: RefCell::new(script.iter().copied().collect()), random: fastrand::Rng::with_seed(seed).into() }
    }

    /// A number less than `bound`, which is not zero.
    pub fn below(&self, bound: u32) -> u32 {
        match self.script.borrow_mut().pop_front() {
            Some(byte) if bound <= 256 => u32::from(byte) % bound,
            _ => self.random.borrow_mut().u32(..bound),
        }
    }

    pub fn one_in(&self, times: u32) -> bool {
        self.below(times) == times - 1
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        *self.pick_ref(choices)
    }

    pub fn pick_ref<'c, T>(&self, choices: &'c [T]) -> &'c T {
        &choices[self.below(choices.len() as u32) as usize]
    }

    /// One of the choices that `wanted` accepts, if there is any.
    pub fn pick_where<T: Copy>(&self, choices: &[T], wanted: impl Fn(T) -> bool) -> Option<T> {
        let mut accepted = choices.iter().copied().filter(|&choice| wanted(choice));
        let count = accepted.clone().count() as u32;
        accepted.nth(self.below(count.max(1)) as usize)
    }

    /// Goes back to where `earlier`, a clone, stands, so that the same choices come again.
    pub fn rewind(&self, earlier: Dice) {
        self.script.swap(&earlier.script);
        self.random.swap(&earlier.random);
    }

    /// Dice for bulk data, which would use a script up to little purpose.
    pub fn fork(&self) -> Dice {
        let scripted = u64::from(self.below(256));
        Dice::new(&[], scripted ^ self.random.borrow_mut().u64(..))
    }

    /// Any constant, most often one at the edge of something.
    pub fn constant(&self, ty: Scalar) -> Const {
        match self.below(8) {
            0 | 1 => Const::from_bits(ty, self.random.borrow_mut().u64(..)),
            _ if ty.is_float() => self.boundary_float(ty),
            2..=4 => Const::int(ty, self.pick(&[0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 10, 16, -1, -1, -2, -3, -8])),
            5 => Const::int(ty, self.pick(&[ty.lowest(), ty.lowest() + 1, ty.highest() - 1, ty.highest()])),
            6 => Const::int(ty, self.pick(&[1, 1, 1, -1]) << self.below(ty.bits())),
            _ => Const::int(ty, (1 << self.pick(&[3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32])) + self.pick(&[-1, -1, 0, 1])),
        }
    }

    fn boundary_float(&self, ty: Scalar) -> Const {
        let number = match self.below(4) {
            0 => self.pick(&[0.0, 1.0, 2.0, f64::INFINITY, f64::NAN]),
            1 => f64::from(self.below(17)) / 4.0,
            // Where formats underflow and overflow, and where conversions to integers saturate.
            2 => {
                2f64.powi(self.pick(&[-1074, -149, -126, -25, -24, -14, 7, 8, 11, 15, 16, 23, 24, 31, 32, 52, 63, 64]))
            }
            _ => f64::from(self.below(256)) / 255.0,
        };
        let exact = Const::float(ty, if self.one_in(3) { -number } else { number });
        Const::from_bits(ty, exact.bits().wrapping_add_signed(self.pick(&[0, 0, 0, 0, 1, -1])))
    }
}
