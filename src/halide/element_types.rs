//! Finds the element types of buffers in host code, and how many dimensions they have.
//!
//! Halide annotates a load only if it has not seen the buffer's name bound, and host code binds nearly all of them.

use rustc_hash::FxHashMap;
use sylvite_ir::Scalar;

use super::syntax::{Allocate, ExprId, ExprKind, Tree, recurse};

/// What host code has said so far, by buffer name.
#[derive(Default)]
pub(super) struct ElementTypes<'a> {
    types: FxHashMap<&'a str, Scalar>,
    dimensions: FxHashMap<&'a str, u32>,
}

impl<'a> ElementTypes<'a> {
    /// The type that lowered code loads and stores, which for a buffer of bool is a byte.
    pub fn get(&self, buffer: &str) -> Option<Scalar> {
        self.declared(buffer).map(|element| if element == Scalar::Bool { Scalar::U8 } else { element })
    }

    /// The type that the pipeline's caller sees.
    pub fn declared(&self, buffer: &str) -> Option<Scalar> {
        self.types.get(buffer).copied()
    }

    pub fn dimensions(&self, buffer: &str) -> Option<u32> {
        self.dimensions.get(buffer).copied()
    }

    /// For heap memory of a kernel, the host allocates only a descriptor, `name.buffer`, but gives it the element type.
    pub fn learn_from_allocation(&mut self, allocate: &Allocate<'a>) {
        let buffer = allocate.name.strip_suffix(".buffer").unwrap_or(allocate.name);
        self.record(Some(buffer), allocate.element.scalar());
    }

    /// Looks for type checks, and for bounds queries, which remain when a target has `no_asserts`.
    pub fn learn_from(&mut self, tree: &Tree<'a>, id: ExprId) {
        match (tree[id].kind, &tree[id].operands[..]) {
            (ExprKind::Operator("=="), &[actual_type, wanted_type]) => {
                let buffer = match (tree[actual_type].kind, &tree[actual_type].operands[..]) {
                    (ExprKind::Call("_halide_buffer_get_type"), &[descriptor]) => owner(tree, descriptor, ".buffer"),
                    _ => owner(tree, actual_type, ".type"),
                };
                self.record(buffer, packed_type(tree, wanted_type));
                self.record_dimensions(owner(tree, actual_type, ".dimensions"), tree.int(wanted_type));
            }
            (ExprKind::Call("_halide_buffer_init"), &[descriptor, _, _, _, _, code, bits, dimensions, ..]) => {
                self.record(owner(tree, descriptor, ".buffer"), type_from_fields(tree, code, bits));
                self.record_dimensions(owner(tree, descriptor, ".buffer"), tree.int(dimensions));
            }
            // Older releases check the code, the bits and the lanes one by one.
            (ExprKind::Call("halide_error_bad_type"), &[_, actual_code, code, _, bits, _, _]) => {
                self.record(owner(tree, actual_code, ".type.code"), type_from_fields(tree, code, bits));
            }
            (_, operands) => {
                for &operand in operands {
                    recurse(|| self.learn_from(tree, operand));
                }
            }
        }
    }

    fn record(&mut self, buffer: Option<&'a str>, element: Option<Scalar>) {
        if let (Some(buffer), Some(element)) = (buffer, element) {
            self.types.insert(buffer, element);
        }
    }

    fn record_dimensions(&mut self, buffer: Option<&'a str>, count: Option<i128>) {
        if let (Some(buffer), Some(Ok(count))) = (buffer, count.map(u32::try_from)) {
            self.dimensions.insert(buffer, count);
        }
    }
}

/// The buffer that a variable such as `input.type` belongs to.
fn owner<'a>(tree: &Tree<'a>, variable: ExprId, suffix: &str) -> Option<&'a str> {
    tree.name(variable)?.strip_suffix(suffix)
}

/// Reads a `halide_type_t` that is written as one number: the code in its lowest byte, and the bits in the next.
fn packed_type(tree: &Tree, literal: ExprId) -> Option<Scalar> {
    let packed = tree.int(literal)?;
    decode(packed & 0xff, (packed >> 8) & 0xff)
}

fn type_from_fields(tree: &Tree, code: ExprId, bits: ExprId) -> Option<Scalar> {
    decode(tree.int(code)?, tree.int(bits)?)
}

/// The type that the fields of a `halide_type_t` describe.
fn decode(code: i128, bits: i128) -> Option<Scalar> {
    const INT: i128 = 0;
    const UINT: i128 = 1;
    const FLOAT: i128 = 2;
    const BFLOAT: i128 = 4;
    match (code, bits) {
        (UINT, 1) => Some(Scalar::Bool),
        (INT | UINT, _) => Scalar::int(code == INT, bits.try_into().ok()?),
        (FLOAT, 16) => Some(Scalar::F16),
        (FLOAT, 32) => Some(Scalar::F32),
        (FLOAT, 64) => Some(Scalar::F64),
        (BFLOAT, 16) => Some(Scalar::BF16),
        _ => None,
    }
}
