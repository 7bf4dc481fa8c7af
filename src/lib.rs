//! Compiles Halide's lowered GPU IR to HLSL compute shaders for Direct3D 12.

mod device;
pub mod halide;
pub mod target;

#[doc(hidden)]
pub use device::replay::replay;
