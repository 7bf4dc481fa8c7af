//! The part of its memory that each access can reach.

use rustc_hash::FxHashMap;
use sylvite_ir::{Kernel, MemoryId, Size, StmtId};

use super::{Access, FactsInScope};

/// The least and the greatest index that some accesses may have, in any thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct IndexRange {
    /// The least index.
    pub lowest: i128,
    /// The greatest index.
    pub highest: i128,
}

impl IndexRange {
    /// Every index.
    pub const ANY: IndexRange = IndexRange { lowest: i128::MIN, highest: i128::MAX };

    /// Whether some index is in both.
    pub fn overlaps(self, other: IndexRange) -> bool {
        self.lowest <= other.highest && other.lowest <= self.highest
    }

    /// The least range that holds both.
    pub fn hull(self, other: IndexRange) -> IndexRange {
        IndexRange { lowest: self.lowest.min(other.lowest), highest: self.highest.max(other.highest) }
    }
}

/// The range of each access to the memories that `is_wanted` accepts, whose indices must count elements.
///
/// An access outside an allocation is undefined, so a range ends where its allocation does.
///
/// ```
/// use sylvite_passes::analysis::index_ranges;
///
/// let kernel = &sylvite_passes::ir::parse("syl 1 kernel k(out: buffer<i32>) {
///     for x in threads.x(64)
///     if x < 8 { out[x * 2 + 1] = 0 }
/// }")?[0];
/// let (store, _) = kernel.stmts().last().unwrap();
/// let range = index_ranges(kernel, |_| true)[&store];
/// assert_eq!((range.lowest, range.highest), (1, 15));
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub fn index_ranges(kernel: &Kernel, is_wanted: impl Fn(MemoryId) -> bool) -> FxHashMap<StmtId, IndexRange> {
    let facts = FactsInScope::of(kernel);
    let mut ranges = FxHashMap::default();
    for region in kernel.regions() {
        let mut facts_here = None;
        for access in region.stmts.iter().filter_map(|&id| Access::of(kernel, id)) {
            let memory = &kernel[access.place.memory];
            if !is_wanted(access.place.memory) {
                continue;
            }
            let index = facts_here.get_or_insert_with(|| facts.at(access.stmt)).facts(access.place.index());
            let mut range = IndexRange { lowest: index.lowest(), highest: index.highest() };
            if let Size::Fixed(length @ 1..) = memory.size
                && !memory.space.is_argument()
            {
                range.lowest = range.lowest.clamp(0, (length - 1).into());
                range.highest = range.highest.clamp(0, (length - 1).into());
            }
            ranges.insert(access.stmt, range);
        }
    }
    ranges
}
