//! The passes that steer Shader Model 5.1 code round the faults of those who compile it. They run last.

pub mod double_results;
pub mod equal_stores;
pub mod loaded_conditions;
pub mod opposed_comparisons;
pub mod overflows;
pub mod signed_bits;
pub mod swaps;
