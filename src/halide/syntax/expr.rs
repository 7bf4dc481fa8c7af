//! Parses expressions.

use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Error, Result, Scalar};

use super::cursor::{Parser, too_deep};
use super::token::Kind;
use super::{Expr, ExprId, ExprKind, MAX_DEPTH, Written, type_name, type_named};

type Operands = SmallVec<[ExprId; 4]>;

/// Halide brackets every nested operation, so C's precedence matters only to text written by hand.
fn precedence(symbol: &str) -> Option<u8> {
    Some(match symbol {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | "<=" | ">" | ">=" => 7,
        "+" | "-" => 8,
        "*" | "/" | "%" => 9,
        _ => return None,
    })
}

fn scalar_type(scalar: Scalar) -> Option<Written> {
    Some(Written::Value(scalar.into()))
}

impl<'a> Parser<'a> {
    pub fn expr(&mut self) -> Result<ExprId> {
        self.binary(0)
    }

    pub fn bracketed_expr(&mut self) -> Result<ExprId> {
        self.expect("(")?;
        let inner = self.expr()?;
        self.expect(")")?;
        Ok(inner)
    }

    /// The index of a load or a store.
    pub fn index(&mut self) -> Result<ExprId> {
        self.expect("[")?;
        let index = self.expr()?;
        self.alignment()?;
        self.expect("]")?;
        Ok(index)
    }

    /// The rest of `let name = value in body`, after the `in`.
    pub fn let_body(&mut self, start: usize, name: &'a str, value: ExprId) -> Result<ExprId> {
        let body = self.expr()?;
        self.node(start, ExprKind::Let(name), smallvec![value, body], None)
    }

    /// Whether `let name =` comes next.
    pub fn at_let(&self) -> bool {
        self.peek().text == "let" && self.ahead(2).text == "=" && self.ahead(1).kind != Kind::Symbol
    }

    /// `let name = value`
    pub fn binding(&mut self) -> Result<(&'a str, ExprId)> {
        self.expect("let")?;
        let name = self.name()?;
        self.expect("=")?;
        Ok((name, self.expr()?))
    }

    fn node(&mut self, start: usize, kind: ExprKind<'a>, operands: Operands, ty: Option<Written>) -> Result<ExprId> {
        let span = self.span_from(start);
        let depth = 1 + operands.iter().map(|&operand| self.tree[operand].depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(too_deep(span));
        }
        self.tree.exprs.push(Expr { kind, operands, ty, span, depth });
        Ok(ExprId(self.tree.exprs.len() as u32 - 1))
    }

