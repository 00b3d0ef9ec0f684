//! NVIDIA's driver library, and the functions of it that the back end calls.
//!
//! cudarc is not used for this. It tries `libcuda.so` first, which is often the toolkit's stub, and it fixes one CUDA
//! version for every crate of a build.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libloading::Library;

use super::interface::Unusable;
use crate::base::{Result, error};

/// Only the first name is sure to be the driver.
const NAMES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];

/// A context, a module, a function, a stream or an event.
type Raw = *mut c_void;

// The values of cuda.h.
const OUT_OF_MEMORY: c_uint = 2;
pub(super) const NO_DEVICE: c_uint = 100;
pub(super) const NOT_READY: c_uint = 600;
pub(super) const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];
pub(super) const PORTABLE_AND_MAPPED: c_uint = 1 | 2;
pub(super) const NON_BLOCKING: c_uint = 1;
pub(super) const WITHOUT_TIMING: c_uint = 2;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)+) => {
        pub(crate) struct Functions {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> c_uint,)+
            _library: Library,
        }

        impl Functions {
            /// # Safety
            ///
            /// The library is NVIDIA's driver.
            unsafe fn of(library: Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: the types are those of cuda.h.
                    $($name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| format!("the CUDA driver lacks {}", stringify!($name)))?,)+
                    _library: library,
                })
            }
        }
    };
}

functions! {
    cuCtxGetCurrent(*mut Raw);
    cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int);
    cuCtxSetCurrent(Raw);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut Raw, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDriverGetVersion(*mut c_int);
    cuEventCreate(*mut Raw, c_uint);
    cuEventQuery(Raw);
    cuEventRecord(Raw, Raw);
    cuGetErrorName(c_uint, *mut *const c_char);
    cuInit(c_uint);
    cuLaunchKernel(Raw, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Raw, *mut Raw, *mut Raw);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFreeHost(Raw);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut Raw, usize, c_uint);
    cuMemcpyAsync(u64, u64, usize, Raw);
    cuMemsetD8Async(u64, u8, usize, Raw);
    cuModuleGetFunction(*mut Raw, Raw, *const c_char);
    cuModuleLoadData(*mut Raw, *const c_void);
    cuStreamCreateWithPriority(*mut Raw, c_uint, c_int);
    cuStreamDestroy_v2(Raw);
    cuStreamSynchronize(Raw);
    cuStreamWaitEvent(Raw, Raw, c_uint);
}

impl Functions {
    pub fn load() -> Result<Self, Unusable> {
        // SAFETY: loading NVIDIA's library runs only its own set-up.
        let Some(library) = NAMES.into_iter().find_map(|name| unsafe { Library::new(name) }.ok()) else {
            return Err(Unusable::absent("there is no CUDA driver (libcuda.so.1)"));
        };
        // SAFETY: it has the driver's name.
        unsafe { Self::of(library) }.map_err(Unusable::present)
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
