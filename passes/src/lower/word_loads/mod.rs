//! The `word-loads` pass. [`choice`] says which buffers get a word view, and this file rewrites their loads.

mod choice;
mod typed_views;

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use sylvite_ir::Scalar::{F16, I32, U32};
use sylvite_ir::{
    Builder, Expr, Kernel, Memory, MemoryId, Op, Place, Result, Rewrite, Rewriter, Stmt, StmtId, Value, WordView,
};

use super::bits::from_bits;
use crate::analysis::{DenseLoads, dense_loads};
use crate::{Bindings, Context, pass};
use typed_views::reason_for_typed_views;

pass! {
    /// With native bindings, reads buffers as constant or raw ones where that is faster, and widens their loads.
    ///
    /// A buffer of known size that a whole block reads in step becomes a constant buffer. One whose neighbouring elements
    /// are loaded together becomes a raw buffer, and the first load of each run fetches up to four words for all. Both
    /// views show only words, at offsets in bytes, so narrow elements are cut out by shifts and masks.
    ///
    /// Those views pay where a kernel makes many loads. One that mostly waits for memory, stores at a stride or works in
    /// shared memory is faster with the typed views of Halide's runtime, and keeps them.
    ///
    /// The wide loads are the only vectors that the printer takes, so this pass runs last.
    ///
    /// ```text
    /// kernel k(src: buffer<i32>, ...) { out[0] = src[i + 1] - src[i] }
    /// ```
    /// becomes
    /// ```text
    /// kernel k(src: buffer<i32 as raw>, ...) {
    ///   let words = src[ramp<i32x2>((i + 1) * 4 - 4, 4)]
    ///   out[0] = i32(shuffle(words, 1)) - i32(shuffle(words, 0))
    /// }
    /// ```
    pub struct WordLoads = "word-loads", run, after: [Vectors, Predicates, MixedArrays, HostTypes], introduces: [Vectors]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    // A buffer that may overlap a written one must be read through a writable view too.
    if context.options().bindings != Bindings::Native || context.options().may_alias {
        return Ok(None);
    }
    let mut runs = dense_loads(kernel);
    let mut views = choice::word_views(kernel, &runs);
    let mut typed = Vec::new();
    if let Some(why) = reason_for_typed_views(kernel, &context.options().tuning) {
        context.remarks().applied(kernel.span, format_args!("buffers keep typed views: {why}"));
        views.retain(|_, view| *view == WordView::Constant);
        typed = choice::buffers_that_can_be_typed(kernel);
        typed.retain(|buffer| !views.contains_key(buffer));
    }
    if views.is_empty() && typed.is_empty() {
        return Ok(None);
    }
    runs.retain(|run| views.get(&run.memory) == Some(&WordView::Raw));
    context.count("wide loads", runs.len() as u64);
    let mut members = FxHashMap::default();
    for (run_number, run) in runs.iter().enumerate() {
        for (&load, position) in run.loads.iter().zip(0..) {
            members.insert(load, (run_number, position));
        }
    }
    kernel.rewrite(&Widening { typed, views, runs, members, fetched: RefCell::default() }).map(Some)
}

struct Widening {
    typed: Vec<MemoryId>,
    views: FxHashMap<MemoryId, WordView>,
    runs: Vec<DenseLoads>,
    /// The run that each load belongs to, and its position there.
    members: FxHashMap<StmtId, (usize, u32)>,
    /// The words of each run whose first load has been rewritten. Its first element starts the first word.
    fetched: RefCell<FxHashMap<usize, Vec<Value>>>,
}

impl Rewrite for Widening {
    fn begin(&self, rewriter: &Rewriter) {
        for &id in &self.typed {
            rewriter.new.edit_memory(id, |memory| memory.typed = true);
        }
        for (&id, &view) in &self.views {
            rewriter.new.edit_memory(id, |memory| {
                memory.retype(U32);
                memory.words = Some(view);
            });
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let Stmt::Load { result, ref place, .. } = rewriter.old[id] else { return rewriter.copy(id) };
        if !self.views.contains_key(&place.memory) {
            return rewriter.copy(id);
        }
        let (b, memory) = (rewriter.new, &rewriter.old[place.memory]);
        let width = element_bytes(memory);
        let offset = rewriter.value(place.index()) * width;
        // The element is in the low bits of this.
        let field = match self.members.get(&id) {
            Some(&(run, position)) => {
                let bytes_before = position * width;
                let mut fetched = self.fetched.borrow_mut();
                let words = fetched.entry(run).or_insert_with(|| {
                    let count = self.runs[run].loads.len() as u32;
                    let words = fetch_run(place.memory, offset - bytes_before, count, width);
                    words.into_iter().map(Expr::value).collect()
                });
                b.expr(words[bytes_before as usize / 4]) >> (bytes_before % 4 * 8)
            }
            None if width == 4 => b.load(Place::new(place.memory, offset), U32),
            None => b.load(Place::new(place.memory, offset & !3), U32) >> bit_in_word(offset),
        };
        rewriter.bind(result, decode(field, memory));
    }
}

/// How far apart the elements of a typed view lie. A 64-bit element is two of them.
fn element_bytes(memory: &Memory) -> u32 {
    memory.host.bytes().min(4)
}

/// The shift that brings the byte at an offset to the bottom of its word. Shifts take their amount modulo 32.
fn bit_in_word(offset: Expr) -> Expr {
    offset.cast(U32) << 3
}

/// Loads `count` elements of `width` bytes from an offset, and returns them packed into words.
fn fetch_run(memory: MemoryId, offset: Expr, count: u32, width: u32) -> Vec<Expr> {
    let b = offset.builder();
    if width == 4 {
        return load_words(b, memory, offset, count);
    }
    // Narrow elements may start anywhere in a word, and so may or may not spill into one more. A load of the word that
    // has the last byte covers both cases, and reads nothing beyond the run.
    let bytes = count * width;
    let mut words = load_words(b, memory, offset & !3, (bytes - width).div_ceil(4));
    words.push(b.load(Place::new(memory, (offset + (bytes - 1)) & !3), U32).named("last"));

    let shift = bit_in_word(offset);
    let mut packed = Vec::new();
    for position in 0..bytes.div_ceil(4) as usize {
        let mut word = words[position] >> shift;
        if let Some(&next) = words.get(position + 1) {
            // Shifting by 1 and then by 31 - n is a shift by 32 - n, even for n = 0.
            word = word | (next << 1 << !shift);
        }
        packed.push(word.named("packed"));
    }
    packed
}

fn load_words<'b>(b: &'b Builder, memory: MemoryId, offset: Expr<'b>, count: u32) -> Vec<Expr<'b>> {
    let lanes = count as u16;
    let offsets = if lanes == 1 { offset } else { b.typed_op(Op::Ramp, I32.lanes(lanes), &[offset, offset.like(4)]) };
    let words = b.load(Place::new(memory, offsets), U32).named("words");
    (0..lanes).map(|lane| words.lane(lane)).collect()
}

/// What a typed view would make of the element in the low bits of `field`.
fn decode<'b>(field: Expr<'b>, memory: &Memory) -> Expr<'b> {
    let spare_bits = 32 - 8 * element_bytes(memory);
    match memory.host {
        F16 => field.unary(Op::UnpackHalf),
        _ if spare_bits == 0 => from_bits(field, memory.element),
        host if host.is_signed() => field.cast(I32) << spare_bits >> spare_bits,
        _ => field & (u32::MAX >> spare_bits),
    }
}
