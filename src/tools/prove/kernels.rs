//! The claim that a pass keeps the meaning of a small kernel without loops or barriers, as one exact formula.
//!
//! It is about any one thread, from any contents of the buffers. Threads run one after another in the interpreter, so
//! if each leaves the same behind, so does the dispatch. Buffers are taken to be distinct.

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, Memory, Node, Op, Place, Region, Scalar, Size, Space, Stmt, Uniform, Value, ValueMap};
use sylvite_passes::analysis::Facts;

use super::formula::{Claim, Label, NodeId};
use super::membership;

/// Each access is compared with each earlier one, so formulas grow with the square of this.
const MAX_ACCESSES: usize = 256;

/// Why two kernels are beyond proof: something that one of them has.
pub type Obstacle = &'static str;

/// A claim under construction, with the inputs that both kernels share.
#[derive(Default)]
pub struct Comparison {
    pub claim: Claim,
    /// The scalar arguments and grid indices, by name. Any that is missing becomes a variable.
    pub inputs: FxHashMap<String, NodeId>,
    /// For each buffer, the indices at which its first contents have been read, and what was there.
    contents: FxHashMap<String, Vec<(NodeId, NodeId)>>,
}

/// A store that happens if a condition holds.
#[derive(Clone, Copy)]
struct Write<'k> {
    memory: &'k Memory,
    index: NodeId,
    value: NodeId,
    condition: NodeId,
}

impl Comparison {
    /// The claim that the kernels, which have the same arguments and grid, leave the same in every buffer.
    pub fn of(mut self, kernels: [&Kernel; 2], moments: [&'static str; 2]) -> Result<Claim, Obstacle> {
        let reference_writes = self.execute(kernels[0], true)?;
        let other_writes = self.execute(kernels[1], false)?;
        // Only an element that one of them writes can differ.
        let mut compared = Vec::new();
        for &Write { memory, index, .. } in reference_writes.iter().chain(&other_writes) {
            if compared.contains(&(&memory.name, index)) {
                continue;
            }
            compared.push((&memory.name, index));
            let sides = [self.read(&reference_writes, memory, index), self.read(&other_writes, memory, index)];
            let labels = moments.map(|when| Label::Element { buffer: memory.name.clone(), index, when });
            self.claim.require(labels, sides);
        }
        Ok(self.claim)
    }

    /// Runs one thread symbolically, and returns its stores in order.
    fn execute<'k>(&mut self, kernel: &'k Kernel, is_reference: bool) -> Result<Vec<Write<'k>>, Obstacle> {
        for value in kernel.values() {
            let crosses_lanes = kernel.op(value).is_some_and(|(op, _)| !op.is_lanewise());
            if crosses_lanes || kernel.ty(value).is_vector() {
                return Err("vectors");
            }
        }
        if kernel.stmts().filter(|(_, stmt)| stmt.place().is_some()).count() > MAX_ACCESSES {
            return Err("more than 256 accesses");
        }
        let always = self.claim.constant(true.into());
        let mut thread = Thread {
            shared: self,
            kernel,
            is_reference,
            facts: Facts::of(kernel),
            values: kernel.value_map(None),
            writes: Vec::new(),
        };
        thread.region(kernel.body(), always)?;
        Ok(thread.writes)
    }

    /// An element, in the host's type, after some writes.
    fn read(&mut self, writes: &[Write], memory: &Memory, index: NodeId) -> NodeId {
        // The latest write that is sure to hit the element, and the later ones that may, latest first.
        let mut certain = None;
        let mut possible = Vec::new();
        for write in writes.iter().rev().filter(|write| write.memory.name == memory.name) {
            let is_same_index = self.claim.same(write.index, index);
            let hits = self.claim.op(Op::And, Scalar::Bool, &[write.condition, is_same_index]);
            if certain.is_some() {
                continue;
            }
            match self.claim.as_constant(hits).map(|hits| hits.bits() != 0) {
                Some(true) => certain = Some(write.value),
                Some(false) => {}
                None => possible.push((hits, write.value)),
            }
        }
        let mut element = certain.unwrap_or_else(|| self.first_contents(memory, index));
        for (hits, value) in possible.into_iter().rev() {
            element = self.claim.op(Op::Select, memory.host, &[hits, value, element]);
        }
        element
    }

    /// A new variable, unless the index turns out to be one that has been read before.
    fn first_contents(&mut self, memory: &Memory, index: NodeId) -> NodeId {
        let earlier_reads = self.contents.entry(memory.name.clone()).or_default();
        if let Some(&(_, element)) = earlier_reads.iter().find(|&&(earlier_index, _)| earlier_index == index) {
            return element;
        }
        let label = Label::Element { buffer: memory.name.clone(), index, when: "" };
        let mut element = self.claim.variable(label, memory.host);
        for &(earlier_index, earlier_element) in earlier_reads.iter() {
            let is_same_index = self.claim.same(earlier_index, index);
            element = self.claim.op(Op::Select, memory.host, &[is_same_index, earlier_element, element]);
        }
        earlier_reads.push((index, element));
        element
    }

    fn input(&mut self, name: &str, facts: Facts) -> NodeId {
        *self.inputs.entry(name.into()).or_insert_with(|| {
            let variable = self.claim.variable(name, facts.ty());
            membership::assume(&mut self.claim, variable, facts);
            variable
        })
    }
}

