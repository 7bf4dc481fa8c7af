//! The points of a grid of blocks or of threads, in the order in which they run: x fastest.

use super::Dispatch;

/// The coordinates of every point.
pub fn points([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    let depth = if width == 0 || height == 0 { 0 } else { depth };
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

/// The coordinates of the point at a position.
pub fn point([width, height, _]: [u32; 3], position: u32) -> [u32; 3] {
    [position % width, position / width % height, position / width / height]
}

/// The position of a point. It wraps round in a grid of more than 2³² points.
pub fn position([width, height, _]: [u32; 3], [x, y, z]: [u32; 3]) -> u32 {
    let row = z.wrapping_mul(height).wrapping_add(y);
    row.wrapping_mul(width).wrapping_add(x)
}

pub fn blocks_to_run(dispatch: &Dispatch) -> Box<dyn Iterator<Item = [u32; 3]> + '_> {
    if dispatch.only_blocks.is_empty() {
        return Box::new(points(dispatch.blocks));
    }
    let is_launched = |block: &[u32; 3]| (0..3).all(|axis| block[axis] < dispatch.blocks[axis]);
    Box::new(dispatch.only_blocks.iter().copied().filter(is_launched))
}
