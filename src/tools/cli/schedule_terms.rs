//! Diagnostics for a user who wrote a Halide pipeline, and never sees the text that Halide made of it.

use std::ops::Range;

use sylvite_ir::Error;

use crate::halide::origin_of;

/// How many characters of the line are shown before the place, and from it on.
const BEFORE: usize = 40;
const AFTER: usize = 70;

const LAST_RESORT: &str = "compute this Func on the CPU, or keep its kernel with `--save-ir DIR` and report it";

/// The text of a Halide error or warning. Halide itself puts "Error: " or "Warning: " in front.
///
/// `pipeline` may be empty, and `kernels` is what a way in has handed over.
pub fn describe(error: &Error, is_error: bool, pipeline: &str, kernels: &str) -> String {
    let origin = origin_of(kernels, error.span);
    let mut subject = match pipeline {
        "" => "this pipeline".to_owned(),
        name => format!("pipeline `{}`", name.escape_debug()),
    };
    if let Some(origin) = &origin {
        subject = format!("Func `{}` of {subject}", readable(&origin.func));
    }
    let opening = if is_error { "Sylvite cannot compile" } else { "Sylvite, compiling" };

    let mut text = format!("{opening} {subject}: {}\n", error.message);
    if let Some(origin) = &origin {
        text += &format!("  schedule: {}\n", readable(&origin.directive));
    }
    if let Some((line, carets)) = error.span.range().and_then(|span| excerpt(kernels, span)) {
        text += &format!("   lowered: {line}\n            {carets}\n");
    }
    if let Some(help) = error.help.as_deref().or(is_error.then_some(LAST_RESORT)) {
        text += &format!("      help: {help}\n");
    }
    text
}

/// What in the schedule an error is about, if it is in a kernel of a statement that the user has saved.
pub fn note(error: &Error, statement: &str) -> Option<String> {
    let origin = origin_of(statement, error.span)?;
    Some(format!("this is Func `{}`, from {}", origin.func, origin.directive))
}

/// The line on which a span starts, and a line of carets that mark the span.
fn excerpt(kernels: &str, span: Range<usize>) -> Option<(String, String)> {
    let (earlier, rest) = kernels.split_at_checked(span.start)?;
    let rest_of_line = rest.lines().next().unwrap_or_default();
    let marked = rest_of_line.get(..span.len()).unwrap_or(rest_of_line);

    let before: Vec<char> = readable(earlier.rsplit('\n').next()?.trim_start()).chars().collect();
    let mut line = String::new();
    if before.len() > BEFORE {
        line += "...";
    }
    line.extend(&before[before.len().saturating_sub(BEFORE)..]);
    let carets = " ".repeat(line.chars().count()) + &"^".repeat(readable(marked).chars().count().clamp(1, AFTER));

    let after = readable(rest_of_line);
    line.extend(after.chars().take(AFTER));
    if after.chars().count() > AFTER {
        line += "...";
    }
    Some((line, carets))
}

/// Undoes what makes the text exact: quotes and escapes in names, marks on calls, and float32s given by their bits.
fn readable(exact: &str) -> String {
    let unquoted = exact.replace('`', "").replace("extern:", "");
    let mut bytes = Vec::new();
    let mut rest = unquoted.as_str();
    while let Some(letter) = rest.chars().next() {
        if let Some((value, after)) = leading_float(rest) {
            bytes.extend(format!("{value:?}f").bytes());
            rest = after;
        } else if let Some((byte, after)) = leading_escape(rest) {
            bytes.push(byte);
            rest = after;
        } else {
            bytes.extend(rest[..letter.len_utf8()].bytes());
            rest = &rest[letter.len_utf8()..];
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn leading_float(text: &str) -> Option<(f32, &str)> {
    let (bits, after) = text.strip_prefix("reinterpret<float32>((uint32)")?.split_once(')')?;
    Some((f32::from_bits(bits.parse().ok()?), after))
}

/// A control character stays escaped, so that a name cannot break the line or steer the terminal.
fn leading_escape(text: &str) -> Option<(u8, &str)> {
    let (digits, after) = text.strip_prefix('%')?.split_at_checked(2)?;
    let byte = u8::from_str_radix(digits, 16).ok().filter(|byte| !byte.is_ascii_control())?;
    Some((byte, after))
}
