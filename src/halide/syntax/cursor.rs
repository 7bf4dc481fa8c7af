//! The parser's place in the tokens, and the small pieces that statements and expressions share.

use sylvite_ir::{Error, Result, Span};

use super::token::{Kind, Token, tokenize};
use super::tree::{MAX_DEPTH, Tree, Written, recurse};
use super::words::type_named;

/// How much of an unexpected token a message shows.
const MAX_QUOTED_CHARS: usize = 40;

pub(super) struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: u32,
    pub tree: Tree<'a>,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { tokens: tokenize(source), position: 0, depth: 0, tree: Tree::default() }
    }

    /// The token `distance` places on, or the end.
    pub fn ahead(&self, distance: usize) -> Token<'a> {
        let end = self.tokens.len() - 1;
        self.tokens[end.min(self.position + distance)]
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.skip(1);
        token
    }

    pub fn skip(&mut self, count: usize) {
        let end = self.tokens.len() - 1;
        self.position = end.min(self.position + count);
    }

    pub fn skip_line(&mut self) {
        self.advance();
        while !self.peek().starts_line {
            self.advance();
        }
    }

    /// Passes over the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        if found {
            self.skip(1);
        }
        found
    }

    /// Like [`eat`](Self::eat), for a token that would begin a new statement if it began a line.
    pub fn eat_on_line(&mut self, text: &str) -> bool {
        !self.peek().starts_line && self.eat(text)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expected(&self, what: &str) -> Error {
        let token = self.peek();
        let found = if token.kind == Kind::End {
            "the end of the file".to_owned()
        } else {
            let shown: String = token.text.chars().take(MAX_QUOTED_CHARS).flat_map(char::escape_debug).collect();
            format!("`{shown}`")
        };
        Error::new(format!("expected {what}, found {found}")).at(token.span())
    }

    /// From `start` to the end of the last token that was read.
    pub fn span_from(&self, start: usize) -> Span {
        let last = self.tokens[self.position.saturating_sub(1)];
        Span::from(start..last.end().max(start))
    }

    /// Parses something that may contain itself.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep(self.peek().span()));
        }
        let result = recurse(|| parse(self));
        self.depth -= 1;
        result
    }

    pub fn name(&mut self) -> Result<&'a str> {
        match self.peek().kind {
            Kind::Word => Ok(self.advance().text),
            Kind::QuotedName => Ok(self.advance().text.trim_matches('`')),
            _ => Err(self.expected("a name")),
        }
    }

    /// A type such as `uint8x4` or `(void *)`.
    pub fn written_type(&mut self) -> Result<Written> {
        if let Some(length) = self.handle_type_at(0) {
            self.skip(length);
            return Ok(Written::Handle);
        }
        let Some(ty) = type_named(self.peek().text) else {
            return Err(self.expected("a type such as `uint8` or `float32x4`"));
        };
        self.advance();
        Ok(Written::Value(ty))
    }

    /// The number of tokens in the pointer type, such as `(char const *)`, that starts `distance` places on.
    pub fn handle_type_at(&self, distance: usize) -> Option<usize> {
        if self.ahead(distance).text != "(" {
            return None;
        }
        let first = distance + 1;
        let mut close = first;
        while self.ahead(close).kind == Kind::Word || self.ahead(close).text == "*" {
            close += 1;
        }
        // The `*` comes last, or before a last `const`, and has at least one word before it.
        let star = if self.ahead(close - 1).text == "const" { close - 2 } else { close - 1 };
        let is_pointer = star > first && self.ahead(star).text == "*" && self.ahead(close).text == ")";
        is_pointer.then_some(close + 1 - distance)
    }

    /// An optional `aligned(modulus, remainder)`.
    pub fn alignment(&mut self) -> Result<Option<(i128, i128)>> {
        if !self.eat("aligned") {
            return Ok(None);
        }
        self.expect("(")?;
        let modulus = self.whole_number()?;
        self.expect(",")?;
        let remainder = self.whole_number()?;
        self.expect(")")?;
        Ok(Some((modulus, remainder)))
    }

    fn whole_number(&mut self) -> Result<i128> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let Ok(magnitude) = self.peek().text.parse::<u64>() else {
            return Err(self.expected("a whole number"));
        };
        self.advance();
        Ok(sign * i128::from(magnitude))
    }
}

pub(super) fn too_deep(span: Span) -> Error {
    Error::new(format!("this is nested more than {MAX_DEPTH} levels deep"))
        .at(span)
        .with_help("split the computation with `let`, or into several Funcs")
}
