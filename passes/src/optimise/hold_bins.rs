use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{
    Builder, Expr, Kernel, Loop, Memory, MemoryId, Place, Region, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId,
    Value,
};

use crate::analysis::{
    Access, Affine, Aliasing, CodeSize, Effects, FactsInScope, Separation, UniformityInfo, accesses, executions,
    fallback_stmts, integer_range,
};
use crate::transform::{StmtRewrite, build_loop, counted_loops, under_test};
use crate::{Context, Tuning, pass};

pass! {
    /// Keeps a thread's own histogram of a few bins in registers while a loop updates it.
    ///
    /// A bin may be several elements, such as the planes of a sum. It is loaded when the thread first touches it, and
    /// stored after the loop only if it was touched, so the thread accesses no element that it did not before. Registers
    /// cannot be indexed, so selects choose the bin.
    ///
    /// ```text
    /// for i in range(0, 64) {
    ///   let bin = src[i] & 1
    ///   sums[x + bin * stride] = sums[x + bin * stride] + 1
    /// }
    /// ```
    /// becomes, under a test that the stride is not zero,
    /// ```text
    /// for i in range(0, 64) {
    ///   let bin = src[i] & 1
    ///   let old = if touched & (1 << bin) == 0 { sums[x + bin * stride] } else { select(bin == 1, held[1], held[0]) }
    ///   held[0] = select(bin == 0, old + 1, held[0])
    ///   held[1] = select(bin == 1, old + 1, held[1])
    ///   touched = touched | (1 << bin)
    /// }
    /// for bin in range(0, 2) {
    ///   if touched & (1 << bin) != 0 { sums[x + bin * stride] = select(bin == 1, held[1], held[0]) }
    /// }
    /// ```
    pub struct HoldBins = "hold-bins", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let loops = counted_loops(kernel);
    if loops.is_empty() {
        context.remarks().idle("the kernel has no loop");
        return Ok(None);
    }
    let options = context.options();
    let aliasing = Aliasing::of(kernel, options);
    let loop_indices = loops.iter().map(|(_, for_loop)| for_loop.index).collect();
    let finder = Finder { kernel, aliasing, facts: FactsInScope::of(kernel), loop_indices, tuning: &options.tuning };
    let mut passed_over = fallback_stmts(kernel);
    let mut histograms = FxHashMap::default();
    for (id, for_loop) in loops {
        if !passed_over.contains(&id)
            && let Some(histogram) = finder.histogram_of(id, for_loop)
        {
            passed_over.extend(kernel.walk(&for_loop.body).map(|(inner, _)| inner));
            histograms.insert(id, histogram);
        }
    }
    if !histograms.is_empty() {
        let (uniformity, sizes) = (UniformityInfo::of(kernel), CodeSize::on_target(kernel, options));
        let max_size = options.tuning.accumulators_max_size().into();
        histograms.retain(|&id, histogram| {
            let mut accesses_and_loop = histogram.planes_of_accesses.keys().chain([&id]);
            sizes.inside(id) <= max_size && !accesses_and_loop.any(|&stmt| uniformity.stmt_steers_barrier(stmt))
        });
    }
    if histograms.is_empty() {
        context.remarks().idle("no small loop updates a few bins of a buffer that are the thread's own");
        return Ok(None);
    }
    for (id, _) in kernel.stmts() {
        if let Some(Histogram { memory, bin_count, .. }) = histograms.get(&id) {
            let what = format_args!("{bin_count} bins of `{}` are held in registers", kernel[*memory].name);
            context.remarks().applied(kernel.stmt_span(id), what);
        }
    }
    context.count("histograms held", histograms.len() as u64);
    Loops { histograms: &histograms }.apply(kernel).map(Some)
}

/// The elements `memory[plane + bin * step]`, where the loop changes nothing but the bin.
struct Histogram {
    memory: MemoryId,
    bin: Value,
    lowest_bin: i32,
    bin_count: u32,
    step: Affine,
    planes: IndexSet<Affine, FxBuildHasher>,
    /// In program order. They all lie in one region, which loads and then stores each plane.
    planes_of_accesses: IndexMap<StmtId, usize, FxBuildHasher>,
    separation: Separation,
}

impl Histogram {
    /// The index of a plane in the bin with this number, counting from zero.
    fn index(&self, plane: &Affine, bin_number: u32) -> Affine {
        plane.plus_scaled(&self.step, self.lowest_bin.wrapping_add_unsigned(bin_number))
    }

    /// The test that all its elements differ. `None` if two never do.
    fn separation_of_elements(&self) -> Option<Separation> {
        let bins_of = |plane| (0..self.bin_count).map(move |bin_number| self.index(plane, bin_number));
        let plane_by_plane: Vec<Affine> = self.planes.iter().flat_map(bins_of).collect();
        let mut pairwise = Separation::default();
        if !pairwise.require_all(&plane_by_plane) {
            return None;
        }
        if pairwise.test_count() <= plane_by_plane.len() {
            return Some(pairwise);
        }
        // The host has computed where each plane starts, so every pair would need a test of its own.
        let planes_of = |bin_number| self.planes.iter().map(move |plane| self.index(plane, bin_number));
        let bin_by_bin = (0..self.bin_count).flat_map(planes_of).collect();
        let mut by_order = Separation::default();
        by_order.require_ascending(vec![plane_by_plane, bin_by_bin]);
        Some(by_order)
    }
}

