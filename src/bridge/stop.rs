//! The flag that tells a rank that its job has been asked to stop.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

/// Unlike a `watch` channel, this flag wakes its waiters in a deterministic order.
#[derive(Default)]
pub(crate) struct StopFlag {
    raised: AtomicBool,
    waiters: Notify,
}

impl StopFlag {
    /// Returns true if the flag was not raised before.
    pub fn raise(&self) -> bool {
        let is_first = !self.raised.swap(true, Ordering::SeqCst);
        self.waiters.notify_waiters();
        is_first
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
