//! Running a kernel on symbolic inputs: one thread that stands for any, or every thread of one block in lock step.
//!
//! A branch runs both arms, each under its condition. A loop or a barrier needs to know, so where that turns on the
//! inputs, the run stops and asks for a [fork](Stop::Fork).

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sylvite_ir::limits::MAX_THREADS;
use sylvite_ir::{
    Axis, Kernel, Loop, Memory, MemoryId, Node, Op, Place, Region, Scalar, Schedule, Size, Slot, Space, Stmt, StmtId,
    Value, ValueMap,
};
use sylvite_passes::analysis::Facts;

use super::graph::{Graph, Id, Source};
use super::memory::{Log, Write};
use super::vectors::{self, Lanes};

/// The most nodes in a graph, and the most operations and accesses in one run.
const MAX_NODES: usize = 3_000_000;
const MAX_STEPS: usize = 40_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// What other threads store is unknown, and changes at each barrier.
    Thread,
    /// The same for buffers, but shared memory is followed from thread to thread.
    Block,
}

pub enum Stop {
    /// The run depends on this condition.
    Fork(Id),
    /// A loop goes on for longer than the bound.
    PastBound,
    /// Something that the kernel has, which is beyond proof.
    Obstacle(&'static str),
}

/// One lane of a load, a store or an atomic, by one thread.
#[derive(Clone, Copy)]
pub struct Access {
    pub memory: MemoryId,
    pub phase: u32,
    pub thread: usize,
    pub is_atomic: bool,
    pub when: Id,
    pub index: Id,
    /// When it reads something that the thread has not stored, or for a block's shared memory, that no thread has.
    pub exposed: Id,
    pub stored: Option<Id>,
}

/// Which memory, in which phase, as which thread sees it.
pub type View = (String, u32, usize);

/// What a run did.
#[derive(Default)]
pub struct Behaviour {
    pub accesses: Vec<Access>,
    pub logs: BTreeMap<View, Log>,
    /// The length of each allocation.
    pub lengths: FxHashMap<MemoryId, Id>,
    pub barriers: usize,
}

/// For each thread, the condition on which it is here.
type Paths = Vec<Id>;

pub struct Machine<'m> {
    graph: &'m mut Graph,
    kernel: &'m Kernel,
    schedule: &'m Schedule,
    scope: Scope,
    /// The conditions that forks have settled.
    decided: &'m FxHashMap<Id, bool>,
    /// The most iterations of a loop whose count is not a constant.
    bound: u32,
    registers: Vec<ValueMap<Lanes>>,
    /// The paths of the branches and loops around this place, and of this place.
    paths: Vec<Paths>,
    phases: FxHashMap<MemoryId, u32>,
    behaviour: Behaviour,
    steps: usize,
}

impl<'m> Machine<'m> {
    pub fn run(
        graph: &'m mut Graph,
        (kernel, schedule): (&'m Kernel, &'m Schedule),
        scope: Scope,
        decided: &'m FxHashMap<Id, bool>,
        bound: u32,
    ) -> Result<Behaviour, Stop> {
        let mut machine = Machine {
            graph,
            kernel,
            schedule,
            scope,
            decided,
            bound,
            registers: Vec::new(),
            paths: Vec::new(),
            phases: FxHashMap::default(),
            behaviour: Behaviour::default(),
            steps: 0,
        };
        machine.start()?;
        for &id in &kernel.body().stmts {
            machine.stmt(id)?;
        }
        Ok(machine.behaviour)
    }

    fn start(&mut self) -> Result<(), Stop> {
        let (kernel, facts) = (self.kernel, Facts::of(self.kernel));
        let [width, height, depth] = match (self.scope, Axis::ALL.map(|axis| kernel.grid.group_extent(axis))) {
            (Scope::Thread, _) => [1; 3],
            (_, [Some(x), Some(y), Some(z)]) if x.saturating_mul(y).saturating_mul(z) <= MAX_THREADS => [x, y, z],
            _ => return Err(Stop::Obstacle("a block whose size is not fixed, or is too large")),
        };
        for rank in 0..width * height * depth {
            let position = [rank % width, rank / width % height, rank / width / height];
            let registers = kernel.derive(|value, _| self.leaf(value, facts[value], position).into_iter().collect());
            self.registers.push(registers);
        }
        self.paths.push(vec![self.graph.constant(true); self.registers.len()]);
        self.compute(Slot::Entry)?;
        for (id, memory) in kernel.memories().filter(|(_, memory)| !memory.space.is_argument()) {
            let length = match (memory.size, self.registers.first()) {
                (Size::Fixed(length), _) => self.graph.int(Scalar::I32, length.min(i32::MAX.unsigned_abs())),
                (Size::Dynamic(length), Some(registers)) => registers[length][0],
                _ => continue,
            };
            self.behaviour.lengths.insert(id, length);
        }
        Ok(())
    }

