//! Whether this MPI takes addresses on a GPU.

use std::ffi::{c_int, c_void};

/// Open MPI and MPICH both have this extension, and other libraries lack the symbol.
pub(super) fn says_so() -> bool {
    // SAFETY: where the function exists, it takes nothing and gives an int.
    unsafe {
        let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
        !query.is_null() && std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(query)() == 1
    }
}

/// Before version 5, Open MPI tells only how it was built. With its support switched off it would crash.
pub(super) fn can_be_believed() -> bool {
    let library = mpi::environment::library_version().unwrap_or_default();
    let major = library.strip_prefix("Open MPI v").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    major.is_none_or(|major| major >= 5)
}
