use std::cmp::Reverse;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Memory, MemoryId, Place, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId};

use super::promote_shared::plain_shared_arrays;
use crate::analysis::{IndexRange, accesses, index_ranges, shared_words};
use crate::bits::{from_bits, to_bits};
use crate::transform::StmtRewrite;
use crate::{Capability, Context, MAX_SHARED_BYTES, pass};

/// Each segment is compared with all the others.
const MAX_SEGMENTS: usize = 256;

pass! {
    /// Lays shared arrays out by lifetime, so that more blocks fit on a core at once.
    ///
    /// The arrays are cut into *segments*: the stretches that accesses can reach. A segment lives from the phase of its
    /// first access to that of its last, where barriers end the phases. All go into one array, in which those that are
    /// never live together lie over one another. If their types differ, that array holds words.
    ///
    /// ```text
    /// shared a: f32[64]
    /// shared b: i32[64]
    /// a[x] = ...; barrier(shared); ... = a[63 - x]; barrier(shared)
    /// b[x] = ...; barrier(shared); ... = b[63 - x]
    /// ```
    /// becomes the same with `shared overlay: u32[64]` for both.
    pub struct ShrinkShared = "shrink-shared", run, after: [Vectors, Predicates], introduces: [Int8, Int16]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let options = context.options();
    let has_halves = options.target().has(Capability::SixteenBitTypes);
    let mut arrays = plain_shared_arrays(kernel);
    arrays.retain(|&array| takes_a_word(kernel[array].element, has_halves));
    let Some(words_before) = shared_words(kernel).filter(|_| !arrays.is_empty()) else {
        context.remarks().idle("the kernel has no shared array of fixed size that could share its room");
        return Ok(None);
    };

    let mut segments = segments_of(kernel, &arrays);
    if segments.is_empty() || segments.len() > MAX_SEGMENTS {
        context.remarks().idle("the shared arrays do not divide into a few parts with known lifetimes");
        return Ok(None);
    }
    let length = place(&mut segments);
    let words_replaced: u64 = arrays.iter().map(|&array| u64::from(length_of(&kernel[array]))).sum();
    let words_after = words_before - words_replaced + length;
    let saves_enough = 100 * words_after <= u64::from(100 - options.tuning.shrink_min_percent()) * words_before;
    // Beyond the limit, narrow elements are packed instead.
    if !saves_enough || words_after >= words_before || 4 * words_after > MAX_SHARED_BYTES {
        let why = format_args!("by lifetime, its {words_before} words would still take {words_after}");
        context.remarks().missed(kernel.span, format_args!("shared memory is not laid out again: {why}"));
        return Ok(None);
    }
    context.remarks().applied(kernel.span, format_args!("{words_before} words of shared memory become {words_after}"));
    context.count("words saved", words_before - words_after);

    let first_type = kernel[segments[0].array].element;
    let has_one_type = segments.iter().all(|segment| kernel[segment.array].element == first_type);
    let element = if has_one_type { first_type } else { Scalar::U32 };
    let mut shifts = FxHashMap::default();
    for segment in &segments {
        let shift = (i128::from(segment.offset) - segment.range.lowest) as i32;
        shifts.extend(segment.accesses.iter().map(|&access| (access, shift)));
    }
    let rewritten = kernel.rewrite_body(|rewriter| {
        let array = rewriter.new.add_memory(Memory::new("overlay", Space::Shared, element, Size::Fixed(length as u32)));
        Overlay { array, element, shifts }.inline(rewriter, kernel.body());
    });
    rewritten.map(Some)
}

/// Whether an element takes one word of shared memory, and can be turned into a `u32` and back by a conversion.
fn takes_a_word(element: Scalar, has_halves: bool) -> bool {
    match element.bits() {
        32 => true,
        16 => element.is_int() && !has_halves,
        _ => element.is_int() && element.bits() == 8,
    }
}

fn length_of(array: &Memory) -> u32 {
    if let Size::Fixed(length) = array.size { length } else { 0 }
}

struct Segment {
    array: MemoryId,
    range: IndexRange,
    phases: RangeInclusive<u32>,
    accesses: Vec<StmtId>,
    /// Where it starts in the new array.
    offset: u64,
}

impl Segment {
    fn length(&self) -> u64 {
        (self.range.highest - self.range.lowest + 1) as u64
    }

    fn is_live_with(&self, other: &Segment) -> bool {
        self.phases.start() <= other.phases.end() && other.phases.start() <= self.phases.end()
    }
}

/// Only the barriers of the kernel's own body count, since every thread passes each of those exactly once.
fn segments_of(kernel: &Kernel, arrays: &FxHashSet<MemoryId>) -> Vec<Segment> {
    let ranges = index_ranges(kernel, |memory| arrays.contains(&memory) && length_of(&kernel[memory]) > 0);
    let mut reached = Vec::new();
    let mut phase = 0;
    for &id in &kernel.body().stmts {
        phase += u32::from(matches!(kernel[id], Stmt::Barrier(fence) if fence.shared));
        for access in accesses(kernel, &[id]) {
            reached.extend(ranges.get(&access.stmt).map(|&range| (access.place.memory, range, phase, access.stmt)));
        }
    }
    reached.sort_by_key(|&(array, range, ..)| (array, range));

    let mut segments: Vec<Segment> = Vec::new();
    for (array, range, phase, access) in reached {
        match segments.last_mut() {
            Some(last) if last.array == array && last.range.overlaps(range) => {
                last.range = last.range.hull(range);
                last.phases = phase.min(*last.phases.start())..=phase.max(*last.phases.end());
                last.accesses.push(access);
            }
            _ => segments.push(Segment { array, range, phases: phase..=phase, accesses: vec![access], offset: 0 }),
        }
    }
    segments
}

/// Gives each segment the lowest offset that is free while it lives, longest first. Returns the length of the whole.
fn place(segments: &mut [Segment]) -> u64 {
    segments.sort_by_key(|segment| Reverse(segment.length()));
    let mut total = 0;
    for position in 0..segments.len() {
        let (placed, segment) = (&segments[..position], &segments[position]);
        let mut neighbours: Vec<&Segment> = placed.iter().filter(|other| other.is_live_with(segment)).collect();
        neighbours.sort_by_key(|other| other.offset);
        let mut offset = 0;
        for neighbour in neighbours {
            if offset + segment.length() > neighbour.offset {
                offset = offset.max(neighbour.offset + neighbour.length());
            }
        }
        total = total.max(offset + segment.length());
        segments[position].offset = offset;
    }
    total
}

struct Overlay {
    array: MemoryId,
    element: Scalar,
    /// What is added to the index of each access that moves there.
    shifts: FxHashMap<StmtId, i32>,
}

impl StmtRewrite for Overlay {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (old, builder) = (rewriter.old, rewriter.new);
        let (Some(&shift), Some(place)) = (self.shifts.get(&id), old[id].place()) else {
            return self.copy(rewriter, id);
        };
        let new_place = Place::new(self.array, rewriter.value(place.index()) + shift);
        match old[id] {
            _ if old[place.memory].element == self.element => rewriter.copy_at(id, new_place),
            Stmt::Load { result, .. } => {
                rewriter.bind(result, from_bits(builder.load(new_place, self.element), old.ty(result).scalar));
            }
            Stmt::Store { value, .. } => builder.store(new_place, to_bits(rewriter.value(value)).cast(self.element)),
            _ => unreachable!("a plain array has only loads and stores"),
        }
    }
}
