//! The back end's [`Driver`] on NVIDIA's library.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::interface::{Binding, Driver, DriverHandle, MemoryKind, Unusable};
use super::library;
use super::library::Functions;
use super::library::{NO_DEVICE, NOT_READY};
use super::nvrtc::Nvrtc;
use crate::actors::device::backend::arguments::Shape;
use crate::base::{Result, error, lock};

const OLDEST_CUDA: i32 = 12;

macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $library.check(stringify!($function), ($library.$function)($($argument),*))
    };
}

/// The driver of this process.
struct Started {
    library: Functions,
    /// The CUDA version that the driver supports, as 1000 * major + 10 * minor.
    version: i32,
    gpus: Vec<OnceLock<Result<Cuda, String>>>,
}

static DRIVER: LazyLock<Result<Started, Unusable>> = LazyLock::new(|| {
    let library = Functions::load()?;
    let mut version = 0;
    let mut count = 0;
    // SAFETY: both pointers are to locals.
    let started = unsafe {
        match (library.cuInit)(0) {
            NO_DEVICE => Ok(()),
            code => library.check("cuInit", code).and_then(|()| call!(library, cuDeviceGetCount(&mut count))),
        }
        .and_then(|()| call!(library, cuDriverGetVersion(&mut version)))
    };
    started.map_err(|cause| Unusable::present(format!("the CUDA driver does not start: {cause}")))?;
    if count == 0 {
        Err(Unusable::absent("the CUDA driver sees no GPU"))
    } else if version / 1000 < OLDEST_CUDA {
        Err(Unusable::present(format!("the driver serves CUDA {}, and {OLDEST_CUDA} is needed", version / 1000)))
    } else {
        Ok(Started { library, version, gpus: (0..count).map(|_| OnceLock::new()).collect() })
    }
});

pub(super) fn count() -> Result<usize, Unusable> {
    DRIVER.as_ref().map(|driver| driver.gpus.len()).map_err(Clone::clone)
}

pub(super) fn open(place: usize) -> Result<&'static dyn Driver, Unusable> {
    let Started { library, version, gpus } = DRIVER.as_ref().map_err(Clone::clone)?;
    let number = place % gpus.len();
    match gpus[number].get_or_init(|| Cuda::open(library, number, *version).map_err(|cause| cause.to_string())) {
        Ok(cuda) => Ok(cuda),
        Err(cause) => Err(Unusable::present(cause.clone())),
    }
}

type Loaded = Arc<OnceLock<Result<DriverHandle>>>;

/// One GPU. Its context is the primary one, which other libraries use too. The context and the kernels last as long as
/// the process.
struct Cuda {
    library: &'static Functions,
    context: DriverHandle,
    description: String,
    memory: u64,
    nvrtc: Nvrtc,
    spare_events: Mutex<Vec<DriverHandle>>,
    /// The loaded kernels, by source and name.
    kernels: Mutex<FxHashMap<(String, String), Loaded>>,
}

impl DriverHandle {
    fn pointer<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// Returns the handle that `create` writes.
    fn of<T>(create: impl FnOnce(*mut *mut T) -> Result<()>) -> Result<Self> {
        let mut pointer = null_mut();
        create(&mut pointer).map(|()| Self(pointer.expose_provenance()))
    }
}

