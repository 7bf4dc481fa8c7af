//! Random kernels that are well typed, race-free, in bounds and terminating by construction.
//!
//! 1. Choose a grid, and declare a few scalars and [`arrays`], with their contents.
//! 2. Make statements until a budget is spent: plain ones ([`stmts`]), and the shapes that optimisations look for
//!    ([`idioms`], [`windows`], [`schedules`]). Their operands are random [`values`], built on a pool of the values in scope.
//! 3. Store a checksum of the pool, so that every result can be seen from outside.
//!
//! There are no races because each thread keeps to its own slots of an array, except between two barriers, and nothing is
//! out of bounds because each index is made together with its bound. Every choice comes from the [`Dice`], so the order in
//! which the code throws them decides which kernel a seed gives.
//!
//! Each kernel draws a few types and features and leaves the rest out. Such narrow kernels stay small, and meet the
//! patterns that optimisations look for far more often than kernels with a little of everything.

mod arrays;
pub(super) mod exact;
mod idioms;
mod lanes;
mod schedules;
pub(super) mod signatures;
mod steering;
mod stmts;
mod values;
mod windows;

use sylvite_ir::interp::Dispatch;
use sylvite_ir::limits::MAX_THREADS_Z;
use sylvite_ir::{Alignment, Axis, Builder, Const, Expr, Extent, Kernel, Scalar, Space, Uniform};

use super::dice::Dice;
use super::setup::Setup;
use arrays::Array;
use lanes::LaneArray;

/// Which behaviour a generated kernel may rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// All that the interpreter defines.
    Full,
    /// Only what every device computes exactly: no NaN, infinity, denormal or rounding, and no sign of a zero.
    Exact,
}

/// A kernel that this setup can compile, and inputs on which it is defined.
pub fn generate(dice: &Dice, profile: Profile, setup: &Setup) -> (Kernel, Dispatch) {
    let b = Builder::new("fuzzed");
    let mut generator = Generator::new(&b, dice, profile, setup);
    generator.declare_scalars();
    generator.declare_arrays();
    generator.declare_lane_array();
    generator.body();
    let inputs = generator.inputs;
    (b.finish().expect("the generator builds only well-typed kernels"), inputs)
}

/// An `i32` that is known to lie in `0..bound`.
#[derive(Clone, Copy)]
struct Counter<'b> {
    value: Expr<'b>,
    bound: u32,
}

struct Generator<'b> {
    b: &'b Builder,
    dice: &'b Dice,
    profile: Profile,
    setup: &'b Setup,
    inputs: Dispatch,
    /// The types that this kernel is mostly about.
    palette: Vec<Scalar>,
    /// How many lanes its vectors have, or 1 if it has none.
    lanes: u16,
    /// The thread's position in its block.
    rank: Counter<'b>,
    /// The block's position in the grid.
    block: Counter<'b>,
    /// `rank.bound`, as the kernel knows it.
    block_size: Expr<'b>,
    /// A scalar argument from 0 to 4, for control flow that the whole block takes together.
    trips: Expr<'b>,
    arrays: Vec<Array>,
    lane_array: Option<LaneArray>,
    /// The values in scope, newest last.
    pool: Vec<Expr<'b>>,
    /// The loop variables in scope, innermost last.
    counters: Vec<Counter<'b>>,
    /// Whether the threads of a block are all here, so that a barrier may follow.
    converged: bool,
    /// How many more statements to make.
    budget: u32,
}

