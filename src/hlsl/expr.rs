//! Pure values as HLSL expressions.

use sylvite_ir::op::{CoreOp, Family, HardwareOp, IntrinsicOp, LibraryOp, RoundingOp, StrictOp, VectorOp};
use sylvite_ir::{Const, Node, Op, Scalar, Slot, Value};

use super::literal::{literal, type_name};
use super::{Origin, Printer};

/// How tightly an expression binds. Only arithmetic relies on precedence; the rest is bracketed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Loose,
    Sum,
    Product,
    Atom,
}

use Precedence::{Atom, Loose, Product, Sum};

struct Text {
    text: String,
    precedence: Precedence,
}

impl Text {
    fn new(text: String, precedence: Precedence) -> Text {
        Text { text, precedence }
    }

    /// The text, in brackets unless it binds at least this tightly.
    fn at_least(self, precedence: Precedence) -> String {
        if self.precedence < precedence { ["(", &self.text, ")"].concat() } else { self.text }
    }

    fn inside(self, function: &str) -> Text {
        Text::new([function, "(", &self.text, ")"].concat(), Atom)
    }
}

/// Whether the value must be held in a `precise` variable.
pub fn is_precise(op: Op) -> bool {
    matches!(op, Op::StrictAdd | Op::StrictSub | Op::StrictMul | Op::StrictDiv | Op::NativeDiv | Op::Fma)
}

/// Variables.
impl Printer<'_> {
    /// Defines a variable for each of a slot's operations that is not inlined.
    pub(super) fn compute(&mut self, slot: Slot) {
        for &value in self.schedule.at(slot) {
            match self.kernel.op(value) {
                _ if self.inlined[value] => {}
                Some((word @ (Op::LowWord | Op::HighWord), &[double])) => self.define_word(value, word, double),
                _ => self.define(value, self.value(value)),
            }
        }
    }

    pub(super) fn define(&mut self, value: Value, initialiser: String) {
        let is_precise = self.kernel.op(value).is_some_and(|(op, _)| is_precise(op));
        let qualifier = if is_precise { "precise " } else { "" };
        let declaration = self.new_variable(value);
        self.line_from(value, format!("{qualifier}{declaration} = {initialiser};"));
    }

    /// HLSL gives the words of a double only through output parameters.
    fn define_word(&mut self, value: Value, word: Op, double: Value) {
        let (declaration, other) = (self.new_variable(value), self.names.local("other_word"));
        let (own, double) = (self.value(value), self.value(double));
        let (low, high) = if word == Op::LowWord { (&own, &other) } else { (&other, &own) };
        self.line_from(value, format!("{declaration}, {other};"));
        self.line_from(value, format!("asuint({double}, {low}, {high});"));
    }

    /// Declares a variable that a later statement assigns.
    pub(super) fn declare(&mut self, value: Value) {
        let declaration = self.new_variable(value);
        self.line_from(value, format!("{declaration};"));
    }

    /// Gives a value a variable, and returns its type and name.
    pub(super) fn new_variable(&mut self, value: Value) -> String {
        let (ty, name) = (self.kernel.ty(value), self.names.local(self.kernel.name_of(value).unwrap_or("t")));
        let lanes = if ty.is_vector() { ty.lanes.to_string() } else { String::new() };
        let declaration = [type_name(ty.scalar), &lanes, " ", &name].concat();
        self.variables[value] = Some(name);
        declaration
    }

    /// A line that gives a value.
    pub(super) fn line_from(&mut self, value: Value, line: String) {
        let outer_origin = std::mem::replace(&mut self.origin, Origin::Value(value));
        self.line(line);
        self.origin = outer_origin;
    }
}

