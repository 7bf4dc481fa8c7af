//! The arithmetic of a pipeline's host, as data.

use serde::{Deserialize, Serialize};
use sylvite_ir::{Const, Error, Op, Result, Scalar, Type, eval};

/// A scalar that a host computes. In JSON, each form is told apart by its shape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Formula {
    /// A constant `i32`.
    Int(i32),
    /// A scalar argument, a field of a buffer argument such as `src.extent.0`, or a name that a step has defined.
    Name(String),
    /// A constant of another type.
    #[non_exhaustive]
    Constant {
        /// The type, as in IR text.
        #[serde(rename = "type")]
        ty: String,
        /// A decimal number, `true`, `false`, `inf`, `-inf` or `nan`.
        constant: String,
    },
    /// An operation of the IR.
    #[non_exhaustive]
    Operation {
        /// Its name, as in IR text.
        op: String,
        /// The type of the result.
        #[serde(rename = "type")]
        ty: String,
        /// What it works on.
        operands: Vec<Formula>,
    },
}

impl Formula {
    pub(crate) fn constant(constant: Const) -> Formula {
        if constant.ty() == Scalar::I32 {
            return Formula::Int(constant.as_int() as i32);
        }
        let text = constant.decimal().unwrap_or_else(|| constant.as_float().to_string().to_lowercase());
        Formula::Constant { ty: constant.ty().to_string(), constant: text }
    }

    pub(crate) fn operation(op: Op, ty: Scalar, operands: Vec<Formula>) -> Formula {
        Formula::Operation { op: op.name().into(), ty: ty.to_string(), operands }
    }

    /// The formula's value, given the value of each name. Fails on an unknown name, or on a formula that is ill typed.
    pub fn evaluate(&self, value_of: &dyn Fn(&str) -> Option<Const>) -> Result<Const> {
        match self {
            Formula::Int(number) => Ok(Const::int(Scalar::I32, (*number).into())),
            Formula::Name(name) => value_of(name).ok_or_else(|| Error::new(format!("`{name}` has no value"))),
            Formula::Constant { ty, constant } => Const::parse(scalar_named(ty)?, constant),
            Formula::Operation { op, ty, operands } => {
                let known = Op::named(op).filter(|op| op.is_lanewise());
                let op = known.ok_or_else(|| Error::new(format!("`{op}` is not an operation on scalars")))?;
                let ty = scalar_named(ty)?;
                let values: Vec<Const> = operands.iter().map(|each| each.evaluate(value_of)).collect::<Result<_>>()?;
                let types: Vec<Type> = values.iter().map(|value| value.ty().into()).collect();
                let found = op.result_type(&types, op.needs_type().then_some(ty.into()))?;
                if found != ty.into() {
                    return Err(Error::new(format!("this `{op}` gives {found}, not {ty}")));
                }
                Ok(eval::apply(op, ty, &values))
            }
        }
    }

    /// Shows `visit` each name that the formula uses.
    pub(crate) fn for_each_name(&self, visit: &mut impl FnMut(&str)) {
        match self {
            Formula::Name(name) => visit(name),
            Formula::Operation { operands, .. } => operands.iter().for_each(|operand| operand.for_each_name(visit)),
            Formula::Int(_) | Formula::Constant { .. } => {}
        }
    }
}

/// The scalar type that has this name in IR text.
pub(crate) fn scalar_named(name: &str) -> Result<Scalar> {
    let found = Scalar::ALL.iter().copied().find(|ty| ty.name() == name);
    found.ok_or_else(|| Error::new(format!("`{name}` is not a scalar type")))
}
