//! Failures of operations that run whether or not anybody awaits them.
//!
//! Such an error carries a [`Failure`], which its clones share: those in the events that depend on the operation, and
//! in the memory that it should have written. If none of them is given to the program, the job fails.

use std::borrow::Cow;
use std::fmt;
use std::panic::{AssertUnwindSafe, Location};
use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};

use super::handle::RankHandle;
use crate::base::{Error, ErrorKind, lock};
use crate::observe::Site;

/// Where an operation was made, in a form that can go to another rank.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SourceLine(Cow<'static, str>, u32);

impl SourceLine {
    #[track_caller]
    pub fn caller() -> Self {
        Self::of(Location::caller())
    }

    pub fn of(site: Site) -> Self {
        Self(site.file().into(), site.line())
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0, self.1)
    }
}

pub(crate) struct Failure {
    handle: Arc<RankHandle>,
    /// What the job fails with. It is gone once the program has the error.
    report: Mutex<Option<Error>>,
}

impl Failure {
    pub fn was_awaited(&self) {
        lock(&self.report).take();
    }

    pub fn is_pending(&self) -> bool {
        lock(&self.report).is_some()
    }

    fn report(&self) {
        let report = lock(&self.report).take();
        report.into_iter().filter(|_| !std::thread::panicking()).for_each(|report| self.handle.fail(report));
    }
}

impl Drop for Failure {
    fn drop(&mut self) {
        self.report();
    }
}

/// A rank's failures that the program may still await.
#[derive(Default)]
pub(crate) struct Failures(Mutex<Vec<Weak<AssertUnwindSafe<Failure>>>>);

impl Failures {
    /// At the end of the job, when nothing will await them any more.
    pub fn report(&self) {
        let failures = std::mem::take(&mut *lock(&self.0));
        failures.iter().filter_map(Weak::upgrade).for_each(|failure| failure.report());
    }
}

impl RankHandle {
    /// The error of the operation at this line. One that it has from an earlier operation stays that one's.
    pub fn must_be_awaited(self: &Arc<Self>, error: Error, line: &SourceLine) -> Error {
        if error.is_of_operation() || error.kind() == ErrorKind::Ended {
            return error;
        }
        let report = error.clone().after(format_args!("the device operation at {line} failed, and was not awaited: "));
        let failure = Arc::new(AssertUnwindSafe(Failure { handle: self.clone(), report: Mutex::new(Some(report)) }));
        let failures = &mut *lock(&self.failures.0);
        if failures.len() == failures.capacity() {
            failures.retain(|failure| failure.strong_count() > 0);
            failures.reserve(failures.len());
        }
        failures.push(Arc::downgrade(&failure));
        error.of_operation(failure)
    }
}
