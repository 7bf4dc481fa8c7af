//! The calls that make vectors and move their lanes.

use sylvite_ir::limits::MAX_LANES;
use sylvite_ir::{Error, Expr, Op, Result, Type};

use super::Translator;
use super::expr::Hint;
use crate::halide::syntax::{ExprId, broadcast_factor};

fn lane_count(lanes: i128) -> Result<u16> {
    u16::try_from(lanes).ok().filter(|lanes| (1..=MAX_LANES).contains(lanes)).ok_or_else(|| {
        Error::new(format!("a vector has 1 to {MAX_LANES} lanes, not {lanes}"))
            .with_help("vectorize by a smaller factor")
    })
}

fn lanes_of(value: Expr) -> i128 {
    value.ty().lanes.into()
}

/// Halide spells the operator `saturating_add` or `SaturatingAdd`, depending on the release.
fn reduction(operator: &str) -> Result<Op> {
    let name = operator.to_lowercase().replace("saturatingadd", "saturating_add");
    Op::named(&format!("reduce_{name}")).ok_or_else(|| Error::new(format!("`{operator}` is not a vector reduction")))
}

impl<'a> Translator<'a> {
    /// `None` if the callee is none of these. `result` is the call's annotation.
    pub(super) fn vector_call(
        &mut self,
        callee: &str,
        ids: &[ExprId],
        result: Type,
        hint: Hint,
    ) -> Result<Option<Expr<'a>>> {
        if let Some(factor) = broadcast_factor(callee) {
            let [value] = *ids else { return Err(Error::new("a broadcast takes one operand")) };
            return repeat(self.expr(value, hint)?, factor.into()).map(Some);
        }
        if let Some(operator) = callee.strip_prefix("vector_reduce_") {
            return self.b.try_op(reduction(operator)?, Some(result), &self.alike(ids, Some(result.scalar))?).map(Some);
        }
        let value = match callee {
            "vector_reduce" => {
                let operator = ids.first().and_then(|&id| self.tree.name(id)).unwrap_or_default();
                let op = reduction(operator)?;
                self.b.try_op(op, Some(result), &self.alike(&ids[1..], Some(result.scalar))?)?
            }
            "ramp" => {
                let (operands, [count]) = self.trailing_numbers(callee, ids)?;
                let operands = self.alike(operands, hint)?;
                let lanes = lane_count(lanes_of(operands[0]) * count)?;
                self.b.try_op(Op::Ramp, Some(operands[0].scalar().lanes(lanes)), &operands)?
            }
            "concat_vectors" => self.concat(ids, hint)?,
            "interleave_vectors" => {
                let parts = self.alike(ids, hint)?;
                let all = self.b.try_op(Op::Concat, None, &parts)?;
                if parts.iter().any(|part| part.ty() != parts[0].ty()) {
                    return Err(Error::new("type error: the operands of `interleave_vectors` must have one type"));
                }
                transpose(all, lanes_of(parts[0]))?
            }
            "extract_element" | "broadcast" | "repeat_each_lane" | "transpose_vector" => {
                let (vectors, [number]) = self.trailing_numbers(callee, ids)?;
                let all = self.concat(vectors, hint)?;
                match callee {
                    "extract_element" => pick(all, 1, |_| number)?,
                    "broadcast" => repeat(all, number)?,
                    "repeat_each_lane" => pick(all, lanes_of(all) * number, |lane| lane / number)?,
                    _ => transpose(all, number)?,
                }
            }
            "slice_vectors" => {
                let (vectors, [first, stride, count]) = self.trailing_numbers(callee, ids)?;
                pick(self.concat(vectors, hint)?, count, |lane| first + lane * stride)?
            }
            "shuffle" => {
                let lanes: Vec<_> = ids.iter().skip(1).rev().map_while(|&id| self.tree.int(id)).collect();
                let all = self.concat(&ids[..ids.len() - lanes.len()], hint)?;
                pick(all, lanes.len() as i128, |lane| lanes[lanes.len() - 1 - lane as usize])?
            }
            _ => return Ok(None),
        };
        Ok(Some(value))
    }

    fn concat(&mut self, ids: &[ExprId], hint: Hint) -> Result<Expr<'a>> {
        self.b.try_op(Op::Concat, None, &self.alike(ids, hint)?)
    }

    /// Splits off the `N` literals that follow at least one other operand.
    fn trailing_numbers<'i, const N: usize>(
        &self,
        callee: &str,
        ids: &'i [ExprId],
    ) -> Result<(&'i [ExprId], [i128; N])> {
        let split = ids.split_last_chunk::<N>().filter(|(others, _)| !others.is_empty()).and_then(|(others, last)| {
            let numbers: Option<Vec<_>> = last.iter().map(|&id| self.tree.int(id)).collect();
            Some((others, numbers?.try_into().ok()?))
        });
        split.ok_or_else(|| Error::new(format!("`{callee}` takes values and then {N} integer literal(s)")))
    }
}

fn repeat(value: Expr, times: i128) -> Result<Expr> {
    Ok(value.broadcast(lane_count(lanes_of(value) * times)?))
}

/// Reads by columns a matrix that is stored by rows.
fn transpose(matrix: Expr, columns: i128) -> Result<Expr> {
    let lanes = lanes_of(matrix);
    if columns < 1 || lanes % columns != 0 {
        return Err(Error::new(format!("{lanes} lanes do not make {columns} columns")));
    }
    let rows = lanes / columns;
    pick(matrix, lanes, |lane| lane % rows * columns + lane / rows)
}

/// The vector whose lane `i` is lane `source(i)` of `from`.
fn pick(from: Expr, count: i128, source: impl Fn(i128) -> i128) -> Result<Expr> {
    let available = from.ty().lanes;
    let checked = |lane: u16| {
        let wanted = source(lane.into());
        let missing = || Error::new(format!("this takes lane {wanted} of a vector of {available}"));
        u16::try_from(wanted).ok().filter(|&wanted| wanted < available).ok_or_else(missing)
    };
    let lanes = (0..lane_count(count)?).map(checked).collect::<Result<Vec<_>>>()?;
    Ok(if lanes.iter().copied().eq(0..available) { from } else { from.shuffle(lanes) })
}
