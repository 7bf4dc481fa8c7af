//! Every operation, at every type, on every combination of boundary values.

use sylvite_ir::interp::Dispatch;
use sylvite_ir::{Builder, Const, Expr, Memory, Op, Place, Scalar, Size, Space};
use sylvite_passes::Registry;

use super::assert_all_pass;
use crate::tools::fuzz::generate::signatures;
use crate::tools::fuzz::{Case, Tester};

/// An operation, its result type and its operand types.
pub type Signature = (Op, Scalar, &'static [Scalar]);

pub fn all_signatures() -> impl Iterator<Item = Signature> {
    let mut all = Vec::new();
    for &result in Scalar::ALL {
        for overloads in signatures::giving(result) {
            for operands in &overloads.operands {
                all.push((overloads.op, result, &operands[..]));
            }
        }
    }
    all.into_iter()
}

/// The most telling first, since operations with many operands take only a few.
fn boundaries(ty: Scalar) -> Vec<Const> {
    if ty == Scalar::Bool {
        return vec![false.into(), true.into()];
    }
    if ty.is_int() {
        let (low, high, bits) = (ty.lowest(), ty.highest(), i128::from(ty.bits()));
        let numbers = [high, high / 2 + 1, 1, low, -3, 0, -1, 7, bits, bits - 1, low + 1, 0x1234_5678_9abc_def1];
        return numbers.map(|number| Const::int(ty, number)).into();
    }
    let numbers = [0.5, -2.5, f64::NAN, f64::INFINITY, 1.0, -0.0, 0.0, 1.0 / 3.0, 255.5, 2f64.powi(31), -1e19];
    let largest = Const::from_bits(ty, Const::float(ty, f64::INFINITY).bits() - 1);
    numbers.map(|number| Const::float(ty, number)).into_iter().chain([Const::from_bits(ty, 1), largest]).collect()
}

/// Every list of boundary values of these types, with fewer values for each where there are many operands.
fn combinations(types: &[Scalar]) -> Vec<Vec<Const>> {
    let values_per_operand = [usize::MAX, usize::MAX, 5, 3][types.len() - 1];
    let mut rows = vec![vec![]];
    for &ty in types {
        let mut longer_rows = Vec::new();
        for value in boundaries(ty).into_iter().take(values_per_operand) {
            for row in &rows {
                longer_rows.push([&row[..], &[value]].concat());
            }
        }
        rows = longer_rows;
    }
    rows
}

/// A loop for each signature, over a table of operands. Values travel as pairs of words, which every target can pass.
pub fn case_of(signatures: &[Signature], shader_model: u8) -> Case {
    let b = Builder::new("operations");
    let [table, out] =
        ["table", "out"].map(|name| b.add_memory(Memory::new(name, Space::Buffer, Scalar::U32, Size::Unknown)));
    let (mut words, mut results) = (Vec::<u32>::new(), 0);
    for &(op, ty, operands) in signatures {
        let rows = combinations(operands);
        let row = b.var(Scalar::I32);
        let first = row * (2 * operands.len() as i32) + words.len() as i32;
        let body = b.region(|| {
            let word = |at: i32| b.load(Place::new(table, first + at), Scalar::U32);
            let operands: Vec<Expr> =
                operands.iter().zip(0..).map(|(&ty, at)| from_words(ty, |half| word(2 * at + half))).collect();
            let result = b.typed_op(op, ty, &operands);
            let bits = if ty.is_float() { result.reinterpret(ty.unsigned()) } else { result };
            b.store(Place::new(out, row * 2 + results), bits.cast(Scalar::U32));
            if ty.bits() == 64 {
                b.store(Place::new(out, row * 2 + (results + 1)), (bits >> 32).cast(Scalar::U32));
            }
            vec![]
        });
        b.repeat(row, row.like(0), row.like(rows.len() as i32), &[], body);
        words.extend(rows.iter().flatten().flat_map(|value| [value.bits() as u32, (value.bits() >> 32) as u32]));
        results += 2 * rows.len() as i32;
    }
    let kernel = b.finish().unwrap();
    let inputs = Dispatch::of(&kernel).with_buffer("table", &words).with_buffer("out", &vec![0u32; results as usize]);
    let mut case = Case::new(kernel, inputs);
    (case.setup.level, case.setup.shader_model) = (0, shader_model);
    case
}

fn from_words<'b>(ty: Scalar, word: impl Fn(i32) -> Expr<'b>) -> Expr<'b> {
    let bits = if ty.bits() == 64 { word(0).binary(Op::ConcatBits, word(1)) } else { word(0) };
    if ty.is_float() { bits.cast(ty.unsigned()).reinterpret(ty) } else { bits.cast(ty) }
}

/// These two have a thousand signatures between them, most of which differ only in the type of a selector.
pub fn is_typical(&(op, _, operands): &Signature) -> bool {
    match op {
        Op::ExtractBits => operands[1] == Scalar::U32 || operands[0] == operands[1],
        Op::Mux => operands.len() == 3 && (operands[0] == Scalar::I32 || operands[1] == Scalar::I32),
        _ => true,
    }
}

fn check(shader_model: u8, wanted: impl Fn(&Signature) -> bool) {
    let cases: Vec<Case> = all_signatures().filter(wanted).map(|one| case_of(&[one], shader_model)).collect();
    assert!(assert_all_pass(&Tester::new(&Registry::default()), &cases) > 500);
}

#[test]
fn lowering_keeps_every_operation() {
    check(51, is_typical);
}

#[test]
#[ignore = "takes a minute without optimisation"]
fn lowering_keeps_every_signature_on_every_shader_model() {
    check(51, |signature| !is_typical(signature));
    check(60, is_typical);
    check(62, is_typical);
}
