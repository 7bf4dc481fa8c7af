//! A compilation as one self-contained page.
//!
//! Each kernel is compiled with an observer that records a [`Stage`] after every pass: the IR's text, and how it differs
//! from the stage before. Most lines outlive most passes, so a stage lists the numbers of its lines, and each line is
//! kept once. All of that goes into the page as JSON, and `page.js` draws it.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;
use similar::{Algorithm, DiffTag};
use sylvite_ir::{Error, Kernel, Result, Span};
use sylvite_passes::Step;

use crate::Compiler;

#[derive(Serialize)]
struct Report<'s> {
    title: &'s str,
    source: Vec<&'s str>,
    kernels: Vec<Trace>,
}

/// One kernel on its way through the passes.
#[derive(Default, Serialize)]
struct Trace {
    name: String,
    /// Every distinct line of IR, which stages refer to by number.
    #[serde(serialize_with = "in_order")]
    lines: IndexSet<String>,
    stages: Vec<Stage>,
    hlsl: Vec<(String, Option<Origin>)>,
}

/// The kernel as it came in, or as a pass left it.
#[derive(Default, Serialize)]
struct Stage {
    pass: &'static str,
    summary: &'static str,
    cost: u64,
    counters: BTreeMap<String, u64>,
    /// `None` if the pass changed nothing.
    text: Option<Vec<usize>>,
    /// Stretches of the old text and the new: whether they are equal, and their lengths.
    hunks: Vec<(bool, usize, usize)>,
}

/// A line of the input, from 0, and a range of its UTF-16 units, which is how JavaScript counts.
type Origin = (usize, usize, usize);

/// Finds the lines of spans in the input.
struct LineTable<'s> {
    source: &'s str,
    line_starts: Vec<usize>,
}

impl<'s> LineTable<'s> {
    fn new(source: &'s str) -> LineTable<'s> {
        let mut line_starts = vec![0];
        line_starts.extend(source.match_indices('\n').map(|(newline, _)| newline + 1));
        LineTable { source, line_starts }
    }

    /// The part of a span that is on its first line.
    fn origin(&self, span: Span) -> Option<Origin> {
        let range = span.range()?;
        let line = self.line_starts.partition_point(|&start| start <= range.start) - 1;
        let before = self.source.get(self.line_starts[line]..range.start)?;
        let covered = self.source.get(range)?.lines().next()?;
        let column = before.encode_utf16().count();
        Some((line, column, column + covered.encode_utf16().count()))
    }
}

fn in_order<S: serde::Serializer>(lines: &IndexSet<String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(lines)
}

/// The page for kernels that were read from `source`.
pub fn page(compiler: &Compiler, title: &str, source: &str, kernels: &[Kernel]) -> Result<String> {
    let line_table = LineTable::new(source);
    let traces: Vec<Result<Trace>> =
        kernels.par_iter().map(|kernel| Trace::of(compiler, kernel, &line_table)).collect();
    // Collecting in two steps makes the error that of the first kernel, and not of the quickest.
    let traces = traces.into_iter().collect::<Result<_>>()?;
    let report = Report { title, source: source.lines().collect(), kernels: traces };
    let json = serde_json::to_string(&report).map_err(|error| Error::new(error.to_string()))?;
    // With no `<` in it, the data cannot end its element.
    let data = json.replace('<', "\\u003c");
    let (style, body, script) = (include_str!("page.css"), include_str!("body.html"), include_str!("page.js"));
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>Sylvite</title>\n<style>\n{style}</style>\n\
         {body}<script id=\"data\" type=\"application/json\">{data}</script>\n<script>\n{script}</script>\n</html>\n"
    ))
}

impl Trace {
    fn of(compiler: &Compiler, kernel: &Kernel, line_table: &LineTable) -> Result<Trace> {
        let mut trace = Trace { name: kernel.name.clone(), ..Trace::default() };
        let input = Stage {
            pass: "input",
            summary: "The kernel as it was read.",
            cost: compiler.options.costs.in_additions(kernel),
            text: Some(trace.intern(kernel)),
            ..Stage::default()
        };
        trace.stages.push(input);

        let shared_trace = Mutex::new(trace);
        let module = compiler.compile_observed(std::slice::from_ref(kernel), &|_, step| {
            shared_trace.lock().unwrap_or_else(PoisonError::into_inner).record(step);
            Ok(())
        })?;
        let mut trace = shared_trace.into_inner().unwrap_or_else(PoisonError::into_inner);
        for (line, &span) in module.hlsl.lines().zip(&module.origins) {
            trace.hlsl.push((line.into(), line_table.origin(span)));
        }
        Ok(trace)
    }

    /// A kernel's text, as the numbers of its lines.
    fn intern(&mut self, kernel: &Kernel) -> Vec<usize> {
        let mut numbers = Vec::new();
        for line in kernel.to_string().lines() {
            let (number, _is_new) = self.lines.insert_full(line.into());
            numbers.push(number);
        }
        numbers
    }

    fn record(&mut self, step: &Step) {
        let text = step.changed().then(|| self.intern(step.after));
        let previous_text = self.stages.iter().rev().find_map(|stage| stage.text.as_ref());
        let mut hunks = Vec::new();
        if let (Some(old), Some(new)) = (previous_text, &text) {
            for edit in similar::capture_diff_slices(Algorithm::Patience, old, new) {
                hunks.push((edit.tag() == DiffTag::Equal, edit.old_range().len(), edit.new_range().len()));
            }
        }
        self.stages.push(Stage {
            pass: step.pass.name(),
            summary: step.pass.doc().lines().next().unwrap_or_default().trim(),
            cost: step.cost(),
            counters: step.counters.clone(),
            text,
            hunks,
        });
    }
}
