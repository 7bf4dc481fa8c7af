//! Calls: intrinsics, math functions, and the calls that a kernel cannot make.

use sylvite_ir::{Const, Error, Expr, Op, Result, Scalar, Type};

use super::Translator;
use super::expr::{Hint, strict};
use crate::halide::known::arithmetic;
use crate::halide::syntax;

/// Whether Halide has an intrinsic or a math function with the operation's name.
fn is_callable(op: Op) -> bool {
    op.is_intrinsic() || (Op::Floor..=Op::Fma).contains(&op)
}

/// Splits `sqrt_f32` into `sqrt` and its type.
fn math_function(callee: &str) -> Option<(&str, Scalar)> {
    let (name, suffix) = callee.rsplit_once('_')?;
    let scalar = [Scalar::F16, Scalar::F32, Scalar::F64].into_iter().find(|scalar| scalar.name() == suffix)?;
    Some((name, scalar))
}

impl<'a> Translator<'a> {
    pub(super) fn call(
        &mut self,
        callee: &str,
        call: &'a syntax::Expr<'a>,
        stated: Option<Type>,
        hint: Hint,
    ) -> Result<Expr<'a>> {
        // Halide leaves out the annotation of an int32.
        let result = stated.unwrap_or(Scalar::I32.into());
        let hint = stated.map(|ty| ty.scalar).or(hint);
        let ids = &call.operands[..];
        match (callee, ids) {
            (_, [_, _]) if arithmetic(callee).is_some() => self.operator(callee, ids, hint),
            ("bitwise_not", [_]) => self.operator("~", ids, hint),
            ("select" | "mux", [chooser, choices @ ..]) => {
                let mut operands = self.alike(choices, hint)?;
                operands.insert(0, self.expr(*chooser, None)?);
                self.b.try_op(if callee == "mux" { Op::Mux } else { Op::Select }, None, &operands)
            }
            ("if_then_else", [condition, arms @ ..]) if matches!(arms.len(), 1 | 2) => {
                self.if_then_else(*condition, arms, hint)
            }
            ("likely" | "likely_if_innermost", &[value])
            | ("promise_clamped" | "unsafe_promise_clamped", &[value, _, _]) => self.expr(value, hint),
            ("strict_float", &[value]) => self.expr(value, hint).map(strict),
            ("strict_cast", [_]) => self.b.try_op(Op::Cast, Some(result), &self.exprs(ids)?),
            ("sorted_avg", [_, _]) => self.b.try_op(Op::HalvingAdd, None, &self.alike(ids, hint)?),
            ("fma", [_, _, _]) => self.b.try_op(Op::Fma, None, &self.alike(ids, hint)?),
            ("require", &[_, value, _]) => {
                self.drop_check(call.span);
                self.expr(value, hint)
            }
            ("return_second", &[first, second]) => {
                self.evaluate(first)?;
                self.expr(second, hint)
            }
            // The first has no effect, and the value of the second is never used.
            ("prefetch", _) | ("unreachable", []) => Ok(self.b.int(result, 0)),
            ("image_load", _) => self.image_load(ids, result.scalar),
            _ => match self.across_lanes(|this| this.vector_call(callee, ids, result, hint))? {
                Some(value) => Ok(value),
                None => self.library_call(callee, call, result),
            },
        }
    }

    fn library_call(&mut self, callee: &str, call: &'a syntax::Expr<'a>, result: Type) -> Result<Expr<'a>> {
        let (name, scalar) = math_function(callee).map_or((callee, None), |(name, scalar)| (name, Some(scalar)));
        let constant = match name {
            "inf" => Some(f64::INFINITY),
            "neg_inf" => Some(f64::NEG_INFINITY),
            "nan" => Some(f64::NAN),
            _ => None,
        };
        if let (Some(value), Some(scalar), []) = (constant, scalar, &call.operands[..]) {
            return Ok(self.b.splat(Const::float(scalar, value), result.lanes));
        }
        let op = Op::named(name).filter(|&op| is_callable(op)).ok_or_else(|| refusal(callee))?;
        let operands = match op >= Op::Floor || op == Op::Absd {
            true => self.alike(&call.operands, scalar.or(Some(result.scalar).filter(|scalar| scalar.is_float())))?,
            false => self.exprs(&call.operands)?,
        };
        if let Some(scalar) = scalar.filter(|&scalar| operands.iter().any(|operand| operand.scalar() != scalar)) {
            return Err(Error::new(format!("type error: `{callee}` takes {}", syntax::type_name(scalar))));
        }
        self.b.try_op(op, op.needs_type().then_some(result), &operands)
    }
}

/// Why a call cannot be translated.
fn refusal(callee: &str) -> Error {
    let name = callee.strip_prefix("extern:").unwrap_or(callee);
    let (message, help) = match name {
        "halide_print" | "stringify" => {
            ("a kernel cannot print".into(), "remove the `print`, or compute that Func on the CPU")
        }
        "halide_trace" | "halide_trace_helper" => (
            "a kernel cannot be traced".into(),
            "turn off tracing for the Funcs in GPU loops, and remove the target's `trace_` features",
        ),
        "signed_integer_overflow" => (
            "Halide found that a constant expression here overflows a signed integer".into(),
            "compute it in an unsigned or wider type",
        ),
        "gpu_thread_barrier" | "image_store" => {
            (format!("`{name}` has no value"), "write it as a statement of its own")
        }
        "min" | "max" | "select" | "mux" | "if_then_else" | "require" | "return_second" | "fma" | "likely" => {
            (format!("`{name}` has the wrong number of operands"), "see Halide's IR.h for its operands")
        }
        _ => {
            let known = Op::ALL.iter().filter(|&&op| is_callable(op)).map(|op| op.name());
            return Error::new(format!("a kernel cannot call `{name}`"))
                .with_help("only Halide's intrinsics and math functions run on the GPU; compute this Func on the CPU")
                .suggesting(name, known.filter(|&known| known != name));
        }
    };
    Error::new(message).with_help(help)
}
