use std::cell::RefCell;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Expr, Kernel, Memory, MemoryId, Op, Place, Result, Rewrite, Rewriter, Scalar, Size, Space, Stmt, StmtId, Value,
};

use super::bits::{self, from_bits, to_bits};
use crate::{Context, Feature, MAX_SHARED_BYTES, pass};

pass! {
    /// Lays shared arrays out in 32-bit words, where their own type will not do.
    ///
    /// An element normally has a word to itself. Narrow elements are packed when the block would otherwise pass 32 KiB,
    /// largest array first, and in an array of mixed types. If any size is dynamic, all arrays are packed into one pool,
    /// because the runtime tells a shader only their total. A packed store is an atomic and and an atomic or, so it cannot
    /// disturb its neighbours, or a thread that stored the same value.
    ///
    /// ```text
    /// shared s: u16[n]
    /// let v = s[i]
    /// ```
    /// becomes
    /// ```text
    /// shared pool: u32[(n * 2 + 3) >> 2]
    /// let v = u16(atomic pool[i >> 1] >> u32((i & 1) * 16))
    /// ```
    pub struct SharedWords = "shared-words", run,
    after: [Vectors, Predicates, IrregularAtomics], removes: [SharedLayout, SharedHalves], introduces: [Int8, Int16, Int64, BoolArithmetic]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let mut shared: Vec<_> = kernel.memories().filter(|(_, memory)| memory.space == Space::Shared).collect();
    let dynamic = shared.iter().any(|(_, memory)| memory.fixed_bytes().is_none());
    if dynamic && matches!(shared[..], [(_, only)] if only.element == Scalar::U32) {
        return Ok(None);
    }
    let updated = kernel.updated_memories();
    let has_halves = context.options().native().contains(Feature::Int16);
    let loose_bytes = |&(id, memory): &(MemoryId, &Memory)| {
        let exact = memory.mixed || (memory.element.bits() == 16 && has_halves && !updated.contains(&id));
        memory.fixed_bytes().unwrap_or(0) * u64::from(if exact { 1 } else { 4u32.div_ceil(memory.element.bytes()) })
    };
    let mut total: u64 = shared.iter().map(loose_bytes).sum();
    shared.sort_by_key(|entry| Reverse(loose_bytes(entry)));

    let mut plan = Vec::new();
    for entry @ &(id, memory) in &shared {
        let saving = loose_bytes(entry).saturating_sub(memory.fixed_bytes().unwrap_or(0).next_multiple_of(4));
        if dynamic || memory.mixed || (total > MAX_SHARED_BYTES && saving > 0) {
            total -= saving;
            plan.push((id, true));
        } else if updated.contains(&id) && !matches!(memory.element, Scalar::I32 | Scalar::U32) {
            plan.push((id, false));
        }
    }
    if plan.is_empty() {
        return Ok(None);
    }
    // Widest first, each array in a pool is aligned without padding, which the runtime's total has no room for.
    plan.sort_by_key(|&(id, _)| Reverse(if kernel[id].mixed { 8 } else { kernel[id].element.bytes() }));
    kernel.rewrite(&Relayout { plan, pooled: dynamic, homes: RefCell::default() }).map(Some)
}

struct Relayout {
    /// The arrays that change, and whether each is packed.
    plan: Vec<(MemoryId, bool)>,
    pooled: bool,
    homes: RefCell<FxHashMap<MemoryId, Home>>,
}

#[derive(Clone, Copy)]
struct Home {
    words: MemoryId,
    byte_offset: Value,
    packed: bool,
}

/// Where an element lies in its word.
struct Field<'b> {
    word: Place,
    shift: Expr<'b>,
    /// Ones in the bits of the other elements.
    others: Expr<'b>,
}

