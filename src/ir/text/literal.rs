//! Reading numbers.

use crate::{Const, Error, Result, Scalar, Span};

/// A number as written, which may still be waiting for its type.
#[derive(Clone, Copy)]
pub struct Literal<'t> {
    digits: &'t str,
    negative: bool,
    pub suffix: Option<Scalar>,
    span: Span,
}

impl<'t> Literal<'t> {
    pub fn new(text: &'t str, negative: bool, span: Span) -> Literal<'t> {
        let suffixes = if text.starts_with("0x") { Scalar::INTEGERS } else { Scalar::ALL };
        // From the end, so that `bf16` is tried before `f16`.
        let suffix = suffixes.iter().rev().copied().find(|ty| text.ends_with(ty.name()));
        Literal { digits: &text[..text.len() - suffix.map_or(0, |ty| ty.name().len())], negative, suffix, span }
    }

    /// The constant, whose type is the suffix's, or else `peer`, or else `i32` or `f32`.
    pub fn resolve(self, peer: Option<Scalar>) -> Result<Const> {
        let hex = self.digits.strip_prefix("0x");
        let fractional = hex.is_none() && self.digits.contains(['.', 'e', 'E']);
        let ty = self.suffix.or(peer).unwrap_or(if fractional { Scalar::F32 } else { Scalar::I32 });
        let text = format!("{}{}", if self.negative { "-" } else { "" }, hex.unwrap_or(self.digits).replace('_', ""));
        let constant = match ty {
            _ if ty.is_int() => (i128::from_str_radix(&text, if hex.is_some() { 16 } else { 10 }).ok())
                .filter(|number| (ty.lowest()..=ty.highest()).contains(number))
                .map(|number| Const::int(ty, number)),
            _ if hex.is_some() || ty == Scalar::Bool => None,
            Scalar::F32 => text.parse::<f32>().ok().map(|number| Const::float(ty, number.into())),
            _ => text.parse().ok().map(|number| Const::float(ty, number)),
        };
        let invalid = || Error::new(format!("this number is not a valid {ty}")).at(self.span);
        constant.filter(|constant| constant.as_float().is_finite()).ok_or_else(invalid)
    }
}

/// The constant written `ty::member`.
pub fn member(ty: Scalar, member: &str) -> Result<Const> {
    let bits = member.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    match (member, bits) {
        ("inf", _) if ty.is_float() => Ok(Const::float(ty, f64::INFINITY)),
        ("neg_inf", _) if ty.is_float() => Ok(Const::float(ty, f64::NEG_INFINITY)),
        ("nan", _) if ty.is_float() => Ok(Const::float(ty, f64::NAN)),
        (_, Some(bits)) if bits <= ty.mask() => Ok(Const::from_bits(ty, bits)),
        _ => Err(Error::new(format!("this is not a constant of type {ty}"))
            .with_help("after `::`, write `inf`, `neg_inf`, `nan`, or the bits in hexadecimal")),
    }
}

impl Const {
    /// Reads a number, `true`, `false`, `inf`, `-inf` or `nan` as a value of type `ty`.
    pub fn parse(ty: Scalar, text: &str) -> Result<Const> {
        let parsed = match text {
            "true" | "1" if ty == Scalar::Bool => Ok(true.into()),
            "false" | "0" if ty == Scalar::Bool => Ok(false.into()),
            "inf" | "nan" => member(ty, text),
            "-inf" => member(ty, "neg_inf"),
            _ => Literal::new(text.strip_prefix('-').unwrap_or(text), text.starts_with('-'), Span::default())
                .resolve(Some(ty)),
        };
        parsed.ok().filter(|value| value.ty() == ty).ok_or_else(|| Error::new(format!("`{text}` is not a valid {ty}")))
    }
}
