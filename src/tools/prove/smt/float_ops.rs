//! The meaning of each operation on floats, whose terms are their bits.

use sylvite_ir::Scalar::{BF16, F16, F32, F64, I32, U32};
use sylvite_ir::{Const, Op, Scalar};

use super::encoder::Encoder;
use super::term::Term;

/// The widths of the exponent and the significand.
fn format_of(ty: Scalar) -> &'static str {
    match ty {
        F16 => "5 11",
        BF16 => "8 8",
        F32 => "8 24",
        _ => "11 53",
    }
}

fn sort_of(ty: Scalar) -> String {
    format!("(_ FloatingPoint {})", format_of(ty))
}

fn rounded(number: &str, to: Scalar) -> String {
    format!("((_ to_fp {}) RNE {number})", format_of(to))
}

impl Encoder {
    /// An operation on operands of the float type `from`. `None` if it has no encoding.
    pub fn float_operation(&self, op: Op, ty: Scalar, from: Scalar, terms: [Term; 3]) -> Option<Term> {
        use Op::*;
        let [a, b, c] = terms.map(|term| self.number(term));
        let widened = |term: Term| self.number(self.cast(term, term.kind.scalar().unwrap_or(ty), ty));
        let arithmetic = |name: &str| format!("(fp.{name} RNE {} {})", widened(terms[0]), widened(terms[1]));
        let whole = |mode: &str, number: &str| format!("(fp.roundToIntegral {mode} {number})");
        let unary = |op, operand| self.float_operation(op, ty, from, [operand; 3]);
        let binary = |op, left, right| self.float_operation(op, ty, from, [left, right, right]);
        let test = |condition: String| Some(self.truth(&condition));
        let number = match op {
            Eq | StrictEq => return test(format!("(fp.eq {a} {b})")),
            Ne => return test(format!("(not (fp.eq {a} {b}))")),
            Lt | StrictLt => return test(format!("(fp.lt {a} {b})")),
            Le | StrictLe => return test(format!("(fp.leq {a} {b})")),
            IsNan => return test(format!("(fp.isNaN {a})")),
            IsInf => return test(format!("(fp.isInfinite {a})")),
            IsFinite => return test(format!("(not (or (fp.isNaN {a}) (fp.isInfinite {a})))")),
            Min | StrictMin => return Some(self.choose(&format!("(fp.lt {a} {b})"), terms[0], terms[1])),
            Max | StrictMax => return Some(self.choose(&format!("(fp.gt {a} {b})"), terms[0], terms[1])),
            Abs => return Some(self.with_number(And, terms[0], (ty.mask() >> 1).into())),
            Add | StrictAdd | WideningAdd | WidenRightAdd => arithmetic("add"),
            Sub | StrictSub | WideningSub | WidenRightSub => arithmetic("sub"),
            Mul | StrictMul | WideningMul | WidenRightMul => arithmetic("mul"),
            Div | StrictDiv | NativeDiv => arithmetic("div"),
            Mod => {
                let [dividend, divisor, _] = terms;
                let quotient = unary(Floor, binary(Div, dividend, divisor)?)?;
                return binary(Sub, dividend, binary(Mul, divisor, quotient)?);
            }
            Absd => return unary(Abs, binary(Sub, terms[0], terms[1])?),
            Fma => format!("(fp.fma RNE {a} {b} {c})"),
            Floor => whole("RTN", &a),
            Ceil => whole("RTP", &a),
            Round => whole("RNE", &a),
            Trunc => whole("RTZ", &a),
            FastInverse if ty == F64 => format!("(fp.div RNE {} {a})", self.number(self.constant(Const::int(ty, 1)))),
            _ if !op.is_approximate() => return None,
            // Library functions on 16-bit floats are float32's, rounded again.
            _ if from.bits() == 16 => {
                let single = self.float_operation(op, F32, F32, terms.map(|term| self.cast(term, from, F32)))?;
                return Some(self.cast(single, F32, ty));
            }
            _ => self.library(op, ty, [a, b]),
        };
        Some(self.bits_of(&number, ty))
    }

