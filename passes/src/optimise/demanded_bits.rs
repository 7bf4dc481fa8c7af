use sylvite_ir::{Expr, Kernel, Op, Result, Size, Value, ValueMap};

use crate::{Context, pass};

pass! {
    /// Skips the masks and sign extensions whose effect nothing looks at.
    ///
    /// The low bits of a sum or a product depend only on the low bits of its operands, so a chain of narrow arithmetic
    /// needs wrapping only once.
    ///
    /// ```text
    /// out[0] = (((a * 3) & 255) + b) & 255
    /// ```
    /// becomes
    /// ```text
    /// out[0] = (a * 3 + b) & 255
    /// ```
    pub struct DemandedBits = "demanded-bits", run, after: [Vectors]
}

const ALL_BITS: u64 = u64::MAX;

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let demanded = demanded_bits(kernel);
    let can_skip_a_mask = |user: Value| {
        let needed = needed_operands(kernel, user, demanded[user]).map(|(operand, _)| operand);
        needed.ne(kernel[user].operands().iter().copied())
    };
    let remarks = context.remarks();
    if !kernel.values().any(can_skip_a_mask) {
        remarks.idle("no mask or sign extension changes only bits that nothing looks at");
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| {
        if remarks.are_wanted() && can_skip_a_mask(site.old) {
            remarks.applied(kernel.span_of(site.old), "an operand is no longer wrapped, as its high bits are not used");
        }
        let needed = needed_operands(kernel, site.old, demanded[site.old]);
        let operands: Vec<Expr> = needed.map(|(operand, _)| site.rewriter.value(operand)).collect();
        Some(site.rewriter.new.typed_op(site.op, site.ty, &operands))
    });
    rewritten.map(Some)
}

/// For each value, the bits that can affect a statement or the size of an allocation.
fn demanded_bits(kernel: &Kernel) -> ValueMap<u64> {
    let mut demanded = kernel.value_map(0);
    for (_, stmt) in kernel.stmts() {
        let yields = stmt.regions().into_iter().flat_map(|region| region.yields.iter().copied());
        for used in stmt.operands().into_iter().chain(yields) {
            demanded[used] = ALL_BITS;
        }
    }
    for (_, memory) in kernel.memories() {
        if let Size::Dynamic(size) = memory.size {
            demanded[size] = ALL_BITS;
        }
    }
    // Users come after their operands, so going backwards sees all of a value's users before the value.
    for user in kernel.values().rev() {
        for (operand, bits) in needed_operands(kernel, user, demanded[user]) {
            demanded[operand] |= bits;
        }
    }
    demanded
}

/// The operands that give the `wanted` bits of `user`, less any mask that those do not need, each with the bits that
/// are wanted of it in turn.
fn needed_operands(kernel: &Kernel, user: Value, wanted: u64) -> impl Iterator<Item = (Value, u64)> {
    kernel[user].operands().iter().enumerate().map(move |(position, &operand)| {
        let bits = demand_on_operand(kernel, user, position, wanted);
        (without_needless_mask(kernel, operand, bits), bits)
    })
}

/// The bits of an operand that go into the `wanted` bits of its user.
fn demand_on_operand(kernel: &Kernel, user: Value, position: usize, wanted: u64) -> u64 {
    let Some((op, operands)) = kernel.op(user) else { return ALL_BITS };
    let ty = kernel.ty(user).scalar;
    let operand_ty = kernel.ty(operands[position]).scalar;
    if !ty.is_int() || !operand_ty.is_int() {
        return ALL_BITS;
    }
    let wanted = wanted & ty.mask();
    // Carries go only upwards.
    let up_to_highest = ALL_BITS.checked_shr(wanted.leading_zeros()).unwrap_or(0);
    let right_constant = operands.get(1).and_then(|&right| constant_bits(kernel, right));
    let shift = right_constant.map(|amount| amount as u32 % ty.bits());
    match (op, position, shift) {
        (Op::Add | Op::Sub | Op::Mul, _, _) => up_to_highest,
        (Op::And, 0, _) => wanted & right_constant.unwrap_or(ALL_BITS),
        (Op::And | Op::Or | Op::Xor | Op::Not | Op::Select, _, _) => wanted,
        (Op::Cast | Op::Reinterpret, _, _) if wanted <= operand_ty.mask() => wanted,
        (Op::Shl, 0, Some(shift)) => wanted >> shift,
        (Op::Shl, 0, None) => up_to_highest,
        // Unless copies of the sign bit are wanted.
        (Op::Shr, 0, Some(shift)) if wanted <= ty.mask() >> shift => wanted << shift,
        (Op::Shl | Op::Shr, 1, _) => (ty.bits() - 1).into(),
        _ => ALL_BITS,
    }
}

/// What a mask or a sign extension is applied to, if that has the same `wanted` bits. Otherwise the value itself.
fn without_needless_mask(kernel: &Kernel, value: Value, wanted: u64) -> Value {
    match as_masked(kernel, value) {
        Some((unmasked, kept)) if wanted & kernel.ty(value).scalar.mask() & !kept == 0 => unmasked,
        _ => value,
    }
}

/// For `x & mask` or `(x << n) >> n`, the `x` and the bits of it that stay as they are.
fn as_masked(kernel: &Kernel, value: Value) -> Option<(Value, u64)> {
    let ty = kernel.ty(value).scalar;
    match kernel.op(value)? {
        (Op::And, &[unmasked, mask]) => Some((unmasked, constant_bits(kernel, mask)?)),
        (Op::Shr, &[shifted, amount]) => {
            let (Op::Shl, &[unmasked, left_amount]) = kernel.op(shifted)? else { return None };
            let dropped = constant_bits(kernel, amount)? as u32 % ty.bits();
            (left_amount == amount).then_some((unmasked, ty.mask() >> dropped))
        }
        _ => None,
    }
}

fn constant_bits(kernel: &Kernel, value: Value) -> Option<u64> {
    kernel.constant(value).map(|constant| constant.bits())
}