    /// A chain of the operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<ExprId> {
        let start = self.peek().start;
        let mut left = self.operand()?;
        while let Some(level) = precedence(self.peek().text).filter(|&level| level > floor) {
            let symbol = self.advance().text;
            let right = self.binary(level)?;
            left = self.node(start, ExprKind::Operator(symbol), smallvec![left, right], None)?;
        }
        Ok(left)
    }

    /// An expression with no infix operator outside brackets.
    pub fn operand(&mut self) -> Result<ExprId> {
        self.nested(|parser| {
            let token = parser.peek();
            match (token.kind, token.text) {
                (Kind::Int | Kind::Float, _) => parser.number(),
                (_, "-") if matches!(parser.ahead(1).kind, Kind::Int | Kind::Float) => parser.number(),
                (_, "-" | "!" | "~") => {
                    parser.advance();
                    let operand = parser.operand()?;
                    parser.node(token.start, ExprKind::Operator(token.text), smallvec![operand], None)
                }
                (_, "(") => match parser.annotation() {
                    Some(ty) => parser.annotated(token.start, ty),
                    None => parser.bracketed_expr(),
                },
                (Kind::Text, text) => {
                    parser.advance();
                    let kind = ExprKind::Text(&text[1..text.len() - 1]);
                    parser.node(token.start, kind, smallvec![], Some(Written::Handle))
                }
                (Kind::Word | Kind::QuotedName, _) => parser.named(),
                _ => Err(parser.expected("an expression")),
            }
        })
    }

    fn number(&mut self) -> Result<ExprId> {
        let start = self.peek().start;
        let is_negative = self.eat("-");
        let token = self.advance();
        if token.kind == Kind::Float {
            let (digits, scalar) = match (token.text.strip_suffix('f'), token.text.strip_suffix('h')) {
                (Some(digits), _) => (digits, Scalar::F32),
                (_, Some(digits)) => (digits, Scalar::F16),
                _ => (token.text, Scalar::F64),
            };
            return self.node(start, ExprKind::Float { digits, is_negative }, smallvec![], scalar_type(scalar));
        }
        let (digits, ty) = match token.text.split_once('_') {
            Some((digits, suffix)) => {
                let name = format!("{}int{}", if suffix.starts_with('u') { "u" } else { "" }, &suffix[1..]);
                (digits, type_named(&name).map(Written::Value))
            }
            None => (token.text, None),
        };
        let too_large = |_| Error::new("this number does not fit in 64 bits").at(self.span_from(start));
        let magnitude = i128::from(digits.parse::<u64>().map_err(too_large)?);
        let kind = ExprKind::Int { value: if is_negative { -magnitude } else { magnitude }, has_suffix: ty.is_some() };
        self.node(start, kind, smallvec![], ty)
    }

    /// Reads `(uint8)`, `(void *)` or `((void *))`, if one comes next.
    fn annotation(&mut self) -> Option<Written> {
        let (ty, length) = if let Some(length) = self.handle_type_at(0) {
            (Written::Handle, length)
        } else if let Some(length) = self.handle_type_at(1).filter(|length| self.ahead(length + 1).text == ")") {
            (Written::Handle, length + 2)
        } else if self.ahead(2).text == ")" {
            (Written::Value(type_named(self.ahead(1).text)?), 3)
        } else {
            return None;
        };
        self.skip(length);
        Some(ty)
    }

    /// An annotation states its operand's type. Unlike C's cast, it converts nothing.
    fn annotated(&mut self, start: usize, ty: Written) -> Result<ExprId> {
        if ty == Written::Handle && self.peek().text == "(" {
            let operand = self.operand()?;
            return self.node(start, ExprKind::Cast, smallvec![operand], Some(ty));
        }
        let id = self.operand()?;
        let span = self.span_from(start);
        let expr = &mut self.tree.exprs[id.0 as usize];
        if let (Some(Written::Value(own)), Written::Value(stated)) = (expr.ty, ty)
            && own != stated
        {
            let (own, stated) = (type_name(own), type_name(stated));
            return Err(Error::new(format!("this is annotated as {stated}, but its type is {own}"))
                .at(span)
                .with_help(format!("to convert it, write `{stated}(...)`")));
        }
        (expr.ty, expr.span) = (Some(ty), span);
        Ok(id)
    }

    /// Whatever starts with a name: a variable, a load, a call, a conversion or a `let`.
    fn named(&mut self) -> Result<ExprId> {
        let start = self.peek().start;
        if self.at_let() {
            let (name, value) = self.binding()?;
            self.expect("in")?;
            return self.let_body(start, name, value);
        }
        if self.at_streaming() {
            self.advance();
            return self.operand();
        }
        let name = self.name()?;
        if self.peek().text == "[" {
            let mut operands: Operands = smallvec![self.index()?];
            if self.eat_on_line("if") {
                operands.push(self.operand()?);
            }
            return self.node(start, ExprKind::Load(name), operands, None);
        }
        if name == "reinterpret" && self.eat("<") {
            let ty = self.written_type()?;
            self.expect(">")?;
            let operand = self.bracketed_expr()?;
            return self.node(start, ExprKind::Reinterpret, smallvec![operand], Some(ty));
        }
        if self.eat_on_line("(") {
            return self.call(start, name);
        }
        self.node(start, ExprKind::Name(name), smallvec![], None)
    }

    /// Whether the next word marks a non-temporal access, a hint that HLSL cannot express.
    pub fn at_streaming(&self) -> bool {
        let next = self.ahead(1);
        let is_access = self.ahead(2).text == "[" || next.text == "(" && self.ahead(3).text == ")";
        self.peek().text == "streaming" && !next.starts_line && is_access
    }

    /// The rest of `name(operands)`, after the bracket.
    fn call(&mut self, start: usize, name: &'a str) -> Result<ExprId> {
        // Older releases give these two their type as a first operand.
        let is_type = type_named(self.peek().text).is_some() && self.ahead(1).text == ","
            || self.handle_type_at(0).is_some_and(|length| self.ahead(length).text == ",");
        let mut ty = None;
        if matches!(name, "reinterpret" | "make_struct") && is_type {
            ty = Some(self.written_type()?);
            self.expect(",")?;
        }
        let mut operands = Operands::new();
        while !self.eat(")") {
            if !operands.is_empty() && !self.eat(",") {
                return Err(self.expected("`,` or `)`"));
            }
            operands.push(self.expr()?);
        }
        match (type_named(name), operands.len()) {
            (Some(target), 1) => self.node(start, ExprKind::Cast, operands, Some(Written::Value(target))),
            (_, 1) if name == "reinterpret" => self.node(start, ExprKind::Reinterpret, operands, ty),
            _ => self.node(start, ExprKind::Call(name), operands, ty),
        }
    }
}
