//! Memories, and the discipline that keeps accesses to them in bounds and free of races.

use sylvite_ir::interp::Buffer;
use sylvite_ir::{Const, Expr, Memory, MemoryId, Op, Place, Scalar, Size, Space, Type};

use super::{Generator, Profile};

/// Elements in an array that all blocks use.
pub const COMMON_LENGTH: u32 = 32;

/// A slot of an array of mixed types holds the widest of them.
const SLOT_BYTES: u32 = 8;

/// A block that is folded has a copy of each private array for every round, which must stay within the IR's limits.
const MOST_THREADS_WITH_HUGE_ARRAYS: u32 = 64;

/// What threads may do to an array until the next barrier.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Anything, each to its own slots.
    Own,
    /// Read any element.
    Read,
    /// Combine any element with a value, by an operation whose order does not matter.
    Accumulate(Op),
}

#[derive(Clone, Copy)]
pub struct Array {
    pub id: MemoryId,
    /// Another argument that the host binds to the same bytes, or else `id` again.
    alias: MemoryId,
    pub space: Space,
    /// `None` for an array of mixed types.
    pub element: Option<Scalar>,
    /// How many elements each thread owns. With none, all blocks use the array, and `access` never changes.
    pub slots: u32,
    /// Whether a thread's slots lie a block's size apart, rather than side by side.
    interleaved: bool,
    pub access: Access,
    /// Whether Direct3D can do any atomic on it.
    pub has_atomics: bool,
}

impl<'b> Generator<'b> {
    pub fn declare_arrays(&mut self) {
        let dice = self.dice;
        let argument = || if dice.one_in(8) { Space::Texture(dice.pick(&[1, 2, 3])) } else { Space::Buffer };
        self.declare(argument(), Some(self.scalar()), 0, Access::Read);
        for _ in 0..if self.budget == 0 { 0 } else { dice.pick(&[1, 1, 2, 3]) } {
            let (slots, element) = (dice.pick(&[1, 2, 4, 6, 8]), Some(self.scalar()));
            _ = match dice.below(12) {
                0..=3 => self.declare(argument(), element, slots, Access::Own),
                4..=6 => self.declare(Space::Shared, element, slots, Access::Own),
                7 | 8 => self.declare(Space::Private, element, slots, Access::Own),
                9 => {
                    let space = dice.pick(&[Space::Buffer, Space::Shared, Space::Shared, Space::Private]);
                    self.declare(space, None, dice.pick(&[1, 2]), Access::Own)
                }
                10 if self.setup.shader_model >= 60 && !self.setup.may_alias => {
                    let op = dice.pick(&[Op::Add, Op::Add, Op::And, Op::Or, Op::Xor]);
                    self.declare(Space::Buffer, Some(dice.pick(&[Scalar::I64, Scalar::U64])), 0, Access::Accumulate(op))
                }
                _ => {
                    let ty = dice.pick(&[Scalar::I32, Scalar::U32, Scalar::F32]);
                    self.declare(argument(), Some(ty), 0, Access::Accumulate(self.commuting_op(ty)))
                }
            };
        }
    }

    /// An operation that gives the same result in any order of threads, if floats are small whole numbers.
    pub fn commuting_op(&self, ty: Scalar) -> Op {
        let ops = [Op::Min, Op::Max, Op::Add, Op::Add, Op::Mul, Op::And, Op::Or, Op::Xor];
        self.dice.pick(if ty.is_float() { &ops[..4] } else { &ops })
    }

    pub fn declare(&mut self, space: Space, element: Option<Scalar>, slots: u32, access: Access) -> Array {
        let element = element.map(|ty| self.passable(ty, space));
        let interleaved = element.is_some() && self.dice.one_in(3);
        let owners = match space {
            Space::Private => 1,
            Space::Shared => self.rank.bound,
            _ => self.rank.bound * self.block.bound,
        };
        let length = if slots == 0 { COMMON_LENGTH } else { owners * slots * element.map_or(SLOT_BYTES, |_| 1) };
        let id = self.allocate(space, element, length, matches!(access, Access::Accumulate(_)));
        let may_alias = self.setup.may_alias && self.profile == Profile::Full && space == Space::Buffer && slots > 0;
        let alias = if may_alias && self.inputs.aliases.len() < 2 { self.alias_of(id) } else { id };
        let has_atomics = element.is_some_and(|ty| self.takes_any_atomic(space, ty));
        let array = Array { id, alias, space, element, slots, interleaved, access, has_atomics };
        self.arrays.push(array);
        if !space.is_argument() {
            self.initialise(array);
        }
        array
    }

