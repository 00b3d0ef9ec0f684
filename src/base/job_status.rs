//! Whether a job has failed, and how many of its threads in this process still run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use super::error::{Error, Result};
use super::sync::lock;

#[derive(Default)]
pub(crate) struct JobStatus {
    failure: watch::Sender<Option<Error>>,
    /// Set when some rank's thread will never end.
    is_abandoned: AtomicBool,
    /// Set if the first failure is the loss of a rank.
    is_interrupted: AtomicBool,
    running: Mutex<usize>,
    changed: Condvar,
}

impl JobStatus {
    /// Counts a rank's thread as running, for as long as the result lives.
    pub(crate) fn enter(self: &Arc<Self>) -> impl Send + use<> {
        *lock(&self.running) += 1;
        scopeguard::guard(self.clone(), |status| {
            *lock(&status.running) -= 1;
            status.changed.notify_all();
        })
    }

    /// Later failures are consequences of the first, and are dropped.
    pub(crate) fn fail(&self, error: Error) {
        self.fail_first(error, false);
    }

    /// Fails the job because a rank is lost. The survivors may then make another attempt.
    pub(crate) fn interrupt(&self, loss: Error) {
        self.fail_first(loss, true);
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::SeqCst)
    }

    fn fail_first(&self, error: Error, is_loss: bool) {
        let record = |first: &mut Option<Error>| {
            let is_first = first.is_none();
            self.is_interrupted.fetch_or(is_first && is_loss, Ordering::SeqCst);
            first.get_or_insert(error);
            is_first
        };
        if self.failure.send_if_modified(record) {
            let _no_waiter_between_check_and_sleep = lock(&self.running);
            self.changed.notify_all();
        }
    }

    /// Fails the job for a rank whose thread is blocked forever. Nobody waits for that thread any longer.
    pub(crate) fn abandon(&self, error: Error) {
        self.fail(error);
        self.is_abandoned.store(true, Ordering::SeqCst);
        let _no_waiter_between_check_and_sleep = lock(&self.running);
        self.changed.notify_all();
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::SeqCst)
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.failure.borrow().clone()
    }

    pub(crate) async fn failed(&self) {
        let _sender_lives = self.failure.subscribe().wait_for(Option::is_some).await.is_ok();
    }

    /// Waits for the ranks' threads. Returns the job's failure if a thread still runs `grace` after that failure, or
    /// has been [abandoned](Self::abandon).
    pub(crate) fn wait(&self, grace: Option<Duration>) -> Result<()> {
        let going_on =
            |running: &mut usize| *running > 0 && !self.is_abandoned() && (grace.is_none() || self.failure().is_none());
        let running = self.changed.wait_while(lock(&self.running), going_on).unwrap_or_else(PoisonError::into_inner);
        let waited = self.changed.wait_timeout_while(running, grace.unwrap_or_default(), |running| *running > 0);
        let running = *waited.unwrap_or_else(PoisonError::into_inner).0;
        self.failure().filter(|_| running > 0).map_or(Ok(()), Err)
    }
}
