//! Everything that `sylvite prove` checks.

pub mod encodings;
pub mod normal_forms;
pub mod passes;
pub mod rules;
mod signatures;
pub mod transfers;
