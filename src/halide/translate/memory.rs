//! Buffers, textures and allocations, and their loads and stores.

use sylvite_ir::{Error, Expr, Memory, MemoryId, Op, Place, Region, Result, Scalar, Size, Space, Type};

use super::Translator;
use super::expr::{Hint, pointer_error};
use crate::halide::survey::alias_of;
use crate::halide::syntax::{Allocate, Argument, ArgumentKind, ExprId, Store, Written, type_name};

/// What a name in a load or a store refers to.
#[derive(Clone, Copy)]
pub(super) struct Array<'a> {
    pub memory: MemoryId,
    pub view: View<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum View<'a> {
    /// The whole memory, at its own type.
    Typed,
    /// The whole memory, in which Halide may have merged Funcs of different types.
    Merged,
    /// A part of another array, which starts `offset` elements in.
    Alias { element: Scalar, offset: Expr<'a> },
}

fn is_merged(name: &str) -> bool {
    name.starts_with("allocgroup__") || name.starts_with("__shared")
}

impl<'a> Translator<'a> {
    pub(super) fn declare_buffer(&mut self, argument: &Argument<'a>) {
        let element = argument.ty.and_then(Written::scalar);
        let is_texture = argument.kind == ArgumentKind::Texture;
        let space = if is_texture { Space::Texture(1) } else { Space::Buffer };
        let memory =
            self.b.add_memory(Memory::new(argument.name, space, element.unwrap_or(Scalar::I32), Size::Unknown));
        if element.is_none() || is_texture {
            self.unsettled.insert(memory);
        }
        let view = if is_merged(argument.name) && element.is_some() { View::Merged } else { View::Typed };
        self.arrays.bind(argument.name, Array { memory, view });
    }

    pub(super) fn allocate(&mut self, allocate: &Allocate<'a>) -> Result<()> {
        let name = allocate.name;
        let element = allocate.element.scalar().ok_or_else(pointer_error)?;
        if let Some((base, offset)) = alias_of(self.tree, allocate) {
            return self.alias(name, element, base, offset);
        }
        if allocate.custom_new.is_some() {
            return Err(Error::new(format!("a kernel cannot call an allocator for `{name}`"))
                .with_help("remove `memoize` from the Funcs that are computed inside GPU loops"));
        }
        let at_block_level = self.in_threads == [false; 3] && self.axes_outside_threads().next().is_some();
        let space = match allocate.memory_type {
            "GPUShared" | "GPUSharedAsync" => Space::Shared,
            "Auto" if name.starts_with("__shared") => Space::Shared,
            "Auto" | "Heap" if at_block_level => Space::Shared,
            "Auto" | "Heap" | "Stack" | "Register" => Space::Private,
            other => {
                return Err(Error::new(format!("a kernel cannot allocate `{name}` in {other}"))
                    .with_help("store it in MemoryType::GPUShared, Register, Stack or Heap"));
            }
        };
        let size = self.size(allocate)?;
        if space == Space::Private && matches!(size, Size::Dynamic(_)) {
            return Err(Error::new(format!("private allocation `{name}` has a dynamic size"))
                .with_help("bound its extent with a constant, or store it in MemoryType::Heap or GPUShared"));
        }
        let memory = self.b.add_memory(Memory::new(name, space, element, size));
        let may_mix = space == Space::Shared && (is_merged(name) || element == Scalar::U8 || self.source.is_exact);
        self.arrays.bind(name, Array { memory, view: if may_mix { View::Merged } else { View::Typed } });
        Ok(())
    }

    fn size(&mut self, allocate: &Allocate) -> Result<Size> {
        let lanes = if let Written::Value(ty) = allocate.element { ty.lanes } else { 1 };
        let mut size = self.b.int(Scalar::I32, lanes);
        let mut fixed_part = i128::from(lanes);
        for &extent in &allocate.extents {
            let extent = self.expr_of_type(extent, Scalar::I32, "an allocation's extent")?;
            size = size * extent;
            fixed_part *= extent.as_int().unwrap_or(1);
            // Eight bytes of each must still fit in an int32.
            if !(0..1 << 28).contains(&fixed_part) {
                return Err(Error::new(format!("`{}` cannot have {fixed_part} elements", allocate.name))
                    .with_help("compute it at an inner loop, or store it in MemoryType::Heap"));
            }
        }
        // HLSL has no empty arrays.
        Ok(size.as_int().map_or(Size::Dynamic(size.value()), |count| Size::Fixed(count.max(1) as u32)))
    }

