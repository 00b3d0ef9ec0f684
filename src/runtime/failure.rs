//! Panics: which of them end the job, and the ways to contain one instead.
//!
//! tokio swallows the panic of a task, and its actor would look cleanly stopped. So a hook fails the job at once,
//! unless the code that panics was called by ranktor. There the job fails only if the panic unwinds into that call,
//! which lets the program catch its own.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind};
use std::sync::Once;

use crate::base::{Error, Result, error};
use crate::rank::{RankHandle, RankState};
use crate::remote::{current_handler, take_current_handler};

/// Whose code runs on this thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunningCode {
    /// Any task, or the host program of an embedded rank.
    Other,
    Closure,
    /// A handler, or anything in the context of an actor that ranktor hosts.
    Actor,
    SupervisedActor,
    /// A `Deserialize` that is given placeholders. Its panic means nothing.
    Traced,
}

thread_local! {
    static RUNNING: Cell<RunningCode> = const { Cell::new(RunningCode::Other) };
    static LAST_PANIC: RefCell<Option<Error>> = const { RefCell::new(None) };
}

impl RunningCode {
    #[inline]
    pub fn current() -> Self {
        RUNNING.get()
    }

    /// Runs the closure or an actor. A panic that comes out of `work` fails the job, and goes on unwinding.
    #[inline(always)]
    pub fn run<R>(self, handle: &RankHandle, work: impl FnOnce() -> R) -> R {
        struct Unwinding<'a>(&'a RankHandle, RunningCode);

        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                RUNNING.set(self.1);
                take_current_handler();
                self.0.fail(last_panic());
            }
        }

        let outer = RUNNING.replace(self);
        let unwinding = Unwinding(handle, outer);
        let result = work();
        std::mem::forget(unwinding);
        RUNNING.set(outer);
        result
    }

    fn catch<R>(self, work: impl FnOnce() -> R) -> Result<R> {
        let outer = RUNNING.replace(self);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        RUNNING.set(outer);
        let outcome = outcome.map_err(|_| last_panic());
        LAST_PANIC.take();
        outcome
    }
}

pub(crate) fn watch_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            let code = RunningCode::current();
            if code == RunningCode::Traced && cfg!(panic = "unwind") {
                return;
            }
            previous(info);
            if code != RunningCode::Other {
                LAST_PANIC.set(Some(describe(info)));
            } else if let Some(handle) = RankHandle::find().flatten().filter(|handle| !is_in_host_program(handle)) {
                handle.fail(describe(info));
            }
        }));
    });
}

fn is_in_host_program(handle: &RankHandle) -> bool {
    RankState::current().is_none() && handle.job.borrowed_thread == Some(std::thread::current().id())
}

fn describe(info: &PanicHookInfo) -> Error {
    let who = current_handler().map_or(String::new(), |(actor, message)| format!("`{actor}`, handling `{message}`, "));
    let place = info.location().map_or(String::new(), |location| format!(" at {location}"));
    error!(Panic, "{who}panicked{place}: {}", info.payload_as_str().unwrap_or("(no message)"))
}

/// Gives a supervised actor's panic as an error, and lets the job go on.
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Result<R> {
    RunningCode::SupervisedActor.catch(work).inspect_err(|_| {
        take_current_handler();
    })
}

/// The same for a `Deserialize` that is being traced, whose panic is not printed either.
pub(crate) fn contain_silently<R>(work: impl FnOnce() -> R) -> Result<R> {
    RunningCode::Traced.catch(work)
}

/// While unwinding towards [`contain`]: the error that it will give.
pub(crate) fn contained_panic() -> Option<Error> {
    (RunningCode::current() == RunningCode::SupervisedActor).then(last_panic)
}

/// `resume_unwind` calls no hook.
fn last_panic() -> Error {
    LAST_PANIC.with_borrow(Clone::clone).unwrap_or_else(|| error!(Panic, "its closure or one of its actors panicked"))
}
