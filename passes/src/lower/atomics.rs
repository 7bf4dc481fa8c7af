use std::collections::BTreeMap;

use sylvite_ir::{
    Const, Expr, Kernel, MemoryId, Op, Place, Result, Rewrite, Rewriter, Scalar, Space, Stmt, StmtId, Value, ValueMap,
};

use super::retry::{bind_previous, next_value};
use crate::feature::has_atomic_instruction;
use crate::{Context, Options, pass};

pass! {
    /// Gives each atomic the cheapest form that the hardware has.
    ///
    /// An update that is a chain of one operation becomes that operation's instruction, and one that ignores the old
    /// value becomes an exchange. Any other stays an update, for `exchange-loops`. On private memory, atomics are plain
    /// loads and stores.
    ///
    /// ```text
    /// atomic counts[i] with old { yield (a + old) - b }
    /// ```
    /// becomes
    /// ```text
    /// atomic add(counts[i], a - b)
    /// ```
    pub struct Atomics = "atomics", run,
    removes: [IrregularAtomics], introduces: [BoolArithmetic, Int8, Int16, Int64]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Option<Kernel>> {
    if kernel.updated_memories().is_empty() {
        return Ok(None);
    }
    select_instructions(kernel).map(Some)
}

/// The work of the pass.
pub(super) fn select_instructions(kernel: &Kernel) -> Result<Kernel> {
    kernel.rewrite(&Selection { depends_on_old: depends_on_old(kernel) })
}

/// Whether each value is computed from the variable of an update. That variable is the innermost that an update's new
/// value can depend on, so one table serves for them all.
fn depends_on_old(kernel: &Kernel) -> ValueMap<bool> {
    let mut depends = kernel.value_map(false);
    for (_, stmt) in kernel.stmts() {
        if let Stmt::Update { old, .. } = *stmt {
            depends[old] = true;
        }
    }
    for value in kernel.values() {
        depends[value] |= kernel[value].operands().iter().any(|&operand| depends[operand]);
    }
    depends
}

struct Selection {
    depends_on_old: ValueMap<bool>,
}

impl Selection {
    /// The operation and operand that make `new` from `old`, if `new` is a chain of one operation with `old` once in it.
    fn as_instruction<'b>(&self, rewriter: &Rewriter<'b>, old: Value, new: Value) -> Option<(Op, Expr<'b>)> {
        let mut instruction: Option<(Op, Expr)> = None;
        let mut link = new;
        while link != old {
            let (op, &[left, right]) = rewriter.old.op(link)? else { return None };
            let (inner, other) = if self.depends_on_old[left] { (left, right) } else { (right, left) };
            if self.depends_on_old[other] {
                return None;
            }
            let operand = rewriter.value(other);
            let (op, operand) = match op {
                Op::Sub | Op::StrictSub if inner == left && operand.scalar().is_float() => (Op::Add, operand * -1),
                Op::Sub if inner == left => (Op::Add, -operand),
                Op::StrictAdd => (Op::Add, operand),
                Op::StrictMul => (Op::Mul, operand),
                Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor => (op, operand),
                _ => return None,
            };
            instruction = match instruction {
                None => Some((op, operand)),
                Some((outer_op, outer_operand)) if outer_op == op => Some((op, operand.binary(op, outer_operand))),
                Some(_) => return None,
            };
            link = inner;
        }
        instruction
    }
}

impl Rewrite for Selection {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        let (Some(memory), Some(place), Some(accessed)) = (stmt.updates(), stmt.place(), stmt.accessed()) else {
            return rewriter.copy(id);
        };
        let (memory, ty) = (&rewriter.old[memory], rewriter.old.ty(accessed).scalar);
        let place = rewriter.place(place);
        if memory.space == Space::Private {
            let current = b.load(place.clone(), ty);
            b.store(place, next_value(rewriter, stmt, current));
            return bind_previous(rewriter, stmt, current);
        }
        let instruction = match *stmt {
            Stmt::Update { old, ref body, .. } if body.yields[0] == old => return,
            Stmt::Update { ref body, .. } if !self.depends_on_old[body.yields[0]] => {
                return overwrite(place, rewriter.value(body.yields[0]));
            }
            Stmt::Atomic { op, value, .. } => Some((op, rewriter.value(value))),
            Stmt::Update { old, ref body, .. } => self.as_instruction(rewriter, old, body.yields[0]),
            _ => return rewriter.copy(id),
        };
        match instruction {
            Some((op, operand)) if has_atomic_instruction(op, ty, memory) => b.atomic(op, place, operand),
            _ => {
                let current = b.var(ty);
                b.update(place, current, next_value(rewriter, stmt, current));
            }
        }
    }
}

