//! Expressions: names, operators, conversions and conditionals.

use smallvec::SmallVec;
use sylvite_ir::{Error, Expr, Op, Result, Scalar, Type};

use super::Translator;
use super::literal::{as_hinted, named_constant};
use crate::halide::known::arithmetic;
use crate::halide::syntax::{self, ExprId, ExprKind, Written, broadcast_factor, type_name};

/// The element type that an expression must have for its surroundings to be well typed, where that is evident.
///
/// Halide never converts implicitly, so this settles what its text leaves open: the type of a load from an untyped
/// buffer, and whether `1.5h` is a float16 or a bfloat16.
pub(super) type Hint = Option<Scalar>;

pub(super) type Operands<'a> = SmallVec<[Expr<'a>; 4]>;

/// How far into an expression to look for a hint to its neighbour.
const HINT_DEPTH: u8 = 3;

pub(super) fn pointer_error() -> Error {
    Error::new("a kernel cannot compute with pointers or strings")
        .with_help("remove the `print`, tracing or extern call that needs this from the GPU loops")
}

impl<'a> Translator<'a> {
    pub(super) fn expr(&mut self, id: ExprId, hint: Hint) -> Result<Expr<'a>> {
        let expr = &self.tree[id];
        self.at(expr.span, |this| {
            let value = this.unchecked(expr, hint)?;
            match expr.ty {
                Some(Written::Value(stated))
                    if stated != value.ty() && !matches!(expr.kind, ExprKind::Float { .. }) =>
                {
                    let (stated, found) = (type_name(stated), type_name(value.ty()));
                    Err(Error::new(format!("type error: this is annotated as {stated}, but its type is {found}"))
                        .with_help(format!("to convert it, write `{stated}(...)`")))
                }
                _ => Ok(value),
            }
        })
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

