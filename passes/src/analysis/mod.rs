//! What passes can find out about a kernel.

pub(crate) mod addresses;
mod cost;
mod facts;
pub(crate) mod sums;
mod transfer;
mod uniformity;

pub use cost::cost;
pub use facts::Facts;
pub use uniformity::{block_uniform, varying_memories};
