//! The simplifier's rules. They are data: the rewrite, the proof, the property and the listing all read one [`Rule`].
//!
//! ```
//! use sylvite_passes::rules::{Rule, RuleSet};
//!
//! let mine = Rule::parse_all("rules 1
//!     rule double for T in int  (add ?x ?x) => (shl ?x 1)")?;
//! assert_eq!(mine[0].instances().count(), 8);
//! assert!(RuleSet::default().with(mine).iter().any(|rule| rule.name() == "double"));
//! # Ok::<(), sylvite_ir::Error>(())
//! ```

mod instance;
mod parse;
mod print;
mod rule;
mod set;
mod tokens;
mod types;

pub use instance::{Domain, Instance};
pub use parse::{FORMAT_VERSION, MAX_FILE_BYTES, MAX_RULES};
pub(crate) use rule::{Form, MAX_TERMS, TermId};
pub use rule::{Rule, Variable};
pub use set::RuleSet;
pub(crate) use set::Shapes;
pub(crate) use types::{MAX_TYPE_PARAMETERS, TypeRef};