impl<'b> Generator<'b> {
    fn new(b: &'b Builder, dice: &'b Dice, profile: Profile, setup: &'b Setup) -> Generator<'b> {
        let threads = dice.pick(&[[1, 1, 1], [2, 1, 1], [3, 1, 1], [4, 1, 1], [4, 1, 1], [2, 2, 1], [1, 3, 2]]);
        // More than 64 threads on z are the cheapest block that is too large for one group.
        let threads = if dice.one_in(50) { [1, 1, 66] } else { threads };
        let blocks = dice.pick(&[[1, 1, 1], [1, 1, 1], [2, 1, 1], [2, 1, 1], [1, 2, 1], [1, 1, 2]]);
        b.edit_grid(|grid| {
            let thread_rarity = if threads[2] > MAX_THREADS_Z { 2 } else { 6 };
            for (loops, counts, rarity) in [(&mut grid.threads, threads, thread_rarity), (&mut grid.blocks, blocks, 2)]
            {
                for (grid_loop, count) in loops.iter_mut().zip(counts) {
                    if count > 1 {
                        let is_open = dice.one_in(rarity);
                        grid_loop.extent = if is_open { Extent::Launch(String::new()) } else { Extent::Fixed(count) };
                    }
                }
            }
        });
        let mut inputs = Dispatch::of(&b.kernel());
        (inputs.blocks, inputs.threads) = (blocks, threads);

        let zero = b.int(Scalar::I32, 0);
        let (mut rank, mut block, mut block_size) = (zero, zero, zero.like(1));
        for axis in Axis::ALL {
            if threads[axis as usize] > 1 {
                rank = b.thread_id(axis) * block_size + rank;
                block_size = block_size * b.thread_count(axis);
            }
            if blocks[axis as usize] > 1 {
                block = b.block_id(axis);
            }
        }
        inputs.scalars.insert("trips".into(), Const::int(Scalar::I32, dice.below(5).into()));
        let favourite = || dice.pick(if dice.one_in(3) { &[Scalar::I32, Scalar::U32] } else { Scalar::ALL });
        Generator {
            b,
            dice,
            profile,
            setup,
            inputs,
            palette: (0..=dice.below(2)).map(|_| favourite()).collect(),
            lanes: if dice.one_in(4) { dice.pick(&[2, 2, 3, 4]) } else { 1 },
            rank: Counter { value: rank.named("rank"), bound: threads.iter().product() },
            block: Counter { value: block, bound: blocks.iter().product() },
            block_size,
            trips: b.uniform(b.add_uniform(Uniform::new("trips", Scalar::I32))),
            arrays: Vec::new(),
            lane_array: None,
            pool: vec![block, rank],
            counters: Vec::new(),
            converged: true,
            budget: dice.pick(&[0, 2, 3, 4, 6, 8, 12]),
        }
    }

    fn declare_scalars(&mut self) {
        for name in &["a", "b"][..=self.dice.below(2) as usize] {
            // Halide's runtime cannot pass 16-bit floats.
            let ty = self.passable(self.scalar(), Space::Buffer);
            let ty = if ty == Scalar::F16 { Scalar::F32 } else { ty };
            let mut uniform = Uniform::new(*name, ty);
            let mut value = self.constant(self.dice, ty);
            if ty == Scalar::I32 && self.dice.one_in(2) {
                let modulus: u32 = self.dice.pick(&[2, 3, 4, 8, 12, 16]);
                let remainder = value.as_int().rem_euclid(modulus.into()) as i64;
                uniform.alignment = Alignment { modulus: modulus.into(), remainder };
            } else if ty.is_int() && self.dice.one_in(4) {
                value = Const::int(ty, self.dice.below(8).into());
            }
            self.inputs.scalars.insert(uniform.name.clone(), value);
            self.pool.push(self.b.uniform(self.b.add_uniform(uniform)));
        }
    }

    /// A new `i32` argument that has this value.
    fn argument(&mut self, name: String, value: u32) -> Expr<'b> {
        self.inputs.scalars.insert(name.clone(), Const::int(Scalar::I32, value.into()));
        self.b.uniform(self.b.add_uniform(Uniform::new(name, Scalar::I32)))
    }

    fn body(&mut self) {
        self.load();
        self.load();
        let first_result = self.pool.len();
        while self.budget > 0 {
            self.stmt();
        }
        for _ in 0..=self.dice.below(2) {
            self.output(self.value(self.ty(), 3));
        }
        // Whatever reaches no output would go untested.
        self.load_allocations();
        let digests = self.pool[first_result..].iter().map(|&value| self.digest(value));
        if let Some(checksum) = digests.reduce(|sum, digest| sum * 31 + digest) {
            self.output(checksum);
        }
    }
}
