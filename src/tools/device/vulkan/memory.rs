//! Buffers and images in device memory, and copies to and from them.
//!
//! Each constructor starts from null handles and fills them in, so that `Drop` also cleans up after a failure.

use ash::vk;

use super::{TOOL, Vulkan};
use crate::tools::device::launch::three_extents;
use crate::tools::device::{Error, Format, Result, View};

pub fn vulkan_format(format: Format) -> vk::Format {
    match format {
        Format::R8Uint => vk::Format::R8_UINT,
        Format::R8Sint => vk::Format::R8_SINT,
        Format::R16Uint => vk::Format::R16_UINT,
        Format::R16Sint => vk::Format::R16_SINT,
        Format::R16Float => vk::Format::R16_SFLOAT,
        Format::R32Uint => vk::Format::R32_UINT,
        Format::R32Sint => vk::Format::R32_SINT,
        Format::R32Float => vk::Format::R32_SFLOAT,
    }
}

/// The memory behind a resource.
pub enum Storage<'v> {
    Buffer(Buffer<'v>),
    Image(Image<'v>),
}

impl<'v> Storage<'v> {
    pub fn holding(vulkan: &'v Vulkan, view: &View, bytes: &[u8]) -> Result<Self> {
        if let View::Texture { format, extents } = view {
            return Image::holding(vulkan, *format, extents, bytes).map(Self::Image);
        }
        let buffer = Buffer::new(vulkan, bytes.len())?;
        buffer.upload(bytes)?;
        Ok(Self::Buffer(buffer))
    }

    pub fn download(&self) -> Result<Vec<u8>> {
        match self {
            Self::Buffer(buffer) => buffer.download(),
            Self::Image(image) => image.download(),
        }
    }
}

fn allocate(vulkan: &Vulkan, needs: vk::MemoryRequirements, kind: vk::MemoryPropertyFlags) -> Result<vk::DeviceMemory> {
    // SAFETY: the handle came from this instance.
    let memory = unsafe { vulkan.instance.handle.get_physical_device_memory_properties(vulkan.physical) };
    let is_suitable = |&index: &u32| {
        let is_allowed = needs.memory_type_bits & (1 << index) != 0;
        is_allowed && memory.memory_types[index as usize].property_flags.contains(kind)
    };
    let Some(index) = (0..memory.memory_type_count).find(is_suitable) else {
        return Err(Error::failed(TOOL, "the device has no suitable kind of memory"));
    };
    let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
    // SAFETY: the memory type is one that the device listed.
    Ok(unsafe { vulkan.device.allocate_memory(&info, None) }?)
}

/// A buffer that can be bound through any view but a texture.
pub struct Buffer<'v> {
    vulkan: &'v Vulkan,
    pub(super) handle: vk::Buffer,
    memory: vk::DeviceMemory,
    pub(super) length: usize,
}

impl<'v> Buffer<'v> {
    /// Zeros that follow the data, so that a view can round its size up to a whole element of any stride.
    const PADDING: usize = 2048;

    /// A device-local buffer with undefined contents.
    pub fn new(vulkan: &'v Vulkan, length: usize) -> Result<Self> {
        Self::in_memory(vulkan, length, vk::MemoryPropertyFlags::DEVICE_LOCAL)
    }

    fn in_memory(vulkan: &'v Vulkan, length: usize, kind: vk::MemoryPropertyFlags) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::UNIFORM_BUFFER | Usage::STORAGE_BUFFER;
        let usage = usage | Usage::UNIFORM_TEXEL_BUFFER | Usage::STORAGE_TEXEL_BUFFER;
        let info = vk::BufferCreateInfo::default().size((length + Self::PADDING) as u64).usage(usage);
        let mut buffer = Self { vulkan, handle: vk::Buffer::null(), memory: vk::DeviceMemory::null(), length };
        // SAFETY: the size is not zero, and the memory meets the buffer's requirements.
        unsafe {
            buffer.handle = vulkan.device.create_buffer(&info, None)?;
            buffer.memory = allocate(vulkan, vulkan.device.get_buffer_memory_requirements(buffer.handle), kind)?;
            vulkan.device.bind_buffer_memory(buffer.handle, buffer.memory, 0)?;
        }
        Ok(buffer)
    }

    /// Replaces the whole contents.
    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        if bytes.len() != self.length {
            return Err(Error::BadLaunch(format!("{} bytes were given for a buffer of {}", bytes.len(), self.length)));
        }
        self.copy_from(&Staging::holding(self.vulkan, bytes)?.buffer)
    }

    fn download(&self) -> Result<Vec<u8>> {
        let staging = Staging::new(self.vulkan, self.length)?;
        staging.buffer.copy_from(self)?;
        Ok(staging.read())
    }

    fn copy_from(&self, source: &Buffer) -> Result<()> {
        let region = vk::BufferCopy::default().size((self.length.min(source.length) + Self::PADDING) as u64);
        // SAFETY: the region lies within both buffers, which outlive the submission.
        let copy = |queue: &super::Queue| unsafe {
            self.vulkan.device.cmd_copy_buffer(queue.commands, source.handle, self.handle, &[region]);
        };
        self.vulkan.submit(copy).map(drop)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the device is not using the buffer, since every submission waits. Null handles are ignored.
        unsafe {
            self.vulkan.device.destroy_buffer(self.handle, None);
            self.vulkan.device.free_memory(self.memory, None);
        }
    }
}

/// A buffer that the host can reach, through which data enters and leaves the device.
struct Staging<'v> {
    buffer: Buffer<'v>,
    mapped: *mut u8,
}

