//! What a kernel needs before its atomic loads can be lowered to exchanges.
//!
//! An exchange differs from a load in two ways:
//!
//! - It is a write. Other threads may load an element during an atomic load, but not during an exchange, so their loads
//!   have to become exchanges too.
//! - No compiler believes that it gives every thread the same result, so no barrier may depend on one.

use std::borrow::Cow;
use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use sylvite_ir::{Kernel, MemoryId, Result, Rewrite, Rewriter, Stmt, StmtId};

use super::atomics::may_share_elements;
use crate::Options;
use crate::analysis::UniformityInfo;
use crate::transform::converge;

/// Makes atomic each load that may meet an atomic load which `becomes_an_exchange`, and converges the barriers that
/// depend on either.
pub(super) fn prepare_exchanged_loads<'k>(
    kernel: &'k Kernel,
    options: &Options,
    becomes_an_exchange: impl Fn(MemoryId) -> bool,
) -> Result<Cow<'k, Kernel>> {
    let loads = exchanged_loads(kernel, options, becomes_an_exchange);
    if loads.is_empty() {
        return Ok(Cow::Borrowed(kernel));
    }
    let uniformity = UniformityInfo::of(kernel);
    let steers_a_barrier = loads.iter().any(|&load| uniformity.stmt_steers_barrier(load));
    let mut prepared = kernel.rewrite(&MakeAtomic { loads })?;
    if steers_a_barrier {
        let uniformity = UniformityInfo::of(&prepared);
        prepared = converge(&prepared, |value| !uniformity.is_block_uniform(value))?;
    }
    Ok(Cow::Owned(prepared))
}

fn exchanged_loads(
    kernel: &Kernel,
    options: &Options,
    becomes_an_exchange: impl Fn(MemoryId) -> bool,
) -> FxHashSet<StmtId> {
    // Each memory with the width of its exchanges, since a memory of mixed types has other elements too.
    let mut exchanged = BTreeSet::new();
    for (_, stmt) in kernel.stmts() {
        if let Stmt::Load { result, place, atomic: true } = stmt
            && becomes_an_exchange(place.memory)
        {
            exchanged.insert((place.memory, kernel.ty(*result).scalar.bits()));
        }
    }
    let mut loads = FxHashSet::default();
    for (id, stmt) in kernel.stmts() {
        let Stmt::Load { result, place, .. } = stmt else { continue };
        let may_meet = |&(memory, bits): &(MemoryId, _)| {
            kernel.ty(*result).scalar.bits() == bits && may_share_elements(kernel, options, place.memory, memory)
        };
        if exchanged.iter().any(may_meet) {
            loads.insert(id);
        }
    }
    loads
}

struct MakeAtomic {
    loads: FxHashSet<StmtId>,
}

impl Rewrite for MakeAtomic {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        match &rewriter.old[id] {
            Stmt::Load { result, place, .. } if self.loads.contains(&id) => {
                let place = rewriter.place(place);
                rewriter.new.push(Stmt::Load { result: rewriter.fresh(*result).value(), place, atomic: true });
            }
            _ => rewriter.copy(id),
        }
    }
}
