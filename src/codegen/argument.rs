//! A kernel's arguments, as Halide describes them.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Alignment, Builder, Error, Kernel, Memory, Node, Param, Result, Scalar, Size, Space, Uniform};

/// Where a buffer argument lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryType {
    /// In a plain buffer.
    #[default]
    Auto,
    /// In a texture.
    GpuTexture,
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceArgument {
    /// The name that the kernel knows it by.
    pub name: String,
    /// Whether it is a buffer, and not a scalar.
    pub is_buffer: bool,
    /// Where a buffer lives.
    pub memory_type: MemoryType,
    /// A texture's dimensions. 1 for other buffers, whose accesses are flattened, and 0 for scalars.
    pub dimensions: u8,
    /// The type of the scalar, or of the buffer's elements.
    pub ty: Scalar,
    /// A buffer's size in bytes, if it is known when compiling.
    pub size: Option<u64>,
    /// The position among the buffers, or among the scalars that are packed into the constant buffer.
    pub packed_index: usize,
    /// Whether the kernel reads the buffer.
    pub read: bool,
    /// Whether the kernel writes the buffer.
    pub write: bool,
    /// What the host promises about an integer scalar.
    pub alignment: Alignment,
}

impl DeviceArgument {
    /// A scalar about which nothing is promised.
    pub fn scalar(name: impl Into<String>, ty: Scalar) -> DeviceArgument {
        DeviceArgument {
            name: name.into(),
            is_buffer: false,
            memory_type: MemoryType::Auto,
            dimensions: 0,
            ty,
            size: None,
            packed_index: 0,
            read: false,
            write: false,
            alignment: Alignment::default(),
        }
    }

    /// A buffer of unknown size that may be read and written.
    pub fn buffer(name: impl Into<String>, ty: Scalar) -> DeviceArgument {
        DeviceArgument { is_buffer: true, dimensions: 1, read: true, write: true, ..DeviceArgument::scalar(name, ty) }
    }

    /// Adds this to a kernel that does not have it.
    fn declare(&self, builder: &Builder) -> Param {
        if self.is_buffer {
            Param::Memory(builder.add_memory(Memory::new(&self.name, self.space(), self.ty, Size::Unknown)))
        } else {
            Param::Uniform(builder.add_uniform(Uniform::new(&self.name, self.ty)))
        }
    }

    /// Gives a kernel's argument this one's size or alignment, and says whether their types agree.
    fn apply_to(&self, param: Param, builder: &Builder) -> bool {
        let mut types_agree = false;
        match param {
            Param::Memory(id) => builder.edit_memory(id, |memory| {
                types_agree = self.is_buffer && memory.host == self.ty && memory.space == self.space();
                memory.size = self.length().map_or(Size::Unknown, Size::Fixed);
            }),
            Param::Uniform(id) => builder.edit_uniform(id, |uniform| {
                types_agree = !self.is_buffer && uniform.host == self.ty;
                uniform.alignment = self.alignment;
            }),
        }
        types_agree
    }

    /// A buffer's size in elements, if it is known.
    fn length(&self) -> Option<u32> {
        u32::try_from(self.size? / u64::from(self.ty.bytes())).ok()
    }

    fn space(&self) -> Space {
        if self.memory_type == MemoryType::GpuTexture { Space::Texture(self.dimensions) } else { Space::Buffer }
    }
}

fn used_params(kernel: &Kernel) -> FxHashSet<Param> {
    let mut used = FxHashSet::default();
    for value in kernel.values() {
        if let Node::Uniform(id) = kernel[value] {
            used.insert(Param::Uniform(id));
        }
    }
    for (_, stmt) in kernel.stmts() {
        if let Some(place) = stmt.place() {
            used.insert(Param::Memory(place.memory));
        }
    }
    used
}

/// The arguments that a kernel's body uses, in Halide's order: buffers first, then wider types first, then by name.
pub fn closure(kernel: &Kernel) -> Vec<DeviceArgument> {
    let read = kernel.read_memories();
    let written = kernel.written_memories();
    let describe = |&param: &Param| match param {
        Param::Uniform(id) => DeviceArgument {
            alignment: kernel[id].alignment,
            ..DeviceArgument::scalar(&kernel[id].name, kernel[id].host)
        },
        Param::Memory(id) => DeviceArgument {
            memory_type: if kernel[id].space == Space::Buffer { MemoryType::Auto } else { MemoryType::GpuTexture },
            dimensions: kernel[id].space.dimensions() as u8,
            size: kernel[id].fixed_bytes(),
            read: read.contains(&id),
            write: written.contains(&id),
            ..DeviceArgument::buffer(&kernel[id].name, kernel[id].host)
        },
    };
    let used = used_params(kernel);
    let mut arguments: Vec<_> = kernel.params.iter().filter(|param| used.contains(param)).map(describe).collect();
    arguments.sort_by_cached_key(|argument| (!argument.is_buffer, Reverse(argument.ty.bits()), argument.name.clone()));
    for class in arguments.chunk_by_mut(|a, b| a.is_buffer == b.is_buffer) {
        for (position, argument) in class.iter_mut().enumerate() {
            argument.packed_index = position;
        }
    }
    arguments
}

/// The kernel with exactly these arguments.
pub(super) fn bind(kernel: &Kernel, arguments: &[DeviceArgument]) -> Result<Kernel> {
    let mut declared: FxHashMap<&str, Param> =
        kernel.params.iter().map(|&param| (kernel.param_name(param), param)).collect();
    let mut listed = FxHashSet::default();
    let bound = kernel.rewrite_body(|rewriter| {
        let builder = rewriter.new;
        let mut params = Vec::new();
        for argument in arguments {
            let name = argument.name.as_str();
            let param = declared.remove(name).unwrap_or_else(|| argument.declare(builder));
            if !listed.insert(name) || !argument.apply_to(param, builder) {
                let message = format!("argument `{name}` is listed twice, or is not of the type that the kernel uses");
                builder.fail(Error::new(message));
            }
            params.push(param);
        }
        builder.set_params(params);
        rewriter.inline(kernel.body());
    })?;
    bound.verify()?;
    Ok(bound)
}
