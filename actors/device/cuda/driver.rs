//! NVIDIA's driver, through cudarc's bindings. Its safe layer blocks in accessors and in `Drop`, so that is not used.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use rustc_hash::FxHashMap;

use super::interface::{Driver, Handle, Location, Shape, Unusable};
use super::nvrtc::Nvrtc;
use crate::error::{Result, error};
use crate::sync::lock;

/// cudarc panics at a symbol that the driver lacks, so all that this file calls are looked for first.
const SYMBOLS: [&str; 27] = [
    "cuCtxGetStreamPriorityRange",
    "cuCtxSetCurrent",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDeviceGetCount",
    "cuDeviceGetName",
    "cuDevicePrimaryCtxRetain",
    "cuDeviceTotalMem_v2",
    "cuDriverGetVersion",
    "cuEventCreate",
    "cuEventQuery",
    "cuEventRecord",
    "cuGetErrorName",
    "cuInit",
    "cuLaunchKernel",
    "cuMemAlloc_v2",
    "cuMemFreeHost",
    "cuMemFree_v2",
    "cuMemHostAlloc",
    "cuMemcpyAsync",
    "cuMemsetD8Async",
    "cuModuleGetFunction",
    "cuModuleLoadData",
    "cuStreamCreateWithPriority",
    "cuStreamDestroy_v2",
    "cuStreamSynchronize",
    "cuStreamWaitEvent",
];

const OLDEST_CUDA: i32 = 12;

macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        check(stringify!($function), sys::$function($($argument),*) as u32)
    };
}

// Codes are taken as numbers, since a newer driver has some that cudarc's enum lacks.
const OUT_OF_MEMORY: u32 = CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32;
const NO_DEVICE: u32 = CUresult::CUDA_ERROR_NO_DEVICE as u32;
const NOT_READY: u32 = CUresult::CUDA_ERROR_NOT_READY as u32;

fn check(function: &str, code: u32) -> Result<()> {
    match code {
        0 => Ok(()),
        OUT_OF_MEMORY => Err(error!(Memory, "the GPU's driver has no more ({function})")),
        _ => Err(error!(Device, "{function} gave {}", name_of(code))),
    }
}

fn name_of(code: u32) -> String {
    let mut name = std::ptr::null();
    // SAFETY: the function has this type, and gives text that lasts, or a null pointer.
    unsafe {
        let get = sys::culib().get::<extern "C" fn(u32, *mut *const std::ffi::c_char) -> u32>("cuGetErrorName");
        if get.is_ok_and(|get| get(code, &mut name) == 0) {
            CStr::from_ptr(name).to_string_lossy().into()
        } else {
            format!("error {code}")
        }
    }
}

type Opened = OnceLock<Result<Cuda, String>>;

/// The version of CUDA that the driver serves, and a place for each GPU.
static GPUS: LazyLock<Result<(i32, Vec<Opened>), Unusable>> = LazyLock::new(|| {
    // SAFETY: loading NVIDIA's library runs only its own set-up.
    if !unsafe { sys::is_culib_present() } {
        return Err(Unusable { cause: "there is no CUDA driver (libcuda.so)".into(), has_driver: false });
    }
    let unusable = |cause| Unusable { cause, has_driver: true };
    // SAFETY: the symbols are only looked for.
    let is_missing = |name: &&str| unsafe { sys::culib().get::<*const c_void>(name.as_bytes()) }.is_err();
    if let Some(name) = SYMBOLS.into_iter().find(is_missing) {
        return Err(unusable(format!("the CUDA driver lacks {name}")));
    }
    let (mut version, mut count) = (0, 0);
    // SAFETY: both pointers are to locals.
    let started = unsafe {
        match sys::cuInit(0) as u32 {
            NO_DEVICE => Ok(()),
            code => check("cuInit", code).and_then(|()| call!(cuDeviceGetCount(&mut count))),
        }
        .and_then(|()| call!(cuDriverGetVersion(&mut version)))
    };
    started.map_err(|cause| unusable(format!("the CUDA driver does not start: {cause}")))?;
    if count == 0 {
        Err(Unusable { cause: "the CUDA driver sees no GPU".into(), has_driver: false })
    } else if version / 1000 < OLDEST_CUDA {
        Err(unusable(format!("the driver serves CUDA {}, and {OLDEST_CUDA} is needed", version / 1000)))
    } else {
        Ok((version, (0..count).map(|_| OnceLock::new()).collect()))
    }
});

