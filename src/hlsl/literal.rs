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
    let magnitude = if bits > 0xfff && (bits.trailing_zeros() > 7 || bits.trailing_ones() > 7) {
        format!("{bits:#x}")
    } else {
        bits.to_string()
    };
    match constant.ty() {
        Scalar::Bool => (bits != 0).to_string(),
        // The least integer's magnitude is not an integer of its type.
        Scalar::I32 if number == i32::MIN.into() => "int(0x80000000u)".into(),
        Scalar::I32 => number.to_string(),
        Scalar::U32 => format!("{magnitude}u"),
        Scalar::U64 => format!("{magnitude}ull"),
        Scalar::I64 if number < 0 => format!("int64_t({bits:#x}ull)"),
        Scalar::I64 => format!("{magnitude}ll"),
        Scalar::F16 => format!("asfloat16(uint16_t({bits:#x}))"),
        Scalar::F32 => {
            // Compilers read a decimal as a double and round again, and may drop a zero's sign or a denormal.
            let single = f32::from_bits(bits as u32);
            let survives = |text: &String| text.parse::<f64>().is_ok_and(|double| double as f32 == single);
            let decimal = constant.decimal().filter(|text| (single.is_normal() || bits == 0) && survives(text));
            decimal.map_or_else(|| format!("asfloat({bits:#010x}u)"), |text| text + "f")
        }
        Scalar::F64 => format!("asdouble({:#x}u, {:#x}u)", bits as u32, bits >> 32),
        ty => format!("{}({number})", type_name(ty)),
    }
}
