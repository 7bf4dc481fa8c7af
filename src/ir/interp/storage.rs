//! The bytes behind a memory, and the conversions of a typed view.

use std::ops::Range;

use crate::{Const, Memory, Op, Scalar, Space, eval};

/// The type that an access of type `accessed` has in memory.
pub fn stored_type(memory: &Memory, accessed: Scalar) -> Scalar {
    let is_typed_view = memory.counts_elements() && memory.host.bits() < accessed.bits();
    if is_typed_view { memory.host } else { accessed }
}

/// The bytes of the element at `coordinates`, unless it is out of bounds. The memory has `length` bytes.
pub fn locate(memory: &Memory, length: usize, shape: &[u32], coordinates: &[i32], ty: Scalar) -> Option<Range<usize>> {
    let size = ty.bytes() as usize;
    let index = match memory.space {
        Space::Texture(_) => texel_index(shape, coordinates)?,
        _ => usize::try_from(coordinates[0]).ok()?,
    };
    if memory.words.is_some() {
        // The last word may be short. Its padding reads as zero.
        return (index.is_multiple_of(size) && index < length).then(|| index..length.min(index + size));
    }
    let end = (index + 1) * size;
    (end <= length).then_some(end - size..end)
}

fn texel_index(shape: &[u32], coordinates: &[i32]) -> Option<usize> {
    let mut index = 0;
    for (dimension, &coordinate) in coordinates.iter().enumerate().rev() {
        let extent = shape.get(dimension).map_or(1, |&extent| extent as usize);
        let coordinate = usize::try_from(coordinate).ok().filter(|&coordinate| coordinate < extent)?;
        index = index * extent + coordinate;
    }
    Some(index)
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
