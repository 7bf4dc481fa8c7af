//! Everything that `sylvite prove` checks.

pub mod encodings;
pub mod passes;
pub mod rules;
mod signatures;
pub mod transfers;
