//! MPI's fault tolerance (ULFM). Its functions are looked up at run time, since only some libraries have them.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use mpi::ffi::MPI_Comm;

pub(super) struct Ulfm {
    /// Makes all operations on the communicator fail, on all its ranks. The call is not collective.
    pub revoke: unsafe extern "C" fn(MPI_Comm) -> c_int,
    /// Creates a communicator of the ranks that are left, in their order.
    pub shrink: unsafe extern "C" fn(MPI_Comm, *mut MPI_Comm) -> c_int,
    /// Gives all ranks that are left the bitwise AND of their flags, or all of them an error if one is lost.
    pub agree: unsafe extern "C" fn(MPI_Comm, *mut c_int) -> c_int,
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|address| !address.is_null())
}

impl Ulfm {
    /// Returns the functions if the launcher has turned fault tolerance on. MPI must have been started.
    ///
    /// Only Open MPI counts. MPICH has the functions too, but its launcher ends the job at a loss.
    pub fn get() -> Option<&'static Self> {
        static ULFM: OnceLock<Option<Ulfm>> = OnceLock::new();
        // SAFETY: Open MPI defines the flag as a `bool`, and the functions with these signatures.
        #[expect(clippy::missing_transmute_annotations)]
        let find = || unsafe {
            symbol(c"ompi_ftmpi_enabled").filter(|flag| flag.cast::<bool>().read())?;
            Some(Self {
                revoke: std::mem::transmute(symbol(c"MPIX_Comm_revoke")?),
                shrink: std::mem::transmute(symbol(c"MPIX_Comm_shrink")?),
                agree: std::mem::transmute(symbol(c"MPIX_Comm_agree")?),
            })
        };
        ULFM.get_or_init(find).as_ref()
    }
}