    fn leaf(&mut self, value: Value, facts: Facts, position: [u32; 3]) -> Option<Id> {
        let (source, facts) = match self.kernel[value] {
            Node::Const(constant) => return Some(self.graph.constant(constant)),
            Node::ThreadId(axis) if self.scope == Scope::Block => {
                return Some(self.graph.int(Scalar::I32, position[axis as usize]));
            }
            Node::Uniform(id) => {
                let (uniform, any) = (&self.kernel[id], Facts::unknown(self.kernel[id].host));
                let promised = || any.congruent(uniform.alignment.modulus, uniform.alignment.remainder.into());
                (Source::Scalar(uniform.name.clone()), if uniform.host.is_int() { promised() } else { any })
            }
            Node::BlockId(axis) => (Source::Block(axis), facts),
            Node::ThreadId(axis) => (Source::Thread(axis), facts),
            Node::ThreadCount(axis) => (Source::ThreadCount(axis), facts),
            _ => return None,
        };
        let source = self.graph.source(source, facts);
        let input = self.graph.unknown(source, None);
        Some(self.graph.cast(input, self.kernel.ty(value).scalar))
    }

    /// The threads that may be here.
    fn active(&self) -> Vec<usize> {
        (0..self.registers.len()).filter(|&thread| self.graph.as_truth(self.path(thread)) != Some(false)).collect()
    }

    fn path(&self, thread: usize) -> Id {
        self.paths[self.paths.len() - 1][thread]
    }

    /// A condition, as a constant if a fork has settled it.
    fn settled(&mut self, condition: Id) -> Id {
        self.decided.get(&condition).map_or(condition, |&truth| self.graph.constant(truth))
    }

    /// The condition that a thread is here and that `condition` holds.
    fn narrowed(&mut self, thread: usize, condition: Id) -> Id {
        let condition = self.settled(condition);
        let both = self.graph.test(Op::And, self.path(thread), condition);
        self.settled(both)
    }

    fn decide(&self, condition: Id) -> Result<bool, Stop> {
        self.graph.as_truth(condition).ok_or(Stop::Fork(condition))
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps += steps;
        let is_spent = self.steps > MAX_STEPS || self.graph.size() > MAX_NODES;
        if is_spent { Err(Stop::Obstacle("too much work to unroll")) } else { Ok(()) }
    }

    fn compute(&mut self, slot: Slot) -> Result<(), Stop> {
        let threads = self.active();
        for &value in self.schedule.at(slot) {
            for &thread in &threads {
                self.compute_one(thread, value)?;
            }
        }
        self.spend(threads.len() * (1 + self.schedule.at(slot).len()))
    }

    fn compute_one(&mut self, thread: usize, value: Value) -> Result<(), Stop> {
        let Some((op, operands)) = self.kernel.op(value) else { return Ok(()) };
        let registers = &mut self.registers[thread];
        let operands: SmallVec<[&[Id]; 4]> = operands.iter().map(|&operand| &registers[operand][..]).collect();
        let lanes = vectors::apply(self.graph, op, self.kernel.ty(value), &operands);
        drop(operands);
        registers[value] = lanes.ok_or(Stop::Obstacle("a vector that is reinterpreted with other lanes"))?;
        Ok(())
    }

    /// Runs a region with these paths. Its yields are left in the registers of the threads that may run it.
    fn region(&mut self, region: &Region, end: Slot, paths: Paths) -> Result<(), Stop> {
        self.paths.push(paths);
        if !self.active().is_empty() {
            for &id in &region.stmts {
                self.stmt(id)?;
            }
            self.compute(end)?;
        }
        self.paths.pop();
        Ok(())
    }

