//! The passes that only make a kernel faster or shorter.

pub mod accumulators;
pub mod barriers;
pub mod batch_loops;
pub mod carry_loads;
pub mod combine_atomics;
pub mod dead_code;
pub mod delay_stores;
pub mod demanded_bits;
pub mod fuse_loops;
pub mod hold_bins;
pub mod interior_first;
pub mod jam_threads;
pub mod lazy_selects;
pub mod merge_arms;
pub mod merge_loads;
pub mod promote_arrays;
pub mod promote_shared;
pub mod reuse_loads;
pub mod shrink_shared;
pub mod stage_loads;
pub mod unroll;
