//! How an inbox guards its queues. A lock costs a message about as much as its handler's call, so only an actor that
//! may run on another thread pays for one.

use std::cell::{RefCell, RefMut};
use std::ops::DerefMut;
use std::sync::{Mutex, MutexGuard};

use crate::base::lock;

pub(crate) trait Sharing: 'static {
    const IS_SHARED: bool;
    type Lock<T: Default + 'static>: Default;
    type Guard<'a, T: 'static>: DerefMut<Target = T>;

    fn lock<T: Default>(queue: &Self::Lock<T>) -> Self::Guard<'_, T>;

    fn try_lock<T: Default>(queue: &Self::Lock<T>) -> Option<Self::Guard<'_, T>>;
}

/// For an actor that ranktor hosts, which stays on its rank's thread.
pub(crate) struct RankThreadOnly;

/// For a published actor.
pub(crate) struct AnyThread;

impl Sharing for RankThreadOnly {
    const IS_SHARED: bool = false;
    type Lock<T: Default + 'static> = RefCell<T>;
    type Guard<'a, T: 'static> = RefMut<'a, T>;

    #[inline(always)]
    fn lock<T: Default + 'static>(queue: &RefCell<T>) -> RefMut<'_, T> {
        queue.borrow_mut()
    }

    fn try_lock<T: Default + 'static>(queue: &RefCell<T>) -> Option<RefMut<'_, T>> {
        queue.try_borrow_mut().ok()
    }
}

impl Sharing for AnyThread {
    const IS_SHARED: bool = true;
    type Lock<T: Default + 'static> = Mutex<T>;
    type Guard<'a, T: 'static> = MutexGuard<'a, T>;

    #[inline]
    fn lock<T: Default + 'static>(queue: &Mutex<T>) -> MutexGuard<'_, T> {
        lock(queue)
    }

    fn try_lock<T: Default + 'static>(queue: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
        queue.try_lock().ok()
    }
}
