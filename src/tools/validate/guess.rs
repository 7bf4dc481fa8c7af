//! A guess at a kernel's inputs, and the small changes that the search makes to it.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use sylvite_ir::interp::{Buffer, Dispatch, Trace, WaveOrder};
use sylvite_ir::limits::{MAX_BLOCKS, MAX_THREADS};
use sylvite_ir::{Alignment, Const, Kernel, MemoryId, Param, Size, Space, StmtId, UniformId};

use super::contents::{Contents, Numbers, pick, whole};
use super::influence::{Influence, Knob};
use super::sample::Sample;

/// The most elements that a buffer is given.
pub const MAX_LENGTH: i32 = 1 << 23;

/// The most that a scalar is given at random where it may count a loop's iterations.
pub const MAX_COUNT: i32 = 70;

/// Contents repeat after this many elements: a prime, so that no stride hides a wrong index.
const PERIOD: usize = 1021;

/// The first guess at the distance between the slices of an image.
const SLICE: i128 = 8192;

/// What a word in a scalar's name suggests.
const HINTS: [(&str, i128); 7] =
    [("stride.0", 1), ("stride.1", 128), ("stride", SLICE), ("extent", 64), ("max", 63), ("min", 0), ("size", 1024)];

/// Values that suit most integer arguments, with the likeliest twice.
const SMALL_NUMBERS: [i128; 16] = [0, 0, 1, 1, 2, 3, 4, 7, 16, 19, 33, 64, -1, -2, -5, -64];

#[derive(Clone)]
pub struct Guess<'k> {
    kernel: &'k Kernel,
    numbers: Rc<Numbers>,
    blocks: [u32; 3],
    threads: [u32; 3],
    waves: (u32, WaveOrder),
    scalars: BTreeMap<UniformId, Const>,
    /// The bytes that each buffer repeats.
    patterns: Rc<BTreeMap<MemoryId, Vec<u8>>>,
    /// The lengths of the buffers that the kernel does not size.
    lengths: BTreeMap<MemoryId, u32>,
    /// A buffer, and another that it overlaps exactly.
    pub alias: Option<(MemoryId, MemoryId)>,
    /// The blocks that run, if not all do.
    pub sample: Option<Sample>,
}

impl<'k> Guess<'k> {
    pub fn first(kernel: &'k Kernel, random: &mut Rng) -> Guess<'k> {
        let mut guess = Guess {
            kernel,
            numbers: Rc::new(Numbers::of(kernel)),
            blocks: [1; 3],
            threads: [4; 3],
            waves: (32, WaveOrder::Rows),
            scalars: BTreeMap::new(),
            patterns: Rc::default(),
            lengths: BTreeMap::new(),
            alias: None,
            sample: None,
        };
        guess.fill(Contents::Plausible, random);
        for &param in &kernel.params {
            let Param::Uniform(id) = param else { continue };
            match kernel[id].host {
                ty if ty.is_float() => _ = guess.scalars.insert(id, Const::float(ty, 0.25 + random.f64())),
                _ => guess.set(id, guess.hint(id).unwrap_or(1)),
            }
        }
        guess
    }

    /// A guess to start the set with this number from: other contents, a second block, and other scalars.
    pub fn another(&self, set: usize, influence: &Influence, random: &mut Rng) -> Guess<'k> {
        let contents = Contents::for_set(set);
        let mut guess = self.refilled(contents, random);
        guess.blocks = [1; 3];
        guess.blocks[set % 3] = 2;
        if let Some(sample) = &mut guess.sample {
            sample.redraw_other_block(&self.kernel.grid, random);
        }
        let order = pick([WaveOrder::Rows, WaveOrder::Rows, WaveOrder::Columns, WaveOrder::EvenLanes], random);
        guess.waves = (4 << random.u32(..6), order);
        for (&id, value) in &self.scalars {
            let drawn = self.numbers.draw(value.ty(), contents, random);
            match random.u8(..16) {
                _ if value.ty().is_float() => _ = guess.scalars.insert(id, drawn),
                0..8 if influence.is_free(id) => guess.set(id, drawn.as_int()),
                0 if !influence.counts_iterations(Knob::Scalar(id)) => guess.set(id, drawn.as_int()),
                1 | 2 | 8 => guess.redraw(id, MAX_COUNT, random),
                3..=6 | 9 => guess.set(id, value.as_int() + random.i128(-3..=3)),
                _ => {}
            }
        }
        guess
    }