    pub fn cast(&self, value: Term, from: Scalar, to: Scalar) -> Term {
        match (from, to) {
            _ if from == to || !(from.is_float() || to.is_float()) => self.convert(value, to),
            (F16, F32) => self.unpack_half(value),
            (BF16, F32) => self.convert(self.with_number(Op::Shl, self.convert(value, U32), 16), F32),
            _ if !to.is_float() => {
                self.convert(self.to_integer(value, from, if to.bits() < 32 { I32 } else { to }, 0), to)
            }
            _ if from.is_float() => self.bits_of(&rounded(&self.number(value), to), to),
            _ => {
                // An integer gets to a 16-bit float by way of float32.
                let first = if to == F64 { F64 } else { F32 };
                let sign = if from.is_signed() { "" } else { "_unsigned" };
                let number = format!("((_ to_fp{sign} {}) RNE {value})", format_of(first));
                self.bits_of(&if first == to { number } else { rounded(&number, to) }, to)
            }
        }
    }

    /// Truncates and saturates.
    pub fn to_integer(&self, value: Term, from: Scalar, to: Scalar, if_nan: i128) -> Term {
        let (number, sign) = (self.number(value), if to.is_signed() { 's' } else { 'u' });
        // These are powers of two or zero, so a float has them exactly or rounds them to infinity.
        let [floor, ceiling] =
            [to.lowest(), to.highest() + 1].map(|end| self.number(self.constant(Const::int(from, end))));
        let exact = self.define(to, &format!("((_ fp.to_{sign}bv {}) RTZ {number})", to.bits()));
        let below_top = self.choose(&format!("(fp.geq {number} {ceiling})"), self.literal(to.highest(), to), exact);
        let in_range = self.choose(&format!("(fp.leq {number} {floor})"), self.literal(to.lowest(), to), below_top);
        self.choose(&format!("(fp.isNaN {number})"), self.literal(if_nan, to), in_range)
    }

    pub fn unpack_half(&self, bits: Term) -> Term {
        let half = self.convert(bits, F16);
        let number = self.number(half);
        let nan =
            format!("(concat ((_ extract 15 15) {half}) (concat #xff (concat ((_ extract 9 0) {half}) (_ bv0 13))))");
        let single = rounded(&number, F32);
        let bits = self.choose(&format!("(fp.isNaN {number})"), self.define(F32, &nan), self.bits_of(&single, F32));
        self.known_as(bits, &single, F32)
    }

    pub fn pack_half(&self, single: Term) -> Term {
        let (number, top) = (self.number(single), format!("((_ extract 22 13) {single})"));
        let payload = format!("(ite (= {top} (_ bv0 10)) (_ bv1 10) {top})");
        let nan = self.define(F16, &format!("(concat ((_ extract 31 31) {single}) (concat #b11111 {payload}))"));
        let truncated = self.bits_of(&format!("((_ to_fp {}) RTZ {number})", format_of(F16)), F16);
        self.convert(self.choose(&format!("(fp.isNaN {number})"), nan, truncated), U32)
    }

    /// The float that a term has the bits of.
    fn number(&self, bits: Term) -> String {
        self.uses_floats.set(true);
        let ty = bits.kind.scalar().unwrap_or(F64);
        let read = || self.script.define(&sort_of(ty), bits.kind, &format!("((_ to_fp {}) {bits})", format_of(ty)));
        self.script.once(&format!("{bits} as {ty}"), bits.kind, read).to_string()
    }

    /// Says which float a term has the bits of, so that a chain of operations need not pass through bits.
    fn known_as(&self, bits: Term, number: &str, ty: Scalar) -> Term {
        self.script.once(&format!("{bits} as {ty}"), bits.kind, || self.script.define(&sort_of(ty), bits.kind, number));
        bits
    }

    /// SMT-LIB has no function for this, since it has only one NaN. The interpreter computes the positive quiet one.
    fn bits_of(&self, number: &str, ty: Scalar) -> Term {
        let bits = self.script.once(&format!("bits of {number}"), ty.into(), || {
            let bits = self.theory.unknown(&self.script, ty.into());
            self.script.command(format_args!("assert (= {} {number})", self.number(bits)));
            bits
        });
        let nan = self.constant(Const::float(ty, f64::NAN));
        self.known_as(self.choose(&format!("(fp.isNaN {number})"), nan, bits), number, ty)
    }

    /// All that is known of a library function is that it is a function.
    fn library(&self, op: Op, ty: Scalar, [a, b]: [String; 2]) -> String {
        let (name, sort) = (format!("{op}_{ty}"), sort_of(ty));
        if !self.functions.borrow().contains(&name) {
            self.script.command(format_args!("declare-fun {name} ({sort} {sort}) {sort}"));
            self.functions.borrow_mut().push(name.clone());
        }
        format!("({name} {a} {b})")
    }
}
