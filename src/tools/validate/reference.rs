//! What a kernel does on one set of inputs, for holding other kernels and devices to.

use sylvite_ir::interp::{self, Dispatch, Fault, Trace};
use sylvite_ir::{Const, Error, Kernel, Result, Scalar, Span};
use sylvite_passes::Step;

use super::approximation::with_formulas;
use super::climb::STEPS_TO_TRY;

/// How far a float that atomics accumulate may stray, relative to its size, because passes may reassociate them.
const ATOMIC_TOLERANCE: f64 = 1e-4;

const STEPS_FOR_A_WHOLE_LAUNCH: u64 = 8 * STEPS_TO_TRY;

/// A way in which a kernel differs from the reference.
pub struct Deviation {
    /// What the culprit does, in words that do not depend on the kernel.
    pub kind: &'static str,
    pub detail: String,
    pub span: Span,
}

impl Deviation {
    pub fn invalid(error: Error) -> Deviation {
        Deviation::of("makes invalid IR", error)
    }

    fn of(kind: &'static str, error: Error) -> Deviation {
        Deviation { kind, detail: error.message, span: error.span }
    }
}

struct Output {
    name: String,
    element: Scalar,
    accumulates_floats: bool,
}

pub struct Reference {
    inputs: Dispatch,
    expected: Dispatch,
    outputs: Vec<Output>,
    steps: u64,
    /// Whether a right pass can be given a kernel that does something else: an earlier pass has approximated a library
    /// function, or none has yet cleared the memory that the kernel reads.
    may_differ_from_steps: bool,
}

impl Reference {
    /// Fails if the kernel is undefined on these inputs, because then any behaviour is right.
    pub fn new(kernel: &Kernel, inputs: Dispatch) -> Result<Reference> {
        let mut expected = inputs.clone();
        let Trace { findings, steps, .. } = interp::trace(kernel, &mut expected)?;
        if let Some(finding) = findings.into_iter().next() {
            return Err(Error::new(finding.message).at(finding.at.span));
        }
        let accumulated = kernel.updated_memories();
        let outputs = kernel.memories().filter(|(_, memory)| memory.space.is_argument()).map(|(id, memory)| Output {
            name: memory.name.clone(),
            element: if memory.host == Scalar::Bool { Scalar::U8 } else { memory.host },
            accumulates_floats: memory.host.is_float() && accumulated.contains(&id),
        });
        let mut ops = kernel.values().filter_map(|value| kernel.op(value));
        let has_library_functions = ops.any(|(op, _)| op.is_approximate());
        Ok(Reference {
            inputs,
            expected,
            outputs: outputs.collect(),
            steps,
            may_differ_from_steps: has_library_functions,
        })
    }

    /// Marks this as the reference of a kernel that `zero-init` has been run on ahead of its turn.
    pub(super) fn of_cleared_kernel(self) -> Reference {
        Reference { may_differ_from_steps: true, ..self }
    }

    /// If only some blocks have run, the reference for all, provided that `kernel` is defined on them and not too slow.
    pub(super) fn of_whole_launch(&self, kernel: &Kernel) -> Option<Reference> {
        let steps_for_a_block = self.steps.checked_div(self.inputs.only_blocks.len() as u64)?;
        let steps = self.inputs.blocks.into_iter().map(u64::from).fold(steps_for_a_block, u64::saturating_mul);
        if steps > STEPS_FOR_A_WHOLE_LAUNCH {
            return None;
        }
        let mut inputs = self.inputs.clone();
        inputs.only_blocks.clear();
        inputs.max_steps = STEPS_FOR_A_WHOLE_LAUNCH;
        let mut whole = Reference::new(kernel, inputs).ok()?;
        whole.inputs.max_steps = self.inputs.max_steps;
        whole.may_differ_from_steps = self.may_differ_from_steps;
        Some(whole)
    }

    pub fn inputs(&self) -> &Dispatch {
        &self.inputs
    }

    /// Checks the valid kernel that a pass has made, given that those before it have been checked.
    pub fn check_step(&self, step: &Step) -> Result<(), Deviation> {
        if !step.pass.contract().approximates.is_empty() {
            let expected = with_formulas(step.before, step.pass)
                .map_err(|error| Deviation::of("approximates a function too roughly", error))?;
            return self.check_against(&expected, step.after);
        }
        match self.check(step.after) {
            // Then this pass answers only to its own input.
            Err(_) if self.may_differ_from_steps => self.check_against(step.before, step.after),
            outcome => outcome,
        }
    }

    /// Holds `kernel` to what `model` does on these inputs. A last bit may have led `model` out of bounds, say, and
    /// then any behaviour is right.
    fn check_against(&self, model: &Kernel, kernel: &Kernel) -> Result<(), Deviation> {
        match Reference::new(model, self.inputs.clone()) {
            Ok(reference) => reference.check(kernel),
            Err(_) => Ok(()),
        }
    }

    /// Interprets a valid kernel, which must be defined and give the same bits.
    pub fn check(&self, kernel: &Kernel) -> Result<(), Deviation> {
        let mut actual = self.inputs.clone();
        let findings = interp::check(kernel, &mut actual)
            .map_err(|error| Deviation::of("makes a kernel that cannot be run", error))?;
        if let Some(finding) = findings.into_iter().next() {
            let kind = match finding.fault {
                Fault::Race => "introduces a data race",
                Fault::Uninitialised => "introduces an uninitialised read",
                Fault::OutOfBounds => "introduces an access out of bounds",
                _ => "introduces a divergent barrier",
            };
            return Err(Deviation { kind, detail: finding.message, span: finding.at.span });
        }
        self.compare(&actual, |expected, actual| expected == actual)
    }

    /// Compares the buffers that a run left, element by element.
    pub fn compare(&self, actual: &Dispatch, same: impl Fn(Const, Const) -> bool) -> Result<(), Deviation> {
        let differs = |detail| Err(Deviation { kind: "changes the result", detail, span: Span::default() });
        for Output { name, element, accumulates_floats } in &self.outputs {
            let expected = &self.expected.buffers[name];
            let Some(actual) = actual.buffers.get(name).filter(|actual| actual.bytes.len() == expected.bytes.len())
            else {
                return differs(format!("`{name}` has changed its size"));
            };
            if actual.bytes == expected.bytes {
                continue;
            }
            let agree =
                |a: Const, b: Const| same(a, b) || (*accumulates_floats && is_close(a.as_float(), b.as_float()));
            let mut pairs = expected.elements(*element).zip(actual.elements(*element)).enumerate();
            if let Some((index, (expected, actual))) = pairs.find(|&(_, (a, b))| !agree(a, b)) {
                return differs(format!("`{name}[{index}]` should be {expected}, and is {actual}"));
            }
        }
        Ok(())
    }
}

fn is_close(a: f64, b: f64) -> bool {
    (a.is_nan() && b.is_nan()) || (a - b).abs() <= ATOMIC_TOLERANCE * a.abs().min(b.abs()).max(1.0)
}
