//! What can be said of an expression without translating it: its type, its value if constant, and its formula.
//!
//! Host code is never translated, yet kernels take their arguments' types and their extents from its `let`s.

use sylvite_ir::{Const, Op, Scalar, eval};

use super::scope::Scope;
use super::syntax::{ExprId, ExprKind, Tree, Written, recurse, type_name};

/// Past this many operations, a formula is no help to a reader.
const FORMULA_BUDGET: usize = 64;

#[derive(Clone, Copy, Default)]
pub(super) struct Known {
    pub ty: Option<Written>,
    pub constant: Option<i32>,
    /// The value of a `let`.
    pub definition: Option<ExprId>,
    /// Whether the name is bound inside the kernel being read, and so is not one of its arguments.
    pub is_local: bool,
}

impl Known {
    pub fn of_type(scalar: Scalar) -> Self {
        Self { ty: Some(Written::Value(scalar.into())), ..Self::default() }
    }
}

pub(super) type Names<'a> = Scope<'a, Known>;

/// Binds the name of a `let`.
pub(super) fn define<'a>(tree: &Tree<'a>, names: &mut Names<'a>, name: &'a str, value: ExprId, is_local: bool) {
    let known = describe(tree, names, value);
    names.bind(name, Known { definition: Some(value), is_local, ..known });
}

pub(super) fn describe<'a>(tree: &Tree<'a>, names: &mut Names<'a>, id: ExprId) -> Known {
    let expr = &tree[id];
    // Halide leaves out the annotation of an int32.
    let int32 = Known::of_type(Scalar::I32);
    let derived = recurse(|| match (expr.kind, &expr.operands[..]) {
        (ExprKind::Int { value, .. }, _) => Known { constant: value.try_into().ok(), ..int32 },
        (ExprKind::Name(name @ ("true" | "false")), _) => names.get(name).unwrap_or(Known::of_type(Scalar::Bool)),
        (ExprKind::Name(name), _) => names.get(name).unwrap_or(int32),
        (ExprKind::Load(name), _) => Known { ty: names.get(name).and_then(|array| array.ty), ..Known::default() },
        (ExprKind::Let(name), &[value, body]) => {
            let mark = names.mark();
            define(tree, names, name, value, false);
            let known = describe(tree, names, body);
            names.restore(mark);
            known
        }
        (ExprKind::Operator("==" | "!=" | "<" | "<=" | ">" | ">=" | "!"), _) => Known::of_type(Scalar::Bool),
        (ExprKind::Operator(symbol) | ExprKind::Call(symbol @ ("min" | "max")), &[a, b]) => {
            let (a, b) = (describe(tree, names, a), describe(tree, names, b));
            let constant = a.constant.zip(b.constant).and_then(|(a, b)| fold(symbol, a, b));
            Known { ty: a.ty.or(b.ty), constant, ..Known::default() }
        }
        (ExprKind::Operator(_), &[a]) | (ExprKind::Call("select"), &[_, a, _]) => {
            Known { ty: describe(tree, names, a).ty, ..Known::default() }
        }
        _ => int32,
    });
    let ty = expr.ty.or(derived.ty);
    Known { ty, constant: derived.constant.filter(|_| ty == int32.ty), ..Known::default() }
}

fn fold(symbol: &str, a: i32, b: i32) -> Option<i32> {
    let op = arithmetic(symbol)?;
    let operands = [a, b].map(|operand| Const::int(Scalar::I32, operand.into()));
    eval::apply(op, Scalar::I32, &operands).as_int().try_into().ok()
}

/// The operation behind a symbol whose two operands and result all have one type.
pub(super) fn arithmetic(symbol: &str) -> Option<Op> {
    Some(match symbol {
        "+" => Op::Add,
        "-" => Op::Sub,
        "*" => Op::Mul,
        "/" => Op::Div,
        "%" => Op::Mod,
        "min" => Op::Min,
        "max" => Op::Max,
        "&" | "&&" | "bitwise_and" => Op::And,
        "|" | "||" | "bitwise_or" => Op::Or,
        "^" | "bitwise_xor" => Op::Xor,
        _ => return None,
    })
}

/// The expression as text, in terms of the pipeline's own arguments if that is short enough. Empty if it is too long.
pub(super) fn formula(tree: &Tree, names: &Names, id: ExprId) -> String {
    let write = |expand| Formula { tree, names, expand, budget: FORMULA_BUDGET }.write(id, false);
    write(true).or_else(|| write(false)).unwrap_or_default()
}

struct Formula<'f, 'a> {
    tree: &'f Tree<'a>,
    names: &'f Names<'a>,
    /// Whether to replace the names of `let`s by their values.
    expand: bool,
    budget: usize,
}

impl Formula<'_, '_> {
    fn write(&mut self, id: ExprId, bracket: bool) -> Option<String> {
        self.budget = self.budget.checked_sub(1)?;
        let expr = &self.tree[id];
        Some(match (expr.kind, &expr.operands[..]) {
            (ExprKind::Int { value, .. }, _) => value.to_string(),
            (ExprKind::Float { digits, is_negative }, _) => format!("{}{digits}", if is_negative { "-" } else { "" }),
            (ExprKind::Name(name), _) => match self.names.get(name).and_then(|known| known.definition) {
                Some(value) if self.expand && !self.reads_a_buffer(value) => self.write(value, bracket)?,
                _ => name.to_owned(),
            },
            (ExprKind::Operator(symbol), &[a]) => format!("{symbol}{}", self.write(a, true)?),
            (ExprKind::Operator(symbol), &[a, b]) => {
                let text = format!("{} {symbol} {}", self.write(a, true)?, self.write(b, true)?);
                if bracket { format!("({text})") } else { text }
            }
            (ExprKind::Call(callee), operands) => format!("{callee}({})", self.list(operands)?),
            (ExprKind::Cast, operands) => format!("{}({})", type_name(expr.ty?.scalar()?), self.list(operands)?),
            _ => return None,
        })
    }

    fn list(&mut self, operands: &[ExprId]) -> Option<String> {
        let parts: Option<Vec<_>> = operands.iter().map(|&operand| self.write(operand, false)).collect();
        Some(parts?.join(", "))
    }

    /// `out.extent.0` reads better than the call that defines it.
    fn reads_a_buffer(&self, value: ExprId) -> bool {
        matches!(self.tree[value].kind, ExprKind::Call(callee) if callee.starts_with("_halide_buffer_"))
    }
}
