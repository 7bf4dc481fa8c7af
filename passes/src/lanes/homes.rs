//! Chooses between registers and shared memory for each array.

use std::collections::BTreeMap;

use sylvite_ir::{Axis, Kernel, MemoryId, Scalar, Size, Space};

use super::layout::LaneArrays;
use super::rows::{most_rows, most_threads};
use crate::MAX_SHARED_BYTES;

/// Room for the single words in which the threads of a block agree on a number.
const SPARE_BYTES: u64 = 256;
const WORD_BYTES: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// A private array for each lane's stripe.
    Registers,
    /// One shared array, with a part for each row.
    Shared,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Homes(BTreeMap<MemoryId, Home>);

impl Homes {
    /// A shuffle through shared memory takes two barriers, so an array with remote loads moves there whole if it fits.
    pub fn without_waves(kernel: &Kernel, arrays: &LaneArrays) -> Homes {
        let mut used_bytes = SPARE_BYTES + most_threads(kernel, &Axis::ALL).saturating_mul(WORD_BYTES.into());
        for (_, memory) in kernel.memories().filter(|(_, memory)| memory.space == Space::Shared) {
            used_bytes = used_bytes.saturating_add(match memory.size {
                Size::Fixed(length) => unpacked_bytes(memory.element, length.into()),
                // It may need all that there is.
                _ => MAX_SHARED_BYTES,
            });
        }

        let mut homes = BTreeMap::new();
        let mut candidates = Vec::new();
        for (&memory, array) in arrays {
            let bytes = unpacked_bytes(kernel[memory].element, most_rows(kernel).saturating_mul(array.length as u64));
            let Some(striping) = &array.striping else {
                used_bytes = used_bytes.saturating_add(bytes);
                homes.insert(memory, Home::Shared);
                continue;
            };
            homes.insert(memory, Home::Registers);
            if striping.most_shuffles() > 0 {
                candidates.push((bytes, memory));
            }
        }
        candidates.sort();
        for (bytes, memory) in candidates {
            used_bytes = used_bytes.saturating_add(bytes);
            if used_bytes <= MAX_SHARED_BYTES {
                homes.insert(memory, Home::Shared);
            }
        }
        Homes(homes)
    }

    /// The homes for when shuffles are cheap, or `None` if there would be no shuffle.
    pub fn with_waves(&self, arrays: &LaneArrays, max_shuffles: u32) -> Option<Homes> {
        let mut homes = self.clone();
        let mut has_shuffles = false;
        for (&memory, array) in arrays {
            let Some(striping) = &array.striping else { continue };
            if striping.most_shuffles() <= max_shuffles as usize {
                homes.0.insert(memory, Home::Registers);
            }
            has_shuffles |= homes.of(memory) == Some(Home::Registers) && striping.most_shuffles() > 0;
        }
        has_shuffles.then_some(homes)
    }

    /// `None` for a memory that does not belong to lanes.
    pub fn of(&self, memory: MemoryId) -> Option<Home> {
        self.0.get(&memory).copied()
    }

    pub fn count(&self, home: Home) -> u64 {
        self.0.values().filter(|&&chosen| chosen == home).count() as u64
    }
}

fn unpacked_bytes(element: Scalar, length: u64) -> u64 {
    length.saturating_mul(element.bytes().max(WORD_BYTES).into())
}
