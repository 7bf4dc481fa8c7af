//! Buffers and allocations, and their loads and stores.

use sylvite_ir::{Axis, Error, Expr, Memory, MemoryId, Place, Result, Scalar, Size, Space, Type};

use super::Translator;
use super::expr::{TypeHint, pointer_error};
use crate::halide::crosstalk::CopiedAllocation;
use crate::halide::syntax::{Allocate, Argument, ArgumentKind, ExprId, Store, Written, type_name};

/// The most elements that an allocation may have: at eight bytes each, its size must still fit in an int32.
const MAX_ELEMENTS: i128 = (1 << 28) - 1;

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

/// Whether Halide gives this name to an allocation that holds several Funcs.
fn is_merged(name: &str) -> bool {
    name.starts_with("allocgroup__") || name.starts_with("__shared")
}

/// Whether threads that differ on this axis each have an allocation of their own.
fn has_copies_along(space: Space, axis: Axis) -> bool {
    space == Space::Private || (space == Space::Lanes && axis != Axis::X)
}

impl<'a> Translator<'a> {
    pub(super) fn declare_buffer(&mut self, argument: &Argument<'a>) {
        let element = argument.ty.and_then(Written::scalar);
        let is_texture = argument.kind == ArgumentKind::Texture;
        let space = if is_texture { Space::Texture(1) } else { Space::Buffer };
        let provisional_element = element.unwrap_or(Scalar::I32);
        let memory = self.builder.add_memory(Memory::new(argument.name, space, provisional_element, Size::Unknown));
        if element.is_none() || is_texture {
            self.untyped_arguments.insert(memory);
        }
        let view = if is_merged(argument.name) && element.is_some() { View::Merged } else { View::Typed };
        self.arrays.bind(argument.name, Array { memory, view });
    }

    pub(super) fn allocate(&mut self, allocate: &Allocate<'a>) -> Result<()> {
        let name = allocate.name;
        let element = allocate.element.scalar().ok_or_else(pointer_error)?;
        if let Some((base, offset)) = self.tree.alias_of(allocate) {
            return self.alias(name, element, base, offset);
        }
        if allocate.custom_new.is_some() {
            return Err(Error::new(format!("a kernel cannot call an allocator for `{name}`"))
                .with_help("remove `memoize` from the Funcs that are computed inside GPU loops"));
        }
        let space = self.space_of(allocate)?;
        let size = self.size(allocate)?;
        if space == Space::Private && matches!(size, Size::Dynamic(_)) {
            return Err(Error::new(format!("private allocation `{name}` has a dynamic size"))
                .with_help("bound its extent with a constant, or store it in MemoryType::Heap or GPUShared"));
        }
        let memory = self.builder.add_memory(Memory::new(name, space, element, size));
        let mut outer_axes = self.axes_outside_threads();
        outer_axes.retain(|&axis| has_copies_along(space, axis));
        if !outer_axes.is_empty() {
            let span = self.builder.kernel()[memory].span;
            self.copied_allocations.push(CopiedAllocation { name: name.to_owned(), span, outer_axes });
        }
        let may_mix = space == Space::Shared && (is_merged(name) || element == Scalar::U8 || self.source.is_exact);
        let view = if may_mix { View::Merged } else { View::Typed };
        self.arrays.bind(name, Array { memory, view });
        Ok(())
    }

    fn space_of(&self, allocate: &Allocate) -> Result<Space> {
        let is_outside_threads = self.in_thread_loop == [false; 3];
        let is_at_block_level = is_outside_threads && !self.axes_outside_threads().is_empty();
        let is_outside_lanes = self.source.layout.has_lanes && !self.in_thread_loop[Axis::X as usize];
        match allocate.memory_type {
            "GPUShared" | "GPUSharedAsync" => Ok(Space::Shared),
            "Auto" if allocate.name.starts_with("__shared") => Ok(Space::Shared),
            "Auto" | "Heap" if is_at_block_level => Ok(Space::Shared),
            "Auto" | "Heap" | "Stack" | "Register" if is_outside_lanes => Ok(Space::Lanes),
            "Auto" | "Heap" | "Stack" | "Register" => Ok(Space::Private),
            other => Err(Error::new(format!("a kernel cannot allocate `{}` in {other}", allocate.name))
                .with_help("store it in MemoryType::GPUShared, Register, Stack or Heap")),
        }
    }

    fn size(&mut self, allocate: &Allocate) -> Result<Size> {
        let lanes = if let Written::Value(ty) = allocate.element { ty.lanes } else { 1 };
        let mut size = self.builder.int(Scalar::I32, lanes);
        // The product of the constant extents, which unlike `size` does not wrap.
        let mut constant_factor = i128::from(lanes);
        for &extent in &allocate.extents {
            let extent = self.expr_of_type(extent, Scalar::I32, "an allocation's extent")?;
            size = size * extent;
            constant_factor *= extent.as_int().unwrap_or(1);
            if !(0..=MAX_ELEMENTS).contains(&constant_factor) {
                return Err(Error::new(format!("`{}` cannot have {constant_factor} elements", allocate.name))
                    .with_help("compute it at an inner loop, or store it in MemoryType::Heap"));
            }
        }
        Ok(match size.as_int() {
            // HLSL has no empty arrays.
            Some(count) => Size::Fixed(count.max(1) as u32),
            None => Size::Dynamic(size.value()),
        })
    }