    fn values(&self, thread: usize, values: &[Value]) -> Vec<Lanes> {
        values.iter().map(|&value| self.registers[thread][value].clone()).collect()
    }

    fn assign(&mut self, thread: usize, targets: &[Value], sources: &[Value]) {
        for (&target, lanes) in targets.iter().zip(self.values(thread, sources)) {
            self.registers[thread][target] = lanes;
        }
    }

    fn nobody(&mut self) -> Paths {
        vec![self.graph.constant(false); self.registers.len()]
    }

    fn stmt(&mut self, id: StmtId) -> Result<(), Stop> {
        self.compute(Slot::Before(id))?;
        match &self.kernel[id] {
            Stmt::If { condition, then, otherwise, results } => self.branch(id, *condition, [then, otherwise], results),
            Stmt::For(for_loop) => self.repeat(id, for_loop),
            Stmt::DoWhile { carried, initial, body, results } => self.do_while(id, [carried, initial, results], body),
            Stmt::Barrier(fence) => self.barrier(id, *fence),
            stmt => {
                let place = stmt.place().ok_or(Stop::Obstacle("a wave operation"))?;
                self.active().into_iter().try_for_each(|thread| self.access(thread, id, place))
            }
        }
    }

    fn branch(&mut self, id: StmtId, condition: Value, arms: [&Region; 2], results: &[Value]) -> Result<(), Stop> {
        let (mut then_paths, mut else_paths) = (self.nobody(), self.nobody());
        for thread in self.active() {
            let test = self.registers[thread][condition][0];
            let fails = self.graph.not(test);
            (then_paths[thread], else_paths[thread]) = (self.narrowed(thread, test), self.narrowed(thread, fails));
        }
        self.region(arms[0], Slot::End(id, 0), then_paths.clone())?;
        let from_then: Vec<_> = (0..self.registers.len()).map(|thread| self.values(thread, &arms[0].yields)).collect();
        self.region(arms[1], Slot::End(id, 1), else_paths.clone())?;
        for thread in self.active() {
            let test = self.registers[thread][condition][0];
            let [skips_then, skips_else] =
                [&then_paths, &else_paths].map(|paths| self.graph.as_truth(paths[thread]) == Some(false));
            let from_else = self.values(thread, &arms[1].yields);
            for ((&result, then), otherwise) in results.iter().zip(&from_then[thread]).zip(from_else) {
                self.registers[thread][result] = match (skips_then, skips_else) {
                    (false, false) => then.iter().zip(otherwise).map(|(&a, b)| self.graph.select(test, a, b)).collect(),
                    (false, true) => then.clone(),
                    (true, false) => otherwise,
                    // The forks have ruled out this place.
                    (true, true) => {
                        let ty = self.kernel.ty(result);
                        Lanes::from_elem(self.graph.int(ty.scalar, 0), ty.lanes.into())
                    }
                };
            }
        }
        Ok(())
    }

    /// Whether a thread goes round a loop again, after this many iterations.
    fn goes_on(&mut self, thread: usize, test: Id, iterations: u32) -> Result<bool, Stop> {
        if let Some(truth) = self.graph.as_truth(test) {
            return Ok(truth);
        }
        let here_and_on = self.narrowed(thread, test);
        match self.decide(here_and_on)? {
            true if iterations >= self.bound => Err(Stop::PastBound),
            truth => Ok(truth),
        }
    }