pub(super) fn open(place: usize) -> Result<&'static dyn Driver, Unusable> {
    let (version, gpus) = GPUS.as_ref().map_err(Clone::clone)?;
    let number = place % gpus.len();
    match gpus[number].get_or_init(|| Cuda::open(number, *version).map_err(|cause| cause.to_string())) {
        Ok(cuda) => Ok(cuda),
        Err(cause) => Err(Unusable { cause: cause.clone(), has_driver: true }),
    }
}

type Loaded = Arc<OnceLock<Result<Handle>>>;

/// Its context is the primary one, which other libraries use too. It and the kernels last as long as the process.
struct Cuda {
    context: Handle,
    description: String,
    memory: u64,
    nvrtc: Nvrtc,
    spare_events: Mutex<Vec<Handle>>,
    /// By source and name.
    kernels: Mutex<FxHashMap<(String, String), Loaded>>,
}

impl Handle {
    fn pointer<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// Of what `create` writes.
    fn of<T>(create: impl FnOnce(*mut *mut T) -> Result<()>) -> Result<Self> {
        let mut pointer = null_mut();
        create(&mut pointer).map(|()| Self(pointer.expose_provenance()))
    }
}

impl Cuda {
    fn open(number: usize, version: i32) -> Result<Self> {
        let (mut device, mut major, mut minor, mut memory, mut name) = (0, 0, 0, 0, [0_u8; 256]);
        // SAFETY: every pointer is to a local of the right type and size.
        unsafe {
            call!(cuDeviceGet(&mut device, number as i32))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            call!(cuDeviceTotalMem_v2(&mut memory, device))?;
            call!(cuDeviceGetAttribute(
                &mut major,
                CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                device
            ))?;
            call!(cuDeviceGetAttribute(
                &mut minor,
                CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                device
            ))?;
        }
        let nvrtc = Nvrtc::find(version / 1000, 10 * major + minor)?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let description = format!("GPU {number}, {name}, CUDA {}.{}, {nvrtc}", version / 1000, version % 1000 / 10);
        // SAFETY: the device is one of the driver's.
        let context = Handle::of(|context| unsafe { call!(cuDevicePrimaryCtxRetain(context, device)) })?;
        let (spare_events, kernels) = Default::default();
        Ok(Self { context, description, memory: memory as u64, nvrtc, spare_events, kernels })
    }

    fn compile_and_load(&self, source: &str, name: &str) -> Result<Handle> {
        let image = self.nvrtc.compile(source, name)?;
        let symbol = CString::new(name).map_err(|_| error!(Invalid, "{name:?} is no name for a kernel"))?;
        self.bind()?;
        // SAFETY: the image is NVRTC's, and the name ends in a zero.
        unsafe {
            let module = Handle::of(|module| call!(cuModuleLoadData(module, image.as_ptr().cast())))?;
            Handle::of(|kernel| call!(cuModuleGetFunction(kernel, module.pointer(), symbol.as_ptr()))).map_err(
                |cause| error!(Device, "the source has no `extern \"C\" __global__` function named `{name}`: {cause}"),
            )
        }
    }
}

impl Driver for Cuda {
    fn description(&self) -> &str {
        &self.description
    }

    fn memory(&self) -> u64 {
        self.memory
    }

