//! Runs Direct3D-style compute shaders on any Vulkan 1.2 device.
//!
//! [`Vulkan::run`] does one launch from bytes to bytes. The benchmark uses the parts that it is made of: a [`Buffer`]
//! stays on the device, a [`Dispatch`] binds buffers to a shader, and [`Vulkan::time`] runs a list of dispatches.

#![allow(unsafe_code, reason = "this module is the foreign interface to Vulkan")]

mod dispatch;
mod memory;
mod open;
#[cfg(feature = "cli")]
pub mod race;
mod spirv;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ash::vk;

use super::{Error, Launch, Register, Result, View};
pub(super) use dispatch::{Binding, Dispatch};
pub(super) use memory::{Buffer, Storage};

const TOOL: &str = "Vulkan";

impl From<vk::Result> for Error {
    fn from(result: vk::Result) -> Self {
        Self::failed(TOOL, result)
    }
}

/// Vulkan has one range of bindings where Direct3D has three classes of register, so they are laid end to end.
fn binding_of(register: Register) -> u32 {
    match register {
        Register::B(index) => index,
        Register::T(index) => Register::COUNT + index,
        Register::U(index) => 2 * Register::COUNT + index,
    }
}

/// The inverse of [`binding_of`].
fn register_of(binding: u32) -> Register {
    let index = binding % Register::COUNT;
    match binding / Register::COUNT {
        0 => Register::B(index),
        1 => Register::T(index),
        _ => Register::U(index),
    }
}

/// What DXC needs to make SPIR-V for this module.
pub(super) fn dxc_flags() -> Vec<String> {
    let (t, u) = (binding_of(Register::T(0)), binding_of(Register::U(0)));
    let flags = format!("-spirv -fspv-target-env=vulkan1.1 -fvk-use-dx-layout -fvk-t-shift {t} 0 -fvk-u-shift {u} 0");
    flags.split(' ').map(str::to_owned).collect()
}

/// An open device. Threads may share one: they compile pipelines in parallel and take turns at the queue.
pub struct Vulkan {
    device: ash::Device,
    physical: vk::PhysicalDevice,
    properties: vk::PhysicalDeviceProperties,
    features: Features,
    queue: Mutex<Queue>,
    /// Declared last, so that it is dropped last.
    instance: open::Instance,
}

/// What a device has of the optional features. [`Vulkan::run`] refuses a shader that uses a type it lacks.
#[derive(Clone, Copy, Debug)]
struct Features {
    int16: bool,
    int64: bool,
    float16: bool,
    float64: bool,
    /// Whether a shader can read and write a typed resource without declaring its format.
    unknown_formats: bool,
}

/// The queue, and the objects that every submission reuses.
#[derive(Default)]
struct Queue {
    handle: vk::Queue,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    timestamps: vk::QueryPool,
    timestamp_bits: u32,
}

impl Vulkan {
    /// The device's name, as its driver gives it.
    pub fn name(&self) -> String {
        open::name_of(&self.properties)
    }

    /// The device and its driver, with their versions.
    #[cfg(feature = "cli")]
    pub fn description(&self) -> String {
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
        // SAFETY: the handle came from this instance, and the structure is core in Vulkan 1.2.
        unsafe { self.instance.handle.get_physical_device_properties2(self.physical, &mut chain) };
        let [name, info] = [driver.driver_name_as_c_str(), driver.driver_info_as_c_str()]
            .map(|text| text.unwrap_or_default().to_string_lossy());
        let api = [vk::api_version_major, vk::api_version_minor, vk::api_version_patch]
            .map(|part| part(self.properties.api_version));
        format!("{}, driver {name} {info}, API {}.{}.{}", self.name(), api[0], api[1], api[2])
    }

    /// Runs SPIR-V from [`Dxc::spirv`](super::Dxc::spirv), and returns the final bytes of each resource.
    ///
    /// As in Direct3D, a read outside a resource gives zero and a write outside it does nothing.
    pub fn run(&self, spirv: &[u32], entry: &str, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        let described = launch.checked_bindings()?;
        let mut storages = Vec::new();
        for &(_, view, bytes) in &described {
            storages.push(Storage::holding(self, view, bytes)?);
        }
        let mut bindings = Vec::new();
        for (&(register, view, _), storage) in described.iter().zip(&storages) {
            bindings.push(Binding { register, view, storage });
        }
        let dispatch = Dispatch::new(self, spirv, entry, launch.groups, &bindings)?;
        drop(self.submit(|queue| dispatch.record(queue.commands))?);

        let mut results = Vec::new();
        for (resource, storage) in launch.resources.iter().zip(&storages) {
            results.push(match resource.register {
                Register::U(_) => storage.download()?,
                Register::B(_) | Register::T(_) => resource.bytes.clone(),
            });
        }
        Ok(results)
    }

