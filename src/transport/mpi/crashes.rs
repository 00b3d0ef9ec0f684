//! Tells `ranktor run` of a program's own crash. With fault tolerance on, the launcher and the other ranks would take
//! it for a loss, and would run into it again and again.
//!
//! A crash inside MPI is not the program's. It usually follows another loss, and counts as one.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use crate::base::Notice;

const SIGNALS: [c_int; 5] = [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

static PREVIOUS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

thread_local! {
    static IS_IN_MPI: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub(super) fn inside_mpi<R>(call: impl FnOnce() -> R) -> R {
    IS_IN_MPI.set(true);
    let result = call();
    IS_IN_MPI.set(false);
    result
}

pub(super) fn report_crashes() {
    if !Notice::is_wanted() {
        return;
    }
    // SAFETY: zero is a valid action, and the handler makes only calls that are async-signal-safe.
    let install = |signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let mut previous = action;
        action.sa_sigaction = on_crash as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, &mut previous);
        previous
    };
    PREVIOUS.get_or_init(|| SIGNALS.map(install));
}

/// Sends the notice, and leaves the rest to the previous handler.
extern "C" fn on_crash(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let previous = SIGNALS.iter().position(|&other| other == signal).and_then(|index| Some(&PREVIOUS.get()?[index]));
    let line = Notice::Crashed.line();
    // SAFETY: the line has the length given, and the system passes a valid `info`.
    unsafe {
        if !IS_IN_MPI.get() {
            libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
        }
        libc::sigaction(signal, previous.unwrap_or(&std::mem::zeroed()), std::ptr::null_mut());
        // A fault happens again when the handler returns. A signal that was sent does not.
        if (*info).si_code <= 0 {
            libc::raise(signal);
        }
    }
}