    fn repeat(&mut self, id: StmtId, for_loop: &Loop) -> Result<(), Stop> {
        let mut running = self.active();
        for &thread in &running {
            self.assign(thread, &for_loop.carried, &for_loop.initial);
        }
        for iteration in 0.. {
            let mut paths = self.nobody();
            for thread in std::mem::take(&mut running) {
                let [start, end] = [for_loop.start, for_loop.end].map(|value| self.registers[thread][value][0]);
                let done = self.graph.int(Scalar::I32, iteration);
                // Once the loop has started, the difference of its bounds is its count, which may well be a constant.
                let test = if iteration == 0 {
                    self.graph.test(Op::Lt, start, end)
                } else {
                    let count = self.graph.op(Op::Sub, Scalar::I32, &[end, start]);
                    let [done, count] = [done, count].map(|number| self.graph.cast(number, Scalar::U32));
                    self.graph.test(Op::Lt, done, count)
                };
                if self.goes_on(thread, test, iteration)? {
                    let index = self.graph.op(Op::Add, Scalar::I32, &[start, done]);
                    self.registers[thread][for_loop.index] = Lanes::from_elem(index, 1);
                    paths[thread] = self.path(thread);
                    running.push(thread);
                }
            }
            if running.is_empty() {
                break;
            }
            self.region(&for_loop.body, Slot::End(id, 0), paths)?;
            for &thread in &running {
                self.assign(thread, &for_loop.carried, &for_loop.body.yields);
            }
        }
        for thread in self.active() {
            self.assign(thread, &for_loop.results, &for_loop.carried);
        }
        Ok(())
    }

    fn do_while(&mut self, id: StmtId, [carried, initial, results]: [&[Value]; 3], body: &Region) -> Result<(), Stop> {
        let mut running = self.active();
        for &thread in &running {
            self.assign(thread, carried, initial);
        }
        for iterations in 1.. {
            if running.is_empty() {
                break;
            }
            let mut paths = self.nobody();
            for &thread in &running {
                paths[thread] = self.path(thread);
            }
            self.region(body, Slot::End(id, 0), paths)?;
            for thread in std::mem::take(&mut running) {
                let again = self.registers[thread][body.yields[carried.len()]][0];
                let goes_on = self.goes_on(thread, again, iterations)?;
                self.assign(thread, if goes_on { carried } else { results }, &body.yields);
                running.extend(goes_on.then_some(thread));
            }
        }
        Ok(())
    }

    fn barrier(&mut self, id: StmtId, fence: sylvite_ir::Fence) -> Result<(), Stop> {
        for thread in 0..self.registers.len() {
            if !self.decide(self.path(thread))? {
                return Err(Stop::Obstacle("a barrier that only some threads reach"));
            }
        }
        self.behaviour.barriers += 1;
        let written = self.kernel.written_memories();
        for (memory_id, memory) in self.kernel.memories() {
            let is_fenced = if memory.space == Space::Shared { fence.shared } else { fence.device };
            if is_fenced
                && memory.space != Space::Private
                && written.contains(&memory_id)
                && separates(self.kernel, id, memory_id)
            {
                *self.phases.entry(memory_id).or_default() += 1;
            }
        }
        Ok(())
    }

    fn access(&mut self, thread: usize, id: StmtId, place: &Place) -> Result<(), Stop> {
        let (stmt, memory) = (&self.kernel[id], &self.kernel[place.memory]);
        let mut loaded = Lanes::new();
        for lane in 0..self.registers[thread][place.index()].len() {
            let of = |machine: &Machine, value: Value| machine.registers[thread][value][lane];
            let predicate = place.predicate.map(|predicate| of(self, predicate));
            let when = predicate.map_or(self.path(thread), |predicate| self.narrowed(thread, predicate));
            let mut access = Access {
                memory: place.memory,
                phase: self.phases.get(&place.memory).copied().unwrap_or(0),
                thread,
                is_atomic: stmt.is_atomic(),
                when,
                index: of(self, place.index()),
                exposed: self.graph.constant(false),
                stored: None,
            };
            let (view, source) = self.view(&access)?;
            let zero = self.graph.int(memory.element, 0);
            let old = if stmt.reads().is_some() { self.read(&mut access, &view, source)? } else { zero };
            let new = match *stmt {
                Stmt::Store { value, .. } | Stmt::Exchange { value, expected: None, .. } => Some(of(self, value)),
                Stmt::Exchange { value, expected: Some(expected), .. } => {
                    let is_expected = self.graph.same(old, of(self, expected));
                    Some(self.graph.select(is_expected, of(self, value), old))
                }
                Stmt::Atomic { op, value, .. } => Some(self.graph.op(op, memory.element, &[old, of(self, value)])),
                Stmt::Update { old: variable, ref body, .. } => {
                    self.registers[thread][variable] = Lanes::from_elem(old, 1);
                    for &value in self.schedule.at(Slot::End(id, 0)) {
                        self.compute_one(thread, value)?;
                    }
                    Some(of(self, body.yields[0]))
                }
                _ => None,
            };
            loaded.push(predicate.map_or(old, |predicate| self.graph.select(predicate, old, zero)));
            if self.graph.as_truth(when) == Some(false) {
                continue;
            }
            if let Some(new) = new {
                let is_a_view = memory.host != memory.element;
                let value = if is_a_view { self.graph.op(Op::SaturatingCast, memory.host, &[new]) } else { new };
                access.stored = Some(value);
                self.behaviour
                    .logs
                    .entry(view)
                    .or_default()
                    .push(self.graph, Write { when, index: access.index, value });
            }
            self.behaviour.accesses.push(access);
        }
        if let &[result] = stmt.results() {
            self.registers[thread][result] = loaded;
        }
        Ok(())
    }

