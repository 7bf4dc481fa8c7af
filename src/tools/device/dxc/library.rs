//! Calls DXC's library through its COM interfaces.
//!
//! Two layouts of the method tables exist. On Windows and in current releases, an interface's own methods follow
//! `IUnknown`'s three. Older Linux and macOS builds give `IUnknown` a virtual destructor, which takes two more slots.

#![allow(unsafe_code, reason = "this file is the foreign interface to DXC")]

use std::ffi::c_void;
use std::path::Path;
use std::ptr::{self, NonNull};

use super::TOOL;
use crate::tools::device::{Error, Result};

#[repr(C)]
struct Guid(u32, u16, u16, [u8; 8]);

const COMPILER_CLASS: Guid = Guid(0x73e2_2d93, 0xe6ce, 0x47f3, [0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0]);
const COMPILER3: Guid = Guid(0x228b_4687, 0x5a6a, 0x4730, [0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54]);
const RESULT: Guid = Guid(0x5834_6cda, 0xdde7, 0x4497, [0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59]);
const UTF8: u32 = 65_001;

/// `DxcBuffer`.
#[repr(C)]
struct Source {
    text: *const u8,
    length: usize,
    code_page: u32,
}

#[cfg(windows)]
type WideChar = u16;
#[cfg(not(windows))]
type WideChar = u32;

fn wide(text: &str) -> Vec<WideChar> {
    #[cfg(windows)]
    let units = text.encode_utf16();
    #[cfg(not(windows))]
    let units = text.chars().map(u32::from);
    units.chain([0]).collect()
}

type This = *mut c_void;
type Status = i32;
type CreateInstance = unsafe extern "system" fn(&Guid, &Guid, &mut This) -> Status;
type Compile = unsafe extern "system" fn(This, &Source, *const *const WideChar, u32, This, &Guid, &mut This) -> Status;
type Getter<T> = unsafe extern "system" fn(This, &mut T) -> Status;
type Property<T> = unsafe extern "system" fn(This) -> T;

/// The slot of an interface's first own method, in each layout.
const AFTER_IUNKNOWN: usize = 3;
const AFTER_DESTRUCTORS: usize = 5;

/// An owned reference to a COM object.
struct Object(NonNull<c_void>);

impl Object {
    /// # Safety
    /// The object's table must have this slot, and `F` must be the function pointer type of what it holds.
    unsafe fn method<F: Copy>(&self, slot: usize) -> F {
        // SAFETY: a COM object starts with a pointer to its table, and the caller vouches for the slot.
        unsafe { *(*self.0.as_ptr().cast::<*const F>()).add(slot) }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `Release` is slot 2 in both layouts, and we own one reference.
        unsafe { self.method::<Property<u32>>(2)(self.0.as_ptr()) };
    }
}

pub struct Library {
    create_instance: CreateInstance,
    first_method: usize,
}

