//! Notices an operation that is dropped before its end.

use std::cell::Cell;
use std::rc::Rc;

use crate::base::{Result, error};

/// Other ranks may have made a dropped operation in full, so the next one here would be paired with theirs.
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
