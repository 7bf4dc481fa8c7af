//! Chooses a Vulkan device and turns on the features that shaders may need.

use std::sync::{Mutex, PoisonError};

use ash::vk;

use super::{Features, Queue, Vulkan};
use crate::tools::device::{Error, Result};

const HOW_TO_GET: &str = "Install your GPU's Vulkan driver, or Mesa's software driver \
                          (on Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers)";

/// An instance, with the loader that it came from.
pub struct Instance {
    pub handle: ash::Instance,
    _loader: ash::Entry,
}

impl Instance {
    fn new() -> Result<Self> {
        let missing = |why: String| Error::Missing(format!("Vulkan is not available: {why}. {HOW_TO_GET}"));
        // SAFETY: the system's Vulkan loader has no preconditions, and stays loaded for as long as the instance.
        let loader = unsafe { ash::Entry::load() }.map_err(|error| missing(error.to_string()))?;
        let application = vk::ApplicationInfo::default().application_name(c"sylvite").api_version(vk::API_VERSION_1_2);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: `info` borrows everything that it points to.
        let handle = unsafe { loader.create_instance(&info, None) }.map_err(|error| missing(error.to_string()))?;
        Ok(Self { handle, _loader: loader })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: `Vulkan` destroys its device before it drops its instance.
        unsafe { self.handle.destroy_instance(None) };
    }
}

/// A device that can run our shaders.
struct Candidate {
    physical: vk::PhysicalDevice,
    properties: vk::PhysicalDeviceProperties,
    queue_family: u32,
    timestamp_bits: u32,
}

impl Vulkan {
    /// Opens the best device whose name contains `wanted`, or else `SYLVITE_VULKAN_DEVICE`, in any letter case.
    /// A real GPU is preferred to a software one.
    pub fn open(wanted: Option<&str>) -> Result<Self> {
        let wanted = wanted.map(str::to_owned).or_else(|| std::env::var("SYLVITE_VULKAN_DEVICE").ok());
        let instance = Instance::new()?;
        let chosen = choose(&instance.handle, &wanted.unwrap_or_default())?;
        let (device, features) = create_device(&instance.handle, &chosen)?;
        let (physical, properties) = (chosen.physical, chosen.properties);
        let queue = Mutex::new(Queue { timestamp_bits: chosen.timestamp_bits, ..Queue::default() });
        let mut vulkan = Self { device, physical, properties, features, queue, instance };

        let (device, queue) = (&vulkan.device, vulkan.queue.get_mut().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: the device was made with one queue of this family. If a step fails, `Drop` frees the earlier ones.
        unsafe {
            queue.handle = device.get_device_queue(chosen.queue_family, 0);
            let pool = vk::CommandPoolCreateInfo::default().queue_family_index(chosen.queue_family);
            queue.pool = device.create_command_pool(&pool, None)?;
            let commands = vk::CommandBufferAllocateInfo::default().command_pool(queue.pool).command_buffer_count(1);
            queue.commands = device.allocate_command_buffers(&commands)?[0];
            let timestamps = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2);
            queue.timestamps = device.create_query_pool(&timestamps, None)?;
        }
        Ok(vulkan)
    }
}

pub fn name_of(properties: &vk::PhysicalDeviceProperties) -> String {
    properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned()
}

fn choose(instance: &ash::Instance, wanted: &str) -> Result<Candidate> {
    // SAFETY: the instance is alive.
    let all = unsafe { instance.enumerate_physical_devices() }.unwrap_or_default();
    let usable: Vec<_> = all.into_iter().filter_map(|physical| candidate(instance, physical)).collect();
    if usable.is_empty() {
        return Err(Error::Missing(format!("there is no Vulkan 1.2 device. {HOW_TO_GET}")));
    }
    let names = usable.iter().map(|device| name_of(&device.properties)).collect::<Vec<_>>().join(", ");
    let rank = |device: &Candidate| match device.properties.device_type {
        vk::PhysicalDeviceType::DISCRETE_GPU => 0,
        vk::PhysicalDeviceType::CPU => 2,
        _ => 1,
    };
    let is_wanted = |device: &Candidate| name_of(&device.properties).to_lowercase().contains(&wanted.to_lowercase());
    let best = usable.into_iter().filter(is_wanted).min_by_key(rank);
    best.ok_or_else(|| Error::Missing(format!("no Vulkan device is called `{wanted}`; the devices are: {names}")))
}

fn candidate(instance: &ash::Instance, physical: vk::PhysicalDevice) -> Option<Candidate> {
    // SAFETY: the handle came from this instance.
    let (properties, families) = unsafe {
        (
            instance.get_physical_device_properties(physical),
            instance.get_physical_device_queue_family_properties(physical),
        )
    };
    if properties.api_version < vk::API_VERSION_1_2 {
        return None;
    }
    let queue_family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
    let timestamp_bits = families[queue_family].timestamp_valid_bits;
    Some(Candidate { physical, properties, queue_family: queue_family as u32, timestamp_bits })
}

fn create_device(instance: &ash::Instance, chosen: &Candidate) -> Result<(ash::Device, Features)> {
    // Core Vulkan lets a stray write land anywhere in its buffer; this extension discards it, as Direct3D does.
    let robustness_name = ash::ext::robustness2::NAME;
    // SAFETY: the handle came from this instance.
    let extensions = unsafe { instance.enumerate_device_extension_properties(chosen.physical) }?;
    let has_robustness = extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(robustness_name));

    // The query fills these in with what the device has, and the same chain then asks for all of it.
    let mut storage16 = vk::PhysicalDevice16BitStorageFeatures::default();
    let mut float16 = vk::PhysicalDeviceShaderFloat16Int8Features::default();
    let mut atomics64 = vk::PhysicalDeviceShaderAtomicInt64Features::default();
    let mut layout = vk::PhysicalDeviceScalarBlockLayoutFeatures::default();
    let mut robustness = vk::PhysicalDeviceRobustness2FeaturesEXT::default();
    let mut chain = vk::PhysicalDeviceFeatures2::default()
        .push_next(&mut storage16)
        .push_next(&mut float16)
        .push_next(&mut atomics64)
        .push_next(&mut layout);
    let mut extension_names = Vec::new();
    if has_robustness {
        chain = chain.push_next(&mut robustness);
        extension_names.push(robustness_name.as_ptr());
    }
    // SAFETY: each structure in the chain is core in Vulkan 1.2, or belongs to an extension that the device has.
    unsafe { instance.get_physical_device_features2(chosen.physical, &mut chain) };
    let core = chain.features;

    let queues =
        [vk::DeviceQueueCreateInfo::default().queue_family_index(chosen.queue_family).queue_priorities(&[1.0])];
    let info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&extension_names)
        .push_next(&mut chain);
    // SAFETY: `info` borrows everything that it points to, and asks only for what the device reported.
    let device = unsafe { instance.create_device(chosen.physical, &info, None) }?;
    let features = Features {
        int16: core.shader_int16 == vk::TRUE,
        int64: core.shader_int64 == vk::TRUE,
        float16: float16.shader_float16 == vk::TRUE,
        float64: core.shader_float64 == vk::TRUE,
        unknown_formats: core.shader_storage_image_read_without_format == vk::TRUE
            && core.shader_storage_image_write_without_format == vk::TRUE,
    };
    Ok((device, features))
}
