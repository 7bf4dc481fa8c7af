//! The canonical form of a kernel.
//!
//! Compaction drops what nothing uses, numbers the rest in order of first use, and makes names unique. Every kernel
//! that leaves a builder is compact, so nothing about it depends on how it was made: a pass behaves the same on a
//! kernel in memory and on that kernel's dump.

use la_arena::ArenaMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::value::ValueData;
use crate::{Kernel, MemoryId, Node, Param, Region, Size, UniformId, Value, ValueMap};

/// Unnamed operations nest at most this deep, which keeps lines short and printers shallow.
const INLINE_DEPTH: u8 = 6;

impl Kernel {
    pub(crate) fn compacted(&self) -> Kernel {
        let new =
            Kernel { name: self.name.clone(), span: self.span, grid: self.grid.clone(), ..Kernel::with_room_for(self) };
        let mut copy = Copier {
            old: self,
            new,
            values: self.value_map(None),
            memories: ArenaMap::new(),
            uniforms: ArenaMap::new(),
            pending: Vec::new(),
        };
        copy.signature();
        copy.new.body = copy.region(&self.body);
        copy.new.settle_names();
        copy.new
    }

    /// Names each value that text must refer to by name, and renames whatever shares a name with something earlier.
    fn settle_names(&mut self) {
        self.name_values();
        // Every pass ends here, and names seldom clash. So they are only borrowed until some are found that do.
        let mut taken = FxHashSet::with_capacity_and_hasher(self.values.len() / 2, FxBuildHasher);
        let mut clashes = Vec::new();
        self.each_name(|owner, name| clashes.extend((!taken.insert(name)).then_some((owner, name))));

        let mut last_suffix: FxHashMap<&str, u32> = FxHashMap::default();
        let mut renamings = Vec::new();
        for (owner, name) in clashes {
            let suffix = last_suffix.entry(name).or_default();
            let renamed = loop {
                *suffix += 1;
                let renamed = format!("{name}.{suffix}");
                if !taken.contains(renamed.as_str()) {
                    break renamed;
                }
            };
            renamings.push((owner, renamed));
        }
        for (owner, name) in renamings {
            match owner {
                Owner::Uniform(id) => self.uniforms[id].name = name,
                Owner::Memory(id) => self.memories[id].name = name,
                Owner::Blocks(axis) => self.grid.blocks[axis].name = name,
                Owner::Threads(axis) => self.grid.threads[axis].name = name,
                Owner::Value(value) => self.labels[value].name = Some(name.into()),
            }
        }
    }

    /// The host knows the arguments by name, so they come first.
    fn each_name<'k>(&'k self, mut visit: impl FnMut(Owner, &'k str)) {
        self.uniforms.iter().for_each(|(id, uniform)| visit(Owner::Uniform(id), &uniform.name));
        for is_argument in [true, false] {
            let memories = self.memories.iter().filter(|(_, memory)| memory.space.is_argument() == is_argument);
            memories.for_each(|(id, memory)| visit(Owner::Memory(id), &memory.name));
        }
        self.grid.blocks.iter().enumerate().for_each(|(axis, each)| visit(Owner::Blocks(axis), &each.name));
        self.grid.threads.iter().enumerate().for_each(|(axis, each)| visit(Owner::Threads(axis), &each.name));
        for value in self.values() {
            if let Some(name) = &self.labels[value].name {
                visit(Owner::Value(value), name);
            }
        }
    }

    fn name_values(&mut self) {
        let use_counts = self.use_counts();
        let mut unnamed = Vec::new();
        // How deeply the text of each value nests, which is not at all once it has a name.
        let mut depths = self.value_map(0);
        for value in self.values().filter(|&value| self.labels[value].name.is_none()) {
            let needs_name = match &self[value] {
                Node::Op(_, operands) => {
                    depths[value] = 1 + operands.iter().map(|&operand| depths[operand]).max().unwrap_or(0);
                    use_counts[value] > 1 || depths[value] > INLINE_DEPTH
                }
                leaf => *leaf == Node::Var,
            };
            if needs_name {
                unnamed.push(value);
                depths[value] = 0;
            }
        }
        if unnamed.is_empty() {
            return;
        }
        // New names are `v0`, `v1` and so on, from past the last such name that there is.
        let names = self.labels.0.iter().filter_map(|label| label.name.as_deref());
        let last_number = names.filter_map(|name| name.strip_prefix('v')?.parse::<u32>().ok()).max();
        for (value, number) in unnamed.into_iter().zip(last_number.map_or(0, |last| u64::from(last) + 1)..) {
            self.labels[value].name = Some(format!("v{number}").into());
        }
    }
}

