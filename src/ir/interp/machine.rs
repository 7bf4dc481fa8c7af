//! Running a flattened kernel, block by block and thread by thread.

use std::collections::BTreeMap;
use std::ops::Range;

use la_arena::ArenaMap;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::checker::{Access, Checker, Effect};
use super::grid::{self, points};
use super::margins::Margins;
use super::program::{Instruction, Program};
use super::waves::Waves;
use super::{Buffer, Dispatch, storage};
use crate::limits::MAX_BLOCK_BYTES;
use crate::{
    Const, Error, Kernel, Memory, MemoryId, Node, Op, Param, Place, Result, Scalar, Size, Space, Stmt, StmtId, Type,
    Value, WaveOp, eval,
};

/// Returns how many steps it took. Each byte of an allocation starts as `undefined_byte`.
pub fn execute<'k>(
    kernel: &'k Kernel,
    dispatch: &mut Dispatch,
    undefined_byte: u8,
    checker: Option<&mut Checker<'k>>,
) -> Result<u64> {
    check_arguments(kernel, dispatch)?;
    let program = Program::of(kernel);
    let take = |name: &str| dispatch.buffers.get_mut(name).map(std::mem::take).unwrap_or_default();
    let memories = kernel.memories().map(|(_, memory)| memory.name.as_str()).map(take).collect();
    let mut machine = Machine::new(kernel, &program, memories, dispatch, checker);
    let outcome = machine.dispatch(dispatch, undefined_byte).map(|()| dispatch.max_steps - machine.steps_left);
    for ((_, memory), contents) in kernel.memories().zip(machine.memories) {
        if memory.space.is_argument() {
            dispatch.buffers.insert(memory.name.clone(), contents);
        }
    }
    outcome
}

pub fn measure(kernel: &Kernel, dispatch: &Dispatch) -> Result<BTreeMap<MemoryId, u32>> {
    check_arguments(kernel, dispatch)?;
    let (program, memories) = (&Program::of(kernel), kernel.memories().map(|_| Buffer::default()).collect());
    let state = Machine::new(kernel, program, memories, dispatch, None).prepare(dispatch)?;
    Ok(kernel.memories().map(|(id, memory)| (id, state.length_of(memory, program))).collect())
}

fn check_arguments(kernel: &Kernel, dispatch: &Dispatch) -> Result<()> {
    for &param in &kernel.params {
        let name = kernel.param_name(param);
        match param {
            Param::Memory(id) if !dispatch.buffers.contains_key(name) => {
                return Err(Error::new(format!("no buffer was given for `{name}`")).at(kernel[id].span));
            }
            Param::Uniform(id) if dispatch.scalars.get(name).map(|value| value.ty()) != Some(kernel[id].host) => {
                return Err(Error::new(format!("no {} was given for `{name}`", kernel[id].host)).at(kernel[id].span));
            }
            _ => {}
        }
    }
    let loops = kernel.grid.blocks.iter().zip(dispatch.blocks).chain(kernel.grid.threads.iter().zip(dispatch.threads));
    for (grid_loop, count) in loops {
        if grid_loop.fixed().is_some_and(|fixed| fixed != count) {
            let message = format!("`{}` has a fixed extent, which is not {count}", grid_loop.name);
            return Err(Error::new(message).at(grid_loop.span));
        }
    }
    Ok(())
}

#[derive(Clone)]
struct State {
    /// The position in the block, which picks this thread's slice of each private allocation.
    rank: usize,
    block_size: usize,
    /// How many threads a row has, which share a slice of each `lanes` allocation.
    row_size: usize,
    counter: usize,
    registers: Vec<Const>,
}

/// Why a thread has stopped running.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Finished,
    /// It keeps lock step.
    Paused,
    /// At a barrier or a wave operation, for the whole block.
    Waiting(StmtId),
}

impl State {
    /// Which copy of a memory this thread uses, and how many the block has.
    fn copy_of(&self, memory: &Memory) -> (usize, usize) {
        match memory.space {
            Space::Private => (self.rank, self.block_size),
            Space::Lanes => (self.rank / self.row_size, self.block_size / self.row_size),
            _ => (0, 1),
        }
    }

