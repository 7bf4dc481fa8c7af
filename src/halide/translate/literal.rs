//! Literals.

use sylvite_ir::{Const, Error, Expr, Result, Scalar, Type};

use super::Translator;
use super::expr::Hint;
use crate::halide::syntax::{self, Written, type_name};

/// The literals that look like names: `true`, `false`, and `inf` and `nan` with a float's suffix.
pub(in crate::halide) fn named_constant(name: &str) -> Option<Const> {
    if let Ok(truth) = name.parse::<bool>() {
        return Some(truth.into());
    }
    let (value, suffix) = match name.split_at_checked(3)? {
        ("inf", suffix) => (f64::INFINITY, suffix),
        ("nan", suffix) => (f64::NAN, suffix),
        _ => return None,
    };
    let scalar = match suffix {
        "" => Scalar::F64,
        "f" => Scalar::F32,
        "h" => Scalar::F16,
        _ => return None,
    };
    Some(Const::float(scalar, value))
}

/// Halide prints both kinds of 16-bit float with the suffix `h`.
fn hinted(scalar: Scalar, hint: Hint) -> Scalar {
    if (scalar, hint) == (Scalar::F16, Some(Scalar::BF16)) { Scalar::BF16 } else { scalar }
}

pub(super) fn as_hinted(constant: Const, hint: Hint) -> Const {
    if constant.ty() == Scalar::F16 { Const::float(hinted(Scalar::F16, hint), constant.as_float()) } else { constant }
}

impl<'a> Translator<'a> {
    pub(super) fn int_literal(&self, value: i128, stated: Option<Type>) -> Result<Expr<'a>> {
        let scalar = stated.map_or(Scalar::I32, |ty| ty.scalar);
        if !scalar.is_float() && !(scalar.lowest()..=scalar.highest()).contains(&value) {
            return Err(Error::new(format!("{value} does not fit in {}", type_name(scalar)))
                .with_help("give it a wider type, as in `(int64)5` or `5_i64`"));
        }
        Ok(self.b.int(scalar, value))
    }

    pub(super) fn float_literal(
        &mut self,
        digits: &str,
        is_negative: bool,
        expr: &syntax::Expr,
        hint: Hint,
    ) -> Result<Expr<'a>> {
        let scalar = hinted(expr.ty.and_then(Written::scalar).unwrap_or(Scalar::F64), hint);
        // Going through f64 would round an f32 twice.
        let parsed = if scalar == Scalar::F32 { digits.parse::<f32>().map(f64::from) } else { digits.parse() };
        let magnitude = parsed.map_err(|_| Error::new(format!("`{digits}` is not a number")))?;
        // Six decimals hold only the multiples of 1/64 exactly.
        if (magnitude * 64.0).fract() != 0.0 {
            let help = "`sylvite halide -- COMMAND` takes constants from Halide bit for bit";
            self.warn(expr.span, "Halide prints floats to six decimals, so this one may have been rounded", help);
        }
        Ok(self.b.constant(Const::float(scalar, if is_negative { -magnitude } else { magnitude })))
    }
}
