//! Expressions: names, operators and conversions.

use smallvec::SmallVec;
use sylvite_ir::{Error, Expr, Op, Result, Scalar, Type};

use super::Translator;
use super::literal::as_hinted;
use crate::halide::syntax::{self, ExprId, ExprKind, Written, arithmetic, broadcast_factor, named_constant, type_name};

/// The element type that an expression must have for its surroundings to be well typed, where that is evident.
///
/// Halide never converts implicitly, so this settles what its text leaves open: the type of a load from an untyped
/// buffer, and whether `1.5h` is a float16 or a bfloat16.
pub(super) type TypeHint = Option<Scalar>;

pub(super) type Operands<'a> = SmallVec<[Expr<'a>; 4]>;

/// How far into an expression to look for a hint to its neighbour.
const HINT_DEPTH: u8 = 3;

pub(super) fn pointer_error() -> Error {
    Error::new("a kernel cannot compute with pointers or strings")
        .with_help("remove the `print`, tracing or extern call that needs this from the GPU loops")
}

impl<'a> Translator<'a> {
    pub(super) fn expr(&mut self, id: ExprId, hint: TypeHint) -> Result<Expr<'a>> {
        if let Some(&value) = self.given.and_then(|given| given.get(&id)) {
            return Ok(self.builder.expr(value));
        }
        let expr = &self.tree[id];
        let value = self.at(expr.span, |translator| translator.unchecked(expr, hint))?;
        // A float literal's suffix does not tell float16 from bfloat16.
        let is_float_literal = matches!(expr.kind, ExprKind::Float { .. });
        if let Some(Written::Value(stated)) = expr.ty
            && stated != value.ty()
            && !is_float_literal
        {
            let (stated, found) = (type_name(stated), type_name(value.ty()));
            return Err(Error::new(format!("type error: this is annotated as {stated}, but its type is {found}"))
                .at(expr.span)
                .with_help(format!("to convert it, write `{stated}(...)`")));
        }
        Ok(value)
    }

    pub(super) fn expr_of_type(&mut self, id: ExprId, wanted: impl Into<Type>, what: &str) -> Result<Expr<'a>> {
        let wanted = wanted.into();
        let value = self.expr(id, Some(wanted.scalar))?;
        if value.ty() == wanted {
            return Ok(value);
        }
        let message = format!("type error: {what} must be {}, not {}", type_name(wanted), type_name(value.ty()));
        Err(Error::new(message).at(self.tree[id].span))
    }

    pub(super) fn exprs(&mut self, ids: &[ExprId]) -> Result<Operands<'a>> {
        ids.iter().map(|&id| self.expr(id, None)).collect()
    }

    /// Operands that must share an element type. The first takes its hint from the next two, and the rest from it.
    pub(super) fn operands_of_one_type(&mut self, ids: &[ExprId], outer_hint: TypeHint) -> Result<Operands<'a>> {
        let later_ids = ids.get(1..).unwrap_or_default();
        let mut hint = self.evident_type_of_first_two(later_ids, HINT_DEPTH).or(outer_hint);
        let mut operands = Operands::new();
        for &id in ids {
            let operand = self.expr(id, hint)?;
            hint = Some(operand.scalar());
            operands.push(operand);
        }
        Ok(operands)
    }

    fn evident_type_of_first_two(&self, ids: &[ExprId], depth: u8) -> TypeHint {
        ids.iter().take(2).find_map(|&id| self.evident_type(id, depth))
    }

    /// The element type of an expression, if that shows within `depth` levels and without translating it.
    fn evident_type(&self, id: ExprId, depth: u8) -> TypeHint {
        let expr = &self.tree[id];
        let stated = expr.ty.and_then(Written::scalar);
        match (expr.kind, stated) {
            (ExprKind::Float { .. }, Some(Scalar::F16)) => None,
            (_, Some(stated)) => Some(stated),
            (ExprKind::Int { .. }, _) => Some(Scalar::I32),
            (ExprKind::Name(name), _) => self.values.get(name).flatten().map(Expr::scalar),
            (ExprKind::Load(name), _) => self.fixed_element(self.arrays.get(name)?),
            (ExprKind::Operator(symbol) | ExprKind::Call(symbol), _) if depth > 0 => {
                let keeps_element_type = arithmetic(symbol).is_some() || broadcast_factor(symbol).is_some();
                if keeps_element_type { self.evident_type_of_first_two(&expr.operands, depth - 1) } else { None }
            }
            _ => None,
        }
    }

    /// Binds the name of a `let`.
    pub(super) fn bind(&mut self, name: &'a str, id: ExprId) -> Result<()> {
        let is_pointer = self.tree[id].ty == Some(Written::Handle) && self.tree.name(id).is_some();
        if is_pointer {
            self.values.bind(name, None);
            return Ok(());
        }
        // The body may use any lane of the value for any lane of its own.
        let value = self.across_lanes(|translator| translator.expr(id, None))?;
        self.values.bind(name, Some(value.named(name)));
        Ok(())
    }

    /// The value of an expression, before its annotation is checked.
    fn unchecked(&mut self, expr: &'a syntax::Expr<'a>, hint: TypeHint) -> Result<Expr<'a>> {
        let stated = match (expr.ty, expr.kind) {
            (Some(Written::Value(ty)), _) => Some(ty),
            (Some(Written::Handle), ExprKind::Call(_)) | (None, _) => None,
            (Some(Written::Handle), _) => return Err(pointer_error()),
        };
        let operands = &expr.operands[..];
        match expr.kind {
            ExprKind::Int { value, .. } => self.int_literal(value, stated),
            ExprKind::Float { digits, is_negative } => self.float_literal(digits, is_negative, expr, hint),
            ExprKind::Text(_) => Err(pointer_error()),
            ExprKind::Name(name) => match (self.values.get(name), named_constant(name)) {
                (Some(value), _) => value.ok_or_else(pointer_error),
                (None, Some(constant)) => Ok(self.builder.constant(as_hinted(constant, hint))),
                (None, None) => Err(Error::new(format!("`{name}` is neither defined here nor a scalar argument"))),
            },
            ExprKind::Operator(symbol) => self.operator(symbol, operands, hint),
            ExprKind::Call(callee) => self.call(callee, expr, stated, hint),
            ExprKind::Cast => self.builder.try_op(Op::Cast, stated, &self.exprs(operands)?),
            ExprKind::Reinterpret => self.builder.try_op(Op::Reinterpret, stated, &self.exprs(operands)?),
            ExprKind::Load(name) => self.load(name, operands, stated, hint),
            ExprKind::Let(name) => {
                let outer_values = self.values.mark();
                self.bind(name, operands[0])?;
                let body = self.expr(operands[1], hint)?;
                self.values.restore(outer_values);
                Ok(body)
            }
        }
    }

    pub(super) fn operator(&mut self, symbol: &str, ids: &[ExprId], hint: TypeHint) -> Result<Expr<'a>> {
        let comparison = match symbol {
            "==" => Some(Op::Eq),
            "!=" => Some(Op::Ne),
            "<" | ">" => Some(Op::Lt),
            "<=" | ">=" => Some(Op::Le),
            _ => None,
        };
        // The type of a comparison says nothing of its operands'.
        let operand_hint = if comparison.is_some() { None } else { hint };
        let mut operands = self.operands_of_one_type(ids, operand_hint)?;
        check_operand_types(symbol, &operands)?;
        if let ("-", &[operand]) = (symbol, &operands[..]) {
            return Ok(-operand);
        }
        // The IR has only `<` and `<=`.
        if matches!(symbol, ">" | ">=") {
            operands.reverse();
        }
        // What is left of the operators is `!` and `~`.
        let op = comparison.or(arithmetic(symbol)).unwrap_or(Op::Not);
        let result = self.builder.try_op(op, None, &operands)?;
        // Halide 19 wraps only floats in `strict_float`, so a comparison is strict if its operands are.
        let has_strict_operand = ids.iter().any(|&id| self.tree[id].kind == ExprKind::Call("strict_float"));
        Ok(if comparison.is_some() && has_strict_operand { strict(result) } else { result })
    }
}

