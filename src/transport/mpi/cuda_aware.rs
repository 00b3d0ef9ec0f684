//! Whether this MPI takes addresses on a GPU.

use std::ffi::{c_int, c_void};

/// Open MPI and MPICH both have this extension, and other libraries lack the symbol. A yes is no proof: Open MPI
/// gives it when it was built with CUDA, also where its UCX was not, and then crashes on the first such address.
pub(super) fn says_so() -> bool {
    // SAFETY: where the function exists, it takes nothing and gives an int.
    unsafe {
        let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
        !query.is_null() && std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(query)() == 1
    }
}
