//! A compilation as one self-contained page. This gathers the data; `page.js` draws it.

use std::collections::BTreeMap;
use std::sync::Mutex;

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

fn in_order<S: serde::Serializer>(lines: &IndexSet<String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(lines)
}

/// The page for kernels that were read from `source`.
pub fn page(compiler: &Compiler, title: &str, source: &str, kernels: &[Kernel]) -> Result<String> {
    let starts: Vec<usize> = [0].into_iter().chain(source.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let origin = |span: Span| {
        let range = span.range()?;
        let line = starts.partition_point(|&start| start <= range.start) - 1;
        let before = source.get(starts[line]..range.start)?.encode_utf16().count();
        Some((line, before, before + source.get(range)?.lines().next()?.encode_utf16().count()))
    };
    let traces: Vec<Result<Trace>> = kernels.par_iter().map(|kernel| Trace::of(compiler, kernel, &origin)).collect();
    let report =
        Report { title, source: source.lines().collect(), kernels: traces.into_iter().collect::<Result<_>>()? };
    // With no `<` in it, the data cannot end its element.
    let data = serde_json::to_string(&report).map_err(|error| Error::new(error.to_string()))?.replace('<', "\\u003c");
    let (style, body, script) = (include_str!("page.css"), include_str!("body.html"), include_str!("page.js"));
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>Sylvite</title>\n<style>\n{style}</style>\n\
         {body}<script id=\"data\" type=\"application/json\">{data}</script>\n<script>\n{script}</script>\n</html>\n"
    ))
}

impl Trace {
    fn of(compiler: &Compiler, kernel: &Kernel, origin: &dyn Fn(Span) -> Option<Origin>) -> Result<Trace> {
        let mut trace = Trace { name: kernel.name.clone(), ..Trace::default() };
        let (text, summary) = (Some(trace.intern(kernel)), "The kernel as it was read.");
        trace.stages.push(Stage {
            pass: "input",
            summary,
            cost: compiler.options.costs.in_additions(kernel),
            text,
            ..Stage::default()
        });
        let trace = Mutex::new(trace);
        let module = compiler.compile_observed(std::slice::from_ref(kernel), &|_, step| {
            trace.lock().iter_mut().for_each(|trace| trace.record(step));
            Ok(())
        })?;
        let hlsl = module.hlsl.lines().zip(&module.origins).map(|(line, &span)| (line.into(), origin(span))).collect();
        Ok(Trace { hlsl, ..trace.into_inner().unwrap_or_default() })
    }

    fn intern(&mut self, kernel: &Kernel) -> Vec<usize> {
        kernel.to_string().lines().map(|line| self.lines.insert_full(line.into()).0).collect()
    }

    fn record(&mut self, step: &Step) {
        let text = step.changed().then(|| self.intern(step.after));
        let before = self.stages.iter().rev().find_map(|stage| stage.text.as_ref());
        let edits =
            before.zip(text.as_ref()).map(|(old, new)| similar::capture_diff_slices(Algorithm::Patience, old, new));
        let hunks = edits.into_iter().flatten().map(|edit| edit.as_tag_tuple());
        self.stages.push(Stage {
            pass: step.pass.name(),
            summary: step.pass.doc().lines().next().unwrap_or_default().trim(),
            cost: step.cost(),
            counters: step.counters.clone(),
            text,
            hunks: hunks.map(|(tag, old, new)| (tag == DiffTag::Equal, old.len(), new.len())).collect(),
        });
    }
}
