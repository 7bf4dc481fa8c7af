//! Telling the user what went wrong, with the line and a caret.

use std::io::Write;
use std::ops::Range;

use anstyle::{AnsiColor, Style};
use sylvite_ir::Error;

/// How much of a long line is shown on each side of the caret.
const CONTEXT: usize = 60;

/// A named text that spans point into.
pub struct Source {
    pub name: String,
    pub text: String,
}

/// One or more diagnostics, ready to show.
#[derive(Debug)]
pub struct Failure(String);

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Error::new(message).into()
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
        render("error", AnsiColor::Red, &error, None)
    }
}

impl From<crate::tools::device::Error> for Failure {
    fn from(error: crate::tools::device::Error) -> Failure {
        Failure::new(error.to_string())
    }
}

impl Source {
    pub fn error(&self, error: Error) -> Failure {
        render("error", AnsiColor::Red, &error, Some(self))
    }

    pub fn warning(&self, warning: &Error) -> Failure {
        render("warning", AnsiColor::Yellow, warning, Some(self))
    }

    pub fn note(&self, note: &Error) -> Failure {
        render("note", AnsiColor::Green, note, Some(self))
    }

    /// The place of a span, then its line with carets under it. Halide's lines run to thousands of characters.
    fn excerpt(&self, span: Range<usize>, style: Style) -> Option<String> {
        let (above, rest) = self.text.split_at_checked(span.start)?;
        let (number, before) =
            (above.matches('\n').count() + 1, above.rsplit('\n').next()?.trim_start_matches('\u{feff}'));
        let (line, column) = (rest.lines().next().unwrap_or_default(), before.chars().count());
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let cut = if column > CONTEXT { "..." } else { "" };
        let lead: String =
            cut.chars().chain(before.chars().skip(column.saturating_sub(CONTEXT))).map(printable).collect();
        let shown: String = line.chars().take(CONTEXT).map(printable).collect();
        let more = if line.chars().nth(CONTEXT).is_some() { "..." } else { "" };
        let carets = "^".repeat(line.char_indices().take(CONTEXT).filter(|&(at, _)| at < span.len()).count().max(1));
        let (margin, indent) = (" ".repeat(number.to_string().len()), " ".repeat(lead.chars().count()));
        let place = format!("{margin}--> {}:{number}:{}", self.name, column + 1);
        Some(format!("{place}\n{number} | {lead}{shown}{more}\n{margin} | {indent}{style}{carets}{style:#}\n"))
    }
}

fn render(kind: &str, colour: AnsiColor, error: &Error, source: Option<&Source>) -> Failure {
    let style = colour.on_default().bold();
    let excerpt = source.map(|source| {
        let placed = error.span.range().and_then(|span| source.excerpt(span, style));
        placed.unwrap_or_else(|| format!(" --> {}\n", source.name))
    });
    let help = error.help.as_ref().map(|help| format!("  = help: {help}\n"));
    Failure(format!(
        "{style}{kind}{style:#}: {}\n{}{}",
        error.message,
        excerpt.unwrap_or_default(),
        help.unwrap_or_default()
    ))
}
