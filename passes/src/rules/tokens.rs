//! Cutting a rule file into words, brackets and commas.

use sylvite_ir::{Error, Result, Span};

#[derive(Clone, Copy)]
pub struct Token<'t> {
    /// Empty at the end of the file.
    pub text: &'t str,
    pub span: Span,
}

impl Token<'_> {
    /// The error for finding this where something else should be.
    pub fn unexpected(self, wanted: &str) -> Error {
        let found = match self.text {
            "" => "the end of the file".into(),
            text => format!("`{}`", text.chars().take(40).flat_map(char::escape_debug).collect::<String>()),
        };
        Error::new(format!("expected {wanted}, found {found}")).at(self.span)
    }
}

pub struct Tokens<'t> {
    source: &'t str,
    end: usize,
    pub next: Token<'t>,
}

impl<'t> Tokens<'t> {
    pub fn new(source: &'t str) -> Tokens<'t> {
        let mut tokens = Tokens { source, end: 0, next: Token { text: "", span: (0..1).into() } };
        tokens.take();
        tokens
    }

    pub fn take(&mut self) -> Token<'t> {
        let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
        // Every compilation reads the built-in rules, so what is ASCII is passed over as bytes.
        let mut rest = self.source[self.end..].trim_ascii_start();
        while rest.starts_with("//") || rest.starts_with(is_blank) {
            let comment =
                if rest.starts_with('/') { rest.bytes().take_while(|byte| !b"\r\n".contains(byte)).count() } else { 0 };
            rest = rest[comment..].trim_start_matches(is_blank);
        }
        let ends_word = |c| is_blank(c) || matches!(c, '(' | ')' | ',' | '/');
        let plain = rest
            .bytes()
            .take_while(|&byte| byte.is_ascii_graphic() && !matches!(byte, b'(' | b')' | b',' | b'/'))
            .count();
        let word = plain + rest[plain..].find(ends_word).unwrap_or(rest.len() - plain);
        let (start, length) = (self.source.len() - rest.len(), word.max(1).min(rest.len()));
        // The end of the file is shown just after the last token, not on some blank line below it.
        let span = if length == 0 { self.end..self.end.max(1) } else { start..start + length };
        if length > 0 {
            self.end = span.end;
        }
        std::mem::replace(&mut self.next, Token { text: &rest[..length], span: span.into() })
    }

    /// Takes the next token if it is this one.
    pub fn eat(&mut self, text: &str) -> bool {
        (self.next.text == text).then(|| self.take()).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.next.unexpected(&format!("`{text}`"))) }
    }
}
