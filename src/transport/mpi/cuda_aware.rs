//! Whether this MPI library is CUDA-aware, and so accepts addresses in a GPU's memory.

use std::ffi::{c_int, c_void};

/// Asks `MPIX_Query_cuda_support`, which Open MPI and MPICH have and other libraries lack. A yes is no proof: Open MPI
/// says yes if it was built with CUDA, even if its UCX was not, and then crashes on the first GPU address.
pub(super) fn is_reported() -> bool {
    // SAFETY: where the function exists, it takes no arguments and returns an int.
    unsafe {
        let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
        !query.is_null() && std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(query)() == 1
    }
}
