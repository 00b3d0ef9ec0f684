//! The flag that tells a rank that its job has been asked to stop.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

/// Unlike a `watch` channel, it wakes its waiters in an order that is the same on every run.
#[derive(Default)]
pub(crate) struct StopFlag {
    raised: AtomicBool,
    waiters: Notify,
}

impl StopFlag {
    /// True the first time.
    pub fn raise(&self) -> bool {
        let is_news = !self.raised.swap(true, Ordering::SeqCst);
        self.waiters.notify_waiters();
        is_news
    }

    pub async fn raised(&self) {
        let raised = self.waiters.notified();
        if !self.is_raised() {
            raised.await;
        }
    }

    pub fn is_raised(&self) -> bool {
        self.raised.load(Ordering::SeqCst)
    }
}