    fn length_of(&self, memory: &Memory, program: &Program) -> u32 {
        match memory.size {
            Size::Dynamic(size) => self.registers[program.register[size]].as_int().max(0) as u32,
            Size::Fixed(length) => length,
            Size::Unknown => 0,
        }
    }
}

/// An element of memory, as one thread accesses it at one statement.
struct Element {
    stmt: StmtId,
    rank: usize,
    memory: MemoryId,
    /// The memory that has the bytes: `memory`, unless that is an alias.
    home: MemoryId,
    bytes: Range<usize>,
    stored: Scalar,
    accessed: Scalar,
}

/// The position of a memory among the kernel's.
fn position(memory: MemoryId) -> usize {
    memory.into_raw().into_u32() as usize
}

struct Machine<'a, 'k> {
    kernel: &'a Kernel,
    program: &'a Program<'a>,
    memories: Vec<Buffer>,
    /// The memory whose bytes each memory has: itself, unless it is an alias.
    homes: ArenaMap<MemoryId, MemoryId>,
    written: FxHashSet<MemoryId>,
    checker: Option<&'a mut Checker<'k>>,
    steps_left: u64,
}

impl<'a, 'k> Machine<'a, 'k> {
    fn new(
        kernel: &'a Kernel,
        program: &'a Program<'a>,
        memories: Vec<Buffer>,
        dispatch: &Dispatch,
        checker: Option<&'a mut Checker<'k>>,
    ) -> Machine<'a, 'k> {
        let mut homes = ArenaMap::new();
        for (id, memory) in kernel.memories() {
            let home_name = dispatch.aliases.get(&memory.name);
            let home = home_name.and_then(|name| kernel.memories().find(|(_, other)| other.name == *name));
            homes.insert(id, home.map_or(id, |(home_id, _)| home_id));
        }
        let written = kernel.stmts().filter_map(|(_, stmt)| stmt.writes()).map(|id| homes[id]).collect();
        Machine { kernel, program, memories, homes, written, checker, steps_left: dispatch.max_steps }
    }

    fn dispatch(&mut self, dispatch: &Dispatch, undefined_byte: u8) -> Result<()> {
        let (kernel, program) = (self.kernel, self.program);
        let first = self.prepare(dispatch)?;
        if first.block_size == 0 {
            return Ok(());
        }
        let ids: Vec<Value> =
            kernel.values().filter(|&v| matches!(kernel[v], Node::BlockId(_) | Node::ThreadId(_))).collect();
        let group = kernel.grid.group_for(dispatch.threads);
        let mut threads = vec![first; points(group).count()];
        let waves = Waves::new(group, dispatch.wave_size, dispatch.wave_order)?;
        for block in grid::blocks_to_run(dispatch) {
            for ((_, memory), contents) in kernel.memories().zip(&mut self.memories) {
                if !memory.space.is_argument() {
                    contents.bytes.fill(undefined_byte);
                    self.steps_left = self.steps_left.saturating_sub(contents.bytes.len() as u64 / 64);
                }
            }
            for ((rank, state), thread) in threads.iter_mut().enumerate().zip(points(group)) {
                (state.rank, state.counter) = (rank, program.prologue);
                for &id in &ids {
                    let position = match kernel[id] {
                        Node::BlockId(axis) => block[axis as usize],
                        Node::ThreadId(axis) => thread[axis as usize],
                        _ => continue,
                    };
                    state.registers[program.register[id]] = Const::int(Scalar::I32, position.into());
                }
            }
            if let Some(checker) = &mut self.checker {
                checker.start_block(block);
            }
            self.block(&mut threads, &waves)?;
        }
        Ok(())
    }

