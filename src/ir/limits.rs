//! Sizes past which input is refused, all far above what Halide produces.

/// Bytes in one input file.
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

/// Depth of regions inside regions, and of brackets inside one written expression.
pub const MAX_NESTING: usize = 128;

/// Lanes in a vector.
pub const MAX_LANES: u16 = 1024;

/// Values in one kernel, at any stage of lowering.
pub const MAX_VALUES: usize = 1 << 20;

/// Blocks on one axis of a launch. This and the next two are Direct3D 12's limits, which passes assume that a launch keeps.
pub const MAX_BLOCKS: u32 = 65_535;

/// Threads in a group.
pub const MAX_THREADS: u32 = 1024;

/// Threads along the z axis of a group.
pub const MAX_THREADS_Z: u32 = 64;

/// Threads that a launch may ask for in a block. A smaller group then loops over them.
pub const MAX_LOGICAL_THREADS: u32 = 1 << 20;

/// Instructions that the interpreter runs for one dispatch, unless it is told otherwise.
pub const MAX_STEPS: u64 = 1 << 32;

/// Bytes of registers and allocations that the interpreter holds for one block.
pub const MAX_BLOCK_BYTES: u64 = 1 << 30;