    /// Runs the dispatches in order, `repeats` times over, and returns the device's mean time for one pass.
    pub(super) fn time(&self, dispatches: &[Dispatch], repeats: u32) -> Result<Duration> {
        if self.properties.limits.timestamp_compute_and_graphics == vk::FALSE {
            return Err(Error::failed(TOOL, format!("{} has no timestamps", self.name())));
        }
        let queue = self.submit(|queue| {
            // SAFETY: the command buffer is recording, and the pool has two queries.
            let stamp = |query| unsafe {
                self.device.cmd_reset_query_pool(queue.commands, queue.timestamps, query, 1);
                let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
                self.device.cmd_write_timestamp(queue.commands, stage, queue.timestamps, query);
            };
            stamp(0);
            let compute = vk::PipelineStageFlags::COMPUTE_SHADER;
            for _ in 0..repeats {
                for dispatch in dispatches {
                    dispatch.record(queue.commands);
                    self.barrier(queue.commands, compute, compute);
                }
            }
            stamp(1);
        })?;
        let mut ticks = [0_u64; 2];
        // SAFETY: both queries were written by the submission above, and we still hold the queue.
        unsafe { self.device.get_query_pool_results(queue.timestamps, 0, &mut ticks, vk::QueryResultFlags::TYPE_64) }?;
        let elapsed = ticks[1].wrapping_sub(ticks[0]) & (u64::MAX >> (64 - queue.timestamp_bits));
        let nanoseconds = elapsed as f64 * f64::from(self.properties.limits.timestamp_period);
        Ok(Duration::from_secs_f64(nanoseconds * 1e-9) / repeats)
    }

    /// Records commands, runs them and waits, so that no object is ever in use by the device outside this call.
    fn submit(&self, record: impl FnOnce(&Queue)) -> Result<std::sync::MutexGuard<'_, Queue>> {
        let queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let commands = [queue.commands];
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        // SAFETY: the lock makes this the only user of the queue and the pool, and the last submission has finished.
        unsafe {
            self.device.reset_command_pool(queue.pool, vk::CommandPoolResetFlags::empty())?;
            self.device.begin_command_buffer(queue.commands, &vk::CommandBufferBeginInfo::default())?;
            record(&queue);
            self.barrier(queue.commands, all, all | vk::PipelineStageFlags::HOST);
            self.device.end_command_buffer(queue.commands)?;
            let submission = vk::SubmitInfo::default().command_buffers(&commands);
            self.device.queue_submit(queue.handle, &[submission], vk::Fence::null())?;
            self.device.queue_wait_idle(queue.handle)?;
        }
        Ok(queue)
    }

    /// Makes what stage `from` has written visible to stage `to`.
    fn barrier(&self, commands: vk::CommandBuffer, from: vk::PipelineStageFlags, to: vk::PipelineStageFlags) {
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE);
        // SAFETY: only `submit` hands out the command buffer, while it is recording.
        unsafe { self.device.cmd_pipeline_barrier(commands, from, to, Default::default(), &[barrier], &[], &[]) };
    }
}

impl Drop for Vulkan {
    fn drop(&mut self) {
        let queue = self.queue.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: every other object borrows `self`, so is gone, and the device is idle between submissions.
        unsafe {
            self.device.destroy_query_pool(queue.timestamps, None);
            self.device.destroy_command_pool(queue.pool, None);
            self.device.destroy_device(None);
        }
    }
}

fn descriptor_type(register: Register, view: &View) -> vk::DescriptorType {
    match (view, register) {
        (View::Constant, _) => vk::DescriptorType::UNIFORM_BUFFER,
        (View::Raw | View::Structured { .. }, _) => vk::DescriptorType::STORAGE_BUFFER,
        (View::Texture { .. }, _) => vk::DescriptorType::STORAGE_IMAGE,
        (View::Typed(_), Register::T(_)) => vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
        (View::Typed(_), _) => vk::DescriptorType::STORAGE_TEXEL_BUFFER,
    }
}
