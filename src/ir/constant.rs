//! Scalar constants.

use std::fmt;

use half::{bf16, f16};

use crate::Scalar;

/// A scalar's type and bits. Floats compare by bits, so NaN equals itself and the two zeros differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Const {
    ty: Scalar,
    bits: u64,
}

impl Const {
    /// The value with these low bits.
    #[inline]
    pub fn from_bits(ty: Scalar, bits: u64) -> Const {
        Const { ty, bits: bits & ty.mask() }
    }

    /// The value with these little-endian bytes.
    pub fn from_bytes(ty: Scalar, bytes: &[u8]) -> Const {
        Const::from_bits(ty, bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    /// An integer, wrapped to an integer type or rounded to a float type.
    pub fn int(ty: Scalar, value: i128) -> Const {
        match ty {
            Scalar::F64 => Const::float(ty, value as f64),
            // Halide reaches the 16-bit floats through float32.
            _ if ty.is_float() => Const::float(ty, f64::from(value as f32)),
            _ => Const::from_bits(ty, value as u64),
        }
    }

    /// A number rounded once, to nearest even, to a float type. Every NaN becomes the positive quiet one.
    #[inline]
    pub fn float(ty: Scalar, value: f64) -> Const {
        let value = if value.is_nan() { f64::from_bits(0x7ff8 << 48) } else { value };
        let bits = match ty {
            Scalar::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            Scalar::BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            Scalar::F32 if value.is_nan() => 0x7fc0_0000,
            Scalar::F32 => (value as f32).to_bits().into(),
            Scalar::F64 => value.to_bits(),
            _ => value as i128 as u64,
        };
        Const::from_bits(ty, bits)
    }

    /// The type.
    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// The bits, zero above the type's width.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The bytes that it has in memory, little-endian.
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        self.bits.to_le_bytes().into_iter().take(self.ty.bytes() as usize)
    }

    /// The value of an integer or `bool`.
    #[inline]
    pub fn as_int(self) -> i128 {
        let spare = 64 - self.ty.bits();
        if self.ty.is_signed() { ((self.bits << spare) as i64 >> spare).into() } else { self.bits.into() }
    }

    /// The value of a float, exactly, or the nearest to an integer.
    #[inline]
    pub fn as_float(self) -> f64 {
        match self.ty {
            Scalar::F16 => f16::from_bits(self.bits as u16).to_f64(),
            Scalar::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            Scalar::F32 => f32::from_bits(self.bits as u32).into(),
            Scalar::F64 => f64::from_bits(self.bits),
            _ => self.as_int() as f64,
        }
    }

    /// The shortest decimal that reads back as this constant, or `None` for an infinity or NaN.
    pub fn decimal(self) -> Option<String> {
        match self.ty {
            Scalar::Bool => Some((self.bits != 0).to_string()),
            ty if ty.is_int() => Some(self.as_int().to_string()),
            _ if !self.as_float().is_finite() => None,
            Scalar::F64 => Some(format!("{:?}", self.as_float())),
            _ => Some(format!("{:?}", self.as_float() as f32)),
        }
    }
}

/// Narrows so that a second rounding, to far fewer bits, gives what a single one would: inexact results are odd.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if value.is_nan() {
        f32::from_bits(0x7fc0_0000)
    } else if f64::from(nearest) == value {
        nearest
    } else {
        let overshot = f64::from(nearest).abs() > value.abs();
        f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
    }
}

impl From<bool> for Const {
    fn from(value: bool) -> Const {
        Const::from_bits(Scalar::Bool, value.into())
    }
}

/// Writes the literal as IR text has it when nothing else gives its type.
impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ty = self.ty;
        match self.decimal() {
            Some(word) if ty == Scalar::Bool => f.write_str(&word),
            Some(number) => write!(f, "{number}{ty}"),
            None if *self == Const::float(ty, f64::NAN) => write!(f, "{ty}::nan"),
            None if self.as_float() == f64::INFINITY => write!(f, "{ty}::inf"),
            None if self.as_float() == f64::NEG_INFINITY => write!(f, "{ty}::neg_inf"),
            None => write!(f, "{ty}::{:#x}", self.bits),
        }
    }
}
