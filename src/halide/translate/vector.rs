//! The calls that make vectors and move their lanes.

use sylvite_ir::limits::MAX_LANES;
use sylvite_ir::{Error, Expr, Op, Result, Type};

use super::Translator;
use super::expr::TypeHint;
use crate::halide::syntax::{ExprId, broadcast_factor};

fn lane_count(lanes: i128) -> Result<u16> {
    match u16::try_from(lanes) {
        Ok(count @ 1..=MAX_LANES) => Ok(count),
        _ => Err(Error::new(format!("a vector has 1 to {MAX_LANES} lanes, not {lanes}"))
            .with_help("vectorize by a smaller factor")),
    }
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
        hint: TypeHint,
    ) -> Result<Option<Expr<'a>>> {
        if let Some(factor) = broadcast_factor(callee) {
            let [operand] = *ids else { return Err(Error::new("a broadcast takes one operand")) };
            let value = self.expr(operand, hint)?;
            return Ok(Some(repeat(value, factor.into())?));
        }
        if let Some(operator) = callee.strip_prefix("vector_reduce_") {
            return Ok(Some(self.reduce(reduction(operator)?, ids, result)?));
        }
        let vector = match callee {
            "vector_reduce" => {
                let operator = ids.first().and_then(|&id| self.tree.name(id));
                let op = reduction(operator.unwrap_or_default())?;
                self.reduce(op, &ids[1..], result)?
            }
            "ramp" => {
                let (base_and_stride, [count]) = self.split_trailing_numbers(callee, ids)?;
                let operands = self.operands_of_one_type(base_and_stride, hint)?;
                let base = operands[0];
                let lanes = lane_count(lanes_of(base) * count)?;
                self.builder.try_op(Op::Ramp, Some(base.scalar().lanes(lanes)), &operands)?
            }
            "concat_vectors" => self.concat(ids, hint)?,
            "interleave_vectors" => {
                let rows = self.operands_of_one_type(ids, hint)?;
                let matrix = self.builder.try_op(Op::Concat, None, &rows)?;
                if rows.iter().any(|row| row.ty() != rows[0].ty()) {
                    return Err(Error::new("type error: the operands of `interleave_vectors` must have one type"));
                }
                transpose(matrix, lanes_of(rows[0]))?
            }
            "extract_element" => {
                let (source, [position]) = self.vector_and_numbers(callee, ids, hint)?;
                pick(source, 1, |_| position)?
            }
            "broadcast" => {
                let (source, [times]) = self.vector_and_numbers(callee, ids, hint)?;
                repeat(source, times)?
            }
            "repeat_each_lane" => {
                let (source, [times]) = self.vector_and_numbers(callee, ids, hint)?;
                pick(source, lanes_of(source) * times, |lane| lane / times)?
            }
            "transpose_vector" => {
                let (source, [columns]) = self.vector_and_numbers(callee, ids, hint)?;
                transpose(source, columns)?
            }
            "slice_vectors" => {
                let (source, [first, stride, count]) = self.vector_and_numbers(callee, ids, hint)?;
                pick(source, count, |lane| first + lane * stride)?
            }
            "shuffle" => self.shuffle(ids, hint)?,
            _ => return Ok(None),
        };
        Ok(Some(vector))
    }

    fn reduce(&mut self, op: Op, ids: &[ExprId], result: Type) -> Result<Expr<'a>> {
        let operands = self.operands_of_one_type(ids, Some(result.scalar))?;
        self.builder.try_op(op, Some(result), &operands)
    }

    fn concat(&mut self, ids: &[ExprId], hint: TypeHint) -> Result<Expr<'a>> {
        let parts = self.operands_of_one_type(ids, hint)?;
        self.builder.try_op(Op::Concat, None, &parts)
    }

    /// `shuffle(vectors..., positions...)`, where the positions are the literals at the end.
    fn shuffle(&mut self, ids: &[ExprId], hint: TypeHint) -> Result<Expr<'a>> {
        let mut vectors = ids;
        let mut positions = Vec::new();
        while let [others @ .., last] = vectors
            && !others.is_empty()
            && let Some(position) = self.tree.int(*last)
        {
            positions.push(position);
            vectors = others;
        }
        positions.reverse();
        let source = self.concat(vectors, hint)?;
        pick(source, positions.len() as i128, |lane| positions[lane as usize])
    }

    /// The operands before the last `N`, end to end, and those `N` literals.
    fn vector_and_numbers<const N: usize>(
        &mut self,
        callee: &str,
        ids: &[ExprId],
        hint: TypeHint,
    ) -> Result<(Expr<'a>, [i128; N])> {
        let (vectors, numbers) = self.split_trailing_numbers(callee, ids)?;
        Ok((self.concat(vectors, hint)?, numbers))
    }

    /// Splits off the `N` literals that follow at least one other operand.
    fn split_trailing_numbers<'i, const N: usize>(
        &self,
        callee: &str,
        ids: &'i [ExprId],
    ) -> Result<(&'i [ExprId], [i128; N])> {
        let malformed = || Error::new(format!("`{callee}` takes values and then {N} integer literal(s)"));
        if ids.len() <= N {
            return Err(malformed());
        }
        let (values, literals) = ids.split_at(ids.len() - N);
        let mut numbers = [0; N];
        for (number, &literal) in numbers.iter_mut().zip(literals) {
            *number = self.tree.int(literal).ok_or_else(malformed)?;
        }
        Ok((values, numbers))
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

/// The vector of `count` lanes whose lane `i` is lane `position_of(i)` of `source`.
fn pick(source: Expr, count: i128, position_of: impl Fn(i128) -> i128) -> Result<Expr> {
    let available = source.ty().lanes;
    let mut positions = Vec::new();
    for lane in 0..lane_count(count)? {
        let wanted = position_of(lane.into());
        match u16::try_from(wanted) {
            Ok(position) if position < available => positions.push(position),
            _ => return Err(Error::new(format!("this takes lane {wanted} of a vector of {available}"))),
        }
    }
    let is_identity = positions.iter().copied().eq(0..available);
    Ok(if is_identity { source } else { source.shuffle(positions) })
}
