//! Telling the user what went wrong, with the line and a caret.

use std::io::Write;
use std::ops::Range;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use sylvite_ir::Error;

use super::schedule_terms;
use crate::tools::device;

/// Halide's lines run to thousands of characters, and are cut to about this many.
const WIDTH: usize = 120;

/// A named text that spans point into.
pub struct Source {
    pub name: String,
    pub text: String,
    /// Whether Halide has handed this over behind the user's back. The name is then the pipeline's, if that is known.
    pub is_unseen: bool,
}

/// One or more diagnostics, ready to show.
#[derive(Debug)]
pub struct Failure(String);

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Error::new(message).into()
    }

    /// A warning that has no place in any text.
    pub fn warning(warning: &Error) -> Failure {
        render(Level::WARNING, warning, None)
    }

    pub fn show(&self) {
        _ = anstream::stderr().write_all(self.0.as_bytes());
    }

    /// The text without colour.
    pub fn plain(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    /// This, followed by another.
    pub fn and(self, other: Failure) -> Failure {
        Failure(self.0 + &other.0)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        render(Level::ERROR, &error, None)
    }
}

impl From<device::Error> for Failure {
    fn from(error: device::Error) -> Failure {
        Failure::new(error.to_string())
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Failure {
        Failure::new(error.to_string())
    }
}

impl Source {
    pub fn new(name: impl Into<String>, text: String) -> Source {
        Source { name: name.into(), text, is_unseen: false }
    }

    pub fn error(&self, error: Error) -> Failure {
        render(Level::ERROR, &error, Some(self))
    }

    pub fn warning(&self, warning: &Error) -> Failure {
        render(Level::WARNING, warning, Some(self))
    }

    pub fn show_warnings(&self, warnings: &[Error]) {
        warnings.iter().for_each(|warning| self.warning(warning).show());
    }

    pub fn note(&self, note: &Error) -> Failure {
        render(Level::NOTE, note, Some(self))
    }

    /// The line on which a span starts, with the start of the span marked. `None` if the span is not in this text.
    fn snippet(&self, span: Range<usize>) -> Option<Snippet<'_, Annotation<'_>>> {
        let (before, rest) = self.text.split_at_checked(span.start)?;
        let line_number = before.matches('\n').count() + 1;
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let rest_of_line = rest.lines().next().unwrap_or_default();
        let line = &self.text[line_start..span.start + rest_of_line.len()];

        // A span may cover a whole kernel. Its start is enough to find it by.
        let mut marked_bytes = 0;
        for letter in rest_of_line.chars().take(WIDTH / 2) {
            if marked_bytes < span.len() {
                marked_bytes += letter.len_utf8();
            }
        }
        let mark_start = span.start - line_start;
        let mark = AnnotationKind::Primary.span(mark_start..mark_start + marked_bytes);
        Some(Snippet::source(line).path(&self.name).line_start(line_number).annotation(mark))
    }
}

fn render(level: Level, error: &Error, source: Option<&Source>) -> Failure {
    if let Some(source) = source.filter(|source| source.is_unseen) {
        return Failure(schedule_terms::describe(error, level == Level::ERROR, &source.name, &source.text));
    }
    let mut group = Group::with_title(level.primary_title(&error.message));
    if let Some(source) = source {
        group = match error.span.range().and_then(|span| source.snippet(span)) {
            Some(snippet) => group.element(snippet),
            None => group.element(Origin::path(&source.name)),
        };
        if let Some(note) = schedule_terms::note(error, &source.text) {
            group = group.element(Level::NOTE.message(note));
        }
    }
    if let Some(help) = &error.help {
        group = group.element(Level::HELP.message(help));
    }
    Failure(Renderer::styled().term_width(WIDTH).render(&[group]) + "\n")
}