struct Finder<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    facts: FactsInScope<'k>,
    loop_indices: FxHashSet<Value>,
    tuning: &'k Tuning,
}

impl Finder<'_> {
    fn histogram_of(&self, id: StmtId, for_loop: &Loop) -> Option<Histogram> {
        let effects = Effects::of_region(self.kernel, &for_loop.body);
        if effects.synchronises() {
            return None;
        }
        let mut buffers = effects.written().filter(|&memory| {
            let is_buffer = self.kernel[memory].space == Space::Buffer;
            is_buffer && self.aliasing.class_of(memory).is_one_memory() && self.aliasing.loads_what_was_stored(memory)
        });
        buffers.find_map(|memory| self.histogram_in(id, for_loop, memory))
    }

    fn histogram_in(&self, id: StmtId, for_loop: &Loop, memory: MemoryId) -> Option<Histogram> {
        let all = accesses(self.kernel, &for_loop.body.stmts);
        let own: Vec<Access> = all.filter(|access| access.place.memory == memory).collect();
        let mut histogram = self.without_planes(for_loop, own.first()?)?;

        let mut stored_planes = FxHashSet::default();
        for access in &own {
            let index = self.aliasing.address(access.place)?.index;
            let plane = &index - &(&histogram.step * &Affine::from(histogram.bin));
            if access.is_atomic || !plane.factors().all(|factor| self.aliasing.forms().is_invariant(factor, for_loop)) {
                return None;
            }
            let (position, is_new) = histogram.planes.insert_full(plane);
            if access.writes && is_new {
                return None;
            }
            stored_planes.extend(access.writes.then_some(position));
            histogram.planes_of_accesses.insert(access.stmt, position);
        }

        let registers = histogram.planes.len() * histogram.bin_count as usize;
        let has_registers = registers <= self.tuning.bins_max_elements() as usize;
        if stored_planes.len() < histogram.planes.len() || !has_registers || !self.pays(id, &histogram) {
            return None;
        }
        histogram.separation = histogram.separation_of_elements()?;
        Some(histogram)
    }

    /// The bins of an access whose index has one factor that changes in the loop, and that takes few values.
    fn without_planes(&self, for_loop: &Loop, access: &Access) -> Option<Histogram> {
        let forms = self.aliasing.forms();
        let index = self.aliasing.address(access.place)?.index;
        let bin = index.factors().find(|&factor| !forms.is_invariant(factor, for_loop))?;
        let step = index.derivative(bin)?;
        let range = integer_range(self.kernel, &self.facts, bin);
        let bin_count = u32::try_from(range.end() - range.start() + 1).ok()?;
        let has_few_bins = (2..=self.tuning.bins_max_bins()).contains(&bin_count);
        // A bin that a loop counts through is better served by unrolling, or by holding it in an inner loop.
        let is_counter = self.loop_indices.contains(&bin);
        if !has_few_bins || is_counter || !step.factors().all(|factor| forms.is_invariant(factor, for_loop)) {
            return None;
        }
        Some(Histogram {
            memory: access.place.memory,
            bin,
            lowest_bin: *range.start() as i32,
            bin_count,
            step,
            planes: IndexSet::default(),
            planes_of_accesses: IndexMap::default(),
            separation: Separation::default(),
        })
    }

    /// Whether the accesses lie in one region, which runs often enough to meet each bin twice.
    fn pays(&self, id: StmtId, histogram: &Histogram) -> bool {
        let mut whole_loop = Region::default();
        whole_loop.stmts.push(id);
        let accesses = &histogram.planes_of_accesses;
        let mut inner_regions = self.kernel.walk(&whole_loop).flat_map(|(_, stmt)| stmt.regions());
        let is_access = |id: StmtId| accesses.contains_key(&id);
        let has_one_region =
            inner_regions.any(|region| region.stmts.iter().filter(|&&id| is_access(id)).count() == accesses.len());
        let updates = executions(self.kernel, &whole_loop, &is_access) / accesses.len() as u64;
        has_one_region && updates >= 2 * u64::from(histogram.bin_count)
    }
}

/// Finds the loops that hold a histogram.
struct Loops<'h> {
    histograms: &'h FxHashMap<StmtId, Histogram>,
}

impl StmtRewrite for Loops<'_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let Some(histogram) = self.histograms.get(&id) else { return self.copy(rewriter, id) };
        let results = rewriter.old[id].results();
        let new_results = under_test(rewriter, id, &histogram.separation, || {
            let mut registers = Registers::allocate(rewriter, histogram);
            registers.copy(rewriter, id);
            registers.store_touched_bins(rewriter);
            rewriter.values(results)
        });
        rewriter.bind_all(results, &new_results);
    }
}

