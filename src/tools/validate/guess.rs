//! A guess at a kernel's inputs, and the small changes that the search makes to it.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use sylvite_ir::interp::{Buffer, Dispatch, Trace};
use sylvite_ir::{Alignment, Const, Kernel, MemoryId, Param, Scalar, Size, Space, StmtId, UniformId};

/// The most elements that a buffer is given.
pub const MAX_LENGTH: i32 = 1 << 23;

/// The most that a scalar is given where it may count a loop's iterations.
pub const MAX_COUNT: i32 = 70;

/// Contents repeat after this many elements: a prime, so that no stride hides a wrong index.
const PERIOD: usize = 1021;

/// What a word in a scalar's name suggests.
const HINTS: [(&str, i128); 7] =
    [("stride.0", 1), ("stride.1", 128), ("stride", 8192), ("extent", 64), ("max", 63), ("min", 0), ("size", 1024)];

/// Values that suit most integer arguments, with the likeliest twice.
const SMALL_NUMBERS: [i128; 16] = [0, 0, 1, 1, 2, 3, 4, 7, 16, 19, 33, 64, -1, -2, -5, -64];

/// What buffers are filled with.
#[derive(Clone, Copy)]
enum Contents {
    /// Floats like pixels, and integers that are often small, because kernels use both as indices.
    Plausible,
    /// Floats of both signs and many sizes, and integers that are often at the ends of their range.
    Extreme,
}

#[derive(Clone)]
pub struct Guess {
    blocks: [u32; 3],
    threads: [u32; 3],
    scalars: BTreeMap<UniformId, Const>,
    /// The elements that each buffer repeats.
    patterns: Rc<BTreeMap<MemoryId, Vec<Const>>>,
    /// The lengths of the buffers that the kernel does not size.
    lengths: BTreeMap<MemoryId, u32>,
}

impl Guess {
    pub fn first(kernel: &Kernel, random: &mut Rng) -> Guess {
        let mut guess = Guess {
            blocks: [1; 3],
            threads: [4; 3],
            scalars: BTreeMap::new(),
            patterns: patterns(kernel, Contents::Plausible, random),
            lengths: BTreeMap::new(),
        };
        for &param in &kernel.params {
            if let Param::Uniform(id) = param {
                let hint = HINTS.iter().find(|(word, _)| kernel[id].name.contains(word));
                guess.set(kernel, id, hint.map_or(1, |&(_, number)| number), random);
            }
        }
        guess
    }

    /// A guess to start the set with this number from: other contents, a second block, and some scalars nudged.
    pub fn another(&self, kernel: &Kernel, set: usize, random: &mut Rng) -> Guess {
        let contents = if set % 2 == 1 { Contents::Extreme } else { Contents::Plausible };
        let mut guess = Guess { patterns: patterns(kernel, contents, random), blocks: [1; 3], ..self.clone() };
        guess.blocks[set % 3] = 2;
        for (&id, value) in &self.scalars {
            match random.u8(..8) {
                _ if value.ty().is_float() => guess.set(kernel, id, 0, random),
                0 => guess.redraw(kernel, id, MAX_COUNT, random),
                1 | 2 => guess.set(kernel, id, value.as_int() + random.i128(-3..=3), random),
                _ => {}
            }
        }
        guess
    }

    /// Gives an integer a small value, or one near a constant that the kernel may compare it with.
    pub fn redraw(&mut self, kernel: &Kernel, id: UniformId, limit: i32, random: &mut Rng) {
        let mut constants: Vec<Const> = kernel.values().filter_map(|value| kernel.constant(value)).collect();
        constants.retain(|constant| constant.ty() == kernel[id].ty && constant.as_int().abs() <= limit.into());
        let number = match random.choice(constants) {
            Some(constant) if random.bool() => constant.as_int() + random.i128(-1..=1),
            _ => pick(SMALL_NUMBERS, random),
        };
        self.set(kernel, id, number, random);
    }

    /// Moves an integer far enough to bring the index `lowest` up to zero, if it counts elements or rows.
    pub fn shift(&mut self, kernel: &Kernel, id: UniformId, lowest: i32, random: &mut Rng) {
        let elements_per_step = pick([1, 1, 1, 128], random);
        let distance = i128::from(lowest.unsigned_abs().div_ceil(elements_per_step));
        let number = self.scalars[&id].as_int() + if random.bool() { distance } else { -distance };
        self.set(kernel, id, number, random);
    }

    /// Gives an integer a large value, so that what it spaces out no longer overlaps.
    pub fn spread(&mut self, kernel: &Kernel, id: UniformId, random: &mut Rng) {
        let number = random.i128(-16..=48) << pick([4, 11, 11], random);
        self.set(kernel, id, number, random);
    }

