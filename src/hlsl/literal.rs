//! Types and constants, exactly.

use sylvite_ir::{Const, Scalar};

pub fn type_name(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool => "bool",
        Scalar::I16 => "int16_t",
        Scalar::U16 => "uint16_t",
        Scalar::I32 => "int",
        Scalar::I64 => "int64_t",
        Scalar::U64 => "uint64_t",
        Scalar::F16 => "float16_t",
        Scalar::F32 => "float",
        Scalar::F64 => "double",
        _ => "uint",
    }
}

pub fn literal(constant: Const) -> String {
    let (bits, number) = (constant.bits(), constant.as_int());
    match constant.ty() {
        Scalar::Bool => (bits != 0).to_string(),
        // The least integer's magnitude is not an integer of its type.
        Scalar::I32 if number == i32::MIN.into() => "int(0x80000000u)".into(),
        Scalar::I32 => number.to_string(),
        Scalar::U32 => format!("{}u", digits(bits)),
        Scalar::U64 => format!("{}ull", digits(bits)),
        Scalar::I64 if number < 0 => format!("int64_t({bits:#x}ull)"),
        Scalar::I64 => format!("{}ll", digits(bits)),
        Scalar::F16 => format!("asfloat16(uint16_t({bits:#x}))"),
        Scalar::F32 => float_literal(constant),
        Scalar::F64 => format!("asdouble({:#x}u, {:#x}u)", bits as u32, bits >> 32),
        ty => format!("{}({number})", type_name(ty)),
    }
}

/// A large number that looks like a mask is easier to read in hexadecimal.
fn digits(bits: u64) -> String {
    let looks_like_mask = bits > 0xfff && (bits.trailing_zeros() > 7 || bits.trailing_ones() > 7);
    if looks_like_mask { format!("{bits:#x}") } else { bits.to_string() }
}

/// Compilers read a decimal as a double and round again, and may drop a zero's sign or a denormal. Where that would
/// change the constant, it is written as bits.
fn float_literal(constant: Const) -> String {
    let single = f32::from_bits(constant.bits() as u32);
    if (single.is_normal() || constant.bits() == 0)
        && let Some(decimal) = constant.decimal()
        && decimal.parse::<f64>().is_ok_and(|double| double as f32 == single)
    {
        return decimal + "f";
    }
    format!("asfloat({:#010x}u)", constant.bits())
}
