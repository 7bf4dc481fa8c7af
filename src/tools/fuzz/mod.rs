//! Fuzzing the passes: random kernels, oracles that judge them, and a reducer.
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
mod dice;
mod edit;
mod generate;
pub(crate) mod ledger;
mod observe;
pub(crate) mod oracle;
mod panics;
mod setup;
mod shrink;
pub(crate) mod summary;
mod tester;
#[cfg(test)]
mod tests;

pub use case::Case;
pub(crate) use dice::Dice;
pub use generate::Profile;
pub(crate) use generate::signatures::giving;
pub use setup::Setup;
pub use tester::{Finding, Outcome, Tester, Verdict};
