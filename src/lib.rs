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

pub mod cli;
pub mod codegen;
mod compiler;
mod device;
mod execute;
mod explore;
pub mod fuzz;
pub mod halide;
mod hlsl;
mod prove;
pub mod reflect;
mod runtime_limits;
pub mod target;
pub mod validate;

#[cfg(doctest)]
#[doc = include_str!("../docs/writing-a-pass.md")]
struct Manual;

pub use compiler::{Compiler, Module};
#[doc(hidden)]
pub use device::replay::replay;
pub use {sylvite_ir as ir, sylvite_passes as passes};
