//! Addresses that work on every rank.

use std::any::type_name;
use std::marker::PhantomData;

use actix::prelude::SendError;
use futures_util::FutureExt;
use serde::{Deserialize, Deserializer, Serialize};

use super::outbox::{Origin, Target};
use super::reply::{Credit, Reply};
use crate::base::{Error, ErrorKind, Result, lock};
use crate::bridge::{Address, Backpressure, Outbound, WATCH};
use crate::rank::RankState;
use crate::remote::address_names::address_names;
use crate::remote::message::RemoteMessage;
use crate::remote::traits::Accepts;

/// The address of an actor on any rank. An address is `Copy`, and can travel inside messages.
///
/// Get one from [`Group::on`](crate::Group::on), [`World::publish`](crate::World::publish),
/// [`World::spawn_on`](crate::World::spawn_on) or [`World::supervise`](crate::World::supervise); see
/// [`remote!`](crate::remote!) for an example. Messages from one rank to one actor are handled in the order of the
/// calls, whatever their size or way of sending. The order of addresses serves sorted maps, and has no other meaning.
///
/// # Panics
///
/// Sending panics on a thread that is not a rank's, one of its arbiters', or running its
/// [offloaded](crate::World::offload) work. There, use a
/// [`Handle`](crate::Handle).
#[derive_where::derive_where(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(derive_more::Debug, Serialize, Deserialize)]
#[debug("RemoteAddr<{}> on rank {}", type_name::<A>(), self.rank())]
#[serde(bound = "", transparent)]
pub struct RemoteAddr<A> {
    #[serde(with = "crate::remote::address_names")]
    pub(crate) address: Address,
    #[serde(skip)]
    actor: PhantomData<fn() -> A>,
}

impl<A> RemoteAddr<A> {
    pub(crate) fn new(address: Address) -> Self {
        Self { address, actor: PhantomData }
    }

    /// The rank on which the actor lives, numbered in the whole job. If the actor is an element of an array, only the
    /// array's ranks learn of its migrations.
    pub fn rank(&self) -> usize {
        rank_of(self.address)
    }

    /// Sends without waiting. A message that finds no credit is queued. The job fails if the queue exceeds the [queue
    /// limit](crate::RuntimeBuilder::queue_limit), or if the message cannot be serialised.
    ///
    /// A message for an actor that has stopped is counted as [lost](crate::World::lost_messages), with a warning.
    #[inline]
    pub fn do_send<M: RemoteMessage>(&self, message: M)
    where
        A: Accepts<M>,
    {
        self.recipient().do_send(message);
    }

    /// Sends if there is credit, and returns the message otherwise. The error is `Closed` once this rank knows that the
    /// actor has stopped, and `Full` while there is no credit.
    pub fn try_send<M: RemoteMessage>(&self, message: M) -> Result<(), SendError<M>>
    where
        A: Accepts<M>,
    {
        self.recipient().try_send(message)
    }

    /// Sends, and waits for the reply. The request fails if the actor has stopped.
    #[track_caller]
    pub fn send<M: RemoteMessage>(&self, message: M) -> Reply<M::Result>
    where
        A: Accepts<M>,
    {
        self.recipient().send(message)
    }

    /// Sends, and waits until the message has left, but not for a reply. A loop of these runs at the actor's pace.
    ///
    /// The call fails once this rank knows that the actor has stopped.
    #[inline]
    #[track_caller]
    pub fn feed<M: RemoteMessage>(&self, message: M) -> Credit
    where
        A: Accepts<M>,
    {
        self.recipient().feed(message)
    }

    /// Waits until there is credit.
    #[track_caller]
    pub fn ready(&self) -> Credit {
        Origin::Here.wait(self.address, Outbound::when_has_credit)
    }

    /// Waits until the actor has stopped or is [unpublished](crate::World::unpublish). A restart is neither.
    ///
    /// The wait does not delay [`quiet`](crate::World::quiet), and fails if the job ends first.
    #[track_caller]
    pub fn stopped(&self) -> impl Future<Output = Result<()>> + Send + use<A> {
        stopped(Origin::Here, self.address)
    }

    /// Returns this address for one type of message, with the actor's type erased.
    #[inline]
    pub fn recipient<M>(&self) -> RemoteRecipient<M>
    where
        A: Accepts<M>,
    {
        RemoteRecipient { target: Target { address: self.address, method: A::METHOD }, message: PhantomData }
    }
}

fn rank_of(address: Address) -> usize {
    let rank_state = address.element().and_then(|_| RankState::current());
    rank_state.map_or(address.rank(), |rank_state| rank_state.bridge().outbound.directories.locate(address)).0
}

