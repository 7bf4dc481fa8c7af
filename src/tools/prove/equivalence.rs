//! Whether two kernels do the same.

use sylvite_ir::{Alignment, Error, Kernel, Param, Result, Space};

use super::decide::{Verdict, decide};
use super::kernels::Comparison;
use super::solver::Solver;
use crate::tools::validate::Validator;

pub enum Equivalence {
    Proved,
    /// Tests on this many sets of inputs found no difference.
    Tested {
        input_sets: usize,
        why_not_proved: String,
        caveat: Option<Error>,
    },
    /// A whole dispatch shows it, or the host could not call one in place of the other.
    Different(Error),
    /// One thread can leave different contents, though no dispatch that was tried does.
    ThreadsDiffer(String),
}

/// Compares `other` with `reference` wherever that is defined. Fails only if the solver does.
pub fn compare(reference: &Kernel, other: &Kernel, solver: Option<&mut Solver>) -> Result<Equivalence> {
    if let Some(mismatch) = signature_mismatch(reference, other) {
        return Ok(Equivalence::Different(Error::new(mismatch)));
    }
    // Tests come first even where there is a proof, which says nothing of races or of accesses out of bounds.
    let validator = Validator::new(reference);
    if let Err(difference) = validator.compare(other, "B") {
        return Ok(Equivalence::Different(difference));
    }
    let claim = Comparison::default().of([reference, other], ["after A", "after B"]);
    let why_not_proved = match (claim, solver) {
        (Err(obstacle), _) => format!("one of them has {obstacle}"),
        (_, None) => "none was asked for".into(),
        (Ok(claim), Some(solver)) => match decide(&claim, solver)? {
            Verdict::Proved | Verdict::Enumerated => return Ok(Equivalence::Proved),
            Verdict::False(counterexample) => return Ok(Equivalence::ThreadsDiffer(counterexample)),
            Verdict::Vacuous => "A never stays in bounds".into(),
            Verdict::Unproved(_) => "the solver gave up".into(),
        },
    };
    Ok(Equivalence::Tested { input_sets: validator.input_sets(), why_not_proved, caveat: validator.caveat().cloned() })
}

fn signature_mismatch(a: &Kernel, b: &Kernel) -> Option<String> {
    let [ours, theirs] = [a, b].map(|kernel| kernel.params.iter().map(|&it| describe(kernel, it)).collect::<Vec<_>>());
    let extents = |kernel: &Kernel| -> Vec<_> {
        kernel.grid.blocks.iter().chain(&kernel.grid.threads).map(|each| each.fixed()).collect()
    };
    let only_in = |name: &str, these: &[String], those: &[String]| {
        these
            .iter()
            .find(|argument| !those.contains(argument))
            .map(|argument| format!("only {name} has the argument `{argument}`"))
    };
    let grids = || (extents(a) != extents(b)).then(|| "their block or thread counts differ".into());
    only_in("A", &ours, &theirs).or_else(|| only_in("B", &theirs, &ours)).or_else(grids)
}

/// An argument as the host sees it.
fn describe(kernel: &Kernel, param: Param) -> String {
    let ty = match param {
        Param::Uniform(id) => match (kernel[id].host, kernel[id].alignment) {
            (host, Alignment { modulus: 1, .. }) => host.to_string(),
            (host, Alignment { modulus, remainder }) => format!("{host}, {remainder} modulo {modulus}"),
        },
        Param::Memory(id) => match (kernel[id].space, kernel[id].host) {
            (Space::Texture(dimensions), host) => format!("texture of {host} in {dimensions} dimensions"),
            (_, host) => format!("buffer<{host}>"),
        },
    };
    format!("{}: {ty}", kernel.param_name(param))
}