    /// Makes the allocations, and the state that every thread starts in.
    fn prepare(&mut self, dispatch: &Dispatch) -> Result<State> {
        let (kernel, program) = (self.kernel, self.program);
        let group = kernel.grid.group_for(dispatch.threads);
        let block_size = group.iter().fold(1u64, |size, &count| size.saturating_mul(count.into()));
        let mut room = MAX_BLOCK_BYTES;
        let mut reserve = |bytes: u64, copies: u64| {
            let too_large =
                || Error::new(format!("a block needs more than {} MiB to interpret", MAX_BLOCK_BYTES >> 20));
            room = room.checked_sub(bytes.saturating_mul(copies)).ok_or_else(too_large)?;
            Ok::<_, Error>((bytes * copies) as usize)
        };
        reserve((program.registers * size_of::<Const>() + size_of::<State>()) as u64, block_size.max(1))?;

        let mut registers = vec![Const::from(false); program.registers];
        for value in kernel.values() {
            registers[program.register[value]] = match kernel[value] {
                Node::Const(constant) => constant,
                Node::Uniform(id) => eval::apply(Op::Cast, kernel[id].ty, &[dispatch.scalars[&kernel[id].name]]),
                Node::ThreadCount(axis) => Const::int(Scalar::I32, dispatch.threads[axis as usize].into()),
                _ => continue,
            };
        }
        let (block_size, row_size) = (block_size as usize, dispatch.threads[0].max(1) as usize);
        let mut state = State { rank: 0, block_size, row_size, counter: 0, registers };
        self.resume(&mut state, program.prologue)?;

        for ((_, memory), contents) in kernel.memories().zip(&mut self.memories) {
            if memory.space.is_argument() {
                continue;
            }
            let length = u64::from(state.length_of(memory, program));
            let copies = state.copy_of(memory).1 as u64;
            contents.bytes = vec![0; reserve(length * u64::from(memory.element.bytes()), copies)?];
        }
        Ok(state)
    }

    fn block(&mut self, threads: &mut [State], waves: &Waves) -> Result<()> {
        loop {
            let waiting_at = self.run_until_all_wait(threads)?;
            let Some(first_rank) = waiting_at.iter().position(Option::is_some) else { return Ok(()) };
            let meeting = waiting_at[first_rank].expect("this thread waits");
            if let Some(checker) = &mut self.checker {
                let iterations = &self.program.iterations_around[&meeting];
                let is_astray = |&rank: &usize| {
                    let (ours, theirs) = (&threads[first_rank].registers, &threads[rank].registers);
                    waiting_at[rank] != Some(meeting) || iterations.iter().any(|&count| ours[count] != theirs[count])
                };
                if let Some(astray) = (0..threads.len()).find(is_astray) {
                    checker.divergence(meeting, first_rank, astray, waiting_at[astray]);
                }
                if let Stmt::Barrier(fence) = self.kernel[meeting] {
                    checker.barrier(fence);
                }
            }
            for (rank, &stmt) in waiting_at.iter().enumerate() {
                if let Some(id) = stmt {
                    self.wave_operation(id, rank, threads, waves);
                }
            }
        }
    }

    /// Gives the statement at which each thread waits, or `None` if it has finished.
    fn run_until_all_wait(&mut self, threads: &mut [State]) -> Result<Vec<Option<StmtId>>> {
        let end = self.program.code.len();
        let mut stops = Vec::with_capacity(threads.len());
        for state in threads.iter_mut() {
            stops.push(self.resume(state, end)?);
        }
        loop {
            let paused = threads.iter().zip(&stops).filter(|(_, stop)| **stop == Stop::Paused);
            let Some(earliest) = paused.map(|(state, _)| state.counter).min() else { break };
            if let Some(checker) = &mut self.checker {
                checker.lock_step();
            }
            for (state, stop) in threads.iter_mut().zip(&mut stops) {
                if *stop == Stop::Paused && state.counter == earliest {
                    *stop = self.resume(state, end)?;
                }
            }
        }
        let waiting_at = |stop: Stop| if let Stop::Waiting(stmt) = stop { Some(stmt) } else { None };
        Ok(stops.into_iter().map(waiting_at).collect())
    }

