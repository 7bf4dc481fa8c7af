//! Compiles Halide's lowered GPU IR to HLSL compute shaders for Direct3D 12.
//!
//! Kernels come from [Halide's text](halide::import), from [IR text](ir::parse) or from a [builder](ir::Builder). A
//! [`Compiler`] lowers them with the [`passes`] and prints one [`Module`]. [`codegen`] offers the same in the shape of
//! Halide's device code generator.
//!
//! ```
//! let kernels = sylvite::ir::parse("syl 1
//!     kernel darken(image: buffer<u8>) {
//!       for x in threads.x(64)
//!       image[x] = image[x] / 2
//!     }")?;
//! let module = sylvite::Compiler::new(&Default::default()).compile(&kernels)?;
//! assert!(module.hlsl.contains("RWBuffer<uint> image : register(u0);"));
//! assert_eq!(module.reflection.kernels[0].threads, [Some(64), Some(1), Some(1)]);
//! # Ok::<(), sylvite::ir::Error>(())
//! ```
//!
//! # Cargo features
//!
//! The tools that are built on the compiler are all on by default. With `default-features = false`, the library is the
//! compiler alone.
//!
//! | Feature | Adds |
//! |---|---|
//! | `validate` | The module `validate`, which compares two kernels on the interpreter |
//! | `fuzz` | That, and the module `fuzz`, which generates and reduces kernels |
//! | `cli` | Those, the module `cli` and the `sylvite` program |

#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "some internals serve the command line"))]

mod banner;
pub mod codegen;
mod compiler;
mod completion;
pub mod halide;
mod hlsl;
pub mod reflect;
mod runtime_limits;
pub mod target;
mod tools;
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command line reads and writes the file"))]
mod tuned;

#[cfg(doctest)]
#[doc = include_str!("../docs/writing-a-pass.md")]
struct Manual;

pub use compiler::{Compiler, Module};
#[cfg(feature = "cli")]
pub use tools::cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use tools::device::replay::replay;
#[cfg(feature = "fuzz")]
pub use tools::fuzz;
#[cfg(feature = "validate")]
pub use tools::validate;
pub use {sylvite_ir as ir, sylvite_passes as passes};
