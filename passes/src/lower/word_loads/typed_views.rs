//! The kernels that are faster with typed, writable views, although native bindings have others.
//!
//! A structured or raw view serves more loads in a cycle. But it checks bounds and forms addresses with instructions of
//! its own, and a driver may move a read-only load down to its use. So it loses wherever throughput is not the limit.

use rustc_hash::FxHashSet;
use sylvite_ir::{Kernel, Space, Stmt, StmtId};

use crate::Tuning;
use crate::analysis::{Affine, AffineForms, CodeSize, accesses, executions, threads_in_block};

/// The shortest run of consecutive words whose stores take most of a kernel's time.
const MIN_RUN: i32 = 4;

/// Why the kernel should keep typed views, if it should.
pub fn reason_for_typed_views(kernel: &Kernel, tuning: &Tuning) -> Option<&'static str> {
    if tuning.views_as_halide() != 0 {
        Some("`word-loads.as-halide` asks for them")
    } else if has_deep_batches(kernel, tuning) {
        Some("its few threads wait for memory, and need their loads issued in order")
    } else if has_strided_stores(kernel) {
        Some("neighbouring threads store words that are not neighbours")
    } else if has_few_loads(kernel, tuning) {
        Some("it works in shared memory, and loads are a small part of its time")
    } else {
        None
    }
}

fn is_buffer_load(kernel: &Kernel, id: StmtId) -> bool {
    matches!(&kernel[id], Stmt::Load { place, .. } if kernel[place.memory].space == Space::Buffer)
}

fn is_buffer_store(kernel: &Kernel, id: StmtId) -> bool {
    matches!(&kernel[id], Stmt::Store { place, .. } if kernel[place.memory].space == Space::Buffer)
}

/// Whether a small block has a loop like those that `batch-loops` makes for it.
fn has_deep_batches(kernel: &Kernel, tuning: &Tuning) -> bool {
    let is_deep_batch = |stmts: &[StmtId]| {
        let loads = stmts.iter().filter(|&&id| is_buffer_load(kernel, id)).count();
        let stores = stmts.iter().filter(|&&id| is_buffer_store(kernel, id)).count();
        loads.min(stores) > tuning.batch_iterations() as usize
    };
    let loops = kernel.stmts().filter(|(_, stmt)| matches!(stmt, Stmt::For(_)));
    let mut regions_in_loops = loops.flat_map(|(_, stmt)| stmt.regions()).flat_map(|body| {
        let arms = body.stmts.iter().flat_map(|&id| kernel[id].regions());
        arms.chain([body])
    });
    let has_small_block = threads_in_block(kernel).is_some_and(|count| count <= tuning.batch_small_block());
    has_small_block && regions_in_loops.any(|region| is_deep_batch(&region.stmts))
}

/// Whether each thread stores a run of consecutive words, so that each store of a wave is spread out.
fn has_strided_stores(kernel: &Kernel) -> bool {
    let forms = AffineForms::of(kernel);
    let mut stored = FxHashSet::default();
    for access in accesses(kernel, &kernel.body().stmts) {
        if is_buffer_store(kernel, access.stmt) && kernel[access.place.memory].host.bits() == 32 {
            stored.insert((access.place.memory, forms.get(access.place.index()).clone()));
        }
    }
    stored.iter().any(|(buffer, first)| {
        (1..MIN_RUN).all(|distance| stored.contains(&(*buffer, first + &Affine::from(distance))))
    })
}

fn has_few_loads(kernel: &Kernel, tuning: &Tuning) -> bool {
    if kernel.memories().all(|(_, memory)| memory.space != Space::Shared) {
        return false;
    }
    let loads = executions(kernel, kernel.body(), &|id| is_buffer_load(kernel, id));
    let load_work = loads * u64::from(tuning.machine_typed_access());
    let all_work = load_work + CodeSize::of(kernel).executed_in(&kernel.body().stmts);
    100 * load_work < u64::from(tuning.views_min_load_share()) * all_work
}