struct Thread<'c, 'k> {
    shared: &'c mut Comparison,
    kernel: &'k Kernel,
    /// Whether this is the kernel that says what is right, and so is taken to stay in bounds.
    is_reference: bool,
    /// Used for the ranges of the grid's indices alone.
    facts: ValueMap<Facts>,
    values: ValueMap<Option<NodeId>>,
    writes: Vec<Write<'k>>,
}

impl<'k> Thread<'_, 'k> {
    /// Runs a region, which is reached if `condition` holds, and returns what it yields.
    fn region(&mut self, region: &Region, condition: NodeId) -> Result<Vec<NodeId>, Obstacle> {
        for &id in &region.stmts {
            self.stmt(&self.kernel[id], condition)?;
        }
        Ok(region.yields.iter().map(|&value| self.value(value)).collect())
    }

    fn stmt(&mut self, stmt: &Stmt, condition: NodeId) -> Result<(), Obstacle> {
        match stmt {
            Stmt::Load { result, place, atomic: false } => {
                let (memory, index) = self.locate(place, condition)?;
                let element = self.shared.read(&self.writes, memory, index);
                self.values[*result] = Some(self.shared.claim.cast(element, memory.element));
            }
            Stmt::Store { place, value } => {
                let (memory, index) = self.locate(place, condition)?;
                let mut value = self.value(*value);
                if memory.host != memory.element {
                    value = self.shared.claim.op(Op::SaturatingCast, memory.host, &[value]);
                }
                self.writes.push(Write { memory, index, value, condition });
            }
            Stmt::If { condition: test, then, otherwise, results } => {
                let test = self.value(*test);
                let claim = &mut self.shared.claim;
                let fails = claim.op(Op::Not, Scalar::Bool, &[test]);
                let reaches_then = claim.op(Op::And, Scalar::Bool, &[condition, test]);
                let reaches_otherwise = claim.op(Op::And, Scalar::Bool, &[condition, fails]);
                let then_yields = self.region(then, reaches_then)?;
                let otherwise_yields = self.region(otherwise, reaches_otherwise)?;
                for (position, &result) in results.iter().enumerate() {
                    let operands = [test, then_yields[position], otherwise_yields[position]];
                    self.values[result] =
                        Some(self.shared.claim.op(Op::Select, self.kernel.ty(result).scalar, &operands));
                }
            }
            Stmt::For(_) | Stmt::DoWhile { .. } => return Err("a loop"),
            Stmt::Barrier(_) => return Err("a barrier"),
            _ => return Err("atomics"),
        }
        Ok(())
    }

    fn locate(&mut self, place: &Place, condition: NodeId) -> Result<(&'k Memory, NodeId), Obstacle> {
        let memory = &self.kernel[place.memory];
        let widens = memory.host.is_int() && memory.element.is_int() && memory.host.bits() < memory.element.bits();
        match memory.space {
            _ if place.predicate.is_some() => return Err("predicated accesses"),
            Space::Buffer if memory.counts_elements() && (memory.host == memory.element || widens) => {}
            Space::Buffer => return Err("a buffer that is accessed as another type"),
            Space::Texture(_) => return Err("a texture"),
            _ => return Err("an allocation"),
        }
        let index = self.value(place.index());
        if self.is_reference {
            let claim = &mut self.shared.claim;
            let length = if let Size::Fixed(length) = memory.size { length } else { 1 << 31 };
            let position = claim.cast(index, Scalar::U32);
            let in_bounds = claim.with_number(Op::Lt, position, length.into());
            // On bools, `<=` is implication.
            let in_bounds_if_reached = claim.op(Op::Le, Scalar::Bool, &[condition, in_bounds]);
            claim.assumptions.push(in_bounds_if_reached);
        }
        Ok((memory, index))
    }

    /// Translates without recursion, since chains can be as long as the input.
    fn value(&mut self, root: Value) -> NodeId {
        let mut pending = Vec::new();
        loop {
            if let Some(node) = self.values[root] {
                return node;
            }
            let value = pending.pop().unwrap_or(root);
            match self.kernel[value].operands().iter().find(|&&operand| self.values[operand].is_none()) {
                Some(&operand) => pending.extend([value, operand]),
                None => self.values[value] = Some(self.translate(value)),
            }
        }
    }

    fn translate(&mut self, value: Value) -> NodeId {
        let (kernel, ty) = (self.kernel, self.kernel.ty(value).scalar);
        match &kernel[value] {
            Node::Const(constant) => self.shared.claim.constant(*constant),
            Node::Op(op, operands) => {
                let operands: Vec<_> = operands.iter().filter_map(|&operand| self.values[operand]).collect();
                self.shared.claim.op(*op, ty, &operands)
            }
            Node::Uniform(id) => {
                let Uniform { name, host, alignment, .. } = &kernel[*id];
                let any = Facts::unknown(*host);
                let facts =
                    if host.is_int() { any.congruent(alignment.modulus, alignment.remainder.into()) } else { any };
                let passed = self.shared.input(name, facts);
                self.shared.claim.cast(passed, ty)
            }
            Node::BlockId(axis) => self.shared.input(&format!("block {}", axis.letter()), self.facts[value]),
            Node::ThreadId(axis) => self.shared.input(&format!("thread {}", axis.letter()), self.facts[value]),
            Node::ThreadCount(axis) => self.shared.input(&format!("threads in {}", axis.letter()), self.facts[value]),
            _ => unreachable!("a valid kernel defines each variable before its use"),
        }
    }
}
