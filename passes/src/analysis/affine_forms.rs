//! The affine form of each index of a kernel, and its stride along a loop or a thread axis.

use std::cell::OnceCell;
use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};
use sylvite_ir::{Axis, Kernel, Loop, Node, Op, Scalar, Value, ValueMap};

use super::{Affine, UniformityInfo};

/// A longer sum, or a product of more factors, stands as one opaque factor. This keeps the analysis linear.
const MAX_TERMS: usize = 32;
const MAX_FACTORS: usize = 4;

/// The [`Affine`] form of each `i32` and `u32` of a kernel, worked out when it is first asked for.
///
/// Sums, differences, products and left shifts by constants are taken apart. Any other value, such as a load or a
/// clamp, is an opaque factor.
///
/// ```
/// use sylvite_passes::analysis::{Affine, AffineForms, UniformityInfo};
/// use sylvite_passes::ir::{Axis, parse};
///
/// let kernel = &parse("syl 1 kernel k(src: buffer<i32>, out: buffer<i32>, y: i32, stride: i32) {
///     for x in threads.x(32)
///     let here = y * stride + x * 2
///     let below = (y + 1) * stride + (x << 1)
///     let right = 1 + x + stride * y + x
///     out[here] = src[below] + src[right]
/// }")?[0];
/// let named = |name| kernel.values().find(|&value| kernel.name_of(value) == Some(name)).unwrap();
///
/// let forms = AffineForms::of(kernel);
/// let [here, below, right] = ["here", "below", "right"].map(|name| forms.get(named(name)));
/// assert_eq!(below - here, Affine::from(named("stride")));
/// assert_eq!(right.offset_from(here), Some(1));
/// assert!(right.never_equals(here));
/// assert!(!below.never_equals(here)); // The stride may be zero.
///
/// let uniformity = UniformityInfo::of(kernel);
/// assert_eq!(forms.stride_along_threads(named("here"), Axis::X, &uniformity), Some(Affine::from(2)));
/// # Ok::<(), sylvite_passes::ir::Error>(())
/// ```
pub struct AffineForms<'k> {
    kernel: &'k Kernel,
    forms: ValueMap<OnceCell<Affine>>,
    deepest_variables: OnceCell<ValueMap<DeepestVariable>>,
}

impl<'k> AffineForms<'k> {
    /// Prepares the analysis of a kernel.
    pub fn of(kernel: &'k Kernel) -> AffineForms<'k> {
        AffineForms { kernel, forms: kernel.value_map(OnceCell::new()), deepest_variables: OnceCell::new() }
    }

    /// The form of a value. One that is not an `i32` or a `u32` is its own only factor.
    pub fn get(&self, value: Value) -> &Affine {
        // A chain of operations can be as long as the kernel, so this does not recurse.
        let mut pending: SmallVec<[Value; 16]> = smallvec![value];
        while let Some(&next) = pending.last() {
            let arithmetic = self.arithmetic_of(next);
            let operands = arithmetic.map_or(&[][..], |(_, operands)| operands);
            if self.forms[next].get().is_none()
                && let Some(&missing) = operands.iter().find(|&&operand| self.forms[operand].get().is_none())
            {
                pending.push(missing);
                continue;
            }
            self.form_from_operands(next);
            pending.pop();
        }
        self.form_from_operands(value)
    }

    /// What a value grows by in each iteration of a loop around its use, if that is the same in every iteration.
    ///
    /// Where there is a stride, the value needs no variable of the loop but its index, so that a pass can compute it
    /// for any iteration before the loop starts.
    pub fn stride_in_loop(&self, value: Value, for_loop: &Loop) -> Option<Affine> {
        if !self.needs_only_index(value, for_loop) {
            return None;
        }
        let form = self.get(value);
        let is_affine = form.factors().all(|factor| factor == for_loop.index || self.is_invariant(factor, for_loop));
        if is_affine { form.derivative(for_loop.index) } else { None }
    }

    /// Whether a value is a sum, a product or a conversion of words, whose form is made of its operands' forms.
    pub fn looks_through(&self, value: Value) -> bool {
        self.arithmetic_of(value).is_some()
    }

    /// Whether a value that is used inside a loop needs no variable of that loop, nor of any within it.
    pub fn is_invariant(&self, value: Value, for_loop: &Loop) -> bool {
        self.deepest_variable(value).loop_depth < self.deepest_variable(for_loop.index).loop_depth
    }

    /// Whether a value that is used inside a loop needs no variable of it but its index.
    pub fn needs_only_index(&self, value: Value, for_loop: &Loop) -> bool {
        self.is_invariant(value, for_loop) || self.deepest_variable(value).sole == Some(for_loop.index)
    }

    fn deepest_variable(&self, value: Value) -> DeepestVariable {
        self.deepest_variables.get_or_init(|| deepest_variables(self.kernel))[value]
    }

    /// What a value grows by from each thread to the next along an axis, if that is the same all along it.
    pub fn stride_along_threads(&self, value: Value, axis: Axis, uniformity: &UniformityInfo) -> Option<Affine> {
        let form = self.get(value);
        let mut thread_id = None;
        for factor in form.factors() {
            if self.kernel[factor] == Node::ThreadId(axis) {
                thread_id = Some(factor);
            } else if uniformity.varies_along(factor, axis) {
                return None;
            }
        }
        match thread_id {
            Some(thread_id) => form.derivative(thread_id),
            None => Some(Affine::from(0)),
        }
    }

    /// The operation and operands of a value that can be taken apart.
    fn arithmetic_of(&self, value: Value) -> Option<(Op, &'k [Value])> {
        let (op, operands) = self.kernel.op(value)?;
        let is_ring_operation = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Cast | Op::Reinterpret);
        (is_ring_operation && is_word(self.kernel, value) && is_word(self.kernel, operands[0]))
            .then_some((op, operands))
    }