    /// This guess with one scalar at an edge of its type, for each scalar that has no part in an index or a count.
    pub fn at_edges(&self, influence: &Influence) -> Vec<Guess<'k>> {
        let mut guesses = Vec::new();
        for (&id, value) in self.scalars.iter().filter(|(id, _)| influence.is_free(**id)) {
            for edge in self.numbers.edges(value.ty()) {
                let mut guess = self.clone();
                match edge.ty().is_float() {
                    true => _ = guess.scalars.insert(id, edge),
                    false => guess.set(id, edge.as_int()),
                }
                guesses.push(guess);
            }
        }
        guesses
    }

    /// This guess with its unnamed offsets far apart, so that no store hides another by landing on it.
    pub fn scattered(&self, influence: &Influence, width: u32, random: &mut Rng) -> Guess<'k> {
        let mut guess = self.refilled(pick([Contents::Plausible, Contents::Extreme], random), random);
        for &id in self.scalars.keys() {
            if self.hint(id).is_none() && influence.is_only_an_offset(id) {
                guess.set(id, random.u32(..width).into());
            }
        }
        guess
    }

    /// This guess with a plane of its own for each offset of a store, so that the stores neither race nor hide each other.
    pub fn with_planes(mut self, influence: &Influence) -> Guess<'k> {
        const MOST_SLICES: u32 = 8;
        // Each block along z is likely to store a slice of its own, one guessed stride further on.
        let slices = self.kernel.grid.blocks[2].fixed().unwrap_or(1).min(MOST_SLICES);
        let plane_size = SLICE * i128::from(slices);
        let is_offset = |&id: &UniformId| self.hint(id).is_none() && influence.places_a_store(id);
        let offsets: Vec<UniformId> = self.scalars.keys().copied().filter(is_offset).collect();
        // A lone offset is more likely to be subtracted: it is the index of the image's first element.
        if offsets.len() > 1 {
            for (id, plane) in offsets.into_iter().zip(1..) {
                self.set(id, plane * plane_size);
            }
        }
        self
    }

    fn hint(&self, id: UniformId) -> Option<i128> {
        HINTS.iter().find(|(word, _)| self.kernel[id].name.contains(word)).map(|&(_, number)| number)
    }

    /// The same scalars and launch, with other contents in the buffers.
    pub fn refilled(&self, contents: Contents, random: &mut Rng) -> Guess<'k> {
        let mut guess = self.clone();
        guess.fill(contents, random);
        guess
    }

    fn fill(&mut self, contents: Contents, random: &mut Rng) {
        let mut patterns = BTreeMap::new();
        for (id, memory) in self.kernel.memories().filter(|(_, memory)| memory.space.is_argument()) {
            let elements = (0..PERIOD).map(|_| self.numbers.draw(memory.host, contents, random));
            patterns.insert(id, Buffer::of(elements).bytes);
        }
        self.patterns = Rc::new(patterns);
    }

    /// Gives an integer a small value, or one near a constant that the kernel may compare it with.
    pub fn redraw(&mut self, id: UniformId, limit: i32, random: &mut Rng) {
        let number = match self.numbers.constant(random).map(whole) {
            Some(constant) if constant.abs() <= limit.into() && random.bool() => constant + random.i128(-1..=1),
            _ => pick(SMALL_NUMBERS, random),
        };
        self.set(id, number);
    }

    /// Gives an integer a large value, so that what it spaces out no longer overlaps.
    pub fn spread(&mut self, id: UniformId, random: &mut Rng) {
        self.set(id, random.i128(-16..=48) << pick([4, 11, 11], random));
    }

    pub fn change_launch(&mut self, random: &mut Rng) {
        match &mut self.sample {
            Some(sample) if random.bool() => sample.redraw_far_block(&self.kernel.grid, random),
            Some(sample) => sample.redraw_other_block(&self.kernel.grid, random),
            None => {}
        }
        let axis = random.usize(..3);
        if self.kernel.grid.threads[axis].fixed().is_none() && random.bool() {
            self.threads[axis] = random.u32(1..=8);
        } else {
            self.blocks[axis] = random.u32(1..=3);
        }
    }

    pub fn setting(&self, knob: Knob) -> f64 {
        match knob {
            Knob::Scalar(id) => self.scalars[&id].as_float(),
            Knob::Blocks(axis) => self.blocks[axis as usize].into(),
            Knob::Threads(axis) => self.threads[axis as usize].into(),
        }
    }

    /// Adds about `amount` to a knob. An integer moves at least that far.
    pub fn turn(&mut self, knob: Knob, amount: f64) {
        let steps = (amount.abs().ceil().copysign(amount) as i128).clamp(-1 << 64, 1 << 64);
        let moved = |count: u32, most: u32| (i128::from(count) + steps).clamp(1, most.max(1).into()) as u32;
        match knob {
            Knob::Scalar(id) if self.kernel[id].host.is_float() => {
                self.scalars.insert(id, Const::float(self.kernel[id].host, self.setting(knob) + amount));
            }
            Knob::Scalar(id) => self.set(id, self.scalars[&id].as_int() + steps),
            Knob::Blocks(axis) => self.blocks[axis as usize] = moved(self.blocks[axis as usize], MAX_BLOCKS),
            Knob::Threads(axis) => {
                let counts = self.thread_counts(self.kernel);
                let others =
                    counts.iter().map(|&count| u64::from(count)).product::<u64>() / u64::from(counts[axis as usize]);
                let room = u64::from(self.kernel.grid.max_requested_threads().min(MAX_THREADS)) / others.max(1);
                self.threads[axis as usize] = moved(self.threads[axis as usize], room as u32);
            }
        }
    }

    /// Sets an argument to the nearest value to `number` that keeps its promise.
    fn set(&mut self, id: UniformId, number: i128) {
        let Alignment { modulus, remainder } = self.kernel[id].alignment;
        let (ty, modulus, remainder) = (self.kernel[id].host, i128::from(modulus), i128::from(remainder));
        let kept = match modulus {
            _ if ty.is_float() => number,
            0 => remainder,
            _ => {
                let wrapped = Const::int(ty, number).as_int();
                let above = wrapped + (remainder - wrapped).rem_euclid(modulus);
                if above > ty.highest() { above - modulus } else { above }
            }
        };
        self.scalars.insert(id, Const::int(ty, kept));
    }

    fn home_of(&self, memory: MemoryId) -> MemoryId {
        self.alias.filter(|&(alias, _)| alias == memory).map_or(memory, |(_, home)| home)
    }

    fn thread_counts(&self, kernel: &Kernel) -> [u32; 3] {
        [0, 1, 2].map(|axis| kernel.grid.threads[axis].fixed().unwrap_or(self.threads[axis]))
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
            let home = self.home_of(place.memory);
            let length = self.lengths.entry(home).or_default();
            *length = (*length).max((indices.end().unsigned_abs() + 1) * unit);
        }
    }

    /// The launch of `kernel`, which may have fewer threads than the one that is guessed at. No buffer whose length is
    /// a guess gets more than `max_length` elements.
    pub fn dispatch(&self, kernel: &Kernel, max_steps: u64, max_length: u32) -> Dispatch {
        let mut inputs = Dispatch::of(kernel);
        inputs.blocks = [0, 1, 2].map(|axis| kernel.grid.blocks[axis].fixed().unwrap_or(self.blocks[axis]));
        inputs.only_blocks = self.sample.map(|sample| sample.blocks(inputs.blocks)).unwrap_or_default();
        inputs.threads = self.thread_counts(kernel);
        (inputs.wave_size, inputs.wave_order) = self.waves;
        inputs.max_steps = max_steps;
        inputs.scalars = self.scalars.iter().map(|(&id, &value)| (kernel[id].name.clone(), value)).collect();
        inputs.aliases.extend(self.alias.map(|(alias, home)| (kernel[alias].name.clone(), kernel[home].name.clone())));
        for (&id, pattern) in self.patterns.iter() {
            let shape = match (kernel[id].space, kernel[id].size) {
                (Space::Texture(1), _) => vec![4096],
                (Space::Texture(2), _) => vec![256; 2],
                (Space::Texture(dimensions), _) => vec![48; dimensions.into()],
                (_, Size::Fixed(length)) => vec![length.min(MAX_LENGTH.unsigned_abs())],
                _ => vec![self.lengths.get(&id).map_or(0, |&length| length.min(max_length))],
            };
            let byte_count = shape.iter().product::<u32>() as usize * kernel[id].host.bytes() as usize;
            let mut bytes = pattern[..pattern.len().min(byte_count)].repeat(byte_count.div_ceil(pattern.len()));
            bytes.truncate(byte_count);
            inputs.buffers.insert(kernel[id].name.clone(), Buffer::from_bytes(bytes, shape));
        }
        inputs
    }
}
