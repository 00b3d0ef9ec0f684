//! The bytes behind a buffer or a field, as the device actor's clients name them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use actix::Addr;
use bytemuck::Pod;

use super::actor::{DeviceActor, Free};
use super::schedule::{Access, Parts};
use crate::base::{Error, Result, lock};

/// What a field or a buffer can hold: any plain data, in the sense of [`bytemuck::Pod`]. Kernels and files need a
/// [`Number`](crate::Number).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data",
    note = "use numbers, arrays of them, or a struct with `#[repr(C)]` and \
            `#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]`"
)]
pub trait Element: Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: Pod + Send + Sync> Element for T {}

/// Unique in the process, so that equal ids mean the same memory and the same element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub(super) u64);

impl BufferId {
    pub(crate) fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(MADE.fetch_add(1, Ordering::Relaxed))
    }
}

/// Zeroed memory on the device. It is allocated for its first lease, and freed after its last.
pub(crate) struct Store {
    pub id: BufferId,
    pub label: String,
    pub bytes: usize,
    /// The bytes whose last writer failed, and why. No two overlap.
    poisoned: Mutex<Vec<(Access, Error)>>,
    actor: Addr<DeviceActor>,
}

impl Store {
    pub(crate) fn new(label: String, bytes: usize, actor: Addr<DeviceActor>) -> Arc<Self> {
        Arc::new(Self { id: BufferId::new(), label, bytes, poisoned: Mutex::default(), actor })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.actor.do_send(Free(self.id));
    }
}

/// What an operation does with one store.
#[derive(Clone)]
pub(crate) struct Use {
    pub store: Arc<Store>,
    pub access: Access,
    /// The operation builds the next contents in a second copy; see [`Lease::flip`](super::Lease::flip).
    pub doubled: bool,
    /// Why the operation may not read these bytes, if that was known when it was made.
    pub refusal: Option<Error>,
}

impl Use {
    /// In the operation's turn: the failures of those that should have written what it reads.
    pub(crate) fn check_inputs<'a>(uses: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let failures = uses.into_iter().filter_map(|used| {
            let (poisoned, reads) = (lock(&used.store.poisoned), Access { writes: Parts::NONE, ..used.access });
            let earlier = poisoned.iter().filter(|(bytes, _)| bytes.conflicts(reads)).map(|(_, cause)| cause);
            used.refusal.iter().chain(earlier).cloned().reduce(Error::beside)
        });
        failures.reduce(Error::beside).map_or(Ok(()), Err)
    }

    /// At the end of that turn. A field is spoilt or sound as a whole.
    pub(crate) fn record(&self, failure: Option<&Error>) {
        let (poisoned, own) = (&mut *lock(&self.store.poisoned), self.access);
        if own.writes == Parts::NONE {
            return;
        }
        for (old, cause) in std::mem::take(poisoned) {
            let rest = [Access { end: old.end.min(own.start), ..old }, Access { start: old.start.max(own.end), ..old }];
            poisoned.extend(rest.into_iter().filter(|part| part.start < part.end).map(|part| (part, cause.clone())));
        }
        poisoned.extend(failure.map(|cause| (own, cause.clone())));
    }
}
