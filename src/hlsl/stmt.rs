//! Statements and control flow.

use rustc_hash::FxHashSet;
use sylvite_ir::{Fence, Loop, Region, Slot, Stmt, StmtId, Value, WaveOp};

use super::literal::type_name;
use super::{LOOP_MACRO, Origin, Printer};

/// FXC wants leave to end a loop on something that was loaded.
const MAY_DEPEND_ON_MEMORY: &str = "[allow_uav_condition]";

impl Printer<'_> {
    pub(super) fn stmts(&mut self, region: &Region) {
        for &id in &region.stmts {
            let outer_origin = std::mem::replace(&mut self.origin, Origin::Stmt(id));
            self.compute(Slot::Before(id));
            self.stmt(id);
            self.origin = outer_origin;
        }
    }

    fn stmt(&mut self, id: StmtId) {
        match &self.kernel[id] {
            Stmt::Load { result, place, .. } => self.load(*result, place),
            Stmt::Store { place, value } => self.store(place, *value),
            Stmt::Atomic { place, op, value } => self.atomic(place, *op, *value),
            Stmt::Exchange { result, place, expected, value } => self.exchange(*result, place, *expected, *value),
            Stmt::Barrier(fence) => self.barrier(*fence),
            Stmt::Wave { result, op, operands } => self.wave(*result, *op, operands),
            Stmt::If { condition, then, otherwise, results } => self.branch(id, *condition, [then, otherwise], results),
            Stmt::For(for_loop) => self.for_loop(id, for_loop),
            Stmt::DoWhile { carried, initial, body, results } => self.do_while(id, carried, initial, body, results),
            other => unreachable!("a kernel with {other:?} is not printed"),
        }
    }

    /// HLSL has no barrier that fences nothing.
    fn barrier(&mut self, fence: Fence) {
        let memories = match (fence.device, fence.shared) {
            (true, true) => "All",
            (true, false) => "Device",
            (false, _) => "Group",
        };
        self.line(format_args!("{memories}MemoryBarrierWithGroupSync();"));
    }

    fn wave(&mut self, result: Value, op: WaveOp, operands: &[Value]) {
        let call = match (op, operands) {
            (WaveOp::Lane, _) => "WaveGetLaneIndex()".to_owned(),
            (WaveOp::Rank, _) => "WavePrefixCountBits(true)".to_owned(),
            (WaveOp::Read, &[value, lane]) => format!("WaveReadLaneAt({}, {})", self.value(value), self.value(lane)),
            _ => unreachable!("a kernel with {op:?} is not printed"),
        };
        self.define(result, call);
    }

    fn branch(&mut self, id: StmtId, condition: Value, [then, otherwise]: [&Region; 2], results: &[Value]) {
        for &result in results {
            self.declare(result);
        }
        self.open(format_args!("if ({})", self.value(condition)));
        self.region(then, Slot::End(id, 0), results);
        if *otherwise != Region::default() {
            self.depth -= 1;
            self.open("} else");
            self.region(otherwise, Slot::End(id, 1), results);
        }
        self.close("");
    }

    fn for_loop(&mut self, id: StmtId, for_loop: &Loop) {
        // The loop's results are the variables that carried them.
        for (position, &var) in for_loop.carried.iter().enumerate() {
            self.define(var, self.value(for_loop.initial[position]));
            self.variables[for_loop.results[position]] = self.variables[var].clone();
        }
        if self.kernel.constant(for_loop.start).is_some() && self.kernel.constant(for_loop.end).is_some() {
            self.line(LOOP_MACRO);
        } else {
            self.line(format_args!("{LOOP_MACRO} {MAY_DEPEND_ON_MEMORY}"));
        }
        let declaration = self.new_variable(for_loop.index);
        let (index, start, end) = (self.value(for_loop.index), self.value(for_loop.start), self.atom(for_loop.end));
        self.open(format_args!("for ({declaration} = {start}; {index} < {end}; {index}++)"));
        self.region(&for_loop.body, Slot::End(id, 0), &for_loop.carried);
        self.close("");
    }

    /// The results hold the next values, and each iteration starts by copying them. The test at the end can then read
    /// both the old values and the new, though nothing that the body declares is in scope there.
    fn do_while(&mut self, id: StmtId, carried: &[Value], initial: &[Value], body: &Region, results: &[Value]) {
        let (next, condition) = (&body.yields[..carried.len()], body.yields[carried.len()]);
        for position in 0..carried.len() {
            self.declare(carried[position]);
            self.define(results[position], self.value(initial[position]));
        }
        let mut saved_condition = None;
        if !self.reads_only_outer_variables(condition, next) {
            let again = saved_condition.insert(self.names.local("again"));
            self.line(format_args!("bool {again};"));
        }

        self.open(format_args!("{MAY_DEPEND_ON_MEMORY} do"));
        self.assign(carried, results);
        self.region(body, Slot::End(id, 0), results);
        let test = match saved_condition {
            Some(again) => {
                self.line(format_args!("{again} = {};", self.value(condition)));
                again
            }
            None => self.value_with_stand_ins(condition, next, results),
        };
        self.close(&format!(" while ({test});"));
    }

    /// Whether the text of a value reads nothing but constants, the variables so far, and `others`.
    fn reads_only_outer_variables(&self, value: Value, others: &[Value]) -> bool {
        if self.inlined[value] {
            let mut operands = self.kernel[value].operands().iter();
            return operands.all(|&operand| self.reads_only_outer_variables(operand, others));
        }
        self.variables[value].is_some() || self.kernel.constant(value).is_some() || others.contains(&value)
    }

    /// The text of a value, with the variable of each stand-in in place of the original at its position.
    fn value_with_stand_ins(&mut self, value: Value, originals: &[Value], stand_ins: &[Value]) -> String {
        let own_variables: Vec<_> = originals.iter().map(|&original| self.variables[original].clone()).collect();
        for (&original, &stand_in) in originals.iter().zip(stand_ins) {
            self.variables[original] = self.variables[stand_in].clone();
        }
        let text = self.value(value);
        for (&original, variable) in originals.iter().zip(own_variables) {
            self.variables[original] = variable;
        }
        text
    }

    /// A region's statements, then the assignment of what it yields to `targets`.
    fn region(&mut self, region: &Region, end: Slot, targets: &[Value]) {
        self.stmts(region);
        self.compute(end);
        self.assign(targets, &region.yields);
    }

    /// A loop's variables change all at once, so a new value that reads one which is assigned before it is saved first.
    fn assign(&mut self, targets: &[Value], values: &[Value]) {
        let mut assigned_earlier = FxHashSet::default();
        let mut sources = Vec::new();
        for (&target, &value) in targets.iter().zip(values) {
            let mut source = self.value(value);
            if self.text_reads_any(value, &assigned_earlier) {
                let saved = self.names.local("next");
                let ty = type_name(self.kernel.ty(target).scalar);
                self.line_from(target, format!("{ty} {saved} = {source};"));
                source = saved;
            }
            sources.push(source);
            assigned_earlier.insert(target);
        }
        for (&target, source) in targets.iter().zip(sources) {
            self.line_from(target, format!("{} = {source};", self.value(target)));
        }
    }

    fn text_reads_any(&self, value: Value, variables: &FxHashSet<Value>) -> bool {
        if !self.inlined[value] {
            return variables.contains(&value);
        }
        self.kernel[value].operands().iter().any(|&operand| self.text_reads_any(operand, variables))
    }
}