#[track_caller]
pub(crate) fn stopped(origin: Origin, address: Address) -> impl Future<Output = Result<()>> + Send + use<> {
    if address.element().is_none() {
        return origin.wait(address, Outbound::when_stopped).left_future();
    }
    let unless_undelivered = |error: Error| if error.kind() == ErrorKind::Undelivered { Ok(()) } else { Err(error) };
    let reply = Target { address, method: WATCH }.send::<(), ()>(origin, &());
    reply.map(move |reply| reply.or_else(unless_undelivered)).right_future()
}

/// The address of any actor that accepts `M`. Its methods are those of [`RemoteAddr`].
#[derive_where::derive_where(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(derive_more::Debug, Serialize, Deserialize)]
#[debug("RemoteRecipient<{}> on rank {}", type_name::<M>(), self.rank())]
#[serde(bound = "", transparent)]
pub struct RemoteRecipient<M> {
    #[serde(deserialize_with = "deserialize_target::<M, _>")]
    pub(crate) target: Target,
    #[serde(skip)]
    message: PhantomData<fn(M)>,
}

impl<M> RemoteRecipient<M> {
    /// Creates a recipient for a built-in actor whose type the sender cannot name.
    pub(crate) fn new(address: Address, method: u16) -> Self {
        Self { target: Target { address, method }, message: PhantomData }
    }

    /// See [`RemoteAddr::rank`].
    pub fn rank(&self) -> usize {
        rank_of(self.target.address)
    }
}

impl<M: RemoteMessage> RemoteRecipient<M> {
    /// Sends without waiting, and may queue any amount.
    pub(crate) fn send_unlimited(&self, message: M) {
        self.target.do_send_or_fail(Origin::Here, &message, Backpressure::Unlimited);
    }

    /// Like [`Self::send_unlimited`], for ranktor's own traffic on behalf of a message that has already passed the
    /// gate.
    pub(crate) fn forward(&self, message: M) {
        self.target.do_send_or_fail(Origin::Runtime, &message, Backpressure::Unlimited);
    }

    /// Like [`Self::forward`], with a reply.
    #[track_caller]
    pub(crate) fn forward_request(&self, message: M) -> Reply<M::Result> {
        self.target.send(Origin::Runtime, &message)
    }

    /// See [`RemoteAddr::do_send`].
    #[inline]
    pub fn do_send(&self, message: M) {
        self.target.do_send_or_fail(Origin::Here, &message, Backpressure::DoesNotWait);
    }

    /// See [`RemoteAddr::try_send`].
    pub fn try_send(&self, message: M) -> Result<(), SendError<M>> {
        self.target.try_send(Origin::Here, message)
    }

    /// See [`RemoteAddr::send`].
    #[track_caller]
    pub fn send(&self, message: M) -> Reply<M::Result> {
        self.target.send(Origin::Here, &message)
    }

    /// See [`RemoteAddr::feed`].
    #[inline]
    #[track_caller]
    pub fn feed(&self, message: M) -> Credit {
        self.target.feed(Origin::Here, &message)
    }

    /// See [`RemoteAddr::ready`].
    #[track_caller]
    pub fn ready(&self) -> Credit {
        Origin::Here.wait(self.target.flow(), Outbound::when_has_credit)
    }

    /// See [`RemoteAddr::stopped`].
    #[track_caller]
    pub fn stopped(&self) -> impl Future<Output = Result<()>> + Send + use<M> {
        stopped(Origin::Here, self.target.address)
    }
}

impl<A: Accepts<M>, M> From<RemoteAddr<A>> for RemoteRecipient<M> {
    fn from(addr: RemoteAddr<A>) -> Self {
        addr.recipient()
    }
}

crate::remote::is_own_response!(RemoteAddr);
crate::remote::is_own_response!(RemoteRecipient);

/// Looks up the method of a restored recipient again, since this build may list the actor's messages in another order.
#[inline]
fn deserialize_target<'de, M, D: Deserializer<'de>>(deserializer: D) -> Result<Target, D::Error> {
    let target = Target::deserialize(deserializer)?;
    let id = target.address.actor;
    let is_restored = address_names().is_some_and(|names| names.listed.iter().any(|listed| listed.actor == id));
    let rank_state = is_restored.then(RankState::current).flatten();
    let Some(actor) = rank_state.and_then(|state| lock(&state.handle.actor_types).of(id)) else { return Ok(target) };
    actor.method_of::<M>(target.method).map(|method| Target { method, ..target }).ok_or_else(|| {
        let actor = actor.name;
        let message = type_name::<M>();
        serde::de::Error::custom(format!("a recipient leads to a `{actor}`, whose `remote!` does not list `{message}`"))
    })
}
