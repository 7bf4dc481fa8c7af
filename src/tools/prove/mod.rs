//! Proving rules, passes and analyses with an SMT solver.
//!
//! Each becomes a claim about a DAG of the IR's operations. The solver is asked for a counterexample; whatever it
//! finds is replayed on the interpreter, and whatever it cannot settle is tested there instead.

mod decide;
mod equivalence;
mod formula;
mod kernels;
mod membership;
mod obligation;
pub mod obligations;
mod smt;
mod solver;
mod testing;
#[cfg(test)]
mod tests;

pub use decide::Verdict;
pub use equivalence::{Equivalence, compare};
pub use obligation::Obligation;
pub use solver::{Solver, SolverSettings};
pub use testing::Cover;