/// Something that has a name.
#[derive(Clone, Copy)]
enum Owner {
    Uniform(UniformId),
    Memory(MemoryId),
    Blocks(usize),
    Threads(usize),
    Value(Value),
}

/// Copies a kernel in program order, so that each thing is numbered when it is first used.
struct Copier<'k> {
    old: &'k Kernel,
    new: Kernel,
    values: ValueMap<Option<Value>>,
    memories: ArenaMap<MemoryId, MemoryId>,
    uniforms: ArenaMap<UniformId, UniformId>,
    pending: Vec<Value>,
}

impl Copier<'_> {
    fn signature(&mut self) {
        let old = self.old;
        for &param in &old.params {
            let param = match param {
                Param::Memory(id) => Param::Memory(self.memory(id)),
                Param::Uniform(id) => Param::Uniform(self.uniform(id)),
            };
            self.new.params.push(param);
        }
    }

    fn uniform(&mut self, id: UniformId) -> UniformId {
        *self.uniforms.entry(id).or_insert_with(|| self.new.uniforms.alloc(self.old[id].clone()))
    }

    fn memory(&mut self, id: MemoryId) -> MemoryId {
        if let Some(&copied) = self.memories.get(id) {
            return copied;
        }
        let mut memory = self.old[id].clone();
        if let Size::Dynamic(size) = &mut memory.size {
            *size = self.value(*size);
        }
        let copied = self.new.memories.alloc(memory);
        self.memories.insert(id, copied);
        copied
    }

    fn region(&mut self, region: &Region) -> Region {
        let mut stmts = Vec::with_capacity(region.stmts.len());
        for &id in &region.stmts {
            let Some(mut stmt) = self.old.stmts.get(id).cloned() else { continue };
            // Operands, then the inside, then results: each variable follows whatever it is computed from.
            for value in stmt.operands().into_iter().chain(stmt.parameters()) {
                self.value(value);
            }
            for inner in stmt.regions_mut() {
                *inner = self.region(inner);
            }
            stmt.map_values(|value| self.value(value));
            if let Some(place) = stmt.place_mut() {
                place.memory = self.memory(place.memory);
            }
            let copied = self.new.stmts.insert(stmt);
            self.new.stmt_spans.insert(copied, self.old.stmt_span(id));
            stmts.push(copied);
        }
        Region { stmts, yields: region.yields.iter().map(|&value| self.value(value)).collect() }
    }

    /// Copies a value after its operands, without recursion: chains can be as long as the input.
    fn value(&mut self, root: Value) -> Value {
        let old = self.old;
        if let Some(copied) = self.values[root] {
            return copied;
        }
        self.pending.push(root);
        while let Some(&value) = self.pending.last() {
            let waiting = self.pending.len();
            // In reverse, so that the first operand is on top.
            for &operand in old[value].operands().iter().rev() {
                if self.values[operand].is_none() {
                    self.pending.push(operand);
                }
            }
            if self.pending.len() == waiting {
                self.pending.pop();
                if self.values[value].is_none() {
                    self.copy_node(value);
                }
            }
        }
        self.values[root].expect("the root is the last value to be copied")
    }

    /// Copies a value whose operands have been copied.
    fn copy_node(&mut self, value: Value) {
        let old = self.old;
        let node = match &old[value] {
            Node::Op(op, operands) => {
                Node::Op(*op, operands.iter().filter_map(|&operand| self.values[operand]).collect())
            }
            Node::Uniform(id) => Node::Uniform(self.uniform(*id)),
            leaf => leaf.clone(),
        };
        self.new.labels.0.push(old.labels[value].clone());
        self.values[value] = Some(Value(self.new.values.alloc(ValueData { node, ty: old.ty(value) })));
    }
}
