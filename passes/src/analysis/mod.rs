//! What passes can find out about a kernel.

pub(crate) mod addresses;
mod cost;
mod dense_loads;
mod facts;
pub(crate) mod polynomials;
pub(crate) mod sums;
mod transfer;
mod uniformity;

pub use cost::cost;
pub use dense_loads::{DenseLoads, dense_loads};
pub use facts::Facts;
pub(crate) use facts::MAX_THREADS;
pub use uniformity::{block_uniform, varying_memories};
