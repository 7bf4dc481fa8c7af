//! What the parser and the printer must agree on.

use std::borrow::Cow;

use crate::{Op, Scalar, Type};

const KEYWORDS: &[&str] = &[
    "aligned", "as", "atomic", "barrier", "else", "false", "for", "if", "in", "kernel", "let", "private", "shared",
    "true", "when", "with", "yield",
];

/// The infix operators with their precedence, which is Rust's.
pub const INFIX: &[(&str, Op, u8)] = &[
    ("==", Op::Eq, 3),
    ("!=", Op::Ne, 3),
    ("<", Op::Lt, 3),
    ("<=", Op::Le, 3),
    ("|", Op::Or, 4),
    ("^", Op::Xor, 5),
    ("&", Op::And, 6),
    ("<<", Op::Shl, 7),
    (">>", Op::Shr, 7),
    ("+", Op::Add, 8),
    ("-", Op::Sub, 8),
    ("*", Op::Mul, 9),
    ("/", Op::Div, 9),
    ("%", Op::Mod, 9),
];

/// Whether a word cannot be a name unless it is quoted.
pub fn is_reserved(word: &str) -> bool {
    KEYWORDS.contains(&word) || Op::named(word).is_some_and(Op::needs_type)
}

/// A name as it is written: bare if possible, otherwise between backticks.
pub fn spell_name(name: &str) -> Cow<'_, str> {
    let word = |c: char| c.is_ascii_alphanumeric() || "_.$".contains(c);
    let bare = name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(word) && !is_reserved(name);
    if bare { name.into() } else { quote(name, '`').into() }
}

/// Text between quotes, with everything but plain ASCII written as `\u{..}`.
pub fn quote(text: &str, mark: char) -> String {
    let plain = |c: char| (' '..='~').contains(&c) && c != mark && c != '\\';
    let inside: String =
        text.chars().map(|c| if plain(c) { c.into() } else { c.escape_unicode().to_string() }).collect();
    format!("{mark}{inside}{mark}")
}

/// The inverse of [`quote`], or `None` for a bad escape.
pub fn unquote(quoted: &str) -> Option<String> {
    let mut parts = quoted[1..quoted.len() - 1].split('\\');
    let mut text = parts.next()?.to_string();
    for part in parts {
        let (code, rest) = part.strip_prefix("u{")?.split_once('}')?;
        text.push(char::from_u32(u32::from_str_radix(code, 16).ok()?)?);
        text += rest;
    }
    Some(text)
}

/// The type that a number with no suffix takes as an operand, given the types of the operands that have one.
pub fn peer_type(op: Op, position: usize, typed: impl Iterator<Item = Option<Type>>) -> Option<Type> {
    let peers = match op {
        Op::Select | Op::Mux => 1..usize::MAX,
        Op::Lerp => 0..2,
        Op::Shuffle | Op::ExtractBits | Op::WidenRightAdd | Op::WidenRightSub | Op::WidenRightMul => 0..0,
        _ => 0..usize::MAX,
    };
    let peer = typed.take(peers.end).skip(peers.start).flatten().next().filter(|_| peers.contains(&position))?;
    (peer.scalar != Scalar::Bool).then_some(if op == Op::Concat { peer.scalar.into() } else { peer })
}
