//! The inputs and outputs of a run.

use std::collections::{BTreeMap, BTreeSet};

use super::WaveOrder;
use crate::limits::MAX_STEPS;
use crate::{Const, GridLoop, Kernel, Scalar};

/// A Rust type that a kernel's argument can be made of.
pub trait Element: Copy {
    /// The IR's type for it.
    const TYPE: Scalar;

    /// The value as a constant.
    fn constant(self) -> Const;

    /// The value with these little-endian bytes.
    fn from_bytes(bytes: &[u8]) -> Self;
}

macro_rules! elements {
    ($($rust:ident $ty:ident),*) => {$(
        impl Element for $rust {
            const TYPE: Scalar = Scalar::$ty;

            fn constant(self) -> Const {
                Const::from_bytes(Self::TYPE, &self.to_le_bytes())
            }

            fn from_bytes(bytes: &[u8]) -> Self {
                $rust::from_le_bytes(std::array::from_fn(|at| bytes[at]))
            }
        }
    )*};
}
elements!(i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64, f32 F32, f64 F64);

/// The contents of a buffer or texture, as the host has them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// The elements, little-endian.
    pub bytes: Vec<u8>,
    /// The extents, innermost first. Only textures need them.
    pub shape: Vec<u32>,
}

impl Buffer {
    /// A buffer of one dimension.
    pub fn of(elements: impl IntoIterator<Item = Const>) -> Buffer {
        let mut buffer = Buffer { bytes: Vec::new(), shape: vec![0] };
        for element in elements {
            buffer.bytes.extend(element.bytes());
            buffer.shape[0] += 1;
        }
        buffer
    }

    /// A buffer of any shape.
    pub fn from_bytes(bytes: Vec<u8>, shape: Vec<u32>) -> Buffer {
        Buffer { bytes, shape }
    }

    /// A buffer of any shape that holds `pattern` over and over. It is empty if `pattern` is.
    pub fn repeating(pattern: &[Const], shape: Vec<u32>) -> Buffer {
        let count: usize = shape.iter().map(|&extent| extent as usize).product();
        let mut bytes = Buffer::of(pattern.iter().copied()).bytes.repeat(count.div_ceil(pattern.len().max(1)));
        bytes.truncate(count * pattern.first().map_or(0, |first| first.ty().bytes() as usize));
        Buffer { bytes, shape }
    }

    /// The contents, read as `ty`.
    pub fn elements(&self, ty: Scalar) -> impl Iterator<Item = Const> {
        self.bytes.chunks_exact(ty.bytes() as usize).map(move |bytes| Const::from_bytes(ty, bytes))
    }
}

/// One launch of a kernel. Arguments go by name and in the host's types, so it fits the kernel at every stage.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatch {
    /// How many blocks to run on each axis.
    pub blocks: [u32; 3],
    /// If this is not empty, the interpreter runs only the blocks with these coordinates.
    pub only_blocks: BTreeSet<[u32; 3]>,
    /// How many threads a block has on each axis.
    pub threads: [u32; 3],
    /// The scalar arguments.
    pub scalars: BTreeMap<String, Const>,
    /// The buffer and texture arguments.
    pub buffers: BTreeMap<String, Buffer>,
    /// Buffers that overlap another of the same type exactly. Their accesses go to the buffer that they map to.
    pub aliases: BTreeMap<String, String>,
    /// How many instructions to run before giving up.
    pub max_steps: u64,
    /// How many lanes a wave has: a power of two from 4 to 128.
    pub wave_size: u32,
    /// Which threads share a wave.
    pub wave_order: WaveOrder,
}

impl Dispatch {
    /// A launch with the kernel's fixed extents, 1 where the host chooses, and no arguments yet.
    pub fn of(kernel: &Kernel) -> Dispatch {
        let counts = |loops: &[GridLoop; 3]| loops.each_ref().map(|grid_loop| grid_loop.fixed().unwrap_or(1));
        Dispatch {
            blocks: counts(&kernel.grid.blocks),
            only_blocks: BTreeSet::new(),
            threads: counts(&kernel.grid.threads),
            scalars: BTreeMap::new(),
            buffers: BTreeMap::new(),
            aliases: BTreeMap::new(),
            max_steps: MAX_STEPS,
            wave_size: 32,
            wave_order: WaveOrder::default(),
        }
    }

    /// Sets a scalar argument.
    pub fn with_scalar(mut self, name: &str, value: impl Element) -> Dispatch {
        self.scalars.insert(name.into(), value.constant());
        self
    }

    /// Sets a buffer argument.
    pub fn with_buffer<T: Element>(mut self, name: &str, elements: &[T]) -> Dispatch {
        self.buffers.insert(name.into(), Buffer::of(elements.iter().map(|element| element.constant())));
        self
    }

    /// The contents of a buffer, empty if there is none of that name.
    pub fn buffer<T: Element>(&self, name: &str) -> Vec<T> {
        let bytes = self.buffers.get(name).map_or(&[][..], |buffer| &buffer.bytes);
        bytes.chunks_exact(size_of::<T>()).map(T::from_bytes).collect()
    }
}
