//! A compute pipeline with its resources bound, ready to be recorded.

use std::ffi::CString;

use ash::vk;
use rustc_hash::FxHashMap;

use super::memory::{Image, Storage, vulkan_format};
use super::spirv::Module;
use super::{Vulkan, binding_of, descriptor_type, register_of};
use crate::tools::device::{Error, Register, Result, View};

/// Memory, seen through a view, at a register.
pub struct Binding<'a> {
    pub register: Register,
    pub view: &'a View,
    pub storage: &'a Storage<'a>,
}

/// The lifetime keeps the device and the bound memory alive.
pub struct Dispatch<'a> {
    vulkan: &'a Vulkan,
    groups: [u32; 3],
    objects: Objects,
}

/// Null until made, so that `Drop` also cleans up after a failure.
#[derive(Default)]
struct Objects {
    shader: vk::ShaderModule,
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
    pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
    texel_views: Vec<vk::BufferView>,
}

impl<'a> Dispatch<'a> {
    pub fn new(
        vulkan: &'a Vulkan,
        spirv: &[u32],
        entry: &str,
        groups: [u32; 3],
        bindings: &[Binding<'a>],
    ) -> Result<Self> {
        let module = Module::parse(spirv)?;
        check_fit(vulkan, &module, entry, bindings)?;
        // Where it can, the driver compiles without knowing the formats, as it must for Direct3D.
        let mut formats = FxHashMap::default();
        for binding in bindings {
            if let Some(format) = binding.view.format()
                && !vulkan.features.unknown_formats
            {
                formats.insert(binding_of(binding.register), format);
            }
        }
        let code = module.with_formats(&formats);
        let entry = CString::new(entry).map_err(|error| Error::BadLaunch(error.to_string()))?;
        let slots = bindings.iter().map(|binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding_of(binding.register))
                .descriptor_type(descriptor_type(binding.register, binding.view))
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        });
        let slots: Vec<_> = slots.collect();
        let sizes: Vec<_> =
            slots.iter().map(|slot| vk::DescriptorPoolSize { ty: slot.descriptor_type, descriptor_count: 1 }).collect();

        let mut dispatch = Self { vulkan, groups, objects: Objects::default() };
        let (device, made) = (&vulkan.device, &mut dispatch.objects);
        // SAFETY: each description borrows what it points to. The code is a compiler's output, and `check_fit` found
        // its entry point, its features and a binding for each of its resources.
        unsafe {
            made.shader = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            let set_layout = vk::DescriptorSetLayoutCreateInfo::default().bindings(&slots);
            made.set_layout = device.create_descriptor_set_layout(&set_layout, None)?;
            let set_layouts = [made.set_layout];
            let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            made.layout = device.create_pipeline_layout(&layout, None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE);
            let stage = stage.module(made.shader).name(&entry);
            let pipeline = vk::ComputePipelineCreateInfo::default().stage(stage).layout(made.layout);
            let pipelines = device.create_compute_pipelines(vk::PipelineCache::null(), &[pipeline], None);
            made.pipeline = pipelines.map_err(|(_, error)| error)?[0];
            let pool = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            made.pool = device.create_descriptor_pool(&pool, None)?;
            let set = vk::DescriptorSetAllocateInfo::default().descriptor_pool(made.pool).set_layouts(&set_layouts);
            made.set = device.allocate_descriptor_sets(&set)?[0];
        }
        for binding in bindings {
            dispatch.bind(binding)?;
        }
        Ok(dispatch)
    }

    fn bind(&mut self, &Binding { register, view, storage }: &Binding<'a>) -> Result<()> {
        let device = &self.vulkan.device;
        let write = vk::WriteDescriptorSet::default()
            .dst_set(self.objects.set)
            .dst_binding(binding_of(register))
            .descriptor_type(descriptor_type(register, view));
        // SAFETY: the set has this binding with this type, and the lifetime keeps the storage alive.
        let update = |write: vk::WriteDescriptorSet| unsafe { device.update_descriptor_sets(&[write], &[]) };
        let buffer = match (storage, view) {
            (Storage::Image(image), View::Texture { .. }) => {
                let image = vk::DescriptorImageInfo::default().image_view(image.view).image_layout(Image::LAYOUT);
                update(write.image_info(&[image]));
                return Ok(());
            }
            (Storage::Image(_), _) | (_, View::Texture { .. }) => {
                return Err(Error::BadLaunch(format!("{register} mixes up a texture and a buffer")));
            }
            (Storage::Buffer(buffer), _) => buffer,
        };
        view.check(register, buffer.length)?;
        let range = view.covered_bytes(buffer.length) as u64;
        let limits = &self.vulkan.properties.limits;
        let limit = match view {
            View::Typed(format) => u64::from(limits.max_texel_buffer_elements) * u64::from(format.bytes()),
            View::Constant => limits.max_uniform_buffer_range.into(),
            _ => limits.max_storage_buffer_range.into(),
        };
        if range > limit {
            return Err(Error::BadLaunch(format!("{register} has {range} bytes; the device's limit is {limit}")));
        }
        if let View::Typed(format) = view {
            let info = vk::BufferViewCreateInfo::default().buffer(buffer.handle).format(vulkan_format(*format));
            // SAFETY: the range is a whole number of texels, within the buffer's padding and the device's limit.
            let texels = unsafe { device.create_buffer_view(&info.range(range), None) }?;
            self.objects.texel_views.push(texels);
            update(write.texel_buffer_view(&[texels]));
        } else {
            update(write.buffer_info(&[vk::DescriptorBufferInfo { buffer: buffer.handle, offset: 0, range }]));
        }
        Ok(())
    }

    pub(super) fn record(&self, commands: vk::CommandBuffer) {
        let (device, made, [x, y, z]) = (&self.vulkan.device, &self.objects, self.groups);
        let compute = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: only `Vulkan::submit` hands out the command buffer, while it is recording, and it waits for the end.
        unsafe {
            device.cmd_bind_pipeline(commands, compute, made.pipeline);
            device.cmd_bind_descriptor_sets(commands, compute, made.layout, 0, &[made.set], &[]);
            device.cmd_dispatch(commands, x, y, z);
        }
    }
}

impl Drop for Dispatch<'_> {
    fn drop(&mut self) {
        let (device, made) = (&self.vulkan.device, &self.objects);
        // SAFETY: the device is not using these, since every submission waits. Null handles are ignored.
        unsafe {
            for &view in &made.texel_views {
                device.destroy_buffer_view(view, None);
            }
            device.destroy_descriptor_pool(made.pool, None);
            device.destroy_pipeline(made.pipeline, None);
            device.destroy_pipeline_layout(made.layout, None);
            device.destroy_descriptor_set_layout(made.set_layout, None);
            device.destroy_shader_module(made.shader, None);
        }
    }
}

/// Turns the mismatches that would crash a driver into errors.
fn check_fit(vulkan: &Vulkan, module: &Module, entry: &str, bindings: &[Binding]) -> Result<()> {
    if !module.has_entry(entry) {
        return Err(Error::BadLaunch(format!("the shader has no entry point `{entry}`")));
    }
    if let Some(ty) = module.type_missing_from(vulkan.features) {
        return Err(Error::BadLaunch(format!("the shader uses {ty}, which {} lacks", vulkan.name())));
    }
    for (_, slot) in module.bound_variables() {
        if !bindings.iter().any(|binding| binding_of(binding.register) == slot) {
            return Err(Error::BadLaunch(format!("the shader uses {}, and nothing is bound there", register_of(slot))));
        }
    }
    Ok(())
}
