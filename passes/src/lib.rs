//! Sylvite's passes, and the manager that runs them.
//!
//! A pass turns one [`Kernel`](sylvite_ir::Kernel) into another that computes the same. This crate sees only the public
//! API of [`sylvite_ir`], so whatever a built-in pass does, yours can do too: see [`pass!`].
//!
//! ```
//! use sylvite_passes::{Context, Options, Registry};
//!
//! let kernel = sylvite_ir::parse("syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = n / 8 }")?.remove(0);
//! let pipeline = Registry::default().pipeline(["powers-of-two"])?;
//! let lowered = pipeline.run(kernel, &mut Context::new(&Options::default()), |_| Ok(()))?;
//! assert!(lowered.to_string().contains("out[0] = n >> 3"));
//! # Ok::<(), sylvite_ir::Error>(())
//! ```

pub mod analysis;
mod avoid;
mod feature;
mod fit;
mod lanes;
mod lower;
mod optimise;
mod options;
mod pass;
mod pipeline;
mod registry;
mod remarks;
pub mod rules;
mod simplify;
mod target;
pub mod transform;
mod tuning;

pub use feature::{Feature, Features, MAX_SHARED_BYTES};
pub use lower::{bits, retry};
pub use options::{Bindings, Budget, Costs, Level, Options, ZeroInit};
pub use pass::{Context, Contract, Pass};
pub use pipeline::{Pipeline, Step};
pub use registry::Registry;
pub use remarks::{Remark, RemarkKind, Remarks};
pub use simplify::{Explanation, GraphNode, Rewriting};
pub use sylvite_ir as ir;
pub use target::{Capability, Fault, TargetDescription};
pub use tuning::{Setting, Tuning};
