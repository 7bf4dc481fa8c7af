//! Declaring memories, and loading, storing and updating their elements.

use rustc_hash::FxHashMap;
use sylvite_ir::{Const, MemoryId, Op, Param, Place, Scalar, Size, Slot, Space, Stmt, StmtId, Value};

use super::Printer;
use super::literal::{literal, type_name};
use crate::reflect::{KernelInfo, View};

pub type Resources = FxHashMap<MemoryId, Resource>;

pub struct Resource {
    name: String,
    /// `None` for an allocation.
    view: Option<View>,
    /// Whether floats are declared as `uint`, which has every atomic instruction.
    as_bits: bool,
}

impl Printer<'_> {
    pub(super) fn declare_resources(&mut self, info: &KernelInfo) {
        let kernel = self.kernel;
        let updated = kernel.updated_memories();
        for buffer in &info.buffers {
            let Param::Memory(id) = kernel.params[buffer.argument] else { continue };
            let (memory, name, register) = (&kernel[id], self.names.global(&buffer.name), &buffer.register);
            let as_bits = buffer.view == View::Structured && memory.element == Scalar::F32 && updated.contains(&id);
            let element = type_name(if as_bits { Scalar::U32 } else { memory.element });
            let access = if register.starts_with('u') { "RW" } else { "" };
            let declaration = match buffer.view {
                View::Typed => format!("{access}Buffer<{element}> {name} : register({register});"),
                View::Texture => {
                    format!("{access}Texture{}D<{element}> {name} : register({register});", buffer.dimensions)
                }
                View::Structured => format!("{access}StructuredBuffer<{element}> {name} : register({register});"),
                View::Raw => format!("{access}ByteAddressBuffer {name} : register({register});"),
                View::Constant => {
                    let rows = memory.fixed_bytes().unwrap_or(0).div_ceil(16).max(1);
                    let holder = self.names.global(&format!("{}_rows", buffer.name));
                    format!("cbuffer {holder} : register({register}) {{ uint4 {name}[{rows}]; }};")
                }
            };
            self.origin = memory.span;
            self.line(declaration);
            self.resources.insert(id, Resource { name, view: Some(buffer.view), as_bits });
        }
        let raw = self.resources.iter().filter(|(_, resource)| resource.view == Some(View::Raw));
        self.group_loads(&raw.map(|(&id, _)| id).collect::<Vec<_>>());
        self.declare_allocations(Space::Shared);
    }

    pub(super) fn declare_private_arrays(&mut self) {
        self.declare_allocations(Space::Private);
    }

    fn declare_allocations(&mut self, space: Space) {
        for (id, memory) in self.kernel.memories().filter(|(_, memory)| memory.space == space) {
            let (storage, name) = match space {
                Space::Shared => ("groupshared ", self.names.global(&memory.name)),
                _ => ("", self.names.local(&memory.name)),
            };
            let length = match memory.size {
                Size::Fixed(length) => length.max(1).to_string(),
                _ => "__GROUPSHARED_SIZE_IN_BYTES / 4".into(),
            };
            self.origin = memory.span;
            self.line(format_args!("{storage}{} {name}[{length}];", type_name(memory.element)));
            self.resources.insert(id, Resource { name, view: None, as_bits: false });
        }
    }

    fn element(&self, place: &Place) -> String {
        let name = &self.resources[&place.memory].name;
        match place.coordinates[..] {
            [index] => format!("{name}[{}]", self.value(index)),
            ref several => {
                let coordinates: Vec<String> = several.iter().map(|&coordinate| self.value(coordinate)).collect();
                format!("{name}[int{}({})]", several.len(), coordinates.join(", "))
            }
        }
    }

    pub(super) fn access(&mut self, id: StmtId, stmt: &Stmt) {
        let Some(place) = stmt.place() else { return };
        let Resource { view, as_bits, .. } = self.resources[&place.memory];
        let (from_stored, to_stored) = if as_bits { ("asfloat", "asuint") } else { ("", "") };
        let convert = |function: &str, text: String| if as_bits { format!("{function}({text})") } else { text };
        match *stmt {
            Stmt::Load { result, .. } if matches!(view, Some(View::Raw | View::Constant)) => {
                let buffer = self.resources[&place.memory].name.clone();
                self.load_from_words(id, result, place, &buffer, view == Some(View::Constant));
            }
            Stmt::Load { result, .. } => self.define(result, convert(from_stored, self.element(place))),
            Stmt::Store { value, .. } => {
                self.line(format_args!("{} = {};", self.element(place), convert(to_stored, self.value(value))));
            }
            Stmt::Atomic { op, value, .. } if self.kernel.ty(value).scalar.is_int() => {
                let ty = type_name(self.kernel.ty(value).scalar);
                self.line(format_args!("Interlocked{op:?}({}, {ty}({}));", self.element(place), self.value(value)));
            }
            Stmt::Atomic { op, value, .. } if as_bits => {
                self.compare_exchange(place, |printer, seen| {
                    format!("asuint({})", combine(op, &format!("asfloat({seen})"), &printer.atom(value)))
                });
            }
            Stmt::Atomic { op, value, .. } => self.exchange(place, op, value),
            Stmt::Update { old, ref body, .. } => self.compare_exchange(place, |printer, seen| {
                printer.define(old, convert(from_stored, seen.into()));
                printer.compute(Slot::End(id, 0));
                convert(to_stored, printer.value(body.yields[0]))
            }),
            Stmt::Exchange { result, expected, value, .. } => {
                let (ty, declaration) = (self.kernel.ty(value).scalar, self.declaration(result));
                self.line(format_args!("{declaration};"));
                let function = match expected {
                    None => "InterlockedExchange",
                    Some(_) if ty.is_float() => "InterlockedCompareExchangeFloatBitwise",
                    Some(_) => "InterlockedCompareExchange",
                };
                let mut arguments = vec![self.element(place)];
                for operand in expected.into_iter().chain([value]) {
                    arguments.push(format!("{}({})", type_name(ty), self.value(operand)));
                }
                arguments.push(self.value(result));
                self.line(format_args!("{function}({});", arguments.join(", ")));
            }
            _ => {}
        }
    }

    /// Retries until no other thread has changed the element between the read and the write. The first guess is zero,
    /// since a plain read would race.
    fn compare_exchange(&mut self, place: &Place, new_value: impl FnOnce(&mut Self, &str) -> String) {
        let stored =
            if self.resources[&place.memory].as_bits { Scalar::U32 } else { self.kernel[place.memory].element };
        let (ty, guess, seen) = (type_name(stored), self.names.local("guess"), self.names.local("seen"));
        self.line(format_args!("{ty} {guess}, {seen} = 0;"));
        self.open("[allow_uav_condition] do");
        self.line(format_args!("{guess} = {seen};"));
        let new = new_value(self, &guess);
        let function =
            if stored.is_float() { "InterlockedCompareExchangeFloatBitwise" } else { "InterlockedCompareExchange" };
        self.line(format_args!("{function}({}, {guess}, {ty}({new}), {seen});", self.element(place)));
        self.close(&format!(" while (asuint({seen}) != asuint({guess}));"));
    }

    /// A typed float view has only an exchange. So swap the element for the operation's identity, combine, and swap
    /// back; whatever another thread has left there meanwhile goes round again.
    fn exchange(&mut self, place: &Place, op: Op, value: Value) {
        let identity = match op {
            Op::Mul => 1.0,
            Op::Min => f64::INFINITY,
            Op::Max => f64::NEG_INFINITY,
            _ => 0.0,
        };
        let identity = Const::float(Scalar::F32, identity);
        let (element, pending, taken) = (self.element(place), self.names.local("pending"), self.names.local("taken"));
        self.line(format_args!("float {taken}, {pending} = {};", self.value(value)));
        self.open("[allow_uav_condition] do");
        self.line(format_args!("InterlockedExchange({element}, {}, {taken});", literal(identity)));
        self.line(format_args!("InterlockedExchange({element}, {}, {pending});", combine(op, &taken, &pending)));
        self.close(&format!(" while (asuint({pending}) != {:#x}u);", identity.bits()));
    }
}

fn combine(op: Op, left: &str, right: &str) -> String {
    match op {
        Op::Add => format!("{left} + {right}"),
        Op::Mul => format!("{left} * {right}"),
        _ => format!("{op}({left}, {right})"),
    }
}
