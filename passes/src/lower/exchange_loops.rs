use rustc_hash::FxHashMap;
use sylvite_ir::{Const, Expr, Kernel, MemoryId, Op, Place, Result, Rewrite, Rewriter, Scalar, Space, Stmt, StmtId};

use super::atomics::{AtomicKind, atomic_kinds};
use super::bits::{from_bits, to_bits};
use super::exchanged_loads::prepare_exchanged_loads;
use super::retry::{bind_previous, compare_exchange_loop, next_value, same_bits, with_token};
use crate::{Bindings, Capability, Context, Options, pass};

/// What a float holds while a thread has taken it: a NaN with a payload that no arithmetic makes.
const TAKEN: u32 = 0x7fd5_a17e;

pass! {
    /// Turns the atomics that have no instruction into loops of exchanges.
    ///
    /// An update of an integer is a compare-exchange loop. For a float32 argument it depends on the view:
    ///
    /// - With native bindings a buffer is declared as `u32`, and is updated as an integer is.
    /// - A typed view has only a plain exchange. If the kernel's only atomic on it is a sum, say, a thread swaps the
    ///   element for zero, adds to it and swaps it back. Whatever another thread has left there meanwhile goes round
    ///   again. Products, minima and maxima work alike.
    /// - Any other use takes the compare-exchange of Shader Model 6.6. Before that, a thread takes the element and leaves
    ///   a reserved NaN, which makes the others wait until it has put the new value back.
    ///
    /// ```text
    /// atomic data[i] with old { yield old * 3 }
    /// ```
    /// becomes
    /// ```text
    /// let last = do with guess = 0 {
    ///   let seen = atomic compare_exchange(data[i], guess, guess * 3)
    ///   yield seen, seen != guess
    /// }
    /// ```
    pub struct ExchangeLoops = "exchange-loops", run,
    after: [Vectors, Predicates, IrregularAtomics, WideAtomics, NarrowAtomics, SharedLayout],
    removes: [AtomicLoops, FloatCompareExchange], only_for: [AtomicLoops, FloatCompareExchange]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    let options = context.options();
    let protocols = choose_protocols(kernel, options);
    let kernel = prepare_exchanged_loads(kernel, options, |id| protocols.get(&id) == Some(&Protocol::Token))?;
    kernel.rewrite(&Loops { protocols: choose_protocols(&kernel, options) })
}

fn choose_protocols(kernel: &Kernel, options: &Options) -> FxHashMap<MemoryId, Protocol> {
    let mut protocols = FxHashMap::default();
    for (id, kind) in atomic_kinds(kernel, options, |ty| ty == Scalar::F32) {
        protocols.insert(id, choose_protocol(kernel[id].space, kind, options));
    }
    protocols
}

/// How the threads share the elements of a memory. All of its atomics must follow the same one.
#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    CompareExchange,
    /// A compare-exchange on floats that are declared as `u32`.
    Bits,
    /// Exchanges that leave the identity of the one operation in the element.
    Identity,
    /// Exchanges that leave [`TAKEN`] in the element.
    Token,
}

fn choose_protocol(space: Space, kind: AtomicKind, options: &Options) -> Protocol {
    match kind {
        _ if options.bindings == Bindings::Native && space == Space::Buffer => Protocol::Bits,
        AtomicKind::Only(_) => Protocol::Identity,
        _ if options.target().has(Capability::FloatCompareExchange) => Protocol::CompareExchange,
        _ => Protocol::Token,
    }
}

struct Loops {
    /// The protocol of each float argument that is changed atomically.
    protocols: FxHashMap<MemoryId, Protocol>,
}

impl Rewrite for Loops {
    fn begin(&self, rewriter: &Rewriter) {
        for (&id, &protocol) in &self.protocols {
            if protocol == Protocol::Bits {
                rewriter.new.edit_memory(id, |memory| memory.retype(Scalar::U32));
            }
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let stmt = &rewriter.old[id];
        let (Some(place), Some(accessed)) = (stmt.place(), stmt.accessed()) else { return rewriter.copy(id) };
        let ty = rewriter.old.ty(accessed).scalar;
        let protocol = self.protocols.get(&place.memory).copied().unwrap_or(Protocol::CompareExchange);
        let needs_loop = match stmt {
            Stmt::Update { .. } => true,
            Stmt::Atomic { .. } => ty.is_float(),
            _ => false,
        };
        match (protocol, stmt) {
            (Protocol::Bits, _) => access_as_bits(rewriter, stmt, rewriter.place(place)),
            (Protocol::Identity, &Stmt::Atomic { op, value, .. }) => {
                identity_loop(rewriter.place(place), op, rewriter.value(value));
            }
            (Protocol::Token, _) if stmt.is_atomic() => token_loop(rewriter, stmt, rewriter.place(place)),
            _ if needs_loop => {
                let change = |current| next_value(rewriter, stmt, current);
                compare_exchange_loop(rewriter.new, rewriter.place(place), ty, change);
            }
            _ => rewriter.copy(id),
        }
    }
}

/// Rewrites any access to a float buffer that has become one of words.
fn access_as_bits(rewriter: &Rewriter, stmt: &Stmt, place: Place) {
    let b = rewriter.new;
    let bits_of = |value| to_bits(rewriter.value(value));
    let previous = match *stmt {
        Stmt::Store { value, .. } => return b.store(place, bits_of(value)),
        Stmt::Load { atomic, .. } => {
            let word = b.var(Scalar::U32);
            b.push(Stmt::Load { result: word.value(), place, atomic });
            word
        }
        Stmt::Exchange { expected: None, value, .. } => b.exchange(place, bits_of(value)),
        Stmt::Exchange { expected: Some(expected), value, .. } => {
            b.compare_exchange(place, bits_of(expected), bits_of(value))
        }
        _ => {
            let change = |word| to_bits(next_value(rewriter, stmt, from_bits(word, Scalar::F32)));
            compare_exchange_loop(b, place, Scalar::U32, change)
        }
    };
    bind_previous(rewriter, stmt, from_bits(previous, Scalar::F32));
}

fn identity_loop(place: Place, op: Op, operand: Expr) {
    let b = operand.builder();
    let identity = operand.like(match op {
        Op::Mul => 1.0,
        Op::Min => f64::INFINITY,
        Op::Max => f64::NEG_INFINITY,
        _ => 0.0,
    });
    let pending = b.var(Scalar::F32).named("pending");
    b.begin_region();
    let taken = b.exchange(place.clone(), identity).named("taken");
    let displaced = b.exchange(place, taken.binary(op, pending)).named("displaced");
    let body = b.end_region(&[displaced, to_bits(displaced).ne(to_bits(identity))]);
    b.do_while(&[(pending, operand)], body)[0].named("left");
}

fn token_loop(rewriter: &Rewriter, stmt: &Stmt, place: Place) {
    let float = |bits: u32| rewriter.new.constant(Const::from_bits(Scalar::F32, bits.into()));
    let previous = with_token(place, float(TAKEN), Scalar::F32, |current| {
        let next = next_value(rewriter, stmt, current);
        // Put back as it is, the reserved NaN would keep every other thread waiting for ever.
        (same_bits(next, float(TAKEN)).select(float(TAKEN ^ 1), next), current)
    });
    bind_previous(rewriter, stmt, previous);
}
