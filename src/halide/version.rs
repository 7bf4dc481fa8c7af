//! Tells Halide 21's text from that of Halide's main branch, which gives the same loop syntax another meaning.

use std::str::FromStr;

use sylvite_ir::{Error, Result, Span};

use super::syntax::{Expr, ExprKind, Loop, Stmt, StmtKind, Tree};

/// The Halide that printed a statement.
///
/// ```
/// use sylvite::halide::HalideVersion;
///
/// assert_eq!("19".parse(), Ok(HalideVersion::V21));
/// assert_eq!("main".parse(), Ok(HalideVersion::Main));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HalideVersion {
    /// Halide 21 or older, which prints a loop as `(name, min, extent)`.
    V21,
    /// Halide's main branch, which prints a loop as `(name, min, max)`.
    Main,
}

/// Reads `main`, or a release such as `21` or `19.0.0`.
impl FromStr for HalideVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "main" {
            return Ok(Self::Main);
        }
        let major = text.split('.').next().unwrap_or_default();
        match major.parse::<u16>() {
            Ok(..=21) => Ok(Self::V21),
            Ok(22) => Ok(Self::Main),
            _ => Err(format!("`{text}` is not a known Halide version: give a release up to 21, or `main`")),
        }
    }
}

/// The version that the text shows. `outermost_loop` is the place to point at if it shows none.
pub(super) fn detect(tree: &Tree, outermost_loop: Span) -> Result<HalideVersion> {
    let help = "pass `--halide-version 21` if loops are (name, min, extent), as in Halide 21 and older, \
                or `--halide-version main` if they are (name, min, max)";
    let in_exprs = tree.exprs().iter().filter_map(shown_by_expr);
    let in_stmts = tree.stmts().filter_map(shown_by_stmt);
    let mut evidence = in_exprs.chain(in_stmts);
    let Some((version, _)) = evidence.next() else {
        let message = "cannot tell whether this loop ends with an extent or with its last value";
        return Err(Error::new(message).at(outermost_loop).with_help(help));
    };
    for (other_version, span) in evidence {
        if other_version != version {
            let message = "this file mixes the styles of Halide 21 and of Halide's main branch";
            return Err(Error::new(message).at(span).with_help(help));
        }
    }
    Ok(version)
}

fn shown_by_expr(expr: &Expr) -> Option<(HalideVersion, Span)> {
    let version = match expr.kind {
        ExprKind::Int { has_suffix: false, .. } if expr.ty.is_some() => HalideVersion::V21,
        ExprKind::Call("bitwise_and" | "bitwise_or" | "bitwise_xor" | "bitwise_not") => HalideVersion::V21,
        ExprKind::Int { has_suffix: true, .. } | ExprKind::Operator("&" | "|" | "^" | "~") => HalideVersion::Main,
        ExprKind::Call("offset_pointer" | "transpose_vector" | "strict_fma" | "strict_cast") => HalideVersion::Main,
        _ => return None,
    };
    Some((version, expr.span))
}

fn shown_by_stmt(stmt: &Stmt) -> Option<(HalideVersion, Span)> {
    let is_old = match &stmt.kind {
        StmtKind::Allocate(allocate) => allocate.name.starts_with("allocgroup__") || allocate.name == "__shared",
        StmtKind::Loop(Loop { name, .. }) => name.contains("__block_id_") || name.contains("__thread_id_"),
        _ => false,
    };
    is_old.then_some((HalideVersion::V21, stmt.span))
}
