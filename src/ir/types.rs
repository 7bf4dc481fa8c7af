//! The types of values.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::limits::MAX_LANES;

/// The type of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are Rust's")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

use Scalar::*;

impl Scalar {
    /// Every scalar type.
    pub const ALL: &[Scalar] = &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
    /// The signed and unsigned integer types.
    pub const INTEGERS: &[Scalar] = &[I8, I16, I32, I64, U8, U16, U32, U64];

    /// The name in IR text.
    pub fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"][self as usize]
    }

    /// The width of a value.
    #[inline]
    pub fn bits(self) -> u32 {
        [1, 8, 16, 32, 64, 8, 16, 32, 64, 16, 16, 32, 64][self as usize]
    }

    /// The width in memory, where a `bool` takes a byte.
    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Ones in every bit of the width.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Whether this is a signed integer.
    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// Whether this is an unsigned integer. `bool` is not.
    pub fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    /// Whether this is a signed or unsigned integer. `bool` is not.
    pub fn is_int(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// The integer type of a width, if there is one.
    pub fn int(signed: bool, bits: u32) -> Option<Scalar> {
        Scalar::INTEGERS.iter().copied().find(|ty| ty.is_signed() == signed && ty.bits() == bits)
    }

    /// The unsigned integer that takes as many bytes.
    pub fn unsigned(self) -> Scalar {
        [U8, U16, U32, U64][self.bytes().ilog2() as usize]
    }

    /// The signed integer that takes as many bytes.
    pub fn signed(self) -> Scalar {
        [I8, I16, I32, I64][self.bytes().ilog2() as usize]
    }

    /// The next wider type of the same kind, if there is one. `bool` widens to `u8`.
    pub fn widened(self) -> Option<Scalar> {
        match self {
            Bool => Some(U8),
            F16 | BF16 => Some(F32),
            F32 => Some(F64),
            F64 => None,
            _ => Scalar::int(self.is_signed(), self.bits() * 2),
        }
    }

    /// The least value of an integer type or `bool`.
    pub fn lowest(self) -> i128 {
        if self.is_signed() { -(1 << (self.bits() - 1)) } else { 0 }
    }

    /// The greatest value of an integer type or `bool`.
    pub fn highest(self) -> i128 {
        self.lowest() + i128::from(self.mask())
    }

    /// A vector of this type.
    pub fn lanes(self, lanes: u16) -> Type {
        Type { scalar: self, lanes }
    }
}

/// A scalar, or a vector of them. A vector of one lane is the scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Type {
    /// The type of each lane.
    pub scalar: Scalar,
    /// How many lanes there are.
    pub lanes: u16,
}

impl Type {
    /// Whether there is more than one lane.
    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// As many lanes of another scalar.
    pub fn with(self, scalar: Scalar) -> Type {
        scalar.lanes(self.lanes)
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        scalar.lanes(1)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.lanes == 1 { self.scalar.fmt(f) } else { write!(f, "{}x{}", self.scalar, self.lanes) }
    }
}

impl FromStr for Scalar {
    type Err = Error;

    fn from_str(name: &str) -> Result<Scalar, Error> {
        Scalar::ALL.iter().copied().find(|ty| ty.name() == name).ok_or_else(|| {
            Error::new(format!("`{name}` is not a scalar type"))
                .with_help("the scalar types are bool, i8 to i64, u8 to u64, f16, bf16, f32 and f64")
        })
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(name: &str) -> Result<Type, Error> {
        let (scalar, lanes) = name.split_once('x').unwrap_or((name, "1"));
        let scalar: Scalar = scalar.parse()?;
        match lanes.parse() {
            Ok(lanes @ 1..=MAX_LANES) => Ok(scalar.lanes(lanes)),
            _ => Err(Error::new(format!("`{name}` is not a type: a vector has 1 to {MAX_LANES} lanes"))),
        }
    }
}
