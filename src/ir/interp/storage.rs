//! The bytes behind a memory, and the conversions of a typed view.

use std::ops::Range;

use crate::{Const, Memory, Op, Scalar, Space, eval};

/// The type that an access of type `accessed` has in memory.
pub fn stored_type(memory: &Memory, accessed: Scalar) -> Scalar {
    if !memory.mixed && memory.host.bits() < accessed.bits() { memory.host } else { accessed }
}

/// The bytes of the element at `coordinates`, unless it is out of bounds.
pub fn locate(memory: &Memory, length: usize, shape: &[u32], coordinates: &[i32], ty: Scalar) -> Option<Range<usize>> {
    let mut index = usize::try_from(coordinates[0]).ok()?;
    if let Space::Texture(_) = memory.space {
        index = coordinates.iter().enumerate().try_rfold(0, |index, (dimension, &at)| {
            let extent = shape.get(dimension).map_or(1, |&extent| extent as usize);
            usize::try_from(at).ok().filter(|&at| at < extent).map(|at| index * extent + at)
        })?;
    }
    let size = ty.bytes() as usize;
    Some(index * size..(index + 1) * size).filter(|bytes| bytes.end <= length)
}

pub fn read(bytes: &[u8], stored: Scalar, accessed: Scalar) -> Const {
    let element = Const::from_bytes(stored, bytes);
    match stored {
        _ if stored == accessed => element,
        Scalar::F16 => eval::apply(Op::UnpackHalf, accessed, &[element]),
        _ => Const::int(accessed, element.as_int()),
    }
}

/// The bits that a store leaves. A view clamps integers and truncates floats, so a pass must have narrowed them.
pub fn encode(value: Const, stored: Scalar) -> u64 {
    match stored {
        _ if stored == value.ty() => value,
        Scalar::F16 => eval::apply(Op::PackHalf, Scalar::U32, &[value]),
        Scalar::Bool => eval::apply(Op::SaturatingCast, Scalar::U8, &[value]),
        _ => eval::apply(Op::SaturatingCast, stored, &[value]),
    }
    .bits()
}