    fn alias(&mut self, name: &'a str, element: Scalar, base: &str, offset: ExprId) -> Result<()> {
        let Array { memory, view } = self.array(base)?;
        let mut offset = self.expr_of_type(offset, Scalar::I32, "an offset")?;
        if let View::Alias { element: outer, offset: start } = view {
            if outer.bytes() % element.bytes() != 0 {
                return Err(Error::new(format!(
                    "`{name}` has wider elements than `{base}`, the alias that it is part of"
                ))
                .with_help("give its offset from the allocation itself"));
            }
            offset = offset + start * self.b.int(Scalar::I32, outer.bytes() / element.bytes());
        }
        self.arrays.bind(name, Array { memory, view: View::Alias { element, offset } });
        Ok(())
    }

    fn array(&self, name: &str) -> Result<Array<'a>> {
        self.arrays
            .get(name)
            .ok_or_else(|| Error::new(format!("`{name}` is neither an allocation nor a buffer argument")))
    }

    /// The type of every access to an array, if there is one and it is known.
    pub(super) fn fixed_element(&self, array: Array) -> Option<Scalar> {
        match array.view {
            View::Typed if !self.unsettled.contains(&array.memory) => Some(self.b.kernel()[array.memory].element),
            View::Alias { element, .. } => Some(element),
            _ => None,
        }
    }

    /// Makes an array ready for an access of type `element`, or says why it cannot have one.
    fn admit(&mut self, name: &str, array: Array, element: Scalar) -> Result<()> {
        if let Some(held) = self.fixed_element(array).filter(|&held| held != element) {
            let (held, element) = (type_name(held), type_name(element));
            return Err(Error::new(format!("type error: `{name}` holds {held}, not {element}")));
        }
        if self.unsettled.remove(&array.memory) {
            self.b.edit_memory(array.memory, |memory| (memory.element, memory.host) = (element, element));
        }
        let memory = self.b.kernel()[array.memory].clone();
        if !memory.mixed && memory.element != element {
            let bytes = memory.element.bytes();
            let size = match memory.size {
                Size::Fixed(count) => Size::Fixed(count * bytes),
                Size::Dynamic(count) => Size::Dynamic((self.b.expr(count) * self.b.int(Scalar::I32, bytes)).value()),
                unknown => unknown,
            };
            let mut untyped = Memory::bytes(memory.name, memory.space, size);
            untyped.span = memory.span;
            self.b.edit_memory(array.memory, |memory| *memory = untyped);
        }
        Ok(())
    }

    fn index(&mut self, id: ExprId) -> Result<Expr<'a>> {
        let index = self.expr(id, Some(Scalar::I32))?;
        match index.scalar() {
            Scalar::I32 => Ok(index),
            // `large_buffers` widens every index, though no Direct3D buffer is long enough to need it.
            Scalar::I64 => Ok(index.cast(Scalar::I32)),
            other => Err(Error::new(format!("type error: an index must be int32, not {}", type_name(other)))
                .at(self.tree[id].span)),
        }
    }

    fn place(&mut self, array: Array<'a>, index: ExprId, predicate: Option<ExprId>) -> Result<Place> {
        let mut index = self.index(index)?;
        if let View::Alias { offset, .. } = array.view {
            index = index + offset.broadcast(index.ty().lanes);
        }
        let wanted = index.ty().with(Scalar::Bool);
        let predicate = predicate.map(|id| self.expr_of_type(id, wanted, "this predicate")).transpose()?;
        Ok(self.predicated(Place::new(array.memory, index), predicate))
    }

    fn predicated(&self, place: Place, predicate: Option<Expr<'a>>) -> Place {
        match self.where_active(predicate, self.b.expr(place.index()).ty().lanes) {
            Some(predicate) => place.when(predicate),
            None => place,
        }
    }

    pub(super) fn load(&mut self, name: &str, ids: &[ExprId], stated: Option<Type>, hint: Hint) -> Result<Expr<'a>> {
        let array = self.array(name)?;
        let place = self.place(array, ids[0], ids.get(1).copied())?;
        let element = match (stated.map(|ty| ty.scalar).or(self.fixed_element(array)), array.view) {
            (None, View::Merged) => self.stored.type_at(self.b, &place, hint),
            (known, _) => known.or(hint),
        };
        let element = element.ok_or_else(|| {
            Error::new(format!("the text does not show the type of this load from `{name}`")).with_help(format!(
                "annotate it, as in `(uint8){name}[...]`, or let `sylvite halide` take the kernel from Halide"
            ))
        })?;
        self.admit(name, array, element)?;
        Ok(self.read(place, element))
    }

    pub(super) fn store(&mut self, store: &Store) -> Result<()> {
        let array = self.array(store.name)?;
        let place = self.place(array, store.index, store.predicate)?;
        let value = self.expr(store.value, self.fixed_element(array))?;
        self.admit(store.name, array, value.scalar())?;
        let merged = matches!(array.view, View::Merged).then_some(&place).filter(|_| !self.source.is_exact);
        self.stored.note_store(self.b, merged, value.scalar());
        self.write(place, value)
    }

    /// `image_load(name, descriptor, x, x_extent, y, y_extent, ...)`
    pub(super) fn image_load(&mut self, ids: &[ExprId], element: Scalar) -> Result<Expr<'a>> {
        let coordinates: Vec<_> = ids.iter().copied().skip(2).step_by(2).collect();
        let place = self.texel(ids, &coordinates, element)?;
        Ok(self.read(place, element))
    }

    /// `image_store(name, descriptor, x, y, ..., value)`
    pub(super) fn image_store(&mut self, ids: &[ExprId]) -> Result<()> {
        let [_, _, coordinates @ .., value] = ids else { return Err(texture_error()) };
        let value = self.expr(*value, None)?;
        let place = self.texel(ids, coordinates, value.scalar())?;
        self.write(place, value)
    }

    fn texel(&mut self, ids: &[ExprId], coordinates: &[ExprId], element: Scalar) -> Result<Place> {
        let name = ids.first().and_then(|&id| self.tree.name(id)).filter(|_| (1..=3).contains(&coordinates.len()));
        let name = name.ok_or_else(texture_error)?;
        let array = self.array(name)?;
        if self.unsettled.contains(&array.memory) {
            self.b.edit_memory(array.memory, |memory| memory.space = Space::Texture(coordinates.len() as u8));
        }
        self.admit(name, array, element)?;
        let coordinates = coordinates.iter().map(|&id| self.index(id)).collect::<Result<Vec<_>>>()?;
        Ok(self.predicated(Place::at(array.memory, coordinates), None))
    }

    fn write(&mut self, place: Place, value: Expr<'a>) -> Result<()> {
        let lanes = self.b.expr(place.index()).ty().lanes;
        if lanes != value.ty().lanes {
            return Err(Error::new(format!("type error: this stores {} at {lanes} index(es)", type_name(value.ty()))));
        }
        if self.b.kernel()[place.memory].space == Space::Private {
            self.b.store(place, value);
            self.forget_shared_loads();
            return Ok(());
        }
        let is_first = self.axes_outside_threads().map(|axis| self.b.thread_id(axis).eq(0));
        let Some(is_first) = is_first.reduce(|a, b| a.binary(Op::And, b)) else { return self.publish(place, value) };
        self.b.begin_region();
        self.publish(place, value)?;
        self.b.branch(is_first, self.b.end_region(&[]), Region::default());
        Ok(())
    }
}

fn texture_error() -> Error {
    Error::new("a texture access takes a name, a buffer and one to three coordinates")
        .with_help("store a Func of more dimensions in an ordinary buffer, not in MemoryType::GPUTexture")
}
