//! Inventing inputs for a kernel that came without any.
//!
//! Halide's kernels trust their scalars to describe their buffers, and most scalars have names such as `t57` that say
//! nothing. So this starts from a plausible guess and changes a little at a time, keeping each change that leaves the
//! checking interpreter no more to report and no more statements unreached.

use fastrand::Rng;
use rustc_hash::FxHashSet;
use sylvite_ir::interp::{self, Buffer, Dispatch, Fault};
use sylvite_ir::{
    Alignment, Const, Error, Extent, GridLoop, Kernel, Memory, Param, Scalar, Size, Space, StmtId, Uniform, UniformId,
};

/// Guesses for the first usable inputs, and for each further set.
const FIRST_ATTEMPTS: usize = 400;
const LATER_ATTEMPTS: usize = 12;
/// Steps for one guess, and for all the guesses at a kernel.
const STEPS_TO_TRY: u64 = 8_000_000;
const STEPS_TO_SEARCH: u64 = 60_000_000;
/// Lowering makes a kernel take more steps, though never this many times more.
const LOWERING_ALLOWANCE: u64 = 256;
/// The elements of a buffer: the first guess, and one that has room for the constant strides of a large image.
const LENGTHS: [u32; 2] = [1 << 16, 1 << 22];
/// Contents repeat after this many elements: a prime, so that no stride hides a wrong index.
const PERIOD: usize = 1021;
const NUMBERS: [i128; 16] = [0, 0, 1, 2, 3, 4, 7, 16, 33, 64, 100, 1024, -1, -5, -64, -4096];

/// What the search found.
pub struct Invented {
    /// Different launches on which the kernel is defined.
    pub usable: Vec<Dispatch>,
    /// What they leave untested.
    pub shortfall: Option<Error>,
}

/// Up to `count` sets of inputs, the same every time.
pub fn invent_inputs(kernel: &Kernel, count: usize) -> Invented {
    let accesses = kernel.stmts().filter(|(_, stmt)| stmt.place().is_some());
    let unreached = accesses.map(|(id, _)| id).collect();
    let mut search = Search { kernel, random: Rng::with_seed(0), unreached, steps: 0 };
    let first = search.first_guess();
    let mut best = search.try_out(first);
    let mut usable: Vec<Dispatch> = Vec::new();
    for set in 0..count {
        for _ in 0..if set == 0 { FIRST_ATTEMPTS } else { LATER_ATTEMPTS } {
            let is_new = !usable.contains(&best.inputs);
            if (is_new && best.is_ideal()) || search.steps > STEPS_TO_SEARCH {
                break;
            }
            let guess = search.vary(&best, set);
            let guess = search.try_out(guess);
            if guess.badness() <= best.badness() {
                best = guess;
            }
        }
        if best.problem.is_some() || usable.contains(&best.inputs) {
            break;
        }
        search.unreached.retain(|id| best.missed.contains(id));
        best.missed.retain(|id| search.unreached.contains(id));
        usable.push(best.inputs.clone());
    }
    usable.iter_mut().for_each(|inputs| inputs.max_steps = STEPS_TO_TRY * LOWERING_ALLOWANCE);
    Invented { usable, shortfall: search.shortfall(best.problem) }
}

struct Trial {
    inputs: Dispatch,
    /// The first thing that makes these inputs unusable.
    problem: Option<Error>,
    /// How many statements run into undefined behaviour.
    faults: usize,
    /// The buffers that they overrun, which may only be too short.
    overrun: bool,
    /// The accesses that neither these inputs nor earlier sets reach.
    missed: FxHashSet<StmtId>,
}

impl Trial {
    fn is_ideal(&self) -> bool {
        self.badness() == 0
    }

    /// Skipping a statement is a little worse than going wrong in it, or the search would settle for doing nothing.
    fn badness(&self) -> usize {
        2 * self.faults + 3 * self.missed.len()
    }
}

struct Search<'k> {
    kernel: &'k Kernel,
    random: Rng,
    unreached: FxHashSet<StmtId>,
    steps: u64,
}

