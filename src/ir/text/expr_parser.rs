//! Parsing expressions. Nothing is folded: what is written is what is built.

use super::lexer::Kind;
use super::literal::{self, Literal};
use super::parser::{Binding, Parser};
use super::syntax::{INFIX, peer_type};
use crate::limits::MAX_NESTING;
use crate::{Error, Expr, Node, Op, Place, Result, Scalar, Span, Stmt, Type, WaveOp};

/// An operand, or a number that will take its type from its peers.
#[derive(Clone, Copy)]
enum Term<'t, 'b> {
    Typed(Expr<'b>),
    Number(Literal<'t>),
}

/// The operator, its precedence, and whether its operands swap.
fn infix(symbol: &str) -> Option<(Op, u8, bool)> {
    let (symbol, swapped) = match symbol {
        "||" => return Some((Op::Or, 1, false)),
        "&&" => return Some((Op::And, 2, false)),
        ">" => ("<", true),
        ">=" => ("<=", true),
        _ => (symbol, false),
    };
    INFIX.iter().find(|entry| entry.0 == symbol).map(|&(_, op, precedence)| (op, precedence, swapped))
}

impl<'t, 'b> Parser<'_, 't, 'b> {
    /// An expression. If it is a bare number, it has the type `expected`.
    pub(super) fn expr(&mut self, expected: Option<Type>) -> Result<Expr<'b>> {
        let term = self.binary(0)?;
        self.typed(term, expected)
    }

    /// The place written `name[index as type]`, and the type of a lane there.
    pub(super) fn place(&mut self) -> Result<(Place, Scalar)> {
        let Binding::Memory(memory) = self.lookup()? else {
            return Err(Error::new("only a buffer, a texture or an allocation can be indexed").at(self.tokens.last));
        };
        self.tokens.expect("[")?;
        let mut coordinates = vec![self.expr(None)?];
        while self.tokens.accept(",") {
            coordinates.push(self.expr(None)?);
        }
        let element = if self.tokens.accept("as") { self.tokens.ty()? } else { self.builder.kernel()[memory].element };
        let predicate = if self.tokens.accept("when") { Some(self.expr(None)?.value) } else { None };
        self.tokens.expect("]")?;
        Ok((Place { predicate, ..Place::at(memory, coordinates) }, element))
    }

