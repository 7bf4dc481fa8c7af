//! The canonical form of a kernel.
//!
//! Compaction drops what nothing uses, numbers the rest in order of first use, and makes names unique. Every kernel
//! that leaves a builder is compact, so nothing about it depends on how it was made: a pass behaves the same on a
//! kernel in memory and on that kernel's dump.

use std::sync::Arc;

use la_arena::ArenaMap;
use rustc_hash::{FxHashMap, FxHashSet};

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
        let mut names = Names::default();
        names.wanted.reserve(self.values.len() / 2);
        names.taken.reserve(self.values.len() / 2);
        names.wanted.extend(self.labels.0.iter().filter_map(|label| label.name.clone()));
        self.settle_declared_names(&mut names);
        self.settle_value_names(&mut names);
    }

    /// The host knows the arguments by name, so they have first claim.
    fn settle_declared_names(&mut self, names: &mut Names) {
        let mut settle = |name: &mut String| *name = names.claim(name.as_str().into()).to_string();
        for uniform in self.uniforms.values_mut() {
            settle(&mut uniform.name);
        }
        for memory in self.memories.values_mut().filter(|memory| memory.space.is_argument()) {
            settle(&mut memory.name);
        }
        for memory in self.memories.values_mut().filter(|memory| !memory.space.is_argument()) {
            settle(&mut memory.name);
        }
        for grid_loop in self.grid.blocks.iter_mut().chain(&mut self.grid.threads) {
            settle(&mut grid_loop.name);
        }
    }

    fn settle_value_names(&mut self, names: &mut Names) {
        let use_counts = self.use_counts();
        // New names are `v0`, `v1` and so on, from past the last such name that there is.
        let numbers_in_use = names.wanted.iter().filter_map(|name| name.strip_prefix('v')?.parse::<u32>().ok());
        let mut next_number = numbers_in_use.max().map_or(0, |last| u64::from(last) + 1);
        // How deeply the text of each value nests, which is not at all once it has a name.
        let mut depths = self.value_map(0);
        for value in self.values() {
            let needs_name = match &self[value] {
                Node::Op(_, operands) => {
                    depths[value] = 1 + operands.iter().map(|&operand| depths[operand]).max().unwrap_or(0);
                    use_counts[value] > 1 || depths[value] > INLINE_DEPTH
                }
                leaf => *leaf == Node::Var,
            };
            let name = &mut self.labels[value].name;
            if needs_name && name.is_none() {
                *name = Some(format!("v{next_number}").into());
                next_number += 1;
            }
            if let Some(name) = name {
                *name = names.claim(name.clone());
                depths[value] = 0;
            }
        }
    }
}

#[derive(Default)]
struct Names {
    /// Names that a later value may still ask for, which a renaming must avoid.
    wanted: FxHashSet<Arc<str>>,
    taken: FxHashSet<Arc<str>>,
    last_suffix: FxHashMap<Arc<str>, u32>,
}

impl Names {
    fn claim(&mut self, name: Arc<str>) -> Arc<str> {
        if self.taken.insert(name.clone()) {
            return name;
        }
        let suffix = self.last_suffix.entry(name.clone()).or_default();
        loop {
            *suffix += 1;
            let renamed: Arc<str> = format!("{name}.{suffix}").into();
            if !self.wanted.contains(&renamed) && self.taken.insert(renamed.clone()) {
                return renamed;
            }
        }
    }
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