impl Search<'_> {
    fn try_out(&mut self, inputs: Dispatch) -> Trial {
        let mut missed = self.unreached.clone();
        match interp::trace(self.kernel, &mut inputs.clone()) {
            Ok(trace) => {
                self.steps += trace.steps + inputs.buffers.values().map(|it| it.bytes.len() as u64 / 256).sum::<u64>();
                missed.retain(|id| !trace.reached.contains(id));
                let problem = trace.findings.first().map(|first| Error::new(&first.message).at(first.at.span));
                let overrun = trace.findings.iter().any(|finding| finding.fault == Fault::OutOfBounds);
                Trial { inputs, problem, faults: trace.findings.len(), overrun, missed }
            }
            Err(error) => {
                self.steps += STEPS_TO_TRY;
                Trial { inputs, problem: Some(error), faults: 1 << 20, overrun: false, missed }
            }
        }
    }

    fn shortfall(&self, problem: Option<Error>) -> Option<Error> {
        let (kernel, name) = (self.kernel, &self.kernel.name);
        if let Some(Error { message, span, .. }) = problem {
            let error =
                Error::new(format!("found no inputs on which kernel `{name}` is defined, so it was not interpreted"));
            return Some(error.at(span).with_help(format!("the best guess ended in: {message}")));
        }
        let (first, _) = kernel.stmts().find(|(id, _)| self.unreached.contains(id))?;
        let message = format!("found no inputs that reach {} of the accesses in kernel `{name}`", self.unreached.len());
        Some(Error::new(message).at(kernel.stmt_span(first)).with_help("this is the first; the rest were compared"))
    }

    fn first_guess(&mut self) -> Dispatch {
        let mut inputs = Dispatch::of(self.kernel);
        let threads = |each: &GridLoop| each.fixed().unwrap_or(4);
        (inputs.threads, inputs.max_steps) = (self.kernel.grid.threads.each_ref().map(threads), STEPS_TO_TRY);
        for id in self.uniforms() {
            let hints = [("stride.0", 1), ("stride.1", 128), ("stride", 8192), ("extent", 64), ("max", 63), ("min", 0)];
            let number = hints.iter().find(|(word, _)| self.kernel[id].name.contains(word)).map_or(1, |hint| hint.1);
            self.set(&mut inputs, id, number);
        }
        self.fill(&mut inputs, LENGTHS[0], false);
        inputs
    }

    fn vary(&mut self, from: &Trial, set: usize) -> Dispatch {
        let (mut inputs, uniforms) = (from.inputs.clone(), self.uniforms());
        let was_long = inputs.buffers.values().any(|buffer| buffer.shape == [LENGTHS[1]]);
        if from.problem.is_none() || (from.overrun && self.random.u8(..16) == 0) {
            let wild = set % 2 == 1 && self.random.u8(..4) != 0;
            self.fill(&mut inputs, LENGTHS[usize::from(was_long != from.overrun)], wild);
        }
        for _ in 0..=self.random.u8(..4) / 2 {
            if let Some(&id) = self.random.choice(&uniforms) {
                let number = self.random.choice(NUMBERS).unwrap_or(0);
                self.set(&mut inputs, id, number);
            }
        }
        let axis = self.random.usize(..12);
        let grid = &self.kernel.grid;
        let counts = inputs.blocks.iter_mut().chain(&mut inputs.threads).zip(grid.blocks.iter().chain(&grid.threads));
        if let Some((count, GridLoop { extent: Extent::Launch(_), .. })) = counts.into_iter().nth(axis) {
            *count = self.random.u32(1..=if axis < 3 { 2 } else { 8 });
        }
        inputs
    }

    fn uniforms(&self) -> Vec<UniformId> {
        self.kernel.params.iter().filter_map(|&it| if let Param::Uniform(id) = it { Some(id) } else { None }).collect()
    }

    /// Sets an argument to the nearest value to `number` that keeps its promise, or to any modest float.
    fn set(&mut self, inputs: &mut Dispatch, id: UniformId, number: i128) {
        let Uniform { name, host, alignment: Alignment { modulus, remainder }, .. } = &self.kernel[id];
        let (modulus, remainder) = (i128::from(*modulus), i128::from(*remainder));
        let value = match *host {
            ty if ty.is_float() => Const::float(ty, 0.25 + self.random.f64()),
            ty if modulus == 0 => Const::int(ty, remainder),
            ty => Const::int(ty, number + (remainder - number).rem_euclid(modulus)),
        };
        inputs.scalars.insert(name.clone(), value);
    }

    fn fill(&mut self, inputs: &mut Dispatch, length: u32, wild: bool) {
        for (_, memory) in self.kernel.memories().filter(|(_, memory)| memory.space.is_argument()) {
            inputs.buffers.insert(memory.name.clone(), self.contents(memory, length, wild));
        }
    }

    fn contents(&mut self, memory: &Memory, length: u32, wild: bool) -> Buffer {
        let shape = match (memory.size, memory.space) {
            (_, Space::Texture(2)) => vec![256; 2],
            (_, Space::Texture(3)) => vec![64, 64, 8],
            (Size::Fixed(length), _) => vec![length.min(LENGTHS[1])],
            _ => vec![length],
        };
        let period: Vec<Const> = (0..PERIOD).map(|_| self.element(memory.host, wild)).collect();
        Buffer::repeating(&period, shape)
    }

    /// Tame floats are like pixels, and many tame integers are small, because kernels use both as indices.
    fn element(&mut self, ty: Scalar, wild: bool) -> Const {
        let random = &mut self.random;
        match ty {
            _ if wild && ty.is_float() => Const::float(ty, (random.f64() - 0.5) * 2f64.powi(random.i32(-4..12))),
            _ if ty.is_float() => Const::float(ty, random.f64()),
            _ if wild && random.bool() => {
                Const::int(ty, random.choice([0, 1, -1, ty.lowest(), ty.highest()]).unwrap_or(0))
            }
            _ => Const::from_bits(ty, random.u64(..) >> random.choice([0, 56]).unwrap_or(0)),
        }
    }
}