impl Library {
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the user named this file as DXC, whose initialisers have no preconditions.
        let library = unsafe { libloading::Library::new(path) }.map_err(|error| error.to_string())?;
        // SAFETY: this is the function's signature in `dxcapi.h`.
        let create_instance =
            *unsafe { library.get::<CreateInstance>(b"DxcCreateInstance") }.map_err(|error| error.to_string())?;
        // LLVM's global state does not survive being unloaded, and `create_instance` must stay valid.
        std::mem::forget(library);
        let compiler = new_compiler(create_instance)?;
        Ok(Self { create_instance, first_method: probe_layout(compiler) })
    }

    pub fn compile(&self, source: &str, arguments: &[String]) -> Result<Vec<u8>> {
        // A compiler object serves one thread at a time, and costs little to make.
        let compiler = new_compiler(self.create_instance).map_err(|reason| Error::failed(TOOL, reason))?;
        let arguments: Vec<_> = arguments.iter().map(|argument| wide(argument)).collect();
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let source = Source { text: source.as_ptr(), length: source.len(), code_page: UTF8 };
        let mut result = ptr::null_mut();
        // SAFETY: `Compile` is `IDxcCompiler3`'s first method. Its arguments outlive the call, and the include
        // handler may be null.
        let status = unsafe {
            let (this, count) = (compiler.0.as_ptr(), pointers.len() as u32);
            let compile = compiler.method::<Compile>(self.first_method);
            compile(this, &source, pointers.as_ptr(), count, ptr::null_mut(), &RESULT, &mut result)
        };
        let result = NonNull::new(result).map(Object);
        let result = result.ok_or_else(|| Error::failed(TOOL, format!("compilation ended with status {status:#x}")))?;

        let mut verdict: Status = -1;
        // SAFETY: an `IDxcResult` starts with `GetStatus`, `GetResult` and `GetErrorBuffer`.
        unsafe {
            result.method::<Getter<Status>>(self.first_method)(result.0.as_ptr(), &mut verdict);
            if verdict >= 0 {
                return Ok(self.blob(&result, self.first_method + 1));
            }
            let messages = self.blob(&result, self.first_method + 2);
            Err(Error::Refused { tool: TOOL, messages: String::from_utf8_lossy(&messages).replace('\0', "") })
        }
    }

    /// # Safety
    /// The method of `owner` in `slot` must give an `IDxcBlob` through its only parameter.
    unsafe fn blob(&self, owner: &Object, slot: usize) -> Vec<u8> {
        let mut blob = ptr::null_mut();
        // SAFETY: the caller vouches for the slot. A blob starts with `GetBufferPointer` and `GetBufferSize`, and its
        // bytes live until it is released.
        unsafe {
            owner.method::<Getter<This>>(slot)(owner.0.as_ptr(), &mut blob);
            let Some(blob) = NonNull::new(blob).map(Object) else { return Vec::new() };
            let start = blob.method::<Property<*const u8>>(self.first_method)(blob.0.as_ptr());
            let length = blob.method::<Property<usize>>(self.first_method + 1)(blob.0.as_ptr());
            if start.is_null() { Vec::new() } else { std::slice::from_raw_parts(start, length).to_vec() }
        }
    }
}

fn new_compiler(create_instance: CreateInstance) -> Result<Object, String> {
    let mut compiler = ptr::null_mut();
    // SAFETY: the library is never unloaded, and all three references are valid.
    let status = unsafe { create_instance(&COMPILER_CLASS, &COMPILER3, &mut compiler) };
    NonNull::new(compiler).map(Object).ok_or(format!("it has no IDxcCompiler3 (status {status:#x})"))
}

/// Finds the slot of an interface's first method, by a call that is valid in both layouts.
///
/// Slot 3 is either `Compile`, which answers null arguments with `E_INVALIDARG`, or the destructor that ends the
/// object's life without freeing it. Unlike a version number, this holds for builds from any commit.
fn probe_layout(compiler: Object) -> usize {
    if cfg!(windows) {
        return AFTER_IUNKNOWN;
    }
    const E_INVALIDARG: Status = 0x8007_0057_u32.cast_signed();
    type Probe = unsafe extern "system" fn(This, This, This, u32, This, &Guid, This) -> Status;
    // The object may be destroyed below, so it must never be released. That leaks one small allocation.
    let compiler = std::mem::ManuallyDrop::new(compiler);
    let null = ptr::null_mut();
    // SAFETY: `Compile` checks for null before anything else. A destructor takes only `this`, and these platforms'
    // calling conventions let a callee ignore further arguments. The object is not used again.
    let status = unsafe { compiler.method::<Probe>(3)(compiler.0.as_ptr(), null, null, 0, null, &RESULT, null) };
    if status == E_INVALIDARG { AFTER_IUNKNOWN } else { AFTER_DESTRUCTORS }
}

#[cfg(all(test, not(windows)))]
mod tests {
    use super::*;

    /// The test build of DXC has the older layout, so the current one is checked on a table made here.
    #[test]
    fn a_table_without_destructors_is_recognised() {
        extern "system" fn compile(_: This, _: This, _: This, _: u32, _: This, _: &Guid, _: This) -> Status {
            0x8007_0057_u32.cast_signed()
        }
        let table = [ptr::null(), ptr::null(), ptr::null(), compile as *const c_void];
        let mut object = table.as_ptr();
        assert_eq!(probe_layout(Object(NonNull::from(&mut object).cast())), AFTER_IUNKNOWN);
    }
}
