//! Panics: which of them end the job, and the ways to contain one instead.
//!
//! tokio swallows the panic of a task, and its actor would look cleanly stopped. So a hook fails the job at once,
//! unless the code that panics was called by ranktor. There the job fails only if the panic unwinds into that call,
//! which lets the program catch its own.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind};

use super::error::{Error, Result, error};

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
    static CURRENT_HANDLER: Cell<Option<HandlerNames>> = const { Cell::new(None) };
    static LAST_PANIC: RefCell<Option<Error>> = const { RefCell::new(None) };
}

impl RunningCode {
    #[inline]
    pub fn current() -> Self {
        RUNNING.get()
    }

    /// Runs the closure or an actor. A panic that comes out of `work` fails the job, and goes on unwinding.
    #[inline(always)]
    pub fn run<R>(self, fail_job: impl Fn(Error), work: impl FnOnce() -> R) -> R {
        struct Unwinding<F: Fn(Error)>(F, RunningCode);
        impl<F: Fn(Error)> Drop for Unwinding<F> {
            fn drop(&mut self) {
                RUNNING.set(self.1);
                CURRENT_HANDLER.take();
                self.0(last_panic());
            }
        }

        let outer = RUNNING.replace(self);
        let unwinding = Unwinding(fail_job, outer);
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

fn describe(info: &PanicHookInfo) -> Error {
    let who =
        CURRENT_HANDLER.get().map_or(String::new(), |(actor, message)| format!("`{actor}`, handling `{message}`, "));
    let place = info.location().map_or(String::new(), |location| format!(" at {location}"));
    error!(Panic, "{who}panicked{place}: {}", info.payload_as_str().unwrap_or("(no message)"))
}

/// Gives a supervised actor's panic as an error, and lets the job go on.
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Result<R> {
    RunningCode::SupervisedActor.catch(work).inspect_err(|_| {
        CURRENT_HANDLER.take();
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

/// An actor's type and its message's.
pub(crate) type HandlerNames = &'static (&'static str, &'static str);

/// Runs a handler, so that a panic in it is reported with these names.
#[inline(always)]
pub(crate) fn as_handler<R>(names: HandlerNames, work: impl FnOnce() -> R) -> R {
    CURRENT_HANDLER.with(|current| current.set(Some(names)));
    let result = work();
    CURRENT_HANDLER.with(|current| current.set(None));
    result
}

/// Called by the panic hook. Returns the error if no call of ranktor's will see this panic unwind.
pub(crate) fn record_panic(info: &PanicHookInfo) -> Option<Error> {
    if RunningCode::current() == RunningCode::Other {
        return Some(describe(info));
    }
    LAST_PANIC.set(Some(describe(info)));
    None
}
