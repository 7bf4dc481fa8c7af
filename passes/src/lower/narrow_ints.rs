use sylvite_ir::{Expr, Kernel, Op, Result, Rewrite, Rewriter, Scalar, Site, Type, ValueMap};

use crate::analysis::Facts;
use crate::{Context, Feature, pass};

pass! {
    /// Emulates 8- and 16-bit integers in 32-bit registers.
    ///
    /// A register always holds the narrow value's number: zero-extended by a mask, or sign-extended by two shifts. So
    /// comparisons, division and widening need nothing, and only what may leave the range is wrapped back into it.
    /// From Shader Model 6.2, 16-bit integers stay as they are.
    ///
    /// ```text
    /// out[0] = i32(i8(a * b))    // a and b are u8
    /// ```
    /// becomes
    /// ```text
    /// out[0] = (i32((a * b) & 255) << 24) >> 24
    /// ```
    pub struct NarrowInts = "narrow-ints", run,
    after: [
        Vectors, MixedArrays, Intrinsics, HostTypes, SharedLayout, SharedHalves, IrregularAtomics, Float16, BFloat16, BoolArithmetic
    ],
    removes: [Int8, Int16], only_for: [Int8, Int16]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    let least_native = if context.options().native().contains(Feature::Int16) { 16 } else { 32 };
    kernel.rewrite(&Emulation { least_native, facts: Facts::of(kernel) })
}

struct Emulation {
    least_native: u32,
    facts: ValueMap<Facts>,
}

impl Emulation {
    fn register(&self, ty: Scalar) -> Scalar {
        match ty {
            _ if !ty.is_int() || ty.bits() >= self.least_native => ty,
            _ if ty.is_signed() => Scalar::I32,
            _ => Scalar::U32,
        }
    }

    /// Whether an operation, done in a register, is sure to give a number that its narrow type has.
    fn stays_in_range(&self, site: Site) -> bool {
        match site.op {
            Op::Mod | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor | Op::Shr | Op::Select => true,
            Op::Not => site.ty.scalar.is_signed(),
            op => {
                let old_operands = site.rewriter.old[site.old].operands();
                let operands: Vec<Facts> = old_operands.iter().map(|&operand| self.facts[operand]).collect();
                Facts::never_wraps(op, site.ty.scalar, &operands)
            }
        }
    }
}

impl Rewrite for Emulation {
    fn begin(&self, rewriter: &Rewriter) {
        for (id, _) in rewriter.old.memories() {
            rewriter.new.edit_memory(id, |memory| memory.retype(self.register(memory.element)));
        }
    }

    fn retype(&self, ty: Type) -> Type {
        self.register(ty.scalar).into()
    }

    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        let (ty, a) = (site.ty.scalar, site.operands[0]);
        let register = self.register(ty);
        if register == ty {
            return None;
        }
        let value = match site.op {
            Op::Cast if a.scalar().is_float() => a.cast(Scalar::I32).cast(register),
            Op::Cast | Op::Reinterpret => a.cast(register),
            Op::Shl | Op::Shr => a.binary(site.op, site.operands[1] & (ty.bits() - 1)),
            op => site.rewriter.new.op(op, site.operands),
        };
        if self.stays_in_range(site) {
            return Some(value);
        }
        let spare_bits = 32 - ty.bits();
        Some(if ty.is_signed() { (value << spare_bits) >> spare_bits } else { value & ty.mask() })
    }
}
