//! The loads and stores of textures, which Halide writes as calls.

use sylvite_ir::{Error, Expr, Place, Result, Scalar, Space};

use super::Translator;
use crate::halide::syntax::ExprId;

impl<'a> Translator<'a> {
    /// `image_load(name, descriptor, x, x_extent, y, y_extent, ...)`
    pub(super) fn image_load(&mut self, ids: &[ExprId], element: Scalar) -> Result<Expr<'a>> {
        let [texture, _descriptor, coordinates_and_extents @ ..] = ids else { return Err(malformed_access()) };
        let coordinates: Vec<ExprId> = coordinates_and_extents.iter().copied().step_by(2).collect();
        let place = self.texel(*texture, &coordinates, element)?;
        Ok(self.builder.load(place, element))
    }

    /// `image_store(name, descriptor, x, y, ..., value)`
    pub(super) fn image_store(&mut self, ids: &[ExprId]) -> Result<()> {
        let [texture, _descriptor, coordinates @ .., value] = ids else { return Err(malformed_access()) };
        let value = self.expr(*value, None)?;
        let place = self.texel(*texture, coordinates, value.scalar())?;
        self.write(place, value)
    }

    fn texel(&mut self, texture: ExprId, coordinate_ids: &[ExprId], element: Scalar) -> Result<Place> {
        let (Some(name), dimensions @ 1..=3) = (self.tree.name(texture), coordinate_ids.len()) else {
            return Err(malformed_access());
        };
        let array = self.array(name)?;
        if self.untyped_arguments.contains(&array.memory) {
            self.builder.edit_memory(array.memory, |memory| memory.space = Space::Texture(dimensions as u8));
        }
        self.prepare_access(name, array, element)?;
        let mut coordinates = Vec::new();
        for &id in coordinate_ids {
            coordinates.push(self.index(id)?);
        }
        Ok(self.predicated(Place::at(array.memory, coordinates), None))
    }
}

fn malformed_access() -> Error {
    Error::new("a texture access takes a name, a buffer and one to three coordinates")
        .with_help("store a Func of more dimensions in an ordinary buffer, not in MemoryType::GPUTexture")
}
