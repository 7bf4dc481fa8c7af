//! Parses statements, by recursive descent.

use sylvite_ir::limits::MAX_SOURCE_BYTES;
use sylvite_ir::{Error, Result};

use super::cursor::Parser;
use super::token::Kind;
use super::tree::{Allocate, Argument, ArgumentKind, BlockId, ExprId, Loop, LoopKind, Stmt, StmtKind, Store, Tree};

/// Parses a whole file.
pub(in crate::halide) fn parse(source: &str) -> Result<Tree<'_>> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Error::new(format!("the file is larger than {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    let mut parser = Parser::new(source);
    parser.tree.root = parser.statements()?;
    match parser.peek().kind {
        Kind::End => Ok(parser.tree),
        _ => Err(parser.expected("a statement")),
    }
}

fn loop_kind(word: &str) -> Option<LoopKind> {
    Some(match word {
        "for" | "unrolled" => LoopKind::Serial,
        "parallel" => LoopKind::Parallel,
        "vectorized" | "extern" => LoopKind::Unlowered,
        "gpu_block" => LoopKind::Block,
        "gpu_thread" => LoopKind::Thread,
        "gpu_lane" => LoopKind::Lane,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    /// Statements up to a closing brace or the end of the file.
    fn statements(&mut self) -> Result<BlockId> {
        let mut stmts = Vec::new();
        while self.peek().kind != Kind::End && self.peek().text != "}" {
            stmts.extend(self.statement()?);
            let next = self.peek();
            if !next.starts_line && !matches!(next.text, "}" | "{") {
                return Err(self.expected("the end of the line"));
            }
        }
        Ok(self.tree.add_block(stmts))
    }

    fn block(&mut self) -> Result<BlockId> {
        self.expect("{")?;
        let block = self.nested(Self::statements)?;
        self.expect("}")?;
        Ok(block)
    }

    /// Finishes a statement that began at `start` and ends with a block.
    fn with_block(&mut self, start: usize, kind: impl FnOnce(BlockId) -> StmtKind<'a>) -> Result<Option<Stmt<'a>>> {
        let span = self.span_from(start);
        let body = self.block()?;
        Ok(Some(Stmt { kind: kind(body), span }))
    }

    /// `None` for a line that has no bearing on any kernel.
    fn statement(&mut self) -> Result<Option<Stmt<'a>>> {
        if self.at_streaming() && self.ahead(2).text == "[" {
            self.advance();
        }
        let (first, second) = (self.peek(), self.ahead(1));
        let start = first.start;
        let name_follows = second.is_name() && !second.starts_line;
        let kind = match (first.text, second.text) {
            ("{", _) => return self.with_block(start, StmtKind::Scope),
            (_, "[") => self.store(None)?,
            ("let", _) if name_follows => {
                let (name, value) = self.binding()?;
                if self.eat_on_line("in") {
                    StmtKind::Evaluate(self.let_body(start, name, value)?)
                } else {
                    StmtKind::Let(name, value)
                }
            }
            ("allocate", _) if name_follows => return self.allocate().map(Some),
            ("free" | "module" | "buffer" | "prefetch", _) if name_follows => {
                self.skip_line();
                return Ok(None);
            }
            ("produce" | "consume", _) if name_follows => {
                let produces = self.advance().text == "produce";
                let func = self.name()?;
                return self.with_block(start, |body| StmtKind::Stage { func, produces, body });
            }
            ("kernel", _) if name_follows => return self.kernel(),
            ("predicate", "(") => {
                self.advance();
                let predicate = self.bracketed_expr()?;
                if self.at_streaming() {
                    self.advance();
                }
                self.store(Some(predicate))?
            }
            ("assert", "(") => {
                self.skip(2);
                let condition = self.expr()?;
                self.expect(",")?;
                let message = self.expr()?;
                self.expect(")")?;
                StmtKind::Assert(condition, message)
            }
            ("if", "(") => return self.branch().map(Some),
            ("atomic", "(" | "{") => return self.atomic().map(Some),
            ("fork", "{") | ("acquire", "(") => {
                self.header()?;
                return self.with_block(start, StmtKind::Task);
            }
            ("func", _) | (_, "func") | ("streaming_store" | "streaming_loads" | "hoisted_storage", "(" | "{") => {
                self.header()?;
                return self.with_block(start, StmtKind::Scope);
            }
            (word, next) => match loop_kind(word) {
                Some(kind) if matches!(next, "(" | "<") => return self.for_loop(kind),
                _ => StmtKind::Evaluate(self.expr()?),
            },
        };
        Ok(Some(Stmt { kind, span: self.span_from(start) }))
    }

    /// Passes over a keyword and all else before a block, and returns the names among that.
    fn header(&mut self) -> Result<Vec<&'a str>> {
        self.advance();
        let mut names = Vec::new();
        while self.peek().text != "{" {
            if self.peek().starts_line {
                return Err(self.expected("`{`"));
            }
            if self.peek().is_name() {
                names.push(self.name()?);
            } else {
                self.skip(1);
            }
        }
        Ok(names)
    }

    fn store(&mut self, predicate: Option<ExprId>) -> Result<StmtKind<'a>> {
        let name = self.name()?;
        let index = self.index()?;
        self.expect("=")?;
        let value = self.expr()?;
        Ok(StmtKind::Store(Store { name, index, value, predicate }))
    }

    /// `allocate name[type * extent...] in memory if condition custom_new { ... } custom_delete { ... }`
    fn allocate(&mut self) -> Result<Stmt<'a>> {
        let start = self.advance().start;
        let name = self.name()?;
        self.expect("[")?;
        let element = self.written_type()?;
        let mut extents = Vec::new();
        while self.eat("*") {
            extents.push(self.operand()?);
        }
        self.expect("]")?;
        let memory_type = if self.eat_on_line("in") { self.name()? } else { "Auto" };
        // The condition only saves memory: where it is false, nothing touches the allocation.
        let condition = if self.eat_on_line("if") { Some(self.expr()?) } else { None };
        let span = self.span_from(start);
        let mut custom_new = None;
        if self.ahead(1).text == "{" && self.eat("custom_new") {
            self.advance();
            custom_new = Some(self.expr()?);
            self.expect("}")?;
        }
        if self.ahead(1).text == "{" && self.peek().text == "custom_delete" {
            self.skip_line();
        }
        let allocate = Allocate { name, element, extents, memory_type, condition, custom_new };
        Ok(Stmt { kind: StmtKind::Allocate(allocate), span })
    }

    fn atomic(&mut self) -> Result<Stmt<'a>> {
        let start = self.peek().start;
        // Older releases name only the mutex, if there is one; newer ones name the Func first.
        let names = self.header()?;
        let has_mutex = names.len() > 1 || names.iter().any(|name| name.ends_with(".mutex"));
        let span = self.span_from(start);
        let body = self.block()?;
        let whole_span = self.span_from(start);
        Ok(Stmt { kind: StmtKind::Atomic { func: names.first().copied(), has_mutex, body, whole_span }, span })
    }

    fn branch(&mut self) -> Result<Stmt<'a>> {
        let start = self.advance().start;
        let condition = self.bracketed_expr()?;
        let span = self.span_from(start);
        let then = self.block()?;
        // `else[...] = ...` is a store to a Func of that name.
        let has_else = self.ahead(1).text != "[" && self.eat("else");
        let otherwise = if !has_else {
            None
        } else if self.peek().text == "if" {
            let chained = self.nested(Self::branch)?;
            Some(self.tree.add_block(vec![chained]))
        } else {
            Some(self.block()?)
        };
        Ok(Stmt { kind: StmtKind::If { condition, then, otherwise }, span })
    }

    /// `kind<device> (name, min, bound) { ... }`
    fn for_loop(&mut self, kind: LoopKind) -> Result<Option<Stmt<'a>>> {
        let start = self.advance().start;
        if self.eat("<") {
            self.name()?;
            self.expect(">")?;
        }
        self.expect("(")?;
        let name = self.name()?;
        self.expect(",")?;
        let min = self.expr()?;
        self.expect(",")?;
        let bound = self.expr()?;
        self.expect(")")?;
        // The oldest releases mark GPU loops only by their names.
        let kind = match kind {
            LoopKind::Parallel if name.contains("__block_id_") => LoopKind::Block,
            LoopKind::Parallel if name.contains("__thread_id_") => LoopKind::Thread,
            kind => kind,
        };
        self.with_block(start, |body| StmtKind::Loop(Loop { kind, name, min, bound, body }))
    }

    /// `kernel entry (buffer uint8 name, scalar int32 name aligned(4, 0), ...) { ... }`
    fn kernel(&mut self) -> Result<Option<Stmt<'a>>> {
        let start = self.advance().start;
        let entry = self.name()?;
        self.expect("(")?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.argument()?);
            self.expect(",")?;
        }
        self.with_block(start, |body| StmtKind::Kernel { entry, arguments, body })
    }

    fn argument(&mut self) -> Result<Argument<'a>> {
        let start = self.peek().start;
        let kind = match self.peek().text {
            "scalar" => ArgumentKind::Scalar,
            "buffer" => ArgumentKind::Buffer,
            "texture" => ArgumentKind::Texture,
            _ => return Err(self.expected("`scalar`, `buffer` or `texture`")),
        };
        self.advance();
        let ty = self.written_type()?;
        let name = self.name()?;
        let alignment = self.alignment()?;
        Ok(Argument { name, kind, ty: Some(ty), alignment, span: self.span_from(start) })
    }
}
