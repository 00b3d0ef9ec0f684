//! Starts NVIDIA's driver, and holds what the ranks of a process share of each GPU: its context and its kernels.

use std::ffi::{CStr, CString};
use std::hash::Hash;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::library::{COMPUTE_CAPABILITY, Functions, Handle, NO_DEVICE, Unusable, call, fetch};
use super::nvrtc::Nvrtc;
use crate::base::{Error, Result, error, lock};

const OLDEST_CUDA: i32 = 12;

/// The driver of this process.
struct Started {
    library: Functions,
    /// The CUDA version that the driver supports, as 1000 * major + 10 * minor.
    version: i32,
    gpus: Vec<OnceLock<Result<Driver, Unusable>>>,
}

static DRIVER: LazyLock<Result<Started, Unusable>> = LazyLock::new(|| {
    let library = Functions::load()?;
    // SAFETY: `cuInit` comes first, and the pointers are to locals.
    let start = || unsafe {
        let count = match (library.cuInit)(0) {
            NO_DEVICE => 0,
            code => library.check("cuInit", code).and_then(|()| fetch!(library, cuDeviceGetCount()))?,
        };
        fetch!(library, cuDriverGetVersion()).map(|version| (count, version))
    };
    let (count, version) =
        start().map_err(|cause| Unusable::present(format!("the CUDA driver does not start: {cause}")))?;
    if count == 0 {
        Err(Unusable::absent("the CUDA driver sees no GPU"))
    } else if version / 1000 < OLDEST_CUDA {
        Err(Unusable::present(format!("the driver serves CUDA {}, and {OLDEST_CUDA} is needed", version / 1000)))
    } else {
        Ok(Started { library, version, gpus: (0..count).map(|_| OnceLock::new()).collect() })
    }
});

/// How many GPUs this process sees. The first call waits for the driver to start.
pub(crate) fn count_gpus() -> Result<usize, Unusable> {
    DRIVER.as_ref().map(|driver| driver.gpus.len()).map_err(Clone::clone)
}

/// Opens the GPU for the rank with this number on its host.
pub(super) fn open_driver(place: usize) -> Result<&'static Driver, Unusable> {
    let Started { library, version, gpus } = DRIVER.as_ref().map_err(Clone::clone)?;
    let number = place % gpus.len();
    let open = || Driver::open(library, number, *version).map_err(|cause| Unusable::present(cause.to_string()));
    let driver = gpus[number].get_or_init(open).as_ref().map_err(Clone::clone)?;
    static CONNECTED: Mutex<Vec<&Driver>> = Mutex::new(Vec::new());
    let connected = &mut *lock(&CONNECTED);
    if !connected.iter().any(|&other| std::ptr::eq(other, driver)) {
        for other in &*connected {
            driver.enable_access_to(other);
            other.enable_access_to(driver);
        }
        connected.push(driver);
    }
    Ok(driver)
}

/// One GPU, which any thread may call. Its context is the primary one, which other libraries use too. The context and
/// the kernels last as long as the process.
pub(crate) struct Driver {
    pub(super) library: &'static Functions,
    context: Handle,
    pub description: String,
    pub memory: u64,
    nvrtc: Nvrtc,
    pub(super) spare_events: Mutex<Vec<Handle>>,
    /// The loaded kernels, by the hash of their key.
    kernels: Mutex<FxHashMap<u128, Loaded>>,
}

type Loaded = Arc<OnceLock<Result<Handle>>>;

