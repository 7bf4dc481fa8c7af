//! Proving rules, passes and analyses with an SMT solver.
//!
//! 1. [`obligations`] lists what there is to prove: each rule, pass and transfer function, at each of its types.
//! 2. Each becomes a [`Claim`](formula::Claim): that pairs of values in a DAG of the IR's operations are equal wherever
//!    some assumptions hold. [`kernels`] makes one from a kernel of one operation, before and after a pass.
//! 3. [`decide`] tries the claim on the interpreter at a few points, which refutes most false ones at once.
//! 4. [`smt`] encodes its negation, as bit-vectors or as integers, and [`solver`] asks for a model. If there is none, the
//!    claim is proved. A model is replayed on the interpreter before it counts as a counterexample.
//! 5. What the solver cannot settle gets more [`testing`], and is reported as unproved.
//!
//! For the rule `(add ?x ?x) => (shl ?x 1)` at `u8`, the claim has one variable and one goal. The query declares a vector
//! `x` of 8 bits and asserts that `(bvadd x x)` and `(bvshl x 1)` differ. The answer `unsat` is the proof.
//!
//! Whole kernels are compared by [`equivalence`], which tests them and then has [`translation`] ask many small claims.

mod decide;
mod equivalence;
mod formula;
mod interface;
mod kernels;
mod membership;
mod obligation;
pub mod obligations;
mod smt;
mod solver;
mod testing;
#[cfg(test)]
mod tests;
mod translation;

pub use decide::Verdict;
pub use equivalence::{Equivalence, Judge, Judgement};
pub use obligation::Obligation;
pub use solver::{Solver, SolverSettings};
pub use testing::Cover;
