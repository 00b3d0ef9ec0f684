//! Locking without poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the job by itself, and what is torn down after it must not panic again.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
