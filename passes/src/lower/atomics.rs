use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{
    Error, Expr, Kernel, Memory, Op, Result, Rewrite, Rewriter, Scalar, Space, Stmt, StmtId, Value, ValueMap,
};

use crate::feature::has_atomic_instruction;
use crate::{Bindings, Context, Options, pass};

pass! {
    /// Gives each atomic the cheapest form that the hardware has.
    ///
    /// An update that is a chain of one operation becomes that operation's instruction. Any other stays an update, which
    /// is printed as a compare-exchange loop. On private memory, atomics are plain loads and stores.
    ///
    /// ```text
    /// atomic counts[i] with old { yield (a + old) - b }
    /// ```
    /// becomes
    /// ```text
    /// atomic add(counts[i], a - b)
    /// ```
    pub struct Atomics = "atomics", run,
    removes: [IrregularAtomics], introduces: [BoolArithmetic]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if kernel.updated_memories().is_empty() {
        return Ok(None);
    }
    // An update's variable is the innermost that its new value can depend on, so one table serves for them all.
    let mut from_old = kernel.value_map(false);
    for (_, stmt) in kernel.stmts() {
        if let Stmt::Update { old, .. } = stmt {
            from_old[*old] = true;
        }
    }
    let from_old = kernel.derive(|value, known| from_old[value] || kernel[value].operands().iter().any(|&v| known[v]));
    let mut selection = Selection { from_old, options: context.options(), contested: FxHashSet::default() };
    let selected = kernel.rewrite(&selection)?;
    selection.contested = contested_floats(&selected);
    if selection.contested.is_empty() { Ok(Some(selected)) } else { kernel.rewrite(&selection).map(Some) }
}

/// The names of the float buffers that meet more than one kind of atomic access. An exchange leaves its operation's
/// identity in the element for a moment, which only another of the same operation can put up with.
fn contested_floats(kernel: &Kernel) -> FxHashSet<String> {
    let (mut kinds, mut contested) = (FxHashMap::default(), FxHashSet::default());
    for (_, stmt) in kernel.stmts() {
        let (memory, kind) = match stmt {
            Stmt::Atomic { place, op, .. } => (&kernel[place.memory], Some(*op)),
            Stmt::Update { place, .. } | Stmt::Load { place, atomic: true, .. } => (&kernel[place.memory], None),
            _ => continue,
        };
        if memory.element == Scalar::F32 && *kinds.entry(&memory.name).or_insert(kind) != kind {
            contested.insert(memory.name.clone());
        }
    }
    contested
}

/// The error for an atomic on elements that are not whole words.
pub fn unsupported(memory: &Memory) -> Error {
    Error::new(format!("Direct3D has no atomics on `{}`, whose elements are {}", memory.name, memory.host))
        .with_help("accumulate in a Func of 32-bit elements, or use rfactor instead of atomic")
}

struct Selection<'o> {
    from_old: ValueMap<bool>,
    options: &'o Options,
    contested: FxHashSet<String>,
}

impl Selection<'_> {
    /// The operation and operand that make `new` from `old`, if `new` is a chain of one operation with `old` once in it.
    fn as_instruction<'b>(&self, rewriter: &Rewriter<'b>, old: Value, mut new: Value) -> Option<(Op, Expr<'b>)> {
        let mut found: Option<(Op, Expr)> = None;
        while new != old {
            let (op, &[left, right]) = rewriter.old.op(new)? else { return None };
            let (inner, other) = if self.from_old[left] { (left, right) } else { (right, left) };
            let operand = Some(other).filter(|&other| !self.from_old[other]).map(|other| rewriter.value(other))?;
            let (op, operand) = match op {
                Op::Sub | Op::StrictSub if inner == left && operand.scalar().is_float() => (Op::Add, operand * -1),
                Op::Sub if inner == left => (Op::Add, -operand),
                Op::StrictAdd => (Op::Add, operand),
                Op::StrictMul => (Op::Mul, operand),
                Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor => (op, operand),
                _ => return None,
            };
            found = match found {
                None => Some((op, operand)),
                Some((outer, rest)) if outer == op => Some((op, operand.binary(op, rest))),
                Some(_) => return None,
            };
            new = inner;
        }
        found
    }

    /// Refuses a compare-exchange loop that the hardware cannot run.
    fn check_loop(&self, memory: &Memory, ty: Scalar) -> Result<()> {
        let (name, is_argument) = (&memory.name, memory.space.is_argument());
        let raw_words = self.options.bindings == Bindings::Native && memory.space == Space::Buffer;
        if ty.bits() > 32 || (is_argument && (memory.host.bits() != 32 || memory.mixed)) {
            Err(unsupported(memory))
        } else if is_argument && ty == Scalar::F32 && self.options.shader_model < 66 && !raw_words {
            Err(Error::new(format!("this atomic update of the float buffer `{name}` needs a compare-exchange"))
                .with_help(
                    "give the buffer only sums, products, minima or maxima, or target hlsl_sm66, or use rfactor",
                ))
        } else {
            Ok(())
        }
    }
}

impl Rewrite for Selection<'_> {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        let (place, instruction, ty) = match *stmt {
            Stmt::Atomic { ref place, op, value } => (place, Some((op, rewriter.value(value))), rewriter.old.ty(value)),
            Stmt::Update { ref place, old, ref body } => {
                (place, self.as_instruction(rewriter, old, body.yields[0]), rewriter.old.ty(old))
            }
            _ => return rewriter.copy(id),
        };
        let (memory, place, ty) = (&rewriter.old[place.memory], rewriter.place(place), ty.scalar);
        let new_value = |current| match *stmt {
            Stmt::Update { old, ref body, .. } => {
                rewriter.bind(old, current);
                rewriter.value(body.yields[0])
            }
            _ => instruction.map_or(current, |(op, operand)| Expr::binary(current, op, operand)),
        };
        if memory.space == Space::Private {
            return b.store(place.clone(), new_value(b.load(place, ty)));
        }
        match instruction.filter(|_| !self.contested.contains(&memory.name)) {
            Some((op, operand))
                if has_atomic_instruction(op, ty, memory) && (memory.host == ty || memory.space == Space::Shared) =>
            {
                b.atomic(op, place, operand);
            }
            _ => {
                self.check_loop(memory, ty).unwrap_or_else(|error| b.fail(error));
                let current = b.var(ty);
                b.update(place, current, new_value(current));
            }
        }
    }
}
