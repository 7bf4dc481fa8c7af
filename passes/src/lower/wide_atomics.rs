use std::cell::OnceCell;
use std::collections::BTreeMap;

use sylvite_ir::Scalar::{F64, I32, U32, U64};
use sylvite_ir::{
    Axis, Builder, Error, Expr, Fence, Kernel, Memory, MemoryId, Node, Op, Place, Result, Rewrite, Rewriter, Scalar,
    Size, Space, Stmt, StmtId, Value, WordView,
};

use super::atomics::{AtomicKind, atomic_kinds, may_share_elements, only_overwritten_with};
use super::bits::{self, from_bits, to_bits};
use super::exchanged_loads::prepare_exchanged_loads;
use super::retry::{bind_previous, compare_exchange_loop, next_value, with_token};
use crate::feature::has_dynamic_size;
use crate::{Bindings, Capability, Context, Options, pass};

/// The high word of a double while a thread has taken it: that of a NaN which no arithmetic makes.
const TAKEN: u32 = 0x7ffd_5a17;
/// What the lock holds while a thread has it. A free lock holds zero.
const LOCKED: u32 = 1;

pass! {
    /// Builds atomics on 64-bit elements from those that the target has.
    ///
    /// From Shader Model 6.6 they are instructions, on shared arrays of fixed size and, with native bindings, on raw
    /// buffers. Elsewhere an element is two words:
    ///
    /// - If a memory's only atomic is a sum, one bitwise operation or the storing of one constant, each word is changed
    ///   by itself. A thread that makes the low word overflow adds the carry to the high one, so the total is right
    ///   once all have finished.
    /// - Any other atomic on shared memory takes a lock, which costs the block one word.
    /// - In a buffer of doubles, a thread takes the high word and leaves that of a reserved NaN, which makes others wait.
    /// - A buffer of integers has no value to spare and nowhere to keep a lock, so anything else on one is refused.
    ///
    /// ```text
    /// atomic xor(data[i], v)
    /// ```
    /// becomes
    /// ```text
    /// atomic xor(data[i * 2], u32(v))
    /// atomic xor(data[i * 2 + 1], u32(v >> 32))
    /// ```
    pub struct WideAtomics = "wide-atomics", run,
    after: [Vectors, Predicates, IrregularAtomics], removes: [WideAtomics, Int64Atomics],
    only_for: [WideAtomics, Int64Atomics], introduces: [BoolArithmetic, Int8, Int16, Int64]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    // In any order of the passes, a sum that is written as an update must not be refused as a general one.
    let kernel = &super::atomics::select_instructions(kernel)?;
    let options = context.options();
    let protocols = choose_protocols(kernel, options)?;
    let kernel = prepare_exchanged_loads(kernel, options, |id| protocols.contains_key(&id))?;
    kernel.rewrite(&Lowering { protocols: choose_protocols(&kernel, options)?, lock: OnceCell::new() })
}

fn choose_protocols(kernel: &Kernel, options: &Options) -> Result<BTreeMap<MemoryId, Protocol>> {
    let mut protocols = BTreeMap::new();
    for (id, kind) in atomic_kinds(kernel, options, |ty| ty.bits() == 64) {
        protocols.insert(id, choose_protocol(kernel, id, kind, options)?);
    }
    Ok(protocols)
}

/// How the threads share the elements of a memory. All of its 64-bit atomics must follow the same one.
#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Instructions,
    WordByWord,
    Lock,
    /// The high word of a double is its own lock.
    Token,
}

fn choose_protocol(kernel: &Kernel, id: MemoryId, kind: AtomicKind, options: &Options) -> Result<Protocol> {
    let memory = &kernel[id];
    let is_shared = memory.space == Space::Shared;
    let can_be_declared_wide = if is_shared { !has_dynamic_size(kernel) } else { options.bindings == Bindings::Native };
    if options.target().has(Capability::Int64Atomics) && can_be_declared_wide && !memory.mixed {
        return Ok(Protocol::Instructions);
    }
    match kind {
        AtomicKind::Only(Op::Add | Op::And | Op::Or | Op::Xor) => Ok(Protocol::WordByWord),
        _ if is_overwritten_with_one_value(kernel, id, options) => Ok(Protocol::WordByWord),
        _ if is_shared => Ok(Protocol::Lock),
        _ if memory.host == F64 => Ok(Protocol::Token),
        _ => {
            let message = format!("Direct3D cannot change both words of an element of `{}` at once", memory.name);
            let help = "give the buffer only sums or one bitwise operation, accumulate in shared memory, use rfactor, \
                        or target hlsl_sm66 with native bindings";
            let atomic = kernel.stmts().find(|(_, stmt)| stmt.updates() == Some(id));
            let span = atomic.map_or(memory.span, |(atomic, _)| kernel.stmt_span(atomic));
            Err(Error::new(message).with_help(help).at(span))
        }
    }
}

