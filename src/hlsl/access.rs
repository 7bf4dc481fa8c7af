//! Loads, stores and atomics.

use sylvite_ir::{Op, Place, Value, WordView};

use super::Printer;
use super::literal::type_name;

impl Printer<'_> {
    pub(super) fn load(&mut self, result: Value, place: &Place) {
        let name = &self.memory_names[&place.memory];
        let loaded = match (self.kernel[place.memory].words, self.kernel.op(place.index())) {
            (Some(WordView::Raw), Some((Op::Ramp, &[first, _]))) => {
                format!("{name}.Load{}({})", self.kernel.ty(result).lanes, self.value(first))
            }
            (Some(WordView::Raw), _) => format!("{name}.Load({})", self.value(place.index())),
            (Some(_), _) => {
                let offset = self.value(place.index());
                format!("{name}[uint({offset}) >> 4][(uint({offset}) >> 2) & 3]")
            }
            (None, _) => self.element(place),
        };
        self.define(result, loaded);
    }

    pub(super) fn store(&mut self, place: &Place, value: Value) {
        let value = self.value(value);
        if self.is_raw(place) {
            let (name, offset) = (&self.memory_names[&place.memory], self.value(place.index()));
            self.line(format!("{name}.Store({offset}, {value});"));
        } else {
            self.line(format_args!("{} = {value};", self.element(place)));
        }
    }

    pub(super) fn atomic(&mut self, place: &Place, op: Op, value: Value) {
        let function = match op {
            Op::Add => "Add",
            Op::Min => "Min",
            Op::Max => "Max",
            Op::And => "And",
            Op::Or => "Or",
            Op::Xor => "Xor",
            _ => unreachable!("`{op}` has no atomic instruction, so a kernel with it is not printed"),
        };
        self.interlocked(function, place, &[value], None);
    }

    pub(super) fn exchange(&mut self, result: Value, place: &Place, expected: Option<Value>, value: Value) {
        self.declare(result);
        match expected {
            None => self.interlocked("Exchange", place, &[value], Some(result)),
            Some(expected) if self.kernel.ty(value).scalar.is_float() => {
                self.interlocked("CompareExchangeFloatBitwise", place, &[expected, value], Some(result));
            }
            Some(expected) => self.interlocked("CompareExchange", place, &[expected, value], Some(result)),
        }
    }

    /// Calls one of the `Interlocked` functions. A raw buffer has them as methods.
    fn interlocked(&mut self, function: &str, place: &Place, operands: &[Value], result: Option<Value>) {
        let ty = self.kernel.ty(operands[0]).scalar;
        let (callee, element) = if self.is_raw(place) {
            let width = if ty.bits() == 64 { "64" } else { "" };
            (format!("{}.Interlocked{function}{width}", self.memory_names[&place.memory]), self.value(place.index()))
        } else {
            (format!("Interlocked{function}"), self.element(place))
        };
        let mut arguments = vec![element];
        for &operand in operands {
            // The operand's type picks the instruction, and a bare literal has none.
            arguments.push(format!("{}({})", type_name(ty), self.value(operand)));
        }
        arguments.extend(result.map(|result| self.value(result)));
        self.line(format_args!("{callee}({});", arguments.join(", ")));
    }

    fn is_raw(&self, place: &Place) -> bool {
        self.kernel[place.memory].words == Some(WordView::Raw)
    }

    fn element(&self, place: &Place) -> String {
        if let Some(element) = self.scratch_element(place) {
            return element;
        }
        let name = &self.memory_names[&place.memory];
        match place.coordinates.len() {
            1 => format!("{name}[{}]", self.value(place.index())),
            dimensions => format!("{name}[int{dimensions}({})]", self.list(&place.coordinates)),
        }
    }
}
