//! Ranks as the processes of an MPI job. Nothing outside this folder names the mpi crate.
//!
//! This module calls `mpi::ffi`, since the crate's safe layer ignores return codes, cannot count past 2^31 and has no
//! persistent requests. One thread calls MPI at a time (`MPI_THREAD_SERIALIZED`).

/// Calls an MPI function that involves other ranks, and so fails if one is lost.
macro_rules! try_call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::transport::mpi::check(stringify!($function), || mpi::ffi::$function($($argument),*))
    };
}

/// Like `try_call!`, for a function whose last parameter is an output: supplies that argument, and returns its value.
/// All outputs are integers, handles or statuses, for which zero is a valid value.
macro_rules! try_output_of {
    ($function:ident($($argument:expr),*)) => {{
        let mut output = std::mem::zeroed();
        try_call!($function($($argument,)* &mut output)).map(|()| output)
    }};
}

/// Like `try_call!`, for a function that no other rank can make fail. A failure panics.
macro_rules! call {
    ($($call:tt)+) => { try_call!($($call)+).expect("MPI has failed") };
}

/// Like `try_output_of!`, for such a function.
macro_rules! output_of {
    ($($call:tt)+) => { try_output_of!($($call)+).expect("MPI has failed") };
}

mod attachment_pool;
mod build;
mod communicator;
mod crashes;
mod endpoint;
mod library;
mod pieces;
mod posted_receives;
mod requests;
mod session;
mod shared_memory;
mod survey;
mod transfers;
mod ulfm;

use std::ffi::c_int;

use super::Tag;
use crate::base::{Error, Result, error};
pub(crate) use session::Session;

/// The transport's own tags follow those of the channels.
const FRAME_TAG: c_int = Tag::COUNT as c_int;
const ATTACHMENT_TAG: c_int = FRAME_TAG + 1;
const REPORTED_TAG: c_int = FRAME_TAG + 2;
const RANK_REPORT_TAG: c_int = FRAME_TAG + 3;

#[inline(always)]
fn check(function: &str, call: impl FnOnce() -> c_int) -> Result<()> {
    let code = crashes::inside_mpi(call);
    if code == 0 { Ok(()) } else { Err(failure(function, code)) }
}

#[cold]
fn failure(function: &str, code: c_int) -> Error {
    let mut text = [0_u8; mpi::ffi::MPI_MAX_ERROR_STRING as usize];
    let mut length = 0;
    // SAFETY: the buffer has the size that the standard asks for.
    unsafe { mpi::ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length) };
    let cause = String::from_utf8_lossy(&text[..length as usize]);
    error!(Lost, "another rank is lost, or cannot be reached ({function}: {cause})")
}