/// Whether all that the atomics on a memory do, under any of its names, is store the same constant or scalar. The words
/// of that cannot be mixed up.
fn is_overwritten_with_one_value(kernel: &Kernel, id: MemoryId, options: &Options) -> bool {
    let mut values = Vec::new();
    for (name, _) in kernel.memories().filter(|&(other, _)| may_share_elements(kernel, options, id, other)) {
        let Some(stored) = only_overwritten_with(kernel, name) else { return false };
        values.extend(stored);
    }
    let is_fixed = |value: Value| matches!(kernel[value], Node::Const(_) | Node::Uniform(_));
    values.iter().all(|&value| value == values[0] && is_fixed(value))
}

struct Lowering {
    protocols: BTreeMap<MemoryId, Protocol>,
    /// A shared word that is [`LOCKED`] while some thread is inside a critical section.
    lock: OnceCell<MemoryId>,
}

impl Rewrite for Lowering {
    fn begin(&self, rewriter: &Rewriter) {
        for (&id, &protocol) in &self.protocols {
            redeclare(rewriter, id, protocol);
        }
        if self.protocols.values().any(|&protocol| protocol == Protocol::Lock) {
            self.lock.get_or_init(|| add_lock(rewriter.new));
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b, stmt) = (rewriter.old, rewriter.new, &rewriter.old[id]);
        let (Some(place), Some(accessed)) = (stmt.place(), stmt.accessed()) else { return rewriter.copy(id) };
        let ty = old.ty(accessed).scalar;
        let Some(&protocol) = self.protocols.get(&place.memory).filter(|_| ty.bits() == 64) else {
            return rewriter.copy(id);
        };
        let (memory, place) = (&old[place.memory], rewriter.place(place));
        if protocol == Protocol::Instructions && memory.space == Space::Shared {
            return access_whole(rewriter, stmt, place, ty);
        }
        let [low, high] = words_of(b, &place, memory, protocol);
        match (stmt, protocol) {
            (&Stmt::Store { value, .. }, _) => {
                let [low_bits, high_bits] = bits::words(rewriter.value(value));
                b.store(low, low_bits);
                b.store(high, high_bits);
            }
            (&Stmt::Load { result, atomic: false, .. }, _) => {
                rewriter.bind(result, bits::join(&[b.load(low, U32), b.load(high, U32)], ty));
            }
            (_, Protocol::Instructions) => access_whole(rewriter, stmt, low, ty),
            (&Stmt::Atomic { op, value, .. }, Protocol::WordByWord) => {
                combine_word_by_word(op, [low, high], rewriter.value(value));
            }
            (&Stmt::Exchange { value, .. }, Protocol::WordByWord) => {
                let [low_bits, high_bits] = bits::words(rewriter.value(value));
                b.exchange(low, low_bits);
                b.exchange(high, high_bits);
            }
            (_, Protocol::Token) => update_by_token(rewriter, stmt, [low, high]),
            _ => self.update_under_lock(rewriter, stmt, [low, high], ty),
        }
    }
}

/// Declares a memory as the words, or the 64-bit integers, that its protocol accesses.
fn redeclare(rewriter: &Rewriter, id: MemoryId, protocol: Protocol) {
    let old = &rewriter.old[id];
    let mut new = old.clone();
    match (old.space, protocol) {
        _ if old.mixed || old.words.is_some() => return,
        (Space::Shared, Protocol::Instructions) if old.element != F64 => return,
        (Space::Shared, Protocol::Instructions) => new.retype(U64),
        (Space::Shared, _) => {
            new.retype(U32);
            new.size = match old.size {
                Size::Fixed(length) => Size::Fixed(length.saturating_mul(2)),
                Size::Dynamic(length) => Size::Dynamic((rewriter.value(length) * 2).value()),
                other => other,
            };
        }
        _ => {
            new.retype(U32);
            new.words = (protocol == Protocol::Instructions).then_some(WordView::Raw);
        }
    }
    rewriter.new.edit_memory(id, |memory| *memory = new);
}

