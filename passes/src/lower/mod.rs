//! The passes that every kernel needs before it can be printed.

pub mod atomics;
pub mod bools;
pub mod byte_arrays;
pub mod euclid;
pub mod float_ops;
pub mod half_floats;
pub mod intrinsics;
pub mod narrow_ints;
pub mod powers_of_two;
pub mod predicates;
pub mod scalarize;
pub mod shared_words;
pub mod views;
pub mod wide_conversions;
pub mod wide_division;
pub mod wide_ints;
pub mod zero_init;

mod bits;
mod lerp;
