//! Whether a candidate has computed what the unoptimised kernel did.

use std::collections::BTreeMap;

use sylvite_ir::interp::Buffer;
use sylvite_ir::{Kernel, Scalar};

/// A driver fuses and reorders float operations differently in each candidate, and atomic sums have no fixed order. So
/// floats may differ by this share of the largest in their buffer.
const TOLERANCE: f64 = 1e-4;
const HALF_TOLERANCE: f64 = 1e-2;

/// Describes the first element that differs, if one does.
pub fn first_difference(
    kernel: &Kernel,
    expected: &BTreeMap<String, Buffer>,
    actual: &BTreeMap<String, Buffer>,
) -> Option<String> {
    let mut arguments = kernel.memories().filter(|(_, memory)| memory.space.is_argument());
    arguments.find_map(|(_, memory)| {
        let position = differing_position(&expected[&memory.name], &actual[&memory.name], memory.host)?;
        Some(format!("`{}[{position}]` is not what it is at -O0", memory.name))
    })
}

fn differing_position(expected: &Buffer, actual: &Buffer, ty: Scalar) -> Option<usize> {
    if expected.bytes == actual.bytes {
        return None;
    }
    let mut pairs = expected.elements(ty).zip(actual.elements(ty));
    if !ty.is_float() {
        return pairs.position(|(wanted, got)| wanted != got);
    }
    let magnitudes = expected.elements(ty).map(|element| element.as_float().abs());
    let largest = magnitudes.filter(|magnitude| magnitude.is_finite()).fold(0.0, f64::max);
    let allowed = largest * if ty.bits() == 16 { HALF_TOLERANCE } else { TOLERANCE };
    pairs.position(|(wanted, got)| {
        let (wanted, got) = (wanted.as_float(), got.as_float());
        !(wanted == got || (wanted - got).abs() <= allowed || (wanted.is_nan() && got.is_nan()))
    })
}

#[cfg(test)]
mod tests {
    use sylvite_ir::Const;

    use super::*;

    #[test]
    fn floats_may_round_differently_and_integers_may_not_differ() {
        let floats = |numbers: [f64; 3]| Buffer::of(numbers.map(|number| Const::float(Scalar::F32, number)));
        let expected = floats([100.0, 0.0, f64::NAN]);
        assert_eq!(differing_position(&expected, &floats([100.001, 0.001, -f64::NAN]), Scalar::F32), None);
        assert_eq!(differing_position(&expected, &floats([100.0, 0.1, f64::NAN]), Scalar::F32), Some(1));
        assert_eq!(differing_position(&expected, &floats([100.0, 0.0, 1.0]), Scalar::F32), Some(2));
        assert_eq!(differing_position(&expected, &floats([100.001, 0.0, f64::NAN]), Scalar::U32), Some(0));
    }
}
