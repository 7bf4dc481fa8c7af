//! What code reads, writes and fences.

use std::collections::BTreeSet;

use sylvite_ir::{Fence, Kernel, MemoryId, Place, Region, Space, Stmt, StmtId};

/// One statement's use of memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Access<'k> {
    /// The statement.
    pub stmt: StmtId,
    /// The element.
    pub place: &'k Place,
    /// Whether it reads the element.
    pub reads: bool,
    /// Whether it writes the element.
    pub writes: bool,
    /// Whether other threads may be changing the element meanwhile.
    pub is_atomic: bool,
}

impl<'k> Access<'k> {
    /// The access that a statement itself makes, if any.
    pub fn of(kernel: &'k Kernel, id: StmtId) -> Option<Access<'k>> {
        let stmt = &kernel[id];
        Some(Access {
            stmt: id,
            place: stmt.place()?,
            reads: stmt.reads().is_some(),
            writes: stmt.writes().is_some(),
            is_atomic: !matches!(stmt, Stmt::Store { .. } | Stmt::Load { atomic: false, .. }),
        })
    }
}

/// The accesses that some statements make, at any depth, in program order.
pub fn accesses<'k>(kernel: &'k Kernel, stmts: &'k [StmtId]) -> impl Iterator<Item = Access<'k>> {
    with_nested(kernel, stmts).filter_map(|id| Access::of(kernel, id))
}

/// Each statement, followed by those inside it.
fn with_nested<'k>(kernel: &'k Kernel, stmts: &'k [StmtId]) -> impl Iterator<Item = StmtId> {
    stmts.iter().flat_map(move |&id| {
        let nested = kernel[id].regions().into_iter().flat_map(|region| kernel.walk(region));
        std::iter::once(id).chain(nested.map(|(inner, _)| inner))
    })
}

/// A summary of all that a statement or a region may do. [`Aliasing`](super::Aliasing) says whether two interfere.
///
/// ```
/// use sylvite_passes::analysis::Effects;
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(src: buffer<i32>, out: buffer<i32>, n: i32) {
///     let sum = for i in range(0, n) with total = 0 { yield total + src[i] }
///     barrier(device)
///     out[0] = sum
/// }")?[0];
/// let for_loop = Effects::of_stmt(kernel, kernel.body().stmts[0]);
/// assert!(for_loop.only_loads());
/// assert_eq!(for_loop.read().map(|memory| &kernel[memory].name).collect::<Vec<_>>(), ["src"]);
///
/// let whole = Effects::of_region(kernel, kernel.body());
/// assert!(whole.synchronises() && whole.fence().device && !whole.fence().shared);
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Effects {
    read: BTreeSet<MemoryId>,
    written: BTreeSet<MemoryId>,
    has_atomics: bool,
    synchronises: bool,
    fence: Fence,
}

impl Effects {
    /// The effects of a statement and of all that is inside it.
    pub fn of_stmt(kernel: &Kernel, id: StmtId) -> Effects {
        Effects::of_stmts(kernel, &[id])
    }

    /// The effects of a region.
    pub fn of_region(kernel: &Kernel, region: &Region) -> Effects {
        Effects::of_stmts(kernel, &region.stmts)
    }

    /// The effects of some statements and of all that is inside them.
    pub fn of_stmts(kernel: &Kernel, stmts: &[StmtId]) -> Effects {
        let mut effects = Effects::default();
        for id in with_nested(kernel, stmts) {
            if let Some(access) = Access::of(kernel, id) {
                effects.add_access(access);
            }
            if let Stmt::Barrier(fence) = kernel[id] {
                effects.fence.shared |= fence.shared;
                effects.fence.device |= fence.device;
            }
            effects.synchronises |= is_collective(&kernel[id]);
        }
        effects
    }

    fn add_access(&mut self, access: Access) {
        if access.reads {
            self.read.insert(access.place.memory);
        }
        if access.writes {
            self.written.insert(access.place.memory);
        }
        self.has_atomics |= access.is_atomic;
    }

    /// The memories that it may read.
    pub fn read(&self) -> impl Iterator<Item = MemoryId> + '_ {
        self.read.iter().copied()
    }

    /// The memories that it may write.
    pub fn written(&self) -> impl Iterator<Item = MemoryId> + '_ {
        self.written.iter().copied()
    }

    /// Whether it may read a memory.
    pub fn reads(&self, memory: MemoryId) -> bool {
        self.read.contains(&memory)
    }

    /// Whether it may write a memory.
    pub fn writes(&self, memory: MemoryId) -> bool {
        self.written.contains(&memory)
    }

    /// Whether any of its accesses is atomic.
    pub fn has_atomics(&self) -> bool {
        self.has_atomics
    }

    /// Whether it may wait for other threads, as a barrier does.
    pub fn synchronises(&self) -> bool {
        self.synchronises
    }

    /// The memories that its barriers fence.
    pub fn fence(&self) -> Fence {
        self.fence
    }

    /// Whether its barriers let threads see what others wrote in this space.
    pub fn fences(&self, space: Space) -> bool {
        match space {
            Space::Private => false,
            Space::Shared => self.fence.shared,
            _ => self.fence.device,
        }
    }

    /// Whether it does nothing but plain loads, so that it may be repeated or moved across other such code.
    pub fn only_loads(&self) -> bool {
        self.written.is_empty() && !self.has_atomics && !self.synchronises
    }
}

/// Whether threads must execute a statement together. That is whatever is neither an access nor control flow.
pub(super) fn is_collective(stmt: &Stmt) -> bool {
    stmt.place().is_none() && stmt.regions().is_empty()
}
