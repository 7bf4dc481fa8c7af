//! Tokens, and a cursor over them.

use std::borrow::Cow;
use std::str::FromStr;

use logos::Logos;

use super::syntax;
use crate::{Error, Result, Span};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\u{feff}]+|//[^\r\n]*")]
pub enum Kind {
    #[regex(r"[A-Za-z_.$][A-Za-z0-9_.$]*")]
    Word,
    #[regex(r"`[^`\n]*`")]
    QuotedName,
    #[regex(r#""[^"\n]*""#)]
    Text,
    #[regex(r"[0-9][0-9A-Za-z_.]*")]
    #[regex(r"[0-9][0-9.]*[eE][+-][0-9][0-9A-Za-z_]*")]
    Number,
    #[regex(r"[-+*/%&|^!<>=(){}\[\],:?]|<<|>>|<=|>=|==|!=|&&|\|\||::")]
    Symbol,
    Invalid,
    End,
}

#[derive(Clone, Copy)]
pub struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub span: Span,
}

/// The input, with two tokens of lookahead.
pub struct Tokens<'t> {
    lexer: logos::Lexer<'t, Kind>,
    pub next: Token<'t>,
    pub after_next: Token<'t>,
    /// The span of the token last taken.
    pub last: Span,
}

impl<'t> Tokens<'t> {
    pub fn new(text: &'t str) -> Tokens<'t> {
        let end = Token { kind: Kind::End, text: "", span: Span::default() };
        let mut tokens = Tokens { lexer: Kind::lexer(text), next: end, after_next: end, last: end.span };
        tokens.take();
        tokens.take();
        tokens
    }

    pub fn take(&mut self) -> Token<'t> {
        let following = match self.lexer.next() {
            Some(kind) => {
                Token { kind: kind.unwrap_or(Kind::Invalid), text: self.lexer.slice(), span: self.lexer.span().into() }
            }
            None => Token { kind: Kind::End, text: "", span: self.after_next.span },
        };
        let taken = std::mem::replace(&mut self.next, std::mem::replace(&mut self.after_next, following));
        self.last = taken.span;
        taken
    }

    pub fn sees(&self, text: &str) -> bool {
        self.next.text == text
    }

    pub fn accept(&mut self, text: &str) -> bool {
        self.sees(text) && self.take().text == text
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.next.kind {
            Kind::End => "the end of the file".into(),
            _ => format!("`{}`", self.next.text.chars().take(40).flat_map(char::escape_debug).collect::<String>()),
        };
        Error::new(format!("expected {what}, found {found}")).at(self.next.span)
    }

    pub fn name(&mut self) -> Result<Cow<'t, str>> {
        match self.next.kind {
            Kind::Word if !syntax::is_reserved(self.next.text) => Ok(self.take().text.into()),
            Kind::Word => Err(self.expected("a name").with_help("to use a keyword as a name, put it in backticks")),
            Kind::QuotedName => self.unquoted().map(Cow::Owned),
            _ => Err(self.expected("a name")),
        }
    }

    /// The contents of the quoted token that comes next.
    pub fn unquoted(&mut self) -> Result<String> {
        let token = self.take();
        syntax::unquote(token.text).ok_or_else(|| Error::new(r"the only escape is `\u{HEX}`").at(token.span))
    }

    /// A whole number that fits `T`.
    pub fn whole<T: FromStr>(&mut self, what: &str) -> Result<T> {
        let sign = if self.accept("-") { "-" } else { "" };
        let number = format!("{sign}{}", self.next.text).parse().map_err(|_| self.expected(what))?;
        self.take();
        Ok(number)
    }

    /// A scalar or vector type.
    pub fn ty<T: FromStr<Err = Error>>(&mut self) -> Result<T> {
        if self.next.kind != Kind::Word {
            return Err(self.expected("a type"));
        }
        self.take().text.parse().map_err(|error: Error| error.at(self.last))
    }

    /// After an item of a list: takes the comma or the closing bracket, and says whether another item follows.
    pub fn continues(&mut self, close: &str) -> Result<bool> {
        if self.accept(",") { Ok(!self.accept(close)) } else { self.expect(close).map(|()| false) }
    }
}
