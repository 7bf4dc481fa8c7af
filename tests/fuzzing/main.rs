//! Validation, fuzzing and reduction, through the public API and the command line.

mod campaigns;
mod faulty_passes;
mod limits;
mod properties;

use std::path::Path;
use std::process::Command;

/// Runs `sylvite` in a folder, and returns its exit status and all that it printed.
fn sylvite(folder: &Path, arguments: &[&str]) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_sylvite")).current_dir(folder).args(arguments).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code().unwrap_or_else(|| panic!("{}: {printed}", output.status)), printed)
}
