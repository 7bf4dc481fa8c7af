//! Lists the Direct3D 12 devices of a Windows machine.
#![allow(unsafe_code, reason = "COM is a foreign interface")]

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use libloading::Library;

/// A GUID, as its four fields.
#[repr(C)]
struct InterfaceId(u32, u16, u16, [u8; 8]);

const FACTORY: InterfaceId = InterfaceId(0x770aae78, 0xf26f, 0x4dba, [0xa8, 0x29, 0x25, 0x3c, 0x83, 0xd1, 0xb3, 0x87]);
const DEVICE: InterfaceId = InterfaceId(0x189819f1, 0x1db6, 0x4b57, [0xbe, 0x54, 0x18, 0x21, 0x33, 0x9b, 0x85, 0xf7]);
const FEATURE_LEVEL_11_0: u32 = 0xb000;
const FEATURE_SHADER_MODEL: u32 = 7;

// Places in the tables of IUnknown, IDXGIAdapter, IDXGIFactory1 and ID3D12Device.
const RELEASE: usize = 2;
const GET_DESC: usize = 8;
const ENUM_ADAPTERS_1: usize = 12;
const CHECK_FEATURE_SUPPORT: usize = 13;

type Object = *mut *const *const c_void;

/// `DXGI_ADAPTER_DESC`, of which only the name is read.
#[repr(C)]
struct AdapterDescription {
    name: [u16; 128],
    rest: [u64; 6],
}

/// The name and the highest shader model, times ten, of each adapter that has Direct3D 12.
pub fn devices() -> Result<Vec<(String, u32)>, libloading::Error> {
    type CreateFactory = unsafe extern "system" fn(&InterfaceId, &mut Object) -> i32;
    type CreateDevice = unsafe extern "system" fn(Object, u32, &InterfaceId, &mut Object) -> i32;
    type EnumAdapters = unsafe extern "system" fn(Object, u32, &mut Object) -> i32;

    let mut devices = Vec::new();
    // SAFETY: these are the system's libraries, each function has the type that its header gives it, and an object is
    // used only between the call that has made it and its release.
    unsafe {
        // A driver may leave threads in these, so they are never unloaded.
        let dxgi = mem::ManuallyDrop::new(Library::new("dxgi.dll")?);
        let d3d12 = mem::ManuallyDrop::new(Library::new("d3d12.dll")?);
        let create_device = d3d12.get::<CreateDevice>(b"D3D12CreateDevice")?;
        let mut factory = ptr::null_mut();
        if dxgi.get::<CreateFactory>(b"CreateDXGIFactory1")?(&FACTORY, &mut factory) < 0 {
            return Ok(devices);
        }
        for index in 0.. {
            let mut adapter = ptr::null_mut();
            if method::<EnumAdapters>(factory, ENUM_ADAPTERS_1)(factory, index, &mut adapter) < 0 {
                break;
            }
            let mut device = ptr::null_mut();
            if create_device(adapter, FEATURE_LEVEL_11_0, &DEVICE, &mut device) >= 0 {
                devices.push((name_of(adapter), highest_shader_model(device)));
                release(device);
            }
            release(adapter);
        }
        release(factory);
    }
    Ok(devices)
}

/// # Safety
/// `adapter` is a live IDXGIAdapter.
unsafe fn name_of(adapter: Object) -> String {
    type GetDesc = unsafe extern "system" fn(Object, &mut AdapterDescription) -> i32;
    let mut description = AdapterDescription { name: [0; 128], rest: [0; 6] };
    // SAFETY: the description is as large as the one that is written.
    unsafe { method::<GetDesc>(adapter, GET_DESC)(adapter, &mut description) };
    String::from_utf16_lossy(description.name.split(|&unit| unit == 0).next().unwrap_or_default())
}

/// # Safety
/// `device` is a live ID3D12Device.
unsafe fn highest_shader_model(device: Object) -> u32 {
    type CheckFeatureSupport = unsafe extern "system" fn(Object, u32, &mut u32, u32) -> i32;
    // A runtime refuses the question if it has not heard of the model that is asked about.
    for mut model in (0x60..=0x69).rev() {
        // SAFETY: the data of this feature is one word.
        let result = unsafe {
            method::<CheckFeatureSupport>(device, CHECK_FEATURE_SUPPORT)(device, FEATURE_SHADER_MODEL, &mut model, 4)
        };
        if result >= 0 {
            return model / 16 * 10 + model % 16;
        }
    }
    51
}

/// # Safety
/// `object` is live, and is not used again.
unsafe fn release(object: Object) {
    // SAFETY: every COM object has this method.
    unsafe { method::<unsafe extern "system" fn(Object) -> u32>(object, RELEASE)(object) };
}

/// # Safety
/// `object` is live, and `Function` is the type of the method at this place in its table.
unsafe fn method<Function>(object: Object, place: usize) -> Function {
    // SAFETY: a COM object starts with the address of its table.
    unsafe { mem::transmute_copy(&*(*object).add(place)) }
}

/// The FXC that Halide's runtime would load in a program: the one beside that, or else the system's.
pub fn fxc_library(program: Option<&Path>) -> Option<PathBuf> {
    const NAME: &str = "d3dcompiler_47.dll";
    let mut candidates = program.map(|program| program.with_file_name(NAME)).into_iter().chain([NAME.into()]);
    // SAFETY: loading FXC has no preconditions.
    candidates.find(|path| unsafe { Library::new(path) }.is_ok())
}
