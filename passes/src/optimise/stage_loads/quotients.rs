//! A preparation for step 1: quotients that hardly vary within a block.
//!
//! A coarse grid is read at `x / 16`, where `x` is `left + thread`. That has no small range, since `left` may be anything,
//! but its distance from `left / 16` has. So it is rewritten in terms of that distance, which can then be a counter:
//!
//! ```text
//! let cell = ((left & 15) + thread) >> 4    // from 0 to 2, with 32 threads
//! ((left & -16) + cell * 16) >> 4
//! ```
//!
//! The divisor must be a power of two, for which this holds even where the sum wraps.

use sylvite_ir::{Kernel, Node, Op, Result, Scalar, Space, Value};

use crate::analysis::{Affine, AffineForms, Term, UniformityInfo, accesses};

/// With a smaller divisor, too few threads share an element for a tile to pay.
const MIN_DIVISOR: i128 = 4;

/// The kernel with such quotients rewritten, if the index of any load from a buffer has one as a factor.
pub fn split_quotients(kernel: &Kernel) -> Result<Option<Kernel>> {
    if kernel.values().all(|value| as_quotient(kernel, value).is_none()) {
        return Ok(None);
    }
    let (forms, uniformity) = (AffineForms::of(kernel), UniformityInfo::of(kernel));
    let is_uniform = |term: &Term| term.factors.iter().all(|&factor| uniformity.can_steer_barrier(factor));
    let is_thread_id =
        |term: &Term| matches!(term.factors[..], [factor] if matches!(kernel[factor], Node::ThreadId(_)));

    // For each quotient, the part of its dividend that varies, and the bits that it shifts out.
    let mut splits = kernel.value_map(None::<(Affine, u32)>);
    for access in accesses(kernel, &kernel.body().stmts) {
        if access.writes || kernel[access.place.memory].space != Space::Buffer {
            continue;
        }
        for factor in forms.get(access.place.index()).factors() {
            let Some((dividend, bits)) = as_quotient(kernel, factor) else { continue };
            let dividend = forms.get(dividend);
            let varying = dividend.filter_terms(|term| !is_uniform(term));
            let has_uniform_part = varying.terms().len() < dividend.terms().len();
            if has_uniform_part && !varying.is_zero() && varying.terms().iter().all(is_thread_id) {
                // With the constant here, neighbouring rows have the same uniform part, and so share a tile.
                let varying = &varying + &Affine::from(dividend.offset());
                splits[factor] = Some((varying, bits));
            }
        }
    }
    if kernel.values().all(|value| splits[value].is_none()) {
        return Ok(None);
    }
    let rewritten = kernel.rewrite_ops(|site| {
        let (varying, bits) = splits[site.old].as_ref()?;
        let zero = site.rewriter.new.int(Scalar::I32, 0);
        let build = |form: &Affine| form.build_onto(zero, |factor| site.rewriter.value(factor));
        let uniform = build(&(forms.get(kernel[site.old].operands()[0]) - varying));
        let divisor = 1 << bits;
        let cell = (((uniform & (divisor - 1)) + build(varying)) >> *bits).named("cell");
        Some(((uniform & -divisor) + cell * divisor) >> *bits)
    });
    rewritten.map(Some)
}

/// The dividend of an `i32` quotient by a power of two, and that power.
fn as_quotient(kernel: &Kernel, value: Value) -> Option<(Value, u32)> {
    let (op, &[dividend, right]) = kernel.op(value)? else { return None };
    let divisor = match op {
        Op::Div => kernel.as_int(right)?,
        Op::Shr => 1 << (kernel.as_int(right)? & 31),
        _ => return None,
    };
    let is_wanted = (MIN_DIVISOR..1 << 30).contains(&divisor) && divisor.count_ones() == 1;
    (is_wanted && kernel.ty(value) == Scalar::I32.into()).then(|| (dividend, divisor.ilog2()))
}
