//! Errors that know their place in the input.

use std::fmt;
use std::ops::Range;

/// A result whose error is a diagnostic.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A range of bytes in the text that a kernel was read from. The default span is empty and points nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// The bytes covered, or `None` if this points nowhere.
    pub fn range(self) -> Option<Range<usize>> {
        (self != Span::default()).then_some(self.start as usize..self.end as usize)
    }

    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end.max(self.end) }
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Span {
        let offset = |at: usize| u32::try_from(at).unwrap_or(u32::MAX);
        Span { start: offset(range.start), end: offset(range.end) }
    }
}

/// What is wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// The cause.
    pub message: String,
    /// The place.
    pub span: Span,
    /// The way out.
    pub help: Option<String>,
}

impl Error {
    /// An error with no place yet.
    pub fn new(message: impl Into<String>) -> Error {
        Error { message: message.into(), span: Span::default(), help: None }
    }

    /// Gives the error a place, unless it has one already.
    pub fn at(mut self, span: impl Into<Span>) -> Error {
        if self.span == Span::default() {
            self.span = span.into();
        }
        self
    }

    /// Adds the way out.
    pub fn with_help(mut self, help: impl Into<String>) -> Error {
        self.help = Some(help.into());
        self
    }

    /// Suggests whichever of `known` is closest to `written`, if any is close.
    pub fn suggesting<'a>(mut self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
        self.help = did_you_mean(written, known).map(|name| format!("did you mean `{name}`?")).or(self.help);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, "; {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// The name in `known` that `written` is most likely a slip for.
pub fn did_you_mean<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 100; // Edit distance is quadratic.
    let near = |name: &&str| written.len() <= LONGEST && name.len() <= LONGEST;
    let scored = known.into_iter().filter(near).map(|name| (strsim::osa_distance(written, name), name));
    scored.filter(|&(distance, _)| distance <= written.len().div_ceil(3)).min().map(|(_, name)| name)
}
