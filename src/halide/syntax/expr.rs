//! Parses expressions, by precedence climbing.

use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Error, Result, Scalar};

use super::cursor::{Parser, too_deep};
use super::token::Kind;
use super::tree::{Expr, ExprId, ExprKind, MAX_DEPTH, Written};
use super::words::{type_name, type_named};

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

/// Splits `0.5f` into its digits and its type.
fn split_float(literal: &str) -> (&str, Scalar) {
    if let Some(digits) = literal.strip_suffix('f') {
        (digits, Scalar::F32)
    } else if let Some(digits) = literal.strip_suffix('h') {
        (digits, Scalar::F16)
    } else {
        (literal, Scalar::F64)
    }
}

/// Splits `3_u8` into its digits and its type, if it has one.
fn split_integer(literal: &str) -> (&str, Option<Written>) {
    let Some((digits, suffix)) = literal.split_once('_') else { return (literal, None) };
    let family = if suffix.starts_with('u') { "uint" } else { "int" };
    let bits = &suffix[1..];
    (digits, type_named(&format!("{family}{bits}")).map(Written::Value))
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
        let mut depth = 1;
        for &operand in &operands {
            depth = depth.max(self.tree[operand].depth + 1);
        }
        if depth > MAX_DEPTH {
            return Err(too_deep(span));
        }
        Ok(self.tree.add_expr(Expr { kind, operands, ty, span, depth }))
    }

    /// A chain of the operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<ExprId> {
        let start = self.peek().start;
        let mut left = self.operand()?;
        while let Some(level) = precedence(self.peek().text)
            && level > floor
        {
            let symbol = self.advance().text;
            let right = self.binary(level)?;
            left = self.node(start, ExprKind::Operator(symbol), smallvec![left, right], None)?;
        }
        Ok(left)
    }

    /// An expression with no infix operator outside brackets.
    pub fn operand(&mut self) -> Result<ExprId> {
        self.nested(Self::prefixed_or_primary)
    }

    fn prefixed_or_primary(&mut self) -> Result<ExprId> {
        let token = self.peek();
        match (token.kind, token.text) {
            (Kind::Int | Kind::Float, _) => self.number(),
            (_, "-") if self.ahead(1).is_number() => self.number(),
            (_, "-" | "!" | "~") => {
                self.advance();
                let operand = self.operand()?;
                self.node(token.start, ExprKind::Operator(token.text), smallvec![operand], None)
            }
            (_, "(") => match self.annotation() {
                Some(ty) => self.annotated(token.start, ty),
                None => self.bracketed_expr(),
            },
            (Kind::Text, quoted) => {
                self.advance();
                let contents = &quoted[1..quoted.len() - 1];
                self.node(token.start, ExprKind::Text(contents), smallvec![], Some(Written::Handle))
            }
            (Kind::Word | Kind::QuotedName, _) => self.named(),
            _ => Err(self.expected("an expression")),
        }
    }

    fn number(&mut self) -> Result<ExprId> {
        let start = self.peek().start;
        let is_negative = self.eat("-");
        let token = self.advance();
        if token.kind == Kind::Float {
            let (digits, scalar) = split_float(token.text);
            return self.node(start, ExprKind::Float { digits, is_negative }, smallvec![], Some(scalar.into()));
        }
        let (digits, ty) = split_integer(token.text);
        let Ok(magnitude) = digits.parse::<u64>() else {
            return Err(Error::new("this number does not fit in 64 bits").at(self.span_from(start)));
        };
        let value = if is_negative { -i128::from(magnitude) } else { i128::from(magnitude) };
        self.node(start, ExprKind::Int { value, has_suffix: ty.is_some() }, smallvec![], ty)
    }

    /// Reads `(uint8)`, `(void *)` or `((void *))`, if one comes next.
    fn annotation(&mut self) -> Option<Written> {
        if let Some(length) = self.handle_type_at(0) {
            self.skip(length);
            return Some(Written::Handle);
        }
        if let Some(length) = self.handle_type_at(1)
            && self.ahead(length + 1).text == ")"
        {
            self.skip(length + 2);
            return Some(Written::Handle);
        }
        if self.ahead(2).text != ")" {
            return None;
        }
        let ty = type_named(self.ahead(1).text)?;
        self.skip(3);
        Some(Written::Value(ty))
    }

    /// An annotation states its operand's type. Unlike C's cast, it converts nothing.
    fn annotated(&mut self, start: usize, ty: Written) -> Result<ExprId> {
        if ty == Written::Handle && self.peek().text == "(" {
            let operand = self.operand()?;
            return self.node(start, ExprKind::Cast, smallvec![operand], Some(ty));
        }
        let id = self.operand()?;
        let span = self.span_from(start);
        let expr = self.tree.expr_mut(id);
        if let (Some(Written::Value(own)), Written::Value(stated)) = (expr.ty, ty)
            && own != stated
        {
            let (own, stated) = (type_name(own), type_name(stated));
            return Err(Error::new(format!("this is annotated as {stated}, but its type is {own}"))
                .at(span)
                .with_help(format!("to convert it, write `{stated}(...)`")));
        }
        expr.ty = Some(ty);
        expr.span = span;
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
        let is_annotation = next.text == "(" && self.ahead(3).text == ")";
        let is_access = is_annotation || self.ahead(2).text == "[";
        self.peek().text == "streaming" && !next.starts_line && is_access
    }

    /// Whether a type and a comma come next.
    fn at_type_operand(&self) -> bool {
        match self.handle_type_at(0) {
            Some(length) => self.ahead(length).text == ",",
            None => type_named(self.peek().text).is_some() && self.ahead(1).text == ",",
        }
    }

    /// The rest of `name(operands)`, after the bracket.
    fn call(&mut self, start: usize, name: &'a str) -> Result<ExprId> {
        let mut ty = None;
        // Older releases give these two their type as a first operand.
        if matches!(name, "reinterpret" | "make_struct") && self.at_type_operand() {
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
