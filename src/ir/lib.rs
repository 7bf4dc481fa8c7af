//! Sylvite's intermediate representation.
//!
//! A [`Kernel`] is structured SSA in two halves. Pure [`Value`]s are immutable, hash-consed and have no place in the
//! program; a [`Schedule`] finds them one when it is needed. Whatever touches memory or steers control is a [`Stmt`] in
//! an ordered [`Region`]. Every operation is total and arithmetic wraps, so a value can be computed anywhere that its
//! operands are in scope.
//!
//! Kernels come from a [`Builder`] or from [text](parse), change through a [`Rewrite`], and run on the
//! [interpreter](interp):
//!
//! ```
//! use sylvite_ir::{interp, parse};
//!
//! let kernels = parse("syl 1
//!     kernel halve(data: buffer<i32>) {
//!       for x in threads.x(3)
//!       data[x] = data[x] / 2
//!     }")?;
//! let mut dispatch = interp::Dispatch::of(&kernels[0]).with_buffer("data", &[7i32, -7, 0]);
//! interp::run(&kernels[0], &mut dispatch)?;
//! assert_eq!(dispatch.buffer::<i32>("data"), [3, -4, 0]);
//! # Ok::<(), sylvite_ir::Error>(())
//! ```

mod builder;
mod compact;
mod constant;
mod error;
pub mod eval;
mod expr;
mod fold;
mod group;
pub mod interp;
mod kernel;
pub mod limits;
mod memory;
pub mod op;
mod rewrite;
mod schedule;
mod scope;
mod stmt;
mod text;
mod types;
mod typing;
mod value;
mod verify;
mod wave;

pub use builder::Builder;
pub use constant::Const;
pub use error::{Error, Result, Span, did_you_mean};
pub use expr::{Expr, Operand};
pub use kernel::{Alignment, Axis, Extent, Grid, GridLoop, Kernel, Param, Uniform, UniformId};
pub use memory::{Memory, MemoryId, Size, Space, WordView};
pub use op::Op;
pub use rewrite::{Rewrite, Rewriter, Site};
pub use schedule::{Schedule, Slot};
pub use scope::Scope;
pub use stmt::{Fence, Loop, Place, Region, Stmt, StmtId};
pub use text::{FORMAT_VERSION, parse, print};
pub use types::{Scalar, Type};
pub use value::{Node, Value, ValueMap};
pub use wave::WaveOp;