/// The private arrays that stand for a histogram during its loop.
struct Registers<'h> {
    histogram: &'h Histogram,
    element: Scalar,
    /// The bins of the first plane, then those of the next.
    held: MemoryId,
    /// The planes of one bin, from the first access of an iteration to the last.
    current: MemoryId,
    /// One word, with a bit for each bin that has been loaded.
    touched: Place,
}

impl StmtRewrite for Registers<'_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let accesses = &self.histogram.planes_of_accesses;
        let Some((position, _, &plane)) = accesses.get_full(&id) else { return self.copy(rewriter, id) };
        let builder = rewriter.new;
        let bin_number = rewriter.value(self.histogram.bin).cast(Scalar::I32) - self.histogram.lowest_bin;
        if position == 0 {
            self.fetch_current(rewriter, bin_number);
        }
        let place = element_of(self.current, builder, plane as u32);
        match rewriter.old[id] {
            Stmt::Load { result, .. } => rewriter.bind(result, builder.load(place, self.element)),
            _ => rewriter.copy_at(id, place),
        }
        if position + 1 == accesses.len() {
            self.put_current_back(bin_number);
        }
    }
}

fn element_of(array: MemoryId, builder: &Builder, index: u32) -> Place {
    Place::new(array, builder.int(Scalar::I32, index))
}

impl<'h> Registers<'h> {
    fn allocate(rewriter: &Rewriter, histogram: &'h Histogram) -> Registers<'h> {
        let (builder, memory) = (rewriter.new, &rewriter.old[histogram.memory]);
        let cleared_array = |role: &str, element: Scalar, length: u32| {
            let array = Memory::new(format!("{}.{role}", memory.name), Space::Private, element, Size::Fixed(length));
            let array = builder.add_memory(array);
            for index in 0..length {
                builder.store(element_of(array, builder, index), builder.int(element, 0));
            }
            array
        };
        let plane_count = histogram.planes.len() as u32;
        let held = cleared_array("held", memory.element, plane_count * histogram.bin_count);
        let current = cleared_array("current", memory.element, plane_count);
        let touched = element_of(cleared_array("touched", Scalar::I32, 1), builder, 0);
        Registers { histogram, element: memory.element, held, current, touched }
    }

    fn planes(&self) -> Range<u32> {
        0..self.histogram.planes.len() as u32
    }

    fn register(&self, builder: &Builder, plane: u32, bin_number: u32) -> Place {
        element_of(self.held, builder, plane * self.histogram.bin_count + bin_number)
    }

    fn read_held<'b>(&self, plane: u32, bin_number: Expr<'b>) -> Expr<'b> {
        let builder = bin_number.builder();
        let contents = |number| builder.load(self.register(builder, plane, number), self.element);
        let mut chosen = contents(0);
        for number in 1..self.histogram.bin_count {
            chosen = bin_number.eq(number).select(contents(number), chosen);
        }
        chosen
    }

    /// Takes a bin out of the registers or, the first time, out of the buffer.
    fn fetch_current<'b>(&self, rewriter: &Rewriter<'b>, bin_number: Expr<'b>) {
        let builder = rewriter.new;
        for plane in self.planes() {
            builder.store(element_of(self.current, builder, plane), self.read_held(plane, bin_number));
        }
        let touched = builder.load(self.touched.clone(), Scalar::I32);
        let bit = bin_number.like(1) << bin_number;
        builder.when((touched & bit).eq(0), || {
            for plane in self.planes() {
                let loaded = builder.load(self.in_buffer(rewriter, plane, bin_number), self.element);
                builder.store(element_of(self.current, builder, plane), loaded);
            }
        });
        builder.store(self.touched.clone(), touched | bit);
    }

    fn put_current_back(&self, bin_number: Expr) {
        let builder = bin_number.builder();
        for plane in self.planes() {
            let current = builder.load(element_of(self.current, builder, plane), self.element);
            for number in 0..self.histogram.bin_count {
                let register = self.register(builder, plane, number);
                let previous = builder.load(register.clone(), self.element);
                builder.store(register, bin_number.eq(number).select(current, previous));
            }
        }
    }

    fn store_touched_bins(&self, rewriter: &Rewriter) {
        let builder = rewriter.new;
        let touched = builder.load(self.touched.clone(), Scalar::I32);
        let bin_number = builder.var(Scalar::I32).named("bin");
        build_loop(bin_number, touched.like(0), touched.like(self.histogram.bin_count), &[], |_| {
            builder.when(((touched >> bin_number) & 1).eq(1), || {
                for plane in self.planes() {
                    builder.store(self.in_buffer(rewriter, plane, bin_number), self.read_held(plane, bin_number));
                }
            });
            Vec::new()
        });
    }

    fn in_buffer<'b>(&self, rewriter: &Rewriter<'b>, plane: u32, bin_number: Expr<'b>) -> Place {
        let build = |form: &Affine| form.build_onto(bin_number.like(0), |factor| rewriter.value(factor));
        let first_bin = self.histogram.index(&self.histogram.planes[plane as usize], 0);
        Place::new(self.histogram.memory, build(&first_bin) + bin_number * build(&self.histogram.step))
    }
}
