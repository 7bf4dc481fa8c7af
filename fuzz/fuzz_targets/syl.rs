//! The `.syl` parser, and the round trip through the printer.
#![no_main]

use sylvite_fuzz::{check_error, check_kernels};

libfuzzer_sys::fuzz_target!(|text: &str| match sylvite::ir::parse(text) {
    Ok(kernels) => check_kernels(&kernels),
    Err(error) => check_error(&error, text),
});
