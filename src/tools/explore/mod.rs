//! A compilation as one self-contained page.
//!
//! Each kernel is compiled with an observer that records a stage after every pass (`trace`). All of that goes into the
//! page as JSON, and the scripts in `page/` draw it.
//!
//! | Module | Job |
//! |---|---|
//! | `trace` | Compiles one kernel, and keeps each stage's text, cost, counters and remarks |
//! | `diff` | Compares two stages' texts, in about linear time |
//! | `origins` | Finds the places in the input that each line of HLSL came from |
//! | `touches` | Finds the passes that changed what came from each place |

mod diff;
mod origins;
mod touches;
mod trace;

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;
use sylvite_ir::{Error, Kernel, Result};

use crate::Compiler;
pub use origins::LineTable;
use trace::Trace;

const STYLE: &str = include_str!("page/page.css");
const BODY: &str = include_str!("page/body.html");
const SCRIPTS: [&str; 5] = [
    include_str!("page/code.js"),
    include_str!("page/overview.js"),
    include_str!("page/pass.js"),
    include_str!("page/hlsl.js"),
    include_str!("page/navigation.js"),
];

/// One way to compile the kernels.
pub struct Setting {
    pub compiler: Compiler,
    pub goal: Goal,
}

/// How far a compilation is meant to go.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Hlsl,
    /// The user has chosen the passes, which need not lower everything.
    HlslIfLowered,
    Ir,
}

pub struct Page {
    pub html: String,
    /// Why the first kernel that failed did so. The page then shows the passes up to there.
    pub failure: Option<Error>,
}

#[derive(Serialize)]
struct Report<'s> {
    title: &'s str,
    source: Vec<&'s str>,
    /// The description of each pass, in Markdown.
    passes: BTreeMap<&'static str, &'static str>,
    settings: Vec<Compilation>,
}

#[derive(Serialize)]
struct Compilation {
    /// The flags, which tell it from the others.
    label: String,
    /// The text of each rule that has fired.
    rules: BTreeMap<String, String>,
    kernels: Vec<Trace>,
}

/// The page for kernels that were read from `source`. Later settings are compared with the first.
pub fn page(settings: &[Setting], title: &str, source: &str, kernels: &[Kernel]) -> Result<Page> {
    let line_table = LineTable::new(source);
    let mut report = Report { title, source: source.lines().collect(), passes: BTreeMap::new(), settings: Vec::new() };
    for setting in settings {
        let mut traces: Vec<Trace> = kernels.par_iter().map(|kernel| Trace::of(setting, kernel, &line_table)).collect();
        if let Some(first) = report.settings.first() {
            traces.iter_mut().zip(&first.kernels).for_each(|(trace, base)| trace.compare_with(base));
        }
        let compiler = &setting.compiler;
        report.passes.extend(compiler.passes().passes().iter().map(|pass| (pass.name(), pass.doc())));
        let counters: IndexSet<&String> = traces.iter().flat_map(Trace::counter_names).collect();
        let fired = compiler.options.rules.iter().filter(|rule| counters.contains(&format!("rule {}", rule.name())));
        let rules = fired.map(|rule| (rule.name().to_owned(), rule.to_string())).collect();

        let mut label = compiler.flags().join(" ");
        if report.settings.iter().any(|other| other.label == label) {
            label += &format!(" ({})", report.settings.len() + 1);
        }
        report.settings.push(Compilation { label, rules, kernels: traces });
    }

    let json = serde_json::to_string(&report).map_err(|error| Error::new(error.to_string()))?;
    // With no `<` in it, the data cannot end its element.
    let data = json.replace('<', "\\u003c");
    let script = SCRIPTS.join("\n");
    let html = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Sylvite</title>\n<style>\n{STYLE}</style>\n{BODY}\
         <script id=\"data\" type=\"application/json\">{data}</script>\n<script>\n\"use strict\";\n{script}</script>\n</html>\n"
    );
    let failure = report.settings.into_iter().flat_map(|setting| setting.kernels).find_map(|trace| trace.failure);
    Ok(Page { html, failure })
}
