//! What a kernel does on one set of inputs, for holding other kernels and devices to.

use sylvite_ir::interp::{self, Dispatch, Fault};
use sylvite_ir::{Const, Error, Kernel, Result, Scalar, Span};
use sylvite_passes::Step;

use super::approximation::with_formulas;

/// How far a float that atomics accumulate may stray, relative to its size, because passes may reassociate them.
const ATOMIC_TOLERANCE: f64 = 1e-4;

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
    /// Whether the kernel has a function that some pass may approximate.
    has_library_functions: bool,
}

impl Reference {
    /// Fails if the kernel is undefined on these inputs, because then any behaviour is right.
    pub fn new(kernel: &Kernel, inputs: Dispatch) -> Result<Reference> {
        let mut expected = inputs.clone();
        if let Some(finding) = interp::check(kernel, &mut expected)?.into_iter().next() {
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
        Ok(Reference { inputs, expected, outputs: outputs.collect(), has_library_functions })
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
            // An earlier pass may have moved the results, so this one answers only to its own input.
            Err(_) if self.has_library_functions => self.check_against(step.before, step.after),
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