fn check_operand_types(symbol: &str, operands: &[Expr]) -> Result<()> {
    if let [left, right] = operands
        && left.ty() != right.ty()
    {
        let (left, right) = (type_name(left.ty()), type_name(right.ty()));
        return Err(Error::new(format!("type error: the operands of `{symbol}` are {left} and {right}"))
            .with_help(format!("they must have one type; convert one, as in `{left}(...)`")));
    }
    let found = operands[0].ty();
    if matches!(symbol, "!" | "&&" | "||") && found.scalar != Scalar::Bool {
        return Err(Error::new(format!("type error: `{symbol}` takes uint1, not {}", type_name(found))));
    }
    Ok(())
}

/// The same float operation, with IEEE semantics.
pub(super) fn strict(value: Expr) -> Expr {
    let Some((op, operands)) = value.op() else { return value };
    if !operands[0].scalar().is_float() {
        return value;
    }
    let strict_op = match op {
        Op::Add => Op::StrictAdd,
        Op::Sub => Op::StrictSub,
        Op::Mul => Op::StrictMul,
        Op::Div => Op::StrictDiv,
        Op::Min => Op::StrictMin,
        Op::Max => Op::StrictMax,
        Op::Lt => Op::StrictLt,
        Op::Le => Op::StrictLe,
        Op::Eq => Op::StrictEq,
        Op::Ne => return !value.builder().op(Op::StrictEq, &operands),
        _ => return value,
    };
    value.builder().op(strict_op, &operands)
}
