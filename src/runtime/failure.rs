//! Panics: the hook that ends the job with them, and the way to contain one instead.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind};
use std::sync::Once;

use super::{Home, Node};
use crate::bridge::forget_attachments;
use crate::error::{Error, Result, error};
use crate::remote::take_in_hand;

thread_local! {
    static CONTAINING: Cell<bool> = const { Cell::new(false) };
    static CONTAINED: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// tokio swallows the panic of a task, and its actor would look cleanly stopped. Only a hook sees them all.
pub(super) fn watch_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            previous(info);
            if is_contained() {
                CONTAINED.set(Some(describe(info)));
            } else if let Some(home) = Home::find().flatten().filter(|home| !is_in_host_program(home)) {
                home.fail(describe(info));
            }
        }));
    });
}

fn is_in_host_program(home: &Home) -> bool {
    Node::current().is_none() && home.job.borrowed_thread == Some(std::thread::current().id())
}

fn describe(info: &PanicHookInfo) -> Error {
    let who = take_in_hand().map_or(String::new(), |(actor, message)| format!("`{actor}`, handling `{message}`, "));
    let place = info.location().map_or(String::new(), |location| format!(" at {location}"));
    error!(Panic, "{who}panicked{place}: {}", info.payload_as_str().unwrap_or("(no message)"))
}

/// Gives a panic in `work` as an error, and lets the job go on.
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Result<R> {
    let outer = CONTAINING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    CONTAINING.set(outer);
    let outcome = outcome.map_err(|_| {
        forget_attachments();
        last_panic()
    });
    CONTAINED.take();
    outcome
}

pub(crate) fn is_contained() -> bool {
    CONTAINING.get()
}

/// While unwinding towards [`contain`]: the error that it will give.
pub(crate) fn contained_panic() -> Option<Error> {
    is_contained().then(last_panic)
}

/// `resume_unwind` calls no hook.
fn last_panic() -> Error {
    CONTAINED.with_borrow(Clone::clone).unwrap_or_else(|| error!(Panic, "an actor panicked"))
}
