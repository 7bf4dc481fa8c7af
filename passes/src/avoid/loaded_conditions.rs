use rustc_hash::FxHashSet;
use sylvite_ir::{
    Axis, Builder, Expr, Fence, Kernel, Memory, MemoryId, Place, Region, Result, Rewriter, Scalar, Size, Space, Stmt,
    StmtId, Value,
};

use crate::analysis::{Effects, UniformityInfo};
use crate::transform::{SHARED_FENCE, StmtRewrite, block_size, converge_barriers, thread_rank};
use crate::{Context, Fault, pass};

pass! {
    /// Shows FXC that the threads of a block agree on a loaded condition or bound that has a barrier under it.
    ///
    /// FXC assumes that whatever comes from a buffer or a private array differs between threads, and refuses the barrier
    /// (X3663). It trusts a load from shared memory only if barriers set it apart from every store (X4026). So one thread
    /// broadcasts the value through a word of shared memory. A block of one thread needs no barriers, and loses them.
    /// Where a condition really may differ between threads, all of them enter, and the code between the barriers is guarded.
    ///
    /// ```text
    /// if src[0] > 0 { barrier(shared) }
    /// ```
    /// becomes
    /// ```text
    /// if x == 0 { agreed[0] = select(src[0] > 0, 1, 0) }
    /// barrier(shared)
    /// let is_positive = agreed[0] != 0
    /// barrier(shared)
    /// if is_positive { barrier(shared) }
    /// ```
    pub struct LoadedConditions = "loaded-conditions", run, after: [Vectors, SharedLayout]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::DistrustsLoadedConditions) {
        return Ok(None);
    }
    if stmts_around_barriers(kernel).is_empty() {
        return Ok(None);
    }
    let converged = converge_barriers(kernel)?;
    let kernel = converged.as_ref().unwrap_or(kernel);

    let uniformity = UniformityInfo::of(kernel);
    let mut distrusted = stmts_around_barriers(kernel);
    distrusted.retain(|&id| deciding_values(&kernel[id]).iter().any(|&value| uniformity.depends_on_memory(value)));
    if distrusted.is_empty() {
        return Ok(converged);
    }
    context.count("conditions broadcast", distrusted.len() as u64);
    Broadcasting { uniformity, distrusted, words: None }.apply(kernel).map(Some)
}

/// The branches and loops that have a barrier inside.
fn stmts_around_barriers(kernel: &Kernel) -> FxHashSet<StmtId> {
    let compound = kernel.stmts().filter(|(_, stmt)| !stmt.regions().is_empty()).map(|(id, _)| id);
    compound.filter(|&id| Effects::of_stmt(kernel, id).synchronises()).collect()
}

/// The values that decide whether, or how often, a statement's regions run.
fn deciding_values(stmt: &Stmt) -> Vec<Value> {
    match stmt {
        Stmt::If { condition, .. } => vec![*condition],
        Stmt::For(for_loop) => vec![for_loop.start, for_loop.end],
        Stmt::DoWhile { body, carried, .. } => vec![body.yields[carried.len()]],
        _ => Vec::new(),
    }
}

struct Broadcasting {
    uniformity: UniformityInfo,
    /// The branches and loops whose deciding values are broadcast.
    distrusted: FxHashSet<StmtId>,
    /// The shared array that they all go through, once it is needed.
    words: Option<MemoryId>,
}

impl StmtRewrite for Broadcasting {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let stmt = &rewriter.old[id];
        match stmt {
            Stmt::Barrier(fence) => barrier_unless_alone(rewriter.new, *fence),
            _ if !self.distrusted.contains(&id) => self.copy(rewriter, id),
            Stmt::DoWhile { carried, .. } => {
                rewriter.copy_with(id, |body| self.body_that_agrees(rewriter, body, carried.len()))
            }
            _ => {
                // Inside the statement and after it, the old values stand for what they did before.
                let results = rewriter.scoped(|| {
                    let mut loaded = deciding_values(stmt);
                    loaded.retain(|&value| self.uniformity.depends_on_memory(value));
                    let agreed = self.broadcast(rewriter.new, &rewriter.values(&loaded));
                    rewriter.bind_all(&loaded, &agreed);
                    self.copy(rewriter, id);
                    rewriter.values(stmt.results())
                });
                rewriter.bind_all(stmt.results(), &results);
            }
        }
    }
}

impl Broadcasting {
    fn body_that_agrees<'b>(&mut self, rewriter: &Rewriter<'b>, body: &Region, carried_count: usize) -> Vec<Expr<'b>> {
        let mut yields = self.inline(rewriter, body);
        let goes_round_again = yields.split_off(carried_count);
        yields.extend(self.broadcast(rewriter.new, &goes_round_again));
        yields
    }

    /// Gives every thread the first thread's values, which are one or two of type `i32` or `bool`.
    fn broadcast<'b>(&mut self, builder: &'b Builder, values: &[Expr<'b>]) -> Vec<Expr<'b>> {
        if block_size(builder).as_int() == Some(1) {
            return values.to_vec();
        }
        let words = *self.words.get_or_insert_with(|| {
            let mut words = Memory::new("agreed", Space::Shared, Scalar::I32, Size::Fixed(2));
            words.extra = true;
            builder.add_memory(words)
        });
        let place_of = |position: usize| Place::new(words, builder.int(Scalar::I32, position as u32));

        builder.when(thread_rank(builder).eq(0), || {
            for (position, &value) in values.iter().enumerate() {
                let is_bool = value.scalar() == Scalar::Bool;
                builder.store(
                    place_of(position),
                    if is_bool { value.select(builder.int(Scalar::I32, 1), 0) } else { value },
                );
            }
        });
        barrier_unless_alone(builder, SHARED_FENCE);
        let mut agreed = Vec::new();
        for (position, value) in values.iter().enumerate() {
            let word = builder.load(place_of(position), Scalar::I32);
            agreed.push(if value.scalar() == Scalar::Bool { word.ne(0) } else { word });
        }
        // The next broadcast must wait until all have read this one.
        barrier_unless_alone(builder, SHARED_FENCE);
        agreed
    }
}

/// In a block of one thread FXC turns shared memory into registers, and so sees through the broadcast.
fn barrier_unless_alone(builder: &Builder, fence: Fence) {
    let has_fixed_company = Axis::ALL.into_iter().any(|axis| builder.kernel().grid.group_extent(axis) > Some(1));
    let has_company = block_size(builder).ne(1);
    if has_fixed_company {
        builder.barrier(fence);
    } else if has_company.constant().is_none() {
        builder.when(has_company, || builder.barrier(fence));
    }
}
