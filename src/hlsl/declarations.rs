//! Declaring a kernel's arguments and allocations.

use rustc_hash::FxHashMap;
use sylvite_ir::{MemoryId, Node, Param, Size, Space, UniformId};

use super::literal::type_name;
use super::scratch::BLOCK_COUNTS;
use super::{Origin, Printer};
use crate::reflect::{BufferInfo, KernelInfo, View};

/// A constant buffer is an array of `uint4`.
const ROW_BYTES: u64 = 16;

impl Printer<'_> {
    /// Returns the name of the constant buffer, which is empty if there is none.
    pub(super) fn declare_globals(&mut self, info: &KernelInfo) -> String {
        for buffer in &info.buffers {
            if let Param::Memory(id) = self.kernel.params[buffer.argument] {
                self.declare_resource(id, buffer);
            }
        }
        if let Some(scratch) = &info.scratch {
            self.declare_scratch(scratch);
        }
        self.declare_allocations(Space::Shared);
        self.declare_scalars()
    }

    pub(super) fn declare_private_arrays(&mut self) {
        self.declare_allocations(Space::Private);
    }

    fn declare_resource(&mut self, id: MemoryId, buffer: &BufferInfo) {
        let memory = &self.kernel[id];
        let name = self.names.global(&buffer.name);
        let (element, register) = (type_name(memory.element), &buffer.register);
        let writable = if register.starts_with('u') { "RW" } else { "" };
        let declare = |ty: &str| format!("{writable}{ty} {name} : register({register});");
        let declaration = match buffer.view {
            View::Typed => declare(&format!("Buffer<{element}>")),
            View::Texture => declare(&format!("Texture{}D<{element}>", buffer.dimensions)),
            View::Structured => declare(&format!("StructuredBuffer<{element}>")),
            View::Raw => declare("ByteAddressBuffer"),
            View::Constant => {
                let rows = memory.fixed_bytes().unwrap_or(0).div_ceil(ROW_BYTES).max(1);
                let holder = self.names.global(&format!("{}_rows", buffer.name));
                format!("cbuffer {holder} : register({register}) {{ uint4 {name}[{rows}]; }};")
            }
        };
        self.origin = Origin::Span(memory.span);
        self.line(declaration);
        self.memory_names.insert(id, name);
    }

    fn declare_allocations(&mut self, space: Space) {
        for (id, memory) in self.kernel.memories().filter(|(_, memory)| memory.space == space && !memory.in_scratch) {
            let (storage, name) = match space {
                Space::Shared => ("groupshared ", self.names.global(&memory.name)),
                _ => ("", self.names.local(&memory.name)),
            };
            let length = match memory.size {
                Size::Fixed(length) => length.max(1).to_string(),
                _ => "__GROUPSHARED_SIZE_IN_BYTES / 4".into(),
            };
            self.origin = Origin::Span(memory.span);
            self.line(format_args!("{storage}{} {name}[{length}];", type_name(memory.element)));
            self.memory_names.insert(id, name);
        }
    }

    /// HLSL packs a structure of scalars exactly as the runtime does.
    fn declare_scalars(&mut self) -> String {
        let kernel = self.kernel;
        let mut scalars: Vec<UniformId> = Vec::new();
        for &param in &kernel.params {
            if let Param::Uniform(id) = param {
                scalars.push(id);
            }
        }
        if scalars.is_empty() && self.scratch.is_none() {
            return String::new();
        }
        let (layout, args) = (self.names.global("args_layout"), self.names.global("args"));
        let mut members = FxHashMap::default();
        self.open(format_args!("struct {layout}"));
        for id in scalars {
            let (uniform, member) = (&kernel[id], self.names.local(&kernel[id].name));
            // A narrow one that nothing reads has not been widened, and only holds its place.
            let ty = if (8..32).contains(&uniform.ty.bits()) { "uint" } else { type_name(uniform.ty) };
            self.origin = Origin::Span(uniform.span);
            self.line(format_args!("{ty} {member};"));
            members.insert(id, format!("{args}.{member}"));
        }
        if self.scratch.is_some() {
            self.line(format_args!("uint {};", BLOCK_COUNTS.join(", ")));
        }
        self.close(";");
        self.line(format_args!("ConstantBuffer<{layout}> {args} : register(b0);"));
        for value in kernel.values() {
            if let Node::Uniform(id) = kernel[value] {
                self.variables[value] = members.remove(&id);
            }
        }
        args
    }
}
