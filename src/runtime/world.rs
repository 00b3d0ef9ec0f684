//! A rank's handle on its job.

use std::fmt;
use std::rc::Rc;

use actix::Addr;

use super::{Hold, Node, Simd, TransportKind};
use crate::bridge::{Address, fingerprint};
use crate::remote::{Remote, RemoteAddr, Tenant};
use crate::transport::Host;

/// A rank's handle on its job. Clones are cheap, and stay on the rank's thread.
///
/// # Collectives
///
/// [`barrier`](Self::barrier) and the methods after it are called by all ranks, and are matched by the order of the
/// calls within a [scope](Self::scope). Each starts when it is called, and actors go on while it is awaited. If the
/// ranks differ in the kind of call, its root or its type, all get an error that names two of the call sites.
///
/// ```
/// ranktor::run(async |world| {
///     let cells = 10 + world.rank();
///     let end = world.scan(cells, |a, b| a + b).await?;
///     let total = world.all_reduce(cells, |a, b| a + b).await?;
///     println!("rank {} has cells {} to {end} of {total}", world.rank(), end - cells);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone)]
pub struct World {
    node: Rc<Node>,
    scope: u64,
}

impl World {
    pub(super) fn new(node: Rc<Node>) -> Self {
        Self { node, scope: 0 }
    }

    pub(crate) fn node(&self) -> &Rc<Node> {
        &self.node
    }

    pub(crate) fn scope_id(&self) -> u64 {
        self.scope
    }

    /// The scope of a named thing, which no name that a user gives to [`Self::scope`] can be.
    pub(crate) fn scope_of(&self, fingerprint: u64) -> Self {
        Self { node: self.node.clone(), scope: fingerprint }
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.node.home.rank.0
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.node.home.size
    }

    /// What carries the messages.
    pub fn transport(&self) -> TransportKind {
        self.node.home.job.transport
    }

    /// The machine that this rank runs on.
    pub fn host(&self) -> &Host {
        &self.node.home.job.host
    }

    /// The instructions that this rank's kernels use.
    pub fn simd(&self) -> Simd {
        self.node.home.settings.simd
    }

    /// The same ranks, with an order of collectives of its own. Give one to each actor or task that calls them.
    pub fn scope(&self, name: &str) -> Self {
        self.scope_of(fingerprint((self.scope, name)))
    }

    /// An address that other ranks can use, for an actor that runs on this rank's thread or one of its arbiters.
    /// The actor is kept alive until it stops itself or the job ends.
    pub fn publish<A: Remote>(&self, addr: Addr<A>) -> RemoteAddr<A> {
        let mut bridge = self.node.bridge();
        let actor = bridge.new_actor_id();
        bridge.lodge(actor, Tenant::published(addr));
        RemoteAddr::new(Address { rank: self.node.home.rank, actor })
    }

    /// Keeps the job from being [quiet](Self::quiet), for work that ranktor cannot see: timers, sockets and threads.
    pub fn hold(&self) -> Hold {
        Hold::new(&self.node.home)
    }

    /// Moves messages and transfers on, from a long computation that does not await. Handlers run at the next await.
    pub fn poll(&self) {
        let mut bridge = self.node.bridge();
        while bridge.turn() {}
        bridge.rouse();
    }

    /// Between two parts of a long job of ranktor's own: moves messages, and lets the rank's actors run.
    pub(crate) async fn breathe(&self) {
        self.poll();
        // `yield_now` would wait for a turn of tokio's driver, which a spinning bridge delays.
        let mut yielded = false;
        std::future::poll_fn(|cx| {
            if std::mem::replace(&mut yielded, true) {
                return std::task::Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            std::task::Poll::Pending
        })
        .await;
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World: rank {} of {} on {}", self.rank(), self.size(), self.transport())
    }
}
