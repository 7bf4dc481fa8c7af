//! Which accesses to one element race, whatever order they are shown in.
//!
//! A [`History`] is about *parties* that nothing orders: the threads of a block between two barriers, or the blocks of
//! a dispatch. Accesses by two parties race if one changes the element, unless both are atomic or both store the same
//! value. A party that has stored the element may also read it: any rival of that read is a rival of the store.

use smallvec::SmallVec;

use crate::StmtId;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Read,
    AtomicRead,
    /// With the bits that are stored.
    Write(u64),
    AtomicWrite,
}

impl Kind {
    fn conflicts_with(self, other: Kind) -> bool {
        use Kind::*;
        match (self, other) {
            (Write(ours), Write(theirs)) => ours != theirs,
            (Write(_), _) | (_, Write(_)) | (Read, AtomicWrite) | (AtomicWrite, Read) => true,
            _ => false,
        }
    }
}

/// One access.
#[derive(Clone, Copy)]
pub struct Touch {
    pub kind: Kind,
    pub stmt: StmtId,
    /// The block's position in the dispatch.
    pub block: u32,
    /// The thread's position in the block.
    pub rank: u32,
}

#[derive(Default)]
pub struct History {
    /// Enough of the accesses that a later one which races with any races with one of these.
    touches: SmallVec<[Touch; 2]>,
    /// The parties that have stored the element, in order.
    writers: SmallVec<[u32; 2]>,
}

impl History {
    pub fn clear(&mut self) {
        self.touches.clear();
        self.writers.clear();
    }

    /// Adds an access, and returns an earlier one that it races with, if any.
    #[inline]
    pub fn add(&mut self, now: Touch, party_of: impl Fn(&Touch) -> u32) -> Option<Touch> {
        let party = party_of(&now);
        match (now.kind, self.writers.binary_search(&party)) {
            (Kind::Read | Kind::AtomicRead, Ok(_)) => return None,
            (Kind::Write(_), Err(position)) => self.writers.insert(position, party),
            _ => {}
        }
        let is_rival = |earlier: &&Touch| party_of(earlier) != party && earlier.kind.conflicts_with(now.kind);
        let rival = self.touches.iter().find(is_rival).copied();

        // Of each kind this keeps the first, the first by another party, and the first with another value.
        let mut alike = self.touches.iter().filter(|earlier| same_variant(earlier.kind, now.kind));
        let is_news = alike.next().is_none_or(|first| {
            let is_second_party =
                party != party_of(first) && alike.clone().all(|other| party_of(other) == party_of(first));
            let is_second_value = now.kind != first.kind && alike.all(|other| other.kind == first.kind);
            is_second_party || is_second_value
        });
        if is_news {
            self.touches.push(now);
        }
        rival
    }
}

fn same_variant(a: Kind, b: Kind) -> bool {
    std::mem::discriminant(&a) == std::mem::discriminant(&b)
}