    fn alias(&mut self, name: &'a str, element: Scalar, base: &str, offset: ExprId) -> Result<()> {
        let Array { memory, view } = self.array(base)?;
        let mut offset = self.expr_of_type(offset, Scalar::I32, "an offset")?;
        if let View::Alias { element: base_element, offset: base_offset } = view {
            if base_element.bytes() % element.bytes() != 0 {
                let message = format!("`{name}` has wider elements than `{base}`, the alias that it is part of");
                return Err(Error::new(message).with_help("give its offset from the allocation itself"));
            }
            let elements_in_base_element = base_element.bytes() / element.bytes();
            offset = offset + base_offset * elements_in_base_element;
        }
        self.arrays.bind(name, Array { memory, view: View::Alias { element, offset } });
        Ok(())
    }

    pub(super) fn array(&self, name: &str) -> Result<Array<'a>> {
        self.arrays
            .get(name)
            .ok_or_else(|| Error::new(format!("`{name}` is neither an allocation nor a buffer argument")))
    }

    /// The type of every access to an array, if there is one and it is known.
    pub(super) fn fixed_element(&self, array: Array) -> Option<Scalar> {
        match array.view {
            View::Typed if !self.untyped_arguments.contains(&array.memory) => {
                Some(self.builder.kernel()[array.memory].element)
            }
            View::Alias { element, .. } => Some(element),
            _ => None,
        }
    }

    /// Makes an array ready for an access of type `element`, or says why it cannot have one.
    pub(super) fn prepare_access(&mut self, name: &str, array: Array, element: Scalar) -> Result<()> {
        if let Some(held) = self.fixed_element(array)
            && held != element
        {
            let (held, element) = (type_name(held), type_name(element));
            return Err(Error::new(format!("type error: `{name}` holds {held}, not {element}")));
        }
        if self.untyped_arguments.remove(&array.memory) {
            self.builder.edit_memory(array.memory, |memory| {
                memory.element = element;
                memory.host = element;
            });
        }
        let memory = self.builder.kernel()[array.memory].clone();
        if !memory.mixed && memory.element != element {
            let bytes = self.as_bytes(memory);
            self.builder.edit_memory(array.memory, |memory| *memory = bytes);
        }
        Ok(())
    }

    /// The same memory as an array of bytes, which accesses of any type can share.
    fn as_bytes(&self, typed: Memory) -> Memory {
        let element_bytes = typed.element.bytes();
        let size = match typed.size {
            Size::Fixed(count) => Size::Fixed(count * element_bytes),
            Size::Dynamic(count) => Size::Dynamic((self.builder.expr(count) * element_bytes).value()),
            unknown => unknown,
        };
        let mut bytes = Memory::bytes(typed.name, typed.space, size);
        bytes.span = typed.span;
        bytes
    }

    pub(super) fn index(&mut self, id: ExprId) -> Result<Expr<'a>> {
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
        let mask_type = index.ty().with(Scalar::Bool);
        let predicate = match predicate {
            Some(id) => Some(self.expr_of_type(id, mask_type, "this predicate")?),
            None => None,
        };
        Ok(self.predicated(Place::new(array.memory, index), predicate))
    }

    /// The place under its own predicate, and under that of any `if_then_else` around it.
    pub(super) fn predicated(&self, place: Place, predicate: Option<Expr<'a>>) -> Place {
        let lanes = self.builder.expr(place.index()).ty().lanes;
        match self.where_active(predicate, lanes) {
            Some(predicate) => place.when(predicate),
            None => place,
        }
    }

    pub(super) fn load(
        &mut self,
        name: &str,
        ids: &[ExprId],
        stated: Option<Type>,
        hint: TypeHint,
    ) -> Result<Expr<'a>> {
        let array = self.array(name)?;
        let place = self.place(array, ids[0], ids.get(1).copied())?;
        let stated_element = stated.map(|ty| ty.scalar);
        let element = match (stated_element.or(self.fixed_element(array)), array.view) {
            (Some(element), _) => Some(element),
            (None, View::Merged) => self.stored_types.type_of_load(self.builder, &place, hint),
            (None, _) => hint,
        };
        let Some(element) = element else {
            let message = format!("the text does not show the type of this load from `{name}`");
            let help =
                format!("annotate it, as in `(uint8){name}[...]`, or let `sylvite halide` take the kernel from Halide");
            return Err(Error::new(message).with_help(help));
        };
        self.prepare_access(name, array, element)?;
        Ok(self.builder.load(place, element))
    }

    pub(super) fn store(&mut self, store: &Store) -> Result<()> {
        let array = self.array(store.name)?;
        let place = self.place(array, store.index, store.predicate)?;
        let value = self.expr(store.value, self.fixed_element(array))?;
        self.prepare_access(store.name, array, value.scalar())?;
        self.stored_types.note_store();
        if matches!(array.view, View::Merged) && !self.source.is_exact {
            self.stored_types.note_merged_store(self.builder, &place, value.scalar());
        }
        self.write(place, value)
    }

    pub(super) fn write(&mut self, place: Place, value: Expr<'a>) -> Result<()> {
        let lanes = self.builder.expr(place.index()).ty().lanes;
        if lanes != value.ty().lanes {
            return Err(Error::new(format!("type error: this stores {} at {lanes} index(es)", type_name(value.ty()))));
        }
        let space = self.builder.kernel()[place.memory].space;
        match self.is_storing_thread(space) {
            Some(is_storing_thread) => self.builder.when(is_storing_thread, || self.builder.store(place, value)),
            None => self.builder.store(place, value),
        }
        Ok(())
    }

    /// Every thread runs what lies outside a thread loop, but it must take effect once. This chooses the thread that
    /// stores, or is `None` if all do.
    fn is_storing_thread(&self, space: Space) -> Option<Expr<'a>> {
        let mut condition: Option<Expr> = None;
        for axis in self.axes_outside_threads() {
            if has_copies_along(space, axis) {
                continue;
            }
            let is_first = self.builder.thread_id(axis).eq(0);
            condition = Some(condition.map_or(is_first, |on_other_axes| on_other_axes & is_first));
        }
        condition
    }
}