    /// Operands that must share an element type.
    pub(super) fn alike(&mut self, ids: &[ExprId], hint: Hint) -> Result<Operands<'a>> {
        let mut hint = ids.iter().skip(1).take(2).find_map(|&id| self.evident_type(id, HINT_DEPTH)).or(hint);
        let mut next = |id| self.expr(id, hint).inspect(|value| hint = Some(value.scalar()));
        ids.iter().map(|&id| next(id)).collect()
    }

    fn evident_type(&self, id: ExprId, depth: u8) -> Hint {
        let expr = &self.tree[id];
        match (expr.kind, expr.ty.and_then(Written::scalar)) {
            (ExprKind::Float { .. }, Some(Scalar::F16)) => None,
            (_, Some(stated)) => Some(stated),
            (ExprKind::Int { .. }, _) => Some(Scalar::I32),
            (ExprKind::Name(name), _) => Some(self.values.get(name)??.scalar()),
            (ExprKind::Load(name), _) => self.fixed_element(self.arrays.get(name)?),
            (ExprKind::Operator(symbol) | ExprKind::Call(symbol), _)
                if depth > 0 && (arithmetic(symbol).is_some() || broadcast_factor(symbol).is_some()) =>
            {
                expr.operands.iter().take(2).find_map(|&operand| self.evident_type(operand, depth - 1))
            }
            _ => None,
        }
    }

    pub(super) fn bind(&mut self, name: &'a str, value: ExprId) -> Result<()> {
        let value = match self.tree[value].ty {
            Some(Written::Handle) if self.tree.name(value).is_some() => None,
            // The body may use any lane of the value for any lane of its own.
            _ => Some(self.across_lanes(|this| this.expr(value, None))?.named(name)),
        };
        self.values.bind(name, value);
        Ok(())
    }

    /// The value of an expression, before its annotation is checked.
    fn unchecked(&mut self, expr: &'a syntax::Expr<'a>, hint: Hint) -> Result<Expr<'a>> {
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
                (None, Some(constant)) => Ok(self.b.constant(as_hinted(constant, hint))),
                (None, None) => Err(Error::new(format!("`{name}` is neither defined here nor a scalar argument"))),
            },
            ExprKind::Operator(symbol) => self.operator(symbol, operands, hint),
            ExprKind::Call(callee) => self.call(callee, expr, stated, hint),
            ExprKind::Cast => self.b.try_op(Op::Cast, stated, &self.exprs(operands)?),
            ExprKind::Reinterpret => self.b.try_op(Op::Reinterpret, stated, &self.exprs(operands)?),
            ExprKind::Load(name) => self.load(name, operands, stated, hint),
            ExprKind::Let(name) => {
                let mark = self.values.mark();
                self.bind(name, operands[0])?;
                let body = self.expr(operands[1], hint)?;
                self.values.restore(mark);
                Ok(body)
            }
        }
    }

    pub(super) fn operator(&mut self, symbol: &str, ids: &[ExprId], hint: Hint) -> Result<Expr<'a>> {
        let comparison = match symbol {
            "==" => Some(Op::Eq),
            "!=" => Some(Op::Ne),
            "<" | ">" => Some(Op::Lt),
            "<=" | ">=" => Some(Op::Le),
            _ => None,
        };
        let mut operands = self.alike(ids, hint.filter(|_| comparison.is_none()))?;
        if let [a, b] = operands[..]
            && a.ty() != b.ty()
        {
            let (a, b) = (type_name(a.ty()), type_name(b.ty()));
            return Err(Error::new(format!("type error: the operands of `{symbol}` are {a} and {b}"))
                .with_help(format!("they must have one type; convert one, as in `{a}(...)`")));
        }
        if matches!(symbol, "!" | "&&" | "||") && operands[0].scalar() != Scalar::Bool {
            return Err(Error::new(format!("type error: `{symbol}` takes uint1, not {}", type_name(operands[0].ty()))));
        }
        if symbol.starts_with('>') {
            operands.reverse();
        }
        if let ("-", &[operand]) = (symbol, &operands[..]) {
            return Ok(-operand);
        }
        let result = self.b.try_op(comparison.or(arithmetic(symbol)).unwrap_or(Op::Not), None, &operands)?;
        // Halide 19 wraps only floats in `strict_float`, so a comparison is strict if its operands are.
        let is_strict = ids.iter().any(|&id| self.tree[id].kind == ExprKind::Call("strict_float"));
        Ok(if is_strict && comparison.is_some() { strict(result) } else { result })
    }

    /// `if_then_else` evaluates only the arm that it takes. Values are total, so only loads can tell.
    pub(super) fn if_then_else(&mut self, condition: ExprId, arms: &[ExprId], hint: Hint) -> Result<Expr<'a>> {
        let condition = self.expr(condition, Some(Scalar::Bool))?;
        if condition.scalar() != Scalar::Bool {
            return Err(Error::new(format!(
                "type error: a condition must be uint1, not {}",
                type_name(condition.ty())
            )));
        }
        // An atomic update must stay one pure function, so there even a scalar condition predicates its loads.
        let branches = !condition.ty().is_vector() && self.atomic.is_none();
        let mut arm = |taken: Expr<'a>, id: Option<ExprId>, like: Option<Type>| {
            let outer = self.active_lanes;
            if branches {
                self.b.begin_region();
            } else {
                self.active_lanes = self.where_active(Some(taken), taken.ty().lanes);
            }
            let value = match id {
                Some(id) => self.expr(id, like.map(|ty| ty.scalar).or(hint))?,
                None => self.b.int(like.unwrap_or(Scalar::I32.into()), 0),
            };
            self.active_lanes = outer;
            Ok::<_, Error>((value, if branches { self.b.end_region(&[value]) } else { Default::default() }))
        };
        let (a, then) = arm(condition, arms.first().copied(), None)?;
        let (b, otherwise) = arm(!condition, arms.get(1).copied(), Some(a.ty()))?;
        let selected = self.b.try_op(Op::Select, None, &[condition, a, b])?;
        let is_pure = then.stmts.is_empty() && otherwise.stmts.is_empty();
        Ok(if is_pure { selected } else { self.b.branch(condition, then, otherwise)[0] })
    }

    /// A predicate for an access of `lanes` lanes, narrowed to the lanes that are active.
    pub(super) fn where_active(&self, predicate: Option<Expr<'a>>, lanes: u16) -> Option<Expr<'a>> {
        let Some(active) = self.active_lanes else { return predicate };
        let active = if active.ty().lanes == lanes { active } else { any_lane(active).broadcast(lanes) };
        Some(predicate.map_or(active, |predicate| predicate.binary(Op::And, active)))
    }

    /// Translates operands whose lanes do not line up with the result's: all are needed if any lane is active.
    pub(super) fn across_lanes<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.active_lanes;
        self.active_lanes = outer.map(any_lane);
        let result = step(self);
        self.active_lanes = outer;
        result
    }
}

fn any_lane(lanes: Expr) -> Expr {
    if lanes.ty().is_vector() { lanes.builder().typed_op(Op::ReduceOr, Scalar::Bool, &[lanes]) } else { lanes }
}

/// The same float operation, with IEEE semantics.
pub(super) fn strict(value: Expr) -> Expr {
    let Some((op, operands)) = value.op().filter(|(_, operands)| operands[0].scalar().is_float()) else { return value };
    let op = match op {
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
    value.builder().op(op, &operands)
}
