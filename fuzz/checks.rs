//! What must hold of every kernel that a reader accepts.

use sylvite::Compiler;
use sylvite::ir::{Error, Kernel, parse, print};

/// Kernels with more lanes than this in all are not compiled, so that the time goes to the reader.
const MAX_LANES_COMPILED: usize = 400;

/// Checks that a reader's kernels are valid, survive their own text, and compile or are refused without a panic.
pub fn check_kernels(kernels: &[Kernel]) {
    kernels.iter().for_each(|kernel| kernel.verify().expect("a reader gives valid kernels"));
    let text = print(kernels);
    assert!(parse(&text).expect("printed text parses") == kernels, "this reads back differently:\n{text}");
    for kernel in kernels {
        if kernel.values().map(|value| usize::from(kernel.ty(value).lanes)).sum::<usize>() <= MAX_LANES_COMPILED
            && let Err(error) = Compiler::new(&Default::default()).compile(std::slice::from_ref(kernel))
        {
            let said = error.to_string();
            assert!(!is_internal(&said), "{said}\n{text}");
        }
    }
}

/// Whether an error blames Sylvite, and not the kernel.
fn is_internal(message: &str) -> bool {
    ["invalid IR", "against its contract", "cannot run while", "the printer cannot", "type error"]
        .iter()
        .any(|words| message.contains(words))
}

/// Checks that an error can be shown under its line.
pub fn check_error(error: &Error, text: &str) {
    let start = error.span.range().map_or(0, |span| span.start);
    assert!(text.is_char_boundary(start), "`{error}` points outside the text, or into a character");
}
