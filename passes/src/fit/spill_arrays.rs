use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Axis, Expr, Kernel, Memory, MemoryId, Op, Place, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId,
};

use crate::analysis::{UniformityInfo, accesses};
use crate::transform::{StmtRewrite, thread_rank};
use crate::{Capability, Context, MAX_SHARED_BYTES, pass};

/// The registers of Shader Model 5.1. Each element of a private array takes one, and other values go four to one.
const REGISTERS: u64 = 4096;
/// Registers for what the passes after this one add.
const SPARE_REGISTERS: u64 = 16;
/// Shared memory for what they add.
const SPARE_SHARED_BYTES: u64 = 16;

pass! {
    /// Moves the private arrays that would overflow the register file to shared memory or to a scratch buffer.
    ///
    /// FXC has 4,096 registers for a thread's arrays and its other values together (X4505). The largest arrays leave
    /// until the rest fit. One goes to shared memory if a copy for each thread has room there. Otherwise it goes, as
    /// words, to a [scratch buffer](reflection.md#the-scratch-buffer) that the host allocates for the launch.
    ///
    /// ```text
    /// for x in threads.x(64)
    /// private seen: f32[5000]
    /// seen[i] = v
    /// ```
    /// becomes
    /// ```text
    /// private seen: u32[5000] in scratch
    /// seen[i] = reinterpret<u32>(v)
    /// ```
    pub struct SpillArrays = "spill-arrays", run,
    after: [Vectors, Predicates, MixedArrays, IrregularAtomics, Int8, Int16, Int64, Float16, BFloat16]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if context.options().target().has(Capability::LargePrivateArrays) {
        return Ok(None);
    }
    let spilled = arrays_that_do_not_fit(kernel);
    if spilled.is_empty() {
        return Ok(None);
    }
    context.count("arrays spilled", spilled.len() as u64);
    let homes = choose_homes(kernel, &spilled);
    let rewritten = kernel.rewrite_body(|rewriter| {
        for &array in &spilled {
            rewriter.new.edit_memory(array, |memory| move_to(memory, homes[&array]));
        }
        Spilling { homes }.inline(rewriter, kernel.body());
    });
    rewritten.map(Some)
}

fn length_of(memory: &Memory) -> u64 {
    if let Size::Fixed(length) = memory.size { length.into() } else { 0 }
}

/// The fewest private arrays without which the rest fit, largest first.
fn arrays_that_do_not_fit(kernel: &Kernel) -> Vec<MemoryId> {
    let in_registers = kernel.memories().filter(|(_, memory)| memory.space == Space::Private && !memory.in_scratch);
    let mut arrays: Vec<(MemoryId, u64)> = in_registers.map(|(id, memory)| (id, length_of(memory))).collect();
    arrays.sort_by_key(|&(_, length)| Reverse(length));

    // No more values can be live at once than there are, and in a long kernel far fewer are.
    let for_values = (kernel.values().len() as u64 / 4).min(REGISTERS / 2) + SPARE_REGISTERS;
    let mut needed = for_values + arrays.iter().map(|&(_, length)| length).sum::<u64>();
    let mut spilled = Vec::new();
    for (array, length) in arrays {
        if needed <= REGISTERS {
            break;
        }
        needed -= length;
        spilled.push(array);
    }
    spilled
}

#[derive(Clone, Copy)]
enum Home {
    /// With the copies of this many threads interleaved, so that neighbouring threads use different banks.
    Shared {
        thread_count: u32,
    },
    Scratch,
}

