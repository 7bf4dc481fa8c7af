//! Whether two kernels do the same.

use sylvite_ir::{Alignment, Error, GridLoop, Kernel, Op, Param, Result, Space};
use sylvite_passes::{Context, Features, Level, Options, Registry};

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
    if let Some(approximated) = approximated_like(reference, other) {
        let validator = Validator::new(&approximated);
        if validator.input_sets() > 0 && validator.compare(other, "B").is_ok() {
            let (input_sets, caveat) = (validator.input_sets(), validator.caveat().cloned());
            let why_not_proved =
                "A was given the compiler's approximations of the library functions that B lacks".into();
            return Ok(Equivalence::Tested { input_sets, why_not_proved, caveat });
        }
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

/// `reference` with the compiler's own formulas in place of the library functions that `other` no longer calls.
fn approximated_like(reference: &Kernel, other: &Kernel) -> Option<Kernel> {
    let (ours, theirs) = (library_calls(reference), library_calls(other));
    if ours.iter().all(|call| theirs.contains(call)) {
        return None;
    }
    let (registry, options) = (Registry::default(), Options::default());
    let (mut kernel, mut approximated) = (reference.clone(), None);
    for pass in registry.standard(Level::O0).passes() {
        let approximates = pass.contract().approximates;
        if !(approximates & Features::of(other)).is_empty() {
            continue;
        }
        let has_work = !(approximates & Features::of(&kernel)).is_empty();
        let alone = registry.pipeline([pass.name()]).ok()?;
        // A pass that refuses the kernel on this target is not one that the formulas need.
        if let Ok(lowered) = alone.run(kernel.clone(), &mut Context::new(&options), |_| Ok(())) {
            kernel = lowered;
            if has_work {
                approximated = Some(kernel.clone());
            }
        }
    }
    approximated
}

fn library_calls(kernel: &Kernel) -> Vec<Op> {
    let ops = kernel.values().filter_map(|value| kernel.op(value)).map(|(op, _)| op);
    ops.filter(|op| op.is_approximate()).collect()
}

/// Why a host could not launch one kernel in place of the other, if it could not.
fn signature_mismatch(a: &Kernel, b: &Kernel) -> Option<String> {
    for (name, kernel, other) in [("A", a, b), ("B", b, a)] {
        let other_arguments: Vec<String> = other.params.iter().map(|&param| describe(other, param)).collect();
        for &param in &kernel.params {
            let argument = describe(kernel, param);
            if !other_arguments.contains(&argument) {
                return Some(format!("only {name} has the argument `{argument}`"));
            }
        }
    }
    (fixed_extents(a) != fixed_extents(b)).then(|| "their block or thread counts differ".into())
}

fn fixed_extents(kernel: &Kernel) -> Vec<Option<u32>> {
    kernel.grid.blocks.iter().chain(&kernel.grid.threads).map(GridLoop::fixed).collect()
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
