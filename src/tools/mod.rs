//! What is built on the compiler. The tools depend on the compiler, never the reverse.
//!
//! Each also depends only on those above it in this table:
//!
//! | Module | Job | Cargo feature |
//! |---|---|---|
//! | `validate` | Compares two kernels by running them on the interpreter | `validate` |
//! | `device` | Drives DXC, FXC and Vulkan | `fuzz` |
//! | `execute` | Runs a compiled kernel on a device | `fuzz` |
//! | `fuzz` | Generates kernels, tests the passes on them and reduces those that fail | `fuzz` |
//! | `prove` | Proves rules, passes and analyses with an SMT solver | `cli` |
//! | `host` | Follows the steps of a pipeline's description | `cli` |
//! | `tune` | Searches for the settings with which a kernel runs fastest | `cli` |
//! | `explore` | Writes the page that shows a compilation pass by pass | `cli` |
//! | `python` | Holds a copy of the Python package, for a Python that lacks it | `cli` |
//! | `bytecode` | Compiles a module's entries to DXBC or DXIL, with their root signatures | `cli` |
//! | `measure` | Gives a kernel's operations, compile time and slots | `cli` |
//! | `synthesize` | Finds and proves rules that pay on a corpus, and tells which rules others derive | `cli` |
//! | `launcher` | Dispatches precompiled kernels and native bindings under Halide's runtime | `cli` |
//! | `adapter` | Builds the C++ that plugs Sylvite into Halide | `cli` |
//! | `stand_in` | Runs the user's command, passing on its signals and its status | `cli` |
//! | `audit` | Tells whether a command's kernels went through Sylvite | `cli` |
//! | `cli` | The command line | `cli` |

#[cfg(feature = "cli")]
mod adapter;
#[cfg(feature = "cli")]
mod audit;
#[cfg(feature = "cli")]
mod bytecode;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "fuzz")]
pub(crate) mod device;
#[cfg(feature = "fuzz")]
mod execute;
#[cfg(feature = "cli")]
mod explore;
#[cfg(feature = "fuzz")]
pub mod fuzz;
#[cfg(feature = "cli")]
mod host;
#[cfg(feature = "cli")]
mod launcher;
#[cfg(feature = "cli")]
mod measure;
#[cfg(feature = "cli")]
mod prove;
#[cfg(feature = "cli")]
mod python;
#[cfg(feature = "cli")]
mod stand_in;
#[cfg(feature = "cli")]
mod synthesize;
#[cfg(feature = "cli")]
mod tune;
#[cfg(feature = "validate")]
pub mod validate;
