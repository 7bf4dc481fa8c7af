//! Calls: intrinsics, math functions, and the calls that a kernel cannot make.

use sylvite_ir::{Const, Error, Expr, Op, Result, Scalar, Type};

use super::Translator;
use super::expr::{TypeHint, strict};
use crate::halide::syntax::{self, ExprId, arithmetic, type_name};

/// Halide's library functions of floats and its strict operations, which have the IR's names.
#[rustfmt::skip]
const FLOAT_FUNCTIONS: &[Op] = {
    use Op::*;
    &[
        Floor, Ceil, Round, Trunc, Sqrt, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
        Exp, Log, Pow, FastInverse, FastInverseSqrt, IsNan, IsInf, IsFinite, StrictAdd, StrictSub, StrictMul, StrictDiv,
        StrictMin, StrictMax, StrictLt, StrictLe, StrictEq, Fma,
    ]
};

/// Whether Halide has an intrinsic or a math function with the operation's name.
fn is_callable(op: Op) -> bool {
    op.is_intrinsic() || FLOAT_FUNCTIONS.contains(&op)
}

/// Splits `sqrt_f32` into `sqrt` and its type. Any other name has no type.
fn split_type_suffix(callee: &str) -> (&str, Option<Scalar>) {
    match callee.rsplit_once('_') {
        Some((name, "f16")) => (name, Some(Scalar::F16)),
        Some((name, "f32")) => (name, Some(Scalar::F32)),
        Some((name, "f64")) => (name, Some(Scalar::F64)),
        _ => (callee, None),
    }
}

impl<'a> Translator<'a> {
    pub(super) fn call(
        &mut self,
        callee: &str,
        call: &'a syntax::Expr<'a>,
        stated: Option<Type>,
        hint: TypeHint,
    ) -> Result<Expr<'a>> {
        // Halide leaves out the annotation of an int32.
        let result = stated.unwrap_or(Scalar::I32.into());
        let hint = stated.map(|ty| ty.scalar).or(hint);
        let ids = &call.operands[..];
        match (callee, ids) {
            (_, [_, _]) if arithmetic(callee).is_some() => self.operator(callee, ids, hint),
            ("bitwise_not", [_]) => self.operator("~", ids, hint),
            ("select", [condition, choices @ ..]) => self.choice(Op::Select, *condition, choices, hint),
            ("mux", [index, choices @ ..]) => self.choice(Op::Mux, *index, choices, hint),
            ("if_then_else", &[condition, then]) => self.if_then_else(condition, then, None, hint),
            ("if_then_else", &[condition, then, otherwise]) => {
                self.if_then_else(condition, then, Some(otherwise), hint)
            }
            ("likely" | "likely_if_innermost", &[value])
            | ("promise_clamped" | "unsafe_promise_clamped", &[value, _, _]) => self.expr(value, hint),
            ("strict_float", &[value]) => self.expr(value, hint).map(strict),
            ("strict_cast", [_]) => self.builder.try_op(Op::Cast, Some(result), &self.exprs(ids)?),
            ("sorted_avg", [_, _]) => self.builder.try_op(Op::HalvingAdd, None, &self.operands_of_one_type(ids, hint)?),
            ("fma", [_, _, _]) => self.builder.try_op(Op::Fma, None, &self.operands_of_one_type(ids, hint)?),
            ("require", &[_condition, value, _message]) => {
                self.drop_check(call.span);
                self.expr(value, hint)
            }
            ("return_second", &[first, second]) => {
                self.evaluate(first)?;
                self.expr(second, hint)
            }
            // The first has no effect, and the value of the second is never used.
            ("prefetch", _) | ("unreachable", []) => Ok(self.builder.int(result, 0)),
            ("image_load", _) => self.image_load(ids, result.scalar),
            _ => {
                let vector = self.across_lanes(|translator| translator.vector_call(callee, ids, result, hint))?;
                match vector {
                    Some(vector) => Ok(vector),
                    None => self.library_call(callee, ids, result),
                }
            }
        }
    }

    /// A `select` or a `mux`.
    fn choice(&mut self, op: Op, chooser: ExprId, choices: &[ExprId], hint: TypeHint) -> Result<Expr<'a>> {
        let mut operands = self.operands_of_one_type(choices, hint)?;
        operands.insert(0, self.expr(chooser, None)?);
        self.builder.try_op(op, None, &operands)
    }

    fn library_call(&mut self, callee: &str, ids: &[ExprId], result: Type) -> Result<Expr<'a>> {
        let (name, suffix_type) = split_type_suffix(callee);
        let constant = match name {
            "inf" => Some(f64::INFINITY),
            "neg_inf" => Some(f64::NEG_INFINITY),
            "nan" => Some(f64::NAN),
            _ => None,
        };
        if let (Some(value), Some(scalar), []) = (constant, suffix_type, ids) {
            return Ok(self.builder.splat(Const::float(scalar, value), result.lanes));
        }
        let op = match Op::named(name) {
            Some(op) if is_callable(op) => op,
            _ => return Err(refusal(callee)),
        };
        let operands = if FLOAT_FUNCTIONS.contains(&op) || op == Op::Absd {
            let float_result = result.scalar.is_float().then_some(result.scalar);
            self.operands_of_one_type(ids, suffix_type.or(float_result))?
        } else {
            self.exprs(ids)?
        };
        if let Some(wanted) = suffix_type
            && operands.iter().any(|operand| operand.scalar() != wanted)
        {
            return Err(Error::new(format!("type error: `{callee}` takes {}", type_name(wanted))));
        }
        self.builder.try_op(op, op.needs_type().then_some(result), &operands)
    }
}

/// Why a call cannot be translated.
fn refusal(callee: &str) -> Error {
    let name = callee.strip_prefix("extern:").unwrap_or(callee);
    match name {
        "halide_print" | "stringify" => {
            Error::new("a kernel cannot print").with_help("remove the `print`, or compute that Func on the CPU")
        }
        "halide_trace" | "halide_trace_helper" => Error::new("a kernel cannot be traced")
            .with_help("turn off tracing for the Funcs in GPU loops, and remove the target's `trace_` features"),
        "signed_integer_overflow" => {
            Error::new("Halide found that a constant expression here overflows a signed integer")
                .with_help("compute it in an unsigned or wider type")
        }
        "gpu_thread_barrier" | "image_store" => {
            Error::new(format!("`{name}` has no value")).with_help("write it as a statement of its own")
        }
        "min" | "max" | "select" | "mux" | "if_then_else" | "require" | "return_second" | "fma" | "likely" => {
            Error::new(format!("`{name}` has the wrong number of operands"))
                .with_help("see Halide's IR.h for its operands")
        }
        _ => {
            let mut other_functions = Vec::new();
            for &op in Op::ALL {
                if is_callable(op) && op.name() != name {
                    other_functions.push(op.name());
                }
            }
            Error::new(format!("a kernel cannot call `{name}`"))
                .with_help("only Halide's intrinsics and math functions run on the GPU; compute this Func on the CPU")
                .suggesting(name, other_functions)
        }
    }
}
