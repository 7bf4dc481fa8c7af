//! The ways in from Halide.