    fn takes_any_atomic(&self, space: Space, ty: Scalar) -> bool {
        // The checker cannot follow two views of different widths on the same bytes.
        let can_be_raw = space == Space::Buffer && self.setup.native_bindings && !self.setup.may_alias;
        match ty.bits() {
            _ if !space.is_argument() => true,
            32 => true,
            64 => ty.is_float() || (can_be_raw && self.setup.shader_model >= 66),
            _ => can_be_raw,
        }
    }

    fn alias_of(&mut self, id: MemoryId) -> MemoryId {
        let mut alias = self.b.kernel()[id].clone();
        let original = alias.name.clone();
        alias.name += "_again";
        self.inputs.buffers.insert(alias.name.clone(), self.inputs.buffers[&original].clone());
        self.inputs.aliases.insert(alias.name.clone(), original);
        self.b.add_memory(alias)
    }

    /// The nearest type to `ty` that the runtime can pass, or that any allocation can hold.
    pub fn passable(&self, ty: Scalar, space: Space) -> Scalar {
        let has_wide = space == Space::Buffer && self.setup.shader_model >= 60;
        match ty {
            _ if !space.is_argument() => ty,
            Scalar::BF16 => Scalar::F32,
            _ if ty.bits() == 64 && !has_wide => Scalar::int(ty.is_signed(), 32).unwrap_or(ty),
            _ => ty,
        }
    }

    pub fn allocate(&mut self, space: Space, element: Option<Scalar>, length: u32, whole_numbers: bool) -> MemoryId {
        let (b, dice) = (self.b, self.dice);
        let stem = match space {
            Space::Private => "local",
            Space::Shared => "tile",
            _ => "data",
        };
        let name = format!("{stem}{}", b.kernel().memories().count());
        let size = match space {
            Space::Shared if dice.one_in(6) => {
                // No pass may make a size depend on more than the arguments, whatever operations it has.
                let size = self.argument(format!("{name}_size"), length);
                Size::Dynamic(dice.pick(&[size, size, size | (size & (size * 2))]).value())
            }
            // With a word for each element this would not fit, so it has to be packed.
            Space::Shared
                if b.kernel().memories().count() == 1 && element.is_some_and(|ty| ty.bits() < 32) && dice.one_in(6) =>
            {
                Size::Fixed(8200)
            }
            // This is more than the registers hold, and for a few threads less than shared memory does.
            Space::Private if dice.one_in(16) && self.rank.bound <= MOST_THREADS_WITH_HUGE_ARRAYS => {
                Size::Fixed(dice.pick(&[4090, 5000]))
            }
            Space::Shared | Space::Private => Size::Fixed(length),
            Space::Buffer if dice.one_in(6) => Size::Fixed(length),
            _ => Size::Unknown,
        };
        if space.is_argument() {
            let shape = match space.dimensions() {
                1 => vec![length],
                2 => vec![4, length.div_ceil(4)],
                _ => vec![2, 2, length.div_ceil(4)],
            };
            let bulk = dice.fork();
            let ty = element.unwrap_or(Scalar::U8);
            let mut contents = Buffer::of((0..shape.iter().product()).map(|_| match ty {
                Scalar::F32 if whole_numbers => Const::int(ty, (1 + bulk.below(8)).into()),
                _ => self.constant(&bulk, ty),
            }));
            contents.shape = shape;
            self.inputs.buffers.insert(name.clone(), contents);
        }
        b.add_memory(match element {
            Some(element) => Memory::new(name, space, element, size),
            None => Memory::bytes(name, space, size),
        })
    }

