use sylvite_ir::{Expr, Kernel, Node, Op, Result, Scalar, Value, ValueMap};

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

fn run(kernel: &Kernel, _: &mut Context) -> Result<Option<Kernel>> {
    let demanded = demanded_bits(kernel);
    let skippable = |user: Value| {
        let mut operands = kernel[user].operands().iter().enumerate();
        operands.any(|(at, &operand)| skip(kernel, operand, demand_on(kernel, user, at, demanded[user])) != operand)
    };
    if !kernel.values().any(skippable) {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| {
        let operands = kernel[site.old].operands().iter().enumerate();
        let needed = operands.map(|(at, &old)| skip(kernel, old, demand_on(kernel, site.old, at, demanded[site.old])));
        let needed: Vec<Expr> = needed.map(|operand| site.rewriter.value(operand)).collect();
        Some(site.rewriter.new.typed_op(site.op, site.ty, &needed))
    });
    rewritten.map(Some)
}

/// For each value, the bits that can affect a statement.
fn demanded_bits(kernel: &Kernel) -> ValueMap<u64> {
    let mut uses = kernel.use_counts();
    kernel.values().flat_map(|value| kernel[value].operands()).for_each(|&operand| uses[operand] -= 1);
    // The sizes of allocations are used without being counted.
    let mut demanded = kernel.derive(|value, _| if uses[value] > 0 { u64::MAX } else { 0 });
    for (_, memory) in kernel.memories() {
        if let sylvite_ir::Size::Dynamic(size) = memory.size {
            demanded[size] = u64::MAX;
        }
    }
    for value in kernel.values().rev() {
        for (position, &operand) in kernel[value].operands().iter().enumerate() {
            let demand = demand_on(kernel, value, position, demanded[value]);
            demanded[skip(kernel, operand, demand)] |= demand;
        }
    }
    demanded
}

/// The bits of an operand that go into the `wanted` bits of its user.
fn demand_on(kernel: &Kernel, user: Value, position: usize, wanted: u64) -> u64 {
    let Node::Op(op, operands) = &kernel[user] else { return u64::MAX };
    let (ty, from) = (kernel.ty(user).scalar, kernel.ty(operands[position]).scalar);
    if !ty.is_int() || !from.is_int() {
        return u64::MAX;
    }
    let wanted = wanted & ty.mask();
    let up_to_highest = u64::MAX.checked_shr(wanted.leading_zeros()).unwrap_or(0);
    let shift = || bits_of(kernel, operands[1]).map(|amount| amount as u32 % ty.bits());
    match (op, position) {
        (Op::Add | Op::Sub | Op::Mul, _) => up_to_highest,
        (Op::And, 0) => wanted & bits_of(kernel, operands[1]).unwrap_or(u64::MAX),
        (Op::And | Op::Or | Op::Xor | Op::Not | Op::Select, _) => wanted,
        (Op::Cast | Op::Reinterpret, _) if wanted <= from.mask() => wanted,
        (Op::Shl, 0) => shift().map_or(up_to_highest, |amount| wanted >> amount),
        (Op::Shr, 0) => shift().filter(|&amount| wanted <= ty.mask() >> amount).map_or(u64::MAX, |by| wanted << by),
        (Op::Shl | Op::Shr, _) => (ty.bits() - 1).into(),
        _ => u64::MAX,
    }
}

/// A simpler value that has the same `wanted` bits.
fn skip(kernel: &Kernel, value: Value, wanted: u64) -> Value {
    let ty: Scalar = kernel.ty(value).scalar;
    let kept = match kernel.op(value) {
        Some((Op::And, &[inner, mask])) => bits_of(kernel, mask).map(|mask| (inner, mask)),
        Some((Op::Shr, &[shifted, amount])) => match (kernel.op(shifted), bits_of(kernel, amount)) {
            (Some((Op::Shl, &[inner, same])), Some(spare)) if same == amount => {
                Some((inner, ty.mask() >> (spare as u32 % ty.bits())))
            }
            _ => None,
        },
        _ => None,
    };
    kept.filter(|&(_, mask)| wanted & ty.mask() & !mask == 0).map_or(value, |(inner, _)| inner)
}

fn bits_of(kernel: &Kernel, value: Value) -> Option<u64> {
    kernel.constant(value).map(|constant| constant.bits())
}
