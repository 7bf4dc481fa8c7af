use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sylvite_ir::{
    Expr, Kernel, Memory, MemoryId, Op, Place, Result, Rewriter, Scalar, Scope, Size, Space, Stmt, StmtId,
};

use crate::analysis::{
    Affine, Aliasing, FactsInScope, Term, UniformityInfo, accesses, executions, integer_range, shared_words,
    threads_in_block,
};
use crate::transform::{SHARED_FENCE, StmtRewrite, build_loop, thread_rank};
use crate::{Context, pass};

pass! {
    /// Combines a block's atomics in shared memory, and sends only the totals to the buffer.
    ///
    /// Atomics on one element of a buffer take turns across the whole device. So where a block's atomics fall on a few
    /// elements, as in a histogram or a sum, it gets a copy of those that starts out as the operation's identity. An entry
    /// that is still the identity at the end is not sent, so no element is touched that was not before. Floats are left
    /// alone, since partial sums would round differently.
    ///
    /// ```text
    /// for i in range(0, 16) { atomic add(counts[i32(src[...])], 1) }
    /// ```
    /// becomes
    /// ```text
    /// counts.partial[x] = 0
    /// barrier(shared)
    /// for i in range(0, 16) { atomic add(counts.partial[i32(src[...])], 1) }
    /// barrier(shared)
    /// if counts.partial[x] != 0 { atomic add(counts[x], counts.partial[x]) }
    /// ```
    pub struct CombineAtomics = "combine-atomics", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let mut buffers = Vec::from_iter(kernel.updated_memories());
    buffers.retain(|&buffer| kernel[buffer].space == Space::Buffer);
    buffers.sort();
    let (Some(thread_count), Some(mut words)) = (threads_in_block(kernel), shared_words(kernel)) else {
        context.remarks().idle("the size of the block or of its shared memory is known only at launch");
        return Ok(None);
    };
    if buffers.is_empty() || thread_count == 0 || kernel.grid.never_fits() {
        context.remarks().idle("the kernel has no atomic on a buffer, or its block is too large");
        return Ok(None);
    }
    let tuning = &context.options().tuning;
    let planner = Planner {
        kernel,
        aliasing: Aliasing::of(kernel, context.options()),
        facts: FactsInScope::of(kernel),
        uniformity: UniformityInfo::of(kernel),
    };
    let mut tables = Vec::new();
    for buffer in buffers {
        let (name, span) = (&kernel[buffer].name, kernel[buffer].span);
        let Some(table) = planner.table_for(buffer) else {
            let why = "its accesses are not all one kind of integer atomic, in a bounded range";
            context.remarks().missed(span, format_args!("`{name}` is not combined: {why}"));
            continue;
        };
        let atomics_in_block =
            executions(kernel, kernel.body(), &|id| table.positions.contains_key(&id)) * u64::from(thread_count);
        let pays = atomics_in_block >= u64::from(tuning.atomics_min_reuse()) * u64::from(table.length);
        if pays && words + u64::from(table.length) <= tuning.atomics_max_words().into() {
            words += u64::from(table.length);
            context.remarks().applied(span, format_args!("`{name}`: combined in {} shared words", table.length));
            tables.push(table);
        } else {
            let why = format_args!("a block makes {atomics_in_block} atomics on {} elements", table.length);
            context.remarks().missed(span, format_args!("`{name}` is not combined: {why}"));
        }
    }
    if tables.is_empty() {
        return Ok(None);
    }
    context.count("buffers", tables.len() as u64);
    kernel.rewrite_body(|rewriter| build_body(rewriter, &tables, thread_count)).map(Some)
}

/// The elements `buffer[origin..origin + length]`, where the origin is the same throughout a block.
struct Table {
    buffer: MemoryId,
    op: Op,
    origin: Affine,
    length: u32,
    /// The position in the table of each atomic's element.
    positions: IndexMap<StmtId, Affine, FxBuildHasher>,
}

struct Planner<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    facts: FactsInScope<'k>,
    uniformity: UniformityInfo,
}

