//! The functions that HLSL lacks, or has in a form that Halide's programs cannot use.

use std::collections::BTreeSet;

/// What every helper's name starts with, and no other name does.
pub const PREFIX: &str = "sylvite_";

/// One function a paragraph, each after those that it calls.
const LIBRARY: &str = include_str!("helpers.hlsl");

/// The helpers that a text names, in order.
fn named_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(PREFIX).skip(1).filter_map(|rest| rest.split(['(', ' ']).next())
}

/// The definitions of these helpers and of all that they call.
pub fn definitions(mut wanted: BTreeSet<&'static str>) -> String {
    let lines: Vec<&str> = if wanted.is_empty() { Vec::new() } else { LIBRARY.lines().collect() };
    let mut text = String::new();
    for function in lines.rsplit(|line| line.is_empty()) {
        let mut names = function.iter().flat_map(|line| named_in(line));
        if names.next().is_some_and(|own| wanted.contains(own)) {
            wanted.extend(names);
            text = format!("\n{}\n{text}", function.join("\n"));
        }
    }
    text
}
