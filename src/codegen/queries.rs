//! The questions that Halide's GPU back ends ask of a kernel.

use sylvite_ir::{Kernel, Value};
use sylvite_passes::analysis;

fn is_grid_var(name: &str, prefix: &str) -> bool {
    let Some((_, last_part)) = name.rsplit_once('.') else { return false };
    // Halide up to 17 puts two underscores in front.
    let last_part = last_part.strip_prefix("__").unwrap_or(last_part);
    matches!(last_part.strip_prefix(prefix), Some("x" | "y" | "z" | "w"))
}

/// Whether Halide gives this name to the variable of a block loop.
///
/// ```
/// use sylvite::codegen::is_gpu_block_var;
///
/// assert!(is_gpu_block_var("out.s0.x.x.block_id_x") && !is_gpu_block_var(".thread_id_x"));
/// ```
pub fn is_gpu_block_var(name: &str) -> bool {
    is_grid_var(name, "block_id_")
}

/// Whether Halide gives this name to the variable of a thread loop.
///
/// ```
/// use sylvite::codegen::is_gpu_thread_var;
///
/// assert!(is_gpu_thread_var(".thread_id_y") && is_gpu_thread_var("f.s0.x.__thread_id_x"));
/// ```
pub fn is_gpu_thread_var(name: &str) -> bool {
    is_grid_var(name, "thread_id_")
}

/// Whether Halide gives this name to the variable of a block or thread loop.
///
/// ```
/// use sylvite::codegen::is_gpu_var;
///
/// assert!(is_gpu_var("out.s0.y.block_id_y") && !is_gpu_var("out.s0.y"));
/// ```
pub fn is_gpu_var(name: &str) -> bool {
    is_gpu_block_var(name) || is_gpu_thread_var(name)
}

/// Whether a value is the same in every thread of a block.
///
/// ```
/// use sylvite::codegen::is_block_uniform;
///
/// let kernel = &sylvite::ir::parse("syl 1 kernel k(out: buffer<i32>) {
///     for b in blocks.x(?)  for t in threads.x(8)
///     let base = b * 8  let x = base + t  out[x] = base }")?[0];
/// let named = |name| kernel.values().find(|&value| kernel.name_of(value) == Some(name)).unwrap();
/// assert!(is_block_uniform(kernel, named("base")) && !is_block_uniform(kernel, named("x")));
/// # Ok::<(), sylvite::ir::Error>(())
/// ```
pub fn is_block_uniform(kernel: &Kernel, value: Value) -> bool {
    analysis::block_uniform(kernel)[value]
}

/// Whether a buffer could live in constant memory: the kernel never writes it, and reads it at block-uniform indices.
///
/// ```
/// use sylvite::codegen::is_buffer_constant;
///
/// let kernel = &sylvite::ir::parse("syl 1 kernel k(gain: buffer<f32>, src: buffer<f32>, out: buffer<f32>) {
///     for t in threads.x(8)  out[t] = src[t] * gain[0] }")?[0];
/// assert_eq!(["gain", "src", "out"].map(|name| is_buffer_constant(kernel, name)), [true, false, false]);
/// # Ok::<(), sylvite::ir::Error>(())
/// ```
pub fn is_buffer_constant(kernel: &Kernel, buffer: &str) -> bool {
    analysis::varying_memories(kernel).iter().all(|&id| kernel[id].name != buffer)
}
