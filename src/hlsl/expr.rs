//! Pure values as HLSL expressions.

use sylvite_ir::{Const, Node, Op, Scalar, Slot, Stmt, Value};

use super::Printer;
use super::literal::{literal, type_name};

/// Inlining stops at this depth, to keep lines readable.
const INLINE_DEPTH: u8 = 5;

/// How tightly an expression binds. Only arithmetic relies on precedence; the rest is bracketed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Loose,
    Sum,
    Product,
    Atom,
}

type Text = (String, Binding);

fn bracketed((text, binding): Text, least: Binding) -> String {
    if binding < least { ["(", &text, ")"].concat() } else { text }
}

/// Whether the value must be held in a `precise` variable.
fn is_precise(op: Op) -> bool {
    matches!(op, Op::StrictAdd | Op::StrictSub | Op::StrictMul | Op::StrictDiv | Op::NativeDiv | Op::Fma)
}

impl Printer<'_> {
    /// Inlines each operation that is used once, in the slot where it is computed.
    pub(super) fn choose_inlined(&mut self) {
        let (kernel, schedule) = (self.kernel, self.schedule);
        let (uses, mut user_slot) = (kernel.use_counts(), kernel.value_map(None));
        for value in kernel.values() {
            kernel[value].operands().iter().for_each(|&operand| user_slot[operand] = schedule.slot_of(value));
        }
        for (id, stmt) in kernel.stmts() {
            stmt.operands().iter().for_each(|&operand| user_slot[operand] = Some(Slot::Before(id)));
            for (position, region) in stmt.regions().iter().enumerate() {
                region.yields.iter().for_each(|&value| user_slot[value] = Some(Slot::End(id, position)));
            }
            // These are written inside the loops that the statements become.
            match stmt {
                Stmt::For(each) => user_slot[each.end] = None,
                Stmt::Update { .. } => stmt.operands().iter().for_each(|&operand| user_slot[operand] = None),
                _ => {}
            }
        }
        let mut depth = kernel.value_map(0);
        self.inlined = kernel.derive(|value, _| {
            let Node::Op(op, operands) = &kernel[value] else { return false };
            let deep = 1 + operands.iter().map(|&operand| depth[operand]).max().unwrap_or(0);
            let once = uses[value] == 1 && user_slot[value] == schedule.slot_of(value);
            let inlined = once && deep <= INLINE_DEPTH && !is_precise(*op);
            depth[value] = if inlined { deep } else { 0 };
            inlined
        });
    }

    /// Declares a variable for each of a slot's operations that is not inlined.
    pub(super) fn compute(&mut self, slot: Slot) {
        for &value in self.schedule.at(slot) {
            if !self.inlined[value] {
                self.define(value, self.value(value));
            }
        }
    }

    pub(super) fn define(&mut self, value: Value, initialiser: String) {
        let precise = if self.kernel.op(value).is_some_and(|(op, _)| is_precise(op)) { "precise " } else { "" };
        let (declaration, around) = (self.declaration(value), self.origin);
        self.origin = Some(self.kernel.span_of(value)).filter(|span| span.range().is_some()).unwrap_or(around);
        self.line(format_args!("{precise}{declaration} = {initialiser};"));
        self.origin = around;
    }

    /// Gives a value a variable, and returns its type and name.
    pub(super) fn declaration(&mut self, value: Value) -> String {
        let name = self.names.local(self.kernel.name_of(value).unwrap_or("t"));
        let declaration = [type_name(self.kernel.ty(value).scalar), &name].join(" ");
        self.variables[value] = Some(name);
        declaration
    }

    pub(super) fn value(&self, value: Value) -> String {
        self.text_of(value).0
    }

    /// A value that an operator can be applied to.
    pub(super) fn atom(&self, value: Value) -> String {
        bracketed(self.text_of(value), Binding::Atom)
    }

    fn text_of(&self, value: Value) -> Text {
        match (&self.variables[value], &self.kernel[value]) {
            (None, Node::Op(op, operands)) => self.operation(*op, self.kernel.ty(value).scalar, operands),
            (None, Node::Const(constant)) => (literal(*constant), Binding::Atom),
            (name, _) => (name.clone().unwrap_or_default(), Binding::Atom),
        }
    }

    /// DXC leaves the width of a bare integer open, and may then compute with it in 64 bits.
    fn typed(&self, value: Value) -> String {
        match self.kernel.constant(value) {
            Some(constant) if constant.ty() == Scalar::I32 => format!("int({})", literal(constant)),
            _ => self.atom(value),
        }
    }

    pub(super) fn helper(&self, name: &'static str) -> String {
        self.helpers.borrow_mut().insert(name);
        format!("{}{name}", super::helpers::PREFIX)
    }

    fn operation(&self, op: Op, ty: Scalar, operands: &[Value]) -> Text {
        use Binding::*;
        use Op::*;
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let from = self.kernel.ty(a).scalar;
        let infix = |symbol: &str, left: Binding, right: Binding, result: Binding| {
            ([&bracketed(self.text_of(a), left), symbol, &bracketed(self.text_of(b), right)].join(" "), result)
        };
        let compare = |symbol| infix(symbol, Sum, Sum, Loose);
        let logic = |bitwise, boolean| infix(if ty == Scalar::Bool { boolean } else { bitwise }, Atom, Atom, Loose);
        let call = |function: &str| {
            let arguments: Vec<String> = operands.iter().map(|&operand| self.value(operand)).collect();
            ([function, "(", &arguments.join(", "), ")"].concat(), Atom)
        };
        match op {
            StrictDiv if ty == Scalar::F32 => call(&self.helper("divide")),
            Sub if ty.is_int() && self.kernel.constant(a).is_some_and(|zero| zero.bits() == 0) && ty.is_signed() => {
                (format!("-{}", self.atom(b)), Sum)
            }
            // Halide writes `x - 1` as `x + -1`.
            Add if ty == Scalar::I32
                && self.kernel.constant(b).is_some_and(|it| (-i128::from(i32::MAX)..0).contains(&it.as_int())) =>
            {
                (format!("{} - {}", bracketed(self.text_of(a), Sum), &self.atom(b)[1..]), Sum)
            }
            Add | StrictAdd => infix("+", Sum, Product, Sum),
            Sub | StrictSub => infix("-", Sum, Product, Sum),
            Mul | StrictMul => infix("*", Product, Atom, Product),
            Div | StrictDiv | NativeDiv | Quot => infix("/", Product, Atom, Product),
            Rem => infix("%", Product, Atom, Product),
            Eq => compare("=="),
            Ne => compare("!="),
            Lt => compare("<"),
            Le => compare("<="),
            And => logic("&", "&&"),
            Or => logic("|", "||"),
            Xor => logic("^", "!="),
            Not => (format!("{}{}", if ty == Scalar::Bool { '!' } else { '~' }, self.atom(a)), Atom),
            Shl | Shr => {
                let amount = match self.kernel.constant(b) {
                    Some(amount) => (amount.bits() % u64::from(ty.bits())).to_string(),
                    None if ty.bits() == 32 => self.atom(b),
                    None => format!("({} & {})", self.atom(b), literal(Const::int(ty, (ty.bits() - 1).into()))),
                };
                (format!("{} {} {amount}", self.typed(a), if op == Shl { "<<" } else { ">>" }), Loose)
            }
            Select => {
                let then =
                    if self.kernel.constant(b).is_some() { self.typed(operands[1]) } else { self.atom(operands[1]) };
                (format!("{} ? {then} : {}", self.atom(a), self.atom(b)), Loose)
            }
            Cast if from.is_float() && ty.is_int() && ty.bits() < 32 => {
                (format!("{}({})", type_name(ty), call("int").0), Atom)
            }
            Reinterpret if from != ty && (from.is_float() || ty.is_float()) => match ty {
                Scalar::F64 => call(&self.helper("bits_to_double")),
                _ if from == Scalar::F64 => {
                    (format!("{}({})", type_name(ty), call(&self.helper("double_to_bits")).0), Atom)
                }
                _ if ty.bits() == 16 => call(&format!("as{}", type_name(ty).trim_end_matches("_t"))),
                _ => call(&format!("as{}", type_name(ty))),
            },
            Cast | Reinterpret => call(type_name(ty)),
            Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Pow | LowWord | HighWord => {
                call(&self.helper(op.name()))
            }
            Abs if ty.is_int() => (format!("uint({})", call("abs").0), Atom),
            FastInverse => call("rcp"),
            FastInverseSqrt => call("rsqrt"),
            Fma => call("fma"),
            Popcount => call("countbits"),
            FirstBitHigh => call("firstbithigh"),
            FirstBitLow => call("firstbitlow"),
            UnpackHalf => call("f16tof32"),
            PackHalf => call("f32tof16"),
            DoubleFromWords => call("asdouble"),
            _ => call(op.name()),
        }
    }
}
