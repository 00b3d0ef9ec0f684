//! Loads NVIDIA's libraries, and lists the functions of the driver that the back end calls.
//!
//! cudarc is not used for this. It tries `libcuda.so` first, which is often the toolkit's stub, and it fixes one CUDA
//! version for every crate of a build.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

#[cfg(feature = "cuda")]
pub(super) use libloading::Library;

use crate::base::{Result, error};

/// Only the first name is sure to be the driver.
const NAMES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];

/// Why there is no GPU to use.
#[derive(Clone)]
pub(crate) struct Unusable {
    pub cause: String,
    /// The host has a GPU, so the user should be told why it is not used.
    pub is_present: bool,
}

impl Unusable {
    pub fn present(cause: String) -> Self {
        Self { cause, is_present: true }
    }

    /// The driver reports no GPU, or is missing. A GPU still counts as present if the operating system has one and the
    /// user has not hidden it.
    pub(crate) fn absent(cause: &str) -> Self {
        let is_hidden = std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty() || list == "-1");
        Self { cause: cause.into(), is_present: !is_hidden && std::path::Path::new("/dev/nvidiactl").exists() }
    }
}

/// Without the `cuda` feature, no library can be opened.
#[cfg(not(feature = "cuda"))]
pub(super) struct Library;

#[cfg(not(feature = "cuda"))]
impl Library {
    pub unsafe fn new(_: &str) -> Result<Self, ()> {
        Err(())
    }

    pub unsafe fn get<T>(&self, _: &str) -> Result<&T, ()> {
        Err(())
    }
}

/// A context, a module, a function, a stream or an event. In cuda.h each is a pointer, which only the driver follows.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub(crate) struct Handle(pub usize);

/// A `CUdeviceptr`, or a pointer to pinned memory.
type Address = usize;

/// A list of pointers to the values of a kernel's parameters.
type Values = *const *const u64;

// The values of cuda.h.
const OUT_OF_MEMORY: c_uint = 2;
pub(super) const NO_DEVICE: c_uint = 100;
pub(super) const NOT_READY: c_uint = 600;
pub(super) const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];
pub(super) const PORTABLE_AND_MAPPED: c_uint = 1 | 2;
pub(super) const NON_BLOCKING: c_uint = 1;
pub(super) const WITHOUT_TIMING: c_uint = 2;

/// Defines a table of a library's functions. Each returns a code, which is 0 on success.
macro_rules! functions {
    ($table:ident: $($name:ident($($parameter:ty),*);)+) => {
        pub(super) struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> c_uint,)+
            _library: Library,
        }

        impl $table {
            /// # Safety
            ///
            /// The library's functions of these names have these types.
            unsafe fn of(library: Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: the caller's promise.
                    $($name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| concat!("lacks ", stringify!($name)))?,)+
                    _library: library,
                })
            }
        }
    };
}
pub(super) use functions;

/// Calls a function of the driver, and turns its code into a result.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $library.check(stringify!($function), ($library.$function)($($argument),*))
    };
}
pub(super) use call;

/// Like [`call!`], for a function that puts its result where its first parameter points. Leave that argument out.
macro_rules! fetch {
    ($library:expr, $function:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        call!($library, $function(&mut result $(, $argument)*)).map(|()| result)
    }};
}
pub(super) use fetch;

functions! {
    Functions:
    cuCtxEnablePeerAccess(Handle, c_uint);
    cuCtxGetCurrent(*mut Handle);
    cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int);
    cuCtxSetCurrent(Handle);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDriverGetVersion(*mut c_int);
    cuEventCreate(*mut Handle, c_uint);
    cuEventQuery(Handle);
    cuEventRecord(Handle, Handle);
    cuGetErrorName(c_uint, *mut *const c_char);
    cuInit(c_uint);
    cuLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, Values, *mut c_void);
    cuMemAlloc_v2(*mut Address, usize);
    cuMemFreeHost(Address);
    cuMemFree_v2(Address);
    cuMemHostAlloc(*mut Address, usize, c_uint);
    cuMemcpyAsync(Address, Address, usize, Handle);
    cuMemsetD8Async(Address, u8, usize, Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleLoadData(*mut Handle, *const c_void);
    cuStreamCreateWithPriority(*mut Handle, c_uint, c_int);
    cuStreamDestroy_v2(Handle);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, c_uint);
}

impl Functions {
    pub fn load() -> Result<Self, Unusable> {
        if cfg!(not(feature = "cuda")) {
            return Err(Unusable::absent("this program was built without ranktor's `cuda` feature"));
        }
        // SAFETY: loading NVIDIA's library runs only its own set-up.
        let Some(library) = NAMES.into_iter().find_map(|name| unsafe { Library::new(name) }.ok()) else {
            return Err(Unusable::absent("there is no CUDA driver (libcuda.so.1)"));
        };
        // SAFETY: it has the driver's name, and the types are those of cuda.h.
        unsafe { Self::of(library) }.map_err(|cause| Unusable::present(format!("the CUDA driver {cause}")))
    }

    pub fn check(&self, function: &str, code: c_uint) -> Result<()> {
        match code {
            0 => Ok(()),
            OUT_OF_MEMORY => Err(error!(Memory, "the GPU's driver has no more ({function})")),
            _ => Err(error!(Device, "{function} gave {}", self.name_of(code))),
        }
    }

    pub fn name_of(&self, code: c_uint) -> String {
        let mut name = std::ptr::null();
        // SAFETY: where the function succeeds, it returns a static string.
        unsafe {
            match (self.cuGetErrorName)(code, &mut name) {
                0 => CStr::from_ptr(name).to_string_lossy().into(),
                _ => format!("error {code}"),
            }
        }
    }
}