    pub fn change_launch(&mut self, kernel: &Kernel, random: &mut Rng) {
        let axis = random.usize(..3);
        if kernel.grid.threads[axis].fixed().is_none() && random.bool() {
            self.threads[axis] = random.u32(1..=8);
        } else {
            self.blocks[axis] = random.u32(1..=3);
        }
    }

    /// Sets an argument to the nearest value to `number` that keeps its promise, or to any modest float.
    fn set(&mut self, kernel: &Kernel, id: UniformId, number: i128, random: &mut Rng) {
        let Alignment { modulus, remainder } = kernel[id].alignment;
        let (modulus, remainder) = (i128::from(modulus), i128::from(remainder));
        let value = match kernel[id].host {
            ty if ty.is_float() => Const::float(ty, 0.25 + random.f64()),
            ty if modulus == 0 => Const::int(ty, remainder),
            ty => Const::int(ty, number + (remainder - number).rem_euclid(modulus)),
        };
        self.scalars.insert(id, value);
    }

    /// Whether a guess chooses the length of what a statement accesses.
    pub fn sizes(kernel: &Kernel, stmt: StmtId) -> bool {
        let memory = kernel[stmt].place().map(|place| &kernel[place.memory]);
        memory.is_some_and(|memory| memory.space == Space::Buffer && memory.size == Size::Unknown)
    }

    /// Ends each buffer at the last element that a run touched.
    pub fn fit(&mut self, kernel: &Kernel, trace: &Trace) {
        self.lengths.clear();
        for (&id, indices) in &trace.reached {
            if !(0..MAX_LENGTH).contains(indices.end()) {
                continue;
            }
            let (Some(place), Some(value)) = (kernel[id].place(), kernel[id].accessed()) else { continue };
            // The length of a buffer of mixed types counts bytes.
            let unit = if kernel[place.memory].mixed { kernel.ty(value).scalar.bytes() } else { 1 };
            let length = self.lengths.entry(place.memory).or_default();
            *length = (*length).max((indices.end().unsigned_abs() + 1) * unit);
        }
    }

    pub fn dispatch(&self, kernel: &Kernel, max_steps: u64) -> Dispatch {
        let mut inputs = Dispatch::of(kernel);
        for axis in 0..3 {
            inputs.blocks[axis] = kernel.grid.blocks[axis].fixed().unwrap_or(self.blocks[axis]);
            inputs.threads[axis] = kernel.grid.threads[axis].fixed().unwrap_or(self.threads[axis]);
        }
        inputs.max_steps = max_steps;
        inputs.scalars = self.scalars.iter().map(|(&id, &value)| (kernel[id].name.clone(), value)).collect();
        for (&id, pattern) in self.patterns.iter() {
            let shape = match (kernel[id].space, kernel[id].size) {
                (Space::Texture(1), _) => vec![4096],
                (Space::Texture(2), _) => vec![256; 2],
                (Space::Texture(dimensions), _) => vec![48; dimensions.into()],
                (_, Size::Fixed(length)) => vec![length.min(MAX_LENGTH.unsigned_abs())],
                _ => vec![self.lengths.get(&id).copied().unwrap_or(0)],
            };
            inputs.buffers.insert(kernel[id].name.clone(), Buffer::repeating(pattern, shape));
        }
        inputs
    }
}

fn patterns(kernel: &Kernel, contents: Contents, random: &mut Rng) -> Rc<BTreeMap<MemoryId, Vec<Const>>> {
    let mut patterns = BTreeMap::new();
    for (id, memory) in kernel.memories() {
        if memory.space.is_argument() {
            let pattern = (0..PERIOD).map(|_| element(memory.host, contents, random));
            patterns.insert(id, pattern.collect());
        }
    }
    Rc::new(patterns)
}

/// One element of a buffer.
fn element(ty: Scalar, contents: Contents, random: &mut Rng) -> Const {
    match contents {
        Contents::Plausible if ty.is_float() => Const::float(ty, random.f64()),
        Contents::Extreme if ty.is_float() => Const::float(ty, (random.f64() - 0.5) * 2f64.powi(random.i32(-4..12))),
        Contents::Extreme if random.bool() => Const::int(ty, pick([0, 1, -1, ty.lowest(), ty.highest()], random)),
        // Any bits, or a byte's worth.
        _ => Const::from_bits(ty, random.u64(..) >> pick([0, 56], random)),
    }
}

fn pick<T: Copy, const N: usize>(choices: [T; N], random: &mut Rng) -> T {
    choices[random.usize(..N)]
}
