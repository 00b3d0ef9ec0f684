//! Failures of operations that run whether or not anybody awaits them.
//!
//! The error of such an operation carries an [`UnawaitedFailure`], which its clones share: those in the events that
//! depend on the operation, and in the memory that it should have written. If the program receives none of them, the
//! job fails.

use std::sync::{Arc, Mutex, Weak};

use super::sync::lock;

type Report = Box<dyn FnOnce() + Send>;

/// Holds the callback that fails the job, until the program has received the error.
pub(crate) struct UnawaitedFailure(Mutex<Option<Report>>);

impl UnawaitedFailure {
    pub fn was_awaited(&self) {
        lock(&self.0).take();
    }

    pub fn is_pending(&self) -> bool {
        lock(&self.0).is_some()
    }

    fn report(&self) {
        let report = lock(&self.0).take();
        report.into_iter().filter(|_| !std::thread::panicking()).for_each(|report| report());
    }
}

impl Drop for UnawaitedFailure {
    fn drop(&mut self) {
        self.report();
    }
}

/// The failures of one rank that the program may still await.
#[derive(Default)]
pub(crate) struct UnawaitedFailures(Mutex<Vec<Weak<UnawaitedFailure>>>);

impl UnawaitedFailures {
    pub fn add(&self, report: Report) -> Arc<UnawaitedFailure> {
        let failure = Arc::new(UnawaitedFailure(Mutex::new(Some(report))));
        let failures = &mut *lock(&self.0);
        if failures.len() == failures.capacity() {
            failures.retain(|failure| failure.strong_count() > 0);
            failures.reserve(failures.len());
        }
        failures.push(Arc::downgrade(&failure));
        failure
    }

    /// Reports the remaining failures at the end of the job, when nothing can await them any more.
    pub fn report(&self) {
        let failures = std::mem::take(&mut *lock(&self.0));
        failures.iter().filter_map(Weak::upgrade).for_each(|failure| failure.report());
    }
}