    /// The form of a value whose operands have theirs.
    fn form_from_operands(&self, value: Value) -> &Affine {
        self.forms[value].get_or_init(|| match self.expand(value) {
            Some(form) if is_within_limits(&form) => form,
            _ => Affine::from(value),
        })
    }

    fn expand(&self, value: Value) -> Option<Affine> {
        let Some((op, operands)) = self.arithmetic_of(value) else {
            let number = self.kernel.as_int(value).filter(|_| is_word(self.kernel, value))?;
            return Some(Affine::from(number as i32));
        };
        let left = self.forms[operands[0]].get()?;
        let right = self.forms[*operands.last()?].get()?;
        Some(match op {
            Op::Add => left + right,
            Op::Sub => left - right,
            Op::Mul => left * right,
            Op::Shl => left * (1 << (right.as_constant()? & 31)),
            // A conversion between `i32` and `u32` keeps the bits.
            _ => left.clone(),
        })
    }
}

/// Whether a value is one 32-bit integer.
pub(crate) fn is_word(kernel: &Kernel, value: Value) -> bool {
    let ty = kernel.ty(value);
    !ty.is_vector() && matches!(ty.scalar, Scalar::I32 | Scalar::U32)
}

fn is_within_limits(form: &Affine) -> bool {
    form.terms().len() <= MAX_TERMS && form.terms().iter().all(|term| term.factors.len() <= MAX_FACTORS)
}

/// Of the variables that a value is computed from, those that are defined in the most loops.
#[derive(Clone, Copy, Default)]
struct DeepestVariable {
    loop_depth: u32,
    /// The variable, if there is only one at that depth.
    sole: Option<Value>,
}

fn deepest_variables(kernel: &Kernel) -> ValueMap<DeepestVariable> {
    let scopes = kernel.scopes();
    kernel.derive(|value, known: &ValueMap<DeepestVariable>| {
        if kernel[value] == Node::Var {
            return DeepestVariable { loop_depth: scopes[value].loop_depth(), sole: Some(value) };
        }
        let mut deepest = DeepestVariable::default();
        for &operand in kernel[value].operands() {
            match known[operand].loop_depth.cmp(&deepest.loop_depth) {
                Ordering::Greater => deepest = known[operand],
                Ordering::Equal if known[operand].sole != deepest.sole => deepest.sole = None,
                Ordering::Equal | Ordering::Less => {}
            }
        }
        deepest
    })
}
