//! The tokens of Halide's text.

use logos::Logos;
use sylvite_ir::Span;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\x0c\u{feff}]+")]
#[logos(skip r"//[^\n]*")]
pub(super) enum Kind {
    /// Halide accepts any text as a name and prints it bare. This takes all that cannot be mistaken for syntax.
    #[regex(r"[A-Za-z0-9_.$:#@'?\u{80}-\u{fefe}\u{ff00}-\u{10ffff}]+")]
    Word,
    #[regex(r"`[^`\n]*`")]
    QuotedName,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[-+*/%<>=!&|^~()\[\]{},;]|==|!=|<=|>=|&&|\|\|")]
    Symbol,
    #[token("\n")]
    Newline,
    /// A word that is a whole number, with or without a suffix such as `_u8`.
    Int,
    /// A word that is a number with a point or an exponent.
    Float,
    Invalid,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    pub starts_line: bool,
}

impl Token<'_> {
    pub fn end(self) -> usize {
        self.start + self.text.len()
    }

    pub fn span(self) -> Span {
        Span::from(self.start..self.end())
    }

    pub fn is_name(self) -> bool {
        matches!(self.kind, Kind::Word | Kind::QuotedName)
    }

    pub fn is_number(self) -> bool {
        matches!(self.kind, Kind::Int | Kind::Float)
    }
}

/// All the tokens of `source`. The last is `End`.
pub(super) fn tokenize(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::with_capacity(source.len() / 4);
    let mut lexer = Kind::lexer(source);
    let mut starts_line = true;
    while let Some(kind) = lexer.next() {
        let mut kind = kind.unwrap_or(Kind::Invalid);
        if kind == Kind::Newline {
            starts_line = true;
            continue;
        }
        if kind == Kind::Word && lexer.slice().starts_with(|first: char| first.is_ascii_digit()) {
            lexer.bump(signed_exponent(lexer.slice(), lexer.remainder()));
            kind = classify_number(lexer.slice());
        }
        tokens.push(Token { kind, text: lexer.slice(), start: lexer.span().start, starts_line });
        starts_line = false;
    }
    tokens.push(Token { kind: Kind::End, text: "", start: source.trim_end().len(), starts_line: true });
    tokens
}

/// The length of the `-07f` that continues a word such as `1.5e`.
fn signed_exponent(word: &str, rest: &str) -> usize {
    let Some(mantissa) = word.strip_suffix('e') else { return 0 };
    let Some(exponent) = rest.strip_prefix(['-', '+']) else { return 0 };
    if mantissa.parse::<f64>().is_err() {
        return 0;
    }
    1 + exponent.bytes().take_while(u8::is_ascii_alphanumeric).count()
}

/// A word that starts with a digit may still be a name, such as `3x3.s0.x`.
fn classify_number(word: &str) -> Kind {
    let (digits, suffix) = word.split_once('_').unwrap_or((word, "i32"));
    let is_suffix = matches!(suffix, "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64");
    if is_suffix && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Kind::Int;
    }
    let without_suffix = word.strip_suffix(['f', 'h']).unwrap_or(word);
    if without_suffix.parse::<f64>().is_ok() { Kind::Float } else { Kind::Word }
}
