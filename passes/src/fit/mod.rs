//! The passes that fit a kernel into the limits of Direct3D and its compilers.

pub mod fold_threads;
pub mod spill_arrays;
