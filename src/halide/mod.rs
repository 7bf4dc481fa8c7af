//! Reads kernels out of Halide's lowered statements.
//!
//! The importer only translates. Vectors keep their width and intrinsics stay intrinsics; lowering is for the passes.
//!
//! # The algorithm
//!
//! 1. **Parse** the text into a syntax tree (`syntax`). It holds host code, with kernels somewhere inside.
//! 2. **Walk the host code** (`host`). It shows the types of buffers (`element_types`) and
//!    the types and constant values of scalars (`known`). Each outermost GPU loop is a kernel.
//! 3. **Survey** each kernel (`survey`). Its GPU loops give the grid, and its free variables give the arguments.
//! 4. **Translate** the body (`translate`), in one walk that builds IR.
//!    - A GPU loop disappears, since every thread runs the whole kernel. Its variable becomes an index in the grid.
//!    - A store that lies outside a thread loop must happen once, so only the first thread on that axis makes it.
//!    - An allocation in registers outside a `gpu_lanes` loop becomes a `lanes` array, which a later pass lowers.
//! 5. **Check for crosstalk** (`crosstalk`): a thread that reads what only another thread's registers hold.
//! 6. **Resolve atomics** (`atomics`). A store in an `atomic` block, and the loads of its element, become one update.
//!
//! [`import_pipeline`] then walks the host code again (`describe`), and writes down what it does as data.
//!
//! # An example
//!
//! Step 2 learns that `gain` is a float32. Step 3 finds a grid of `blocks` by 64, and the free variables `src`, `out`
//! and `gain`; `blocks` is no argument, since only the launch needs it. Step 4 takes the type of `out` from the store,
//! and sorts the arguments as Halide does.
//!
//! ```
//! use sylvite::halide::{HalideVersion, import};
//!
//! let statement = "
//!     let gain = float32(level)*0.5f
//!     gpu_block<D3D12Compute> (out.s0.x.x.block_id_x, 0, blocks) {
//!      gpu_thread<D3D12Compute> (.thread_id_x, 0, 64) {
//!       let x = (out.s0.x.x.block_id_x*64) + .thread_id_x
//!       out[x] = (float32)src[x]*gain
//!      }
//!     }";
//! let kernel = &import(statement, Some(HalideVersion::V21))?.kernels[0];
//!
//! let expected = sylvite_ir::parse(r#"syl 1
//!     kernel _kernel_out_s0_x_x_block_id_x(out: buffer<f32>, src: buffer<f32>, gain: f32) {
//!       for out.s0.x.x.block_id_x in blocks.x("blocks")
//!       for `.thread_id_x` in threads.x(64)
//!       let x = out.s0.x.x.block_id_x * 64 + `.thread_id_x`
//!       out[x] = src[x] * gain
//!     }"#)?;
//! assert_eq!(kernel.to_string(), expected[0].to_string());
//! # Ok::<(), sylvite_ir::Error>(())
//! ```

mod atomics;
mod crosstalk;
mod describe;
mod element_types;
mod entry_names;
mod formula;
mod host;
mod known;
mod origin;
mod scalar_form;
mod scope;
mod survey;
mod syntax;
mod translate;
mod version;

use std::ops::Range;

use sylvite_ir::{Error, Result};

pub(crate) use entry_names::identifier;
pub use host::Imported;
pub(crate) use origin::origin_of;
pub use version::HalideVersion;

use crate::reflect::PipelineInfo;

/// Translates every GPU kernel in a conceptual statement (Halide's `conceptual_stmt` output) to IR.
///
/// `version` says how to read loop bounds. If it is `None`, the text must show which Halide printed it.
/// The spans of errors, warnings and values are byte ranges of `text`.
pub fn import(text: &str, version: Option<HalideVersion>) -> Result<Imported> {
    let imported = host::find_kernels(&parse_conceptual(text)?, version)?;
    check_has_kernels(text, &imported)?;
    Ok(imported)
}

/// Like [`import`], and also describes how a host runs the kernels as one pipeline.
///
/// Each stage that is scheduled for the CPU becomes one more kernel, of one thread. Fails if the host code does
/// what a description cannot express, such as calling an extern stage.
pub fn import_pipeline(text: &str, version: Option<HalideVersion>) -> Result<(Imported, PipelineInfo)> {
    let (imported, pipeline) = host::find_pipeline(&parse_conceptual(text)?, version)?;
    check_has_kernels(text, &imported)?;
    Ok((imported, pipeline))
}

fn parse_conceptual(text: &str) -> Result<syntax::Tree<'_>> {
    // An ordinary statement embeds its finished shaders, which are not Halide's syntax at all.
    if let Some(launch) = find_kernel_initialization(text) {
        if text.contains(MARK_OF_THE_HEADER) {
            let message = "this statement has no kernels left in it: `sylvite::use` has compiled them, \
                           which it does before Halide saves even the conceptual statement";
            let help = "pass {\"--save-ir\", \"DIR\"} in sylvite::Options to keep each kernel as IR, \
                        or ask for `conceptual_stmt` in a run without that call";
            return Err(Error::new(message).at(launch).with_help(help));
        }
        return Err(Error::new("this statement has no kernels left in it: Halide has already compiled them")
            .at(launch)
            .with_help(ASK_FOR_KERNELS));
    }
    syntax::parse(text)
}

fn check_has_kernels(text: &str, imported: &Imported) -> Result<()> {
    if imported.kernels.is_empty() {
        let first_word = match text.find(|character: char| character.is_ascii_graphic()) {
            Some(start) => start..start + 1,
            None => 0..0,
        };
        return Err(Error::new("this statement has no kernels: there is no `gpu_block` loop in it")
            .at(first_word)
            .with_help(format!("schedule a Func with `gpu_tile` or `gpu_blocks`, and {ASK_FOR_KERNELS}")));
    }
    Ok(())
}

/// The name in a call such as `halide_d3d12compute_initialize_kernels(...)`.
fn find_kernel_initialization(text: &str) -> Option<Range<usize>> {
    const LONGEST_NAME: usize = 40;
    for (start, _) in text.match_indices("halide_") {
        let bracket = text[start..].bytes().take(LONGEST_NAME).position(|byte| byte == b'(');
        let Some(length) = bracket else { continue };
        let name = start..start + length;
        if text[name.clone()].ends_with("_initialize_kernels") {
            return Some(name);
        }
    }
    None
}

/// The name that `cpp/offload.h` gives to a buffer of its own.
const MARK_OF_THE_HEADER: &str = "sylvite_header_state";

const ASK_FOR_KERNELS: &str =
    "ask Halide for its `conceptual_stmt` output (a generator's `-e conceptual_stmt`), not `stmt`";
