//! Ranks as the processes of an MPI job. Nothing outside this folder names the mpi crate.
//!
//! This module calls `mpi::ffi`, since the crate's safe layer ignores return codes, cannot count past 2^31 and has no
//! persistent requests. One thread calls MPI at a time (`MPI_THREAD_SERIALIZED`).

/// Calls an MPI function. A failure panics, which ends the job with a report.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::transport::mpi::check(stringify!($function), mpi::ffi::$function($($argument),*))
    };
}

/// Like `call!`, for a function whose last parameter is an output: supplies that argument, and returns its value. All
/// outputs are integers, handles or statuses, for which zero is a valid value.
macro_rules! output_of {
    ($function:ident($($argument:expr),*)) => {{
        let mut output = std::mem::zeroed();
        call!($function($($argument,)* &mut output));
        output
    }};
}

mod attachment_pool;
mod build;
mod endpoint;
mod pieces;
mod posted_receives;
mod queues;
mod requests;
mod session;
mod shared_memory;

use std::ffi::c_int;

use super::Tag;
pub(crate) use session::Session;

/// The transport's own tags follow those of the channels.
const FRAME_TAG: c_int = Tag::COUNT as c_int;
const ATTACHMENT_TAG: c_int = FRAME_TAG + 1;
const REPORTED_TAG: c_int = FRAME_TAG + 2;
const RANK_REPORT_TAG: c_int = FRAME_TAG + 3;

#[inline]
fn check(function: &str, code: c_int) {
    if code != 0 {
        fail(function, code);
    }
}

#[cold]
fn fail(function: &str, code: c_int) -> ! {
    let mut text = [0_u8; mpi::ffi::MPI_MAX_ERROR_STRING as usize];
    let mut length = 0;
    // SAFETY: the buffer has the size that the standard asks for.
    unsafe { mpi::ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length) };
    panic!("{function} failed: {}", String::from_utf8_lossy(&text[..length as usize]));
}