    fn bind(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.context.pointer())) }
    }

    /// Not in stream order, which CUDA-aware MPI may refuse; and not write-combined, which the host reads slowly.
    fn allocate(&self, location: Location, bytes: usize) -> Result<usize> {
        self.bind()?;
        let mut address = 0;
        // SAFETY: both pointers are to locals.
        unsafe {
            match location {
                Location::Gpu => call!(cuMemAlloc_v2(&mut address, bytes)).map(|()| address as usize),
                Location::Pinned => Handle::of(|start| {
                    call!(cuMemHostAlloc(start, bytes, sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP))
                })
                .map(|start| start.0),
            }
        }
    }

    unsafe fn free(&self, location: Location, address: usize) {
        // SAFETY: the caller's promise.
        let _the_gpu_has_failed = self.bind().and_then(|()| unsafe {
            match location {
                Location::Gpu => call!(cuMemFree_v2(address as u64)),
                Location::Pinned => call!(cuMemFreeHost(Handle(address).pointer())),
            }
        });
    }

    fn open_stream(&self, is_urgent: bool) -> Result<Handle> {
        self.bind()?;
        let (mut usual, mut urgent, apart) = (0, 0, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: every pointer is to a local.
        unsafe {
            call!(cuCtxGetStreamPriorityRange(&mut usual, &mut urgent))?;
            Handle::of(|stream| {
                call!(cuStreamCreateWithPriority(stream, apart, if is_urgent { urgent } else { usual }))
            })
        }
    }

    unsafe fn close_stream(&self, stream: Handle) {
        // SAFETY: the caller's promise.
        let _the_gpu_has_failed = self.bind().and_then(|()| unsafe {
            call!(cuStreamSynchronize(stream.pointer())).and(call!(cuStreamDestroy_v2(stream.pointer())))
        });
    }

    unsafe fn record(&self, stream: Handle) -> Result<Handle> {
        let (spare, untimed) = (lock(&self.spare_events).pop(), sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32);
        // SAFETY: the caller's promise.
        unsafe {
            let event = spare.map_or_else(|| Handle::of(|event| call!(cuEventCreate(event, untimed))), Ok)?;
            call!(cuEventRecord(event.pointer(), stream.pointer())).map(|()| event)
        }
    }

    unsafe fn has_passed(&self, event: Handle) -> Result<bool> {
        // SAFETY: the caller's promise.
        match unsafe { sys::cuEventQuery(event.pointer()) } as u32 {
            NOT_READY => Ok(false),
            0 => Ok(true),
            code => Err(error!(
                Device,
                "{} has failed with {}, and cannot be used again by this process",
                self.description,
                name_of(code)
            )),
        }
    }

    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuStreamWaitEvent(stream.pointer(), event.pointer(), 0)) }
    }

    unsafe fn recycle(&self, event: Handle) {
        lock(&self.spare_events).push(event);
    }

    fn load(&self, source: &str, name: &str) -> Result<Handle> {
        let key = (source.to_owned(), name.to_owned());
        let loaded = lock(&self.kernels).entry(key.clone()).or_default().clone();
        // The cause may pass, as a lack of memory does.
        loaded
            .get_or_init(|| self.compile_and_load(source, name))
            .clone()
            .inspect_err(|_| drop(lock(&self.kernels).remove(&key)))
    }

    unsafe fn copy(&self, stream: Handle, from: usize, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyAsync(to as u64, from as u64, bytes, stream.pointer())) }
    }

    unsafe fn clear(&self, stream: Handle, address: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemsetD8Async(address as u64, 0, bytes, stream.pointer())) }
    }

    unsafe fn launch(&self, stream: Handle, kernel: Handle, shape: Shape, arguments: &[*const u64]) -> Result<()> {
        let (Shape { blocks: [a, b, c], threads: [x, y, z] }, arguments) =
            (shape, arguments.as_ptr().cast_mut().cast());
        // SAFETY: the caller's promise. The driver only reads the arguments, before it returns.
        unsafe { call!(cuLaunchKernel(kernel.pointer(), a, b, c, x, y, z, 0, stream.pointer(), arguments, null_mut())) }
    }
}