    /// Gives one thread its result, if the statement at which it waits is a wave operation.
    fn wave_operation(&mut self, id: StmtId, rank: usize, threads: &mut [State], waves: &Waves) {
        let Stmt::Wave { result, op, ref operands } = self.kernel[id] else { return };
        let register = &self.program.register;
        let outcome = match op {
            WaveOp::Lane => Const::int(Scalar::I32, waves.lane_of(rank) as i128),
            WaveOp::Rank => Const::int(Scalar::I32, waves.threads_below(rank) as i128),
            WaveOp::Read => {
                let lane = threads[rank].registers[register[operands[1]]].as_int();
                let source = usize::try_from(lane).ok().and_then(|lane| waves.thread_in_lane(rank, lane));
                if let (None, Some(checker)) = (source, &mut self.checker) {
                    checker.empty_lane(id, lane, rank);
                }
                match source {
                    Some(source) => threads[source].registers[register[operands[0]]],
                    None => Const::from_bits(self.kernel.ty(result).scalar, 0),
                }
            }
        };
        threads[rank].registers[register[result]] = outcome;
    }

    /// Runs a thread up to instruction `end`, or until it must wait for others.
    fn resume(&mut self, state: &mut State, end: usize) -> Result<Stop> {
        let program = self.program;
        let first = |state: &State, value: Value| state.registers[program.register[value]];
        let wants_margins = self.margins().is_some();
        loop {
            self.steps_left = self.steps_left.checked_sub(1).ok_or_else(|| {
                Error::new(format!("kernel `{}` ran past the interpreter's limit on steps", self.kernel.name))
            })?;
            if state.counter >= end {
                return Ok(Stop::Finished);
            }
            state.counter += 1;
            match program.code[state.counter - 1] {
                Instruction::Compute(value, op, ty, operands) => {
                    self.compute(state, value, op, ty, operands);
                    if wants_margins {
                        self.note_operation(state, value);
                    }
                }
                Instruction::Binary(value, function, target, [a, b]) => {
                    let registers = &mut state.registers;
                    registers[target as usize] = function(registers[a as usize].bits(), registers[b as usize].bits());
                    if wants_margins {
                        self.note_operation(state, value);
                    }
                }
                Instruction::Enter(id) if wants_margins => self.note_entry(state, id),
                Instruction::Enter(_) => {}
                Instruction::StartCount(count) => state.registers[count] = Const::from_bits(Scalar::U64, 0),
                Instruction::Count(count) => {
                    state.registers[count] = Const::from_bits(Scalar::U64, state.registers[count].bits() + 1);
                }
                Instruction::Effect(id, Stmt::Barrier(_) | Stmt::Wave { .. }) => return Ok(Stop::Waiting(id)),
                Instruction::Pause => return Ok(Stop::Paused),
                Instruction::Effect(id, stmt) => self.access(state, id, stmt),
                Instruction::Commit(id, stmt, new) => self.commit(state, id, stmt, new),
                Instruction::Assign(targets, sources) => self.assign(state, targets, sources),
                Instruction::Increment(index) => {
                    state.registers[program.register[index]] =
                        Const::int(Scalar::I32, first(state, index).as_int() + 1);
                }
                Instruction::JumpUnless(condition, _) if first(state, condition).bits() != 0 => {}
                Instruction::JumpUnlessLess(a, b, _) if first(state, a).as_int() < first(state, b).as_int() => {}
                Instruction::Jump(to) | Instruction::JumpUnless(_, to) | Instruction::JumpUnlessLess(_, _, to) => {
                    state.counter = to;
                }
            }
        }
    }

    fn margins(&mut self) -> Option<&mut Margins> {
        self.checker.as_mut()?.margins.as_mut()
    }

    fn note_operation(&mut self, state: &State, value: Value) {
        let Some((op, operands)) = self.kernel.op(value).filter(|&(op, _)| Margins::has_any(op)) else { return };
        let lanes_of = |value: Value| &state.registers[self.lanes(value)];
        let (first, last, result) = (lanes_of(operands[0]), lanes_of(operands[operands.len() - 1]), lanes_of(value));
        let Some(margins) = self.margins() else { return };
        for ((&first, &last), &result) in first.iter().zip(last).zip(result) {
            margins.values[value].add(Margins::of(op, first, last, result));
        }
    }

