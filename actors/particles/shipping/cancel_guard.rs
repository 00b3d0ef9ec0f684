//! Detects a collective operation whose future is dropped before it completes.

use std::cell::Cell;
use std::rc::Rc;

use crate::base::{Result, error};

/// Refuses all operations after one was cancelled. Other ranks may have completed the cancelled operation, so this
/// rank's next one would be matched with the wrong one of theirs.
#[derive(Clone)]
pub(crate) struct CancelGuard(Rc<(String, Cell<bool>)>);

struct Unfinished<'a>(&'a Cell<bool>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.set(true);
    }
}

impl CancelGuard {
    pub fn new(label: &str) -> Self {
        Self(Rc::new((label.into(), Cell::new(false))))
    }

    pub fn check(&self) -> Result<()> {
        match &*self.0 {
            (label, is_broken) if is_broken.get() => {
                Err(error!(Invalid, "{label} cannot be used again, since an operation was dropped before its end"))
            }
            _ => Ok(()),
        }
    }

    pub async fn over<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.check()?;
        let unfinished = Unfinished(&self.0.1);
        let outcome = work.await;
        std::mem::forget(unfinished);
        outcome
    }
}
