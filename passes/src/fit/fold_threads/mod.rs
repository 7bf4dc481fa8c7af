//! Running a block of any size on a group that Direct3D can launch.
//!
//! The threads that the kernel asks for are *logical*. Each thread of the real group stands for several of them, one in
//! each *round*. Since every logical thread must reach a barrier before any goes on, the loop over rounds cannot enclose
//! one. It is distributed over the *phases* between barriers instead, as in MCUDA and pocl:
//!
//! 1. [`phases`] cuts each region into phases, and finds what a logical thread keeps from one phase to a later one.
//! 2. This file chooses the group. [`rounds`] then builds a loop around each phase. What is kept goes into private
//!    arrays, with a copy for each round.
//!
//! Where the launch chooses the counts, the original body stays too, under a test that the shader compiler decides.

mod phases;
mod rounds;

use sylvite_ir::limits::{MAX_LOGICAL_THREADS, MAX_THREADS, MAX_THREADS_Z};
use sylvite_ir::{Axis, Error, Grid, Kernel, Result, Size, Space, Stmt};

use crate::analysis::UniformityInfo;
use crate::transform::converge_barriers;
use crate::{Context, pass};
use phases::Phases;
use rounds::Rounds;

/// Where the launch chooses the counts, the arrays for what is kept must be sized for the most rounds that it may need.
/// They get this many words, which leaves the kernel half of the registers, and this many rounds at most.
const WORDS_FOR_ARRAYS: u64 = 2048;
const MAX_ROUNDS_WITH_ARRAYS: u64 = 64;
/// A block that needs rounds at every launch gets this many, even if its arrays must then leave the registers.
const MIN_ROUNDS_IF_NEVER_FITS: u32 = 16;

pass! {
    /// Runs a block of more than 1,024 threads, or more than 64 on z, on a smaller group that loops over them.
    ///
    /// The loop goes around each stretch of code between barriers, and what a thread keeps across a barrier goes into a
    /// private array. If the launch chooses the counts, the kernel has both forms, and a block that fits runs as it did.
    ///
    /// ```text
    /// for x in threads.x(2048)
    /// tile[x] = src[x]
    /// barrier(shared)
    /// out[x] = tile[2047 - x]
    /// ```
    /// becomes
    /// ```text
    /// fallback_group(1024, 1, 1)
    /// for round in range(0, 2) { tile[round * 1024 + x] = src[round * 1024 + x] }
    /// barrier(shared)
    /// for round in range(0, 2) { out[round * 1024 + x] = tile[2047 - (round * 1024 + x)] }
    /// ```
    pub struct FoldThreads = "fold-threads", run, after: [Vectors, Predicates, MixedArrays], introduces: [Division]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let grid = &kernel.grid;
    let fixed_counts: Option<Vec<u32>> = grid.threads.iter().map(|thread_loop| thread_loop.fixed()).collect();
    let always_fits = fixed_counts.is_some() && !grid.never_fits();
    if always_fits || grid.fallback_group.is_some() || grid.max_threads.is_some() {
        return Ok(None);
    }
    if let Some(error) = obstacle(kernel) {
        return if grid.never_fits() { Err(error) } else { Ok(None) };
    }
    let converged = converge_barriers(kernel)?;
    let kernel = converged.as_ref().unwrap_or(kernel);

    let uniformity = UniformityInfo::of(kernel);
    let phases = Phases::of(kernel, &uniformity);
    let (group, max_rounds) = match fixed_counts {
        Some(counts) => even_split(counts.iter().map(|&count| u64::from(count)).product()),
        None => {
            let group = largest_group(grid);
            let rounds = affordable_rounds(kernel, &phases, group);
            if grid.never_fits() {
                (group, rounds.max(MIN_ROUNDS_IF_NEVER_FITS))
            } else if rounds > 1 {
                (group, rounds)
            } else {
                return Ok(None);
            }
        }
    };
    context.count("phases", phases.count() as u64);

    let rewritten = kernel.rewrite_body(|rewriter| {
        let builder = rewriter.new;
        builder.edit_grid(|grid| {
            grid.fallback_group = Some(group);
            grid.max_threads = Some(max_rounds * group.iter().product::<u32>());
        });
        let build_folded = || Rounds::new(rewriter, &phases, group, max_rounds).build_body();
        if grid.never_fits() {
            return build_folded();
        }
        let as_it_was = builder.region(|| rewriter.scoped(|| rewriter.inline(kernel.body())));
        let folded = builder.region(|| {
            build_folded();
            Vec::new()
        });
        builder.branch(builder.block_fits(), as_it_was, folded);
    });
    rewritten.map(Some)
}

/// Why the kernel cannot be folded, if it cannot.
fn obstacle(kernel: &Kernel) -> Option<Error> {
    let counts = kernel.grid.threads.iter().map(|thread_loop| u128::from(thread_loop.fixed().unwrap_or(1)));
    if counts.product::<u128>() > MAX_LOGICAL_THREADS.into() {
        let message = format!("a block has more than {MAX_LOGICAL_THREADS} threads");
        return Some(Error::new(message).with_help("use a smaller tile").at(kernel.span));
    }
    let (wave, _) = kernel.stmts().find(|(_, stmt)| matches!(stmt, Stmt::Wave { .. }))?;
    let message = "a wave operation needs all its threads at once, and this block has more than Direct3D 12 allows";
    let help = format!("use at most {MAX_THREADS} threads, and {MAX_THREADS_Z} on z");
    Some(Error::new(message).with_help(help).at(kernel.stmt_span(wave)))
}

/// The group and the number of rounds that leave the fewest threads idle.
fn even_split(logical_threads: u64) -> ([u32; 3], u32) {
    let rounds = logical_threads.div_ceil(MAX_THREADS.into());
    ([logical_threads.div_ceil(rounds) as u32, 1, 1], rounds as u32)
}

/// The largest group for a block whose size the launch chooses. Fixed counts stay if they can, so that later passes know
/// the range of those ids in both forms of the body.
fn largest_group(grid: &Grid) -> [u32; 3] {
    if grid.never_fits() {
        return [MAX_THREADS, 1, 1];
    }
    let mut group = grid.threads.each_ref().map(|thread_loop| thread_loop.fixed().unwrap_or(1));
    let room = MAX_THREADS / group.iter().product::<u32>().max(1);
    match Axis::ALL.into_iter().find(|&axis| grid.threads[axis as usize].fixed().is_none()) {
        Some(Axis::Z) => group[2] = room.min(MAX_THREADS_Z),
        Some(axis) => group[axis as usize] = room,
        None => {}
    }
    group
}

/// How many rounds a group has the registers for.
fn affordable_rounds(kernel: &Kernel, phases: &Phases, group: [u32; 3]) -> u32 {
    let without_arrays = u64::from(MAX_LOGICAL_THREADS / group.iter().product::<u32>().max(1));
    let mut words_per_round = phases.kept_variables.len() as u64;
    let mut free_words = WORDS_FOR_ARRAYS;
    for (id, memory) in kernel.memories().filter(|(_, memory)| memory.space == Space::Private) {
        let Size::Fixed(length) = memory.size else { continue };
        free_words = free_words.saturating_sub(length.into());
        if phases.kept_arrays.contains(&id) {
            words_per_round += u64::from(length);
        }
    }
    match free_words.checked_div(words_per_round) {
        Some(rounds) => rounds.min(MAX_ROUNDS_WITH_ARRAYS) as u32,
        None => without_arrays as u32,
    }
}