    /// Has each thread fill its slots, because an allocation starts undefined.
    fn initialise(&self, array: Array) {
        let (b, ty) = (self.b, array.element.unwrap_or(Scalar::U32));
        let (count, zero) = (slots_of(array, ty), b.int(Scalar::I32, 0));
        let fill = |slot: Expr<'b>| {
            let value = self.apply(Op::Cast, ty.into(), vec![slot * 7 + self.rank.value]);
            b.store(self.own_place(array, ty, slot), value);
        };
        if count <= 2 {
            for slot in 0..count {
                fill(zero.like(slot));
            }
        } else {
            let slot = b.var(Scalar::I32).named("slot");
            b.begin_region();
            fill(slot);
            b.repeat(slot, zero, zero.like(count), &[], b.end_region(&[]));
        }
    }

    /// Stores a value in a buffer of its own.
    pub fn output(&mut self, value: Expr<'b>) {
        let value =
            if self.passable(value.scalar(), Space::Buffer) == value.scalar() { value } else { self.digest(value) };
        let (lanes, element) = (value.ty().lanes, value.scalar());
        let array = self.declare(Space::Buffer, Some(element), lanes.into(), Access::Own);
        self.arrays.pop();
        let zero = self.b.int(Scalar::I32, 0);
        let slots =
            if lanes > 1 { self.b.typed_op(Op::Ramp, Scalar::I32.lanes(lanes), &[zero, zero.like(1)]) } else { zero };
        self.b.store(self.own_place(array, element, slots), value);
    }

    /// A type at which to access an array.
    pub fn access_type(&self, array: Array) -> Scalar {
        // Arbitrary bytes are no `bool`, and no exact float.
        let any = || self.dice.pick_where(Scalar::ALL, |ty| ty != Scalar::Bool && !self.restricts(ty));
        array.element.or_else(any).unwrap_or(Scalar::U8)
    }

    /// A place that the array's present discipline lets this thread access.
    pub fn place(&self, array: Array, ty: Type) -> Place {
        let slots = slots_of(array, ty.scalar);
        if array.slots == 0 {
            self.place_at(array, self.below(COMMON_LENGTH, ty.lanes))
        } else if array.access == Access::Own {
            self.own_place(array, ty.scalar, self.below(slots, ty.lanes))
        } else {
            let neighbour = || (self.rank.value + self.dice.pick(&[1, -1])) % self.block_size * slots;
            let index = if self.dice.one_in(2) {
                neighbour().broadcast(ty.lanes) + self.below(slots, ty.lanes)
            } else {
                self.below(slots * self.rank.bound, ty.lanes)
            };
            self.place_in_block(array, slots, index)
        }
    }

    pub fn own_place(&self, array: Array, ty: Scalar, slot: Expr<'b>) -> Place {
        let (slots, lanes) = (slots_of(array, ty), slot.ty().lanes);
        let index = match array.space {
            Space::Private => slot,
            _ if array.interleaved => slot * self.block_size.broadcast(lanes) + self.rank.value.broadcast(lanes),
            _ => (self.rank.value * slots).broadcast(lanes) + slot,
        };
        self.place_in_block(array, slots, index)
    }

    pub fn place_in_block(&self, array: Array, slots: u32, index: Expr<'b>) -> Place {
        let first = (self.block.value * self.block_size * slots).broadcast(index.ty().lanes);
        self.place_at(array, if array.space.is_argument() { first + index } else { index })
    }

    /// The element with this position in the array's bytes, whatever its shape.
    pub fn place_at(&self, array: Array, index: Expr<'b>) -> Place {
        match array.space.dimensions() {
            1 => Place::new(self.dice.pick(&[array.id, array.alias]), index),
            2 => Place::at(array.id, [index % 4, index / 4]),
            _ => Place::at(array.id, [index & 1, (index >> 1) & 1, index >> 2]),
        }
    }
}

/// How many elements of type `ty` each thread owns.
fn slots_of(array: Array, ty: Scalar) -> u32 {
    array.slots * array.element.map_or(SLOT_BYTES / ty.bytes(), |_| 1)
}
