//! From the loads that a block is sure to make ([`reads`]), through the form of each index ([`walk`]) and the boxes that
//! they cover ([`table`], [`stacks`]), to a choice of tables ([`plan`]) and the code that fills them ([`fill`]).
//!
//! Take `src[clamp(first + x + i) + (y + 2) * stride]`, where `x` and `y` are thread ids and `i` is a loop's index. Those
//! three are *counters*. The clamp is the *bent* term, and `first + x + i` its *key*. The rest is a *line*, which starts
//! at `2 * stride` and takes a step of `stride` with `y`. The *table* has a dimension for the key and one for the stride,
//! and the load's *lookup* is at `(x + i, y)`. Filling an entry evaluates the same formula on its coordinates, so the
//! result is exact however the arithmetic wraps.

mod banks;
mod fill;
mod lattice;
mod lookup;
mod plan;
mod reads;
mod stacks;
mod table;
mod walk;

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Expr, Fence, Kernel, Loop, Memory, MemoryId, Place, Result, Rewrite, Rewriter, Scalar, Size, Space, Stmt, StmtId,
    Value,
};

use super::loops::{is_shallow, iteration, repeat};
use crate::analysis::polynomials::Polynomial;
use crate::{Context, pass};
use fill::{Chunk, Filling, fill};
use plan::Stage;
use reads::Survey;

/// A block with more shared memory than this for each thread, or in all, would crowd others out.
const MAX_WORDS_A_THREAD: usize = 18;
const MAX_WORDS: usize = 4096;

const SHARED: Fence = Fence { shared: true, device: false };

pass! {
    /// Loads what the threads of a block have in common once, into shared memory.
    ///
    /// A typed view gives a fraction of the loads in a cycle that shared memory does. Where the loads from an input cover a
    /// box several times over, the threads share out its elements and then read them from a table. That takes in stencils,
    /// weights and the tiles of a matrix product. A long loop is cut into chunks, with a filling for each. No element is
    /// loaded that the kernel would not have loaded itself.
    ///
    /// ```text
    /// for x in threads.x(64)
    /// for i in range(0, 65) with sum = 0 { yield sum + src[x + i] }
    /// ```
    /// becomes
    /// ```text
    /// src.staged[x] = src[x]
    /// src.staged[x + 64] = src[x + 64]
    /// barrier(shared)
    /// for i in range(0, 65) with sum = 0 { yield sum + src.staged[x + i] }
    /// ```
    pub struct StageLoads = "stage-loads", run, after: [Vectors, Predicates], introduces: [Division]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let survey = Survey::of(kernel, context.options().may_alias).filter(|_| is_shallow(kernel));
    let Some((room, survey)) = survey.and_then(|survey| Some((room(kernel, survey.threads)?, survey))) else {
        return Ok(None);
    };
    let stages = plan::stages(&survey, room);
    if stages.is_empty() {
        return Ok(None);
    }
    context.count("tables", stages.iter().map(|stage| stage.tables.len() as u64).sum());
    let mut staging = Staging { survey: &survey, stages: FxHashMap::default(), sources: RefCell::default() };
    stages.into_iter().for_each(|stage| staging.stages.entry(stage.at).or_default().push(stage));
    kernel.rewrite(&staging).map(Some)
}

/// The words that are left for tables. Beside an array of dynamic size there are none, as the runtime gives its total.
fn room(kernel: &Kernel, threads: u32) -> Option<usize> {
    let mut shared = kernel.memories().filter(|(_, memory)| memory.space == Space::Shared);
    shared.try_fold(MAX_WORDS.min(MAX_WORDS_A_THREAD * threads as usize), |room, (_, memory)| {
        room.checked_sub(usize::try_from(memory.fixed_bytes()? / u64::from(memory.element.bytes().min(4))).ok()?)
    })
}

/// Where a load now reads.
#[derive(Clone)]
struct Source {
    shared: MemoryId,
    position: Polynomial,
    /// In a chunk, the loop's old index and the variable that stands for it in the position.
    step: Option<(Value, Value)>,
}

struct Staging<'s> {
    survey: &'s Survey<'s>,
    /// A stage for a whole loop comes before one for its chunks.
    stages: FxHashMap<StmtId, Vec<Stage>>,
    sources: RefCell<FxHashMap<StmtId, Source>>,
}

impl Rewrite for Staging<'_> {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (stmt, b) = (&rewriter.old[id], rewriter.new);
        for stage in self.stages.get(&id).into_iter().flatten() {
            if let (Some(count), Stmt::For(each)) = (stage.chunk, stmt) {
                return rewriter.bind_all(&each.results, &self.in_chunks(rewriter, stage, each, count));
            }
            self.stage(rewriter, stage, None);
        }
        let source = self.sources.borrow().get(&id).cloned();
        let (Some(Source { shared, position, step }), &[result]) = (source, stmt.results()) else {
            return rewriter.copy(id);
        };
        let counter = |old| match step {
            Some((counter, step)) if counter == old => b.expr(step),
            _ => rewriter.value(old),
        };
        let index = position.added_to(b.int(Scalar::I32, 0), counter);
        rewriter.bind(result, b.load(Place::new(shared, index), rewriter.old.ty(result).scalar));
    }
}

impl Staging<'_> {
    /// Fills the tables of a stage, and sends its loads to them.
    fn stage<'b>(&self, rewriter: &Rewriter<'b>, stage: &Stage, chunk: Option<Chunk<'b>>) {
        let (survey, b) = (self.survey, rewriter.new);
        let fillings = stage.tables.iter().map(|(table, layout)| {
            let buffer = &rewriter.old[table.memory];
            let size = Size::Fixed(layout[table.dimensions.len()] as u32);
            let shared =
                b.add_memory(Memory::new(format!("{}.staged", buffer.name), Space::Shared, buffer.element, size));
            let step = chunk.map(|chunk| (chunk.counter, chunk.step.value()));
            let sources =
                table.lookups.iter().map(|it| (it.load, Source { shared, position: it.position(layout), step }));
            self.sources.borrow_mut().extend(sources);
            Filling { survey, rewriter, table, shared, layout, chunk }
        });
        if stage.repeats {
            b.barrier(SHARED);
        }
        fill(&fillings.collect::<Vec<_>>());
        b.barrier(SHARED);
    }

    /// Runs a loop in whole chunks of `count` iterations, then what is left of it as it was.
    fn in_chunks<'b>(&self, rewriter: &Rewriter<'b>, stage: &Stage, each: &Loop, count: u32) -> Vec<Expr<'b>> {
        let (b, start, end) = (rewriter.new, rewriter.value(each.start), rewriter.value(each.end));
        // Unsigned, so that no bounds are too far apart.
        let chunks = ((end.max(start) - start).cast(Scalar::U32) / count).cast(Scalar::I32);
        let (zero, [number, step]) = (start.like(0), ["chunk", "step"].map(|name| b.var(Scalar::I32).named(name)));
        let state = repeat(number, zero, chunks, &rewriter.values(&each.initial), |state| {
            let first = start + number * count;
            self.stage(rewriter, stage, Some(Chunk { counter: each.index, first, step }));
            repeat(step, zero, start.like(count), state, |state| iteration(rewriter, each, first + step, state))
        });
        let lookups = stage.tables.iter().flat_map(|(table, _)| &table.lookups);
        lookups.for_each(|lookup| _ = self.sources.borrow_mut().remove(&lookup.load));
        let (index, done) = (b.var(Scalar::I32), start + chunks * count);
        if done.value() == end.value() {
            return state;
        }
        repeat(index, done, end, &state, |state| iteration(rewriter, each, index, state))
    }
}
