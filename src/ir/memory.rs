//! Buffers, textures and allocations.

use crate::{Scalar, Span, Value};

/// A handle to a memory of one kernel.
pub type MemoryId = la_arena::Idx<Memory>;

/// Who can see a memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// An argument that the whole dispatch shares.
    Buffer,
    /// An argument addressed by this many coordinates, one to three.
    Texture(u8),
    /// An allocation for each block.
    Shared,
    /// An allocation for each thread.
    Private,
    /// An allocation for each row: the threads of a block that differ only in x. They access it in lock step, so each
    /// sees what the others stored at earlier statements, with no barrier.
    Lanes,
}

impl Space {
    /// Whether the host provides the memory.
    pub fn is_argument(self) -> bool {
        matches!(self, Space::Buffer | Space::Texture(_))
    }

    /// How many coordinates an access has.
    pub fn dimensions(self) -> usize {
        if let Space::Texture(dimensions) = self { dimensions.into() } else { 1 }
    }
}

/// How many elements a memory has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Size {
    /// Only the host knows. For arguments.
    Unknown,
    /// A constant.
    Fixed(u32),
    /// An `i32` that depends on scalar arguments alone. For shared memory.
    Dynamic(Value),
}

/// A way to bind a buffer that shows its bytes as `u32` words, whatever its elements are.
///
/// An index then counts bytes, and must be a multiple of the access's size. The buffer is padded to a whole word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WordView {
    /// A raw buffer, from which one instruction loads up to four neighbouring words.
    Raw,
    /// A constant buffer: of known size, and never written.
    Constant,
}

/// An array that statements load from and store to. Allocations last for the whole kernel and start undefined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The name, unique in the kernel.
    pub name: String,
    /// Who can see it.
    pub space: Space,
    /// The type of each access, unless `mixed`.
    pub element: Scalar,
    /// The element type as the host has it. Where it is narrower than `element`, loads widen and stores clamp, as in a
    /// typed view. Where it is wider, the same bytes are seen as more elements.
    pub host: Scalar,
    /// Whether this is an array of bytes that is accessed at any type, each index counting in units of that type.
    pub mixed: bool,
    /// For a buffer, the view that shows it as words, if it has one.
    pub words: Option<WordView>,
    /// Whether a private array of words lies in a scratch buffer that the host allocates, and not in registers.
    pub in_scratch: bool,
    /// The length: in `host` elements for an argument, otherwise in `element`s.
    pub size: Size,
    /// Whether this is a shared array of fixed size that the host does not know of, because a pass has added it. The
    /// total that a launch gives for shared memory has no room for it.
    pub extra: bool,
    /// Whether a pass has added loads from this buffer that may lie out of bounds, and whose results are then not used.
    /// The host must bind it through a view that checks bounds, as every typed view does.
    pub speculated: bool,
    /// Whether a buffer is bound as a typed, writable view even where the bindings are native.
    pub typed: bool,
    /// Where it was declared.
    pub span: Span,
}

impl Memory {
    /// An array of `element`.
    pub fn new(name: impl Into<String>, space: Space, element: Scalar, size: Size) -> Memory {
        let (name, span) = (name.into(), Span::default());
        Memory {
            name,
            space,
            element,
            host: element,
            mixed: false,
            extra: false,
            words: None,
            in_scratch: false,
            speculated: false,
            typed: false,
            size,
            span,
        }
    }

    /// An array of `size` bytes for accesses of mixed types.
    pub fn bytes(name: impl Into<String>, space: Space, size: Size) -> Memory {
        Memory { mixed: true, ..Memory::new(name, space, Scalar::U8, size) }
    }

    /// Changes the type of accesses. An argument keeps its `host` type.
    pub fn retype(&mut self, element: Scalar) {
        self.element = element;
        self.mixed = false;
        if !self.space.is_argument() {
            self.host = element;
        }
    }

    /// Whether an index counts elements of one size, so that accesses at different indices never overlap.
    pub fn counts_elements(&self) -> bool {
        !self.mixed && self.words.is_none()
    }

    /// Whether a buffer must have the view that Halide's runtime would give it.
    pub fn needs_typed_view(&self) -> bool {
        self.typed || self.speculated
    }

    /// The size in bytes, if it is a constant.
    pub fn fixed_bytes(&self) -> Option<u64> {
        let Size::Fixed(length) = self.size else { return None };
        Some(u64::from(length) * u64::from(self.host.bytes()))
    }
}
