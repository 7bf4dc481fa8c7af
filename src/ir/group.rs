//! The threads that a launch asks for, and the group that really runs.
//!
//! They are the same unless the kernel has a [fallback group](Grid::fallback_group), and either all its thread counts are
//! fixed or the launch asks for more than Direct3D allows. Then thread ids range over that group, while `extent(x)` still
//! gives the count that was asked for.

use crate::limits::{MAX_LOGICAL_THREADS, MAX_THREADS, MAX_THREADS_Z};
use crate::{Axis, Builder, Expr, Grid, Scalar};

/// Whether Direct3D can launch a group of this size.
pub(crate) fn fits_in_group(counts: [u32; 3]) -> bool {
    let total: u128 = counts.into_iter().map(u128::from).product();
    total <= MAX_THREADS.into() && counts[Axis::Z as usize] <= MAX_THREADS_Z
}

impl Grid {
    /// Whether the fixed thread counts alone are more than Direct3D allows.
    pub fn never_fits(&self) -> bool {
        !fits_in_group(self.threads.each_ref().map(|thread_loop| thread_loop.fixed().unwrap_or(1)))
    }

    /// Whether a fallback group, if there is one, runs in every launch.
    pub(crate) fn always_falls_back(&self) -> bool {
        self.never_fits() || self.threads.iter().all(|thread_loop| thread_loop.fixed().is_some())
    }

    /// The group that runs when a launch asks for these counts.
    pub fn group_for(&self, requested: [u32; 3]) -> [u32; 3] {
        match self.fallback_group {
            Some(fallback) if self.always_falls_back() || !fits_in_group(requested) => fallback,
            _ => requested,
        }
    }

    /// The group's extent along an axis, if that is the same in every launch.
    pub fn group_extent(&self, axis: Axis) -> Option<u32> {
        match self.fallback_group {
            Some(fallback) if self.always_falls_back() => Some(fallback[axis as usize]),
            _ => self.threads[axis as usize].fixed(),
        }
    }

    /// The group's greatest extent along an axis in any launch.
    pub fn max_group_extent(&self, axis: Axis) -> u32 {
        let limit = if self.fallback_group.is_some() { MAX_THREADS } else { self.max_requested_threads() };
        self.group_extent(axis).unwrap_or(limit)
    }

    /// The most threads that a launch may ask for in a block.
    pub fn max_requested_threads(&self) -> u32 {
        self.max_threads.unwrap_or(MAX_LOGICAL_THREADS)
    }
}

impl Builder {
    /// The group's extent along an axis, which is what the thread id on that axis runs up to.
    pub fn thread_count(&self, axis: Axis) -> Expr<'_> {
        let (fixed, fallback) = {
            let grid = &self.kernel().grid;
            (grid.group_extent(axis), grid.fallback_group)
        };
        match (fixed, fallback) {
            (Some(extent), _) => self.int(Scalar::I32, extent),
            (None, Some(fallback)) => self.block_fits().select(self.requested_threads(axis), fallback[axis as usize]),
            (None, None) => self.requested_threads(axis),
        }
    }

    /// Whether the launch asks for a block that Direct3D can run as one group.
    pub fn block_fits(&self) -> Expr<'_> {
        let [x, y, z] = Axis::ALL.map(|axis| self.requested_threads(axis));
        (x * y * z).le(MAX_THREADS) & z.le(MAX_THREADS_Z)
    }
}