/// The text of values.
impl Printer<'_> {
    pub(super) fn value(&self, value: Value) -> String {
        self.text_of(value).text
    }

    /// A value that an operator can be applied to.
    pub(super) fn atom(&self, value: Value) -> String {
        self.text_of(value).at_least(Atom)
    }

    pub(super) fn list(&self, values: &[Value]) -> String {
        let texts: Vec<String> = values.iter().map(|&value| self.value(value)).collect();
        texts.join(", ")
    }

    /// An atom with a type of its own. DXC leaves the width of a bare integer open, and may compute with it in 64 bits.
    fn typed_atom(&self, value: Value) -> String {
        match self.kernel.constant(value) {
            Some(constant) if constant.ty() == Scalar::I32 => format!("int({})", literal(constant)),
            _ => self.atom(value),
        }
    }

    fn text_of(&self, value: Value) -> Text {
        if let Some(variable) = &self.variables[value] {
            return Text::new(variable.clone(), Atom);
        }
        match &self.kernel[value] {
            Node::Const(constant) => Text::new(literal(*constant), Atom),
            Node::Op(op, operands) => match self.operation(*op, self.kernel.ty(value).scalar, operands) {
                Some(text) => text,
                None => unreachable!("`{op}` is a feature to lower, so a kernel with it is not printed"),
            },
            _ => unreachable!("a valid kernel defines each variable before its use"),
        }
    }

    fn call(&self, function: &str, operands: &[Value]) -> Text {
        Text::new([function, "(", &self.list(operands), ")"].concat(), Atom)
    }

    /// An infix operator whose operands must bind at least as tightly as `left` and `right`.
    fn infix(&self, symbol: &str, operands: &[Value], [left, right]: [Precedence; 2], own: Precedence) -> Text {
        let (left, right) = (self.text_of(operands[0]).at_least(left), self.text_of(operands[1]).at_least(right));
        Text::new([&left, symbol, &right].join(" "), own)
    }

    fn sum(&self, symbol: &str, operands: &[Value]) -> Text {
        self.infix(symbol, operands, [Sum, Product], Sum)
    }

    fn product(&self, symbol: &str, operands: &[Value]) -> Text {
        self.infix(symbol, operands, [Product, Atom], Product)
    }

    fn comparison(&self, symbol: &str, operands: &[Value]) -> Text {
        self.infix(symbol, operands, [Sum, Sum], Loose)
    }

    fn logic(&self, symbol: &str, operands: &[Value]) -> Text {
        self.infix(symbol, operands, [Atom, Atom], Loose)
    }
}