/// A guard that keeps a GPU current on its thread. Dropping it restores the context that was current before.
#[must_use]
pub(super) struct Binding(Option<(&'static Functions, Handle)>);

impl Drop for Binding {
    fn drop(&mut self) {
        // SAFETY: the context was current when the guard was made, or is null.
        let _the_gpu_has_failed = self.0.map(|(library, before)| unsafe { call!(library, cuCtxSetCurrent(before)) });
    }
}

impl Driver {
    fn open(library: &'static Functions, number: usize, version: i32) -> Result<Self> {
        let mut name = [0_u8; 256];
        // SAFETY: the pointer is to a local.
        let device = unsafe { fetch!(library, cuDeviceGet(number as i32)) }?;
        // SAFETY: the device is one of the driver's, and the name has room for this length and a zero.
        unsafe { call!(library, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device)) }?;
        // SAFETY: the device is one of the driver's.
        let memory = unsafe { fetch!(library, cuDeviceTotalMem_v2(device)) }? as u64;
        // SAFETY: as above.
        let attribute = |which| unsafe { fetch!(library, cuDeviceGetAttribute(which, device)) };
        let [major, minor] = COMPUTE_CAPABILITY.map(attribute);
        let nvrtc = Nvrtc::find(version / 1000, 10 * major? + minor?)?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let description = format!("GPU {number}, {name}, CUDA {}.{}, {nvrtc}", version / 1000, version % 1000 / 10);
        // SAFETY: the device is one of the driver's.
        let context = unsafe { fetch!(library, cuDevicePrimaryCtxRetain(device)) }?;
        let spare_events = Mutex::default();
        Ok(Self { library, context, description, memory, nvrtc, spare_events, kernels: Mutex::default() })
    }

    /// Makes this GPU current on this thread, also for other libraries.
    pub(super) fn bind(&self) -> Result<Binding> {
        // SAFETY: the pointer is to a local.
        let before = unsafe { fetch!(self.library, cuCtxGetCurrent()) }?;
        if before == self.context {
            return Ok(Binding(None));
        }
        // SAFETY: this context is never released.
        unsafe { call!(self.library, cuCtxSetCurrent(self.context)) }?;
        Ok(Binding(Some((self.library, before))))
    }

    /// Lets copies between two GPUs of this process go over NVLink or PCIe. If the hardware cannot do that, or the
    /// program has enabled it already, the call fails. Copies then still work, at worst through the host.
    fn enable_access_to(&self, peer: &Self) {
        // SAFETY: the peer's context is never released.
        let enable = |_binding| unsafe { call!(self.library, cuCtxEnablePeerAccess(peer.context, 0)) };
        let _copies_work_without = self.bind().and_then(enable);
    }

    /// Returns a kernel, which is compiled once in the process. `key` identifies the source and the name that `text`
    /// returns, so `text` is not called once the kernel is loaded.
    pub async fn kernel(&'static self, key: impl Hash, text: impl FnOnce() -> (String, String)) -> Result<Handle> {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        key.hash(&mut hasher);
        let key = hasher.digest128();
        let loaded = lock(&self.kernels).entry(key).or_default().clone();
        if let Some(&Ok(kernel)) = loaded.get() {
            return Ok(kernel);
        }
        let (source, name) = text();
        let load = move || loaded.get_or_init(|| self.compile_and_load(&source, &name)).clone();
        // A failure is not cached, since its cause may be temporary, as a lack of memory is.
        offload(move || load().inspect_err(|_| drop(lock(&self.kernels).remove(&key)))).await?
    }

    fn compile_and_load(&self, source: &str, name: &str) -> Result<Handle> {
        let image = self.nvrtc.compile(source, name)?;
        let symbol = CString::new(name).map_err(|_| error!(Invalid, "{name:?} is no name for a kernel"))?;
        let _binding = self.bind()?;
        // SAFETY: the image is NVRTC's.
        let module = unsafe { fetch!(self.library, cuModuleLoadData(image.as_ptr().cast())) }?;
        // SAFETY: the module was just loaded, and the name ends in a zero.
        unsafe { fetch!(self.library, cuModuleGetFunction(module, symbol.as_ptr())) }.map_err(|cause| {
            error!(Device, "the source has no `extern \"C\" __global__` function named `{name}`: {cause}")
        })
    }
}

/// Makes a call that blocks on another thread.
pub(super) async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::ended())
}
