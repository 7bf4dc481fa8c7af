//! Halide's printed statements as a tree.
//!
//! The grammar is what Halide's `IRPrinter` writes, from 2018 to its main branch, plus three forms with which
//! `cpp/writer.h` hands over kernels exactly: `` `quoted names` ``, bare `{ }` scopes and the `kernel` header.
//! No word is reserved, since a Func may be called `free` or `in`; context decides.
//!
//! Nodes live in flat tables, so that dropping a deep tree does not recurse.

mod cursor;
mod expr;
mod stmt;
mod token;
mod tree;
mod words;

pub(super) use stmt::parse;
pub(super) use tree::{
    Allocate, Argument, ArgumentKind, BlockId, Expr, ExprId, ExprKind, Loop, LoopKind, Stmt, StmtKind, Store, Tree,
    Written, recurse,
};
pub(super) use words::{arithmetic, broadcast_factor, named_constant, type_name};
