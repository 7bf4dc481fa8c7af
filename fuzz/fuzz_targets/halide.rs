//! The importer of Halide's statements, for each version.
#![no_main]

use sylvite::halide::{HalideVersion, import, import_pipeline};
use sylvite_fuzz::{check_error, check_kernels};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let version = [Some(HalideVersion::V21), Some(HalideVersion::Main), None][text.len() % 3];
    match import(text, version) {
        Ok(imported) => check_kernels(&imported.kernels),
        Err(error) => check_error(&error, text),
    }
    if let Err(error) = import_pipeline(text, version) {
        check_error(&error, text);
    }
});