    fn note_entry(&mut self, state: &State, id: StmtId) {
        let number = |value: Value| state.registers[self.program.register[value]].as_float();
        let margin = match &self.kernel[id] {
            Stmt::If { condition, .. } => number(*condition),
            Stmt::For(for_loop) => number(for_loop.end) - number(for_loop.start),
            _ => return,
        };
        if let Some(margins) = self.margins() {
            margins.stmts.entry(id).or_default().add(margin);
        }
    }

    /// Reads every source before it writes any target.
    fn assign(&self, state: &mut State, targets: &[Value], sources: &[Value]) {
        if let (&[target], &[source]) = (targets, sources)
            && !self.kernel.ty(source).is_vector()
        {
            state.registers[self.program.register[target]] = state.registers[self.program.register[source]];
            return;
        }
        let mut lanes = SmallVec::<[Const; 16]>::new();
        for &source in sources {
            lanes.extend_from_slice(&state.registers[self.lanes(source)]);
        }
        let target_registers = targets.iter().flat_map(|&target| self.lanes(target));
        for (register, lane) in target_registers.zip(lanes) {
            state.registers[register] = lane;
        }
    }

    fn lanes(&self, value: Value) -> Range<usize> {
        let first = self.program.register[value];
        first..first + usize::from(self.kernel.ty(value).lanes)
    }

    fn compute(&self, state: &mut State, value: Value, op: Op, ty: Type, operands: &[Value]) {
        let (register, registers) = (&self.program.register, &mut state.registers);
        let scalar = !ty.is_vector() && op.is_lanewise() && op != Op::Reinterpret;
        match *operands {
            [a] if scalar => registers[register[value]] = eval::apply(op, ty.scalar, &[registers[register[a]]]),
            [a, b] if scalar => {
                registers[register[value]] = eval::apply(op, ty.scalar, &[a, b].map(|v| registers[register[v]]));
            }
            [a, b, c] if scalar => {
                registers[register[value]] = eval::apply(op, ty.scalar, &[a, b, c].map(|v| registers[register[v]]));
            }
            _ => {
                let operands: SmallVec<[&[Const]; 4]> = operands.iter().map(|&v| &registers[self.lanes(v)]).collect();
                let lanes = eval::vector::apply(op, ty, &operands);
                drop(operands);
                registers[self.lanes(value)].copy_from_slice(&lanes);
            }
        }
    }

    /// Performs a memory access, or the read that starts an update.
    fn access(&mut self, state: &mut State, id: StmtId, stmt: &Stmt) {
        let (Some(place), Some(accessed)) = (stmt.place(), stmt.accessed()) else { return };
        let ty = self.kernel.ty(accessed);
        for lane in 0..usize::from(ty.lanes) {
            let register = |value: Value| self.program.register[value] + lane;
            let result = stmt.results().first().copied().unwrap_or(accessed);
            let (result, operand) = (register(result), state.registers[register(accessed)]);
            let expected = match *stmt {
                Stmt::Exchange { expected: Some(expected), .. } => Some(state.registers[register(expected)]),
                _ => None,
            };
            let Some(element) = self.element(state, id, place, lane, ty.scalar) else {
                if !matches!(stmt, Stmt::Store { .. } | Stmt::Atomic { .. }) {
                    state.registers[result] = Const::from_bits(ty.scalar, 0);
                }
                continue;
            };
            let before = self.read(&element);
            match *stmt {
                Stmt::Load { atomic: false, .. } => {
                    state.registers[result] = before;
                    self.watch(&element, Effect::Read);
                }
                Stmt::Load { atomic: true, .. } | Stmt::Update { .. } => {
                    state.registers[result] = before;
                    self.watch(&element, Effect::AtomicRead);
                }
                Stmt::Store { .. } => {
                    self.write(&element, operand);
                    self.watch(&element, Effect::Write(storage::encode(operand, element.stored)));
                }
                Stmt::Atomic { op, .. } => {
                    self.write(&element, eval::apply(op, ty.scalar, &[before, operand]));
                    self.watch(&element, Effect::Modify(op, operand));
                }
                Stmt::Exchange { .. } => {
                    state.registers[result] = before;
                    if expected.is_none_or(|expected| expected.bits() == before.bits()) {
                        self.write(&element, operand);
                    }
                    // In another order of the threads the comparison might have held, so it counts as a write.
                    self.watch(&element, Effect::AtomicRead);
                    self.watch(&element, Effect::Replace);
                }
                Stmt::Barrier(_) | Stmt::Wave { .. } | Stmt::If { .. } | Stmt::For(_) | Stmt::DoWhile { .. } => {}
            }
        }
    }

