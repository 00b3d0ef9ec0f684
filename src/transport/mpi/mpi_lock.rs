//! Only one thread of a process may call MPI at a time, so jobs that different threads start run one after another.
//! Jobs that one thread starts may overlap.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::ThreadId;

use crate::base::lock;

/// The thread that started the running jobs, listed once for each job.
static JOBS: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());
static ENDED: Condvar = Condvar::new();

pub(super) struct MpiLock(());

impl MpiLock {
    pub fn take() -> Self {
        let own = std::thread::current().id();
        let is_held_elsewhere = |jobs: &mut Vec<_>| jobs.first().is_some_and(|&thread| thread != own);
        ENDED.wait_while(lock(&JOBS), is_held_elsewhere).unwrap_or_else(PoisonError::into_inner).push(own);
        Self(())
    }

    pub fn is_taken() -> bool {
        !lock(&JOBS).is_empty()
    }
}

impl Drop for MpiLock {
    fn drop(&mut self) {
        lock(&JOBS).pop();
        ENDED.notify_all();
    }
}
