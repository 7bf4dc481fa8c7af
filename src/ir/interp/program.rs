//! A kernel flattened to instructions with jumps, so that a thread is just a program counter and its registers.

use rustc_hash::FxHashMap;

use crate::eval::specialised::{self, Binary};
use crate::{Kernel, Op, Region, Schedule, Slot, Space, Stmt, StmtId, Type, Value, ValueMap};

pub enum Instruction<'k> {
    Compute(Value, Op, Type, &'k [Value]),
    /// A quicker `Compute`: the function, the register of its result, and those of its operands.
    Binary(Value, Binary, u32, [u32; 2]),
    /// A memory access, a barrier or a wave operation.
    Effect(StmtId, &'k Stmt),
    /// The store that ends an atomic update, whose `Effect` loaded the old value.
    Commit(StmtId, &'k Stmt, Value),
    /// Assigns all at once, since a loop may yield its variables in another order.
    Assign(&'k [Value], &'k [Value]),
    /// Waits for the threads that are earlier in the program, to keep lock step.
    Pause,
    /// The start of a branch or a `for` loop, for whoever watches the run.
    Enter(StmtId),
    /// Zeroes the register that counts the iterations of a loop in which threads meet.
    StartCount(usize),
    Count(usize),
    Increment(Value),
    Jump(usize),
    JumpUnless(Value, usize),
    JumpUnlessLess(Value, Value, usize),
}

pub struct Program<'k> {
    pub code: Vec<Instruction<'k>>,
    /// How many instructions at the start compute the sizes of allocations.
    pub prologue: usize,
    /// The first register of each value. A vector has one for each lane.
    pub register: ValueMap<usize>,
    pub registers: usize,
    /// For each barrier and wave operation, the registers that count the iterations of the loops around it.
    pub iterations_around: FxHashMap<StmtId, Vec<usize>>,
}

impl<'k> Program<'k> {
    pub fn of(kernel: &'k Kernel) -> Program<'k> {
        let mut registers = 0;
        let register = kernel.derive(|value, _| {
            let first = registers;
            registers += usize::from(kernel.ty(value).lanes);
            first
        });
        let in_lock_step = kernel.memories().any(|(_, memory)| memory.space == Space::Lanes);
        let mut flattener = Flattener {
            kernel,
            register,
            schedule: Schedule::of(kernel),
            in_lock_step,
            code: Vec::with_capacity(2 * kernel.values().len()),
            registers,
            open_counts: Vec::new(),
            iterations_around: FxHashMap::default(),
        };
        flattener.values(Slot::Entry);
        let prologue = flattener.code.len();
        flattener.stmts(kernel.body());
        let Flattener { code, register, registers, iterations_around, .. } = flattener;
        Program { code, prologue, register, registers, iterations_around }
    }
}

struct Flattener<'k> {
    kernel: &'k Kernel,
    register: ValueMap<usize>,
    schedule: Schedule,
    in_lock_step: bool,
    code: Vec<Instruction<'k>>,
    registers: usize,
    /// The registers that count the iterations of the loops around this place.
    open_counts: Vec<usize>,
    iterations_around: FxHashMap<StmtId, Vec<usize>>,
}

impl<'k> Flattener<'k> {
    fn values(&mut self, slot: Slot) {
        for &value in self.schedule.at(slot) {
            let Some((op, operands)) = self.kernel.op(value) else { continue };
            let general = Instruction::Compute(value, op, self.kernel.ty(value), operands);
            self.code.push(self.specialised(value, op, operands).unwrap_or(general));
        }
    }

    fn specialised(&self, value: Value, op: Op, operands: &[Value]) -> Option<Instruction<'k>> {
        let &[a, b] = operands else { return None };
        let ty = self.kernel.ty(a);
        if ty.is_vector() || ty != self.kernel.ty(b) {
            return None;
        }
        let register = |value: Value| u32::try_from(self.register[value]).ok();
        let function = specialised::binary(op, ty.scalar)?;
        Some(Instruction::Binary(value, function, register(value)?, [register(a)?, register(b)?]))
    }

    fn stmts(&mut self, region: &'k Region) {
        for &id in &region.stmts {
            self.stmt(id);
        }
    }

    fn region(&mut self, region: &'k Region, end: Slot, into: &'k [Value]) {
        self.stmts(region);
        self.values(end);
        self.assign(into, &region.yields);
    }

    fn assign(&mut self, targets: &'k [Value], sources: &'k [Value]) {
        if !targets.is_empty() {
            self.code.push(Instruction::Assign(targets, sources));
        }
    }

    fn pause(&mut self) {
        if self.in_lock_step {
            self.code.push(Instruction::Pause);
        }
    }

    /// Leaves room for a jump whose target is not known yet.
    fn reserve(&mut self) -> usize {
        self.code.push(Instruction::Jump(0));
        self.code.len() - 1
    }

    /// Gives a loop in which threads meet a register to count its iterations in.
    fn open_count(&mut self, body: &Region) -> Option<usize> {
        self.kernel.walk(body).find(|(_, stmt)| matches!(stmt, Stmt::Barrier(_) | Stmt::Wave { .. }))?;
        let count = self.registers;
        self.registers += 1;
        self.open_counts.push(count);
        self.code.push(Instruction::StartCount(count));
        Some(count)
    }

    fn close_count(&mut self, count: Option<usize>) {
        if let Some(count) = count {
            self.open_counts.pop();
            self.code.push(Instruction::Count(count));
        }
    }

    fn stmt(&mut self, id: StmtId) {
        self.values(Slot::Before(id));
        let stmt = &self.kernel[id];
        if stmt.place().is_some_and(|place| self.kernel[place.memory].space == Space::Lanes) {
            self.pause();
        }
        match stmt {
            Stmt::If { condition, then, otherwise, results } => {
                self.code.push(Instruction::Enter(id));
                let test = self.reserve();
                self.region(then, Slot::End(id, 0), results);
                let skip = self.reserve();
                self.code[test] = Instruction::JumpUnless(*condition, self.code.len());
                self.region(otherwise, Slot::End(id, 1), results);
                self.code[skip] = Instruction::Jump(self.code.len());
            }
            Stmt::For(for_loop) => {
                self.assign(std::slice::from_ref(&for_loop.index), std::slice::from_ref(&for_loop.start));
                self.assign(&for_loop.carried, &for_loop.initial);
                self.code.push(Instruction::Enter(id));
                let count = self.open_count(&for_loop.body);
                let test = self.reserve();
                self.region(&for_loop.body, Slot::End(id, 0), &for_loop.carried);
                self.close_count(count);
                self.pause();
                self.code.extend([Instruction::Increment(for_loop.index), Instruction::Jump(test)]);
                self.code[test] = Instruction::JumpUnlessLess(for_loop.index, for_loop.end, self.code.len());
                self.assign(&for_loop.results, &for_loop.carried);
            }
            Stmt::DoWhile { carried, initial, body, results } => {
                let (next, again) = body.yields.split_at(carried.len());
                self.assign(carried, initial);
                let count = self.open_count(body);
                let top = self.code.len();
                self.stmts(body);
                self.values(Slot::End(id, 0));
                self.close_count(count);
                self.pause();
                // The test comes before the assignment, since the condition may itself be a carried variable.
                let test = self.reserve();
                self.assign(carried, next);
                self.code.push(Instruction::Jump(top));
                self.code[test] = Instruction::JumpUnless(again[0], self.code.len());
                self.assign(results, next);
            }
            Stmt::Update { body, .. } => {
                self.code.push(Instruction::Effect(id, stmt));
                self.values(Slot::End(id, 0));
                self.code.push(Instruction::Commit(id, stmt, body.yields[0]));
            }
            Stmt::Barrier(_) | Stmt::Wave { .. } => {
                self.iterations_around.insert(id, self.open_counts.clone());
                self.code.push(Instruction::Effect(id, stmt));
            }
            _ => self.code.push(Instruction::Effect(id, stmt)),
        }
    }
}
