//! Tells one build of a program from another.

use std::ffi::{CStr, OsStr};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::base::{Result, error};

/// Returns a hash of the file that ranktor is linked into.
pub(crate) fn build_fingerprint() -> Result<u64> {
    static BUILD: LazyLock<io::Result<u64>> = LazyLock::new(hash);
    BUILD.as_ref().copied().map_err(|cause| error!(Launch, "cannot read this program's own file: {cause}"))
}

fn hash() -> io::Result<u64> {
    let mut file = std::fs::File::open(shared_library().map_or_else(std::env::current_exe, Ok)?)?;
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    let mut chunk = vec![0; 1 << 18];
    while let length @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..length]);
    }
    Ok(hasher.digest())
}

/// Returns the shared library that ranktor is linked into, if any, since the ranks may load one library from different
/// programs. This does not work for an executable, of which the loader knows only the name that it was started by.
fn shared_library() -> Option<PathBuf> {
    let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: on success the loader fills in the name of a file that stays loaded while this code runs.
    let name = unsafe {
        (libc::dladdr(hash as *const libc::c_void, found.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(found.assume_init().dli_fname))?
    };
    let path = PathBuf::from(OsStr::from_bytes(name.to_bytes()));
    path.file_name()?.to_str()?.split('.').skip(1).any(|part| part == std::env::consts::DLL_EXTENSION).then_some(path)
}
