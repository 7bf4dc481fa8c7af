//! What passes can find out about a kernel.

mod facts;
mod transfer;
mod uniformity;

pub use facts::Facts;
pub use uniformity::{block_uniform, varying_memories};
