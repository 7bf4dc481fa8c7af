use std::cell::Cell;

use rustc_hash::FxHashMap;
use sylvite_ir::{Axis, Expr, Kernel, Node, Op, Result, Rewrite, Rewriter, Scalar, Site, Size, Value, ValueMap};

use super::opaque_zero;
use crate::analysis::{Facts, is_word};
use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from three mistakes that it makes when it merges masks and shifts into bit-field instructions.
    ///
    /// Each gives a wrong result with no warning. So the operand that misleads FXC gets a zero added, which FXC cannot see
    /// through, and which the driver removes again.
    ///
    /// | Code | What FXC does |
    /// |---|---|
    /// | `(a & (b & 2)) << 4` | It takes a mask of which it knows most bits for a constant |
    /// | `(a << 1) \| (b & 0x80000000)` | It drops the top bit of a shifted operand, if no other can be set in both |
    /// | `((a >> 8) & 255) >> (b & 7)` | It moves the field up and keeps its width, so bits from above it come in |
    ///
    /// ```text
    /// out[0] = (a & (b & 2)) << 4
    /// ```
    /// becomes
    /// ```text
    /// out[0] = (a & ((b & 2) + (block + !block + 1))) << 4
    /// ```
    pub struct BitFields = "bit-fields", run, after: [Vectors]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::MergesBitFieldsWrongly) {
        return Ok(None);
    }
    let suspects: Vec<_> = kernel.values().filter_map(|value| Suspect::at(kernel, value)).collect();
    if suspects.is_empty() {
        return Ok(None);
    }
    let knowledge = Knowledge::of(kernel);
    let mut misleading = FxHashMap::default();
    for Suspect { value, op, operands: [left, right] } in suspects {
        let by_operand = match op {
            Op::And => [knowledge.may_pass_for_constant(left), knowledge.may_pass_for_constant(right)],
            Op::Or => [knowledge.may_lose_top_bit(left, right), knowledge.may_lose_top_bit(right, left)],
            _ => [kernel.ty(value).scalar == Scalar::U32 && is_extracted_field(kernel, left), false],
        };
        if by_operand.contains(&true) {
            misleading.insert(value, by_operand);
        }
    }
    if misleading.is_empty() {
        return Ok(None);
    }
    kernel.rewrite(&Hiding { misleading, has_copied_sizes: Cell::new(false) }).map(Some)
}

struct Hiding {
    /// For each operation, which of its two operands get the zero.
    misleading: FxHashMap<Value, [bool; 2]>,
    has_copied_sizes: Cell<bool>,
}

impl Rewrite for Hiding {
    /// The size of an allocation stays as it is. The host computes it, and has no block.
    fn begin(&self, rewriter: &Rewriter) {
        for (id, memory) in rewriter.old.memories() {
            if let Size::Dynamic(size) = memory.size {
                let size = rewriter.scoped(|| rewriter.value(size));
                rewriter.new.edit_memory(id, |memory| memory.size = Size::Dynamic(size.value()));
            }
        }
        self.has_copied_sizes.set(true);
    }

    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        let misleads = self.misleading.get(&site.old).filter(|_| self.has_copied_sizes.get())?;
        let zero = opaque_zero(site.rewriter.new.block_id(Axis::X)).cast(site.ty.scalar);
        let operand = |side: usize| if misleads[side] { site.operands[side] + zero } else { site.operands[side] };
        Some(operand(0).binary(site.op, operand(1)))
    }
}

/// An `&`, `|` or `>>` of words. FXC gets those with a constant operand right.
struct Suspect {
    value: Value,
    op: Op,
    operands: [Value; 2],
}

impl Suspect {
    fn at(kernel: &Kernel, value: Value) -> Option<Suspect> {
        let (op @ (Op::And | Op::Or | Op::Shr), &[left, right]) = kernel.op(value)? else { return None };
        let has_constant = kernel.constant(left).is_some() || kernel.constant(right).is_some();
        (is_word(kernel, value) && !has_constant).then_some(Suspect { value, op, operands: [left, right] })
    }
}

/// What FXC may know of the bits of each value.
struct Knowledge<'k> {
    kernel: &'k Kernel,
    facts: ValueMap<Facts>,
    /// FXC compiles a kernel once its block's size is known, and so knows more of these values than the facts do.
    depends_on_block_size: ValueMap<bool>,
}

impl Knowledge<'_> {
    fn of(kernel: &Kernel) -> Knowledge<'_> {
        let depends_on_block_size = kernel.derive(|value, known: &ValueMap<bool>| match &kernel[value] {
            Node::ThreadId(axis) | Node::ThreadCount(axis) => kernel.grid.group_extent(*axis).is_none(),
            other => other.operands().iter().any(|&operand| known[operand]),
        });
        Knowledge { kernel, facts: Facts::of(kernel), depends_on_block_size }
    }

    /// FXC gets a mask right if all it knows is that the high bits are zero.
    fn may_pass_for_constant(&self, mask: Value) -> bool {
        let (zeros, ones) = self.facts[mask].known_bits();
        let (zeros, ones) = (zeros as u32, ones as u32);
        let has_only_leading_zeros = ones == 0 && zeros.count_ones() == zeros.leading_ones();
        !has_only_leading_zeros || self.depends_on_block_size[mask]
    }

    fn may_lose_top_bit(&self, field: Value, other: Value) -> bool {
        let possible_bits = |value: Value| !self.facts[value].known_bits().0 as u32;
        let overlap = possible_bits(field) & possible_bits(other);
        let is_top_bit_alone = overlap.is_power_of_two() && overlap.ilog2() == possible_bits(field).ilog2();
        let is_unsure = self.depends_on_block_size[field] || self.depends_on_block_size[other];
        let may_be_shifted = matches!(word_op(self.kernel, field), Some((Op::Shl | Op::Mul | Op::Add | Op::Or, _)));
        may_be_shifted && overlap > 1 && (is_top_bit_alone || is_unsure)
    }
}

/// Whether FXC may compute a value with one instruction that extracts a field: a mask of a shift, or the reverse.
fn is_extracted_field(kernel: &Kernel, value: Value) -> bool {
    let op_of = |value: Value| word_op(kernel, value).map(|(op, _)| op);
    match word_op(kernel, value) {
        Some((Op::And, operands)) => operands.iter().any(|&operand| matches!(op_of(operand), Some(Op::Shr | Op::And))),
        Some((Op::Shr, operands)) => matches!(op_of(operands[0]), Some(Op::And | Op::Shl | Op::Mul | Op::Shr)),
        _ => false,
    }
}

/// The operation that makes a value's bits. A conversion between `i32` and `u32` is no instruction.
fn word_op(kernel: &Kernel, mut value: Value) -> Option<(Op, &[Value])> {
    loop {
        match kernel.op(value)? {
            (Op::Cast | Op::Reinterpret, &[source]) if is_word(kernel, source) => value = source,
            other => return Some(other),
        }
    }
}
