//! Reads kernels out of Halide's lowered statements.
//!
//! The importer only translates. Vectors keep their width and intrinsics stay intrinsics; lowering is for the passes.
//!
//! ```
//! use sylvite::halide::{HalideVersion, import};
//!
//! let statement = "
//!     gpu_block<D3D12Compute> (out.s0.x.x.block_id_x, 0, blocks) {
//!      gpu_thread<D3D12Compute> (.thread_id_x, 0, 64) {
//!       let x = (out.s0.x.x.block_id_x*64) + .thread_id_x
//!       out[x] = (float32)in[x]*(float32)gain
//!      }
//!     }";
//! let kernel = &import(statement, Some(HalideVersion::V21))?.kernels[0];
//! assert_eq!(kernel.name, "_kernel_out_s0_x_x_block_id_x");
//! let arguments: Vec<_> = kernel.params.iter().map(|&param| kernel.param_name(param)).collect();
//! assert_eq!(arguments, ["in", "out", "gain"]);
//! # Ok::<(), sylvite_ir::Error>(())
//! ```

mod element_types;
mod host;
mod known;
mod scope;
mod survey;
mod syntax;
mod translate;
mod version;

use sylvite_ir::{Error, Kernel, Result};

pub(crate) use host::identifier;
pub use version::HalideVersion;

/// What [`import`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Imported {
    /// The verified kernels, in the order of the text.
    pub kernels: Vec<Kernel>,
    /// What was dropped or may be inexact. Each kind is reported once, where it first occurs.
    pub warnings: Vec<Error>,
}

/// Translates every GPU kernel in a conceptual statement (Halide's `conceptual_stmt` output) to IR.
///
/// `version` says how to read loop bounds. If it is `None`, the text must show which Halide printed it.
/// The spans of errors, warnings and values are byte ranges of `text`.
pub fn import(text: &str, version: Option<HalideVersion>) -> Result<Imported> {
    // An ordinary statement embeds its finished shaders, which are not Halide's syntax at all.
    let launch = text.match_indices("halide_").find_map(|(start, _)| {
        let length = text[start..].bytes().take(40).position(|byte| byte == b'(')?;
        text[start..start + length].ends_with("_initialize_kernels").then_some(start..start + length)
    });
    if let Some(launch) = launch {
        return Err(Error::new("this statement has no kernels left in it: Halide has already compiled them")
            .at(launch)
            .with_help(ASK_FOR_KERNELS));
    }
    let imported = host::find_kernels(&syntax::parse(text)?, version)?;
    if imported.kernels.is_empty() {
        let first_word = text.find(|c: char| c.is_ascii_graphic()).map_or(0..0, |start| start..start + 1);
        return Err(Error::new("this statement has no kernels: there is no `gpu_block` loop in it")
            .at(first_word)
            .with_help(format!("schedule a Func with `gpu_tile` or `gpu_blocks`, and {ASK_FOR_KERNELS}")));
    }
    Ok(imported)
}

const ASK_FOR_KERNELS: &str =
    "ask Halide for its `conceptual_stmt` output (a generator's `-e conceptual_stmt`), not `stmt`";
