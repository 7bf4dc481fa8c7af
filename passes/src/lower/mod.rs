//! The passes that every kernel needs before it can be printed.

pub mod atomics;
pub mod bools;
pub mod byte_arrays;
pub mod double_functions;
pub mod double_words;
pub mod euclid;
pub mod exchange_loops;
mod exchanged_loads;
pub mod float_ops;
pub mod half_floats;
pub mod intrinsics;
pub mod library_functions;
pub mod narrow_atomics;
pub mod narrow_ints;
pub mod powers_of_two;
pub mod predicates;
pub mod scalarize;
pub mod shared_words;
pub mod strict_division;
pub mod views;
pub mod wide_atomics;
pub mod wide_conversions;
pub mod wide_division;
pub mod wide_ints;
pub mod word_loads;
pub mod zero_init;

pub mod bits;
mod fields;
mod lerp;
pub mod retry;