    fn read(&mut self, access: &mut Access, view: &View, source: u32) -> Result<Id, Stop> {
        let (memory, empty) = (&self.kernel[access.memory], Log::default());
        let log = self.behaviour.logs.get(view).unwrap_or(&empty);
        let holds = |condition: Id| self.paths.iter().any(|paths| paths[access.thread] == condition);
        let (element, is_unwritten) = log.read(self.graph, (source, memory.host), access.index, holds);
        access.exposed = self.graph.test(Op::And, access.when, is_unwritten);
        self.spend(if self.graph.as_constant(access.index).is_some() { 1 } else { 1 + 8 * log.writes.len() })?;
        Ok(self.graph.cast(element, memory.element))
    }

    /// The log that an access uses, and the source of what is not in that.
    fn view(&mut self, access: &Access) -> Result<(View, u32), Stop> {
        let memory = &self.kernel[access.memory];
        check_layout(memory)?;
        let is_followed = self.scope == Scope::Block && memory.space == Space::Shared;
        let (phase, thread) = if is_followed { (0, 0) } else { (access.phase, access.thread) };
        let source = |name: String| Source::Memory { name, phase };
        let mut position = self.graph.source(source(memory.name.clone()), Facts::unknown(memory.host));
        // An array that a pass has widened holds the same numbers. One that it has given another type starts afresh.
        if !holds_all_of(memory.host, self.graph.sources[position as usize].ty()) {
            position =
                self.graph.source(source(format!("{} as {}", memory.name, memory.host)), Facts::unknown(memory.host));
        }
        Ok(((memory.name.clone(), phase, thread), position))
    }
}

/// Whether a cast from one type to another keeps every value.
pub fn holds_all_of(wide: Scalar, narrow: Scalar) -> bool {
    let are_integers = !wide.is_float() && !narrow.is_float();
    wide == narrow || (are_integers && wide.lowest() <= narrow.lowest() && narrow.highest() <= wide.highest())
}

fn check_layout(memory: &Memory) -> Result<(), Stop> {
    let widens = memory.host.is_int() && memory.element.is_int() && memory.host.bits() < memory.element.bits();
    match memory.space {
        Space::Texture(_) => Err(Stop::Obstacle("a texture")),
        Space::Lanes => Err(Stop::Obstacle("an array of lanes")),
        _ if memory.counts_elements() && (memory.host == memory.element || widens) => Ok(()),
        _ => Err(Stop::Obstacle("a memory that is accessed as another type")),
    }
}

/// Whether a memory may be accessed both before a barrier and after it.
fn separates(kernel: &Kernel, barrier: StmtId, memory: MemoryId) -> bool {
    let accesses = |stmt: &Stmt| stmt.place().is_some_and(|place| place.memory == memory);
    let mut loops = kernel.stmts().filter(|(_, stmt)| stmt.repeats()).flat_map(|(_, stmt)| stmt.regions());
    let repeats = loops.any(|body| {
        kernel.walk(body).any(|(id, _)| id == barrier) && kernel.walk(body).any(|(_, stmt)| accesses(stmt))
    });
    let comes_before = kernel.stmts().take_while(|(id, _)| *id != barrier).any(|(_, stmt)| accesses(stmt));
    let comes_after = kernel.stmts().skip_while(|(id, _)| *id != barrier).any(|(_, stmt)| accesses(stmt));
    repeats || (comes_before && comes_after)
}