impl Cuda {
    fn open(library: &'static Functions, number: usize, version: i32) -> Result<Self> {
        let mut device = 0;
        let mut major = 0;
        let mut minor = 0;
        let mut memory = 0;
        let mut name = [0_u8; 256];
        // SAFETY: every pointer is to a local of the right type and size.
        unsafe {
            call!(library, cuDeviceGet(&mut device, number as i32))?;
            call!(library, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            call!(library, cuDeviceTotalMem_v2(&mut memory, device))?;
            call!(library, cuDeviceGetAttribute(&mut major, library::COMPUTE_CAPABILITY[0], device))?;
            call!(library, cuDeviceGetAttribute(&mut minor, library::COMPUTE_CAPABILITY[1], device))?;
        }
        let nvrtc = Nvrtc::find(version / 1000, 10 * major + minor)?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let description = format!("GPU {number}, {name}, CUDA {}.{}, {nvrtc}", version / 1000, version % 1000 / 10);
        // SAFETY: the device is one of the driver's.
        let context = DriverHandle::of(|context| unsafe { call!(library, cuDevicePrimaryCtxRetain(context, device)) })?;
        Ok(Self {
            library,
            context,
            description,
            memory: memory as u64,
            nvrtc,
            spare_events: Default::default(),
            kernels: Default::default(),
        })
    }

    fn compile_and_load(&self, source: &str, name: &str) -> Result<DriverHandle> {
        let image = self.nvrtc.compile(source, name)?;
        let symbol = CString::new(name).map_err(|_| error!(Invalid, "{name:?} is no name for a kernel"))?;
        let _binding = self.bind()?;
        // SAFETY: the image is NVRTC's, and the name ends in a zero.
        unsafe {
            let module =
                DriverHandle::of(|module| call!(self.library, cuModuleLoadData(module, image.as_ptr().cast())))?;
            DriverHandle::of(|kernel| {
                call!(self.library, cuModuleGetFunction(kernel, module.pointer(), symbol.as_ptr()))
            })
            .map_err(|cause| {
                error!(Device, "the source has no `extern \"C\" __global__` function named `{name}`: {cause}")
            })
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

    fn bind(&self) -> Result<Binding> {
        let library = self.library;
        // SAFETY: this context is never released, and the other was current a moment ago or is null.
        unsafe {
            let before = DriverHandle::of(|context| call!(library, cuCtxGetCurrent(context)))?;
            if before.0 == self.context.0 {
                return Ok(Binding(None));
            }
            call!(library, cuCtxSetCurrent(self.context.pointer()))?;
            Ok(Binding(Some(Box::new(move || drop(call!(library, cuCtxSetCurrent(before.pointer())))))))
        }
    }

    /// The memory is not stream-ordered, which CUDA-aware MPI may refuse, and not write-combined, which the host reads
    /// slowly.
    fn allocate(&self, location: MemoryKind, bytes: usize) -> Result<usize> {
        let _binding = self.bind()?;
        let mut address = 0;
        // SAFETY: both pointers are to locals.
        unsafe {
            match location {
                MemoryKind::Gpu => call!(self.library, cuMemAlloc_v2(&mut address, bytes)).map(|()| address as usize),
                MemoryKind::Pinned => DriverHandle::of(|start| {
                    call!(self.library, cuMemHostAlloc(start, bytes, library::PORTABLE_AND_MAPPED))
                })
                .map(|start| start.0),
            }
        }
    }

    unsafe fn free(&self, location: MemoryKind, address: usize) {
        // SAFETY: the caller's promise.
        let _the_gpu_has_failed = self.bind().and_then(|_binding| unsafe {
            match location {
                MemoryKind::Gpu => call!(self.library, cuMemFree_v2(address as u64)),
                MemoryKind::Pinned => call!(self.library, cuMemFreeHost(DriverHandle(address).pointer())),
            }
        });
    }

    fn open_stream(&self, is_urgent: bool) -> Result<DriverHandle> {
        let _binding = self.bind()?;
        let mut usual = 0;
        let mut urgent = 0;
        // SAFETY: every pointer is to a local.
        unsafe {
            call!(self.library, cuCtxGetStreamPriorityRange(&mut usual, &mut urgent))?;
            DriverHandle::of(|stream| {
                call!(
                    self.library,
                    cuStreamCreateWithPriority(stream, library::NON_BLOCKING, if is_urgent { urgent } else { usual })
                )
            })
        }
    }

    unsafe fn close_stream(&self, stream: DriverHandle) {
        // SAFETY: the caller's promise.
        let _the_gpu_has_failed = self.bind().and_then(|_binding| unsafe {
            call!(self.library, cuStreamSynchronize(stream.pointer()))
                .and(call!(self.library, cuStreamDestroy_v2(stream.pointer())))
        });
    }

    unsafe fn record(&self, stream: DriverHandle) -> Result<DriverHandle> {
        let spare = lock(&self.spare_events).pop();
        // SAFETY: the caller's promise.
        unsafe {
            let event = spare.map_or_else(
                || DriverHandle::of(|event| call!(self.library, cuEventCreate(event, library::WITHOUT_TIMING))),
                Ok,
            )?;
            call!(self.library, cuEventRecord(event.pointer(), stream.pointer())).map(|()| event)
        }
    }

    unsafe fn has_passed(&self, event: DriverHandle) -> Result<bool> {
        // SAFETY: the caller's promise.
        match unsafe { (self.library.cuEventQuery)(event.pointer()) } {
            NOT_READY => Ok(false),
            0 => Ok(true),
            code => Err(error!(
                Device,
                "{} has failed with {}, and cannot be used again by this process",
                self.description,
                self.library.name_of(code)
            )),
        }
    }

    unsafe fn wait(&self, stream: DriverHandle, event: DriverHandle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.library, cuStreamWaitEvent(stream.pointer(), event.pointer(), 0)) }
    }

    unsafe fn recycle(&self, event: DriverHandle) {
        lock(&self.spare_events).push(event);
    }

    fn load(&self, source: &str, name: &str) -> Result<DriverHandle> {
        let key = (source.to_owned(), name.to_owned());
        let loaded = lock(&self.kernels).entry(key.clone()).or_default().clone();
        // A failure is not cached, since its cause may be temporary, as a lack of memory is.
        loaded
            .get_or_init(|| self.compile_and_load(source, name))
            .clone()
            .inspect_err(|_| drop(lock(&self.kernels).remove(&key)))
    }

    unsafe fn copy(&self, stream: DriverHandle, from: usize, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.library, cuMemcpyAsync(to as u64, from as u64, bytes, stream.pointer())) }
    }

    unsafe fn clear(&self, stream: DriverHandle, address: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.library, cuMemsetD8Async(address as u64, 0, bytes, stream.pointer())) }
    }

    unsafe fn launch(
        &self,
        stream: DriverHandle,
        kernel: DriverHandle,
        shape: Shape,
        arguments: &[*const u64],
    ) -> Result<()> {
        let Shape { blocks: [a, b, c], threads: [x, y, z] } = shape;
        let arguments = arguments.as_ptr().cast_mut().cast();
        // SAFETY: the caller's promise. The driver only reads the arguments, before it returns.
        unsafe {
            call!(
                self.library,
                cuLaunchKernel(kernel.pointer(), a, b, c, x, y, z, 0, stream.pointer(), arguments, null_mut())
            )
        }
    }
}
