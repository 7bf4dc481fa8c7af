//! What Halide's words mean: the names of types, of constants and of operators.

use sylvite_ir::limits::MAX_LANES;
use sylvite_ir::{Const, Op, Scalar, Type};

/// Halide's names for the scalar types.
const SCALARS: [(&str, Scalar); 14] = [
    ("uint1", Scalar::Bool),
    ("int8", Scalar::I8),
    ("int16", Scalar::I16),
    ("int32", Scalar::I32),
    ("int64", Scalar::I64),
    ("uint8", Scalar::U8),
    ("uint16", Scalar::U16),
    ("uint32", Scalar::U32),
    ("uint64", Scalar::U64),
    ("float16", Scalar::F16),
    ("bfloat16", Scalar::BF16),
    ("float32", Scalar::F32),
    ("float64", Scalar::F64),
    ("bool", Scalar::Bool),
];

/// Reads a type such as `uint8` or `float32x4`.
pub fn type_named(word: &str) -> Option<Type> {
    let (scalar_name, lanes) = word.split_once('x').unwrap_or((word, "1"));
    let (_, scalar) = SCALARS.iter().find(|(name, _)| *name == scalar_name)?;
    let lanes: u16 = lanes.parse().ok()?;
    (1..=MAX_LANES).contains(&lanes).then(|| scalar.lanes(lanes))
}

/// Writes a type as Halide does, for messages.
pub fn type_name(ty: impl Into<Type>) -> String {
    let ty = ty.into();
    let entry = SCALARS.iter().find(|(_, scalar)| *scalar == ty.scalar);
    let name = entry.map_or("", |(name, _)| name);
    if ty.lanes == 1 { name.to_owned() } else { format!("{name}x{}", ty.lanes) }
}

/// The 4 of `x4(...)`.
pub fn broadcast_factor(callee: &str) -> Option<u32> {
    callee.strip_prefix('x')?.parse().ok()
}

/// The literals that look like names: `true`, `false`, and `inf` and `nan` with a float's suffix.
pub fn named_constant(name: &str) -> Option<Const> {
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

/// The operation behind a symbol whose two operands and result all have one type.
pub fn arithmetic(symbol: &str) -> Option<Op> {
    Some(match symbol {
        "+" => Op::Add,
        "-" => Op::Sub,
        "*" => Op::Mul,
        "/" => Op::Div,
        "%" => Op::Mod,
        "min" => Op::Min,
        "max" => Op::Max,
        "&" | "&&" | "bitwise_and" => Op::And,
        "|" | "||" | "bitwise_or" => Op::Or,
        "^" | "bitwise_xor" => Op::Xor,
        _ => return None,
    })
}