    fn typed(&self, term: Term<'t, 'b>, peer: Option<Type>) -> Result<Expr<'b>> {
        match term {
            Term::Typed(expr) => Ok(expr),
            Term::Number(literal) => {
                Ok(self.builder.splat(literal.resolve(peer.map(|ty| ty.scalar))?, peer.map_or(1, |ty| ty.lanes)))
            }
        }
    }

    fn build(&self, op: Op, ty: Option<Type>, terms: &[Term<'t, 'b>], start: Span) -> Result<Term<'t, 'b>> {
        self.builder.set_span(start.to(self.tokens.last));
        let types = terms.iter().map(|term| if let Term::Typed(expr) = term { Some(expr.ty()) } else { None });
        let peers = [0, 1, 2].map(|position| peer_type(op, position, types.clone()));
        let operands = terms.iter().enumerate().map(|(position, &term)| self.typed(term, peers[position.min(2)]));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        Ok(Term::Typed(self.builder.unfolded(op, self.builder.check(op, ty, &operands)?, &operands)))
    }

    fn binary(&mut self, weakest: u8) -> Result<Term<'t, 'b>> {
        let start = self.tokens.next.span;
        let mut left = self.unary()?;
        while let Some((op, precedence, swapped)) = infix(self.tokens.next.text).filter(|found| found.1 > weakest) {
            self.tokens.take();
            let right = self.nested(|parser| parser.binary(precedence))?;
            left = self.build(op, None, &if swapped { [right, left] } else { [left, right] }, start)?;
        }
        Ok(left)
    }

    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            let error = Error::new(format!("this expression nests more than {MAX_NESTING} deep"));
            return Err(error.with_help("name a part of it with `let`").at(self.tokens.next.span));
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }

    fn unary(&mut self) -> Result<Term<'t, 'b>> {
        let (next, following) = (self.tokens.next, self.tokens.after_next);
        if next.kind == Kind::Number || (next.text == "-" && following.kind == Kind::Number) {
            let negative = self.tokens.accept("-");
            let literal = Literal::new(self.tokens.take().text, negative, next.span.to(self.tokens.last));
            return match literal.suffix {
                Some(_) => Ok(Term::Typed(self.builder.constant(literal.resolve(None)?))),
                None => Ok(Term::Number(literal)),
            };
        }
        if self.tokens.accept("!") {
            let operand = self.nested(Self::unary)?;
            self.build(Op::Not, None, &[operand], next.span)
        } else if self.tokens.accept("-") {
            let terms = [Term::Number(Literal::new("0", false, next.span)), self.nested(Self::unary)?];
            self.build(Op::Sub, None, &terms, next.span)
        } else if self.tokens.accept("(") {
            let inner = self.nested(|parser| parser.binary(0))?;
            self.tokens.expect(")").map(|()| inner)
        } else if next.text == "atomic" || following.text == "[" {
            self.nested(Self::load).map(Term::Typed)
        } else if next.kind == Kind::Word && (following.text == "(" || Op::named(next.text).is_some_and(Op::needs_type))
        {
            self.nested(Self::call)
        } else {
            self.leaf().map(Term::Typed)
        }
    }

    fn leaf(&mut self) -> Result<Expr<'b>> {
        let next = self.tokens.next;
        if self.tokens.accept("true") || self.tokens.accept("false") {
            return Ok(self.builder.constant(next.text == "true"));
        }
        if self.tokens.after_next.text == "::" {
            let ty = self.tokens.ty()?;
            self.tokens.take();
            let member = self.tokens.take();
            return Ok(self.builder.constant(literal::member(ty, member.text).map_err(|error| error.at(member.span))?));
        }
        if !matches!(next.kind, Kind::Word | Kind::QuotedName) {
            return Err(self.tokens.expected("a value"));
        }
        match self.lookup()? {
            Binding::Value(value) => Ok(value),
            Binding::Memory(_) => Err(Error::new(format!("`{}` needs an index in brackets", next.text)).at(next.span)),
        }
    }

    fn load(&mut self) -> Result<Expr<'b>> {
        let start = self.tokens.next.span;
        let atomic = self.tokens.accept("atomic");
        if atomic && self.sees_exchange() {
            return self.exchange(start);
        }
        let (place, element) = self.place()?;
        self.builder.set_span(start.to(self.tokens.last));
        let result = self.builder.var(self.builder.expr(place.index()).ty().with(element));
        self.builder.push(Stmt::Load { result: result.value, place, atomic });
        Ok(result)
    }

    pub(super) fn sees_exchange(&self) -> bool {
        matches!(self.tokens.next.text, "exchange" | "compare_exchange") && self.tokens.after_next.text == "("
    }

    /// An exchange, after the `atomic` at `start`.
    pub(super) fn exchange(&mut self, start: Span) -> Result<Expr<'b>> {
        let compares = self.tokens.take().text == "compare_exchange";
        self.tokens.expect("(")?;
        let (place, element) = self.place()?;
        let mut expected = None;
        if compares {
            self.tokens.expect(",")?;
            expected = Some(self.expr(Some(element.into()))?);
        }
        self.tokens.expect(",")?;
        let value = self.expr(Some(element.into()))?;
        self.tokens.expect(")")?;
        self.builder.set_span(start.to(self.tokens.last));
        Ok(match expected {
            Some(expected) => self.builder.compare_exchange(place, expected, value),
            None => self.builder.exchange(place, value),
        })
    }

    fn call(&mut self) -> Result<Term<'t, 'b>> {
        let name = self.tokens.take();
        if name.text == "extent" {
            return self.extent().map(Term::Typed);
        }
        if let Some(&op) = WaveOp::ALL.iter().find(|op| op.name() == name.text) {
            return self.wave(op, name.span).map(Term::Typed);
        }
        let (op, ty) = match Op::named(name.text) {
            Some(op) if op.needs_type() => {
                self.tokens.expect("<")?;
                let ty = self.tokens.ty()?;
                self.tokens.expect(">")?;
                (op, Some(ty))
            }
            Some(op) => (op, None),
            None => {
                let unknown = Error::new(format!("`{}` is not an operation or a type", name.text)).at(name.span);
                let known = Op::ALL.iter().map(|op| op.name());
                (Op::Cast, Some(name.text.parse().map_err(|_| unknown.suggesting(name.text, known))?))
            }
        };
        self.tokens.expect("(")?;
        let mut terms = vec![self.binary(0)?];
        while self.tokens.continues(")")? {
            terms.push(self.binary(0)?);
        }
        self.build(op, ty, &terms, name.span)
    }

    fn wave(&mut self, op: WaveOp, start: Span) -> Result<Expr<'b>> {
        self.tokens.expect("(")?;
        let mut operands = Vec::new();
        for position in 0..op.arity() {
            if position > 0 {
                self.tokens.expect(",")?;
            }
            operands.push(self.expr(None)?);
        }
        self.tokens.expect(")")?;
        self.builder.set_span(start.to(self.tokens.last));
        Ok(self.builder.wave(op, &operands))
    }

    fn extent(&mut self) -> Result<Expr<'b>> {
        self.tokens.expect("(")?;
        let variable = self.leaf()?;
        let Node::ThreadId(axis) = self.builder.kernel()[variable.value] else {
            return Err(Error::new("`extent` takes the variable of a thread loop").at(self.tokens.last));
        };
        self.tokens.expect(")")?;
        Ok(self.builder.requested_threads(axis))
    }
}
