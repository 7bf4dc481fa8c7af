//! Fuzzing the passes: random kernels, oracles that judge them, and a reducer.
//!
//! 1. The generator makes a [`Case`]: a kernel, inputs on which it is defined, and options to compile it with.
//! 2. A [`Tester`] interprets the kernel for reference, and again after each pass that changes it. The first pass to
//!    change a result, to introduce undefined behaviour or to panic is blamed in a [`Finding`].
//! 3. With a device, the HLSL must then compile, and give the same results there. The tools run in worker processes.
//! 4. The reducer tries small edits on a failing case, and keeps each after which it fails with the same cause.
//!
//! A campaign does this for many numbered cases, and counts them in a ledger from which it can resume.
//!
//! ```
//! use sylvite::fuzz::{Case, Profile, Tester, Verdict};
//! use sylvite::passes::Registry;
//!
//! let registry = Registry::default();
//! let tester = Tester::new(&registry);
//! let case = Case::generate(7, Profile::Full, &registry);
//! if let Verdict::Failed(finding) = tester.test(&case).verdict {
//!     panic!("{}\n{}", finding.cause, tester.reduce(case, &finding));
//! }
//! ```

pub(crate) mod campaign;
mod case;
mod case_file;
pub(crate) mod corpus;
mod dice;
mod edit;
#[cfg(feature = "cli")]
pub(crate) mod export;
mod generate;
pub(crate) mod job;
pub(crate) mod ledger;
pub(crate) mod mutate;
mod observe;
pub(crate) mod oracle;
mod panics;
mod setup;
mod shrink;
pub(crate) mod summary;
mod tester;
#[cfg(test)]
mod tests;
pub(crate) mod workers;

pub use case::Case;
pub(crate) use dice::Dice;
pub use generate::Profile;
pub(crate) use generate::signatures::giving;
pub use setup::Setup;
pub use tester::{Finding, Outcome, Tester, Verdict};
