//! Sylvite's whole command line, with one more pass.

use std::process::ExitCode;

use sylvite::ir::{Kernel, Op, Result};
use sylvite::passes::analysis::Facts;
use sylvite::passes::{Context, Registry, pass};

pass! {
    /// Divides by a constant with a multiplication and a shift, where the dividend is small enough.
    ///
    /// ```text
    /// out[0] = u32(byte) / 3
    /// ```
    /// becomes
    /// ```text
    /// out[0] = (u32(byte) * 171) >> 9
    /// ```
    struct Reciprocals = "reciprocals", run, after: [Vectors], only_for: [Division]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    let facts = Facts::of(kernel);
    kernel.rewrite_ops(|site| {
        let (Op::Div, &[dividend, divisor]) = (site.op, site.operands) else { return None };
        let (ty, range) = (site.ty.scalar, facts[kernel[site.old].operands()[0]]);
        let divisor = divisor.as_int().filter(|&divisor| divisor > 1 && range.lowest() >= 0 && ty.bits() == 32)?;
        (0..ty.bits()).find_map(|shift| {
            let factor = (1 << shift) / divisor + 1;
            // The factor is a little too large. Over the whole range, that must add up to less than one step.
            let excess = factor * divisor - (1 << shift);
            let is_exact = excess * range.highest() < 1 << shift;
            (is_exact && factor * range.highest() <= ty.highest()).then(|| (dividend * factor) >> shift)
        })
    })
}

fn main() -> Result<ExitCode> {
    let mut registry = Registry::default();
    registry.insert(&Reciprocals, "euclid")?;
    Ok(sylvite::cli::main(registry))
}
