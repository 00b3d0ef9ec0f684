//! NVRTC, which compiles CUDA C to a GPU's machine code. PTX is not used, since an older driver would refuse newer PTX.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt;
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::base::{Result, error};

const LIBRARIES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];

type Program = *mut c_void;
type Texts = *const *const c_char;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Program, *mut c_char) -> c_int;

pub(super) struct Nvrtc {
    version: [c_int; 2],
    /// The compute capability, such as 90 for `sm_90`.
    architecture: c_int,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: (Size, Fetch),
    image: (Size, Fetch),
    _library: Library,
}

impl Nvrtc {
    /// Loads the newest NVRTC that knows this GPU, and whose code this driver accepts.
    pub fn find(driver_major: c_int, architecture: c_int) -> Result<Self> {
        let mut refused = None;
        for name in LIBRARIES {
            // SAFETY: loading NVIDIA's library runs only its own set-up.
            let Ok(library) = (unsafe { Library::new(name) }) else { continue };
            // SAFETY: it is NVRTC.
            match unsafe { Self::new(library, driver_major, architecture) } {
                Ok(nvrtc) => return Ok(nvrtc),
                Err(cause) => refused = refused.or(Some(format!("{name} {cause}"))),
            }
        }
        let cause = refused.unwrap_or_else(|| "the CUDA driver is there and NVRTC (libnvrtc.so) is not".into());
        Err(error!(Device, "{cause}; put the NVRTC of CUDA {driver_major} on LD_LIBRARY_PATH"))
    }

    /// # Safety
    ///
    /// The library is NVRTC.
    unsafe fn new(library: Library, driver_major: c_int, architecture: c_int) -> Result<Self, String> {
        macro_rules! function {
            ($name:literal) => {
                *library.get($name).map_err(|_| format!("lacks {}", $name))?
            };
        }
        // SAFETY: the types are those of nvrtc.h, and the list of architectures has the length that NVRTC reports.
        unsafe {
            let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int = function!("nvrtcVersion");
            let [count, list]: [unsafe extern "C" fn(*mut c_int) -> c_int; 2] =
                [function!("nvrtcGetNumSupportedArchs"), function!("nvrtcGetSupportedArchs")];
            let mut major = 0;
            let mut minor = 0;
            let mut length = 0;
            version(&mut major, &mut minor);
            count(&mut length);
            let mut known = vec![0; length as usize];
            list(known.as_mut_ptr());
            if major > driver_major {
                return Err(format!("is of CUDA {major}, which is newer than the driver"));
            } else if !known.contains(&architecture) {
                return Err(format!("does not know this GPU (sm_{architecture})"));
            }
            Ok(Self {
                version: [major, minor],
                architecture,
                create: function!("nvrtcCreateProgram"),
                compile: function!("nvrtcCompileProgram"),
                destroy: function!("nvrtcDestroyProgram"),
                log: (function!("nvrtcGetProgramLogSize"), function!("nvrtcGetProgramLog")),
                image: (function!("nvrtcGetCUBINSize"), function!("nvrtcGetCUBIN")),
                _library: library,
            })
        }
    }

    pub fn compile(&self, source: &str, name: &str) -> Result<Vec<u8>> {
        let source = CString::new(source).map_err(|_| error!(Invalid, "the source of `{name}` holds a zero byte"))?;
        let architecture = format!("--gpu-architecture=sm_{}\0", self.architecture);
        // Fused multiply-adds would change the last bits of results.
        let options = [architecture.as_ptr().cast(), c"--fmad=false".as_ptr()];
        let mut program = null_mut();
        // SAFETY: every text ends in a zero, and each buffer has the size that NVRTC asks for.
        unsafe {
            if (self.create)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()) != 0 {
                return Err(error!(Device, "{self} cannot take in the kernel `{name}`"));
            }
            let is_compiled = (self.compile)(program, options.len() as c_int, options.as_ptr()) == 0;
            let (size, fetch) = if is_compiled { self.image } else { self.log };
            let mut length = 0;
            size(program, &mut length);
            let mut bytes = vec![0_u8; length];
            fetch(program, bytes.as_mut_ptr().cast());
            (self.destroy)(&mut program);
            if is_compiled {
                return Ok(bytes);
            }
            let log = String::from_utf8_lossy(&bytes);
            Err(error!(Device, "the kernel `{name}` does not compile:\n{}", log.trim_end_matches(['\0', '\n'])))
        }
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVRTC {}.{}", self.version[0], self.version[1])
    }
}