impl<'v> Staging<'v> {
    fn new(vulkan: &'v Vulkan, length: usize) -> Result<Self> {
        let visible = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        // Reading uncached memory is very slow, but not every device offers the other kind.
        let buffer = Buffer::in_memory(vulkan, length, visible | vk::MemoryPropertyFlags::HOST_CACHED)
            .or_else(|_| Buffer::in_memory(vulkan, length, visible))?;
        // SAFETY: the memory is visible to the host and not yet mapped. Freeing it unmaps it.
        let mapped = unsafe { vulkan.device.map_memory(buffer.memory, 0, vk::WHOLE_SIZE, Default::default()) }?;
        Ok(Self { buffer, mapped: mapped.cast() })
    }

    fn holding(vulkan: &'v Vulkan, bytes: &[u8]) -> Result<Self> {
        let staging = Self::new(vulkan, bytes.len())?;
        // SAFETY: the mapping covers the data and the padding, and nothing else refers to it.
        unsafe {
            staging.mapped.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            staging.mapped.add(bytes.len()).write_bytes(0, Buffer::PADDING);
        }
        Ok(staging)
    }

    fn read(&self) -> Vec<u8> {
        // SAFETY: the mapping covers `length` bytes, and the device has finished writing them.
        unsafe { std::slice::from_raw_parts(self.mapped, self.buffer.length) }.to_vec()
    }
}

/// A storage image, always in the general layout.
pub struct Image<'v> {
    vulkan: &'v Vulkan,
    handle: vk::Image,
    memory: vk::DeviceMemory,
    pub(super) view: vk::ImageView,
    whole: vk::BufferImageCopy,
    length: usize,
}

impl<'v> Image<'v> {
    pub(super) const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;

    /// The extents must have passed [`View::check`].
    fn holding(vulkan: &'v Vulkan, format: Format, extents: &[u32], bytes: &[u8]) -> Result<Self> {
        let limits = &vulkan.properties.limits;
        let (image_type, view_type, limit) = match extents.len() {
            1 => (vk::ImageType::TYPE_1D, vk::ImageViewType::TYPE_1D, limits.max_image_dimension1_d),
            2 => (vk::ImageType::TYPE_2D, vk::ImageViewType::TYPE_2D, limits.max_image_dimension2_d),
            _ => (vk::ImageType::TYPE_3D, vk::ImageViewType::TYPE_3D, limits.max_image_dimension3_d),
        };
        if extents.iter().any(|&extent| extent > limit) {
            return Err(Error::BadLaunch(format!("a texture of {extents:?} is past the device's limit of {limit}")));
        }
        let [width, height, depth] = three_extents(extents);
        let extent = vk::Extent3D { width, height, depth };
        let colour = vk::ImageAspectFlags::COLOR;
        let range = vk::ImageSubresourceRange::default().aspect_mask(colour).level_count(1).layer_count(1);
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(colour).layer_count(1);
        let whole = vk::BufferImageCopy::default().image_subresource(layers).image_extent(extent);
        let info = vk::ImageCreateInfo::default()
            .image_type(image_type)
            .format(vulkan_format(format))
            .extent(extent)
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(
                vk::ImageUsageFlags::STORAGE | vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST,
            );

        let (handle, memory, view) = Default::default();
        let mut image = Self { vulkan, handle, memory, view, whole, length: bytes.len() };
        let device = &vulkan.device;
        // SAFETY: the extents are within the device's limits, and the memory meets the image's requirements.
        unsafe {
            image.handle = device.create_image(&info, None)?;
            let needs = device.get_image_memory_requirements(image.handle);
            image.memory = allocate(vulkan, needs, vk::MemoryPropertyFlags::DEVICE_LOCAL)?;
            device.bind_image_memory(image.handle, image.memory, 0)?;
            let view = vk::ImageViewCreateInfo::default().image(image.handle).view_type(view_type).format(info.format);
            image.view = device.create_image_view(&view.subresource_range(range), None)?;
        }

        let staging = Staging::holding(vulkan, bytes)?;
        let to_general = vk::ImageMemoryBarrier::default()
            .image(image.handle)
            .subresource_range(range)
            .new_layout(Self::LAYOUT)
            .dst_access_mask(vk::AccessFlags::TRANSFER_WRITE);
        let (top, transfer) = (vk::PipelineStageFlags::TOP_OF_PIPE, vk::PipelineStageFlags::TRANSFER);
        // SAFETY: the staging buffer holds exactly the image's texels, and both outlive the submission.
        let fill = |queue: &super::Queue| unsafe {
            device.cmd_pipeline_barrier(queue.commands, top, transfer, Default::default(), &[], &[], &[to_general]);
            device.cmd_copy_buffer_to_image(
                queue.commands,
                staging.buffer.handle,
                image.handle,
                Self::LAYOUT,
                &[whole],
            );
        };
        vulkan.submit(fill).map(drop)?;
        Ok(image)
    }

    fn download(&self) -> Result<Vec<u8>> {
        let staging = Staging::new(self.vulkan, self.length)?;
        let (device, target) = (&self.vulkan.device, staging.buffer.handle);
        // SAFETY: the staging buffer has room for every texel, and both outlive the submission.
        let copy = |queue: &super::Queue| unsafe {
            device.cmd_copy_image_to_buffer(queue.commands, self.handle, Self::LAYOUT, target, &[self.whole]);
        };
        self.vulkan.submit(copy).map(drop)?;
        Ok(staging.read())
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        // SAFETY: the device is not using the image, since every submission waits. Null handles are ignored.
        unsafe {
            self.vulkan.device.destroy_image_view(self.view, None);
            self.vulkan.device.destroy_image(self.handle, None);
            self.vulkan.device.free_memory(self.memory, None);
        }
    }
}