impl<'b> Field<'b> {
    fn extract(&self, word: Expr<'b>, ty: Scalar) -> Expr<'b> {
        from_bits(word >> self.shift, ty)
    }

    fn position(&self, element: Expr<'b>) -> Expr<'b> {
        to_bits(element).cast(Scalar::U32) << self.shift
    }
}

impl Rewrite for Relayout {
    fn begin(&self, rewriter: &Rewriter) {
        let b = rewriter.new;
        let words_for = |bytes: Expr| match (bytes + 3) >> 2 {
            words if self.pooled => Size::Dynamic(words.value()),
            words => Size::Fixed(words.as_int().map_or(0, |words| words as u32)),
        };
        let (pool, mut used) = (self.plan[0].0, b.int(Scalar::I32, 0));
        for &(id, packed) in &self.plan {
            let memory = &rewriter.old[id];
            let length = match memory.size {
                Size::Dynamic(length) => rewriter.value(length),
                // Too large in any case, and it must not wrap round to small.
                Size::Fixed(length) => used.like(length.min(1 << 24)),
                _ => used.like(0),
            };
            let bytes = length * memory.element.bytes().max(if packed { 1 } else { 4 });
            let (words, offset) = if self.pooled { (pool, used) } else { (id, used.like(0)) };
            used = offset + if memory.mixed { (bytes + 3) & -4 } else { bytes };
            let size = words_for(used);
            b.edit_memory(words, |memory| {
                memory.retype(Scalar::U32);
                memory.size = size;
            });
            self.homes.borrow_mut().insert(id, Home { words, byte_offset: offset.value(), packed });
        }
        if self.pooled && self.plan.len() > 1 {
            b.edit_memory(pool, |memory| memory.name = "pool".into());
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        let home = old[id].place().and_then(|place| self.homes.borrow().get(&place.memory).copied());
        let (Some(home), Some(place), Some(value)) = (home, old[id].place(), old[id].accessed()) else {
            return rewriter.copy(id);
        };
        let ty = old.ty(value).scalar;
        let (index, offset) = (rewriter.value(place.index()), b.expr(home.byte_offset));
        let (zero, shares_word) = (b.int(Scalar::U32, 0), home.packed && ty.bytes() < 4);
        let field = if shares_word {
            let (element, per_word) = (index + (offset >> ty.bytes().ilog2()), 4 / ty.bytes());
            let shift = ((element & (per_word - 1)) * (8 * ty.bytes())).cast(Scalar::U32);
            let word = Place::new(home.words, element >> per_word.ilog2());
            Field { word, shift, others: !(zero.like(ty.unsigned().mask()) << shift) }
        } else {
            Field {
                word: Place::new(home.words, index * ty.bytes().div_ceil(4) + (offset >> 2)),
                shift: zero,
                others: zero,
            }
        };
        let both_words = || [0, 1].map(|half| Place::new(home.words, b.expr(field.word.index()) + half));
        let update = |change: &dyn Fn(Value) -> Value| {
            let word = b.var(Scalar::U32);
            let new = b.expr(change(field.extract(word, ty).value()));
            b.update(field.word.clone(), word, (word & field.others) | field.position(new));
        };
        match old[id] {
            Stmt::Load { .. } if ty.bits() == 64 => {
                rewriter.bind(value, bits::join(&both_words().map(|word| b.load(word, Scalar::U32)), ty));
            }
            Stmt::Store { .. } if ty.bits() == 64 => {
                let halves = bits::split(rewriter.value(value), Scalar::U32);
                both_words().into_iter().zip(halves).for_each(|(word, half)| b.store(word, half));
            }
            _ if ty.bits() == 64 => b.fail(super::atomics::unsupported(&old[place.memory])),
            Stmt::Load { atomic, .. } => {
                let word = b.var(Scalar::U32);
                b.push(Stmt::Load { result: word.value(), place: field.word.clone(), atomic: atomic || shares_word });
                rewriter.bind(value, field.extract(word, ty));
            }
            Stmt::Store { .. } if shares_word => {
                let bits = field.position(rewriter.value(value));
                b.atomic(Op::And, field.word.clone(), bits | field.others);
                b.atomic(Op::Or, field.word, bits);
            }
            Stmt::Store { .. } => b.store(field.word.clone(), field.position(rewriter.value(value))),
            Stmt::Atomic { op: op @ (Op::Min | Op::Max), .. } if ty.is_signed() => {
                update(&|current| b.expr(current).binary(op, rewriter.value(value)).value());
            }
            Stmt::Atomic { op, .. } => b.atomic(op, field.word.clone(), field.position(rewriter.value(value))),
            Stmt::Update { ref body, .. } => update(&|current| {
                rewriter.bind(value, b.expr(current));
                rewriter.value(body.yields[0]).value()
            }),
            _ => rewriter.copy(id),
        }
    }
}
