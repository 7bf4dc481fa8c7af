//! Control flow.

use sylvite_ir::{Fence, Loop, Region, Slot, Stmt, StmtId, Value};

use super::Printer;
use super::literal::type_name;

impl Printer<'_> {
    pub(super) fn stmt(&mut self, id: StmtId) {
        let around = std::mem::replace(&mut self.origin, self.kernel.stmt_span(id));
        self.compute(Slot::Before(id));
        match &self.kernel[id] {
            Stmt::Barrier(Fence { device, shared }) => {
                let scope = if !device {
                    "Group"
                } else if *shared {
                    "All"
                } else {
                    "Device"
                };
                self.line(format_args!("{scope}MemoryBarrierWithGroupSync();"));
            }
            Stmt::If { condition, then, otherwise, results } => {
                for &result in results {
                    let declaration = self.declaration(result);
                    self.line(format_args!("{declaration};"));
                }
                self.open(format_args!("if ({})", self.value(*condition)));
                self.region(then, Slot::End(id, 0), results);
                if *otherwise != Region::default() {
                    self.depth -= 1;
                    self.open("} else");
                    self.region(otherwise, Slot::End(id, 1), results);
                }
                self.close("");
            }
            Stmt::For(each) => self.repeat(id, each),
            Stmt::DoWhile { carried, initial, body, results } => {
                for ((&var, &first), &result) in carried.iter().zip(initial).zip(results) {
                    self.define(var, self.value(first));
                    self.variables[result] = self.variables[var].clone();
                }
                let again = self.names.local("again");
                self.line(format_args!("bool {again};"));
                self.open("[allow_uav_condition] do");
                for &inner in &body.stmts {
                    self.stmt(inner);
                }
                self.compute(Slot::End(id, 0));
                self.line(format_args!("{again} = {};", self.value(body.yields[carried.len()])));
                self.assign(carried, &body.yields);
                self.close(&format!(" while ({again});"));
            }
            access => self.access(id, access),
        }
        self.origin = around;
    }

    fn repeat(&mut self, id: StmtId, each: &Loop) {
        for ((&var, &initial), &result) in each.carried.iter().zip(&each.initial).zip(&each.results) {
            self.define(var, self.value(initial));
            self.variables[result] = self.variables[var].clone();
        }
        // FXC wants leave to end a loop on something that was loaded.
        let constant = [each.start, each.end].iter().all(|&bound| self.kernel.constant(bound).is_some());
        self.line(self.helper("loop") + if constant { "" } else { " [allow_uav_condition]" });
        let declaration = self.declaration(each.index);
        let (index, start, end) = (self.value(each.index), self.value(each.start), self.atom(each.end));
        self.open(format_args!("for ({declaration} = {start}; {index} < {end}; {index}++)"));
        self.region(&each.body, Slot::End(id, 0), &each.carried);
        self.close("");
    }

    /// A region's statements, then the assignment of what it yields to `targets`.
    fn region(&mut self, region: &Region, end: Slot, targets: &[Value]) {
        region.stmts.iter().for_each(|&id| self.stmt(id));
        self.compute(end);
        self.assign(targets, &region.yields);
    }

    fn assign(&mut self, targets: &[Value], yields: &[Value]) {
        // A loop's variables change all at once, so no new value may see another's.
        let order: rustc_hash::FxHashMap<Value, usize> = targets.iter().copied().zip(0..).collect();
        let mut sources = Vec::new();
        for (position, (&target, &value)) in targets.iter().zip(yields).enumerate() {
            let mut source = self.value(value);
            if self.mentions(value, &|var| order.get(&var).is_some_and(|&other| other < position)) {
                let next = self.names.local("next");
                self.line(format_args!("{} {next} = {source};", type_name(self.kernel.ty(target).scalar)));
                source = next;
            }
            sources.push(source);
        }
        for (&target, source) in targets.iter().zip(sources) {
            self.line(format_args!("{} = {source};", self.value(target)));
        }
    }

    /// Whether the text of a value reads one of these variables.
    fn mentions(&self, value: Value, is_wanted: &dyn Fn(Value) -> bool) -> bool {
        is_wanted(value)
            || (self.inlined[value]
                && self.kernel[value].operands().iter().any(|&inner| self.mentions(inner, is_wanted)))
    }
}
