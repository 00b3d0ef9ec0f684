//! Panics: which of them end the job, and the ways to contain one instead.
//!
//! tokio swallows the panic of a task, and the task's actor would seem to have stopped cleanly. A panic hook therefore
//! fails the job at once, unless ranktor called the code that panics. In that case the job fails only if the panic
//! unwinds into ranktor's call, so the program can still catch its own panics.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind};

use scopeguard::ScopeGuard;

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
    /// A `Deserialize` implementation that is being traced with placeholder values. Its panics are harmless.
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

    /// Runs the job's closure or an actor. A panic that escapes from `work` fails the job, and continues to unwind.
    #[inline(always)]
    pub fn run<R>(self, fail_job: impl Fn(Error), work: impl FnOnce() -> R) -> R {
        let unwinding = scopeguard::guard(RUNNING.replace(self), move |outer| {
            RUNNING.set(outer);
            CURRENT_HANDLER.take();
            fail_job(last_panic());
        });
        let result = work();
        RUNNING.set(ScopeGuard::into_inner(unwinding));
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

/// Runs a supervised actor's code. A panic is returned as an error, and the job continues.
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Result<R> {
    RunningCode::SupervisedActor.catch(work).inspect_err(|_| CURRENT_HANDLER.set(None))
}

/// Like [`contain`], for a `Deserialize` implementation that is being traced. The panic is not printed.
pub(crate) fn contain_silently<R>(work: impl FnOnce() -> R) -> Result<R> {
    RunningCode::Traced.catch(work)
}

/// Returns the error that [`contain`] will return. Call this while a panic unwinds towards it.
pub(crate) fn contained_panic() -> Option<Error> {
    (RunningCode::current() == RunningCode::SupervisedActor).then(last_panic)
}

/// Returns the panic that the hook recorded, or a general error, since `resume_unwind` calls no hook.
fn last_panic() -> Error {
    LAST_PANIC.with_borrow(Clone::clone).unwrap_or_else(|| error!(Panic, "its closure or one of its actors panicked"))
}

/// The type names of an actor and of its message.
pub(crate) type HandlerNames = &'static (&'static str, &'static str);

/// Runs a handler, so that a panic in it is reported with these names.
#[inline(always)]
pub(crate) fn as_handler<R>(names: HandlerNames, work: impl FnOnce() -> R) -> R {
    CURRENT_HANDLER.with(|current| current.set(Some(names)));
    let result = work();
    CURRENT_HANDLER.with(|current| current.set(None));
    result
}

/// Records a panic for the hook. Returns the error if the panic will not unwind into any call of ranktor's.
pub(crate) fn record_panic(info: &PanicHookInfo) -> Option<Error> {
    if RunningCode::current() == RunningCode::Other {
        return Some(describe(info));
    }
    LAST_PANIC.set(Some(describe(info)));
    None
}
