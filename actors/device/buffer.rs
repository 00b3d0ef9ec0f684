//! Handles to the device actor and to its buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use actix::{Actor, Addr};
use bytemuck::Pod;
use tokio::sync::oneshot;

use super::actor::{Acquire, DeviceActor, Free};
use super::{Access, Lease};
use crate::World;
use crate::error::{Error, Result};
use crate::observe::Site;
use crate::runtime::{Hold, Home};

/// What a field can hold: any plain data, in the sense of [`bytemuck::Pod`]. Kernels and files need a
/// [`Number`](crate::Number).
pub trait Element: Pod + Send + Sync {}
impl<T: Pod + Send + Sync> Element for T {}

/// Unique in the process, so that equal ids mean the same memory and the same element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub(super) u64);

/// This rank's device.
#[derive(Clone)]
pub(crate) struct Device {
    actor: Addr<DeviceActor>,
    home: Arc<Home>,
}

/// Zeroed memory on the device. It is allocated for its first lease, and freed after its last.
pub(crate) struct Buffer {
    pub id: BufferId,
    pub label: String,
    pub bytes: usize,
    actor: Addr<DeviceActor>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.actor.do_send(Free(self.id));
    }
}

/// What an operation does with one buffer.
pub(crate) struct Use {
    pub buffer: Arc<Buffer>,
    pub access: Access,
    /// The operation builds the next contents in a second copy; see [`Lease::flip`].
    pub doubled: bool,
}

impl Device {
    pub fn local(world: &World) -> Self {
        let home = &world.node().home;
        world.node().service(|| {
            let limit = home.job.settings.memory_limit.unwrap_or(world.host().memory / world.host().ranks as u64);
            Self { actor: DeviceActor::new(limit).start(), home: home.clone() }
        })
    }

    pub fn buffer(&self, label: String, bytes: usize) -> Arc<Buffer> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let id = BufferId(MADE.fetch_add(1, Ordering::Relaxed));
        Arc::new(Buffer { id, label, bytes, actor: self.actor.clone() })
    }

    /// Takes the next place in the order, and calls `then` in its turn. The rank is not quiet until the lease is
    /// dropped.
    pub fn enqueue(&self, uses: Vec<Use>, then: impl FnOnce(Result<Arc<Lease>>) + Send + 'static) {
        // actix's `send` could be overtaken by a later `do_send`.
        self.actor.do_send(Acquire { uses, view: None, hold: Some(Hold::new(&self.home)), then: Box::new(then) });
    }

    /// The same for an operation that the caller carries out.
    pub async fn operate(&self, uses: Vec<Use>) -> Result<Arc<Lease>> {
        let (grant, lease) = oneshot::channel();
        self.enqueue(uses, |lease| drop(grant.send(lease)));
        lease.await.map_err(|_| Error::ended())?
    }

    /// The same for a view, which later operations do not wait for: they fail, and name `site`.
    pub async fn view(&self, seen: Use, site: Site) -> Result<Arc<Lease>> {
        let (grant, lease) = oneshot::channel();
        let then = Box::new(|lease| drop(grant.send(lease)));
        self.actor.do_send(Acquire { uses: vec![seen], view: Some(site), hold: None, then });
        lease.await.map_err(|_| Error::ended())?
    }
}
