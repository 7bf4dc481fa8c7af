use sylvite_ir::{Const, Expr, Kernel, Node, Op, Result, Rewrite, Rewriter, Scalar, Site, Type, Value};

use super::bits::{from_bits, to_bits};
use crate::feature::has_half_instruction;
use crate::{Context, Feature, pass};

pass! {
    /// Emulates float16 and bfloat16: the bits live in a `u16`, and each operation is done in float32 and rounded.
    ///
    /// HLSL's own conversion truncates, so rounding to nearest even is spelled out. From Shader Model 6.2 float16 keeps
    /// its type and its exact operations, and only conversions and library functions take this route.
    ///
    /// ```text
    /// out[0] = f32(h)
    /// ```
    /// becomes
    /// ```text
    /// out[0] = unpack_half(u32(h))
    /// ```
    pub struct HalfFloats = "half-floats", run,
    after: [Vectors, Intrinsics, FloatOps, HostTypes, IrregularAtomics, SharedLayout],
    removes: [Float16, BFloat16, Float16Ops], only_for: [Float16, BFloat16, Float16Ops], introduces: [Int16]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    kernel.rewrite(&Emulation { native: context.options().native().contains(Feature::Float16) })
}

struct Emulation {
    native: bool,
}

fn is_half(ty: Scalar) -> bool {
    matches!(ty, Scalar::F16 | Scalar::BF16)
}

impl Emulation {
    fn carrier(&self, ty: Scalar) -> Scalar {
        if is_half(ty) && !(self.native && ty == Scalar::F16) { Scalar::U16 } else { ty }
    }
}

impl Rewrite for Emulation {
    fn begin(&self, rewriter: &Rewriter) {
        for (id, memory) in rewriter.old.memories().filter(|(_, memory)| is_half(memory.element)) {
            rewriter.new.edit_memory(id, |new| new.retype(self.carrier(memory.element)));
        }
    }

    fn retype(&self, ty: Type) -> Type {
        self.carrier(ty.scalar).into()
    }

    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        let Node::Const(constant) = rewriter.old[old] else { return None };
        Some(rewriter.new.constant(Const::from_bits(self.carrier(constant.ty()), constant.bits())))
    }

    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        let Site { op, operands, rewriter, .. } = site;
        let (a, to) = (operands[0], site.ty.scalar);
        let from = rewriter.old.ty(rewriter.old[site.old].operands()[0]).scalar;
        let keeps_its_types = self.carrier(from) == from && self.carrier(to) == to;
        if !(is_half(from) || is_half(to)) || op == Op::Select || (keeps_its_types && has_half_instruction(op, to)) {
            return None;
        }
        let singles: Vec<Expr> = operands.iter().map(|&operand| widen(operand, from)).collect();
        let unrounded = match op {
            // These only move bits about, so there is nothing to round.
            Op::Reinterpret => return Some(from_bits(to_bits(a), self.carrier(to))),
            Op::Cast if from == to => return Some(a),
            Op::Abs => return Some(a & 0x7fff),
            Op::Min => return Some(singles[0].lt(singles[1]).select(a, operands[1])),
            Op::Max => return Some(singles[0].gt(singles[1]).select(a, operands[1])),

            Op::Cast if from == Scalar::F64 => round_to_odd(a),
            Op::Cast => singles[0].cast(if is_half(to) { Scalar::F32 } else { to }),
            _ => rewriter.new.op(op, &singles),
        };
        Some(if is_half(to) { from_bits(round(unrounded, to), self.carrier(to)) } else { unrounded })
    }
}

/// The float32 equal to a carried value of type `ty`. Other types pass through.
fn widen(value: Expr, ty: Scalar) -> Expr {
    match ty {
        Scalar::F16 if value.scalar() == ty => value.cast(Scalar::F32),
        Scalar::F16 => value.cast(Scalar::U32).unary(Op::UnpackHalf),
        Scalar::BF16 => (value.cast(Scalar::U32) << 16).reinterpret(Scalar::F32),
        _ => value,
    }
}

/// The bits of the `ty` nearest to a float32.
fn round(single: Expr, ty: Scalar) -> Expr {
    const INFINITY: u32 = 0x7f80_0000;
    let bits = to_bits(single);
    let magnitude = bits & 0x7fff_ffff;
    let rounded = if ty == Scalar::BF16 {
        shift_right_to_even(bits, 16)
    } else {
        let sign = (bits >> 16) & 0x8000;
        round_to_float16(magnitude) | sign
    };
    magnitude.le(INFINITY).select(rounded, Const::float(ty, f64::NAN).bits())
}

/// The bits of the float16 nearest to the positive float32 that has these.
fn round_to_float16(magnitude: Expr) -> Expr {
    const LEAST_NORMAL: u32 = 0x3880_0000;
    const EXPONENT_BIAS_CHANGE: u32 = (127 - 15) << 23;
    const INFINITY: u32 = 0x7c00;
    let normal = shift_right_to_even(magnitude - EXPONENT_BIAS_CHANGE, 13).min(INFINITY);
    // The bits of a subnormal count multiples of 2^-24.
    let multiples = from_bits(magnitude.min(LEAST_NORMAL), Scalar::F32) * (1 << 24);
    let subnormal = multiples.unary(Op::Round).cast(Scalar::U32);
    magnitude.lt(LEAST_NORMAL).select(subnormal, normal)
}

/// Divides by a power of two, rounding to nearest and ties to even.
fn shift_right_to_even(value: Expr, count: u32) -> Expr {
    let just_under_half = (1 << (count - 1)) - 1;
    (value + just_under_half + ((value >> count) & 1)) >> count
}

/// Narrows a double to a float32 that is odd if it is inexact, so that rounding it again is as good as rounding once.
fn round_to_odd(double: Expr) -> Expr {
    let nearest = double.cast(Scalar::F32);
    let (bits, back) = (to_bits(nearest), nearest.cast(Scalar::F64));
    let toward_zero = back.unary(Op::Abs).gt(double.unary(Op::Abs)).select(bits - 1, bits);
    from_bits(back.eq(double).select(bits, toward_zero | 1), Scalar::F32)
}
