//! `if_then_else`, which evaluates only the arm that it takes.
//!
//! Values are total, so only loads can tell. A scalar condition becomes a branch. A vector condition becomes a
//! `select`, and a predicate on each load in the arms.

use sylvite_ir::{Error, Expr, Op, Region, Result, Scalar};

use super::Translator;
use super::expr::TypeHint;
use crate::halide::syntax::{ExprId, type_name};

impl<'a> Translator<'a> {
    pub(super) fn if_then_else(
        &mut self,
        condition: ExprId,
        then: ExprId,
        otherwise: Option<ExprId>,
        hint: TypeHint,
    ) -> Result<Expr<'a>> {
        let condition = self.expr(condition, Some(Scalar::Bool))?;
        if condition.scalar() != Scalar::Bool {
            let found = type_name(condition.ty());
            return Err(Error::new(format!("type error: a condition must be uint1, not {found}")));
        }
        let (then_value, then_region) = self.arm(condition, |translator| translator.expr(then, hint))?;
        let (else_value, else_region) = self.arm(!condition, |translator| match otherwise {
            Some(otherwise) => translator.expr(otherwise, Some(then_value.scalar())),
            None => Ok(then_value.like(0)),
        })?;
        // This also checks the types of the arms.
        let selected = self.builder.try_op(Op::Select, None, &[condition, then_value, else_value])?;
        if then_region.stmts.is_empty() && else_region.stmts.is_empty() {
            return Ok(selected);
        }
        let results = self.builder.branch(condition, then_region, else_region);
        Ok(results[0])
    }

    /// The value of an arm, and the region that computes it, which is empty if its loads have predicates instead.
    fn arm(
        &mut self,
        is_taken: Expr<'a>,
        translate: impl FnOnce(&mut Self) -> Result<Expr<'a>>,
    ) -> Result<(Expr<'a>, Region)> {
        // An atomic update must stay one pure function, so there even a scalar condition predicates its loads.
        let can_branch = !is_taken.ty().is_vector() && !self.in_atomic_block;
        if can_branch {
            self.builder.begin_region();
            let value = translate(self)?;
            return Ok((value, self.builder.end_region(&[value])));
        }
        let outer_lanes = self.active_lanes;
        self.active_lanes = self.where_active(Some(is_taken), is_taken.ty().lanes);
        let value = translate(self)?;
        self.active_lanes = outer_lanes;
        Ok((value, Region::default()))
    }

    /// A predicate for an access of `lanes` lanes, narrowed to the lanes that are active.
    pub(super) fn where_active(&self, predicate: Option<Expr<'a>>, lanes: u16) -> Option<Expr<'a>> {
        let Some(mut active) = self.active_lanes else { return predicate };
        if active.ty().lanes != lanes {
            active = any_lane(active).broadcast(lanes);
        }
        match predicate {
            Some(predicate) => Some(predicate & active),
            None => Some(active),
        }
    }

    /// Translates operands whose lanes do not line up with the result's: all are needed if any lane is active.
    pub(super) fn across_lanes<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_lanes = self.active_lanes;
        self.active_lanes = outer_lanes.map(any_lane);
        let result = step(self);
        self.active_lanes = outer_lanes;
        result
    }
}

fn any_lane(mask: Expr) -> Expr {
    if mask.ty().is_vector() { mask.builder().typed_op(Op::ReduceOr, Scalar::Bool, &[mask]) } else { mask }
}
