//! FXC as the library that every Windows has, for users who have no Windows SDK.

#![allow(unsafe_code, reason = "this file is the foreign interface to d3dcompiler_47.dll")]

use std::ffi::{CString, OsString, c_char, c_void};
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr;

use super::{Fxc, TOOL};
use crate::tools::device::{Error, Result, Shader};

const NAME: &str = "d3dcompiler_47.dll";

/// The methods of an `ID3DBlob`.
#[repr(C)]
struct BlobMethods {
    query_interface_and_add_ref: [*const c_void; 2],
    release: unsafe extern "system" fn(Blob) -> u32,
    pointer: unsafe extern "system" fn(Blob) -> *const u8,
    size: unsafe extern "system" fn(Blob) -> usize,
}
type Blob = *const *const BlobMethods;

type D3DCompile = unsafe extern "system" fn(
    source: *const u8,
    source_bytes: usize,
    source_name: *const c_char,
    macros: *const *const c_char,
    include_handler: *const c_void,
    entry: *const c_char,
    profile: *const c_char,
    flags: u32,
    effect_flags: u32,
    bytecode: &mut Blob,
    messages: &mut Blob,
) -> i32;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetModuleFileNameW(module: isize, name: *mut u16, capacity: u32) -> u32;
}

pub struct FxcLibrary {
    /// The file that Windows chose.
    pub path: PathBuf,
    compile: D3DCompile,
}

impl FxcLibrary {
    pub fn open() -> Result<FxcLibrary> {
        let missing = |error| Fxc::missing(Path::new(NAME), error);
        // SAFETY: the library's initialisers have no preconditions.
        let library = unsafe { libloading::os::windows::Library::new(NAME) }.map_err(missing)?;
        // SAFETY: this is the function's signature in `d3dcompiler.h`.
        let compile = *unsafe { library.get::<D3DCompile>(b"D3DCompile") }.map_err(missing)?;
        let mut name = vec![0; 1 << 15];
        // SAFETY: the buffer has the capacity given. `into_raw` keeps the library loaded, so `compile` stays valid.
        let length = unsafe { GetModuleFileNameW(library.into_raw(), name.as_mut_ptr(), name.len() as u32) };
        Ok(FxcLibrary { path: OsString::from_wide(&name[..length as usize]).into(), compile })
    }

    pub fn dxbc(&self, shader: &Shader) -> Result<Vec<u8>> {
        let c_string = |text: &str| CString::new(text).map_err(|error| Error::failed(TOOL, error));
        let entry = c_string(shader.entry)?;
        let mut macro_text = Vec::new();
        for (name, value) in &shader.defines {
            macro_text.extend([c_string(name)?, c_string(value)?]);
        }
        let mut macros: Vec<_> = macro_text.iter().map(|text| text.as_ptr()).collect();
        macros.extend([ptr::null(); 2]);

        let (mut bytecode, mut messages) = (ptr::null(), ptr::null());
        // SAFETY: every argument outlives the call, the macros are pairs that end with a null one, and each blob is
        // null or ours to release.
        let (status, bytecode, messages) = unsafe {
            let status = (self.compile)(
                shader.source.as_ptr(),
                shader.source.len(),
                c"kernel.hlsl".as_ptr(),
                macros.as_ptr(),
                ptr::null(),
                entry.as_ptr(),
                c"cs_5_1".as_ptr(),
                0,
                0,
                &mut bytecode,
                &mut messages,
            );
            (status, take_bytes(bytecode), take_bytes(messages))
        };
        if status < 0 {
            return Err(Error::Refused { tool: TOOL, messages: String::from_utf8_lossy(&messages).replace('\0', "") });
        }
        Ok(bytecode)
    }
}

/// # Safety
/// `blob` must be null, or a reference that the caller gives up.
unsafe fn take_bytes(blob: Blob) -> Vec<u8> {
    if blob.is_null() {
        return Vec::new();
    }
    // SAFETY: a COM object starts with a pointer to its methods, and a blob's bytes live until it is released.
    unsafe {
        let methods = &**blob;
        let bytes = std::slice::from_raw_parts((methods.pointer)(blob), (methods.size)(blob)).to_vec();
        (methods.release)(blob);
        bytes
    }
}
