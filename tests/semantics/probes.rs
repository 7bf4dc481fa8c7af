//! What to try. The signatures come from the IR's own typing rules, so a new operation or type is tried at once.

use std::collections::BTreeSet;
use std::fmt;

use sylvite::ir::{Const, Op, Scalar, Type};

use crate::halide;

/// The lanes that a shuffle picks, here and in `oracle.cpp`.
pub const SHUFFLED_LANES: [u16; 3] = [3, 0, 0];

/// Where there are more combinations of boundary values than this, a seeded sample of them is tried.
const MAX_ROWS: usize = 3000;

/// An operation at one signature, with the operands at which Halide defines it.
pub struct Probe {
    pub op: Op,
    pub result: Type,
    pub operands: Vec<Type>,
    /// In each, the lanes of all the operands.
    pub rows: Vec<Vec<Const>>,
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let operands: Vec<String> = self.operands.iter().map(Type::to_string).collect();
        write!(f, "{}<{}>({})", self.op, self.result, operands.join(", "))
    }
}

pub fn all() -> Vec<Probe> {
    let mut probes = Vec::new();
    for &op in Op::ALL.iter().filter(|op| !halide::NOT_HALIDES.contains(op)) {
        let signatures = if op.is_lanewise() { scalar_signatures(op) } else { vector_signatures(op) };
        for (result, operands) in signatures {
            let scalars: Vec<Scalar> = operands.iter().map(|ty| ty.scalar).collect();
            if !halide::has(op, result.scalar, &scalars) {
                continue;
            }
            let mut rows = combinations(&operands);
            rows.retain(|row| halide::defines(op, result.scalar, row));
            let probe = Probe { op, result, operands, rows };
            assert!(!probe.rows.is_empty(), "{probe} has nothing to compare");
            probes.push(probe);
        }
    }
    probes
}

/// Every well-typed signature with two operand types at most, which change after the first or before the last.
fn scalar_signatures(op: Op) -> Vec<(Type, Vec<Type>)> {
    let arities = op.arity().map_or(vec![2, 4, 8], |arity| vec![arity]);
    let mut operand_lists = BTreeSet::new();
    for &early in Scalar::ALL {
        for &late in Scalar::ALL {
            for &arity in &arities {
                operand_lists.insert([vec![early], vec![late; arity - 1]].concat());
                operand_lists.insert([vec![early; arity - 1], vec![late]].concat());
            }
        }
    }
    let mut signatures = Vec::new();
    for scalars in operand_lists {
        let operands: Vec<Type> = scalars.into_iter().map(Type::from).collect();
        for &result in Scalar::ALL {
            if op.result_type(&operands, Some(result.into())).is_ok() {
                signatures.push((result.into(), operands.clone()));
            }
        }
    }
    signatures
}

/// One shape of a vector operation, at every type.
fn vector_signatures(op: Op) -> Vec<(Type, Vec<Type>)> {
    let (result_lanes, operand_lanes): (u16, &[u16]) = match op {
        Op::Ramp => (3, &[1, 1]),
        Op::Broadcast => (4, &[2]),
        Op::Concat => (4, &[2, 2]),
        Op::Shuffle => (SHUFFLED_LANES.len() as u16, &[4]),
        // Halide 21 gets some reductions of pairs wrong on x86: the lesser of the bytes 255 and 3 comes out as 255.
        _ => (2, &[6]),
    };
    let mut signatures = Vec::new();
    for &scalar in Scalar::ALL {
        let result = scalar.lanes(result_lanes);
        let operands: Vec<Type> = operand_lanes.iter().map(|&lanes| scalar.lanes(lanes)).collect();
        if op == Op::Shuffle || op.result_type(&operands, Some(result)).is_ok() {
            signatures.push((result, operands));
        }
    }
    signatures
}

/// Rows with a boundary value in each lane of each operand.
fn combinations(operands: &[Type]) -> Vec<Vec<Const>> {
    let mut columns: Vec<Vec<Const>> = Vec::new();
    for ty in operands {
        columns.extend(vec![boundaries(ty.scalar); ty.lanes.into()]);
    }
    let count: u128 = columns.iter().map(|values| values.len() as u128).product();
    let mut random = fastrand::Rng::with_seed(0);
    let mut rows = Vec::new();
    for position in 0..count.min(MAX_ROWS as u128) {
        // The digits of a number choose the values.
        let mut number = if count <= MAX_ROWS as u128 { position } else { random.u128(..count) };
        let mut row = Vec::new();
        for values in &columns {
            row.push(values[(number % values.len() as u128) as usize]);
            number /= values.len() as u128;
        }
        rows.push(row);
    }
    rows
}

fn boundaries(ty: Scalar) -> Vec<Const> {
    let mut values = if ty.is_float() { float_boundaries(ty) } else { integer_boundaries(ty) };
    values.sort_by_key(|value| value.bits());
    values.dedup();
    values
}

fn integer_boundaries(ty: Scalar) -> Vec<Const> {
    let (lowest, highest, bits) = (ty.lowest(), ty.highest(), i128::from(ty.bits()));
    let mut numbers = vec![lowest, lowest + 1, highest / 2, highest / 2 + 1, highest - 1, highest];
    // Small numbers, shifts by nearly the width, the ends of narrower types, and where floats begin to round.
    for size in [0, 1, 2, 3, 7, bits - 1, bits, 2 * bits - 1, 128, 255, 257, 2049, 32768, 65519, 65520, (1 << 24) + 1] {
        numbers.extend([size, -size]);
    }
    numbers.extend([1 << 31, 1 << 32, (1 << 53) + 1, (1 << 62) + (1 << 38) + 1, 0x1234_5678_9abc_def1]);
    numbers.into_iter().map(|number| Const::int(ty, number)).collect()
}

fn float_boundaries(ty: Scalar) -> Vec<Const> {
    let one = Const::float(ty, 1.0).bits();
    let infinity = Const::float(ty, f64::INFINITY).bits();
    // The least and the greatest number, and the neighbours of 1.
    let mut values = Vec::from([1, infinity - 1, one - 1, one + 1].map(|bits| Const::from_bits(ty, bits)));
    // Ties, the ends of integer types, and where narrower floats overflow.
    let signed =
        [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 1.0 / 3.0, 127.5, 128.0, 32768.0, 65520.0, 2f64.powi(31), 2f64.powi(63)];
    for size in signed.into_iter().chain([1e39, f64::INFINITY]) {
        values.extend([Const::float(ty, size), Const::float(ty, -size)]);
    }
    // Just past a tie of float16, which rounding twice would miss, and just above -1, where `atanh` is hard.
    let others = [255.5, 256.0, 2f64.powi(32), 2f64.powi(64), 1e-5, 1.0 + 2f64.powi(-11) + 2f64.powi(-40), -0.9999];
    values.extend(others.map(|number| Const::float(ty, number)));
    values.push(Const::float(ty, f64::NAN));
    values
}