impl Planner<'_> {
    /// `None` unless every access to the buffer is one kind of atomic on an integer word, in a bounded range.
    fn table_for(&self, buffer: MemoryId) -> Option<Table> {
        let kernel = self.kernel;
        let has_words = matches!(kernel[buffer].element, Scalar::I32 | Scalar::U32);
        if !has_words || !self.aliasing.loads_what_was_stored(buffer) || !self.aliasing.class_of(buffer).is_one_memory()
        {
            return None;
        }
        let scopes = kernel.scopes();
        let is_fixed = |term: &Term| {
            let is_known_at_start = |&factor| scopes[factor] == Scope::EVERYWHERE;
            term.factors.iter().all(|factor| is_known_at_start(factor) && self.uniformity.is_block_uniform(*factor))
        };

        let mut op_and_base = None;
        let mut offsets = IndexMap::<StmtId, Affine, FxBuildHasher>::default();
        let (mut lowest, mut highest) = (i128::MAX, i128::MIN);
        for access in accesses(kernel, &kernel.body().stmts).filter(|access| access.place.memory == buffer) {
            let Stmt::Atomic { op, .. } = kernel[access.stmt] else { return None };
            let index = self.aliasing.address(access.place)?.index;
            let base = index.filter_terms(is_fixed);
            let offset = &index - &base;
            if op == Op::Mul || *op_and_base.get_or_insert((op, base.clone())) != (op, base) {
                return None;
            }
            let (least, most) = self.range_of(&offset)?;
            (lowest, highest) = (lowest.min(least), highest.max(most));
            offsets.insert(access.stmt, offset);
        }
        let (op, base) = op_and_base?;
        let length = u32::try_from(highest - lowest + 1).ok()?;
        let start = Affine::from(i32::try_from(lowest).ok()?);
        let positions = offsets.into_iter().map(|(stmt, offset)| (stmt, &offset - &start)).collect();
        Some(Table { buffer, op, origin: &base + &start, length, positions })
    }

    /// The least and the greatest value of a sum of bounded values, without wrapping.
    fn range_of(&self, form: &Affine) -> Option<(i128, i128)> {
        let (mut lowest, mut highest) = (i128::from(form.offset()), i128::from(form.offset()));
        for term in form.terms() {
            let [factor] = term.factors[..] else { return None };
            let range = integer_range(self.kernel, &self.facts, factor);
            let [first, last] = [range.start(), range.end()].map(|end| end * i128::from(term.coefficient));
            lowest += first.min(last);
            highest += first.max(last);
        }
        Some((lowest, highest))
    }
}

fn build_body(rewriter: &Rewriter, tables: &[Table], thread_count: u32) {
    let (old, builder) = (rewriter.old, rewriter.new);
    let mut redirection = Redirection::default();
    let mut partials = Vec::new();
    for table in tables {
        let buffer = &old[table.buffer];
        let name = format!("{}.partial", buffer.name);
        let partial = builder.add_memory(Memory::new(name, Space::Shared, buffer.element, Size::Fixed(table.length)));
        let identity = builder.int(buffer.element, identity_of(table.op, buffer.element));
        for_each_entry(rewriter, table, thread_count, |entry| builder.store(Place::new(partial, entry), identity));
        redirection.places.extend(table.positions.iter().map(|(&stmt, position)| (stmt, (partial, position))));
        partials.push((table, partial, identity));
    }
    builder.barrier(SHARED_FENCE);
    redirection.inline(rewriter, old.body());
    builder.barrier(SHARED_FENCE);
    for (table, partial, identity) in partials {
        for_each_entry(rewriter, table, thread_count, |entry| {
            let total = builder.load(Place::new(partial, entry), identity.scalar());
            let index = table.origin.build_onto(entry, |factor| rewriter.value(factor));
            builder.when(total.ne(identity), || builder.atomic(table.op, Place::new(table.buffer, index), total));
        });
    }
}

fn identity_of(op: Op, ty: Scalar) -> i128 {
    match op {
        Op::Min => ty.highest(),
        Op::Max => ty.lowest(),
        Op::And => -1,
        _ => 0,
    }
}

/// Shares the entries of a table out among the threads of the block.
fn for_each_entry<'b>(rewriter: &Rewriter<'b>, table: &Table, thread_count: u32, visit: impl Fn(Expr<'b>)) {
    let builder = rewriter.new;
    let in_round = |round: Expr<'b>| {
        let entry = round * thread_count + thread_rank(builder);
        if table.length.is_multiple_of(thread_count) {
            visit(entry);
        } else {
            builder.when(entry.lt(table.length), || visit(entry));
        }
        Vec::new()
    };
    let zero = builder.int(Scalar::I32, 0);
    if table.length <= thread_count {
        in_round(zero);
    } else {
        let round = builder.var(Scalar::I32).named("round");
        build_loop(round, zero, zero.like(table.length.div_ceil(thread_count)), &[], |_| in_round(round));
    }
}

/// Sends atomics to their shared copies.
#[derive(Default)]
struct Redirection<'t> {
    places: FxHashMap<StmtId, (MemoryId, &'t Affine)>,
}

impl StmtRewrite for Redirection<'_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let Some(&(partial, position)) = self.places.get(&id) else { return self.copy(rewriter, id) };
        let position = position.build_onto(rewriter.new.int(Scalar::I32, 0), |factor| rewriter.value(factor));
        rewriter.copy_at(id, Place::new(partial, position));
    }
}
