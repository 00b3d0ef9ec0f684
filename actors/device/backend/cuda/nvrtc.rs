//! NVRTC, which compiles CUDA C to a GPU's machine code. PTX is not used, since an older driver would refuse newer PTX.

#![allow(non_snake_case)]

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use derive_more::Display;

use super::library::{Library, functions};
use crate::base::{Result, ensure, error};

const LIBRARIES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];

type Program = *mut c_void;
type Texts = *const *const c_char;

functions! {
    Functions:
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts);
    nvrtcCompileProgram(Program, c_int, Texts);
    nvrtcDestroyProgram(*mut Program);
    nvrtcGetProgramLogSize(Program, *mut usize);
    nvrtcGetProgramLog(Program, *mut c_char);
    nvrtcGetCUBINSize(Program, *mut usize);
    nvrtcGetCUBIN(Program, *mut c_char);
}

#[derive(Display)]
#[display("NVRTC {major}.{minor}")]
pub(super) struct Nvrtc {
    library: Functions,
    major: c_int,
    minor: c_int,
    /// The compute capability, such as 90 for `sm_90`.
    architecture: c_int,
}

impl Nvrtc {
    /// Loads the newest NVRTC that knows this GPU, and whose code this driver accepts.
    pub fn find(driver_major: c_int, architecture: c_int) -> Result<Self> {
        let mut refused = None;
        for name in LIBRARIES {
            // SAFETY: loading NVIDIA's library runs only its own set-up.
            let Ok(library) = (unsafe { Library::new(name) }) else { continue };
            // SAFETY: it is NVRTC, and the types are those of nvrtc.h.
            match unsafe { Functions::of(library) }.and_then(|library| Self::new(library, driver_major, architecture)) {
                Ok(nvrtc) => return Ok(nvrtc),
                Err(cause) => refused = refused.or(Some(format!("{name} {cause}"))),
            }
        }
        let cause = refused.unwrap_or_else(|| "the CUDA driver is there and NVRTC (libnvrtc.so) is not".into());
        Err(error!(Device, "{cause}; put the NVRTC of CUDA {driver_major} on LD_LIBRARY_PATH"))
    }

    fn new(library: Functions, driver_major: c_int, architecture: c_int) -> Result<Self, String> {
        let mut major = 0;
        let mut minor = 0;
        let mut length = 0;
        let mut known = Vec::new();
        // SAFETY: every pointer is to a local, and the list of architectures has the length that NVRTC reports.
        unsafe {
            (library.nvrtcVersion)(&mut major, &mut minor);
            (library.nvrtcGetNumSupportedArchs)(&mut length);
            known.resize(length as usize, 0);
            (library.nvrtcGetSupportedArchs)(known.as_mut_ptr());
        }
        if major > driver_major {
            Err(format!("is of CUDA {major}, which is newer than the driver"))
        } else if !known.contains(&architecture) {
            Err(format!("does not know this GPU (sm_{architecture})"))
        } else {
            Ok(Self { library, major, minor, architecture })
        }
    }

    pub fn compile(&self, source: &str, name: &str) -> Result<Vec<u8>> {
        let source = CString::new(source).map_err(|_| error!(Invalid, "the source of `{name}` holds a zero byte"))?;
        let architecture = format!("--gpu-architecture=sm_{}\0", self.architecture);
        // Fused multiply-adds would change the last bits of results.
        let options = [architecture.as_ptr().cast(), c"--fmad=false".as_ptr()];
        let library = &self.library;
        let mut program = null_mut();
        // SAFETY: every text ends in a zero, and each buffer has the size that NVRTC asks for.
        unsafe {
            let code =
                (library.nvrtcCreateProgram)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null());
            ensure!(code == 0, Device, "{self} cannot take in the kernel `{name}`");
            let is_compiled = (library.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr()) == 0;
            let size = if is_compiled { library.nvrtcGetCUBINSize } else { library.nvrtcGetProgramLogSize };
            let fetch = if is_compiled { library.nvrtcGetCUBIN } else { library.nvrtcGetProgramLog };
            let mut length = 0;
            size(program, &mut length);
            let mut bytes = vec![0_u8; length];
            fetch(program, bytes.as_mut_ptr().cast());
            (library.nvrtcDestroyProgram)(&mut program);
            if is_compiled {
                return Ok(bytes);
            }
            let log = String::from_utf8_lossy(&bytes);
            Err(error!(Device, "the kernel `{name}` does not compile:\n{}", log.trim_end_matches(['\0', '\n'])))
        }
    }
}