fn choose_homes(kernel: &Kernel, arrays: &[MemoryId]) -> FxHashMap<MemoryId, Home> {
    let thread_count: Option<u32> = Axis::ALL.into_iter().map(|axis| kernel.grid.group_extent(axis)).product();
    let mut free_bytes = free_shared_bytes(kernel);
    let uniformity = UniformityInfo::of(kernel);
    let mut homes = FxHashMap::default();
    for &array in arrays {
        // An index that has the thread's rank in it would make the barrier look divergent.
        let mut own_accesses = accesses(kernel, &kernel.body().stmts).filter(|access| access.place.memory == array);
        let steers_barrier = own_accesses.any(|access| uniformity.stmt_steers_barrier(access.stmt));
        let bytes_per_thread = length_of(&kernel[array]) * u64::from(kernel[array].element.bytes().max(4));
        let home = match thread_count {
            Some(thread_count) if !steers_barrier && bytes_per_thread * u64::from(thread_count) <= free_bytes => {
                free_bytes -= bytes_per_thread * u64::from(thread_count);
                Home::Shared { thread_count }
            }
            _ => Home::Scratch,
        };
        homes.insert(array, home);
    }
    homes
}

/// Beside an array of dynamic size, nothing is sure to be free.
fn free_shared_bytes(kernel: &Kernel) -> u64 {
    let mut free_bytes = MAX_SHARED_BYTES - SPARE_SHARED_BYTES;
    for (_, memory) in kernel.memories().filter(|(_, memory)| memory.space == Space::Shared) {
        let Size::Fixed(length) = memory.size else { return 0 };
        free_bytes = free_bytes.saturating_sub(u64::from(length) * u64::from(memory.element.bytes().max(4)));
    }
    free_bytes
}

fn move_to(memory: &mut Memory, home: Home) {
    let length = length_of(memory) as u32;
    match home {
        Home::Shared { thread_count } => {
            memory.space = Space::Shared;
            memory.size = Size::Fixed(length * thread_count);
            memory.extra = true;
        }
        Home::Scratch => {
            memory.size = Size::Fixed(length.saturating_mul(memory.element.bytes().div_ceil(4)));
            memory.retype(Scalar::U32);
            memory.in_scratch = true;
        }
    }
}

struct Spilling {
    homes: FxHashMap<MemoryId, Home>,
}

impl StmtRewrite for Spilling {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (stmt, builder) = (&rewriter.old[id], rewriter.new);
        let Some((place, &home)) = stmt.place().and_then(|place| Some((place, self.homes.get(&place.memory)?))) else {
            return self.copy(rewriter, id);
        };
        let index = rewriter.value(place.index());
        match (home, stmt) {
            (Home::Shared { thread_count }, _) => {
                rewriter.copy_at(id, Place::new(place.memory, index * thread_count + thread_rank(builder)));
            }
            (Home::Scratch, &Stmt::Load { result, .. }) => {
                rewriter.bind(result, load_words(place.memory, index, rewriter.old.ty(result).scalar));
            }
            (Home::Scratch, &Stmt::Store { value, .. }) => store_words(place.memory, index, rewriter.value(value)),
            // The contract rules out atomics on private arrays.
            (Home::Scratch, _) => self.copy(rewriter, id),
        }
    }
}

fn load_words(array: MemoryId, index: Expr<'_>, ty: Scalar) -> Expr<'_> {
    let word_at = |index| Expr::builder(index).load(Place::new(array, index), Scalar::U32);
    match ty {
        Scalar::Bool => word_at(index).ne(0),
        Scalar::F64 => word_at(index * 2).binary(Op::DoubleFromWords, word_at(index * 2 + 1)),
        _ => word_at(index).reinterpret(ty),
    }
}

fn store_words<'b>(array: MemoryId, index: Expr<'b>, value: Expr<'b>) {
    let builder = index.builder();
    match value.scalar() {
        Scalar::Bool => builder.store(Place::new(array, index), value.select(builder.int(Scalar::U32, 1), 0)),
        Scalar::F64 => {
            builder.store(Place::new(array, index * 2), value.unary(Op::LowWord));
            builder.store(Place::new(array, index * 2 + 1), value.unary(Op::HighWord));
        }
        _ => builder.store(Place::new(array, index), value.reinterpret(Scalar::U32)),
    }
}
