//! What passes can find out about a kernel. Each question has one analysis, which every pass shares.
//!
//! | Question | Analysis |
//! |---|---|
//! | Where does this index point? How far is it from that one? What is its stride? | [`AffineForms`] |
//! | Do all threads agree on this value? Do they all reach this statement? | [`UniformityInfo`] |
//! | What does this code read, write and fence? | [`Effects`] |
//! | Can these accesses touch one element? May these statements swap? | [`Aliasing`] |
//! | What test would show that these indices differ? | [`Separation`] |
//! | Which part of its memory can this access reach? | [`index_ranges`] |
//! | What holds of this integer everywhere? What holds at this place? | [`Facts`], [`FactsInScope`] |
//! | How long does this take, and how much code is it? | [`cost`], [`CodeSize`] |
//! | How many threads will a core hold? | [`BlockResources`] |
//!
//! An analysis describes the kernel that it was made from. A pass that rewrites in rounds makes a new one each round.

mod affine;
mod affine_forms;
mod aliasing;
mod code_size;
mod cost;
mod dense_loads;
mod dependence_graph;
mod effects;
mod facts;
mod facts_in_scope;
mod float_ranges;
mod index_ranges;
mod occupancy;
mod separation;
mod transfer;
mod uniformity;

pub use affine::{Affine, Term};
pub use affine_forms::AffineForms;
pub(crate) use affine_forms::is_word;
pub use aliasing::{Address, AliasClass, Aliasing};
pub use code_size::CodeSize;
pub use cost::{cost, executions};
pub use dense_loads::{DenseLoads, dense_loads};
pub use effects::{Access, Effects, accesses};
pub use facts::Facts;
pub(crate) use facts::gcd;
pub use facts_in_scope::{FactsAt, FactsInScope};
pub use float_ranges::integer_range;
pub use index_ranges::{IndexRange, index_ranges};
pub use occupancy::{BlockResources, shared_words, threads_in_block};
pub use separation::{Separation, fallback_stmts};
pub use uniformity::{Uniformity, UniformityInfo, block_uniform, newly_divergent_barrier, varying_memories};
