//! Validation, fuzzing and reduction, through the public API and the command line.

mod analyses;
mod campaigns;
mod faulty_passes;
mod limits;
mod properties;
#[path = "../support/mod.rs"]
mod support;

/// Runs `sylvite`, and returns its exit status and all that it printed.
fn sylvite(folder: &support::Folder, arguments: &[&str]) -> (i32, String) {
    let support::Outcome { status, output, errors } = folder.run(arguments);
    (status.unwrap_or_else(|| panic!("it crashed: {errors}")), output + &errors)
}
