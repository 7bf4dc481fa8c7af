//! A guess at a kernel's inputs, and the small changes that the search makes to it.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use sylvite_ir::interp::{Buffer, Dispatch, Trace};
use sylvite_ir::{Alignment, Const, GridLoop, Kernel, MemoryId, Param, Scalar, Size, Space, StmtId, UniformId};

/// The most elements that a buffer is given.
pub const MAX_LENGTH: i32 = 1 << 23;

/// The most that a scalar is given where it may count a loop's iterations.
pub const MAX_COUNT: i32 = 70;

/// Contents repeat after this many elements: a prime, so that no stride hides a wrong index.
const PERIOD: usize = 1021;

/// What a word in a scalar's name suggests.
const HINTS: [(&str, i128); 7] =
    [("stride.0", 1), ("stride.1", 128), ("stride", 8192), ("extent", 64), ("max", 63), ("min", 0), ("size", 1024)];

#[derive(Clone)]
pub struct Guess {
    blocks: [u32; 3],
    threads: [u32; 3],
    scalars: BTreeMap<UniformId, Const>,
    patterns: Rc<BTreeMap<MemoryId, Vec<Const>>>,
    /// The lengths of the buffers that the kernel does not size.
    lengths: BTreeMap<MemoryId, u32>,
}

impl Guess {
    pub fn first(kernel: &Kernel, random: &mut Rng) -> Guess {
        let (scalars, lengths) = Default::default();
        let mut guess =
            Guess { blocks: [1; 3], threads: [4; 3], scalars, patterns: patterns(kernel, false, random), lengths };
        for &param in &kernel.params {
            if let Param::Uniform(id) = param {
                let number = HINTS.iter().find(|(word, _)| kernel[id].name.contains(word)).map_or(1, |hint| hint.1);
                guess.set(kernel, id, number, random);
            }
        }
        guess
    }

    /// A guess to start the set with this number from: other contents, a second block, and some scalars nudged.
    pub fn another(&self, kernel: &Kernel, set: usize, random: &mut Rng) -> Guess {
        let mut guess = Guess { patterns: patterns(kernel, set % 2 == 1, random), blocks: [1; 3], ..self.clone() };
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
    pub fn redraw(&mut self, kernel: &Kernel, id: UniformId, most: i32, random: &mut Rng) {
        let constants = kernel.values().filter_map(|value| kernel.constant(value));
        let constants: Vec<Const> =
            constants.filter(|it| it.ty() == kernel[id].ty && it.as_int().abs() <= most.into()).collect();
        let number = match random.choice(constants).filter(|_| random.bool()) {
            Some(constant) => constant.as_int() + random.i128(-1..=1),
            None => random.choice([0, 0, 1, 1, 2, 3, 4, 7, 16, 19, 33, 64, -1, -2, -5, -64]).unwrap_or(0),
        };
        self.set(kernel, id, number, random);
    }

    /// Moves an integer far enough to bring the index `lowest` up to zero, if it counts elements or rows.
    pub fn shift(&mut self, kernel: &Kernel, id: UniformId, lowest: i32, random: &mut Rng) {
        let distance = i128::from(lowest.unsigned_abs().div_ceil(random.choice([1, 1, 1, 128]).unwrap_or(1)));
        let number = self.scalars[&id].as_int() + if random.bool() { distance } else { -distance };
        self.set(kernel, id, number, random);
    }

    /// Gives an integer a large value, so that what it spaces out no longer overlaps.
    pub fn spread(&mut self, kernel: &Kernel, id: UniformId, random: &mut Rng) {
        let number = random.i128(-16..=48) << random.choice([4, 11, 11]).unwrap_or(0);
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
        for (&id, indices) in trace.reached.iter().filter(|(_, indices)| (0..MAX_LENGTH).contains(indices.end())) {
            let (Some(place), Some(value)) = (kernel[id].place(), kernel[id].accessed()) else { continue };
            let unit = if kernel[place.memory].mixed { kernel.ty(value).scalar.bytes() } else { 1 };
            let length = self.lengths.entry(place.memory).or_default();
            *length = (*length).max((indices.end().unsigned_abs() + 1) * unit);
        }
    }

    pub fn dispatch(&self, kernel: &Kernel, max_steps: u64) -> Dispatch {
        let counts = |loops: &[GridLoop; 3], guessed: [u32; 3]| {
            [0, 1, 2].map(|axis| loops[axis].fixed().unwrap_or(guessed[axis]))
        };
        let mut inputs = Dispatch::of(kernel);
        (inputs.blocks, inputs.threads) =
            (counts(&kernel.grid.blocks, self.blocks), counts(&kernel.grid.threads, self.threads));
        inputs.max_steps = max_steps;
        inputs.scalars = self.scalars.iter().map(|(&id, &value)| (kernel[id].name.clone(), value)).collect();
        for (&id, pattern) in self.patterns.iter() {
            let shape = match (kernel[id].space, kernel[id].size) {
                (Space::Texture(dimensions), _) => {
                    vec![[4096, 256, 48][usize::from(dimensions.clamp(1, 3) - 1)]; dimensions.into()]
                }
                (_, Size::Fixed(length)) => vec![length.min(MAX_LENGTH.unsigned_abs())],
                _ => vec![self.lengths.get(&id).copied().unwrap_or(0)],
            };
            inputs.buffers.insert(kernel[id].name.clone(), Buffer::repeating(pattern, shape));
        }
        inputs
    }
}

fn patterns(kernel: &Kernel, wild: bool, random: &mut Rng) -> Rc<BTreeMap<MemoryId, Vec<Const>>> {
    let arguments = kernel.memories().filter(|(_, memory)| memory.space.is_argument());
    Rc::new(
        arguments.map(|(id, memory)| (id, (0..PERIOD).map(|_| element(memory.host, wild, random)).collect())).collect(),
    )
}

/// Tame floats are like pixels, and many tame integers are small, because kernels use both as indices.
fn element(ty: Scalar, wild: bool, random: &mut Rng) -> Const {
    match ty {
        _ if wild && ty.is_float() => Const::float(ty, (random.f64() - 0.5) * 2f64.powi(random.i32(-4..12))),
        _ if ty.is_float() => Const::float(ty, random.f64()),
        _ if wild && random.bool() => Const::int(ty, random.choice([0, 1, -1, ty.lowest(), ty.highest()]).unwrap_or(0)),
        _ => Const::from_bits(ty, random.u64(..) >> random.choice([0, 56]).unwrap_or(0)),
    }
}
