//! Finds the element types of buffers in host code.
//!
//! Halide annotates a load only if it has not seen the buffer's name bound, and host code binds nearly all of them.

use rustc_hash::FxHashMap;
use sylvite_ir::Scalar;

use super::syntax::{Allocate, ExprId, ExprKind, Tree, recurse};

/// What host code has said so far, by buffer name.
#[derive(Default)]
pub(super) struct ElementTypes<'a>(FxHashMap<&'a str, Scalar>);

impl<'a> ElementTypes<'a> {
    pub fn get(&self, buffer: &str) -> Option<Scalar> {
        self.0.get(buffer).copied()
    }

    /// For heap memory of a kernel, the host allocates only a descriptor, `name.buffer`, but gives it the element type.
    pub fn learn_from_allocation(&mut self, allocate: &Allocate<'a>) {
        self.record(Some(allocate.name.strip_suffix(".buffer").unwrap_or(allocate.name)), allocate.element.scalar());
    }

    /// Looks for type checks, and for bounds queries, which remain when a target has `no_asserts`.
    pub fn learn_from(&mut self, tree: &Tree<'a>, id: ExprId) {
        let owner = |field: ExprId, suffix: &str| tree.name(field)?.strip_suffix(suffix);
        let from_fields = |code: ExprId, bits: ExprId| decode(tree.int(code)?, tree.int(bits)?);
        match (tree[id].kind, &tree[id].operands[..]) {
            (ExprKind::Operator("=="), &[actual, wanted]) => {
                let buffer = match (tree[actual].kind, &tree[actual].operands[..]) {
                    (ExprKind::Call("_halide_buffer_get_type"), &[descriptor]) => owner(descriptor, ".buffer"),
                    _ => owner(actual, ".type"),
                };
                self.record(buffer, tree.int(wanted).and_then(|packed| decode(packed & 0xff, packed >> 8 & 0xff)));
            }
            (ExprKind::Call("_halide_buffer_init"), &[descriptor, _, _, _, _, code, bits, ..]) => {
                self.record(owner(descriptor, ".buffer"), from_fields(code, bits));
            }
            // Older releases check the code, the bits and the lanes one by one.
            (ExprKind::Call("halide_error_bad_type"), &[_, actual_code, code, _, bits, _, _]) => {
                self.record(owner(actual_code, ".type.code"), from_fields(code, bits));
            }
            (_, operands) => recurse(|| operands.iter().for_each(|&operand| self.learn_from(tree, operand))),
        }
    }

    fn record(&mut self, buffer: Option<&'a str>, element: Option<Scalar>) {
        if let (Some(buffer), Some(element)) = (buffer, element) {
            // Lowered code loads and stores a buffer of bool as bytes.
            self.0.insert(buffer, if element == Scalar::Bool { Scalar::U8 } else { element });
        }
    }
}

/// The type that a `halide_type_t` describes.
fn decode(code: i128, bits: i128) -> Option<Scalar> {
    match (code, bits) {
        (1, 1) => Some(Scalar::Bool),
        (0 | 1, _) => Scalar::int(code == 0, bits.try_into().ok()?),
        (2, 16) => Some(Scalar::F16),
        (2, 32) => Some(Scalar::F32),
        (2, 64) => Some(Scalar::F64),
        (4, 16) => Some(Scalar::BF16),
        _ => None,
    }
}