/// The text of each operation, or `None` for one that HLSL has no expression for.
impl Printer<'_> {
    fn operation(&self, op: Op, ty: Scalar, operands: &[Value]) -> Option<Text> {
        match op.family() {
            Family::Core(op) => self.core(op, ty, operands),
            Family::Vector(op) => self.vector(op, operands),
            Family::Intrinsic(op) => self.intrinsic(op, ty, operands),
            Family::Rounding(op) => Some(self.call(rounding_function(op), operands)),
            Family::Library(op) => Some(self.call(library_function(op)?, operands)),
            Family::Strict(op) => self.strict(op, operands),
            Family::Hardware(op) => self.hardware(op, operands),
        }
    }

    fn core(&self, op: CoreOp, ty: Scalar, operands: &[Value]) -> Option<Text> {
        use CoreOp::*;
        let is_bool = ty == Scalar::Bool;
        Some(match op {
            Add => self.addition(ty, operands),
            Sub if ty.is_signed() && self.kernel.as_int(operands[0]) == Some(0) => {
                Text::new(format!("-{}", self.atom(operands[1])), Sum)
            }
            Sub => self.sum("-", operands),
            Mul => self.product("*", operands),
            Div => self.product("/", operands),
            Mod => return None,
            Min => self.call("min", operands),
            Max => self.call("max", operands),
            Eq => self.comparison("==", operands),
            Ne => self.comparison("!=", operands),
            Lt => self.comparison("<", operands),
            Le => self.comparison("<=", operands),
            And => self.logic(if is_bool { "&&" } else { "&" }, operands),
            Or => self.logic(if is_bool { "||" } else { "|" }, operands),
            Xor => self.logic(if is_bool { "!=" } else { "^" }, operands),
            Not => Text::new(format!("{}{}", if is_bool { '!' } else { '~' }, self.atom(operands[0])), Atom),
            Shl => self.shift("<<", ty, operands[0], operands[1]),
            Shr => self.shift(">>", ty, operands[0], operands[1]),
            Select => self.select(operands[0], operands[1], operands[2]),
            Cast => self.cast(ty, operands[0]),
            Reinterpret => self.reinterpret(ty, operands[0]),
        })
    }

    /// Halide writes `x - 1` as `x + -1`, which is turned back.
    fn addition(&self, ty: Scalar, operands: &[Value]) -> Text {
        match self.kernel.as_int(operands[1]) {
            Some(addend) if ty == Scalar::I32 && addend < 0 && addend != ty.lowest() => {
                Text::new(format!("{} - {}", self.text_of(operands[0]).at_least(Sum), -addend), Sum)
            }
            _ => self.sum("+", operands),
        }
    }

    /// The hardware takes the amount modulo the width only for 32 bits.
    fn shift(&self, symbol: &str, ty: Scalar, value: Value, amount: Value) -> Text {
        let amount = match self.kernel.constant(amount) {
            Some(amount) => (amount.bits() % u64::from(ty.bits())).to_string(),
            None if ty.bits() == 32 => self.atom(amount),
            None => format!("({} & {})", self.atom(amount), literal(Const::int(ty, (ty.bits() - 1).into()))),
        };
        Text::new(format!("{} {symbol} {amount}", self.typed_atom(value)), Loose)
    }

    fn select(&self, condition: Value, then: Value, otherwise: Value) -> Text {
        let then = if self.kernel.constant(otherwise).is_some() { self.typed_atom(then) } else { self.atom(then) };
        Text::new(format!("{} ? {then} : {}", self.atom(condition), self.atom(otherwise)), Loose)
    }

    fn cast(&self, to: Scalar, value: Value) -> Text {
        let mut text = self.text_of(value);
        // A float saturates to 32 bits, and then wraps.
        if self.kernel.ty(value).scalar.is_float() && to.is_int() && to.bits() < 32 {
            text = text.inside("int");
        }
        text.inside(type_name(to))
    }

    fn reinterpret(&self, to: Scalar, value: Value) -> Text {
        let (from, name) = (self.kernel.ty(value).scalar, type_name(to));
        if from == to || (from.is_int() && to.is_int()) {
            return self.call(name, &[value]);
        }
        self.call(&format!("as{}", name.trim_end_matches("_t")), &[value])
    }

    fn vector(&self, op: VectorOp, operands: &[Value]) -> Option<Text> {
        use VectorOp::*;
        match op {
            Shuffle => {
                let component = ['x', 'y', 'z', 'w'][self.kernel.as_int(operands[1])? as usize];
                Some(Text::new(format!("{}.{component}", self.atom(operands[0])), Atom))
            }
            Ramp | Broadcast | Concat => None,
            ReduceAdd | ReduceSaturatingAdd | ReduceMul | ReduceMin | ReduceMax | ReduceAnd | ReduceOr => None,
        }
    }

    fn intrinsic(&self, op: IntrinsicOp, ty: Scalar, operands: &[Value]) -> Option<Text> {
        use IntrinsicOp::*;
        match op {
            Abs if ty.is_int() => Some(self.call("abs", operands).inside("uint")),
            Abs => Some(self.call("abs", operands)),
            Popcount => Some(self.call("countbits", operands)),
            DivRoundToZero | ModRoundToZero | ShiftLeft | ShiftRight | Absd | Lerp | Mux => None,
            WideningAdd | WideningSub | WideningMul | WideningShiftLeft | WideningShiftRight => None,
            WidenRightAdd | WidenRightSub | WidenRightMul | SaturatingAdd | SaturatingSub | SaturatingCast => None,
            HalvingAdd | HalvingSub | RoundingHalvingAdd | RoundingShiftLeft | RoundingShiftRight => None,
            MulShiftRight | RoundingMulShiftRight | CountLeadingZeros | CountTrailingZeros => None,
            ExtractBits | ConcatBits => None,
        }
    }

    /// What makes these strict is the `precise` variable that receives them.
    fn strict(&self, op: StrictOp, operands: &[Value]) -> Option<Text> {
        use StrictOp::*;
        match op {
            StrictAdd => Some(self.sum("+", operands)),
            StrictSub => Some(self.sum("-", operands)),
            StrictMul => Some(self.product("*", operands)),
            StrictDiv => Some(self.product("/", operands)),
            Fma => Some(self.call("fma", operands)),
            IsNan | IsInf | IsFinite | StrictMin | StrictMax | StrictLt | StrictLe | StrictEq => None,
        }
    }

    fn hardware(&self, op: HardwareOp, operands: &[Value]) -> Option<Text> {
        use HardwareOp::*;
        Some(match op {
            Quot | NativeDiv => self.product("/", operands),
            Rem => self.product("%", operands),
            FirstBitHigh => self.call("firstbithigh", operands),
            FirstBitLow => self.call("firstbitlow", operands),
            UnpackHalf => self.call("f16tof32", operands),
            PackHalf => self.call("f32tof16", operands),
            DoubleFromWords => self.call("asdouble", operands),
            Exp2 => self.call("exp2", operands),
            Log2 => self.call("log2", operands),
            // These always have a variable.
            LowWord | HighWord => return None,
        })
    }
}

fn rounding_function(op: RoundingOp) -> &'static str {
    match op {
        RoundingOp::Floor => "floor",
        RoundingOp::Ceil => "ceil",
        RoundingOp::Round => "round",
        RoundingOp::Trunc => "trunc",
    }
}

fn library_function(op: LibraryOp) -> Option<&'static str> {
    use LibraryOp::*;
    match op {
        Sqrt => Some("sqrt"),
        Sin => Some("sin"),
        Cos => Some("cos"),
        Tan => Some("tan"),
        Exp => Some("exp"),
        Log => Some("log"),
        FastInverse => Some("rcp"),
        FastInverseSqrt => Some("rsqrt"),
        Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Pow => None,
    }
}