    /// Performs the write that ends an update.
    fn commit(&mut self, state: &State, id: StmtId, stmt: &Stmt, new: Value) {
        let Some(place) = stmt.place() else { return };
        let new = state.registers[self.program.register[new]];
        if let Some(element) = self.element(state, id, place, 0, new.ty()) {
            self.write(&element, new);
            self.watch(&element, Effect::Replace);
        }
    }

    /// The element that one lane of an access of type `ty` touches, if any.
    fn element(&mut self, state: &State, id: StmtId, place: &Place, lane: usize, ty: Scalar) -> Option<Element> {
        let stored = storage::stored_type(&self.kernel[place.memory], ty);
        let bytes = self.locate(state, id, place, lane, stored)?;
        let (memory, home) = (place.memory, self.homes[place.memory]);
        Some(Element { stmt: id, rank: state.rank, memory, home, bytes, stored, accessed: ty })
    }

    fn read(&self, element: &Element) -> Const {
        let contents = &self.memories[position(element.home)].bytes[element.bytes.clone()];
        storage::read(contents, element.stored, element.accessed)
    }

    fn write(&mut self, element: &Element, value: Const) {
        let contents = &mut self.memories[position(element.home)].bytes[element.bytes.clone()];
        let encoded = storage::encode(value, element.stored).to_le_bytes();
        contents.copy_from_slice(&encoded[..contents.len()]);
    }

    /// Tells the checker, if there is one, what was done to an element.
    fn watch(&mut self, element: &Element, effect: Effect) {
        let Some(checker) = &mut self.checker else { return };
        let memory = &self.kernel[element.memory];
        // An argument that nothing writes is defined throughout and cannot race.
        if memory.space.is_argument() && !self.written.contains(&element.home) {
            return;
        }
        let Element { stmt, rank, memory, home, .. } = *element;
        checker.access(&Access { stmt, memory, home, bytes: element.bytes.clone(), effect, rank });
    }

    /// The bytes that one lane of an access touches, if any.
    fn locate(&mut self, state: &State, id: StmtId, place: &Place, lane: usize, ty: Scalar) -> Option<Range<usize>> {
        let of = |value: Value| state.registers[self.program.register[value] + lane];
        if place.predicate.is_some_and(|predicate| of(predicate).bits() == 0) {
            return None;
        }
        let mut coordinates = SmallVec::<[i32; 4]>::new();
        for &coordinate in &place.coordinates {
            coordinates.push(of(coordinate).bits() as i32);
        }
        let (memory, contents) = (&self.kernel[place.memory], &self.memories[position(self.homes[place.memory])]);
        let (copy, copies) = state.copy_of(memory);
        let length = if copies == 1 { contents.bytes.len() } else { contents.bytes.len() / copies };
        let bytes = storage::locate(memory, length, &contents.shape, &coordinates, ty);
        if let Some(checker) = &mut self.checker {
            checker.reach(id, coordinates[0]);
        }
        if let (None, Some(checker)) = (&bytes, &mut self.checker) {
            checker.out_of_bounds(id, memory, &coordinates, state.rank);
        }
        bytes.map(|bytes| copy * length + bytes.start..copy * length + bytes.end)
    }
}
