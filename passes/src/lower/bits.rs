//! Small formulas on the bits of values, which several lowerings share.

use sylvite_ir::{Builder, Expr, Place, Scalar};

/// The bits of any scalar as the unsigned integer of its size.
pub fn to_bits(value: Expr) -> Expr {
    let ty = value.scalar();
    if ty.is_float() { value.reinterpret(ty.unsigned()) } else { value.cast(ty.unsigned()) }
}

/// The value of type `ty` that has the low bits of an integer.
pub fn from_bits(bits: Expr, ty: Scalar) -> Expr {
    if ty.is_float() { bits.cast(ty.unsigned()).reinterpret(ty) } else { bits.cast(ty) }
}

/// The bits of `parts`, lowest first, side by side in a value of type `ty`.
pub fn join<'b>(parts: &[Expr<'b>], ty: Scalar) -> Expr<'b> {
    let part_bits = 8 * parts[0].scalar().bytes();
    let mut whole = to_bits(parts[0]).cast(ty.unsigned());
    for (&part, position) in parts[1..].iter().zip(1u32..) {
        whole = whole | (to_bits(part).cast(ty.unsigned()) << (position * part_bits));
    }
    from_bits(whole, ty)
}

/// The bits of a value cut into values of type `ty`, lowest first.
pub fn split(whole: Expr, ty: Scalar) -> impl Iterator<Item = Expr> {
    let (count, part_bits) = (whole.scalar().bytes() / ty.bytes(), 8 * ty.bytes());
    (0..count).map(move |position| from_bits(to_bits(whole) >> (position * part_bits), ty))
}

/// The low and the high word of a 64-bit value.
pub fn words(whole: Expr<'_>) -> [Expr<'_>; 2] {
    [0, 32].map(|shift| (to_bits(whole) >> shift).cast(Scalar::U32))
}

/// A place in the same array, and under the same predicate, at another index.
pub fn with_index(place: &Place, index: Expr) -> Place {
    let mut moved = place.clone();
    moved.coordinates[0] = index.value();
    moved
}

/// The places of the `count` smaller elements that one element has become.
pub fn subdivide(b: &Builder, place: &Place, count: u32) -> impl Iterator<Item = Place> {
    let first = b.expr(place.index()) * count;
    (0..count).map(move |position| with_index(place, first + position))
}

/// All ones if a signed integer is negative, otherwise zero.
pub fn sign_mask(value: Expr) -> Expr {
    if value.scalar().is_signed() { value >> (value.scalar().bits() - 1) } else { value.like(0) }
}

/// `-value` where `mask` is all ones, and `value` where it is zero.
pub fn negate_if<'b>(value: Expr<'b>, mask: Expr<'b>) -> Expr<'b> {
    let mask = mask.cast(value.scalar());
    (value ^ mask) - mask
}

/// The high half of the product of two unsigned integers, from the products of their halves.
pub fn multiply_high<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let half = a.scalar().bits() / 2;
    let low = |value: Expr<'b>| value & (a.scalar().mask() >> half);
    let first = (a >> half) * low(b) + ((low(a) * low(b)) >> half);
    let second = low(a) * (b >> half) + low(first);
    (a >> half) * (b >> half) + (first >> half) + (second >> half)
}

/// The number of zeros above the highest set bit of an integer, as a `u32`.
pub fn leading_zeros(value: Expr) -> Expr {
    let width = value.scalar().bits();
    if width == 64 {
        let (low, high) = (value.cast(Scalar::U32), (value >> 32).cast(Scalar::U32));
        return high.eq(0).select(leading_zeros(low) + 32, leading_zeros(high));
    }
    // No bit is position -1, so zero needs no special case.
    let position = to_bits(value).cast(Scalar::U32).unary(sylvite_ir::Op::FirstBitHigh);
    position.like(width - 1) - position
}
