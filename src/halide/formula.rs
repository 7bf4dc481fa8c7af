//! Writes the extent of a GPU loop for people to read, as in `(out.extent.0 + 15) / 16`.

use super::known::Names;
use super::syntax::{ExprId, ExprKind, Tree, type_name};

/// Past this many operations, a formula is no help to a reader.
const MAX_OPERATIONS: usize = 64;

/// The expression as text, in terms of the pipeline's own arguments if that is short enough. Empty if it is too long.
pub(super) fn formula(tree: &Tree, names: &Names, id: ExprId) -> String {
    for expand_lets in [true, false] {
        let mut writer = FormulaWriter { tree, names, expand_lets, operations_left: MAX_OPERATIONS };
        if let Some(text) = writer.write(id, false) {
            return text;
        }
    }
    String::new()
}

struct FormulaWriter<'f, 'a> {
    tree: &'f Tree<'a>,
    names: &'f Names<'a>,
    /// Whether to replace the names of `let`s by their values.
    expand_lets: bool,
    operations_left: usize,
}

impl FormulaWriter<'_, '_> {
    /// `None` if the expression is too long, or is not arithmetic.
    fn write(&mut self, id: ExprId, needs_brackets: bool) -> Option<String> {
        self.operations_left = self.operations_left.checked_sub(1)?;
        let expr = &self.tree[id];
        let text = match (expr.kind, &expr.operands[..]) {
            (ExprKind::Int { value, .. }, _) => value.to_string(),
            (ExprKind::Float { digits, is_negative: true }, _) => format!("-{digits}"),
            (ExprKind::Float { digits, is_negative: false }, _) => digits.to_owned(),
            (ExprKind::Name(name), _) => match self.expansion(name) {
                Some(value) => self.write(value, needs_brackets)?,
                None => name.to_owned(),
            },
            (ExprKind::Operator(symbol), &[operand]) => format!("{symbol}{}", self.write(operand, true)?),
            (ExprKind::Operator(symbol), &[left, right]) => {
                let left = self.write(left, true)?;
                let right = self.write(right, true)?;
                if needs_brackets { format!("({left} {symbol} {right})") } else { format!("{left} {symbol} {right}") }
            }
            (ExprKind::Call(callee), operands) => format!("{callee}({})", self.list(operands)?),
            (ExprKind::Cast, operands) => {
                let target = type_name(expr.ty?.scalar()?);
                format!("{target}({})", self.list(operands)?)
            }
            _ => return None,
        };
        Some(text)
    }

    fn list(&mut self, operands: &[ExprId]) -> Option<String> {
        let mut parts = Vec::new();
        for &operand in operands {
            parts.push(self.write(operand, false)?);
        }
        Some(parts.join(", "))
    }

    /// The value to write in place of a name, if any.
    fn expansion(&self, name: &str) -> Option<ExprId> {
        let value = self.names.get(name)?.definition?;
        // `out.extent.0` reads better than the call that defines it.
        let reads_a_descriptor =
            matches!(self.tree[value].kind, ExprKind::Call(callee) if callee.starts_with("_halide_buffer_"));
        (self.expand_lets && !reads_a_descriptor).then_some(value)
    }
}
