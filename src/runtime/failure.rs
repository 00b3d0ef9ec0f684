//! The first failure of a job, and the panic hook that feeds it.

use std::panic::PanicHookInfo;
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use super::{Home, TransportKind};
use crate::error::{Error, Result, error};
use crate::remote::in_hand;
use crate::sync::lock;
use crate::transport::Host;

/// What the ranks of one job in this process share.
pub(crate) struct Job {
    pub transport: TransportKind,
    pub host: Host,
    failure: watch::Sender<Option<Error>>,
    running: Mutex<usize>,
    changed: Condvar,
}

/// Counts a rank's thread as running.
pub(super) struct Running(Arc<Job>);

impl Drop for Running {
    fn drop(&mut self) {
        *lock(&self.0.running) -= 1;
        self.0.changed.notify_all();
    }
}

impl Job {
    pub(super) fn new(transport: TransportKind, host: Host) -> Arc<Self> {
        watch_panics();
        Arc::new(Self {
            transport,
            host,
            failure: watch::Sender::new(None),
            running: Mutex::new(0),
            changed: Condvar::new(),
        })
    }

    pub(super) fn enter(self: &Arc<Self>) -> Running {
        *lock(&self.running) += 1;
        Running(self.clone())
    }

    /// Later failures are consequences of the first, and are dropped.
    pub(super) fn fail(&self, error: Error) {
        if self.failure.send_if_modified(|first| first.is_none() && first.replace(error).is_none()) {
            let _no_waiter_between_check_and_sleep = lock(&self.running);
            self.changed.notify_all();
        }
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.failure.borrow().clone()
    }

    pub(super) async fn failed(&self) {
        let _sender_lives = self.failure.subscribe().wait_for(Option::is_some).await.is_ok();
    }

    /// Waits for the ranks' threads. Gives the failure if one of them still runs `grace` after it.
    pub(super) fn wait(&self, grace: Option<Duration>) -> Result<()> {
        let going_on = |running: &mut usize| *running > 0 && (grace.is_none() || self.failure().is_none());
        let running = self.changed.wait_while(lock(&self.running), going_on).unwrap_or_else(PoisonError::into_inner);
        let waited = self.changed.wait_timeout_while(running, grace.unwrap_or_default(), |running| *running > 0);
        let running = *waited.unwrap_or_else(PoisonError::into_inner).0;
        self.failure().filter(|_| running > 0).map_or(Ok(()), Err)
    }
}

/// tokio swallows the panic of a task, and its actor would look cleanly stopped. Only a hook sees them all.
fn watch_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            previous(info);
            if let Some(home) = Home::find().flatten() {
                home.fail(describe(info));
            }
        }));
    });
}

fn describe(info: &PanicHookInfo) -> Error {
    let who = in_hand().map_or(String::new(), |(actor, message)| format!("`{actor}`, handling `{message}`, "));
    let place = info.location().map_or(String::new(), |location| format!(" at {location}"));
    error!(Panic, "{who}panicked{place}: {}", info.payload_as_str().unwrap_or("(no message)"))
}
