//! The `.syl` text format.

mod expr_parser;
mod lexer;
mod literal;
mod parser;
mod printer;
mod syntax;

pub use parser::parse;
pub use printer::print;

/// The version that `.syl` files are written in. Every earlier one can be read.
pub const FORMAT_VERSION: u32 = 1;
