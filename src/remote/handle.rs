//! The handle through which other threads use a rank.

use std::sync::Arc;

use actix::prelude::SendError;

use super::message::RemoteMessage;
use super::send::{Credit, Origin, RemoteAddr, RemoteRecipient, Reply, stopped};
use super::spawner;
use super::traits::Remote;
use crate::base::{Rank, Result};
use crate::bridge::Backpressure;
use crate::rank::{Hold, RankHandle};

/// Sends on behalf of a rank, from any thread and any async runtime. Get one from
/// [`World::handle`](crate::World::handle).
///
/// A handle's messages share the rank's order and credit. Each sending method takes a [`RemoteAddr`] or a
/// [`RemoteRecipient`], and behaves like the address's method of that name. A handle does not keep the job from ending,
/// though a [`hold`](Self::hold) does. Once the job has ended, sending fails.
///
/// ```
/// # use ranktor::prelude::*;
/// # #[derive(Default)]
/// # struct Counter(u64);
/// # impl Actor for Counter { type Context = Context<Self>; }
/// # #[derive(Message, serde::Serialize, serde::Deserialize)]
/// # #[rtype(result = "u64")]
/// # struct Add(u64);
/// # impl Handler<Add> for Counter {
/// #     type Result = u64;
/// #     fn handle(&mut self, Add(n): Add, _: &mut Context<Self>) -> u64 { self.0 += n; self.0 }
/// # }
/// # remote!(Counter: Add);
/// ranktor::run(async |world| {
///     let counter = Group::new(&world, "counters", Counter::default())?.on(0);
///     let handle = world.handle();
///     let hold = world.hold();
///     std::thread::spawn(move || {
///         handle.do_send(counter, Add(1)).unwrap();
///         drop(hold);
///     });
///     world.quiet().await?;
///     assert_eq!(counter.send(Add(0)).await?, world.size() as u64);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Handle of rank {}", _0.rank)]
pub struct Handle(pub(super) Arc<RankHandle>);

impl Handle {
    /// Returns the handle of the rank that owns the current thread or arbiter. This serves an actor that has no
    /// `World`, such as one that was [spawned](crate::World::spawn_on).
    pub fn current() -> Option<Self> {
        RankHandle::find().flatten().map(Self)
    }

    /// The rank's number in the whole job.
    pub fn rank(&self) -> usize {
        self.0.rank.0
    }

    /// The number of ranks in the whole job.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// See [`World::spawn_on`](crate::World::spawn_on). `rank` is a number in the whole job.
    #[track_caller]
    pub fn spawn_on<A>(&self, rank: usize, actor: A) -> Reply<RemoteAddr<A>>
    where
        A: Remote<Context = actix::Context<A>> + serde::Serialize + serde::de::DeserializeOwned,
    {
        spawner::spawn(Origin::Via(&self.0), Rank(rank).into(), &actor)
    }

    /// Sends without waiting. Fails if the message cannot be serialised, or the job has ended.
    pub fn do_send<M: RemoteMessage>(&self, to: impl Into<RemoteRecipient<M>>, message: M) -> Result<()> {
        to.into().target.do_send(Origin::Via(&self.0), &message, Backpressure::DoesNotWait)
    }

    /// Sends if there is credit, and returns the message otherwise.
    pub fn try_send<M: RemoteMessage>(
        &self,
        to: impl Into<RemoteRecipient<M>>,
        message: M,
    ) -> Result<(), SendError<M>> {
        to.into().target.try_send(Origin::Via(&self.0), message)
    }

    /// Sends, and waits for the reply.
    #[track_caller]
    pub fn send<M: RemoteMessage>(&self, to: impl Into<RemoteRecipient<M>>, message: M) -> Reply<M::Result> {
        to.into().target.send(Origin::Via(&self.0), &message)
    }

    /// Sends, and waits until the message has left.
    #[track_caller]
    pub fn feed<M: RemoteMessage>(&self, to: impl Into<RemoteRecipient<M>>, message: M) -> Credit {
        to.into().target.feed(Origin::Via(&self.0), &message)
    }

    /// See [`RemoteAddr::stopped`].
    #[track_caller]
    pub fn stopped<A>(&self, actor: RemoteAddr<A>) -> impl Future<Output = Result<()>> + Send + use<A> {
        stopped(Origin::Via(&self.0), actor.address)
    }

    /// See [`World::hold`](crate::World::hold). Take it while another hold lives, or the job may be ending already.
    #[track_caller]
    pub fn hold(&self) -> Hold {
        Hold::by_user(&self.0)
    }

    /// See [`World::stop`](crate::World::stop).
    pub fn stop(&self) {
        self.0.with_bridge(|bridge| bridge.stop(None));
    }

    /// See [`World::stopping`](crate::World::stopping). The future also completes when the job has ended.
    #[track_caller]
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.stopping()
    }
}