/// Indivisibly replaces an element by a value that does not depend on it.
fn overwrite(place: Place, value: Expr) {
    let (b, ty) = (value.builder(), value.scalar());
    // `old & 0` and `old | !0` have folded to constants. Written as they were, they keep a 64-bit memory to the one
    // bitwise operation that can be done word by word.
    match value.constant().filter(|_| ty.is_int() && ty.bits() == 64).map(Const::bits) {
        Some(0) => b.atomic(Op::And, place, value),
        Some(u64::MAX) => b.atomic(Op::Or, place, value),
        _ => _ = b.exchange(place, value),
    }
}

/// The values that a memory's atomics store, if all are plain exchanges whose results nothing uses.
pub(super) fn only_overwritten_with(kernel: &Kernel, memory: MemoryId) -> Option<Vec<Value>> {
    let (use_counts, mut values) = (kernel.use_counts(), Vec::new());
    for (_, stmt) in kernel.stmts().filter(|(_, stmt)| stmt.is_atomic() && stmt.reads() == Some(memory)) {
        match *stmt {
            Stmt::Exchange { result, expected: None, value, .. } if use_counts[result] == 0 => values.push(value),
            _ => return None,
        }
    }
    Some(values)
}

/// What the atomic accesses to a memory do.
///
/// Some lowerings leave an element in a passing state that only another instance of the same operation can put up with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AtomicKind {
    /// All are `atomic op(...)` with this operation.
    Only(Op),
    General,
}

impl AtomicKind {
    fn of(stmt: &Stmt) -> AtomicKind {
        match *stmt {
            Stmt::Atomic { op, .. } => AtomicKind::Only(op),
            _ => AtomicKind::General,
        }
    }

    fn join(self, other: AtomicKind) -> AtomicKind {
        if self == other { self } else { AtomicKind::General }
    }
}

/// The memories that are changed atomically at a type which `is_wanted` accepts, each with the kind of its atomic
/// accesses at such types. Arguments that may overlap one of them are listed too, and all of those get one kind.
pub(super) fn atomic_kinds(
    kernel: &Kernel,
    options: &Options,
    is_wanted: impl Fn(Scalar) -> bool,
) -> BTreeMap<MemoryId, AtomicKind> {
    let mut kinds: BTreeMap<MemoryId, AtomicKind> = BTreeMap::new();
    let mut updated = Vec::new();
    for (_, stmt) in kernel.stmts() {
        let (Some(place), Some(accessed)) = (stmt.place(), stmt.accessed()) else { continue };
        if stmt.is_atomic() && is_wanted(kernel.ty(accessed).scalar) {
            let kind = kinds.entry(place.memory).or_insert(AtomicKind::of(stmt));
            *kind = kind.join(AtomicKind::of(stmt));
            updated.extend(stmt.updates().filter(|memory| !updated.contains(memory)));
        }
    }
    let may_overlap = |a, b| may_share_elements(kernel, options, a, b);
    let mut joined = BTreeMap::new();
    for (&memory, &own_kind) in &kinds {
        if updated.iter().any(|&other| may_overlap(memory, other)) {
            let overlapping = kinds.iter().filter(|&(&other, _)| may_overlap(memory, other));
            joined.insert(memory, overlapping.fold(own_kind, |kind, (_, &other_kind)| kind.join(other_kind)));
        }
    }
    joined
}

/// Whether two memories are one, or are arguments that the options allow to overlap.
pub(super) fn may_share_elements(kernel: &Kernel, options: &Options, a: MemoryId, b: MemoryId) -> bool {
    let are_alike = kernel[a].space == kernel[b].space && kernel[a].host == kernel[b].host;
    a == b || (options.may_alias && kernel[a].space.is_argument() && are_alike)
}
