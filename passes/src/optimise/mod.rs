//! The passes that make a kernel smaller or faster.

pub mod dead_code;