/// The places of the low and the high word of an element of `memory`, which is as the old kernel declared it.
fn words_of(b: &Builder, place: &Place, memory: &Memory, protocol: Protocol) -> [Place; 2] {
    let index = b.expr(place.index());
    let (first, step) = match (memory.words, protocol) {
        (Some(_), _) => (index, 4),
        (None, Protocol::Instructions) => (index * 8, 4),
        (None, _) => (index * 2, 1),
    };
    [first, first + step].map(|index| bits::with_index(place, index))
}

fn add_lock(b: &Builder) -> MemoryId {
    let mut word = Memory::new("lock", Space::Shared, U32, Size::Fixed(1));
    word.extra = true;
    let lock = b.add_memory(word);
    let is_first_thread = (b.thread_id(Axis::X) | b.thread_id(Axis::Y) | b.thread_id(Axis::Z)).eq(0);
    b.when(is_first_thread, || b.store(Place::new(lock, b.int(I32, 0)), b.int(U32, 0)));
    b.barrier(Fence { shared: true, device: false });
    lock
}

/// Rewrites an access for a memory that has 64-bit instructions. Those take integers, so a double goes as its bits.
fn access_whole<'b>(rewriter: &Rewriter<'b>, stmt: &Stmt, place: Place, ty: Scalar) {
    let b = rewriter.new;
    let integer = if ty == F64 { U64 } else { ty };
    let as_integer = |value: Expr<'b>| value.reinterpret(integer);
    let operand = |value: Value| as_integer(rewriter.value(value));
    let previous = match *stmt {
        Stmt::Store { value, .. } => return b.store(place, operand(value)),
        Stmt::Atomic { op, value, .. } => return b.atomic(op, place, operand(value)),
        Stmt::Load { atomic: false, .. } => b.load(place, integer),
        // A plain load of 64 bits may be made as two. This changes nothing, and is one step.
        Stmt::Load { .. } => b.compare_exchange(place, b.int(integer, 0), b.int(integer, 0)),
        Stmt::Exchange { expected: None, value, .. } => b.exchange(place, operand(value)),
        Stmt::Exchange { expected: Some(expected), value, .. } => {
            b.compare_exchange(place, operand(expected), operand(value))
        }
        _ => {
            let current = b.var(integer);
            return b.update(place, current, as_integer(next_value(rewriter, stmt, current.reinterpret(ty))));
        }
    };
    bind_previous(rewriter, stmt, previous.reinterpret(ty));
}

fn combine_word_by_word(op: Op, [low, high]: [Place; 2], operand: Expr) {
    let b = operand.builder();
    let [low_operand, mut high_operand] = bits::words(operand);
    if op == Op::Add {
        let low_before = compare_exchange_loop(b, low, U32, |word| word + low_operand);
        let overflowed = (!low_operand).lt(low_before);
        high_operand = high_operand + overflowed.select(low_operand.like(1), 0);
    } else {
        b.atomic(op, low, low_operand);
    }
    b.atomic(op, high, high_operand);
}

// Inside a critical section, a word is read by exchanging it for zero, and written by exchanging it back. Atomics are
// never cached. The zero that comes back goes into the token, so that no compiler or GPU can give the token up first.

fn update_by_token(rewriter: &Rewriter, stmt: &Stmt, [low, high]: [Place; 2]) {
    let b = rewriter.new;
    let previous = with_token(high, b.int(U32, TAKEN), U64, |high_bits| {
        let low_bits = b.exchange(low.clone(), high_bits.like(0));
        let current = bits::join(&[low_bits, high_bits], U64);
        let [next_low, next_high] = bits::words(next_value(rewriter, stmt, from_bits(current, F64)));
        let zero = b.exchange(low, next_low);
        // Put back as it is, the reserved NaN would keep every other thread waiting for ever.
        let next_high = next_high.eq(TAKEN).select(next_high.like(TAKEN ^ 1), next_high);
        (next_high | zero, current)
    });
    bind_previous(rewriter, stmt, from_bits(previous, F64));
}

impl Lowering {
    fn update_under_lock(&self, rewriter: &Rewriter, stmt: &Stmt, words: [Place; 2], ty: Scalar) {
        let b = rewriter.new;
        let lock = *self.lock.get().expect("a kernel that needs a lock has been given one");
        let previous = with_token(Place::new(lock, b.int(I32, 0)), b.int(U32, LOCKED), U64, |mut token| {
            let current = bits::join(&words.clone().map(|word| b.exchange(word, token.like(0))), ty);
            let next = bits::words(next_value(rewriter, stmt, current));
            for (word, bits) in words.into_iter().zip(next) {
                token = token | b.exchange(word, bits);
            }
            (token, to_bits(current))
        });
        bind_previous(rewriter, stmt, from_bits(previous, ty));
    }
}
