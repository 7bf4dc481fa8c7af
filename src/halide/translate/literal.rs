//! Literals.

use sylvite_ir::{Const, Error, Expr, Result, Scalar, Type};

use super::Translator;
use super::expr::TypeHint;
use crate::halide::syntax::{self, Written, type_name};

/// Halide prints both kinds of 16-bit float with the suffix `h`.
fn hinted(scalar: Scalar, hint: TypeHint) -> Scalar {
    if (scalar, hint) == (Scalar::F16, Some(Scalar::BF16)) { Scalar::BF16 } else { scalar }
}

pub(super) fn as_hinted(constant: Const, hint: TypeHint) -> Const {
    let scalar = hinted(constant.ty(), hint);
    if scalar == constant.ty() { constant } else { Const::float(scalar, constant.as_float()) }
}

impl<'a> Translator<'a> {
    pub(super) fn int_literal(&self, value: i128, stated: Option<Type>) -> Result<Expr<'a>> {
        let scalar = stated.map_or(Scalar::I32, |ty| ty.scalar);
        let fits = scalar.is_float() || (scalar.lowest()..=scalar.highest()).contains(&value);
        if !fits {
            return Err(Error::new(format!("{value} does not fit in {}", type_name(scalar)))
                .with_help("give it a wider type, as in `(int64)5` or `5_i64`"));
        }
        Ok(self.builder.int(scalar, value))
    }

    pub(super) fn float_literal(
        &mut self,
        digits: &str,
        is_negative: bool,
        expr: &syntax::Expr,
        hint: TypeHint,
    ) -> Result<Expr<'a>> {
        let suffix_type = expr.ty.and_then(Written::scalar).unwrap_or(Scalar::F64);
        let scalar = hinted(suffix_type, hint);
        // Going through f64 would round an f32 twice.
        let parsed = if scalar == Scalar::F32 { digits.parse::<f32>().map(f64::from) } else { digits.parse() };
        let Ok(magnitude) = parsed else {
            return Err(Error::new(format!("`{digits}` is not a number")));
        };
        // Six decimals hold only the multiples of 1/64 exactly.
        if (magnitude * 64.0).fract() != 0.0 {
            let help = "`sylvite halide -- COMMAND` takes constants from Halide bit for bit";
            self.warn(expr.span, "Halide prints floats to six decimals, so this one may have been rounded", help);
        }
        let value = if is_negative { -magnitude } else { magnitude };
        Ok(self.builder.constant(Const::float(scalar, value)))
    }
}
